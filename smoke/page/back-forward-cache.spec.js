// Playwright turns this cache off, and loses track of a page that comes out of it. So these tests turn it on, and
// read the page through the DevTools protocol.
import config from "./playwright.config.js";
import { chatOn, expect, test } from "./support/fixtures.js";
import { credentialField, JWT_SECRET, signIn, tokenOf } from "./support/users.js";

test.use({ launchOptions: { ...config.use.launchOptions, ignoreDefaultArgs: ["--disable-back-forward-cache"] } });

/** Leaves a conversation and a draft in the cache, and gives the way back to them. */
async function leaveChat({ start, page, chat, context }) {
  const { server } = await start({ env: { JWT_SECRET } });
  await signIn(page, tokenOf("user-1"), { remember: true });
  await chat.ask("private question");
  await chat.box.fill("private draft");
  const traces = new RegExp(`private|user-1|${chat.sessionId()}`);
  // Notes what the page holds as it comes out of the cache, before it is drawn. The note has to outlast the page, which
  // may replace itself at once. In `window.name`, it would then sometimes be lost.
  await page.evaluate(() => {
    const note = () => (sessionStorage.note = `restored ${location.href} ${document.title} ${document.body.innerHTML}`);
    addEventListener("pageshow", ({ persisted }) => persisted && note());
  });
  await page.goto(`${server.url}/?elsewhere`);

  const devTools = await context.newCDPSession(page);
  const read = (expression) =>
    devTools.send("Runtime.evaluate", { expression }).then(({ result }) => String(result.value), String);
  /** Chromium may have dropped the page meanwhile, and then loads it anew. */
  async function goBack() {
    await read("history.back()");
    const hasGoneBack = `performance.getEntriesByType("navigation")[0].type === "back_forward"`;
    const isReloaded = `${hasGoneBack} && document.querySelector("[role=log][aria-busy=false], [type=password]")`;
    const note = `sessionStorage.note || (${isReloaded} ? "reloaded " + document.body.innerHTML : "")`;
    let shown;
    await expect.poll(async () => (shown = await read(note))).toMatch(/^(restored|reloaded)/);
    return shown;
  }
  return { server, traces, read, goBack };
}

test("a cached page comes back as it was for the same user", async ({ start, page, chat, context }) => {
  const { read, goBack } = await leaveChat({ start, page, chat, context });
  expect(await goBack()).toContain("echo: private question");
  expect(await read("document.getElementById('message').value")).toBe("private draft");
});

test("a cached page shows nothing after a sign-out in another tab", async ({ start, page, chat, context }) => {
  const { server, traces, read, goBack } = await leaveChat({ start, page, chat, context });
  const other = await context.newPage();
  await other.goto(server.url);
  await chatOn(other).button("Sign out").click();
  await expect(credentialField(other)).toBeVisible();
  await expect(credentialField(page)).toBeVisible();

  expect(await goBack()).not.toMatch(traces);
  await expect.poll(() => read("document.body.innerText")).toContain("Sign in to Rejoin");
});

test("a cached page gives way to the next user, and keeps their draft", async ({ start, page, chat, context }) => {
  const { traces, read, goBack } = await leaveChat({ start, page, chat, context });
  await chat.button("Sign out").click();
  await signIn(page, tokenOf("user-2"));
  await chat.box.fill("the next draft");

  expect(await goBack()).not.toMatch(traces);
  await expect.poll(() => read("document.getElementById('message').value")).toBe("the next draft");
  expect(await read("document.body.innerText")).toContain("user-2");
});
