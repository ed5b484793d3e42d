// Upgrades a database that a released binary is working on, as docs/storage.md says, and compares every session.
// Usage: SERVER=NEW_BINARY node smoke/upgrade.mjs OLD_BINARY [SESSIONS]
import assert from "node:assert/strict";
import { resolve } from "node:path";
import { test } from "node:test";
import { blocksOf } from "./support/dialects/common.mjs";
import { assertConsecutive, named, providerEnv, SERVER, startServer, until } from "./support/harness.mjs";
import { never, startApi } from "./support/services.mjs";
import { startUpstream } from "./support/upstream.mjs";
import { DATABASES } from "./upgrade/databases.mjs";
import { keepBusy, toolsFile, TURNS } from "./upgrade/load.mjs";

const CLIENTS = 18;
const [oldPath, sessionCount = "300"] = process.argv.slice(2);
if (!oldPath || !(Number(sessionCount) > 0)) {
  console.error("Usage: SERVER=NEW_BINARY node smoke/upgrade.mjs OLD_BINARY [SESSIONS]");
  process.exit(2);
}
const OLD = resolve(oldPath);

/** A model, tools, and a way to start nodes on them. */
async function startWorld(t, answer) {
  const [upstream, api] = [await startUpstream(), await startApi(t, answer)];
  t.after(upstream.stop);
  const env = {
    ...providerEnv("bedrock", upstream.url),
    APPROVAL_REQUIRED_TOOLS: "pay",
    RATE_LIMIT_MAX_TOOL_CALLS: 1000,
    // So short that turns are cut.
    SHUTDOWN_GRACE_MS: 100,
  };
  const files = { "tools.json": JSON.stringify(toolsFile(api.url)) };
  async function start(command, url) {
    const node = await startServer({ ...env, DATABASE_URL: url }, { command, files });
    t.after(() => node.stop());
    await node.ready(async () => (await node.get("/ready")).status === 200);
    return node;
  }
  return { upstream, start, effects: () => api.requests.map(({ text }) => JSON.parse(text).ref) };
}

async function readSession(node, id) {
  const { eventsUrl: _withToken, ...session } = (await node.get(`/sessions/${id}`)).body;
  const stop = (event) => event.id === session.lastEventId;
  const log = session.lastEventId ? await node.read(`/sessions/${id}/events`, { stop }) : [];
  return { session, log };
}

async function readAll(node) {
  const read = new Map();
  for (let query = ""; query !== undefined; ) {
    const { sessions, nextCursor } = (await node.get(`/sessions${query}`)).body;
    for (const { id } of sessions) read.set(id, await readSession(node, id));
    query = nextCursor && `?cursor=${nextCursor}`;
  }
  return read;
}

/** `after` without the fields that `before` lacks, since a later version may add some. */
function narrowed(after, before) {
  if (!after || !before || typeof after !== "object" || typeof before !== "object") return after;
  if (Array.isArray(after)) return after.map((item, i) => narrowed(item, before[i]));
  return Object.fromEntries(Object.keys(before).map((key) => [key, narrowed(after[key], before[key])]));
}

/** The backup's reader takes up its cut turns, and some need neither a model nor a tool to end. This undoes that. */
function withoutLastTurn({ session, log }) {
  const earlier = log.slice(0, named(log, "session").at(-1).id - 1);
  const ids = named(earlier, "messageAddedEvent").map(({ data }) => data.message.trackingId);
  const messages = session.messages.filter(({ trackingId }) => ids.includes(trackingId));
  return { session: { status: "running", messages }, log: earlier };
}

/** A turn that was cut has gone on from what the old node showed. */
function assertWentOn(before, after) {
  assert.deepEqual(after.log.slice(0, before.log.length), before.log);
  const removed = named(after.log, "messagesRemovedEvent").flatMap(({ data }) => data.trackingIds);
  const kept = before.session.messages.filter(({ trackingId }) => !removed.includes(trackingId));
  assert.deepEqual(narrowed(after.session.messages.slice(0, kept.length), kept), kept);
  const turn = after.log.slice(before.log.length);
  assert.deepEqual(named(turn, "session"), [turn[0]]);
  assert.ok(turn.at(-1).event === "done" || turn.at(-1).data.code === "model_refused", JSON.stringify(turn.at(-1)));
}

/** The release had no history for front ends, so the new one is held to the text of the session's messages. */
async function assertDrawn(node, { id, messages, pausedStep }) {
  const stored = [...messages, ...(pausedStep ? [pausedStep.message] : [])].flatMap(({ content }) => content);
  const drawn = (await node.get(`/ai-sdk/chat/${id}`)).body.messages.flatMap(({ parts }) => parts);
  const textsOf = (blocks) => blocks.flatMap(({ text }) => text ?? []);
  assert.deepEqual(textsOf(drawn), textsOf(stored));
}

