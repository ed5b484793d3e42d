import { html, useLayoutEffect, useMemo, useState } from "../kit.js";
import { useElement } from "../ui/hooks.js";
import { labelsOf, SLANT_DEGREES, ticksOf, widest } from "./chart-axes.js";
import { readChart } from "./chart-data.js";
import { Grid } from "./table.js";
import { Facts, Heading, textOf } from "./values.js";

/** @import { ComponentProps } from "../types.js" */
/** @import { ChartData, Series } from "./chart-data.js" */

const [TOP, BOTTOM, LABELS_HEIGHT, WIDEST_BAR] = [10, 194, 26, 40];
const COLOURS = 6;
const full = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 21 });

/** Once the colours are used up, they come again, paler. @param {number} at */
const colourOf = (at) => `series-${at % COLOURS} round-${Math.floor(at / COLOURS) % 3}`;

/** @param {ComponentProps} props */
export function Chart({ props }) {
  const chart = useMemo(() => readChart(props), [props]);
  const [asTable, setAsTable] = useState(false);
  const { type, title, series, columns, omitted, facts } = chart;
  return html`
    <${Heading} title=${title || series.map(({ name }) => name).join(", ")}>
      <button type="button" class="button quiet" onClick=${() => setAsTable(!asTable)}>
        ${asTable ? "Show chart" : "Show data"}
      </button>
    <//>
    ${asTable ? html`<${Grid} columns=${columns} label=${title} />` : html`<${Plot} chart=${chart} />`}
    ${!asTable && series.length > 1 && html`
      <ul class="legend muted" aria-label="Series of the ${type} chart">
        ${series.map(({ name }, at) => html`<li><i class="swatch ${colourOf(at)}" />${name}</li>`)}
      </ul>`}
    ${!asTable && omitted.length > 0 && html`<p class="muted" role="note">Not drawn: ${omitted.join("; ")}.</p>`}
    <${Facts} facts=${facts} />`;
}

/** Drawn at its real width, so that text keeps its size on a phone. @param {{chart: ChartData}} props */
function Plot({ chart }) {
  const { type, title, labels, series } = chart;
  const frame = useElement();
  const [width, setWidth] = useState(600);
  const [pointed, setPointed] = useState(-1);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([{ contentRect }]) => setWidth(contentRect.width));
    observer.observe(frame.current);
    return () => observer.disconnect();
  }, []);

  const { ticks, left, shown, depth } = useMemo(() => {
    const ticks = ticksOf(chart);
    const margin = widest(ticks.map(({ text }) => text)) + 12;
    const { depth } = labelsOf(chart, Math.max(width - margin, 1));
    // The first slanted label reaches to the left of its bar.
    const left = Math.max(margin, depth - (width - depth) / labels.length / 2 + 4);
    return { ticks, left, ...labelsOf(chart, Math.max(width - left, 1)) };
  }, [chart, width]);
  const [least, most] = [ticks[0].value, ticks[ticks.length - 1].value];
  const band = Math.max(width - left, 1) / labels.length;
  /** @param {number} at */
  const x = (at) => left + band * (at + 0.5);
  /** @param {number} value */
  const y = (value) => BOTTOM - ((value - least) / (most - least)) * (BOTTOM - TOP);

  /** @param {Series} one @param {number} index */
  function bars({ values }, index) {
    const slot = Math.min((band * 0.72) / series.length, WIDEST_BAR);
    return values.map((value, at) => Number.isFinite(value) && html`
      <rect class="bar-mark" x=${x(at) + slot * (index - series.length / 2 + 0.05)} width=${slot * 0.9} rx="3"
        y=${Math.min(y(value), y(0))} height=${Math.max(Math.abs(y(value) - y(0)), 1)} />`);
  }

  /** A missing value leaves a gap. @param {Series} one */
  function line({ values }) {
    const steps = values.map((value, at) =>
      Number.isFinite(value) ? `${Number.isFinite(values[at - 1]) ? "L" : "M"}${x(at)} ${y(value)}h0` : "");
    const dots = values.map((value, at) => Number.isFinite(value) && (band > 16 || at === pointed) && html`
      <circle cx=${x(at)} cy=${y(value)} r=${at === pointed ? 4.5 : 3} />`);
    return html`<path class="line-mark" d=${steps.join("")} />${dots}`;
  }

  /** @param {PointerEvent} event */
  const point = ({ clientX }) =>
    setPointed(Math.floor((clientX - frame.current.getBoundingClientRect().x - left) / band));
  const side = x(pointed) > width / 2 ? { right: `${width - x(pointed) + 16}px` } : { left: `${x(pointed) + 16}px` };
  const name = `${type === "bar" ? "Bar" : "Line"} chart${title && `: ${title}`}`;

  return html`
    <div class="plot" ref=${frame} dir="ltr" onPointerMove=${point} onPointerDown=${point}
      onMouseLeave=${() => setPointed(-1)}>
      <svg width=${width} height=${BOTTOM + LABELS_HEIGHT + depth} role="img" aria-label=${name}>
        ${pointed in labels && html`
          <rect class="pointed" x=${x(pointed) - band / 2} width=${band} y=${TOP} height=${BOTTOM - TOP} />`}
        ${ticks.map(({ value, text }) => html`
          <line x1=${left} x2=${width} y1=${y(value)} y2=${y(value)} />
          <text class="tick" x=${left - 8} y=${y(value) + 4} text-anchor="end">${text}</text>`)}
        ${shown.map(({ at, text }) => html`
          <text class="label" text-anchor=${depth ? "end" : "middle"} transform=${depth
            ? `translate(${x(at) + 4} ${BOTTOM + 14}) rotate(-${SLANT_DEGREES})`
            : `translate(${x(at)} ${BOTTOM + 20})`}>${text}</text>`)}
        ${series.map((one, index) => html`
          <g class=${colourOf(index)}>${(type === "bar" ? bars : line)(one, index)}</g>`)}
      </svg>
      ${pointed in labels && html`
        <div class="tip" style=${side}>
          <strong>${labels[pointed]}</strong>
          ${series.map(({ name, cells: { [pointed]: cell } }, index) => html`
            <div>
              <i class="swatch ${colourOf(index)}" />${name}
              <b>${typeof cell === "number" ? full.format(cell) : textOf(cell) || "–"}</b>
            </div>`)}
        </div>`}
    </div>`;
}
