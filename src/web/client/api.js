// Requests to the server. Every path is relative to the page, so BASE_PATH and proxies need no setting here.
import { parseJson, stringifyJson } from "./json.js";
import { signIn } from "./sign-in.js";

/** @import { Json, Tool } from "../types.js" */

/** A refusal by the server or, with status 0, a failure to reach it. */
export class ApiError extends Error {
  /** @param {string} message @param {number} status @param {string} [code] @param {Date} [retryAt] */
  constructor(message, status, code, retryAt) {
    super(message);
    this.status = status;
    this.code = code;
    this.retryAt = retryAt;
  }
}

/** @param {unknown} error */
export const statusOf = (error) => (error instanceof ApiError ? error.status : 0);

/** @param {unknown} error */
export const codeOf = (error) => (error instanceof ApiError ? error.code : undefined);

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * @typedef {object} Options
 * @property {string} [method]
 * @property {Json} [body]
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 * @property {string} [credential] one to try, in place of the sign-in's
 */

/** @param {string} path @param {Options} [options] */
export async function request(path, { method = "GET", body, headers, signal, credential } = {}) {
  // A retry or a queued request can outlive the user who made it.
  signIn.catchUp();
  if (signIn.ended) throw new ApiError("You are signed out.", 401);
  const token = credential ?? signIn.credential;
  const response = await fetch(path, {
    method,
    signal,
    cache: "no-store",
    body: stringifyJson(body),
    headers: {
      ...headers,
      ...(body && { "Content-Type": "application/json" }),
      ...(token && { Authorization: `Bearer ${token}` }),
    },
  }).catch(() => {
    throw new ApiError("The server cannot be reached.", 0);
  });
  if (response.ok) return response;

  if (response.status === 401 && token === signIn.credential) signIn.refuse();
  // A proxy's error page is not JSON.
  const refusal = await response.json().catch(() => undefined);
  const seconds = Number(response.headers.get("Retry-After"));
  const retryAt = seconds > 0 ? new Date(Date.now() + seconds * 1000) : undefined;
  const message = refusal?.error ?? `The server answered ${response.status}.`;
  throw new ApiError(message, response.status, refusal?.code, retryAt);
}

/** @param {string} path @param {Options} [options] @returns {Promise<Json>} */
export const json = async (path, options) => parseJson(await (await request(path, options)).text());

const POST_ATTEMPTS = 5;
/** No answer, or a proxy's or a draining server's: worth another try. */
const PASSING = [0, 502, 503, 504];

/**
 * A write that is repeated until it is answered. Its key makes the server act on it once.
 * @param {string} path @param {Json} body @param {string} key @param {() => void} [onRepeat]
 */
export async function postOnce(path, body, key, onRepeat) {
  for (let failures = 1; ; failures++) {
    try {
      return await json(path, { method: "POST", body, headers: { "Idempotency-Key": key } });
    } catch (error) {
      if (failures === POST_ATTEMPTS || !PASSING.includes(statusOf(error))) throw error;
      onRepeat?.();
      await backOff(failures - 1);
    }
  }
}

/** @param {string} id */
export const sessionPath = (id) => `sessions/${encodeURIComponent(id)}`;

/** Those of a session's agent or, with no session, of the default one.
 * @param {string} [sessionId] @returns {Promise<Tool[]>} */
export const listTools = async (sessionId) =>
  (await json(sessionId ? `mcp/tools?sessionId=${encodeURIComponent(sessionId)}` : "mcp/tools")).tools;

/** Waits longer after each failure, with jitter so that a restarted server is not met by every tab at once. */
export function backOff(/** @type {number} */ failures) {
  const ms = Math.min(300 * 2 ** failures, 4000) * (0.75 + Math.random() / 2);
  return new Promise((resolve) => setTimeout(resolve, ms));
}