/** Approves what is open, and asks once more. The model must get every answer that the session shows. */
async function assertUsable(node, { upstream, effects }, { id, interrupts = [], messages }) {
  if (interrupts.length) {
    const responses = interrupts.map(({ id }) => ({ interruptId: id, approve: true }));
    assert.equal((await node.chat({ sessionId: id, responses })).body.stopReason, "endTurn", id);
    for (const { toolUse } of interrupts) assert.ok(effects().includes(toolUse.input.ref), `${id} was paid`);
  }
  assert.equal((await node.chat({ sessionId: id, message: "Still there?" })).body.reply?.endsWith("there?"), true, id);
  const blocks = upstream.requests.at(-1).messages.flatMap((message) => blocksOf(message, "text"));
  const sent = blocks.map(({ text }) => text);
  const answers = messages.filter(({ role }) => role === "assistant").flatMap(({ content }) => content[0].text ?? []);
  for (const answer of answers) assert.ok(sent.includes(answer), `the model got the answers of ${id}`);
}

for (const [name, create] of Object.entries(DATABASES)) {
  test(`every session on ${name} is the same after the upgrade, and goes on`, { timeout: 900_000 }, async (t) => {
    const [{ url, nodeCount, backUp }, world] = [await create(t), await startWorld(t)];
    const startNodes = (command, count) => Promise.all(Array.from({ length: count }, () => world.start(command, url)));
    const [oldNodes, sessions, protocols] = [await startNodes(OLD, nodeCount), [], Object.keys(TURNS)];
    let isStopping = false;
    const client = (_, i) => keepBusy(oldNodes[i % nodeCount], protocols[i % 3], sessions, () => isStopping);
    const clients = Promise.all(Array.from({ length: CLIENTS }, client));
    await Promise.race([clients, until(() => sessions.length >= Number(sessionCount), "the sessions", 600_000)]);

    // Step 1: stop every old node. If there is a second, it is killed.
    isStopping = true;
    await Promise.all([clients, ...oldNodes.map((node, i) => node.stop(i ? "SIGKILL" : "SIGTERM"))]);
    const stoppedAt = new Date().toISOString();

    // Step 2: make a backup. The old binary reads that, with a model and tools that never answer.
    const still = await startWorld(t, never);
    still.upstream.override = never;
    const reader = await still.start(OLD, await backUp());
    const before = await readAll(reader);
    await reader.stop();

    // Step 3: start one new node, and the others once it is ready.
    const first = await world.start(SERVER, url);
    const node = [first, ...(await startNodes(SERVER, nodeCount - 1))].at(-1);
    const isSettled = async () => !(await node.get("/sessions?status=running")).body.sessions.length;
    await until(isSettled, "the turns that were cut to end");
    const after = await readAll(node);

    assert.deepEqual([...after.keys()].sort(), [...before.keys()].sort());
    const counts = { idle: 0, interrupted: 0, running: 0, messages: 0, events: 0 };
    for (const [id, read] of before) {
      const hasEndedSince = read.session.status !== "running" && read.session.updatedAt > stoppedAt;
      const old = hasEndedSince ? withoutLastTurn(read) : read;
      const { status, messages } = old.session;
      const now = after.get(id);
      if (status === "running") assertWentOn(old, now);
      else assert.deepEqual(narrowed(now, old), old);
      assertConsecutive(now.log, 1);
      await assertDrawn(node, now.session);
      counts[status]++;
      counts.messages += messages.length;
      counts.events += old.log.length;
    }
    for (const { id, seen } of sessions.filter(({ seen }) => seen.length)) {
      assert.deepEqual(after.get(id).log.slice(0, seen.length), seen, `what the client of ${id} saw`);
    }
    assert.ok(counts.running && counts.interrupted, "some turns were cut, and some approvals open");

    for (const { session } of after.values()) await assertUsable(node, world, session);
    const effects = world.effects();
    assert.equal(new Set(effects).size, effects.length, "a side effect ran twice");
    assert.deepEqual(world.upstream.rejections, []);

    await Promise.all([first.stop("SIGTERM"), node.stop("SIGTERM")]);
    await assert.rejects(world.start(OLD, url), /format/, "the old binary refuses the new format");
    t.diagnostic(JSON.stringify({ ...counts, sideEffects: effects.length, firstStartMs: Math.round(first.startMs) }));
  });
}
