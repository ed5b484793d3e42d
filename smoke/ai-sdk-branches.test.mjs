// /ai-sdk/chat: editing, regenerating and retrying, and where in the conversation a posted message belongs.
import assert from "node:assert/strict";
import { answer, ask, assertReloads, assertShows, chatOf, chatWith, idsOnly, loaded } from "./ai-sdk/chat.mjs";
import { exchange, ran, STEP, text } from "./ai-sdk/parts.mjs";
import {
  holdAnswer,
  PAY,
  REFUSAL,
  setupFrontEnd,
  storedMessages,
  storedTexts,
  SUM,
  textsSent,
} from "./support/frontends.mjs";
import { test } from "./support/harness.mjs";

test("a failed turn is an error without its half answer, and regenerate tries it again", async (t) => {
  const { server } = await setupFrontEnd(t, { MODEL_MAX_ATTEMPTS: 1 });
  const chat = chatWith(server);
  const said = await ask(chat, { text: ["Half ", "and half."], breakAfter: 1 });
  assertShows(chat, [said, [STEP]], "error");
  assert.match(chat.error.message, /overloaded/);

  await chat.regenerate();
  assertShows(chat, [said, [STEP, text("Half and half.")]]);
});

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

const edit = (chat, index, text) => chat.sendMessage({ text, messageId: chat.messages[index].id });

for (const [posting, options] of Object.entries({ "whole messages": {}, "only ids": { prepare: idsOnly } })) {
  test(`posting ${posting}: three edits of a message are siblings, and the model sees only the last`, async (t) => {
    const { server, upstream } = await setupFrontEnd(t);
    const chat = await chatOf(server, ["one", "two", "three"], options);
    for (const wording of ["second", "2nd", "two"]) {
      await edit(chat, 2, wording);
      assertShows(chat, [...exchange("one"), ...exchange(wording)]);
      assert.deepEqual(textsSent(upstream), ["one", "echo: one", wording]);
    }
    assert.equal((await storedMessages(server))[2].metadata.versions.length, 4);

    await chat.sendMessage({ text: "four" });
    assert.deepEqual(textsSent(upstream), ["one", "echo: one", "two", "echo: two", "four"]);
    await assertReloads(server, chat);
  });

  test(`posting ${posting}: the first message can be edited, also after a reload`, async (t) => {
    const { server, upstream } = await setupFrontEnd(t);
    await chatOf(server, ["one", "two"], options);
    const chat = await loaded(server, options);
    await edit(chat, 0, "first");
    assertShows(chat, exchange("first"));
    assert.deepEqual(textsSent(upstream), ["first"]);
    await assertReloads(server, chat);
  });

  test(`posting ${posting}: any answer can be regenerated, and what followed it leaves the path`, async (t) => {
    const { server, upstream } = await setupFrontEnd(t);
    const chat = await chatOf(server, ["one", "two", "three"], options);
    holdAnswer(upstream).release();
    await chat.regenerate({ messageId: chat.messages[3].id });
    assertShows(chat, [...exchange("one"), "two", [STEP, text("Half and half.")]]);
    await chat.sendMessage({ text: "four" });
    assert.deepEqual(textsSent(upstream), ["one", "echo: one", "two", "Half and half.", "four"]);

    await chat.regenerate({ messageId: chat.messages[0].id });
    assertShows(chat, exchange("one"));
    assert.deepEqual(textsSent(upstream), ["one"]);
    await assertReloads(server, chat);
  });

  test(`posting ${posting}: regenerate after a failure keeps the finished steps, and pays only once`, async (t) => {
    const { server, upstream, payments } = await setupFrontEnd(t, { MODEL_MAX_ATTEMPTS: 1 });
    const chat = chatWith(server, options);
    const said = await ask(chat, { tools: [PAY] }, { text: ["Pa", "id."], breakAfter: 1 });
    await answer(chat, { approved: true });
    assertShows(chat, [said, [STEP, ran(PAY, { ok: true }), STEP]], "error");

    await chat.regenerate();
    assertShows(chat, [said, [STEP, ran(PAY, { ok: true }), STEP, text("Paid.")]]);
    assert.deepEqual([payments(), upstream.requests.length], [[PAY.input], 3]);
    await assertReloads(server, chat);
  });

  test(`posting ${posting}: a stale tab goes on from what it shows, on a branch of its own`, async (t) => {
    const { server, upstream } = await setupFrontEnd(t);
    const chat = await chatOf(server, ["one", "two"], options);
    const stale = await loaded(server, options);
    await edit(chat, 2, "second");
    await chat.sendMessage({ text: "three" });

    await stale.sendMessage({ text: "stale" });
    assert.deepEqual(textsSent(upstream), ["one", "echo: one", "two", "echo: two", "stale"]);
    await assertReloads(server, stale);
    await chat.sendMessage({ text: "four" });
    assert.deepEqual(textsSent(upstream).slice(2), ["second", "echo: second", "three", "echo: three", "four"]);
    await assertReloads(server, chat);
  });

  test(`posting ${posting}: a stale tab regenerates the wording that it shows`, async (t) => {
    const { server, upstream } = await setupFrontEnd(t);
    const chat = await chatOf(server, ["one"], options);
    const stale = await loaded(server, options);
    await edit(chat, 0, "first");

    await stale.regenerate({ messageId: stale.lastMessage.id });
    assert.deepEqual(textsSent(upstream), ["one"]);
    await assertReloads(server, stale);
  });

  test(`posting ${posting}: after a blocked edit, a reloaded page goes on from the original`, async (t) => {
    const { server, upstream } = await setupFrontEnd(t);
    await edit(await chatOf(server, ["one", "two"], options), 2, "a taboo");
    const chat = await loaded(server, options);
    assertShows(chat, [...exchange("one"), ...exchange("two"), [STEP, text(REFUSAL)]]);

    await chat.sendMessage({ text: "three" });
    assert.deepEqual(textsSent(upstream), ["one", "echo: one", "two", "echo: two", "three"]);
    await assertReloads(server, chat);
  });
}

