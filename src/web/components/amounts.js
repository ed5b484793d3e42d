// Reads a column of numbers as people write them: `$1,200.00`, `1.200,50 €`, `(80)`, `12%`, `1.2M` or `٤٥`.
import { Exact } from "../client/json.js";

/** @import { Json } from "../types.js" */
/** @typedef {{value: number, digits: string}} Amount `digits` tells apart two that a double cannot. */

const AMOUNT = new RegExp(
  String.raw`^(?<minus>[-(])?\+?(?<prefix>[A-Z]{0,2}\p{Sc} ?|[A-Z]{3} )?(?<innerMinus>-)?` +
    String.raw`(?<number>\d[\d.,' ]*(?<=\d)|\.\d+)(?<power>e[+-]?\d+)?(?<scale>[kKMB]\b)? ?` +
    String.raw`(?<suffix>[\p{L}\p{Sc}%°/]{0,8})(?<closing>\))?$`,
  "u",
);
const POINT = /^(?:\d*|\d{1,3}(?:[,' ]\d{2,3})*[,' ]\d{3})(?:\.\d+)?$/;
const COMMA = /^(?:\d+|\d{1,3}(?:[.' ]\d{3})+)(?:,\d+)?$/;
/** @type {Record<string, number>} */
const SCALES = { k: 3, K: 3, M: 6, B: 9 };
const ZEROS = [0x660, 0x6f0, 0x966, 0x9e6];
/** What stands in for a number that is not known. */
const PLACEHOLDER = /^(|[-–—?]+|n\/?a|n\.a\.|null|none|nan|unknown|tbd)$/i;

/** With ASCII's digits, signs and spaces. @param {string} text */
const plain = (text) =>
  text.normalize("NFKC").trim().replace(/[−–]/, "-").replaceAll("٫", ".").replaceAll("٬", ",").replaceAll("’", "'")
    .replace(/\p{Nd}/gu, (digit) => {
      const zero = ZEROS.find((first) => digit.charCodeAt(0) >= first && digit.charCodeAt(0) < first + 10);
      return zero ? String(digit.charCodeAt(0) - zero) : digit;
    });

/** @param {Json} cell */
export const isNumber = (cell) => typeof cell === "number" || cell instanceof Exact;

/**
 * Each cell's amount, if it has one, and whether the column is one of amounts: no fewer than its other texts, and all
 * in one unit. Whether `1.200` is a thousand and more is decided by the rest of the column.
 * @param {Json[]} cells @returns {{amounts: (Amount | undefined)[], numeric: boolean}}
 */
export function readAmounts(cells) {
  const matches = cells.map((cell) => (typeof cell === "string" ? AMOUNT.exec(plain(cell))?.groups : undefined));
  /** @param {RegExp} style */
  const fitting = (style) => matches.filter((match) => match && style.test(match.number)).length;
  const style = fitting(COMMA) > fitting(POINT) ? COMMA : POINT;
  const units = new Set();
  const amounts = cells.map((cell, at) => {
    if (isNumber(cell)) return { value: Number(cell), digits: String(cell) };
    const { minus, prefix = "", innerMinus, number, power = "", scale = "", suffix, closing } = matches[at] ?? {};
    if (!number || !style.test(number) || (minus === "(") !== Boolean(closing)) return undefined;
    if (prefix || suffix) units.add((prefix + suffix).trim().replace(/(?<=..)s$/, ""));
    const size = style === COMMA ? number.replace(/[.' ]/g, "").replace(",", ".") : number.replace(/[,' ]/g, "");
    const digits = (minus || innerMinus ? "-" : "") + size + (scale ? `e${SCALES[scale]}` : power);
    return { value: Number(digits), digits };
  }).map((amount) => (Number.isFinite(amount?.value) ? amount : undefined));
  const others = cells.filter((cell, at) => !amounts[at] && !PLACEHOLDER.test(String(cell ?? "").trim())).length;
  return { amounts, numeric: units.size <= 1 && amounts.filter(Boolean).length >= Math.max(others, 1) };
}

/** @param {Amount} one @param {Amount} other */
export function compareAmounts(one, other) {
  if (one.value !== other.value || /e/i.test(one.digits + other.digits)) return one.value - other.value;
  const [a, b] = [one, other].map(({ digits }) => digits.split("."));
  const places = Math.max(a[1]?.length ?? 0, b[1]?.length ?? 0);
  const [first, second] = [a, b].map(([whole, fraction = ""]) => BigInt(whole + fraction.padEnd(places, "0")));
  return Number(first - second);
}
