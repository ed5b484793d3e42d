// Reading the loose data that models and APIs hand to components.
import { Exact, stringifyJson } from "../client/json.js";
import { html } from "../kit.js";
import { directionOf } from "../ui/direction.js";
import { Link } from "../ui/widgets.js";

/** @import { Json, Row } from "../types.js" */

/** @param {unknown} value @returns {value is Row} */
export const isRow = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Exact);

/** The props, with those inside `data`. A map, since an object would put a key such as "2024" first.
 * @param {Json} props @returns {Map<string, Json>} */
export function settingsOf(props) {
  const outer = Object.entries(props);
  if (!isRow(props.data)) return new Map(outer);
  return new Map([...Object.entries(props.data), ...outer.filter(([key]) => key !== "data")]);
}

/** `unit_price` and `unitPrice` both become "Unit price". @param {string} key */
export function labelOf(key) {
  const words = key.replace(/([a-z\d])([A-Z])(?=[a-z])/g, (_, end, start) => `${end} ${start.toLowerCase()}`);
  return words.replaceAll("_", " ").replace(/\b(id|url|sku)\b/g, (word) => word.toUpperCase())
    .replace(/^./u, (first) => first.toUpperCase());
}

/** @param {Json} value @returns {string} */
export function textOf(value) {
  if (value === null || value === undefined) return "";
  if (typeof value === "boolean") return value ? "Yes" : "No";
  /** @param {Json} inner */
  const isNested = (inner) => isRow(inner) || Array.isArray(inner);
  if (Array.isArray(value)) return value.map(textOf).join(value.some(isNested) ? "\n" : ", ");
  if (!isRow(value)) return String(value);
  return Object.entries(value)
    .map(([key, inner]) => `${labelOf(key)}: ${isRow(inner) ? `(${textOf(inner)})` : textOf(inner)}`)
    .join(", ");
}

/** Text, or a link if all of it is a web address. @param {{value: Json}} props */
export function Value({ value }) {
  const text = textOf(value);
  const content = /^https?:\/\/\S+$/.test(text) ? html`<${Link} href=${text}>${text}<//>` : text;
  return html`<bdi dir=${directionOf(text)}>${content}</bdi>`;
}

/** @param {{title: Json, children?: unknown}} props */
export function Heading({ title, children }) {
  const text = textOf(title);
  return (text || children) && html`
    <div class="component-head"><h2 dir=${directionOf(text)}>${text}</h2>${children}</div>`;
}

/** Names and values. `exact` is for a call that someone must judge: nothing in it is reworded or left out.
 * @param {{facts: Row | [string, Json][], exact?: boolean}} props */
export function Facts({ facts, exact }) {
  const entries = Array.isArray(facts) ? facts : Object.entries(facts);
  /** @param {Json} value */
  function verbatim(value) {
    const isText = typeof value === "string" && value.trim();
    return html`<bdi dir=${isText ? directionOf(value) : "ltr"}>${isText ? value : stringifyJson(value)}</bdi>`;
  }
  return entries.length > 0 && html`
    <dl class="facts">
      ${entries.map(([key, value]) => html`
        <div>
          <dt>${exact ? key : labelOf(key)}</dt>
          <dd>${exact ? verbatim(value) : html`<${Value} value=${value ?? "–"} />`}</dd>
        </div>`)}
    </dl>`;
}
