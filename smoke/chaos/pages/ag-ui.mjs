// A page on AG-UI's own client.
import { HttpAgent } from "@ag-ui/client";
import { addResult, idsOnly, regenerate, resolving, rewind, say } from "../../ag-ui/agent.mjs";
import { PNG } from "../files.mjs";
import { marksIn } from "../model.mjs";
import { PAGE_OUTPUT, PAGE_TOOL, plain } from "./common.mjs";

const END = /"type":"RUN_(FINISHED|ERROR)"/;
/** These errors end only the stream. */
const CUT = /"code":"(shutting_down|store_failed)"/;
const tools = [{ name: PAGE_TOOL.name, description: PAGE_TOOL.description, parameters: PAGE_TOOL.inputSchema }];

function contentOf({ text, file }) {
  if (!file) return text;
  const source = { type: "data", value: file.data, mimeType: file.mediaType };
  return [
    { type: "text", text },
    { type: file.mediaType === PNG ? "image" : "document", source, metadata: { filename: file.name } },
  ];
}

const marksOf = ({ content = "", toolCalls = [] }) =>
  marksIn(JSON.stringify([content, toolCalls.map((call) => call.function.arguments)]));

export function agUi(line, session) {
  const agent = new HttpAgent({ url: `${line.url}/ag-ui`, threadId: session.id, fetch: line.fetch }).use(idsOnly);
  // The client forgets answered interrupts only when a run finishes.
  agent.subscribe({ onRunErrorEvent: () => void (agent.pendingInterrupts = []) });

  function catchUp() {
    agent.pendingInterrupts = [];
    return agent.runAgent({ tools });
  }
  const turn = (start) => line.follow(() => line.saw(END) && !line.saw(CUT), start, catchUp);
  const placeOf = (index) => agent.messages.flatMap(({ role }, place) => (role === "user" ? [place] : [])).at(index);
  const answerAgain = (index) => turn(() => regenerate(agent, placeOf(index), { tools }));

  return {
    send(question) {
      const resume = agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "cancelled" }));
      return turn(() => say(agent, contentOf(question), { tools, resume }));
    },
    edit(index, question) {
      rewind(agent, placeOf(index), { content: contentOf(question) });
      return turn(() => agent.runAgent({ tools }));
    },
    regenerate: answerAgain,
    retry: () => answerAgain(-1),
    answer(approved) {
      const isOpen = ({ id }) => !agent.messages.some(({ toolCallId }) => toolCallId === id);
      for (const call of agent.messages.flatMap(({ toolCalls = [] }) => toolCalls).filter(isOpen)) {
        if (call.function.name === PAGE_TOOL.name) addResult(agent, call.id, PAGE_OUTPUT);
      }
      return turn(() => agent.runAgent({ tools, resume: resolving(agent, { approved }) }));
    },
    reload() {
      agent.setMessages([]);
      return turn(catchUp);
    },
    // A file is drawn from its bytes at first, and from a URL with a token later.
    drawn: () => plain([agent.messages, agent.pendingInterrupts], "source"),
    path: () => agent.messages.flatMap(marksOf),
  };
}
