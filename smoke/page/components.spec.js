import { readFileSync } from "node:fs";
import { inRepository } from "../support/harness.mjs";
import { startApi } from "../support/services.mjs";
import { choose, expect, showing, test } from "./support/fixtures.js";
import { CHART } from "./support/showcase.js";

const column = (table, number) => table.locator(`tbody td:nth-child(${number})`);

/** Shows a form for a `save` tool with this schema, and gives what the tool has received. */
async function showForm({ start, owner, chat }, inputSchema, prefill, env) {
  const api = await startApi(owner, () => ({ id: 7 }));
  const tools = {
    httpTools: { save: { description: "Save it.", method: "POST", url: api.url, inputSchema } },
    componentTools: { show_form: { description: "Show a form.", component: "form", submitTo: "save" } },
  };
  const { model } = await start({ tools, env });
  model.calls(["show_form", prefill]);
  await chat.ask("go");
  return () => api.requests.map(({ text }) => JSON.parse(text));
}

test("inventory: a table, a form that the model fills in, and a model that knows", async ({ start, page, chat }) => {
  const { model } = await start({ example: "inventory" });
  model.calls(["list_items"]);
  await chat.ask("What is in stock?");
  await expect(column(chat.component("table"), 1)).toHaveCount(3);

  model.calls(["show_item_form", { name: "Dish soap, 1 l", category: "household", quantity: 4 }]);
  await chat.ask("Add four of dish soap");
  const form = page.getByRole("form", { name: "Create item" });
  await expect(form.getByLabel("Category")).toHaveValue("household");
  await chat.button("Submit").click();
  await expect(form.getByLabel("Price")).toBeFocused();
  await expect(form.getByLabel("Price")).toHaveAccessibleDescription("This is required.");

  await form.getByLabel("Price").pressSequentially("2.05");
  await chat.button("Submit").click();
  await expect(form.getByRole("alert")).toContainText("409");
  await form.getByLabel("Name").fill("Sponges");
  await chat.button("Submit").click();
  await expect(form.getByRole("status")).toContainText("Submitted");
  await expect(chat.call("create_item")).toContainText(["Failed", "Done"]);

  await page.reload();
  await expect(form.getByRole("status")).toContainText("Submitted");
  await expect(form.getByLabel("Name")).toHaveValue("Sponges");
  await expect(chat.button("Submit")).toHaveCount(0);

  const asked = model.requests.length;
  model.calls(["list_items"]);
  await chat.ask("And now?");
  expect(JSON.stringify(model.requests[asked].body.messages)).toContain("Sponges");
  await expect(chat.component("table").last().getByRole("row").last()).toContainText(/Sponges.*2\.05/);
});

test("a form has a control for each kind of field, sent as its type", async ({ start, owner, page, chat }) => {
  const schema = {
    type: "object",
    $defs: { place: { type: "object", properties: { city: { type: "string" } }, required: ["city"] } },
    properties: {
      code: { type: "string", pattern: "^[A-Z]{3}$" },
      count: { type: "integer", maximum: 9 },
      size: { enum: [1, 2] },
      urgent: { type: "boolean" },
      due: { type: "string", format: "date" },
      contact: { anyOf: [{ type: "string", format: "email" }, { type: "null" }] },
      note: { type: ["string", "null"] },
      tags: { type: "array", items: { type: "string" } },
      place: { $ref: "#/$defs/place" },
      extra: { type: "object" },
    },
    required: ["code", "urgent", "place"],
  };
  const saved = await showForm({ start, owner, chat }, schema, {
    tags: ["a"],
    due: "2030-01-02",
    hidden: "slipped in",
  });
  const entries = [
    ["Code", "abc", "This must match ^[A-Z]{3}$.", "ABC"],
    ["Count", "1.5", "Enter a whole number.", "3"],
    ["Contact", "nobody", "Enter an email address.", "user-1@example.com"],
    ["Place: City", " ", "This is required.", "ঢাকা"],
    ["Extra", "{", "This is not valid JSON.", '{"a": 1}'],
  ];
  for (const [label, bad] of entries) await page.getByLabel(label, { exact: true }).fill(bad);
  await chat.button("Submit").click();
  for (const [label, , error, good] of entries) {
    await expect(page.getByLabel(label, { exact: true })).toHaveAccessibleDescription(error);
    await page.getByLabel(label, { exact: true }).fill(good);
  }
  await choose(page.getByLabel("Size"), "2");
  await page.getByLabel("Tags").fill("a\nb\n");
  await chat.button("Submit").dblclick();
  await expect(chat.call("save")).toContainText("Done");
  expect(saved()).toEqual([
    {
      code: "ABC",
      count: 3,
      size: 2,
      urgent: false,
      due: "2030-01-02",
      contact: "user-1@example.com",
      tags: ["a", "b"],
      place: { city: "ঢাকা" },
      extra: { a: 1 },
    },
  ]);
});

