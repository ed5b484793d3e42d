import { chatOn, expect, showing, streamsOf, test } from "./support/fixtures.js";
import { deferred } from "./support/model.js";
import { credentialField, expectNoTrace, expire, JWT_SECRET, offer, signIn, tokenOf } from "./support/users.js";

const env = { JWT_SECRET };

/** Signs in and leaves a conversation and a draft. `traces` is what must not outlast the user. */
async function firstUser(page, { remember, credential = tokenOf("user-1") } = {}) {
  const chat = chatOn(page);
  await signIn(page, credential, { remember });
  await chat.ask("private question");
  await expect(page).toHaveTitle("private question · Rejoin");
  await chat.box.fill("private draft");
  return { credential, traces: ["private", "user-1", credential, chat.sessionId()] };
}

async function openTab(context, url) {
  const tab = await context.newPage();
  await tab.goto(url);
  return tab;
}

async function expectSignedOut(page, traces) {
  await expect(credentialField(page)).toBeVisible();
  await expectNoTrace(page, traces);
}

async function expectNewChat(page, user, traces) {
  await expect(page.getByRole("complementary", { name: "Sidebar" })).toContainText(user);
  await expect(page.getByRole("heading", { name: "How can I help?" })).toBeVisible();
  await expect(chatOn(page).box).toHaveValue("");
  await expect(page).toHaveTitle("Rejoin");
  await expectNoTrace(page, traces);
}

for (const remember of [true, false]) {
  test.describe(remember ? "remembered" : "not remembered", () => {
    test("signing out signs out every tab, and leaves only the theme", async ({ start, page, chat, context }) => {
      await start({ env });
      const { traces } = await firstUser(page, { remember });
      await chat.button("Switch to dark theme").click();
      // A window that the page opens starts with a copy of its storage, as a duplicated tab does.
      const [copy] = await Promise.all([context.waitForEvent("page"), page.evaluate(() => void open(location.href))]);
      const other = await openTab(context, page.url());
      if (!remember) await signIn(other, tokenOf("user-1"));
      for (const tab of [page, copy, other]) await expect(chatOn(tab).answers).toHaveText("echo: private question");
      await chatOn(other).box.fill("another private draft");

      await chat.button("Sign out").click();
      for (const tab of [page, copy, other]) {
        await expectSignedOut(tab, traces);
        const kept = await tab.evaluate(() => [...Object.keys(localStorage), ...Object.keys(sessionStorage)]);
        expect(kept).toEqual(["rejoin:/:theme"]);
      }
    });

    test("after expiry, another user gets a new chat and nothing of the first", async ({ start, page, context }) => {
      await start({ env });
      const { credential, traces } = await firstUser(page, { remember });
      await expire(context, credential);
      await expect(credentialField(page)).toBeVisible();
      await expect(page).toHaveTitle("Rejoin");
      await signIn(page, tokenOf("user-2"));
      await expectNewChat(page, "user-2", traces);
    });

    test("after expiry, the same user gets their conversation and drafts", async ({ start, page, chat, context }) => {
      await start({ env });
      const { credential } = await firstUser(page, { remember });
      await chat.button("New chat").click();
      await chat.box.fill("a draft for a new chat");
      await chat.links.click();
      await expire(context, credential);
      await offer(page, "mistyped");
      await expect(page.getByRole("alert")).toContainText("refused");
      await page.reload();
      await signIn(page, tokenOf("user-1"), { remember });
      await expect(chat.answers).toHaveText("echo: private question");
      await expect(chat.box).toHaveValue("private draft");
      await page.goBack();
      await expect(chat.box).toHaveValue("a draft for a new chat");
    });

    test("someone else signing in from another tab ends the first user's", async ({ start, page, context }) => {
      const { server } = await start({ env });
      const { credential, traces } = await firstUser(page, { remember });
      // While a remembered credential is good, a new tab does not ask for one.
      if (remember) await expire(context, credential);
      const other = await openTab(context, server.url);
      await signIn(other, tokenOf("user-2"), { remember });
      await expectNewChat(other, "user-2", traces);
      await (remember ? expectNewChat(page, "user-2", traces) : expectSignedOut(page, traces));
    });

    test("a tab that was away during the sign-out is signed out on return", async ({ start, page, context }) => {
      const { server } = await start({ env });
      const { traces } = await firstUser(page, { remember });
      await page.goto(`${server.url}/health`);
      const other = await openTab(context, server.url);
      if (!remember) await signIn(other, tokenOf("user-1"));
      await chatOn(other).button("Sign out").click();
      await expect(credentialField(other)).toBeVisible();
      await page.goBack();
      await expectSignedOut(page, traces);
    });
  });
}

test("a reload between expiry and another user's token changes nothing", async ({ start, page, context }) => {
  await start({ env });
  const { credential, traces } = await firstUser(page);
  await expire(context, credential);
  await page.reload();
  await signIn(page, tokenOf("user-2"));
  await expectNewChat(page, "user-2", traces);
});

test("a user whose token has expired can still sign out", async ({ start, page, chat, context }) => {
  await start({ env });
  const { credential, traces } = await firstUser(page, { remember: true });
  await expire(context, credential);
  await expect(credentialField(page)).toBeVisible();
  await chat.button("Sign out").click();
  await expectSignedOut(page, traces);
});

test("renewing a remembered token renews the other tabs, with their drafts", async ({ start, page, chat, context }) => {
  const { server } = await start({ env });
  const { credential } = await firstUser(page, { remember: true });
  await expire(context, credential);
  await expect(credentialField(page)).toBeVisible();
  await signIn(await openTab(context, server.url), tokenOf("user-1"), { remember: true });
  await expect(chat.answers).toHaveText("echo: private question");
  await expect(chat.box).toHaveValue("private draft");
});

