// Metrics as Prometheus reads them, spans as a collector receives them, and JSON logs.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { calculate } from "./support/frontends.mjs";
import { deltaOf, freePort, named, open, setup, test, until } from "./support/harness.mjs";
import { never, says, startApi, startMcp } from "./support/services.mjs";
import { script } from "./support/upstream.mjs";

const bearer = (key) => ({ authorization: `Bearer ${key}` });

const PARSE = `
import importlib, json, sys
families = importlib.import_module(sys.argv[1]).text_string_to_metric_families(sys.stdin.read())
print(json.dumps([[sample.name, sample.labels, sample.value] for family in families for sample in family.samples]))`;

/** The samples in `text`, keyed as `name{label=value,...}` without the prefix `rejoin_`. */
function parse(text, parser = "prometheus_client.parser") {
  const samples = JSON.parse(execFileSync("python3", ["-c", PARSE, parser], { input: text }));
  const keyOf = (name, labels) => {
    const pairs = Object.entries(labels).map((pair) => pair.join("="));
    return name.match(/^rejoin_(.+)/)[1] + (pairs.length ? `{${pairs.sort()}}` : "");
  };
  return Object.fromEntries(samples.map(([name, labels, value]) => [keyOf(name, labels), value]));
}

const scrape = async (server) => parse((await server.get("/metrics")).text);
const reaches = (server, key, value) => until(async () => (await scrape(server))[key] === value, `${key} ${value}`);
const only = (samples, prefix) => Object.fromEntries(Object.entries(samples).filter(([key]) => key.startsWith(prefix)));

function sqliteUrl(t) {
  const folder = mkdtempSync(join(tmpdir(), "rejoin-metrics-"));
  t.after(() => rmSync(folder, { recursive: true, force: true }));
  return `sqlite://${join(folder, "chat.db")}`;
}

test("promtool and prometheus_client accept /metrics, in both formats and with awkward labels", async (t) => {
  const [name, mcp] = ['a "quoted\\" name', await startMcp(t, { ping: { run: () => says("pong") } })];
  const files = { "tools.json": JSON.stringify({ mcpServers: { [name]: { url: mcp.url } } }) };
  const { server } = await setup(t, { files, env: { MODERATION_BLOCKED_TERMS: "taboo" } });
  const check = (text) => execFileSync("promtool", ["check", "metrics"], { input: text });
  check((await server.get("/metrics")).text);
  await server.chat({ message: script({ tools: [calculate("1 + 1")] }) });
  await server.chat({ message: "taboo" });
  await reaches(server, `mcp_server_up{server=${name}}`, 1);

  const classic = await server.get("/metrics");
  const modern = await server.get("/metrics", { accept: "application/openmetrics-text;version=1.0.0" });
  check(classic.text);
  assert.match(classic.headers["content-type"], /^text\/plain; version=0\.0\.4/);
  assert.match(modern.headers["content-type"], /^application\/openmetrics-text/);
  assert.deepEqual(parse(modern.text, "prometheus_client.openmetrics.parser"), parse(classic.text));
});

test("turns, tokens, tool calls and interventions are counted", async (t) => {
  const env = { MODERATION_BLOCKED_TERMS: "taboo", APPROVAL_REQUIRED_TOOLS: "get_current_time" };
  const { server } = await setup(t, { env });
  const tools = [calculate("1 + 1"), calculate("1 +"), { name: "made_up" }];
  const gated = { name: "get_current_time", input: { timezone: "UTC" } };
  const usages = [];
  for (const message of [script({ tools }, { tokens: 3 }), script({ tools: [gated] }), "taboo"]) {
    usages.push((await server.chat({ message })).body.usage);
  }
  assert.equal((await server.chat({ message: script({ refuse: [403] }) })).status, 502);

  const samples = await scrape(server);
  assert.deepEqual(only(samples, "turns_total"), {
    "turns_total{outcome=endTurn}": 1,
    "turns_total{outcome=interrupt}": 1,
    "turns_total{outcome=guardrailIntervened}": 1,
    "turns_total{outcome=error}": 1,
  });
  const sum = (field) => usages.reduce((total, usage) => total + usage[field], 0);
  assert.deepEqual(only(samples, "tokens_total"), {
    "tokens_total{type=input}": sum("inputTokens"),
    "tokens_total{type=output}": sum("outputTokens"),
  });
  assert.deepEqual(only(samples, "tool_calls_total"), {
    "tool_calls_total{status=success,tool=calculate}": 1,
    "tool_calls_total{status=error,tool=calculate}": 1,
    "tool_calls_total{status=refused,tool=(unknown)}": 1,
  });
  assert.deepEqual(only(samples, "tool_call_duration_seconds_count"), {
    "tool_call_duration_seconds_count{tool=calculate}": 2,
  });
  assert.deepEqual(only(samples, "interventions_total"), {
    "interventions_total{action=deny,name=moderation,stage=input}": 1,
    "interventions_total{action=confirm,name=approval,stage=toolCall}": 1,
  });
  assert.equal(samples.time_to_first_token_seconds_count, 2, "once for each turn in which the model spoke");
});

