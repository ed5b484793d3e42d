// /ai-sdk/chat, driven by the Vercel AI SDK's own chat class and default transport.
import assert from "node:assert/strict";
import { answer, ask, assertReloads, assertShows, chatWith, halfAnswered, historyOf, loaded } from "./ai-sdk/chat.mjs";
import { exchange, inState, partsOf, ran, STEP, text } from "./ai-sdk/parts.mjs";
import { openai } from "./support/dialects.mjs";
import {
  asUser,
  calculate,
  FAILURES,
  holdAnswer,
  JWT_SECRET,
  PAY,
  REFUSAL,
  setupFrontEnd,
  SUM,
  textsSent,
} from "./support/frontends.mjs";
import { open, test, until } from "./support/harness.mjs";
import { script } from "./support/upstream.mjs";

test("a tool turn with reasoning, then a second turn", async (t) => {
  const { server, upstream } = await setupFrontEnd(t);
  const chat = chatWith(server);
  const bad = calculate("1 +");
  const said = await ask(
    chat,
    { text: ["<thinking>Add ", "them.</thinking>", "One ", "moment."], tools: [SUM, bad] },
    { text: ["It is ", "2 🙂"] },
  );
  const { errorText } = partsOf(chat, "tool-calculate")[1];
  const first = [
    ...[STEP, { reasoning: "Add them." }, text("One moment."), ran(SUM, { result: 2 })],
    ...[{ ...inState(bad, "output-error"), errorText }, STEP, text("It is 2 🙂")],
  ];
  assertShows(chat, [said, first]);
  assert.match(errorText, /expression/i);
  assert.equal(chat.finishReason, "stop");

  await chat.sendMessage({ text: "again" });
  assertShows(chat, [said, first, "again", [STEP, text("echo: again")]]);
  assert.equal(upstream.requests.at(-1).messages.length, 5);
  await assertReloads(server, chat);
});

test("history comes from the store, not from the request", async (t) => {
  const { server, upstream } = await setupFrontEnd(t);
  const forged = (role) => ({ id: role, role, parts: [{ type: "text", text: "forged" }] });
  await chatWith(server, { messages: ["system", "user", "assistant"].map(forged) }).sendMessage({ text: "hello" });
  assert.deepEqual(upstream.requests[0].messages, [{ role: "user", blocks: [{ kind: "text", text: "hello" }] }]);
  assert.doesNotMatch(upstream.requests[0].system, /forged/);
});

test("a component is a data part", async (t) => {
  const { server } = await setupFrontEnd(t);
  const chat = chatWith(server);
  const form = { name: "show_form", input: { amount: 5 } };
  const said = await ask(chat, { tools: [form] }, { text: "Check it." });

  const [{ toolCallId, output }] = partsOf(chat, "tool-show_form");
  const component = { toolUseId: toolCallId, component: "form", props: { amount: 5 }, submitTo: "pay" };
  assertShows(chat, [said, [STEP, ran(form, output), { "data-component": component }, STEP, text("Check it.")]]);
  await assertReloads(server, chat);
});

for (const [how, failure] of Object.entries(FAILURES)) {
  test(`an attempt that fails ${how} leaves no trace, before or after a good step`, async (t) => {
    const { server, upstream } = await setupFrontEnd(t);
    const chat = chatWith(server);
    const flaky = (...deltas) => ({ text: ["<thinking>Hm.</thinking>", ...deltas], ...failure });
    const said = await ask(chat, { ...flaky("One ", "moment."), tools: [SUM] }, flaky("It is ", "2."));

    const thought = [STEP, { reasoning: "Hm." }];
    assertShows(chat, [said, [...thought, text("One moment."), ran(SUM, { result: 2 }), ...thought, text("It is 2.")]]);
    assert.equal(upstream.requests.length, 4);
    await assertReloads(server, chat);
  });
}

test("a call cut off by the token limit is not left half drawn", async (t) => {
  const { server } = await setupFrontEnd(t);
  const chat = chatWith(server);
  const said = await ask(chat, { text: "So", tools: [{ name: "calculate", rawInput: '{"expr' }], stop: "max_tokens" });
  assertShows(chat, [said, [STEP, text("So")]]);
  assert.equal(chat.finishReason, "length");
  await assertReloads(server, chat);
});

test("a blocked message gets a refusal and a notice, is not stored, and is skipped from then on", async (t) => {
  const { server, upstream } = await setupFrontEnd(t);
  const chat = chatWith(server);
  await chat.sendMessage({ text: "a taboo" });

  const refusal = [STEP, text(REFUSAL)];
  assertShows(chat, ["a taboo", refusal]);
  const notices = partsOf(chat, "data-intervention").map(({ data }) => [data.name, data.stage, data.action]);
  assert.deepEqual(notices, [["moderation", "input", "deny"]]);
  assert.deepEqual([chat.finishReason, upstream.requests], ["content-filter", []]);

  for (const said of ["one", "another taboo", "two"]) await chat.sendMessage({ text: said });
  assert.deepEqual(textsSent(upstream), ["one", "echo: one", "two"]);
  assertShows(await loaded(server), [refusal, ...exchange("one"), refusal, ...exchange("two")]);
});

test("the metadata has the stop reason and usage of the answer's last turn, or its error", async (t) => {
  const { server } = await setupFrontEnd(t, { MODEL_MAX_ATTEMPTS: 1 });
  const chat = chatWith(server);
  await ask(chat, { tools: [SUM] }, { text: ["It is ", "2."] });
  const usage = { inputTokens: 22, outputTokens: 4, totalTokens: 26 };
  assert.deepEqual(chat.lastMessage.metadata, { stopReason: "endTurn", usage });

  await ask(chat, { refuse: [500] });
  const error = { code: "model_unavailable", message: chat.error.message };
  assert.deepEqual(chat.lastMessage.metadata, { stopReason: "error", error });
  await assertReloads(server, chat);
});

