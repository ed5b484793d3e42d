// Markdown from a model is untrusted. Its tokens become virtual nodes of the few kinds below, and never HTML: markup is
// shown as text, and an image as a link.
import { html, useMemo, useRef } from "../kit.js";
import { decodeEntities, partsOf, prepare, restore, tokensOf } from "../markdown/parse.js";
import { h } from "../vendor/preact.js";
import { CodeBlock } from "./code.js";
import { directionOf } from "./direction.js";
import { Formula } from "./formula.js";
import { cellClass, isSafeAddress, Link } from "./widgets.js";

/** @import { MarkedToken, Token, Tokens } from "marked" */
/** @import { ComponentChildren } from "preact" */
/** @import { Piece } from "../markdown/lift.js" */
/** @typedef {{text: string, pieces: Piece[], inLink?: boolean, inTable?: boolean}} Context */

/** @param {Token[] | undefined} tokens @param {Context} context @returns {ComponentChildren[]} */
function drawAll(tokens = [], context) {
  /** A formula on a line of its own brings its own breaks. @param {Token | undefined} token @param {number} end */
  const isDisplay = (token, end) => {
    const part = token?.type === "text" && partsOf(token.raw.trim(), context.pieces).filter(Boolean).at(end);
    return typeof part === "object" && part.kind === "display";
  };
  return tokens.map((token, at) =>
    token.type === "br" && (isDisplay(tokens[at - 1], -1) || isDisplay(tokens[at + 1], 0))
      ? null
      : draw(/** @type {MarkedToken} */ (token), context));
}

/** @param {MarkedToken} token @param {Context} context @returns {ComponentChildren} */
function draw(token, context) {
  const { pieces } = context;
  switch (token.type) {
    case "space":
      return null;
    case "text":
      return token.tokens ? drawAll(token.tokens, context) : drawText(token.raw, context);
    case "escape":
      return token.text;
    case "br":
    case "html":
      return html`<br />`;
    case "hr":
      return html`<hr />`;
    case "em":
    case "strong":
    case "del":
      return h(token.type, null, drawAll(token.tokens, context));
    case "paragraph":
      return h("p", { dir: directionIn(token.text) }, drawAll(token.tokens, context));
    case "blockquote":
      return h("blockquote", null, drawAll(token.tokens, context));
    case "heading":
      // The page's own title is its only h1.
      return h(`h${Math.max(token.depth, 2)}`, null, drawAll(token.tokens, context));
    case "checkbox":
      return html`
        <input type="checkbox" disabled checked=${token.checked} aria-label=${token.checked ? "Done" : "Not done"} />`;
    case "codespan":
      return drawCodeSpan(token, context);
    case "code": {
      const [code, language] = [restore(token.text, pieces), restore(token.lang ?? "", pieces).split(/\s/)[0]];
      return language === "math"
        ? html`<${Formula} source=${code} written=${code} display />`
        : html`<${CodeBlock} code=${code} language=${language} />`;
    }
    case "link":
    case "image": {
      const [href, title] = [token.href, token.title ?? ""].map((text) => decodeEntities(restore(text, pieces)));
      // It may be no link at all, as in `a[i](x)`.
      if (!isSafeAddress(href)) return drawText(token.raw, context);
      const label = token.text ? drawAll(token.tokens, { ...context, inLink: true }) : href;
      const children = token.type === "image" ? ["Image: ", label] : label;
      return context.inLink ? children : html`<${Link} href=${href} title=${title || undefined}>${children}<//>`;
    }
    case "def": {
      // One that no link uses is likely a list of sources, or no definition at all.
      const isUsed = context.text.toLowerCase().split(`[${token.tag.toLowerCase()}]`).length > 2;
      const isLinked = isUsed && isSafeAddress(restore(token.href, pieces));
      return !isLinked && drawAll(tokensOf(token.raw.replace("[", "\\[")), context);
    }
    case "list":
      return drawList(token, context);
    case "table":
      return drawTable(token, { ...context, inTable: true });
    default:
      return drawText(token.raw, context);
  }
}

/** @param {string} text @param {Context} context */
function drawText(text, { pieces, inLink }) {
  const parts = partsOf(text, pieces).map((part) => {
    if (typeof part === "string") return part;
    const { kind, text, raw } = part;
    if (kind === "link" && !inLink) return html`<${Link} href=${text.replace(/^www/, "http://www")}>${text}<//>`;
    if (kind !== "formula" && kind !== "display") return raw;
    return html`<${Formula} source=${text} written=${raw} display=${kind === "display"} />`;
  });
  return parts.length === 1 ? parts[0] : parts;
}

