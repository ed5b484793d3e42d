import { inTab } from "../client/storage.js";
import { html, useLayoutEffect, useState } from "../kit.js";
import { AgentSelect } from "./agents.js";
import { useElement, useMedia } from "./hooks.js";
import { canDictate, Dictation } from "./voice.js";
import { IconButton, ignoreRepeatClick, isComposing, Notice } from "./widgets.js";

/** @import { Conversation } from "../client/conversation.js" */

/** @param {{conversation: Conversation}} props */
export function Composer({ conversation }) {
  // What is typed outlasts a reload, a look at another conversation and an expired credential.
  const draftName = `draft:${conversation.phase === "new" ? "" : conversation.id}`;
  const [text, setText] = useState(() => inTab.get(draftName));
  const [voiceProblem, setVoiceProblem] = useState("");
  const [sent, setSent] = useState(0);
  const touch = useMedia("(pointer: coarse)");
  const box = /** @type {{current: HTMLTextAreaElement}} */ (useElement());
  const ready = Boolean(text.trim()) && !conversation.locked;

  // On a phone, focus would raise the keyboard over the conversation.
  useLayoutEffect(() => void (touch || box.current.focus()), []);

  useLayoutEffect(() => {
    if (conversation.returnedText) edit([conversation.returnedText, text].filter(Boolean).join("\n\n"));
    conversation.returnedText = "";
  }, [conversation.returnedText]);

  /** @param {string} value */
  function edit(value) {
    setText(value);
    inTab.set(draftName, value);
  }

  /** @param {Event} event */
  function send(event) {
    event.preventDefault();
    if (!text.trim() || conversation.locked) return;
    conversation.send(text.trim());
    edit("");
    setSent(sent + 1);
    if (!touch) box.current.focus();
  }

  /** A phone's keyboard has no Shift+Enter, so there Enter breaks the line. @param {KeyboardEvent} event */
  function onKeyDown(event) {
    if (event.key !== "Enter" || event.shiftKey || isComposing(event) || touch) return;
    // A key that is still down from pressing Stop or Approve must not send the draft.
    if (event.repeat) event.preventDefault();
    else send(event);
  }

  function stop() {
    void conversation.stop();
    if (!touch) box.current.focus();
  }

  return html`
    ${voiceProblem && html`<${Notice} role="alert">${voiceProblem}<//>`}
    <form class="composer" onSubmit=${send}>
      <div class="grows" data-text=${text}>
        <textarea ref=${box} id="message" aria-label="Message" placeholder="Ask anything" rows="1" dir="auto"
          value=${text} onInput=${() => edit(box.current.value)} onKeyDown=${onKeyDown} />
      </div>
      <div class="composer-actions">
        <${AgentSelect} conversation=${conversation} />
        ${canDictate && html`<${Dictation} key=${sent} text=${text} onText=${edit} onProblem=${setVoiceProblem} />`}
        <span class="send-slot" onClickCapture=${ignoreRepeatClick}>
          ${conversation.busy
            ? html`<${IconButton} key="stop" class="icon-button send" icon="stop" label="Stop" onClick=${stop} />`
            : html`<${IconButton} key="send" class="icon-button send" icon="up" label="Send" type="submit"
                disabled=${!ready} />`}
        </span>
      </div>
    </form>`;
}
