// One open conversation: what its user can do. An action only starts a turn; all that is shown comes from the feed.
import { AgentChoice, agents } from "./agents.js";
import { json, listTools, sessionPath } from "./api.js";
import { callsMadeAfter } from "./calls.js";
import { Draft } from "./draft.js";
import { codeOf, isOver } from "./errors.js";
import { Feed } from "./feed.js";
import { Forms } from "./forms.js";
import { randomId } from "./ids.js";
import { outlineOf } from "./outline.js";
import { isClientTool, Pause } from "./pause.js";
import { Sender } from "./sender.js";
import { Store } from "./store.js";
import { isPrompt } from "./transcript.js";
import { rescueAll, settleEdits } from "./unsent.js";

/** @import { Attachment, Call, Content, Decision, Group, Letter, Row } from "../types.js" */

/** A model can ask for a client's tool again each time that it is told no. After this many, the page lets it wait. */
const AUTOMATIC_ANSWERS = 5;

/** Those that were left with a request under way, by id. @type {Map<string, Conversation>} */
const left = new Map();

export class Conversation extends Store {
  /** Why the last request that is not for a turn failed. @type {unknown} */
  problem;
  /** An edit or a regenerate that waits for a yes, since these calls may be made again.
   * @type {{calls: Call[], body: Row, files?: Attachment[]} | undefined} */
  warning;

  /** An action is under way that is not a turn, or not yet one. */
  #working = false;
  #automaticAnswers = 0;
  #choice;
  #sender;
  #draft;
  #outline = { revision: -1, groups: /** @type {Group[]} */ ([]) };

  /** @param {string | null} id an existing session, or null for a new one */
  static at(id) {
    return left.get(id ?? "") ?? new Conversation(id);
  }