test("a form for a gated tool asks for approval first", async ({ start, owner, chat }) => {
  const schema = { type: "object", properties: { name: { type: "string" } } };
  const saved = await showForm({ start, owner, chat }, schema, { name: "x" }, { APPROVAL_REQUIRED_TOOLS: "save" });
  await chat.button("Submit").click();
  await expect(chat.component("form").getByRole("alert")).toContainText("needs your approval");
  expect(saved()).toEqual([]);
  await chat.button("Approve").click();
  await expect(chat.component("form").getByRole("status")).toContainText("Submitted");
  expect(saved()).toEqual([{ name: "x" }]);
});

test("a component that submits twice makes one call, and always gets its result", async ({ start, owner, chat }) => {
  const twice = `import { html, useState } from "../assets/kit.js";
    export default function Twice({ submit }) {
      const [seen, setSeen] = useState([]);
      const both = () => Promise.all([submit({ n: 1 }), submit({ n: 2 })]);
      const send = async () => setSeen([...(await both()), await submit({ n: 3 })]);
      return html\`<button onClick=\${send}>Go</button><p>\${seen.map(({ input }) => input.n).join()}</p>\`;
    }`;
  const api = await startApi(owner);
  const inputSchema = { type: "object", properties: { n: { type: "integer" } } };
  const tools = {
    httpTools: { save: { description: "Save it.", method: "POST", url: api.url, inputSchema } },
    componentTools: { show: { description: "Show it.", component: "twice", submitTo: "save" } },
  };
  const { model } = await start({ tools, env: { COMPONENTS_DIR: "parts" }, files: { "parts/twice.js": twice } });
  model.calls(["show"]);
  await chat.ask("go");
  await chat.button("Go").click();
  await expect(chat.component("twice").getByRole("paragraph")).toHaveText("1,1,1");
  expect(api.requests).toHaveLength(1);
});

test("a component's own checkbox takes the first click", async ({ start, page, chat }) => {
  const terms = `import { html, useState } from "../assets/kit.js";
    export default function Terms() {
      const [agreed, setAgreed] = useState(false);
      const onChange = ({ target }) => setAgreed(target.checked);
      return html\`<input type="checkbox" checked=\${agreed} onChange=\${onChange} /><p>\${String(agreed)}</p>\`;
    }`;
  const files = { "parts/terms.js": terms };
  const { model } = await start({ tools: showing("terms"), env: { COMPONENTS_DIR: "parts" }, files });
  model.calls(["show_terms"]);
  await chat.ask("go");
  await page.reload();
  await chat.component("terms").getByRole("checkbox").click();
  await expect(chat.component("terms").getByRole("paragraph")).toHaveText("true");
});

test("a table sorts numbers as numbers, with empty cells last, and pages long lists", async ({ start, chat }) => {
  const { model } = await start({ tools: showing("table") });
  model.calls(
    ["show_table", { rows: [{ name: "b", n: 10 }, { name: "c" }, { name: "a", n: -9 }, { name: "d", n: 9 }] }],
    ["show_table", { columns: ["Square"], rows: Array.from({ length: 150 }, (_, n) => [n * n]) }],
  );
  await chat.ask("go");
  const [short, long] = [chat.component("table").first(), chat.component("table").last()];
  await chat.button("N", short).click();
  await expect(column(short, 1)).toHaveText(["a", "d", "b", "c"]);
  await chat.button("N", short).click();
  await expect(column(short, 1)).toHaveText(["b", "d", "a", "c"]);
  await expect(short.getByRole("columnheader").last()).toHaveAttribute("aria-sort", "descending");
  await chat.button("Name", short).click();
  await expect(column(short, 1)).toHaveText(["a", "b", "c", "d"]);

  await expect(column(long, 1)).toHaveCount(100);
  await long.getByRole("button", { name: "Show more" }).click();
  await expect(column(long, 1)).toHaveCount(150);
});

