// The page's frame: which conversation is open, which panels show, and when to look for news.
import { addressOf, claimAddress, pushAddress, sessionInAddress } from "../client/address.js";
import { agents } from "../client/agents.js";
import { Conversation } from "../client/conversation.js";
import { Sessions } from "../client/sessions.js";
import { html, useEffect, useLayoutEffect, useState } from "../kit.js";
import { Composer } from "./composer.js";
import { useEvent, useMedia, useStore } from "./hooks.js";
import { Icon } from "./icons.js";
import { Inspector } from "./inspector.js";
import { Sidebar, titleOf } from "./sidebar.js";
import { Thread } from "./thread.js";
import { IconButton, Notice } from "./widgets.js";

/** @import { Status } from "../types.js" */

/** An idle conversation holds no stream, so this is how soon a turn from another tab or device shows. */
const POLL_MS = 2500;

const fromAddress = () => new Conversation(sessionInAddress());

/** Keeps the conversation and the list up to date. @param {Conversation} conversation @param {Sessions} sessions */
function useNews(conversation, sessions) {
  useLayoutEffect(() => {
    conversation.feed.rejoin();
    const timer = setInterval(() => {
      if (document.hidden) return;
      conversation.feed.poll();
      const runsElsewhere = sessions.list.some(({ id, status }) => status === "running" && id !== conversation.id);
      if (runsElsewhere || !sessions.loaded) void sessions.refresh();
      if (!agents.list) void agents.refresh();
    }, POLL_MS);
    return () => {
      clearInterval(timer);
      conversation.feed.close();
    };
  }, [conversation]);

  const { running, turns } = conversation.transcript;
  const turnId = turns.at(-1)?.turnId;
  useEffect(() => void sessions.refresh(), [conversation, running, turnId, conversation.phase === "gone"]);

  const catchUp = () => {
    conversation.feed.rejoin();
    if (!document.hidden) void sessions.refresh();
  };
  useEvent(document, "visibilitychange", catchUp);
  useEvent(window, "online", catchUp);
  useEvent(window, "offline", catchUp);
  useEvent(window, "focus", () => Promise.all([sessions.refresh(), agents.refresh()]));
}

/** What a screen reader is told as a turn starts and ends. @param {Conversation} conversation */
function announcement({ busy, transcript }) {
  if (busy) return "Answering";
  if (transcript.interrupts.length) return "A tool call waits for a decision";
  return transcript.justAnswered ? "Answer complete" : "";
}

/** @param {{status: Status}} props */
export function Chat({ status }) {
  const [sessions] = useState(() => new Sessions());
  const [conversation, setConversation] = useState(fromAddress);
  const narrow = useMedia("(max-width: 800px)");
  const [sidebar, setSidebar] = useState(!narrow);
  const [inspector, setInspector] = useState(false);
  useStore(agents);
  useStore(sessions);
  useStore(conversation);
  useNews(conversation, sessions);
  useLayoutEffect(() => setSidebar(!narrow), [narrow]);

  const { id, phase } = conversation;
  const listed = sessions.list.find((session) => session.id === id);
  const title = listed ? titleOf(listed) : conversation.feed.title;
  useLayoutEffect(() => {
    document.title = title ? `${title} · Rejoin` : "Rejoin";
    return () => void (document.title = "Rejoin");
  }, [title]);
  useLayoutEffect(() => claimAddress(phase === "ready" ? addressOf(id) : undefined), [conversation, phase]);
  useEvent(window, "popstate", () => setConversation(fromAddress()));

  /** @param {string | null} sessionId */
  function open(sessionId) {
    if (narrow) setSidebar(false);
    if (sessionId === id) return;
    void agents.refresh();
    pushAddress(sessionId);
    setConversation(fromAddress());
  }

  /** Focus goes back to the button that opened the panel. @param {"sidebar" | "inspector"} panel */
  function close(panel) {
    (panel === "sidebar" ? setSidebar : setInspector)(false);
    requestAnimationFrame(() => document.getElementById(`toggle-${panel}`)?.focus());
  }

  useEvent(window, "keydown", (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Escape" || event.defaultPrevented || document.querySelector("dialog[open]")) return;
    if (narrow && sidebar) close("sidebar");
    else if (inspector) close("inspector");
  });

  /** @param {Event} event */
  const skipToComposer = (event) => {
    event.preventDefault();
    document.getElementById("message")?.focus();
  };

  return html`
    <div class="app">
      ${sidebar && !narrow && html`<a class="skip button" href="#message" onClick=${skipToComposer}>Skip to input</a>`}
      ${sidebar && narrow && html`<div class="scrim" onClick=${() => close("sidebar")} />`}
      ${sidebar && html`
        <${Sidebar} sessions=${sessions} currentId=${id} status=${status} drawer=${narrow}
          onOpen=${open} onClose=${() => close("sidebar")} />`}
      <main inert=${narrow && (sidebar || inspector)}>
        <header class="bar">
          <${IconButton} id="toggle-sidebar" icon="sidebar" label="Conversations" aria-expanded=${sidebar}
            onClick=${() => setSidebar(!sidebar)} />
          <h1 dir="auto">${title || "Rejoin"}</h1>
          <span role="status">
            ${conversation.feed.reconnecting && html`
              <span class="pill"><${Icon} name="spinner" />Reconnecting…</span>`}
          </span>
          ${!sidebar && html`<${IconButton} icon="plus" label="New chat" onClick=${() => open(null)} />`}
          <${IconButton} id="toggle-inspector" icon="code" label="Event inspector" aria-expanded=${inspector}
            onClick=${() => setInspector(!inspector)} />
        </header>
        <${Thread} key=${id} conversation=${conversation} trusted=${status.caller.trusted} />
        <div class="dock">
          ${status.model.problem && html`<${Notice} role="alert" label="No model is ready">${status.model.problem}<//>`}
          ${phase === "gone"
            ? html`<${Gone} onLeave=${() => open(null)} />`
            : html`<${Composer} key=${id} conversation=${conversation} />`}
        </div>
        <div class="unseen" role="status">${announcement(conversation)}</div>
      </main>
      ${inspector && html`<${Inspector} feed=${conversation.feed} onClose=${() => close("inspector")} />`}
    </div>`;
}

/** @param {{onLeave: () => void}} props */
const Gone = ({ onLeave }) => html`
  <${Notice} role="alert" label="Conversation not found"
    action=${html`<button type="button" class="button" onClick=${onLeave}>Start over</button>`}>
    It was deleted or has expired, or the server restarted without a database.
  <//>`;
