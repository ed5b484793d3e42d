import { ApiError, codeOf, messageOf, statusOf } from "../client/api.js";
import { html, useLayoutEffect, useMemo, useRef } from "../kit.js";
import { AgentGone } from "./agents.js";
import { Answer, Blocked } from "./answer.js";
import { useFollowEnd } from "./hooks.js";
import { Prompt, Unsent } from "./prompt.js";
import { Welcome } from "./welcome.js";
import { Confirm, IconButton, ignoreRepeatClick, Notice, RetryButton } from "./widgets.js";

/** @import { Conversation } from "../client/conversation.js" */
/** @import { Group } from "../types.js" */
/** @typedef {{conversation: Conversation, trusted: boolean}} Context */

const VIEWS = { prompt: Prompt, answer: Answer, blocked: Blocked };
/** @type {Intl.DateTimeFormatOptions} */
const DAY_AND_TIME = { weekday: "long", hour: "numeric", minute: "2-digit" };

/** @param {Context} props */
export function Thread({ conversation, trusted }) {
  const { transcript, groups, outgoing, phase, busy, locked, warning } = conversation;
  const { scroller, onScroll, toEnd, stay, away } = useFollowEnd();
  useLayoutEffect(() => void (outgoing && toEnd()), [outgoing]);

  // Earlier messages appear above, and what the reader is looking at must not move.
  const fromEnd = useRef(0);
  function loadOlder() {
    fromEnd.current = scroller.current.scrollHeight - scroller.current.scrollTop;
    void conversation.loadOlder();
  }
  useLayoutEffect(() => {
    if (fromEnd.current) scroller.current.scrollTop = scroller.current.scrollHeight - fromEnd.current;
    fromEnd.current = 0;
  }, [transcript.olderCursor]);

  /** @param {{target: Element}} event */
  const onClick = ({ target }) => target.closest("details:not([open]) > summary, .prompt .actions") && stay();

  const empty = !groups.length && !outgoing && !busy && (phase === "new" || phase === "ready");
  // The first screen is read from its top, however many agents it has.
  useLayoutEffect(empty ? stay : toEnd, [empty]);

  const changing = phase !== "gone" && (locked || transcript.stale);
  const message = !outgoing?.body.fromMessage && !outgoing?.returned && outgoing?.body.message;
  return html`
    <div class="thread ${busy || phase === "gone" ? "locked" : ""}" onClickCapture=${ignoreRepeatClick}>
      <div class="scroller" ref=${scroller} onScroll=${onScroll} onClick=${onClick} tabindex="0"
        role="region" aria-label="Chat">
        <div class="column">
          ${empty && html`<${Welcome} conversation=${conversation} />`}
          ${transcript.olderCursor && html`
            <button type="button" class="button earlier" onClick=${loadOlder}>Show earlier messages</button>`}
          <div role="log" aria-label="Transcript" aria-busy=${changing}>
            ${groups.map((group, at) => html`
              <${GroupView} key=${group.key} group=${group} conversation=${conversation} trusted=${trusted}
                last=${at === groups.length - 1} />`)}
            ${message && html`<${Unsent} text=${message} remark=${outgoing.error ? "Not delivered" : ""} />`}
          </div>
          <${Progress} conversation=${conversation} />
        </div>
      </div>
      ${away && !empty && html`
        <${IconButton} class="icon-button to-end" icon="down" label="Jump to latest" onClick=${toEnd} />`}
      ${warning && html`<${RepeatWarning} ...${warning} conversation=${conversation} />`}
    </div>`;
}

/** A group that is finished is drawn once. @param {Context & {group: Group, last: boolean}} props */
function GroupView(props) {
  const { group, conversation, last } = props;
  const live = last || group.items.some(({ call, retry }) => retry || (call && !call.result));
  return useMemo(() => html`<${VIEWS[group.kind]} ...${props} />`, [group.revision, conversation, live && {}]);
}

/** @param {NonNullable<Conversation["warning"]> & {conversation: Conversation}} props */
function RepeatWarning({ calls, body, conversation }) {
  /** @param {boolean} unknown */
  const names = (unknown) => {
    const chosen = calls.filter(({ outcome }) => (outcome === "unknown") === unknown);
    return new Intl.ListFormat("en").format(new Set(chosen.map(({ name }) => name)));
  };
  const [ran, mayHaveRun] = [names(false), names(true)];
  return html`
    <${Confirm} title="This may repeat an action" verb=${body.regenerate ? "Regenerate anyway" : "Send anyway"}
      onClose=${(/** @type {boolean} */ confirmed) => conversation.answerWarning(confirmed)}>
      ${ran && html`After this message, <strong>${ran}</strong> ran. `}
      ${mayHaveRun && html`It is not known whether <strong>${mayHaveRun}</strong> took effect. `}
      Nothing will be undone, and the new answer may run ${calls.length > 1 ? "them" : "it"} again.
    <//>`;
}

/** Why a request for a turn failed. @param {unknown} error */
function describe(error) {
  if (error instanceof ApiError && error.code === "budget_exceeded") {
    // Retry-After is in whole seconds, so a moment just before the minute means that minute.
    const time = error.retryAt && new Date(Math.round(error.retryAt.getTime() / 60_000) * 60_000);
    const when = time ? `from ${time.toLocaleString("en", DAY_AND_TIME)}` : "later";
    const text = `You have used your allowance for the day. You can ask again ${when}.`;
    return { tone: "warning", label: "Daily limit reached", text };
  }
  if (statusOf(error) === 429) return { tone: "warning", label: "Rate limit", text: messageOf(error) };
  const text = codeOf(error) === "session_busy" ? "Another answer was in progress." : messageOf(error);
  return { tone: "danger", label: "The request did not go through", text };
}

/** Under the thread: that the server is at work, or what went wrong. @param {{conversation: Conversation}} props */
function Progress({ conversation }) {
  const { transcript, outgoing, busy, problem, phase } = conversation;
  const error = outgoing?.error;
  const { tone, label, text } = describe(error);
  const lacksAgent = codeOf(error) === "agent_not_found";
  return html`
    <div class="progress">
      ${(busy || phase === "loading") && html`
        <div class="working muted">
          <span class="dots" aria-hidden="true"><i /><i /><i /></span>
          ${transcript.retrying && "The model was interrupted. Trying again…"}
        </div>`}
      ${lacksAgent && html`<${AgentGone} conversation=${conversation} />`}
      ${Boolean(error) && !lacksAgent && html`
        <${Notice} tone=${tone} role="alert" label=${label}
          action=${!outgoing?.returned && html`<${RetryButton} onClick=${() => conversation.resend()} />`}>
          ${text}
        <//>`}
      ${problem && html`<${Notice} tone="danger">${problem}<//>`}
    </div>`;
}
