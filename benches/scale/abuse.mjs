// Clients, models and tools that misbehave, each while another user's turns go on.
import assert from "node:assert/strict";
import net from "node:net";
import { open, PROVIDERS, resultsOf, sleep, until } from "../../smoke/support/harness.mjs";
import { script } from "../../smoke/support/upstream.mjs";
import { ENDLESS_TOOLS } from "../support/fakes.mjs";
import { figure, quantile } from "../support/figures.mjs";
import { eventsIn, repeat, SHORT_TURN, textOfWhole } from "../support/load.mjs";
import { besideAnotherUser } from "./bystander.mjs";

/**
 * @typedef {import("./scenario.mjs").Scenario} Scenario
 * @typedef {import("./scenario.mjs").Stage} Stage
 * @typedef {import("./scenario.mjs").Server} Server
 */

// The limits that the server states, in seconds.
const HEADERS_LIMIT = 30;
const BODY_LIMIT = 30;
const STALLED_LIMIT = 60;
const TOOL_LIMIT = 5;
/** How late a limit may act. */
const LEEWAY = 5;

/** A wait that the other user would notice. */
const NOTICEABLE_MS = 250;
const MEMORY_GROWTH_MIB = 150;

/** @param {number} began */
const secondsSince = (began) => (performance.now() - began) / 1000;

/**
 * Runs `abuse`, which another user must not notice.
 * @type {(stage: Stage, server: Server, abuse: () => Promise<void>) => Promise<void>}
 */
async function unnoticed(stage, server, abuse) {
  const { waits, growthMiB } = await besideAnotherUser(stage, server, abuse);
  stage.atMost("Its 99th percentile", quantile(waits, 0.99), NOTICEABLE_MS, "ms");
  stage.atMost("Growth of memory at the peak", growthMiB, MEMORY_GROWTH_MIB, "MiB");
}

/**
 * Sends `start` and then a byte a second. Gives the status line, if any, and the seconds until the server ended it.
 * @type {(port: number, start: string) => Promise<{status: string, seconds: number}>}
 */
const dribble = (port, start) =>
  new Promise((done) => {
    let [began, answer] = [NaN, ""];
    const socket = net.connect(port, "127.0.0.1", () => (began = performance.now()));
    const timer = setInterval(() => socket.write("x"), 1000);
    socket.write(start);
    socket.on("data", (bytes) => (answer += bytes)).on("error", () => {});
    socket.on("close", () => {
      clearInterval(timer);
      done({ status: answer.split("\r")[0] || "closed with no answer", seconds: secondsSince(began) });
    });
  });

/** @type {(title: string, start: string, limit: number) => Scenario} */
const slowRequests = (title, start, limit) => ({
  title,
  seconds: limit + 60,
  async run(stage) {
    const [server, count] = [await stage.start(), stage.sized(1000)];
    await unnoticed(stage, server, async () => {
      // They arrive over a few seconds, or this process would be too busy to time the other user.
      const ends = await repeat(count, count, (i) => sleep(2 * i).then(() => dribble(server.port, start)));
      const seconds = ends.map((end) => end.seconds);
      assert.ok(Math.min(...seconds) > limit - LEEWAY, "a client was dropped before the limit");
      stage.show(`${figure(count)} clients`, [...new Set(ends.map(({ status }) => status))].join(", "));
      stage.atMost("The longest was held for", Math.max(...seconds), limit + LEEWAY, "s");
    });
  },
});

const REQUEST = "POST /chat/stream HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\n";
export const headers = slowRequests("Headers at a byte a second", `${REQUEST}x-slow: `, HEADERS_LIMIT);
export const body = slowRequests("A body at a byte a second", `${REQUEST}content-length: 9999\r\n\r\n`, BODY_LIMIT);

