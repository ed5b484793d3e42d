// A seeded random walk through what a user can do in a front end, on SQLite. WALK_SEEDS and WALK_STEPS make it longer.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { openai } from "./dialects.mjs";
import { LOOK, setupFrontEnd, SUM } from "./frontends.mjs";
import { until } from "./harness.mjs";

/**
 * A page, as the walk drives it. Each action resolves when its stream has ended.
 * @typedef {object} Page
 * @property {(text: string) => Promise<unknown>} send
 * @property {(question: number, text: string) => Promise<unknown>} edit
 * @property {(question: number) => Promise<unknown>} regenerate
 * @property {(approve: boolean) => Promise<unknown>} answer answers all the open calls
 * @property {() => Promise<unknown>} rejoin follows the latest answer, and keeps what it has drawn
 * @property {() => Promise<unknown>} reload starts again from the history
 * @property {() => string[]} path the marks in its texts, and the ids of its calls, in order
 * @property {() => boolean} isPaused
 * @property {() => boolean} hasFailed
 * @property {() => Promise<void>} assertReloads
 *
 * @typedef {"text" | "thought" | "sum" | "pay" | "look" | "both" | "refusal" | "break" | "hang"} Reply
 */

export const SEEDS = (process.env.WALK_SEEDS ?? "1,2").split(",").map(Number);
const STEPS = Number(process.env.WALK_STEPS ?? 35);

/** @type {Reply[]} */
const REPLIES = ["text", "text", "thought", "sum", "sum", "pay", "look", "both", "refusal", "break"];

/** @param {string} text */
export const marksIn = (text) => text.match(/\b(?:question|answer)-\d+/g) ?? [];

/** @param {number} seed */
function randomFrom(seed) {
  let state = Math.imul(seed, 0x9e3779b1) | 1;
  /** @param {number} limit */
  return (limit) => {
    for (const shift of [13, -17, 5]) state ^= shift > 0 ? state << shift : state >>> -shift;
    return (state >>> 0) % limit;
  };
}

/**
 * A model whose every reply is unlike any other, so that one from another branch cannot pass for it.
 * It tells of its last reply: `said` is what that adds to the path, and `payment` the amount that it asks to pay.
 * @param {import("./upstream.mjs").Upstream} upstream
 * @param {() => Reply} next
 */
function startModel(upstream, next) {
  const model = { said: /** @type {string[]} */ ([]), hasFailed: false, mark: "", payment: 0 };
  upstream.override = (_, response) => {
    const [kind, serial] = [next(), upstream.requests.length];
    const pay = { name: "pay", input: { amount: serial } };
    /** @type {Partial<Record<Reply, {name: string}[]>>} */
    const asking = { sum: [SUM], pay: [pay], look: [LOOK], both: [LOOK, SUM, pay] };
    const calls = (asking[kind] ?? []).map((call, index) => ({ ...call, id: `call_${serial}_${index}` }));
    const reply = {
      calls,
      hasText: true,
      stop: calls.length ? "tool_use" : "end_turn",
      usage: { input: 1, output: 2 },
    };
    model.mark = `answer-${serial}`;
    model.payment = asking[kind]?.includes(pay) ? serial : 0;
    model.hasFailed = kind === "refusal" || kind === "break";
    model.said = model.hasFailed ? [] : [model.mark, ...calls.map(({ id }) => id)];

    if (kind === "refusal") return response.writeHead(500).end();
    response.writeHead(200, { "content-type": openai.contentType }).write(openai.open(reply));
    response.write(openai.token(`${kind === "thought" ? "<thinking>Hm.</thinking>" : ""}${model.mark}.`));
    if (kind === "hang") return response;
    return response.end(kind === "break" ? openai.fail() : [...openai.close(reply)].join(""));
  };
  return model;
}

/** @param {import("./upstream.mjs").ModelRequest} request */
const pathIn = ({ messages }) =>
  messages
    .flatMap(({ blocks }) => blocks)
    .flatMap(({ kind, id, text }) => (kind === "call" ? [id] : kind === "text" ? marksIn(text) : []));

