// A scripted, strict stand-in for the Bedrock, Anthropic and OpenAI-compatible model APIs, on one
// loopback port (HTTP/1.1 and cleartext HTTP/2). `node upstream.mjs PORT` runs it alone.
//
// The user's message ends with the script: see script(). Step N answers the Nth model call of
// that turn. With no step left it replies "results: <tool results>" or "echo: <user text>".
import http from "node:http";
import http2 from "node:http2";
import net from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { bodyOf } from "./client.mjs";
import { anthropic, bedrock, openai } from "./dialects.mjs";
import { blocksOf } from "./dialects/common.mjs";
import { listenOn } from "./processes.mjs";

/**
 * @typedef {import("./certificate.mjs").Certificate} Certificate
 * @typedef {import("./dialects/common.mjs").Dialect} Dialect
 * @typedef {import("./dialects/common.mjs").ModelRequest & Fate} ModelRequest
 *
 * @typedef {object} Fate
 * @property {string} [step] the step's index, a space, and the message that holds its script
 * @property {number} [closedAt]
 * @property {boolean} [finished]
 * @property {{at: number, input: number, output: number}} [sent] the usage that a finished reply ended with
 *
 * @typedef {object} Step
 * @property {string | string[]} [text] the text deltas
 * @property {number} [tokens] that many deltas: "t0 ", "t1 ", ...
 * @property {{name: string, input?: unknown, rawInput?: string}[]} [tools] the calls to ask for
 * @property {number} [gapMs] a pause before each delta
 * @property {boolean} [stamp] each delta is its send time in microseconds
 * @property {"max_tokens"} [stop]
 * @property {(number | "overflow")[]} [refuse] HTTP errors for the first attempts; "overflow": context too long
 * @property {number} [breakAfter] the first attempt fails after this many deltas
 * @property {"error" | "cut" | "hang"} [how] the way in which it fails
 *
 * @typedef {object} Upstream
 * @property {string} url
 * @property {ModelRequest[]} requests what it was asked
 * @property {string[]} rejections each rule of the API that was broken
 * @property {(request: ModelRequest, response: http.ServerResponse) => unknown} [override]
 *   answers in place of the script, unless it returns nothing
 * @property {() => void} stop
 */

let serial = 0;

/**
 * A user message that makes the upstream play these steps.
 * @param {Step[]} steps
 */
export const script = (...steps) =>
  `#${process.pid}.${serial++} <<${Buffer.from(JSON.stringify(steps)).toString("hex")}>>`;

/**
 * The deltas of a `tokens: count` step.
 * @param {number} count
 */
export const tokens = (count) => Array.from({ length: count }, (_, i) => `t${i} `);

export const nowMicros = () => Number(process.hrtime.bigint() / 1000n);

/** @type {(request: ModelRequest) => {key: string, step: Step}} */
function stepFor({ messages }) {
  const at = messages.findLastIndex((message) => message.role === "user" && blocksOf(message, "text").length);
  const said = blocksOf(messages[at], "text").at(-1)?.text ?? "";
  // Only at the end: a server may join the message of a failed turn to the next one.
  const scripted = said.match(/<<([0-9a-f]+)>>$/);
  const index = messages.slice(at).filter(({ role }) => role === "assistant").length;
  const step = scripted && JSON.parse(Buffer.from(scripted[1], "hex").toString())[index];
  const results = blocksOf(messages.at(-1), "result").map(({ text }) => text);
  return {
    key: `${index} ${said}`,
    step: step ?? { text: index ? `results: ${results.join(" | ")}` : `echo: ${said}` },
  };
}

/** @type {(response: http.ServerResponse, dialect: Dialect, status: number, message: string) => void} */
function refuse(response, dialect, status, message) {
  const { headers, body } = dialect.refuse(status, message);
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
}

/**
 * @param {http.ServerResponse} response
 * @param {Dialect} dialect
 * @param {Step} step
 * @param {number} attempt
 * @param {ModelRequest} request
 */
