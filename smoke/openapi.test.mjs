// The server against its own /openapi.json: requests made up by schemathesis, and the events of real turns.
import assert from "node:assert/strict";
import Ajv from "ajv/dist/2020.js";
import { bedrock } from "./support/dialects.mjs";
import { calculate } from "./support/frontends.mjs";
import { deltaOf, inRepository, setup, startProcess, test, until } from "./support/harness.mjs";
import { script } from "./support/upstream.mjs";

const KEY = "backend-key";
const ENDLESS = "/sessions/{id}/events";
const CHECKS = [
  "not_a_server_error",
  "status_code_conformance",
  "content_type_conformance",
  "response_headers_conformance",
  "response_schema_conformance",
  "ignored_auth",
  "use_after_free",
];

/** Gives the number of operations that were tested. */
async function fuzz(t, server, ...filter) {
  const options = {
    "--checks": CHECKS.join(),
    "--header": `Authorization: Bearer ${KEY}`,
    // Without this one, /mcp answers only 406.
    "-H": "Accept: application/json, text/event-stream",
    "--seed": "1",
    "--max-examples": "20",
    "--generation-database": "none",
    "--request-timeout": "30",
    "--suppress-health-check": "all",
  };
  const args = ["run", `${server.url}/openapi.json`, "--no-color", ...Object.entries(options).flat(), ...filter];
  const run = startProcess("schemathesis", args, { cwd: server.cwd, env: { PATH: process.env.PATH } });
  t.after(() => run.stop());
  assert.equal(await run.exited, 0, run.log);
  t.diagnostic(run.log.match(/\d+ generated.*/)[0]);
  return Number(run.log.match(/Tested: (\d+)/)[1]);
}

test("schemathesis finds no server error and no reply outside the spec", async (t) => {
  const { server, upstream } = await setup(t, { env: { API_KEYS: KEY } });
  // An echo would fit no outputSchema, and would rightly fail the turn with 502.
  upstream.override = ({ system }, response) => {
    if (!system.includes("JSON Schema")) return undefined;
    const reply = { calls: [], hasText: true, stop: "end_turn", usage: { input: 1, output: 1 } };
    response.writeHead(200, { "content-type": bedrock.contentType });
    return response.end(Buffer.concat([bedrock.open(reply), bedrock.token("{}"), ...bedrock.close(reply)]));
  };
  // First, while there is no session: on one that exists, this stream would never end.
  const endless = await fuzz(t, server, "--include-path", ENDLESS, "--phases", "coverage,fuzzing");
  const others = await fuzz(t, server, "--exclude-path", ENDLESS);

  // schemathesis passes over the route that it got the spec from.
  const { "/openapi.json": _, ...paths } = (await server.get("/openapi.json")).body.paths;
  assert.equal(endless + others, Object.values(paths).flatMap(Object.keys).length, "every operation was tested");
});

const resolved = (schema, { schemas }) => schemas[schema.$ref?.split("/").at(-1)] ?? schema;

/** A copy in which objects allow no field that they do not list, so that an undocumented one fails too. */
function closed(components) {
  function close(_, value) {
    // The parts of an allOf are joined first, or each would refuse the other's fields.
    const parts = value?.allOf?.map((part) => resolved(part, components)) ?? [value];
    if (!parts.every((part) => part?.type === "object" && part.properties)) return value;
    const properties = Object.assign({}, ...parts.map((part) => part.properties));
    const required = parts.flatMap((part) => part.required ?? []);
    return { additionalProperties: false, ...parts[0], properties, required };
  }
  return JSON.parse(JSON.stringify(components, close));
}

const EVERYTHING = inRepository("node_modules/@modelcontextprotocol/server-everything/dist/index.js");
const TOOLS = {
  mcpServers: { everything: { command: process.execPath, args: [EVERYTHING, "stdio"] } },
  componentTools: { show_form: { description: "A form", component: "form", submitTo: "calculate" } },
};

/** Every kind of turn, one after another in session "s". */
async function playTurns(server) {
  const turn = async (body) => (await server.chat({ sessionId: "s", ...body })).body;
  const slow = await until(async () => (await server.get("/mcp/tools")).text.match(/\w*long_running\w*/), "its tools");

  const tools = [calculate("1 + 1"), calculate("1 +"), { name: "made_up" }, { name: "show_form" }];
  await turn({ message: script({ text: ["<thinking>Hm.</thinking>", "Working."], tools }) });
  await turn({ message: script({ tools: [{ name: slow[0], input: { duration: 0.1, steps: 2 } }] }) });
  await turn({ message: script({ tokens: 3, breakAfter: 2 }) });
  await turn({ regenerate: true });
  const [activeMessage] = (await server.get("/sessions/s")).body.messages.at(-1).metadata.versions;
  await server.call("PATCH", "/sessions/s", { activeMessage });
  await turn({ message: "taboo" });
  await turn({ message: script({ text: "That is taboo." }) });
  await turn({ message: script({ refuse: [403] }) });
  await turn({ message: script({ text: "Cut", stop: "max_tokens" }) });
  for (const approve of [true, false]) {
    const { interrupts } = await turn({
      message: script({ tools: [{ name: "get_current_time", input: { timezone: "UTC" } }] }),
    });
    await turn({ responses: [{ interruptId: interrupts[0].id, approve }] });
  }
  await server.call("POST", "/mcp/tools/call", {
    sessionId: "s",
    tool_call: { name: "calculate", arguments: { expression: "2" } },
  });
  const message = script({ tokens: 2, breakAfter: 1, how: "hang" });
  await server.stream({ sessionId: "s", message }, { stop: deltaOf });
  await server.call("POST", "/sessions/s/cancel");
}

test("every event of real turns matches its schema, and every event in the spec occurs", async (t) => {
  const env = {
    APPROVAL_REQUIRED_TOOLS: "get_current_time",
    MODERATION_BLOCKED_TERMS: "taboo",
    MODERATION_SCOPE: "input,output",
    RATE_LIMIT_MAX_TOOL_CALLS: 100,
  };
  const { server } = await setup(t, { env, files: { "tools.json": JSON.stringify(TOOLS) } });
  await playTurns(server);
  const stop = ({ event, data }) => event === "done" && data.stopReason === "cancelled";
  const events = await server.read("/sessions/s/events", { stop });

  const { paths, components } = (await server.get("/openapi.json")).body;
  const ajv = new Ajv({ strict: false, validateFormats: false });
  const check = (schema, value) =>
    assert.ok(ajv.validate(schema, value), `${JSON.stringify(value)}: ${ajv.errorsText()}`);
  const rooted = (schema) => ({ ...schema, components: closed(components) });
  const contentOf = (path) => paths[path].get.responses[200].content;

  const frame = resolved(contentOf(ENDLESS)["text/event-stream"].schema, components);
  const eventSchema = rooted(frame.properties.data.contentSchema);
  for (const { data } of events) check(eventSchema, data);
  for (const wrong of [{ type: "componentEvent" }, { ...events[0].data, extra: 1 }]) {
    assert.equal(ajv.validate(eventSchema, wrong), false, "the schema can refuse an event");
  }
  check(rooted(contentOf("/sessions/{id}")["application/json"].schema), (await server.get("/sessions/s")).body);

  const described = closed(components).schemas.AgentEvent.oneOf.map(({ properties }) => properties.type.enum[0]);
  assert.deepEqual(new Set(events.map(({ event }) => event)), new Set([...described, "session", "done", "error"]));
});
