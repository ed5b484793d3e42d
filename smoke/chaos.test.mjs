// Nodes behind nginx, under load, while they and PostgreSQL fail in every way.
// CHAOS=full runs the long version. CHAOS_SEED picks the actions and the faults; their timing is the machine's.
import assert from "node:assert/strict";
import { test } from "node:test";
import { startCluster } from "./chaos/cluster.mjs";
import { injectFaults } from "./chaos/faults.mjs";
import { figuresOf } from "./chaos/figures.mjs";
import { readHistory, saveHistory } from "./chaos/history.mjs";
import { checkLedger } from "./chaos/ledger.mjs";
import { brokenPromises } from "./chaos/promises.mjs";
import { PADDING, runWorkload, Visit } from "./chaos/workload.mjs";
import { until } from "./support/harness.mjs";

const SIZES = {
  short: {
    clients: 12,
    pauseMs: 2000,
    counts: { kill: 10, freeze: 2, delay: 2, blackHole: 1, lostAnswer: 6, stall: 1, restart: 1 },
  },
  full: {
    clients: 20,
    pauseMs: 700,
    counts: {
      kill: 250,
      deploy: 40,
      freeze: 150,
      delay: 80,
      blackHole: 50,
      blackHoleForAll: 5,
      lostAnswer: 375,
      stall: 35,
      restart: 15,
    },
  },
};
const size = SIZES[process.env.CHAOS ?? "short"];
assert.ok(size, "CHAOS must be short or full");
const seed = process.env.CHAOS_SEED ?? "1";
const timeout = 40 * 60_000;

/** Fails if a promise was broken, and gives the run's figures. */
async function judge(t, cluster, visits) {
  const witness = await cluster.startWitness();
  const history = await readHistory(cluster, witness, visits);
  const [broken, figures] = [brokenPromises(history), figuresOf(history)];
  t.diagnostic(JSON.stringify(figures));
  if (broken.length) t.diagnostic(`The histories of these sessions are in ${saveHistory(history, broken)}.`);
  const problems = broken.map(({ promise, session, problem }) => `Promise ${promise}, in ${session}: ${problem}`);
  assert.ok(!problems.length, problems.join("\n\n").replaceAll(PADDING, ""));
  const usage = await checkLedger(history, witness);
  t.diagnostic(JSON.stringify(usage));
  return { ...figures, usage };
}

test("through faults of every kind, all ten promises hold on each protocol", { timeout }, async (t) => {
  t.diagnostic(JSON.stringify({ seed, ...size }));
  const cluster = await startCluster(t, { nodeCount: 3, settings: { LEASE_MS: 1000 } });
  const faults = injectFaults(cluster, { seed, ...size });
  await judge(t, cluster, await runWorkload(cluster, { seed, clients: size.clients, faults }));
});

test("a rolling deploy refuses no client, leaves no outcome unknown and loses no usage", { timeout }, async (t) => {
  // A summary, a model's trial or a cancelled call may be dropped just as the model ends it.
  const settings = { LEASE_MS: 5000, CONTEXT_MAX_TOKENS: 100_000 };
  const cluster = await startCluster(t, { models: ["bedrock/main"], settings });
  async function deploy() {
    for (const place of cluster.places) {
      const due = cluster.effects.length + 10;
      await until(() => cluster.effects.length >= due, "the clients to be busy");
      assert.equal(await cluster.replaceNode(place, "SIGTERM"), 0);
    }
  }
  const load = { seed, clients: 12, protocols: ["native"], without: ["cancel"], faults: deploy() };
  const { refusals, outcomes, endings, usage } = await judge(t, cluster, await runWorkload(cluster, load));
  assert.deepEqual([refusals, outcomes.unknown, endings.too_many_crashes], [0, undefined, undefined]);
  assert.deepEqual(usage.ledger, usage.sent);
});

test("nginx gives a plain POST /chat to the other node when its own dies, and it runs once", { timeout }, async (t) => {
  const cluster = await startCluster(t);
  const { front, places, effects } = cluster;
  const steps = [{ tools: [{ name: "charge", ms: 3000 }], tokens: 1 }, { tokens: 1 }];
  const questions = Array.from({ length: 4 }, () => new Visit(cluster, "native", "unused").question({ steps }));
  const replies = questions.map(({ text }) => front.chat({ message: text }));
  await until(() => effects.length === questions.length, "every call to begin");
  await places[0].node.stop();

  const answers = await Promise.all(replies);
  assert.deepEqual(
    answers.map(({ body }) => body?.stopReason),
    questions.map(() => "endTurn"),
  );
  const sessions = await Promise.all(answers.map(({ body }) => front.get(`/sessions/${body.sessionId}`)));
  assert.ok(
    sessions.some(({ body }) => body.turns[0].calls[0].outcome === "unknown"),
    "the dead node had one of the turns",
  );
  assert.equal(effects.length, questions.length);
});

test("a direct tool call through nginx makes a session only if the caller sends a key", { timeout }, async (t) => {
  const { front } = await startCluster(t);
  async function sessionsAfterCall(headers) {
    const body = { tool_call: { name: "calculate", arguments: { expression: "6*7" } } };
    assert.equal((await front.call("POST", "/mcp/tools/call", body, headers)).status, 200);
    return (await front.get("/sessions")).body.sessions.length;
  }

  assert.equal(await sessionsAfterCall({}), 0);
  assert.equal(await sessionsAfterCall({ "idempotency-key": "k" }), 1);
});
