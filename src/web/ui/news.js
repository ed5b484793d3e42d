// When the page looks for news: of the open conversation, of the list, and of a server that was away.
import { agents } from "../client/agents.js";
import { loadStatus, service } from "../client/caller.js";
import { contact } from "../client/errors.js";
import { anyKept } from "../client/kept.js";
import { Outbox } from "../client/outbox.js";
import { useEffect, useLayoutEffect } from "../kit.js";
import { useEvent, useSelected } from "./hooks.js";

/** @import { Conversation } from "../client/conversation.js" */
/** @import { Sessions } from "../client/sessions.js" */

/** An idle conversation holds no stream, so this is how soon a turn from another tab or device shows. */
const POLL_MS = 2500;

/** @param {Conversation} conversation @param {Sessions} sessions */
export function useNews(conversation, sessions) {
  function dropStaleErrors() {
    conversation.dropStaleErrors();
    sessions.dropStaleError();
  }
  const askStatus = () => void loadStatus().then(dropStaleErrors, () => {});

  useLayoutEffect(() => {
    conversation.open();
    const timer = setInterval(() => {
      if (document.hidden) return;
      conversation.feed.poll();
      const runsElsewhere = sessions.rows.some(({ id, status }) => status === "running" && id !== conversation.id);
      if (runsElsewhere || sessions.isStale) sessions.refresh();
      if (!agents.list) void agents.refresh();
      if (contact.isLost || service.status?.model.problem) askStatus();
      dropStaleErrors();
    }, POLL_MS);
    return () => {
      clearInterval(timer);
      conversation.close();
    };
  }, [conversation]);

  const { running, turns } = conversation.transcript;
  const isGone = conversation.phase === "gone";
  // A message can arrive after its conversation was left.
  const sentElsewhere = useSelected(anyKept, () => Outbox.inUse().filter((id) => id !== conversation.id).join());
  useEffect(() => sessions.refresh(), [conversation, running, turns.at(-1)?.turnId, isGone, sentElsewhere]);

  function catchUp() {
    conversation.feed.rejoin();
    if (!document.hidden) sessions.refresh();
  }
  useEvent(document, "visibilitychange", catchUp);
  useEvent(window, "online", catchUp);
  useEvent(window, "offline", catchUp);
  useEvent(window, "focus", () => {
    sessions.refresh();
    askStatus();
    void agents.refresh();
  });
}
