// examples/react, started by its own command and driven in Chromium. CHROMIUM names the browser.
import assert from "node:assert/strict";
import { test } from "node:test";
import { chromium, expect as impatient } from "@playwright/test";
import { holdAnswer, REFUSAL, resultsSent, textsSent } from "./support/frontends.mjs";
import { inRepository, SERVER, setup, until } from "./support/harness.mjs";
import { startRelay } from "./support/relay.mjs";
import { script } from "./support/upstream.mjs";

const expect = impatient.configure({ timeout: 30_000 });
const DARK = { name: "set_theme", input: { theme: "dark" } };
const adding = (description) => ({ name: "add_expense", input: { description, category: "travel", amount: 18 } });
const line = ({ name, input }, outcome) => `${name} ${JSON.stringify(input)}: ${outcome}`;
/** The model's echo starts with the page context. */
const exchange = (said) => [said, new RegExp(`^echo: .*${said}$`, "s")];

/** The example's page on a chat of its own. */
async function openChat(t, page, relay, id) {
  const [posts, errors] = [[], []];
  page.on("pageerror", (error) => errors.push(error));
  page.on("request", (request) => request.url().endsWith("/ai-sdk/chat") && posts.push(request.postDataJSON()));
  t.after(async () => {
    relay.comeUp();
    page.removeAllListeners("pageerror").removeAllListeners("request");
    await page.unrouteAll();
    assert.deepEqual(errors, []);
  });
  const [box, log] = [page.getByLabel("Message"), page.getByRole("log")];
  const button = (name) => page.getByRole("button", { name, exact: true });
  const idle = () => expect(log).toHaveAttribute("aria-busy", "false");
  const open = () => page.goto(`${relay.url}/?chat=${id}`);
  const draws = (lines) => expect(log.getByRole("paragraph")).toHaveText(lines);
  /** Waits until the page is at rest, with exactly these lines. */
  async function shows(lines) {
    await draws(lines);
    await idle();
    await draws(lines);
  }
  async function say(text) {
    await idle();
    await box.fill(text);
    await button("Send").click();
    return text;
  }
  await open();
  return { page, relay, posts, box, button, open, draws, shows, say, id };
}

/** Both live and after a reload. */
async function showsForGood({ page, shows }, lines) {
  await shows(lines);
  await page.reload();
  await shows(lines);
}

