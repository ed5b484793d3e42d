// Why a request or an answer failed, in a user's words. The server's own are meant for a programmer.

const NO_ROOM = "The server was too busy. Try again in a moment.";
const NO_STORE = "The server could not reach its storage. Try again in a moment.";
const MOVED_ON = "The conversation had changed in the meantime.";
const TOO_LARGE = "That is more than the server takes at once. Shorten the text, or send fewer or smaller files.";

/** By the code of a refusal or of a failed turn. A code that is not here keeps the server's words.
 * @type {Record<string, string>} */
const WORDS = {
  unauthorized: "Your sign-in had expired.",
  forbidden: "You are not allowed to do that.",
  not_found: "The server does not offer that. Reload the page, in case it has changed.",
  session_not_found: "The conversation no longer exists.",
  agent_not_found: "The agent is no longer available to you.",
  tool_not_found: "That action is no longer available to you.",
  file_not_found: "The file is no longer stored.",
  message_not_found: MOVED_ON,
  form_not_found: MOVED_ON,
  turn_not_found: MOVED_ON,
  invalid_responses: MOVED_ON,
  nothing_to_regenerate: MOVED_ON,
  idempotency_key_reused: MOVED_ON,
  no_open_interrupt: "That had already been decided.",
  already_submitted: "The form had already been submitted.",
  session_busy: "Another answer was in progress.",
  approval_pending: "An action was waiting for approval. Decide on it, and try again.",
  request_timeout: "The connection was too slow.",
  body_too_large: TOO_LARGE,
  rate_limited: "You are asking too quickly. Wait a moment, and try again.",
  too_many_turns: "Too many of your answers were in progress. Let one finish, and try again.",
  queue_full: NO_ROOM,
  overloaded: NO_ROOM,
  shutting_down: "The server was restarting.",
  store_failed: NO_STORE,
  jwks_unavailable: "The server could not check your sign-in. Try again in a moment.",
  damaged_data: "Part of this conversation is damaged, and cannot be read.",
  model_access: "The server was not let in to its model. Whoever runs this service has to put that right.",
  model_throttled: "The model was too busy.",
  model_unavailable: "The model could not be reached.",
  model_refused: "The model turned the request down.",
  context_overflow: "This is too long for the model. Send less, or start a new chat.",
  reply_too_long: "The answer grew too long.",
  invalid_output: "The model's answer did not have the form that was asked for.",
  too_many_crashes: "The server stopped several times while it was answering.",
  internal_error: "Something went wrong in the server.",
};

const DAY_AND_TIME = /** @type {const} */ ({ weekday: "long", hour: "numeric", minute: "2-digit" });

/** @param {string | undefined} code */
export const wordsFor = (code = "") => (Object.hasOwn(WORDS, code) ? WORDS[code] : undefined);

/** @param {Date} [retryAt] */
function overBudget(retryAt) {
  // Retry-After is in whole seconds, so a moment just before the minute means that minute.
  const time = retryAt && new Date(Math.round(retryAt.getTime() / 60_000) * 60_000);
  const when = time ? `from ${time.toLocaleString("en", DAY_AND_TIME)}` : "later";
  return `You have used your allowance for the day. You can ask again ${when}.`;
}

/** No answer at all, or a proxy's in place of the server's. */
export const UNREACHED = [0, 502, 503, 504];

/** For a proxy's refusal, which has no code. @param {number} status */
function wordsForStatus(status) {
  if (UNREACHED.includes(status)) return "The server cannot be reached.";
  return status === 413 ? TOO_LARGE : `The request was turned away, with error ${status}.`;
}

/** Requests are numbered as they are made. Only one that was made after a failure can show that the failure is over. */
export const contact = {
  made: 0,
  /** The latest that the server took. */
  answered: 0,
  /** The latest that had been made when one did not reach it. */
  lost: -1,
  get isLost() {
    return this.lost >= this.answered;
  },
};

/** A refusal by the server or, with status 0, a failure to reach it. `detail` has the server's words. */
export class ApiError extends Error {
  #madeBefore = contact.made;

  /** @param {number} status @param {{code?: string, error?: string}} [refusal] @param {Date} [retryAt] */
  constructor(status, { code, error } = {}, retryAt) {
    const words = code === "budget_exceeded" ? overBudget(retryAt) : wordsFor(code);
    super(words ?? (code && error ? error : wordsForStatus(status)));
    this.status = status;
    this.code = code;
    this.detail = error;
    this.retryAt = retryAt;
    this.unreached = !code && UNREACHED.includes(status);
  }

  /** What it says has ceased to be true. */
  get isOver() {
    if (this.unreached || this.status === 401) return contact.answered > this.#madeBefore;
    return ["rate_limited", "budget_exceeded"].includes(this.code ?? "") && Date.now() > Number(this.retryAt);
  }
}

/** @param {unknown} error */
export const statusOf = (error) => (error instanceof ApiError ? error.status : 0);

/** @param {unknown} error */
export const codeOf = (error) => (error instanceof ApiError ? error.code : undefined);

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
export const isOver = (error) => error instanceof ApiError && error.isOver;
