// The AI SDK's own chat class and default transport, outside React.
import assert from "node:assert/strict";
import * as ai from "ai";
import { until } from "../support/harness.mjs";
import { script } from "../support/upstream.mjs";
import { drawn, waiting } from "./parts.mjs";

/**
 * What `useChat` builds, with plain state in place of React's. It keeps the bodies that it has posted in `posts`, and
 * the calls that it was asked to run in `toolCalls`. `prepare` gives the messages to post.
 */
export function chatWith(server, { messages = [], headers, body, prepare, ended, sdk = ai, ...options } = {}) {
  const state = {
    status: "ready",
    messages: structuredClone(messages),
    snapshot: structuredClone,
    pushMessage: (message) => (state.messages = [...state.messages, structuredClone(message)]),
    popMessage: () => (state.messages = state.messages.slice(0, -1)),
    replaceMessage: (index, message) => (state.messages = state.messages.with(index, structuredClone(message))),
  };
  const transport = new sdk.DefaultChatTransport({
    api: `${server.url}/ai-sdk/chat`,
    headers,
    body,
    fetch(url, init) {
      if (init.body) chat.posts.push(JSON.parse(init.body));
      return (server.fetch ?? fetch)(url, init);
    },
    prepareSendMessagesRequest:
      prepare &&
      (({ id, trigger, messageId, messages, body }) => ({
        body: { ...body, id, trigger, messageId, messages: prepare(messages, trigger) },
      })),
    prepareReconnectToStreamRequest: ended && (({ api, id }) => ({ api: `${api}/${id}/stream?ended=true` })),
  });
  const chat = new sdk.AbstractChat({
    id: "s",
    state,
    transport,
    onToolCall({ toolCall }) {
      assert.ok(body?.clientTools, "the page was asked to run a tool");
      chat.toolCalls.push(toolCall);
    },
    onFinish: ({ finishReason }) => (chat.finishReason = finishReason),
    ...options,
  });
  return Object.assign(chat, { posts: [], toolCalls: [] });
}

/** As the manual's recipe does, it posts parts only for a new message and for answers to open calls. */
export function idsOnly(messages, trigger) {
  const isAnswer = ({ state, providerExecuted }) => state === "approval-responded" || providerExecuted === false;
  return messages.map(({ id, role, parts }, index) => {
    const isNew = role === "user" && index === messages.length - 1 && trigger === "submit-message";
    return { id, role, parts: isNew ? parts : parts.filter(isAnswer) };
  });
}

export async function historyOf(server) {
  const { status, body } = await server.get("/ai-sdk/chat/s");
  assert.equal(status, 200);
  return body.messages.length ? ai.validateUIMessages(body) : [];
}

/** A page that has just loaded the history. */
export const loaded = async (server, options) => chatWith(server, { messages: await historyOf(server), ...options });

/** A chat that has talked through these messages. */
export async function chatOf(server, texts, options) {
  const chat = chatWith(server, options);
  for (const text of texts) await chat.sendMessage({ text });
  return chat;
}

/** Asserts the whole conversation: a string is a user's message, and an array the parts of an answer. */
export function assertShows(chat, expected, status = "ready") {
  assert.equal(chat.status, status, chat.error?.message);
  const isNotice = ({ type }) => type === "data-intervention";
  const shown = ({ role, parts }) => (role === "user" ? parts[0].text : parts.filter((p) => !isNotice(p)).map(drawn));
  assert.deepEqual(chat.messages.map(shown), expected);
  assert.equal(new Set(chat.messages.map(({ id }) => id)).size, expected.length, "each message has its own id");
}

/** Every field counts, except the number that ties a reasoning part to its stream's chunks. */
export async function assertReloads(server, chat) {
  const plain = (messages) =>
    JSON.parse(JSON.stringify(messages, (_, value) => (value?.type === "reasoning" ? { ...value, id: "" } : value)));
  assert.deepEqual(plain(await historyOf(server)), plain(chat.messages), "history equals what was drawn live");
}

/** Sends a message that makes the model play `steps`, and gives its text. */
export async function ask(chat, ...steps) {
  const said = script(...steps);
  await chat.sendMessage({ text: said });
  return said;
}

/** Answers each open approval in order, and sends the answers. */
export async function answer(chat, ...answers) {
  for (const [i, { approval }] of waiting(chat).entries()) {
    await chat.addToolApprovalResponse({ id: approval.id, ...answers[i] });
  }
  await chat.sendMessage();
}

export const halfAnswered = (chat) => until(() => chat.lastMessage?.parts.at(-1)?.text === "Half ", "half an answer");
