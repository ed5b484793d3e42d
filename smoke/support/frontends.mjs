// What the tests of the two front-end protocols share.
import { createHmac } from "node:crypto";
import { openai } from "./dialects.mjs";
import { blocksOf } from "./dialects/common.mjs";
import { setup } from "./harness.mjs";
import { startApi } from "./services.mjs";

export const REFUSAL = "Sorry, I can't help with that.";
export const JWT_SECRET = "a-secret-for-the-front-end-tests-0123456789";

/** @param {string} expression */
export const calculate = (expression) => ({ name: "calculate", input: { expression } });

export const SUM = calculate("1 + 1");
export const PAY = { name: "pay", input: { amount: 5 } };

/** A tool of the page, as the model calls it, and its description. */
export const LOOK = { name: "get_selection", input: { format: "text" } };
export const LOOK_TOOL = {
  name: LOOK.name,
  description: "What the user has selected",
  inputSchema: { type: "object", properties: { format: { type: "string" } }, required: ["format"] },
};

/** The ways in which a step's first attempt can fail. */
export const FAILURES = { "in mid-text": { breakAfter: 2 }, "at once": { refuse: [500] } };

/**
 * The headers of a user, for a server that has JWT_SECRET.
 * @param {string} sub
 */
export function asUser(sub) {
  const parts = [{ alg: "HS256" }, { sub, exp: Math.floor(Date.now() / 1000) + 3600 }];
  const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  return { authorization: `Bearer ${signed}.${createHmac("sha256", JWT_SECRET).update(signed).digest("base64url")}` };
}

/**
 * A server that blocks "taboo", with a tool `pay` that needs approval and a form for it.
 * `payments()` gives the input of each call to `pay` that ran.
 * @param {import("./harness.mjs").TestContext} t
 * @param {import("./harness.mjs").Settings} [settings]
 * @param {object} [moreTools] further sections of the tools file
 */
export async function setupFrontEnd(t, settings, moreTools) {
  const bank = await startApi(t);
  const inputSchema = { type: "object", properties: { amount: { type: "number" } }, required: ["amount"] };
  const tools = {
    httpTools: { pay: { description: "Pay a bill", method: "POST", url: bank.url, inputSchema } },
    componentTools: { show_form: { description: "A form for paying", component: "form", submitTo: "pay" } },
    ...moreTools,
  };
  const env = { APPROVAL_REQUIRED_TOOLS: "pay", MODERATION_BLOCKED_TERMS: "taboo", ...settings };
  const options = { provider: "openai", env, files: { "tools.json": JSON.stringify(tools) } };
  const { server, upstream } = await setup(t, options);
  let running = server;
  return {
    server,
    upstream,
    payments: () => bank.requests.map(({ text }) => JSON.parse(text)),
    /** `kill -9`, and a new process on the same port. */
    async restart() {
      await running.stop("SIGKILL");
      running = (await setup(t, { ...options, upstream, env: { ...env, PORT: server.port } })).server;
    },
  };
}

/**
 * The texts of the model's last request, in order.
 * @param {import("./upstream.mjs").Upstream} upstream
 */
export const textsSent = ({ requests }) =>
  (requests.at(-1)?.messages ?? []).flatMap((message) => blocksOf(message, "text").map(({ text }) => text));

/**
 * The tool results of the model's last request, in order.
 * @param {import("./upstream.mjs").Upstream} upstream
 */
export const resultsSent = ({ requests }) =>
  (requests.at(-1)?.messages ?? []).flatMap((message) => blocksOf(message, "result").map(({ text }) => text));

/**
 * The stored messages of the session "s".
 * @param {ReturnType<typeof import("./client.mjs").clientOf>} server
 * @returns {Promise<any[]>}
 */
export const storedMessages = async (server) => (await server.get("/sessions/s")).body.messages;

/** @param {Parameters<typeof storedMessages>[0]} server */
export const storedTexts = async (server) => (await storedMessages(server)).map(({ content }) => content[0].text);

/**
 * Makes the next model call, or the one `after` that many more, say "Half ", and on `release()` "and half."
 * @param {import("./upstream.mjs").Upstream} upstream
 */
export function holdAnswer(upstream, { after = 0 } = {}) {
  const reply = { calls: [], hasText: true, stop: "end_turn", usage: { input: 1, output: 2 } };
  const held = { release() {} };
  /** @type {Promise<void>} */
  const released = new Promise((resolve) => (held.release = resolve));
  upstream.override = (_, response) => {
    if (after-- !== 0) return;
    response.writeHead(200, { "content-type": openai.contentType });
    response.write(`${openai.open(reply)}${openai.token("Half ")}`);
    return released.then(() => response.end([openai.token("and half."), ...openai.close(reply)].join("")));
  };
  return held;
}
