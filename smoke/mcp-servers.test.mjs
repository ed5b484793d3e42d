// Rejoin as an MCP client, against servers built on the official TypeScript SDK, on Python's FastMCP,
// and on an old release of the official Python SDK.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import {
  freePort,
  inRepository,
  isListening,
  named,
  PROVIDERS,
  resultsOf,
  setup,
  startProcess,
  test,
  until,
} from "./support/harness.mjs";
import { script } from "./support/upstream.mjs";

const EVERYTHING = inRepository("node_modules/@modelcontextprotocol/server-everything/dist/index.js");
const KEY = "ledger-key-4711";

/** Starts a server on a port of its own. `restart()` is kill -9 and a new process on the same port. */
async function startPeer(t, launch, path = "/mcp") {
  const port = await freePort();
  const peer = { url: `http://127.0.0.1:${port}${path}` };
  t.after(() => peer.process.stop());
  peer.restart = async () => {
    await peer.process?.stop();
    peer.process = launch(String(port));
    await peer.process.ready(() => isListening(port));
  };
  await peer.restart();
  return peer;
}

function startEverything(t, transport, path) {
  const args = ["--import", inRepository("smoke/peers/loopback-only.mjs"), EVERYTHING, transport];
  return startPeer(t, (PORT) => startProcess(process.execPath, args, { env: { PORT } }), path);
}

const startLedger = (t) =>
  startPeer(t, (port) => {
    const env = { PATH: process.env.PATH, FASTMCP_CHECK_FOR_UPDATES: "off" };
    return startProcess("python3", [inRepository("smoke/peers/ledger.py"), port, KEY], { env });
  });

const everythingOverStdio = (env) => ({
  "tools.json": JSON.stringify({
    mcpServers: { everything: { command: process.execPath, args: [EVERYTHING, "stdio"], env } },
  }),
});

const childOf = (server) => Number(execFileSync("pgrep", ["-P", server.pid]));

const toolNames = async (server) => (await server.get("/mcp/tools")).body.tools.map(({ name }) => name);

/** The name under which a tool is offered, once its server is mounted. */
const mounted = (server, name) =>
  until(
    async () => (await toolNames(server)).find((offered) => offered.includes(name.replaceAll("-", "_"))),
    `${name} to be mounted`,
  );

/** Has the model call one tool, and gives the turn's events. */
async function callTool(server, name, input, options) {
  const events = await server.stream(
    { message: script({ tools: [{ name: await mounted(server, name), input }] }) },
    options,
  );
  assert.equal(events.at(-1).data.stopReason, "endTurn", JSON.stringify(events.at(-1)));
  return events;
}

const replyTo = async (server, name, input) => (await callTool(server, name, input)).at(-1).data.reply;

/** Stream options that run `action` once, as soon as the tool reports progress. */
function onFirstProgress(action) {
  return {
    async stop({ event }, events) {
      if (event === "toolStreamUpdateEvent" && named(events, event).length === 1) await action();
    },
  };
}

const transports = {
  async "Streamable HTTP"(t, provider) {
    const { url, restart } = await startEverything(t, "streamableHttp");
    return { ...(await setup(t, { provider, env: { MCP_SERVER_URL: url } })), restart };
  },
  async "HTTP+SSE"(t, provider) {
    const { url, restart } = await startEverything(t, "sse", "/sse");
    return { ...(await setup(t, { provider, env: { MCP_SERVER_URL: url } })), restart };
  },
  async stdio(t, provider) {
    const started = await setup(t, { provider, files: everythingOverStdio() });
    return { ...started, restart: () => process.kill(childOf(started.server), "SIGKILL") };
  },
};

for (const [transport, mount] of Object.entries(transports)) {
  for (const provider of PROVIDERS) {
    test(`server-everything over ${transport}: each kind of result reaches the model (${provider})`, async (t) => {
      const { server, upstream } = await mount(t, provider);
      assert.equal(await replyTo(server, "get-sum", { a: 2, b: 40 }), "results: The sum of 2 and 40 is 42.");
      assert.match(await replyTo(server, "get-structured-content", { location: "Chicago" }), /Light rain/);
      assert.match(await replyTo(server, "get-resource-links", { count: 1 }), /demo:\/\/resource/);
      assert.match(await replyTo(server, "get-resource-reference", {}), /plaintext resource/);
      // On Chat Completions an image follows the result in a message of its own, which the reply would echo.
      await replyTo(server, "get-tiny-image", {});
      assert.match(JSON.stringify(upstream.requests.at(-1).messages), /MCP logo.*file\.png/);
    });
  }

  test(`server-everything over ${transport}: progress is streamed`, async (t) => {
    const { server } = await mount(t);
    const events = await callTool(server, "trigger-long-running-operation", { duration: 1.5, steps: 3 });
    const progress = named(events, "toolStreamUpdateEvent").map(({ data }) => data.event.data);
    // The last report is sent together with the result, which may overtake it.
    assert.deepEqual(progress.slice(0, 2), [
      { progress: 1, total: 3 },
      { progress: 2, total: 3 },
    ]);
    assert.equal(resultsOf(events)[0].status, "success");
  });

  test(`server-everything over ${transport}: killed in mid-call, it fails that call and is used again`, async (t) => {
    const { server, restart } = await mount(t);
    const events = await callTool(
      server,
      "trigger-long-running-operation",
      { duration: 600, steps: 3000 },
      onFirstProgress(restart),
    );
    assert.equal(resultsOf(events)[0].status, "error");
    assert.doesNotMatch(
      events.at(-1).data.reply,
      /timed out|did not answer/,
      "the loss is noticed before the deadline",
    );
    await until(async () => /is 3\./.test(await replyTo(server, "get-sum", { a: 1, b: 2 })), "a new connection");
  });
}

