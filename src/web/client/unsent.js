// What becomes of typed text when the message or the conversation that it was meant for goes away.
import { Draft } from "./draft.js";
import { Kept } from "./kept.js";
import { Outbox } from "./outbox.js";
import { isSameContent } from "./sender.js";
import { contentOf } from "./transcript.js";

/** @import { Transcript } from "./transcript.js" */

/** @param {Draft} edit @param {Draft} box */
const rescueEdit = (edit, box) => (edit.isUnchanged ? edit.discard() : edit.moveTo(box));

/** An edit whose message has left the path has either arrived, or moves to the message box.
 * @param {string} sessionId @param {Transcript} transcript @param {Draft} box */
export function settleEdits(sessionId, { messages, olderCursor }, box) {
  for (const promptId of Draft.edited(sessionId)) {
    if (messages.some(({ trackingId }) => trackingId === promptId)) continue;
    const edit = new Draft(sessionId, promptId);
    const version = messages.find(({ metadata }) => metadata?.versions?.includes(promptId));
    if (version && isSameContent(contentOf(version), edit.content)) edit.discard();
    else if (version || !olderCursor) rescueEdit(edit, box);
  }
}

/** For a conversation that was deleted elsewhere. @param {string} sessionId @param {Draft} box */
export function rescueAll(sessionId, box) {
  const outbox = new Outbox(sessionId);
  new Draft(sessionId).moveTo(box);
  for (const letter of outbox.letters.toReversed()) {
    box.takeBack(letter);
    outbox.remove(letter);
  }
  for (const promptId of Draft.edited(sessionId)) rescueEdit(new Draft(sessionId, promptId), box);
}

/** For a conversation that its user deleted here. @param {string} sessionId */
export function discardAll(sessionId) {
  const outbox = new Outbox(sessionId);
  for (const letter of outbox.letters) outbox.discard(letter);
  for (const promptId of [undefined, ...Draft.edited(sessionId)]) new Draft(sessionId, promptId).discard();
  const others = [`comment:${sessionId}:`, `fields:${sessionId}:`]
    .flatMap((start) => Kept.under(start).map((rest) => start + rest));
  for (const name of [`title:${sessionId}`, ...others]) Kept.of(name).save();
}
