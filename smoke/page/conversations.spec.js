import { startServer } from "../support/harness.mjs";
import { expect, showing, test } from "./support/fixtures.js";
import { JWT_SECRET, tokenOf } from "./support/users.js";

test("an example question starts a conversation, which gets its own URL", async ({ start, page, chat }) => {
  await start({ env: { BUILTIN_TOOLS: "calculate" } });
  const examples = page.getByRole("group", { name: "Example questions" }).getByRole("button");
  await expect(examples).toHaveCount(4);
  await expect(examples.filter({ hasText: "weather" })).toHaveCount(0);
  await examples.first().click();
  await expect(chat.answers).toHaveText("echo: What can you help me with?");
  await expect(page).toHaveURL(/\?session=\w+$/);
  await expect(page).toHaveTitle("What can you help me with? · Rejoin");
});

test("the sidebar and the back button restore conversations, each with its draft", async ({ start, page, chat }) => {
  await start();
  await chat.ask("first");
  await chat.box.fill("half a thought");
  await chat.button("New chat").click();
  await expect(chat.prompts).toHaveCount(0);
  await chat.ask("second");
  await expect(chat.links).toHaveText(["second", "first"]);

  await chat.links.last().click();
  await expect(chat.answers).toHaveText("echo: first");
  await expect(chat.box).toHaveValue("half a thought");
  await page.goBack();
  await expect(chat.answers).toHaveText("echo: second");
  await expect(chat.box).toHaveValue("");
});

test("Enter renames a conversation and Escape leaves it", async ({ start, page, chat }) => {
  await start();
  await chat.ask("first");
  for (const [title, key] of [
    ["Plans", "Enter"],
    ["Not this", "Escape"],
  ]) {
    await chat.button("Rename").click();
    await page.getByRole("textbox", { name: "Title" }).fill(title);
    await page.keyboard.press(key);
    await expect(chat.links).toHaveText(["Plans"]);
    await expect(chat.links).toBeFocused();
  }
  await page.reload();
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("Plans");
});

test("deleting asks first, and the old URL then says that it is gone", async ({ start, page, chat }) => {
  const { server } = await start();
  await chat.ask("first");
  const [url, id] = [page.url(), chat.sessionId()];
  await chat.button("Delete").click();
  await chat.button("Cancel").click();
  expect((await server.get(`/sessions/${id}`)).status).toBe(200);

  await chat.button("Delete").click();
  await chat.button("Delete", page.getByRole("dialog")).click();
  await expect(chat.links).toHaveCount(0);
  await expect(chat.prompts).toHaveCount(0);
  await page.goto(url);
  await expect(page.getByRole("alert")).toContainText("Conversation not found");
  await chat.button("Start over").click();
  await chat.ask("again");
  expect(chat.sessionId()).not.toBe(id);
});

test("the sidebar pages, and keeps its pages when an old conversation moves up", async ({ start, page, chat }) => {
  const { server } = await start();
  for (let n = 0; n < 35; n++) await server.chat({ message: `topic ${n}`, sessionId: `a/b ?#${n}` });
  await page.reload();
  await expect(chat.links).toHaveCount(30);
  await chat.button("Load more").click();
  await expect(chat.links).toHaveCount(35);
  await expect(chat.button("Load more")).toBeHidden();

  await chat.links.last().click();
  await chat.ask("more");
  await expect(chat.answers).toHaveText(["echo: topic 0", "echo: more"]);
  await expect(chat.links.first()).toHaveText("topic 0");
  await expect(chat.links).toHaveCount(35);
});

test("with no working model, the page says what to set", async ({ owner, page }) => {
  const server = await startServer({});
  owner.after(() => server.stop());
  await page.goto(server.url);
  const { problem } = (await server.get("/status")).body.model;
  expect(problem).toMatch(/[A-Z]+_[A-Z_]+/);
  await expect(page.getByRole("alert")).toContainText(problem);
});

test("everything works under BASE_PATH, with or without the last slash", async ({ start, page, chat }) => {
  const { server, model } = await start({
    env: { BASE_PATH: "/ai/chat", COMPONENTS_DIR: "parts" },
    files: { "parts/hello.js": 'import { html } from "../assets/kit.js"; export default () => html`<p>Hello</p>`;' },
    tools: showing("hello"),
    path: "/ai/chat",
  });
  const paths = [];
  page.on("request", (request) => paths.push(new URL(request.url()).pathname));
  model.calls(["show_hello"]);
  await chat.ask("hi");
  await page.reload();
  await expect(chat.component("hello")).toHaveText("Hello");
  await expect(page).toHaveURL(`${server.url}/ai/chat/?session=${chat.sessionId()}`);
  expect(paths.filter((path) => !path.startsWith("/ai/chat/"))).toEqual([]);
});

test("a credential is asked for, refused if wrong, and forgotten on request", async ({ start, page, chat }) => {
  const key = "a-key-for-the-page-tests-0123456789";
  await start({ env: { API_KEYS: key } });
  const field = page.getByLabel("API key or token");
  await field.fill("wrong");
  await chat.button("Sign in").click();
  await expect(page.getByRole("alert")).toContainText("refused");

  await field.fill(key);
  await field.press("Enter");
  await chat.ask("hello");
  await page.reload();
  await expect(chat.answers).toHaveText("echo: hello");
  expect(await page.evaluate(() => JSON.stringify(localStorage))).not.toContain(key);

  await chat.button("Sign out").click();
  await expect(field).toBeVisible();
  expect(await page.evaluate(() => JSON.stringify(sessionStorage))).not.toContain(key);
});

test("a user sees their own chats, and cannot approve for the back end", async ({ start, page, chat, context }) => {
  const backend = "a-key-for-the-page-tests-0123456789";
  const env = { JWT_SECRET, API_KEYS: backend, BACKEND_APPROVAL_TOOLS: "calculate" };
  const { server, model } = await start({ env });
  await server.chat({ message: "theirs" }, { authorization: `Bearer ${tokenOf("user-2")}` });
  await page.getByLabel("API key or token").fill(tokenOf("user-1"));
  await page.getByLabel("Remember on this device").check();
  await chat.button("Sign in").click();

  model.calls(["calculate", { expression: "6*7" }]);
  await chat.ask("mine");
  await expect(chat.links).toHaveText(["mine"]);
  await expect(chat.call("calculate")).toContainText("Only the service behind this chat can approve");
  await expect(chat.button("Approve")).toHaveCount(0);

  const headers = { authorization: `Bearer ${backend}` };
  const [{ id }] = (await server.get(`/sessions/${chat.sessionId()}`, headers)).body.interrupts;
  await server.chat({ sessionId: chat.sessionId(), responses: [{ interruptId: id, approve: true }] }, headers);
  await expect(chat.answers).toContainText("42");

  const second = await context.newPage();
  await second.goto(page.url());
  await expect(second.getByRole("log")).toContainText("42");
});
