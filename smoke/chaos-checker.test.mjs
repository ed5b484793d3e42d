// The chaos run's checker can fail: each promise is broken from outside, in a proxy or in the database, one at a time.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import http from "node:http";
import { startCluster } from "./chaos/cluster.mjs";
import { FILES } from "./chaos/files.mjs";
import { readHistory } from "./chaos/history.mjs";
import { BLOCKED_TERM } from "./chaos/model.mjs";
import { brokenPromises } from "./chaos/promises.mjs";
import { Visit } from "./chaos/workload.mjs";
import { bodyOf, listenOn, open, test } from "./support/harness.mjs";

const ITS_ROWS = "session_key = (SELECT key FROM sessions WHERE id = '{id}')";

const inFrames = (from, to) =>
  `UPDATE batches SET frames = convert_to(replace(convert_from(frames, 'UTF8'), E'${from}', E'${to}'), 'UTF8')
   WHERE ${ITS_ROWS}`;

function addEditedQuestion({ messages }, { first }) {
  if (!messages || JSON.stringify(messages).includes(first.text)) return;
  messages.unshift({ role: "user", content: first.text }, { role: "assistant", content: "Yes." });
}

/**
 * `sql` runs before the history is read. `meddle` gets the body of each request to the model or to a tool before that
 * is passed on, and may change it. `relay` stands between the user and nginx.
 */
const PLANTS = [
  {
    promise: 1,
    what: "someone else cancels the turn",
    meddle: ({ ref }, { front, id }) => ref && front.call("POST", `/sessions/${id}/cancel`),
  },
  { promise: 2, what: "an id comes twice", sql: inFrames("id: 9\\n", "id: 8\\n") },
  { promise: 3, what: "the log differs from what was seen", sql: inFrames('"attemptCount":1', '"attemptCount":2') },
  { promise: 4, what: "a turn ends twice", sql: inFrames("event: agentResultEvent", "event: done") },
  {
    promise: 6,
    what: "a proxy repeats a tool's request",
    meddle: ({ ref }, { passOn }) => ref && passOn().then(bodyOf),
  },
  {
    promise: 8,
    what: "a stored answer changes",
    sql: `UPDATE messages SET message = replace(message, 't0', 'T0') WHERE ${ITS_ROWS}`,
  },
  {
    promise: 8,
    what: "a stored image is replaced by the one that was fitted for the model",
    sql: `UPDATE files SET content = fitted WHERE length(fitted) > 0 AND ${ITS_ROWS}`,
  },
  { promise: 9, what: "the model gets a question that was edited away", meddle: addEditedQuestion },
  {
    promise: 9,
    what: "the model gets another question's image",
    meddle({ messages }) {
      const [block] = messages?.[0].content ?? [];
      if (block?.type === "image") block.source.data = FILES.image(0).data;
    },
  },
  {
    promise: 10,
    what: "the call on a branch that was left is erased",
    sql: `DELETE FROM messages WHERE message LIKE '%"toolUse":%' AND ${ITS_ROWS}`,
  },
  {
    promise: 1,
    protocol: "completions",
    what: "a cut completion is repeated under another key",
    relay(passOn, headers) {
      headers.set("idempotency-key", randomUUID());
      return passOn();
    },
  },
  {
    promise: 8,
    protocol: "completions",
    what: "a completion's text changes on its way",
    async relay(passOn) {
      const response = await passOn();
      return response && new Response((await response.text()).replace("t0 ", "T0 "), response);
    },
  },
  { promise: 9, protocol: "completions", what: "the model gets more than was posted", meddle: addEditedQuestion },
  // These two leave traces outside their own session, so they come last.
  {
    promise: 7,
    what: "a title has the blocked term",
    sql: `UPDATE sessions SET title = '${BLOCKED_TERM}' WHERE id = '{id}'`,
  },
  {
    promise: 5,
    what: "the model gets a call without its result",
    meddle: ({ messages }) => messages?.length === 3 && (messages[2].content = "Go on."),
  },
];

test("the checker passes a sound session, and catches a planted breach of each promise", async (t) => {
  let meddle;
  async function reroute(url) {
    const proxy = http.createServer({ keepAliveTimeout: 120_000 }, async (request, response) => {
      const { "content-length": _length, ...headers } = request.headers;
      const body = JSON.parse(await bodyOf(request));
      const passOn = () => open(url + request.url, { method: "POST", headers, body });
      await meddle(body, passOn);
      const answer = await passOn();
      answer.pipe(response.writeHead(answer.statusCode, { "content-type": answer.headers["content-type"] }));
    });
    t.after(() => proxy.close().closeAllConnections());
    return `http://127.0.0.1:${await listenOn(proxy)}`;
  }
  const cluster = await startCluster(t, { models: ["anthropic/main"], settings: { LEASE_MS: 30_000 }, reroute });
  const [{ front, postgres }, witness] = [cluster, await cluster.startWitness()];

  /** A question whose answer has a side effect, and an edit of it. Gives the promises that the checker finds broken. */
  async function play(id, { protocol = "native", relay, ...plant }) {
    const visit = Object.assign(new Visit(cluster, protocol, id), { streams: true });
    const tryOnce = visit.line.tryOnce.bind(visit.line);
    if (relay) visit.line.tryOnce = (url, init) => relay(() => tryOnce(url, init), init.headers);
    const steps = [{ tools: [{ name: "charge", ms: 0 }], tokens: 1 }, { tokens: 1 }];
    const first = visit.question({ steps, fileKind: "wideImage" });
    meddle = (body, passOn) => plant.meddle?.(body, { front, id, first, passOn });
    await visit.act("send", { question: first, hangUpAfter: visit.page.completion && 3 });
    await visit.act("edit", { question: visit.question({ steps: [{ tokens: 1 }], fileKind: "pdf" }) });
    const spoil = () => plant.sql && postgres.sql(plant.sql.replace("{id}", id));
    return brokenPromises(await readHistory(cluster, witness, [visit], spoil));
  }

  for (const protocol of ["native", "completions"]) assert.deepEqual(await play(`sound-${protocol}`, { protocol }), []);
  for (const [i, plant] of PLANTS.entries()) {
    const broken = (await play(`planted-${i}`, plant)).map(({ promise }) => promise);
    t.diagnostic(`When ${plant.what}, it reports ${broken.join(", ")}.`);
    assert.ok(broken.includes(plant.promise), `promise ${plant.promise} is broken when ${plant.what}`);
  }
});
