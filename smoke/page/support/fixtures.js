import { mkdirSync, readFileSync } from "node:fs";
import { test as base, expect } from "@playwright/test";
import { setupExample } from "../../support/examples.mjs";
import { providerEnv, setup, startServer } from "../../support/harness.mjs";
import { skipColourScheme } from "./firefox.js";
import { steer } from "./model.js";

export { expect };

/** The parts of the page that most tests touch, found as a person or a screen reader would find them. */
export function chatOn(page) {
  const button = (name, within = page) => within.getByRole("button", { name, exact: true });
  const box = page.getByRole("textbox", { name: "Message" });
  const log = page.getByRole("log");
  return {
    button,
    box,
    log,
    prompts: log.getByRole("article", { name: "You" }),
    answers: log.getByRole("article", { name: "Assistant" }),
    /** The paragraphs of prompts and answers, without the page's own remarks. */
    said: log.locator("article:not([aria-label^=Blocked]) > :is(.plain, .markdown)"),
    versions: (of) => log.getByRole("group", { name: `Versions of this ${of}` }),
    links: page.getByRole("navigation", { name: "Conversations" }).getByRole("link"),
    reconnecting: page.getByText("Reconnecting"),
    call: (name) => log.getByRole("group", { name: `Tool call: ${name}` }),
    component: (name) => log.locator(`[data-component="${name}"]`),
    sessionId: () => new URL(page.url()).searchParams.get("session"),
    idle: () => expect(log).toHaveAttribute("aria-busy", "false"),
    async send(text) {
      await box.fill(text);
      await button("Send").click();
      await expect(this.prompts.last()).toContainText(text);
    },
    async ask(text) {
      await this.send(text);
      await this.idle();
    },
    /** The page gives a blocked message back, which shows that its turn is over. */
    async sendBlocked(text) {
      const blocked = log.getByRole("article", { name: "Blocked message" });
      const before = await blocked.count();
      await box.fill(text);
      await button("Send").click();
      await expect(blocked).toHaveCount(before + 1);
      await expect(box).toHaveValue(text);
      await box.clear();
    },
    async edit(prompt, text) {
      await button("Edit message", prompt).click();
      await page.getByLabel("New text").fill(text);
      await button("Save and send").click();
    },
  };
}

/** The streams that a page holds open. */
export function streamsOf(page) {
  const open = new Set();
  page.on("request", (request) => request.url().includes("/stream") && open.add(request));
  for (const end of ["requestfinished", "requestfailed"]) page.on(end, (request) => open.delete(request));
  return open;
}

export const test = base.extend({
  browser: [
    ({ browser, browserName }, use) => (browserName === "firefox" && skipColourScheme(browser), use(browser)),
    { scope: "worker" },
  ],

  /** Stops what the shared harness starts, as a `node:test` context would. */
  // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern.
  owner: async ({}, use) => {
    const cleanUps = [];
    await use({ after: (cleanUp) => cleanUps.push(cleanUp) });
    for (const cleanUp of cleanUps) await cleanUp();
  },

  /** Every test fails on an uncaught error, a breach of the page's policy or a request to another host. */
  context: async ({ context }, use) => {
    const faults = [];
    context.on("weberror", (error) => faults.push(error.error().stack));
    context.on("dialog", (dialog) => (faults.push(`dialog: ${dialog.message()}`), dialog.dismiss()));
    context.on("console", (line) => /Content.Security.Policy/i.test(line.text()) && faults.push(line.text()));
    const isOwn = (request) => /^(blob:)?http:\/\/127\.0\.0\.1[:/]/.test(request.url());
    context.on("request", (request) => isOwn(request) || faults.push(request.url()));
    await use(context);
    expect(faults).toEqual([]);
  },

  chat: ({ page }, use) => use(chatOn(page)),

  /** Starts a server on the fake model and opens its page. `tools` is its tools file. */
  start: ({ page, owner }, use, testInfo) =>
    use(async ({ env = {}, files = {}, tools, example, durable, path = "/" } = {}) => {
      if (tools) files = { ...files, "tools.json": JSON.stringify(tools) };
      if (durable) {
        mkdirSync(testInfo.outputDir, { recursive: true });
        env = { DATABASE_URL: `sqlite://${testInfo.outputPath("chat.db")}`, LEASE_MS: 1500, ...env };
      }
      const options = { provider: "openai", env, files };
      const { server, upstream } = await (example ? setupExample(owner, example, options) : setup(owner, options));
      await page.goto(server.url + path);
      return {
        server,
        model: steer(upstream),
        /** Starts the server again where it was, once the test has stopped it. */
        async restart() {
          const settings = { ...providerEnv("openai", upstream.url), ...env, PORT: server.port };
          const again = await startServer(settings, { files });
          owner.after(() => again.stop());
          return again;
        },
      };
    }),
});

/** A tools file in which `show_NAME` draws the component NAME with whatever the model gives. */
export const showing = (...names) => ({
  componentTools: Object.fromEntries(
    names.map((component) => [
      `show_${component}`,
      { description: `Show a ${component}.`, component, inputSchema: { type: "object" } },
    ]),
  ),
});

/** Picks with the arrow keys. `selectOption` fires its events in one go, so the page cannot draw in between. */
export async function choose(select, value) {
  const distance = (list, to) => [...list.options].findIndex((option) => option.value === to) - list.selectedIndex;
  const steps = await select.evaluate(distance, value);
  for (let left = Math.abs(steps); left > 0; left--) await select.press(steps > 0 ? "ArrowDown" : "ArrowUp");
  await expect(select).toHaveValue(value);
}

/** Presses a button, and gives the file that the browser saves. */
export async function downloadOf(page, button) {
  const [download] = await Promise.all([page.waitForEvent("download"), button.click()]);
  return { name: download.suggestedFilename(), bytes: readFileSync(await download.path()) };
}
