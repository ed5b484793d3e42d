import { addressOf } from "../client/address.js";
import { signIn } from "../client/sign-in.js";
import { html, useId, useLayoutEffect, useRef, useState } from "../kit.js";
import { useElement } from "./hooks.js";
import { Icon, Logo } from "./icons.js";
import { ThemeButton } from "./theme.js";
import { Confirm, IconButton, isComposing, Notice } from "./widgets.js";

/** @import { Sessions } from "../client/sessions.js" */
/** @import { Session, Status } from "../types.js" */

const DAY_MS = 86_400_000;
const ACTIVITY = { idle: "", running: "Answer in progress", interrupted: "Paused" };

/** @param {Session} session */
export const titleOf = ({ title }) => title || "Untitled";

/** @param {Session} session */
function periodOf({ updatedAt }) {
  const days = Math.ceil((new Date().setHours(0, 0, 0, 0) - Date.parse(updatedAt)) / DAY_MS);
  return days <= 0 ? "Today" : days === 1 ? "Yesterday" : days <= 7 ? "Past week" : "Earlier";
}

/**
 * @param {{sessions: Sessions, currentId: string, status: Status, drawer: boolean,
 *   onOpen: (id: string | null) => void, onClose: () => void}} props
 */
export function Sidebar({ sessions, currentId, status, drawer, onOpen, onClose }) {
  const [doomed, setDoomed] = useState(/** @type {Session | undefined} */ (undefined));
  const newChat = useElement();
  useLayoutEffect(() => void (drawer && newChat.current.focus()), []);

  /** @param {boolean} confirmed */
  async function finishDeleting(confirmed) {
    setDoomed(undefined);
    if (!confirmed || !doomed) return;
    await sessions.remove(doomed.id);
    if (sessions.problem) return;
    newChat.current?.focus();
    if (doomed.id === currentId) onOpen(null);
  }

  const periods = [...new Set(sessions.list.map(periodOf))];
  return html`
    <aside class="sidebar" aria-label="Sidebar">
      <div class="bar">
        <${Logo} /><span class="brand">Rejoin</span>
        ${drawer && html`<${IconButton} icon="close" label="Close sidebar" onClick=${onClose} />`}
      </div>
      <button ref=${newChat} type="button" class="button new-chat" onClick=${() => onOpen(null)}>
        <${Icon} name="plus" />New chat
      </button>
      <nav aria-label="Conversations">
        ${periods.map((period) => html`
          <h2>${period}</h2>
          <ul>
            ${sessions.list.filter((session) => periodOf(session) === period).map((session) => html`
              <${Entry} key=${session.id} session=${session} current=${session.id === currentId}
                onOpen=${() => onOpen(session.id)} onDelete=${() => setDoomed(session)}
                onRename=${(/** @type {string} */ title) => sessions.rename(session.id, title)} />`)}
          </ul>`)}
        ${sessions.loaded && !periods.length && html`<p class="muted">Your conversations will appear here.</p>`}
        ${sessions.nextCursor && html`
          <button type="button" class="button quiet" onClick=${() => sessions.loadMore()}>Load more</button>`}
      </nav>
      ${sessions.problem && html`<${Notice} tone="danger">${sessions.problem}<//>`}
      <div class="account">
        <div title="Rejoin ${status.version}">
          <div>${status.model.id || "No model"}</div>
          <div class="muted">${[status.model.provider, status.caller.userId].filter(Boolean).join(" · ")}</div>
        </div>
        <${ThemeButton} />
        ${signIn.credential && html`<${IconButton} icon="leave" label="Sign out" onClick=${() => signIn.signOut()} />`}
      </div>
      ${doomed && html`
        <${Confirm} title="Delete this conversation?" verb="Delete" onClose=${finishDeleting}>
          “<bdi>${titleOf(doomed)}</bdi>” and all its messages will be removed for good.
        <//>`}
    </aside>`;
}

/**
 * @param {{session: Session, current: boolean, onOpen: () => void, onRename: (title: string) => void,
 *   onDelete: () => void}} props
 */
function Entry({ session, current, onOpen, onRename, onDelete }) {
  const [renaming, setRenaming] = useState(false);
  const id = useId();

  /** @param {MouseEvent} event */
  function onClick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    onOpen();
  }

  /** @param {string} title @param {boolean} byKey */
  function finishRenaming(title, byKey) {
    setRenaming(false);
    if (title && title !== session.title) onRename(title);
    if (byKey) requestAnimationFrame(() => document.getElementById(id)?.focus());
  }

  if (renaming) return html`<li><${TitleInput} title=${session.title} onFinish=${finishRenaming} /></li>`;
  const activity = current ? "" : ACTIVITY[session.status];
  return html`
    <li class=${current ? "current" : ""}>
      <a id=${id} href=${addressOf(session.id)} aria-current=${current ? "page" : undefined} onClick=${onClick}
        dir="auto">${titleOf(session)}</a>
      ${activity && html`<span class="dot ${session.status}" role="img" aria-label=${activity} title=${activity} />`}
      <span class="entry-actions">
        <${IconButton} icon="edit" label="Rename" aria-describedby=${id} onClick=${() => setRenaming(true)} />
        <${IconButton} icon="trash" label="Delete" aria-describedby=${id} onClick=${onDelete} />
      </span>
    </li>`;
}

/** Enter or leaving the field saves, and Escape does not.
 * @param {{title?: string, onFinish: (title: string, byKey: boolean) => void}} props */
function TitleInput({ title = "", onFinish }) {
  const input = /** @type {{current: HTMLInputElement}} */ (useElement());
  const finished = useRef(false);
  useLayoutEffect(() => {
    input.current.value = title;
    input.current.focus();
    input.current.select();
  }, []);

  /** @param {boolean} save @param {boolean} byKey */
  function finish(save, byKey) {
    // Removing the field blurs it.
    if (!finished.current) onFinish(save ? input.current.value.trim() : "", byKey);
    finished.current = true;
  }

  /** @param {KeyboardEvent} event */
  function onKeyDown(event) {
    if (isComposing(event) || (event.key !== "Enter" && event.key !== "Escape")) return;
    event.preventDefault();
    finish(event.key === "Enter", true);
  }

  return html`
    <input ref=${input} type="text" aria-label="Title" dir="auto" maxlength="200"
      onKeyDown=${onKeyDown} onBlur=${() => finish(true, false)} />`;
}
