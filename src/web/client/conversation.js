// One open conversation: what its user can do. An action only starts a turn; all that is shown comes from the feed.
import { AgentChoice, agents } from "./agents.js";
import { codeOf, json, listTools, messageOf, postOnce, request, sessionPath } from "./api.js";
import { callsMadeAfter } from "./calls.js";
import { Feed } from "./feed.js";
import { Forms } from "./forms.js";
import { randomId } from "./ids.js";
import { outlineOf } from "./outline.js";
import { isClientTool, Pause } from "./pause.js";
import { Store } from "./store.js";
import { isPrompt } from "./transcript.js";

/** @import { Call, Decision, Group, Outgoing, Row } from "../types.js" */

/** A model can ask for a client's tool again each time that it is told no. After this many, the page lets it wait. */
const AUTOMATIC_ANSWERS = 5;
/** These refusals can last for hours, and only the message box outlasts a reload. */
const LASTING_REFUSALS = ["budget_exceeded", "agent_not_found"];

export class Conversation extends Store {
  /** Why the last request to stop, to page back or to change version failed. */
  problem = "";
  /** A request for a turn that the transcript does not show yet. @type {Outgoing | undefined} */
  outgoing;
  /** An edit or a regenerate that waits for a yes, since these calls may be made again.
   * @type {{calls: Call[], body: Row} | undefined} */
  warning;
  /** A message that a policy or a lasting refusal turned away, for the message box to take back. */
  returnedText = "";

  /** @type {Promise<void> | undefined} */
  #sending;
  /** An action is under way that is not a turn, or not yet one. */
  #working = false;
  #automaticAnswers = 0;
  #choice;
  #outline = { revision: -1, groups: /** @type {Group[]} */ ([]) };

