// The deployment of compose.yaml as local processes (PostgreSQL, nodes, nginx), and tools with side effects.
import { freePort, providerEnv, sleep, startServer } from "../support/harness.mjs";
import { startNginx } from "../support/nginx.mjs";
import { startPostgres } from "../support/postgres.mjs";
import { says, startApi, startMcp } from "../support/services.mjs";
import { BLOCKED_TERM, startModel } from "./model.mjs";
import { startWire } from "./wire.mjs";

const SETTINGS = {
  LEASE_MS: 1500,
  AGENTS_DIR: "agents",
  APPROVAL_REQUIRED_TOOLS: "pay",
  // With an input policy, only text files would be taken.
  ATTACHMENTS: "all",
  BUILTIN_TOOLS: "calculate",
  CONTEXT_MAX_TOKENS: 1500,
  MODEL_MAX_ATTEMPTS: 2,
  MODERATION_BLOCKED_TERMS: BLOCKED_TERM,
  RATE_LIMIT_MAX_TOOL_CALLS: 1000,
};

/** `effects` lists the `ref` of each side effect as it happens, which is before the tool answers. */
async function startTools(t) {
  const effects = [];
  const answer = ({ ref, ms }) => sleep(ms, says(ref.replace("call", "result")));
  const takeEffect = (input) => (effects.push(input.ref), answer(input));
  const api = await startApi(t, ({ text }) => takeEffect(JSON.parse(text)));
  const mcp = await startMcp(t, {
    send: { run: takeEffect },
    look_up: { annotations: { readOnlyHint: true }, run: answer },
  });
  const post = (description) => ({ description, method: "POST", url: api.url });
  const file = {
    mcpServers: { mail: { url: mcp.url } },
    httpTools: { charge: post("Charge a card"), pay: post("Pay a bill") },
  };
  return { effects, url: api.url, file };
}

/** `reroute` gives the URL under which the nodes reach the model or the HTTP tools, for a proxy in between. */
export async function startCluster(t, options = {}) {
  const { nodeCount = 2, models = ["bedrock/main", "anthropic/spare"], settings, reroute = (url) => url } = options;
  const started = [];
  t.after(() => Promise.all(started.map((node) => node.stop())));
  const [model, postgres, tools] = await Promise.all([startModel(t), startPostgres(t), startTools(t)]);
  const modelUrl = await reroute(model.url);
  const toolsUrl = await reroute(tools.url);
  for (const tool of Object.values(tools.file.httpTools)) tool.url = toolsUrl;

  const env = { ...providerEnv("anthropic", modelUrl), ...providerEnv("bedrock", modelUrl), ...SETTINGS, ...settings };
  const files = {
    "tools.json": JSON.stringify(tools.file),
    "agents/default.md": `---\nmodel: [${models.join(", ")}]\n---\nAnswer.`,
  };
  let keys = 0;
  async function startNode({ port, wire }) {
    // By its key, the model can tell which node is asking.
    const key = `node-${keys++}`;
    const own = { PORT: port, DATABASE_URL: (wire ?? postgres).url, AWS_ACCESS_KEY_ID: key, ANTHROPIC_API_KEY: key };
    const node = await startServer({ ...env, ...own }, { files });
    started.push(Object.assign(node, { key, outages: [] }));
    await node.ready(async () => (await node.get("/ready")).status === 200);
    return node;
  }

  // A place is where one node after another runs.
  const places = [];
  while (places.length < nodeCount) places.push({ wire: await startWire(t, postgres.url) });
  for (const place of places) place.port = await freePort();
  await Promise.all(places.map(async (place) => (place.node = await startNode(place))));
  const ports = places.map(({ port }) => port);

  return {
    front: await startNginx(t, ports),
    places,
    /** Every node that has run. */
    started,
    postgres,
    model,
    effects: tools.effects,
    hasFallback: models.length > 1,
    leaseMs: env.LEASE_MS,
    contextBytes: env.CONTEXT_MAX_TOKENS * 4,
    /** Ends a node with `signal` and starts another in its place. Gives the old one's exit status. */
    async replaceNode(place, signal, downMs = 0) {
      place.node.stoppedAt = Date.now();
      const status = await place.node.stop(signal);
      await sleep(downMs);
      place.node = await startNode(place);
      return status;
    },
    /** A node that has seen nothing, so whatever it serves comes from the database. */
    startWitness: async () => startNode({ port: await freePort() }),
  };
}
