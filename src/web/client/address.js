// The open conversation in the URL. A page cannot remove entries from the tab's history, so each is marked with its
// sign-in, and one from another sign-in is emptied when Back or Forward reaches it.
import { signIn } from "./sign-in.js";

/** @param {string | null} id a session, or null for a new chat */
export const addressOf = (id) => (id ? `?session=${encodeURIComponent(id)}` : location.pathname);

export const sessionInAddress = () => new URLSearchParams(location.search).get("session");

/** @param {string | null} id */
export const pushAddress = (id) => history.pushState({ signIn: signIn.id }, "", addressOf(id));

/** Marks the current entry as this sign-in's. @param {string} [address] a new one for it */
export const claimAddress = (address) => history.replaceState({ signIn: signIn.id }, "", address);

export const clearAddress = () => history.replaceState(null, "", addressOf(null));

/** An entry with no mark is a link that someone opened, and waits for them to sign in. */
export function clearForeignAddress() {
  const owner = history.state?.signIn;
  if (owner && owner !== signIn.id) clearAddress();
}
