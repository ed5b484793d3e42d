// The page's frame: the panels around the open conversation.
import { agents } from "../client/agents.js";
import { Sessions } from "../client/sessions.js";
import { signIn } from "../client/sign-in.js";
import { html, useLayoutEffect, useState } from "../kit.js";
import { Composer } from "./composer.js";
import { directionOf } from "./direction.js";
import { saveAs } from "./files.js";
import { focusMessageBox, focusSoon, useKeptFocus } from "./focus.js";
import { useEvent, useMedia, useStore } from "./hooks.js";
import { Icon } from "./icons.js";
import { Inspector } from "./inspector.js";
import { useNavigation } from "./navigation.js";
import { useNews } from "./news.js";
import { titleOf } from "./session-row.js";
import { NEW_CHAT, SEARCH, useShortcut } from "./shortcuts.js";
import { Sidebar } from "./sidebar.js";
import { Thread } from "./thread.js";
import { IconButton, ignoreRepeatClick, Notice } from "./widgets.js";

/** @import { Conversation } from "../client/conversation.js" */
/** @import { Status } from "../types.js" */

/** What a screen reader is told as a turn starts and ends. @param {Conversation} conversation */
function announcement({ busy, transcript }) {
  if (busy) return "Answering";
  if (transcript.interrupts.length) return "A tool call waits for a decision";
  return transcript.justAnswered ? "Answer complete" : "";
}

/** @param {{status: Status}} props */
export function Chat({ status }) {
  const [sessions] = useState(() => new Sessions());
  const { conversation, open: navigate, leave } = useNavigation();
  const narrow = useMedia("(max-width: 800px)");
  const [sidebar, setSidebar] = useState(!narrow);
  const [inspector, setInspector] = useState(false);
  useStore(agents);
  useStore(sessions);
  useNews(conversation, sessions);
  useKeptFocus();
  useLayoutEffect(() => setSidebar(!narrow), [narrow]);

  const { id, phase, feed } = conversation;
  const current = feed.listed ? sessions.latest(feed.listed) : sessions.rows.find((session) => session.id === id);
  const title = current ? titleOf(current) : "";
  useLayoutEffect(() => {
    document.title = title ? `${title} · Rejoin` : "Rejoin";
    return () => void (document.title = "Rejoin");
  }, [title]);

  /** @param {string | null} sessionId */
  function open(sessionId) {
    if (narrow) setSidebar(false);
    navigate(sessionId);
    if (narrow || !sessionId) requestAnimationFrame(focusMessageBox);
  }

  /** Focus goes back to the button that opened the panel. @param {"sidebar" | "inspector"} panel */
  function close(panel) {
    (panel === "sidebar" ? setSidebar : setInspector)(false);
    focusSoon(`toggle-${panel}`);
  }

  /** @param {string} control the id of one in the sidebar */
  function goToSidebar(control) {
    setSidebar(true);
    focusSoon(control);
  }

  const download = () => conversation.attempt(async () => {
    const { name, text } = await (await import("../client/export.js")).exportMarkdown(feed, title);
    saveAs(name, text);
  });

  useShortcut(NEW_CHAT, () => open(null));
  useShortcut(SEARCH, () => goToSidebar("search"));
  useEvent(window, "keydown", (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Escape" || event.defaultPrevented || document.querySelector("dialog[open]")) return;
    if (narrow && sidebar) close("sidebar");
    else if (inspector) close("inspector");
  });

  return html`
    <div class="app">
      ${sidebar && !narrow && html`<${Skip} to="message" onFollow=${focusSoon}>Skip to input<//>`}
      ${sidebar && narrow && html`<div class="scrim" onClick=${() => close("sidebar")} />`}
      ${sidebar && html`
        <${Sidebar} sessions=${sessions} currentId=${id} current=${phase === "ready" ? current : undefined}
          status=${status} drawer=${narrow} onOpen=${open} onClose=${() => close("sidebar")}
          onDeleted=${(/** @type {string} */ deleted) => deleted === id && leave()} />`}
      <main inert=${narrow && (sidebar || inspector)}>
        <header class="bar" onClickCapture=${ignoreRepeatClick}>
          <${IconButton} id="toggle-sidebar" icon="sidebar" label="Conversations" aria-expanded=${sidebar}
            data-repeats onClick=${() => setSidebar(!sidebar)} />
          <h1 dir=${directionOf(title)}>${title || "Rejoin"}</h1>
          <span role="status">
            ${feed.reconnecting && html`<span class="pill"><${Icon} name="spinner" />Reconnecting…</span>`}
          </span>
          ${!sidebar && html`<${IconButton} icon="plus" label="New chat" onClick=${() => open(null)} />`}
          ${conversation.groups.length > 0 && html`
            <${IconButton} icon="download" label="Download as Markdown" onClick=${download} />`}
          <${IconButton} id="toggle-inspector" icon="code" label="Event inspector" aria-expanded=${inspector}
            data-repeats onClick=${() => setInspector(!inspector)} />
        </header>
        <${Thread} key=${id} conversation=${conversation} trusted=${status.caller.trusted} />
        <div class="dock">
          ${status.model.problem && html`<${Notice} role="alert" label="No model is ready">${status.model.problem}<//>`}
          ${signIn.refused && html`<${Notice} role="status">Your sign-in has expired. What you type is kept.<//>`}
          ${phase === "gone" && html`<${Gone} keepsText=${!conversation.draft.isBlank} onLeave=${() => open(null)} />`}
          <${Composer} key=${id} conversation=${conversation} />
        </div>
        <${Skip} to="new-chat" onFollow=${goToSidebar}>Skip to sidebar<//>
        <div class="unseen" role="status">${announcement(conversation)}</div>
      </main>
      ${inspector && html`<${Inspector} feed=${feed} onClose=${() => close("inspector")} />`}
    </div>`;
}

/** @param {{to: string, onFollow: (id: string) => void, children: string}} props */
function Skip({ to, onFollow, children }) {
  /** @param {Event} event */
  function onClick(event) {
    event.preventDefault();
    onFollow(to);
  }
  return html`<a class="skip button" href="#${to}" onClick=${onClick}>${children}</a>`;
}

/** @param {{keepsText: boolean, onLeave: () => void}} props */
const Gone = ({ keepsText, onLeave }) => html`
  <${Notice} role="alert" label="Conversation not found"
    action=${html`<button type="button" class="button" onClick=${onLeave}>Start over</button>`}>
    It was deleted or has expired. ${keepsText && "What you have written goes with you to the new chat."}
  <//>`;
