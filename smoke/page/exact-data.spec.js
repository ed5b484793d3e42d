// Tables, charts, forms and approvals keep all of their data, digit for digit.
import { startApi } from "../support/services.mjs";
import { expect, showing, test } from "./support/fixtures.js";

const column = (table, number) => table.locator(`tbody td:nth-child(${number})`);
const stored = (page) => page.evaluate(() => JSON.stringify([sessionStorage, localStorage]));
const LONG = "9007199254740993";
const LONGER = "9400123456789012345678";

/** `save` has this schema, and `show_form` draws its form. Gives the bodies that it has received too. */
async function startSaving({ start, owner }, inputSchema, env) {
  const api = await startApi(owner);
  const tools = showing("table", "card", "chart");
  tools.httpTools = { save: { description: "Save it.", method: "POST", url: api.url, inputSchema } };
  tools.componentTools.show_form = { description: "Show a form.", component: "form", submitTo: "save" };
  return { ...(await start({ tools, env })), saved: () => api.requests.map(({ text }) => text) };
}

const GATED = { APPROVAL_REQUIRED_TOOLS: "save" };
const object = (properties, required = []) => ({ type: "object", properties, required });

test("long numbers are shown and sent with their own digits", async ({ start, owner, page, chat }) => {
  const integer = { type: "integer" };
  const schema = object({ account: integer, parcel: integer, sum: integer, more: { type: "object" } });
  const { model, saved } = await startSaving({ start, owner }, schema, GATED);
  model.calls(
    ["show_table", `{"rows": [{"id": ${LONG}}, {"id": 9007199254740992}, {"id": ${LONGER}}]}`],
    ["show_card", `{"title": "Account", "number": ${LONG}}`],
    ["save", `{"account": ${LONG}, "parcel": ${LONGER}, "sum": 5, "more": {"id": ${LONG}}}`],
    ["save", `{"account": 1}`],
  );
  await chat.ask("go");
  await chat.button("ID").click();
  await expect(column(chat.component("table"), 1)).toHaveText(["9007199254740992", LONG, LONGER]);
  await expect(chat.component("card").getByRole("definition")).toHaveText(LONG);
  await chat.call("show_card").locator("summary").click();
  await expect(chat.call("show_card").locator("pre").first()).toContainText(`"number": ${LONG}`);
  const [first, second] = [chat.call("save").first(), chat.call("save").last()];
  await expect(first.getByRole("definition")).toHaveText([LONG, LONGER, "5", `{"id":${LONG}}`]);

  await chat.button("Edit", first).click();
  await expect(first.getByLabel("Account")).toHaveValue(LONG);
  await first.getByLabel("Sum").fill("9007199254740995");
  await chat.button("Approve", first).click();
  // The first answer waits in the tab's storage.
  await page.reload();
  await chat.button("Refuse", second).click();
  await expect(first).toContainText("Done");
  expect(saved()).toEqual([`{"account":${LONG},"parcel":${LONGER},"sum":9007199254740995,"more":{"id":${LONG}}}`]);
});

test("an operator's component shows and submits a long number as it came", async ({ start, owner, chat }) => {
  const own = `import { html } from "../assets/kit.js";
    export default ({ props, submit }) => html\`<button onClick=\${() => submit(props)}>\${props.id}</button>\`;`;
  const api = await startApi(owner);
  const tools = {
    httpTools: { save: { description: "Save it.", method: "POST", url: api.url, inputSchema: object({ id: {} }) } },
    componentTools: { show: { description: "Show it.", component: "own", submitTo: "save" } },
  };
  const { model } = await start({ tools, env: { COMPONENTS_DIR: "parts" }, files: { "parts/own.js": own } });
  model.calls(["show", `{"id": ${LONG}}`]);
  await chat.ask("go");
  await chat.button(LONG).click();
  await expect.poll(() => api.requests.map(({ text }) => text)).toEqual([`{"id":${LONG}}`]);
});

