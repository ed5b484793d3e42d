import { html, useMemo, useState } from "../kit.js";
import { Icon } from "../ui/icons.js";
import { cellClass } from "../ui/widgets.js";
import { compareAmounts } from "./amounts.js";
import { readColumns } from "./columns.js";
import { Facts, Heading, settingsOf, textOf, Value } from "./values.js";

/** @import { ComponentProps } from "../types.js" */
/** @import { Column } from "./columns.js" */

const ROWS_AT_ONCE = 100;
const collator = new Intl.Collator(undefined, { numeric: true });

/** The rows' numbers in a column's order. Either way, empty cells come last, and texts among amounts just before them.
 * @param {Column} column @param {number} direction */
function orderOf({ cells, amounts, numeric }, direction) {
  const texts = cells.map(textOf);
  /** @param {number} at */
  const rank = (at) => (!texts[at] ? 2 : numeric && !amounts[at] ? 1 : 0);
  return [...cells.keys()].sort((one, other) => {
    const [a, b] = [amounts[one], amounts[other]];
    const difference = numeric && a && b ? compareAmounts(a, b) : collator.compare(texts[one], texts[other]);
    return rank(one) - rank(other) || direction * difference;
  });
}

/** Short fractions are padded so that their points line up; nothing is rounded. @param {Column} column */
function textsOf({ cells, numeric }) {
  const decimals = cells.reduce((most, cell) => Math.max(most, /\.(\d+)$/.exec(textOf(cell))?.[1].length ?? 0), 0);
  const pads = numeric && decimals > 0 && decimals <= 4;
  return cells.map((cell) => {
    const [, whole, fraction = ""] = (pads && typeof cell === "number" && /^(-?\d+)\.?(\d*)$/.exec(`${cell}`)) || [];
    return whole ? `${whole}.${fraction.padEnd(decimals, "0")}` : textOf(cell);
  });
}

/** @param {Pick<ComponentProps, "props">} props */
export function Table({ props }) {
  const settings = useMemo(() => settingsOf(props), [props]);
  const { columns, others, facts } = useMemo(() => readColumns(settings, ["title"]), [settings]);
  const [showsAll, setShowsAll] = useState(false);
  const shown = useMemo(() => (showsAll ? [...columns, ...others] : columns), [columns, showsAll]);
  const title = textOf(settings.get("title"));
  return html`
    <${Heading} title=${title} />
    <${Grid} columns=${shown} label=${title} />
    ${others.length > 0 && html`
      <button type="button" class="button quiet" onClick=${() => setShowsAll(!showsAll)}>
        ${showsAll ? "Hide" : "Show"} ${others.length} more ${others.length > 1 ? "columns" : "column"}
      </button>`}
    <${Facts} facts=${facts} />`;
}

/** @param {{columns: Column[], label: string}} props */
export function Grid({ columns, label }) {
  const [{ at, direction }, setOrder] = useState({ at: -1, direction: 1 });
  const [limit, setLimit] = useState(ROWS_AT_ONCE);
  const texts = useMemo(() => columns.map(textsOf), [columns]);
  const rows = useMemo(
    () => (columns[at] ? orderOf(columns[at], direction) : [...(columns[0]?.cells.keys() ?? [])]),
    [columns, at, direction],
  );

  /** @param {Column} column @param {number} index */
  const header = ({ label, numeric }, index) => html`
    <th scope="col" class=${numeric ? "numeric" : ""}
      aria-sort=${index !== at ? undefined : direction > 0 ? "ascending" : "descending"}>
      <button type="button" onClick=${() => setOrder({ at: index, direction: index === at ? -direction : 1 })}>
        ${label}<${Icon} name=${index === at && direction < 0 ? "down" : "up"} />
      </button>
    </th>`;

  /** @param {number} row */
  const line = (row) => html`
    <tr>
      ${columns.map(({ numeric }, index) => html`
        <td class="${cellClass(texts[index][row])} ${numeric ? "numeric" : ""}">
          <${Value} value=${texts[index][row]} />
        </td>`)}
    </tr>`;

  if (!rows.length) return html`<p class="muted">No rows.</p>`;
  return html`
    <div class="table-frame" tabindex="0">
      <table aria-label=${label || undefined}>
        <thead><tr>${columns.map(header)}</tr></thead>
        <tbody>${rows.slice(0, limit).map(line)}</tbody>
      </table>
    </div>
    ${rows.length > limit && html`
      <button type="button" class="button quiet" onClick=${() => setLimit(limit + ROWS_AT_ONCE)}>
        Show more (${limit} of ${rows.length} rows)
      </button>`}`;
}
