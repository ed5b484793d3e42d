// Clients that use only what format 1 had, until their node goes away.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { drawing } from "../chaos/draw.mjs";
import { bodyOf, eventsOf, open } from "../support/harness.mjs";
import { script } from "../support/upstream.mjs";

/** Text that a migration in SQL could stumble over. */
const AWKWARD = 'Ünï 😀 \u0000 \\u0000 \'; "],"trackingId":"x"';

export const toolsFile = (url) => ({
  httpTools: Object.fromEntries(["charge", "pay"].map((name) => [name, { description: name, method: "POST", url }])),
  componentTools: { show: { description: "Show a card", component: "card", inputSchema: { type: "object" } } },
});

function newMessage(draw) {
  const call = (name) => ({ name, input: { ref: randomUUID() } });
  const answer = { tokens: draw(3, 40), gapMs: 15 };
  const steps = draw.oneOf([
    [answer],
    [{ text: [AWKWARD, "."] }],
    [{ tokens: 2, tools: [call("charge"), call("show")] }, { tools: [call("charge")] }, answer],
    [{ tools: [call("charge"), call("pay")] }, answer],
    [{ refuse: [400] }],
  ]);
  return `${draw.oneIn(4) ? AWKWARD : "Hello"} ${script(...steps)}`;
}

async function post(node, path, body) {
  const response = await open(node.url + path, { method: "POST", body });
  if (response.statusCode === 200) return response;
  const refusal = `${path} answered ${response.statusCode} ${await bodyOf(response)}`;
  throw Object.assign(new Error(refusal), { isAway: response.statusCode === 503 });
}

/** One turn on each protocol. The native one also approves and regenerates, and keeps its events in `seen`. */
export const TURNS = {
  async native(node, { id, seen, draw }, message) {
    const interrupts = seen.at(-1)?.data.interrupts;
    let body = { message };
    if (interrupts) body = { responses: interrupts.map(({ id }) => ({ interruptId: id, approve: true })) };
    else if (seen.at(-1)?.data.toolCallsUsed?.length === 0 && draw.oneIn(3)) body = { regenerate: true };
    for await (const event of eventsOf(await post(node, "/chat/stream", { sessionId: id, ...body }))) seen.push(event);
  },
  async aiSdk(node, { id }, text) {
    const messages = [{ id: randomUUID(), role: "user", parts: [{ type: "text", text }] }];
    await bodyOf(await post(node, "/ai-sdk/chat", { id, trigger: "submit-message", messages }));
  },
  async agUi(node, { id }, content) {
    const messages = [{ id: randomUUID(), role: "user", content }];
    await bodyOf(await post(node, "/ag-ui", { threadId: id, runId: randomUUID(), messages, tools: [], context: [] }));
  },
};

/** Adds each session to `sessions` as it begins. Resolves once `isStopping()`, and its request has ended or broken. */
export async function keepBusy(node, protocol, sessions, isStopping) {
  try {
    while (!isStopping()) {
      const id = `${protocol}-${sessions.length}`;
      const session = { id, protocol, seen: [], draw: drawing(id) };
      sessions.push(session);
      for (let left = session.draw(1, 6); left > 0 && !isStopping(); left--) {
        await TURNS[protocol](node, session, newMessage(session.draw));
      }
    }
  } catch (error) {
    assert.ifError(isStopping() && (error.isAway || error.code?.startsWith("ECONN")) ? null : error);
  }
}
