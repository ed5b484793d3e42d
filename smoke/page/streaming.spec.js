import { expect, test } from "./support/fixtures.js";

const paragraphs = (from, count) => Array.from({ length: count }, (_, n) => `Paragraph ${from + n}.\n\n`);

test("Markdown is drawn as it arrives, and code can be copied", async ({ start, page, chat, context }) => {
  const { model } = await start();
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  const answer = model.next().say("3. one\n4. **two**\n\n| a | b |\n|--|--:|\n| 1 | 2 |\n\n```js\nif (a < b && c) ");
  await chat.send("go");
  await expect(chat.answers.getByRole("listitem")).toHaveText(["one", "two"]);
  await expect(chat.answers.getByRole("list")).toHaveAttribute("start", "3");
  await expect(chat.answers.getByRole("cell", { name: "2" })).toHaveCSS("text-align", /right/);
  await expect(chat.answers.locator("pre")).toHaveText("if (a < b && c)");

  answer.say('say("hi"); // 1\n```\n\nSee [this][1].\n\nA\n\nB\n\n[1]: https://example.com/').end();
  await expect(chat.answers.getByRole("link", { name: "this" })).toHaveAttribute("href", "https://example.com/");
  await chat.button("Copy code").click();
  await expect(chat.button("Copied")).toBeVisible();
  expect(await page.evaluate(() => navigator.clipboard.readText())).toBe('if (a < b && c) say("hi"); // 1');
});

test("text that arrives in pieces is drawn as it would be whole", async ({ start, page, chat }) => {
  const { model } = await start();
  const pieces = [
    "Title",
    "\n===\n\n1. a\n\n",
    "2",
    ". b\n\n",
    "   more\n\n```\nx\n\n",
    "y\n```\n\nz | w",
    "\n-|-\nq | last",
  ];
  const answer = model.next();
  await chat.send("go");
  for (const piece of pieces) {
    answer.say(piece);
    await expect(chat.answers).toContainText(piece.match(/\w+/g).at(-1));
  }
  const drawn = () => chat.answers.locator(".markdown").innerHTML();
  const streamed = await drawn();
  answer.end();
  await chat.idle();
  await page.reload();
  expect(await drawn()).toBe(streamed);
});

test("reasoning is folded away, and stays open once unfolded", async ({ start, chat }) => {
  const { model } = await start();
  const answer = model.next().think("Six sevens.");
  await chat.send("go");
  await expect(chat.answers).toHaveText("Reasoning");
  await chat.answers.getByText("Reasoning").click();
  answer.say("It is 42.").end();
  await chat.idle();
  await expect(chat.answers.getByRole("paragraph")).toHaveText(["Six sevens.", "It is 42."]);
});

test("Stop keeps the text so far, and the conversation goes on", async ({ start, page, chat }) => {
  const { model } = await start();
  model.next().say("So far");
  await chat.send("go");
  await expect(chat.answers).toHaveText("So far");
  await chat.button("Stop").click();
  await expect(chat.answers.getByRole("paragraph")).toHaveText(["So far", "Stopped."]);
  await chat.ask("next");
  await page.reload();
  await expect(chat.answers).toHaveText(["So far Stopped.", "echo: next"]);
});

test("an answer that is cut off says so", async ({ start, chat }) => {
  const { model } = await start();
  model.next().say("Once upon").close("max_tokens");
  await chat.ask("go");
  await expect(chat.answers).toContainText("reached its length limit");
});

