import { useChat } from "@ai-sdk/react";
import { useEffect, useMemo, useRef, useState } from "react";
import { Conversation, type Link, type Page } from "./conversation";

export function useConversation(id: string, page: Page) {
  const latestPage = useRef(page);
  useEffect(() => {
    latestPage.current = page;
  });

  const [{ isRejoining, refusal }, setLink] = useState<Link>({ isRejoining: true });
  const conversation = useMemo(() => new Conversation(id, () => latestPage.current, setLink), [id]);
  useEffect(() => {
    void conversation.rejoin();
    return () => conversation.leave();
  }, [conversation]);

  const { messages, status, error } = useChat({ chat: conversation.chat });
  const isAnswering = status === "submitted" || status === "streaming";
  const isBusy = isAnswering || isRejoining;
  // A lost connection is an error to the SDK, but rejoining mends it.
  const failure = isBusy || refusal ? undefined : error?.message;
  return { conversation, messages, isAnswering, isBusy, refusal, failure };
}
