import { messageOf, statusOf } from "../client/errors.js";
import { isTooLong, signInWith } from "../client/caller.js";
import { signIn } from "../client/sign-in.js";
import { html, useEffect, useState } from "../kit.js";
import { useElement } from "./hooks.js";
import { Logo } from "./icons.js";
import { Notice } from "./widgets.js";

const REFUSED = "That credential was refused. It may have expired.";

/** @param {unknown} error */
function describe(error) {
  if (isTooLong(error)) return "That credential is too long for this server. Check what you pasted.";
  return statusOf(error) === 401 ? REFUSED : messageOf(error);
}

export const SignOutButton = () => signIn.credential && html`
  <button type="button" class="button" onClick=${() => signIn.signOut()}>Sign out</button>`;

/** If it takes the chat's place, the field does not take the focus: the next keys were meant for a message.
 * @param {{interrupts?: boolean}} props */
export function SignInForm({ interrupts }) {
  const [problem, setProblem] = useState(signIn.credential ? REFUSED : "");
  const [field, heading] = [useElement(), useElement()];
  useEffect(() => (interrupts ? heading : field).current.focus(), []);

  /** @param {SubmitEvent & {currentTarget: HTMLFormElement}} event */
  function onSubmit(event) {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    const credential = String(form.get("credential")).trim().replace(/^Bearer\s+/i, "");
    setProblem("");
    signInWith(credential, form.has("remember")).catch((error) => setProblem(describe(error)));
  }

  return html`
    <main class="gate">
      <form onSubmit=${onSubmit}>
        <${Logo} />
        <h1 ref=${heading} tabindex="-1">Sign in to Rejoin</h1>
        <p class="muted">This server answers only callers with a credential.</p>
        <div class="field">
          <label for="credential">API key or token</label>
          <input ref=${field} id="credential" name="credential" type="password" required autocomplete="off"
            pattern="[ -~]+" title="A credential has only ASCII characters." />
        </div>
        <label class="check"><input type="checkbox" name="remember" />Remember on this device</label>
        ${problem && html`<${Notice} tone="danger">${problem}<//>`}
        <button class="button primary">Sign in</button>
        <${SignOutButton} />
      </form>
    </main>`;
}
