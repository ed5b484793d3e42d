import { html, useState } from "../kit.js";
import { AgentSelect } from "./agents.js";
import { focusMessageBox } from "./focus.js";
import { useKept, useMedia } from "./hooks.js";
import { canDictate, Dictation } from "./voice.js";
import { IconButton, ignoreRepeatClick, Notice } from "./widgets.js";
import { WritingBox } from "./writing-box.js";

/** @import { Conversation } from "../client/conversation.js" */

const FIELD = { id: "message", "aria-label": "Message", placeholder: "Ask anything" };

/** @param {{conversation: Conversation}} props */
export function Composer({ conversation }) {
  const { draft } = conversation;
  useKept(draft.kept);
  const [voiceProblem, setVoiceProblem] = useState("");
  const [sent, setSent] = useState(0);
  // On a phone, focus would raise the keyboard over the conversation.
  const touch = useMedia("(pointer: coarse)");

  function send() {
    if (!conversation.sendDraft()) return;
    setSent(sent + 1);
    setVoiceProblem("");
    if (!touch) focusMessageBox();
  }

  function stop() {
    void conversation.stop();
    focusMessageBox();
  }

  return html`
    ${voiceProblem && html`<${Notice} role="alert">${voiceProblem}<//>`}
    <${WritingBox} draft=${draft} field=${FIELD} focus=${!touch} onSend=${send}
      lead=${html`<${AgentSelect} conversation=${conversation} />`}>
      ${canDictate && html`<${Dictation} key=${sent} conversation=${conversation} onProblem=${setVoiceProblem} />`}
      <span class="send-slot" onClickCapture=${ignoreRepeatClick}>
        ${conversation.busy
          ? html`<${IconButton} key="stop" class="icon-button send" icon="stop" label="Stop" onClick=${stop} />`
          : html`<${IconButton} key="send" class="icon-button send" icon="up" label="Send" type="submit"
              disabled=${draft.isBlank || conversation.locked} />`}
      </span>
    <//>`;
}
