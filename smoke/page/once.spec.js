// Nothing that a user does once happens twice, and the record of a write stays.
import { never } from "../support/services.mjs";
import { chatOn, expect, test } from "./support/fixtures.js";
import { deferred } from "./support/model.js";
import { startShop } from "./support/shop.js";
import { expectSameAfterReload } from "./support/story.js";

/** A double click whose second half comes once the page has answered the first, as a slower hand's does. */
async function slowDoubleClick(page, button, between) {
  await button.hover();
  const click = async (clickCount) => (await page.mouse.down({ clickCount }), page.mouse.up({ clickCount }));
  await click(1);
  await between();
  await click(2);
}

/** The paths of the writes that the page sends from now on. */
function postsOf(page) {
  const paths = [];
  page.on("request", (request) => request.method() === "POST" && paths.push(new URL(request.url()).pathname));
  return paths;
}

async function showForms(chat, model, ...items) {
  model.calls(...items.map((item) => ["show_form", { item }]));
  await chat.ask("go");
  return items.map((_, at) => chat.component("form").nth(at));
}

test("Retry goes on after an approved write, and does not repeat it", async ({ start, owner, page, chat }) => {
  const { model, writes } = await startShop({ start, owner });
  model.calls(["pay", { item: "tea" }]);
  model.refuses(400, "The model is down.");
  await chat.ask("go");
  await chat.button("Approve").click();
  await expect(page.getByRole("alert")).toContainText("The model is down.");
  await expectSameAfterReload(page);

  model.says("Paid.");
  await chat.button("Retry").dblclick();
  await expect(chat.said).toHaveText(["go", "Paid."]);
  await expect(chat.call("pay")).toContainText("Done");
  await expect(chat.log).not.toContainText("failed");
  await expectSameAfterReload(page);
  expect(writes()).toEqual(["tea"]);
});

test("a Retry that has to start over asks before it passes a write", async ({ start, owner, page, chat }) => {
  const { model, writes } = await startShop({ start, owner });
  model.calls(["order", { item: "tea" }]);
  model.next().end();
  await chat.ask("go");
  await chat.button("Retry").click();
  await expect(page.getByRole("dialog")).toContainText("order ran");
  await chat.button("Cancel").click();
  await expect(chat.call("order")).toContainText("Done");
  expect([writes(), model.requests.length]).toEqual([["tea"], 2]);
});

test("a Retry that another client got to first starts nothing", async ({ start, page, chat }) => {
  const { server, model } = await start();
  model.refuses(400, "The model is down.");
  await chat.ask("go");
  await page.route("**/chat", async (route) => {
    await server.chat({ sessionId: chat.sessionId(), retry: true });
    await route.continue();
  });
  await chat.button("Retry").click();
  await expect(chat.answers).toHaveText("echo: go");
  await chat.idle();
  expect(model.requests).toHaveLength(2);
});

test("each form keeps its own submission, through a reload", async ({ start, owner, page, chat }) => {
  const { model, writes } = await startShop({ start, owner });
  const [unused, ...used] = await showForms(chat, model, "a", "b", "c");
  for (const [at, form] of used.entries()) {
    await form.getByLabel("Item").fill(`typed ${at}`);
    await chat.button("Submit", form).click();
    await expect(form.getByRole("status")).toContainText("Submitted");
  }
  await expectSameAfterReload(page);
  await expect(used[1].getByLabel("Item")).toHaveValue("typed 1");
  await expect(chat.button("Submit", unused)).toBeEnabled();
  await expect(chat.button("Submit")).toHaveCount(1);
  expect(writes()).toEqual(["typed 0", "typed 1"]);
});

test("a form stays submitted when its call is on another version", async ({ start, owner, page, chat }) => {
  const { model } = await startShop({ start, owner });
  const [form] = await showForms(chat, model, "tea");
  await chat.ask("later");
  await chat.button("Submit").click();
  await expect(form).toContainText("Submitted");
  await chat.edit(chat.prompts.last(), "otherwise");
  await chat.button("Send anyway").click();
  await expect(chat.versions("message")).toHaveText("2/2");
  await expect(chat.call("order")).toHaveCount(0);
  await expect(form).toContainText("Submitted");
  await expectSameAfterReload(page);
});

