// The command line of the benchmarks.
import { existsSync } from "node:fs";
import { SERVER } from "../../smoke/support/harness.mjs";

/** @type {(message: string) => never} */
function refuse(message) {
  console.error(message);
  process.exit(2);
}

/**
 * The names asked for, or with none, all that are known.
 * @type {(names: string[] | undefined, known: object) => string[]}
 */
export function chosen(names, known) {
  const unknown = names?.find((name) => !Object.hasOwn(known, name));
  if (unknown !== undefined) refuse(`"${unknown}" is not one of: ${Object.keys(known).join(", ")}`);
  return names?.length ? names : Object.keys(known);
}

/** @type {(option: string, text: string) => number} */
export const positive = (option, text) => (Number(text) > 0 ? Number(text) : refuse(`${option} must be above 0.`));

/**
 * Gives a function that applies `--size` to a count.
 * @param {string} text
 */
export function sizer(text) {
  const share = positive("--size", text);
  return (/** @type {number} */ count) => Math.ceil(count * share);
}

export function requireServer() {
  if (!existsSync(SERVER)) refuse(`${SERVER} does not exist. Build it, or name a binary in SERVER.`);
}
