// What the page drew live is what it draws after a reload, when the events have long gone.
import { never } from "../support/services.mjs";
import { expect, test } from "./support/fixtures.js";
import { startShop } from "./support/shop.js";
import { expectSameAfterReload } from "./support/story.js";

async function expectSameWithoutEvents(server, page, chat) {
  const status = async () => (await server.get(`/chat/stream?sessionId=${chat.sessionId()}&lastEventId=1`)).status;
  await chat.idle();
  await expect.poll(status).toBe(410);
  await expectSameAfterReload(page);
}

const env = { EVENT_RETENTION_MS: 1 };

test("an answer that was stopped or cut off keeps its mark", async ({ start, page, chat }) => {
  const { server, model } = await start({ env });
  for (const begin of [(answer) => answer.say("So far"), (answer) => answer.think("Hmm")]) {
    begin(model.next());
    await chat.send("go");
    await expect(chat.answers.last()).toHaveText(/^(So far|Reasoning)\s*$/);
    await chat.button("Stop").click();
    await chat.idle();
  }
  model.next().say("Once upon").close("max_tokens");
  await chat.ask("more");
  await expect(chat.answers).toContainText(["So far Stopped.", "ReasoningStopped.", "length limit"]);
  await expectSameWithoutEvents(server, page, chat);
});

test("a call keeps its outcome, its time and its notice", async ({ start, owner, page, chat }) => {
  const limits = { ...env, TOOL_TIMEOUT_MS: 200, RATE_LIMIT_MAX_TOOL_CALLS: 2 };
  const { server, model } = await startShop({ start, owner }, { answer: never, env: limits });
  const sum = ["calculate", { expression: "1" }];
  model.calls(["order", { item: "tea" }], sum, sum, ["pay", { item: "tea" }]);
  await chat.ask("go");
  await expectSameAfterReload(page);
  await chat.button("Refuse").click();
  const calls = chat.log.getByRole("group", { name: "Tool call" });
  await expect(calls).toContainText(["Outcome unknown", /Done · .*ms/, "Refused", "Refused"]);
  await expect(chat.log.getByRole("note")).toContainText("Rate limit");
  await expectSameWithoutEvents(server, page, chat);
});

test("a moderated message leaves its notice, first in a chat or later", async ({ start, owner, page, chat }) => {
  const { server } = await startShop({ start, owner }, { env });
  await chat.sendBlocked("forbidden at first");
  await expectSameAfterReload(page);
  await chat.ask("allowed");
  await chat.sendBlocked("forbidden again");
  await expect(chat.log.getByRole("article")).toContainText(["Moderation", "allowed", "echo: allowed", "Moderation"]);
  await expect(chat.log).not.toContainText("forbidden");
  await expectSameWithoutEvents(server, page, chat);
});

test("a failure and an empty reply keep their reason, and Retry", async ({ start, page, chat }) => {
  const { server, model } = await start({ env });
  model.refuses(400, "The model is down.");
  await chat.ask("one");
  await expectSameWithoutEvents(server, page, chat);
  await expect(chat.button("Retry", page.getByRole("alert"))).toBeVisible();

  model.next().end();
  await chat.ask("two");
  await expect(chat.answers).toContainText(["The model is down.", "The model gave no answer."]);
  await expectSameWithoutEvents(server, page, chat);
  model.says("At last");
  await chat.button("Retry").click();
  await expect(chat.answers.last()).toHaveText("At last");
});

test("the answer to one of several approvals is kept", async ({ start, owner, page, chat }) => {
  const { model, writes } = await startShop({ start, owner });
  model.calls(["pay", { item: "a" }], ["pay", { item: "b" }]);
  await chat.ask("go");
  await chat.button("Edit").first().click();
  await page.getByLabel("Item").fill("edited");
  await chat.button("Approve").first().click();
  await expect(chat.call("pay").first()).toContainText("Approved.");
  await expectSameAfterReload(page);
  await chat.button("Refuse").click();
  await expect(chat.call("pay")).toContainText(["editedDone", "Refused"]);
  await expectSameAfterReload(page);
  expect(writes()).toEqual(["edited"]);
});

test("a form that failed keeps its reason and its values, and stays open", async ({ start, owner, page, chat }) => {
  const { model } = await startShop({ start, owner }, { env: { RATE_LIMIT_MAX_TOOL_CALLS: 1 } });
  model.calls(["show_form", { item: "tea" }]);
  await chat.ask("go");
  await page.getByLabel("Item").fill("coffee");
  await chat.button("Submit").click();
  await expect(chat.component("form").getByRole("alert")).toContainText("That did not work");
  await expectSameAfterReload(page);
  await expect(page.getByLabel("Item")).toHaveValue("coffee");
  await expect(chat.button("Submit")).toBeEnabled();
});

test("a session with no record of its turns still offers Retry", async ({ start, page, chat }) => {
  const { model } = await start();
  model.refuses(400, "The model is down.");
  await chat.ask("go");
  await page.route("**/sessions/*", async (route) => {
    const { turns: _turns, ...session } = await (await route.fetch()).json();
    for (const message of session.messages) delete message.metadata?.turnId;
    await route.fulfill({ json: session });
  });
  await page.reload();
  await expect(chat.answers).toContainText("left without an answer");
  await chat.button("Retry").click();
  await expect(chat.answers).toHaveText("echo: go");
  await page.unrouteAll({ behavior: "ignoreErrors" });
});
