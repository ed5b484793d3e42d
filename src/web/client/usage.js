// Counts of tokens, as the server adds them up.

/** @import { Usage } from "../types.js" */

/** @param {Usage | undefined} a @param {Usage | undefined} b @returns {Usage | undefined} none if nothing was used */
export function addUsage(a, b) {
  /** @param {keyof Usage} name */
  const sum = (name) => (a?.[name] ?? 0) + (b?.[name] ?? 0);
  if (!sum("inputTokens") && !sum("outputTokens")) return undefined;
  return {
    inputTokens: sum("inputTokens"),
    outputTokens: sum("outputTokens"),
    cacheReadInputTokens: sum("cacheReadInputTokens"),
    cacheWriteInputTokens: sum("cacheWriteInputTokens"),
  };
}
