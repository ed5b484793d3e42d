// Submits forms. The server keeps a submission with its form and refuses a second, so nothing here need outlast a
// reload: this only makes every press on one form share one request.
import { codeOf, postOnce } from "./api.js";
import { submissionOf } from "./calls.js";
import { randomId } from "./ids.js";

/** @import { Feed } from "./feed.js" */
/** @import { Drawing, Outcome, Row, Submission } from "../types.js" */

export class Forms {
  #feed;
  /** By form. @type {Map<string, Promise<Submission>>} */
  #pending = new Map();

  /** @param {Feed} feed */
  constructor(feed) {
    this.#feed = feed;
  }

  /** @param {string} form */
  isPending(form) {
    return this.#pending.has(form);
  }

  /** @param {Drawing} drawing @param {Row} input @param {boolean} [approved] @returns {Promise<Submission>} */
  async submit({ toolUseId: form, submitTo }, input, approved) {
    if (!submitTo) throw new Error("The tool that drew this has no submitTo.");
    const earlier = this.#stored(form) ?? this.#pending.get(form);
    if (earlier) return earlier;
    const sent = this.#send(form, submitTo, input, approved).finally(() => {
      this.#pending.delete(form);
      this.#feed.changed();
    });
    this.#pending.set(form, sent);
    this.#feed.changed();
    return sent;
  }

  /** @param {string} form */
  #stored(form) {
    const stored = this.#feed.transcript.drawings.get(form)?.submission;
    return stored && submissionOf(stored);
  }

  /** The call is a turn of the session, so the model sees it later. It is pending until the transcript has it.
   * @param {string} form @param {string} name @param {Row} input @param {boolean} [approved] */
  async #send(form, name, input, approved) {
    const body = { tool_call: { name, arguments: input }, sessionId: this.#feed.id, form, approved };
    try {
      /** @type {{content: {text?: string}[], isError: boolean, outcome: Outcome}} */
      const { content, isError, outcome } = await postOnce("mcp/tools/call", body, randomId());
      await this.#feed.reload();
      return { input, text: content.map(({ text }) => text).join("\n"), isError, outcome };
    } catch (error) {
      if (codeOf(error) === "already_submitted") await this.#feed.reload();
      else this.#feed.poll();
      const stored = this.#stored(form);
      if (stored) return stored;
      throw error;
    }
  }
}
