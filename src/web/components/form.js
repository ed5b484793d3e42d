import { codeOf, listTools, messageOf, statusOf } from "../client/api.js";
import { Kept } from "../client/kept.js";
import { html, useEffect, useState } from "../kit.js";
import { parsed } from "../ui/code.js";
import { useLoaded } from "../ui/hooks.js";
import { Icon } from "../ui/icons.js";
import { Notice } from "../ui/widgets.js";
import { SchemaForm } from "./schema-form.js";
import { Heading, isRow, labelOf, textOf } from "./values.js";

/** @import { ComponentProps, Row, Submission } from "../types.js" */
/** @typedef {{toConfirm?: Row, problem?: string}} Progress */

/** A form for the tool that `submitTo` names, filled in with the props. @param {ComponentProps} props */
export function Form({ props, sessionId, toolUseId, submitTo, submit, pending, submission, failure }) {
  const { value: tools, error } = useLoaded(() => listTools(sessionId), []);
  const [progress, setProgress] = useState(/** @type {Progress} */ ({}));
  const typed = Kept.of(`fields:${sessionId}:${toolUseId}`);
  const done = Boolean(submission);
  useEffect(() => void (done && typed.value && typed.save()), [done]);
  if (!submitTo) throw new Error("The tool that drew it has no submitTo.");
  if (error) throw error;
  if (!tools) return html`<${Icon} name="spinner" />`;
  const tool = tools.find(({ name }) => name === submitTo);
  if (!tool) throw new Error(`The tool ${submitTo} is not available to you.`);

  /** @param {Row} input @param {boolean} [approved] */
  async function send(input, approved) {
    setProgress({});
    try {
      const { isError, text } = await submit(input, { approved });
      if (isError) setProgress({ problem: text });
    } catch (refusal) {
      if (statusOf(refusal) === 403 && !approved) return setProgress({ toConfirm: input });
      const doubt = codeOf(refusal) ? "" : " It is safe to submit again: a form counts only once.";
      setProgress({ problem: messageOf(refusal) + doubt });
    }
  }

  const toConfirm = done ? undefined : progress.toConfirm;
  const problem = !done && !pending && !toConfirm && (progress.problem ?? failure?.text);
  const title = labelOf(tool.name);
  // The rest of a description is usually advice to the model.
  const [summary] = tool.description.split(/(?<=[.!?])\s/);
  return html`
    <div><${Heading} title=${title} /><p class="muted" dir="auto">${summary}</p></div>
    <${SchemaForm} key=${done} label=${title} schema=${tool.inputSchema} onSubmit=${send}
      initial=${(submission ?? failure)?.input ?? (isRow(props) ? props : {})} typed=${done ? undefined : typed}
      locked=${done || pending || Boolean(toConfirm)}>
      ${submission && html`<${Receipt} submission=${submission} />`}
      ${problem && html`<${Notice} tone="danger" label="That did not work">${textOf(parsed(problem))}<//>`}
      ${toConfirm && html`<${Notice} icon="shield" role="alert">This action needs your approval.<//>`}
      ${!done && html`
        <div class="buttons">
          ${toConfirm
            ? html`
              <button type="button" class="button primary" onClick=${() => send(toConfirm, true)}>Approve</button>
              <button type="button" class="button" onClick=${() => setProgress({})}>Cancel</button>`
            : html`
              <button type="submit" class="button primary" aria-disabled=${pending}>
                ${pending && html`<${Icon} name="spinner" />`}Submit
              </button>`}
        </div>`}
    <//>`;
}

/** @param {{submission: Submission}} props */
function Receipt({ submission: { outcome, text } }) {
  if (outcome !== "unknown") {
    return html`<${Notice} tone="success" icon="check" role="status" label="Submitted">${textOf(parsed(text))}<//>`;
  }
  return html`
    <${Notice} role="status" label="Outcome unknown">
      The form was sent, but no answer came. It may have taken effect, so it cannot be sent again.
    <//>`;
}