  /** @param {string | null} id */
  constructor(id) {
    super();
    this.id = id || randomId();
    this.feed = new Feed(this.id, Boolean(id), () => this.letters.some(({ opens, turnId }) => opens && !turnId));
    this.transcript = this.feed.transcript;
    this.pause = new Pause(this.id, this.transcript);
    this.forms = new Forms(this.feed);
    this.#choice = new AgentChoice(this.feed);
    this.#sender = new Sender(this.feed, {
      onAccepted: (turnId) => {
        this.pause.claim(turnId);
        this.feed.phase = "ready";
      },
      onRefused: (error) => this.#meetRefusal(error),
      giveBack: (content) => this.draft.takeBack(content),
    });
    this.#draft = new Draft(id ?? "");
    const agent = this.letters.find(({ opens }) => opens)?.agent;
    if (agent) this.#choice.pick(agent);
    for (const source of [this.feed, this.#sender]) source.watch(() => this.#catchUp());
  }

  get phase() {
    return this.feed.phase;
  }

  /** Its id, once there is something to come back to. */
  get address() {
    return this.phase === "new" && !this.letters.length ? null : this.id;
  }

  /** What is in the message box. Until the conversation has an address, and once it is gone, that is a new chat's. */
  get draft() {
    return this.#draft;
  }

  get outgoing() {
    return this.#sender.outgoing;
  }

  get requestsBegun() {
    return this.#sender.begun;
  }

  /** The messages that the transcript does not show yet. @returns {Letter[]} */
  get letters() {
    return this.#sender.outbox.letters;
  }

  /** The agent that gets the next message. */
  get agent() {
    return this.#choice.name;
  }

  get groups() {
    const { revision } = this.transcript;
    if (revision !== this.#outline.revision) {
      this.#outline = { revision, groups: outlineOf(this.transcript, this.#outline.groups) };
    }
    return this.#outline.groups;
  }

  /** A turn is running or on its way. */
  get busy() {
    return this.transcript.running || this.#sender.isSending;
  }

  /** One action at a time: any other is ignored meanwhile. */
  get locked() {
    return this.busy || this.#working || this.phase === "loading" || this.phase === "gone";
  }

  open() {
    left.delete(this.id);
    this.feed.setOpen(true);
  }

  close() {
    this.feed.setOpen(false);
    left.set(this.id, this);
    this.#catchUp();
  }

  /** @param {string} name */
  chooseAgent(name) {
    this.#choice.pick(name);
    if (codeOf(this.outgoing?.error) === "agent_not_found") this.#sender.dismiss();
    this.#catchUp();
  }

  /** @param {string} text */
  ask(text) {
    this.send({ text, files: [] });
  }

  sendDraft() {
    const { content, isBlank } = this.draft;
    if (this.locked || isBlank) return false;
    this.draft.clear();
    this.send(content);
    return true;
  }

  /** Also sends one of `letters` again. @param {Content} content */
  send(content) {
    if (this.locked) return;
    this.#begin();
    this.#sender.sendMessage(content, this.agent || undefined);
  }

  /** Takes a message that was not delivered out of the outbox. @param {Letter} letter @param {boolean} toBox */
  withdraw(letter, toBox) {
    if (toBox) this.#sender.giveBack(letter);
    else this.#sender.outbox.discard(letter);
    if (this.outgoing?.key === letter.key) this.#sender.dismiss();
    this.#catchUp();
  }

  /** @param {string} promptId */
  sendEdit(promptId) {
    const { content, isBlank } = new Draft(this.id, promptId);
    const change = { message: content.text || undefined, fromMessage: promptId };
    if (!isBlank) void this.#alone(() => this.#branch(change, content.files));
  }

  /** @param {string} promptId */
  cancelEdit(promptId) {
    new Draft(this.id, promptId).discard();
    if (this.outgoing?.body.fromMessage === promptId) this.#sender.dismiss();
  }

  /** @param {string} promptId */
  regenerate(promptId) {
    return this.#alone(() => this.#branch({ regenerate: true, fromMessage: promptId }));
  }

  /** @param {boolean} goOn */
  answerWarning(goOn) {
    const { warning } = this;
    this.warning = undefined;
    if (goOn && warning && !this.locked) this.#start(warning.body, warning.files);
    this.changed();
  }

  /** Goes on with an answer that failed or was stopped. */
  retry() {
    if (!this.locked) this.#start({ retry: true, ifBusy: "reject" });
  }

  /** Makes a request again that did not go through. An edit goes as it now stands. */
  resend() {
    const { body } = this.outgoing ?? {};
    if (body?.fromMessage && !body.regenerate) this.sendEdit(body.fromMessage);
    else if (body && !this.locked) this.#start(body);
  }

  /** @param {string} activeMessage */
  showVersion(activeMessage) {
    return this.#alone(async () => {
      await json(sessionPath(this.id), { method: "PATCH", body: { activeMessage } });
      await this.feed.reload();
    });
  }

  /** @param {string} interruptId @returns {Decision | undefined} */
  decisionOn(interruptId) {
    /** @type {(Decision & {interruptId: string})[]} */
    const sent = (!this.outgoing?.error && this.outgoing?.body.responses) || [];
    return sent.find((response) => response.interruptId === interruptId) ?? this.pause.decisionOn(interruptId);
  }

  /** The last answer is sent and not kept, so if it does not arrive, it is asked for again.
   * @param {string} interruptId @param {Decision} [decision] none takes an earlier one back */
  decide(interruptId, decision) {
    if (this.locked || !this.transcript.interrupts.some(({ id }) => id === interruptId)) return;
    const responses = decision && this.pause.responses({ [interruptId]: decision });
    // An edit that the server finds invalid then leaves the approval open.
    if (responses) return this.#start({ responses, ifInvalid: "reject" });
    this.pause.keep(interruptId, decision);
    // Answers that did not go through are no longer the user's.
    if (this.outgoing?.body.responses) this.#sender.dismiss();
    this.changed();
  }

  async stop() {
    this.#automaticAnswers = AUTOMATIC_ANSWERS;
    if (this.busy) await this.attempt(() => this.#sender.stop());
  }

  loadOlder() {
    return this.attempt(() => this.feed.loadOlder());
  }

  dropStaleErrors() {
    this.#sender.dropStaleError();
    if (!isOver(this.problem)) return;
    this.problem = undefined;
    this.changed();
  }

  /** Runs an action whose failure is shown under the thread. @param {() => Promise<void>} action */
  async attempt(action) {
    this.problem = await action().then(() => undefined, (error) => error);
    this.changed();
  }

  /** It does not queue behind another turn, whose calls the user could not be warned of.
   * @param {Row} change @param {Attachment[]} [files] */
  async #branch(change, files) {
    const body = { ...change, ifBusy: "reject" };
    const made = callsMadeAfter(this.transcript, change.fromMessage);
    // A tool that is not known to be read-only may have side effects.
    const tools = made.length ? await listTools(this.id).catch(() => []) : [];
    const calls = made.filter((call) => !tools.some(({ name, readOnly }) => readOnly && name === call.name));
    if (calls.length) this.warning = { calls, body, files };
    else this.#start(body, files);
  }

  /** @param {unknown} error */
  #meetRefusal(error) {
    if (codeOf(error) === "agent_not_found") void agents.refresh();
    if (codeOf(error) !== "nothing_to_retry") return;
    this.#sender.dismiss();
    void this.#alone(() => this.#startOver());
  }

  /** The server has nothing to go on with. Unless it was answered elsewhere meanwhile, the prompt is answered anew. */
  async #startOver() {
    await this.feed.reload();
    const prompt = this.transcript.messages.findLast(isPrompt);
    if (!this.groups.some(({ items }) => items.some(({ retry }) => retry))) return;
    await this.#branch({ regenerate: true, fromMessage: prompt?.trackingId });
  }

  #begin() {
    this.#automaticAnswers = 0;
    this.problem = undefined;
  }

  /** An answer that goes on keeps its agent. @param {Row} body @param {Attachment[]} [files] */
  #start(body, files) {
    this.#begin();
    this.#sender.send(body.retry || body.responses ? body : { ...body, agent: this.agent || undefined }, files);
  }

  /** Acts on what the feed and the sender have brought. */
  #catchUp() {
    const { transcript, phase } = this;
    if (!this.feed.isOpen) return this.#leave();
    const shown = this.#sender.catchUp();
    const edited = !shown?.body.regenerate && shown?.turnId && shown.body.fromMessage;
    if (edited && !transcript.turn(shown.turnId)?.blocked) new Draft(this.id, edited).discard();

    const draft = new Draft(phase === "gone" ? "" : this.address ?? "");
    if (phase === "gone") rescueAll(this.id, draft);
    if (draft.kept !== this.#draft.kept) {
      const before = this.#draft;
      this.#draft = draft;
      before.moveTo(draft);
      before.kept.changed();
    }

    if (!this.outgoing) this.#choice.settle();
    if (phase === "ready" && !transcript.running && !transcript.stale) {
      this.pause.prune();
      if (!this.#sender.isSending) settleEdits(this.id, transcript, draft);
      this.#answerClientTools();
    }
    this.changed();
  }

  /** Nothing follows it any more, so a message counts as delivered once it has its turn. */
  #leave() {
    for (const letter of this.letters) if (letter.turnId) this.#sender.outbox.discard(letter);
    if (!this.#sender.isSending || this.outgoing?.turnId) left.delete(this.id);
  }

  /** With approvals open too, these answers go with theirs. */
  #answerClientTools() {
    const { interrupts } = this.transcript;
    if (this.outgoing || this.#automaticAnswers >= AUTOMATIC_ANSWERS || !interrupts.every(isClientTool)) return;
    const responses = this.pause.responses();
    if (!responses) return;
    this.#automaticAnswers++;
    // A duplicated tab sends the same key.
    this.#sender.send({ responses }, [], `client-tool-${interrupts[0].id}`);
  }

  /** @param {() => Promise<void>} action */
  async #alone(action) {
    if (this.locked) return;
    this.#working = true;
    this.changed();
    await this.attempt(() => action().finally(() => (this.#working = false)));
  }
}
