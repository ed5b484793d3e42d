import { html, useLayoutEffect, useMemo, useRef } from "../kit.js";
import { Answer, Blocked } from "./answer.js";
import { useFollowEnd } from "./hooks.js";
import { Progress } from "./progress.js";
import { Prompt, Unsent } from "./prompt.js";
import { Welcome } from "./welcome.js";
import { Confirm, IconButton, ignoreRepeatClick } from "./widgets.js";

/** @import { Conversation } from "../client/conversation.js" */
/** @import { Group } from "../types.js" */
/** @typedef {{conversation: Conversation, trusted: boolean}} Context */

const VIEWS = { prompt: Prompt, answer: Answer, blocked: Blocked };

/** @param {Context} props */
export function Thread({ conversation, trusted }) {
  const { transcript, groups, letters, outgoing, requestsBegun, phase, busy, locked, warning } = conversation;
  const { scroller, onScroll, toEnd, stay, away } = useFollowEnd();
  useLayoutEffect(() => void (requestsBegun && toEnd()), [requestsBegun]);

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

  const empty = !groups.length && !letters.length && !outgoing && !busy && (phase === "new" || phase === "ready");
  // The first screen is read from its top, however many agents it has.
  useLayoutEffect(empty ? stay : toEnd, [empty]);

  const changing = phase !== "gone" && (locked || transcript.stale);
  // Until the transcript has caught up, it cannot be told whether a message has arrived.
  const unsure = phase === "loading" || (transcript.running && !transcript.current);
  const unsent = unsure && !conversation.feed.reconnecting && !outgoing ? [] : letters;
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
            ${unsent.map((letter) => html`
              <${Unsent} key=${letter.key} letter=${letter} conversation=${conversation} />`)}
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
