import { once } from "node:events";
import { createServer } from "node:http";
import { inRepository, until } from "../support/harness.mjs";
import { says, startApi, startMcp } from "../support/services.mjs";
import { expect, test } from "./support/fixtures.js";
import { deferred } from "./support/model.js";

const PAYMENT = {
  type: "object",
  properties: { payee: { type: "string" }, amount: { type: "number", minimum: 1 } },
  required: ["payee", "amount"],
};

/** A server whose `pay` tool needs approval, and the payments that were really made. */
async function startGated(start, owner) {
  const api = await startApi(owner, () => ({ paid: true }));
  const pay = { description: "Pay someone.", method: "POST", url: api.url, inputSchema: PAYMENT };
  const { model } = await start({ tools: { httpTools: { pay } }, env: { APPROVAL_REQUIRED_TOOLS: "pay" } });
  return { model, payments: () => api.requests.map(({ text }) => JSON.parse(text)) };
}

test("a call's card shows its state, input, result and time", async ({ start, owner, page, chat }) => {
  const slow = deferred();
  const mcp = await startMcp(owner, { look_up: { run: () => slow.promise } });
  const { model } = await start({ env: { MCP_SERVER_URL: mcp.url } });
  model.calls(["look_up", { word: "rejoin" }], ["calculate", { expression: "1 +" }]);
  await chat.send("go");
  const card = chat.call("look_up");
  await expect(card).toContainText("Running");
  await expect(chat.call("calculate")).toContainText("Failed");

  await card.getByText("look_up").click();
  slow.resolve(says("to join again"));
  await expect(card).toContainText(/Done · [\d.]+ m?s/);
  await chat.idle();
  await expect(card.locator("pre")).toHaveText(['{ "word": "rejoin" }', "to join again"]);

  await page.reload();
  await card.getByText("look_up").click();
  await expect(card.locator("pre")).toHaveText(['{ "word": "rejoin" }', "to join again"]);
});

test("a running call shows the progress that its MCP server reports", async ({ start, chat }) => {
  const args = [inRepository("node_modules/@modelcontextprotocol/server-everything/dist/index.js"), "stdio"];
  const { server, model } = await start({ tools: { mcpServers: { everything: { command: process.execPath, args } } } });
  const isSlow = ({ name }) => /long.?running/i.test(name);
  const { name } = await until(async () => (await server.get("/mcp/tools")).body.tools.find(isSlow), "the tool");
  model.calls([name, { duration: 25, steps: 100 }]);
  await chat.send("go");
  await expect(chat.call(name).getByRole("progressbar")).toHaveAttribute("max", "100");
  await chat.button("Stop").click();
  await expect(chat.call(name).getByRole("progressbar")).toHaveCount(0);
});

test("a call with side effects that is stopped says that its outcome is unknown", async ({ start, owner, chat }) => {
  const mcp = await startMcp(owner, { ship: { run: () => deferred().promise } });
  const { model } = await start({ env: { MCP_SERVER_URL: mcp.url } });
  model.calls(["ship"]);
  await chat.send("go");
  await expect.poll(() => mcp.calls.length).toBe(1);
  await chat.button("Stop").click();
  await expect(chat.call("ship")).toContainText("Outcome unknown");
});

test("blocked input gets a notice, and the conversation goes on without it", async ({ start, chat }) => {
  await start({ env: { MODERATION_BLOCKED_TERMS: "forbidden" } });
  await chat.sendBlocked("something forbidden");
  await expect(chat.log.getByRole("note")).toContainText("Moderation");
  await expect(chat.button("Regenerate")).toHaveCount(0);
  await chat.ask("something else");
  await expect(chat.prompts).toHaveText(["something else"]);
});

test("a policy's outage is not shown as a blocked message", async ({ start, page, chat }) => {
  const policy = createServer((_, response) => response.writeHead(503).end()).unref();
  await once(policy.listen(0, "127.0.0.1"), "listening");
  await start({ env: { POLICY_WEBHOOK_URL: `http://127.0.0.1:${policy.address().port}` } });
  await page.getByRole("textbox").fill("hello");
  await chat.button("Send").click();
  const unchecked = chat.log.getByRole("article", { name: "Unchecked message" });
  await expect(unchecked).toContainText(/Could not be checked.*Please try again/s);
  await page.reload();
  await expect(unchecked).toContainText(/Could not be checked.*Please try again/s);
  policy.close();
});

