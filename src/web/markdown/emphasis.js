// Tells the marks of emphasis from the same characters in `2*3*4`, `5~10` and `__init__.py`, and hides the latter from
// the parser. It also lets emphasis close after punctuation where no space follows, as in Chinese.

const MARKS = "*_~";
/** Like a slot's, these are for a program's own use. One stands for each mark, and the last is a letter of no width. */
const [STAND_INS, FILLER] = ["\ufdd2\ufdd3\ufdd4", "\ufdd5"];

const NEVER_EMPHASIS = new RegExp(
  [
    String.raw`(?<!~)~(?!~)`,
    String.raw`(?<=\()\*(?=\))|(?<=["'])\*(?=["'])|(?<=/)\*(?=[/.])|(?<=/)\*\*(?=/)|\*\*/\*(?=\.)`,
    String.raw`\b__[a-z]\w*__(?=\.\w|\()|(?<=\w\.)__\w+__|\b__(?:init|main|name|all|file|dict|str|repr|proto)__`,
  ].join("|"),
  "g",
);
const OPERAND_END = /[\p{sc=Latin}\p{sc=Greek}\p{N}\ufdd1)\]}%]$/u;
const OPERAND_START = /^(?:[\p{sc=Latin}\p{sc=Greek}\p{N}\p{Sc}\ufdd0([{√]|[-−.]\w)/u;
const UNSPACED = /[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{scx=Hang}\p{sc=Thai}\uff00-\uffef]/u;
const [LETTER, PUNCTUATION] = [/[\p{L}\p{N}\p{M}\ufdd0\ufdd1]/u, /[\p{P}\p{S}]/u];

/** @param {string} text */
const hide = (text) => text.replace(/[*_~]/g, (mark) => STAND_INS[MARKS.indexOf(mark)]);

/** @param {string} text */
export const reveal = (text) => text.replace(/[\ufdd2-\ufdd5]/g, (standIn) => MARKS[STAND_INS.indexOf(standIn)] ?? "");

/** @param {string} text */
export const settleEmphasis = (text) =>
  text
    .replace(NEVER_EMPHASIS, (marks, at) => (text[at - 1] === "\\" ? marks : hide(marks)))
    .replace(/^.*(?:\*|~~).*$/gm, settleLine);

/** @param {string} line */
function settleLine(line) {
  const isEquation = /[=＝]/.test(line);
  const runs = Array.from(line.matchAll(/(?<!\\)(?:\*+|~~+)/g), ({ 0: marks, index }) => {
    const end = index + marks.length;
    const [before, after] = [line.slice(Math.max(index - 2, 0), index), line.slice(end, end + 2)];
    const [left = " ", right = " "] = [[...before].at(-1), [...after][0]];
    // In a script without spaces, emphasis also starts between two letters.
    const multiplies = marks === "*" && LETTER.test(left) && (/\d/.test(right) || (isEquation && LETTER.test(right)));
    const between = multiplies || (OPERAND_END.test(before) && OPERAND_START.test(after));
    return { marks, index, left, right, between, closedLater: false };
  });
  /** Whether the nearest run to the right that is not between operands could close emphasis, by its marks. */
  const closers = new Map();
  for (const run of runs.toReversed()) {
    run.closedLater = closers.get(run.marks);
    const opens = /\s/.test(run.left) || (/[\p{Ps}\p{Pi}]/u.test(run.left) && /\S/.test(run.right));
    if (!run.between) closers.set(run.marks, !opens);
  }

  const open = new Set();
  let [settled, copied] = ["", 0];
  for (const { marks, index, left, right, between, closedLater } of runs) {
    const closes = open.has(marks) && /\S/.test(left);
    const lenient = marks.length > 1 || UNSPACED.test(left + right);
    let replacement = marks;
    if (between && (!closes || closedLater)) {
      replacement = hide(marks);
    } else if (closes) {
      open.delete(marks);
      if (lenient && PUNCTUATION.test(left) && LETTER.test(right)) replacement = FILLER + marks;
    } else if (/\S/.test(right)) {
      open.add(marks);
      if (lenient && LETTER.test(left) && PUNCTUATION.test(right)) replacement = marks + FILLER;
    }
    settled += line.slice(copied, index) + replacement;
    copied = index + marks.length;
  }
  return settled + line.slice(copied);
}
