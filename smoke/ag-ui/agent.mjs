// The protocol's own client, which also verifies the order and shape of every event.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { HttpAgent } from "@ag-ui/client";
import { LOOK_TOOL, PAY, setupFrontEnd, SUM } from "../support/frontends.mjs";
import { until } from "../support/harness.mjs";
import { script } from "../support/upstream.mjs";

/** The client only warns about unknown fields and misplaced events, so a warning fails the test. */
export async function start(t, env) {
  const warn = t.mock.method(console, "warn", () => {});
  const started = await setupFrontEnd(t, env);
  const warnings = () => warn.mock.calls.map((call) => call.arguments);
  // Checked last of all, so that a failure here leaves nothing running.
  t.after(() => t.after(() => assert.deepEqual(warnings(), [])));
  return started;
}

/** An agent that keeps the events of its latest run in `events`. */
export function agentFor(server, options) {
  const agent = new HttpAgent({ url: `${server.url}/ag-ui`, threadId: "s", ...options });
  agent.subscribe({
    onRunInitialized: () => void (agent.events = []),
    onEvent: ({ event }) => void agent.events.push(event),
  });
  return agent;
}

export function say(agent, content, parameters) {
  agent.addMessage({ id: randomUUID(), role: "user", content });
  return agent.runAgent(parameters);
}

/** Sends a message that makes the model play `steps`, and gives it as `assertShows` expects it. */
export async function ask(agent, ...steps) {
  const user = script(...steps);
  await say(agent, user);
  return { user };
}

/** Asserts the whole conversation. A result is shown under the name of the call that it answers. */
export function assertShows(agent, expected, lastEvent = "RUN_FINISHED") {
  const calls = agent.messages.flatMap(({ toolCalls }) => toolCalls ?? []);
  const callOf = ({ function: call }) => ({ name: call.name, input: JSON.parse(call.arguments) });
  function shown({ role, content, toolCalls, toolCallId }) {
    if (role === "tool") return { [calls.find(({ id }) => id === toolCallId).function.name]: content };
    return { [role]: content ?? "", ...(toolCalls && { calls: toolCalls.map(callOf) }) };
  }
  assert.equal(agent.events.at(-1).type, lastEvent, JSON.stringify(agent.events.at(-1)));
  assert.deepEqual(agent.messages.map(shown), expected);
  assert.equal(new Set(agent.messages.map(({ id }) => id)).size, expected.length, "each message has its own id");
}

export const custom = (agent, wanted) => agent.events.filter(({ name }) => name === wanted).map(({ value }) => value);
export const resolving = (agent, payload) =>
  agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload }));
export const exchange = (user) => [{ user }, { assistant: `echo: ${user}` }];

export const TWO = { calculate: '{"result":2}' };
export const PAID = { pay: '{"ok":true}' };

/** A turn that has paused on PAY, after running SUM. */
export async function paused(t, next = { text: "Done." }) {
  const started = await start(t);
  const agent = agentFor(started.server);
  const said = await ask(agent, { text: "Paying.", tools: [SUM, PAY] }, next);
  const before = (call = PAY) => [said, { assistant: "Paying.", calls: [SUM, call] }, TWO];
  assertShows(agent, before());
  assert.deepEqual(
    agent.pendingInterrupts.map(({ reason, toolCallId }) => [reason, toolCallId]),
    [["tool_call", agent.messages[1].toolCalls[1].id]],
  );
  assert.deepEqual(started.payments(), []);
  return { ...started, agent, before };
}

export const halfAnswered = (agent) =>
  until(() => agent.events?.some(({ delta }) => delta === "Half "), "half an answer");

/** The front end's tools, as a run lists them. */
export const tools = [{ name: LOOK_TOOL.name, description: LOOK_TOOL.description, parameters: LOOK_TOOL.inputSchema }];

export const outcomeOf = (agent) => agent.events.at(-1).outcome;

/** Adds the result of a front end's tool. */
export const addResult = (agent, toolCallId, content, more) =>
  agent.addMessage({ id: randomUUID(), role: "tool", toolCallId, content, ...more });

/** An agent that has talked through these messages. */
export async function agentOf(server, ...texts) {
  const agent = agentFor(server);
  for (const text of texts) await say(agent, text);
  return agent;
}

/** A page that has just loaded: a run with no message gives it the conversation. */
export async function loaded(server) {
  const agent = agentFor(server);
  await agent.runAgent();
  return agent;
}

/** A snapshot cannot remove the reasoning of a failed attempt, so that stays as an empty message. */
export const visible = ({ messages }) => messages.filter(({ role, content }) => role !== "reasoning" || content);

export async function assertReloads(server, agent) {
  const reloaded = await loaded(server);
  assert.deepEqual(visible(reloaded), visible(agent), "history equals what was drawn live");
  assert.deepEqual(reloaded.pendingInterrupts, agent.pendingInterrupts);
}

/** Drops all after the message at `index`, which gets these `changes`. */
export function rewind(agent, index, changes) {
  agent.setMessages([...agent.messages.slice(0, index), { ...agent.messages[index], ...changes }]);
  agent.pendingInterrupts = [];
}

export function regenerate(agent, index, parameters) {
  rewind(agent, index);
  return agent.runAgent({ forwardedProps: { regenerate: true }, ...parameters });
}

/** The manual's recipe. Only what follows the last reply can be new. */
export function idsOnly(input, next) {
  const lastReply = input.messages.findLastIndex(({ role }) => role === "assistant");
  const isNew = ({ role }, index) => index > lastReply && (role === "user" || role === "tool");
  const idOf = ({ id, role, toolCallId }) => ({ id, role, content: "", ...(toolCallId && { toolCallId }) });
  return next.run({
    ...input,
    messages: input.messages.map((each, index) => (isNew(each, index) ? each : idOf(each))),
  });
}
