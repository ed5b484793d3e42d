// What is written along a chart's axes. No two ticks read the same, nor two labels that differ.

/** @import { ChartData } from "./chart-data.js" */

const LONGEST_LABEL = 20;
/** In pixels. */
const [LABEL_GAP, SLANTED_SPACING, WIDEST_LEVEL_LABEL] = [10, 18, 90];
export const SLANT_DEGREES = 45;
const SLANT = Math.sin((SLANT_DEGREES * Math.PI) / 180);

const brief = new Intl.NumberFormat(undefined, { notation: "compact", maximumSignificantDigits: 4 });
const full = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 15 });
const scientific = new Intl.NumberFormat(undefined, { notation: "scientific", maximumSignificantDigits: 15 });
const ruler = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));
ruler.font = `12px ${getComputedStyle(document.body).fontFamily}`;

/** @param {string[]} texts */
export const widest = (texts) => Math.max(...texts.map((text) => ruler.measureText(text).width));

/** Round values that enclose the data, each with its text. Bars start at zero. @param {ChartData} chart */
export function ticksOf({ type, series }) {
  const values = series.flatMap((one) => one.values).filter(Number.isFinite);
  if (type === "bar" || new Set(values).size === 1) values.push(0);
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const largest = Math.max(-least, most);
  // A finer step would be lost in a double's last digits.
  const rough = Math.max(most / 5 - least / 5, largest * 1e-13) || 0.2;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.floor(least / step);
  const count = Math.max(Math.ceil(most / step) - first, 1);
  const ticks = Array.from({ length: count + 1 }, (_, at) => Number(((first + at) * step).toPrecision(15)));
  const isBrief = ticks.every((tick) => Number(tick.toPrecision(4)) === tick);
  const format = largest >= 1e18 || step < 1e-7 ? scientific : isBrief ? brief : full;
  return ticks.map((value) => ({ value, text: format.format(value) }));
}

/** A long label loses its middle. If two then read the same, each keeps the part where it first differs from its like.
 * @param {string[]} labels */
function shortened(labels) {
  const segmenter = new Intl.Segmenter();
  const letters = labels.map((label) => Array.from(segmenter.segment(label.slice(0, 500)), ({ segment }) => segment));
  const half = LONGEST_LABEL / 2;
  const cut = letters.map((all) =>
    (all.length > LONGEST_LABEL ? [...all.slice(0, half), "…", ...all.slice(1 - half)] : all).join(""));
  return cut.map((text, at) => {
    const alike = letters.filter((_, other) => cut[other] === text && labels[other] !== labels[at]);
    if (!alike.length) return text;
    const same = Math.max(...alike.map((other) => letters[at].findIndex((letter, place) => letter !== other[place])));
    const from = Math.max(same - half, 0);
    return `…${letters[at].slice(from, from + LONGEST_LABEL - 2).join("")}…`;
  });
}

/**
 * Labels lie level while they fit, and else slant. Where there is still no room, only every so many is written.
 * @param {ChartData} chart @param {number} width of the plot, in pixels
 * @returns {{shown: {at: number, text: string}[], depth: number}} `depth` is how far slanted labels reach, or 0
 */
export function labelsOf({ type, labels }, width) {
  const band = width / labels.length;
  const needed = widest(labels) + LABEL_GAP;
  // The points of a line are in order, so the reader can tell those between two short labels.
  const isLevel = needed <= band || (needed <= WIDEST_LEVEL_LABEL && (type === "line" || band < SLANTED_SPACING));
  const every = Math.ceil((isLevel ? needed : SLANTED_SPACING) / band);
  const places = [...labels.keys()].filter((at) => at % every === Math.floor((every - 1) / 2));
  const whole = places.map((at) => labels[at]);
  const texts = isLevel ? whole : shortened(whole);
  return { shown: places.map((at, nth) => ({ at, text: texts[nth] })), depth: isLevel ? 0 : widest(texts) * SLANT };
}
