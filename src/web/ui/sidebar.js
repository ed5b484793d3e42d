import { messageOf } from "../client/errors.js";
import { signIn } from "../client/sign-in.js";
import { html, useLayoutEffect, useState } from "../kit.js";
import { useElement } from "./hooks.js";
import { Icon, Logo } from "./icons.js";
import { SessionList } from "./session-list.js";
import { titleOf } from "./session-row.js";
import { NEW_CHAT } from "./shortcuts.js";
import { ThemeButton } from "./theme.js";
import { Confirm, IconButton, Notice } from "./widgets.js";

/** @import { Session, Status } from "../types.js" */
/** @import { ListProps } from "./session-list.js" */

/** @param {ListProps & {status: Status, drawer: boolean, onClose: () => void,
 *   onDeleted: (id: string) => void}} props */
export function Sidebar({ status, drawer, onClose, onDeleted, ...list }) {
  const { sessions, onOpen } = list;
  const [doomed, setDoomed] = useState(/** @type {Session | undefined} */ (undefined));
  const newChat = useElement();
  useLayoutEffect(() => void (drawer && newChat.current.focus()), []);

  /** @param {boolean} confirmed */
  async function finishDeleting(confirmed) {
    setDoomed(undefined);
    if (!confirmed || !doomed || !(await sessions.remove(doomed.id))) return;
    newChat.current?.focus();
    onDeleted(doomed.id);
  }

  return html`
    <aside class="sidebar" aria-label="Sidebar">
      <div class="bar">
        <${Logo} /><span class="brand">Rejoin</span>
        ${drawer && html`<${IconButton} icon="close" label="Close sidebar" onClick=${onClose} />`}
      </div>
      <button ref=${newChat} id="new-chat" type="button" class="button new-chat" aria-keyshortcuts=${NEW_CHAT.aria}
        onClick=${() => onOpen(null)}>
        <${Icon} name="plus" />New chat<kbd aria-hidden="true">${NEW_CHAT.label}</kbd>
      </button>
      <${SessionList} ...${list} onDelete=${setDoomed} />
      ${Boolean(sessions.problem) && html`<${Notice} tone="danger">${messageOf(sessions.problem)}<//>`}
      <div class="account">
        <div title="Rejoin ${status.version}">
          <div>${status.model.id || "No model"}</div>
          <div class="muted">${[status.model.provider, status.caller.userId].filter(Boolean).join(" · ")}</div>
        </div>
        <${ThemeButton} />
        ${signIn.credential && html`<${IconButton} icon="leave" label="Sign out" onClick=${() => signIn.signOut()} />`}
      </div>
      ${doomed && html`
        <${Confirm} title="Delete this conversation?" verb="Delete" onClose=${finishDeleting}>
          “<bdi>${titleOf(doomed)}</bdi>” and all its messages will be removed for good.
        <//>`}
    </aside>`;
}
