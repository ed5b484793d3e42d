// The deployment of compose.yaml as local processes (PostgreSQL, two nodes, nginx), and tools with side effects.
import { freePort, providerEnv, sleep, startServer } from "../support/harness.mjs";
import { startNginx } from "../support/nginx.mjs";
import { startPostgres } from "../support/postgres.mjs";
import { says, startApi, startMcp } from "../support/services.mjs";
import { startUpstream } from "../support/upstream.mjs";

/** `effects` lists the `ref` of each side effect as it happens, which is before the tool answers. */
async function startTools(t) {
  const effects = [];
  async function takeEffect({ ref, ms }) {
    effects.push(ref);
    await sleep(ms);
    return says(ref);
  }
  const api = await startApi(t, ({ text }) => takeEffect(JSON.parse(text)));
  const mcp = await startMcp(t, {
    send: { run: takeEffect },
    look_up: { annotations: { readOnlyHint: true }, run: ({ ref, ms }) => sleep(ms, says(ref)) },
  });
  const file = {
    mcpServers: { mail: { url: mcp.url } },
    httpTools: { charge: { description: "Charge a card", method: "POST", url: `${api.url}/charges` } },
  };
  return { effects, files: { "tools.json": JSON.stringify(file) } };
}

export async function startCluster(t, settings = {}) {
  const started = [];
  t.after(() => Promise.all(started.map((node) => node.stop())));
  const upstream = await startUpstream();
  t.after(upstream.stop);
  const postgres = await startPostgres(t);
  const { effects, files } = await startTools(t);

  const env = {
    ...providerEnv("bedrock", upstream.url),
    DATABASE_URL: postgres.url,
    LEASE_MS: 1500,
    RATE_LIMIT_MAX_TOOL_CALLS: 1000,
    ...settings,
  };
  const outages = [];
  let keys = 0;
  async function startNode(PORT) {
    // By its key, the model can tell which node is asking.
    const key = `node-${keys++}`;
    const node = await startServer({ ...env, PORT, AWS_ACCESS_KEY_ID: key }, { files });
    started.push(Object.assign(node, { key }));
    await node.ready(async () => (await node.get("/ready")).status === 200);
    return node;
  }
  const ports = [await freePort(), await freePort()];
  const nodes = await Promise.all(ports.map(startNode));

  return {
    front: await startNginx(t, ports),
    nodes,
    upstream,
    effects,
    outages,
    leaseMs: env.LEASE_MS,
    /** When the node that sent this request to the model was killed, if it was. */
    killedAt: ({ headers }) => started.find(({ key }) => headers.authorization.includes(`=${key}/`)).killedAt,
    async restartDatabase(signal, downMs) {
      const from = Date.now();
      await postgres.stop(signal);
      await sleep(downMs);
      await postgres.start();
      outages.push({ from, to: Date.now() });
    },
    /** Ends a node with `signal` and starts another in its place. Gives the old one's exit status. */
    async replaceNode(index, signal, downMs = 0) {
      if (signal === "SIGKILL") nodes[index].killedAt = Date.now();
      const status = await nodes[index].stop(signal);
      await sleep(downMs);
      nodes[index] = await startNode(ports[index]);
      return status;
    },
    /** A node that has seen nothing, so whatever it serves comes from the database. */
    startWitness: async () => startNode(await freePort()),
  };
}
