// A conversation as a Markdown file: the version on screen, from its first message.
import { json, sessionPath } from "./api.js";
import { stringifyJson } from "./json.js";
import { outlineOf } from "./outline.js";
import { resultText, Transcript } from "./transcript.js";

/** @import { Feed } from "./feed.js" */
/** @import { Call, Group, Item } from "../types.js" */

const LONGEST_NAME = 60;
const STATES = { success: "done", error: "failed", refused: "refused", unknown: "outcome unknown" };

/** For text that is not Markdown, and must not become it. @param {string} text */
const literal = (text) =>
  text.replace(/[\\`*[\]<~|$]|&(?=#?\w+;)|(?<![\p{L}\p{N}])_|_(?![\p{L}\p{N}])|^[#>+=-]|(?<=^\d+)[.)]/gmu, "\\$&");

/** @param {string} text */
function fenced(text, language = "") {
  const longest = (text.match(/`+/g) ?? []).reduce((most, { length }) => Math.max(most, length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}${language}\n${text}\n${fence}`;
}

/** An answer that was cut in the middle of code would swallow all that follows it. @param {string} markdown */
function closed(markdown) {
  let open = "";
  for (const [, indent, fence, rest] of markdown.matchAll(/^( *)(`{3,}|~{3,})([^`\n]*)$/gm)) {
    if (!open) open = indent + fence;
    else if (fence.startsWith(open.trim()) && !rest.trim()) open = "";
  }
  return open ? `${markdown}\n${open}` : markdown;
}

/** @param {Call} call */
function callText({ name, input, result, outcome, drawing }) {
  const state = result ? STATES[outcome && outcome !== "ran" ? outcome : result.status] : "not finished";
  const drawn = drawing?.props?.data;
  const data = drawn === undefined ? result && resultText(result) : stringifyJson(drawn, 2);
  return [`**Tool call: ${literal(name)}** (${state})`, fenced(stringifyJson(input, 2), "json"), data && fenced(data)];
}

/** @param {Item} item */
function itemText({ kind, text, label, call }) {
  if (call) return callText(call);
  if (kind === "text") return closed(text);
  if (kind === "reasoning" || kind === "fork") return [];
  const heading = kind === "failure" ? "The answer failed" : label;
  return `> ${literal(heading ? `${heading}: ${text}` : text).replaceAll("\n", "\n> ")}`;
}

/** A message that is indented, as code is, keeps its spaces only in a fence. @param {Group} group */
function groupText({ kind, text = "", files = [], items }) {
  if (kind === "blocked") return ["## You", "> This message was blocked, and not kept.", ...items.flatMap(itemText)];
  if (kind === "answer") return ["## Assistant", ...items.flatMap(itemText)];
  const said = /^[ \t]+\S/m.test(text) ? fenced(text) : literal(text).replace(/(?<=.)\n(?=.)/g, "  \n");
  return ["## You", files.map(({ name }) => `- Attached: ${literal(name)}`).join("\n"), said];
}

/** @param {string} title */
function fileNameOf(title) {
  const words = title.replace(/[\p{Cc}/\\:*?"<>|]/gu, " ").replace(/\s+/g, " ");
  const letters = Array.from(new Intl.Segmenter().segment(words), ({ segment }) => segment);
  return `${letters.slice(0, LONGEST_NAME).join("").replace(/^[. ]+|[. ]+$/g, "") || "Conversation"}.md`;
}

/** Earlier pages go into a copy of the transcript, so that the thread need not draw them.
 * @param {Feed} feed @param {string} title */
export async function exportMarkdown(feed, title) {
  const whole = Object.assign(new Transcript(), feed.transcript);
  while (whole.olderCursor) {
    whole.prepend(await json(`${sessionPath(feed.id)}?before=${encodeURIComponent(whole.olderCursor)}`));
  }
  const ending = whole.running && "> The answer was still in progress.";
  const blocks = [`# ${literal(title)}`, ...outlineOf(whole, []).flatMap(groupText), ending];
  return { name: fileNameOf(title), text: `${blocks.filter(Boolean).join("\n\n")}\n` };
}
