import { html } from "../kit.js";

/** @import { Usage } from "../types.js" */

/** @param {number} count */
const figure = (count) => count.toLocaleString("en");

/** @param {{usage: Usage}} props */
export function UsageNote({ usage: { inputTokens, outputTokens, cacheReadInputTokens, cacheWriteInputTokens } }) {
  const cached = [
    cacheReadInputTokens && `${figure(cacheReadInputTokens)} read from the cache`,
    cacheWriteInputTokens && `${figure(cacheWriteInputTokens)} written to the cache`,
  ].filter(Boolean);
  const input = figure(inputTokens) + (cached.length ? `, of which ${cached.join(" and ")}` : "");
  return html`<p class="usage muted">Input tokens: ${input}. Output tokens: ${figure(outputTokens)}.</p>`;
}
