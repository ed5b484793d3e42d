// From Markdown to marked's tokens, with nothing that was said left out.
import { Marked, Tokenizer } from "../vendor/marked.js";
import { reveal, settleEmphasis } from "./emphasis.js";
import { lift, SLOT } from "./lift.js";

/** @import { Piece } from "./lift.js" */

const marked = new Marked({
  breaks: true,
  tokenizer: {
    // HTML is text like any other, but for the line break that a table's cell can have in no other way.
    html: () => undefined,
    tag(source) {
      const [raw] = /^<br\s*\/?>/i.exec(source) ?? [];
      return raw ? { type: "html", raw, text: raw, inLink: false, inRawBlock: false, block: false } : undefined;
    },
    // A line with one `=` or `-` is part of a sum, and does not underline a heading.
    lheading(source) {
      const heading = Tokenizer.prototype.lheading.call(this, source);
      return heading && /[=-]{2}$/.test(heading.raw.trimEnd()) ? heading : undefined;
    },
    // marked drops the cells that a row has beyond its header's.
    table(source) {
      const table = Tokenizer.prototype.table.call(this, source);
      const lines = table?.raw.split("\n").slice(2) ?? [];
      table?.rows.forEach((row, at) => {
        const cells = lines[at].trim().replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/).map((cell) => cell.trim());
        const extra = cells.slice(row.length, cells.findLastIndex(Boolean) + 1);
        row.push(...extra.map((text) => ({ text, tokens: this.lexer.inline(text), header: false, align: null })));
      });
      return table;
    },
  },
});

/** The text for `tokensOf`, and the pieces that its slots stand for. @param {string} source */
export function prepare(source) {
  const { text, pieces } = lift(source);
  return { text: settleEmphasis(text), pieces };
}

/** @param {string} prepared */
export const tokensOf = (prepared) => marked.lexer(prepared);

/** A token's text as it was written. @param {string} text @param {Piece[]} pieces */
export const restore = (text, pieces) => reveal(text).replace(SLOT, (_, at) => pieces[at].raw);

/** Only one entity at a time is given to the browser's parser. @param {string} text */
export const decodeEntities = (text) =>
  text.replace(/&#?\w{1,32};/g, (entity) => {
    const decoded = new DOMParser().parseFromString(`<p>${entity}`, "text/html").body.textContent ?? "";
    return decoded.length <= 2 ? decoded : entity;
  });

/** A token's text as words and pieces in turn. @param {string} text @param {Piece[]} pieces */
export const partsOf = (text, pieces) =>
  reveal(text).split(SLOT).map((part, at) => (at % 2 ? pieces[Number(part)] : decodeEntities(part)));
