// A server with one tool of each kind, and a record of the writes that were really made.
import { startApi } from "../../support/services.mjs";

const ITEM = { type: "object", properties: { item: { type: "string" } }, required: ["item"] };

/**
 * `order` writes, `pay` writes once approved, `show_form` draws a form for `order`, and `locate` is a client's tool.
 * `answer` is given the item of each write, and may keep it waiting.
 */
export async function startShop({ start, owner }, { env, answer = () => ({ ok: true }), durable } = {}) {
  const itemOf = ({ text }) => JSON.parse(text).item;
  const api = await startApi(owner, (request) => answer(itemOf(request)));
  const write = (description) => ({ description, method: "POST", url: api.url, inputSchema: ITEM });
  const tools = {
    httpTools: { order: write("Order an item."), pay: write("Pay for an item.") },
    componentTools: { show_form: { description: "Show a form.", component: "form", submitTo: "order" } },
    clientTools: { locate: { description: "Find the device.", inputSchema: { type: "object" } } },
  };
  const policies = { APPROVAL_REQUIRED_TOOLS: "pay", MODERATION_BLOCKED_TERMS: "forbidden" };
  const started = await start({ tools, durable, env: { ...policies, ...env } });
  return { ...started, writes: () => api.requests.map(itemOf) };
}

/** What the model was last sent, as text. */
export const lastSent = (model) => JSON.stringify(model.requests.at(-1).body.messages);
