import { expect, test } from "./support/fixtures.js";
import { lastSent, startShop } from "./support/shop.js";
import { expectSameAfterReload } from "./support/story.js";

test("the page says that it cannot run a client's tool, also after a reload", async ({ start, owner, page, chat }) => {
  const { model } = await startShop({ start, owner });
  const answer = model.next().say("Looking.");
  await chat.send("go");
  await expect(chat.answers).toHaveText("Looking.");
  await page.reload();
  model.says("I cannot tell.");
  answer.end(["locate"]);
  await expect(chat.said).toHaveText(["go", "Looking.", "I cannot tell."]);
  expect(lastSent(model)).toContain("page cannot run");
  await expectSameAfterReload(page);
});

test("a client's tool is answered together with an approval", async ({ start, owner, chat }) => {
  const { model, writes } = await startShop({ start, owner });
  model.calls(["locate"], ["pay", { item: "tea" }]);
  model.says("Paid.");
  await chat.ask("go");
  await expect(chat.call("locate")).toContainText("This page cannot run it.");
  await chat.button("Approve").click();
  await expect(chat.said).toHaveText(["go", "Paid."]);
  expect(lastSent(model)).toContain("page cannot run");
  expect(writes()).toEqual(["tea"]);
});

test("another client's tool is only shown as waiting", async ({ start, owner, page, chat }) => {
  const { server, model } = await startShop({ start, owner });
  await chat.ask("mine");
  const sessionId = chat.sessionId();
  model.calls(["locate"]);
  const [{ id }] = (await server.chat({ sessionId, message: "theirs" })).body.interrupts;
  await expect(chat.call("locate")).toContainText(/Waiting.*The app that started this answer/);
  await expectSameAfterReload(page);

  model.says("In Lisbon.");
  const { body } = await server.chat({ sessionId, responses: [{ interruptId: id, output: "Lisbon" }] });
  expect(body.reply).toBe("In Lisbon.");
  await expect(chat.call("locate")).toContainText("Done");
});

test("a model that keeps asking for a client's tool is not answered for ever", async ({ start, owner, chat }) => {
  const { model } = await startShop({ start, owner });
  for (let n = 0; n < 10; n++) model.calls(["locate"]);
  await chat.send("go");
  await expect(chat.call("locate").nth(5)).toContainText("Waiting");
  await chat.idle();
  expect(model.requests).toHaveLength(6);
});