/** @type {Scenario} */
export const stalled = {
  title: "Readers that never read",
  seconds: STALLED_LIMIT + 150,
  async run(stage) {
    const [server, count] = [await stage.start(), stage.sized(50)];
    const { url, load, gauge } = server;
    const options = { sessionId: "unread" };
    // About 9 MiB of events, which is more than the kernel buffers for a connection.
    await repeat(6, 1, () => load.turn([{ tokens: 10_000 }], options));
    await unnoticed(stage, server, async () => {
      const unread = await repeat(count, 1, () => open(`${url}/sessions/unread/events`));
      const began = performance.now();
      for (const response of unread) assert.equal(response.on("error", () => {}).statusCode, 200);
      await repeat(10, 1, () => load.turn([{ tokens: 100 }], options));
      assert.ok((await gauge("open_streams")) >= count, "a reader was dropped before the limit");
      stage.show(`Turns of the same session that were read whole beside ${count} stalled readers`, 10);
      while (await gauge("open_streams")) await sleep(500);
      stage.atMost("All were dropped within", secondsSince(began), STALLED_LIMIT + LEEWAY, "s");
    });
  },
};

/**
 * Runs a turn that nobody reads, and gives its last events.
 * @type {(server: Server, message: string, count: number) => Promise<import("../support/load.mjs").Event[]>}
 */
async function endOfTurn({ chat, get }, message, count) {
  const { sessionId } = (await chat({ message })).body;
  const { lastEventId } = (await get(`/sessions/${sessionId}?limit=1`)).body;
  const after = Math.max(0, lastEventId - count);
  return eventsIn((await get(`/chat/stream?sessionId=${sessionId}&lastEventId=${after}`)).text);
}

/** @param {Stage} stage */
const hungUp = ({ fakes }) => until(async () => !(await fakes.unfinished()), "the server to hang up", LEEWAY * 1000);

/** @type {(title: string, act: string) => Scenario} */
const endlessModel = (title, act) => ({
  title,
  seconds: 180,
  async run(stage) {
    for (const provider of PROVIDERS) {
      const server = await stage.start({ provider });
      await unnoticed(stage, server, async () => {
        const began = performance.now();
        const [{ event, data }] = await endOfTurn(server, act, 1);
        assert.equal(event, "error");
        stage.show(`**${provider}**, after ${figure(secondsSince(began))} s`, data.message.slice(0, 120));
        await hungUp(stage);
      });
      await server.stop();
    }
  },
});

export const modelDeltas = endlessModel("A model that streams without end", "endless-deltas");
export const modelLine = endlessModel("A model that sends one endless line", "endless-line");
export const modelRefusal = endlessModel("A model whose refusal never ends", "endless-refusal");

/** @type {(title: string, prefix: string, file: (toolsUrl: string, name: string) => object) => Scenario} */
const endlessTools = (title, prefix, file) => ({
  title,
  seconds: 180,
  async run(stage) {
    for (const name of Object.keys(ENDLESS_TOOLS).filter((name) => name.startsWith(prefix))) {
      const tools = file(stage.fakes.toolsUrl, name);
      const server = await stage.start({ tools, settings: { TOOL_TIMEOUT_MS: TOOL_LIMIT * 1000 } });
      await until(async () => (await server.get("/mcp/tools")).text.includes(`"${name}"`), `${name} to be listed`);
      await unnoticed(stage, server, async () => {
        const began = performance.now();
        const events = await endOfTurn(server, script({ tools: [{ name, input: {} }] }, ...SHORT_TURN), 20_000);
        assert.equal(textOfWhole(events), "t0 ", "the turn goes on after the call");
        const [{ status, content }] = resultsOf(events);
        const result = content[0].text ?? JSON.stringify(content);
        stage.show(
          `**${name}**, ${status} of ${figure(result.length)} characters`,
          result.split("\n").at(-1).slice(0, 200),
        );
        stage.atMost("The turn took", secondsSince(began), TOOL_LIMIT + LEEWAY, "s");
        await hungUp(stage);
      });
      await server.stop();
    }
  },
});

export const httpTool = endlessTools("HTTP tools that never stop answering", "http_", (toolsUrl, name) => ({
  httpTools: { [name]: { description: "Never ends", url: `${toolsUrl}/${name}` } },
}));
export const mcpTool = endlessTools("MCP tools that never stop answering", "mcp_", (toolsUrl) => ({
  mcpServers: { endless: { url: `${toolsUrl}/mcp` } },
}));
