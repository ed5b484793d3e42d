// Reads a guide's commands and the output that it shows for them.
import { readFileSync } from "node:fs";
import { inRepository } from "./processes.mjs";

/** @param {string} name */
export function readGuide(name) {
  const text = readFileSync(inRepository(`docs/guides/${name}.md`), "utf8");
  const blocks = [...text.matchAll(/^```sh\n([^`]*)```\n\n```json\n([^`]*)```/gm)];
  return { text, steps: blocks.map(([, command, output]) => ({ command, shown: JSON.parse(output) })) };
}

/**
 * A value without the fields that `shown` leaves out. Lists keep their length.
 * @type {(value: any, shown: any) => unknown}
 */
export function cutTo(value, shown) {
  if (Array.isArray(value)) return value.map((item, i) => cutTo(item, shown?.[i]));
  if (!value || !shown || typeof value !== "object" || typeof shown !== "object") return value;
  return Object.fromEntries(Object.keys(shown).map((key) => [key, cutTo(value[key], shown[key])]));
}