test("a form whose call times out is not offered again", async ({ start, owner, page, chat }) => {
  const { model, writes } = await startShop({ start, owner }, { answer: never, env: { TOOL_TIMEOUT_MS: 500 } });
  const [form] = await showForms(chat, model, "tea");
  await chat.button("Submit").click();
  await expect(form.getByRole("status")).toContainText("Outcome unknown");
  await expectSameAfterReload(page);
  await expect(chat.button("Submit")).toHaveCount(0);
  expect(writes()).toEqual(["tea"]);
});

test("a form that is reloaded in mid-submission waits for the result", async ({ start, owner, page, chat }) => {
  const slow = deferred();
  const { model, writes } = await startShop({ start, owner }, { answer: () => slow.promise });
  const [form] = await showForms(chat, model, "tea");
  await chat.button("Submit").click();
  await expect.poll(writes).toEqual(["tea"]);
  await page.reload();
  await expect(chat.button("Submit")).toBeDisabled();
  slow.resolve({ ok: true });
  await expect(form.getByRole("status")).toContainText("Submitted");
  expect(writes()).toEqual(["tea"]);
});

test("a form whose answer is lost is submitted once", async ({ start, owner, page, chat }) => {
  const { model, writes } = await startShop({ start, owner });
  const [form] = await showForms(chat, model, "tea");
  await page.route("**/mcp/tools/call", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await chat.button("Submit").click();
  await expect(form.getByRole("status")).toContainText("Submitted");
  expect(writes()).toEqual(["tea"]);
});

test("of two tabs that submit a form, the first one counts", async ({ start, owner, page, chat, context }) => {
  const { model, writes } = await startShop({ start, owner });
  const [form] = await showForms(chat, model, "tea");
  const tab = await context.newPage();
  await tab.goto(page.url());
  // A form that is drawn later starts with what the other tab has typed.
  await expect(tab.getByLabel("Item")).toHaveValue("tea");
  const held = deferred();
  await page.route("**/mcp/tools/call", held.resolve);
  await form.getByLabel("Item").fill("too late");
  await chat.button("Submit").click();
  const late = await held.promise;

  await chatOn(tab).button("Submit").click();
  await expect(chatOn(tab).component("form")).toContainText("Submitted");
  await late.continue();
  expect((await late.request().response()).status()).toBe(409);
  await expect(form.getByLabel("Item")).toHaveValue("tea");
  await expect(page.getByRole("alert")).toHaveCount(0);
  expect(writes()).toEqual(["tea"]);
});

test("a double click on Send does not stop, and one on Stop does not send", async ({ start, page, chat }) => {
  const { model } = await start();
  const posts = postsOf(page);
  const answer = model.next().say("One ");
  await chat.box.fill("go");
  await slowDoubleClick(page, chat.button("Send"), () => expect(chat.answers).toHaveText("One"));
  answer.say("two");
  await expect(chat.answers).toHaveText("One two");
  expect(posts).toEqual(["/chat"]);

  await chat.box.fill("a draft");
  await slowDoubleClick(page, chat.button("Stop"), () => expect(chat.button("Send")).toBeEnabled());
  await expect(chat.box).toHaveValue("a draft");
  await expect(chat.prompts).toHaveText(["go"]);
});

test("a double click on an example, Approve or Regenerate is one action", async ({ start, owner, page, chat }) => {
  const { model, writes } = await startShop({ start, owner });
  const posts = postsOf(page);
  model.calls(["pay", { item: "a" }], ["pay", { item: "b" }]);
  await page.getByRole("button", { name: "What can you help" }).dblclick();
  await slowDoubleClick(page, chat.button("Refuse").first(), () => expect(chat.button("Undo")).toBeVisible());
  await expect(chat.button("Approve")).toHaveCount(1);
  await chat.button("Approve").dblclick();
  await expect(chat.call("pay")).toContainText(["Refused", "Done"]);

  await chat.ask("next");
  await chat.button("Regenerate").last().dblclick();
  await expect(chat.versions("answer")).toHaveText("2/2");
  await expect(page.getByRole("alert")).toHaveCount(0);
  expect([writes(), posts.length]).toEqual([["b"], 4]);
});