test("a table sorts amounts as amounts, and keeps its columns and their order", async ({ start, chat }) => {
  const { model } = await start({ tools: showing("table") });
  const ascending = {
    Dollars: ["($90.00)", "-$5", "$80.50", "$1,200.00", "$1.1M"],
    Euros: ["0,5 €", "80,50 €", "999 €", "1.200 €", "1.200,50 €"],
    Gaps: ["-10", "-2", "2.25", "2.5", "n/a"],
    Shares: ["−3%", "0.5%", "0.75%", "٤%", "12%"],
  };
  const rows = [3, 0, 4, 2, 1].map((at) => Object.values(ascending).map((cells) => cells[at]));
  model.calls(
    ["show_table", { columns: Object.keys(ascending), rows }],
    ["show_table", `{"data": {"items": [{"region": "N", "2025": 2, "2024": 1}], "total": 40}}`],
    ["show_table", { columns: ["a", "a"], rows: [[1, 2, 3]] }],
    ["show_table", { columns: ["name"], rows: [{ name: "Tea", stock: 3 }] }],
  );
  await chat.ask("go");
  const [amounts, years, lists, chosen] = [0, 1, 2, 3].map((at) => chat.component("table").nth(at));
  for (const [at, [name, cells]] of Object.entries(ascending).entries()) {
    await chat.button(name, amounts).click();
    await expect(column(amounts, at + 1)).toHaveText(cells);
  }
  await expect(years.getByRole("columnheader")).toHaveText(["Region", "2025", "2024"]);
  await expect(years.getByRole("definition")).toHaveText("40");
  await expect(lists.getByRole("cell")).toHaveText(["1", "2", "3"]);
  await chat.button("Show 1 more column", chosen).click();
  await expect(chosen.getByRole("cell")).toHaveText(["Tea", "3"]);
});

test("of a result that was cut, the whole rows are shown, with a notice", async ({ start, owner, chat }) => {
  const items = Array.from({ length: 200 }, (_, n) => ({ name: `Item "${n}"`, stock: 1000 + n }));
  const api = await startApi(owner, () => ({ items }));
  const tool = (component) => ({ description: "List them.", url: api.url, component });
  const httpTools = { list: tool("table"), plot: tool("chart"), other: tool("unknown") };
  const { model } = await start({ tools: { httpTools }, env: { TOOL_RESULT_MAX_BYTES: 2000 } });
  model.calls(["list"], ["plot"], ["other"]);
  await chat.ask("go");
  const whole = JSON.stringify({ items }).slice(0, 2000).split("}").length - 1;
  const cells = items.slice(0, whole).flatMap(({ name, stock }) => [name, `${stock}`]);
  await expect(chat.component("table").getByRole("cell")).toHaveText(cells);
  await expect(chat.component("chart").locator(".bar-mark")).toHaveCount(whole);
  await expect(chat.log.getByText("Only the start is shown")).toHaveCount(3);
  await expect(chat.log.locator("pre")).toContainText('{"items":[{"name":');
});

test("a chart draws the measures, tells its axes apart, and says what it leaves out", async ({ start, page, chat }) => {
  await page.setViewportSize({ width: 390, height: 800 });
  const { model } = await start({ tools: showing("chart") });
  const eight = (name) => Array.from({ length: 8 }, (_, n) => name(n + 1));
  const [warehouses, values] = [eight((n) => `Warehouse North ${n}`), eight((n) => n)];
  model.calls(
    ["show_chart", { rows: [{ q: "Q1", sales: 1, cost: "$2" }, { q: "Q2", sales: "n/a", cost: "$1,000" }] }],
    ["show_chart", { rows: [{ id: 7, year: 2024, revenue: 5 }, { id: 8, year: 2025, revenue: 6 }] }],
    ["show_chart", { type: "line", labels: ["a"], series: [{ name: "Count", values: [12_000_001, 12_000_020] }] }],
    ["show_chart", { labels: warehouses, values }],
    ["show_chart", { labels: eight((n) => `Distribution centre ${n} of the northern region`), values }],
  );
  await chat.ask("go");
  const [gap, years, close, named, long] = [0, 1, 2, 3, 4].map((at) => chat.component("chart").nth(at));
  await expect(gap.locator(".bar-mark")).toHaveCount(3);
  await expect(gap.getByRole("note")).toHaveText("Not drawn: Sales for Q2 (n/a).");
  await chat.button("Show data", gap).click();
  await expect(gap.getByRole("cell")).toHaveText(["Q1", "1", "$2", "Q2", "n/a", "$1,000"]);

  await expect(years.locator(".bar-mark")).toHaveCount(2);
  await expect(years.locator(".label")).toHaveText(["2024", "2025"]);
  await expect(years.getByRole("note")).toHaveText("Not drawn: ID.");

  await expect(close.locator("circle")).toHaveCount(2);
  await expect(close.locator(".tick")).toHaveText(["00", "05", "10", "15", "20"].map((end) => `12,000,0${end}`));
  await expect(named.locator(".label")).toHaveText(warehouses);
  await expect(long.locator(".label")).toHaveText(eight((n) => new RegExp(`centre ${n}`)));
  const [label, frame] = [await named.locator(".label").first().boundingBox(), await named.boundingBox()];
  expect(label.x).toBeGreaterThanOrEqual(frame.x);
});

