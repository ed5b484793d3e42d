import { expectAccessible } from "./support/axe.js";
import { cutOff } from "./support/faults.js";
import { expect, test } from "./support/fixtures.js";
import { deferred } from "./support/model.js";

const searchBox = (page) => page.getByRole("searchbox", { name: "Search conversations" });

test("the keyboard finds a conversation by its words, and starts a new one", async ({ start, page, chat }) => {
  const { server } = await start();
  for (const [sessionId, message] of Object.entries({ a: "Meine RÜCKGABE & 100%", b: "我想申请退款" })) {
    await server.chat({ sessionId, message: `Chat ${sessionId}` });
    await server.chat({ sessionId, message });
  }
  await chat.button("Conversations").click();
  await page.keyboard.press("Control+k");
  await expect(searchBox(page)).toBeFocused();
  await page.keyboard.type("100% & rückgabe\n");
  await expect(chat.prompts.last()).toHaveText("Meine RÜCKGABE & 100%");
  await expect(chat.links).toHaveText(["Chat a"]);

  await searchBox(page).fill("退款");
  await expect(chat.links).toHaveText(["Chat b"]);
  await expectAccessible(page);
  await chat.button("Delete").press("Enter");
  await chat.button("Delete", page.getByRole("dialog")).click();
  await expect(page.getByText("No conversation has these words.")).toBeVisible();
  await searchBox(page).press("Escape");
  await expect(chat.links).toHaveText(["Chat a"]);

  await page.keyboard.press("Control+Shift+O");
  await expect(chat.prompts).toHaveCount(0);
  await expect(chat.box).toBeFocused();
});

test("a search follows empty pages, drops an earlier one and says when it fails", async ({ start, page, chat }) => {
  const { server } = await start();
  for (let n = 0; n < 32; n++) await server.chat({ message: `${n ? "apple" : "pear"} ${n}` });
  const slow = deferred();
  await page.route("**/sessions?q=plum*", slow.resolve);
  await searchBox(page).fill("plum");
  const held = (await slow.promise).request();

  const { nextCursor } = (await server.get("/sessions?limit=1")).body;
  const outOfTime = { json: { sessions: [], nextCursor } };
  await page.route("**/sessions?q=apple*", (route) => route.fulfill(outOfTime), { times: 1 });
  await searchBox(page).fill("apple");
  await expect(chat.links).toHaveCount(30);
  expect(held.failure()).toBeTruthy();
  await searchBox(page).fill("APPLE");
  await expect(page.getByText("30 found so far")).toBeVisible();
  await chat.button("Load more").click();
  await expect(chat.links).toHaveCount(31);

  const reconnect = await cutOff(page);
  await searchBox(page).fill("pear");
  await expect(page.getByRole("alert")).toContainText("cannot be reached");
  reconnect();
  await expect(chat.links).toHaveText(["pear 0"]);
  await expect(page.getByRole("alert")).toHaveCount(0);
});
