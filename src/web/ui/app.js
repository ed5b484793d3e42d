import { agents } from "../client/agents.js";
import { backOff } from "../client/api.js";
import { loadStatus, service } from "../client/caller.js";
import { messageOf, statusOf } from "../client/errors.js";
import { signIn } from "../client/sign-in.js";
import { html, useEffect, useRef, useState } from "../kit.js";
import { Chat } from "./chat.js";
import { useEvent, useStore } from "./hooks.js";
import { Icon, Logo } from "./icons.js";
import { SignInForm, SignOutButton } from "./sign-in-form.js";
import { Notice } from "./widgets.js";

/** A pause of this long means that the user has stopped typing. */
const LULL_MS = 2500;

/** Whether the user is in the middle of typing. Only the lull draws the page again: a list or a checkbox fires `input`
 * before `change`, and drawing in between would put its old value back. */
function useTyping() {
  const [, setVersion] = useState(0);
  const lull = useRef(0);
  useEvent(document, "input", ({ target }) => {
    if (!/** @type {Element} */ (target).closest(".app")) return;
    clearTimeout(lull.current);
    lull.current = setTimeout(() => {
      lull.current = 0;
      setVersion((version) => version + 1);
    }, LULL_MS);
  });
  return lull.current !== 0;
}

/** Asks the server who is calling, and shows the chat, the request for a credential, or why it can do neither. */
export function App() {
  useStore(signIn);
  useStore(service);
  const typing = useTyping();
  const [state, setState] = useState(/** @type {{ready?: boolean, error?: unknown}} */ ({}));

  useEffect(() => {
    if (signIn.refused) return;
    const leaving = new AbortController();
    (async () => {
      for (let failures = 0; !leaving.signal.aborted; await backOff(failures++)) {
        try {
          await loadStatus();
          await agents.refresh();
          leaving.signal.throwIfAborted();
          return setState({ ready: true });
        } catch (error) {
          if (leaving.signal.aborted || statusOf(error) === 401) return;
          setState(({ ready }) => ({ ready, error }));
        }
      }
    })();
    return () => leaving.abort();
  }, [signIn.credential, signIn.refused]);

  // The chat stays until a pause, so that the end of a sentence is neither lost nor typed into the token's field.
  if (signIn.refused && !typing) return html`<${SignInForm} interrupts=${state.ready} />`;
  if (state.ready) return html`<${Chat} status=${service.status} />`;
  return html`
    <main class="gate">
      <${Logo} />
      ${state.error
        ? html`<${Notice} tone="danger" label="Trying to connect">${messageOf(state.error)}<//><${SignOutButton} />`
        : html`<span role="status" aria-label="Loading"><${Icon} name="spinner" /></span>`}
    </main>`;
}
