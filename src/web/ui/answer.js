// All that lies between two prompts: text, reasoning, calls, notices and how each turn ended.
import { html, useState } from "../kit.js";
import { Markdown } from "./markdown.js";
import { ToolCall } from "./tool-call.js";
import { UsageNote } from "./usage.js";
import { Versions } from "./versions.js";
import { CopyButton, focusMessageBox, Fold, IconButton, Notice, RetryButton } from "./widgets.js";

/** @import { Conversation } from "../client/conversation.js" */
/** @import { Group, Item } from "../types.js" */
/** @typedef {{group: Group, last: boolean, conversation: Conversation, trusted: boolean}} Props */

/** @param {Props} props */
export function Answer(props) {
  const { group: { items, promptId, fork, usage }, last, conversation } = props;
  const [showsUsage, setShowsUsage] = useState(false);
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
        <div class="actions ${last || fork || showsUsage ? "shown" : ""}">
          ${fork && html`<${Versions} of="answer" fork=${fork} conversation=${conversation} />`}
          ${text && html`<${CopyButton} text=${text} label="Copy answer" />`}
          ${promptId && html`
            <${IconButton} class="icon-button branches" icon="retry" label="Regenerate" onClick=${regenerate} />`}
          ${usage && html`
            <${IconButton} icon="gauge" label="Token usage" aria-expanded=${showsUsage} data-repeats
              onClick=${() => setShowsUsage(!showsUsage)} />`}
        </div>`}
      ${!unfinished && showsUsage && usage && html`<${UsageNote} usage=${usage} />`}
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
  if (call) return html`<${ToolCall} key=${key} call=${call} conversation=${conversation} trusted=${trusted} />`;
  if (fork) return html`<${Versions} key=${key} of="part" fork=${fork} conversation=${conversation} />`;
  if (kind === "text") return html`<${Markdown} key=${key} text=${text} streaming=${draft} />`;
  if (kind === "notice") return html`<${Notice} key=${key} icon="shield" label=${label}>${text}<//>`;
  if (kind !== "reasoning") return html`<${Ending} key=${key} item=${item} conversation=${conversation} />`;
  const thinking = draft && item === group.items.at(-1);
  return html`
    <${Fold} key=${key} class="reasoning" summary=${html`<span class=${thinking ? "pulse" : ""}>Reasoning</span>`}>
      <${Markdown} text=${text} streaming=${draft} />
    <//>`;
}

/** Only a failure that can be retried is an alert. @param {{item: Item, conversation: Conversation}} props */
function Ending({ item: { kind, text, retry }, conversation }) {
  const open = retry && !conversation.outgoing && conversation.phase === "ready";
  function goOn() {
    focusMessageBox();
    conversation.retry();
  }
  const action = open && html`<${RetryButton} quiet=${kind === "remark"} onClick=${goOn} />`;
  if (kind === "remark") return html`<div class="remark"><p class="muted">${text}</p>${action}</div>`;
  return html`
    <${Notice} tone="danger" role=${open ? "alert" : "note"} label="The answer failed" action=${action}>${text}<//>`;
}
