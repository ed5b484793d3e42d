// Follows a guide as its reader would: it types the commands into Bash, saves the files, and compares the output.
// The only change to them is that each port becomes a free one.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { freePort, inRepository, isListening, offline, SERVER, startProcess, until } from "./harness.mjs";

/**
 * @typedef {import("./harness.mjs").TestContext} TestContext
 * @typedef {{language: string, text: string}} Block
 * @typedef {{command: string, shown?: Block}} Step
 *
 * @typedef {object} Reading
 * @property {string} modelUrl a stand-in for Anthropic's API
 * @property {Record<string, string>} [leftOut] whole commands that are not run, each with what runs in its place
 * @property {Record<string, number>} [servers] a part of each command that keeps its terminal, and the port it opens
 * @property {Record<string, number>} [ports] what each port of the guide becomes
 */

const PORTS = ["3000", "3001", "3002", "4173", "8080"];

/** A different free port for each that the guides listen on. */
export async function freePorts() {
  /** @type {Set<number>} */
  const free = new Set();
  while (free.size < PORTS.length) free.add(await freePort());
  return Object.fromEntries([...free].map((port, i) => [PORTS[i], port]));
}

/**
 * A block is a command, the output of the command just above, a file to save, or a file of the repository.
 * @param {string} guide
 */
function stepsOf(guide) {
  /** @type {Step[]} */
  const steps = [];
  for (const [, before, language, text] of guide.matchAll(/([^]*?)^```(\w+)\n([^]*?)^```$/gm)) {
    const [, verb, path] = before.match(/(save\sthis\sas|this\sis)\s`(\S+)`:\s*$/i) ?? [];
    const last = steps.at(-1);
    if (language === "sh") steps.push({ command: text.trim() });
    else if (last && !before.trim()) last.shown = { language, text };
    else if (/^save/i.test(verb)) steps.push({ command: `cat >${path} <<'END_OF_FILE'\n${text}END_OF_FILE` });
    else assert.equal(text, path && readFileSync(inRepository(path), "utf8"), `the block after: ${before.trim()}`);
  }
  return steps;
}

/**
 * A value without the fields that `shown` leaves out. Lists keep their length.
 * @type {(value: any, shown: any) => unknown}
 */
function cutTo(value, shown) {
  if (Array.isArray(value)) return value.map((item, i) => cutTo(item, shown?.[i]));
  if (!value || !shown || typeof value !== "object" || typeof shown !== "object") return value;
  return Object.fromEntries(Object.keys(shown).map((key) => [key, cutTo(value[key], shown[key])]));
}

/**
 * JSON may leave fields out. In text, `…` stands for part of a line or, alone on its line, for any lines.
 * @type {(output: string, shown: Block) => void}
 */
function assertShows(output, { language, text }) {
  if (language === "json") return assert.deepEqual(cutTo(JSON.parse(output), JSON.parse(text)), JSON.parse(text));
  const escaped = text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const pattern = escaped.replace(/^…\n/gm, "(?:.*\n)*?").replaceAll("…", ".*");
  assert.match(`${output.trim()}\n`, new RegExp(`^${pattern}$`));
}

/**
 * A Bash in a home folder of its own, with `rejoin` on its PATH. All that it starts ends with the test.
 * @param {TestContext} t
 * @param {import("./harness.mjs").Settings} settings
 */
function openTerminal(t, settings) {
  const home = mkdtempSync(join(tmpdir(), "rejoin-guide-"));
  // Links in place of the real checkout, which may have a developer's .env.
  const [checkout, bin] = [join(home, "checkout"), join(home, "bin")];
  for (const folder of [checkout, bin]) mkdirSync(folder);
  for (const folder of ["deploy", "examples"]) symlinkSync(inRepository(folder), join(checkout, folder));
  symlinkSync(SERVER, join(bin, "rejoin"));

  const all = { PATH: `${bin}:${process.env.PATH}:/usr/sbin`, HOME: home, REJOIN_BIN: SERVER, ...settings };
  const env = Object.fromEntries(Object.entries(all).map(([name, value]) => [name, String(value)]));
  // Detached, it leads a process group of its own, which is what `kill 0` ends.
  const options = { cwd: checkout, env, detached: true };
  const shell = startProcess("bash", ["-e"], { ...options, stdio: "pipe", stopSignal: "SIGTERM" });
  shell.stdin?.write("trap 'kill -KILL 0' EXIT\n");
  t.after(async () => {
    await shell.stop();
    rmSync(home, { recursive: true, force: true, maxRetries: 5 });
  });

  let count = 0;
  /**
   * Gives the command's output once it has ended or, with a port, once it listens there.
   * @param {string} command
   * @param {number} [port]
   */
  return async function run(command, port) {
    const file = join(home, `step-${count++}`);
    writeFileSync(file, command);
    const [line, finish] = [`source ${file} </dev/null >${file}.out`, `: >${file}.done`];
    shell.stdin?.write(port ? `{ ${line} 2>&1 || true; ${finish}; } &\n` : `${line}; ${finish}\n`);
    const output = () => readFileSync(`${file}.out`, "utf8");
    const hasEnded = () => existsSync(`${file}.done`);
    await until(() => shell.ended || hasEnded() || (port ? isListening(port) : false), command, 90_000);
    assert.ok(!shell.ended && !(port && hasEnded()), `this failed:\n${command}\n${output()}${shell.log}`);
    return output();
  };
}

/**
 * @param {TestContext} t
 * @param {string} name of a file in docs/guides
 * @param {Reading} reading
 */
export async function followGuide(t, name, { modelUrl, leftOut = {}, servers = {}, ports: given }) {
  const ports = given ?? (await freePorts());
  const guide = readFileSync(inRepository(`docs/guides/${name}.md`), "utf8");
  const steps = stepsOf(guide.replace(/\b\d{4}\b/g, (number) => String(ports[number] ?? number)));
  const run = openTerminal(t, {
    ...(await offline()),
    ANTHROPIC_BASE_URL: modelUrl,
    PORT: ports[3000],
    npm_config_offline: true,
    npm_config_update_notifier: false,
  });

  for (const command of Object.keys(leftOut)) {
    assert.ok(guide.includes(`\n${command}\n`), `the guide no longer has ${command}`);
    t.diagnostic(`not run: ${command}`);
  }
  /** @type {{command: string, output: string}[]} */
  const transcript = [];
  for (const { command, shown } of steps) {
    const [, port] = Object.entries(servers).find(([part]) => command.includes(part)) ?? [];
    const output = await run(leftOut[command] ?? command, port && ports[port]);
    if (shown) assertShows(output, shown);
    // The reader pastes the variables that a server prints.
    if (port) await run(output.match(/^[A-Z_\d]+=\S+$/gm)?.join("\n") ?? "");
    transcript.push({ command, output });
  }
  /** @param {string} part of a command */
  const outputOf = (part) => transcript.find(({ command }) => command.includes(part))?.output ?? assert.fail(part);
  return { ports, outputOf };
}
