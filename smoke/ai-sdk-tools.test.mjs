// /ai-sdk/chat: approvals, tools that run in the browser, and a tool's progress.
import assert from "node:assert/strict";
import { lastAssistantMessageIsCompleteWithApprovalResponses, lastAssistantMessageIsCompleteWithToolCalls } from "ai";
import { answer, ask, assertReloads, assertShows, chatWith, historyOf, loaded } from "./ai-sdk/chat.mjs";
import { exchange, inState, partsOf, ran, STEP, text, waiting } from "./ai-sdk/parts.mjs";
import { LOOK, LOOK_TOOL, PAY, resultsSent, setupFrontEnd, SUM } from "./support/frontends.mjs";
import { inRepository, test, until } from "./support/harness.mjs";
import { script } from "./support/upstream.mjs";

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
  assertShows(chat, [said, [...before, ran(PAY, { ok: true }), STEP, text("Paid.")]]);
  assert.deepEqual(payments(), [PAY.input]);
});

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
  await assertReloads(server, chat);
});

test("a new message in place of an answer refuses the call, as history then shows", async (t) => {
  const { server, payments } = await setupFrontEnd(t);
  const chat = chatWith(server);
  const said = await ask(chat, { tools: [PAY] });
  await chat.sendMessage({ text: "never mind" });
  assertShows(chat, [said, [STEP, inState(PAY, "approval-requested")], ...exchange("never mind")]);
  assertShows(await loaded(server), [said, [STEP, inState(PAY, "output-denied")], ...exchange("never mind")]);
  assert.deepEqual(payments(), []);
});

test("a blocked message leaves an approval open", async (t) => {
  const { server, payments } = await setupFrontEnd(t);
  const chat = chatWith(server);
  await ask(chat, { tools: [PAY] }, { text: "Paid." });
  await chat.sendMessage({ text: "a taboo" });
  await answer(chat, { approved: true });

  assert.deepEqual([chat.error, payments()], [undefined, [PAY.input]]);
  assert.equal(chat.messages[1].parts.at(-1).text, "Paid.");
  chat.messages = chat.messages.toSpliced(2, 1);
  await assertReloads(server, chat);
});

const SELECTED = { text: "INV-7" };
const body = { clientTools: [LOOK_TOOL] };

/** A page that runs LOOK, and sends its output by the SDK's own rule. */
function pageWith(server, result = { output: SELECTED }, options) {
  const chat = chatWith(server, {
    body,
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithToolCalls,
    onToolCall({ toolCall: { toolName, toolCallId } }) {
      chat.toolCalls.push(toolName);
      chat.addToolOutput({ tool: toolName, toolCallId, ...result });
    },
    ...options,
  });
  return chat;
}

test("a browser tool runs once, after the step's other calls, and the answer goes on in its message", async (t) => {
  const { server, upstream } = await setupFrontEnd(t);
  const chat = pageWith(server);
  const said = await ask(chat, { tools: [LOOK, SUM] }, { text: "That is INV-7." });

  assertShows(chat, [said, [STEP, ran(LOOK, SELECTED), ran(SUM, { result: 2 }), STEP, text("That is INV-7.")]]);
  assert.deepEqual([chat.toolCalls, chat.posts.length], [[LOOK.name], 2]);
  assert.deepEqual(resultsSent(upstream).map(JSON.parse), [SELECTED, { result: 2 }]);
  for (const { tools } of upstream.requests) {
    assert.deepEqual(tools.find(({ name }) => name === LOOK.name).schema, LOOK_TOOL.inputSchema);
  }
  await assertReloads(server, chat);
});

test("a browser tool may be declared in the tools file", async (t) => {
  const { name, ...declared } = LOOK_TOOL;
  const { server } = await setupFrontEnd(t, {}, { clientTools: { [name]: declared } });
  const chat = pageWith(server, undefined, { body: {} });
  const said = await ask(chat, { tools: [LOOK] }, { text: "Seen." });
  assertShows(chat, [said, [STEP, ran(LOOK, SELECTED), STEP, text("Seen.")]]);
});

test("the model hears a browser tool's error", async (t) => {
  const { server, upstream } = await setupFrontEnd(t);
  const chat = pageWith(server, { state: "output-error", errorText: "Nothing is selected." });
  await ask(chat, { tools: [LOOK] }, { text: "Select something." });
  assert.match(resultsSent(upstream)[0], /Nothing is selected\./);
  await assertReloads(server, chat);
});

test("the browser is not asked to run a call that breaks the schema, or one of a server's tool", async (t) => {
  const { server } = await setupFrontEnd(t);
  const clientTools = [LOOK_TOOL, { name: "calculate" }, { name: "not a name" }];
  const chat = pageWith(server, undefined, { body: { clientTools } });
  await ask(chat, { tools: [{ ...LOOK, input: { format: 7 } }, SUM] });

  const [{ state, resultProviderMetadata }] = partsOf(chat, `tool-${LOOK.name}`);
  assert.deepEqual([state, resultProviderMetadata], ["output-error", { rejoin: { outcome: "refused" } }]);
  assert.deepEqual([partsOf(chat, "tool-calculate")[0].output, chat.toolCalls], [{ result: 2 }, []]);
});

