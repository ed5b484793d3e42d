import { never } from "../support/services.mjs";
import { chatOn, expect, test } from "./support/fixtures.js";
import { lastSent, startShop } from "./support/shop.js";
import { expectSameAfterReload } from "./support/story.js";

test("an edit starts a version, and each version keeps what followed it", async ({ start, page, chat }) => {
  const { model } = await start();
  for (const text of ["one", "two", "three"]) await chat.ask(text);
  await chat.edit(chat.prompts.nth(1), "deux");
  await expect(chat.said).toHaveText(["one", "echo: one", "deux", "echo: deux"]);
  await expect(chat.versions("message")).toHaveText("2/2");
  expect(lastSent(model)).not.toMatch(/"two"|three/);
  await expectSameAfterReload(page);

  await chat.button("Previous version").press("Enter");
  await expect(chat.said).toHaveText(["one", "echo: one", "two", "echo: two", "three", "echo: three"]);
  await expect(chat.versions("message")).toHaveText("1/2");
  await expect(chat.button("Previous version")).toBeFocused();
  await expect(chat.button("Previous version")).toBeDisabled();
  await chat.ask("four");
  expect(lastSent(model)).toContain("three");
  expect(lastSent(model)).not.toContain("deux");
  await expectSameAfterReload(page);
});

test("the keyboard edits, and Escape leaves the message as it was", async ({ start, page, chat }) => {
  const { model } = await start();
  await chat.ask("one");
  await chat.button("Edit message").press("Enter");
  await page.keyboard.type(" more");
  await page.keyboard.press("Escape");
  await expect(chat.button("Edit message")).toBeFocused();
  expect(model.requests).toHaveLength(1);

  await page.keyboard.press("Enter");
  await page.keyboard.type(" again\n");
  await expect(chat.said).toHaveText(["one again", "echo: one again"]);
  await expect(chat.box).toBeFocused();
});

test("an edit that is blocked keeps its text, and the conversation as it was", async ({ start, owner, page, chat }) => {
  await startShop({ start, owner });
  await chat.ask("one");
  await chat.edit(chat.prompts, "forbidden words");
  await expect(chat.log.getByRole("note")).toContainText("Moderation");
  await expect(page.getByLabel("New text")).toHaveValue("forbidden words");
  await chat.button("Cancel").click();
  await expect(chat.said).toHaveText(["one", "echo: one"]);
  await expectSameAfterReload(page);
});

test("any answer is regenerated, and another tab follows each version", async ({ start, page, chat, context }) => {
  const { model } = await start();
  await chat.ask("one");
  await chat.ask("two");
  const tab = await context.newPage();
  await tab.goto(page.url());
  const other = chatOn(tab);
  for (const [at, text] of ["Second take", "Third take"].entries()) {
    model.says(text);
    await chat.button("Regenerate").first().click();
    await expect(chat.versions("answer")).toHaveText(`${at + 2}/${at + 2}`);
  }
  for (const each of [chat, other]) await expect(each.said).toHaveText(["one", "Third take"]);

  await chat.button("Previous version").click();
  await expect(chat.versions("answer")).toHaveText("2/3");
  await chat.button("Previous version").click();
  for (const each of [chat, other]) {
    await expect(each.said).toHaveText(["one", "echo: one", "two", "echo: two"]);
    await expect(each.versions("answer")).toHaveText("1/3");
  }
  await other.button("Next version").click();
  await expect(chat.said).toHaveText(["one", "Second take"]);
});

const FAILED_TAKES = {
  async fails({ model, chat }) {
    model.refuses(400, "The model is down.");
    await chat.button("Regenerate").click();
    await expect(chat.log.getByRole("alert")).toContainText("The model is down.");
  },
  async "is stopped at once"({ model, chat }) {
    model.next();
    await chat.button("Regenerate").click();
    await expect.poll(() => model.requests.length).toBe(2);
    await chat.button("Stop").click();
    await expect(chat.answers).toContainText("Stopped.");
  },
};

