// There is always a way on, no notice outlives its cause, and each is in a user's words.
import { startServer } from "../support/harness.mjs";
import { AT_ONCE, cutOff, hurry, noticeNews } from "./support/faults.js";
import { expect, test } from "./support/fixtures.js";
import { deferred } from "./support/model.js";
import { startShop } from "./support/shop.js";
import { credentialField, JWT_SECRET, offer, signIn, tokenOf } from "./support/users.js";

test("Stop withdraws a message that is queued, and stops one whose answer hangs", async ({ start, page, chat }) => {
  const { server, model } = await start();
  const hanging = deferred();
  model.next().say("So far");
  await page.route("**/chat", (route) => route.fetch().then(hanging.resolve), { times: 1 });
  await chat.send("hangs");
  await hanging.promise;
  await expect.poll(() => model.requests.length).toBe(1);
  await chat.button("Stop").click();
  await expect(chat.answers).toContainText("Stopped.");
  await expect(chat.prompts).toHaveText(["hangs"]);

  const theirs = model.next().say("Theirs");
  await page.route("**/chat", async (route) => {
    await server.chat({ sessionId: chat.sessionId(), message: "ahead", background: true });
    await route.continue();
  }, { times: 1 });
  await chat.send("queued");
  await expect.poll(() => model.requests.length).toBe(2);
  await chat.button("Stop").click();
  await expect(chat.answers.last()).toHaveText("Theirs");
  theirs.say(", whole").end();
  await expect(chat.answers.last()).toHaveText("Theirs, whole");
  await expect(chat.prompts.last()).toContainText("queuedNot delivered");
  await chat.idle();
  expect(model.requests).toHaveLength(2);
});

test("notices that the server is away go when it is back", async ({ start, page, chat }) => {
  await page.clock.install();
  await start();
  await chat.ask("one");
  const reconnect = await cutOff(page);
  await chat.button("Good answer").click();
  await chat.button("Delete").click();
  await chat.button("Delete", page.getByRole("dialog")).click();
  await chat.send("two");
  const away = page.getByText("The server cannot be reached.");
  await hurry(page, () => expect(away).toHaveCount(3, AT_ONCE));

  reconnect();
  await hurry(page, () => expect(page.getByRole("alert").or(chat.reconnecting)).toHaveCount(0, AT_ONCE));
  await chat.button("Retry").click();
  await expect(chat.said).toHaveText(["one", "echo: one", "two", "echo: two"]);
});

test("the notice that no model is ready goes once one is", async ({ start, owner, page, chat }) => {
  const { server, restart } = await start();
  await server.stop();
  const bare = await startServer({ PORT: server.port });
  owner.after(() => bare.stop());
  await page.reload();
  await expect(page.getByRole("alert")).toContainText("No model is ready");
  await bare.stop();
  await restart();
  await expect(page.getByRole("alert")).toHaveCount(0);
  await chat.ask("hello");
});

test("a credential that a proxy refuses can be replaced or given up", async ({ start, page, chat }) => {
  await start({ env: { JWT_SECRET } });
  const long = tokenOf("ann");
  await signIn(page, long, { remember: true });
  let status = 502;
  await page.route("**/status", (route) =>
    route.request().headers().authorization === `Bearer ${long}` ? route.fulfill({ status }) : route.fallback(),
  );
  await page.reload();
  await expect(page.getByRole("alert")).toContainText("Trying to connect");
  await expect(chat.button("Sign out")).toBeVisible();
  status = 400;
  await expect(credentialField(page)).toBeVisible();
  await offer(page, long);
  await expect(page.getByRole("alert")).toContainText("too long");
  await signIn(page, tokenOf("ann"));
});

