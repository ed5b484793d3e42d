import { listTools } from "../client/api.js";
import { Facts } from "../components/card.js";
import { SchemaForm } from "../components/schema-form.js";
import { html, useState } from "../kit.js";
import { useLoaded } from "./hooks.js";
import { focusMessageBox } from "./widgets.js";

/** @import { Conversation } from "../client/conversation.js" */
/** @import { Decision, Interrupt, Row, ToolUse } from "../types.js" */

/** @param {{interrupt: Interrupt, conversation: Conversation, trusted: boolean}} props */
export function Approval({ interrupt, conversation, trusted }) {
  const { id, reason, toolUse, approver } = interrupt;
  const [editing, setEditing] = useState(false);
  const decision = conversation.decisionOn(id);
  const mayApprove = trusted || approver !== "backend";

  /** @param {Decision} [answer] */
  function decide(answer) {
    setEditing(false);
    conversation.decide(id, answer);
    if (conversation.busy) focusMessageBox();
  }

  /** @param {string} label @param {() => void} onClick */
  const button = (label, onClick, style = "") => html`
    <button type="button" class="button ${style}" disabled=${conversation.busy} onClick=${onClick}>${label}</button>`;

  const ownChoices = decision
    ? html`
      <span class="muted">
        ${decision.approve ? "Approved." : "Refused."} ${conversation.busy ? "" : "The other calls need an answer too."}
      </span>
      ${button("Undo", () => decide())}`
    : html`
      ${mayApprove
        ? [button("Approve", () => decide({ approve: true }), "primary"), button("Edit", () => setEditing(true))]
        : html`<span class="muted">Only the service behind this chat can approve this call.</span>`}
      ${button("Refuse", () => decide({ approve: false }))}`;
  const choices = conversation.pause.isForeign
    ? html`<span class="muted">The app that started this answer has to decide.</span>`
    : ownChoices;

  return html`
    <div class="approval">
      <div><strong>Approval needed</strong><p class="muted" dir="auto">${reason}</p></div>
      ${editing
        ? html`
          <${Editor} toolUse=${toolUse} sessionId=${conversation.id}
            onSubmit=${(/** @type {Row} */ input) => decide({ approve: true, input })}>
            <button class="button primary" disabled=${conversation.busy}>Approve</button>
            ${button("Cancel", () => setEditing(false))}
          <//>`
        : html`<${Facts} facts=${decision?.input ?? toolUse.input} exact /><div class="buttons">${choices}</div>`}
    </div>`;
}

/** Without the tool's schema, the input is edited as JSON.
 * @param {{toolUse: ToolUse, sessionId: string, onSubmit: (input: Row) => void, children: unknown}} props */
function Editor({ toolUse, sessionId, onSubmit, children }) {
  const { value: tools } = useLoaded(() => listTools(sessionId).catch(() => []), []);
  const schema = tools?.find(({ name }) => name === toolUse.name)?.inputSchema ?? {};
  return tools && html`
    <${SchemaForm} schema=${schema} initial=${toolUse.input} onSubmit=${onSubmit} focus>
      <div class="buttons">${children}</div>
    <//>`;
}
