// The README's first command, with its small model, through each of llama.cpp's APIs.
// The first run installs llama.cpp and downloads the model; see docs/local-model.md.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const run = promisify(execFile);
const root = fileURLToPath(new URL("..", import.meta.url));
const script = join(root, "scripts/try-local");
const binary = resolve(process.env.SERVER ?? join(root, "target/debug/rejoin"));
const nowhere = "http://127.0.0.1:9";
const timeout = 15 * 60_000;

const environment = (port) => ({
  ...process.env,
  REJOIN_BIN: binary,
  PORT: String(port),
  OPEN_METEO_URL: nowhere,
});

async function listen() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  return server;
}

// Starts the script in a process group of its own, beside a .env that points elsewhere.
async function start(t, ...args) {
  const cwd = await mkdtemp(join(tmpdir(), "rejoin-"));
  await writeFile(
    join(cwd, ".env"),
    `MODEL_PROVIDER=groq
GROQ_BASE_URL=${nowhere}
OPENAI_BASE_URL=${nowhere}
ANTHROPIC_BASE_URL=${nowhere}
MCP_SERVER_URL=${nowhere}
MCP_API_KEY=unused
BASE_PATH=/elsewhere
`,
  );
  const probe = await listen();
  const env = environment(probe.address().port);
  await once(probe.close(), "close");

  const child = spawn(script, ["--small", ...args], { cwd, env, detached: true });
  const closed = once(child, "close");
  t.after(async () => {
    child.kill();
    await closed;
    await rm(cwd, { recursive: true });
  });

  let output = "";
  await new Promise((ready, fail) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding("utf8").on("data", (text) => {
        output += text;
        if (output.includes("Ctrl-C stops")) ready();
      });
    }
    closed.then(() => fail(new Error(`try-local ended early:\n${output}`)), fail);
  });
  return { child, closed, output: () => output };
}

function assertGroupIsGone(child) {
  assert.throws(() => process.kill(-child.pid, 0), { code: "ESRCH" }, "a process was left behind");
}

for (const api of ["openai", "responses", "anthropic"]) {
  test(`the printed curl line streams a real calculate call (${api})`, { timeout }, async (t) => {
    const { child, closed, output } = await start(t, "--api", api);

    const { stdout } = await run("sh", ["-c", output().match(/curl -N .*/)[0]]);
    const events = [...stdout.matchAll(/^event: (.*)\ndata: (.*)$/gm)];
    const named = (name) => events.filter((e) => e[1] === name).map((e) => JSON.parse(e[2]));

    const [call] = named("afterToolCallEvent");
    assert.equal(call?.toolUse.name, "calculate", stdout);
    assert.deepEqual(call.result.toolResult.content, [{ json: { result: 32 } }]);
    const [done] = named("done");
    assert.equal(done?.stopReason, "endTurn", stdout);
    assert.match(done.reply, /\b32\b/);
    t.diagnostic(`${JSON.stringify(call.toolUse.input)} -> ${done.reply}`);

    // Only the script gets the signal, so it has to stop the servers itself.
    child.kill("SIGINT");
    assert.deepEqual(await once(child, "exit"), [130, null]);
    assertGroupIsGone(child);
    await closed;
  });
}

test("when llama.cpp dies, Rejoin is stopped and the log is shown", { timeout }, async (t) => {
  const { child, closed, output } = await start(t);
  const { stdout } = await run("ps", ["-A", "-o", "pid=", "-o", "ppid=", "-o", "comm="]);
  const [, pid] = stdout.match(new RegExp(`^ *(\\d+) +${child.pid} .*llama-server$`, "m"));

  process.kill(Number(pid), "SIGKILL");
  assert.deepEqual(await closed, [1, null]);
  assert.match(output(), /listening[^]*llama-server stopped/);
  assertGroupIsGone(child);
});

test("a port in use is refused in one line", async (t) => {
  const server = await listen();
  t.after(() => server.close());
  await assert.rejects(run(script, { env: environment(server.address().port) }), {
    code: 1,
    stderr: /^try-local: port \d+ is in use.*PORT.*\n$/,
  });
});
