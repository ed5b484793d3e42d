// These assert on size and on work done, never on time. The times that they print are the manual's figures.
import { setup } from "../support/harness.mjs";
import { startRelay } from "../support/relay.mjs";
import { expect, showing, test } from "./support/fixtures.js";

/** Runs `action`, and prints how long it took and the longest that the page went without a frame. */
async function measure(page, what, action) {
  await page.evaluate(() => {
    window.stalls = [];
    window.observer?.disconnect();
    window.observer = new PerformanceObserver((list) => window.stalls.push(...list.getEntries()));
    window.observer.observe({ type: "long-animation-frame" });
  });
  const started = performance.now();
  await action();
  const took = Math.round(performance.now() - started);
  // A frame is reported after it is over.
  await page.evaluate(() => new Promise((done) => requestIdleCallback(done, { timeout: 5000 })));
  const longest = await page.evaluate(() => Math.round(Math.max(0, ...window.stalls.map(({ duration }) => duration))));
  console.log(`${what}: ${took} ms, longest frame ${longest ? `${longest} ms` : "under 50 ms"}`);
}

/** Counts the changes to an element and all that is in it. */
async function watchChanges(locator) {
  const counter = await locator.evaluateHandle((element) => {
    const seen = { count: 0 };
    const everything = { subtree: true, childList: true, characterData: true, attributes: true };
    new MutationObserver((changes) => (seen.count += changes.length)).observe(element, everything);
    return seen;
  });
  return () => counter.evaluate(({ count }) => count);
}

test("the first load is under 150 KB on the wire, and the next one fetches no file", async ({ owner, page, chat }) => {
  const { server } = await setup(owner, { provider: "openai" });
  const relay = await startRelay(owner, server.port);
  /** Every byte from the server, up to the end of a first answer. */
  async function load() {
    const before = relay.received();
    await page.goto(relay.url);
    await chat.ask("hello");
    await expect(chat.answers).toContainText("echo: hello");
    return relay.received() - before;
  }
  const [first, next] = [await load(), await load()];
  console.log(`the first load: ${first} bytes, the next: ${next}`);
  expect(first).toBeLessThan(150_000);
  expect(next).toBeLessThan(first / 4);
});

const SHAPES = { "200 paragraphs": (n) => (n % 100 === 99 ? "\n\n" : " "), "one paragraph": () => " " };

for (const [shape, gapAfter] of Object.entries(SHAPES)) {
  test(`20,000 deltas in ${shape} arrive whole while the reader types`, async ({ start, page, chat }) => {
    const { model } = await start();
    const deltas = Array.from({ length: 20_000 }, (_, n) => `w${n}${gapAfter(n)}`);
    const answer = model.next().say(deltas[0]);
    await chat.send("go");
    const changes = await watchChanges(chat.answers);
    await measure(page, `20,000 deltas in ${shape}`, async () => {
      for (let sent = 1; sent < deltas.length; sent += 200) {
        answer.say(deltas.slice(sent, sent + 200));
        await page.keyboard.press("x");
      }
      answer.end();
      await chat.idle();
    });
    await expect(chat.box).toHaveValue("x".repeat(100));
    const words = (text) => text.trim().split(/\s+/).join(" ");
    expect(words(await chat.answers.innerText())).toBe(words(deltas.join("")));
    expect(await changes()).toBeLessThan(2000);
  });
}

test("500 messages page in under the reader, and a new turn leaves them alone", async ({ start, page, chat }) => {
  const { server, model } = await start({ tools: showing("card") });
  // The pages hold 200 messages each. This puts the call on one page and its result on the next.
  for (let n = 0; n < 249; n++) {
    if (n === 149) model.calls(["show_card", { title: "Across the pages" }]);
    model.says(`Answer **${n}**\n\n- with a list\n- and \`code\`\n\n\`\`\`js\nconst n = ${n};\n\`\`\``);
    await server.chat({ sessionId: "long", message: `Question ${n}` });
  }
  await page.reload();
  const [prompts, answers] = [page.locator(".prompt"), page.locator(".answer")];
  await measure(page, "opening the latest 200 messages", async () => {
    await chat.links.click();
    await expect(answers.last()).toBeInViewport();
  });

  const earlier = page.getByText("Show earlier messages");
  for (const count of [199, 249]) {
    await earlier.scrollIntoViewIfNeeded();
    const anchor = page.locator(".prompt", { hasText: await prompts.first().textContent() });
    await measure(page, "a page of earlier messages", async () => {
      await earlier.click();
      await expect(prompts).toHaveCount(count);
    });
    await expect(anchor).toBeInViewport();
  }
  await expect(prompts).toHaveText(Array.from({ length: 249 }, (_, n) => `Question ${n}`));
  await expect(page.locator(".call")).toContainText("Done");
  await expect(page.locator(".component")).toHaveText("Across the pages");

  const changes = await watchChanges(answers.first());
  await page.locator("textarea").focus();
  await measure(page, "typing and a new turn under 500 messages", async () => {
    await page.keyboard.type("One more\n");
    await expect(answers.last()).toHaveText("echo: One more");
  });
  await expect(answers.last()).toBeInViewport();
  expect(await changes()).toBe(0);
});