test("blocked output keeps the text before it, once", async ({ start, chat }) => {
  const { model } = await start({ env: { MODERATION_BLOCKED_TERMS: "forbidden", MODERATION_SCOPE: "output" } });
  model.says(["Harmless words, ", "then forb", "idden ones"]);
  await chat.ask("go");
  await expect(chat.log.getByRole("note")).toContainText("Moderation");
  await expect(chat.log.getByText("Harmless words")).toHaveCount(1);
  await expect(chat.log).not.toContainText("forb");
});

test("both rate limits get a notice", async ({ start, page, chat }) => {
  const { model } = await start({
    env: {
      RATE_LIMIT_MAX_TOOL_CALLS: 1,
      RATE_LIMIT_TURNS_PER_MINUTE: 1,
      DEFAULT_EXECUTION_CONTEXT: '{"user_id":"user-1"}',
    },
  });
  model.calls(["calculate", { expression: "1" }], ["calculate", { expression: "2" }]);
  await chat.ask("go");
  await expect(chat.call("calculate")).toContainText(["Done", "Refused"]);
  await expect(chat.log.getByRole("note")).toContainText("Rate limit");

  await chat.ask("too soon");
  await expect(page.getByRole("alert")).toContainText("Rate limitYou are asking too quickly.");
  await expect(chat.prompts.last()).toContainText("Not delivered");
  await expect(chat.button("Retry")).toBeVisible();
});

test("a gated call waits through a reload, and runs once when approved", async ({ start, owner, page, chat }) => {
  const { model, payments } = await startGated(start, owner);
  model
    .next()
    .say("I will pay.")
    .end(["calculate", { expression: "2+3" }], ["pay", { payee: "shop", amount: 5 }]);
  await chat.ask("go");
  await page.reload();
  await expect(chat.call("calculate")).toContainText("Done");
  await expect(chat.call("pay").getByRole("definition")).toHaveText(["shop", "5"]);
  expect(payments()).toEqual([]);

  model.says("Paid.");
  await chat.button("Approve").click();
  await expect(chat.answers.getByRole("paragraph")).toHaveText(["I will pay.", "Paid."]);
  await expect(chat.log.getByRole("group", { name: "Tool call" })).toContainText([/calculate.*Done/, /pay.*Done/]);
  expect(payments()).toEqual([{ payee: "shop", amount: 5 }]);
});

test("an edited call is checked, and runs as edited", async ({ start, owner, page, chat }) => {
  const { model, payments } = await startGated(start, owner);
  model.calls(["pay", { payee: "shop", amount: 500 }]);
  await chat.ask("go");
  await chat.button("Edit").click();
  await page.getByLabel("Amount").fill("0");
  await chat.button("Approve").click();
  await expect(page.getByLabel("Amount")).toHaveAccessibleDescription("Enter 1 or more.");
  await page.getByLabel("Amount").fill("50");
  await chat.button("Approve").click();
  await expect(chat.call("pay")).toContainText(/shop, 50Done/);
  expect(payments()).toEqual([{ payee: "shop", amount: 50 }]);
});

test("several gated calls go together, once each has an answer", async ({ start, owner, chat }) => {
  const { model, payments } = await startGated(start, owner);
  model.calls(["pay", { payee: "one", amount: 1 }], ["pay", { payee: "two", amount: 2 }]);
  await chat.ask("go");
  const [first, second] = [chat.call("pay").first(), chat.call("pay").last()];
  await chat.button("Approve", first).click();
  await chat.button("Undo", first).click();
  await chat.button("Refuse", first).click();
  await chat.button("Approve", second).click();
  await expect(second).toContainText("Done");
  await expect(first).toContainText("Refused");
  expect(payments()).toEqual([{ payee: "two", amount: 2 }]);
});

test("a new message refuses the call that was waiting", async ({ start, owner, chat }) => {
  const { model, payments } = await startGated(start, owner);
  model.calls(["pay", { payee: "shop", amount: 5 }]);
  await chat.ask("go");
  await chat.ask("never mind");
  await expect(chat.log.getByRole("article")).toContainText(["go", "Refused", "never mind", "echo: never mind"]);
  await expect(chat.button("Approve")).toHaveCount(0);
  expect(payments()).toEqual([]);
});