test("a browser tool's output that a policy denies is withheld, and the turn goes on", async (t) => {
  const { server, upstream } = await setupFrontEnd(t);
  const chat = pageWith(server, { output: "a taboo" });
  await ask(chat, { tools: [LOOK] }, { text: "I cannot see it." });

  assert.deepEqual([chat.finishReason, partsOf(chat, `tool-${LOOK.name}`)[0].state], ["stop", "output-error"]);
  assert.doesNotMatch(JSON.stringify([upstream.requests.at(-1).body, await historyOf(server)]), /taboo/);
  await assertReloads(server, chat);
});

test("an output is not posted again when the model then says nothing", async (t) => {
  const { server, upstream } = await setupFrontEnd(t);
  const chat = pageWith(server);
  await ask(chat, { tools: [LOOK] }, {});
  assert.deepEqual([chat.status, chat.posts.length, upstream.requests.length], ["ready", 2, 2]);
  assert.equal(lastAssistantMessageIsCompleteWithToolCalls(chat), false);
  await assertReloads(server, chat);
});

test("an output is not posted again when the turn is cancelled before the model's next word", async (t) => {
  const { server, upstream } = await setupFrontEnd(t);
  const chat = pageWith(server);
  upstream.override = () => (upstream.requests.length === 2 ? server.call("POST", "/sessions/s/cancel") : undefined);
  await ask(chat, { tools: [LOOK] });
  await until(() => chat.status === "ready" && chat.lastMessage.metadata.stopReason === "cancelled", "the end");

  assert.deepEqual([chat.posts.length, lastAssistantMessageIsCompleteWithToolCalls(chat)], [2, false]);
  await assertReloads(server, chat);
});

test("posting an output or an approval again changes nothing", async (t) => {
  const { server, upstream, payments } = await setupFrontEnd(t);
  const chat = pageWith(server);
  for (const call of [LOOK, PAY]) {
    await ask(chat, { tools: [call] }, { text: "Done." });
    if (call === PAY) await answer(chat, { approved: true });
    const again = await server.call("POST", "/ai-sdk/chat", chat.posts.at(-1));
    assert.deepEqual([again.status, again.body.code], [409, "no_open_interrupt"]);
    await assertReloads(server, chat);
  }
  assert.deepEqual([upstream.requests.length, payments()], [4, [PAY.input]]);
});

test("a step with an approval and a browser tool goes on only when it has both answers", async (t) => {
  const { server, payments } = await setupFrontEnd(t);
  const chat = pageWith(server, undefined, { sendAutomaticallyWhen: undefined });
  const said = await ask(chat, { tools: [PAY, LOOK] }, { text: "Done." });
  await chat.sendMessage();
  assert.deepEqual([chat.error?.statusCode, payments()], [400, []]);

  await answer(chat, { approved: true });
  assertShows(chat, [said, [STEP, ran(PAY, { ok: true }), ran(LOOK, SELECTED), STEP, text("Done.")]]);
  await assertReloads(server, chat);
});

test("an output goes to the last answer when messageId names one that the page has dropped", async (t) => {
  const { server } = await setupFrontEnd(t, { MODEL_MAX_ATTEMPTS: 1 });
  const chat = pageWith(server, undefined, { sendAutomaticallyWhen: undefined });
  await ask(chat, { tools: [PAY] }, { refuse: [500] });
  // After this failure, the SDK names the failed answer in the next sendMessage() that has no message.
  await answer(chat, { approved: true });
  const said = script({ tools: [LOOK] }, { text: "Seen." });
  await chat.sendMessage({ text: said, messageId: chat.messages[0].id });
  await chat.sendMessage();
  assertShows(chat, [said, [STEP, ran(LOOK, SELECTED), STEP, text("Seen.")]]);
});

test("a replay asks the browser to run a tool only while its call is open", async (t) => {
  const { server } = await setupFrontEnd(t);
  const said = await ask(chatWith(server, { body }), { tools: [LOOK] }, { text: "Seen." });
  const messages = await historyOf(server);
  assertShows(chatWith(server, { messages }), [said, [STEP, inState(LOOK, "input-available")]]);

  const chat = pageWith(server, undefined, { messages, ended: true });
  for (let replays = 0; replays < 2; replays++) {
    await chat.resumeStream();
    assertShows(chat, [said, [STEP, ran(LOOK, SELECTED), STEP, text("Seen.")]]);
    assert.deepEqual([chat.toolCalls, chat.posts.length], [[LOOK.name], 1]);
  }
});

test("an MCP tool's progress is a preliminary output, which its result replaces", async (t) => {
  const program = inRepository("node_modules/@modelcontextprotocol/server-everything/dist/index.js");
  const mcpServers = { everything: { command: process.execPath, args: [program, "stdio"] } };
  const { server } = await setupFrontEnd(t, {}, { mcpServers });
  const isSlow = ({ name }) => /long.running/.test(name);
  const { name } = await until(async () => (await server.get("/mcp/tools")).body.tools.find(isSlow), "the tool");
  const chat = chatWith(server);
  const sent = chat.sendMessage({ text: script({ tools: [{ name, input: { duration: 1.5, steps: 5 } }] }) });

  const { output } = await until(() => chat.lastMessage?.parts.find((part) => part.preliminary), "progress");
  assert.deepEqual([Object.keys(output), output.total], [["progress", "total"], 5]);
  await sent;
  assert.match(partsOf(chat, `tool-${name}`)[0].output, /completed/);
  await assertReloads(server, chat);
});
