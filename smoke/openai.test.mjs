// OpenAI's own packages for JavaScript and Python, and its Agents SDK, as clients of the routes under /v1.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import OpenAI from "openai";
import { LOOK, LOOK_TOOL, SUM } from "./support/frontends.mjs";
import { freePort, inRepository, setup, startProcess, test } from "./support/harness.mjs";
import { script, tokens } from "./support/upstream.mjs";

const model = "default";
const asking = (...steps) => [{ role: "user", content: script(...steps) }];
const clientOf = ({ url }) => new OpenAI({ baseURL: `${url}/v1`, apiKey: "unused" });
const LOOK_FUNCTION = { name: LOOK.name, description: LOOK_TOOL.description, parameters: { type: "object" } };
const FORMAT = { name: "city", strict: true, schema: { type: "object", required: ["city"] } };
const FENCED = { text: ["```json\n", '{"city":"Oslo"}', "\n```"] };

/** `restart` kills the server, and starts another on the same port and database. */
async function setupOnSqlite(t, settings) {
  const folder = mkdtempSync(join(tmpdir(), "rejoin-openai-"));
  const database = { DATABASE_URL: `sqlite://${join(folder, "chat.db")}`, LEASE_MS: 1000 };
  const env = { ...database, PORT: await freePort(), ...settings };
  const { server, upstream } = await setup(t, { env });
  async function restart() {
    await server.stop();
    await setup(t, { env, upstream });
  }
  t.after(() => t.after(() => rmSync(folder, { recursive: true, force: true })));
  return { server, restart };
}

test("JavaScript: completions stream, parse, and run the client's tools beside the server's", async (t) => {
  const { models, chat } = clientOf((await setup(t)).server);
  assert.equal((await models.list()).data[0].id, model);

  const stream = chat.completions.stream({ model, messages: asking({ text: ["<thinking>Hm.</thinking>", "A", "B"] }) });
  assert.equal(await stream.finalContent(), "AB");

  const response_format = { type: "json_schema", json_schema: FORMAT };
  const parsed = await chat.completions.parse({ model, messages: asking(FENCED), response_format });
  assert.deepEqual(parsed.choices[0].message.parsed, { city: "Oslo" });

  for (const stream of [false, true]) {
    const look = { ...LOOK_FUNCTION, parse: JSON.parse, function: ({ format }) => `seen as ${format}` };
    const tools = [{ type: "function", function: look }];
    const runner = chat.completions.runTools({ model, stream, tools, messages: asking({ tools: [SUM, LOOK] }) });
    assert.match(await runner.finalContent(), /"result":2.*seen as text/);
  }

  const broken = chat.completions.stream({ model, messages: asking({ tokens: 4, breakAfter: 2 }) });
  await assert.rejects(broken.finalContent(), { code: "model_failed" });
  const two = chat.completions.create({ model, messages: asking(), n: 2 });
  await assert.rejects(two, { status: 400, param: "n" });
});

test("JavaScript: responses stream, parse, run the client's tools, and are cancelled", async (t) => {
  const { responses } = clientOf((await setup(t)).server);
  const tools = [{ type: "function", ...LOOK_FUNCTION }];

  const first = { text: ["<thinking>Hm.</thinking>", "A", "B"], tools: [SUM, LOOK], breakAfter: 2 };
  const paused = await responses.stream({ model, tools, input: script(first) }).finalResponse();
  assert.deepEqual(
    paused.output.map(({ type }) => type),
    ["reasoning", "message", "mcp_call", "function_call"],
  );
  const input = [{ type: "function_call_output", call_id: paused.output[3].call_id, output: "seen" }];
  const done = await responses.create({ model, tools, input, previous_response_id: paused.id });
  assert.match(done.output_text, /"result":2.*seen/);

  const text = { format: { type: "json_schema", ...FORMAT } };
  assert.deepEqual((await responses.parse({ model, text, input: script(FENCED) })).output_parsed, { city: "Oslo" });

  const endless = script({ tokens: 2, breakAfter: 1, how: "hang" });
  const { id } = await responses.create({ model, background: true, input: endless });
  assert.equal((await responses.cancel(id)).status, "cancelled");
  await responses.delete(id);
  await assert.rejects(responses.retrieve(id), OpenAI.NotFoundError);
});

test("JavaScript: a response is rejoined after kill -9", async (t) => {
  const { server, restart } = await setupOnSqlite(t);
  const { responses } = clientOf(server);
  const seen = [];
  const input = script({ tokens: 5, breakAfter: 3, how: "hang" });
  for await (const event of await responses.create({ model, input, stream: true })) {
    seen.push(event);
    if (event.delta === "t2 ") break;
  }

  await restart();
  const stream = responses.stream({ response_id: seen[0].response.id, starting_after: seen.at(-1).sequence_number });
  for await (const event of stream) seen.push(event);

  assert.deepEqual(
    seen.map(({ sequence_number }) => sequence_number),
    [...seen.keys()],
  );
  assert.equal((await stream.finalResponse()).output_text, tokens(5).join(""));
});

test("Python: the same, and a conversation through the Agents SDK", async (t) => {
  const { server, restart } = await setupOnSqlite(t, { APPROVAL_REQUIRED_TOOLS: "get_current_time" });
  const args = [inRepository("smoke/peers/openai_clients.py"), `${server.url}/v1`];
  const python = startProcess("python3", args, { env: { PATH: process.env.PATH } });
  t.after(() => python.stop());

  await python.ready(() => python.log.includes("Kill the server."));
  await restart();

  assert.equal(await python.exited, 0, python.log);
});
