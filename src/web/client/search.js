import { json } from "./api.js";
import { isOver, statusOf } from "./errors.js";
import { Store } from "./store.js";

/** @import { Session } from "../types.js" */

const PAGE_SIZE = 30;
/** How long typing has to pause. */
const DELAY_MS = 200;

/** The conversations that hold some words. The last ones found stay until there are new ones. */
export class Search extends Store {
  text = "";
  /** @type {Session[]} */
  rows = [];
  searching = false;
  /** Where the search can go on. */
  cursor = "";
  /** @type {unknown} */
  problem;
  #current = new AbortController();

  get isActive() {
    return Boolean(this.text.trim());
  }

  /** @param {string} text */
  async find(text) {
    this.#current.abort();
    const { signal } = (this.#current = new AbortController());
    Object.assign(this, { text, cursor: "", problem: undefined, searching: Boolean(text.trim()) });
    if (!this.isActive) this.rows = [];
    this.changed();
    await new Promise((resolve) => setTimeout(resolve, DELAY_MS));
    if (this.isActive && !signal.aborted) await this.#read([], signal);
  }

  async loadMore() {
    if (!this.searching) await this.#read(this.rows, this.#current.signal);
  }

  dropStaleError() {
    if (isOver(this.problem)) void this.find(this.text);
  }

  /** The server gives up on a page after a while, so even an empty one may have a next.
   * @param {Session[]} rows @param {AbortSignal} signal */
  async #read(rows, signal) {
    const wanted = rows.length + PAGE_SIZE;
    this.searching = true;
    try {
      do {
        const query = new URLSearchParams({ q: this.text.trim(), limit: String(wanted - rows.length) });
        if (this.cursor) query.set("cursor", this.cursor);
        /** @type {{sessions: Session[], nextCursor?: string}} */
        const { sessions, nextCursor = "" } = await json(`sessions?${query}`, { signal });
        signal.throwIfAborted();
        rows = [...rows, ...sessions.filter(({ id }) => !rows.some((row) => row.id === id))];
        Object.assign(this, { rows, cursor: nextCursor });
        this.changed();
      } while (this.cursor && rows.length < wanted);
    } catch (error) {
      if (signal.aborted) return;
      Object.assign(this, { rows, problem: statusOf(error) === 400 ? new Error("Search for fewer words.") : error });
    }
    this.searching = false;
    this.changed();
  }
}
