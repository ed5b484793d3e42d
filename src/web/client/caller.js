// Asks the server who is calling. Nothing of a user's is shown or sent until it has answered.
import { json } from "./api.js";
import { codeOf, statusOf } from "./errors.js";
import { signIn } from "./sign-in.js";
import { Store } from "./store.js";

/** @import { Status } from "../types.js" */

class Service extends Store {
  /** What the server last said of itself and of the caller. @type {Status | undefined} */
  status;
}

export const service = new Service();

/** A proxy's ways to say that a header is too long, which only the credential can make it. @param {unknown} error */
export const isTooLong = (error) => !codeOf(error) && [400, 413, 431, 494].includes(statusOf(error));

/** @returns {Promise<void>} */
export async function loadStatus() {
  const { credential } = signIn;
  /** @type {Status} */
  const status = await json("status").catch((error) => {
    if (credential && credential === signIn.credential && isTooLong(error)) signIn.refuse();
    throw error;
  });
  signIn.catchUp();
  if (signIn.ended || credential !== signIn.credential) return loadStatus();
  signIn.confirm(status.caller);
  service.status = status;
  service.changed();
}

/** The credential is tried on its own first, so that no request of the last user's can go out with it.
 * @param {string} credential @param {boolean} remember */
export async function signInWith(credential, remember) {
  /** @type {Status} */
  const { caller } = await json("status", { credential });
  signIn.accept(credential, caller, remember);
}
