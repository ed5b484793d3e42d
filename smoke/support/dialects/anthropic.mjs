// Anthropic's Messages API.
import { blockRules, markRules, pieces, sse, textOf, toolRules, uncached } from "./common.mjs";

/** @param {{type: string, [field: string]: unknown}} data */
const typed = (data) => sse(data, data.type);

/** @param {any} block */
function readBlock(block) {
  if (block.type === "tool_use") return { kind: "call", id: block.id, name: block.name, input: block.input };
  if (block.type === "tool_result") return { kind: "result", id: block.tool_use_id, text: textOf(block.content) };
  return block.type === "text" ? { kind: "text", text: block.text } : { kind: "other", ...block };
}

/** @type {import("./common.mjs").Dialect} */
export const anthropic = {
  path: /\/v1\/messages$/,
  contentType: "text/event-stream",
  read: (body) => ({
    system: textOf(body.system),
    tools: (body.tools ?? []).map((tool) => ({ ...tool, schema: tool.input_schema })),
    messages: body.messages.map(({ role, content }) => ({
      role,
      blocks: (typeof content === "string" ? [{ type: "text", text: content }] : content).map(readBlock),
    })),
  }),
  rules(request) {
    if (!request.headers["anthropic-version"]) return "the anthropic-version header is required";
    if (!request.body.max_tokens) return "max_tokens is required";
    const combinator = request.tools.find(({ schema }) => schema?.anyOf || schema?.oneOf || schema?.allOf);
    if (combinator) return `the schema of ${combinator.name} has anyOf, oneOf or allOf at its top level`;
    /** @type {Record<string, any[]>} */
    const { tools, system, messages } = request.body;
    const parts = [request.body, tools, system, ...messages.map(({ content }) => content)].flat();
    return blockRules(request) ?? toolRules(request) ?? markRules(parts);
  },
  refuse: (status, message) => ({
    body: {
      type: "error",
      error: {
        type: { 400: "invalid_request_error", 403: "permission_error", 429: "rate_limit_error" }[status] ?? "api_error",
        message,
      },
    },
  }),
  overflow: "prompt is too long: 210000 tokens > 200000 maximum",
  token: (text) => typed({ type: "content_block_delta", index: 0, delta: { type: "text_delta", text } }),
  open: ({ hasText, usage }) =>
    typed({
      type: "message_start",
      message: {
        id: "msg_1",
        type: "message",
        role: "assistant",
        model: "scripted",
        content: [],
        stop_reason: null,
        usage: {
          input_tokens: uncached(usage),
          cache_read_input_tokens: usage.read,
          cache_creation_input_tokens: usage.written,
          output_tokens: 1,
        },
      },
    }) +
    typed({ type: "ping" }) +
    (hasText ? typed({ type: "content_block_start", index: 0, content_block: { type: "text", text: "" } }) : ""),
  fail: () => typed({ type: "error", error: { type: "overloaded_error", message: "Overloaded" } }),
  *close({ calls, hasText, stop, usage }) {
    if (hasText) yield typed({ type: "content_block_stop", index: 0 });
    for (const [i, call] of calls.entries()) {
      const index = i + Number(hasText);
      yield typed({
        type: "content_block_start",
        index,
        content_block: { type: "tool_use", id: call.id, name: call.name, input: {} },
      });
      for (const partial_json of ["", ...pieces(call)])
        yield typed({ type: "content_block_delta", index, delta: { type: "input_json_delta", partial_json } });
      yield typed({ type: "content_block_stop", index });
    }
    yield typed({
      type: "message_delta",
      delta: { stop_reason: stop, stop_sequence: null },
      usage: { output_tokens: usage.output },
    });
    yield typed({ type: "message_stop" });
  },
};
