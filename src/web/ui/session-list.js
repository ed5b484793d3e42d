// The sidebar's list: the caller's conversations by period, or those that a search has found.
import { messageOf } from "../client/errors.js";
import { anyKept } from "../client/kept.js";
import { Outbox } from "../client/outbox.js";
import { html, useLayoutEffect, useState } from "../kit.js";
import { useElement, useKept, useSelected } from "./hooks.js";
import { Icon } from "./icons.js";
import { SessionLink, SessionRow } from "./session-row.js";
import { SEARCH } from "./shortcuts.js";
import { isComposing, Notice } from "./widgets.js";

/** @import { Search } from "../client/search.js" */
/** @import { Sessions } from "../client/sessions.js" */
/** @import { Session } from "../types.js" */
/** `current` is the open conversation, if the server has it. @typedef {{sessions: Sessions, currentId: string,
 *   current?: Session, onOpen: (id: string | null) => void}} ListProps */

const DAY_MS = 86_400_000;

/** @param {Session} session */
function periodOf({ updatedAt }) {
  const days = Math.ceil((new Date().setHours(0, 0, 0, 0) - Date.parse(updatedAt)) / DAY_MS);
  return days <= 0 ? "Today" : days === 1 ? "Yesterday" : days <= 7 ? "Past week" : "Earlier";
}

/** @param {ListProps & {onDelete: (session: Session) => void}} props */
export function SessionList({ sessions, currentId, current, onOpen, onDelete }) {
  const nav = useElement();
  const search = useKept(sessions.search);
  useSelected(anyKept, () => Outbox.stuck().map(({ sessionId }) => sessionId).join());
  const stuck = Outbox.stuck();

  const source = search.isActive ? search : sessions;
  /** @param {string} sessionId */
  const isListed = (sessionId) => source.rows.some(({ id }) => id === sessionId);
  const isBrowsing = !search.isActive && sessions.loaded;
  const isTooOld = isBrowsing && current && sessions.cursor && !isListed(currentId);
  const rows = isTooOld ? [...source.rows, current] : source.rows;
  const unsent = isBrowsing ? stuck.filter(({ sessionId }) => !isListed(sessionId) && sessionId !== current?.id) : [];

  /** @param {number} at */
  const focusLink = (at) => nav.current?.querySelectorAll("a")[at]?.focus();

  const [added, setAdded] = useState(/** @type {{first: number} | undefined} */ (undefined));
  useLayoutEffect(() => added && focusLink(added.first), [added]);

  async function loadMore() {
    const first = unsent.length + source.rows.length;
    await source.loadMore();
    setAdded({ first });
  }

  return html`
    <${SearchBox} search=${search} onOpen=${onOpen} onDown=${() => focusLink(0)} />
    <nav ref=${nav} aria-label="Conversations">
      <p role="status" class=${search.searching && rows.length ? "unseen" : "muted"}>${summaryOf(search)}</p>
      ${unsent.length > 0 && html`
        <h2>Unsent</h2>
        <ul>
          ${unsent.map(({ sessionId, letters: [{ text, files }] }) => html`
            <li key=${sessionId} class=${sessionId === currentId ? "current" : ""}>
              <${SessionLink} sessionId=${sessionId} title=${text.slice(0, 200) || files[0].name}
                current=${sessionId === currentId} onOpen=${onOpen} />
              <span class="dot stuck" />
            </li>`)}
        </ul>`}
      ${[...new Set(rows.map(periodOf))].map((period) => html`
        <h2>${period}</h2>
        <ul>
          ${rows.filter((session) => periodOf(session) === period).map((session) => html`
            <${SessionRow} key=${session.id} session=${session} sessions=${sessions} current=${session.id === currentId}
              stuck=${stuck.some(({ sessionId }) => sessionId === session.id)}
              onOpen=${onOpen} onDelete=${() => onDelete(session)} />`)}
        </ul>`)}
      ${isBrowsing && !rows.length && !unsent.length && html`<p class="muted">Your conversations will appear here.</p>`}
      ${source.cursor && html`<button type="button" class="button quiet" onClick=${loadMore}>Load more</button>`}
    </nav>
    ${Boolean(search.problem) && html`<${Notice} tone="danger">${messageOf(search.problem)}<//>`}`;
}

/** @param {Search} search */
function summaryOf({ isActive, searching, problem, rows, cursor }) {
  if (!isActive || problem) return "";
  if (searching) return "Searching…";
  return rows.length ? `${rows.length} found${cursor && " so far"}` : "No conversation has these words.";
}

/** @param {{search: Search, onOpen: (id: string) => void, onDown: () => void}} props */
function SearchBox({ search, onOpen, onDown }) {
  /** @param {KeyboardEvent} event */
  async function onKeyDown(event) {
    const { key } = event;
    const { text } = search;
    if (isComposing(event) || !(key === "ArrowDown" || (text && (key === "Enter" || key === "Escape")))) return;
    event.preventDefault();
    if (key === "ArrowDown") return onDown();
    if (key === "Escape") return search.find("");
    await search.until(() => !search.searching);
    // A phone's Search key is pressed to see the list.
    if (matchMedia("(pointer: coarse)").matches) onDown();
    else if (search.text === text && search.rows.length) onOpen(search.rows[0].id);
  }

  return html`
    <div class="search" role="search">
      <${Icon} name="search" />
      <input id="search" type="search" aria-label="Search conversations" placeholder="Search" dir="auto"
        maxlength="1000" autocomplete="off" aria-keyshortcuts=${SEARCH.aria} value=${search.text} onKeyDown=${onKeyDown}
        onInput=${(/** @type {{target: HTMLInputElement}} */ { target }) => search.find(target.value)} />
      ${!search.text && html`<kbd aria-hidden="true">${SEARCH.label}</kbd>`}
    </div>`;
}
