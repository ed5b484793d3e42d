import { EVENTS_KEPT } from "../client/feed.js";
import { stringifyJson } from "../client/json.js";
import { html, useEffect, useLayoutEffect, useMemo, useState } from "../kit.js";
import { Data } from "./code.js";
import { useElement, useFollowEnd } from "./hooks.js";
import { CopyButton, Fold, IconButton } from "./widgets.js";

/** @import { Feed } from "../client/feed.js" */
/** @import { Frame } from "../types.js" */

/** The session's stream never ends, and says nothing if its events have expired. */
const RECALL_MS = 10_000;

/** @param {Frame} frame */
const asSent = ({ id, event, data }) => `id: ${id}\nevent: ${event}\ndata: ${stringifyJson(data)}\n\n`;

/** @param {Frame} frame */
function gistOf({ data }) {
  const delta = data.event?.delta;
  if (delta) return JSON.stringify(delta.text ?? delta.input);
  return data.event?.type ?? data.toolUse?.name ?? data.message?.role ?? data.stopReason ?? data.component ?? data.code;
}

/** @param {{frame: Frame}} props */
const EventRow = ({ frame }) => useMemo(() => {
  const summary = html`
    <span class="event-id muted">${frame.id}</span> <span class="event-name">${frame.event}</span>
    <span class="event-gist muted">${gistOf(frame)}</span>`;
  return html`<li><${Fold} class="event" summary=${summary}><${Data} label="Data" value=${frame.data} /><//></li>`;
}, [frame]);

/** @param {{feed: Feed, onClose: () => void}} props */
export function Inspector({ feed, onClose }) {
  const [filter, setFilter] = useState("");
  const { scroller, onScroll, stay } = useFollowEnd();
  const panel = useElement();
  useLayoutEffect(() => panel.current.focus(), []);
  useEffect(() => {
    const leaving = new AbortController();
    // Expired events cannot be had, and the list then starts later.
    feed.recallEvents(AbortSignal.any([leaving.signal, AbortSignal.timeout(RECALL_MS)])).catch(() => {});
    return () => leaving.abort();
  }, [feed, feed.jumps]);

  /** @param {{currentTarget: HTMLInputElement}} event */
  const onInput = ({ currentTarget }) => setFilter(currentTarget.value);
  const frames = feed.events.filter(({ event }) => event.toLowerCase().includes(filter.trim().toLowerCase()));
  return html`
    <aside ref=${panel} class="inspector" aria-label="Events" tabindex="-1">
      <div class="bar">
        <h2>Events</h2>
        <${CopyButton} label="Copy events" text=${frames.map(asSent).join("")} />
        <${IconButton} icon="close" label="Close events" onClick=${onClose} />
      </div>
      <input type="search" aria-label="Filter by name" placeholder="Filter by name" onInput=${onInput} />
      <div class="scroller" ref=${scroller} onScroll=${onScroll} onClick=${stay}>
        <ol>${frames.map((frame) => html`<${EventRow} key=${frame.id} frame=${frame} />`)}</ol>
        ${!frames.length && html`<p class="muted">Events appear here as the server sends them.</p>`}
      </div>
      ${feed.events.length === EVENTS_KEPT && html`<p class="muted">Only the latest ${EVENTS_KEPT} show.</p>`}
    </aside>`;
}
