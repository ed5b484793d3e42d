// What a user has typed and the server does not have yet. It is kept in the tab, and also on the device unless the
// credential goes with the tab. Each tab's own copy comes first, so that no tab overwrites another's words.
import { parseJson, stringifyJson } from "./json.js";
import { signIn } from "./sign-in.js";
import { inTab, onDevice } from "./storage.js";
import { Store } from "./store.js";

/** @param {string} name */
const keyOf = (name) => `typed:${signIn.id}:${name}`;

/** @type {Map<string, Kept<any>>} */
const known = new Map();

/** Changes with any of them. */
export const anyKept = new Store();

/** @template T */
export class Kept extends Store {
  /** @type {T | undefined} */
  value;
  /** It did not fit in the storage, or there is none. */
  isAtRisk = false;
  #key;
  #text;
  /** It came from another tab, or from one that was closed, and has not been changed here. */
  #isBorrowed;

  /** @param {string} name */
  constructor(name) {
    super();
    this.#key = keyOf(name);
    this.#isBorrowed = !inTab.get(this.#key);
    this.#text = inTab.get(this.#key) || onDevice.get(this.#key);
    try {
      this.value = parseJson(this.#text);
    } catch {
      this.value = undefined;
    }
  }

  /** There is one for each name. @param {string} name @returns {Kept<any>} */
  static of(name) {
    const kept = known.get(name) ?? new Kept(name);
    known.set(name, kept);
    return kept;
  }

  /** The rest of each name that starts like this and has a value. @param {string} start */
  static under(start) {
    const stored = [inTab, onDevice].flatMap((shelf) => shelf.under(keyOf(start)));
    const held = [...known.keys()].filter((name) => name.startsWith(start)).map((name) => name.slice(start.length));
    return [...new Set([...stored, ...held])].filter((rest) => Kept.of(start + rest).value !== undefined);
  }

  /** @param {T} [value] none forgets it */
  save(value) {
    // The answer to a request can come after its user has gone.
    signIn.catchUp();
    if (signIn.ended) return;
    const text = value === undefined ? "" : stringifyJson(value);
    inTab.set(this.#key, text);
    if (!signIn.outlastsTab) onDevice.set(this.#key, "");
    else if (text || onDevice.get(this.#key) === this.#text) onDevice.set(this.#key, text);
    this.isAtRisk = inTab.get(this.#key) !== text;
    this.#isBorrowed = false;
    this.#hold(value, text);
  }

  /** Lets go of a borrowed value that its own tab has sent or cleared. */
  catchUp() {
    if (this.#isBorrowed && this.#text && !onDevice.get(this.#key)) this.#hold(undefined, "");
  }

  /** @param {T | undefined} value @param {string} text */
  #hold(value, text) {
    this.value = value;
    this.#text = text;
    this.changed();
    anyKept.changed();
  }
}

addEventListener("storage", () => known.forEach((kept) => kept.catchUp()));
addEventListener("beforeunload", (event) => {
  if (!signIn.ended && [...known.values()].some(({ isAtRisk }) => isAtRisk)) event.preventDefault();
});
