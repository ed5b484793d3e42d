// Requests to the server. Every path is relative to the page, so BASE_PATH and proxies need no setting here.
import { ApiError, contact, statusOf, UNREACHED } from "./errors.js";
import { parseJson, stringifyJson } from "./json.js";
import { signIn } from "./sign-in.js";

export { codeOf, messageOf, statusOf } from "./errors.js";

/** @import { Json, Tool } from "../types.js" */

/** A request that takes longer counts as lost. It is twice the longest that the server queues one. */
export const PATIENCE_MS = 60_000;

/**
 * @typedef {object} Options
 * @property {string} [method]
 * @property {Json} [body]
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 * @property {string} [credential] one to try, in place of the sign-in's
 * @property {(path: string, init: RequestInit) => Promise<Response>} [transport] in place of `fetch`
 */

/** @param {string} path @param {Options} [options] */
export async function request(path, { method = "GET", body, headers, signal, credential, transport = fetch } = {}) {
  // A retry or a queued request can outlive the user who made it.
  signIn.catchUp();
  if (signIn.ended) throw new ApiError(401, { code: "unauthorized" });
  const token = credential ?? signIn.credential;
  const number = ++contact.made;
  const response = await transport(path, {
    method,
    signal,
    cache: "no-store",
    body: stringifyJson(body),
    headers: {
      ...headers,
      ...(body && { "Content-Type": "application/json" }),
      ...(token && { Authorization: `Bearer ${token}` }),
    },
  }).catch(() => undefined);
  const status = response?.status ?? 0;
  if (!UNREACHED.includes(status) && status !== 401) contact.answered = Math.max(contact.answered, number);
  else if (status !== 401 && signal?.reason?.name !== "AbortError") contact.lost = contact.made;
  if (!response) throw new ApiError(0);
  if (response.ok) return response;

  if (status === 401 && token === signIn.credential) signIn.refuse();
  // A proxy's error page is not JSON.
  const refusal = await response.json().catch(() => undefined);
  const seconds = Number(response.headers.get("Retry-After"));
  throw new ApiError(status, refusal ?? {}, seconds > 0 ? new Date(Date.now() + seconds * 1000) : undefined);
}

/** Without a `signal`, it gives up in the end. @param {string} path @param {Options} [options]
 * @returns {Promise<Json>} */
export async function json(path, options) {
  const response = await request(path, { signal: AbortSignal.timeout(PATIENCE_MS), ...options });
  const text = await response.text().catch(() => Promise.reject(new ApiError(0)));
  return text ? parseJson(text) : undefined;
}

const POST_ATTEMPTS = 5;

/**
 * A write that is repeated until it is answered or its `signal` ends it. Its key makes the server act on it once.
 * @param {string} path @param {Json} body @param {string} key
 * @param {Pick<Options, "signal" | "transport"> & {onRepeat?: () => void}} [options]
 */
export async function postOnce(path, body, key, { signal, transport, onRepeat } = {}) {
  for (let failures = 1; ; failures++) {
    try {
      return await json(path, { method: "POST", body, headers: { "Idempotency-Key": key }, signal, transport });
    } catch (error) {
      if (failures === POST_ATTEMPTS || signal?.aborted || !UNREACHED.includes(statusOf(error))) throw error;
      onRepeat?.();
      await backOff(failures - 1, signal);
    }
  }
}

/** @param {string} id */
export const sessionPath = (id) => `sessions/${encodeURIComponent(id)}`;

/** Those of a session's agent or, with no session, of the default one.
 * @param {string} [sessionId] @returns {Promise<Tool[]>} */
export const listTools = async (sessionId) =>
  (await json(sessionId ? `mcp/tools?sessionId=${encodeURIComponent(sessionId)}` : "mcp/tools")).tools;

/** Waits longer after each failure, with jitter so that a restarted server is not met by every tab at once.
 * @param {number} failures @param {AbortSignal} [signal] ends the wait */
export function backOff(failures, signal) {
  const ms = Math.min(300 * 2 ** failures, 4000) * (0.75 + Math.random() / 2);
  return new Promise((resolve) => {
    setTimeout(resolve, ms);
    signal?.addEventListener("abort", resolve);
  });
}
