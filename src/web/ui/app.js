import { agents } from "../client/agents.js";
import { backOff, messageOf, statusOf } from "../client/api.js";
import { loadStatus } from "../client/caller.js";
import { signIn } from "../client/sign-in.js";
import { html, useEffect, useState } from "../kit.js";
import { Chat } from "./chat.js";
import { useStore } from "./hooks.js";
import { Icon, Logo } from "./icons.js";
import { SignInForm } from "./sign-in-form.js";
import { Notice } from "./widgets.js";

/** @import { Status } from "../types.js" */

/** Asks the server who is calling, and shows the chat, the request for a credential, or why it can do neither. */
export function App() {
  useStore(signIn);
  const [state, setState] = useState(/** @type {{status?: Status, error?: unknown}} */ ({}));

  useEffect(() => {
    setState({});
    if (signIn.refused) return;
    const leaving = new AbortController();
    (async () => {
      for (let failures = 0; !leaving.signal.aborted; await backOff(failures++)) {
        try {
          const status = await loadStatus(leaving.signal);
          await agents.refresh();
          leaving.signal.throwIfAborted();
          return setState({ status });
        } catch (error) {
          if (leaving.signal.aborted || statusOf(error) === 401) return;
          setState({ error });
        }
      }
    })();
    return () => leaving.abort();
  }, [signIn.credential, signIn.refused]);

  if (signIn.refused) return html`<${SignInForm} />`;
  if (state.status) return html`<${Chat} status=${state.status} />`;
  return html`
    <main class="gate">
      <${Logo} />
      ${state.error
        ? html`<${Notice} tone="danger" label="Trying to connect">${messageOf(state.error)}<//>`
        : html`<span role="status" aria-label="Loading"><${Icon} name="spinner" /></span>`}
    </main>`;
}
