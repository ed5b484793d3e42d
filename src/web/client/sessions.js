import { json, sessionPath } from "./api.js";
import { isOver, statusOf } from "./errors.js";
import { Search } from "./search.js";
import { Store } from "./store.js";
import { discardAll } from "./unsent.js";

/** @import { Session } from "../types.js" */

const PAGE_SIZE = 30;
const LARGEST_PAGE = 1000;

/** The caller's conversations, newest activity first, as far back as has been asked for. */
export class Sessions extends Store {
  /** @type {Session[]} */
  rows = [];
  /** Where the list goes on. */
  cursor = "";
  loaded = false;
  search = new Search();
  /** Why the last change failed. @type {unknown} */
  problem;
  /** The last refresh failed. */
  isStale = true;
  /** Titles given here, for a conversation that is open but too old to be listed. @type {Map<string, string>} */
  #titles = new Map();
  /** Requests run in order, so that an old listing never undoes a rename or a delete. @type {Promise<unknown>} */
  #queue = Promise.resolve();
  #refreshWaits = false;
  #wanted = PAGE_SIZE;

  /** @param {Session} session as it was last read */
  latest(session) {
    const title = this.#titles.get(session.id) ?? session.title;
    return this.rows.find(({ id }) => id === session.id) ?? { ...session, title };
  }

  /** A failure is left for the next refresh to mend. */
  refresh() {
    if (this.#refreshWaits) return;
    this.#refreshWaits = true;
    this.#queue = this.#queue.then(async () => {
      this.#refreshWaits = false;
      this.isStale = await this.#load(this.#wanted).then(() => false, () => true);
      this.dropStaleError();
      this.changed();
    });
  }

  loadMore() {
    return this.#change(() => this.#load(this.#wanted + PAGE_SIZE));
  }

  /** @param {string} id @param {string} title */
  rename(id, title) {
    return this.#change(async () => {
      await json(sessionPath(id), { method: "PATCH", body: { title } });
      this.#titles.set(id, title);
      this.#rewrite((rows) => rows.map((session) => (session.id === id ? { ...session, title } : session)));
    });
  }

  /** @param {string} id */
  remove(id) {
    return this.#change(async () => {
      await json(sessionPath(id), { method: "DELETE" }).catch((error) => {
        if (statusOf(error) !== 404) throw error;
      });
      discardAll(id);
      this.#rewrite((rows) => rows.filter((session) => session.id !== id));
    });
  }

  dismiss() {
    this.problem = undefined;
    this.changed();
  }

  dropStaleError() {
    this.search.dropStaleError();
    if (isOver(this.problem)) this.dismiss();
  }

  /** Reads all the rows afresh, since any of them may have been renamed or deleted elsewhere. @param {number} wanted */
  async #load(wanted) {
    /** @type {Map<string, Session>} */
    const rows = new Map();
    let cursor = "";
    do {
      const limit = String(Math.min(wanted - rows.size, LARGEST_PAGE));
      const page = await json(`sessions?${new URLSearchParams({ limit, ...(cursor && { cursor }) })}`);
      for (const session of page.sessions) rows.set(session.id, session);
      cursor = page.nextCursor ?? "";
    } while (cursor && rows.size < wanted);
    Object.assign(this, { rows: [...rows.values()], cursor, loaded: true });
    this.#wanted = wanted;
  }

  /** @param {(rows: Session[]) => Session[]} change */
  #rewrite(change) {
    for (const list of [this, this.search]) list.rows = change(list.rows);
  }

  /** Says whether it worked. @param {() => Promise<void>} action */
  #change(action) {
    const done = this.#queue.then(async () => {
      this.problem = await action().then(() => undefined, (error) => error);
      this.changed();
      return !this.problem;
    });
    this.#queue = done;
    return done;
  }
}
