// What a chart draws of its props, and what it has to say that it does not.
import { columnOf, readColumns } from "./columns.js";
import { isRow, settingsOf, textOf } from "./values.js";

/** @import { Json } from "../types.js" */
/** @import { Column } from "./columns.js" */
/** @typedef {{name: string, values: number[], cells: Json[]}} Series A missing value is NaN. */
/** @typedef {ReturnType<typeof readChart>} ChartData */

const MOST_POINTS = 2000;
const MOST_GAPS_NAMED = 5;
const OWN = ["type", "kind", "title", "x", "y"];
/** Numbers that name a row, rather than measure it. These test a column's label. */
const IDENTIFIER = /(^|\s)(id|no\.?|#|index|rank|code|zip|sku)$/i;
const TIME = /^((fiscal|calendar) )?(year|quarter|month|week|day|date|hour|time|timestamp|period|fy|年份?|月份?)$/i;

/** Reads either `labels` with `series`, or rows with an optional `x` and `y`. @param {Json} props */
export function readChart(props) {
  const settings = settingsOf(props);
  const type = settings.get("type") ?? settings.get("kind") ?? "bar";
  if (type !== "bar" && type !== "line") throw new Error("Its type must be bar or line.");
  const read = Array.isArray(settings.get("labels")) ? fromSeries : fromRows;
  const { columns, xs, ys, absent, facts } = read(settings);

  const drawn = ys.filter(({ amounts }) => amounts.some(Boolean));
  if (!drawn.length) throw new Error("It has no numbers to draw.");
  const labels = drawn[0].cells.map((_, at) => xs.map(({ cells }) => textOf(cells[at])).join(" ") || `${at + 1}`);
  if (labels.length * drawn.length > MOST_POINTS) throw new Error(`It has more than ${MOST_POINTS} points.`);
  /** @type {Series[]} */
  const series = drawn.map(({ label, amounts, cells }) =>
    ({ name: label, cells, values: amounts.map((amount) => amount?.value ?? NaN) }));

  const gaps = series.flatMap(({ name, values, cells }) =>
    labels.flatMap((label, at) => (isNaN(values[at]) ? `${name} for ${label} (${textOf(cells[at]) || "empty"})` : [])));
  const omitted = [
    ...columns.filter((column) => !xs.includes(column) && !drawn.includes(column)).map(({ label }) => label),
    ...absent.map((key) => `${key} (no such column)`),
    ...gaps.slice(0, MOST_GAPS_NAMED),
    ...(gaps.length > MOST_GAPS_NAMED ? [`${gaps.length - MOST_GAPS_NAMED} more values`] : []),
  ];
  return { type, title: textOf(settings.get("title")), labels, series, columns, omitted, facts };
}

/** @param {Map<string, Json>} settings */
function fromSeries(settings) {
  const given = settings.get("series") ?? settings.get("datasets") ?? Object.fromEntries(settings);
  /** @param {Json} one */
  const valuesOf = (one) => (Array.isArray(one) ? one : one?.values);
  // A list of numbers is one series.
  const isFlat = Array.isArray(given) && !given.some((one) => isRow(one) || Array.isArray(one));
  /** @type {[string, Json][]} */
  const lists = isRow(given) && !given.values && !given.data
    ? Object.entries(given).filter(([key, values]) => key !== "labels" && Array.isArray(values))
    : [given].flat(isFlat ? 0 : 1).map((one) => [textOf(one?.name ?? one?.label), one?.data ?? valuesOf(one)]);
  const labels = settings.get("labels");
  // A series may be longer than the labels.
  const length = lists.reduce((most, [, values]) => Math.max(most, [values].flat().length), labels.length);
  const [x, ...ys] = [["Label", labels], ...lists].map(([name, values], at) => {
    const label = name || (lists.length > 1 ? `Series ${at}` : "Value");
    const cells = [values].flat();
    return columnOf(label, label, Array.from({ length }, (_, row) => cells[row]));
  });
  const read = [...OWN, "name", "label"];
  const facts = [...settings].filter(([key, value]) => !read.includes(key) && value !== given && !Array.isArray(value));
  return { columns: [x, ...ys], xs: [x], ys, absent: [], facts };
}

/** @param {Map<string, Json>} settings */
function fromRows(settings) {
  const { columns: named, others, facts } = readColumns(settings, OWN);
  const columns = [...named, ...others];
  const [xKeys, yKeys] = ["x", "y"].map((axis) => [settings.get(axis) ?? []].flat().map(textOf));
  /** @param {string} wanted */
  const find = (wanted) =>
    columns.find(({ key }) => key === wanted) ?? columns.find(({ key }) => key.toLowerCase() === wanted.toLowerCase());
  const [askedXs, askedYs] = [xKeys, yKeys].map((keys) => keys.flatMap((key) => find(key) ?? []));

  const free = named.filter((column) => !askedYs.includes(column));
  const xs = askedXs.length ? askedXs : labelColumns(free, askedYs.length > 0);
  const measures = named.filter((column) => column.numeric && !xs.includes(column));
  const plain = measures.filter(({ label }) => !IDENTIFIER.test(label) && !TIME.test(label));
  const ys = yKeys.length ? askedYs : plain.length ? plain : measures;
  return { columns, xs, ys, absent: [...xKeys, ...yKeys].filter((key) => !find(key)), facts };
}

/** Texts, then times, then identifiers: as many as it takes to tell the rows apart.
 * @param {Column[]} columns @param {boolean} hasMeasure one is drawn that is not among these */
function labelColumns(columns, hasMeasure) {
  const texts = columns.filter(({ numeric, cells }) => !numeric && cells.some(textOf));
  const numbers = columns.filter(({ numeric }) => numeric);
  const times = numbers.filter(({ label }) => TIME.test(label));
  const names = [...texts.filter(({ label }) => !IDENTIFIER.test(label)), ...times];
  const fallback = columns.find(({ label }) => IDENTIFIER.test(label)) ?? numbers[0];
  if (!names.length) return fallback && (hasMeasure || columns.length > 1) ? [fallback] : [];

  /** @param {Column[]} chosen */
  const distinct = (chosen) =>
    new Set(names[0].cells.map((_, at) => chosen.map(({ cells }) => textOf(cells[at])).join("\n"))).size;
  // With nothing else to draw, a column such as "time" is the measure.
  const usable = hasMeasure || numbers.length > times.length ? names : names.filter((one) => one !== times.at(-1));
  return usable.reduce(
    (chosen, next) => (!chosen.length || distinct([...chosen, next]) > distinct(chosen) ? [...chosen, next] : chosen),
    /** @type {Column[]} */ ([]),
  );
}
