// /ai-sdk/chat with version 6 of the AI SDK, which is what npm installs on Node 20. docs/frontends.md lists its limits.
import assert from "node:assert/strict";
import * as sdk from "ai-6";
import { answer, ask, assertReloads, assertShows, chatOf, chatWith, halfAnswered, loaded } from "./ai-sdk/chat.mjs";
import { exchange, ran, STEP, text } from "./ai-sdk/parts.mjs";
import { holdAnswer, LOOK, LOOK_TOOL, PAY, setupFrontEnd, SUM } from "./support/frontends.mjs";
import { test, until } from "./support/harness.mjs";

const hasEnded = (server) => until(async () => (await server.get("/ai-sdk/chat/s/stream")).status === 204, "the end");

test("reasoning, tools, approvals and browser tools are drawn as history has them", async (t) => {
  const { server } = await setupFrontEnd(t);
  const chat = chatWith(server, { sdk, body: { clientTools: [LOOK_TOOL] } });
  const first = { text: ["<thinking>Hm.</thinking>", "Paying."], tools: [SUM, PAY, LOOK] };
  const said = await ask(chat, first, { text: "Done." });
  await chat.addToolOutput({ tool: LOOK.name, toolCallId: chat.toolCalls[0].toolCallId, output: "INV-7" });
  await answer(chat, { approved: true });

  const calls = [ran(SUM, { result: 2 }), ran(PAY, { ok: true }), ran(LOOK, "INV-7")];
  assertShows(chat, [said, [STEP, { reasoning: "Hm." }, text("Paying."), ...calls, STEP, text("Done.")]]);
  await assertReloads(server, chat);
  await sdk.validateUIMessages((await server.get("/ai-sdk/chat/s")).body);
});

test("a message can be edited, and its answer regenerated, resumed and cancelled", async (t) => {
  const { server, upstream } = await setupFrontEnd(t);
  const chat = await chatOf(server, ["one", "two"], { sdk });
  await chat.sendMessage({ text: "first", messageId: chat.messages[0].id });
  assertShows(chat, exchange("first"));

  holdAnswer(upstream);
  const regenerated = chat.regenerate();
  await halfAnswered(chat);
  const reloaded = await loaded(server, { sdk, ended: true });
  const resumed = reloaded.resumeStream();
  await halfAnswered(reloaded);
  await server.call("POST", "/sessions/s/cancel");
  await Promise.all([regenerated, resumed]);
  for (const each of [chat, reloaded]) assertShows(each, ["first", [STEP, text("Half ")]]);
});

test("an attempt that fails before its first word goes unseen, and a failed turn can be retried", async (t) => {
  const { server } = await setupFrontEnd(t, { MODEL_MAX_ATTEMPTS: 2 });
  const chat = chatWith(server, { sdk });
  const said = await ask(chat, { refuse: [500], tools: [SUM] }, { refuse: [500, 500], text: "It is 2." });
  assert.equal(chat.lastMessage.metadata.error.code, "model_unavailable");
  await chat.regenerate();
  assertShows(chat, [said, [STEP, ran(SUM, { result: 2 }), STEP, text("It is 2.")]]);
});

test("an attempt that fails in mid-text stops the page, which gets the answer once the turn has ended", async (t) => {
  const { server } = await setupFrontEnd(t);
  const chat = chatWith(server, { sdk, ended: true });
  const said = await ask(chat, { text: ["One ", "moment."], breakAfter: 1 });
  assert.match(chat.error?.message, /Type validation failed.*"reset-step"/);

  await hasEnded(server);
  await chat.resumeStream();
  assertShows(chat, [said, [STEP, text("One moment.")]]);
});

test("an answer with an answered approval can be neither replayed nor retried, but history has it", async (t) => {
  const { server, payments } = await setupFrontEnd(t, { MODEL_MAX_ATTEMPTS: 1 });
  const chat = chatWith(server, { sdk, ended: true });
  const said = await ask(chat, { tools: [PAY] }, { refuse: [500], text: "Paid." });
  await answer(chat, { approved: true });
  for (const replay of [chat.regenerate, chat.resumeStream]) {
    await replay();
    assert.match(chat.error?.message, /Type validation failed.*"tool-approval-response"/);
  }

  await hasEnded(server);
  assertShows(await loaded(server, { sdk }), [said, [STEP, ran(PAY, { ok: true }), STEP, text("Paid.")]]);
  assert.deepEqual(payments(), [PAY.input]);
});
