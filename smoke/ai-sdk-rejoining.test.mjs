// /ai-sdk/chat: history, resuming, and requests that meet a running turn.
import assert from "node:assert/strict";
import {
  answer,
  ask,
  assertReloads,
  assertShows,
  chatOf,
  chatWith,
  halfAnswered,
  historyOf,
  loaded,
} from "./ai-sdk/chat.mjs";
import { exchange, inState, partsOf, ran, STEP, text } from "./ai-sdk/parts.mjs";
import { holdAnswer, PAY, setupFrontEnd, SUM } from "./support/frontends.mjs";
import { test, until } from "./support/harness.mjs";
import { script } from "./support/upstream.mjs";

/** Hangs up in mid-answer, then resumes in that chat and in a reloaded page. Gives both, once they are done. */
async function resumeMidAnswer(server, chat, held) {
  await halfAnswered(chat);
  await chat.stop();
  const reloaded = await loaded(server);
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

test("an unknown chat has no history, and no answer to replay", async (t) => {
  const { server } = await setupFrontEnd(t);
  assert.deepEqual((await server.get("/ai-sdk/chat/s")).body, { messages: [] });
  assert.equal((await server.get("/ai-sdk/chat/s/stream?ended=true")).status, 204);
});

/** A chat whose second answer is half written. */
async function inMidAnswer(t) {
  const { server, upstream } = await setupFrontEnd(t);
  const chat = await chatOf(server, ["one"]);
  const held = holdAnswer(upstream);
  const sent = chat.sendMessage({ text: "two" });
  await halfAnswered(chat);
  return { server, upstream, chat, finish: () => (held.release(), sent) };
}

const WHOLE = [...exchange("one"), "two", [STEP, text("Half and half.")]];

test("while a turn runs, history ends with its question, under the client's id", async (t) => {
  const { server, chat } = await inMidAnswer(t);
  assertShows(await loaded(server), [...exchange("one"), "two"]);
  assert.equal((await historyOf(server))[2].id, chat.messages[2].id);
});

test("while an edit is being answered, history has the edit and nothing of what it replaced", async (t) => {
  const { server, upstream } = await setupFrontEnd(t);
  const chat = await chatOf(server, ["one", "two", "three"]);
  holdAnswer(upstream);
  chat.sendMessage({ text: "second", messageId: chat.messages[2].id });
  await halfAnswered(chat);
  assertShows(await loaded(server), [...exchange("one"), "second"]);
});

test("with ended=true, a turn that ended after the history was read is replayed whole", async (t) => {
  const { server, chat, finish } = await inMidAnswer(t);
  const [plain, asking] = [await loaded(server), await loaded(server, { ended: true })];
  const cutOff = chatWith(server, { messages: chat.messages, ended: true });
  await finish();

  await plain.resumeStream();
  assertShows(plain, WHOLE.slice(0, -1));
  for (const each of [asking, cutOff]) {
    await each.resumeStream();
    assertShows(each, WHOLE);
    await assertReloads(server, each);
  }
});

test("with ended=true, a failed answer is replayed with its error", async (t) => {
  const { server } = await setupFrontEnd(t, { MODEL_MAX_ATTEMPTS: 1 });
  const chat = chatWith(server);
  const said = await ask(chat, { tools: [SUM] }, { refuse: [500] });
  const reloaded = await loaded(server, { ended: true });
  await reloaded.resumeStream();
  assertShows(reloaded, [said, [STEP, ran(SUM, { result: 2 }), STEP]], "error");
  assert.equal(reloaded.error.message, chat.error.message);
});

test("history and the replay outlast the turn's events", async (t) => {
  const { server } = await setupFrontEnd(t, { EVENT_RETENTION_MS: 500 });
  const chat = chatWith(server);
  await ask(chat, { text: ["<thinking>Hm.</thinking>", "Paying."], tools: [SUM, PAY] }, { text: "Not paid." });
  await answer(chat, { approved: false, reason: "Too much" });
  const events = () => server.get("/chat/stream?sessionId=s", { "last-event-id": 0 });
  await until(async () => (await events()).status === 410, "the events to expire");

  await assertReloads(server, chat);
  const reloaded = chatWith(server, { messages: chat.messages.slice(0, 1), ended: true });
  await reloaded.resumeStream();
  await assertReloads(server, reloaded);
});

test("a second tab's message waits for the running turn, and follows its answer", async (t) => {
  const { server, finish } = await inMidAnswer(t);
  const tab = await loaded(server);
  const sent = tab.sendMessage({ text: "three" });
  await until(() => tab.posts.length, "the request");
  await historyOf(server);
  await Promise.all([finish(), sent]);
  assertShows(await loaded(server), [...WHOLE, ...exchange("three")]);
});

test("ifBusy rejects a message, or cancels the running turn for it", async (t) => {
  const { server, chat } = await inMidAnswer(t);
  const [rejected, cancelling] = [await loaded(server), await loaded(server)];
  await rejected.sendMessage({ text: "lost" }, { body: { ifBusy: "reject" } });
  assert.deepEqual([rejected.error?.statusCode, JSON.parse(rejected.error.message).code], [409, "session_busy"]);

  await cancelling.sendMessage({ text: "three" }, { body: { ifBusy: "cancel" } });
  await until(() => chat.lastMessage.metadata?.stopReason === "cancelled", "the first tab to learn of it");
  assertShows(await loaded(server), [...exchange("one"), "two", [STEP, text("Half ")], ...exchange("three")]);
});
