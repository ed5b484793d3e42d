// Lays a transcript out as the thread shows it: prompts, answers and blocked turns, each a group of items.
import { callsOf, pathOf } from "./calls.js";
import { wordsFor } from "./errors.js";
import { contentOf, isPrompt } from "./transcript.js";
import { addUsage } from "./usage.js";

/** @import { Transcript } from "./transcript.js" */
/** @import { Call, Fork, Group, Intervention, Item, Message, Reply, Turn, Usage } from "../types.js" */

/** @type {Record<string, string>} */
const POLICIES = {
  moderation: "Moderation",
  "rate-limit": "Rate limit",
  guardrail: "Guardrail",
  attachments: "File left out",
};

/** @type {Record<string, string>} */
const EARLY_ENDS = {
  cancelled: "Stopped.",
  maxTokens: "The answer reached its length limit.",
  limitTurns: "The answer reached its limit of steps.",
  contentFiltered: "The model's provider filtered this answer.",
  refusal: "The model declined to go on.",
  modelContextWindowExceeded: "The conversation is too long for the model.",
};

const START = "start";
let revisions = 0;

/**
 * A key names a place, by the message before it. So a reply keeps its keys as it becomes a message, and a group keeps
 * its own from version to version. A group keeps its `revision` for as long as it is the same as in `previous`.
 * @param {Transcript} transcript @param {Group[]} previous
 */
export function outlineOf(transcript, previous) {
  const known = new Map(previous.map((group) => [group.key, group]));
  return new Outline(transcript).groups.map((group) => {
    const { revision, ...before } = known.get(group.key) ?? {};
    return { ...group, revision: isSame(before, group) ? revision : ++revisions };
  });
}

class Outline {
  /** @type {Group[]} */
  groups = [];
  /** The last message laid out. @type {Message | undefined} */
  #last;
  /** The last prompt laid out. @type {string | undefined} */
  #promptId;
  /** Of the turns that have ended since that prompt. @type {Usage | undefined} */
  #usage;
  /** A form made the last call laid out, and nothing has been said since. */
  #afterForm = false;
  /** The last item that says why the path ends where it does. @type {Item | undefined} */
  #ending;
  #transcript;
  #calls;
  /** The turns that ended on each message. @type {Map<string, Turn[]>} */
  #endedOn = new Map();
  /** The turns whose prompt is on the path. */
  #prompted;
  #callNotices;

  /** @param {Transcript} transcript */
  constructor(transcript) {
    const { messages, turns, current, reply, running, step } = transcript;
    this.#transcript = transcript;
    this.#calls = callsOf(transcript);
    this.#prompted = new Set(messages.filter(isPrompt).map(({ metadata }) => metadata?.turnId));
    this.#callNotices = turns.flatMap(noticesOf).filter(({ toolUseId }) => toolUseId);
    for (const turn of turns) {
      const place = turn.lastMessage ?? (turn.blocked ? START : "");
      this.#endedOn.set(place, [...(this.#endedOn.get(place) ?? []), turn]);
    }

    for (const turn of this.#endedOn.get(START) ?? []) this.#addEnding(turn);
    for (const message of pathOf(transcript)) this.#addMessage(message);
    if (reply) this.#add(this.#itemsOf(reply, running && !reply.trackingId));
    if (current) this.#add(this.#turnNotices(current));
    if (!running && !current && !step) this.#close();
  }

  get #place() {
    return this.#last?.trackingId ?? START;
  }

  /** Adds to the answer that is open, or opens one. @param {Item[]} items */
  #add(items) {
    if (!items.length) return;
    const last = this.groups.at(-1);
    const key = last ? `answer to ${last.key}` : "answer";
    if (last?.kind === "answer") last.items.push(...items);
    else this.groups.push({ kind: "answer", key, items, promptId: this.#promptId, usage: this.#usage });
  }

  /** @param {Message} message */
  #addMessage(message) {
    const { trackingId, role, metadata: { versions, turnId, direct } = {} } = message;
    const fork = versions && { ids: versions, at: versions.indexOf(trackingId) };
    if (isPrompt(message)) {
      const key = `after ${this.#place}`;
      this.groups.push({ kind: "prompt", key, items: [], ...contentOf(message), promptId: trackingId, fork });
      this.#promptId = trackingId;
      this.#usage = undefined;
      const turn = this.#transcript.turn(turnId);
      if (turn) this.#add(noticeItems(noticesOf(turn).filter(isOfInput), `input ${turnId}`));
    } else if (role === "assistant") {
      const calls = this.#calls.get(trackingId) ?? [];
      const notices = calls.flatMap((call) => this.#callNotices.filter((each) => each.toolUseId === call.toolUseId));
      this.#add([...this.#itemsOf(message, false, calls), ...noticeItems(notices, this.#place)]);
      if (fork) this.#addFork(fork);
      if (!direct) this.#offerRating(message);
    }
    if (role === "assistant" || isPrompt(message)) this.#afterForm = Boolean(direct);
    this.#last = message;
    this.#ending = undefined;
    for (const turn of this.#endedOn.get(trackingId) ?? []) this.#addEnding(turn);
  }

  /** An answer is rated at its last message, unless an earlier one has been. @param {Message} message */
  #offerRating({ trackingId: messageId, metadata: { feedback } = {} }) {
    const group = this.groups.at(-1);
    if (group?.kind === "answer" && (feedback || !group.rated?.feedback)) group.rated = { messageId, feedback };
  }

  /** Versions that begin straight after the prompt are the whole answer's. @param {Fork} fork */
  #addFork(fork) {
    const group = this.groups.at(-1);
    if (group?.kind === "answer" && this.#place === this.#promptId) group.fork = fork;
    else this.#add([{ kind: "fork", key: `${this.#place} fork`, text: "", fork }]);
  }

  /** @param {Reply} reply @param {boolean} draft @param {Call[]} [calls] @returns {Item[]} */
  #itemsOf({ content }, draft, calls) {
    const counts = { call: 0, text: 0, reasoning: 0 };
    return content.flatMap(({ text, reasoning, toolUse }) => {
      const kind = toolUse ? "call" : reasoning ? "reasoning" : "text";
      /** @type {Item} */
      const item = { kind, key: "", text: reasoning?.text ?? text ?? "", draft };
      if (!toolUse && !item.text) return [];
      const at = counts[kind]++;
      item.key = `${this.#place} ${kind} ${at}`;
      if (toolUse) item.call = calls?.[at] ?? { ...toolUse, running: this.#transcript.running };
      return item;
    });
  }

  /** Those that belong neither to a call nor to the prompt. @param {Turn} turn */
  #turnNotices(turn) {
    const own = noticesOf(turn).filter((each) => !each.toolUseId);
    const rest = this.#prompted.has(turn.turnId) ? own.filter((each) => !isOfInput(each)) : own;
    return noticeItems(rest, `turn ${turn.turnId}`);
  }

