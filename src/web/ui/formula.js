// Formulas. Temml turns TeX into MathML, which the browser lays out. It is loaded when the first one is shown.
import { html, useMemo } from "../kit.js";
import { h } from "../vendor/preact.js";
import { useLoaded } from "./hooks.js";

/** @import Temml from "temml" */
/** @import { ComponentChildren } from "preact" */
/** @import { Json } from "../types.js" */

/** In em and in pt: no rule or space is larger. @type {[number, number]} */
const LARGEST = [20, 200];

const TAGS = new Set(
  `math menclose mfrac mi mmultiscripts mn mo mover mpadded mphantom mprescripts mroot mrow mspace msqrt mstyle msub
  msubsup msup mtable mtd mtext mtr munder munderover none`.split(/\s+/),
);
const ATTRIBUTES = new Set(
  `accent accentunder columnalign depth display displaystyle fence form height largeop linebreak linethickness lspace
  mathbackground mathcolor mathsize mathvariant maxsize minsize movablelimits notation rowspacing rspace scriptlevel
  separator stretchy style symmetric voffset width`.split(/\s+/),
);

/** @type {typeof Temml | undefined} */
let temml;
/** @type {Promise<unknown> | undefined} */
let loading;
let failures = 0;

async function load() {
  // A browser remembers that an import failed, so another try needs another address.
  const query = failures ? `?try=${failures}` : "";
  const href = new URL("../vendor/temml.css", import.meta.url).href;
  const styles = Object.assign(document.createElement("link"), { rel: "stylesheet", href });
  const styled = new Promise((onload, onerror) => document.head.append(Object.assign(styles, { onload, onerror })));
  try {
    // In another font, a root may have no sign.
    const font = styled.then(() => document.fonts.load("1em STIX2"));
    [{ default: temml }] = await Promise.all([import(`../vendor/temml.js${query}`), font]);
  } catch {
    styles.remove();
    failures++;
    loading = undefined;
  }
}

/** A formula is untrusted, so only the tags and attributes of layout are kept: no link, no id, nothing that loads.
 * @param {Json} node @returns {ComponentChildren} */
function toView({ type, text, attributes, classes, style, children = [] }) {
  if (typeof text === "string") return text;
  const [inner, names] = [children.map(toView), classes?.join(" ") || undefined];
  if (!type) return names ? html`<span class=${names}>${inner}</span>` : inner;
  const kept = Object.fromEntries(Object.entries(attributes).filter(([name]) => ATTRIBUTES.has(name)));
  return h(TAGS.has(type) ? type : "mrow", { style, ...kept, class: names }, inner);
}

/** @param {string} source @param {boolean} displayMode */
function typeset(source, displayMode) {
  const wrap = displayMode ? "none" : "tex";
  try {
    return toView(temml?.__renderToMathMLTree(source, { displayMode, wrap, maxSize: LARGEST, throwOnError: true }));
  } catch {
    return undefined;
  }
}

/** Until Temml is there, and if it cannot read the formula, that is shown as it was written.
 * @param {{source: string, written: string, display: boolean}} props */
export function Formula({ source, written, display }) {
  useLoaded(async () => temml ?? (loading ??= load()), []);
  const view = useMemo(() => temml && typeset(source, display), [source, display, temml]);
  const names = `formula ${display ? "display" : ""} ${view ? "" : "written"}`;
  return html`<span class=${names} dir="ltr" tabindex=${display && view ? 0 : undefined}>${view ?? written}</span>`;
}