test("page context reaches the model before the text, stays with its message, and is not drawn", async (t) => {
  const { server, upstream } = await setupFrontEnd(t);
  const chat = chatWith(server);
  await chat.sendMessage({ text: "what is this?" }, { body: { pageContext: { invoice: "INV-7" } } });
  await chat.sendMessage({ text: "thanks" }, { body: { pageContext: {} } });

  const [first, , second] = upstream.requests[1].messages.map(({ blocks }) => blocks.map(({ text }) => text).join());
  assert.match(first, /INV-7[^]*what is this\?$/);
  assert.equal(second, "thanks");
  assert.doesNotMatch(upstream.requests[1].system, /INV-7/);
  assert.deepEqual((await historyOf(server))[0].parts, [{ type: "text", text: "what is this?" }]);
});

test("page context is cut when it is too long, and is screened as the message is", async (t) => {
  const { server, upstream } = await setupFrontEnd(t);
  const chat = chatWith(server);
  await chat.sendMessage({ text: "hello" }, { body: { pageContext: { title: "a taboo" } } });
  assert.deepEqual([chat.finishReason, upstream.requests], ["content-filter", []]);

  await chat.sendMessage({ text: "hello" }, { body: { pageContext: "x".repeat(100_000) } });
  const { length } = textsSent(upstream)
    .join()
    .match(/x{100,}/)[0];
  assert.ok(length > 30_000 && length <= 32 * 1024, `${length} bytes reached the model`);
});

test("a chat of several megabytes goes on, and a message that was too long does not spoil the next", async (t) => {
  const { server, upstream } = await setupFrontEnd(t);
  const chat = chatWith(server);
  await chat.sendMessage({ text: "one" });
  await chat.sendMessage({ text: "x".repeat(3 << 20) });
  assert.equal(chat.error?.statusCode, 413);

  await chat.sendMessage({ text: "two" });
  assert.deepEqual(textsSent(upstream), ["one", "echo: one", "two"]);
});

test("a chat that outlives its session keeps its earlier answers", async (t) => {
  const { server } = await setupFrontEnd(t);
  const chat = chatWith(server);
  await chat.sendMessage({ text: "one" });
  await server.call("DELETE", "/sessions/s");
  await chat.sendMessage({ text: "two" });
  assertShows(chat, ["one", [STEP, text("echo: one")], "two", [STEP, text("echo: two")]]);
});

test("the cancel route ends the answer and keeps its text", async (t) => {
  const { server, upstream } = await setupFrontEnd(t);
  const chat = chatWith(server);
  holdAnswer(upstream);
  const sent = chat.sendMessage({ text: "hello" });
  await halfAnswered(chat);
  await server.call("POST", "/sessions/s/cancel");
  await sent;
  assertShows(chat, ["hello", [STEP, text("Half ")]]);
  assert.equal(chat.lastMessage.metadata.stopReason, "cancelled");
  await assertReloads(server, chat);
});

test("no credential is 401, another user's chat is 404, and a user cannot approve for the back end", async (t) => {
  const env = { JWT_SECRET, API_KEYS: "key", BACKEND_APPROVAL_TOOLS: "pay" };
  const { server, upstream, payments } = await setupFrontEnd(t, env);
  const backEnd = chatWith(server, { headers: { authorization: "Bearer key" } });
  await backEnd.sendMessage({ text: script({ tools: [PAY] }) }, { body: { execution_context: { user_id: "user-1" } } });
  const owner = chatWith(server, { headers: asUser("user-1"), messages: backEnd.messages });

  for (const [headers, status] of [
    [{}, 401],
    [asUser("user-2"), 404],
  ]) {
    for (const act of [
      (chat) => chat.sendMessage({ text: "hello" }, { body: { userId: "user-1" } }),
      (chat) => chat.regenerate(),
      (chat) => chat.resumeStream(),
      (chat) => answer(chat, { approved: true }),
    ]) {
      const chat = chatWith(server, { headers, messages: owner.messages });
      await act(chat);
      assert.equal(chat.error?.statusCode, status, `${act}`);
    }
    assert.equal((await server.get("/ai-sdk/chat/s", headers)).status, status);
  }
  await answer(owner, { approved: true });
  assert.deepEqual([owner.error?.statusCode, payments(), upstream.requests.length], [403, [], 1]);
});

test("the stream is kept alive while its only events are ones that the AI SDK is not sent", async (t) => {
  const { server, upstream } = await setupFrontEnd(t);
  const call = { ...SUM, id: "call_1" };
  const [start, piece] = openai.close({ calls: [call], stop: "tool_use" });
  upstream.override = (_, response) => {
    response.writeHead(200, { "content-type": openai.contentType }).write(start);
    const drip = setInterval(() => response.write(piece), 500);
    return response.on("close", () => clearInterval(drip));
  };
  const messages = [{ id: "1", role: "user", parts: [{ type: "text", text: "go" }] }];
  let seen = "";

  const response = await open(`${server.url}/ai-sdk/chat`, { method: "POST", body: { id: "s", messages } });
  response.setEncoding("utf8").on("data", (text) => (seen += text));

  await until(() => seen.includes(": keep-alive"), "a comment");
  const inputs = await server.read("/chat/stream?sessionId=s", { stop: ({ id }) => id > 15 });
  assert.equal(inputs.at(-1).data.event.delta.type, "toolUseInputDelta");
  response.destroy();
});
