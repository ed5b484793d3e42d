import { expect } from "./fixtures.js";

/** Has a proxy answer the page's next request to this address. */
export const failOnce = (page, address, status = 500) =>
  page.route(address, (route) => route.fulfill({ status, body: "<h1>Error</h1>" }), { times: 1 });

export async function sendUndelivered(page, chat, text) {
  await failOnce(page, "**/chat");
  await chat.send(text);
  await expect(chat.prompts.last()).toContainText("Not delivered");
}

/** Cuts the page off from all but its own files, and gives the way back. */
export async function cutOff(page) {
  let isCut = true;
  await page.route("**/*", (route) =>
    isCut && route.request().resourceType() === "fetch" ? route.abort() : route.fallback(),
  );
  return () => void (isCut = false);
}

/** Lets time pass for the page until this holds, so that no test waits for its retries. It needs `clock.install`. */
export const hurry = (page, check) => expect(() => page.clock.runFor(2500).then(check)).toPass({ intervals: [50] });

/** For a check inside `hurry`. */
export const AT_ONCE = { timeout: 200 };

export const noticeNews = (page) => page.evaluate(() => dispatchEvent(new Event("focus")));
