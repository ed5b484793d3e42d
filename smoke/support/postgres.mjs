// A private PostgreSQL cluster on loopback, in a folder of its own.
// `node postgres.mjs COMMAND ...` runs a command with POSTGRES_URL set to one.
import assert from "node:assert/strict";
import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { freePort, startProcess } from "./processes.mjs";

const run = promisify(execFile);
const DEBIAN_VERSIONS = "/usr/lib/postgresql";

/** @param {string} name one of PostgreSQL's programs, which Debian keeps off PATH */
export function program(name) {
  const versions = existsSync(DEBIAN_VERSIONS) ? readdirSync(DEBIAN_VERSIONS).sort().reverse() : [];
  const folders = [
    ...(process.env.PATH ?? "").split(delimiter),
    ...versions.map((version) => join(DEBIAN_VERSIONS, version, "bin")),
  ];
  const path = folders.map((folder) => join(folder, name)).find(existsSync);
  assert.ok(path, `${name} was not found: install PostgreSQL`);
  return path;
}

/** PostgreSQL refuses to run as root. */
function unprivileged() {
  if (process.getuid?.() !== 0) return undefined;
  const [uid, gid] = ["-u", "-g"].map((flag) => Number(execFileSync("id", [flag, "nobody"])));
  return { uid, gid };
}

/**
 * `url` names its `postgres` database, as a user who may create others.
 * @param {import("./services.mjs").Owner} t
 */
export async function startPostgres(t) {
  const folder = mkdtempSync(join(tmpdir(), "rejoin-postgres-"));
  const user = unprivileged();
  if (user) chownSync(folder, user.uid, user.gid);
  const options = { cwd: folder, ...user };
  const port = String(await freePort());
  const url = `postgres://postgres@127.0.0.1:${port}/postgres`;

  /** @type {import("./processes.mjs").Process | undefined} */
  let server;
  /** `SIGINT` is PostgreSQL's orderly fast shutdown; the default, `SIGQUIT`, is as good as a crash. */
  const stop = (/** @type {NodeJS.Signals} */ signal = "SIGQUIT") => server?.stop(signal);
  t.after(async () => {
    await stop();
    rmSync(folder, { recursive: true, force: true });
  });

  /** @param {string} text */
  const sql = async (text) => (await run(program("psql"), [url, "-XqAtc", text])).stdout.trim();

  async function start() {
    const args = ["-D", folder, "-h", "127.0.0.1", "-p", port, "-k", "", "-N", "300"];
    server = startProcess(program("postgres"), args, { ...options, stopSignal: "SIGQUIT" });
    await server.ready(() => server?.log.includes("ready to accept connections"));
  }

  /** @param {NodeJS.Signals} [signal] */
  async function restart(signal) {
    await stop(signal);
    await start();
  }

  await run(
    program("initdb"),
    ["-D", folder, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"],
    options,
  );
  await start();
  return { url, sql, start, stop, restart };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const [command, ...args] = process.argv.slice(2);
  let cleanUp = () => {};
  try {
    const { url } = await startPostgres({ after: (hook) => (cleanUp = hook) });
    const child = spawn(command, args, { stdio: "inherit", env: { ...process.env, POSTGRES_URL: url } });
    process.exitCode = (await once(child, "exit"))[0] ?? 1;
  } finally {
    cleanUp();
  }
}