async function play(response, dialect, step, attempt, request) {
  const refusal = step.refuse?.[attempt];
  if (refusal === "overflow") return refuse(response, dialect, 400, dialect.overflow);
  if (refusal) return refuse(response, dialect, refusal, `scripted failure ${refusal}`);

  const deltas = step.tokens ? tokens(step.tokens) : [step.text ?? []].flat();
  const calls = (step.tools ?? []).map((call) => ({ id: `call_${serial++}`, ...call }));
  const stop = step.stop ?? (calls.length ? "tool_use" : "end_turn");
  const reply = { calls, hasText: deltas.length > 0, stop, usage: { input: 11, output: deltas.length + 1 } };
  response.on("close", () => (request.closedAt = Date.now()));
  response.writeHead(200, { "content-type": dialect.contentType });
  response.write(dialect.open(reply));
  for (const [i, text] of deltas.entries()) {
    if (step.gapMs) await sleep(step.gapMs);
    if (request.closedAt) return;
    if (i === step.breakAfter && attempt === 0) {
      if (step.how !== "hang") response.end(step.how === "cut" ? undefined : dialect.fail());
      return;
    }
    response.write(dialect.token(step.stamp ? `${nowMicros()} ` : text));
  }
  for (const frame of dialect.close(reply)) response.write(frame);
  response.end();
  request.finished = true;
  request.sent = { at: Date.now(), ...reply.usage };
}

/**
 * Serves HTTP/1.1 and HTTP/2 on one port, told apart by a connection's first bytes.
 * @param {(request: any, response: any) => Promise<unknown>} handle
 * @param {number} port
 */
async function serveBothVersions(handle, port) {
  const [h1, h2] = [http.createServer({ keepAliveTimeout: 120_000 }, handle), http2.createServer(handle)];
  /** @type {Set<net.Socket>} */
  const sockets = new Set();
  const server = net.createServer({ noDelay: true }, (socket) => {
    sockets.add(socket);
    socket.on("error", () => {}).on("close", () => sockets.delete(socket));
    socket.once("readable", () => {
      const head = socket.read();
      if (!head) return socket.destroy();
      socket.unshift(head);
      /** @type {net.Server} */
      const speaker = head.toString("latin1", 0, 3) === "PRI" ? h2 : h1;
      speaker.emit("connection", socket);
    });
  });
  function stop() {
    server.close();
    sockets.forEach((socket) => socket.destroy());
  }
  return { url: `http://127.0.0.1:${await listenOn(server, port)}`, stop };
}

/**
 * Serves HTTP/2 over TLS, as the hosted services do.
 * @param {(request: any, response: any) => Promise<unknown>} handle
 * @param {number} port
 * @param {Certificate} certificate
 */
async function serveSecurely(handle, port, certificate) {
  const server = http2.createSecureServer({ ...certificate, maxSessionMemory: 1000 }, handle);
  /** @type {Set<http2.Http2Session>} */
  const sessions = new Set();
  server.on("session", (session) => sessions.add(session.on("close", () => sessions.delete(session))));
  function stop() {
    server.close();
    sessions.forEach((session) => session.destroy());
  }
  return { url: `https://127.0.0.1:${await listenOn(server, port)}`, stop };
}

/** @param {{port?: number, record?: boolean, certificate?: Certificate}} options */
export async function startUpstream({ port = 0, record = true, certificate } = {}) {
  /** @type {Map<string, number>} */
  const attempts = new Map();

  /** @type {(incoming: http.IncomingMessage, response: http.ServerResponse) => Promise<unknown>} */
  async function handle(incoming, response) {
    const { url = "", headers } = incoming;
    const text = await bodyOf(incoming).catch(() => "");
    const dialect = [bedrock, anthropic, openai].find(({ path }) => path.test(url.split("?")[0]));
    if (!dialect || !text) return response.writeHead(404).end();
    const body = JSON.parse(text);
    /** @type {ModelRequest} */
    const request = { url, headers, body, at: Date.now(), ...dialect.read(body) };
    if (record) upstream.requests.push(request);
    const broken = dialect.rules(request);
    if (broken) {
      upstream.rejections.push(broken);
      return refuse(response, dialect, 400, broken);
    }
    const { key, step } = stepFor(request);
    request.step = key;
    const attempt = attempts.get(key) ?? 0;
    if (step.refuse || step.breakAfter !== undefined) attempts.set(key, attempt + 1);
    await (upstream.override?.(request, response) ?? play(response, dialect, step, attempt, request));
  }

  const listening = certificate ? serveSecurely(handle, port, certificate) : serveBothVersions(handle, port);
  /** @type {Upstream} */
  const upstream = { requests: [], rejections: [], ...(await listening) };
  return upstream;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  console.log((await startUpstream({ port: Number(process.argv[2] ?? 0), record: false })).url);
}
