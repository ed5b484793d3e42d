// Two nodes behind nginx, under load, while nodes and PostgreSQL are killed.
// CHAOS=full runs the long version. CHAOS_SEED picks the turns and the faults; their timing is the machine's.
import assert from "node:assert/strict";
import { test } from "node:test";
import { startCluster } from "./chaos/cluster.mjs";
import { checkPromises, draw, runWorkload } from "./chaos/workload.mjs";
import { until } from "./support/harness.mjs";
import { script } from "./support/upstream.mjs";

const SIZES = { short: { count: 120, kills: 4, restarts: 1 }, full: { count: 700, kills: 24, restarts: 2 } };
const size = SIZES[process.env.CHAOS ?? "short"];
assert.ok(size, "CHAOS must be short or full");
const seed = process.env.CHAOS_SEED ?? "1";
const timeout = 15 * 60_000;

function planFaults(cluster) {
  const faults = Array.from(
    { length: size.kills },
    (_, i) => () => cluster.replaceNode(draw(seed, `victim ${i}`, 0, 1), "SIGKILL", draw(seed, `down ${i}`, 0, 1000)),
  );
  for (let i = 0; i < size.restarts; i++) {
    // By turns, a crash and an orderly stop.
    const restart = () => cluster.restartDatabase(i % 2 ? "SIGINT" : "SIGQUIT", draw(seed, `away ${i}`, 500, 2500));
    faults.splice(draw(seed, `restart ${i}`, 1, faults.length - 1), 0, restart);
  }
  return faults;
}

test("through kill -9 and database restarts, every turn ends and no side effect runs twice", { timeout }, async (t) => {
  t.diagnostic(JSON.stringify({ seed, ...size }));
  const cluster = await startCluster(t);
  const sessions = await runWorkload(cluster.front.url, { seed, count: size.count, faults: planFaults(cluster) });
  const figures = await checkPromises(cluster, sessions);
  t.diagnostic(JSON.stringify(figures));

  assert.ok(figures.repeatedModelCalls + figures.unknownOutcomes > 0, "the faults hit no turn");
  assert.deepEqual(
    figures.errors.filter((code) => code !== "too_many_crashes"),
    [],
  );
});

test("a rolling deploy refuses no client, leaves no outcome unknown and loses no usage", { timeout }, async (t) => {
  const cluster = await startCluster(t, { LEASE_MS: 5000 });
  const faults = [0, 1].map((node) => async () => assert.equal(await cluster.replaceNode(node, "SIGTERM"), 0));
  const figures = await checkPromises(cluster, await runWorkload(cluster.front.url, { seed, count: 60, faults }));
  t.diagnostic(JSON.stringify(figures));
  assert.deepEqual([figures.errors, figures.refusals, figures.unknownOutcomes], [[], 0, 0]);
  assert.deepEqual(figures.usage.ledger, figures.usage.sent);
});

test("nginx gives a plain POST /chat to the other node when its own dies, and it runs once", { timeout }, async (t) => {
  const { front, nodes, effects } = await startCluster(t);
  const refs = ["a", "b", "c", "d"];
  const replies = refs.map((ref) =>
    front.chat({ message: script({ tools: [{ name: "charge", input: { ref, ms: 3000 } }] }) }),
  );
  await until(() => effects.length === refs.length, "every call to begin");
  await nodes[0].stop();

  const answers = await Promise.all(replies);
  assert.deepEqual(
    answers.map(({ body }) => body?.stopReason),
    refs.map(() => "endTurn"),
  );
  assert.ok(
    answers.some(({ body }) => /unknown/i.test(body.reply)),
    "the dead node had one of the turns",
  );
  assert.deepEqual(effects.sort(), refs);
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
