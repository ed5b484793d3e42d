import { html } from "../kit.js";
import { useSelected } from "./hooks.js";
import { IconButton } from "./widgets.js";

/** @import { Conversation } from "../client/conversation.js" */
/** @import { Fork } from "../types.js" */

/** The buttons are never `disabled`, which would drop the focus at the first and the last version.
 * @param {{of: string, fork: Fork, conversation: Conversation}} props */
export function Versions({ of, fork: { ids, at }, conversation }) {
  const paused = useSelected(conversation, () => conversation.transcript.interrupts.length > 0);
  const locked = useSelected(conversation, () => conversation.locked) || paused;

  /** @param {string} label @param {"back" | "chevron"} icon @param {string | undefined} id */
  const step = (label, icon, id) => html`
    <${IconButton} icon=${icon} label=${label} aria-disabled=${locked || !id}
      title=${paused ? "A tool call is waiting. Answer it to change version." : label}
      onClick=${() => id && !paused && conversation.showVersion(id)} />`;

  return html`
    <div class="versions muted" role="group" aria-label="Versions of this ${of}" data-repeats>
      ${step("Previous version", "back", ids[at - 1])}
      <span>${at + 1}/${Math.max(ids.length, at + 1)}</span>
      ${step("Next version", "chevron", ids[at + 1])}
    </div>`;
}
