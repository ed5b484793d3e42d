// What an answer cost, and what happens once the day's tokens are spent.
import { expect, test } from "./support/fixtures.js";
import { startShop } from "./support/shop.js";
import { JWT_SECRET, signIn, tokenOf } from "./support/users.js";

async function expectUsageBeforeAndAfterReload(page, chat, notes) {
  for (const visit of [() => chat.idle(), () => page.reload()]) {
    await visit();
    await expect(chat.button("Token usage")).toHaveCount(notes.length);
    await expect(chat.log).not.toContainText("tokens");
    for (const button of await chat.button("Token usage").all()) await button.click();
    await expect(chat.log.getByText("Input tokens")).toHaveText(notes);
  }
}

test("an answer's usage is shown on demand, with the cache's share", async ({ start, page, chat }) => {
  const { model } = await start();
  model.next().uses({ input: 1200, output: 30 }).say("One").end();
  await chat.ask("one");
  model.next().uses({ input: 1300, read: 1200, output: 10 }).end(["calculate", { expression: "1" }]);
  model.next().uses({ input: 1400, read: 1300, written: 90, output: 5 }).say("Two").end();
  await chat.ask("two");
  await expectUsageBeforeAndAfterReload(page, chat, [
    "Input tokens: 1,200. Output tokens: 30.",
    "Input tokens: 2,700, of which 2,500 read from the cache and 90 written to the cache. Output tokens: 15.",
  ]);
  await chat.button("Token usage").first().click();
  await expect(chat.answers.first()).not.toContainText("tokens");
});

test("an answer that paused or failed counts each of its model calls", async ({ start, owner, page, chat }) => {
  const { model } = await startShop({ start, owner });
  model.next().uses({ input: 100, output: 1 }).end(["pay", { item: "tea" }]);
  model.next().uses({ input: 200, output: 2 }).say("Paid").end();
  await chat.ask("pay");
  await chat.button("Approve").click();
  await expect(chat.answers).toContainText("Paid");
  await chat.idle();
  model.next().uses({ input: 400, output: 4 }).end(["calculate", { expression: "1" }]);
  model.refuses(401, "The key has expired.");
  await chat.ask("fail");
  const paid = "Input tokens: 300. Output tokens: 3.";
  await expectUsageBeforeAndAfterReload(page, chat, [paid, "Input tokens: 400. Output tokens: 4."]);

  await page.reload();
  model.next().uses({ input: 500, output: 5 }).say("At last").end();
  await chat.button("Retry").click();
  await expect(chat.answers.last()).toContainText("At last");
  await expectUsageBeforeAndAfterReload(page, chat, [paid, "Input tokens: 900. Output tokens: 9."]);
});

test("past the daily limit, the page says when it ends and keeps what was typed", async ({ start, page, chat }) => {
  const { model } = await start({ env: { USER_DAILY_TOKEN_LIMIT: 100, JWT_SECRET } });
  await signIn(page, tokenOf("ann"));
  model.next().uses({ input: 150, output: 1 }).say("Costly").end();
  await chat.ask("one");

  await chat.box.fill("A long question");
  await chat.button("Send").click();
  await expect(page.getByRole("alert")).toHaveText(/^Daily limit reached.* again from \w+ \d+:\d\d\s[AP]M\.\s*$/);
  await expect(chat.box).toHaveValue("A long question");
  await expect(chat.prompts).toHaveCount(1);
  await page.reload();
  await expect(chat.box).toHaveValue("A long question");

  await chat.edit(chat.prompts.first(), "An edit");
  await expect(page.getByRole("alert")).toContainText("Daily limit reached");
  await expect(page.getByLabel("New text")).toHaveValue("An edit");
  await expect(chat.box).toHaveValue("A long question");
  expect(model.requests).toHaveLength(1);
});
