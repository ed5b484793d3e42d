// One open conversation. Sending only starts a turn; all that is shown comes from following the session's events
// from a cursor. A reload, a second tab, a lost network and a restarted server are therefore one case.
import { backOff, json, messageOf, sessionPath, statusOf } from "./api.js";
import { randomId } from "./ids.js";
import { Store } from "./store.js";
import { readEvents } from "./stream.js";
import { Transcript } from "./transcript.js";

/** @import { Decision, Frame, Row, Snapshot, Submission } from "../types.js" */
/** @typedef {{body: Row, key: string, turnId?: number, error?: unknown}} Outgoing */

export const EVENTS_KEPT = 500;
const SEND_ATTEMPTS = 5;
/** No answer, or a proxy's or a draining server's: worth another try. */
const PASSING = [0, 502, 503, 504];

export class Conversation extends Store {
  transcript = new Transcript();
  title = "";
  reconnecting = false;
  /** Why the last request to stop or to page back failed. */
  problem = "";
  /** A request for a turn whose first event has not come yet. @type {Outgoing | undefined} */
  outgoing;
  /** Answers to open interrupts, held until each has one. @type {Map<string, Decision>} */
  decisions = new Map();
  /** The latest events, for the inspector. @type {Frame[]} */
  events = [];
  /** @type {string | undefined} */
  olderCursor;

  /** The id of the last event applied, or undefined while the stored messages have to be loaded.
   * @type {number | undefined} */
  #cursor;
  /** Ask for the latest turn from its start, not for what follows the cursor. */
  #replay = false;
  /** @type {AbortController | undefined} */
  #connection;
  /** @type {Promise<void> | undefined} */
  #sending;
  #open = true;

  /** @param {string | null} id an existing session, or null for a new one */
  constructor(id) {
    super();
    this.id = id || randomId();
    /** @type {"new" | "loading" | "ready" | "gone"} */
    this.phase = id ? "loading" : "new";
    this.#cursor = id ? undefined : 0;
  }

  get busy() {
    return this.transcript.running || Boolean(this.outgoing && !this.outgoing.error);
  }

  /** @param {string} message */
  send(message) {
    this.#start({ message });
  }

  regenerate() {
    this.#start({ regenerate: true });
  }

  /** A request that failed keeps its key, since it may have arrived all the same. */
  retry() {
    if (this.outgoing) this.#start(this.outgoing.body, this.outgoing.key);
    else this.regenerate();
  }

  /** @param {string} interruptId @param {Decision} [decision] none takes an earlier one back */
  decide(interruptId, decision) {
    if (decision) this.decisions.set(interruptId, decision);
    else this.decisions.delete(interruptId);
    const { interrupts } = this.transcript;
    if (interrupts.every(({ id }) => this.decisions.has(id))) {
      this.#start({ responses: interrupts.map(({ id }) => ({ interruptId: id, ...this.decisions.get(id) })) });
    }
    this.changed();
  }