  /** @param {Turn} turn */
  #addEnding(turn) {
    const { turnId, stopReason = "", error, lastReply, blocked, superseded } = turn;
    const notices = this.#turnNotices(turn);
    this.#addUsage(turn);
    // A pause is always superseded in the end, but what it had said by then is still part of the answer.
    if (superseded) return void (stopReason === "interrupt" && this.#add(notices));

    const said = lastReply ? this.#itemsOf(lastReply, false).filter(({ call }) => !call) : [];
    if (blocked) {
      const unchecked = turn.interventions?.at(-1)?.failed;
      return void this.groups.push({ kind: "blocked", key: `turn ${turnId}`, items: [...notices, ...said], unchecked });
    }
    // The next reply can have the same place.
    const isLast = turn === this.#transcript.turns.at(-1);
    this.#add([...said.map((item) => (isLast ? item : { ...item, key: `${item.key} of ${turnId}` })), ...notices]);

    const key = `end ${turnId}`;
    const remark = EARLY_ENDS[stopReason];
    /** @type {Item | undefined} */
    let ending;
    const words = wordsFor(error?.code);
    if (error) ending = { kind: "failure", key, text: words ?? error.message, detail: words && error.message };
    else if (remark) ending = { kind: "remark", key, text: remark };
    else if (stopReason !== "interrupt" && !this.#isAnswered()) {
      ending = { kind: "remark", key, text: "The model gave no answer." };
    }
    if (ending) this.#add([ending]);
    this.#ending = stopReason === "cancelled" || !this.#isAnswered() || error ? ending : undefined;
  }

  /** @param {Turn} turn */
  #addUsage({ usage }) {
    this.#usage = addUsage(this.#usage, usage);
    const group = this.groups.at(-1);
    if (group?.kind === "answer") group.usage = this.#usage;
  }

  /** A component is an answer too, and a form's call needs none. */
  #isAnswered() {
    if (!this.#last || this.#afterForm) return true;
    if (this.#last.role === "assistant") return this.#last.content.some(({ text }) => text?.trim());
    return this.#last.content.some(({ toolResult }) => this.#transcript.drawings.has(toolResult?.toolUseId ?? ""));
  }

  /** At the end of a path that is at rest: the way to go on, and the way back to what a failed turn replaced. */
  #close() {
    const hasEnding = this.#endedOn.get(this.#place)?.some(({ blocked, superseded }) => !blocked && !superseded);
    // A session of format 1 has no record of its turns.
    if (!hasEnding && !this.#isAnswered()) {
      this.#ending = { kind: "remark", key: `${this.#place} end`, text: "This was left without an answer." };
      this.#add([this.#ending]);
    }
    if (this.#ending && !this.#afterForm) this.#ending.retry = true;
    const ids = this.#last?.metadata?.next;
    if (ids) this.#addFork({ ids, at: ids.length });
  }
}

/** A request for approval is left to its card. @param {Turn} turn */
const noticesOf = ({ interventions = [] }) => interventions.filter(({ action }) => action !== "confirm");

/** @param {Intervention} intervention */
const isOfInput = ({ stage }) => stage === "input";

/** @param {Intervention[]} interventions @param {string} place @returns {Item[]} */
const noticeItems = (interventions, place) =>
  interventions.map(({ name, reason }, at) => ({
    kind: "notice",
    key: `${place} notice ${at}`,
    label: Object.hasOwn(POLICIES, name) ? POLICIES[name] : `Policy: ${name}`,
    text: reason,
  }));

/** @param {any} a @param {any} b @returns {boolean} */
function isSame(a, b) {
  if (a === b) return true;
  if (!a || !b || typeof a !== "object" || typeof b !== "object") return false;
  const keys = Object.keys(a);
  return keys.length === Object.keys(b).length && keys.every((key) => isSame(a[key], b[key]));
}
