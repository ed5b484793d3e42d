// What is known of a conversation, in the shape in which the server stores it. Live events are folded into that same
// shape, so the thread has one way to be drawn, before and after a reload. It does no I/O.
import { stringifyJson } from "./json.js";
import { addUsage } from "./usage.js";

/** @import { Activity, Drawing, Frame, Interrupt, Json, Message, Reply, Snapshot, Step } from "../types.js" */
/** @import { Attachment, Content, Feedback, ToolResult, Turn } from "../types.js" */

/** @param {ToolResult} result */
export const resultText = ({ content }) =>
  content.map((part) => part.text ?? part.file?.name ?? stringifyJson(part.json, 2)).join("\n");

/** Results are in messages of the user's role too. @param {Message} message */
export const isPrompt = ({ role, content }) => role === "user" && !content.some(({ toolResult }) => toolResult);

/** A file that was attached twice has one id, and is given once. @param {{file?: Attachment}[]} blocks */
export const filesOf = (blocks) =>
  [...new Map(blocks.flatMap(({ file }) => file ?? []).map((file) => [file.fileId, file])).values()];

/** What a user said in a prompt. @param {Message} message @returns {Content} */
export const contentOf = ({ content }) =>
  ({ text: content.flatMap((block) => block.text ?? []).join("\n"), files: filesOf(content) });

export class Transcript {
  /** The active path, as far back as it is loaded. @type {Message[]} */
  messages = [];
  /** @type {string | undefined} */
  olderCursor;
  /** Oldest first, with the running one. @type {Turn[]} */
  turns = [];
  /** By the id of the call that drew each. @type {Map<string, Drawing>} */
  drawings = new Map();
  /** Calls that have not joined the messages, since some are running or waiting. @type {Step | undefined} */
  step;
  /** @type {Interrupt[]} */
  interrupts = [];
  /** The agent of the latest turn, on a server that has a folder of them. @type {string | undefined} */
  agent;

  running = false;
  /** The turn whose events are arriving. @type {Turn | undefined} */
  current;
  /** What the model is saying, until it joins the messages. @type {Reply | undefined} */
  reply;
  /** Of the calls that are running, by id. @type {Map<string, Activity>} */
  activity = new Map();
  /** The last attempt failed, and the next has said nothing yet. */
  retrying = false;
  /** The last turn that was followed live ended without a failure. */
  justAnswered = false;
  /** Only the store knows some of what has changed, such as versions, so the session has to be read again. */
  stale = false;
  /** Rises with each change. */
  revision = 0;

  /** The current turn leaves the transcript stale. */
  #branches = false;
  /** The current turn is a switch of version, which is read from the store in one piece. */
  #switches = false;

  /** Takes the newest page, and keeps the older messages that lead up to it. @param {Snapshot} page */
  restore({ messages, olderCursor, turns = [], components = [], pausedStep, interrupts = [], status, agent }) {
    const joint = this.messages.findIndex(({ trackingId }) => trackingId === messages[0]?.trackingId);
    const older = this.messages.slice(0, Math.max(joint, 0));
    const ids = new Set(older.flatMap(({ trackingId, metadata }) => [trackingId, metadata?.turnId]));
    const olderTurns = this.turns.filter(({ turnId, lastMessage, blocked }) =>
      lastMessage ? ids.has(lastMessage) || ids.has(turnId) : ids.has(turnId) || (blocked && older.length),
    );
    const olderCalls = older.flatMap(({ content }) => content.flatMap(({ toolUse }) => toolUse?.toolUseId ?? []));
    const olderDrawings = olderCalls.flatMap((id) => this.drawings.get(id) ?? []);

    this.messages = [...older, ...messages];
    if (!older.length) this.olderCursor = olderCursor;
    this.turns = mergeTurns(olderTurns, turns);
    this.drawings = byCall([...olderDrawings, ...components]);
    this.step = pausedStep && { message: pausedStep.message, results: pausedStep.results ?? [] };
    this.interrupts = interrupts;
    this.agent = agent;
    this.#rest();
    this.running = status === "running";
    this.stale = false;
    this.revision++;
  }

  /** Puts an older page before what is here. @param {Snapshot} page */
  prepend({ messages, olderCursor, turns = [], components = [] }) {
    this.messages = [...messages, ...this.messages];
    this.olderCursor = olderCursor;
    this.turns = mergeTurns(turns, this.turns);
    this.drawings = byCall([...components, ...this.drawings.values()]);
    this.revision++;
  }

  /** The session is gone. What was said stays as it is. */
  freeze() {
    this.running = this.retrying = this.stale = false;
    this.interrupts = [];
    this.revision++;
  }

  /** @param {string} messageId @param {Feedback} [feedback] */
  setFeedback(messageId, feedback) {
    const message = this.messages.find(({ trackingId }) => trackingId === messageId);
    if (message) message.metadata = { ...message.metadata, feedback };
    this.revision++;
  }

  /** @param {number | undefined} id */
  turn(id) {
    return this.turns.findLast(({ turnId }) => turnId === id);
  }

