// A user's message: as the server has it, on its way there, or being edited.
import { Draft } from "../client/draft.js";
import { isUndelivered } from "../client/outbox.js";
import { html, useRef } from "../kit.js";
import { directionOf } from "./direction.js";
import { Files } from "./files.js";
import { focusMessageBox } from "./focus.js";
import { useElement, useKept, useSelected } from "./hooks.js";
import { Versions } from "./versions.js";
import { IconButton, RetryButton } from "./widgets.js";
import { WritingBox } from "./writing-box.js";

/** @import { Conversation } from "../client/conversation.js" */
/** @import { Content, Group, Letter } from "../types.js" */

/** @param {Content} props */
const Said = ({ text, files }) => html`
  <${Files} files=${files} />
  ${text && html`<p class="plain" dir=${directionOf(text)}>${text}</p>`}`;

/** @param {{letter: Letter, conversation: Conversation}} props */
export function Unsent({ letter, conversation }) {
  /** @param {() => void} action */
  const leaving = (action) => () => {
    focusMessageBox();
    action();
  };
  return html`
    <article class="prompt" aria-label="You">
      <${Said} text=${letter.text} files=${letter.files} />
      ${isUndelivered(letter) && html`
        <div class="actions shown undelivered">
          <span>Not delivered</span>
          ${!conversation.locked && html`<${RetryButton} quiet onClick=${leaving(() => conversation.send(letter))} />`}
          <${IconButton} icon="edit" label="Put back in the box"
            onClick=${leaving(() => conversation.withdraw(letter, true))} />
          <${IconButton} icon="trash" label="Discard" onClick=${leaving(() => conversation.withdraw(letter, false))} />
        </div>`}
    </article>`;
}

/** The editor stays until another version takes this one's place, so an edit that is refused keeps its text.
 * @param {{group: Group, conversation: Conversation}} props */
export function Prompt({ group: { text = "", files: stored = [], promptId = "", fork }, conversation }) {
  const files = stored.map((file) => ({ ...file, sessionId: conversation.id }));
  const draft = new Draft(conversation.id, promptId);
  useKept(draft.kept);
  const article = useElement();
  /** An editor that comes back with the page does not take the focus. */
  const asked = useRef("");

  function edit() {
    asked.current = promptId;
    draft.beginEdit({ text, files });
  }

  function cancel() {
    conversation.cancelEdit(promptId);
    requestAnimationFrame(() => /** @type {HTMLElement} */ (article.current?.querySelector(".branches"))?.focus());
  }

  if (draft.isOpen) {
    return html`
      <article key="editor" ref=${article} class="prompt editing" aria-label="You">
        <${Editor} draft=${draft} focus=${asked.current === promptId} conversation=${conversation}
          onSend=${() => conversation.sendEdit(promptId)} onCancel=${cancel} />
      </article>`;
  }
  return html`
    <article key="said" ref=${article} class="prompt" aria-label="You">
      <${Said} text=${text} files=${files} />
      <div class="actions ${fork ? "shown" : ""}">
        <${IconButton} class="icon-button branches" icon="edit" label="Edit message" onClick=${edit} />
        ${fork && html`<${Versions} of="message" fork=${fork} conversation=${conversation} />`}
      </div>
    </article>`;
}

/** @param {{draft: Draft, focus: boolean, conversation: Conversation, onSend: () => void,
 *   onCancel: () => void}} props */
function Editor({ draft, focus, conversation, onSend, onCancel }) {
  const locked = useSelected(conversation, () => conversation.locked);
  const field = { "aria-label": "New text", readonly: locked && Boolean(conversation.outgoing?.body.fromMessage) };
  return html`
    <${WritingBox} draft=${draft} field=${field} focus=${focus} onSend=${onSend} onEscape=${onCancel}>
      <button type="button" class="button" onClick=${onCancel}>Cancel</button>
      <button type="submit" class="button primary" aria-disabled=${locked || draft.isBlank}>Save and send</button>
    <//>`;
}
