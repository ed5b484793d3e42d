// /ag-ui: editing, regenerating and retrying, and where in the conversation a posted message belongs.
import assert from "node:assert/strict";
import {
  agentFor,
  agentOf,
  ask,
  assertReloads,
  assertShows,
  exchange,
  idsOnly,
  loaded,
  PAID,
  regenerate,
  resolving,
  rewind,
  say,
  start,
} from "./ag-ui/agent.mjs";
import { holdAnswer, PAY, storedMessages, textsSent } from "./support/frontends.mjs";
import { test } from "./support/harness.mjs";

function edit(agent, index, content) {
  rewind(agent, index, { content });
  return agent.runAgent();
}

const POSTINGS = { "whole messages": (agent) => agent, "only ids": (agent) => agent.use(idsOnly) };
for (const [posting, prepared] of Object.entries(POSTINGS)) {
  test(`posting ${posting}: three edits of a message are siblings, and the model sees only the last`, async (t) => {
    const { server, upstream } = await start(t);
    const agent = prepared(await agentOf(server, "one", "two", "three"));
    for (const wording of ["second", "2nd", "two"]) {
      await edit(agent, 2, wording);
      assertShows(agent, [...exchange("one"), ...exchange(wording)]);
      assert.deepEqual(textsSent(upstream), ["one", "echo: one", wording]);
    }
    assert.equal((await storedMessages(server))[2].metadata.versions.length, 4);

    await edit(agent, 0, "first");
    assert.deepEqual(textsSent(upstream), ["first"]);
    await assertReloads(server, agent);
  });

  test(`posting ${posting}: any answer can be regenerated, and what followed it leaves the path`, async (t) => {
    const { server, upstream } = await start(t);
    const agent = prepared(await agentOf(server, "one", "two", "three"));
    holdAnswer(upstream).release();
    await regenerate(agent, 2);
    assertShows(agent, [...exchange("one"), { user: "two" }, { assistant: "Half and half." }]);
    await say(agent, "four");
    assert.deepEqual(textsSent(upstream), ["one", "echo: one", "two", "Half and half.", "four"]);

    await regenerate(agent, 0);
    assertShows(agent, exchange("one"));
    await assertReloads(server, agent);
  });

  test(`posting ${posting}: regenerate after a failure keeps the finished steps, and pays only once`, async (t) => {
    const { server, upstream, payments } = await start(t, { MODEL_MAX_ATTEMPTS: 1 });
    const agent = prepared(agentFor(server));
    const said = await ask(agent, { text: "Paying.", tools: [PAY] }, { text: ["Pa", "id."], breakAfter: 1 });
    await agent.runAgent({ resume: resolving(agent, { approved: true }) });
    const finished = [said, { assistant: "Paying.", calls: [PAY] }, PAID];
    assertShows(agent, finished, "RUN_ERROR");

    await regenerate(agent, 0);
    assertShows(agent, [...finished, { assistant: "Paid." }]);
    assert.deepEqual([payments(), upstream.requests.length], [[PAY.input], 3]);
    await assertReloads(server, agent);
  });

  test(`posting ${posting}: a failed attempt takes back only itself`, async (t) => {
    const { server } = await start(t);
    const agent = prepared(await agentOf(server, "one"));
    const said = await ask(agent, { text: ["One ", "moment."], breakAfter: 1 });
    assertShows(agent, [...exchange("one"), said, { assistant: "One moment." }]);
  });

  test(`posting ${posting}: a stale tab goes on from what it shows, on a branch of its own`, async (t) => {
    const { server, upstream } = await start(t);
    const agent = prepared(await agentOf(server, "one", "two"));
    const stale = prepared(await loaded(server));
    await edit(agent, 2, "second");

    await say(stale, "stale");
    assert.deepEqual(textsSent(upstream), ["one", "echo: one", "two", "echo: two", "stale"]);
    await assertReloads(server, stale);
  });
}

test("a new message in the place of an old one starts a branch there", async (t) => {
  const { server, upstream } = await start(t);
  const agent = await agentOf(server, "one", "two");
  rewind(agent, 1);
  await say(agent, "second");
  assert.deepEqual(textsSent(upstream), ["one", "echo: one", "second"]);
  await assertReloads(server, agent);
});

test("without regenerate, a list that ends in a stored message starts no turn, and is filled up again", async (t) => {
  const { server, upstream } = await start(t);
  const agent = await agentOf(server, "one", "two");
  rewind(agent, 0);
  await agent.runAgent();
  assertShows(agent, [...exchange("one"), ...exchange("two")]);
  assert.equal(upstream.requests.length, 2);
});

test("several new messages in one run all reach the model, in a new thread and in an old one", async (t) => {
  const { server, upstream } = await start(t);
  const agent = agentFor(server);
  for (const [first, second] of [
    ["alpha", "beta"],
    ["gamma", "delta"],
  ]) {
    agent.addMessage({ id: first, role: "user", content: first });
    await say(agent, second);
    assert.match(textsSent(upstream).join(), new RegExp(`${first}\\W+${second}$`));
    await assertReloads(server, agent);
  }
  assert.equal(upstream.requests.length, 2);
});