test("each API key is a user of its own", async ({ start, page, chat, context }) => {
  const keys = ["a-key-for-the-page-tests-0123456789", "another-key-for-the-page-tests-0123456789"];
  const { server } = await start({ env: { API_KEYS: keys.join() } });
  await firstUser(page, { credential: keys[0] });
  await signIn(await openTab(context, server.url), keys[0]);
  await page.reload();
  await expect(chat.box).toHaveValue("private draft");

  await signIn(await openTab(context, server.url), keys[1]);
  await expectSignedOut(page, ["private", keys[0]]);
});

test("a link opened before signing in leads to its conversation", async ({ start, page, context }) => {
  const { server } = await start({ env });
  await firstUser(page);
  const credential = tokenOf("user-2");
  await server.chat({ message: "linked", sessionId: "linked" }, { authorization: `Bearer ${credential}` });
  const tab = await openTab(context, `${server.url}/?session=linked`);
  await signIn(tab, credential);
  await expect(chatOn(tab).answers).toHaveText("echo: linked");
});

test("Back and Forward reach none of the last user's conversations", async ({ start, page, chat }) => {
  await start({ env });
  const { traces } = await firstUser(page);
  for (const text of ["private two", "private three", "private four"]) {
    await chat.button("New chat").click();
    await expect(chat.prompts).toHaveCount(0);
    await chat.ask(text);
    traces.push(chat.sessionId());
  }
  await page.goBack();
  await expect(chat.answers).toHaveText("echo: private three");
  await chat.button("Sign out").click();
  await expectSignedOut(page, traces);
  await page.evaluate(() => history.back());
  await expect.poll(() => page.evaluate(() => navigation.currentEntry.index).catch(() => {})).toBe(1);
  await expectSignedOut(page, traces);

  await signIn(page, tokenOf("user-2"));
  for (const index of [0, 3]) {
    await page.evaluate((to) => history.go(to - navigation.currentEntry.index), index);
    await expect.poll(() => page.evaluate(() => navigation.currentEntry.index).catch(() => {})).toBe(index);
    await expectNewChat(page, "user-2", traces);
  }
});

test("signing out empties a tab and closes its stream with no new page", async ({ start, page, chat, context }) => {
  const { server, model } = await start({ env });
  const { traces } = await firstUser(page, { remember: true });
  const streams = streamsOf(page);
  model.next().say("private answer");
  await chat.send("private too");
  await expect(chat.answers.last()).toHaveText("private answer");
  await expect.poll(() => streams.size).toBe(1);

  // A 204 leaves the browser on the old page, as a server that hangs would.
  await page.route(`${server.url}/`, (route) => route.fulfill({ status: 204 }));
  const other = await openTab(context, server.url);
  await chatOn(other).button("Sign out").click();
  await expectNoTrace(page, traces);
  await expect.poll(() => streams.size).toBe(0);
});

test("a message that is being retried is never sent as the next user", async ({ start, page, chat, context }) => {
  await page.clock.install();
  const { server } = await start({ env });
  const { credential } = await firstUser(page);
  const [posts, held] = [[], deferred()];
  await page.route("**/chat", (route) => (posts.push(route.request().headers().authorization), held.resolve(route)));
  await chat.send("private and pending");
  const post = await held.promise;
  await expire(context, credential);
  await page.evaluate(() => dispatchEvent(new Event("focus")));

  // The old page is kept alive, so that its retries have their chance.
  await page.route(`${server.url}/`, (route) => route.fulfill({ status: 204 }));
  await offer(page, tokenOf("user-2"));
  await expectNoTrace(page, ["private"]);
  await post.fulfill({ status: 503, json: {} });
  await (await post.request().response()).finished();
  await page.clock.runFor(30_000);
  expect(await page.evaluate(() => fetch("health").then(({ status }) => status))).toBe(200);
  expect(posts).toEqual([`Bearer ${credential}`]);
});

test("an undelivered message and a component's values go with their user", async ({ start, page, chat, context }) => {
  const note = `import { html } from "../assets/kit.js";
    let kept = "";
    const keep = ({ target }) => (kept = target.value);
    export default () => html\`<input aria-label="Note" value=\${kept} onInput=\${keep} />\`;`;
  const files = { "parts/note.js": note };
  const { model } = await start({ env: { ...env, COMPONENTS_DIR: "parts" }, files, tools: showing("note") });
  model.calls(["show_note"]);
  const { credential, traces } = await firstUser(page);
  await page.getByLabel("Note", { exact: true }).fill("private note");
  await page.route("**/chat", (route) => route.fulfill({ status: 500, json: {} }), { times: 1 });
  await chat.send("private and undelivered");
  await expect(chat.prompts.last()).toContainText("Not delivered");

  await expire(context, credential);
  await signIn(page, tokenOf("user-2"));
  await expectNewChat(page, "user-2", traces);
  model.calls(["show_note"]);
  await chat.ask("mine");
  await expect(page.getByLabel("Note", { exact: true })).toHaveValue("");
  await expectNoTrace(page, traces);
});

test("a browser that forbids storage can sign in and out", async ({ start, page, chat }) => {
  await page.addInitScript(() => {
    for (const area of ["localStorage", "sessionStorage"]) {
      Object.defineProperty(window, area, {
        get() {
          throw new DOMException("Access is denied.", "SecurityError");
        },
      });
    }
  });
  await start({ env });
  await firstUser(page, { remember: true });
  await chat.button("Sign out").click();
  await expect(credentialField(page)).toBeVisible();
  await expect(page).toHaveTitle("Rejoin");
  expect(chat.sessionId()).toBeNull();
});
