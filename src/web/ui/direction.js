// `dir="auto"` goes by the first letter, and so turns an Arabic sentence that starts with a product's name around.

const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdcf\ufdf0-\ufdff\ufe70-\ufefc]/;
const NOT_PROSE = /`[^`\n]*`|\b(?:https?:\/\/|www\.)\S+/g;
/** A name of several capitalised words counts as one, and so do two characters of a script that has no spaces. */
const WORD = /[A-Z][\w.+#-]*(?: [A-Z][\w.+#-]*)*|[\p{sc=Han}\p{sc=Hira}\p{sc=Kana}]{1,2}|\p{L}[\p{L}\p{M}._/-]*/gu;
const LONGEST_READ = 2000;

/** The `dir` for a text: that of its first word, unless two words in five are written from right to left.
 * @param {string} text @returns {"ltr" | "rtl" | "auto"} */
export function directionOf(text) {
  const start = text.slice(0, LONGEST_READ);
  if (!RIGHT_TO_LEFT.test(start)) return "auto";
  const words = (start.replace(NOT_PROSE, " ").match(WORD) ?? []).map((word) => RIGHT_TO_LEFT.test(word));
  return words[0] || words.filter(Boolean).length * 5 >= Math.max(words.length * 2, 1) ? "rtl" : "ltr";
}
