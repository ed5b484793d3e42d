// The main flows, in Firefox. They share one page, since a window there costs more than several flows do.
import { startApi } from "../support/services.mjs";
import { choose, expect, showing, test } from "./support/fixtures.js";
import { lastSent } from "./support/shop.js";

const KEY = "a-key-for-the-page-tests-0123456789";
const LONG = "9007199254740993";

const flows = {
  async "sign in"({ page, chat }) {
    await page.getByLabel("API key or token").fill(KEY);
    await chat.button("Sign in").click();
    await expect(chat.box).toBeVisible();
  },

  async "rejoin an answer after a reload, and stop it"({ page, chat, model }) {
    const answer = model.next().say("One ");
    await chat.send("count");
    await expect(chat.answers).toHaveText("One");
    await page.reload();
    await expect(chat.answers).toHaveText("One");
    answer.say("two");
    await expect(chat.answers).toHaveText("One two");
    await chat.button("Stop").click();
    await expect(chat.answers.getByRole("paragraph")).toHaveText(["One two", "Stopped."]);
    await chat.idle();
  },

  async "edit a message, and rate an answer that has a formula"({ chat, model }) {
    model.says(String.raw`2*3*4 is not \(\sqrt{2}\)`);
    await chat.edit(chat.prompts, "a root");
    await expect(chat.answers.locator("msqrt")).toBeVisible();
    await expect(chat.answers).toContainText("2*3*4 is not");
    await expect(chat.versions("message")).toHaveText("2/2");
    await chat.idle();
    await chat.button("Good answer").click();
    await expect(chat.button("Good answer")).toHaveAttribute("aria-pressed", "true");
  },

  async "send a file"({ page, chat, model }) {
    const file = { name: "账单.txt", mimeType: "text/plain", buffer: Buffer.from("taxi 18") };
    await page.locator(".dock input[type=file]").setInputFiles(file);
    await expect(chat.button("Remove 账单.txt")).toBeVisible();
    model.says("Read.");
    await chat.send("read this");
    await expect(chat.answers.last()).toHaveText("Read.");
    await expect(chat.prompts.last()).toContainText("账单.txt");
    expect(lastSent(model)).toContain("taxi 18");
    await chat.idle();
  },

  async "edit an approval, and see a table and a chart"({ page, chat, model, api }) {
    const rows = [{ month: "May", sum: 5 }, { month: "June", sum: 7 }];
    model.calls(["pay", `{"account": ${LONG}}`]);
    model.calls(["show_table", { rows }], ["show_chart", { rows }]);
    model.says("Paid.");
    await chat.send("pay");
    await expect(chat.call("pay").getByRole("definition")).toHaveText(LONG);
    await chat.idle();
    await chat.button("Edit").click();
    await page.getByLabel("Note").fill("rent");
    await chat.button("Approve").click();
    await expect(chat.answers.last()).toContainText("Paid.");
    await expect(chat.component("table").getByRole("cell")).toHaveText(["May", "5", "June", "7"]);
    await expect(chat.component("chart").locator(".bar-mark")).toHaveCount(2);
    expect(api.requests.map(({ text }) => text)).toEqual([`{"account":${LONG},"note":"rent"}`]);
  },

  async "change the agent"({ page, chat, model }) {
    await page.reload();
    await choose(page.getByRole("combobox", { name: "Agent" }), "billing");
    await chat.ask("my invoice");
    expect(model.requests.at(-1).system).toBe("Explain invoices.");
  },

  async "search"({ page, chat }) {
    await page.getByRole("searchbox").fill("a root");
    await expect(chat.links).toHaveCount(1);
    await page.getByRole("searchbox").press("x");
    await expect(page.getByText("No conversation has these words.")).toBeVisible();
  },
};

test("the main flows", async ({ start, owner, page, chat }) => {
  test.slow();
  const api = await startApi(owner);
  const inputSchema = { type: "object", properties: { account: { type: "integer" }, note: { type: "string" } } };
  const httpTools = { pay: { description: "Pay.", method: "POST", url: api.url, inputSchema } };
  const env = { API_KEYS: KEY, APPROVAL_REQUIRED_TOOLS: "pay", AGENTS_DIR: "agents" };
  const files = { "agents/billing.md": "Explain invoices." };
  const { model } = await start({ tools: { ...showing("table", "chart"), httpTools }, env, files });
  for (const [name, flow] of Object.entries(flows)) await test.step(name, () => flow({ page, chat, model, api }));
});
