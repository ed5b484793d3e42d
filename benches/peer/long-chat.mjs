// Express and the Strands Agents SDK for the bill benchmark. Its model, prompt and tools come from Rejoin's settings.
import { readFileSync } from "node:fs";
import { Agent, BedrockModel, tool } from "@strands-agents/sdk";
import { AnthropicModel } from "@strands-agents/sdk/models/anthropic";
import { OpenAIModel } from "@strands-agents/sdk/models/openai";
import express from "express";
import { tools as defaultTools } from "./tools.mjs";

const env = /** @type {Record<string, string>} */ (process.env);
const managesContext = Boolean(env.PEER_MANAGES_CONTEXT);

function chooseModel() {
  const common = {
    maxTokens: 4096,
    ...(managesContext && { cacheConfig: { strategy: /** @type {const} */ ("auto") } }),
    // Left out, it is the model's whole window.
    ...(env.CONTEXT_MAX_TOKENS && { contextWindowLimit: Number(env.CONTEXT_MAX_TOKENS) }),
  };
  // The vendors' clients read their own keys and URLs from the environment.
  if (env.MODEL_PROVIDER === "anthropic") return new AnthropicModel({ ...common, modelId: env.ANTHROPIC_MODEL });
  if (env.MODEL_PROVIDER === "openai") return new OpenAIModel({ ...common, api: "chat", modelId: env.OPENAI_MODEL });
  return new BedrockModel({ ...common, region: "us-east-1", modelId: env.BEDROCK_MODEL_ID });
}

/** @type {Record<string, {description: string, url: string, inputSchema: import("@strands-agents/sdk").JSONSchema}>} */
const httpTools = JSON.parse(readFileSync("tools.json", "utf8")).httpTools;
const lookUps = Object.entries(httpTools).map(([name, { description, url, inputSchema }]) =>
  tool({
    name,
    description,
    inputSchema,
    async callback(input) {
      const { turn } = /** @type {{turn: string}} */ (input);
      return JSON.parse(await (await fetch(url.replace("{input.turn}", turn))).text());
    },
  }),
);

const model = chooseModel();
const newAgent = () =>
  new Agent({
    model,
    tools: [...defaultTools, ...lookUps],
    systemPrompt: env.SYSTEM_PROMPT,
    printer: false,
    ...(managesContext && { contextManager: "auto" }),
  });

/**
 * An agent lasts as long as its session, since its context manager holds what it has set aside.
 * @type {Map<string, Agent>}
 */
const agents = new Map();
const app = express();

app.get("/health", (_request, response) => response.json({ status: "ok" }));

app.post("/chat/stream", express.json(), async ({ body: { message, sessionId } }, response) => {
  const agent = agents.get(sessionId) ?? newAgent();
  agents.set(sessionId, agent);
  const [name, data] = await agent.invoke(message).then(
    ({ stopReason }) => ["done", { stopReason }],
    (error) => ["error", { message: String(error) }],
  );
  response.type("text/event-stream").end(`event: ${name}\ndata: ${JSON.stringify(data)}\n\n`);
});

app.listen(Number(env.PORT), "127.0.0.1");
