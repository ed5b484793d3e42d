import { chatOn, expect, streamsOf, test } from "./support/fixtures.js";

/** Starts a turn and leaves it open after its first words. */
async function midAnswer(chat, model) {
  const answer = model.next().say(["One ", "two "]);
  await chat.send("count");
  await expect(chat.answers).toHaveText("One two");
  return answer;
}

async function expectWhole(chat, text = "One two three four") {
  await expect(chat.answers).toHaveText([text]);
  await chat.idle();
  await expect(chat.prompts).toHaveText(["count"]);
  await expect(chat.reconnecting).toBeHidden();
}

/**
 * Cuts the page off, and gives the way back. Chromium tells a page that it is offline before it refuses its
 * requests, so with `setOffline` alone the page's next one can get through.
 */
async function loseNetwork(context) {
  let isLost = true;
  await context.route("**/*", (route) => (isLost ? route.abort("internetdisconnected") : route.continue()));
  await context.setOffline(true);
  return () => {
    isLost = false;
    return context.setOffline(false);
  };
}

test("a reload in the middle of an answer carries on", async ({ start, page, chat }) => {
  const { model } = await start();
  const answer = await midAnswer(chat, model);
  await page.reload();
  await expect(chat.answers).toHaveText("One two");
  await expect(chat.button("Stop")).toBeVisible();
  answer.say("three four").end();
  await expectWhole(chat);
  expect(model.requests).toHaveLength(1);
});

test("a second tab joins the answer, and each sees the other's turns", async ({ start, page, chat, context }) => {
  const { model } = await start();
  const answer = await midAnswer(chat, model);
  const tab = await context.newPage();
  await tab.goto(page.url());
  const other = chatOn(tab);
  await expect(other.answers).toHaveText("One two");
  answer.say("three four").end();
  for (const each of [chat, other]) await expectWhole(each);

  await other.ask("more");
  await expect(chat.answers).toHaveText(["One two three four", "echo: more"]);
  await expect(chat.prompts).toHaveText(["count", "more"]);
});

test("a lost network shows a sign, and the answer goes on when it is back", async ({ start, chat, context }) => {
  const { model } = await start();
  const answer = await midAnswer(chat, model);
  const restoreNetwork = await loseNetwork(context);
  await expect(chat.reconnecting).toBeVisible();
  answer.say("three ");
  await restoreNetwork();
  await expect(chat.answers).toHaveText("One two three");
  answer.say("four").end();
  await expectWhole(chat);
});

test("a stream that is cut after every event, with 502s between, loses nothing", async ({ start, page, chat }) => {
  const { model } = await start();
  let requests = 0;
  await page.route("**/chat/stream?*", async (route) => {
    if (requests++ % 20 === 5) return route.fulfill({ status: 502, body: "<h1>Bad Gateway</h1>" });
    const response = await route.fetch();
    const [frame, next = ""] = (await response.text()).split("\n\n").filter((block) => block.includes("data:"));
    await route.fulfill({ response, body: frame ? `${frame}\n\n${next.slice(0, -3)}` : "" });
  });
  model
    .next()
    .say(["One ", "two"])
    .end(["calculate", { expression: "1+2" }]);
  model.says(["three ", "four"]);
  await chat.ask("count");
  await expect(chat.answers.getByRole("paragraph")).toHaveText(["One two", "three four"]);
  await expect(chat.call("calculate")).toContainText("Done");
  await page.unrouteAll({ behavior: "ignoreErrors" });
  expect(requests).toBeGreaterThan(30);
});

test("a connection that goes silent is replaced", async ({ start, page, chat }) => {
  await page.clock.install();
  const { model } = await start();
  const answer = await midAnswer(chat, model);
  const replaced = page.waitForRequest("**/chat/stream?*");
  await page.clock.fastForward(60_000);
  expect(Number((await replaced).headers()["last-event-id"])).toBeGreaterThan(0);
  answer.say("three four").end();
  await expectWhole(chat);
});

test("a message whose acknowledgement is lost is not sent twice", async ({ start, page, chat }) => {
  const { model } = await start();
  await page.route("**/chat", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await chat.send("count");
  await expectWhole(chat, "echo: count");
  expect(model.requests).toHaveLength(1);
});

test("when its events have expired, the page falls back on the messages", async ({ start, chat, context }) => {
  const { server, model } = await start({ env: { EVENT_RETENTION_MS: 1 } });
  const answer = await midAnswer(chat, model);
  const restoreNetwork = await loseNetwork(context);
  await expect(chat.reconnecting).toBeVisible();
  answer.say("three four").end();
  const status = async () => (await server.get(`/chat/stream?sessionId=${chat.sessionId()}&lastEventId=1`)).status;
  await expect.poll(status).toBe(410);
  await restoreNetwork();
  await expectWhole(chat);
});

test("the answer carries on across kill -9 and a restart", async ({ start, chat }) => {
  const { server, model, restart } = await start({ durable: true });
  await midAnswer(chat, model);
  await server.stop("SIGKILL");
  await expect(chat.reconnecting).toBeVisible();
  model.says("One two three four");
  await restart();
  await expectWhole(chat);
});

test("the browser's own EventSource gets each event once across kill -9", async ({ start, page }) => {
  const { server, model, restart } = await start({ durable: true });
  model.next().say(["One ", "two "]);
  const { streamUrl, sessionId } = (await server.chat({ message: "count", background: true })).body;
  const names = `session beforeInvocationEvent messageAddedEvent beforeModelCallEvent modelStreamUpdateEvent
    contentBlockEvent modelMessageEvent afterModelCallEvent afterInvocationEvent agentResultEvent done`.split(/\s+/);
  await page.evaluate(
    ([url, events]) => {
      window.seen = [];
      window.source = new EventSource(url);
      const record = ({ lastEventId, type, data }) =>
        window.seen.push({ id: Number(lastEventId), event: type, data: JSON.parse(data) });
      for (const name of events) window.source.addEventListener(name, record);
    },
    [streamUrl, names],
  );
  await expect.poll(() => page.evaluate(() => JSON.stringify(window.seen))).toContain("two ");

  await server.stop("SIGKILL");
  model.says("One two three");
  const again = await restart();
  // The 204 after `done` is what closes it.
  await expect.poll(() => page.evaluate(() => window.source.readyState === EventSource.CLOSED)).toBe(true);
  const seen = await page.evaluate(() => window.seen);
  expect(seen).toEqual(await again.resume(sessionId, 0));
  expect(seen.at(-1).data.reply).toBe("One two three");
});

test("a restart with no database says that the conversation is gone", async ({ start, page, chat }) => {
  const { server, model, restart } = await start();
  await midAnswer(chat, model);
  await server.stop("SIGKILL");
  await restart();
  await expect(page.getByRole("alert")).toContainText("Conversation not found");
  await expect(chat.answers).toHaveText("One two");
});

test("an idle page, a hidden tab and a conversation left hold no stream", async ({ start, page, chat }) => {
  const { model } = await start();
  const streams = streamsOf(page);
  const held = (count) => expect.poll(() => streams.size).toBe(count);
  const setHidden = (value) =>
    page.evaluate((hidden) => {
      Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, value);

  const answer = await midAnswer(chat, model);
  await held(1);
  await setHidden(true);
  await held(0);
  answer.say("three ");
  await setHidden(false);
  await expect(chat.answers).toHaveText("One two three");

  await chat.button("New chat").click();
  await held(0);
  await expect(page.getByRole("img", { name: "Answer in progress" })).toBeVisible();
  await chat.links.click();
  answer.say("four").end();
  await expectWhole(chat);
  await held(0);
});
