// OpenAI's chat completions.
import { blocksOf, pieces, sse, textOf, toolRules } from "./common.mjs";

/** @type {(choices: object[], more?: object) => string} */
const chunk = (choices, more) =>
  sse({ id: "chatcmpl-1", object: "chat.completion.chunk", created: 1, model: "scripted", choices, ...more });

/** @type {(fields: object, finishReason?: string | null) => string} */
const delta = (fields, finish_reason = null) => chunk([{ index: 0, delta: fields, finish_reason }]);

/** @param {{role: string}} message */
const isSystem = ({ role }) => role === "system" || role === "developer";

/** @param {string} text */
function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** @param {any} call */
const readCall = (call) => ({
  kind: "call",
  id: call.id,
  name: call.function.name,
  input: parsed(call.function.arguments),
  wire: call,
});

/** @type {import("./common.mjs").Dialect} */
export const openai = {
  path: /\/chat\/completions$/,
  contentType: "text/event-stream",
  read(body) {
    /** @type {import("./common.mjs").Message[]} */
    const messages = [];
    for (const message of body.messages.filter((entry) => !isSystem(entry))) {
      if (message.role === "tool") {
        if (!blocksOf(messages.at(-1), "result").length) messages.push({ role: "user", blocks: [] });
        messages.at(-1)?.blocks.push({ kind: "result", id: message.tool_call_id, text: textOf(message.content) });
        continue;
      }
      const text = textOf(message.content);
      const calls = (message.tool_calls ?? []).map(readCall);
      messages.push({ role: message.role, blocks: [...(text ? [{ kind: "text", text }] : []), ...calls] });
    }
    return {
      system: body.messages
        .filter(isSystem)
        .map((message) => textOf(message.content))
        .join("\n"),
      tools: (body.tools ?? []).map((tool) => ({ ...tool.function, schema: tool.function.parameters })),
      messages,
    };
  },
  rules(request) {
    if (request.body.tools?.length === 0) return "tools must not be an empty array";
    /** @type {any[]} */
    const sent = request.body.messages;
    if (sent.some((message) => message.tool_calls?.length === 0)) return "tool_calls must not be an empty array";
    if (request.messages.some((message) => !message.blocks.length))
      return "a message has neither content nor tool calls";
    return toolRules(request);
  },
  refuse: (_status, message) => ({
    body: {
      error: {
        message,
        type: "invalid_request_error",
        code: message === openai.overflow ? "context_length_exceeded" : null,
      },
    },
  }),
  overflow: "This model's maximum context length is 128000 tokens. However, your messages resulted in 130000 tokens.",
  token: (content) => delta({ content }),
  open: () => ": keep-alive\n\n" + delta({ role: "assistant", content: "" }),
  fail: () => sse({ error: { message: "The server is overloaded.", type: "server_error" } }),
  *close({ calls, stop, usage }) {
    for (const [index, call] of calls.entries()) {
      yield delta({
        tool_calls: [{ index, id: call.id, type: "function", function: { name: call.name, arguments: "" } }],
      });
      for (const piece of pieces(call)) yield delta({ tool_calls: [{ index, function: { arguments: piece } }] });
    }
    yield delta({}, { end_turn: "stop", tool_use: "tool_calls", max_tokens: "length" }[stop]);
    yield chunk([], {
      usage: {
        prompt_tokens: usage.input,
        prompt_tokens_details: { cached_tokens: usage.read ?? 0, cache_write_tokens: usage.written },
        completion_tokens: usage.output,
        total_tokens: usage.input + usage.output,
      },
    });
    yield "data: [DONE]\n\n";
  },
};
