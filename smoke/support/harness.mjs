// Starts the server under test as a process. SERVER names the executable (default: target/debug/rejoin).
import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { test as nodeTest } from "node:test";
import { clientOf } from "./client.mjs";
import { freePort, inRepository, startProcess } from "./processes.mjs";
import { startUpstream } from "./upstream.mjs";

export { setTimeout as sleep } from "node:timers/promises";
export * from "./client.mjs";
export * from "./processes.mjs";

/**
 * @typedef {import("node:test").TestContext} TestContext
 * @typedef {Record<string, string | number | boolean>} Settings
 *
 * @typedef {object} Launch
 * @property {Record<string, string | Buffer>} [files]
 * @property {string} [command] a program to run in place of SERVER
 * @property {string[]} [args]
 * @property {NodeJS.Signals} [stopSignal]
 */

export const SERVER = resolve(process.env.SERVER ?? inRepository("target/debug/rejoin"));
export const PROVIDERS = ["bedrock", "anthropic", "openai"];

/** @type {(name: string, body: (t: TestContext) => void | Promise<void>) => Promise<void>} */
export const test = (name, body) => nodeTest(name, { timeout: 180_000 }, body);

/**
 * Settings that point one provider, and nothing else, at the upstream.
 * @type {(provider: string, url: string) => Settings}
 */
export const providerEnv = (provider, url) => ({
  MODEL_PROVIDER: provider,
  ...{
    bedrock: { AWS_ENDPOINT_URL_BEDROCK_RUNTIME: url, AWS_ACCESS_KEY_ID: "test", AWS_SECRET_ACCESS_KEY: "test" },
    anthropic: { ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: "test", ANTHROPIC_MODEL: "scripted" },
    openai: { OPENAI_BASE_URL: `${url}/v1`, OPENAI_API_KEY: "test", OPENAI_MODEL: "scripted" },
  }[provider],
});

/** Settings under which the server contacts nothing off this machine. */
export async function offline() {
  const nowhere = `http://127.0.0.1:${await freePort()}`;
  return {
    AWS_EC2_METADATA_DISABLED: true,
    MCP_SERVER_URL: "",
    OPEN_METEO_URL: nowhere,
    SEARCH_URL: nowhere,
    ALPHAVANTAGE_URL: nowhere,
  };
}

/**
 * Runs the server with only these settings, in a new folder that holds only `files`.
 * @param {Settings} settings
 * @param {Launch} launch
 */
export async function startServer(settings, { files = {}, command = SERVER, args = [], stopSignal } = {}) {
  const port = Number(settings.PORT ?? (await freePort()));
  const cwd = mkdtempSync(join(tmpdir(), "rejoin-"));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(cwd, name)), { recursive: true });
    writeFileSync(join(cwd, name), content);
  }
  const all = { PATH: process.env.PATH, HOME: cwd, PORT: port, ...(await offline()), ...settings };
  const env = Object.fromEntries(Object.entries(all).map(([name, value]) => [name, String(value)]));

  const startedAt = performance.now();
  const server = startProcess(command, args, { cwd, env, stopSignal });
  server.exited.then(() => rmSync(cwd, { recursive: true, force: true }));
  const client = clientOf(`http://127.0.0.1:${port}`);
  await server.ready(() => client.get("/health").catch(() => null));
  return Object.assign(server, client, { port, cwd, startMs: performance.now() - startedAt });
}

/**
 * An upstream and a server for one test, which fails if the server ever broke a rule of the model API.
 * @param {TestContext} t
 * @param {Launch & {provider?: string, env?: Settings, upstream?: import("./upstream.mjs").Upstream}} options
 */
export async function setup(t, { provider = "bedrock", env = {}, upstream: shared, ...launch } = {}) {
  const upstream = shared ?? (await startUpstream());
  const started = startServer({ ...providerEnv(provider, upstream.url), ...env }, launch);
  t.after(() =>
    started.then(
      (server) => server.stop(),
      () => {},
    ),
  );
  if (!shared) {
    t.after(() => {
      upstream.stop();
      // Checked last of all, so that a failure here leaves nothing running.
      t.after(() => assert.deepEqual(upstream.rejections, [], "requests that the real API would refuse"));
    });
  }
  return { server: await started, upstream };
}
