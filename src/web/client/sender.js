// Asks for a conversation's turns, one at a time, and follows each request until the transcript shows it.
import { json, postOnce, sessionPath } from "./api.js";
import { ApiError, codeOf, isOver, statusOf } from "./errors.js";
import { encode, LostFile } from "./files.js";
import { randomId } from "./ids.js";
import { stringifyJson } from "./json.js";
import { Outbox, underWay } from "./outbox.js";
import { Store } from "./store.js";
import { contentOf, isPrompt } from "./transcript.js";
import { uploader } from "./upload.js";

/** @import { Feed } from "./feed.js" */
/** @import { Attachment, Content, Letter, Outgoing, Row } from "../types.js" */
/** `giveBack` puts a message in the message box. @typedef {{onAccepted: (turnId: number) => void,
 *   onRefused: (error: unknown) => void, giveBack: (content: Content) => void}} Owner */

const MAX_TEXT_BYTES = 1 << 20;
/** After Stop, a request has this long to name its turn. */
const GRACE_MS = 500;
/** Sending the same again would not help, or not for hours. */
const LASTING = ["budget_exceeded", "agent_not_found", "unsupported_attachment", "invalid_request"];

/** @param {unknown} error */
const isLasting = (error) =>
  LASTING.includes(codeOf(error) ?? "") || statusOf(error) === 413 || error instanceof LostFile;

/** The server may have tidied a file's name. @param {Content} a @param {Content} b */
export const isSameContent = (a, b) =>
  a.text === b.text && a.files.map(({ size }) => size).join() === b.files.map(({ size }) => size).join();

/** @param {unknown} a @param {unknown} b */
const isEqual = (a, b) => stringifyJson(a) === stringifyJson(b);

export class Sender extends Store {
  /** The latest request, while it is on its way or its failure is news. @type {Outgoing | undefined} */
  outgoing;
  /** How many requests it has begun. One can come and go between two frames. */
  begun = 0;

  #feed;
  #owner;
  /** The latest request, for as long as its turn is not known. @type {Outgoing | undefined} */
  #unanswered;
  /** @type {Promise<void> | undefined} */
  #posting;
  #connection = new AbortController();

  /** @param {Feed} feed @param {Owner} owner */
  constructor(feed, owner) {
    super();
    this.#feed = feed;
    this.#owner = owner;
    this.outbox = new Outbox(feed.id);
  }

  get isSending() {
    return Boolean(this.outgoing && !this.outgoing.error);
  }

