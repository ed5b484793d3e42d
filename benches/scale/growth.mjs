// What ten times as much of something costs in CPU.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { bodyOf, named, open, until } from "../../smoke/support/harness.mjs";
import { says, startMcp } from "../../smoke/support/services.mjs";
import { script } from "../../smoke/support/upstream.mjs";
import { figure, median } from "../support/figures.mjs";
import { repeat, SHORT_TURN, textOfWhole, TOOL_TURN } from "../support/load.mjs";
import { cpuMeter } from "../support/usage.mjs";

/**
 * @typedef {import("./scenario.mjs").Scenario} Scenario
 * @typedef {import("./scenario.mjs").Stage} Stage
 * @typedef {import("./scenario.mjs").Server} Server
 * @typedef {{amount: number, pid: number, work(index: number): Promise<unknown>}} Side
 */

/** The ratio allowed where the job stays the same, and where it grows tenfold. Both leave room for noise. */
const SAME = 1.5;
const TENFOLD = 10 * SAME;
/** The ratio allowed between a turn in a very long session and one in a short session. */
const LONG_SESSION = 1.25;
const ROUNDS = 5;
const STORES = { memory: {}, SQLite: { DATABASE_URL: "sqlite://sessions.db" } };

/**
 * Compares the CPU of one piece of work on two sides, which take turns. The first round only warms up.
 * @param {Stage} stage
 * @param {string} what
 * @param {Side[]} sides the smaller first
 * @param {{limit: number, times?: number}} options
 */
async function compare({ atMost, sized }, what, sides, { limit, times = 60 }) {
  const count = sized(times);
  const rounds = await repeat(1 + ROUNDS, 1, () =>
    repeat(sides.length, 1, async (side) => {
      const cpu = cpuMeter(sides[side].pid);
      await repeat(count, 1, sides[side].work);
      return cpu() / count;
    }),
  );
  const costs = sides.map((_, side) => median(rounds.slice(1).map((round) => round[side])));
  const each = sides.map(({ amount }, side) => `${figure(costs[side])} µs with ${figure(amount)}`);
  atMost(`${what}, ${each.join(" and ")}`, costs[1] / costs[0], limit, "×");
}

/** @type {(server: Server, sessionId: string, messages: number) => Promise<unknown>} */
const fill = ({ load }, sessionId, messages) => repeat(messages / 2, 1, () => load.turn(SHORT_TURN, { sessionId }));

/** @type {Scenario} */
export const history = {
  title: "Ten times the history sent to the model",
  seconds: 600,
  async run(stage) {
    const sides = [];
    for (const amount of [40, 400]) {
      const server = await stage.start({ settings: { HISTORY_MAX_MESSAGES: amount } });
      await fill(server, "s", amount);
      sides.push({ amount, pid: server.pid, work: () => server.load.turn(SHORT_TURN, { sessionId: "s" }) });
    }
    await compare(stage, "A turn by messages sent", sides, { limit: TENFOLD });
  },
};

const TURNS_PER_BRANCH = 5;

/**
 * Takes a few turns and then edits or regenerates the last, `count` times. The conversation goes on from each new
 * branch, so the active path has every turn.
 * @type {(server: Server, sessionId: string, count: number) => Promise<unknown>}
 */
function fillWithBranches(server, sessionId, count) {
  /** @param {object} request */
  async function turn(request) {
    const events = await server.stream({ sessionId, ...request }, { agent: server.load.agent });
    assert.equal(textOfWhole(events), "t0 ");
    return events;
  }
  return repeat(count, 1, async (i) => {
    await fill(server, sessionId, 2 * (TURNS_PER_BRANCH - 1));
    const [asked] = named(await turn({ message: script(...SHORT_TURN) }), "messageAddedEvent");
    const fromMessage = asked.data.message.trackingId;
    await turn(i % 2 ? { fromMessage, regenerate: true } : { fromMessage, message: script(...SHORT_TURN) });
  });
}

/** @type {(server: Server, sessionId: string) => Promise<{metadata?: {versions?: string[]}}[]>} */
async function activePath({ get }, sessionId) {
  const messages = [];
  let before = "";
  do {
    const { body } = await get(`/sessions/${sessionId}?limit=1000&before=${before}`);
    messages.unshift(...body.messages);
    before = body.olderCursor;
  } while (before);
  return messages;
}