test("on a phone a table scrolls sideways, and its cells stay readable", async ({ start, page, chat }) => {
  await page.setViewportSize({ width: 360, height: 740 });
  const { model } = await start({ tools: showing("table") });
  const cells = ["Oat milk, 1 l", "北方仓库库存", "2030-01-02 10:00", "Sells fastest on a Monday, so order it early"];
  model.next().say(`|a|b|c|d|\n|-|-|-|-|\n|${cells.join("|")}|`).end(["show_table", { rows: [cells] }]);
  await chat.ask("go");
  await expect(chat.log.getByRole("cell")).toHaveCount(8);
  const lines = await chat.log.locator("td bdi").evaluateAll((all) =>
    all.map((text) => new Set(Array.from(text.getClientRects(), ({ y }) => y)).size));
  expect(lines).toEqual([1, 1, 1, 2, 1, 1, 1, 2]);
  expect(await chat.log.evaluate((log) => log.scrollWidth <= innerWidth)).toBe(true);
});

test("an edit changes only what was edited, and outlasts a rejection", async ({ start, owner, page, chat }) => {
  const schema = object({
    sum: { type: "integer", not: { const: 13 } },
    note: { type: ["string", "null"] },
    memo: { type: "string" },
    tags: { type: "array", items: { type: "string" } },
    fee: { type: "integer", default: 3 },
    to: object({ name: { type: "string" } }),
    gift: object({ text: { type: "string" } }, ["text"]),
  });
  const { model, saved } = await startSaving({ start, owner }, schema, GATED);
  const kept = { note: null, memo: "", tags: [" a\nb", ""], to: { name: "x", iban: "DE1" }, trace: [1] };
  model.calls(["save", { sum: 5, ...kept, gift: { text: "Enjoy" }, reference: "R-1" }]);
  await chat.ask("go");
  await chat.button("Edit").click();
  await expect(page.getByLabel("To: Iban")).toHaveValue("DE1");
  await page.getByLabel("Sum").fill("13");
  await page.getByLabel("Reference").fill("R-2");
  await page.getByLabel("Gift: Text").clear();
  await chat.button("Approve").click();
  await expect(page.getByRole("alert")).toContainText("not valid");
  await expect(page.getByLabel("Sum")).toHaveValue("13");

  await page.reload();
  await page.getByLabel("Sum").fill("6");
  await chat.button("Approve").click();
  await expect(chat.call("save")).toContainText("Done");
  expect(saved().map((body) => JSON.parse(body))).toEqual([{ sum: 6, ...kept, reference: "R-2" }]);
  await expect.poll(() => stored(page)).not.toContain("R-2");
});

test("an unused optional group is left out, and entries outlast a reload", async ({ start, owner, page, chat }) => {
  const address = object(
    { street: { type: "string" }, country: { type: "string", default: "PT" }, lift: { type: "boolean" } },
    ["street", "country", "lift"],
  );
  const schema = object({ address, options: object({ note: { type: "string" } }) }, ["options"]);
  const { model, saved } = await startSaving({ start, owner }, schema);
  model.calls(["show_form", {}], ["show_form", {}]);
  await chat.ask("go");
  const [untouched, used] = [chat.component("form").first(), chat.component("form").last()];
  await chat.button("Submit", untouched).click();
  await expect(untouched.getByRole("status")).toContainText("Submitted");

  await used.getByLabel("Country").fill("ES");
  await page.reload();
  await chat.button("Submit", used).click();
  await expect(used.getByLabel("Street")).toHaveAccessibleDescription("This is required.");
  await used.getByLabel("Street").fill("Mayor 1");
  await chat.button("Submit", used).click();
  await expect(used.getByRole("status")).toContainText("Submitted");
  expect(saved().map((body) => JSON.parse(body))).toEqual([
    { options: {} },
    { address: { street: "Mayor 1", country: "ES", lift: false }, options: {} },
  ]);
  await expect.poll(() => stored(page)).not.toContain("Mayor");
});
