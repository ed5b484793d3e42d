import { rmSync } from "node:fs";
import { join } from "node:path";
import { until } from "../support/harness.mjs";
import { startApi } from "../support/services.mjs";
import { expectAccessible } from "./support/axe.js";
import { chatOn, choose, expect, test } from "./support/fixtures.js";

const SUPPORT = { title: "Support", description: "Finds orders.", examples: ["Where is my order?"], tools: [] };
const BILLING = { title: "Billing", description: "Explains invoices.", examples: ["What do I owe?", "Refund me."] };
const HIDDEN = { roles: ["staff"] };

/** Each agent's prompt is its name, so the model's requests say who was asked. */
async function startAgents(start, agents, { env, tools } = {}) {
  const file = ([name, fields]) => [`agents/${name}.md`, `---\n${JSON.stringify(fields)}\n---\n${name}`];
  const files = Object.fromEntries(Object.entries(agents).map(file));
  const { server, model } = await start({ files, tools, env: { AGENTS_DIR: "agents", ...env } });
  const lists = async (name) => (await server.get("/agents")).body.agents.some((agent) => agent.name === name);
  return {
    server,
    model,
    asked: () => model.requests.map(({ system }) => system),
    async remove(name) {
      rmSync(join(server.cwd, `agents/${name}.md`));
      await until(async () => !(await lists(name)), `${name} to be gone`);
    },
  };
}

const radio = (page, name) => page.getByRole("radio", { name, exact: true });
const picker = (page) => page.getByRole("combobox", { name: "Agent" });

test("the first screen shows each agent, and an example goes to its own", async ({ start, page, chat }) => {
  const { asked } = await startAgents(start, { billing: BILLING, default: SUPPORT, secret: HIDDEN });
  await expect(page.getByRole("radio")).toHaveCount(2);
  await expect(radio(page, "Support")).toBeChecked();
  await expect(radio(page, "Billing")).toHaveAccessibleDescription("Explains invoices.");
  await expect(chat.button("Where is my order?")).toBeVisible();

  await chat.button("What do I owe?").click();

  await expect(chat.said).toHaveText(["What do I owe?", "echo: What do I owe?"]);
  await expect(picker(page)).toHaveValue("billing");
  expect(asked()).toEqual(["billing"]);
});

test("the list under the box takes a choice that is made before any typing", async ({ start, page, chat }) => {
  const { asked } = await startAgents(start, { billing: BILLING, default: SUPPORT });
  await choose(picker(page), "billing");
  await expect(radio(page, "Billing")).toBeChecked();
  await chat.ask("one");
  expect(asked()).toEqual(["billing"]);
});

test("a choice outlasts a reload, and each conversation keeps its agent", async ({ start, page, context, chat }) => {
  const { asked } = await startAgents(start, { billing: BILLING, default: SUPPORT });
  await radio(page, "Billing").check();
  await page.reload();
  await expect(radio(page, "Billing")).toBeChecked();
  await chat.ask("one");
  const first = page.url();
  await chat.button("New chat").click();
  await radio(page, "Support").check();
  await chat.ask("two");

  await chat.links.filter({ hasText: "one" }).click();
  await expect(picker(page)).toHaveValue("billing");
  const other = await context.newPage();
  await other.goto(first);
  await expect(picker(other)).toHaveValue("billing");
  await chatOn(other).ask("three");
  expect(asked()).toEqual(["billing", "default", "billing"]);
});

test("a switch applies to a message or a regenerate, and one made elsewhere shows", async ({ start, page, chat }) => {
  const { server, asked } = await startAgents(start, { billing: BILLING, default: SUPPORT });
  await chat.ask("one");
  await choose(picker(page), "billing");
  await page.reload();
  await expect(picker(page)).toHaveValue("billing");
  await chat.ask("two");

  await server.chat({ sessionId: chat.sessionId(), agent: "default", message: "three" });
  await expect(picker(page)).toHaveValue("default");
  await expect(chat.said.last()).toHaveText("echo: three");
  await chat.idle();
  await choose(picker(page), "billing");
  await chat.button("Regenerate").last().click();
  await expect.poll(asked).toEqual(["default", "billing", "default", "billing"]);
});

test("a single agent shows its description and examples, with no picker", async ({ start, page, chat }) => {
  const { asked } = await startAgents(start, { billing: BILLING, default: HIDDEN });
  await expect(page.getByRole("heading", { name: "Billing" })).toBeVisible();
  await expect(page.getByText("Explains invoices.")).toBeVisible();
  await expect(page.getByRole("group", { name: "Example questions" }).getByRole("button")).toHaveText(BILLING.examples);
  await expect(page.getByRole("radio").or(picker(page))).toHaveCount(0);

  await chat.ask("I have no default.");
  expect(asked()).toEqual(["billing"]);
});

