// Finds the component that a tool names and draws it. Whatever goes wrong, the reader still gets the data.
import { json, messageOf } from "../client/api.js";
import { submissionOf } from "../client/calls.js";
import { html } from "../kit.js";
import { Data } from "../ui/code.js";
import { useLoaded, useSelected } from "../ui/hooks.js";
import { Notice } from "../ui/widgets.js";
import { useErrorBoundary } from "../vendor/hooks.js";
import { Card } from "./card.js";
import { Chart } from "./chart.js";
import { Form } from "./form.js";
import { Table } from "./table.js";

/** @import { Conversation } from "../client/conversation.js" */
/** @import { Call, ComponentProps, Drawing } from "../types.js" */
/** @typedef {(props: ComponentProps) => unknown} Component */

/** @type {Map<string, Component>} */
const BUILT_IN = new Map(Object.entries({ card: Card, chart: Chart, form: Form, table: Table }));

/** @type {Promise<string[]> | undefined} */
let operatorNames;

/** An operator's module wins over a built-in of the same name. Only a name that the server lists is ever imported.
 * @param {string} name @returns {Promise<Component>} */
async function find(name) {
  operatorNames ??= json("components").then(
    ({ components }) => components,
    () => ((operatorNames = undefined), []),
  );
  const component = (await operatorNames).includes(name)
    ? (await import(new URL(`components/${encodeURIComponent(name)}.js`, location.href).href)).default
    : BUILT_IN.get(name);
  if (typeof component !== "function") throw new Error("This page has no component of that name.");
  return component;
}

/** @param {{drawing: Drawing, attempt?: Call, conversation: Conversation}} props */
export function Drawn({ drawing, attempt, conversation }) {
  const { toolUseId, component: name, props, submitTo } = drawing;
  const { value: Component, error: missing } = useLoaded(() => find(name), [name]);
  const [thrown] = useErrorBoundary();
  const sending = useSelected(conversation, () => conversation.forms.isPending(toolUseId));

  /** @type {ComponentProps["submit"]} */
  const submit = (input, { approved } = {}) => conversation.forms.submit(drawing, input, approved);
  const submission = drawing.submission && submissionOf(drawing.submission);
  const pending = !submission && (sending || Boolean(attempt?.running));
  const { input = {}, outcome = "ran", result } = attempt ?? {};
  const failure = result && !submission ? submissionOf({ input, outcome, result }) : undefined;

  const error = missing ?? thrown;
  if (error) {
    return html`
      <div class="fallback">
        <${Notice} label="Cannot show “${name}”, so here is its data">${messageOf(error)}<//>
        <${Data} label="Data" value=${props} />
      </div>`;
  }
  return Component && html`
    <div class="component" data-component=${name} data-repeats=${Component === Form ? undefined : ""}>
      <${Component} ...${{ props, sessionId: conversation.id, submitTo, submit, pending, submission, failure }} />
    </div>`;
}
