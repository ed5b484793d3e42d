// A page on the AI SDK's own chat class.
import assert from "node:assert/strict";
import { chatWith, idsOnly } from "../../ai-sdk/chat.mjs";
import { closed, isForBrowser, waiting } from "../../ai-sdk/parts.mjs";
import { dataUrl } from "../files.mjs";
import { marksIn } from "../model.mjs";
import { PAGE_OUTPUT, PAGE_TOOL, plain } from "./common.mjs";

const END = /"type":"(finish|abort)"|"stopReason":"error"/;
/** Without an end, this is a node that has to leave the stream. */
const ERROR = /"type":"error"/;

function asking({ text, file }) {
  const part = file && { type: "file", mediaType: file.mediaType, filename: file.name, url: dataUrl(file) };
  return { text, files: part && [part] };
}

export function aiSdk(line, session) {
  let [isAnswering, onFinish] = [false, undefined];
  const parts = () => chat.messages.flatMap((message) => message.parts);
  const chat = chatWith(line, {
    id: session.id,
    body: { clientTools: [PAGE_TOOL] },
    prepare: idsOnly,
    ended: true,
    sendAutomaticallyWhen() {
      const isDue = isAnswering && !waiting(chat).length && !parts().some(isForBrowser);
      if (isDue) isAnswering = false;
      return isDue;
    },
    onFinish: () => onFinish?.(),
  });

  function turn(start) {
    const hasEnded = () => line.saw(END) || assert.ifError(line.saw(ERROR) ? null : chat.error);
    return line.follow(hasEnded, start, () => reload().then(() => chat.resumeStream()));
  }
  async function reload() {
    chat.messages = (await line.json(`/ai-sdk/chat/${session.id}`)).messages;
  }
  const questions = () => chat.messages.filter(({ role }) => role === "user");
  const regenerate = (index) => turn(() => chat.regenerate({ messageId: questions().at(index).id }));

  return {
    async send(question) {
      const open = chat.lastMessage;
      await turn(() => chat.sendMessage(asking(question)));
      chat.messages = chat.messages.map((each) => (each === open ? { ...each, parts: each.parts.map(closed) } : each));
    },
    edit: (index, question) =>
      turn(() => chat.sendMessage({ ...asking(question), messageId: questions()[index].id })),
    regenerate,
    retry: () => regenerate(-1),
    answer: (approved) =>
      turn(async () => {
        const finished = new Promise((resolve) => (onFinish = resolve));
        isAnswering = true;
        for (const { toolCallId } of parts().filter(isForBrowser)) {
          await chat.addToolOutput({ tool: PAGE_TOOL.name, toolCallId, output: PAGE_OUTPUT });
        }
        for (const { approval } of waiting(chat)) await chat.addToolApprovalResponse({ id: approval.id, approved });
        await finished;
      }),
    reload,
    // A file is drawn from its bytes at first, and from a URL with a token later.
    drawn: () => plain(chat.messages, "url"),
    path: () => parts().flatMap(({ input, text }) => input?.ref ?? marksIn(text ?? "")),
  };
}
