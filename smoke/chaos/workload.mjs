// Clients that chat through whatever happens, and the checks on what they saw.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { assertConsecutive, bodyOf, deltaOf, eventsOf, named, open, sleep } from "../support/harness.mjs";
import { script, tokens } from "../support/upstream.mjs";
import { checkLedger } from "./ledger.mjs";

const CLIENTS = 12;
const TURNS_PER_SESSION = 5;
const TURN_DEADLINE_MS = 120_000;

/** A whole number from `low` to `high` that depends on nothing but the seed and the name. */
export const draw = (seed, name, low, high) =>
  low + (createHash("sha256").update(`${seed} ${name}`).digest().readUInt32BE() % (high - low + 1));

/** Two steps with side effects, over HTTP and over MCP, and an answer. A third of the clients hang up on the way. */
function planTurn(seed, index) {
  const pick = (name, low, high) => draw(seed, `${index} ${name}`, low, high);
  const call = (name) => ({ name, input: { ref: `${name}-${index}`, ms: pick(name, 0, 300) } });
  const length = pick("length", 5, 40);
  return {
    key: `turn-${index}`,
    message: script(
      { tokens: pick("preamble", 1, 10), gapMs: 15, tools: [call("charge"), call("look_up")] },
      { tools: [call("send")] },
      { tokens: length, gapMs: 15 },
    ),
    reply: tokens(length).join(""),
    hangUpAfter: pick("hangs up", 0, 2) === 0 ? pick("hang up", 1, 60) : undefined,
  };
}

const hasEnded = ({ events }) => ["done", "error"].includes(events.at(-1)?.event);

/** One connection. Until an event has come, that is the POST again, under the same key; after that, a resume. */
async function connect(url, sessionId, turn) {
  const { key, message, events } = turn;
  const response = await (events.length
    ? open(`${url}/chat/stream?sessionId=${sessionId}`, { headers: { "last-event-id": events.at(-1).id } })
    : open(`${url}/chat/stream`, {
        method: "POST",
        body: { message, sessionId },
        headers: { "idempotency-key": key },
      }));
  if (response.statusCode !== 200) {
    const refusal = `${key}: ${response.statusCode} ${await bodyOf(response)}`;
    assert.ok([502, 503].includes(response.statusCode), refusal);
    return turn.refusals.push(refusal);
  }
  for await (const event of eventsOf(response)) if (events.push(event) === turn.hangUpAfter) break;
}

async function playTurn(url, sessionId, plan) {
  const turn = { ...plan, events: [], refusals: [], reconnects: 0 };
  for (const deadline = Date.now() + TURN_DEADLINE_MS; ; turn.reconnects++) {
    await connect(url, sessionId, turn).catch((error) => assert.ifError(error.code === "ECONNRESET" ? null : error));
    if (hasEnded(turn)) return turn;
    assert.ok(Date.now() < deadline, `${turn.key} of ${sessionId} never ended: ${turn.refusals.at(-1)}`);
    await sleep(100);
  }
}

/**
 * Plays `count` turns, with `faults` spread evenly among them, one at a time. New turns keep coming during a fault.
 * Gives the sessions, as `{id, turns}`.
 */
export async function runWorkload(url, { seed, count, faults }) {
  const sessions = [];
  const spacing = Math.floor(count / (faults.length + 1));
  let next = 0;
  let fault = Promise.resolve();
  let gate = Promise.resolve();

  /** A turn at which a fault is due holds back those after it until the fault before is over. */
  function admit(index) {
    const due = index % spacing === 0 && faults[index / spacing - 1];
    if (due) gate = gate.then(() => fault).then(() => void (fault = due()).catch(() => {}));
    return gate;
  }

  async function client() {
    while (next < count) {
      const session = { id: `session-${sessions.length}`, turns: [] };
      sessions.push(session);
      while (next < count && session.turns.length < TURNS_PER_SESSION) {
        const index = next++;
        await admit(index);
        session.turns.push(await playTurn(url, session.id, planTurn(seed, index)));
      }
    }
  }

  await Promise.all(Array.from({ length: CLIENTS }, client));
  await fault;
  return sessions;
}

/** The text that a client shows for the last model call, having dropped that of failed attempts. */
const lastText = (events) =>
  events
    .slice(events.findLastIndex(({ event }) => event === "beforeModelCallEvent"))
    .map(deltaOf)
    .join("");

/** Asserts what must hold through any fault, and gives the run's figures. */
export async function checkPromises(cluster, sessions) {
  const witness = await cluster.startWitness();
  for (const { id, turns } of sessions) {
    const seen = turns.flatMap(({ events }) => events);
    const { status, lastEventId } = (await witness.get(`/sessions/${id}`)).body;
    assert.deepEqual([status, lastEventId], ["idle", seen.length], id);
    assertConsecutive(seen, 1);
    assert.deepEqual(seen, await witness.read(`/sessions/${id}/events`, { stop: (event) => event.id === lastEventId }));
  }

  const turns = sessions.flatMap((session) => session.turns);
  for (const { key, events, reply } of turns) {
    assert.deepEqual(named(events, "session"), [events[0]], `${key} opens once`);
    if (events.at(-1).event === "error") continue;
    assert.deepEqual([events.at(-1).data.reply, lastText(events)], [reply, reply], key);
    assert.equal(named(events, "afterToolCallEvent").length, 3, `each call of ${key} has one result`);
  }

  const events = turns.flatMap((turn) => turn.events);
  const calls = named(events, "afterToolCallEvent").map(({ data }) => data);
  const { effects } = cluster;
  assert.deepEqual(
    effects.filter((ref, i) => effects.indexOf(ref) !== i),
    [],
    "side effects that ran twice",
  );
  for (const { toolUse, outcome, result } of calls) {
    const isReadOnly = toolUse.name === "look_up";
    if (!isReadOnly && outcome === "unknown") continue;
    assert.equal(result.toolResult.status, "success", JSON.stringify([toolUse, result]));
    assert.ok(isReadOnly || effects.includes(toolUse.input.ref), `${toolUse.input.ref} succeeded without running`);
  }
  assert.deepEqual(cluster.upstream.rejections, [], "requests that the real API would refuse");

  return {
    turns: turns.length,
    errors: named(events, "error").map(({ data }) => data.code),
    events: events.length,
    reconnects: turns.reduce((sum, turn) => sum + turn.reconnects, 0),
    refusals: turns.flatMap((turn) => turn.refusals).length,
    repeatedModelCalls: named(events, "afterModelCallEvent").filter(({ data }) => data.error).length,
    sideEffects: effects.length,
    unknownOutcomes: calls.filter(({ outcome }) => outcome === "unknown").length,
    usage: await checkLedger(cluster, witness, turns),
  };
}
