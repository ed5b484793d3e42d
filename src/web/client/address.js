// The open conversation in the URL. A page cannot remove entries from the tab's history, so it marks them: with their
// sign-in, since one from another is emptied when Back or Forward reaches it, and with their place, so that an entry
// which leads nowhere can be passed over in the direction of travel.
import { signIn } from "./sign-in.js";

/** @returns {number} */
const placeOfEntry = () => history.state?.place ?? 0;

let place = placeOfEntry();

/** @param {string | null} id a session, or null for a new chat */
export const addressOf = (id) => (id ? `?session=${encodeURIComponent(id)}` : location.pathname);

export const sessionInAddress = () => new URLSearchParams(location.search).get("session");

/** @param {string | null} id */
export const pushAddress = (id) => history.pushState({ signIn: signIn.id, place: ++place }, "", addressOf(id));

/** Marks the current entry as this sign-in's, and as leading here. @param {string | null} id */
export function claimAddress(id) {
  const spent = !id && isSpent();
  history.replaceState({ signIn: signIn.id, place, spent }, "", addressOf(id));
}

/** The current entry's conversation is gone. */
export const spendAddress = () => history.replaceState({ signIn: signIn.id, place, spent: true }, "", addressOf(null));

/** @returns {boolean} */
export const isSpent = () => history.state?.spent ?? false;

/** After Back or Forward: how to go on past this entry without leaving the page. */
export function arrive() {
  const step = history.state ? Math.sign(placeOfEntry() - place) : 0;
  place = placeOfEntry();
  return () => void (step && place + step >= 0 && history.go(step));
}

export function clearAddress() {
  history.replaceState(null, "", addressOf(null));
  place = 0;
}

/** An entry with no mark is a link that someone opened, and waits for them to sign in. */
export function clearForeignAddress() {
  const owner = history.state?.signIn;
  if (owner && owner !== signIn.id) clearAddress();
}
