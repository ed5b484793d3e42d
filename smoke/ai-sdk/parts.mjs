// Short forms of what a page draws of a message's parts.

export const STEP = "step";
export const text = (said) => ({ text: said });
export const ran = ({ name, input }, output) => ({ tool: name, state: "output-available", input, output });
export const inState = ({ name, input }, state) => ({ tool: name, state, input });
export const exchange = (said) => [said, [STEP, text(`echo: ${said}`)]];

export const partsOf = (chat, type) => chat.lastMessage.parts.filter((part) => part.type === type);
export const waiting = (chat) =>
  chat.messages.flatMap(({ parts }) => parts).filter(({ state }) => state === "approval-requested");

export function drawn(part) {
  const { type, state, input, output, errorText } = part;
  if (type === "step-start") return STEP;
  if (type.startsWith("data-")) return { [type]: part.data };
  if (!part.toolCallId) return { [state === "done" ? type : `unfinished ${type}`]: part.text };
  return JSON.parse(JSON.stringify({ tool: type.replace("tool-", ""), state, input, output, errorText }));
}

export const isForBrowser = ({ state, providerExecuted }) => state === "input-available" && !providerExecuted;

/** What a new message makes of an open call. No chunk can say it, since the call is in an earlier message. */
export function closed(part) {
  if (part.state === "approval-requested") {
    const reason = "the user refused it by sending a new message.";
    return { ...part, state: "output-denied", approval: { ...part.approval, approved: false, reason } };
  }
  if (!isForBrowser(part)) return part;
  const errorText = "The client gave no result, and the user went on.";
  const resultProviderMetadata = { rejoin: { outcome: "refused" } };
  return { ...part, state: "output-error", errorText, resultProviderMetadata, providerExecuted: true };
}
