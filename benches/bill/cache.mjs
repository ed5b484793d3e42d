// A model service's prompt cache and price list. Nothing in the cache expires. A token is four bytes of JSON.
import { createHash } from "node:crypto";

/**
 * @typedef {{plain: number, read: number, written: number}} Tokens
 * @typedef {{text: string, isMarked: boolean}} Block
 */

/** As shares of the price of a plain input token. */
const PRICE = { plain: 1, read: 0.1, written: 1.25 };
/** A prefix of fewer tokens is not cached. */
const SHORTEST = 1024;
/** A cached prefix is found only if it ends within this many blocks before a mark. */
const LOOK_BACK = 20;

/** @param {Tokens} tokens */
export const priceOf = ({ plain, read, written }) => plain * PRICE.plain + read * PRICE.read + written * PRICE.written;

/** @param {object} block */
const withoutMarks = (block) => JSON.stringify(block, (key, value) => (key === "cache_control" ? undefined : value));

/** @type {(content: string | object[] | undefined) => object[]} */
const listOf = (content) => (typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []));

/**
 * A request in the order in which the service reads it. OpenAI's cache needs no marks.
 * @type {(provider: string, body: any) => Block[]}
 */
function blocksOf(provider, body) {
  /** @type {Record<string, any[]>} */
  const { messages, tools = body.toolConfig?.tools ?? [] } = body;
  if (provider === "openai") {
    return [...tools, ...messages].map((part) => ({ text: withoutMarks(part), isMarked: true }));
  }

  const said = messages.flatMap(({ role, content }) => listOf(content).map((part) => ({ role, ...part })));
  /** @type {Block[]} */
  const blocks = [];
  for (const part of [...tools, ...listOf(body.system), ...said]) {
    if (part.cachePoint) blocks[blocks.length - 1].isMarked = true;
    else blocks.push({ text: withoutMarks(part), isMarked: Boolean(part.cache_control) });
  }
  if (body.cache_control) blocks[blocks.length - 1].isMarked = true;
  return blocks;
}

/**
 * Gives a function that counts a request's tokens, and caches what it marks. OpenAI writes at the plain price.
 * @type {(provider: string) => (body: object) => Tokens}
 */
export function promptCache(provider) {
  const known = new Set();
  return (body) => {
    const hash = createHash("sha1");
    let total = 0;
    const prefixes = blocksOf(provider, body).map(({ text, isMarked }) => {
      total += Math.ceil(Buffer.byteLength(text) / 4);
      return { key: hash.update(text).copy().digest("hex"), tokens: total, isMarked };
    });
    /** @param {number} at */
    const isNearMark = (at) => prefixes.slice(at, at + LOOK_BACK).some(({ isMarked }) => isMarked);
    const read = prefixes.findLast(({ key }, at) => known.has(key) && isNearMark(at))?.tokens ?? 0;
    const marks = prefixes.filter(({ isMarked, tokens }) => isMarked && tokens >= SHORTEST);
    for (const { key } of marks) known.add(key);
    const written = provider === "openai" ? 0 : Math.max(0, (marks.at(-1)?.tokens ?? 0) - read);
    return { plain: total - read - written, read, written };
  };
}
