// /ai-sdk/chat, driven by the Vercel AI SDK's own chat class and default transport.
import assert from "node:assert/strict";
import { AbstractChat, DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from "ai";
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
} from "./support/frontends.mjs";
import { open, test, until } from "./support/harness.mjs";
import { script } from "./support/upstream.mjs";

/** What `useChat` builds, with plain state in place of React's. */
function chatWith(server, { messages = [], headers, ...options } = {}) {
  const state = {
    status: "ready",
    messages: structuredClone(messages),
    snapshot: structuredClone,
    pushMessage: (message) => (state.messages = [...state.messages, structuredClone(message)]),
    popMessage: () => (state.messages = state.messages.slice(0, -1)),
    replaceMessage: (index, message) => (state.messages = state.messages.with(index, structuredClone(message))),
  };
  const chat = new AbstractChat({
    id: "s",
    state,
    transport: new DefaultChatTransport({ api: `${server.url}/ai-sdk/chat`, headers }),
    onToolCall: () => assert.fail("the page was asked to run a tool"),
    onFinish: ({ finishReason }) => (chat.finishReason = finishReason),
    ...options,
  });
  return chat;
}

/** What a page would draw of a part. */
function drawn(part) {
  const { type, state, input, output, errorText } = part;
  if (type === "step-start") return STEP;
  if (type.startsWith("data-")) return { [type]: part.data };
  if (!part.toolCallId) return { [state === "done" ? type : `unfinished ${type}`]: part.text };
  return JSON.parse(JSON.stringify({ tool: type.replace("tool-", ""), state, input, output, errorText }));
}

const STEP = "step";
const text = (said) => ({ text: said });
const ran = ({ name, input }, output) => ({ tool: name, state: "output-available", input, output });
const inState = ({ name, input }, state) => ({ tool: name, state, input });
const partsOf = (chat, type) => chat.lastMessage.parts.filter((part) => part.type === type);
const waiting = (chat) => chat.lastMessage.parts.filter(({ state }) => state === "approval-requested");

/** Asserts the whole conversation: a string is a user's message, and an array the parts of an answer. */
function assertShows(chat, expected, status = "ready") {
  assert.equal(chat.status, status, chat.error?.message);
  const isNotice = ({ type }) => type === "data-intervention";
  const shown = ({ role, parts }) => (role === "user" ? parts[0].text : parts.filter((p) => !isNotice(p)).map(drawn));
  assert.deepEqual(chat.messages.map(shown), expected);
  assert.equal(new Set(chat.messages.map(({ id }) => id)).size, expected.length, "each message has its own id");
}

/** Sends a message that makes the model play `steps`, and gives its text. */
async function ask(chat, ...steps) {
  const said = script(...steps);
  await chat.sendMessage({ text: said });
  return said;
}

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
});

test("an approved call runs once, with the stored arguments, in the same message", async (t) => {
  const { server, payments } = await setupFrontEnd(t);
  const chat = chatWith(server, { sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses });
  const said = await ask(chat, { text: "Paying.", tools: [SUM, PAY] }, { text: "Paid." });
  const before = [STEP, text("Paying."), ran(SUM, { result: 2 })];
  assertShows(chat, [said, [...before, inState(PAY, "approval-requested")]]);
  assert.deepEqual([payments(), chat.finishReason], [[], "tool-calls"]);

  const [part] = waiting(chat);
  part.input = { amount: 5000 };
  await chat.addToolApprovalResponse({ id: part.approval.id, approved: true });
  await until(() => chat.finishReason !== "tool-calls", "the answer");
  assertShows(chat, [said, [...before, ran({ ...PAY, input: part.input }, { ok: true }), STEP, text("Paid.")]]);
  assert.deepEqual(payments(), [PAY.input]);
});

/** Answers each open approval in order, and sends the answers. */
async function answer(chat, ...answers) {
  for (const [i, { approval }] of waiting(chat).entries()) {
    await chat.addToolApprovalResponse({ id: approval.id, ...answers[i] });
  }
  await chat.sendMessage();
}