test("refusals and failures are in a user's words", async ({ start, owner, page, chat }) => {
  const { server, model } = await startShop({ start, owner }, { env: { JWT_SECRET } });
  const credential = tokenOf("ann");
  await signIn(page, credential);
  const expectPlain = async (words) => {
    await expect(page.getByRole("alert")).toContainText(words, { useInnerText: true });
    expect(await page.getByRole("alert").innerText()).not.toMatch(/[A-Z]+_[A-Z]+|[a-z][A-Z]|session|Retry-After/);
  };
  model.refuses(401, "Incorrect API key.");
  await chat.ask("one");
  await expectPlain("Whoever runs this service");
  await page.getByText("Details").click();
  await expect(page.getByRole("alert")).toContainText("Incorrect API key.", { useInnerText: true });

  model.next();
  await page.route("**/chat", async (route) => {
    const ahead = { sessionId: chat.sessionId(), message: "ahead", background: true };
    await server.chat(ahead, { authorization: `Bearer ${credential}` });
    await route.continue();
  }, { times: 1 });
  await chat.button("Regenerate").click();
  await expectPlain("Another answer was in progress.");
});

test("old rows of the sidebar stay true, and the open one is always listed", async ({ start, page, chat }) => {
  const { server } = await start();
  for (let n = 0; n < 34; n++) await server.chat({ message: `topic ${n}`, sessionId: `s${n}` });
  await page.goto(`${server.url}/?session=s0`);
  await expect(chat.links).toHaveCount(31);
  await expect(chat.links.last()).toHaveAttribute("aria-current", "page");

  await chat.button("Load more").press("Enter");
  await expect(chat.links.nth(30)).toBeFocused();
  await server.call("DELETE", "/sessions/s1");
  await server.call("PATCH", "/sessions/s2", { title: "renamed" });
  await noticeNews(page);
  const oldest = chat.links.filter({ hasText: /^(topic [0-3]|renamed)$/ });
  await expect(oldest).toHaveText(["topic 3", "renamed", "topic 0"]);
});

test("Back passes over deleted conversations and repeated new chats", async ({ start, page, chat }) => {
  const { server } = await start();
  const ids = [];
  for (const text of ["kept", "deleted elsewhere", "deleted here"]) {
    await chat.ask(text);
    ids.push(chat.sessionId());
    if (ids.length < 3) for (let n = 0; n < 3; n++) await chat.button("New chat").click();
  }
  await server.call("DELETE", `/sessions/${ids[1]}`);
  await chat.button("Delete", page.getByRole("listitem").filter({ hasText: "deleted here" })).click();
  await chat.button("Delete", page.getByRole("dialog")).click();
  await expect(chat.prompts).toHaveCount(0);
  await chat.ask("last");

  await page.goBack();
  await expect(chat.prompts).toHaveText("kept");
  await page.goForward();
  await expect(chat.prompts).toHaveText("last");
});

test("the focus is never dropped, and the sidebar is a few keys from the box", async ({ start, owner, page, chat }) => {
  const { model } = await startShop({ start, owner });
  const answer = model.next().say("One");
  await page.getByRole("button", { name: "What can you help" }).press("Enter");
  await expect(chat.box).toBeFocused();
  await chat.button("Stop").focus();
  answer.end();
  await chat.idle();
  await expect(chat.box).toBeFocused();

  model.calls(["pay", { item: "a" }], ["pay", { item: "b" }]);
  await chat.button("Regenerate").press("Enter");
  await expect(chat.box).toBeFocused();
  await chat.button("Refuse").first().press("Enter");
  await expect(chat.button("Undo")).toBeVisible();
  await expect(chat.call("pay").first().and(page.locator(":focus-within"))).toBeVisible();

  await chat.box.focus();
  const skip = page.getByRole("link", { name: "Skip to sidebar" });
  for (let n = 0; n < 5 && !(await skip.and(page.locator(":focus")).count()); n++) await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await expect(chat.button("New chat")).toBeFocused();
});

test.describe("on a phone", () => {
  test.use({ viewport: { width: 360, height: 640 }, isMobile: true, hasTouch: true });

  test("Rename and Delete are the size of a finger", async ({ start, chat }) => {
    await start();
    await chat.ask("one");
    await chat.button("Conversations").click();
    for (const name of ["Rename", "Delete"]) {
      const { width, height } = await chat.button(name).boundingBox();
      expect(Math.round(Math.min(width, height))).toBeGreaterThanOrEqual(44);
    }
  });
});
