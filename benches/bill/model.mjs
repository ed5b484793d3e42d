// The model's side of the chat, which keeps the bill.
import * as dialects from "../../smoke/support/dialects.mjs";
import { blocksOf } from "../../smoke/support/dialects/common.mjs";
import { startUpstream } from "../../smoke/support/upstream.mjs";
import { priceOf, promptCache } from "./cache.mjs";
import { answer, callsIn, factsIn, question, summary } from "./chat.mjs";

/**
 * @typedef {keyof typeof dialects} Provider
 *
 * @typedef {object} Bill in input tokens, over every request
 * @property {number} paid at the plain price
 * @property {number} input
 * @property {number} read from the cache
 * @property {number} largest
 * @property {number} summaries how many requests were the server's own
 * @property {number} facts how many came with the latest question
 */

/**
 * @param {import("../support/owner.mjs").Owner} owner
 * @param {Provider} provider
 */
export async function startModel(owner, provider) {
  const upstream = await startUpstream({ record: false });
  owner.after(upstream.stop);
  const [dialect, count] = [dialects[provider], promptCache(provider)];
  /** @type {Bill} */
  const bill = { paid: 0, input: 0, read: 0, largest: 0, summaries: 0, facts: 0 };
  const model = { url: upstream.url, rejections: upstream.rejections, bill, turn: 0 };

  /** @param {object} body */
  function charge(body) {
    const tokens = count(body);
    const input = tokens.plain + tokens.read + tokens.written;
    bill.paid += priceOf(tokens);
    bill.input += input;
    bill.read += tokens.read;
    bill.largest = Math.max(bill.largest, input);
    return { ...tokens, input };
  }

  /** @param {import("../../smoke/support/upstream.mjs").ModelRequest} request */
  function replyTo({ messages, body }) {
    const last = messages.at(-1);
    if (last?.blocks.at(-1)?.kind === "result") return { text: answer(model.turn), calls: [] };
    if (!blocksOf(last, "text").at(-1)?.text.endsWith(question(model.turn))) {
      bill.summaries++;
      return { text: summary(body), calls: [] };
    }
    bill.facts = factsIn(body).length;
    const calls = callsIn(model.turn);
    return { text: calls.length ? "" : answer(model.turn), calls };
  }

  upstream.override = (request, response) => {
    const { text, calls } = replyTo(request);
    const usage = { ...charge(request.body), output: Math.ceil((text || JSON.stringify(calls)).length / 4) };
    const reply = { calls, hasText: Boolean(text), stop: calls.length ? "tool_use" : "end_turn", usage };
    response.writeHead(200, { "content-type": dialect.contentType });
    response.write(dialect.open(reply));
    if (text) response.write(dialect.token(text));
    for (const frame of dialect.close(reply)) response.write(frame);
    return response.end();
  };
  return model;
}
