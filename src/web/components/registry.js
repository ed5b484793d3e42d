// Finds the component that a tool names and draws it. Whatever goes wrong, the reader still gets the data.
import { json, messageOf } from "../client/api.js";
import { submissionOf } from "../client/calls.js";
import { parseStart, withLongNumbers } from "../client/json.js";
import { html, useMemo } from "../kit.js";
import { Data, parsed } from "../ui/code.js";
import { useLoaded, useSelected } from "../ui/hooks.js";
import { Notice } from "../ui/widgets.js";
import { useErrorBoundary } from "../vendor/hooks.js";

/** @import { Conversation } from "../client/conversation.js" */
/** @import { Call, ComponentProps, Drawing, Json } from "../types.js" */
/** @typedef {(props: ComponentProps) => unknown} Component */

/** Each is loaded when it is first drawn. @type {Map<string, () => Promise<Component>>} */
const BUILT_IN = new Map(Object.entries({
  card: async () => (await import("./card.js")).Card,
  chart: async () => (await import("./chart.js")).Chart,
  form: async () => (await import("./form.js")).Form,
  table: async () => (await import("./table.js")).Table,
}));
/** How the server ends a result that is over its limit. */
const CUT = /\n\[The result was cut here[^]*$/;

/** @type {Promise<string[]> | undefined} */
let operatorNames;

/** An operator's module wins over a built-in of the same name. Only a name that the server lists is ever imported.
 * @param {string} name @returns {Promise<{Component: Component, isBuiltIn: boolean}>} */
async function find(name) {
  operatorNames ??= json("components").then(
    ({ components }) => components,
    () => ((operatorNames = undefined), []),
  );
  const isBuiltIn = !(await operatorNames).includes(name);
  const Component = isBuiltIn
    ? await BUILT_IN.get(name)?.()
    : (await import(new URL(`components/${encodeURIComponent(name)}.js`, location.href).href)).default;
  if (typeof Component !== "function") throw new Error("This page has no component of that name.");
  return { Component, isBuiltIn };
}

/** A result may be JSON in a text. Of one that was cut, the part that is whole is drawn. @param {Json} props */
function withDataRead(props) {
  if (typeof props.data !== "string") return props;
  try {
    return { ...props, data: CUT.test(props.data) ? parseStart(props.data.replace(CUT, "")) : parsed(props.data) };
  } catch {
    return props;
  }
}

/** @param {{drawing: Drawing, attempt?: Call, conversation: Conversation}} props */
export function Drawn({ drawing, attempt, conversation }) {
  const { toolUseId, component: name, props, submitTo } = drawing;
  const { value: found, error: missing } = useLoaded(() => find(name), [name]);
  const [thrown] = useErrorBoundary();
  const sending = useSelected(conversation, () => conversation.forms.isPending(toolUseId));

  /** @type {ComponentProps["submit"]} */
  const submit = (input, { approved } = {}) => conversation.forms.submit(drawing, input, approved);
  const stored = drawing.submission;
  const submission = stored && submissionOf({ ...stored, input: withLongNumbers(stored.input, attempt?.longNumbers) });
  const pending = !submission && (sending || Boolean(attempt?.running));
  const { input = {}, outcome = "ran", result } = attempt ?? {};
  const failure = result && !submission ? submissionOf({ input, outcome, result }) : undefined;

  const cut = typeof props?.data === "string" && CUT.test(props.data) && html`
    <${Notice} label="Only the start is shown">The result was too long, and the rest of it was cut off.<//>`;
  const read = useMemo(() => (found?.isBuiltIn && name !== "form" ? withDataRead(props) : props), [found, props]);

  const error = missing ?? thrown;
  if (error) {
    return html`
      <div class="fallback">
        <${Notice} label="Cannot show “${name}”, so here is its data">${messageOf(error)}<//>
        ${cut}
        <${Data} label="Data" value=${cut ? props.data : props} />
      </div>`;
  }
  return found && html`
    <div class="component" data-component=${name} data-repeats=${found.isBuiltIn && name === "form" ? undefined : ""}>
      <${found.Component} props=${read} sessionId=${conversation.id}
        ...${{ toolUseId, submitTo, submit, pending, submission, failure }} />
    </div>
    ${cut}`;
}