  stop() {
    return this.#attempt(async () => {
      await this.#sending;
      const turnId = this.outgoing?.turnId ?? this.transcript.turnId;
      const query = turnId ? `?turnId=${turnId}` : "";
      if (this.busy) await json(`${sessionPath(this.id)}/cancel${query}`, { method: "POST" });
    });
  }

  loadOlder() {
    const { olderCursor, transcript } = this;
    return this.#attempt(async () => {
      const page = await json(`${sessionPath(this.id)}?before=${encodeURIComponent(olderCursor ?? "")}`);
      if (this.olderCursor !== olderCursor || this.transcript !== transcript) return;
      transcript.prepend(page);
      this.olderCursor = page.olderCursor;
    });
  }

  /** Calls a tool as a turn of this session, so that the model sees it later.
   * @param {string} name @param {Row} input @param {boolean} [approved] @returns {Promise<Submission>} */
  async callTool(name, input, approved) {
    const body = { tool_call: { name, arguments: input }, sessionId: this.id, approved };
    /** @type {{content: {text?: string}[], isError: boolean}} */
    const { content, isError } = await json("mcp/tools/call", { method: "POST", body });
    this.rejoin();
    return { input, text: content.map(({ text }) => text).join("\n"), isError };
  }

  /** Fetches, for the inspector, the events from before this tab was following. @param {AbortSignal} signal */
  async recallEvents(signal) {
    const last = (this.events[0]?.id ?? (this.#cursor ?? 0) + 1) - 1;
    const room = EVENTS_KEPT - this.events.length;
    if (last < 1 || room < 1) return;
    /** @type {Frame[]} */
    const earlier = [];
    // With no cursor the server sends all that it still has, where a cursor could be too old.
    const cursor = last > room ? last - room : undefined;
    for await (const frames of readEvents(`${sessionPath(this.id)}/events`, cursor, signal)) {
      earlier.push(...frames);
      if (earlier.some(({ id }) => id >= last)) break;
    }
    const first = this.events[0]?.id ?? last + 1;
    this.events = [...earlier.filter(({ id }) => id < first), ...this.events].slice(-EVENTS_KEPT);
    this.changed();
  }

  /** Looks for a turn that was started elsewhere. */
  poll() {
    if (!this.#connection) this.rejoin();
  }

  /** Drops the connection and follows on from the cursor. A hidden tab holds none: a browser has six to a host. */
  rejoin() {
    this.#connection?.abort();
    this.#connection = undefined;
    if (!this.#open || document.hidden || this.#sending || this.phase === "new" || this.phase === "gone") return;
    const connection = (this.#connection = new AbortController());
    void this.#follow(connection.signal).then(() => {
      if (this.#connection === connection) this.#connection = undefined;
    });
  }

  close() {
    this.#open = false;
    this.rejoin();
  }

  /** Reads turn after turn until the server answers 204. @param {AbortSignal} signal */
  async #follow(signal) {
    for (let failures = 0; !signal.aborted; ) {
      try {
        if (this.#cursor === undefined) this.#restore(await json(sessionPath(this.id), { signal }));
        const path = `chat/stream?sessionId=${encodeURIComponent(this.id)}`;
        let [opened, received] = [false, false];
        for await (const frames of readEvents(path, this.#replay ? undefined : this.#cursor, signal)) {
          opened = true;
          received ||= frames.length > 0;
          if (received) failures = 0;
          this.#receive(frames);
        }
        this.#replay = false;
        if (!opened) return this.#setReconnecting(false);
        if (received) continue;
      } catch (error) {
        if (signal.aborted || !this.#recover(statusOf(error))) return;
      }
      await backOff(failures++);
    }
  }

  /** Says whether following can go on after this failure. @param {number} status */
  #recover(status) {
    if (status === 401) return false;
    if (status === 404) {
      Object.assign(this, { phase: "gone", reconnecting: false, outgoing: undefined });
      this.transcript.apply({ event: "done", data: {} });
      this.changed();
      return false;
    }
    if (status !== 400 && status !== 410) this.#setReconnecting(true);
    // The events are gone, or the cursor is from another session of the same id. The messages remain.
    else if (this.#replay) this.#replay = false;
    else this.#cursor = undefined;
    return true;
  }

  /** @param {Snapshot} snapshot */
  #restore(snapshot) {
    const { status, messages, interrupts = [], lastEventId, olderCursor, title = "" } = snapshot;
    const transcript = new Transcript();
    transcript.prepend(snapshot);
    for (const interrupt of interrupts) transcript.apply({ event: "interruptEvent", data: { interrupt } });
    transcript.running = status === "running";
    // What a paused step said, and why a turn failed, are in the events alone.
    const unanswered = messages.at(-1)?.role === "user" && !messages.at(-2)?.metadata?.direct;
    this.#replay = status === "interrupted" || (status === "idle" && unanswered);
    Object.assign(this, { transcript, title, olderCursor, phase: "ready", events: [] });
    this.#cursor = lastEventId;
    this.#settleOutgoing();
    this.changed();
  }

  /** @param {Frame[]} frames */
  #receive(frames) {
    for (const frame of frames) {
      if (frame.id > (this.#cursor ?? 0) + 1) {
        this.#cursor = undefined;
        throw new Error("Events were missed.");
      }
      const message = this.outgoing?.body.message;
      if (message && frame.id === this.outgoing?.turnId) this.transcript.expectPrompt(message);
      // The request arrived though its answer did not.
      if (message && this.outgoing?.error && frame.data.message?.content?.[0]?.text === message) {
        this.outgoing = undefined;
      }
      if (frame.event === "done") this.decisions.clear();
      this.transcript.apply(frame);
      this.#cursor = frame.id;
      this.#replay = false;
    }
    this.#settleOutgoing();
    this.events = this.events.concat(frames).slice(-EVENTS_KEPT);
    this.reconnecting = false;
    this.changed();
  }

  #settleOutgoing() {
    if (this.outgoing?.turnId && this.outgoing.turnId <= (this.#cursor ?? 0)) this.outgoing = undefined;
  }

  /** Nothing is followed until the turn's id is known, so its events are recognised as this request's.
   * @param {Row} body */
  #start(body, key = randomId()) {
    this.outgoing = { body, key };
    this.problem = "";
    this.#sending = this.#post(this.outgoing).then(() => {
      this.#sending = undefined;
      this.reconnecting = false;
      this.#settleOutgoing();
      this.rejoin();
      this.changed();
    });
    this.rejoin();
    this.changed();
  }

  /** @param {Outgoing} outgoing */
  async #post(outgoing) {
    const body = { ...outgoing.body, sessionId: this.id, background: true };
    for (let failures = 1; ; failures++) {
      try {
        const { turnId } = await json("chat", { method: "POST", body, headers: { "Idempotency-Key": outgoing.key } });
        outgoing.turnId = turnId;
        this.phase = "ready";
        return;
      } catch (error) {
        if (failures === SEND_ATTEMPTS || !PASSING.includes(statusOf(error))) {
          outgoing.error = error;
          return this.decisions.clear();
        }
        this.#setReconnecting(true);
        await backOff(failures - 1);
      }
    }
  }

  /** @param {() => Promise<void>} action */
  async #attempt(action) {
    this.problem = await action().then(() => "", messageOf);
    this.changed();
  }

  /** @param {boolean} reconnecting */
  #setReconnecting(reconnecting) {
    if (this.reconnecting === reconnecting) return;
    this.reconnecting = reconnecting;
    this.changed();
  }
}
