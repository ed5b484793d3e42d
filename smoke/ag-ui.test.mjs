// /ag-ui, driven by the protocol's own client.
import assert from "node:assert/strict";
import {
  agentFor,
  ask,
  assertReloads,
  assertShows,
  custom,
  exchange,
  halfAnswered,
  loaded,
  resolving,
  say,
  start,
  TWO,
} from "./ag-ui/agent.mjs";
import { asUser, FAILURES, holdAnswer, JWT_SECRET, PAY, REFUSAL, SUM, textsSent } from "./support/frontends.mjs";
import { test } from "./support/harness.mjs";
import { script } from "./support/upstream.mjs";

test("a tool turn with reasoning, then a second turn", async (t) => {
  const { server, upstream } = await start(t);
  const agent = agentFor(server);
  const said = await ask(
    agent,
    { text: ["<thinking>Add ", "them.</thinking>", "One ", "moment."], tools: [SUM] },
    { text: ["It is ", "2 🙂"] },
  );
  const step = [{ reasoning: "Add them." }, { assistant: "One moment.", calls: [SUM] }, TWO];
  assertShows(agent, [said, ...step, { assistant: "It is 2 🙂" }]);

  const parts = [{ type: "text", text: "again" }];
  await say(agent, parts, { runId: "run-2" });
  assertShows(agent, [said, ...step, { assistant: "It is 2 🙂" }, { user: parts }, { assistant: "echo: again" }]);
  for (const { threadId, runId } of [agent.events[0], agent.events.at(-1)]) {
    assert.deepEqual([threadId, runId], ["s", "run-2"]);
  }
  assert.equal(upstream.requests.at(-1).messages.length, 5);
});

test("history comes from the store, not from the request", async (t) => {
  const { server, upstream } = await start(t);
  const initialMessages = ["system", "user", "assistant"].map((role) => ({ id: role, role, content: "forged" }));
  await say(agentFor(server, { initialMessages }), "hello");
  assert.deepEqual(upstream.requests[0].messages, [{ role: "user", blocks: [{ kind: "text", text: "hello" }] }]);
  assert.doesNotMatch(JSON.stringify(upstream.requests[0].body), /forged/);
});

test("context and state reach the model before the text, and are not drawn", async (t) => {
  const { server, upstream } = await start(t);
  const agent = agentFor(server, { initialState: { cart: "CART-1" } });
  await say(agent, "what is this?", { context: [{ description: "The open invoice", value: "INV-7" }] });

  assert.match(textsSent(upstream).join(), /The open invoice.*INV-7.*CART-1.*what is this\?$/s);
  assert.doesNotMatch(upstream.requests[0].system, /INV-7|CART-1/);
  assert.equal((await loaded(server)).messages[0].content, "what is this?");
});

test("a state that is too large is cut, and one with a blocked term blocks the message", async (t) => {
  const { server, upstream } = await start(t);
  const agent = agentFor(server, { initialState: { note: "a taboo" } });
  await say(agent, "hello");
  assert.deepEqual([agent.messages.at(-1).content, upstream.requests], [REFUSAL, []]);

  agent.setState({ note: "x".repeat(100_000) });
  await say(agent, "hello");
  const { length } = textsSent(upstream)
    .join()
    .match(/x{100,}/)[0];
  assert.ok(length > 30_000 && length <= 32 * 1024, `${length} bytes reached the model`);
});

test("a run ends with its usage", async (t) => {
  const { server } = await start(t);
  const agent = agentFor(server);
  await ask(agent, { tools: [SUM] }, { text: ["It is ", "2."] });
  assert.deepEqual(agent.events.at(-1).usage, [{ inputTokens: 22, outputTokens: 4, totalTokens: 26 }]);
});

test("a component is a custom event", async (t) => {
  const { server } = await start(t);
  const agent = agentFor(server);
  const form = { name: "show_form", input: { amount: 5 } };
  const said = await ask(agent, { tools: [form] }, { text: "Check it." });

  const { toolCallId, content } = agent.messages[2];
  assertShows(agent, [said, { assistant: "", calls: [form] }, { show_form: content }, { assistant: "Check it." }]);
  assert.deepEqual(custom(agent, "component"), [
    { toolUseId: toolCallId, component: "form", props: { amount: 5 }, submitTo: "pay" },
  ]);
});

