// JSON that keeps what the browser's own loses: the digits of a long number, and the place of a key such as "2024".
import { randomId } from "./ids.js";

/** @import { Json, Row } from "../types.js" */

/** A number that a double would change. It is drawn and sent with its own digits; arithmetic rounds it. */
export class Exact extends Number {
  /** @param {string} digits */
  constructor(digits) {
    super(digits);
    this.digits = digits;
  }

  toString() {
    return this.digits;
  }

  /** For an operator's component, which calls `JSON.stringify`. */
  toJSON() {
    return /** @type {Json} */ (JSON).rawJSON?.(this.digits) ?? this.digits;
  }
}
// Preact draws an object as text only if this is its constructor.
Exact.prototype.constructor = String;

const MAY_BE_CHANGED = /\d[\d.]{15}|\de[+-]?\d{3}|"\d+"\s*:/i;
const TOKEN = /"[^"\\]*(?:\\.?[^"\\]*)*"?|[[\]{}]|[^\s"[\]{},:]+/g;

/** @param {string} digits a JSON number @param {boolean} [verbatim] also keeps the spelling of `1.50` and `1e3` */
export function readNumber(digits, verbatim) {
  const atRisk = verbatim || MAY_BE_CHANGED.test(digits);
  return atRisk && String(Number(digits)) !== digits ? new Exact(digits) : Number(digits);
}

/** Beyond 64 bits the server sends the nearest double, and the digits in `longNumbers`, in the same place.
 * @param {Json} value @param {Json} digits @returns {Json} */
export function withLongNumbers(value, digits) {
  if (!digits || !value) return value;
  const isNumber = typeof value === "number" || value instanceof Exact;
  if (isNumber) return typeof digits === "string" && Number(value) === Number(digits) ? new Exact(digits) : value;
  if (typeof value !== "object" || typeof digits !== "object") return value;
  if (Array.isArray(value)) return value.map((item, at) => withLongNumbers(item, digits[at]));
  return rowOf(Object.entries(value).map(([key, inner]) => [key, withLongNumbers(inner, digits[key])]));
}

/** An object whose keys stay in this order. @param {[string, Json][]} entries @returns {Row} */
export function rowOf(entries) {
  const row = Object.fromEntries(entries);
  const keys = [...new Set(entries.map(([key]) => key))];
  if (Object.keys(row).every((key, at) => key === keys[at])) return row;
  return new Proxy(row, { ownKeys: () => [...new Set([...keys, ...Reflect.ownKeys(row)])] });
}

/** @param {string} text @param {boolean} [verbatim] as for `readNumber` @returns {Json} */
export function parseJson(text, verbatim) {
  const value = JSON.parse(text);
  return verbatim || MAY_BE_CHANGED.test(text) ? build(text.match(TOKEN) ?? [], verbatim) : value;
}

/** What is whole at the start of a JSON text that was cut. A list loses the item that the cut went through.
 * @param {string} text @returns {Json} */
export function parseStart(text) {
  const tokens = text.match(TOKEN) ?? [];
  // Unless something follows it, the last number or string may be a part of one.
  return build(/[\]}]\s*$|,\s*$/.test(text) && !tokens.at(-1)?.startsWith('"') ? tokens : tokens.slice(0, -1));
}

/** @param {string[]} tokens @param {boolean} [verbatim] @returns {Json} */
function build(tokens, verbatim) {
  let at = 0;
  /** @returns {Json} */
  function next() {
    const token = tokens[at++];
    if (token !== "[" && token !== "{") return /^[-\d]/.test(token) ? readNumber(token, verbatim) : JSON.parse(token);
    /** @type {Json[]} */
    const items = [];
    while (at < tokens.length && tokens[at] !== "]" && tokens[at] !== "}") items.push(next());
    if (at++ > tokens.length && token === "[") items.pop();
    if (token === "[") return items;
    return rowOf(Array.from({ length: items.length >> 1 }, (_, pair) => [items[2 * pair], items[2 * pair + 1]]));
  }
  return next();
}

/** @param {Json} value @param {number} [indent] @returns {string} */
export function stringifyJson(value, indent) {
  let mark = "";
  /** @this {Row} @param {string} key @param {Json} given */
  function markDigits(key, given) {
    return this[key] instanceof Exact ? (mark ||= randomId()) + this[key].digits : given;
  }
  const text = JSON.stringify(value, markDigits, indent);
  return mark ? text.replace(new RegExp(`"${mark}([^"]*)"`, "g"), "$1") : text;
}
