import { parseJson, stringifyJson } from "../client/json.js";
import { html, useMemo } from "../kit.js";
import { CopyButton } from "./widgets.js";

// One rough grammar colours every language: a real highlighter would outweigh the rest of the page.
const KEYWORDS = `as async await break case catch class const continue def default defer do done elif else enum except
  export extends false False fi finally fn for from func function if impl import in interface let match mod mut new nil
  None null package private pub public raise return self static struct switch then this throw trait true True try type
  use var void while with yield AND AS BY CREATE DELETE FROM GROUP INSERT INTO JOIN LIMIT ON ORDER SELECT SET TABLE
  UPDATE VALUES WHERE`.split(/\s+/);
const HASH_COMMENTS = /^(py(thon)?|(ba|z)?sh|shell|console|ruby|rb|ya?ml|toml|ini|r|perl|dockerfile|make(file)?)$/;
const PROSE = /^(|text|txt|plain(text)?|markdown|md)$/;
const LONGEST_COLOURED = 20_000;

/** @param {string} code @param {string} language */
function colour(code, language) {
  if (PROSE.test(language) || code.length > LONGEST_COLOURED) return code;
  const lineComment = HASH_COMMENTS.test(language) ? "#" : language === "sql" ? "--" : "//";
  const kinds = {
    comment: String.raw`(?<!\S)(?:${lineComment}.*|/\*[\s*][^]*?\*/)`,
    property: String.raw`"(?:\\.|[^"\\\n])*"(?=:)`,
    string: String.raw`"(?:\\.|[^"\\\n])*"|(?<![&<])'(?:\\.|[^'\\\n])*'`,
    number: String.raw`\b\d[\d_.]*\b`,
    keyword: String.raw`\b(?:${KEYWORDS.join("|")})\b`,
    name: String.raw`\b\w+(?=!?\()`,
  };
  const names = Object.keys(kinds);
  // Splitting on groups gives plain text, then one slot for each kind, and so on in turn.
  const pieces = code.split(new RegExp(Object.values(kinds).map((pattern) => `(${pattern})`).join("|")));
  return pieces.flatMap((piece, at) => {
    const kind = names[(at % (names.length + 1)) - 1];
    return !piece ? [] : kind ? html`<span class="code-${kind}">${piece}</span>` : piece;
  });
}

/** @param {{code: string, language?: string, label?: string}} props */
export function CodeBlock({ code, language = "", label }) {
  const coloured = useMemo(() => colour(code, language.toLowerCase()), [code, language]);
  return html`
    <div class="code" dir="ltr">
      <div class="code-head">
        <span>${label ?? (language || "text")}</span>
        <${CopyButton} text=${code} label=${`Copy ${label?.toLowerCase() ?? "code"}`} />
      </div>
      <pre tabindex="0"><code>${coloured}</code></pre>
    </div>`;
}

/** Any value: JSON is laid out and coloured, and other text is left as it is.
 * @param {{label: string, value: unknown}} props */
export function Data({ label, value }) {
  const data = parsed(value);
  if (typeof data === "string") return html`<${CodeBlock} label=${label} code=${data} />`;
  return html`<${CodeBlock} label=${label} code=${stringifyJson(data ?? null, 2)} language="json" />`;
}

/** The object or array that a text holds, else the value itself. @param {unknown} value @returns {unknown} */
export function parsed(value) {
  try {
    return typeof value === "string" && /^\s*[[{]/.test(value) ? parseJson(value, true) : value;
  } catch {
    return value;
  }
}
