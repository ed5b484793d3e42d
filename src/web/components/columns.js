// From the rows that a table or a chart is given to its columns. Every value of every row is in one of them.
import { readAmounts } from "./amounts.js";
import { isRow, labelOf, textOf } from "./values.js";

/** @import { Json } from "../types.js" */
/** @import { Amount } from "./amounts.js" */
/** @typedef {{key: string, label: string, cells: Json[], amounts: (Amount | undefined)[], numeric: boolean}} Column */

/** @param {string} key @param {string} label @param {Json[]} cells @returns {Column} */
export const columnOf = (key, label, cells) => ({ key, label, cells, ...readAmounts(cells) });

/**
 * The rows are in `rows` or `data`, or are the only list of an answer such as `{items: [...], total: 3}`. They may be
 * objects, lists of cells or single values. `others` are the columns that `columns` does not name, and `facts` is all
 * that came beside the rows.
 * @param {Map<string, Json>} settings @param {string[]} own the props that the component reads itself
 */
export function readColumns(settings, own) {
  const rest = [...settings].filter(([key]) => key !== "columns" && !own.includes(key));
  const lists = rest.filter(([, value]) => Array.isArray(value));
  const list = lists.find(([key]) => key === "rows" || key === "data") ?? (lists.length === 1 ? lists[0] : undefined);
  if (!list) throw new Error("It needs one list of rows.");
  /** @type {Json[]} */
  const rows = list[1];

  const named = [settings.get("columns")].filter(Array.isArray).flat().map((column) => {
    const key = textOf(isRow(column) ? column.key ?? column.name ?? column.label : column);
    return { key, label: textOf(column?.label) || labelOf(key) };
  });
  const byKey = rows.map((row) => new Map(isRow(row) ? Object.entries(row) : []));
  const byPlace = rows.map((row) => (isRow(row) ? [] : Array.isArray(row) ? row : [row]));
  const keys = [...new Set(byKey.flatMap((row) => [...row.keys()]))];
  const places = byPlace.reduce((most, { length }) => Math.max(most, length), 0);

  /** @param {string} key @param {string} label @param {number} place */
  const column = (key, label, place) =>
    columnOf(key, label, rows.map((_, at) => byKey[at].get(key) ?? byPlace[at][place]));
  // Columns that match nothing would hide all the data.
  const chosen = places || named.some(({ key }) => keys.includes(key)) ? named : [];
  const shown = chosen.map(({ key, label }, place) => column(key, label, place));
  for (let place = shown.length; place < places; place++) {
    const label = rows.some(Array.isArray) ? `Column ${place + 1}` : "Value";
    shown.push(columnOf(label.toLowerCase(), label, byPlace.map((cells) => cells[place])));
  }
  const unnamed = keys.flatMap((key) => (chosen.some((one) => one.key === key) ? [] : column(key, labelOf(key), -1)));
  return {
    columns: chosen.length ? shown : [...unnamed, ...shown],
    others: chosen.length ? unnamed : [],
    facts: rest.filter((entry) => entry !== list && textOf(entry[1])),
  };
}
