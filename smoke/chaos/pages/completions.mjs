// A page on OpenAI's own client and Chat Completions. It keeps the history, and repeats a cut request under its key.
import { randomUUID } from "node:crypto";
import OpenAI from "openai";
import { dataUrl, PNG } from "../files.mjs";
import { marksIn } from "../model.mjs";
import { PAGE_OUTPUT, PAGE_TOOL } from "./common.mjs";

const { inputSchema: parameters, ...named } = PAGE_TOOL;
const COMMON = { model: "default", tools: [{ type: "function", function: { ...named, parameters } }] };
const ENDINGS = { stop: "endTurn", tool_calls: "interrupt", content_filter: "guardrailIntervened" };
/** The first two end only the stream. The others come of waiting behind the turn of a completion that failed. */
const TO_REPEAT = ["shutting_down", "store_failed", "session_busy", "approval_pending"];
/** A completion that is not streamed has no frames to count before a hang-up. */
const MS_FOR_A_FRAME = 15;

function partOf(file) {
  if (file.mediaType === PNG) return { type: "image_url", image_url: { url: dataUrl(file) } };
  return { type: "file", file: { filename: file.name, file_data: dataUrl(file) } };
}

const asking = ({ text, file }) => ({ role: "user", content: file ? [{ type: "text", text }, partOf(file)] : text });
const marksOf = ({ content, tool_calls: calls = [] }) =>
  marksIn([content?.[0]?.text ?? content, ...calls.map((call) => call.function.arguments)].join(" "));

export function completions(line, session) {
  const client = new OpenAI({ baseURL: `${line.url}/v1`, apiKey: "unused", fetch: line.fetch, maxRetries: 0 });
  let [messages, latest] = [[], undefined];
  /** Blocked messages stay in the history, as in any chat application. The server has to leave them out. */
  const blocked = new Set();
  const unblocked = () => messages.filter((message) => !blocked.has(message));
  const path = () => unblocked().flatMap(marksOf);

  /** Gives what one try received. It has an `ending` unless it was cut. */
  async function receive(body, options) {
    const got = { text: "", calls: [] };
    try {
      const answer = await client.chat.completions.create(body, options);
      for await (const { id, choices } of body.stream ? answer : [answer]) {
        const { content, tool_calls: calls = [] } = choices[0].delta ?? choices[0].message;
        Object.assign(got, { id, text: got.text + (content ?? ""), calls: [...got.calls, ...calls] });
        got.ending = ENDINGS[choices[0].finish_reason] ?? choices[0].finish_reason;
      }
    } catch (error) {
      if (!(error instanceof OpenAI.APIError && error.code)) throw error;
      if (!TO_REPEAT.includes(error.code)) Object.assign(got, { ending: "error", code: error.code });
    }
    return got;
  }

  async function complete() {
    // The model sees this mark, so the checker knows which request each of its calls was for.
    const [request, tries] = [`request-${randomUUID()}`, []];
    const stream = session.streams ?? session.draw.oneIn(2);
    const body = { ...COMMON, stream, messages: [{ role: "system", content: request }, ...messages] };
    const options = { headers: { "idempotency-key": request } };
    if (!stream && line.hangUpAfter) {
      const impatient = client.withOptions({ fetch, timeout: line.hangUpAfter * MS_FOR_A_FRAME });
      // However this try ends, the next one has to give the whole answer.
      await impatient.chat.completions.create(body, options).catch((error) => {
        if (error instanceof OpenAI.APIConnectionTimeoutError) line.hangUps++;
      });
    }
    const read = async () => tries.push(await receive(body, options));
    await line.follow(() => tries.at(-1).ending, read, read);

    const { ending, text, calls } = tries.at(-1);
    latest = { ...tries.at(-1), request, stream, posted: path(), tries };
    if (ending === "error") return;
    messages.push({ role: "assistant", content: text, tool_calls: calls.length ? calls : undefined });
    if (ending === "guardrailIntervened") messages.slice(-2).forEach((message) => blocked.add(message));
  }

  /** This API takes no history with an open call, so the page runs its tool also before a new message. */
  function goOn(...more) {
    const calls = messages.at(-1)?.tool_calls ?? [];
    messages.push(...calls.map(({ id }) => ({ role: "tool", tool_call_id: id, content: PAGE_OUTPUT })), ...more);
    return complete();
  }
  function replace(index, message) {
    const old = unblocked().filter(({ role }) => role === "user")[index];
    messages = [...messages.slice(0, messages.indexOf(old)), message ?? old];
    return complete();
  }

  return {
    hasUnnamedImages: true,
    send: (question) => goOn(asking(question)),
    edit: (index, question) => replace(index, asking(question)),
    regenerate: (index) => replace(index),
    retry: complete,
    answer: () => goOn(),
    completion: () => latest,
    path,
  };
}
