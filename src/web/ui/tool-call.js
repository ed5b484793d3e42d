import { Exact } from "../client/json.js";
import { isClientTool } from "../client/pause.js";
import { resultText } from "../client/transcript.js";
import { Drawn } from "../components/registry.js";
import { html } from "../kit.js";
import { Approval } from "./approval.js";
import { Data } from "./code.js";
import { Icon } from "./icons.js";
import { Fold } from "./widgets.js";

/** @import { Conversation } from "../client/conversation.js" */
/** @import { Call } from "../types.js" */

/** @param {Call} call */
function stateOf({ result, outcome, interrupt, started, running }) {
  if (outcome === "refused") return { label: "Refused", icon: "close", tone: "warning" };
  if (outcome === "unknown") return { label: "Outcome unknown", icon: "alert", tone: "warning" };
  if (result?.status === "error") return { label: "Failed", icon: "alert", tone: "danger" };
  if (result) return { label: "Done", icon: "check", tone: "success" };
  if (interrupt) return { label: "Waiting", icon: "shield", tone: "warning" };
  if (!running) return { label: "Not finished", icon: "close", tone: "" };
  return { label: started ? "Running" : "Preparing", icon: "spinner", tone: "" };
}

/** @param {number} ms */
const duration = (ms) => (ms < 1000 ? `${ms || "<1"} ms` : `${(ms / 1000).toFixed(1)} s`);

/** The input's plain values, as a hint of what the folded card holds. @param {Call} call */
function gistOf({ input }) {
  const gist = Object.values(input).filter((value) => typeof value !== "object" || value instanceof Exact).join(", ");
  return gist.replace(/^(.{120}).+/su, "$1…");
}

/** A call's card, and under it the approval that it waits for or the component that it drew.
 * @param {{call: Call, conversation: Conversation, trusted: boolean}} props */
export function ToolCall({ call, conversation, trusted }) {
  const { name, input, result, interrupt, drawing, progress, durationMs, outcome } = call;
  const { label, icon, tone } = stateOf(call);
  const timed = durationMs !== undefined && outcome !== "refused";
  const summary = html`
    <span class="call-icon ${tone}"><${Icon} name=${icon} /></span>
    <span class="call-name">${name}</span>
    <span class="call-gist muted">${call.direct ? "from a form" : !drawing && gistOf(call)}</span>
    <span class="call-state muted">${label}${timed && ` · ${duration(durationMs)}`}</span>`;
  return html`
    <div class="call ${drawing ? "drew" : ""}" role="group" aria-label="Tool call: ${name}">
      <${Fold} class="call-fold" summary=${summary}>
        <${Data} label="Input" value=${input} />
        ${result && html`<${Data} label="Result" value=${resultText(result)} />`}
      <//>
      ${progress && !result && html`
        <div class="call-progress muted">
          <progress aria-label="Progress" ...${progress.total && { max: progress.total, value: progress.progress }} />
          ${progress.message}
        </div>`}
      ${interrupt && isClientTool(interrupt) && html`
        <p class="call-progress muted">
          ${conversation.pause.isForeign ? "The app that started this answer runs it." : "This page cannot run it."}
        </p>`}
      ${interrupt && !isClientTool(interrupt) && html`
        <${Approval} key=${interrupt.id} interrupt=${{ ...interrupt, toolUse: call }} conversation=${conversation}
          trusted=${trusted} />`}
    </div>
    ${drawing && html`
      <${Drawn} key=${drawing.toolUseId} drawing=${drawing} attempt=${call.attempt} conversation=${conversation} />`}`;
}
