// Users who chat through whatever happens. They judge nothing, and only note what they did and saw.
import { drawing } from "./draw.mjs";
import { base64, FILES, TEXT } from "./files.mjs";
import { Line } from "./line.mjs";
import { BLOCKED_TERM, isQuestion } from "./model.mjs";
import { agUi } from "./pages/ag-ui.mjs";
import { aiSdk } from "./pages/ai-sdk.mjs";
import { completions } from "./pages/completions.mjs";
import { native, watch } from "./pages/native.mjs";
import { openAi } from "./pages/openai.mjs";

export const PAGES = { native, aiSdk, agUi, openAi, completions };

const ACTION_DEADLINE_MS = 120_000;
/** With this, a few questions call for a summary. */
export const PADDING = " and so on".repeat(100);
const STEPS = [
  ["charge", "look_up"],
  ["send"],
  ["look_up"],
  ["pay", "charge"],
  ["pay"],
  ["read_page"],
  ["read_page", "pay"],
];
/** What a user may do, by how the last turn ended. */
const CHOICES = {
  none: ["send"],
  endTurn: [...Array(5).fill("send"), "edit", "edit", "regenerate", "sendBlocked", "sendBlocked", "cancel"],
  interrupt: ["approve", "approve", "approve", "approve", "approve", "refuse", "send", "edit", "regenerate"],
  error: ["retry", "retry", "retry", "send", "edit"],
};

let questionCount = 0;

/** One conversation, with its page and its user's notes. It is one session, unless it is made of completions. */
export class Visit {
  /** Each has `{name, before, path, drawn, reloaded, ending}`: the page's marks before and after, and so on. */
  actions = [];
  /** The native events that any client received. */
  seen = [];
  /** Streams whose protocol numbers its own events: `{path, events}`, with the path that gives them again. */
  numbered = [];
  /** The turns that the user cancelled. */
  cancelled = [];
  /** The calls that the user approved. */
  approved = [];
  /** Why the user could not go on. */
  failure;
  /** Whether its completions are streamed. If this is not set, half of them are. */
  streams;
  ending = "none";

  constructor(cluster, protocol, id) {
    Object.assign(this, { cluster, protocol, id, draw: drawing(id), line: new Line(cluster.front.url) });
    this.page = PAGES[protocol](this.line, this);
  }

  /** A new question, with the model's plan for it. */
  question({ steps, downAt, fileKind } = this.#drawPlan()) {
    const serial = questionCount++;
    const mark = `question-${serial}`;
    const file = fileKind && FILES[fileKind](serial);
    this.cluster.model.plans.set(mark, { visit: this, steps, downAt, file });
    return { mark, text: mark + PADDING, file };
  }

