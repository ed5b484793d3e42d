// A user's message, and the box in which it is edited.
import { html, useLayoutEffect, useState } from "../kit.js";
import { useElement, useMedia, useSelected } from "./hooks.js";
import { Versions } from "./versions.js";
import { focusMessageBox, IconButton, isComposing } from "./widgets.js";

/** @import { Conversation } from "../client/conversation.js" */
/** @import { Group } from "../types.js" */

/** @param {{text: string, remark: string}} props */
export const Unsent = ({ text, remark }) => html`
  <article class="prompt" aria-label="You">
    <p class="plain" dir="auto">${text}</p>
    ${remark && html`<span class="muted">${remark}</span>`}
  </article>`;

/** The editor stays until another version takes this one's place, so an edit that is refused keeps its text.
 * @param {{group: Group, conversation: Conversation}} props */
export function Prompt({ group: { text = "", promptId = "", fork }, conversation }) {
  const [edited, setEdited] = useState("");
  const article = useElement();
  const editing = edited === promptId;

  useLayoutEffect(() => {
    if (!edited || editing) return;
    setEdited("");
    if (document.activeElement === document.body) focusMessageBox();
  }, [promptId]);

  function cancel() {
    setEdited("");
    requestAnimationFrame(() => /** @type {HTMLElement} */ (article.current?.querySelector(".branches"))?.focus());
  }

  return html`
    <article ref=${article} class="prompt ${editing ? "editing" : ""}" aria-label="You">
      ${editing
        ? html`<${Editor} text=${text} promptId=${promptId} conversation=${conversation} onCancel=${cancel} />`
        : html`
          <p class="plain" dir="auto">${text}</p>
          <div class="actions ${fork ? "shown" : ""}">
            <${IconButton} class="icon-button branches" icon="edit" label="Edit message"
              onClick=${() => setEdited(promptId)} />
            ${fork && html`<${Versions} of="message" fork=${fork} conversation=${conversation} />`}
          </div>`}
    </article>`;
}

/** @param {{text: string, promptId: string, conversation: Conversation, onCancel: () => void}} props */
function Editor({ text: original, promptId, conversation, onCancel }) {
  const [text, setText] = useState(original);
  const locked = useSelected(conversation, () => conversation.locked);
  const touch = useMedia("(pointer: coarse)");
  const box = /** @type {{current: HTMLTextAreaElement}} */ (useElement());
  useLayoutEffect(() => {
    box.current.focus();
    box.current.setSelectionRange(original.length, original.length);
  }, []);

  /** @param {Event} event */
  function send(event) {
    event.preventDefault();
    if (text.trim()) void conversation.edit(promptId, text.trim());
  }

  /** @param {KeyboardEvent} event */
  function onKeyDown(event) {
    if (isComposing(event)) return;
    if (event.key === "Enter" && !event.shiftKey && !touch) send(event);
    if (event.key !== "Escape") return;
    event.preventDefault();
    onCancel();
  }

  return html`
    <form class="composer" onSubmit=${send}>
      <div class="grows" data-text=${text}>
        <textarea ref=${box} aria-label="New text" rows="1" dir="auto" value=${text}
          onInput=${() => setText(box.current.value)} onKeyDown=${onKeyDown} />
      </div>
      <div class="buttons">
        <button type="button" class="button" onClick=${onCancel}>Cancel</button>
        <button type="submit" class="button primary" aria-disabled=${locked || !text.trim()}>Save and send</button>
      </div>
    </form>`;
}