test("a caller with no agent is told so, and keeps what they type", async ({ start, page, chat }) => {
  await startAgents(start, { default: HIDDEN });
  await expect(page.getByText("No agent is available to you.")).toBeVisible();
  await chat.box.fill("Anyone?");
  await chat.box.press("Enter");
  await expect(page.getByRole("alert")).toContainText("No agent is available to you.");
  await expect(chat.box).toHaveValue("Anyone?");
});

for (const earlier of [[], ["one"]]) {
  test(`an agent that goes after ${earlier.length} messages costs no text`, async ({ start, page, chat }) => {
    const { asked, remove } = await startAgents(start, { billing: BILLING, default: HIDDEN, support: SUPPORT });
    await radio(page, "Billing").check();
    for (const message of earlier) await chat.ask(message);
    await remove("billing");

    await chat.box.fill("A long question");
    await chat.box.press("Enter");

    await expect(page.getByRole("alert")).toContainText("“Billing” is no longer available to you.");
    await expect(chat.box).toHaveValue("A long question");
    await expect(chat.prompts).toHaveCount(earlier.length);
    await expectAccessible(page);
    await chat.button("Use Support").click();
    await expect(page.getByRole("alert")).toHaveCount(0);
    await page.keyboard.press("Enter");
    await expect(chat.said.last()).toHaveText("echo: A long question");
    expect(asked()).toEqual([...earlier.map(() => "billing"), "support"]);
  });
}

test("an approval whose agent has gone says so, and another agent goes on", async ({ start, page, chat }) => {
  const env = { APPROVAL_REQUIRED_TOOLS: "calculate" };
  const { model, asked, remove } = await startAgents(start, { billing: BILLING, default: SUPPORT }, { env });
  model.calls(["calculate", { expression: "1" }]);
  await chat.button("Refund me.").click();
  await expect(chat.button("Approve")).toBeVisible();
  await remove("billing");

  await chat.button("Approve").click();

  await expect(page.getByRole("alert")).toContainText("This answer cannot go on");
  await chat.button("Use Support").click();
  await chat.ask("And now?");
  expect(asked()).toEqual(["billing", "default"]);
});

test("a form and an approval's editor get the schemas of the session's agent", async ({ start, owner, page, chat }) => {
  const inputSchema = { type: "object", properties: { amount: { type: "integer" } } };
  const tools = {
    httpTools: { pay: { description: "Pay.", method: "POST", url: (await startApi(owner)).url, inputSchema } },
    componentTools: { show_form: { description: "Show a form.", component: "form", submitTo: "pay" } },
  };
  const options = { tools, env: { APPROVAL_REQUIRED_TOOLS: "pay" } };
  const { model } = await startAgents(start, { billing: BILLING, default: SUPPORT }, options);
  model.calls(["show_form", { amount: 3 }], ["pay", { amount: 5 }]);
  await chat.button("Refund me.").click();

  await expect(chat.component("form").getByLabel("Amount")).toHaveValue("3");
  await chat.button("Edit").click();
  await expect(page.locator(".approval").getByLabel("Amount")).toHaveValue("5");
});

test("the keyboard alone chooses an agent and asks it", async ({ start, page, chat }) => {
  const { asked } = await startAgents(start, { billing: BILLING, default: SUPPORT });
  await expect(chat.box).toBeFocused();
  await page.getByRole("region", { name: "Chat" }).focus();
  await page.keyboard.press("Tab");
  await expect(radio(page, "Support")).toBeFocused();
  await page.keyboard.press("ArrowDown");
  await expect(picker(page)).toHaveValue("billing");
  for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
  await expect(chat.said).toHaveCount(2);
  await expect(chat.box).toBeFocused();
  await chat.idle();

  for (const key of ["Tab", "ArrowUp", "Shift+Tab", "x", "Enter"]) await page.keyboard.press(key);
  await expect.poll(asked).toEqual(["billing", "default"]);
});

test.describe("on a dark phone", () => {
  test.use({ colorScheme: "dark", viewport: { width: 360, height: 640 }, isMobile: true, hasTouch: true });

  test("many agents are read from the top, their text stays text, and axe finds nothing", async ({ start, page }) => {
    const markup = `<img src=x onerror=alert(1)>**${"wide".repeat(30)}**`;
    const odd = { title: markup, description: markup, examples: [markup] };
    await startAgents(start, { a: odd, b: BILLING, c: BILLING, d: {}, default: SUPPORT });

    await expect(radio(page, markup)).toHaveAccessibleDescription(markup);
    await expect(page.getByRole("heading", { name: "How can I help?" })).toBeInViewport();
    await radio(page, markup).check();
    await expect(picker(page)).toHaveValue("a");
    await expect(page.locator("img[src=x]")).toHaveCount(0);
    const overflow = (element) => element.scrollWidth - element.clientWidth;
    for (const part of [".scroller", ".composer", "html"]) expect(await page.locator(part).evaluate(overflow)).toBe(0);
    await expectAccessible(page);
  });
});
