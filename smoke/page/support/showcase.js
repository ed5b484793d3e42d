// A conversation with one of everything, for the accessibility checks and the screenshots.
import { startApi } from "../../support/services.mjs";
import { expect, showing } from "./fixtures.js";

const MARKDOWN = `## Reordering

Reorder when stock falls below **two weeks** of sales. See [the guide](https://example.com/guide), or run \`reorder()\`:

\`\`\`python
def reorder(item, weeks=2):
    # Round up to whole cases
    needed = item.weekly_sales * weeks - item.stock
    return max(0, ceil(needed / 12)), "cases"
\`\`\`

| Item | Cover | Cases |
|---|---|--:|
| Oat milk | 4 days | 6 |
| Green tea | 9 days | 2 |

1. Check the shelf
   - count open cases too
2. Place the order

- [x] Count the stock
- [ ] Call the supplier

> Prices change on the first of the month.`;

const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun"];

export const CHART = {
  title: "Units sold",
  labels: MONTHS,
  series: [
    { name: "Coffee", values: [320, 345, 410, 385, 460, 520] },
    { name: "Tea", values: [280, 260, 240, 255, 210, 190] },
  ],
};

export const TABLE = {
  title: "Running low",
  rows: [
    { item: "Oat milk, 1 l", category: "Drink", in_stock: 8, price: 2.4 },
    { item: "Espresso beans, 1 kg", category: "Drink", in_stock: 3, price: 18 },
    { item: "Dish soap, 1 l", category: "Household", in_stock: 12, price: 3.15 },
  ],
};

const ORDER = {
  type: "object",
  properties: {
    item: { type: "string" },
    cases: { type: "integer", minimum: 1, description: "Twelve units to a case" },
    delivery: { enum: ["standard", "express"] },
    notify: { type: "boolean", title: "Tell me when it ships" },
  },
  required: ["item", "cases"],
};

export async function startShowcase(start, owner) {
  const api = await startApi(owner, () => ({ order: 1042, status: "placed" }));
  const tools = showing("table", "chart", "card", "map");
  tools.httpTools = {
    place_order: { description: "Order from the supplier.", method: "POST", url: api.url, inputSchema: ORDER },
  };
  tools.componentTools.show_order = { description: "Show an order form.", component: "form", submitTo: "place_order" };
  return start({ tools, env: { APPROVAL_REQUIRED_TOOLS: "place_order", MODERATION_BLOCKED_TERMS: "password" } });
}

export async function playShowcase(chat, model) {
  await chat.ask("When do I reorder?");
  await chat.edit(chat.prompts, "When should I reorder?");
  await expect(chat.versions("message")).toHaveText("2/2");
  model.next().think("A rule of thumb and an example will do.").say(MARKDOWN).end();
  await chat.button("Regenerate").click();
  await expect(chat.versions("answer")).toHaveText("2/2");

  const card = { title: "Oat milk, 1 l", subtitle: "Drink", description: "Sells *fastest* on Mondays.", in_stock: 8 };
  model.calls(
    ["calculate", { expression: "8 / 2" }],
    ["show_table", TABLE],
    ["show_chart", CHART],
    ["show_chart", { ...CHART, type: "line" }],
    ["show_card", { ...card, supplier: "https://example.com/oats", organic: true }],
    ["show_map", { latitude: 38.7, longitude: -9.1 }],
    ["show_order", { item: "Oat milk, 1 l", cases: 6 }],
  );
  model.says("আপনার মজুত কমে আসছে।\n\n库存不多了。\n\nالمخزون على وشك النفاد، اطلب 6 صناديق.");
  await chat.ask("Show me everything.");
  await chat.sendBlocked("What is the password?");

  model
    .next()
    .say("I will order six cases.")
    .end(["place_order", { item: "Oat milk, 1 l", cases: 6 }]);
  await chat.ask("Order it for me.");
}