  /** A request that failed may have arrived all the same, so the same message keeps its key.
   * @param {Content} content @param {string} [agent] */
  sendMessage({ text, files }, agent) {
    const earlier = this.outbox.letters.find((letter) => letter.text === text && isEqual(letter.files, files));
    const key = earlier && earlier.agent === agent ? earlier.key : randomId();
    const after = earlier?.after ?? this.#feed.cursor;
    if (earlier) this.outbox.remove(earlier);
    underWay.add(key);
    this.outbox.add({ text, files, agent, key, after, opens: this.#feed.phase === "new" });
    this.#start({ body: { message: text || undefined, agent }, files, key, isLetter: true, after });
  }

  /** Any other request. @param {Row} body @param {Attachment[]} [files] @param {string} [key] */
  send(body, files = [], key) {
    const [earlier, after] = [this.#unanswered, this.#feed.cursor];
    const isRepeat = earlier && isEqual([earlier.body, earlier.files, earlier.after], [body, files, after]);
    this.#start({ body, files, after, key: key ?? (isRepeat ? earlier.key : randomId()) });
  }

  /** Stops the running turn, or withdraws a request that is queued or hangs. */
  async stop() {
    const { outgoing } = this;
    if (outgoing?.isLetter) this.outbox.update(outgoing.key, { stopped: true });
    const connection = this.#connection;
    const grace = setTimeout(() => connection.abort(), GRACE_MS);
    await this.#posting;
    clearTimeout(grace);
    const turnId = outgoing?.turnId ?? this.#feed.transcript.current?.turnId;
    if (turnId || this.#feed.transcript.running) await this.#cancel(turnId);
    // Only a message can be queued, so a turn that runs now is this request's own.
    else if (outgoing && !outgoing.isLetter) void this.#cancel().catch(() => {});
  }

  /** Forgets a failure. */
  dismiss() {
    if (!this.outgoing?.error) return;
    this.outgoing = undefined;
    this.changed();
  }

  dropStaleError() {
    if (isOver(this.outgoing?.error)) this.dismiss();
  }

  /** Lets go of what the transcript now shows, and returns the request if that is among it. */
  catchUp() {
    const { outgoing } = this;
    const { transcript, phase } = this.#feed;
    for (const letter of phase === "ready" ? this.outbox.letters : []) {
      const turnId = this.#shownTurn(letter);
      if (!turnId) continue;
      if (letter.key === outgoing?.key) this.outgoing = undefined;
      if (letter.stopped && !letter.turnId) void this.#cancel(turnId).catch(() => {});
      if (!transcript.turn(turnId)?.blocked) this.outbox.discard(letter);
      else this.giveBack(letter);
    }
    if (outgoing && (phase === "gone" || this.#isShown(outgoing))) this.outgoing = undefined;
    return this.outgoing ? undefined : outgoing;
  }

  /** @param {Letter} letter */
  giveBack(letter) {
    this.outbox.remove(letter);
    this.#owner.giveBack(letter);
  }

  /** A request can have arrived though its answer did not. @param {Letter} letter */
  #shownTurn(letter) {
    const { key, turnId, after } = letter;
    if (turnId) return this.#showsPrompt(turnId) && turnId;
    if (underWay.has(key)) return false;
    const since = this.#feed.transcript.messages.filter(({ metadata }) => (metadata?.turnId ?? 0) > after);
    return since.find((message) => isPrompt(message) && isSameContent(contentOf(message), letter))?.metadata?.turnId;
  }

  /** The turn's prompt has come, or the turn is over. @param {number} turnId */
  #showsPrompt(turnId) {
    const { messages, current } = this.#feed.transcript;
    const hasPrompt = (messages.findLast(isPrompt)?.metadata?.turnId ?? 0) >= turnId;
    return turnId <= this.#feed.cursor && (hasPrompt || current?.turnId !== turnId);
  }

  /** @param {Outgoing} outgoing */
  #isShown({ body: { message, responses }, files, turnId, error }) {
    if (turnId) return message || files.length ? this.#showsPrompt(turnId) : turnId <= this.#feed.cursor;
    // They arrived after all, or another tab gave them.
    return error && responses && !this.#feed.transcript.interrupts.some(({ id }) => id === responses[0].interruptId);
  }

  /** @param {number} [turnId] */
  #cancel(turnId) {
    return json(`${sessionPath(this.#feed.id)}/cancel${turnId ? `?turnId=${turnId}` : ""}`, { method: "POST" });
  }

  /** Nothing is followed until the turn's id is known, so its events are recognised as this request's.
   * @param {Outgoing} outgoing */
  #start(outgoing) {
    this.outgoing = this.#unanswered = outgoing;
    this.begun++;
    const { signal } = (this.#connection = new AbortController());
    this.#feed.hold(true);
    this.#posting = this.#post(outgoing, signal)
      .then(
        (turnId) => this.#accept(outgoing, turnId),
        (error) => this.#fail(outgoing, signal.aborted ? undefined : error),
      )
      .then(() => {
        this.#feed.reconnecting = false;
        this.changed();
        this.#feed.hold(false);
      });
    this.changed();
  }

  /** @param {Outgoing} outgoing @param {AbortSignal} signal @returns {Promise<number>} */
  async #post(outgoing, signal) {
    const { body, files, key } = outgoing;
    if (new Blob([body.message ?? ""]).size > MAX_TEXT_BYTES) throw new ApiError(413);
    /** @param {number} share */
    const onProgress = (share) => {
      outgoing.uploaded = share;
      this.changed();
    };
    if (files.length) onProgress(0);
    const attachments = await Promise.all(files.map((file) => encode(file, this.#feed.id, signal)));
    const whole = { ...body, ...(files.length && { attachments }), sessionId: this.#feed.id, background: true };
    const transport = files.length ? uploader(onProgress) : undefined;
    const onRepeat = () => this.#feed.setReconnecting(true);
    return (await postOnce("chat", whole, key, { signal, transport, onRepeat })).turnId;
  }

  /** @param {Outgoing} outgoing @param {number} turnId */
  #accept(outgoing, turnId) {
    Object.assign(outgoing, { turnId, uploaded: undefined });
    this.#unanswered = undefined;
    underWay.delete(outgoing.key);
    this.outbox.update(outgoing.key, { turnId });
    this.#owner.onAccepted(turnId);
  }

  /** @param {Outgoing} outgoing @param {unknown} error none if the user withdrew it */
  #fail(outgoing, error) {
    Object.assign(outgoing, { error, uploaded: undefined });
    underWay.delete(outgoing.key);
    this.outbox.update(outgoing.key);
    if (!error) return void (this.outgoing = undefined);
    const letter = this.outbox.letters.find(({ key }) => key === outgoing.key);
    outgoing.returned = Boolean(letter) && this.#feed.isOpen && isLasting(error);
    if (letter && outgoing.returned) this.giveBack(letter);
    this.#owner.onRefused(error);
  }
}
