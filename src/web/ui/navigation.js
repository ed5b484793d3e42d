// Which conversation is open, kept in step with the URL and the tab's history.
import { arrive, claimAddress, isSpent, pushAddress, sessionInAddress, spendAddress } from "../client/address.js";
import { agents } from "../client/agents.js";
import { Conversation } from "../client/conversation.js";
import { useLayoutEffect, useRef, useState } from "../kit.js";
import { useEvent, useStore } from "./hooks.js";

const fromAddress = () => Conversation.at(sessionInAddress());

export function useNavigation() {
  const [conversation, setConversation] = useState(fromAddress);
  /** Set while Back or Forward waits to learn whether its conversation is still there. */
  const goOn = useRef(/** @type {(() => void) | undefined} */ (undefined));
  useStore(conversation);
  const { address, phase } = conversation;

  /** Puts a new chat in the place of a conversation that is gone. */
  function leave() {
    spendAddress();
    setConversation(fromAddress());
  }

  /** @param {string | null} sessionId */
  function open(sessionId) {
    goOn.current = undefined;
    if (sessionId === conversation.address) return;
    void agents.refresh();
    if (conversation.phase === "gone") spendAddress();
    if (isSpent() && !conversation.address || conversation.phase === "gone") claimAddress(sessionId);
    else pushAddress(sessionId);
    setConversation(fromAddress());
  }

  useLayoutEffect(() => claimAddress(address), [conversation, address]);

  useLayoutEffect(() => {
    const onward = goOn.current;
    if (phase === "loading") return;
    goOn.current = undefined;
    if (phase !== "gone" || !onward) return;
    leave();
    onward();
  }, [conversation, phase]);

  useEvent(window, "popstate", () => {
    const onward = arrive();
    const isRepeat = sessionInAddress() === conversation.address;
    goOn.current = isRepeat ? undefined : onward;
    if (!isRepeat) setConversation(fromAddress());
    if (isRepeat || isSpent()) onward();
  });

  return { conversation, open, leave };
}
