// One conversation in the sidebar.
import { addressOf } from "../client/address.js";
import { Kept } from "../client/kept.js";
import { html, useId, useLayoutEffect, useRef } from "../kit.js";
import { directionOf } from "./direction.js";
import { useElement, useKept } from "./hooks.js";
import { IconButton, isComposing } from "./widgets.js";

/** @import { Sessions } from "../client/sessions.js" */
/** @import { Session } from "../types.js" */

const ACTIVITY = { idle: "", running: "Answer in progress", interrupted: "Paused" };

/** @param {{title?: string}} session */
export const titleOf = ({ title }) => title || "Untitled";

/** @param {{sessionId: string, title: string, id?: string, current: boolean, onOpen: (id: string) => void}} props */
export function SessionLink({ sessionId, title, id, current, onOpen }) {
  /** @param {MouseEvent} event */
  function onClick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    onOpen(sessionId);
  }
  return html`
    <a id=${id} href=${addressOf(sessionId)} aria-current=${current ? "page" : undefined} onClick=${onClick}
      dir=${directionOf(title)}>${title}</a>`;
}

/**
 * A new title stays in its field until the server has it.
 * @param {{session: Session, sessions: Sessions, current: boolean, stuck: boolean, onOpen: (id: string) => void,
 *   onDelete: () => void}} props
 */
export function SessionRow({ session, sessions, current, stuck, onOpen, onDelete }) {
  /** @type {Kept<string>} */
  const typed = useKept(Kept.of(`title:${session.id}`));
  const id = useId();
  const selects = useRef(false);

  /** @param {string} title none leaves the old one */
  async function finishRenaming(title) {
    if (!title || title === session.title) sessions.dismiss();
    else if (!(await sessions.rename(session.id, title)) || typed.value?.trim() !== title) return;
    const hadFocus = document.activeElement?.id === id;
    typed.save();
    if (hadFocus) requestAnimationFrame(() => document.getElementById(id)?.focus());
  }

  function startRenaming() {
    selects.current = true;
    typed.save(session.title ?? "");
  }

  if (typed.value !== undefined) {
    return html`
      <li><${TitleInput} id=${id} typed=${typed} selects=${selects.current} onFinish=${finishRenaming} /></li>`;
  }
  const activity = current ? "" : stuck ? "Has an unsent message" : ACTIVITY[session.status];
  return html`
    <li class=${current ? "current" : ""}>
      <${SessionLink} id=${id} sessionId=${session.id} title=${titleOf(session)} current=${current} onOpen=${onOpen} />
      ${activity && html`
        <span class="dot ${stuck ? "stuck" : session.status}" role="img" aria-label=${activity} title=${activity} />`}
      <span class="entry-actions">
        <${IconButton} icon="edit" label="Rename" aria-describedby=${id} onClick=${startRenaming} />
        <${IconButton} icon="trash" label="Delete" aria-describedby=${id} onClick=${onDelete} />
      </span>
    </li>`;
}

/** Enter or leaving the field saves, and Escape does not.
 * @param {{id: string, typed: Kept<string>, selects: boolean, onFinish: (title: string) => Promise<void>}} props */
function TitleInput({ id, typed, selects, onFinish }) {
  const input = /** @type {{current: HTMLInputElement}} */ (useElement());
  const saving = useRef(false);
  useLayoutEffect(() => {
    if (!selects) return;
    input.current.focus();
    input.current.select();
  }, []);

  async function save() {
    // Removing the field blurs it.
    if (saving.current || typed.value === undefined) return;
    saving.current = true;
    await onFinish(typed.value.trim());
    saving.current = false;
  }

  /** @param {KeyboardEvent} event */
  function onKeyDown(event) {
    if (isComposing(event) || (event.key !== "Enter" && event.key !== "Escape")) return;
    event.preventDefault();
    void (event.key === "Enter" ? save() : onFinish(""));
  }

  return html`
    <input ref=${input} id=${id} type="text" aria-label="Title" dir=${directionOf(typed.value ?? "")} maxlength="200"
      value=${typed.value} onInput=${() => typed.save(input.current.value)} onKeyDown=${onKeyDown} onBlur=${save} />`;
}
