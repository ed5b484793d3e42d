// What the examples share: a small JSON server, and running Rejoin until Ctrl-C.
import { spawn } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

/**
 * @typedef {{method?: string, path: string, headers: http.IncomingHttpHeaders, body: any}} Request
 * @typedef {(request: Request) => [status: number, body?: unknown]} Handler
 */

/** @param {http.Server} server */
async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return /** @type {import("node:net").AddressInfo} */ (server.address()).port;
}

/**
 * Serves JSON on a free loopback port, and gives its URL.
 * @param {Handler} handler
 */
export async function serve(handler) {
  const server = http.createServer(async (request, response) => {
    const { method, url = "", headers } = request;
    const body = await json(request).catch(() => undefined);
    const [status, answer] = handler({ method, path: url.split("?")[0], headers, body });
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(answer));
  });
  return `http://127.0.0.1:${await listen(server)}`;
}

const OPTIONS = process.argv.slice(2);
if (OPTIONS.length && OPTIONS[0] !== "--local") {
  console.error(`Unknown option ${OPTIONS[0]}. The only one is --local, followed by those of scripts/try-local.`);
  process.exit(1);
}

/** @type {Set<import("node:child_process").ChildProcess>} */
const running = new Set();
let stopping = false;

function stop() {
  stopping = true;
  if (!running.size) process.exit();
  for (const child of running) child.kill("SIGTERM");
}
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, stop);

/**
 * With `--local`, scripts/try-local starts Rejoin on a local model, and gets the arguments that follow.
 * @param {string[]} options
 */
function commandFor([first, ...rest]) {
  /** @param {string} path */
  const inRepository = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
  if (first === "--local") return [inRepository("scripts/try-local"), ...rest];
  const { REJOIN_BIN } = process.env;
  return REJOIN_BIN ? [REJOIN_BIN] : ["cargo", "run", "--manifest-path", inRepository("Cargo.toml")];
}

/**
 * Runs Rejoin in the current folder, so that your environment and .env apply wherever `settings` are silent.
 * When it ends, so does the example.
 * @param {URL} toolsFile
 * @param {Record<string, string>} settings
 */
export function runRejoin(toolsFile, settings, options = OPTIONS) {
  const [command, ...args] = commandFor(options);
  const onlyTheseTools = {
    TOOLS_FILE: fileURLToPath(toolsFile),
    AGENTS_DIR: "",
    BUILTIN_TOOLS: "none",
    MCP_SERVER_URL: "",
    MCP_API_KEY: "",
  };
  const child = spawn(command, args, { stdio: "inherit", env: { ...process.env, ...onlyTheseTools, ...settings } });
  running.add(child);
  child.on("error", ({ message }) => console.error(`${message}: install Rust, or set REJOIN_BIN to a built binary`));
  child.on("close", (status) => {
    running.delete(child);
    if (stopping) return void (running.size || process.exit());
    process.exitCode = status === 0 ? 0 : 1;
    stop();
  });
}

/**
 * Runs a Rejoin that only this example talks to, and gives its URL once it is ready.
 * @param {URL} toolsFile
 * @param {Record<string, string>} settings
 */
export async function runPrivateRejoin(toolsFile, settings) {
  const probe = http.createServer();
  const port = await listen(probe);
  await once(probe.close(), "close");
  runRejoin(toolsFile, { HOST: "127.0.0.1", PORT: String(port), BASE_PATH: "", DATABASE_URL: "", ...settings }, []);

  const url = `http://127.0.0.1:${port}`;
  // No deadline: Cargo may be building.
  while (!(await fetch(`${url}/ready`).catch(() => undefined))?.ok) await sleep(100);
  return url;
}
