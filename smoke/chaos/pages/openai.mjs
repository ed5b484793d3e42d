// A page on OpenAI's own client and the Responses API. It draws from the stream, and rejoins with `starting_after`.
import { randomUUID } from "node:crypto";
import OpenAI from "openai";
import { dataUrl, PNG } from "../files.mjs";
import { isCall, marksIn } from "../model.mjs";
import { PAGE_OUTPUT, PAGE_TOOL } from "./common.mjs";

const END = /^response\.(completed|incomplete|failed)$/;
const { inputSchema: parameters, ...named } = PAGE_TOOL;
const COMMON = { model: "default", background: true, tools: [{ type: "function", ...named, parameters }] };

/** A response's id names its session and its turn, which the checker reads through the native API. */
function placeOf(responseId) {
  const [, sessionId, turn] = responseId.match(/^resp_(.{20})(.+)$/);
  return { sessionId, turnId: parseInt(turn, 16) };
}

function partOf(file) {
  if (file.mediaType === PNG) return { type: "input_image", image_url: dataUrl(file), detail: "auto" };
  return { type: "input_file", filename: file.name, file_data: dataUrl(file) };
}

function inputOf({ text, file }) {
  return [{ role: "user", content: [{ type: "input_text", text }, ...(file ? [partOf(file)] : [])] }];
}

/** The ids of messages and of the server's calls count abandoned attempts, which a turn's record does not keep. */
function shown({ id, content, ...item }) {
  if (item.type === "message") return { ...item, text: content.map(({ text }) => text).join("") };
  return item.type === "mcp_call" ? item : { id, ...item };
}

/** Text comes from the deltas alone, so one that is lost or repeated shows. An abandoned message ends empty. */
function drawnFrom(events) {
  const [items, texts] = [[], []];
  for (const { type, output_index: index, item, delta } of events) {
    if (type === "response.output_text.delta") texts[index] = (texts[index] ?? "") + delta;
    if (type !== "response.output_item.done" || item.content?.length === 0) continue;
    items[index] = shown({ ...item, content: [{ text: texts[index] }] });
  }
  const { id, status, error } = events.at(-1).response;
  return { id, status, error, items: items.filter(Boolean) };
}

/** A call that waited is shown after its step's others, and again when it runs. This restores the model's order. */
function inCallOrder(marks) {
  const runs = [];
  for (const mark of new Set(marks)) {
    if (isCall(mark) && isCall(runs.at(-1)[0])) runs.at(-1).push(mark);
    else runs.push([mark]);
  }
  return runs.flatMap((run) => run.sort(new Intl.Collator("en", { numeric: true }).compare));
}

export function openAi(line, session) {
  const { responses } = new OpenAI({ baseURL: `${line.url}/v1`, apiKey: "unused", fetch: line.fetch, maxRetries: 0 });
  // This API has no route for a conversation, so an application keeps its questions and the responses' ids.
  session.thread ??= [];
  let drawn = [];

  /** Adds a response to the first `kept` of the thread. */
  async function turn(input, { question, kept = session.thread.length, cancelAfter }) {
    const body = { ...COMMON, input, previous_response_id: session.thread[kept - 1]?.id };
    const [events, cancels, options] = [[], [], { headers: { "idempotency-key": randomUUID() } }];
    let id = session.draw.oneIn(2) ? (await responses.create(body, options)).id : undefined;

    async function read() {
      const stream = id
        ? await responses.retrieve(id, { stream: true, starting_after: events.at(-1)?.sequence_number })
        : await responses.create({ ...body, stream: true }, options);
      try {
        for await (const event of stream) {
          id ??= event.response.id;
          if (events.push(event) !== cancelAfter) continue;
          session.cancelled.push(placeOf(id).turnId);
          cancels.push(responses.cancel(id).catch(line.close));
        }
      } catch (error) {
        // An `error` event ends only this stream.
        if (!(error instanceof OpenAI.APIError)) throw error;
      }
    }
    await line.follow(() => END.test(events.at(-1)?.type), read, read);
    await Promise.all(cancels);

    if (!kept) session.id = placeOf(id).sessionId;
    session.numbered.push({ path: `/v1/responses/${id}?stream=true`, events });
    const isBlocked = events.at(-1).response.incomplete_details?.reason === "content_filter";
    session.thread = [...session.thread.slice(0, kept), { id, question: isBlocked ? undefined : question }];
    drawn = [...drawn.slice(0, kept), drawnFrom(events)];
  }

  const placeOfQuestion = (index) => session.thread.flatMap(({ question }, place) => (question ? [place] : []))[index];
  const edit = (index, question) => turn(inputOf(question), { question, kept: placeOfQuestion(index) });
  const marksOf = ({ items }, place) => [
    ...marksIn(session.thread[place].question?.text ?? ""),
    ...items.flatMap((item) => marksIn(item.arguments ?? item.text)),
  ];

  return {
    canCancel: true,
    fixedQuestions: 1,
    hidesUnaskedCalls: true,
    hasUnnamedImages: true,
    send: (question, cancelAfter) => turn(inputOf(question), { question, cancelAfter }),
    edit,
    regenerate: (index) => edit(index, session.thread[placeOfQuestion(index)].question),
    answer(approve) {
      const input = drawn.at(-1).items.flatMap(({ type, id, call_id }) => {
        if (type === "function_call") return { type: "function_call_output", call_id, output: PAGE_OUTPUT };
        if (type !== "mcp_approval_request") return [];
        return { type: "mcp_approval_response", approval_request_id: id, approve };
      });
      return turn(input, {});
    },
    async reload() {
      const stored = await Promise.all(session.thread.map(({ id }) => responses.retrieve(id)));
      drawn = stored.map(({ id, status, error, output }) => ({ id, status, error, items: output.map(shown) }));
    },
    drawn: () => drawn,
    path: () => inCallOrder(drawn.flatMap(marksOf)),
  };
}
