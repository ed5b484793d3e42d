// Asks the server who is calling. Nothing of a user's is shown or sent until it has answered.
import { json } from "./api.js";
import { signIn } from "./sign-in.js";

/** @import { Status } from "../types.js" */

/** @param {AbortSignal} signal @returns {Promise<Status>} */
export async function loadStatus(signal) {
  const { credential } = signIn;
  /** @type {Status} */
  const status = await json("status", { signal });
  signIn.catchUp();
  if (signIn.ended || credential !== signIn.credential) return loadStatus(signal);
  signIn.confirm(status.caller);
  return status;
}

/** The credential is tried on its own first, so that no request of the last user's can go out with it.
 * @param {string} credential @param {boolean} remember */
export async function signInWith(credential, remember) {
  /** @type {Status} */
  const { caller } = await json("status", { credential });
  signIn.accept(credential, caller, remember);
}
