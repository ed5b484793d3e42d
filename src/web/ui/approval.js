import { listTools } from "../client/api.js";
import { stringifyJson } from "../client/json.js";
import { Kept } from "../client/kept.js";
import { Facts } from "../components/values.js";
import { html, useEffect, useState } from "../kit.js";
import { directionOf } from "./direction.js";
import { focusMessageBox } from "./focus.js";
import { useLoaded } from "./hooks.js";
import { Notice } from "./widgets.js";

/** @import { Conversation } from "../client/conversation.js" */
/** @import { Decision, Interrupt, Row, ToolUse } from "../types.js" */

/** @param {{interrupt: Interrupt, conversation: Conversation, trusted: boolean}} props */
export function Approval({ interrupt, conversation, trusted }) {
  const { id, reason, toolUse, approver } = interrupt;
  const typed = Kept.of(`fields:${conversation.id}:${id}`);
  const [editing, setEditing] = useState(Boolean(typed.value));
  const forgetTyped = () => void (typed.value && typed.save());
  // This view also goes when its conversation is left, with the approval still open.
  useEffect(() => () => conversation.transcript.interrupts.some((open) => open.id === id) || forgetTyped(), []);
  // Loaded now, while the server is known to be there.
  const form = useLoaded(() => import("../components/schema-form.js"), []);
  const decision = conversation.decisionOn(id);
  const mayApprove = trusted || approver !== "backend";

  /** @param {Decision} [answer] */
  function decide(answer) {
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

  /** @param {Row} input */
  function approveEdited(input) {
    const isChanged = stringifyJson(input) !== stringifyJson(toolUse.input);
    decide({ approve: true, ...(isChanged && { input }) });
  }

  // The editor is only hidden once answered: after Undo, or if the server rejects a value, it has what was typed.
  return html`
    <div class="approval">
      <div><strong>Approval needed</strong><p class="muted" dir=${directionOf(reason)}>${reason}</p></div>
      ${editing && form.value && html`
        <div hidden=${Boolean(decision)}>
          <${Editor} Form=${form.value.SchemaForm} toolUse=${toolUse} sessionId=${conversation.id} typed=${typed}
            onSubmit=${approveEdited}>
            <button class="button primary" disabled=${conversation.busy}>Approve</button>
            ${button("Cancel", () => (forgetTyped(), setEditing(false)))}
          <//>
        </div>`}
      ${editing && form.error && html`<${Notice} role="alert">The editor could not be loaded. Reload the page.<//>`}
      ${(!editing || !form.value || decision) && html`
        <${Facts} facts=${decision?.input ?? toolUse.input} exact /><div class="buttons">${choices}</div>`}
    </div>`;
}

/** Without the tool's schema, the input is edited as JSON.
 * @param {{Form: unknown, toolUse: ToolUse, sessionId: string, typed: unknown,
 *   onSubmit: (input: Row) => void, children: unknown}} props */
function Editor({ Form, toolUse, sessionId, typed, onSubmit, children }) {
  const { value: tools } = useLoaded(() => listTools(sessionId).catch(() => []), []);
  const schema = tools?.find(({ name }) => name === toolUse.name)?.inputSchema ?? {};
  return tools && html`
    <${Form} schema=${schema} initial=${toolUse.input} isCall typed=${typed} onSubmit=${onSubmit} focus>
      <div class="buttons">${children}</div>
    <//>`;
}
