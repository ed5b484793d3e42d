// The agents that the caller can choose from, and which of them gets a conversation's next message.
import { json } from "./api.js";
import { inTab } from "./storage.js";
import { Store } from "./store.js";

/** @import { Feed } from "./feed.js" */
/** @import { Agent } from "../types.js" */

class Agents extends Store {
  /** Unknown until the server has answered. @type {Agent[] | undefined} */
  list;
  /** Also of those that have gone since. @type {Map<string, string>} */
  #titles = new Map([["default", "Default"]]);

  /** A failure leaves the list as it was. */
  async refresh() {
    this.list = (await json("agents").catch(() => undefined))?.agents ?? this.list;
    for (const { name, title } of this.list ?? []) if (title) this.#titles.set(name, title);
    this.changed();
  }

  /** @param {string} name */
  find(name) {
    return this.list?.find((agent) => agent.name === name);
  }

  /** @param {string} name */
  titleOf(name) {
    return this.#titles.get(name) ?? name;
  }
}

export const agents = new Agents();

export class AgentChoice {
  #feed;
  /** What the user has picked, until the session has it too. */
  #picked = "";

  /** @param {Feed} feed */
  constructor(feed) {
    this.#feed = feed;
    this.#picked = inTab.get(this.#storedAs);
    if (feed.phase === "new" && agents.list && !agents.find(this.#picked)) this.#picked = "";
    this.#picked ||= this.name;
  }

  /** Empty if it is not known, which leaves it to the server. */
  get name() {
    const first = this.#feed.phase === "new" ? (agents.find("default") ?? agents.list?.[0]) : undefined;
    return this.#picked || this.#feed.transcript.agent || first?.name || "";
  }

  /** @param {string} name */
  pick(name) {
    this.#picked = name;
    inTab.set(this.#storedAs, name);
  }

  /** Once the session has the agent that was picked, the session's counts, so a switch in another tab shows here. */
  settle() {
    if (this.#picked && this.#picked === this.#feed.transcript.agent) this.pick("");
  }

  /** The choice for a new chat stays for the tab's next one. */
  get #storedAs() {
    return `agent:${this.#feed.phase === "new" ? "" : this.#feed.id}`;
  }
}