for (const [how, regenerate] of Object.entries(FAILED_TAKES)) {
  test(`when a regenerate ${how}, the earlier answer is a step away`, async ({ start, page, chat }) => {
    const { model } = await start();
    await chat.ask("one");
    await regenerate({ model, chat });
    await expect(chat.versions("answer")).toHaveText("2/2");
    await expectSameAfterReload(page);
    await chat.button("Previous version").click();
    await expect(chat.answers).toHaveText("echo: one");
    await expectSameAfterReload(page);
  });
}

test("the earlier answer is still a version once the chat has moved on from a failure", async ({ start, chat }) => {
  const { model } = await start();
  await chat.ask("one");
  await FAILED_TAKES.fails({ model, chat });
  await chat.ask("two");
  await chat.button("Previous version").click();
  await expect(chat.said).toHaveText(["one", "echo: one"]);
});

test("Retry after Stop answers in full, and the cut text is a version", async ({ start, page, chat }) => {
  const { model } = await start();
  model.next().say("So far");
  await chat.send("go");
  await expect(chat.answers).toHaveText("So far");
  await chat.button("Stop").click();
  model.says("In full");
  await chat.button("Retry").click();
  await expect(chat.said).toHaveText(["go", "In full"]);
  await expect(chat.answers).not.toContainText("Stopped");
  await chat.button("Previous version").click();
  await expect(chat.answers).toContainText("So far Stopped.");
  await expectSameAfterReload(page);
});

test("going back asks first past a write, not past a read or a refusal", async ({ start, owner, page, chat }) => {
  const { model, writes } = await startShop({ start, owner });
  const dialog = page.getByRole("dialog");
  model.calls(["order", { item: "tea" }]);
  await chat.ask("order");
  model.calls(["calculate", { expression: "1" }], ["order", { wrong: true }]);
  await chat.ask("read");
  await chat.button("Regenerate").last().click();
  await expect(chat.versions("answer")).toHaveText("2/2");

  await chat.edit(chat.prompts.first(), "order again");
  await expect(dialog).toContainText("order ran");
  await chat.button("Cancel", dialog).click();
  await expect(page.getByLabel("New text")).toHaveValue("order again");
  await chat.button("Cancel").click();
  await expect(chat.prompts).toHaveText(["order", "read"]);

  model.calls(["order", { item: "more tea" }]);
  await chat.button("Regenerate").first().click();
  await chat.button("Regenerate anyway").click();
  await expect(chat.call("order")).toContainText(["more teaDone"]);
  expect(writes()).toEqual(["tea", "more tea"]);
  await chat.button("Previous version").click();
  await expect(chat.call("order").first()).toContainText("orderteaDone");
});

test("going back past a call of unknown outcome asks first", async ({ start, owner, page, chat }) => {
  const { model } = await startShop({ start, owner }, { answer: never, env: { TOOL_TIMEOUT_MS: 200 } });
  model.calls(["order", { item: "tea" }]);
  await chat.ask("go");
  await page.reload();
  await chat.button("Regenerate").click();
  await expect(page.getByRole("dialog")).toContainText("It is not known whether order took effect");
});

test("an edit closes a waiting approval, which stays on its own version", async ({ start, owner, page, chat }) => {
  const { model, writes } = await startShop({ start, owner });
  model.calls(["pay", { item: "tea" }]);
  await chat.ask("pay");
  await chat.edit(chat.prompts, "do not");
  await expect(chat.said).toHaveText(["do not", "echo: do not"]);
  await chat.button("Previous version").click();
  await expect(chat.call("pay")).toContainText("Refused");
  await expectSameAfterReload(page);
  expect(writes()).toEqual([]);
});

test("a regenerate keeps the earlier pages that were loaded", async ({ start, page }) => {
  const { server, model } = await start();
  model.next().say("Cut").close("max_tokens");
  for (let n = 0; n < 102; n++) await server.chat({ sessionId: "long", message: `Question ${n}` });
  await page.goto(`${server.url}/?session=long`);
  await page.getByText("Show earlier messages").click();
  const prompts = page.locator(".prompt");
  await expect(prompts).toHaveCount(102);
  await page.locator(".answer").last().getByLabel("Regenerate").click();
  await expect(page.locator(".versions")).toHaveText("2/2");
  await expect(prompts).toHaveCount(102);
  await expect(page.locator(".answer").first()).toContainText("length limit");
});