/**
 * After every action, history must equal what the page drew, and the model must have been sent exactly that path.
 * @param {import("./harness.mjs").TestContext} t
 * @param {number} seed
 * @param {(server: Awaited<ReturnType<typeof setupFrontEnd>>["server"]) => Page} openPage
 */
export async function walk(t, seed, openPage) {
  const folder = mkdtempSync(join(tmpdir(), "rejoin-walk-"));
  const { server, upstream, payments, restart } = await setupFrontEnd(t, {
    DATABASE_URL: `sqlite://${folder}/chat.db`,
    LEASE_MS: 1000,
    MODEL_MAX_ATTEMPTS: 1,
    HISTORY_MAX_MESSAGES: 1000,
    RATE_LIMIT_MAX_TOOL_CALLS: 1000,
  });
  t.after(() => t.after(() => rmSync(folder, { recursive: true, force: true })));
  const [page, random] = [openPage(server), randomFrom(seed)];
  let [hangs, asked] = [false, 0];
  const model = startModel(upstream, () => (hangs ? "hang" : REPLIES[random(REPLIES.length)]));

  const questions = () => page.path().filter((mark) => mark.startsWith("question")).length;
  /** @type {number[]} */
  const approved = [];
  const turns = {
    send: () => page.send(`question-${++asked}`),
    edit: () => page.edit(random(questions()), `question-${++asked}`),
    regenerate: () => page.regenerate(random(questions())),
    async retry() {
      const finished = page.path();
      await page.regenerate(questions() - 1);
      assert.deepEqual(page.path().slice(0, finished.length), finished, "a retry keeps the finished steps");
    },
    approve() {
      if (model.payment) approved.push(model.payment);
      return page.answer(true);
    },
    refuse: () => page.answer(false),
  };

  /** @returns {(keyof typeof turns)[]} */
  function choices() {
    if (!questions()) return ["send"];
    if (page.isPaused()) return ["approve", "approve", "approve", "refuse", "send", "edit", "regenerate"];
    if (page.hasFailed()) return ["retry", "retry", "retry", "send", "edit", "regenerate"];
    return ["send", "send", "send", "send", "edit", "regenerate"];
  }

  /**
   * @param {() => Promise<unknown>} action
   * @param {"cancel" | "kill"} how
   */
  async function interrupt(action, how) {
    const before = upstream.requests.length;
    hangs = true;
    const running = action();
    const isHalfDrawn = () => upstream.requests.length > before && page.path().includes(model.mark);
    await Promise.race([running, until(isHalfDrawn, "half an answer")]);
    hangs = false;
    if (how === "cancel") return Promise.all([running, server.call("POST", "/sessions/s/cancel")]);
    await Promise.allSettled([running, restart()]);
    await (random(2) ? page.rejoin() : page.reload());
  }

  const taken = [];
  for (let step = 1; step <= STEPS; step++) {
    const options = choices();
    const name = options[random(options.length)];
    // Restarts are slow, so they come at fixed steps.
    const how = step % 25 === 0 ? "kill" : random(7) === 0 ? "cancel" : undefined;
    taken.push(how ? `${name} and ${how}` : name);
    try {
      const before = upstream.requests.length;
      await (how ? interrupt(turns[name], how) : turns[name]());
      assert.ok(upstream.requests.length > before, "the model was called");
      assert.equal(page.hasFailed(), model.hasFailed, "the page shows a failure exactly when there was one");
      const sent = pathIn(upstream.requests[upstream.requests.length - 1]);
      assert.deepEqual([...sent, ...model.said], page.path(), "the model was sent the page's path");
      assert.deepEqual(
        payments().map(({ amount }) => amount),
        approved,
        "each approved payment is made once, and no other",
      );
      await page.assertReloads();
      if (step % 25 === 12) await restart();
      if (random(6) === 0) {
        taken.push("reload");
        await page.reload();
        await page.assertReloads();
      }
    } catch (error) {
      t.diagnostic(`Seed ${seed} failed after: ${taken.join(", ")}`);
      throw error;
    }
  }
}