test("an edit that changes nothing asks for another answer", async (t) => {
  const { server, upstream } = await setupFrontEnd(t);
  const chat = await chatOf(server, ["one", "two"]);
  holdAnswer(upstream).release();
  await edit(chat, 0, "one");
  assertShows(chat, ["one", [STEP, text("Half and half.")]]);
  await assertReloads(server, chat);
});

test("an edit while a step is paused refuses its call, and a stale tab can no longer approve it", async (t) => {
  const { server, upstream, payments } = await setupFrontEnd(t);
  const chat = chatWith(server);
  await ask(chat, { tools: [SUM, PAY] });
  const stale = await loaded(server);
  await edit(chat, 0, "one");
  assert.deepEqual(upstream.requests.at(-1).messages, [{ role: "user", blocks: [{ kind: "text", text: "one" }] }]);

  await answer(stale, { approved: true });
  assert.deepEqual([stale.error?.statusCode, payments()], [409, []]);
  await assertReloads(server, chat);
});

test("a client that posts only its last message adds it to the end", async (t) => {
  const { server } = await setupFrontEnd(t);
  const chat = await chatOf(server, ["one", "two", "three"], { prepare: (messages) => messages.slice(-1) });
  assertShows(chat, ["one", "two", "three"].flatMap(exchange));
  await assertReloads(server, chat);
});

test("a conversation that began on /chat can be loaded and edited", async (t) => {
  const { server, upstream } = await setupFrontEnd(t);
  for (const message of ["one", "two"]) await server.chat({ sessionId: "s", message });
  const chat = await loaded(server, { prepare: idsOnly });
  await edit(chat, 2, "second");
  assert.deepEqual(textsSent(upstream), ["one", "echo: one", "second"]);
  await assertReloads(server, chat);
});

test("posting the last message again replays its answer, and an earlier one is refused", async (t) => {
  const { server, upstream } = await setupFrontEnd(t);
  const chat = await chatOf(server, ["one", "two"]);
  const again = chatWith(server, { messages: chat.messages.slice(0, 2) });
  await again.sendMessage(chat.messages[2]);
  await assertReloads(server, again);

  const earlier = await server.call("POST", "/ai-sdk/chat", chat.posts[0]);
  assert.deepEqual([earlier.status, earlier.body.code, upstream.requests.length], [409, "nothing_new", 2]);
});
