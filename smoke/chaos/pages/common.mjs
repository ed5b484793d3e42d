// What the pages of all protocols share.
import { Readable } from "node:stream";
import { eventsOf } from "../../support/harness.mjs";

/**
 * A client of one session. Each action resolves when its turn has ended, however often its stream was cut.
 * @typedef {object} Page
 * @property {(question: Question) => Promise<void>} send
 * @property {(index: number, question: Question) => Promise<void>} edit `index` counts the questions on the page
 * @property {(index: number) => Promise<void>} regenerate
 * @property {() => Promise<void>} [retry]
 * @property {(approve: boolean) => Promise<void>} answer answers all the open calls
 * @property {() => Promise<void>} [reload] starts again from the history
 * @property {() => unknown} [drawn] all that it shows, as JSON
 * @property {() => string[]} path the marks in what it shows, in order
 * @property {() => object} [completion] in place of `reload` and `drawn`: what it last posted, and what it received
 * @property {boolean} [canCancel] `send` then takes the number of events after which to cancel
 * @property {number} [fixedQuestions] how many questions at the start cannot be replaced within the session
 * @property {boolean} [hidesUnaskedCalls] a call of the page's tool is shown only once the page is asked to run it
 * @property {boolean} [hasUnnamedImages] its protocol has no field for an image's name
 *
 * @typedef {{text: string, file?: {name: string, mediaType: string, data: string}}} Question `data` is Base64
 */

export const PAGE_TOOL = { name: "read_page", description: "Read the page", inputSchema: { type: "object" } };
export const PAGE_OUTPUT = "What the page says";

export const eventsIn = (response) => eventsOf(Readable.fromWeb(response.body));
/** As JSON, without the fields of that name. */
export const plain = (all, left) => JSON.parse(JSON.stringify(all, (key, value) => (key === left ? undefined : value)));
