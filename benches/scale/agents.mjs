// Agents whose first model is down, and agents whose files keep changing.
import assert from "node:assert/strict";
import { mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import http from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { listenOn, named, providerEnv, PROVIDERS, until } from "../../smoke/support/harness.mjs";
import { figure, median, quantile } from "../support/figures.mjs";
import { CHAT, eventsIn, loadOn, repeat, SHORT_TURN, TOOL_TURN } from "../support/load.mjs";
import { residentMiB } from "../support/usage.mjs";

/**
 * @typedef {import("./scenario.mjs").Scenario} Scenario
 * @typedef {import("../support/owner.mjs").Owner} Owner
 */

const IDLE_TIMEOUT_MS = 1000;
/** The run lasts until Rejoin has asked each model this often, in the background, whether it is back. */
const TRIALS = 2;
const SLOWDOWN = 1.5;

const FILES = 20;
const CLIENTS = 8;
/** Large, so that definitions which are not freed would show: a thousand are 31 MiB. */
const PROMPT = "Be helpful, too. ".repeat(1928);
const DRIFT_MIB = 4;
const PARTS = 10;

/** @param {Owner} owner */
function agentsFolder(owner) {
  const path = mkdtempSync(join(tmpdir(), "rejoin-agents-"));
  owner.after(() => rmSync(path, { recursive: true }));
  /** @type {(name: string, fields: object, prompt?: string) => void} */
  function write(name, fields, prompt = "Help.") {
    writeFileSync(join(path, ".new"), `---\n${JSON.stringify(fields)}\n---\n${prompt}`);
    renameSync(join(path, ".new"), join(path, `${name}.md`));
  }
  return { path, write };
}

/**
 * Clients of one agent. `attempts` gets the model of each attempt that their turns made.
 * @type {(owner: Owner, url: string, agent: string) => import("../support/load.mjs").Load & {attempts: string[]}}
 */
function loadOnAgent(owner, url, agent) {
  /** @type {string[]} */
  const attempts = [];
  const load = loadOn(owner, url, {
    path: CHAT.path,
    request: (message) => ({ message, agent }),
    async textOf(body, toolCalls) {
      attempts.push(...named(await eventsIn(body), "afterModelCallEvent").map(({ data }) => data.model));
      return CHAT.textOf(body, toolCalls);
    },
  });
  return { ...load, attempts };
}

/** @type {Scenario} */
export const fallback = {
  title: "Turns whose first model refuses or hangs",
  seconds: 300,
  async run({ owner, sized, start, show, atMost }) {
    /** @type {Record<string, number>} */
    const asked = { refusing: 0, hanging: 0 };
    const down = http.createServer((request, response) => {
      const [, how] = String(request.resume().url).split("/");
      asked[how]++;
      if (how === "refusing") response.writeHead(503).end('{"error": {"message": "The model is down."}}');
    });
    owner.after(() => down.close().closeAllConnections());
    const downUrl = `http://127.0.0.1:${await listenOn(down)}`;

    const [folder, outages] = [agentsFolder(owner), Object.keys(asked)];
    folder.write("healthy", { model: ["openai/up", "openai/spare"] });
    for (const how of outages) {
      folder.write(how, { model: [{ provider: "openai", model: how, baseUrl: `${downUrl}/${how}` }, "openai/up"] });
    }
    const settings = { AGENTS_DIR: folder.path, MODEL_IDLE_TIMEOUT_MS: IDLE_TIMEOUT_MS };
    const { url } = await start({ provider: "openai", settings });
    const subjects = ["healthy", ...outages].map((name) => ({
      name,
      load: loadOnAgent(owner, url, name),
      times: /** @type {number[]} */ ([]),
    }));
    const [healthy, ...failing] = subjects;

    await repeat(50, 1, () => healthy.load.turn(SHORT_TURN));
    for (const { name, load } of failing) {
      show(`First token of the turn that finds its model ${name}`, await load.turn(SHORT_TURN), "ms");
      assert.deepEqual(load.attempts.splice(0), [`openai/${name}`, "openai/up"]);
    }
    for (let round = 0; round < sized(500) || outages.some((how) => asked[how] <= TRIALS); round++) {
      for (const i of subjects.keys()) {
        const { load, times } = subjects[(round + i) % subjects.length];
        times.push(await load.turn(SHORT_TURN));
      }
    }

    show("Later turns of each agent, in rotation", healthy.times.length);
    for (const { name, times } of subjects) {
      const figures = [times[0], median(times), quantile(times, 0.99)].map(figure).join(", ");
      show(`First token, ${name}: the next turn, the median and the 99th percentile`, figures, "ms");
    }
    for (const { name, load, times } of failing) {
      atMost(`Median, ${name} over healthy`, median(times) / median(healthy.times), SLOWDOWN, "×");
      atMost(`Later turns that tried the ${name} model`, load.attempts.length - times.length, 0);
    }
  },
};

/** @type {Scenario} */
export const reloads = {
  title: "1,000 reloads of agents that are in use",
  seconds: 600,
  async run({ owner, fakes, sized, start, show, atMost }) {
    const [folder, names] = [agentsFolder(owner), Array.from({ length: FILES }, (_, i) => `agent-${i}`)];
    let version = 0;
    /** Every agent gets another prompt, another provider and a model that none has had. */
    function writeAll() {
      version++;
      for (const [i, name] of names.entries()) {
        const model = `${PROVIDERS[(version + i) % PROVIDERS.length]}/${name}-v${version}`;
        folder.write(name, { model }, `Version ${version}. ${PROMPT}`);
      }
    }
    writeAll();
    const providers = Object.assign({}, ...PROVIDERS.map((provider) => providerEnv(provider, fakes.modelUrl)));
    const settings = { ...providers, AGENTS_DIR: folder.path, MEMORY_STORE_MAX_BYTES: 1 << 20 };
    const server = await start({ settings });

    let reloaded = 0;
    function countReloads() {
      const end = server.log.lastIndexOf("\n") + 1;
      reloaded += server.log.slice(0, end).match(/Read \S+agent-\d+\.md/g)?.length ?? 0;
      server.log = server.log.slice(end);
      return reloaded;
    }
    /** Gives the memory after that many rounds. @param {number} rounds */
    async function reload(rounds) {
      for (let round = 0; round < rounds; round++) {
        writeAll();
        await until(() => countReloads() >= version * FILES, "every file to be read again");
      }
      return residentMiB(server.pid);
    }

    const loads = names.map((name) => loadOnAgent(owner, server.url, name));
    let [turns, isOver] = [0, false];
    const clients = repeat(CLIENTS, CLIENTS, async () => {
      while (!isOver) await loads[turns++ % FILES].turn(TOOL_TURN);
    });
    // What a process needs to run turns and to fill its store is not the reloads' doing.
    while (turns < 500) await reload(1);
    const [before, warmedUp] = [await reload(1), { reloaded, turns }];
    for (const { attempts } of loads) attempts.length = 0;
    const samples = await repeat(PARTS, 1, () => reload(Math.ceil(sized(1000) / FILES / PARTS)));
    isOver = true;
    await clients;

    const models = new Set(loads.flatMap(({ attempts }) => attempts)).size;
    show("Reloads, by the log", reloaded - warmedUp.reloaded);
    show("Turns meanwhile, all complete", turns - warmedUp.turns);
    show("Definitions that answered a turn", models);
    assert.ok(models > 2 * FILES, "the turns did not get the new definitions");
    show("Memory at the start, and after each tenth", [before, ...samples].map(figure).join(", "), "MiB");
    const [early, late] = [samples.slice(0, PARTS / 2), samples.slice(PARTS / 2)].map((half) => Math.max(...half));
    atMost("Growth in the second half", late - early, DRIFT_MIB, "MiB");
  },
};
