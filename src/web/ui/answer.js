// All that lies between two prompts: text, reasoning, calls, notices and how each turn ended.
import { filesOf } from "../client/transcript.js";
import { html, useState } from "../kit.js";
import { useFeedback } from "./feedback.js";
import { Files } from "./files.js";
import { focusMessageBox } from "./focus.js";
import { Markdown } from "./markdown.js";
import { ToolCall } from "./tool-call.js";
import { UsageNote } from "./usage.js";
import { Versions } from "./versions.js";
import { CopyButton, Fold, IconButton, Notice, RetryButton } from "./widgets.js";

/** @import { Conversation } from "../client/conversation.js" */
/** @import { Call, Group, Item } from "../types.js" */
/** @typedef {{group: Group, last: boolean, conversation: Conversation, trusted: boolean}} Props */

/** @param {Props} props */
export function Answer(props) {
  const { group: { items, promptId, fork, usage, rated }, last, conversation } = props;
  const [showsUsage, setShowsUsage] = useState(false);
  const { thumbs, panel } = useFeedback(conversation, rated?.messageId ?? "", rated?.feedback);
  const { running, interrupts } = conversation.transcript;
  const unfinished = last && (running || interrupts.length > 0);
  const text = items.flatMap((item) => (item.kind === "text" ? item.text : [])).join("\n\n");

  function regenerate() {
    focusMessageBox();
    void conversation.regenerate(promptId ?? "");
  }

  return html`
    <article class="answer" aria-label="Assistant">
      ${items.map((item) => drawItem(item, props))}
      ${!unfinished && (text || promptId) && html`
        <div class="actions ${last || fork || showsUsage || rated?.feedback ? "shown" : ""}">
          ${fork && html`<${Versions} of="answer" fork=${fork} conversation=${conversation} />`}
          ${text && html`<${CopyButton} text=${text} label="Copy answer" />`}
          ${rated && thumbs}
          ${promptId && html`
            <${IconButton} class="icon-button branches" icon="retry" label="Regenerate" onClick=${regenerate} />`}
          ${usage && html`
            <${IconButton} icon="gauge" label="Token usage" aria-expanded=${showsUsage} data-repeats
              onClick=${() => setShowsUsage(!showsUsage)} />`}
        </div>`}
      ${!unfinished && showsUsage && usage && html`<${UsageNote} usage=${usage} />`}
      ${!unfinished && rated && panel}
    </article>`;
}

/** @param {Props} props */
export const Blocked = (props) => html`
  <article class="answer" aria-label=${props.group.unchecked ? "Unchecked message" : "Blocked message"}>
    <p class="withheld muted">${props.group.unchecked ? "Could not be checked" : "Blocked"}, and not kept</p>
    ${props.group.items.map((item) => drawItem(item, props))}
  </article>`;

/** @param {Item} item @param {Props} props */
function drawItem(item, { group, conversation, trusted }) {
  const { kind, key, text, label, draft, call, fork } = item;
  if (call) return html`<${CallWithFiles} key=${key} call=${call} conversation=${conversation} trusted=${trusted} />`;
  if (fork) return html`<${Versions} key=${key} of="part" fork=${fork} conversation=${conversation} />`;
  if (kind === "text") return html`<${Markdown} key=${key} text=${text} streaming=${draft} />`;
  if (kind === "notice") return html`<${Notice} key=${key} icon="shield" label=${label}>${text}<//>`;
  if (kind !== "reasoning") {
    return html`<${Ending} key=${key} item=${item} conversation=${conversation} trusted=${trusted} />`;
  }
  const thinking = draft && item === group.items.at(-1);
  return html`
    <${Fold} key=${key} class="reasoning" summary=${html`<span class=${thinking ? "pulse" : ""}>Reasoning</span>`}>
      <${Markdown} text=${text} streaming=${draft} />
    <//>`;
}

/** @param {{call: Call, conversation: Conversation, trusted: boolean}} props */
function CallWithFiles(props) {
  const sessionId = props.conversation.id;
  const files = filesOf(props.call.result?.content ?? []).map((file) => ({ ...file, sessionId }));
  return html`<${ToolCall} ...${props} /><${Files} files=${files} />`;
}

/** Only a failure that can be retried is an alert. The server's words are unfolded for whoever can act on them.
 * @param {{item: Item, conversation: Conversation, trusted: boolean}} props */
function Ending({ item: { kind, text, detail, retry }, conversation, trusted }) {
  const { outgoing, phase } = conversation;
  const open = retry && (!outgoing || outgoing.returned) && phase === "ready";
  function goOn() {
    focusMessageBox();
    conversation.retry();
  }
  const action = open && html`<${RetryButton} quiet=${kind === "remark"} onClick=${goOn} />`;
  if (kind === "remark") return html`<div class="remark"><p class="muted">${text}</p>${action}</div>`;
  return html`
    <${Notice} tone="danger" role=${open ? "alert" : "note"} label="The answer failed" action=${action}>
      ${text}
      ${detail && html`<details class="muted" open=${trusted}><summary>Details</summary>${detail}</details>`}
    <//>`;
}
