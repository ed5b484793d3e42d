// client/ talks to the server and holds the state, ui/ draws it, and components/ draws what tools ask for.
import { clearAddress, clearForeignAddress } from "./client/address.js";
import { fileShelf } from "./client/file-shelf.js";
import { signIn } from "./client/sign-in.js";
import { html } from "./kit.js";
import { App } from "./ui/app.js";
import { restoreTheme } from "./ui/theme.js";
import { render } from "./vendor/preact.js";

const root = /** @type {HTMLElement} */ (document.getElementById("root"));

/** The next user gets a new page, since an operator's component may keep anything in its module. This one is emptied
 * first: the new one may be slow to come, and a hidden tab draws no frames. */
function startOver() {
  render(null, root);
  clearAddress();
  location.replace(location.pathname);
}

// A sign-in can be found to have ended in the middle of drawing, which must finish first.
signIn.watch(() => (signIn.ended ? queueMicrotask(startOver) : clearForeignAddress()));
addEventListener("popstate", clearForeignAddress);
// A page that was frozen, or in the back-forward cache, may have missed a storage event.
for (const type of ["storage", "pageshow", "visibilitychange"]) addEventListener(type, () => signIn.catchUp());
signIn.catchUp();
void fileShelf.sweep();

restoreTheme();
render(html`<${App} />`, root);
