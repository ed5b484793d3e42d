// Keeps a transcript up to date by following the session's events from a cursor. A reload, a second tab, a lost
// network and a restarted server are therefore one case.
import { backOff, json, sessionPath, statusOf } from "./api.js";
import { Store } from "./store.js";
import { readEvents } from "./stream.js";
import { Transcript } from "./transcript.js";

/** @import { Frame, Session, Snapshot } from "../types.js" */

export const EVENTS_KEPT = 500;

export class Feed extends Store {
  transcript = new Transcript();
  /** The session as a list would give it, once it has been read. @type {Session | undefined} */
  listed;
  /** It is on screen. */
  isOpen = true;
  reconnecting = false;
  /** The id of the last event that the transcript has. */
  cursor = 0;
  /** The latest events, for the inspector. @type {Frame[]} */
  events = [];
  /** How often the cursor has moved past events that were not read. */
  jumps = 0;

  /** @type {AbortController | undefined} */
  #connection;
  #held = false;
  #isInDoubt;

  /** @param {string} id @param {boolean} exists
   * @param {() => boolean} isInDoubt whether a first message has gone out with no word of its arrival */
  constructor(id, exists, isInDoubt) {
    super();
    this.#isInDoubt = isInDoubt;
    this.id = id;
    /** @type {"new" | "loading" | "ready" | "gone"} */
    this.phase = exists ? "loading" : "new";
    this.transcript.stale = exists;
  }

  /** Looks for a turn that was started elsewhere. */
  poll() {
    if (!this.#connection) this.rejoin();
  }

  /** Drops the connection and follows on from the cursor. A hidden tab holds none: a browser has six to a host. */
  rejoin() {
    this.#connection?.abort();
    this.#connection = undefined;
    if (!this.isOpen || document.hidden || this.#held || this.phase === "gone") return;
    if (this.phase === "new" && !this.#isInDoubt()) return this.setReconnecting(false);
    const connection = (this.#connection = new AbortController());
    void this.#follow(connection.signal).then(() => {
      if (this.#connection === connection) this.#connection = undefined;
    });
  }

  /** Stops following for a while, or goes on. @param {boolean} held */
  hold(held) {
    this.#held = held;
    this.rejoin();
  }

  /** @param {boolean} isOpen */
  setOpen(isOpen) {
    this.isOpen = isOpen;
    this.rejoin();
  }

  /** Resolves once the session has been read again. */
  reload() {
    this.transcript.stale = this.phase !== "gone";
    this.rejoin();
    return this.until(() => !this.transcript.stale);
  }

  async loadOlder() {
    const { transcript } = this;
    const { olderCursor = "" } = transcript;
    const page = await json(`${sessionPath(this.id)}?before=${encodeURIComponent(olderCursor)}`);
    if (transcript.olderCursor === olderCursor) transcript.prepend(page);
  }

  /** Fetches, for the inspector, the events from before this tab was following. @param {AbortSignal} signal */
  async recallEvents(signal) {
    const last = (this.events[0]?.id ?? this.cursor + 1) - 1;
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

  /** @param {boolean} reconnecting */
  setReconnecting(reconnecting) {
    if (this.reconnecting === reconnecting) return;
    this.reconnecting = reconnecting;
    this.changed();
  }

  /** Reads turn after turn until the server answers 204. @param {AbortSignal} signal */
  async #follow(signal) {
    for (let failures = 0; !signal.aborted; ) {
      try {
        if (this.transcript.stale || this.phase === "new") await this.#restore(signal);
        const path = `chat/stream?sessionId=${encodeURIComponent(this.id)}`;
        let [opened, received] = [false, false];
        for await (const frames of readEvents(path, this.cursor, signal)) {
          opened = true;
          this.#receive(frames);
          received ||= frames.length > 0;
          if (received) failures = 0;
        }
        if (!opened) return this.setReconnecting(false);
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
      const isUnborn = this.phase === "new" || (this.phase === "loading" && this.#isInDoubt());
      Object.assign(this, { phase: isUnborn ? "new" : "gone", reconnecting: false });
      this.transcript.freeze();
      this.changed();
      return false;
    }
    // The events are gone, or the cursor is from another session of the same id. The messages remain.
    if (status === 400 || status === 410) this.transcript.stale = true;
    else this.setReconnecting(true);
    return true;
  }

  /** @param {AbortSignal} signal */
  async #restore(signal) {
    /** @type {Snapshot} */
    const snapshot = await json(sessionPath(this.id), { signal });
    signal.throwIfAborted();
    this.transcript.restore(snapshot);
    if (snapshot.lastEventId !== this.cursor) Object.assign(this, { events: [], jumps: this.jumps + 1 });
    const { id, title, status, updatedAt } = snapshot;
    Object.assign(this, { listed: { id, title, status, updatedAt }, phase: "ready", cursor: snapshot.lastEventId });
    this.changed();
  }

  /** @param {Frame[]} frames */
  #receive(frames) {
    for (const frame of frames) {
      // It is not in the log. The turn's stored end comes when the store is back.
      if (!frame.id) throw new Error("The store cannot write.");
      if (frame.id !== this.cursor + 1) {
        this.transcript.stale = true;
        throw new Error("Events were missed.");
      }
      this.transcript.apply(frame);
      this.cursor = frame.id;
    }
    this.events = this.events.concat(frames).slice(-EVENTS_KEPT);
    this.reconnecting = false;
    this.changed();
  }
}
