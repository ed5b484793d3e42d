// From a tool's JSON Schema to a form's fields, and from what was typed back to the tool's input.
// This catches what a person can mend at once. The server checks the whole schema again.
import { Exact, parseJson, readNumber, rowOf, stringifyJson } from "../client/json.js";
import { isRow, labelOf } from "./values.js";

/** @import { Field, Json, Row } from "../types.js" */

const DEEPEST = 3;
const NUMBER = /^([+-]?)(?=\.?\d)0*(\d*)\.?(\d*)(e[+-]?\d+)?$/i;

/** Follows a local `$ref`, and takes "this or null" as this. @param {Json} schema @param {Row} root @returns {Row} */
function simplify(schema, root, hops = 0) {
  if (!isRow(schema) || hops > 8) return {};
  const { $ref, anyOf, oneOf, allOf, ...own } = schema;
  /** @type {Json[]} */
  const options = (anyOf ?? oneOf ?? allOf ?? []).filter((/** @type {Json} */ option) => option?.type !== "null");
  const target = $ref?.startsWith("#") ? valueAt(root, $ref.split("/").slice(1)) : options.length === 1 && options[0];
  if (target) return { ...simplify(target, root, hops + 1), ...own };
  if (options.length && options.every((option) => option.const !== undefined)) {
    return { ...own, enum: options.map((option) => option.const) };
  }
  const types = [own.type].flat().filter((type) => type !== "null");
  return { ...own, type: types.length === 1 ? types[0] : undefined, ...("const" in own && { enum: [own.const] }) };
}

/** @param {Json} value @param {string[]} path @returns {Json} */
const valueAt = (value, path) =>
  path.reduce((inner, key) => (isRow(inner) && Object.hasOwn(inner, key) ? inner[key] : undefined), value);

/** @param {Row} schema @param {Row} root @returns {Field["kind"]} */
function kindOf(schema, root) {
  if (schema.enum) return "choice";
  if (schema.type === "string") return "text";
  if (schema.type === "boolean") return "boolean";
  if (schema.type === "number" || schema.type === "integer") return "number";
  return schema.type === "array" && simplify(schema.items, root).type === "string" ? "lines" : "json";
}

/** For a value that the schema does not list. @param {Json} value @returns {Row} */
function schemaFor(value) {
  const type = value instanceof Exact ? "number" : typeof value;
  return ["string", "number", "boolean"].includes(type) ? { type } : {};
}

/**
 * An object's properties become fields of their own; whatever has no better control is edited as JSON.
 * @param {Row} root @param {Row} [call] an input that is edited: what it has beyond the schema gets fields too
 * @returns {Field[]}
 */
export function fieldsOf(root, call) {
  /** @type {(given: Json, path: string[], labels: string[], required: boolean, group: string[]) => Field[]} */
  function walk(given, path, labels, required, group) {
    const schema = simplify(given, root);
    const names = path.length ? [...labels, schema.title ?? labelOf(path[path.length - 1])] : [];
    if (!isRow(schema.properties) || path.length === DEEPEST) {
      return [{ path, label: names.join(": ") || "Input", kind: kindOf(schema, root), required, group, schema }];
    }
    const value = valueAt(call, path);
    const listed = schema.properties;
    const keys = new Set([...Object.keys(listed), ...Object.keys(isRow(value) ? value : {})]);
    return [...keys].flatMap((key) => {
      const inner = Object.hasOwn(listed, key) ? listed[key] : schemaFor(value[key]);
      return walk(inner, [...path, key], names, Boolean(schema.required?.includes(key)), required ? group : path);
    });
  }
  return walk(root, [], [], true, []);
}

/** What a field's control holds at first. A call that is edited gets no default that it did not have.
 * @param {Field} field @param {Row} initial @param {boolean} [isCall] */
export function entryOf({ path, kind, schema }, initial, isCall) {
  const value = valueAt(initial, path) ?? (isCall ? undefined : schema.default);
  if (value === undefined || value === null) return "";
  if (kind === "lines" && Array.isArray(value)) return value.join("\n");
  return kind === "json" || typeof value === "object" ? stringifyJson(value, 2) : String(value);
}

/** With all of its digits, however it was spelt: `007`, `+.5` and `1.` are no JSON. @param {string} entry */
function numberIn(entry) {
  const [, sign, whole, fraction, power = ""] = NUMBER.exec(entry.trim()) ?? [];
  if (sign === undefined) return NaN;
  return readNumber(`${sign.replace("+", "")}${whole || 0}${fraction && `.${fraction}`}${power}`);
}

/** @param {Json} choice */
export const choiceText = (choice) => (typeof choice === "object" ? stringifyJson(choice, 2) : String(choice));

