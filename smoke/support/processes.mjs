// Child processes, ports and waiting: what every suite needs to run other programs.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import net from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

/** @typedef {ReturnType<typeof startProcess>} Process */

const LOG_LIMIT = 100_000;

/** @type {Set<() => void>} */
const killers = new Set();
process.on("exit", () => killers.forEach((kill) => kill()));
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

/** @param {string} path relative to the repository's root */
export const inRepository = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

/**
 * Listens on loopback and gives the port.
 * @param {net.Server} server
 */
export async function listenOn(server, port = 0) {
  await once(server.listen({ port, host: "127.0.0.1", backlog: 16384 }), "listening");
  return /** @type {net.AddressInfo} */ (server.address()).port;
}

export async function freePort() {
  const probe = net.createServer();
  const port = await listenOn(probe);
  await once(probe.close(), "close");
  return port;
}

/**
 * @param {number} port
 * @returns {Promise<boolean>}
 */
export const isListening = (port) =>
  new Promise((answer) => {
    const socket = net.connect(port, "127.0.0.1", () => answer(Boolean(socket.destroy())));
    socket.on("error", () => answer(false));
  });

/**
 * Polls `check` until it gives something truthy, and gives that.
 * @template T
 * @param {() => T | Promise<T>} check
 * @param {string} what
 * @returns {Promise<NonNullable<T>>}
 */
export async function until(check, what, ms = 30_000) {
  for (const deadline = Date.now() + ms; ; await sleep(10)) {
    const value = await check();
    if (value) return value;
    assert.ok(Date.now() < deadline, `waited ${ms} ms for ${what}`);
  }
}

/**
 * Runs a program, keeps the end of its output in `log`, and never lets it outlive this process.
 * @param {string} command
 * @param {string[]} args
 * @param {import("node:child_process").SpawnOptions & {stopSignal?: NodeJS.Signals}} options
 *   `stopSignal` is for programs that must be given the chance to end their own children.
 */
export function startProcess(command, args, { stopSignal = "SIGKILL", ...options } = {}) {
  const child = spawn(command, args, { stdio: ["ignore", "pipe", "pipe"], ...options });
  const kill = () => void child.kill(stopSignal);
  killers.add(kill);
  /** @param {string} text */
  const record = (text) => void (running.log = (running.log + text).slice(-LOG_LIMIT));
  for (const pipe of [child.stdout, child.stderr]) pipe?.setEncoding("utf8").on("data", record);
  child.on("error", (error) => record(error.message));

  /** @type {Promise<number | null>} */
  const exited = new Promise((done) =>
    child.on("close", (code) => {
      killers.delete(kill);
      running.ended = true;
      done(code);
    }),
  );
  const running = {
    pid: /** @type {number} */ (child.pid),
    stdin: child.stdin,
    log: "",
    ended: false,
    exited,
    /** @param {NodeJS.Signals} name */
    signal: (name) => child.kill(name),
    /** Resolves with the exit status. */
    stop(signal = stopSignal) {
      child.kill(signal);
      return exited;
    },
    /**
     * Like `until`, but fails at once, with the log, if the program exits.
     * @template T
     * @param {() => T | Promise<T>} check
     * @returns {Promise<NonNullable<T>>}
     */
    async ready(check) {
      const checkAlive = () => {
        assert.ok(!running.ended, "it exited");
        return check();
      };
      try {
        return await until(checkAlive, "it", 90_000);
      } catch (cause) {
        kill();
        throw new Error(`${command} did not start: ${running.log}`, { cause });
      }
    },
  };
  return running;
}
