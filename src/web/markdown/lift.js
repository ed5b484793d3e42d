// Markdown's rules damage what was never meant as Markdown: a formula's backslashes, a bar in a table's code, a tab in
// a list's code. So these are lifted out before the text is parsed, and a numbered slot is left in their place.

/** @typedef {{kind: "text" | "code" | "fence" | "link" | "formula" | "display", text: string, raw: string}} Piece */
/** @typedef {(kind: Piece["kind"], text: string, raw?: string) => string} Slot keeps a piece, and gives its slot */

/** Unicode keeps these characters for a program's own use. The parser takes them for letters. */
export const SLOT = /\ufdd0(\d+)\ufdd1/g;

const FENCE = /^([ \t>]*(?:(?:[-*+]|\d{1,9}[.)])[ \t]+){0,4})(`{3,}(?=[^`\n]*$)|~{3,}(?=[^~\n]*$))(.*)$/;
/** A character of a formula: not code, nor the start of another formula. */
const IN_FORMULA = String.raw`(?:\\\\|(?!\$\$)[^\x60\\]|\\(?![[(\\]))`;
const IN_PARAGRAPH = String.raw`(?:(?!\n[ \t]*\n)${IN_FORMULA})`;
// The bounds keep a text of unclosed marks from taking quadratic time.
const SPAN = `${IN_PARAGRAPH}{1,2000}?`;
const LINES = `${IN_FORMULA}{1,8000}?`;
/** The two characters before this are the first of their line. */
const BEGAN_LINE = String.raw`(?<=^[ \t>]{0,40}..)`;
const INLINE = new RegExp(
  [
    String.raw`(?<path>\b[A-Z]:\\[^\s\x60|]*|\\\\[\w.-]+\\[^\s\x60|]*)`,
    String.raw`(?<!\x60)(?<ticks>\x60+)(?!\x60)(?<code>.{1,2000}?)(?<!\x60)\k<ticks>(?!\x60)`,
    String.raw`(?<address>\b(?:https?://|www\.)[^\s<>[\]\x60|，。]+[，。]?)`,
    String.raw`\\\((?<round>${SPAN})\\\)`,
    String.raw`\\\[(?<square>${BEGAN_LINE}${LINES}|${SPAN})\\\]`,
    String.raw`(?<!\$)\$\$(?!\$)(?<dollars>${BEGAN_LINE}${LINES}|${SPAN})\$\$(?!\$)`,
    String.raw`(?<environment>\\begin\{(?<name>\w+\*?)\}(?:(?!\\begin\{\k<name>\})[^\x60]){1,8000}?\\end\{\k<name>\})`,
    String.raw`(?<![\w$])\$(?<dollar>(?:\\.|[^$\\\n\x60]){1,500})\$(?![$({]|(?!th\b|s\b)\w)`,
    String.raw`(?<unclosed>(?:\\\(|(?:\\\[|\$\$)(?=\s|\\)${BEGAN_LINE})${IN_PARAGRAPH}{0,2000})`,
    String.raw`\\[\\$\x60]`,
  ].join("|"),
  "gm",
);
const TEX = /\\[a-zA-Z,;]|[\^_=]/;
const PROSE = /[a-z]{2} [a-z]{2}|[\p{sc=Han}\p{sc=Hira}\p{sc=Hang}\p{sc=Arab}\p{sc=Cyrl}，。]/iu;
/** An amount and then words, or what leads up to another amount. */
const PRICE = /^(?=\d).*(?:[a-zA-Z]{4}|[\w,.)] [a-z]{2}|[-–/(,|=]$|[ (/-][A-Z]{2}$|\([A-Z]$)/;
/** Chinese and Japanese put no space after an address. Their letters belong to it only where a part of it starts. */
const END_OF_ADDRESS =
  /[^\0-\x7f\P{P}–·]|[\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Hang}](?<=[a-zA-Z\d].)(?<!\/wiki\/.*)/u;

/** Dollars are also money, and a shell's variables. @param {string} text what lies between two of them */
function isFormula(text) {
  if (/^\s|\s$/.test(text)) return /^\s[^]*\s$/.test(text) && (/\\[a-zA-Z]|\^/.test(text) || isEquation(text));
  if (!/[\p{L}\p{N}]/u.test(text)) return false;
  return /\\[a-zA-Z,;]|[\^_]/.test(text) || !(PROSE.test(text) || PRICE.test(text));
}

/** @param {string} text */
const isEquation = (text) => /^\s*[a-zA-Z]/.test(text) && text.includes("=") && !PROSE.test(text);

/** @param {string} source @returns {{text: string, pieces: Piece[]}} */
export function lift(source) {
  /** @type {Piece[]} */
  const pieces = [];
  /** @type {Slot} */
  const slot = (kind, text, raw = text) => `\ufdd0${pieces.push({ kind, text, raw }) - 1}\ufdd1`;
  const lines = source.replace(/\r\n?/g, "\n").replace(/[\ufdd0-\ufddf]/g, "\ufffd").split("\n");
  const parts = [];
  let proseStart = 0;
  for (let at = 0; at < lines.length; at++) {
    const [, lead, marks, info] = FENCE.exec(lines[at]) ?? [];
    if (!marks) continue;
    if (at > proseStart) parts.push(liftInline(lines.slice(proseStart, at).join("\n"), slot));
    const margin = lead.replace(/[^\s>]/g, " ");
    const { code, next } = readFence(lines, at + 1, margin, marks);
    parts.push(lead + marks + info, margin + slot("fence", code), margin + marks);
    proseStart = next;
    at = next - 1;
  }
  if (proseStart < lines.length) parts.push(liftInline(lines.slice(proseStart).join("\n"), slot));
  return { text: parts.join("\n"), pieces };
}

/** The code without the margin of the lists and quotes around it, and the line that follows it.
 * @param {string[]} lines @param {number} start @param {string} margin @param {string} marks */
function readFence(lines, start, margin, marks) {
  const quotes = margin.split(">").length - 1;
  const inside = new RegExp(`^(?:[ \\t]*>){${quotes}}`);
  const closing = new RegExp(`${inside.source}[ \\t]{0,${margin.length + 3}}${marks[0]}{${marks.length},}\\s*$`);
  let end = start;
  while (end < lines.length && inside.test(lines[end]) && !closing.test(lines[end])) end++;
  const isClosed = closing.test(lines[end] ?? "");
  const body = lines.slice(start, end).map((line) => line.replace(inside, ""));
  if (!isClosed && body.at(-1) === "") body.pop();

  // Models often indent the code less than its fence. Its lines then all lose the same, and so keep their shape.
  const indent = margin.replace(inside, "");
  /** @param {string} line */
  const shared = (line) => [...indent, "end"].findIndex((space, at) => line[at] !== space);
  const cut = body.reduce(
    (least, line) => (line.trim() && line[0] !== "\t" ? Math.min(least, shared(line)) : least),
    indent.length,
  );
  return { code: body.map((line) => line.slice(Math.min(cut, shared(line)))).join("\n"), next: end + Number(isClosed) };
}

/** @param {string} prose @param {Slot} slot */
function liftInline(prose, slot) {
  let [lifted, copied] = ["", 0];
  INLINE.lastIndex = 0;
  for (let match; (match = INLINE.exec(prose)); ) {
    // What is turned down is passed over by its first mark only: a later dollar may still open a formula.
    const [taken, replacement] = readMatch(match, slot) ?? [match[0][0], match[0][0]];
    lifted += prose.slice(copied, match.index) + replacement;
    INLINE.lastIndex = copied = match.index + taken.length;
  }
  return lifted + prose.slice(copied);
}

/** How much of a match is taken, and what replaces that. @param {RegExpExecArray} match @param {Slot} slot */
function readMatch({ 0: raw, groups = {}, index, input }, slot) {
  const { path, ticks, code, address, round, square, dollars, environment, dollar, unclosed } = groups;
  if (path) return [raw, path.replaceAll("\\", () => slot("text", "\\"))];
  if (code) return [raw, ticks + slot("code", code.replace(/^ (.*\S.*) $/, "$1"), code) + ticks];
  if (unclosed) return [raw, slot("text", raw)];
  if (address) {
    const end = /(\]\(|\]: |<)$/.test(input.slice(Math.max(index - 3, 0), index)) ? -1 : address.search(END_OF_ADDRESS);
    if (end < 0) return [raw, raw];
    const link = address.slice(0, end).replace(/[*_~.,:;!?'")]+$/, (tail) => (/\(/.test(address) ? tail : ""));
    return [link, slot("link", link)];
  }

  const source = round ?? square ?? dollars ?? environment ?? dollar;
  if (source === undefined) return [raw, raw];
  const line = input.slice(Math.max(index - 80, 0), index).replace(/^[^]*\n/, "");
  const standsAlone = /^[\s>]*$/.test(line) && /^ *(\n|$)/.test(input.slice(index + raw.length));
  // Markdown itself writes a bracket as `\[`, as in a citation.
  if (square && !standsAlone && !TEX.test(square) && !/^\s/.test(square)) return undefined;
  if (dollars && !standsAlone && !isFormula(dollars.trim())) return ["$$", "$$"];
  if (dollar && !isFormula(dollar)) return undefined;
  const text = /^\s*>/.test(line) ? source.replace(/\n[ \t>]*/g, "\n") : source;
  return [raw, slot(round || dollar ? "formula" : "display", text.trim(), raw)];
}
