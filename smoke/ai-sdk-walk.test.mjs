// A random walk with the AI SDK's chat class. Odd seeds post whole messages, and even ones only ids.
import assert from "node:assert/strict";
import { assertReloads, chatWith, idsOnly, loaded } from "./ai-sdk/chat.mjs";
import { closed, isForBrowser, waiting } from "./ai-sdk/parts.mjs";
import { LOOK, LOOK_TOOL } from "./support/frontends.mjs";
import { test } from "./support/harness.mjs";
import { marksIn, SEEDS, walk } from "./support/walk.mjs";

function openPage(server, prepare) {
  let onFinish;
  const isPaused = () => waiting(chat).length > 0 || parts().some(isForBrowser);
  const options = {
    body: { clientTools: [LOOK_TOOL] },
    prepare,
    ended: true,
    sendAutomaticallyWhen: () => chat.lastMessage.metadata?.stopReason === "interrupt" && !isPaused(),
    onFinish: () => onFinish?.(),
  };
  let chat = chatWith(server, options);
  const parts = () => chat.messages.flatMap((message) => message.parts);
  const idOf = (question) => chat.messages.filter(({ role }) => role === "user")[question].id;
  return {
    async send(text) {
      const open = chat.lastMessage;
      await chat.sendMessage({ text });
      chat.messages = chat.messages.map((each) => (each === open ? { ...each, parts: each.parts.map(closed) } : each));
    },
    edit: (question, text) => chat.sendMessage({ text, messageId: idOf(question) }),
    regenerate: (question) => chat.regenerate({ messageId: idOf(question) }),
    async answer(approved) {
      const finished = new Promise((resolve) => (onFinish = resolve));
      for (const { toolCallId } of parts().filter(isForBrowser)) {
        assert.ok(
          chat.toolCalls.some((call) => call.toolCallId === toolCallId),
          "the page was asked to run it",
        );
        await chat.addToolOutput({ tool: LOOK.name, toolCallId, output: { selected: toolCallId } });
      }
      for (const { approval } of waiting(chat)) await chat.addToolApprovalResponse({ id: approval.id, approved });
      await finished;
    },
    rejoin: () => chat.resumeStream(),
    async reload() {
      chat = await loaded(server, options);
      await chat.resumeStream();
    },
    path: () => parts().flatMap(({ toolCallId, text }) => toolCallId ?? marksIn(text ?? "")),
    isPaused,
    hasFailed: () => chat.status === "error",
    assertReloads: () => assertReloads(server, chat),
  };
}

for (const seed of SEEDS) {
  test(`the page, the history and the model agree throughout walk ${seed}`, (t) =>
    walk(t, seed, (server) => openPage(server, seed % 2 ? undefined : idsOnly)));
}