/** @param {Field} field @param {string} entry @returns {{value?: Json, error?: string}} */
function read({ kind, schema, required, path }, entry) {
  if (kind === "lines") {
    const value = entry.split("\n").map((line) => line.trim()).filter(Boolean);
    if (!value.length && !required) return {};
    if (value.length < schema.minItems) return { error: `Enter at least ${schema.minItems}, one on each line.` };
    return value.length > schema.maxItems ? { error: `Enter at most ${schema.maxItems}.` } : { value };
  }
  if (kind === "boolean") return entry || required ? { value: entry === "true" } : {};
  if (!entry.trim()) return required ? { error: "This is required." } : {};
  if (kind === "text") return { value: entry, error: textError(entry, schema) };
  if (kind === "number") return { value: numberIn(entry), error: numberError(Number(numberIn(entry)), schema) };
  if (kind === "choice") {
    const value = schema.enum.find((/** @type {Json} */ choice) => choiceText(choice) === entry);
    return value === undefined ? { error: "Choose one of the options." } : { value };
  }
  try {
    const value = parseJson(entry);
    return path.length || isRow(value) ? { value } : { error: "Enter a JSON object." };
  } catch {
    return { error: "This is not valid JSON." };
  }
}

/** @param {string} text @param {Row} schema */
function textError(text, { minLength, maxLength, pattern, format }) {
  const { length } = [...text];
  if (length < minLength) return `Enter at least ${minLength} characters.`;
  if (length > maxLength) return `Enter at most ${maxLength} characters.`;
  if (format === "email" && !/^[^\s@]+@[^\s@]+$/.test(text)) return "Enter an email address.";
  if (format === "uri" && !URL.canParse(text)) return "Enter a full address, such as https://example.com.";
  try {
    return pattern && !new RegExp(pattern, "u").test(text) ? `This must match ${pattern}.` : undefined;
  } catch {
    // A pattern in another dialect is left to the server.
    return undefined;
  }
}

/** @param {number} number @param {Row} schema */
function numberError(number, { type, minimum, maximum, exclusiveMinimum, exclusiveMaximum }) {
  if (!Number.isFinite(number)) return "Enter a number.";
  if (type === "integer" && !Number.isInteger(number)) return "Enter a whole number.";
  if (number < minimum) return `Enter ${minimum} or more.`;
  if (number > maximum) return `Enter ${maximum} or less.`;
  if (number <= exclusiveMinimum) return `Enter more than ${exclusiveMinimum}.`;
  if (number >= exclusiveMaximum) return `Enter less than ${exclusiveMaximum}.`;
  return undefined;
}

/** `undefined` takes a value out. @param {Json} row @param {string[]} path @param {Json} value @returns {Json} */
function withValue(row, [key, ...rest], value) {
  if (key === undefined) return value;
  const inner = withValue(valueAt(row, [key]), rest, value);
  /** @type {[string, Json][]} */
  const entries = [...Object.entries(isRow(row) ? row : {}), [key, inner]];
  return rowOf(entries.filter(([each]) => each !== key || inner !== undefined));
}

/** @param {string[]} path @param {string[]} group */
const isWithin = (path, group) => group.every((key, at) => path[at] === key);

/**
 * A form's input holds only what its fields show: a value that the model slipped in beside them is not sent. A call
 * that is edited stays exactly as it was, but for the fields that were changed.
 * @param {Field[]} fields @param {string[]} entries @param {Row} initial @param {boolean} [isCall]
 */
export function readForm(fields, entries, initial, isCall) {
  const changed = fields.map((field, at) => entries[at] !== entryOf(field, initial, isCall));
  // A default alone does not put an optional group to use, and nor does a box that was ticked and unticked.
  const filled = fields.filter(({ path, kind }, at) => {
    const wasGiven = (valueAt(initial, path) ?? undefined) !== undefined;
    const isUnticked = kind === "boolean" && entries[at] === "false" && entryOf(fields[at], initial, isCall) !== "true";
    return entries[at].trim() && (wasGiven || (changed[at] && !isUnticked));
  });

  let input = isCall ? initial : {};
  const errors = fields.map((field, at) => {
    const { path, group } = field;
    const isEdited = fields.some((other, index) => changed[index] && isWithin(other.path, group));
    if (group.length && !filled.some((other) => isWithin(other.path, group))) {
      if (isCall && isEdited && valueAt(input, group) !== undefined) input = withValue(input, group, undefined);
      return undefined;
    }
    const isLacking = field.required && isEdited && valueAt(initial, path) === undefined;
    if (isCall && !changed[at] && !isLacking) return undefined;
    const { value, error } = read(field, entries[at]);
    // Without a value too, since the object around a field may be required when the field is not.
    input = withValue(input, path, value);
    return error;
  });
  return { input, errors };
}