  /** @param {string | null} id an existing session, or null for a new one */
  constructor(id) {
    super();
    this.id = id || randomId();
    this.feed = new Feed(this.id, Boolean(id));
    this.transcript = this.feed.transcript;
    this.pause = new Pause(this.id, this.transcript);
    this.forms = new Forms(this.feed);
    this.#choice = new AgentChoice(this.feed);
    this.feed.watch(() => this.#catchUp());
  }

  get phase() {
    return this.feed.phase;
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
    return this.transcript.running || Boolean(this.outgoing && !this.outgoing.error);
  }

  /** One action at a time: any other is ignored meanwhile. */
  get locked() {
    return this.busy || this.#working || this.phase === "loading" || this.phase === "gone";
  }

  /** @param {string} name */
  chooseAgent(name) {
    this.#choice.pick(name);
    if (codeOf(this.outgoing?.error) === "agent_not_found") this.outgoing = undefined;
    if (!this.outgoing) this.#choice.settle();
    this.changed();
  }

  /** @param {string} message */
  send(message) {
    if (!this.locked) this.#start({ message });
  }

  /** @param {string} promptId @param {string} message */
  edit(promptId, message) {
    return this.#alone(() => this.#branch({ message, fromMessage: promptId }));
  }

  /** @param {string} promptId */
  regenerate(promptId) {
    return this.#alone(() => this.#branch({ regenerate: true, fromMessage: promptId }));
  }

  /** @param {boolean} goOn */
  answerWarning(goOn) {
    const body = this.warning?.body;
    this.warning = undefined;
    if (goOn && body && !this.locked) this.#start(body);
    this.changed();
  }

  /** Goes on with an answer that failed or was stopped. */
  retry() {
    if (!this.locked) this.#start({ retry: true, ifBusy: "reject" });
  }

  /** Sends a request again that did not go through. */
  resend() {
    if (this.outgoing && !this.locked) this.#start(this.outgoing.body);
  }

  /** @param {string} activeMessage */
  showVersion(activeMessage) {
    return this.#alone(async () => {
      await request(sessionPath(this.id), { method: "PATCH", body: { activeMessage } });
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
    if (responses) return this.#start({ responses });
    this.pause.keep(interruptId, decision);
    // Answers that did not go through are no longer the user's.
    if (this.outgoing?.body.responses) this.outgoing = undefined;
    this.changed();
  }

  stop() {
    this.#automaticAnswers = AUTOMATIC_ANSWERS;
    return this.#attempt(async () => {
      await this.#sending;
      const turnId = this.outgoing?.turnId ?? this.transcript.current?.turnId;
      const query = turnId ? `?turnId=${turnId}` : "";
      if (this.busy) await json(`${sessionPath(this.id)}/cancel${query}`, { method: "POST" });
    });
  }

  loadOlder() {
    return this.#attempt(() => this.feed.loadOlder());
  }

  /** It does not queue behind another turn, whose calls the user could not be warned of. @param {Row} change */
  async #branch(change) {
    const body = { ...change, ifBusy: "reject" };
    const made = callsMadeAfter(this.transcript, change.fromMessage);
    // A tool that is not known to be read-only may have side effects.
    const tools = made.length ? await listTools(this.id).catch(() => []) : [];
    const calls = made.filter((call) => !tools.some(({ name, readOnly }) => readOnly && name === call.name));
    if (calls.length) this.warning = { calls, body };
    else this.#start(body);
  }

  /** The server has nothing to go on with. Unless it was answered elsewhere meanwhile, the prompt is answered anew. */
  async #startOver() {
    await this.feed.reload();
    const prompt = this.transcript.messages.findLast(isPrompt);
    if (!this.groups.some(({ items }) => items.some(({ retry }) => retry))) return;
    await this.#branch({ regenerate: true, fromMessage: prompt?.trackingId });
  }

  /** Nothing is followed until the turn's id is known, so its events are recognised as this request's.
   * @param {Row} asked @param {string} [key] */
  #start(asked, key) {
    // An answer that goes on keeps its agent.
    const body = asked.retry || asked.responses ? asked : { ...asked, agent: this.agent || undefined };
    if (!key) this.#automaticAnswers = 0;
    // A request that failed keeps its key, since it may have arrived all the same.
    const failed = JSON.stringify(this.outgoing?.body) === JSON.stringify(body) ? this.outgoing : undefined;
    const outgoing = { body, key: key ?? failed?.key ?? randomId(), after: failed?.after ?? this.feed.cursor };
    this.outgoing = outgoing;
    this.problem = "";
    this.feed.hold(true);
    this.#sending = this.#post(outgoing).then(() => {
      this.feed.reconnecting = false;
      this.feed.hold(false);
      this.#catchUp();
    });
    this.changed();
  }

  /** @param {Outgoing} outgoing */
  async #post(outgoing) {
    const body = { ...outgoing.body, sessionId: this.id, background: true };
    try {
      const { turnId } = await postOnce("chat", body, outgoing.key, () => this.feed.setReconnecting(true));
      outgoing.turnId = turnId;
      this.pause.claim(turnId);
      this.feed.phase = "ready";
    } catch (error) {
      if (codeOf(error) !== "nothing_to_retry") return this.#fail(outgoing, error);
      this.outgoing = undefined;
      void this.#alone(() => this.#startOver());
    }
  }

  /** @param {Outgoing} outgoing @param {unknown} error */
  #fail(outgoing, error) {
    const { message, fromMessage } = outgoing.body;
    outgoing.error = error;
    outgoing.returned = LASTING_REFUSALS.includes(codeOf(error) ?? "") && Boolean(message) && !fromMessage;
    if (outgoing.returned) this.returnedText = message;
    if (codeOf(error) === "agent_not_found") void agents.refresh();
  }

  /** Acts on what the feed has brought. */
  #catchUp() {
    const { outgoing, transcript } = this;
    if (outgoing && (this.phase === "gone" || this.#isShown(outgoing))) {
      const { message, fromMessage } = outgoing.body;
      // An edit is still in its own box.
      if (message && !fromMessage && transcript.turn(outgoing.turnId)?.blocked) this.returnedText = message;
      this.outgoing = undefined;
    }
    if (!this.outgoing) this.#choice.settle();
    if (this.phase === "ready" && !transcript.running && !transcript.stale) {
      this.pause.prune();
      this.#answerClientTools();
    }
    this.changed();
  }

  /** @param {Outgoing} outgoing */
  #isShown({ body: { message, responses }, turnId, error, after }) {
    const { messages, interrupts, current } = this.transcript;
    const prompt = messages.findLast(isPrompt);
    const promptTurn = prompt?.metadata?.turnId ?? 0;
    if (turnId) return turnId <= this.feed.cursor && !(message && current?.turnId === turnId && promptTurn < turnId);
    // The request arrived though its answer did not, or another tab gave the answers.
    if (error && responses) return !interrupts.some(({ id }) => id === responses[0].interruptId);
    return Boolean(error && message) && promptTurn > after && prompt?.content[0].text === message;
  }

  /** With approvals open too, these answers go with theirs. */
  #answerClientTools() {
    const { interrupts } = this.transcript;
    if (this.outgoing || this.#automaticAnswers >= AUTOMATIC_ANSWERS || !interrupts.every(isClientTool)) return;
    const responses = this.pause.responses();
    if (!responses) return;
    this.#automaticAnswers++;
    // A duplicated tab sends the same key.
    this.#start({ responses }, `client-tool-${interrupts[0].id}`);
  }

  /** @param {() => Promise<void>} action */
  async #alone(action) {
    if (this.locked) return;
    this.#working = true;
    this.changed();
    await this.#attempt(() => action().finally(() => (this.#working = false)));
  }

  /** @param {() => Promise<void>} action */
  async #attempt(action) {
    this.problem = await action().then(() => "", messageOf);
    this.changed();
  }
}
