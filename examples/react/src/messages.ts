// What the page needs to know about Rejoin's messages.
import { isFileUIPart, isToolUIPart, type UIMessage } from "ai";

export type Message = UIMessage<
  { stopReason?: string; usage?: { totalTokens: number }; error?: { code: string; message: string } },
  { intervention: { name: string; stage: string; action: string; reason?: string } }
>;
export type Part = Message["parts"][number];

export const textOf = (message: Message) =>
  message.parts.map((part) => (part.type === "text" ? part.text : "")).join("");

export const filesOf = (message: Message) => message.parts.filter(isFileUIPart);

/** A call that waits for the user's approval, or for the browser to run it. */
export const isOpen = (part: Part) =>
  isToolUIPart(part) &&
  (part.state === "approval-requested" || (part.state === "input-available" && !part.providerExecuted));

/** An approval or a browser tool's result that the server has not taken yet. */
const isUnsent = (part: Part) =>
  isToolUIPart(part) && (part.state === "approval-responded" || (!part.providerExecuted && !isOpen(part)));

/** The refusal of a message that a policy blocked. */
export const wasBlocked = ({ parts, metadata }: Message) =>
  metadata?.stopReason === "guardrailIntervened" &&
  parts.some((part) => part.type === "data-intervention" && part.data.stage === "input" && part.data.action === "deny");

/** For `sendAutomaticallyWhen`. The server takes all the answers of a paused step in one request. */
export function isStepAnswered({ messages }: { messages: Message[] }) {
  // A blocked message leaves the step paused, behind its refusal.
  const answer = messages.findLast((message) => !wasBlocked(message));
  return answer?.metadata?.stopReason === "interrupt" && answer.parts.some(isUnsent) && !answer.parts.some(isOpen);
}

/** The server has the conversation. Ids tell it where the request belongs, and only what is new has parts. */
export function toPost(messages: Message[], trigger: string) {
  return messages.map(({ id, role, parts }, index) => {
    const isNew = role === "user" && index === messages.length - 1 && trigger === "submit-message";
    return { id, role, parts: isNew ? parts : parts.filter(isUnsent) };
  });
}

/** A new message refuses the calls that are open. No chunk can change an earlier message, so the page does it. */
export function closeOpenCalls(message: Message): Message {
  const close = (part: Part): Part => {
    if (!isToolUIPart(part)) return part;
    if (part.state === "approval-requested" || part.state === "approval-responded") {
      return { ...part, state: "output-denied", approval: { id: part.approval.id, approved: false } };
    }
    if (part.state !== "input-available") return part;
    const errorText = "The client gave no result, and the user went on.";
    return { ...part, state: "output-error", errorText, providerExecuted: true };
  };
  return { ...message, parts: message.parts.map(close) };
}
