// Clients. Every answer is checked to be whole, but only once it has ended, so that the check is not timed.
import assert from "node:assert/strict";
import http from "node:http";
import { Readable } from "node:stream";
import { assertConsecutive, bodyOf, eventsOf, open, resultsOf, textOf } from "../../smoke/support/harness.mjs";
import { script, tokens } from "../../smoke/support/upstream.mjs";
import { RELEASED } from "./fakes.mjs";

/**
 * @typedef {import("../../smoke/support/upstream.mjs").Step} Step
 * @typedef {import("../../smoke/support/client.mjs").Event} Event
 * @typedef {ReturnType<typeof loadOn>} Load
 *
 * @typedef {object} Protocol how a server is asked, and how its answer is read
 * @property {string} path
 * @property {http.OutgoingHttpHeaders} [headers]
 * @property {(message: string, sessionId?: string) => object} request
 * @property {(body: string, toolCalls: number) => Promise<string>} textOf fails unless the answer ended well
 */

/** Two model calls around one tool call, the second with 50 deltas sent at once. */
export const TOOL_TURN = [{ tools: [{ name: "get_current_time", input: { timezone: "UTC" } }] }, { tokens: 50 }];
export const SHORT_TURN = [{ tokens: 1 }];

const FIRST_DELTA = '"t0 "';
/** How many held streams are being opened at any time. */
const OPENING_AT_ONCE = 25;

/**
 * The text of one turn's events, which must have no gap and end in `done`.
 * @param {Event[]} events
 */
export function textOfWhole(events) {
  const last = events.at(-1);
  if (last?.event !== "done") assert.fail(`a turn ended with ${JSON.stringify(last)}`);
  assert.equal(events[0].event, "session");
  assertConsecutive(events);
  return textOf(events);
}

/** @param {string} text */
export function assertReleased(text) {
  assert.equal(text, tokens(text.split(" ").length - 1).join("") + RELEASED);
}

/** @param {string} body */
export async function eventsIn(body) {
  const events = [];
  for await (const event of eventsOf(Readable.from([body], { objectMode: false }))) events.push(event);
  return events;
}

/** @type {Protocol} */
export const CHAT = {
  path: "/chat/stream",
  request: (message, sessionId) => ({ message, sessionId }),
  async textOf(body, toolCalls) {
    const events = await eventsIn(body);
    const text = textOfWhole(events);
    const statuses = resultsOf(events).map(({ status }) => status);
    assert.deepEqual(statuses, Array(toolCalls).fill("success"));
    return text;
  },
};

/**
 * Runs `work(0)` to `work(count - 1)`, `clients` at a time, and gives the results.
 * @template T
 * @param {number} count
 * @param {number} clients
 * @param {(index: number) => Promise<T>} work
 */
export async function repeat(count, clients, work) {
  /** @type {T[]} */
  const results = [];
  let next = 0;
  async function client() {
    for (let index = next++; index < count; index = next++) results[index] = await work(index);
  }
  await Promise.all(Array.from({ length: clients }, client));
  return results;
}

/**
 * @param {import("./owner.mjs").Owner} owner
 * @param {string} url
 */
export function loadOn(owner, url, protocol = CHAT) {
  // Idle connections are closed here before any server would, so that no request meets a closing one.
  const agent = new http.Agent({ keepAlive: true, timeout: 3000 });
  owner.after(() => agent.destroy());

  const { path, headers } = protocol;
  /** @type {(message: string, sessionId?: string) => Promise<http.IncomingMessage>} */
  const ask = (message, sessionId) =>
    open(url + path, { method: "POST", body: protocol.request(message, sessionId), headers, agent });

  /**
   * Resolves at an answer's first delta, with the time and a promise of all its text.
   * @param {http.IncomingMessage} response
   * @returns {Promise<{firstDeltaAt: number, text: Promise<string>}>}
   */
  async function follow(response, toolCalls = 0) {
    if (response.statusCode !== 200) assert.fail(`a turn got ${response.statusCode} ${await bodyOf(response)}`);
    return new Promise((begun, fail) => {
      let [body, hasBegun] = ["", false];
      const ended = new Promise((done, broken) => response.on("end", done).on("error", broken));
      const text = ended.then(() => protocol.textOf(body, toolCalls));
      text.then(() => hasBegun || assert.fail("an answer had no first delta")).catch(fail);
      response.setEncoding("latin1").on("data", (chunk) => {
        body += chunk;
        if (hasBegun || !body.includes(FIRST_DELTA)) return;
        hasBegun = true;
        begun({ firstDeltaAt: performance.now(), text });
      });
    });
  }

  /**
   * One whole turn. Gives the milliseconds to its first delta.
   * @param {Step[]} steps
   * @param {{sessionId?: string, preface?: string}} options
   */
  async function turn(steps, { sessionId, preface = "" } = {}) {
    const [message, toolCalls] = [preface + script(...steps), steps.flatMap(({ tools }) => tools ?? []).length];
    const began = performance.now();
    const { firstDeltaAt, text } = await follow(await ask(message, sessionId), toolCalls);
    assert.equal(await text, tokens(steps.at(-1)?.tokens ?? 0).join(""));
    return firstDeltaAt - began;
  }

  /**
   * Resolves once `count` answers are under way, at a delta a second. After `fakes.release()`, call the result.
   * @param {number} count
   */
  async function hold(count) {
    const answers = await repeat(count, OPENING_AT_ONCE, async () => follow(await ask("hold 1000")));
    return () => allReleased(answers);
  }

  return { agent, ask, follow, turn, hold };
}

/** @param {{text: Promise<string>}[]} answers */
export async function allReleased(answers) {
  for (const { text } of answers) assertReleased(await text);
}
