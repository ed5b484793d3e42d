// Gathers all that a transcript says about each tool call.
import { withLongNumbers } from "./json.js";
import { isPrompt, resultText } from "./transcript.js";

/** @import { Transcript } from "./transcript.js" */
/** @import { Call, StoredSubmission, Submission } from "../types.js" */

/** @param {StoredSubmission} stored @returns {Submission} */
export const submissionOf = ({ input, outcome, result }) =>
  ({ input, outcome, text: resultText(result), isError: result.status === "error" });

/** The messages, and then the open step's, unless it has just joined them. @param {Transcript} transcript */
export const pathOf = ({ messages, step }) =>
  step && step.message.trackingId !== messages.at(-1)?.trackingId ? [...messages, step.message] : messages;

/** A component tool's props are its input. @param {Call} call @returns {Call} */
function withDigits(call) {
  const { input, longNumbers, drawing } = call;
  if (!longNumbers) return call;
  const exact = drawing && { ...drawing, props: withLongNumbers(drawing.props, longNumbers) };
  return { ...call, input: withLongNumbers(input, longNumbers), drawing: exact };
}

/** The calls of each message that has any, by its `trackingId`. @param {Transcript} transcript */
export function callsOf(transcript) {
  const { turns, step, drawings, interrupts, activity, running } = transcript;
  const records = new Map(turns.flatMap(({ calls = [] }) => calls).map((record) => [record.toolUseId, record]));
  const path = pathOf(transcript);
  /** @type {Map<string, Call[]>} */
  const byMessage = new Map();
  /** @type {Map<string, Call>} */
  const forms = new Map();

  for (const [at, { trackingId, content, metadata }] of path.entries()) {
    const uses = content.flatMap(({ toolUse }) => toolUse ?? []);
    if (!uses.length) continue;
    const results = path[at + 1]?.content.flatMap(({ toolResult }) => toolResult ?? []) ?? step?.results ?? [];
    const calls = uses.map(({ name, toolUseId, input, longNumbers }) => {
      /** @type {Call} */
      const call = { name, toolUseId, input, longNumbers, direct: metadata?.direct };
      const result = results.find((each) => each.toolUseId === toolUseId);
      if (result) {
        const { outcome, durationMs, input: ranWith = input, longNumbers: edited } = records.get(toolUseId) ?? {};
        const ran = { input: ranWith, longNumbers: edited ?? longNumbers };
        return { ...call, ...ran, result, outcome, durationMs, drawing: drawings.get(toolUseId) };
      }
      const interrupt = interrupts.find(({ toolUse }) => toolUse.toolUseId === toolUseId);
      if (interrupt) return { ...call, ...interrupt.toolUse, interrupt };
      return { ...call, running, started: activity.has(toolUseId), ...activity.get(toolUseId) };
    }).map(withDigits);
    byMessage.set(trackingId, calls);

    for (const call of calls) if (call.drawing) forms.set(call.toolUseId, call);
    const form = forms.get(metadata?.form ?? "");
    if (form) form.attempt = calls[0];
  }
  return byMessage;
}

/** The calls after a prompt that ran, or may have. @param {Transcript} transcript @param {string} promptId */
export function callsMadeAfter(transcript, promptId) {
  const [path, calls] = [pathOf(transcript), callsOf(transcript)];
  const after = path.slice(path.findIndex((message) => isPrompt(message) && message.trackingId === promptId) + 1);
  return after
    .flatMap(({ trackingId }) => calls.get(trackingId) ?? [])
    .filter(({ result, outcome }) => result && outcome !== "refused");
}
