// One user posts many bodies of the largest size at once, while another user's turns go on.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import { asUser, JWT_SECRET } from "../../smoke/support/frontends.mjs";
import { bodyOf } from "../../smoke/support/harness.mjs";
import { script } from "../../smoke/support/upstream.mjs";
import { figure, quantile, sum } from "../support/figures.mjs";
import { CHAT, loadOn, repeat, SHORT_TURN } from "../support/load.mjs";
import { besideAnotherUser } from "./bystander.mjs";

/**
 * @typedef {import("./scenario.mjs").Scenario} Scenario
 * @typedef {import("./scenario.mjs").Stage} Stage
 *
 * @typedef {object} FrontEnd
 * @property {string} path
 * @property {() => object} fields those of a request in a new session
 * @property {string} context the field for what the user is looking at
 * @property {(id: string, role: string, text: string) => object} says
 * @property {(id: string, output: unknown) => object[]} calls the messages of a tool call and its result
 * @property {string} end the type of a good answer's last event
 *
 * @typedef {{fields?: object, messages: object[]}} Bulk all of a body but its ids and its new message
 */

/** The default of MAX_BODY_BYTES, less room for the ids and the new message. */
const BULK_BYTES = (32 << 20) - 1024;
const MEMORY_GROWTH_MIB = 512;
/** With no turn ending for this long, the other user's turns have stopped. */
const STOPPED_MS = 1000;
const ALLOWED = ["200", "400", "413", "429", "503"];

/** @type {FrontEnd[]} */
const FRONT_ENDS = [
  {
    path: "/ai-sdk/chat",
    fields: () => ({ id: randomUUID(), trigger: "submit-message" }),
    context: "pageContext",
    says: (id, role, text) => ({ id, role, parts: [{ type: "text", text }] }),
    calls: (id, output) => [
      {
        id,
        role: "assistant",
        parts: [{ type: "tool-search", toolCallId: id, state: "output-available", input: {}, output }],
      },
    ],
    end: "finish",
  },
  {
    path: "/ag-ui",
    fields: () => ({ threadId: randomUUID(), runId: randomUUID() }),
    context: "state",
    says: (id, role, content) => ({ id, role, content }),
    calls: (id, output) => [
      { id, role: "assistant", toolCalls: [{ id, type: "function", function: { name: "search", arguments: "{}" } }] },
      { id: `${id}-result`, role: "tool", toolCallId: id, content: JSON.stringify(output) },
    ],
    end: "RUN_FINISHED",
  },
];

const SENTENCE = 'The café\'s "spring" order was sent on Monday, and the invoice is due in 30 days.\n';
const FOUND = Array.from({ length: 20 }, (_, rank) => ({ rank, title: "An order", text: SENTENCE.repeat(3) }));

/**
 * As many of `piece(0)`, `piece(1)` and so on as fit in a body, in one list.
 * @param {(index: number) => object[]} piece
 */
function asManyAsFit(piece) {
  const items = [];
  for (let index = 0, bytes = 0; ; index++) {
    const next = piece(index);
    // In the whole list, one comma takes the place of the piece's two brackets.
    bytes += Buffer.byteLength(JSON.stringify(next)) - 1;
    if (bytes > BULK_BYTES) return items;
    items.push(...next);
  }
}

/** Each takes two bytes of a body, and many times that in a parser's tree. */
const zeros = () => Array(BULK_BYTES / 2).fill(0);

/** @type {(frontEnd: FrontEnd) => Bulk} */
const longHistory = ({ says, calls }) => ({
  messages: asManyAsFit((i) => [
    says(`question-${i}`, "user", SENTENCE.repeat(2)),
    ...calls(`call-${i}`, FOUND),
    says(`answer-${i}`, "assistant", SENTENCE.repeat(20)),
  ]),
});

/** @type {Record<string, (frontEnd: FrontEnd) => Bulk>} */
const SHAPES = {
  "Long histories": longHistory,
  "Tiny messages": ({ says }) => ({
    messages: asManyAsFit((i) => [says(`q${i}`, "user", "a"), says(`a${i}`, "assistant", "b")]),
  }),
  "Tiny values in an earlier message": ({ says }) => ({
    messages: [{ ...says("first", "user", "a"), metadata: { values: zeros() } }, says("second", "assistant", "b")],
  }),
  "Tiny values in the page's context": ({ context }) => ({ fields: { [context]: { values: zeros() } }, messages: [] }),
};

