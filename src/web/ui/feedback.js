// Thumbs under an answer, and the comment that can go with them.
import { messageOf } from "../client/errors.js";
import { rate } from "../client/feedback.js";
import { Kept } from "../client/kept.js";
import { html, useId, useState } from "../kit.js";
import { directionOf } from "./direction.js";
import { focusSoon } from "./focus.js";
import { useKept, useProblem } from "./hooks.js";
import { IconButton, isComposing, Notice } from "./widgets.js";

/** @import { Conversation } from "../client/conversation.js" */
/** @import { Feedback } from "../types.js" */

const LONGEST_COMMENT = 4000;

/** The thumbs, for an answer's row of actions, and what goes under that row.
 * @param {Conversation} conversation @param {string} messageId @param {Feedback} [stored] */
export function useFeedback({ id: sessionId, feed }, messageId, stored) {
  /** The comment that is being written. @type {Kept<string>} */
  const typed = useKept(Kept.of(`comment:${sessionId}:${messageId}`));
  const [problem, setProblem] = useProblem();
  /** What is on its way to the server. */
  const [sent, setSent] = useState(/** @type {{messageId: string, feedback?: Feedback} | undefined} */ (undefined));
  const id = useId();
  const feedback = sent?.messageId === messageId ? sent.feedback : stored;

  /** @param {Feedback} [next] */
  async function save(next) {
    const request = { messageId, feedback: next };
    setSent(request);
    const failure = await rate(feed, messageId, next).catch((error) => error);
    setProblem(failure);
    setSent((latest) => (latest === request ? undefined : latest));
    return !failure;
  }

  /** @param {Feedback["rating"]} rating */
  async function press(rating) {
    if (feedback?.rating === rating) return void ((await save()) && typed.save());
    if ((await save({ rating, comment: feedback?.comment })) && !feedback?.comment) typed.save(typed.value ?? "");
  }

  function close() {
    typed.save();
    focusSoon(`${id}-${feedback?.rating}`);
  }

  async function sendComment() {
    const comment = typed.value;
    if (feedback && (await save({ ...feedback, comment: comment?.trim() })) && typed.value === comment) close();
  }

  /** @param {Feedback["rating"]} rating @param {string} label */
  const thumb = (rating, label) => html`
    <${IconButton} id="${id}-${rating}" class="icon-button thumb ${rating}" icon="thumb" label=${label}
      aria-pressed=${feedback?.rating === rating} onClick=${() => press(rating)} />`;

  const writing = feedback && typed.value !== undefined;
  return {
    thumbs: html`${thumb("up", "Good answer")}${thumb("down", "Bad answer")}`,
    panel: html`
      ${writing && html`<${CommentForm} id="${id}-comment" typed=${typed} onSend=${sendComment} onClose=${close} />`}
      ${!writing && feedback?.comment && html`
        <div class="remark">
          <p class="muted plain">Your comment: <bdi>${feedback.comment}</bdi></p>
          <button type="button" class="button quiet"
            onClick=${() => (typed.save(feedback.comment), focusSoon(`${id}-comment`))}>Change</button>
        </div>`}
      ${Boolean(problem) && html`
        <${Notice} tone="danger" label="Your feedback was not saved">${messageOf(problem)}<//>`}`,
  };
}

/** @param {{id: string, typed: Kept<string>, onSend: () => void, onClose: () => void}} props */
function CommentForm({ id, typed, onSend, onClose }) {
  const text = typed.value ?? "";

  /** @param {Event} event */
  function onSubmit(event) {
    event.preventDefault();
    onSend();
  }

  /** @param {KeyboardEvent} event */
  function onKeyDown(event) {
    if (event.key !== "Escape" || isComposing(event)) return;
    event.preventDefault();
    onClose();
  }

  return html`
    <form class="comment field" onSubmit=${onSubmit} onKeyDown=${onKeyDown}>
      <div><label for=${id}>Comment</label><span class="muted"> optional</span></div>
      <textarea id=${id} rows="2" maxlength=${LONGEST_COMMENT} dir=${directionOf(text)} value=${text}
        onInput=${(/** @type {{target: HTMLTextAreaElement}} */ { target }) => typed.save(target.value)} />
      <div class="buttons">
        <button class="button primary">Send comment</button>
        <button type="button" class="button" onClick=${onClose}>Close</button>
      </div>
    </form>`;
}
