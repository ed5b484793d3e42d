// The usage ledger, against the model's own count of the replies that it sent to their end.
import assert from "node:assert/strict";
import { sleep } from "../support/harness.mjs";

const COUNTS = ["calls", "inputTokens", "outputTokens"];
/** A node that has lost a turn adds its usage by a write of its own, which may come after the turn's end. */
const CATCH_UP_MS = 10_000;

const total = (rows) =>
  Object.fromEntries(COUNTS.map((name) => [name, rows.reduce((sum, row) => sum + (row[name] ?? 1), 0)]));
const totalOfReplies = (requests) =>
  total(requests.map(({ sent }) => ({ inputTokens: sent.input, outputTokens: sent.output })));
const isWithin = (low, high) => COUNTS.every((name) => low[name] <= high[name]);

const usageIn = ({ events }) =>
  events.flatMap(({ data }) => (data.event?.type === "modelMetadataEvent" ? data.event.usage : []));

/** For how long a reply's node lived on with a database to write to: for ever, unless it was killed. */
function timeToStore({ outages, killedAt }, request) {
  const [from, to] = [request.sent.at, killedAt(request)];
  if (!to) return Infinity;
  const away = outages.map((outage) => Math.max(0, Math.min(to, outage.to) - Math.max(from, outage.from)));
  return away.reduce((left, ms) => left - ms, to - from);
}

/**
 * A reply may be missing only if no stored event has its usage, and its node was killed with less than a lease in
 * which to store it. A node that writes nothing for longer than that counts as dead anyway.
 */
export async function checkLedger(cluster, witness, turns) {
  const replies = cluster.upstream.requests.filter(({ sent }) => sent);
  // A step is asked again until a reply to it is stored, so that one is its last.
  const lastOfStep = new Map(replies.map((reply) => [reply.step, reply]));
  const stored = turns.flatMap((turn) => usageIn(turn).map((_, index) => lastOfStep.get(`${index} ${turn.message}`)));
  assert.deepEqual(total(turns.flatMap(usageIn)), totalOfReplies(stored), "the usage in the stored events");

  const isOwed = (reply) => stored.includes(reply) || timeToStore(cluster, reply) > cluster.leaseMs;
  const [sent, owed] = [replies, replies.filter(isOwed)].map(totalOfReplies);
  const read = async () => total((await witness.get("/usage")).body.usage);
  for (const deadline = Date.now() + CATCH_UP_MS; !isWithin(owed, await read()) && Date.now() < deadline; ) {
    await sleep(100);
  }
  const excusedMs = replies.filter((reply) => !isOwed(reply)).map((reply) => timeToStore(cluster, reply));
  const figures = { sent, owed, ledger: await read(), inEvents: totalOfReplies(stored), excusedMs };
  assert.ok(isWithin(figures.ledger, sent), `the ledger has more than the model sent: ${JSON.stringify(figures)}`);
  assert.ok(isWithin(owed, figures.ledger), `the ledger lacks what no kill explains: ${JSON.stringify(figures)}`);
  return figures;
}
