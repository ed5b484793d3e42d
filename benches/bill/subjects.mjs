// The servers whose bills are compared, and the models that they are told they have.
import { inRepository } from "../../smoke/support/harness.mjs";

/**
 * @typedef {import("../../smoke/support/harness.mjs").Settings} Settings
 * @typedef {{title: string, settings: Settings, launch?: import("../../smoke/support/harness.mjs").Launch}} Subject
 */

/** Both servers go by a model's name to decide what it can cache. */
export const MODELS = {
  bedrock: { BEDROCK_MODEL_ID: "us.anthropic.claude-sonnet-4-6" },
  anthropic: { ANTHROPIC_MODEL: "claude-sonnet-4-6" },
  openai: { OPENAI_MODEL: "gpt-5.4" },
};

const launch = { command: process.execPath, args: [inRepository("benches/peer/long-chat.mjs")] };

/** @type {Record<string, Subject>} */
export const SUBJECTS = {
  rejoin: { title: "Rejoin", settings: {} },
  window: { title: "Rejoin, window of 40, no marks", settings: { HISTORY_MAX_MESSAGES: 40, PROMPT_CACHE: "off" } },
  peer: { title: "Express + Strands, as it comes", settings: {}, launch },
  "peer-auto": { title: "Express + Strands, caching and `auto`", settings: { PEER_MANAGES_CONTEXT: true }, launch },
  "peer-32k": {
    title: "Express + Strands, the same within 32,000 tokens",
    settings: { PEER_MANAGES_CONTEXT: true, CONTEXT_MAX_TOKENS: 32_000 },
    launch,
  },
};
