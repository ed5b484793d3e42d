// /ag-ui: approvals, and tools that the front end runs.
import assert from "node:assert/strict";
import {
  addResult,
  agentFor,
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
  tools,
  TWO,
} from "./ag-ui/agent.mjs";
import { holdAnswer, LOOK, PAY, resultsSent, SUM } from "./support/frontends.mjs";
import { test } from "./support/harness.mjs";
import { script } from "./support/upstream.mjs";

test("an approved call runs once", async (t) => {
  const { agent, before, payments } = await paused(t);
  await agent.runAgent({ resume: resolving(agent, { approved: true }) });
  assertShows(agent, [...before(), PAID, { assistant: "Done." }]);
  assert.deepEqual([payments(), agent.pendingInterrupts], [[PAY.input], []]);
});

test("an edited call runs, and is shown, with its new arguments, also after a failed attempt", async (t) => {
  const { server, agent, before, payments } = await paused(t, { text: ["Do", "ne."], breakAfter: 1 });
  const editedArgs = { amount: 3 };
  await agent.runAgent({ resume: resolving(agent, { approved: true, editedArgs }) });
  assertShows(agent, [...before({ ...PAY, input: editedArgs }), PAID, { assistant: "Done." }]);
  assert.deepEqual(payments(), [editedArgs]);
  await assertReloads(server, agent);
});

const REFUSALS = { refused: { status: "resolved", payload: { approved: false } }, cancelled: { status: "cancelled" } };
for (const [how, entry] of Object.entries(REFUSALS)) {
  test(`a ${how} call does not run`, async (t) => {
    const { agent, before, payments } = await paused(t);
    await agent.runAgent({ resume: [{ interruptId: agent.pendingInterrupts[0].id, ...entry }] });
    assertShows(agent, [...before(), { pay: "This call was not approved." }, { assistant: "Done." }]);
    assert.deepEqual(payments(), []);
  });
}

test("a new message, with the interrupt cancelled, refuses the call and is answered", async (t) => {
  const { server, agent, payments } = await paused(t);
  await say(agent, "never mind", { resume: [{ interruptId: agent.pendingInterrupts[0].id, status: "cancelled" }] });
  assert.deepEqual([agent.messages.at(-1).content, payments()], ["echo: never mind", []]);
  await assertReloads(server, agent);
});

/** A run that has left LOOK to the front end, after running SUM. */
async function looking(t, next = { text: "Seen." }) {
  const started = await start(t);
  const agent = agentFor(started.server);
  const user = script({ tools: [SUM, LOOK] }, next);
  await say(agent, user, { tools });
  const before = [{ user }, { assistant: "", calls: [SUM, LOOK] }, TWO];
  assertShows(agent, before);
  const call = agent.messages[1].toolCalls[1].id;
  assert.deepEqual(outcomeOf(agent), { type: "success", pendingToolCallIds: [call] });
  return { ...started, agent, before, call };
}

const SEEN = { [LOOK.name]: "INV-7" };

test("a front end's result continues the turn, and posting it again changes nothing", async (t) => {
  const { server, upstream, agent, before, call } = await looking(t);
  addResult(agent, call, "INV-7");
  const again = agentFor(server, { initialMessages: agent.messages });
  await agent.runAgent({ tools });
  assert.deepEqual(resultsSent(upstream), [TWO.calculate, "INV-7"]);
  assert.deepEqual(upstream.requests[1].tools.find(({ name }) => name === LOOK.name).schema, tools[0].parameters);

  await again.runAgent({ tools });
  for (const each of [agent, again]) {
    assertShows(each, [...before, SEEN, { assistant: "Seen." }]);
    assert.deepEqual(outcomeOf(each), { type: "success" });
    await assertReloads(server, each);
  }
  assert.equal(upstream.requests.length, 2);
});

test("the model hears a front end's error", async (t) => {
  const { upstream, agent, call } = await looking(t);
  addResult(agent, call, "", { error: "Nothing is selected." });
  await agent.runAgent({ tools });
  assert.match(resultsSent(upstream)[1], /Nothing is selected\./);
});

test("after a result that the model says nothing to, nothing is pending and no run starts a turn", async (t) => {
  const { upstream, agent, before, call } = await looking(t, {});
  addResult(agent, call, "INV-7");
  for (let runs = 0; runs < 2; runs++) {
    await agent.runAgent({ tools });
    assertShows(agent, [...before, SEEN]);
    assert.deepEqual([outcomeOf(agent), upstream.requests.length], [{ type: "success" }, 2]);
  }
});

test("after a result whose turn is cancelled, nothing is pending and no run starts a turn", async (t) => {
  const { server, upstream, agent, before, call } = await looking(t);
  addResult(agent, call, "INV-7");
  const again = agentFor(server, { initialMessages: agent.messages });
  holdAnswer(upstream);
  const run = agent.runAgent({ tools });
  await halfAnswered(agent);
  await server.call("POST", "/sessions/s/cancel");
  await run;

  await again.runAgent({ tools });
  assertShows(again, [...before, SEEN, { assistant: "Half " }]);
  assert.deepEqual([outcomeOf(again), upstream.requests.length], [{ type: "success" }, 2]);
});

test("a reloaded page learns which call is pending, and can answer it", async (t) => {
  const { server, before, call } = await looking(t);
  const agent = await loaded(server);
  assert.deepEqual(outcomeOf(agent).pendingToolCallIds, [call]);
  addResult(agent, call, "INV-7");
  await agent.runAgent({ tools });
  assertShows(agent, [...before, SEEN, { assistant: "Seen." }]);
});

test("a result and a new message in one run are both taken", async (t) => {
  const { server, agent, before, call } = await looking(t);
  addResult(agent, call, "INV-7");
  await say(agent, "next", { tools });
  assertShows(agent, [...before, SEEN, ...exchange("next")]);
  await assertReloads(server, agent);
});

test("a result that a policy denies is withheld, also on the page, and the turn goes on", async (t) => {
  const { server, upstream, agent, call } = await looking(t);
  addResult(agent, call, "a taboo");
  await agent.runAgent({ tools });
  assert.equal(agent.messages.at(-1).content, "Seen.");
  assert.doesNotMatch(JSON.stringify([upstream.requests.at(-1).body, agent.messages]), /taboo/);
  await assertReloads(server, agent);
});

test("a step with an approval and a front end's tool needs both answers in one run", async (t) => {
  t.mock.method(console, "error", () => {});
  const { server, payments } = await start(t);
  const agent = agentFor(server);
  const user = script({ tools: [LOOK, PAY] }, { text: "Done." });
  await say(agent, user, { tools });
  const [look, pay] = agent.messages[1].toolCalls.map(({ id }) => id);
  assert.deepEqual(
    agent.pendingInterrupts.map(({ toolCallId }) => toolCallId),
    [pay],
  );

  const resume = resolving(agent, { approved: true });
  await assert.rejects(agent.runAgent({ tools, resume }), { status: 400 });
  addResult(agent, look, "INV-7");
  await agent.runAgent({ tools, resume });
  assertShows(agent, [{ user }, { assistant: "", calls: [LOOK, PAY] }, SEEN, PAID, { assistant: "Done." }]);
  assert.deepEqual(payments(), [PAY.input]);
  await assertReloads(server, agent);
});