test("a stdio server gets its own environment and none of our secrets, and ends with us", async (t) => {
  const { server } = await setup(t, { files: everythingOverStdio({ GREETING: "hello" }) });
  const environment = await replyTo(server, "get-env", {});
  assert.match(environment, /"GREETING": ?"hello"/);
  assert.doesNotMatch(environment, /AWS_/);

  const child = childOf(server);
  assert.equal(await server.stop("SIGTERM"), 0);
  const isRunning = () => new RegExp(`^ *${child} +[^Z ]`, "m").test(execFileSync("ps", ["-A", "-o", "pid=,stat="]));
  await until(() => !isRunning(), "the child to end");
});

const invoice = {
  lines: [
    { quantity: 3, price: 2.5 },
    { quantity: 1, price: 10 },
  ],
};

for (const provider of PROVIDERS) {
  test(`FastMCP behind a bearer key: nested input, results and errors get through (${provider})`, async (t) => {
    const ledger = await startLedger(t);
    const { server } = await setup(t, { provider, env: { MCP_SERVER_URL: ledger.url, MCP_API_KEY: KEY } });
    assert.equal(await replyTo(server, "total", invoice), "results: 17.5");
    const failed = await callTool(server, "total", { lines: [] });
    assert.equal(resultsOf(failed)[0].status, "error");
    assert.match(failed.at(-1).data.reply, /An invoice needs a line/);
  });
}

test("FastMCP with the wrong key: the log says so without the key, and local tools work", async (t) => {
  const ledger = await startLedger(t);
  const { server } = await setup(t, { env: { MCP_SERVER_URL: ledger.url, MCP_API_KEY: "wrong-key-0815" } });
  await until(() => /\b401\b|auth/i.test(server.log), "the refusal to be logged");
  assert.match(await replyTo(server, "calculate", { expression: "6 * 7" }), /42/);
  assert.ok(!(await toolNames(server)).includes("total"));
  assert.doesNotMatch(server.log, /wrong-key-0815/);
});

test("FastMCP killed in mid-call: the outcome is unknown, nothing is repeated, and it is used again", async (t) => {
  const ledger = await startLedger(t);
  const { server } = await setup(t, { env: { MCP_SERVER_URL: ledger.url, MCP_API_KEY: KEY } });
  const first = ledger.process;
  const events = await callTool(server, "transfer", {}, onFirstProgress(ledger.restart));
  assert.equal(named(events, "afterToolCallEvent")[0].data.outcome, "unknown");

  await until(async () => /17\.5/.test(await replyTo(server, "total", invoice)), "a new connection");
  assert.deepEqual((first.log + ledger.process.log).match(/transfer began/g), ["transfer began"]);
});

const PARCELS = inRepository("smoke/peers/parcels.py");

/** The interpreter of the environment that lies inside the usual one. */
const oldPython = () =>
  `${execFileSync("python3", ["-c", "import sys; print(sys.prefix)"], { encoding: "utf8" }).trim()}/mcp-1.9/bin/python`;

async function parcelsAt(t, path, transport, ...options) {
  const { url } = await startPeer(t, (port) => startProcess(oldPython(), [PARCELS, transport, port, ...options]), path);
  return { url };
}

const oldServers = {
  stdio: () => ({ command: oldPython(), args: [PARCELS, "stdio"] }),
  "Streamable HTTP, which it redirects to /mcp/": (t) => parcelsAt(t, "/mcp", "streamable-http"),
  "Streamable HTTP without sessions": (t) => parcelsAt(t, "/mcp", "streamable-http", "stateless"),
  "HTTP+SSE": async (t) => ({ type: "sse", ...(await parcelsAt(t, "/sse", "sse")) }),
};

for (const [transport, entry] of Object.entries(oldServers)) {
  test(`Python's mcp 1.9.0 over ${transport}: results, errors and long numbers get through`, async (t) => {
    const files = { "tools.json": JSON.stringify({ mcpServers: { parcels: await entry(t) } }) };
    const { server } = await setup(t, { files });
    assert.equal(await replyTo(server, "next_parcel", { number: 41 }), "results: 42");
    assert.match(await replyTo(server, "next_parcel", { number: -1 }), /No parcel has a negative number/);

    const response = await fetch(`${server.url}/mcp/tools/call`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: '{"tool_call":{"name":"next_parcel","arguments":{"number":9400123456789012345678}}}',
    });
    assert.equal((await response.json()).content[0].text, "9400123456789012345679");
    assert.doesNotMatch(server.log, /is unavailable/);
  });
}
