// Who is signed in. A browser has one sign-in at a time, with a random id, and all that a tab keeps belongs to that
// id. A tab that slept through a sign-out therefore needs no message: it finds another id on the device.
import { checksum, randomId } from "./ids.js";
import { inTab, onDevice } from "./storage.js";
import { Store } from "./store.js";

/** @import { Caller } from "../types.js" */
/** What the device holds. `user` is a checksum, and `credential` is there only if it is to be remembered.
 * @typedef {{id?: string, user?: number, credential?: string}} Shared */

/** The server does not say who holds an API key, so each key counts as a user.
 * @param {string} id @param {string} credential @param {Caller} caller */
const userOf = (id, credential, { userId }) => checksum(userId ? `${id} user ${userId}` : `${id} key ${credential}`);

/** @returns {Shared} */
const readShared = () => onDevice.read("sign-in", {});

const stored = () => `${onDevice.get("sign-in")}\n${inTab.get("credential")}`;

/** Empties the tab's storage unless it already belongs to this sign-in. @param {string} id */
function claimTab(id) {
  if (inTab.get("sign-in") === id) return;
  inTab.clear();
  inTab.set("sign-in", id);
}

class SignIn extends Store {
  /** Empty while nobody is signed in, and on a server that asks for no credential. */
  id = "";
  credential = "";
  /** The server has answered 401 since the credential was set. The sign-in lasts, for its user to renew. */
  refused = false;
  /** The user whom this page served has gone. It must show and send nothing more. */
  ended = false;

  /** @type {Shared} */
  #shared = {};
  /** Storage as last seen. Only a change counts, so that a sign-in lasts in a browser that stores nothing.
   * @type {string | undefined} */
  #seen;
  /** This page has been let in, so it may hold something of a user's. */
  #used = false;

  /** The credential is remembered, or there is none. */
  get outlastsTab() {
    return !this.credential || Boolean(this.#shared.credential);
  }

  /** Takes up what other tabs, and other pages of this tab, have done. */
  catchUp() {
    const now = stored();
    if (this.ended || now === this.#seen) return;
    const shared = readShared();
    const id = shared.id ?? "";
    claimTab(id);
    if (id !== this.id && (this.id || this.#used)) return this.#end();
    // A remembered credential is always the newer one: signing in without remembering removes it.
    if (shared.credential) inTab.set("credential", "");
    const credential = shared.credential || inTab.get("credential");
    if (credential !== this.credential) this.refused = false;
    this.#adopt(shared, credential);
  }

  /** Takes a credential that the server has accepted. Another user's ends the sign-in that there was.
   * @param {string} credential @param {Caller} caller @param {boolean} remember */
  accept(credential, caller, remember) {
    this.catchUp();
    if (this.ended) return;
    const renewed = this.#isOf(credential, caller);
    const id = renewed ? this.id : randomId();
    const shared = { id, user: userOf(id, credential, caller), ...(remember && { credential }) };
    onDevice.set("sign-in", JSON.stringify(shared));
    if (!renewed) onDevice.clear("theme", "sign-in");
    claimTab(id);
    inTab.set("credential", remember ? "" : credential);
    if (!renewed && this.#used) return this.#end();
    this.refused = false;
    this.#adopt(shared, credential);
  }

  /** Notes whom the server takes this page for. Behind a gateway, that can change while the credential does not.
   * @param {Caller} caller */
  confirm(caller) {
    const { credential } = this;
    if (!credential && !caller.userId) {
      if (this.id) this.signOut();
    } else if (!this.#isOf(credential, caller)) this.accept(credential, caller, Boolean(this.#shared.credential));
    this.#used = true;
  }

  refuse() {
    this.refused = true;
    this.changed();
  }

  signOut() {
    onDevice.clear("theme");
    inTab.clear();
    this.#end();
  }

  /** @param {string} credential @param {Caller} caller */
  #isOf(credential, caller) {
    return this.#shared.user === userOf(this.id, credential, caller);
  }

  /** @param {Shared} shared @param {string} credential */
  #adopt(shared, credential) {
    this.id = shared.id ?? "";
    this.credential = credential;
    this.#shared = shared;
    this.#seen = stored();
    this.changed();
  }

  #end() {
    this.ended = true;
    this.credential = "";
    this.changed();
  }
}

export const signIn = new SignIn();
