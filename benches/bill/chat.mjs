// The support chat that every subject is given: its prompt, its tools, and what is said in each turn.

const TOOLS = 20;
const FACT_EVERY = 20;

/** @type {(bytes: number, seed: number) => string} */
const filler = (bytes, seed) =>
  Array.from({ length: bytes / 16 }, (_, i) => `word${seed}x${i}`.padEnd(15, "z")).join(" ");

export const SYSTEM_PROMPT = filler(6000, 0);

/** @param {string} apiUrl */
export function toolsFile(apiUrl) {
  const url = `${apiUrl}/rows/{input.turn}`;
  const inputSchema = { type: "object", properties: { turn: { type: "string" } }, required: ["turn"] };
  /** @param {number} i */
  const entry = (i) => [`look_up_${i}`, { description: filler(240, i), url, inputSchema }];
  return JSON.stringify({ httpTools: Object.fromEntries(Array.from({ length: TOOLS }, (_, i) => entry(i))) });
}

/** @param {number} turn */
export function question(turn) {
  const fact = turn % FACT_EVERY ? "" : `FACT-${1000 + turn / FACT_EVERY} `;
  return `Question ${turn}: ${fact}${filler(160, turn)}`;
}

/** @param {number} turn */
export const callsIn = (turn) =>
  turn % 2 ? [] : [{ id: `call_${turn}`, name: "look_up_0", input: { turn: String(turn) } }];

/** @param {number} turn */
export const result = (turn) => ({ rows: filler(turn % 50 === 10 ? 80_000 : 4000, turn) });

/** @param {number} turn */
export const answer = (turn) => filler(480, turn);

/** @param {unknown} request */
export const factsIn = (request) => [...new Set(JSON.stringify(request).match(/FACT-\d+/g))];

/** @param {number} turns */
export const factsStated = (turns) => Math.ceil(turns / FACT_EVERY);

/**
 * It loses no fact, so the benchmark measures what a server passes on, and not how well a model summarises.
 * @param {unknown} request
 */
export const summary = (request) => `${factsIn(request).join(" ")} ${filler(1600, 0)}`;
