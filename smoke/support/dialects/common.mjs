// What the three model APIs share: one shape for a request, and the rules that more than one of them enforces.

/**
 * @typedef {{kind: string, [field: string]: any}} Block of kind "text", "call", "result" or "other"
 * @typedef {{role: string, blocks: Block[]}} Message
 * @typedef {{system: string, tools: any[], messages: Message[]}} Conversation
 * @typedef {Conversation & {url: string, headers: Record<string, unknown>, body: any, at: number}} ModelRequest
 * @typedef {{id: string, name: string, input?: unknown, rawInput?: string}} Call
 * @typedef {{input: number, output: number, read?: number, written?: number}} Usage `input` includes the cache's two
 * @typedef {{calls: Call[], hasText: boolean, stop: string, usage: Usage}} Reply
 *
 * @typedef {object} Dialect
 * @property {RegExp} path
 * @property {string} contentType
 * @property {(body: Record<string, any[] | undefined> & {messages: any[]}) => Conversation} read
 * @property {(request: ModelRequest) => string | undefined} rules the first rule that the real service would cite
 * @property {(status: number, message: string) => {headers?: object, body: object}} refuse
 * @property {string} overflow the message for a context that is too long
 * @property {(reply: Reply) => string | Buffer} open
 * @property {(text: string) => string | Buffer} token
 * @property {() => string | Buffer} fail an error in mid-stream
 * @property {(reply: Reply) => Iterable<string | Buffer>} close the tool calls, the stop reason and the usage
 */

export const NAME = /^[\w-]{1,64}$/;

/** @param {unknown} value */
export const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);

/** @type {(data: unknown, event?: string) => string} */
export const sse = (data, event) => `${event ? `event: ${event}\n` : ""}data: ${JSON.stringify(data)}\n\n`;

/**
 * A call's input in small fragments, as models stream it.
 * @param {Call} call
 */
export const pieces = (call) =>
  (call.rawInput ?? (call.input ? JSON.stringify(call.input) : "")).match(/[^]{1,7}/gu) ?? [];

/** @type {(message: Message | undefined, kind: string) => Block[]} */
export const blocksOf = (message, kind) => (message?.blocks ?? []).filter((block) => block.kind === kind);

/** @param {string | {text?: string}[] | undefined} content */
export const textOf = (content) =>
  typeof content === "string" ? content : (content ?? []).map((part) => part.text ?? "").join("\n");

/**
 * Bedrock and Anthropic count the cache's tokens apart from the input.
 * @param {Usage} usage
 */
export const uncached = ({ input, read = 0, written = 0 }) => input - read - written;

/** @param {any[]} parts a request's tools, system blocks and messages' blocks */
export function markRules(parts) {
  const marks = parts.filter((part) => part?.cachePoint || part?.cache_control).length;
  if (marks > 4) return `at most 4 blocks may have a cache mark, but ${marks} have`;
}

/** @param {Conversation} conversation */
export function toolRules({ messages, tools }) {
  const names = tools.map((tool) => tool.name);
  if (new Set(names).size < names.length) return "tool names must be unique";
  for (const tool of tools) {
    if (!NAME.test(tool.name)) return `tool name ${tool.name} must match [a-zA-Z0-9_-]{1,64}`;
    if (tool.schema?.type !== "object") return `the schema of ${tool.name} must have type object`;
  }
  for (let i = 0; i <= messages.length; i++) {
    const asked = blocksOf(messages[i - 1], "call")
      .map((block) => block.id)
      .sort();
    const answered = blocksOf(messages[i], "result")
      .map((block) => block.id)
      .sort();
    if (asked.join() !== answered.join()) return `message ${i}: tool calls [${asked}] but tool results [${answered}]`;
    if (blocksOf(messages[i], "call").some((block) => !isObject(block.input)))
      return `message ${i}: tool input must be an object`;
  }
}

/** @param {Conversation} conversation */
export function blockRules({ messages }) {
  if (messages[0]?.role !== "user") return "a conversation must start with a user message";
  if (messages.at(-1)?.role !== "user") return "a conversation must end with a user message";
  for (const [i, message] of messages.entries()) {
    if (!message.blocks.length) return `message ${i} has no content`;
    if (blocksOf(message, "text").some((block) => !block.text.trim())) return `message ${i} has a blank text block`;
    if (blocksOf(message, "call").some((block) => !NAME.test(block.id))) return `message ${i}: bad tool call id`;
    const kinds = message.blocks.map((block) => block.kind);
    if (kinds.includes("text") && kinds.indexOf("text") < kinds.lastIndexOf("result"))
      return `message ${i}: tool results must come first`;
  }
}
