// Under the thread: that the server is at work, or what went wrong.
import { codeOf, messageOf } from "../client/errors.js";
import { html } from "../kit.js";
import { AgentGone } from "./agents.js";
import { focusMessageBox } from "./focus.js";
import { Notice, RetryButton } from "./widgets.js";

/** @import { Conversation } from "../client/conversation.js" */
/** @typedef {{conversation: Conversation}} Props */

/** Refusals that are nobody's fault. @type {Record<string, string | undefined>} */
const LIMITS = { budget_exceeded: "Daily limit reached", rate_limited: "Rate limit", too_many_turns: "Rate limit" };

/** @param {Props} props */
export function Progress({ conversation }) {
  const { transcript, outgoing, busy, problem, phase } = conversation;
  const uploaded = outgoing?.uploaded;
  return html`
    <div class="progress">
      ${(busy || phase === "loading") && html`
        <div class="working muted">
          ${uploaded === undefined || uploaded === 1
            ? html`<span class="dots" aria-hidden="true"><i /><i /><i /></span>`
            : html`<progress aria-label="Upload" value=${uploaded} />Uploading, ${Math.floor(uploaded * 100)}%`}
          ${transcript.retrying && "The model was interrupted. Trying again…"}
        </div>`}
      ${Boolean(outgoing?.error) && html`<${Refusal} conversation=${conversation} />`}
      ${Boolean(problem) && html`<${Notice} tone="danger">${messageOf(problem)}<//>`}
    </div>`;
}

/** A message has its own Retry. @param {Props} props */
function Refusal({ conversation }) {
  const { error, isLetter, returned } = conversation.outgoing ?? {};
  if (codeOf(error) === "agent_not_found") return html`<${AgentGone} conversation=${conversation} />`;
  const limit = LIMITS[codeOf(error) ?? ""];
  const canRetry = !isLetter && codeOf(error) !== "invalid_input";
  function resend() {
    focusMessageBox();
    conversation.resend();
  }
  return html`
    <${Notice} tone=${limit ? "warning" : "danger"} role="alert" label=${limit ?? "That did not go through"}
      action=${canRetry && html`<${RetryButton} onClick=${resend} />`}>
      ${returned && !limit && "Your message is back in the box. "}${messageOf(error)}
    <//>`;
}
