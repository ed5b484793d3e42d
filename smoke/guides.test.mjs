// The commands and files of docs/guides, as they stand there, on a scripted model. CHROMIUM names the browser.
// Two commands are left out, because they need the network: `cargo install` and `npm ci`.
import assert from "node:assert/strict";
import { chromium, expect as impatient } from "@playwright/test";
import { anthropic } from "./support/dialects.mjs";
import { blocksOf } from "./support/dialects/common.mjs";
import { textsSent } from "./support/frontends.mjs";
import { followGuide, freePorts } from "./support/guides.mjs";
import { inRepository, sleep, test } from "./support/harness.mjs";
import { startPostgres } from "./support/postgres.mjs";
import { startUpstream } from "./support/upstream.mjs";

const expect = impatient.configure({ timeout: 30_000 });
const DELTA_GAP_MS = 50;
const COST = "What do 4 nights at 128 euros cost?";
const PORTO = "Describe a week in Porto, day by day.";

/** For each question of the guides: the tool that the model calls, its input, and the reply to its result. */
const ANSWERS = {
  [COST]: ["calculate", { expression: "4 * 128" }, (json) => `They cost ${JSON.parse(json).result} euros.`],
  "Split that between two people.": [
    "calculate",
    { expression: "512 / 2" },
    (json) => `Each pays ${JSON.parse(json).result} euros.`,
  ],
  "List my orders.": ["list_orders", {}, String],
  "Where is order 1002?": ["get_order", { id: 1002 }, String],
  "Refund order 1001. It arrived broken.": ["refund_order", { id: 1001, reason: "Broken" }, String],
};

/**
 * A model that knows the guides' questions. Its nth answer about Porto goes on until `mayEnd(n)`, so a guide that acts
 * in the middle of that answer always finds it running.
 */
async function startModel(t, mayEnd) {
  const upstream = await startUpstream();
  t.after(() => {
    upstream.stop();
    t.after(() => assert.deepEqual(upstream.rejections, [], "requests that the real API would refuse"));
  });
  let stories = 0;
  upstream.override = async ({ messages }, response) => {
    const question = messages.flatMap((message) => (message.role === "user" ? blocksOf(message, "text") : [])).at(-1);
    const [name, input, say] = Object.entries(ANSWERS).find(([text]) => question.text.endsWith(text))?.[1] ?? [];
    const [result] = blocksOf(messages.at(-1), "result");
    const calls = name && !result ? [{ id: `call_${upstream.requests.length}`, name, input }] : [];
    const stop = calls.length ? "tool_use" : "end_turn";
    const reply = { calls, hasText: !calls.length, stop, usage: { input: 1, output: 1 } };
    response.writeHead(200, { "content-type": anthropic.contentType }).write(anthropic.open(reply));
    if (question.text.endsWith(PORTO)) {
      const story = ++stories;
      response.write(anthropic.token("Monday: "));
      do {
        response.write(anthropic.token("walk, "));
        await sleep(DELTA_GAP_MS);
      } while (!response.destroyed && !(await mayEnd(story)));
      response.write(anthropic.token("and home."));
    } else if (reply.hasText) response.write(anthropic.token(say?.(result.text) ?? "OK"));
    response.end([...anthropic.close(reply)].join(""));
  };
  return upstream;
}

test("your first agent", async (t) => {
  const model = await startModel(t, (story) => story > 1);
  const { outputOf } = await followGuide(t, "first-agent", {
    modelUrl: model.url,
    // SERVER is on the PATH instead. scripts/check-package tries the installation.
    leftOut: { "cargo install --locked --path .": "" },
  });

  const [before, after] = [outputOf("kill -9"), outputOf("Last-Event-ID")];
  const ids = (before + after).match(/(?<=^id: )\d+$/gm).map(Number);
  assert.deepEqual(
    ids,
    ids.map((_, i) => i + 1),
  );
  assert.match(after, /"reply":"Monday: walk, and home\."/);
  assert.match(model.requests.at(-1).system, /what a trip will cost\. Today is \d{4}-/);
  assert.equal(model.requests.at(-1).headers["x-api-key"], "your-key");
});

test("a React front end", async (t) => {
  let endedStories = 0;
  const model = await startModel(t, (story) => story <= endedStories);
  // .ci/install has installed these from the same lock file.
  const packages = inRepository("examples/react/node_modules");
  const { ports } = await followGuide(t, "react", {
    modelUrl: model.url,
    leftOut: { "npm ci": `mkdir node_modules; ln -s "${packages}"/{*,.bin} node_modules` },
    servers: { APPROVAL_REQUIRED_TOOLS: 3000, "vite preview": 4173 },
  });
  const executablePath = process.env.CHROMIUM ?? "/usr/bin/chromium";
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu"] });
  t.after(() => browser.close());
  const page = await browser.newPage();
  const press = (name) => page.getByRole("button", { name }).click();
  const say = (text) => page.getByLabel("Message").fill(text).then(() => press("Send"));
  const shows = (texts) => expect(page.getByRole("article")).toHaveText(texts);
  const [asking, unfinished] = [/^May I run calculate with .*4 \* 128/, /^Monday: (walk, ?)+$/];

  await page.goto(`http://127.0.0.1:${ports[4173]}/?chat=demo`);
  await say(COST);
  await shows([COST, asking]);
  await page.reload();
  await shows([COST, asking]);
  await press("Approve");
  const earlier = [COST, "They cost 512 euros.", PORTO];
  await shows(earlier.slice(0, 2));
  assert.match(textsSent(model).join(), /checkout/);

  await say(PORTO);
  await shows([...earlier, unfinished]);
  await page.reload();
  await shows([...earlier, unfinished]);
  endedStories = 1;
  earlier.push(/^Monday: (walk, )+and home\.$/);
  await shows(earlier);

  await say(PORTO);
  await shows([...earlier, PORTO, unfinished]);
  await press("Stop");
  await expect(page.getByRole("button", { name: "Stop" })).toBeDisabled();
  await shows([...earlier, PORTO, unfinished]);
  await expect(page.getByRole("alert", { includeHidden: true })).toBeEmpty();
});

test("your API as tools", async (t) => {
  const model = await startModel(t);
  const { outputOf } = await followGuide(t, "support", { modelUrl: model.url, servers: { "start.mjs": 3000 } });

  assert.match(outputOf("List my orders."), /Glass teapot/);
  assert.match(outputOf("Where is order 1002?"), /404.*You have no order 1002/s);
  assert.match(model.requests.at(-1).system, /refunds for a shop's customer, Sample User One/);
  const [, token] = outputOf("start.mjs").match(/^USER_1=(\S+)$/m);
  assert.ok(!JSON.stringify(model.requests).includes(token), "the model never gets the token");
});

test("going to production", async (t) => {
  const postgres = await startPostgres(t);
  const ports = { ...(await freePorts()), 5432: Number(new URL(postgres.url).port) };
  const statusOf = async (port) => (await fetch(`http://127.0.0.1:${port}/ready`).catch(() => undefined))?.status;
  const isOneDraining = async () => (await Promise.all([ports[3001], ports[3002]].map(statusOf))).includes(503);
  const model = await startModel(t, isOneDraining);
  const { outputOf } = await followGuide(t, "production", { modelUrl: model.url, ports });

  assert.match(outputOf("event: done"), /"reply":"Monday: (walk, )+and home\."/);
});