test("a refused call is denied and the model hears why, beside an approved one and before a later one", async (t) => {
  const { server, upstream, payments } = await setupFrontEnd(t);
  const chat = chatWith(server);
  const [large, small] = [900, 1].map((amount) => ({ name: "pay", input: { amount } }));
  const said = await ask(chat, { tools: [large, PAY] }, { tools: [small] }, { text: "Done." });
  await answer(chat, { approved: false, reason: "Too much" }, { approved: true });
  assert.match(upstream.requests.at(-1).messages.at(-1).blocks[0].text, /Too much/);
  await answer(chat, { approved: true });

  const first = [STEP, inState(large, "output-denied"), ran(PAY, { ok: true })];
  assertShows(chat, [said, [...first, STEP, ran(small, { ok: true }), STEP, text("Done.")]]);
  assert.deepEqual(payments(), [PAY.input, small.input]);
});

test("a new message in place of an answer refuses the call", async (t) => {
  const { server, payments } = await setupFrontEnd(t);
  const chat = chatWith(server);
  const said = await ask(chat, { tools: [PAY] });
  await chat.sendMessage({ text: "never mind" });
  assertShows(chat, [said, [STEP, inState(PAY, "approval-requested")], "never mind", [STEP, text("echo: never mind")]]);
  assert.deepEqual(payments(), []);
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
  });
}

test("a call cut off by the token limit is not left half drawn", async (t) => {
  const { server } = await setupFrontEnd(t);
  const chat = chatWith(server);
  const said = await ask(chat, { text: "So", tools: [{ name: "calculate", rawInput: '{"expr' }], stop: "max_tokens" });
  assertShows(chat, [said, [STEP, text("So")]]);
  assert.equal(chat.finishReason, "length");
});

test("blocked input gets the refusal and a notice, and no model call", async (t) => {
  const { server, upstream } = await setupFrontEnd(t);
  const chat = chatWith(server);
  await chat.sendMessage({ text: "a taboo" });

  assertShows(chat, ["a taboo", [STEP, text(REFUSAL)]]);
  const notices = partsOf(chat, "data-intervention").map(({ data }) => [data.name, data.stage, data.action]);
  assert.deepEqual(notices, [["moderation", "input", "deny"]]);
  assert.deepEqual([chat.finishReason, upstream.requests], ["content-filter", []]);
});

test("a failed turn is an error without its half answer, and regenerate tries it again", async (t) => {
  const { server } = await setupFrontEnd(t, { MODEL_MAX_ATTEMPTS: 1 });
  const chat = chatWith(server);
  const said = await ask(chat, { text: ["Half ", "and half."], breakAfter: 1 });
  assertShows(chat, [said, [STEP]], "error");
  assert.match(chat.error.message, /overloaded/);

  await chat.regenerate();
  assertShows(chat, [said, [STEP, text("Half and half.")]]);
});

const storedTexts = async (server) =>
  (await server.get("/sessions/s")).body.messages.map(({ content }) => content[0].text);

test("regenerate replaces the last answer, on the page and in the store", async (t) => {
  const { server, upstream } = await setupFrontEnd(t);
  const chat = chatWith(server);
  await chat.sendMessage({ text: "one" });
  await chat.sendMessage({ text: "two" });
  holdAnswer(upstream).release();
  await chat.regenerate();

  assertShows(chat, ["one", [STEP, text("echo: one")], "two", [STEP, text("Half and half.")]]);
  assert.deepEqual(await storedTexts(server), ["one", "echo: one", "two", "Half and half."]);
});

test("regenerate after a message that never arrived answers that message", async (t) => {
  const { server } = await setupFrontEnd(t);
  const chat = chatWith(server);
  await chat.sendMessage({ text: "one" });
  await chat.sendMessage({ text: "two" }, { headers: { "content-type": "text/plain" } });
  assert.equal(chat.error.statusCode, 415);
  await chat.regenerate();

  assertShows(chat, ["one", [STEP, text("echo: one")], "two", [STEP, text("echo: two")]]);
  assert.deepEqual(await storedTexts(server), ["one", "echo: one", "two", "echo: two"]);
});

