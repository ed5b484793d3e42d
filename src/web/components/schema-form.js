import { html, useId, useLayoutEffect, useMemo, useState } from "../kit.js";
import { directionOf } from "../ui/direction.js";
import { useElement } from "../ui/hooks.js";
import { choiceText, entryOf, fieldsOf, readForm } from "./schema.js";

/** @import { Kept } from "../client/kept.js" */
/** @import { Field, Json, Row } from "../types.js" */

/** @type {Record<string, string>} */
const INPUT_TYPES = { date: "date", email: "email", uri: "url" };
const LONG_TEXT = 120;

/**
 * The fields of a tool's input. `onSubmit` is called only with input that passes their checks. With `isCall`,
 * `initial` is a whole input that is edited, rather than a form's first values. `typed` keeps the changed entries.
 * @param {{schema: Row, initial: Row, isCall?: boolean, label?: string, locked?: boolean, focus?: boolean,
 *   typed?: Kept<Record<string, string>>, onSubmit: (input: Row) => void, children: unknown}} props
 */
export function SchemaForm({ schema, initial: given, isCall, label, locked, focus, typed, onSubmit, children }) {
  const [initial] = useState(given);
  const fields = useMemo(() => fieldsOf(schema, isCall ? initial : undefined), []);
  const [entries, setEntries] = useState(() =>
    fields.map((field) => typed?.value?.[JSON.stringify(field.path)] ?? entryOf(field, initial, isCall)));
  const [checked, setChecked] = useState(false);
  const form = useElement();
  const { input, errors } = readForm(fields, entries, initial, isCall);

  /** @param {number} at */
  const focusField = (at) =>
    /** @type {HTMLElement | undefined} */ (form.current.querySelectorAll("input, select, textarea")[at])?.focus();
  useLayoutEffect(() => void (focus && focusField(0)), []);

  /** @param {number} at @param {string} entry */
  function enter(at, entry) {
    setEntries((all) => all.with(at, entry));
    const { path, schema } = fields[at];
    const isSecret = schema.format === "password" || schema.writeOnly;
    if (!isSecret) typed?.save({ ...typed.value, [JSON.stringify(path)]: entry });
  }

  /** @param {Event} event */
  function submit(event) {
    event.preventDefault();
    setChecked(true);
    if (errors.some(Boolean)) focusField(errors.findIndex(Boolean));
    else if (!locked) onSubmit(input);
  }

  return html`
    <form ref=${form} class="schema-form" aria-label=${label} novalidate onSubmit=${submit}>
      <fieldset disabled=${locked}>
        ${fields.map((field, at) => html`
          <${Control} field=${field} entry=${entries[at]} error=${checked && errors[at]}
            onEntry=${(/** @type {string} */ entry) => enter(at, entry)} />`)}
      </fieldset>
      ${children}
    </form>`;
}

/** @param {{field: Field, entry: string, error?: string, onEntry: (entry: string) => void}} props */
function Control({ field, entry, error, onEntry }) {
  const { kind, label, schema, path } = field;
  const required = field.required && !field.group.length;
  const id = useId();
  // Decided once, so that the control does not change under the cursor.
  const [tall] = useState(
    kind === "json" || kind === "lines" ||
      (kind === "text" && (schema.maxLength > 2 * LONG_TEXT || entry.length > LONG_TEXT || entry.includes("\n"))),
  );
  const hint = error || [schema.description, kind === "lines" && "One on each line."].filter(Boolean).join(" ");
  const common = {
    id,
    name: path.join("."),
    "aria-invalid": Boolean(error),
    "aria-describedby": hint ? `${id}-hint` : undefined,
    /** A number field reads as empty when it holds something else. @param {{currentTarget: HTMLInputElement}} event */
    onInput: ({ currentTarget: { type, checked, value, validity } }) =>
      onEntry(type === "checkbox" ? String(checked) : validity.badInput && type === "number" ? "NaN" : value),
  };
  const note = hint && html`<p id="${id}-hint" class=${error ? "field-error" : "muted"}>${hint}</p>`;

  if (kind === "boolean") {
    return html`
      <div class="field wide">
        <label class="check"><input type="checkbox" checked=${entry === "true"} ...${common} />${label}</label>
        ${note}
      </div>`;
  }
  const dir = kind === "json" ? "ltr" : directionOf(entry);
  const shared = { ...common, required, defaultValue: useMemo(() => entry, []) };
  const control = kind === "choice"
    ? html`
      <select ...${common} required=${required} value=${entry}>
        <option value="">${required ? "Choose…" : "None"}</option>
        ${schema.enum.map((/** @type {Json} */ choice) => choice !== null && html`
          <option value=${choiceText(choice)}>${choiceText(choice)}</option>`)}
      </select>`
    : tall
      ? html`<textarea class=${kind} rows=${kind === "json" ? 6 : 3} dir=${dir} ...${shared} />`
      : kind === "number"
        ? html`<input type="number" step="any" min=${schema.minimum} max=${schema.maximum} ...${shared} />`
        : html`<input type=${INPUT_TYPES[schema.format] ?? "text"} dir=${dir} autocomplete="off" ...${shared} />`;
  return html`
    <div class="field ${tall ? "wide" : ""}">
      <div><label for=${id}>${label}</label>${!required && html`<span class="muted"> optional</span>`}</div>
      ${control}${note}
    </div>`;
}
