// Pictures for a person to look at. They are compared with nothing, so they are not part of the suite.
import { inRepository } from "../../support/harness.mjs";
import { sendUndelivered } from "../support/faults.js";
import { expect, showing, test } from "../support/fixtures.js";
import { startShop } from "../support/shop.js";
import { CHART, playShowcase, startShowcase, TABLE } from "../support/showcase.js";

const DEVICES = {
  desktop: { viewport: { width: 1280, height: 800 } },
  phone: { viewport: { width: 390, height: 800 }, isMobile: true, hasTouch: true },
};

const save = (page, name) =>
  page.screenshot({ path: inRepository(`target/page-screenshots/${name}.png`), animations: "disabled" });

for (const [device, options] of Object.entries(DEVICES)) {
  for (const colorScheme of ["light", "dark"]) {
    test.describe(() => {
      test.use({ ...options, colorScheme });

      test(`${device}, ${colorScheme}`, async ({ start, owner, page, chat }) => {
        const take = (name) => save(page, `${device}-${colorScheme}-${name}`);
        const { model } = await startShowcase(start, owner);
        await expect(page.getByText("What can you help")).toBeVisible();
        await take("empty");

        await playShowcase(chat, model);
        await chat.button("Edit").click();
        await expect(chat.button("Cancel")).toBeVisible();
        await chat.button("Event inspector").click();
        await take("inspector");
        await chat.button("Close events").click();
        await chat.button("Cancel").click();

        await chat.call("calculate").getByText("calculate").click();
        const height = await page.getByRole("region", { name: "Chat" }).evaluate((thread) => thread.scrollHeight);
        await page.setViewportSize({ ...options.viewport, height: height + 200 });
        await take("thread");

        await page.setViewportSize(options.viewport);
        await chat.button("Conversations").click();
        await take("sidebar");
      });

      test(`${device}, ${colorScheme}, versions`, async ({ start, owner, page, chat }) => {
        const take = (name) => save(page, `${device}-${colorScheme}-${name}`);
        const { model } = await startShop({ start, owner });
        model.calls(["order", { item: "Green tea" }]);
        model.says("The tea is on its way.");
        await chat.ask("Order green tea.");
        model.next().say("It should come");
        await chat.send("When will it come?");
        await expect(chat.said.last()).toHaveText("It should come");
        await chat.button("Stop").click();
        await chat.button("Retry").waitFor();
        await take("stopped");
        model.refuses(400, "The model is not available.");
        await chat.button("Regenerate").last().click();
        await expect(chat.versions("answer")).toBeVisible();
        await chat.button("Edit message").first().click();
        await take("editing");
        await chat.button("Save and send").click();
        await expect(page.getByRole("dialog")).toBeVisible();
        await take("warning");
      });

      test(`${device}, ${colorScheme}, files`, async ({ start, page, chat }) => {
        const take = (name) => save(page, `${device}-${colorScheme}-${name}`);
        const { model } = await start();
        await expect(page.getByText("What can you help")).toBeVisible();
        const files = [
          { name: "Screenshot.png", mimeType: "image/png", buffer: await page.screenshot() },
          { name: "Orders of the second quarter, final.csv", mimeType: "text/csv", buffer: Buffer.from("id\n1042") },
        ];
        const attach = () => page.locator("input[type=file]").setInputFiles(files);
        await attach();
        model.says("The picture shows an empty chat, and the table has one order.");
        await chat.ask("Why is my order missing?");
        await chat.button("Bad answer").click();
        await page.getByLabel("Comment").fill("That does not say why.");
        await attach();
        await expect(page.getByRole("img", { name: "Screenshot.png" })).toHaveCount(2);
        await take("files");
        await sendUndelivered(page, chat, "Look again.");
        await take("undelivered");
        await page.keyboard.press("Control+k");
        await page.getByRole("searchbox").fill("order");
        await expect(page.getByText("1 found")).toBeVisible();
        await take("search");
      });
    });
  }
}

test.describe(() => {
  test.use({ viewport: { width: 1200, height: 970 }, deviceScaleFactor: 1.5 });

  test("the README's picture", async ({ start, page, chat }) => {
    const { server, model } = await start({ tools: showing("table", "chart") });
    for (const message of ["Draft a note to the supplier", "Weather in Lisbon this weekend", "Add oat milk to stock"]) {
      await server.chat({ message });
    }
    model.calls(["show_table", TABLE], ["show_chart", CHART]);
    model.says(
      "Coffee sales are up **62%** since January, so order **espresso beans** first: only three bags are left.",
    );
    await chat.ask("What is running low, and how are drinks selling?");
    await expect(chat.links).toHaveCount(4);
    await expect(chat.component("chart")).toBeVisible();
    await page.mouse.move(0, 0);
    await save(page, "chat");
  });
});
