// A conversation's messages from the press on Send until the transcript shows them.
import { forgetFile } from "./files.js";
import { Kept } from "./kept.js";

/** @import { Letter } from "../types.js" */

/** The keys of the requests that this page has under way. @type {Set<string>} */
export const underWay = new Set();

/** @param {Letter} letter */
export const isUndelivered = ({ key, turnId }) => !turnId && !underWay.has(key);

export class Outbox {
  /** @type {Kept<Letter[]>} */
  #kept;

  /** @param {string} sessionId */
  constructor(sessionId) {
    this.sessionId = sessionId;
    this.#kept = Kept.of(`outbox:${sessionId}`);
  }

  /** The ids of the sessions whose outbox holds anything. */
  static inUse() {
    return Kept.under("outbox:");
  }

  /** Those that hold a message which did not go through. */
  static stuck() {
    return Outbox.inUse().map((id) => new Outbox(id)).filter(({ letters }) => letters.some(isUndelivered));
  }

  get letters() {
    return this.#kept.value ?? [];
  }

  /** @param {Letter} letter */
  add(letter) {
    this.#save([...this.letters, letter]);
  }

  /** @param {string} key @param {Partial<Letter>} [change] */
  update(key, change) {
    this.#save(this.letters.map((letter) => (letter.key === key ? { ...letter, ...change } : letter)));
  }

  /** For when its files have been handed on. @param {Letter} letter */
  remove({ key }) {
    this.#save(this.letters.filter((letter) => letter.key !== key));
  }

  /** @param {Letter} letter */
  discard(letter) {
    letter.files.forEach(forgetFile);
    this.remove(letter);
  }

  /** @param {Letter[]} letters */
  #save(letters) {
    this.#kept.save(letters.length ? letters : undefined);
  }
}
