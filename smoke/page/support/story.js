import { chatOn, expect } from "./fixtures.js";

/** All that the thread tells a reader: its text, its controls and their states and values. */
export async function storyOf(page) {
  const chat = chatOn(page);
  await chat.idle();
  // A component is loaded after its call is drawn.
  await expect(chat.log.locator(".call.drew:not(:has(+ .component form))")).toHaveCount(0);
  return page.getByRole("region", { name: "Chat" }).ariaSnapshot();
}

export async function expectSameAfterReload(page) {
  const live = await storyOf(page);
  await page.reload();
  await expect.poll(() => storyOf(page)).toBe(live);
}