test("running turns and open streams rise and fall, and a resume is counted", async (t) => {
  const { server } = await setup(t);
  const message = script({ tokens: 2, breakAfter: 1, how: "hang" });
  const head = await server.stream({ message, sessionId: "s" }, { stop: deltaOf });
  await reaches(server, "open_streams", 0);
  assert.equal((await scrape(server)).resumes_total, 0);

  const tail = server.resume("s", head.at(-1).id);
  await reaches(server, "open_streams", 1);
  const during = await scrape(server);
  assert.deepEqual([during.running_turns, during.resumes_total], [1, 1]);

  await server.call("POST", "/sessions/s/cancel");
  await tail;
  await reaches(server, "running_turns", 0);
  await reaches(server, "open_streams", 0);
  assert.deepEqual(only(await scrape(server), "turns_total"), { "turns_total{outcome=cancelled}": 1 });
});

test("a turn taken up after kill -9 counts as a recovery, and its commits are timed", async (t) => {
  const env = { DATABASE_URL: sqliteUrl(t), LEASE_MS: 1000 };
  const { server: first, upstream } = await setup(t, { env });
  const message = script({ tokens: 2, breakAfter: 1, how: "hang" });
  await first.stream({ message, sessionId: "s" }, { stop: deltaOf });
  assert.equal((await scrape(first)).recoveries_total, 0);
  await first.stop("SIGKILL");

  const { server } = await setup(t, { env, upstream });
  assert.equal((await server.resume("s", 0)).at(-1).event, "done");
  const samples = await scrape(server);
  assert.equal(samples.recoveries_total, 1);
  assert.ok(samples.store_commit_duration_seconds_count > 0);
});

test("an MCP server's state follows it up and down", async (t) => {
  const port = await freePort();
  const files = { "tools.json": JSON.stringify({ mcpServers: { late: { url: `http://127.0.0.1:${port}/mcp` } } }) };
  const { server } = await setup(t, { files });
  await reaches(server, "mcp_server_up{server=late}", 0);

  let stop;
  await startMcp({ after: (cleanUp) => t.after((stop = cleanUp)) }, { ping: { run: () => says("pong") } }, { port });
  await reaches(server, "mcp_server_up{server=late}", 1);
  stop();
  await server.chat({ message: script({ tools: [{ name: "ping" }] }) });
  await reaches(server, "mcp_server_up{server=late}", 0);
});

test("the metrics key opens /metrics and no other route that needs a credential", async (t) => {
  const { server } = await setup(t, { env: { API_KEYS: "backend-key", METRICS_API_KEYS: "metrics-key" } });
  await server.chat({ message: "hello", sessionId: "s" }, bearer("backend-key"));
  const statusFor = async (headers) => (await server.get("/metrics", headers)).status;
  assert.deepEqual(
    await Promise.all([bearer("metrics-key"), bearer("backend-key"), bearer("other"), {}].map(statusFor)),
    [200, 200, 401, 401],
  );

  const { paths } = (await server.get("/openapi.json")).body;
  const closed = Object.entries(paths).flatMap(([path, item]) =>
    Object.keys(item)
      .filter((method) => path !== "/metrics" && !item[method].security?.some((way) => !Object.keys(way).length))
      .map((method) => [method.toUpperCase(), path.replaceAll(/{[^}]*}/g, "s")]),
  );
  assert.ok(closed.length > 10);
  for (const [method, path] of closed) {
    const body = ["POST", "PATCH"].includes(method) ? { message: "hello" } : undefined;
    const response = await open(`${server.url}${path}?sessionId=s`, { method, body, headers: bearer("metrics-key") });
    response.destroy();
    assert.equal(response.statusCode, 401, `${method} ${path}`);
  }
});

const CALLER = { traceId: "0af7651916cd43dd8448eb211c80319c", spanId: "b7ad6b7169203331" };
const traceparentOf = ({ traceId, spanId }) => `00-${traceId}-${spanId}-01`;

const plain = ({ stringValue, intValue, arrayValue }) => stringValue ?? arrayValue?.values.map(plain) ?? +intValue;
const attributesOf = ({ attributes }) => Object.fromEntries(attributes.map(({ key, value }) => [key, plain(value)]));

