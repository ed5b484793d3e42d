import { expectAccessible } from "./support/axe.js";
import { failOnce } from "./support/faults.js";
import { expect, test } from "./support/fixtures.js";
import { expectSameAfterReload } from "./support/story.js";

test("an answer is rated, commented on and unrated, each version by itself", async ({ start, page, chat }) => {
  const { server } = await start();
  const stored = async () => (await server.get(`/sessions/${chat.sessionId()}`)).body.messages[1].metadata.feedback;
  const [up, down, comment] = [chat.button("Good answer"), chat.button("Bad answer"), page.getByLabel("Comment")];
  await chat.ask("one");
  await failOnce(page, "**/feedback");
  await up.click();
  await expect(page.getByRole("alert")).toContainText("Your feedback was not saved");
  await expect(up).toHaveAttribute("aria-pressed", "false");

  await down.dblclick();
  await comment.fill("Too <b>curt</b>");
  expect(await stored()).toEqual({ rating: "down" });
  await expectAccessible(page);
  await failOnce(page, "**/feedback");
  await chat.button("Send comment").click();
  await expect(page.getByRole("alert")).toBeVisible();
  await page.reload();
  await chat.button("Send comment").click();
  await expect(chat.answers).toContainText("Your comment: Too <b>curt</b>");
  await expect(down).toBeFocused();
  expect(await stored()).toEqual({ rating: "down", comment: "Too <b>curt</b>" });
  await expectSameAfterReload(page);

  await chat.button("Regenerate").click();
  await expect(chat.versions("answer")).toHaveText("2/2");
  await expect(down).toHaveAttribute("aria-pressed", "false");
  await chat.idle();
  await chat.button("Previous version").click();
  await expect(down).toHaveAttribute("aria-pressed", "true");
  await down.click();
  await expect.poll(stored).toBeUndefined();
  await expect(chat.answers).not.toContainText("Your comment");
});