test("charts and cards draw their data, and come back after a reload", async ({ start, page, chat }) => {
  const { model } = await start({ tools: showing("chart", "card") });
  model.calls(
    [
      "show_chart",
      {
        data: [
          { day: "Mon", profit: 10 },
          { day: "Tue", profit: 30 },
          { day: "Wed", profit: -20 },
        ],
      },
    ],
    ["show_chart", { ...CHART, type: "line" }],
    ["show_card", { data: { name: "Tea", unitPrice: 3, organic: false } }],
  );
  await chat.ask("go");
  await page.reload();

  const bars = page.getByRole("img", { name: "Bar chart" }).locator(".bar-mark");
  await expect(bars).toHaveCount(3);
  const [mon, tue, wed] = await bars.evaluateAll((all) => all.map((bar) => bar.getBoundingClientRect().toJSON()));
  expect(tue.height / mon.height).toBeCloseTo(3);
  expect(wed.top).toBeCloseTo(mon.bottom);

  const line = chat.component("chart").last();
  await expect(line.getByRole("img", { name: "Line chart: Units sold" }).locator("path")).toHaveCount(2);
  await line.locator("circle").nth(2).hover();
  await expect(line).toContainText("MarCoffee410Tea240");
  await chat.button("Show data", line).click();
  await expect(column(line, 3)).toHaveText(CHART.series[1].values.map(String));

  await expect(chat.component("card").getByRole("heading")).toHaveText("Tea");
  await expect(chat.component("card").getByRole("term")).toHaveText(["Unit price", "Organic"]);
  await expect(chat.component("card").getByRole("definition")).toHaveText(["3", "No"]);
});

test("an unknown component, bad props and a broken module show the data and a note", async ({ start, chat }) => {
  const cases = {
    constructor: { a: "unknown" },
    table: { rows: "not a list" },
    chart: { data: [{ day: "no numbers" }] },
    card: { data: "not an object" },
    form: { a: "no target" },
    throws: { a: "thrown" },
    unparsable: { a: "syntax" },
  };
  const { model } = await start({
    tools: showing(...Object.keys(cases)),
    env: { COMPONENTS_DIR: "parts" },
    files: { "parts/throws.js": "export default ({ props }) => props.b.c;", "parts/unparsable.js": "export {" },
  });
  model.calls(...Object.entries(cases).map(([name, props]) => [`show_${name}`, props]));
  await chat.ask("go");
  await expect(chat.log.getByRole("note")).toContainText(Object.keys(cases).map((name) => `Cannot show “${name}”`));
  const shown = await chat.log.locator("pre").allTextContents();
  expect(shown.map((text) => JSON.parse(text))).toEqual(Object.values(cases));
});

test("the manual's own component works as it is printed", async ({ start, owner, page, chat }) => {
  const manual = readFileSync(inRepository("docs/page.md"), "utf8").split("## Your own components")[1];
  const block = (language) => manual.match(new RegExp(`\`\`\`${language}\n([^]*?)\`\`\``))[1];
  const api = await startApi(owner);
  const { model } = await start({
    env: { COMPONENTS_DIR: "components", FEEDBACK_URL: api.url },
    files: { "components/rating.js": block("js"), "tools.json": block("json") },
  });
  model.calls(["ask_for_rating", { subject: "the delivery" }], ["ask_for_rating", { subject: "the price" }]);
  await chat.ask("go");
  await page.reload();
  await chat.button("4 ★").first().dblclick();
  await expect(chat.call("save_rating")).toContainText("Done");
  await expect(chat.component("rating")).toContainText(["Thank you", "How was the price?"]);
  await page.reload();
  await expect(chat.component("rating")).toContainText(["Thank you", "How was the price?"]);
  expect(api.requests.map(({ text }) => JSON.parse(text))).toEqual([{ subject: "the delivery", stars: 4 }]);
});
