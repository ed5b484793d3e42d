// The servers that are measured. Each is started afresh for each measure.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { inRepository, providerEnv } from "../../smoke/support/harness.mjs";
import { startPostgres } from "../../smoke/support/postgres.mjs";
import { CHAT } from "../support/load.mjs";

/**
 * @typedef {import("../../smoke/support/harness.mjs").Settings} Settings
 * @typedef {import("../support/load.mjs").Protocol} Protocol
 *
 * @typedef {object} Surroundings
 * @property {import("../support/owner.mjs").Owner} owner lasts for the whole benchmark
 * @property {string} modelUrl
 * @property {{url: string, cert: string}} secure the same model, behind TLS
 * @property {number} port
 *
 * @typedef {object} Plan
 * @property {Settings} settings
 * @property {import("../../smoke/support/harness.mjs").Launch} [launch]
 * @property {() => Promise<number[]>} [databasePids]
 *
 * @typedef {object} Subject
 * @property {string} title
 * @property {Protocol} protocol
 * @property {(surroundings: Surroundings) => Plan | Promise<Plan>} plan
 */

const POLICIES = { MODERATION_BLOCKED_TERMS: "forbidden phrase,secret plan,bad word" };

/** @type {(provider: string, modelUrl: string, more?: Settings) => Settings} */
const agentSettings = (provider, modelUrl, more) => ({ ...providerEnv(provider, modelUrl), ...POLICIES, ...more });

/** @type {(title: string, provider: string, more?: Settings) => Subject} */
const rejoin = (title, provider, more) => ({
  title,
  protocol: CHAT,
  plan: ({ modelUrl }) => ({ settings: agentSettings(provider, modelUrl, more) }),
});

/** @type {Awaited<ReturnType<typeof startPostgres>> | undefined} */
let cluster;

/** @type {Subject["plan"]} */
async function planOnPostgres({ owner, modelUrl }) {
  const { url, sql } = (cluster ??= await startPostgres(owner));
  await sql("drop database if exists bench with (force)");
  await sql("create database bench");
  const others = "select pid from pg_stat_activity where pid <> pg_backend_pid()";
  return {
    settings: agentSettings("bedrock", modelUrl, { DATABASE_URL: url.replace(/\w+$/, "bench") }),
    databasePids: async () => (await sql(others)).split("\n").map(Number),
  };
}

/**
 * Through a relay, the client speaks Bedrock's own protocol.
 * @type {Protocol}
 */
const BEDROCK = {
  path: "/model/scripted/converse-stream",
  request: (text) => ({ messages: [{ role: "user", content: [{ text }] }] }),
  async textOf(body) {
    assert.ok(body.includes('"stopReason":"end_turn"'), "a relayed answer has no end");
    return Array.from(body.matchAll(/"delta":{"text":"([^"]*)"/g), ([, text]) => text).join("");
  },
};

/** @param {string} body */
const payloadsOf = (body) => Array.from(body.matchAll(/^data: ({.*)$/gm), ([, json]) => JSON.parse(json));

/** @type {Protocol} */
const COMPLETIONS = {
  path: "/v1/chat/completions",
  request: (content) => ({ model: "default", stream: true, messages: [{ role: "user", content }] }),
  async textOf(body) {
    const choices = payloadsOf(body).map(({ choices }) => choices[0]);
    assert.equal(choices.at(-1).finish_reason, "stop");
    return choices.map(({ delta }) => delta.content ?? "").join("");
  },
};

/** @type {Protocol} */
const RESPONSES = {
  path: "/v1/responses",
  request: (input) => ({ model: "default", stream: true, input }),
  async textOf(body) {
    const events = payloadsOf(body);
    assert.equal(events.at(-1).type, "response.completed");
    return events.map(({ type, delta }) => (type === "response.output_text.delta" ? delta : "")).join("");
  },
};

/** @type {Subject["plan"]} */
function planRelay({ modelUrl, port }) {
  const configuration = readFileSync(inRepository("benches/speed/nginx.conf"), "utf8")
    .replace("$MODEL", new URL(modelUrl).host)
    .replace("$PORT", String(port));
  const args = ["-p", ".", "-c", "nginx.conf", "-e", "stderr"];
  return { settings: {}, launch: { command: "nginx", args, files: { "nginx.conf": configuration } } };
}

/** @type {(title: string, settings?: Record<string, string>) => Subject} */
const peer = (title, settings = {}) => ({
  title,
  protocol: CHAT,
  plan: ({ modelUrl }) => ({
    settings: agentSettings("bedrock", modelUrl, { NODE_ENV: "production", ...settings }),
    launch: { command: process.execPath, args: [inRepository("benches/peer/server.mjs")] },
  }),
});

/** @type {(subject: Subject) => Subject} */
const overHttps = (subject) => ({
  ...subject,
  async plan(surroundings) {
    const { url, cert } = surroundings.secure;
    const { settings, launch, databasePids } = await subject.plan({ ...surroundings, modelUrl: url });
    return {
      settings: { ...settings, SSL_CERT_FILE: "roots.pem", NODE_EXTRA_CA_CERTS: "roots.pem" },
      launch: { ...launch, files: { "roots.pem": cert } },
      databasePids,
    };
  },
});

/** @type {Record<string, Subject>} */
export const SUBJECTS = {
  rejoin: overHttps(rejoin("Rejoin", "bedrock")),
  // The path is relative to the server's own new folder.
  sqlite: overHttps(rejoin("Rejoin, SQLite", "bedrock", { DATABASE_URL: "sqlite://sessions.db" })),
  peer: overHttps(peer("Express + Strands")),
  completions: overHttps({ ...rejoin("Rejoin, /v1/chat/completions", "bedrock"), protocol: COMPLETIONS }),
  responses: overHttps({ ...rejoin("Rejoin, /v1/responses", "bedrock"), protocol: RESPONSES }),
  postgres: overHttps({ title: "Rejoin, PostgreSQL", protocol: CHAT, plan: planOnPostgres }),
  anthropic: overHttps(rejoin("Rejoin, Anthropic", "anthropic")),
  openai: overHttps(rejoin("Rejoin, OpenAI", "openai")),
  http: rejoin("Rejoin, http:// model", "bedrock"),
  "peer-http": peer("Express + Strands, http:// model", { PEER_HTTP1: "true" }),
  nginx: { title: "nginx, http:// model", protocol: BEDROCK, plan: planRelay },
};

/** The subjects that the limits are about. */
export const HEADLINE = ["rejoin", "sqlite", "peer", "completions", "responses"];
/** By default they take only the measure that has a limit. */
export const VIEWS = ["completions", "responses"];
