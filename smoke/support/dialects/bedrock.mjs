// Bedrock's ConverseStream.
import { crc32 } from "node:zlib";
import { blockRules, isObject, markRules, NAME, pieces, textOf, toolRules, uncached } from "./common.mjs";

/**
 * One application/vnd.amazon.eventstream message.
 * @param {string} name
 * @param {object} payload
 */
function awsFrame(name, payload, type = "event") {
  const headers = Buffer.concat(
    Object.entries({ [`:${type}-type`]: name, ":content-type": "application/json", ":message-type": type }).map(
      ([key, value]) =>
        Buffer.concat([
          Buffer.from([key.length]),
          Buffer.from(key),
          Buffer.from([7, 0, value.length]),
          Buffer.from(value),
        ]),
    ),
  );
  const body = Buffer.from(JSON.stringify(payload));
  const frame = Buffer.alloc(16 + headers.length + body.length);
  frame.writeUInt32BE(frame.length, 0);
  frame.writeUInt32BE(headers.length, 4);
  frame.writeUInt32BE(crc32(frame.subarray(0, 8)), 8);
  headers.copy(frame, 12);
  body.copy(frame, 12 + headers.length);
  frame.writeUInt32BE(crc32(frame.subarray(0, -4)), frame.length - 4);
  return frame;
}

/** @param {any} body */
function toolsOf({ toolConfig }) {
  /** @type {any[]} */
  const entries = toolConfig?.tools ?? [];
  return entries.flatMap(({ toolSpec }) => (toolSpec ? { ...toolSpec, schema: toolSpec.inputSchema?.json } : []));
}

/** @param {any} block */
function readBlock({ text, toolUse, toolResult, ...other }) {
  if (other.cachePoint) return [];
  if (toolUse) return { kind: "call", id: toolUse.toolUseId, name: toolUse.name, input: toolUse.input };
  if (!toolResult) return text === undefined ? { kind: "other", ...other } : { kind: "text", text };
  /** @type {any[]} */
  const parts = toolResult.content;
  const texts = parts.map((part) => part.text ?? JSON.stringify(part.json ?? null));
  return { kind: "result", id: toolResult.toolUseId, parts, text: texts.join("\n") };
}

/** @type {import("./common.mjs").Dialect} */
export const bedrock = {
  path: /\/model\/.+\/converse-stream$/,
  contentType: "application/vnd.amazon.eventstream",
  read: (body) => ({
    system: textOf(body.system?.filter((block) => !block.cachePoint)),
    tools: toolsOf(body),
    messages: body.messages.map(({ role, content }) => ({ role, blocks: content.flatMap(readBlock) })),
  }),
  rules(request) {
    const { messages, tools, body } = request;
    const blocks = messages.flatMap((message) => message.blocks);
    const parts = blocks.flatMap((block) => block.parts ?? []);
    if (messages.some((message, i) => message.role === messages[i - 1]?.role)) return "roles must alternate";
    if (body.toolConfig && !tools.length) return "toolConfig.tools must not be empty";
    if (!tools.length && blocks.some((block) => block.kind === "call"))
      return "toolConfig is required with toolUse blocks";
    if (blocks.some((block) => block.kind === "call" && !NAME.test(block.name)))
      return "a toolUse name must match [a-zA-Z0-9_-]{1,64}";
    if (tools.some((tool) => tool.description === "")) return "a tool description must not be empty";
    if (parts.some((part) => "json" in part && !isObject(part.json))) return "a json tool result must be an object";
    if (parts.some((part) => part.text?.trim() === "")) return "a tool result has a blank text block";
    /** @type {any[]} */
    const sent = body.messages;
    const marked = [body.toolConfig?.tools, body.system, ...sent.map(({ content }) => content)].flat();
    return blockRules(request) ?? toolRules(request) ?? markRules(marked);
  },
  refuse: (status, message) => ({
    headers: {
      "x-amzn-errortype":
        { 400: "ValidationException", 403: "AccessDeniedException", 429: "ThrottlingException" }[status] ??
        "ServiceUnavailableException",
    },
    body: { message },
  }),
  overflow: "Input is too long for requested model.",
  token: (text) => awsFrame("contentBlockDelta", { contentBlockIndex: 0, delta: { text } }),
  open: () => awsFrame("messageStart", { role: "assistant" }),
  fail: () =>
    awsFrame("throttlingException", { message: "Too many requests, please wait before trying again." }, "exception"),
  *close({ calls, hasText, stop, usage }) {
    if (hasText) yield awsFrame("contentBlockStop", { contentBlockIndex: 0 });
    for (const [i, call] of calls.entries()) {
      const contentBlockIndex = i + Number(hasText);
      yield awsFrame("contentBlockStart", {
        contentBlockIndex,
        start: { toolUse: { toolUseId: call.id, name: call.name } },
      });
      for (const input of pieces(call))
        yield awsFrame("contentBlockDelta", { contentBlockIndex, delta: { toolUse: { input } } });
      yield awsFrame("contentBlockStop", { contentBlockIndex });
    }
    yield awsFrame("messageStop", { stopReason: stop });
    yield awsFrame("metadata", {
      usage: {
        inputTokens: uncached(usage),
        cacheReadInputTokens: usage.read,
        cacheWriteInputTokens: usage.written,
        outputTokens: usage.output,
        totalTokens: usage.input + usage.output,
      },
      metrics: { latencyMs: 1 },
    });
  },
};
