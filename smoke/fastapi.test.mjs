// Tools from the OpenAPI document that a running FastAPI service publishes, called as its users.
import assert from "node:assert/strict";
import { freePort, inRepository, PROVIDERS, setup, startProcess, test, until } from "./support/harness.mjs";
import { script } from "./support/upstream.mjs";

for (const provider of PROVIDERS) {
  test(`${provider}: a FastAPI service that starts late is mounted, and is called as each user`, async (t) => {
    const port = await freePort();
    const headers = { Authorization: "Bearer {caller.token}" };
    const tools = { openApis: { orders: { spec: `http://127.0.0.1:${port}/openapi.json`, headers } } };
    const files = { "tools.json": JSON.stringify(tools) };
    const { server } = await setup(t, { provider, env: { BUILTIN_TOOLS: "none" }, files });
    const env = { PATH: process.env.PATH };
    const service = startProcess("python3", [inRepository("smoke/peers/orders.py"), String(port)], { env });
    t.after(() => service.stop());
    await until(async () => (await server.get("/mcp/tools")).body.tools.length === 4, "the four operations", 90_000);

    /** Has the model make one call, and gives the text of its result. */
    async function call(token, name, input) {
      const message = script({ tools: [{ name, input }] });
      const { body } = await server.call("POST", "/chat", { message }, { "X-User-Token": token });
      return body.reply.replace(/^results: /, "");
    }
    const asAlice = async (name, input) => JSON.parse(await call("token-of-alice", name, input));

    const lines = [{ name: "Bicycle", quantity: 1, parts: [{ name: "Wheel", quantity: 2, parts: [] }] }];
    const order = { lines, speed: "fast", note: null };
    assert.deepEqual(await asAlice("save_orders__order_id__put", { order_id: "é 1?", ...order }), order);
    await asAlice("save_orders__order_id__put", { order_id: "2", lines: [] });
    assert.deepEqual(await asAlice("search_orders_get", { speed: ["fast", "faster"] }), ["é 1?"]);
    assert.equal(await call("token-of-bob", "search_orders_get", {}), "[]");
    const note = { order_id: "2", note: "1 + 1 & more", "x-author": "Alice" };
    assert.equal((await asAlice("annotate_orders__order_id__note_post", note)).note, "1 + 1 & more (Alice)");
    assert.equal(await asAlice("total_totals_post", { body: [1, 2, 3] }), 6);
    assert.match(await call("token-of-nobody", "search_orders_get", {}), /401.*Unknown token \[redacted\]/);
  });
}
