// The answers to a paused turn. The server takes them all at once, so the first ones wait in the tab's storage.
import { stringifyJson } from "./json.js";
import { signIn } from "./sign-in.js";
import { inTab } from "./storage.js";

/** @import { Transcript } from "./transcript.js" */
/** @import { Decision, Interrupt, Row } from "../types.js" */

const CANNOT_RUN = "This chat page cannot run this tool.";
const TURNS_KEPT = 50;

/** @param {Interrupt} interrupt */
export const isClientTool = ({ name }) => name === "clientTool";

export class Pause {
  #sessionId;
  #transcript;
  /** By interrupt. @type {Record<string, Decision>} */
  #decisions;
  /** The latest turns that this tab started, in any session. @type {string[]} */
  #ownTurns = inTab.read("turns", []);

  /** @param {string} sessionId @param {Transcript} transcript */
  constructor(sessionId, transcript) {
    this.#sessionId = sessionId;
    this.#transcript = transcript;
    this.#decisions = inTab.read(`decisions:${sessionId}`, {});
  }

  /** @param {number} turnId */
  claim(turnId) {
    // The answer to a request can come after its user has gone.
    if (signIn.ended) return;
    const stored = inTab.read("turns", this.#ownTurns);
    this.#ownTurns = [...stored, `${turnId} ${this.#sessionId}`].slice(-TURNS_KEPT);
    inTab.set("turns", JSON.stringify(this.#ownTurns));
  }

  /** Another client started the turn and has a tool to run, so all the answers have to come from there. */
  get isForeign() {
    const { interrupts, turns, current } = this.#transcript;
    const paused = current ?? turns.findLast(({ stopReason }) => stopReason === "interrupt");
    return interrupts.some(isClientTool) && !this.#ownTurns.includes(`${paused?.turnId} ${this.#sessionId}`);
  }

  /** @param {string} interruptId @returns {Decision | undefined} */
  decisionOn(interruptId) {
    return this.#decisions[interruptId];
  }

  /** @param {string} interruptId @param {Decision} [decision] none takes an earlier one back */
  keep(interruptId, decision) {
    const { [interruptId]: _earlier, ...others } = this.#decisions;
    this.#save(decision ? { ...others, [interruptId]: decision } : others);
  }

  /** Drops the answers to interrupts that have closed. */
  prune() {
    const all = Object.entries(this.#decisions);
    const open = all.filter(([id]) => this.#transcript.interrupts.some((interrupt) => interrupt.id === id));
    if (open.length < all.length) this.#save(Object.fromEntries(open));
  }

  /** What resumes the turn, if each open interrupt has an answer.
   * @param {Record<string, Decision>} [more] @returns {Row[] | undefined} */
  responses(more) {
    const { interrupts } = this.#transcript;
    const decisions = { ...this.#decisions, ...more };
    const answers = interrupts.map((open) => (isClientTool(open) ? { error: CANNOT_RUN } : decisions[open.id]));
    if (!answers.length || !answers.every(Boolean) || this.isForeign) return undefined;
    return interrupts.map(({ id }, at) => ({ interruptId: id, ...answers[at] }));
  }

  /** @param {Record<string, Decision>} decisions */
  #save(decisions) {
    this.#decisions = decisions;
    inTab.set(`decisions:${this.#sessionId}`, Object.keys(decisions).length ? stringifyJson(decisions) : "");
  }
}
