// Server-sent events over fetch. Unlike EventSource, it sends a credential, sees statuses and outlives a proxy's 502.
import { request } from "./api.js";
import { parseJson } from "./json.js";

/** @import { Frame } from "../types.js" */

/** The server sends a comment after 15 s of silence, so a connection that is silent for this long is dead. */
const SILENCE_MS = 40_000;

/**
 * Yields the events after `cursor`, as many at a time as arrived together: first none, to say that the stream is
 * open. A 204 yields nothing at all.
 * @param {string} path @param {number | undefined} cursor @param {AbortSignal} signal
 * @returns {AsyncGenerator<Frame[]>}
 */
export async function* readEvents(path, cursor, signal) {
  const hangUp = new AbortController();
  const watchSilence = () => setTimeout(() => hangUp.abort(), SILENCE_MS);
  let silence = watchSilence();
  try {
    const response = await request(path, {
      headers: cursor === undefined ? {} : { "Last-Event-ID": String(cursor) },
      signal: AbortSignal.any([signal, hangUp.signal]),
    });
    if (response.status === 204 || !response.body) return;
    yield [];

    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      signal.throwIfAborted();
      clearTimeout(silence);
      silence = watchSilence();
      const blocks = (unfinished + chunk.value).split("\n\n");
      unfinished = blocks.pop() ?? "";
      yield blocks.flatMap(parseFrame);
    }
  } finally {
    clearTimeout(silence);
    hangUp.abort();
  }
}

/** The server ends lines with LF and sends one `data` line. Comments and `retry` have none. */
function parseFrame(/** @type {string} */ block) {
  const lines = block.split("\n");
  /** @param {string} name */
  const field = (name) => lines.find((line) => line.startsWith(name))?.slice(name.length).trimStart();
  const data = field("data:");
  return data ? [{ id: Number(field("id:")), event: field("event:") ?? "message", data: parseJson(data) }] : [];
}
