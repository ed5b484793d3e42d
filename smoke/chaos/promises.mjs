// The ten promises of docs/api.md, each as a check on one session's history.
import assert from "node:assert/strict";
import { assertConsecutive, deltaOf, named } from "../support/harness.mjs";
import { isSentAs, PDF, PNG } from "./files.mjs";
import { BLOCKED_TERM, isAnswer, isCall, isQuestion, marksIn, PAUSING_TOOLS } from "./model.mjs";
import { PAGE_TOOL } from "./pages/common.mjs";

const WITH_SIDE_EFFECTS = ["charge", "send", "pay"];
/** Bedrock takes no more in one request. */
const MAX_PDFS = 5;

const isEnd = ({ event }) => event === "done" || event === "error";
const dataOf = (log, name) => named(log, name).map(({ data }) => data);
const textIn = ({ content }) => content.map(({ text }) => text ?? "").join("");
const callsOf = ({ replies }) => replies.flatMap(({ calls }) => calls.map(({ name, input }) => ({ name, ...input })));
const timesRun = ({ effects }, ref) => effects.filter((effect) => effect === ref).length;
const unblockedIn = ({ actions }) => actions.filter(({ name }) => name !== "sendBlocked");
const wasCancelled = (turn, { page, cancelled }) =>
  page.completion ? turn.at(-1).data.stopReason === "cancelled" : cancelled.includes(turn[0].id);

/** A message of one's own would take the place of the difference. */
function assertSame(actual, expected, what) {
  try {
    assert.deepEqual(actual, expected);
  } catch (error) {
    assert.fail(`${what}: ${error.message}`);
  }
}

/** The log, cut before each `session` event. */
export function turnsIn(log) {
  const turns = [];
  for (const event of log) {
    if (event.event === "session" || !turns.length) turns.push([]);
    turns.at(-1).push(event);
  }
  return turns;
}

function assertOneTurnEach(visit, log) {
  const worked = turnsIn(log).filter((turn) => named(turn, "beforeModelCallEvent").length);
  assert.ok(worked.length <= unblockedIn(visit).length, "a request that was sent again started a second turn");
}

/** The start of the path that an action must leave. All after it must be new. */
function keptBy({ name, before, asked, replaced }, previous) {
  if (name === "send" || name === "cancel") return [...before, asked];
  if (name === "edit") return [...before.slice(0, before.indexOf(replaced)), asked];
  if (name === "regenerate") return before.slice(0, before.indexOf(replaced) + 1);
  const dropsCutText = name === "retry" && previous.ending === "cancelled" && isAnswer(before.at(-1));
  return dropsCutText ? before.slice(0, -1) : before;
}

/** A request is a summary of the path's start, and the path's end. Only at twice the limit may it skip any between. */
function assertSent({ mark, summarised, path: end, bytes }, path, { contextBytes }) {
  const skipped = bytes > 2 * contextBytes ? Math.max(0, path.length - summarised.length - end.length) : 0;
  assertSame([...summarised, ...end], path.toSpliced(summarised.length, skipped), `the request for ${mark}`);
}

/** A request has the file of each question in it, and no other. With too many PDFs, only the newest file is owed. */
function assertFilesSent({ mark, path, files }, { model }) {
  const attached = path.filter(isQuestion).flatMap((question) => model.plans.get(question).file ?? []);
  const isCrowded = attached.filter(({ mediaType }) => mediaType === PDF).length > MAX_PDFS;
  const [due, got] = [attached, files].map((all) => (isCrowded ? all.slice(-1) : all));
  assert.equal(got.length, due.length, `the request for ${mark} has ${got.length} files, not ${due.length}`);
  due.forEach((file, i) => assert.ok(isSentAs(file, got[i]), `the request for ${mark} lacks ${file.name}`));
}

/** Each stored reply is what the model said, and each stored question has the file that its user sent. */
function assertStored({ visit, log, replies, asked }, { model }) {
  let deltas = "";
  for (const event of log) {
    deltas = ["session", "beforeModelCallEvent"].includes(event.event) ? "" : deltas + deltaOf(event);
    if (event.event !== "modelMessageEvent" || !marksIn(deltas).length) continue;
    const { text } = replies.find(({ mark }) => mark === marksIn(deltas)[0]);
    const said = event.data.stopReason === "cancelled" ? text.slice(0, deltas.length) : text;
    assertSame([deltas, textIn(event.data.message)], [said, said], `the reply that ends at ${event.id}`);
  }
  for (const { question, files } of asked) {
    const { file } = model.plans.get(question);
    const name = file?.mediaType === PNG && visit.page.hasUnnamedImages ? "file.png" : file?.name;
    assertSame(files, file ? [{ ...file, name }] : [], `the files of ${question}`);
  }
}