/**
 * Gives a function that posts the bulk with a new message, to a new session, and tells how it was answered.
 * @type {(url: string, frontEnd: FrontEnd, bulk: Bulk) => () => Promise<string>}
 */
function poster(url, { path, fields, says, end }, bulk) {
  // Every request sends these same bytes, or this process would need more memory than the server.
  const shared = Buffer.from(JSON.stringify({ ...bulk.fields, messages: bulk.messages }).slice(1, -"]}".length));
  const comma = bulk.messages.length ? "," : "";
  const credentials = asUser("poster");

  return async () => {
    const message = JSON.stringify(says(randomUUID(), "user", script(...SHORT_TURN)));
    const parts = [`${JSON.stringify(fields()).slice(0, -1)},`, shared, `${comma}${message}]}`];
    const length = sum(parts.map((part) => Buffer.byteLength(part)));
    const headers = { ...credentials, "content-type": "application/json", "content-length": length };
    // Kept alive as a browser's is, since a server may close any other as soon as it has answered.
    const agent = new http.Agent({ keepAlive: true });
    // A refusal may come in mid-upload. That the rest cannot be sent then does not matter.
    const request = http.request(url + path, { method: "POST", headers, agent }).on("error", () => {});
    for (const part of parts) request.write(part);
    try {
      const [response] = await once(request.end(), "response");
      const text = await bodyOf(response);
      const isWhole = text.includes('"t0 "') && text.includes(`"type":"${end}"`);
      if (response.statusCode === 200 && !isWhole) return "200 with no whole answer";
      if (response.statusCode === 503 && !response.headers["retry-after"]) return "503 with no Retry-After";
      return String(response.statusCode);
    } catch (error) {
      return `no answer (${/** @type {NodeJS.ErrnoException} */ (error).code})`;
    } finally {
      agent.destroy();
    }
  };
}

/** @param {string[]} answers */
const tally = (answers) =>
  [...new Set(answers)].map((kind) => `${answers.filter((answer) => answer === kind).length} × ${kind}`).join(", ");

/** @type {(stage: Stage, name: string, shape: (frontEnd: FrontEnd) => Bulk) => Promise<void>} */
async function postAtOnce(stage, name, shape) {
  const count = stage.sized(50);
  // The limits on a user's turns must stop neither user, or they would hide the bound on bodies.
  const settings = { JWT_SECRET, RATE_LIMIT_TURNS_PER_MINUTE: 100_000, MAX_ACTIVE_TURNS_PER_USER: 2 * count };
  const { pid, url, stop } = await stage.start({ settings });
  const posters = FRONT_ENDS.map((frontEnd) => poster(url, frontEnd, shape(frontEnd)));
  const load = loadOn(stage.owner, url, { ...CHAT, headers: asUser("other") });

  const { waits, longestGapMs, growthMiB } = await besideAnotherUser(stage, { pid, load }, async () => {
    const began = performance.now();
    const atOnce = await repeat(count, count, (i) => posters[i % posters.length]());
    stage.show(`**${name}**, ${count} at once, after ${figure((performance.now() - began) / 1000)} s`, tally(atOnce));
    // In the crowd, every body for one of the routes may have been refused unread.
    const alone = await repeat(posters.length, 1, (i) => posters[i]());
    stage.show("Then one alone on each route", alone.join(", "));
    const wrong = [...atOnce, ...alone].filter((answer) => !ALLOWED.includes(answer));
    stage.atMost(`Answers other than ${ALLOWED.join(", ")}`, wrong.length, 0);
    if (shape !== longHistory) return;
    assert.ok(atOnce.includes("200"), "none of the long histories was answered");
    assert.deepEqual(alone, ["200", "200"], "a long history that came alone was refused");
  });
  stage.show("Its 99th percentile", quantile(waits, 0.99), "ms");
  stage.atMost("The longest time in which none ended", longestGapMs, STOPPED_MS, "ms");
  stage.atMost("Growth of memory at the peak", growthMiB, MEMORY_GROWTH_MIB, "MiB");
  await stop();
}

/** @type {Scenario} */
export const bodies = {
  title: "50 bodies of 32 MiB at once",
  seconds: 600,
  async run(stage) {
    for (const [name, shape] of Object.entries(SHAPES)) await postAtOnce(stage, name, shape);
  },
};
