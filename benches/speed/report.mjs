// The limits, and the tables that set the figures against them.
import { figure, median, table } from "../support/figures.mjs";
import { MEASURES } from "./measures.mjs";
import { SUBJECTS, VIEWS } from "./subjects.mjs";

/** @typedef {import("./measures.mjs").Reading & {subject: string, measure: string}} Result */

/** The largest share that is allowed: of the native stream's figure for a view, and otherwise of the peer's. */
const LIMITS = {
  rejoin: { turn: 1 / 12, delta: 1 / 4, stream: 1 / 12, first: 1 / 5, idle: 1 / 5 },
  sqlite: { turn: 1 / 8, delta: 1 / 2.5, stream: 1 / 12, first: 1 / 3, idle: 1 / 4 },
  completions: { delta: 1.5 },
  responses: { delta: 1.5 },
};

/**
 * NaN if it was not measured.
 * @type {(results: Result[], subject: string, measure: string, part?: "value" | "database") => number}
 */
function medianOf(results, subject, measure, part = "value") {
  const runs = results.filter((result) => result.subject === subject && result.measure === measure);
  return median(runs.flatMap((result) => result[part] ?? []));
}

/** @type {(results: Result[], subjects: string[], measures: string[]) => string} */
export function figuresTable(results, subjects, measures) {
  /** @type {(subject: string, measure: string) => string} */
  function cell(subject, measure) {
    const [value, database] = [medianOf(results, subject, measure), medianOf(results, subject, measure, "database")];
    if (Number.isNaN(value)) return "";
    const { unit } = MEASURES[measure];
    return `${figure(value)} ${unit}${Number.isNaN(database) ? "" : ` (+ ${figure(database)} in the database)`}`;
  }
  return table(
    ["", ...measures.map((measure) => MEASURES[measure].title)],
    subjects.map((subject) => [SUBJECTS[subject].title, ...measures.map((measure) => cell(subject, measure))]),
  );
}

/** @param {number} share */
const fraction = (share) => (share > 0 && share < 0.9 ? `1/${figure(1 / share)}` : figure(share));

/** @param {Result[]} results */
export function judge(results) {
  const all = Object.entries(LIMITS).flatMap(([subject, limits]) =>
    Object.entries(limits).map(([measure, limit]) => {
      const base = VIEWS.includes(subject) ? "rejoin" : "peer";
      const share = medianOf(results, subject, measure) / medianOf(results, base, measure);
      return { subject, base, measure, limit, share, isMet: share <= limit };
    }),
  );
  const measured = all.filter(({ share }) => !Number.isNaN(share));
  const rows = measured.map(({ subject, base, measure, limit, share, isMet }) => [
    SUBJECTS[subject].title,
    MEASURES[measure].title,
    SUBJECTS[base].title,
    fraction(limit),
    `${fraction(share)}: ${isMet ? "met" : "**missed**"}`,
  ]);
  const missed = measured.filter(({ isMet }) => !isMet).length;
  return {
    table: rows.length ? table(["", "Measure", "As a share of", "Limit", "Measured"], rows) : "",
    summary: `Limits: ${measured.length - missed} met, ${missed} missed, ${all.length - measured.length} not measured.`,
    hasMissed: missed > 0,
  };
}
