// The usage ledger, against the model's own count of the tokens that it reported.
import assert from "node:assert/strict";
import { isDeepStrictEqual } from "node:util";
import { deltaOf, sleep } from "../support/harness.mjs";
import { marksIn } from "./model.mjs";

const COUNTS = ["calls", "inputTokens", "outputTokens"];
/** A node that has lost a turn adds its usage by a write of its own, which may come after the turn's end. */
const CATCH_UP_MS = 20_000;
/** As long as a node itself waits for a statement. On a busy machine, one can take longer than a lease. */
const WRITE_MS = 5000;

const total = (rows) =>
  Object.fromEntries(COUNTS.map((name) => [name, rows.reduce((sum, row) => sum + (row[name] ?? 1), 0)]));
const asRow = ({ input, output }) => ({ inputTokens: input, outputTokens: output });
const lastCount = ({ reported }) => asRow(reported.at(-1));
const isWithin = (low, high) => COUNTS.every((name) => low[name] <= high[name]);

/** The usage in a log, by the mark of the reply that it ended. */
function usageIn({ log }) {
  let mark;
  return log.flatMap((event) => {
    if (event.event === "beforeModelCallEvent") mark = undefined;
    mark ??= marksIn(deltaOf(event))[0];
    return event.data.event?.type === "modelMetadataEvent" ? [[mark, event.data.event.usage]] : [];
  });
}

/** For how long a reply's node lived on with a database to write to: for ever, unless it was stopped. */
function timeToStore({ outages, stoppedAt: to }, { sent: { at: from } }) {
  if (!to) return Infinity;
  const away = outages.map((outage) => Math.max(0, Math.min(to, outage.to) - Math.max(from, outage.from)));
  return away.reduce((left, ms) => left - ms, to - from);
}

/** On a busy machine, a node can miss its renewals with no fault at all. */
const hasLostTurnOf = ({ log }, { stored }) =>
  log
    .split("\n")
    .filter((line) => line.includes("the turn is left to another node"))
    .some((line) => stored.some(({ id }) => line.includes(`"${id}"`)));

/**
 * A whole reply may be missing only if no stored event has its usage, and either its node was stopped before a write
 * could end, or the node may have dropped it unread: it was cut off or lost the turn, or the user had cancelled.
 */
export async function checkLedger({ cluster, sessions }, witness) {
  const { model, started, leaseMs } = cluster;
  const replies = model.replies.filter(({ reported }) => reported.length);
  const inEvents = new Map(sessions.flatMap(usageIn));
  for (const { mark, reported, question } of model.replies.filter(({ mark }) => inEvents.has(mark))) {
    const { inputTokens: input, outputTokens: output } = inEvents.get(mark);
    const possible = model.plans.get(question).mayBeLeft ? reported : reported.slice(-1);
    assert.ok(
      possible.some((count) => isDeepStrictEqual(count, { input, output })),
      `the usage in the events of ${mark}`,
    );
  }

  function isOwed(reply) {
    const node = started.find(({ key }) => key === reply.node);
    const wasCutOff = node.outages.some(({ from, to }) => from <= reply.sent.at && reply.at <= to + leaseMs);
    const { mayBeLeft, visit } = model.plans.get(reply.question) ?? {};
    const session = sessions.find((each) => each.visit === visit);
    const wasLeft = mayBeLeft || (reply.kind === "turn" && hasLostTurnOf(node, session));
    return timeToStore(node, reply) > WRITE_MS && !wasCutOff && !wasLeft;
  }
  const owedFor = (reply) => inEvents.get(reply.mark) ?? (reply.sent && isOwed(reply) ? lastCount(reply) : []);
  const [sent, owed] = [replies.map(lastCount), replies.flatMap(owedFor)].map(total);
  const read = async () => total((await witness.get("/usage")).body.usage);
  for (const deadline = Date.now() + CATCH_UP_MS; !isWithin(owed, await read()) && Date.now() < deadline; ) {
    await sleep(100);
  }
  const figures = { sent, owed, ledger: await read() };
  assert.ok(isWithin(figures.ledger, sent), `the ledger has more than the model sent: ${JSON.stringify(figures)}`);
  const suspects = replies.filter((reply) => !inEvents.has(reply.mark) && reply.sent && isOwed(reply));
  const evidence = JSON.stringify([figures, suspects.map(({ kind, node, reported }) => [kind, node, reported.at(-1)])]);
  assert.ok(isWithin(owed, figures.ledger), `the ledger lacks what no fault explains: ${evidence}`);
  return figures;
}