const cases = {
  async "it posts only the ids of stored messages, and the page's context and tools"(tab, { upstream }) {
    await tab.say("one");
    await tab.draws(["one", /one$/]);
    await tab.page.getByRole("combobox").selectOption("dark");
    const said = await tab.say(script({ tools: [DARK] }, { text: "Done." }));
    await tab.shows(["one", /one$/, said, line(DARK, "done"), "Done."]);
    assert.match(textsSent(upstream).join(), /light.*one.*dark/s);
    await tab.say("three");
    await tab.shows(["one", /one$/, said, line(DARK, "done"), "Done.", "three", /three$/]);

    const parts = tab.posts.map(({ messages }) => messages.map((message) => message.parts.map(({ type }) => type)));
    const expected = [[["text"]], [[], [], ["text"]], [[], [], [], ["tool-set_theme"]], [[], [], [], [], ["text"]]];
    assert.deepEqual(parts, expected);
  },

  async "an edit and a regenerate replace what followed, also for the model"(tab, { upstream }) {
    for (const said of ["one", "two", "three"]) await tab.say(said);
    await tab.shows(["one", "two", "three"].flatMap(exchange));
    await tab.button("Edit").nth(1).click();
    await tab.page.getByLabel("New text").fill("second");
    await tab.button("Save").click();
    await showsForGood(tab, ["one", "second"].flatMap(exchange));
    assert.doesNotMatch(textsSent(upstream).join(), /two|three/);

    holdAnswer(upstream).release();
    await tab.button("Regenerate").first().click();
    await showsForGood(tab, ["one", "Half and half."]);
  },

  async "files reach the model, outlast a reload and an edit, and come back if one is refused"(tab, { upstream }) {
    const { page } = tab;
    const [picker, question] = [page.getByRole("region", { name: "Files to send" }), page.getByLabel("You")];
    const picture = await page.screenshot({ clip: { x: 0, y: 0, width: 40, height: 30 } });
    await page.getByLabel("Attach").setInputFiles([
      { name: "voice.bin", mimeType: "application/octet-stream", buffer: Buffer.from([0, 1, 2, 3]) },
      { name: "screen.png", mimeType: "image/png", buffer: picture },
      { name: "账单.csv", mimeType: "text/csv", buffer: Buffer.from("taxi,18") },
    ]);
    await tab.button("Send").click();
    await expect(page.getByRole("alert")).toHaveText(/voice\.bin/);
    await tab.shows([]);
    await expect(picker.getByRole("link")).toHaveCount(3);

    await tab.button("Remove").first().click();
    holdAnswer(upstream).release();
    await tab.button("Send").click();
    await showsForGood(tab, ["Half and half."]);
    await expect(question.getByRole("img", { name: "screen.png" })).toHaveJSProperty("naturalWidth", 40);

    holdAnswer(upstream).release();
    await tab.button("Edit").click();
    await page.getByLabel("New text").fill("What are these?");
    await tab.button("Save").click();
    await showsForGood(tab, ["What are these?", "Half and half."]);
    const url = await question.getByRole("link", { name: "账单.csv" }).getAttribute("href");
    assert.equal(await (await fetch(new URL(url, page.url()))).text(), "taxi,18");

    const sent = upstream.requests.map(({ body }) => JSON.stringify(body.messages));
    const hasFiles = (messages) => messages.includes(picture.toString("base64")) && messages.includes("taxi,18");
    assert.deepEqual(sent.map(hasFiles), [true, true]);
  },

  async "after a reload in mid-answer it draws the rest, and Stop keeps the text so far"(tab, { upstream }) {
    const held = holdAnswer(upstream);
    await tab.say("one");
    await tab.draws(["one", "Half"]);
    await tab.page.reload();
    await tab.draws(["one", "Half"]);
    held.release();
    await tab.shows(["one", "Half and half."]);

    holdAnswer(upstream);
    await tab.say("two");
    await tab.draws(["one", "Half and half.", "two", "Half"]);
    await tab.button("Stop").click();
    await showsForGood(tab, ["one", "Half and half.", "two", "Half", "Stopped"]);
    assert.equal(upstream.requests.length, 2);
  },

  async "a turn that ends between the history and the stream is drawn whole"(tab, { upstream, hasEnded }) {
    const held = holdAnswer(upstream);
    await tab.say("one");
    await tab.draws(["one", "Half"]);
    await tab.page.route(/\/stream/, async (route) => {
      held.release();
      await hasEnded(tab);
      await route.continue();
    });
    await tab.page.reload();
    await tab.shows(["one", "Half and half."]);
  },

  async "a turn that ends while the page is away is drawn whole"(tab, { upstream, hasEnded }) {
    const held = holdAnswer(upstream);
    await tab.say("one");
    await tab.draws(["one", "Half"]);
    await tab.page.goto("about:blank");
    held.release();
    await hasEnded(tab);
    await tab.open();
    await tab.shows(["one", "Half and half."]);
  },

  async "after a dropped connection it draws the rest, whether or not the turn has ended"(tab, { upstream, hasEnded }) {
    const lines = [];
    for (const endsMeanwhile of [false, true]) {
      const held = holdAnswer(upstream);
      lines.push(await tab.say(`ends: ${endsMeanwhile}`));
      await tab.draws([...lines, "Half"]);
      const retried = tab.page.waitForEvent("requestfailed", (request) => request.method() === "GET");
      tab.relay.goDown();
      await retried;
      await expect(tab.page.getByRole("status")).toHaveText("Connecting…");
      if (endsMeanwhile) await (held.release(), hasEnded(tab));
      tab.relay.comeUp();
      if (!endsMeanwhile) await expect(tab.button("Stop")).toBeEnabled();
      held.release();
      lines.push("Half and half.");
      await tab.shows(lines);
    }
    await expect(tab.page.getByRole("alert")).toHaveCount(0);
    assert.equal(upstream.requests.length, 2);
  },

  async "a stream that a proxy ends early, with no error, is not taken for the whole answer"(tab) {
    await tab.page.route("**/ai-sdk/chat", async (route) => {
      const response = await route.fetch();
      const frames = (await response.text()).split("\n\n");
      const kept = frames.slice(0, frames.findIndex((frame) => frame.includes("text-delta")) + 1);
      await route.fulfill({ response, body: `${kept.join("\n\n")}\n\n` });
    });
    const said = await tab.say(script({ text: ["Half ", "and half."], gapMs: 50 }));
    await tab.shows([said, "Half and half."]);
  },

  async "a message that never arrived, or was blocked, goes back to the box"(tab) {
    await tab.page.route("**/ai-sdk/chat", (route) => route.abort(), { times: 1 });
    await tab.say("lost");
    await until(() => tab.posts.length, "the request");
    await tab.shows([]);
    await expect(tab.box).toHaveValue("lost");

    await tab.say("a taboo");
    await tab.shows([REFUSAL]);
    await expect(tab.box).toHaveValue("a taboo");
  },

  async "a refused edit brings back what it had dropped, and says why"(tab, { server, upstream }) {
    await tab.say("one");
    await tab.shows(exchange("one"));
    const held = holdAnswer(upstream);
    const messages = [{ role: "user", parts: [{ type: "text", text: "elsewhere" }] }];
    server.call("POST", "/ai-sdk/chat", { id: tab.id, messages });
    await until(() => upstream.requests.length === 2, "another tab's turn");
    await tab.button("Edit").click();
    await tab.page.getByLabel("New text").fill("first");
    await tab.button("Save").click();

    await tab.draws([...exchange("one"), "elsewhere", "Half"]);
    await expect(tab.page.getByRole("alert")).toHaveText(/turn.*Dismiss/);
    await expect(tab.box).toHaveValue("first");
    held.release();
    await tab.shows([...exchange("one"), "elsewhere", "Half and half."]);
  },

  async "an approval outlasts a reload, and is sent when every call of the step has its answer"(tab, { added }) {
    const [bus, tram] = ["Bus", "Tram"].map(adding);
    const said = await tab.say(script({ tools: [bus, DARK, tram] }, { text: "Done." }));
    await showsForGood(tab, [said, line(bus, "needs approval"), line(DARK, "done"), line(tram, "needs approval")]);
    await tab.button("Approve").first().click();
    await tab.shows([said, line(bus, "approved"), line(DARK, "done"), line(tram, "needs approval")]);
    assert.equal(tab.posts.length, 1);

    await tab.button("Refuse").click();
    await showsForGood(tab, [said, line(bus, "done"), line(DARK, "done"), line(tram, "refused"), "Done."]);
    assert.deepEqual([tab.posts.length, await added("Bus"), await added("Tram")], [2, 1, 0]);
  },

  async "a browser tool whose output never left runs again after a reload, and then no more"(tab, { upstream }) {
    const theme = tab.page.getByRole("combobox");
    await tab.page.route("**/ai-sdk/chat", (route) => tab.posts.length === 2 || route.continue());
    const said = await tab.say(script({ tools: [DARK] }, { text: "Done." }));
    await until(() => tab.posts.length === 2, "the output");
    await tab.page.reload();
    await tab.shows([said, line(DARK, "done"), "Done."]);
    await expect(theme).toHaveValue("dark");
    assert.deepEqual(resultsSent(upstream), ['{"previous":"light"}']);

    await tab.page.reload();
    await tab.shows([said, line(DARK, "done"), "Done."]);
    await expect(theme).toHaveValue("light");
    assert.deepEqual([tab.posts.length, upstream.requests.length], [3, 2]);
  },

  async "a browser tool's output is posted once, though the model then says nothing"(tab, { upstream }) {
    const said = await tab.say(script({ tools: [DARK] }, {}));
    await until(() => upstream.requests.length === 2, "the continuation");
    await showsForGood(tab, [said, line(DARK, "done")]);
    assert.equal(tab.posts.length, 2);
  },

  async "a browser tool's output that is refused is posted again only when the user says so"(tab) {
    const refusal = { status: 429, json: { error: "Too many turns.", code: "rate_limited" } };
    await tab.page.route("**/ai-sdk/chat", (route) =>
      tab.posts.length === 2 ? route.fulfill(refusal) : route.continue(),
    );
    const said = await tab.say(script({ tools: [DARK] }, { text: "Done." }));
    await expect(tab.page.getByRole("alert")).toHaveText(/Too many turns/);
    await tab.shows([said, line(DARK, "running")]);

    await tab.button("Dismiss").click();
    await tab.shows([said, line(DARK, "done"), "Done."]);
    assert.equal(tab.posts.length, 3);
  },

  async "a new message in place of an answer shows the open calls as a reload does"(tab, { added }) {
    const [ferry, boat] = ["Ferry", "Boat"].map(adding);
    const said = await tab.say(script({ tools: [ferry, boat, DARK] }));
    await tab.button("Approve").first().click();
    await tab.say("never mind");
    const calls = [line(ferry, "refused"), line(boat, "refused"), line(DARK, "done")];
    await showsForGood(tab, [said, ...calls, ...exchange("never mind")]);
    assert.equal(await added("Ferry"), 0);
  },

  async "a double click sends, approves and regenerates once"(tab, { upstream, added }) {
    const [taxi, cab] = ["Taxi", "Cab"].map(adding);
    const said = script({ tools: [taxi, cab] }, { text: "Done." });
    await tab.shows([]);
    await tab.box.fill(said);
    await tab.button("Send").dblclick();
    await tab.button("Approve").first().dblclick();
    await tab.shows([said, line(taxi, "approved"), line(cab, "needs approval")]);
    await tab.button("Approve").dblclick();
    await tab.shows([said, line(taxi, "done"), line(cab, "done"), "Done."]);
    await tab.button("Regenerate").dblclick();
    await tab.shows([said, line(taxi, "needs approval"), line(cab, "needs approval")]);

    assert.deepEqual([tab.posts.length, upstream.requests.length, await added("Taxi")], [3, 3, 1]);
  },

  async "a failure outlasts a reload, and Retry goes on without adding the expense again"(tab, { added }) {
    const flight = adding("Flight");
    const said = await tab.say(script({ tools: [flight] }, { text: ["Add", "ed."], breakAfter: 1 }));
    await tab.button("Approve").click();
    await showsForGood(tab, [said, line(flight, "done"), "Failed"]);
    await expect(tab.page.getByRole("alert")).toHaveText(/overloaded/);

    await tab.button("Retry").click();
    await showsForGood(tab, [said, line(flight, "done"), "Added."]);
    await expect(tab.page.getByRole("alert")).toHaveCount(0);
    assert.equal(await added("Flight"), 1);
  },
};

