// Statistics, and how figures are printed.
import { readFileSync } from "node:fs";
import os from "node:os";

/** @param {number[]} values */
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** @type {(values: number[], share: number) => number} */
export function quantile(values, share) {
  const sorted = values.toSorted((a, b) => a - b);
  const place = (sorted.length - 1) * share;
  const [below, above] = [sorted[Math.floor(place)], sorted[Math.ceil(place)]];
  return below + (above - below) * (place % 1);
}

/** @param {number[]} values */
export const median = (values) => quantile(values, 0.5);

/**
 * The time from each of these moments to the next.
 * @param {number[]} times
 */
export const gaps = (times) => times.slice(1).map((time, i) => time - times[i]);

/**
 * Three significant digits, or all of a count.
 * @param {number} value
 */
export const figure = (value) =>
  value.toLocaleString("en-US", Number.isInteger(value) ? {} : { maximumSignificantDigits: 3 });

/** @type {(header: string[], rows: string[][]) => string} */
export const table = (header, rows) =>
  [header, header.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");

export function hardware() {
  const system = readFileSync("/etc/os-release", "utf8").match(/^PRETTY_NAME="(.*)"/m)?.[1] ?? "Linux";
  const cores = `${os.availableParallelism()} cores of ${os.cpus()[0].model.trim()}`;
  return `${cores}, ${Math.round(os.totalmem() / 2 ** 30)} GiB, ${system}, Node ${process.versions.node}`;
}
