// What a user has typed stays until the server has it.
import { failOnce, noticeNews, sendUndelivered } from "./support/faults.js";
import { chatOn, expect, test } from "./support/fixtures.js";
import { deferred } from "./support/model.js";
import { credentialField, expire, JWT_SECRET, signIn, tokenOf } from "./support/users.js";

test("an undelivered message outlasts other messages, New chat and its tab", async ({ start, page, chat, context }) => {
  const { model } = await start();
  await sendUndelivered(page, chat, "the first");
  await page.reload();
  await expect(chat.prompts).toContainText(["the firstNot delivered"]);
  await chat.button("New chat").click();
  await expect(chat.prompts).toHaveCount(0);
  await chat.links.filter({ hasText: "the first" }).click();

  await sendUndelivered(page, chat, "the second");
  await sendUndelivered(page, chat, "the third");
  await chat.box.fill("arrives");
  await chat.box.press("Enter");
  await expect(chat.answers).toHaveText("echo: arrives");
  await chat.box.fill("a draft");

  const tab = await context.newPage();
  await tab.goto(page.url());
  await page.close();
  const { button, prompts, box, said, idle } = chatOn(tab);
  await button("Discard", prompts.last()).click();
  await expect(prompts).toHaveCount(3);
  await button("Put back in the box", prompts.last()).click();
  await expect(box).toHaveValue("the second\n\na draft");
  await expect(prompts).toHaveCount(2);
  await button("Retry").dblclick();
  await expect(said).toHaveText(["arrives", "echo: arrives", "the first", "echo: the first"]);
  await idle();
  expect(model.requests).toHaveLength(2);
});

test("a message that arrived unacknowledged is not offered again after a reload", async ({ start, page, chat }) => {
  const { model } = await start();
  const arrived = deferred();
  await page.route("**/chat", (route) => route.fetch().then(arrived.resolve), { times: 1 });
  await chat.send("hello");
  await arrived.promise;
  await page.reload();
  await expect(chat.said).toHaveText(["hello", "echo: hello"]);
  await expect(chat.log).not.toContainText("Not delivered");
  expect(model.requests).toHaveLength(1);
});

test("expiry costs no word, and types nothing into the token", async ({ start, page, chat, context }) => {
  await page.clock.install();
  await start({ env: { JWT_SECRET } });
  const credential = tokenOf("ann");
  await signIn(page, credential);
  await expect(chat.box).toBeFocused();
  await page.clock.pauseAt(Date.now() + 60_000);
  await expire(context, credential);
  await page.keyboard.type("too late\nin the mid");
  await expect(async () => {
    await page.clock.runFor(50);
    await expect(page.getByText("What you type is kept")).toBeVisible({ timeout: 200 });
  }).toPass({ intervals: [50] });
  await page.keyboard.type("dle");
  await page.clock.resume();
  await expect(credentialField(page)).toBeVisible();
  await page.keyboard.type("stray");
  await expect(credentialField(page)).toHaveValue("");
  expect(await page.evaluate(() => JSON.stringify(localStorage))).not.toMatch(/too late|middle/);

  await signIn(page, tokenOf("ann"));
  await expect(chat.box).toHaveValue("in the middle");
  await chat.button("Retry").click();
  await expect(chat.said).toHaveText(["too late", "echo: too late"]);
});

test("a message that is too large for the server or a proxy goes back in the box", async ({ start, page, chat }) => {
  await start();
  async function expectGivenBack(text) {
    // As a paste does. `fill` would type it line by line.
    await chat.box.evaluate((box, value) => Object.assign(box, { value }).dispatchEvent(new Event("input")), text);
    await page.keyboard.press("Enter");
    await expect(page.getByRole("alert")).toContainText("Shorten the text");
    expect((await chat.box.inputValue()) === text).toBe(true);
  }
  await failOnce(page, "**/chat", 413);
  await expectGivenBack("too much for the proxy");
  await page.reload();
  await expect(chat.box).toHaveValue("too much for the proxy");
  await expectGivenBack(`${"€".repeat(50)}\n`.repeat(7000).trim());
});

test("a draft typed while the first message is pending stays with its chat", async ({ start, page, chat }) => {
  await start();
  const held = deferred();
  await page.route("**/chat", held.resolve, { times: 1 });
  await chat.send("first");
  await chat.box.fill("for this chat");
  await chat.button("New chat").click();
  await expect(chat.box).toHaveValue("");
  await (await held.promise).continue();
  await chat.links.click();
  await expect(chat.said).toHaveText(["first", "echo: first"]);
  await expect(chat.box).toHaveValue("for this chat");
});

test("a title and an edit outlast a failure and a reload", async ({ start, page, chat }) => {
  await start();
  await chat.ask("first");
  const title = page.getByRole("textbox", { name: "Title" });
  await chat.button("Rename").click();
  await title.fill("A better name");
  await failOnce(page, "**/sessions/*");
  await title.press("Enter");
  await expect(page.getByRole("alert")).toContainText("turned away");
  await page.reload();
  await expect(title).toHaveValue("A better name");
  await title.press("Enter");
  await expect(chat.links).toHaveText("A better name");

  await failOnce(page, "**/chat");
  await chat.edit(chat.prompts, "second");
  await expect(page.getByRole("alert")).toContainText("did not go through");
  await page.reload();
  await chat.button("Save and send").click();
  await expect(chat.said).toHaveText(["second", "echo: second"]);
  await chat.button("Previous version").click();
  await expect(chat.said).toHaveText(["first", "echo: first"]);
  await expect(chat.box).toHaveValue("");
});

test("text whose message or conversation goes elsewhere moves to the box", async ({ start, page, chat }) => {
  const { server } = await start();
  await chat.ask("first");
  const sessionId = chat.sessionId();
  await chat.button("Edit message").click();
  await page.getByLabel("New text").fill("my edit");
  const [{ trackingId }] = (await server.get(`/sessions/${sessionId}`)).body.messages;
  await server.chat({ sessionId, message: "their edit", fromMessage: trackingId });
  await expect(chat.box).toHaveValue("my edit");

  await sendUndelivered(page, chat, "undelivered");
  await chat.box.fill("a draft");
  await server.call("DELETE", `/sessions/${sessionId}`);
  await noticeNews(page);
  await chat.button("Start over").click();
  await expect(page.getByRole("heading", { name: "How can I help?" })).toBeVisible();
  await expect(chat.box).toHaveValue("undelivered\n\na draft");
  await expect(chat.links).toHaveCount(0);
});

test("dictation keeps what is typed while it listens", async ({ start, page, chat }) => {
  await page.addInitScript(() => {
    window.SpeechRecognition = class {
      start = () => (window.recognition = this);
      stop = () => this.onend();
    };
  });
  await start();
  const hear = (transcript) =>
    page.evaluate((best) => window.recognition.onresult({ results: [[best]] }), { transcript });
  await chat.button("Voice input").click();
  await chat.box.fill("Typed.");
  await hear("by");
  await chat.box.fill("Typed. by (more)");
  await hear("buy tee");
  await expect(chat.box).toHaveValue("Typed. buy tee (more)");
  await chat.box.fill("Typed. buy tea");
  await hear("buy tee today");
  await expect(chat.box).toHaveValue("Typed. buy tea today");
});
