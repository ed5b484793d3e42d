import { html } from "../kit.js";
import { directionOf } from "../ui/direction.js";
import { Markdown } from "../ui/markdown.js";
import { Facts, Heading, isRow, settingsOf, textOf } from "./values.js";

/** @import { ComponentProps, Json } from "../types.js" */

/** Only a list of `{label, value}` is one of fields. @param {Json} fields @returns {[string, Json][]} */
function readFields(fields = {}) {
  /** @param {Json} field */
  const isField = (field) => isRow(field) && "value" in field && (field.label ?? field.name) !== undefined;
  if (!Array.isArray(fields) || !fields.every(isField)) return Object.entries(isRow(fields) ? fields : { fields });
  return fields.map(({ label, name, value, ...more }) =>
    [textOf(label ?? name), Object.keys(more).length ? [value, more] : value]);
}

/** @param {ComponentProps} props */
export function Card({ props }) {
  if (props.data !== undefined && !isRow(props.data)) throw new Error("It needs an object.");
  const given = settingsOf(props);
  /** @param {string} key */
  function take(key) {
    const value = given.get(key);
    given.delete(key);
    return value;
  }
  const heading = textOf(take("title")) || textOf(take("name"));
  const [subtitle, description] = [take("subtitle"), take("description")].map(textOf);
  const facts = [...readFields(take("fields")), ...given];
  if (!heading && !subtitle && !description && !facts.length) throw new Error("It has nothing to show.");
  return html`
    <div>
      <${Heading} title=${heading} />
      ${subtitle && html`<p class="muted" dir=${directionOf(subtitle)}>${subtitle}</p>`}
    </div>
    ${description && html`<${Markdown} text=${description} />`}
    <${Facts} facts=${facts} />`;
}