/** A server that exports to a loopback collector. `finish()` stops it and gives every span, oldest first. */
async function setupTracing(t, { env, files } = {}) {
  const collector = await startApi(t, () => ({}));
  const otel = { OTEL_EXPORTER_OTLP_ENDPOINT: collector.url, OTEL_EXPORTER_OTLP_PROTOCOL: "http/json" };
  const { server } = await setup(t, { provider: "anthropic", files, env: { ...otel, ...env } });
  async function finish() {
    assert.equal(await server.stop("SIGTERM"), 0);
    return collector.requests
      .flatMap(({ text }) => JSON.parse(text).resourceSpans)
      .flatMap(({ resource, scopeSpans }) =>
        scopeSpans.flatMap(({ spans }) => spans.map((span) => ({ ...span, resource: attributesOf(resource) }))),
      )
      .map((span) => ({ ...span, attributes: attributesOf(span) }))
      .sort((a, b) => Number(BigInt(a.startTimeUnixNano) - BigInt(b.startTimeUnixNano)));
  }
  return { server, collector, finish };
}

const privateTurn = () => ({
  sessionId: "s",
  message: `a private question ${script({ tools: [calculate("1234.5 * 2")] }, { text: "a private answer" })}`,
});

test("a tool turn is one span with a child for each model call and tool call, and no content", async (t) => {
  const { server, finish } = await setupTracing(t);
  const { usage } = (await server.chat(privateTurn())).body;
  const spans = await finish();

  const [turn, ask, tool, answer] = spans;
  assert.deepEqual(
    spans.map(({ name, traceId, parentSpanId }) => [name, traceId, parentSpanId ?? ""]),
    [
      ["invoke_agent rejoin", turn.traceId, ""],
      ["chat scripted", turn.traceId, turn.spanId],
      ["execute_tool calculate", turn.traceId, turn.spanId],
      ["chat scripted", turn.traceId, turn.spanId],
    ],
  );
  assert.equal(turn.resource["service.name"], "rejoin");
  assert.equal(turn.attributes["gen_ai.conversation.id"], "s");
  assert.equal(turn.attributes["gen_ai.usage.output_tokens"], usage.outputTokens);
  assert.deepEqual(ask.attributes["gen_ai.response.finish_reasons"], ["toolUse"]);
  assert.equal(tool.attributes["gen_ai.tool.name"], "calculate");
  assert.deepEqual(answer.attributes, {
    "gen_ai.operation.name": "chat",
    "gen_ai.provider.name": "anthropic",
    "gen_ai.request.model": "scripted",
    "gen_ai.request.max_tokens": 4096,
    "gen_ai.response.finish_reasons": ["endTurn"],
    "gen_ai.usage.input_tokens": 11,
    "gen_ai.usage.output_tokens": 2,
  });
  assert.doesNotMatch(JSON.stringify(spans), /private|1234\.5|result/);
});

test("spans hold the content when that is asked for, but never blocked input", async (t) => {
  const env = { OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: true, MODERATION_BLOCKED_TERMS: "taboo" };
  const { server, finish } = await setupTracing(t, { env });
  await server.chat(privateTurn());
  await server.chat({ message: "taboo" });
  const spans = await finish();

  const [turn, ask, tool, answer] = spans.map(({ attributes }) => attributes);
  for (const span of [turn, ask]) assert.match(span["gen_ai.input.messages"], /a private question/);
  for (const span of [turn, answer]) assert.match(span["gen_ai.output.messages"], /a private answer/);
  assert.deepEqual(JSON.parse(tool["gen_ai.tool.call.arguments"]), { expression: "1234.5 * 2" });
  assert.deepEqual(JSON.parse(tool["gen_ai.tool.call.result"]), { result: 2469 });
  assert.doesNotMatch(JSON.stringify(spans), /taboo/);
});

test("a failed attempt, tool call or turn marks its own span as an error", async (t) => {
  const { server, finish } = await setupTracing(t);
  await server.chat({ message: script({ refuse: [500], tools: [calculate("1 +")] }) });
  await server.chat({ message: script({ refuse: [403] }) });

  const hasFailed = ({ status, attributes }) => status?.code === 2 && "error.type" in attributes;
  assert.deepEqual(
    (await finish()).map((span) => span.name + (hasFailed(span) ? " failed" : "")),
    [
      ...["invoke_agent rejoin", "chat scripted failed", "chat scripted", "execute_tool calculate failed"],
      ...["chat scripted", "invoke_agent rejoin failed", "chat scripted failed"],
    ],
  );
});