const PROMISES = {
  /** A turn belongs to its session: each ends as the model's plan has it, unless its user cancelled it. */
  1({ visit, log, replies }) {
    const errors = dataOf(log, "error");
    const failed = visit.actions.filter(({ ending }) => ending === "error");
    assert.equal(errors.length, failed.length, "failed turns");
    for (const [i, { code, message }] of errors.entries()) {
      assert.ok(code === "too_many_crashes" || (code === "model_unavailable" && failed[i].isModelDown), message);
    }
    for (const { name, ending, path } of visit.actions.filter((action) => !failed.includes(action))) {
      const { calls = [] } = replies.find(({ mark }) => mark === path.findLast(isAnswer)) ?? {};
      const pauses = calls.some((call) => PAUSING_TOOLS.includes(call.name));
      const planned = pauses ? "interrupt" : !calls.length && "endTurn";
      if (name === "cancel" && ending === "cancelled") continue;
      assert.equal(ending, name === "sendBlocked" ? "guardrailIntervened" : planned, `${name} ended with ${ending}`);
    }
    assertOneTurnEach(visit, log);
  },

  /** Ids rise by one, and mean the same on every node. */
  2({ visit, stored }) {
    for (const { log, logOnOtherNode, lastEventId } of stored) {
      assertConsecutive(log, 1);
      assert.equal(log.length, lastEventId);
      assert.deepEqual(logOnOtherNode, log);
    }
    for (const { path, events } of visit.numbered) {
      const numbers = events.map(({ sequence_number }) => sequence_number);
      assertSame(numbers, [...events.keys()], `the numbers in ${path}`);
    }
  },

  /** Whatever a client saw is stored. A stream that lost or repeated an event would have drawn something else. */
  3({ visit, log, numbered }) {
    const stored = new Map(log.map((event) => [event.id, event]));
    for (const event of visit.seen) assert.deepEqual(stored.get(event.id), event);
    visit.numbered.forEach(({ path, events }, i) => assertSame(numbered[i], events, path));
  },

  /** Every turn opens with `session` and closes once. */
  4({ log }) {
    for (const turn of turnsIn(log)) {
      assert.equal(turn[0].event, "session");
      assertSame(turn.filter(isEnd), [turn.at(-1)], `the end of turn ${turn[0].id}`);
    }
  },

  /** The session stayed usable, to its last message. The model refuses what the real APIs would. */
  5({ visit }, { cluster }) {
    assert.ok(!visit.failure, visit.failure);
    assert.equal(visit.actions.at(-1).ending, "endTurn", "the last message was answered");
    assert.deepEqual(cluster.model.rejections, []);
  },

  /** A side effect happens at most once, only if allowed, and as the log says. */
  6(session, { cluster }) {
    const { visit, log } = session;
    const ended = new Map(dataOf(log, "afterToolCallEvent").map((call) => [call.toolUse.input.ref, call]));
    assert.equal(ended.size, named(log, "afterToolCallEvent").length, "a call has two results");
    for (const { name, ref } of callsOf(session).filter((call) => WITH_SIDE_EFFECTS.includes(call.name))) {
      const [times, outcome] = [timesRun(cluster, ref), ended.get(ref)?.outcome];
      assert.ok(times <= 1, `${ref} ran ${times} times`);
      assert.ok(!times || name !== "pay" || visit.approved.includes(ref), `${ref} ran without approval`);
      if (outcome !== "unknown") assert.equal(times, Number(outcome === "ran"), `the outcome of ${ref} is ${outcome}`);
    }
    const uncancelled = turnsIn(log).filter((turn) => !wasCancelled(turn, visit));
    for (const { outcome, result } of dataOf(uncancelled.flat(), "afterToolCallEvent")) {
      const isFine = outcome !== "ran" || result.toolResult.status === "success";
      assert.ok(isFine, JSON.stringify(result));
    }
  },

  /** Blocked input is nowhere. */
  7({ visit, log, replies }, { blockedIn }) {
    assert.ok(!replies.some(({ hasBlockedTerm }) => hasBlockedTerm), "the model got it");
    assert.ok(!JSON.stringify([log, visit.seen]).includes(BLOCKED_TERM), "an event has it");
    assertSame(blockedIn, [], "tables that have it");
  },

  /** What was drawn live is what a reload draws, and is what the model said. */
  8(session, { cluster }) {
    const { visit, afterExpiry } = session;
    for (const { name, drawn, reloaded } of visit.actions) assertSame(reloaded, drawn, `a reload after ${name}`);
    if (!visit.failure) assertSame(afterExpiry, visit.actions.at(-1).drawn, "a reload after the events expired");
    assertStored(session, cluster);
  },

  /** Each action leaves the path that its user asked for, and the model is sent that path. */
  9({ visit, replies }, { cluster }) {
    const everShown = new Set();
    for (const [i, action] of visit.actions.entries()) {
      const kept = keptBy(action, visit.actions.slice(0, i).findLast(({ name }) => name !== "sendBlocked"));
      const added = action.path.slice(kept.length).filter((mark) => !everShown.has(mark) && !isQuestion(mark));
      assertSame(action.path, [...kept, ...new Set(added)], `the path after ${action.name}`);
      action.path.forEach((mark) => everShown.add(mark));
    }
    if (visit.failure) return;

    const paths = visit.actions.map(({ path }) => path);
    // A turn that is cut short gives its step's calls a result, also those that the page was never asked to run.
    const unasked = callsOf({ replies }).filter(({ name, ref }) => name === PAGE_TOOL.name && !everShown.has(ref));
    const isShown = (mark) => !visit.page.hidesUnaskedCalls || !unasked.some(({ ref }) => ref === mark);
    for (const whole of replies) {
      const reply = { ...whole, summarised: whole.summarised.filter(isShown), path: whole.path.filter(isShown) };
      const { kind, mark, question, path: sent } = reply;
      const last = kind === "summary" ? sent.at(-1) : everShown.has(mark) ? mark : question;
      const path = paths.find((each) => each.includes(last));
      assert.ok(path, `the user never had ${last}`);
      const upToLast = path.slice(0, path.indexOf(last) + 1);
      if (kind === "summary") assertSame(sent, upToLast, "what a summary was written from");
      else if (last === mark) assertSent(reply, upToLast.slice(0, -1), cluster);
      // An attempt that came to nothing may follow a step that its node never stored.
      else assertSent({ ...reply, path: sent.slice(0, sent.indexOf(question) + 1) }, upToLast, cluster);
      if (kind === "turn") assertFilesSent(reply, cluster);
    }
  },

  /** Every call that ran was shown to its user, and is still stored with its result, on whichever branch. */
  10(session, { cluster, storedCalls }) {
    const shown = new Set(session.visit.actions.flatMap(({ path }) => path.filter(isCall)));
    for (const { ref } of callsOf(session).filter((call) => timesRun(cluster, call.ref))) {
      assert.ok(shown.has(ref), `${ref} ran unseen`);
      assert.ok(storedCalls.get(ref), `${ref} ran, and is not stored with a result`);
    }
  },
};

