// Small loopback services for the server under test to call: an MCP server and a plain HTTP API.
import { randomUUID } from "node:crypto";
import http from "node:http";
import { bodyOf } from "./client.mjs";
import { listenOn } from "./processes.mjs";

/**
 * @typedef {{after(cleanUp: () => void): void}} Owner a test, which stops the service when it ends
 * @typedef {{method?: string, url?: string, headers: http.IncomingHttpHeaders, text: string}} Request
 */

/**
 * @param {Owner} t
 * @param {(request: Request, response: http.ServerResponse) => Promise<unknown>} handler
 */
async function listen(t, handler, port = 0) {
  const server = http.createServer({ keepAliveTimeout: 120_000 }, async (request, response) => {
    const text = await bodyOf(request).catch(() => undefined);
    if (text === undefined) return; // The caller died while sending.
    await handler({ method: request.method, url: request.url, headers: request.headers, text }, response);
  });
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${await listenOn(server, port)}`;
}

/** @type {(response: http.ServerResponse, status: number, body: unknown, headers?: object) => unknown} */
const json = (response, status, body, headers) =>
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));

export const never = () => new Promise(() => {});

/** @param {string} text */
export const says = (text) => ({ content: [{ type: "text", text }] });

/**
 * An HTTP API that answers every request with `answer(request)` as JSON and records it in `requests`.
 * @param {Owner} t
 * @param {(request: Request) => unknown} answer
 */
export async function startApi(t, answer = () => ({ ok: true })) {
  /** @type {Request[]} */
  const requests = [];
  const url = await listen(t, async (request, response) => {
    requests.push(request);
    json(response, 200, await answer(request));
  });
  return { url, requests };
}

/**
 * An MCP server (Streamable HTTP, revision 2025-11-25) that lists one tool a page.
 * `forget()` drops its sessions, as a restart would.
 * @param {Owner} t
 * @param {Record<string, {run(input: any): unknown, [field: string]: unknown}>} tools each one's code and listing
 * @param {{port?: number, lostStatus?: number}} options
 */
export async function startMcp(t, tools, { port, lostStatus = 404 } = {}) {
  const sessions = new Set();
  /** @type {any[]} */
  const calls = [];

  /** @param {number} page */
  function list(page) {
    const all = Object.entries(tools).map(([name, { run: _run, ...listing }]) => ({
      name,
      description: `The ${name} tool`,
      inputSchema: { type: "object" },
      ...listing,
    }));
    return { tools: all.slice(page, page + 1), ...(page + 1 < all.length && { nextCursor: String(page + 1) }) };
  }

  /** @type {Parameters<typeof listen>[1]} */
  async function handle({ method, headers, text }, response) {
    if (method !== "POST") return response.writeHead(405).end();
    const { id, method: verb, params } = JSON.parse(text);
    /** @type {(result: unknown, headers?: object) => unknown} */
    const reply = (result, more) => json(response, 200, { jsonrpc: "2.0", id, result }, more);
    /** @type {(status: number, code: number, message: string) => unknown} */
    const fail = (status, code, message) =>
      json(response, status, { jsonrpc: "2.0", id: id ?? null, error: { code, message } });

    if (verb === "initialize") {
      const session = randomUUID();
      sessions.add(session);
      const serverInfo = { name: "scripted", version: "1" };
      return reply(
        { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo },
        { "mcp-session-id": session },
      );
    }
    if (verb === "server/discover") return fail(200, -32601, "Method not found");
    if (!sessions.has(headers["mcp-session-id"])) return fail(lostStatus, -32000, "No valid session ID provided");
    if (id === undefined) return response.writeHead(202).end();
    if (verb === "ping") return reply({});
    if (verb === "tools/list") return reply(list(Number(params?.cursor ?? 0)));
    if (verb !== "tools/call" || !tools[params.name]) return fail(200, -32601, "Method not found");
    calls.push({ ...params, headers });
    reply(await tools[params.name].run(params.arguments));
  }

  return { url: `${await listen(t, handle, port)}/mcp`, calls, forget: () => sessions.clear() };
}