/** An HTTP tool and an MCP tool. `call` runs both under CALLER's trace, and gives the `traceparent` that each got. */
async function startTracedTools(t) {
  const [api, mcp] = [await startApi(t), await startMcp(t, { over_mcp: { run: () => says("ok") } })];
  const tools = {
    mcpServers: { peer: { url: mcp.url } },
    httpTools: { over_http: { description: "x", url: api.url } },
  };
  async function call(server) {
    await until(async () => (await server.get("/mcp/tools")).text.includes("over_mcp"), "the MCP tool");
    const message = script({ tools: [{ name: "over_http" }, { name: "over_mcp" }] });
    await server.chat({ message }, { traceparent: traceparentOf(CALLER) });
    return [api.requests[0].headers.traceparent, mcp.calls[0]._meta.traceparent];
  }
  return { files: { "tools.json": JSON.stringify(tools) }, call };
}

test("a turn joins the caller's trace, and HTTP and MCP tools are told their own span", async (t) => {
  const { files, call } = await startTracedTools(t);
  const { server, finish } = await setupTracing(t, { files });
  const received = await call(server);
  const spans = await finish();

  assert.deepEqual([spans[0].traceId, spans[0].parentSpanId], [CALLER.traceId, CALLER.spanId]);
  const spanOf = (tool) => spans.find(({ name }) => name === `execute_tool ${tool}`);
  assert.deepEqual(received, ["over_http", "over_mcp"].map(spanOf).map(traceparentOf));
});

test("with no collector, tools get the caller's traceparent as it came", async (t) => {
  const { files, call } = await startTracedTools(t);
  const { server } = await setup(t, { files });
  assert.deepEqual(await call(server), [CALLER, CALLER].map(traceparentOf));
});

test("a malformed traceparent starts a new trace", async (t) => {
  const { server, finish } = await setupTracing(t);
  assert.equal((await server.chat({ message: "hello" }, { traceparent: "00-nonsense" })).status, 200);
  const [turn] = await finish();
  assert.deepEqual([turn.name, turn.parentSpanId ?? ""], ["invoke_agent rejoin", ""]);
});

test("settings in LangSmith's form send protobuf to /otel/v1/traces with its headers", async (t) => {
  const collector = await startApi(t);
  const settings = [
    `OTEL_EXPORTER_OTLP_ENDPOINT=${collector.url}/otel`,
    'OTEL_EXPORTER_OTLP_HEADERS="x-api-key=trace-key,Langsmith-Project=support"',
    "OTEL_SERVICE_NAME=support-agent",
  ];
  const { server } = await setup(t, { files: { ".env": settings.join("\n") } });
  await server.chat({ message: "hello" });
  await server.stop("SIGTERM");

  const [{ url, headers, text }] = collector.requests;
  assert.deepEqual(
    [url, headers["content-type"], headers["x-api-key"], headers["langsmith-project"]],
    ["/otel/v1/traces", "application/x-protobuf", "trace-key", "support"],
  );
  assert.match(text, /support-agent[^]*invoke_agent rejoin/);
});

for (const state of ["dead", "silent"]) {
  test(`a ${state} collector neither fails turns nor holds up the exit`, async (t) => {
    const silent = await startApi(t, never);
    const env = {
      OTEL_EXPORTER_OTLP_ENDPOINT: state === "silent" ? silent.url : `http://127.0.0.1:${await freePort()}`,
      // Longer than the test may take, so that a turn or an exit that waited for the export would fail it.
      OTEL_EXPORTER_OTLP_TIMEOUT: 3_600_000,
      OTEL_BSP_SCHEDULE_DELAY: 1,
      OTEL_BSP_MAX_QUEUE_SIZE: 4,
    };
    const { server } = await setup(t, { env });
    await server.chat({ message: "first" });
    if (state === "silent") await until(() => silent.requests.length, "an export to hang");
    for (let i = 0; i < 10; i++) assert.equal((await server.chat({ message: `${i}` })).body.reply, `echo: ${i}`);
    assert.equal(await server.stop("SIGTERM"), 0);
  });
}

test("every JSON log line parses, and a turn's lines carry its session and request id", async (t) => {
  const { server } = await setup(t, { env: { LOG_FORMAT: "json" } });
  const { headers } = await server.chat({ ...privateTurn(), sessionId: "good" });
  const failing = { message: script({ refuse: [403] }), sessionId: "bad" };
  assert.equal(named(await server.stream(failing, { headers: { "x-request-id": "request-2" } }), "error").length, 1);
  await server.stop("SIGTERM");

  const lines = server.log.trim().split("\n").map(JSON.parse);
  assert.deepEqual(
    lines.filter(({ span }) => span?.session).map(({ level, span }) => [level, span.session, span.request_id]),
    [
      ["INFO", "good", headers["x-request-id"]],
      ["WARN", "bad", "request-2"],
      ["INFO", "bad", "request-2"],
    ],
  );
  assert.doesNotMatch(server.log, /private/);
});