  /** @param {Frame} frame */
  apply({ event, data }) {
    this.revision++;
    if (event === "session") return this.#begin(data);
    const turn = this.current;
    if (!turn || (this.#switches && event !== "done" && event !== "error")) return;
    switch (event) {
      case "modelStreamUpdateEvent":
        // A turn that fails has no `done` to give the sum.
        if (data.event.usage) turn.usage = addUsage(turn.usage, data.event.usage);
        return this.#stream(data.event);
      case "afterModelCallEvent":
        this.retrying = Boolean(data.error);
        if (data.error) this.reply = undefined;
        return;
      case "modelMessageEvent":
        return void (this.reply = data.message);
      case "beforeToolsEvent":
        this.step = { message: data.message, results: this.step?.results ?? [] };
        this.interrupts = [];
        return void (this.reply = undefined);
      case "beforeToolCallEvent":
        return void this.activity.set(data.toolUse.toolUseId, { input: data.toolUse.input });
      case "toolStreamUpdateEvent":
        return void Object.assign(this.activity.get(data.toolUseId) ?? {}, { progress: data.event.data });
      case "afterToolCallEvent":
        return this.#finishCall(turn, data);
      case "componentEvent":
        return void this.drawings.set(data.toolUseId, data);
      case "interruptEvent":
        return void (this.interrupts = [...this.interrupts, data.interrupt]);
      case "interventionEvent":
        return void (turn.interventions ??= []).push(data);
      case "messageAddedEvent":
        return this.#add(turn, data.message);
      case "messagesRemovedEvent":
        return this.#remove(new Set(data.trackingIds));
      case "branchSwitchedEvent":
        this.turns.pop();
        this.running = false;
        return void (this.#switches = this.#branches = true);
      case "done":
        return this.#end(turn, { stopReason: data.stopReason, usage: data.usage });
      case "error":
        return this.#end(turn, { error: { code: data.code, message: data.message } });
    }
  }

  /** @param {{turnId: number, continues?: number, agent?: string}} start */
  #begin({ turnId, continues, agent }) {
    this.agent = agent ?? this.agent;
    this.current = { turnId, continues };
    this.turns = mergeTurns(this.turns, [this.current]);
    this.running = true;
    // Whatever follows a message that has other children is a version of them.
    this.#branches = Boolean(this.messages.at(-1)?.metadata?.next);
    if (continues) this.#supersede();
  }

  /** The path goes on from its last message, so what ended there no longer describes it. */
  #supersede() {
    const last = this.messages.at(-1)?.trackingId;
    for (const turn of this.turns) if (last && turn.lastMessage === last && !turn.blocked) turn.superseded = true;
    this.#branches = true;
  }

  /** @param {Json} event */
  #stream({ start, delta }) {
    const kind = delta?.type;
    if (start?.type !== "toolUseStart" && kind !== "textDelta" && kind !== "reasoningContentDelta") return;
    this.retrying = false;
    const { content } = (this.reply ??= { content: [] });
    const [last, text] = [content.at(-1), delta?.text ?? ""];
    if (start) content.push({ toolUse: { name: start.name, toolUseId: start.toolUseId, input: {} } });
    else if (kind === "textDelta" && last?.text !== undefined) last.text += text;
    else if (kind === "textDelta") content.push({ text });
    else if (last?.reasoning) last.reasoning.text += text;
    else content.push({ reasoning: { text } });
  }

  /** @param {Turn} turn @param {Json} finished */
  #finishCall(turn, { toolUse, result: { toolResult: result }, outcome, durationMs }) {
    const { toolUseId, input, longNumbers } = toolUse;
    (turn.calls ??= []).push({ toolUseId, outcome, durationMs, input, longNumbers });
    this.activity.delete(toolUseId);
    this.step?.results.push(result);

    const form = this.drawings.get(this.step?.message.metadata?.form ?? "");
    if (!form) return;
    this.#branches = true;
    if (result.status === "success" || outcome === "unknown") {
      this.drawings.set(form.toolUseId, { ...form, submission: { input, outcome, result } });
    }
  }

  /** @param {Turn} turn @param {Message} message */
  #add({ turnId }, message) {
    this.messages.push({ ...message, metadata: { ...message.metadata, turnId } });
    if (message.trackingId === this.reply?.trackingId) this.reply = undefined;
    if (message.role === "user") this.step = undefined;
  }

  /** @param {Set<string>} ids */
  #remove(ids) {
    this.messages = this.messages.filter(({ trackingId }) => !ids.has(trackingId));
    this.#supersede();
  }

  /** @param {Turn} turn @param {Partial<Turn>} ending */
  #end(turn, ending) {
    const lastReply = this.reply?.trackingId ? /** @type {Message} */ (this.reply) : undefined;
    // A refusal that has joined the messages is one of output, or of a model call.
    const blocked = ending.stopReason === "guardrailIntervened" && Boolean(lastReply);
    Object.assign(turn, ending, { lastMessage: this.messages.at(-1)?.trackingId, lastReply, blocked });
    const leftOpen = Boolean(this.step) && ending.stopReason !== "interrupt";
    this.justAnswered = !ending.error && !this.#switches;
    this.stale ||= this.#branches || blocked || leftOpen;
    this.#rest();
  }

  #rest() {
    this.running = this.retrying = this.#branches = this.#switches = false;
    this.current = this.reply = undefined;
    this.activity.clear();
  }
}

/** @param {Drawing[]} drawings */
const byCall = (drawings) => new Map(drawings.map((drawing) => [drawing.toolUseId, drawing]));

/** Of a turn that is in both lists, the newer entry counts. @param {Turn[]} older @param {Turn[]} newer */
const mergeTurns = (older, newer) =>
  [...new Map([...older, ...newer].map((turn) => [turn.turnId, turn])).values()].sort((a, b) => a.turnId - b.turnId);