test("regenerate after two messages that never arrived answers the last", async (t) => {
  const { server } = await setupFrontEnd(t);
  const chat = chatWith(server);
  await chat.sendMessage({ text: "one" });
  for (const lost of ["two", "three"]) {
    await chat.sendMessage({ text: lost }, { headers: { "content-type": "text/plain" } });
  }
  await chat.regenerate();

  assertShows(chat, ["one", [STEP, text("echo: one")], "two", "three", [STEP, text("echo: three")]]);
  assert.deepEqual(await storedTexts(server), ["one", "echo: one", "three", "echo: three"]);
});

test("regenerating an earlier answer is refused, and takes nothing back", async (t) => {
  const { server } = await setupFrontEnd(t);
  const chat = chatWith(server);
  await chat.sendMessage({ text: "one" });
  await chat.sendMessage({ text: "two" });
  await chat.regenerate({ messageId: chat.messages[1].id });
  assert.equal(chat.error?.statusCode, 409);
  assert.deepEqual(await storedTexts(server), ["one", "echo: one", "two", "echo: two"]);
});

test("a chat that outlives its session keeps its earlier answers", async (t) => {
  const { server } = await setupFrontEnd(t);
  const chat = chatWith(server);
  await chat.sendMessage({ text: "one" });
  await server.call("DELETE", "/sessions/s");
  await chat.sendMessage({ text: "two" });
  assertShows(chat, ["one", [STEP, text("echo: one")], "two", [STEP, text("echo: two")]]);
});

const halfAnswered = (chat) => until(() => chat.lastMessage?.parts.at(-1)?.text === "Half ", "half an answer");

/** Hangs up in mid-answer, then resumes in that chat and in a reloaded page. Gives both, once they are done. */
async function resumeMidAnswer(server, chat, held) {
  await halfAnswered(chat);
  await chat.stop();
  const reloaded = chatWith(server, { messages: chat.messages.slice(0, -1) });
  const chats = [chat, reloaded];
  const resumed = chats.map((each) => each.resumeStream());
  await until(() => chats.every(({ status }) => ["streaming", "error"].includes(status)), "the replays");
  held.release();
  await Promise.all(resumed);
  assert.equal(reloaded.lastMessage.id, chat.lastMessage.id);
  return chats;
}

test("a resume in mid-answer ends with the whole answer, once", async (t) => {
  const { server, upstream } = await setupFrontEnd(t);
  const chat = chatWith(server);
  await chat.sendMessage({ text: "one" });
  const held = holdAnswer(upstream, { after: 2 });
  const said = script({ text: ["One ", "moment."], breakAfter: 1, tools: [SUM] });
  chat.sendMessage({ text: said });

  const whole = [STEP, text("One moment."), ran(SUM, { result: 2 }), STEP, text("Half and half.")];
  for (const each of await resumeMidAnswer(server, chat, held)) {
    assertShows(each, ["one", [STEP, text("echo: one")], said, whole]);
    await each.resumeStream();
    assertShows(each, ["one", [STEP, text("echo: one")], said, whole]);
  }
  assert.equal(upstream.requests.length, 4, "no resume started a turn");
});

test("a resume after approvals keeps what came before them", async (t) => {
  const { server, upstream, payments } = await setupFrontEnd(t);
  const chat = chatWith(server);
  const said = await ask(chat, { text: "Paying.", tools: [SUM, PAY] }, { tools: [PAY] });
  await answer(chat, { approved: true });
  const held = holdAnswer(upstream);
  answer(chat, { approved: false });

  const first = [STEP, text("Paying."), ran(SUM, { result: 2 }), ran(PAY, { ok: true })];
  for (const each of await resumeMidAnswer(server, chat, held)) {
    assertShows(each, [said, [...first, STEP, inState(PAY, "output-denied"), STEP, text("Half and half.")]]);
    assert.deepEqual(
      partsOf(each, "tool-pay").map(({ approval }) => approval.approved),
      [true, false],
    );
  }
  assert.deepEqual(payments(), [PAY.input]);
});

test("a page that resumes a new chat on load gets no error", async (t) => {
  const { server } = await setupFrontEnd(t);
  const chat = chatWith(server);
  await chat.resumeStream();
  assertShows(chat, []);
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
