// Each example, started by the command that examples/README.md gives.
import assert from "node:assert/strict";
import { dirname, join } from "node:path";
import { setupExample } from "./support/examples.mjs";
import { clientOf } from "./support/client.mjs";
import { inRepository, isListening, open, SERVER, setup, startProcess, test, until } from "./support/harness.mjs";
import { script } from "./support/upstream.mjs";

const calling = (name, input) => script({ tools: [{ name, input }] });

/** The JSON that the model got from a turn's one call, which the scripted model repeats. */
const resultIn = ({ body }) => JSON.parse(body.reply.replace(/^results: /, ""));

const offers = (server, names) =>
  until(async () => {
    const { tools } = (await server.get("/mcp/tools")).body;
    return (
      tools
        .map(({ name }) => name)
        .sort()
        .join() === names.join()
    );
  }, `exactly the tools ${names}`);

test("support: only Billing refunds, only once approved, and only the user's own order", async (t) => {
  const { server } = await setupExample(t, "support", { provider: "openai" });
  const printed = Object.fromEntries([...server.log.matchAll(/^(\w+)=(\S+)$/gm)].map((line) => line.slice(1)));
  const [shop, as] = [clientOf(printed.SHOP), (token) => ({ authorization: `Bearer ${token}` })];
  const status = async () => (await shop.get("/orders/1001", as(printed.USER_1))).body.status;
  async function refund(token, agent, approve) {
    const message = calling("refund_order", { id: 1001, reason: "Broken" });
    const { sessionId, interrupts, reply } = (await server.chat({ agent, message }, as(token))).body;
    if (!interrupts?.length) return reply;
    const responses = [{ interruptId: interrupts[0].id, approve }];
    return (await server.chat({ sessionId, responses }, as(token))).body.reply;
  }

  await refund(printed.USER_1, "default", true);
  await refund(printed.USER_1, "billing", false);
  assert.match(await refund(printed.USER_2, "billing", true), /You have no order 1001/);
  assert.equal(await status(), "delivered");
  await refund(printed.USER_1, "billing", true);
  assert.equal(await status(), "refunded");
  assert.match(await refund(printed.USER_1, "billing", true), /cannot be refunded/);

  const withOthersSignature = printed.USER_1.replace(/[^.]+$/, printed.USER_2.split(".")[2]);
  for (const headers of [{}, as(withOthersSignature)]) assert.equal((await shop.get("/orders", headers)).status, 401);
});

test("people: the same question is answered for whoever asks, and the model never learns an id", async (t) => {
  const { server, upstream } = await setupExample(t, "people");
  await offers(server, ["get_user_experiences", "get_user_profile", "get_user_qualification", "get_user_skills"]);
  const ask = async (tool, userId) => resultIn(await server.chat({ message: calling(tool), userId }));

  assert.equal((await ask("get_user_skills", "user-1"))[0].name, "Rust");
  assert.equal((await ask("get_user_skills", "user-2"))[0].name, "Interaction design");
  assert.equal((await ask("get_user_qualification", "user-2"))[0].degree, "MA Design");
  assert.equal((await ask("get_user_experiences", "user-1")).length, 2);
  assert.doesNotMatch(JSON.stringify(upstream.requests.map(({ body }) => body)), /user-[12]/);

  assert.equal((await ask("get_user_profile")).name, "Sample User One", "a caller that names no user");
  const stranger = await server.chat({ message: calling("get_user_profile"), userId: "user-3" });
  assert.match(stranger.body.reply, /no such user/);
});

test("expenses: an expense is added only once it is approved", async (t) => {
  const { server } = await setupExample(t, "expenses");
  await offers(server, ["add_expense", "list_expenses", "summarize_expenses"]);
  const count = async () => resultIn(await server.chat({ message: calling("list_expenses") })).length;

  for (const approve of [false, true]) {
    const taxi = { description: "Taxi", category: "travel", amount: 18.1 };
    const { sessionId, interrupts } = (await server.chat({ message: calling("add_expense", taxi) })).body;
    assert.equal(await count(), 2);
    await server.chat({ sessionId, responses: [{ interruptId: interrupts[0].id, approve }] });
    assert.equal(await count(), approve ? 3 : 2);
  }
  const totals = resultIn(await server.chat({ message: calling("summarize_expenses") }));
  assert.deepEqual(totals[0], { category: "travel", total: 60.1 });

  const withoutKey = await open(server.log.match(/tracker is at (\S+)/)[1], { method: "POST", body: {} });
  assert.equal(withoutKey.resume().statusCode, 401);
});

test("inventory: the model fills in a form, and what is submitted shows in the table", async (t) => {
  const { server } = await setupExample(t, "inventory");
  const sessionId = "shop";
  const draw = async (tool, input) =>
    (await server.chat({ message: calling(tool, input), sessionId })).body.components.at(-1);

  const form = await draw("show_item_form", { name: "Lentils", quantity: 20 });
  assert.deepEqual([form.component, form.props], ["form", { name: "Lentils", quantity: 20 }]);
  const submit = async (input) =>
    (await server.call("POST", "/mcp/tools/call", { tool_call: { name: form.submitTo, arguments: input }, sessionId }))
      .body;
  const item = { ...form.props, category: "food", price: 3 };
  assert.equal((await submit(form.props)).isError, true, "fields are missing");
  assert.equal((await submit(item)).isError, false);
  assert.match((await submit(item)).content[0].text, /already in the inventory/);

  const table = await draw("list_items");
  assert.equal(table.component, "table");
  assert.deepEqual(table.props.data.slice(3), [{ id: 4, ...item }]);
});

test("projects: its typed tools answer, and its policy keeps guests from searching", async (t) => {
  const { server } = await setup(t, { command: join(dirname(SERVER), "examples/projects") });
  const ask = (tool, input, roles) => server.chat({ message: calling(tool, input), execution_context: { roles } });

  assert.deepEqual(
    resultIn(await ask("list_projects")).map(({ id }) => id),
    ["atlas", "beacon", "cellar"],
  );
  assert.equal(resultIn(await ask("get_project", { id: "beacon" }, ["guest"])).status, "planned");
  assert.deepEqual((await ask("get_project", { id: 7 })).body.toolCallsUsed, [], "input of the wrong type");
  const found = resultIn(await ask("search_documents", { query: "cache" }));
  assert.deepEqual(
    found.map(({ project }) => project),
    ["atlas", "beacon"],
  );
  const refused = await ask("search_documents", { query: "cache" }, ["guest"]);
  assert.match(refused.body.reply, /Guests cannot search/);
  assert.deepEqual(refused.body.toolCallsUsed, []);
});

test("Ctrl-C ends an example and its server", async (t) => {
  const { server } = await setupExample(t, "people");
  assert.equal(await server.stop("SIGINT"), 0);
  assert.equal(await isListening(server.port), false);
});

test("an example ends with the reason when its server cannot start", async () => {
  const env = { REJOIN_BIN: SERVER, PORT: "none", AWS_EC2_METADATA_DISABLED: "true" };
  const example = startProcess(process.execPath, [inRepository("examples/inventory/start.mjs")], { env });
  assert.equal(await example.exited, 1);
  assert.match(example.log, /port/i);
});