/** The stored turn that a completion's id names. Blocked input leaves no title to find its session by. */
function turnOf({ stored }, completionId) {
  const [, sessionId, turnId] = completionId.match(/^chatcmpl-(.{20})(.+)$/);
  const { log = [] } = stored.find(({ id }) => id === sessionId) ?? {};
  return turnsIn(log).find(([{ id }]) => id === parseInt(turnId, 16)) ?? [];
}

const replyWith = ({ replies }, mark) => replies.find((reply) => reply.mark === mark);
const refsOf = (calls) => calls.map(({ input }) => input.ref);
const pageCallsOf = ({ calls }) => calls.filter(({ name }) => name === PAGE_TOOL.name);

/** A client of Chat Completions gets no events, keeps the history itself, and is not shown the server's calls. */
const FOR_COMPLETIONS = {
  /** Each ends as the model's plan has it. A stream also fails if an attempt does, once it has sent text. */
  1(session) {
    for (const { name, id, ending, code, text, stream, isModelDown } of session.visit.actions) {
      if (name === "sendBlocked") assert.equal(ending, "guardrailIntervened", `${name} ended with ${code ?? ending}`);
      else if (code === "model_failed") {
        const hasFailed = dataOf(turnOf(session, id), "afterModelCallEvent").some(({ error }) => error);
        assert.ok(stream && text && hasFailed, `${name} failed for no reason`);
      } else if (code) assert.ok(code === "too_many_crashes" || (code === "model_unavailable" && isModelDown), code);
      else {
        const last = replyWith(session, marksIn(text).at(-1));
        const planned = pageCallsOf(last).length ? "interrupt" : !last.calls.length && "endTurn";
        assert.equal(ending, planned, `${name} ended with ${ending}`);
      }
    }
    assertOneTurnEach(session.visit, session.log);
  },

  2: PROMISES[2],

  /** A repeat gives the same completion again from its start, and a whole one is what is stored. */
  3(session) {
    for (const { id, text, code, tries } of unblockedIn(session.visit)) {
      for (const cut of tries.filter((each) => each.id)) {
        assertSame([cut.id, cut.text], [id, text.slice(0, cut.text.length)], "a try that was cut");
      }
      if (code) continue;
      const texts = dataOf(turnOf(session, id), "modelMessageEvent").map(({ message }) => textIn(message));
      assertSame(text, texts.join("\n\n"), id);
    }
  },

  4: PROMISES[4],
  5: PROMISES[5],
  6: PROMISES[6],
  7: PROMISES[7],

  /** The text and the calls that were received are the model's, for that request. A failure may cut the text short. */
  8(session, { cluster }) {
    for (const { name, request, text, calls, code } of unblockedIn(session.visit)) {
      const replies = marksIn(text).map((mark) => replyWith(session, mark));
      assert.ok(replies.every((reply) => reply?.request === request), `${name} got the text of another request`);
      const said = replies.map((reply) => reply.text).join("\n\n");
      assertSame(text, code ? said.slice(0, text.length) : said, `the text after ${name}`);
      const inputs = calls.map((call) => JSON.parse(call.function.arguments));
      assertSame(inputs, code ? [] : replies.flatMap(pageCallsOf).map(({ input }) => input), `the calls after ${name}`);
    }
    assertStored(session, cluster);
  },

  /** The model is sent the path that the client posted, and then the steps of this answer, each with all its calls. */
  9(session, { cluster }) {
    if (session.visit.failure) return;
    const actions = unblockedIn(session.visit);
    for (const reply of session.replies) {
      const { request, posted, text } = actions.find((action) => action.request === reply.request) ?? {};
      assert.ok(posted, `no request asked for ${reply.mark}`);
      const place = marksIn(text).indexOf(reply.mark);
      // A failure hides steps from the client, and results that are sent again go on from those.
      const hasSameResults = (other) => other.code && isCall(posted.at(-1)) && other.posted.at(-1) === posted.at(-1);
      const hiding = actions.filter((other) => (other.request === request ? place < 0 : hasSameResults(other)));
      const isHidden = (mark) => hiding.some((other) => other.request === replyWith(session, mark)?.request);
      const path = reply.path.filter((mark) => (isCall(mark) ? posted.includes(mark) : !isHidden(mark)));
      const due = [...posted, ...marksIn(text).slice(0, Math.max(0, place))];
      assertSame([...reply.summarised, ...path], due, `the request for ${reply.mark}`);

      const steps = reply.path.slice(reply.path.indexOf(reply.question) + 1);
      const whole = steps.filter(isAnswer).flatMap((mark) => [mark, ...refsOf(replyWith(session, mark).calls)]);
      assertSame(steps, whole, `the steps in the request for ${reply.mark}`);
      assertFilesSent(reply, cluster);
    }
  },
};

/** Gives `{promise, session, problem}` for each promise that a session's history breaks. */
export function brokenPromises(history) {
  return history.sessions.flatMap((session) =>
    Object.entries(session.visit.page.completion ? FOR_COMPLETIONS : PROMISES).flatMap(([promise, check]) => {
      try {
        check(session, history);
        return [];
      } catch (error) {
        return { promise: Number(promise), session: session.visit.id, problem: error.message };
      }
    }),
  );
}