/** @type {Scenario} */
export const branches = {
  title: "A session of 10,000 messages with 1,000 branches",
  seconds: 600,
  async run(stage) {
    const [short, times, count] = [40, 150, stage.sized(1000)];
    const long = 2 * TURNS_PER_BRANCH * count;
    for (const [store, settings] of Object.entries(STORES)) {
      // The model gets as many messages on both sides, so that only what is stored differs.
      const server = await stage.start({ settings: { ...settings, HISTORY_MAX_MESSAGES: short } });
      const { pid, load } = server;
      // Each turn adds to its session, so the short side has a session for each turn of a round.
      await repeat(stage.sized(times), 10, (i) => fill(server, `short${i}`, short));
      await fillWithBranches(server, "long", count);
      const path = await activePath(server, "long");
      const forks = path.filter(({ metadata }) => metadata?.versions?.length === 2).length;
      assert.equal(forks, count, `${forks} messages have a second version, not ${count}`);
      assert.equal(path.length, long, `the active path has ${path.length} messages, not ${long}`);
      stage.show(`Branches along the active path in ${store}`, forks);
      /** @type {Side[]} */
      const sides = [
        { amount: short, pid, work: (i) => load.turn(SHORT_TURN, { sessionId: `short${i}` }) },
        { amount: long, pid, work: () => load.turn(SHORT_TURN, { sessionId: "long" }) },
      ];
      await compare(stage, `A turn by messages stored in ${store}`, sides, { limit: LONG_SESSION, times });
      await server.stop();
    }
  },
};

/** @type {Record<string, (server: Server) => Promise<unknown>>} */
const REQUESTS = {
  "A page of sessions": (server) => fetchOk(server, "/sessions?limit=20"),
  "A health check": (server) => fetchOk(server, "/health"),
  "A turn": ({ load }) => load.turn(SHORT_TURN),
};

/** @type {(server: Server, path: string) => Promise<void>} */
async function fetchOk({ url, load }, path) {
  const response = await open(url + path, { agent: load.agent });
  assert.equal(response.statusCode, 200, await bodyOf(response));
}

/** @type {Scenario} */
export const sessions = {
  title: "Ten times the sessions",
  seconds: 600,
  async run(stage) {
    for (const [store, settings] of Object.entries(STORES)) {
      const filled = [];
      for (const amount of [2000, 20_000].map(stage.sized)) {
        const server = await stage.start({ settings });
        await repeat(amount, 20, () => server.load.turn(SHORT_TURN));
        filled.push({ amount, server });
      }
      for (const [name, request] of Object.entries(REQUESTS)) {
        const sides = filled.map(({ amount, server }) => ({ amount, pid: server.pid, work: () => request(server) }));
        await compare(stage, `${name} by sessions in ${store}`, sides, { limit: SAME });
      }
    }
  },
};

/** @type {Scenario} */
export const tools = {
  title: "Ten times the MCP tools, all of which go to the model",
  seconds: 300,
  async run(stage) {
    const inputSchema = { type: "object", properties: { query: { type: "string" }, limit: { type: "integer" } } };
    const steps = [{ tools: [{ name: "tool_0", input: { query: "any" } }] }, ...SHORT_TURN];
    const sides = [];
    for (const amount of [50, 500]) {
      const entries = Array.from({ length: amount }, (_, i) => [`tool_${i}`, { inputSchema, run: () => says("ok") }]);
      const mcp = await startMcp(stage.owner, Object.fromEntries(entries));
      const { pid, load, get } = await stage.start({ settings: { MCP_SERVER_URL: mcp.url, BUILTIN_TOOLS: "none" } });
      await until(async () => (await get("/mcp/tools")).body.tools.length === amount, "the tools to be listed");
      sides.push({ amount, pid, work: () => load.turn(steps) });
    }
    await compare(stage, "A tool turn by tools", sides, { limit: TENFOLD, times: 30 });
  },
};

/**
 * Some terms start as the answer's words do, so that the filter has text to hold back.
 * @param {number} index
 */
const term = (index) => `t${index % 100} ${createHash("sha256").update(String(index)).digest("hex").slice(0, 8)}`;

/** @type {Scenario} */
export const terms = {
  title: "Ten times the blocked terms, on input, output and tool results",
  seconds: 300,
  async run(stage) {
    const preface = "An ordinary question. ".repeat(100);
    const sides = [];
    for (const amount of [500, 5000]) {
      const blocked = Array.from({ length: amount }, (_, i) => term(i));
      const settings = { MODERATION_BLOCKED_TERMS: blocked.join(), MODERATION_SCOPE: "input,output,tools" };
      const { pid, chat, load } = await stage.start({ settings });
      assert.equal((await chat({ message: blocked.at(-1) })).body.stopReason, "guardrailIntervened");
      sides.push({ amount, pid, work: () => load.turn(TOOL_TURN, { preface }) });
    }
    await compare(stage, "A tool turn by terms", sides, { limit: SAME });
  },
};

/** @type {Scenario} */
export const length = {
  title: "Ten times the length of an answer, with the output filter on",
  seconds: 300,
  async run(stage) {
    const filter = { MODERATION_BLOCKED_TERMS: term(1), MODERATION_SCOPE: "output" };
    for (const [store, settings] of Object.entries(STORES)) {
      const { pid, load } = await stage.start({ settings: { ...settings, ...filter } });
      const sides = [2000, 20_000].map((amount) => ({ amount, pid, work: () => load.turn([{ tokens: amount }]) }));
      await compare(stage, `An answer by deltas in ${store}`, sides, { limit: TENFOLD, times: 3 });
    }
  },
};