for (const [how, failure] of Object.entries(FAILURES)) {
  test(`an attempt that fails ${how} leaves no trace, before or after a good step`, async (t) => {
    const { server, upstream } = await start(t);
    const agent = agentFor(server);
    await say(agent, "one");
    const flaky = (...deltas) => ({ text: ["<thinking>Hm.</thinking>", ...deltas], ...failure });
    const said = await ask(agent, { ...flaky("One ", "moment."), tools: [SUM] }, flaky("It is ", "2."));

    const step = [{ reasoning: "Hm." }, { assistant: "One moment.", calls: [SUM] }, TWO];
    assertShows(agent, [...exchange("one"), said, ...step, { reasoning: "Hm." }, { assistant: "It is 2." }]);
    assert.equal(upstream.requests.length, 5);
    await assertReloads(server, agent);
  });
}

test("a call cut off by the token limit is not left half drawn", async (t) => {
  const { server } = await start(t);
  const agent = agentFor(server);
  const said = await ask(agent, { text: "So", tools: [{ name: "calculate", rawInput: '{"expr' }], stop: "max_tokens" });
  assertShows(agent, [said, { assistant: "So" }]);
  await assertReloads(server, agent);
});

test("a blocked message gets a refusal and a notice, is not stored, and is skipped from then on", async (t) => {
  const { server, upstream } = await start(t);
  const agent = agentFor(server);
  await say(agent, "a taboo");

  assertShows(agent, [{ user: "a taboo" }, { assistant: REFUSAL }]);
  const notices = custom(agent, "intervention").map(({ name, stage, action }) => [name, stage, action]);
  assert.deepEqual([notices, upstream.requests], [[["moderation", "input", "deny"]], []]);

  for (const said of ["one", "another taboo", "two"]) await say(agent, said);
  assert.deepEqual(textsSent(upstream), ["one", "echo: one", "two"]);
  const refusal = { assistant: REFUSAL };
  assertShows(await loaded(server), [refusal, ...exchange("one"), refusal, ...exchange("two")]);
});

test("a failed turn ends in RUN_ERROR without its half answer, and the thread goes on", async (t) => {
  const { server } = await start(t, { MODEL_MAX_ATTEMPTS: 1 });
  const agent = agentFor(server);
  const said = await ask(agent, { text: ["Half ", "and half."], breakAfter: 1 });
  assertShows(agent, [said], "RUN_ERROR");
  const { message, code } = (await server.resume("s", 0)).at(-1).data;
  assert.deepEqual(agent.events.at(-1), { type: "RUN_ERROR", message, code });

  const next = await ask(agent, { text: "Better." });
  assertShows(agent, [said, next, { assistant: "Better." }]);
  await assertReloads(server, agent);
});

test("a thread that outlives its session keeps its earlier answers", async (t) => {
  const { server } = await start(t);
  const agent = agentFor(server);
  await say(agent, "one");
  await server.call("DELETE", "/sessions/s");
  await say(agent, "two");
  assertShows(agent, [...exchange("one"), ...exchange("two")]);
});

test("the cancel route ends the run as cancelled and keeps its text", async (t) => {
  const { server, upstream } = await start(t);
  const agent = agentFor(server);
  holdAnswer(upstream);
  const run = say(agent, "hello");
  await halfAnswered(agent);
  await server.call("POST", "/sessions/s/cancel");
  await run;
  assertShows(agent, [{ user: "hello" }, { assistant: "Half " }]);
  assert.deepEqual(agent.events.at(-1).outcome, { type: "cancelled" });
  await assertReloads(server, agent);
});

test("no credential is 401, another user's thread is 404, and a user cannot approve for the back end", async (t) => {
  t.mock.method(console, "error", () => {});
  const { server, upstream, payments } = await start(t, { JWT_SECRET, API_KEYS: "key", BACKEND_APPROVAL_TOOLS: "pay" });
  const backEnd = agentFor(server, { headers: { authorization: "Bearer key" } });
  const forwardedProps = { execution_context: { user_id: "user-1" } };
  await say(backEnd, script({ tools: [PAY] }), { runId: "run-1", forwardedProps });
  const resume = resolving(backEnd, { approved: true });

  for (const [headers, status] of [
    [{}, 401],
    [asUser("user-2"), 404],
  ]) {
    const other = () => agentFor(server, { headers, initialMessages: backEnd.messages });
    await assert.rejects(say(other(), "hello", { forwardedProps }), { status });
    await assert.rejects(other().runAgent({ runId: "run-1" }), { status });
    await assert.rejects(other().runAgent({ resume }), { status });
    await assert.rejects(agentFor(server, { headers }).runAgent(), { status });
  }
  const owner = agentFor(server, { headers: asUser("user-1") });
  await assert.rejects(owner.runAgent({ resume }), { status: 403 });
  assert.deepEqual([payments(), upstream.requests.length], [[], 1]);
});