  #drawPlan() {
    const { draw } = this;
    const step = (names, most) => ({
      tools: names.map((name) => ({ name, ms: draw(0, 300) })),
      tokens: draw(2, most),
      stumbles: this.cluster.hasFallback && draw.oneIn(10),
    });
    const steps = [...Array.from({ length: draw(0, 2) }, () => step(draw.oneOf(STEPS), 8)), step([], 30)];
    const downAt = draw.oneIn(10) ? draw(0, steps.length - 1) : undefined;
    return { steps, downAt, fileKind: draw.oneIn(3) ? draw.oneOf(Object.keys(FILES)) : undefined };
  }

  /** Whether the page offers this now. */
  can(name) {
    const { page } = this;
    const canReplace = page.path().filter(isQuestion).length > (page.fixedQuestions ?? 0);
    const offers = { cancel: page.canCancel, retry: page.retry, edit: canReplace, regenerate: canReplace };
    return !(name in offers) || Boolean(offers[name]);
  }

  /** Does one thing, and then reloads in a second tab. */
  async act(name, { question, index, hangUpAfter } = {}) {
    if (this.failure) return;
    const { page, line, draw } = this;
    const before = page.path();
    const questions = before.filter(isQuestion);
    if (["edit", "regenerate"].includes(name)) index ??= draw(page.fixedQuestions ?? 0, questions.length - 1);
    if (name === "sendBlocked" && draw.oneIn(2)) question ??= this.question({ ...this.#drawPlan(), fileKind: "text" });
    if (["send", "sendBlocked", "cancel", "edit"].includes(name)) question ??= this.question();
    const action = { name, before, at: Date.now(), asked: question?.mark, replaced: questions[index] };
    const plan = () => this.cluster.model.plans.get(action.asked ?? action.replaced ?? questions.at(-1));
    const acts = {
      send: () => page.send(question),
      edit: () => page.edit(index, question),
      regenerate: () => page.regenerate(index),
      cancel() {
        plan().mayBeLeft = true;
        return page.send(question, draw(1, 40));
      },
      refuse: () => page.answer(false),
      approve: () => {
        this.approved.push(...before.slice(before.findLastIndex((mark) => mark.startsWith("answer")) + 1));
        return page.answer(true);
      },
      retry() {
        plan().downAt = undefined;
        return page.retry();
      },
      async sendBlocked() {
        const { text, file } = question;
        // Policies cannot read an image or a PDF.
        if (file?.mediaType === TEXT) await page.send({ text, file: { ...file, data: base64(BLOCKED_TERM) } });
        else await page.send({ text: `${BLOCKED_TERM} ${text}`, file });
        // As the manual's recipe does, since the page has drawn a message that the server does not have.
        await page.reload?.();
      },
    };

    const timer = setTimeout(() => line.close(new Error("The turn did not end.")), ACTION_DEADLINE_MS);
    try {
      line.hangUpAfter = hangUpAfter;
      // A page may wait for something that no request would bring.
      await Promise.race([acts[name](), line.untilClosed()]);
      line.hangUpAfter = undefined;
      const outcome = page.completion?.() ?? (await this.#lookBack());
      if (name !== "sendBlocked") this.ending = outcome.ending === "cancelled" ? "error" : outcome.ending;
      // A stream of chunks cannot take text back, so the server cancels its turn.
      if (outcome.code === "model_failed") plan().mayBeLeft = true;
      this.actions.push({ ...action, ...outcome, path: page.path(), isModelDown: plan().downAt !== undefined });
    } catch (error) {
      this.failure = `${name}: ${error.stack}`;
    } finally {
      clearTimeout(timer);
    }
  }

  async #lookBack() {
    const { stopReason = "error" } = (await this.line.json(`/sessions/${this.id}`)).turns.at(-1);
    return { ending: stopReason, drawn: this.page.drawn(), reloaded: await this.reload(this.line) };
  }

  /** What a new tab draws. */
  async reload(line) {
    const page = PAGES[this.protocol](line, this);
    await page.reload();
    return page.drawn();
  }

  /** Follows the session's events in another tab. Gives a function that closes it. */
  watch() {
    const line = new Line(this.line.url);
    const watching = watch(line, this, 0).catch((error) => {
      if (error.name !== "AbortError") this.failure ??= `watching: ${error.stack}`;
    });
    return () => (line.close(), watching);
  }

  /** The last message, which every session must still be able to take. */
  finish() {
    // A busy machine can cause a takeover at any time, and that would fail a streamed completion.
    this.streams = false;
    return this.act("send", { question: this.question({ steps: [{ tokens: 1 }] }) });
  }
}

async function wander(visit, isOver, allowed) {
  const { draw } = visit;
  // With a second reader, a hang-up does not leave the turn alone. So only half of the sessions have one.
  const isWatched = draw.oneIn(2) && !visit.page.completion;
  let stopWatching;
  // Any other ending is the checker's to report.
  for (let left = draw(4, 14); left > 0 && !visit.failure && visit.ending in CHOICES; left--) {
    const choices = CHOICES[visit.ending].filter((name) => allowed(name) && visit.can(name));
    await visit.act(draw.oneOf(choices), { hangUpAfter: draw.oneIn(3) ? draw(1, 30) : undefined });
    if (isWatched) stopWatching ??= visit.watch();
    if (isOver()) break;
  }
  await stopWatching?.();
}

/** Keeps `clients` users busy, each with one session after another, until `faults` has resolved. Gives the visits. */
export async function runWorkload(cluster, { seed, clients, faults, protocols = Object.keys(PAGES), without = [] }) {
  const visits = [];
  let isOver = false;
  async function client(_, index) {
    const protocol = protocols[index % protocols.length];
    for (let count = 0; !isOver; count++) {
      const visit = new Visit(cluster, protocol, `${protocol}-${seed}-${index}-${count}`);
      visits.push(visit);
      await wander(
        visit,
        () => isOver,
        (name) => !without.includes(name),
      );
    }
  }
  await Promise.all([faults.finally(() => (isOver = true)), ...Array.from({ length: clients }, client)]);
  return visits;
}