test("scrolling follows the answer only while the reader is at the bottom", async ({ start, page, chat }) => {
  const { model } = await start();
  const answer = model.next().say(paragraphs(0, 60));
  await chat.send("go");
  await expect(page.getByText("Paragraph 59.")).toBeInViewport();

  await chat.answers.getByText("Paragraph 58.").hover();
  await page.mouse.wheel(0, -100_000);
  await expect(page.getByText("Paragraph 0.")).toBeInViewport();
  answer.say(paragraphs(60, 30));
  await expect(page.getByText("Paragraph 89.")).toBeAttached();
  await expect(page.getByText("Paragraph 0.")).toBeInViewport();

  await chat.button("Jump to latest").click();
  await chat.box.fill("a\ndraft\nof\nfive\nlines");
  await chat.box.press("s");
  expect(await chat.box.evaluate((box) => box.scrollHeight - box.clientHeight)).toBe(0);
  answer.say(paragraphs(90, 30)).end();
  await expect(page.getByText("Paragraph 119.")).toBeInViewport();
});

test("sending scrolls to the end even if the answer comes before the next frame", async ({ start, page, chat }) => {
  const { model } = await start();
  model.says(paragraphs(0, 60));
  await chat.ask("go");
  await page.getByText("Paragraph 0.").scrollIntoViewIfNeeded();
  await expect(chat.button("Jump to latest")).toBeVisible();
  const isUnsent = () => page.evaluate(() => JSON.stringify(sessionStorage).includes("a quick one"));
  await chat.box.fill("a quick one");
  expect(await isUnsent()).toBe(true);
  const drawAgain = await page.evaluateHandle(() => {
    const [held, request] = [[], window.requestAnimationFrame];
    window.requestAnimationFrame = (draw) => held.push(draw);
    return () => ((window.requestAnimationFrame = request), held.forEach((draw) => requestAnimationFrame(draw)));
  });

  await page.keyboard.press("Enter");
  await expect.poll(isUnsent).toBe(false);
  await drawAgain.evaluate((draw) => draw());

  await expect(page.getByText("echo: a quick one")).toBeInViewport();
});

test("a failed attempt's text is taken back", async ({ start, page, chat }) => {
  const { model } = await start();
  const [first, second] = [model.next().say("A false start"), model.next()];
  await chat.send("go");
  await expect(chat.answers).toHaveText("A false start");
  first.fail();
  await expect(page.getByText("Trying again")).toBeVisible();
  await expect(chat.answers).toHaveCount(0);
  second.say("The answer").end();
  await expect(chat.answers).toHaveText("The answer");
});

test("a failed turn says why, also after a reload, and Retry answers it", async ({ start, page, chat }) => {
  const { model } = await start();
  model.refuses(400, "The model is not enabled.");
  await chat.ask("go");
  await expect(page.getByRole("alert")).toContainText("The model is not enabled.");
  await page.reload();
  await expect(page.getByRole("alert")).toContainText("The model is not enabled.");
  await chat.button("Retry").click();
  await expect(chat.answers).toHaveText("echo: go");
  await expect(chat.prompts).toHaveText(["go"]);
  await expect(page.getByRole("alert")).toHaveCount(0);
});

test("Regenerate replaces the last answer alone", async ({ start, chat }) => {
  const { model } = await start();
  await chat.ask("one");
  await chat.ask("two");
  model.says("Another take");
  await chat.button("Regenerate").last().click();
  await expect(chat.said).toHaveText(["one", "echo: one", "two", "Another take"]);
});

test("the inspector lists the server's events with their ids, earlier ones too", async ({ start, page, chat }) => {
  const { server } = await start();
  await chat.ask("one");
  await page.reload();
  await chat.button("Event inspector").click();
  await chat.ask("two");

  let turns = 0;
  const stop = ({ event }) => event === "done" && ++turns === 2;
  const sent = await server.read(`/sessions/${chat.sessionId()}/events`, { stop });
  const panel = page.getByRole("complementary", { name: "Events" });
  await expect(panel.getByRole("listitem")).toHaveText(sent.map(({ id, event }) => new RegExp(`^${id} ${event}`)));

  await panel.getByRole("searchbox").fill("done");
  await expect(panel.getByRole("listitem")).toHaveCount(2);
  await panel.getByText("done").last().click();
  expect(JSON.parse(await panel.locator("pre").textContent())).toEqual(sent.at(-1).data);
});