/** @param {Tokens.Codespan} token @param {Context} context */
function drawCodeSpan({ text }, { pieces, inTable }) {
  const parts = partsOf(text, pieces).filter((part) => typeof part === "object");
  // A fence that is indented too far to be one.
  const fence = parts.find(({ kind }) => kind === "fence");
  if (fence && parts.length === 1) return html`<${CodeBlock} code=${fence.text} />`;
  const code = /^\ufdd0\d+\ufdd1$/.test(text) && parts[0].kind === "code" ? parts[0].text : restore(text, pieces);
  return html`<code>${inTable ? code.replaceAll("\\|", "|") : code}</code>`;
}

/** Without a letter that runs from right to left, it is that of the block around it. @param {string} text */
function directionIn(text) {
  const direction = directionOf(text);
  // A few Latin words are a name or a term, but a sentence is a sentence.
  const words = text.slice(0, 200).match(/\b[a-z]+\b/g)?.length ?? 0;
  return direction !== "auto" ? direction : words > 3 ? "ltr" : undefined;
}

/** @param {Tokens.List} list @param {Context} context */
function drawList({ ordered, start, items }, context) {
  const numbers = items.map(({ raw }) => Number.parseInt(raw));
  // An item keeps the number that it was given, unless all were given the same.
  const isNumbered = ordered && new Set(numbers).size > 1;
  const children = items.map((item, at) => html`
    <li dir=${directionIn(item.text)} value=${isNumbered ? numbers[at] : undefined}>
      ${drawAll(item.tokens, context)}
    </li>`);
  return h(ordered ? "ol" : "ul", { start: ordered && start !== 1 ? start : undefined }, children);
}

/** @param {Tokens.Table} table @param {Context} context */
function drawTable({ header, rows }, context) {
  const width = rows.reduce((most, row) => Math.max(most, row.length), header.length);
  /** @param {Tokens.TableCell[]} cells @param {string} tag */
  const line = (cells, tag) => html`
    <tr>
      ${Array.from({ length: width }, (_, at) => {
        const { text = "", tokens, align } = cells[at] ?? {};
        const attributes = { align: align ?? undefined, class: cellClass(restore(text, context.pieces)) };
        const content = html`<bdi dir=${directionOf(text)}>${drawAll(tokens, context)}</bdi>`;
        return h(cells[at] ? tag : "td", attributes, content);
      })}
    </tr>`;
  return html`
    <div class="table-frame" tabindex="0">
      <table><thead>${line(header, "th")}</thead><tbody>${rows.map((row) => line(row, "td"))}</tbody></table>
    </div>`;
}

/** @param {Token} token @param {Context} context */
function drawBlock(token, context) {
  const view = draw(/** @type {MarkedToken} */ (token), context);
  // The line break keeps two blocks' words apart in `textContent`.
  return view && html`<div dir=${directionOf(token.raw)}>${view}${"\n"}</div>`;
}

/** A further line can still change the last block, and join it to the one before the blank line. */
const UNSETTLED_TOKENS = 3;

/**
 * While text streams, the blocks that can no longer change are kept, so a delta costs only the blocks at the end.
 * The finished text is read once more as a whole, since a link may be defined far from its use.
 * @param {{text: string, streaming?: boolean}} props
 */
export function Markdown({ text, streaming }) {
  const settled = useRef({ source: "", views: /** @type {ComponentChildren[]} */ ([]) });
  const views = useMemo(() => {
    try {
      const context = prepare(text);
      if (!streaming || !context.text.startsWith(settled.current.source)) settled.current = { source: "", views: [] };
      const before = settled.current;
      const tokens = tokensOf(context.text.slice(before.source.length));
      const fresh = tokens.map((token) => drawBlock(token, context));
      settled.current = {
        source: before.source + tokens.slice(0, -UNSETTLED_TOKENS).map(({ raw }) => raw).join(""),
        views: before.views.concat(fresh.slice(0, -UNSETTLED_TOKENS)),
      };
      return before.views.concat(fresh);
    } catch {
      // Nesting thousands deep overflows the parser's stack.
      return html`<p class="plain">${text}</p>`;
    }
  }, [text, streaming]);
  return html`<div class="markdown">${views}</div>`;
}
