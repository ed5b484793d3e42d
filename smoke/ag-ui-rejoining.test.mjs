// /ag-ui: runs with no message, runs that are posted again, and runs that meet a running turn.
import assert from "node:assert/strict";
import {
  agentFor,
  agentOf,
  assertReloads,
  assertShows,
  exchange,
  halfAnswered,
  loaded,
  outcomeOf,
  PAID,
  paused,
  resolving,
  say,
  start,
  TWO,
} from "./ag-ui/agent.mjs";
import { holdAnswer, PAY, SUM } from "./support/frontends.mjs";
import { test, until } from "./support/harness.mjs";
import { script } from "./support/upstream.mjs";

/** Hangs up in mid-answer, then posts the run again from that agent and from a reloaded page. Gives both. */
async function resumeMidAnswer(server, agent, parameters, held) {
  const reloaded = agentFor(server, { initialMessages: agent.messages });
  const first = agent.runAgent(parameters);
  await halfAnswered(agent);
  agent.abortRun();
  await first;
  agent.events = [];

  const agents = [agent, reloaded];
  const runs = Promise.all(agents.map((each) => each.runAgent(parameters)));
  await Promise.race([runs, Promise.all(agents.map(halfAnswered))]);
  held.release();
  await runs;
  assert.deepEqual(reloaded.messages, agent.messages);
  return agent;
}

test("posting a run again in mid-answer, or after its end, gives the whole answer, once", async (t) => {
  const { server, upstream } = await start(t);
  const agent = agentFor(server);
  await say(agent, "one");
  const held = holdAnswer(upstream, { after: 2 });
  const user = script({ text: ["<thinking>Hm.</thinking>", "One ", "moment."], breakAfter: 2, tools: [SUM] });
  agent.addMessage({ id: "question", role: "user", content: user });
  await resumeMidAnswer(server, agent, { runId: "run-2" }, held);

  const step = [{ reasoning: "Hm." }, { assistant: "One moment.", calls: [SUM] }, TWO];
  const whole = [...exchange("one"), { user }, ...step, { assistant: "Half and half." }];
  assertShows(agent, whole);
  await agent.runAgent({ runId: "run-2" });
  assertShows(agent, whole);
  assert.equal(upstream.requests.length, 4, "no repeat started a turn");
});

test("posting an approval again in mid-answer runs the call once", async (t) => {
  const { server, upstream, agent, before, payments } = await paused(t);
  const parameters = { runId: "run-2", resume: resolving(agent, { approved: true }) };
  await resumeMidAnswer(server, agent, parameters, holdAnswer(upstream));
  assertShows(agent, [...before(), PAID, { assistant: "Half and half." }]);
  assert.deepEqual(payments(), [PAY.input]);
});

test("a run with no message gives the conversation, with the client's ids, and starts no turn", async (t) => {
  const { server, upstream } = await start(t);
  assertShows(await loaded(server), []);
  assert.equal((await server.get("/sessions/s")).status, 404);

  const agent = await agentOf(server, "one", "two");
  const reloaded = await loaded(server);
  assert.deepEqual(
    reloaded.events.map(({ type }) => type),
    ["RUN_STARTED", "MESSAGES_SNAPSHOT", "RUN_FINISHED"],
  );
  assert.deepEqual([reloaded.messages, upstream.requests.length], [agent.messages, 2]);
});

test("a run with no new message brings a stale tab up to date", async (t) => {
  const { server, upstream } = await start(t);
  const stale = await agentOf(server, "one");
  await say(await loaded(server), "two");
  await stale.runAgent();
  assertShows(stale, [...exchange("one"), ...exchange("two")]);
  assert.equal(upstream.requests.length, 2);
});

test("a run with no message reports an open interrupt, which can then be answered", async (t) => {
  const { server, before, payments } = await paused(t);
  const agent = await loaded(server);
  assertShows(agent, before());
  await agent.runAgent({ resume: resolving(agent, { approved: true }) });
  assertShows(agent, [...before(), PAID, { assistant: "Done." }]);
  assert.deepEqual(payments(), [PAY.input]);
});

/** An agent whose second answer is half written. `tab()` is another that has all before that answer. */
async function inMidAnswer(t) {
  const { server, upstream } = await start(t);
  const agent = await agentOf(server, "one");
  const held = holdAnswer(upstream);
  const run = say(agent, "two");
  await halfAnswered(agent);
  const tab = () => agentFor(server, { initialMessages: agent.messages.slice(0, 3) });
  return { server, upstream, agent, tab, finish: () => (held.release(), run) };
}

const ASKED = [...exchange("one"), { user: "two" }];

test("a run with no new message follows a running turn, with or without half its answer", async (t) => {
  const { server, upstream, agent, finish } = await inMidAnswer(t);
  const followers = [agentFor(server), agentFor(server, { initialMessages: agent.messages })];
  const runs = followers.map((each) => each.runAgent());
  await Promise.all(followers.map(halfAnswered));
  await Promise.all([finish(), ...runs]);

  for (const each of followers) {
    assertShows(each, [...ASKED, { assistant: "Half and half." }]);
    await assertReloads(server, each);
  }
  assert.equal(upstream.requests.length, 2);
});

test("ifBusy rejects a run, or cancels the running turn for it", async (t) => {
  t.mock.method(console, "error", () => {});
  const { server, agent, tab } = await inMidAnswer(t);
  await assert.rejects(say(tab(), "lost", { forwardedProps: { ifBusy: "reject" } }), { status: 409 });

  await say(tab(), "three", { forwardedProps: { ifBusy: "cancel" } });
  await until(() => outcomeOf(agent)?.type === "cancelled", "the first tab to learn of it");
  assertShows(await loaded(server), [...ASKED, { assistant: "Half " }, ...exchange("three")]);
});
