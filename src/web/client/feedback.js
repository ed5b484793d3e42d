import { json, sessionPath } from "./api.js";

/** @import { Feed } from "./feed.js" */
/** @import { Feedback } from "../types.js" */

/** Requests run in order, so that the last press counts. @type {Promise<unknown>} */
let queue = Promise.resolve();

/** No event tells of a rating, so the transcript gets it from the answer.
 * @param {Feed} feed @param {string} messageId @param {Feedback} [feedback] none takes it back */
export function rate(feed, messageId, feedback) {
  const path = `${sessionPath(feed.id)}/messages/${encodeURIComponent(messageId)}/feedback`;
  const done = queue.then(async () => {
    feed.transcript.setFeedback(messageId, await json(path, { method: feedback ? "PUT" : "DELETE", body: feedback }));
    feed.changed();
  });
  queue = done.catch(() => {});
  return done;
}