// The cases share the example and one tab, since both are slow to start.
test("the React example", { timeout: 600_000 }, async (t) => {
  const { server, upstream } = await setup(t, {
    provider: "openai",
    command: process.execPath,
    args: [inRepository("examples/react/start.mjs")],
    stopSignal: "SIGTERM",
    env: {
      REJOIN_BIN: SERVER,
      SHUTDOWN_GRACE_MS: 100,
      MODEL_MAX_ATTEMPTS: 1,
      MODERATION_BLOCKED_TERMS: "taboo",
      ATTACHMENTS: "all",
    },
  });
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium",
    args: ["--disable-gpu"],
  });
  t.after(() => browser.close());
  const [page, relay] = [await browser.newPage(), await startRelay(t, server.port)];

  const hasEnded = ({ id }) =>
    until(async () => (await server.get(`/ai-sdk/chat/${id}/stream`)).status === 204, "the end");
  /** How many expenses have this description. */
  async function added(description) {
    const parts = [{ type: "text", text: script({ tools: [{ name: "list_expenses" }] }) }];
    await server.call("POST", "/ai-sdk/chat", { id: crypto.randomUUID(), messages: [{ role: "user", parts }] });
    return JSON.parse(resultsSent(upstream)[0]).filter((expense) => expense.description === description).length;
  }

  for (const [index, [name, run]] of Object.entries(cases).entries()) {
    await t.test(name, async (t) => {
      Object.assign(upstream, { requests: [], override: undefined });
      await run(await openChat(t, page, relay, `chat-${index}`), { server, upstream, hasEnded, added });
    });
  }
});
