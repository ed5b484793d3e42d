// A model whose every reply and call has a mark of its own, so that the marks in a request tell which path it was sent.
import { anthropic, bedrock } from "../support/dialects.mjs";
import { sleep } from "../support/harness.mjs";
import { startUpstream, tokens } from "../support/upstream.mjs";
import { base64, TEXT } from "./files.mjs";

export const BLOCKED_TERM = "swordfish";
/** These wait for the user: the first for an approval, and the second for the page's result. */
export const PAUSING_TOOLS = ["pay", "read_page"];

const GAP_MS = 15;
const FAULTY_AFTER_DELTAS = 2;
/** What the server counts for an image or a small PDF: 1,600 tokens. */
const FILE_WEIGHT = 6400;

export const marksIn = (text) => text.match(/\b(?:question|answer|call)-\d+/g) ?? [];
export const isQuestion = (mark) => mark.startsWith("question");
export const isAnswer = (mark) => mark.startsWith("answer");
export const isCall = (mark) => mark.startsWith("call");

/** The file in a block of Anthropic's or of Bedrock's, if it has one. A text file comes as text. */
function filesIn({ text, source, image, document }) {
  if (source) return { mediaType: source.media_type, data: source.data };
  if (image) return { mediaType: `image/${image.format}`, data: image.source.bytes };
  if (document) return { mediaType: `application/${document.format}`, data: document.source.bytes };
  return (text?.match(/content-\d+/g) ?? []).map((content) => ({ mediaType: TEXT, data: base64(content) }));
}

function read({ messages, system, headers, body }) {
  const blocks = messages.flatMap((message) => message.blocks).filter(({ kind }) => kind !== "result");
  const texts = blocks.map(({ text, input }) => text ?? input?.ref ?? "");
  const summary = texts[0].startsWith("(A summary") ? texts.shift() : "";
  const [path, files, json] = [texts.flatMap(marksIn), blocks.flatMap(filesIn), JSON.stringify(body)];
  return {
    // A node tries a model that was down with a request of one line.
    kind: system.startsWith("You keep notes") ? "summary" : path.length ? "turn" : "trial",
    node: (headers["x-api-key"] ?? headers.authorization).match(/node-\d+/)[0],
    request: system.match(/request-[\w-]+/)?.[0],
    summarised: marksIn(summary),
    path,
    files,
    bytes: json.length + FILE_WEIGHT * files.filter(({ mediaType }) => mediaType !== TEXT).length,
    hasBlockedTerm: json.includes(BLOCKED_TERM),
  };
}

/**
 * `plans` says by a question's mark how to answer it: `{steps: [{tools, tokens, stumbles}], downAt}`. The first attempt
 * at a step that `stumbles` fails, and so does every attempt at the step `downAt`.
 * `replies` has what it was asked and what it said. `sent` is set on those that it sent to their end, and `reported`
 * lists each count of tokens that it sent: Anthropic's API gives a first one as the reply opens.
 */
export async function startModel(t) {
  const upstream = await startUpstream({ record: false });
  t.after(upstream.stop);
  const [plans, replies] = [new Map(), []];
  let callCount = 0;

  function compose({ kind, path, mark, question }) {
    if (kind === "trial") return { deltas: ["Here."], calls: [] };
    // The notes lose nothing, so a request with a summary still shows its whole path.
    if (kind === "summary") return { deltas: [path.join(" ")], calls: [] };
    const { steps, downAt } = plans.get(question);
    const index = Math.min(path.slice(path.lastIndexOf(question)).filter(isAnswer).length, steps.length - 1);
    const { tools = [], stumbles, tokens: length } = steps[index];
    steps[index].stumbles = false;
    const calls = tools.map(({ name, ms }) => {
      const serial = callCount++;
      return { id: `use_${serial}`, name, input: { ref: `call-${serial}`, ms } };
    });
    return { deltas: [`${mark} `, ...tokens(length)], calls, fails: stumbles || index === downAt };
  }

  async function answer(request, response) {
    const dialect = bedrock.path.test(request.url) ? bedrock : anthropic;
    const reply = { ...read(request), mark: `answer-${replies.length}`, at: Date.now() };
    reply.question = reply.path.findLast(isQuestion);
    const { deltas, calls, fails } = compose(reply);
    replies.push(Object.assign(reply, { text: deltas.join(""), calls, reported: [] }));
    if (fails && replies.length % 2) return response.writeHead(500).end();

    const usage = { input: 11, output: deltas.length };
    const shape = { calls, hasText: true, stop: calls.length ? "tool_use" : "end_turn", usage };
    let isClosed = false;
    response.on("close", () => (isClosed = true));
    response.writeHead(200, { "content-type": dialect.contentType }).write(dialect.open(shape));
    if (dialect === anthropic) reply.reported.push({ ...usage, output: 1 });
    for (const delta of fails ? deltas.slice(0, FAULTY_AFTER_DELTAS) : deltas) {
      response.write(dialect.token(delta));
      await sleep(GAP_MS);
      if (isClosed) return;
    }
    if (fails) return response.end(dialect.fail());
    for (const frame of dialect.close(shape)) response.write(frame);
    response.end();
    reply.reported.push(usage);
    reply.sent = { at: Date.now() };
  }

  upstream.override = answer;
  return { url: upstream.url, rejections: upstream.rejections, plans, replies };
}
