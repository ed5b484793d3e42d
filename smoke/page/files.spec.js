import { expectAccessible } from "./support/axe.js";
import { failOnce } from "./support/faults.js";
import { downloadOf, expect, test } from "./support/fixtures.js";
import { deferred } from "./support/model.js";
import { lastSent } from "./support/shop.js";
import { JWT_SECRET, signIn, tokenOf } from "./support/users.js";

const fileOf = (name, content, mimeType = "text/plain") => ({ name, mimeType, buffer: Buffer.from(content) });
const screenshotOf = async (page) =>
  fileOf("截图 1.png", await page.screenshot({ clip: { x: 0, y: 0, width: 80, height: 60 } }), "image/png");

const dock = (page) => page.locator(".dock");
const tilesIn = (place) => place.getByRole("list", { name: "Files" }).getByRole("listitem");

async function pick(page, files, place = dock(page)) {
  const attach = place.getByRole("button", { name: "Attach files" });
  const [chooser] = await Promise.all([page.waitForEvent("filechooser"), attach.click()]);
  await chooser.setFiles(files);
}

/** Pastes or drops a text file, and says whether the page kept the browser from handling it. */
const handOver = (target, how, name, alsoAs = []) =>
  target.evaluate((element, given) => {
    const data = new DataTransfer();
    data.items.add(new File([`in ${given.name}`], given.name));
    for (const type of given.alsoAs) data.setData(type, "cells");
    const init = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
    return !element.dispatchEvent(new (given.how === "paste" ? ClipboardEvent : DragEvent)(given.how, init));
  }, { how, name, alsoAs });

const expectDrawn = (place) =>
  expect(place.getByRole("img", { name: "截图 1.png" })).toHaveJSProperty("naturalWidth", 80);

/** How many unsent files the browser holds. */
const countShelved = (page) =>
  page.evaluate(async () => {
    const resultOf = (request) => new Promise((done) => (request.onsuccess = () => done(request.result)));
    const database = await resultOf(indexedDB.open("rejoin:/"));
    return resultOf(database.transaction("files").objectStore("files").count()).finally(() => database.close());
  });

test("files are picked, pasted and dropped, and outlast a failure and reloads", async ({ start, page, chat }) => {
  const { model } = await start({ env: { JWT_SECRET } });
  await signIn(page, tokenOf("ann"));
  const picture = await screenshotOf(page);
  await pick(page, [picture, fileOf("unwanted.txt", "unwanted")]);
  expect(await handOver(chat.box, "paste", "pasted.txt")).toBe(true);
  expect(await handOver(chat.box, "paste", "cells.png", ["text/html", "text/plain"])).toBe(false);
  expect(await handOver(page.getByRole("main"), "drop", "<b>.html")).toBe(true);
  await chat.button("Remove unwanted.txt").click();
  await expect(tilesIn(dock(page))).toHaveText(["", /pasted.txt/, /<b>.html/]);
  await expectDrawn(dock(page));
  await expectAccessible(page);
  await expect.poll(() => countShelved(page)).toBe(3);

  await page.reload();
  await failOnce(page, "**/chat");
  await chat.button("Send").click();
  await expect(chat.prompts).toContainText("Not delivered");
  await page.reload();
  const held = deferred();
  await page.route("**/chat", held.resolve, { times: 1 });
  model.says("Seen.");
  await chat.button("Retry").dblclick();
  await expect(page.getByRole("progressbar", { name: "Upload" })).toBeVisible();
  await (await held.promise).continue();
  await expect(chat.answers).toHaveText("Seen.");
  expect(model.requests).toHaveLength(1);
  for (const part of [picture.buffer.toString("base64"), "in pasted.txt"]) expect(lastSent(model)).toContain(part);
  expect(lastSent(model)).not.toContain("unwanted");
  await expect.poll(() => countShelved(page)).toBe(0);

  await page.reload();
  await expectDrawn(chat.prompts);
  expect(`${(await downloadOf(page, chat.button("Download <b>.html 11 B"))).bytes}`).toBe("in <b>.html");
  await chat.button("View 截图 1.png").click();
  const saved = await downloadOf(page, chat.button("Download 截图 1.png"));
  expect(saved).toEqual({ name: picture.name, bytes: picture.buffer });
  await page.keyboard.press("Escape");
  await expect(chat.button("View 截图 1.png")).toBeFocused();

  await pick(page, [fileOf("private.txt", "private")]);
  await expect.poll(() => countShelved(page)).toBe(1);
  await chat.button("Sign out").click();
  await signIn(page, tokenOf("bob"));
  await expect(tilesIn(page)).toHaveCount(0);
  await expect.poll(() => countShelved(page)).toBe(0);
});

test("an edit keeps, drops and adds files, and each version has its own", async ({ start, page, chat }) => {
  const { model } = await start();
  await pick(page, [fileOf("kept.txt", "kept words"), fileOf("dropped.txt", "dropped words")]);
  model.says("One");
  await chat.ask("Read these");
  await chat.button("Edit message").click();
  await chat.button("Remove dropped.txt").click();
  await handOver(page.getByLabel("New text"), "drop", "added.txt");
  model.says("Two");
  await chat.button("Save and send").click();
  await expect(chat.answers).toHaveText("Two");
  await expect(tilesIn(page)).toHaveText([/kept.txt/, /added.txt/]);
  expect(lastSent(model)).toMatch(/kept words.*in added.txt/);
  expect(lastSent(model)).not.toContain("dropped");

  await chat.idle();
  await chat.button("Edit message").click();
  for (const name of ["kept.txt", "added.txt"]) await chat.button(`Remove ${name}`).click();
  await chat.button("Save and send").click();
  await expect(chat.said).toHaveText(["Read these", "echo: Read these"]);
  await expect(tilesIn(page)).toHaveCount(0);
  await chat.idle();
  await chat.button("Previous version").click();
  await expect(tilesIn(page)).toHaveText([/kept.txt/, /added.txt/]);
});

test("a file that cannot be sent is named, and the text and the others stay", async ({ start, page, chat }) => {
  const { model } = await start({ env: { ATTACHMENTS: "text" } });
  const alert = page.getByRole("alert");
  const archive = fileOf("backup.zip", "PK\x03\x04\0\0\0\0", "application/zip");
  const notes = Array.from({ length: 11 }, (_, n) => fileOf(`${n}.txt`, `note ${n}`));
  await pick(page, [await screenshotOf(page), fileOf("blank.txt", ""), archive, ...notes]);
  await expect(alert).toContainText(/截图 1.png.*only text files.*blank.txt” is empty.*from “9.txt” on/);
  await chat.button("Remove 8.txt").click();
  await chat.box.evaluate((box) => {
    const clipboardData = new DataTransfer();
    clipboardData.items.add(new File([new Uint8Array(21 << 20)], "huge.log"));
    box.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
  });
  await expect(alert).toContainText("“huge.log” is too large");

  await chat.box.fill("My notes");
  await chat.box.press("Enter");
  await expect(alert).toContainText(/back in the box.*backup.zip/);
  await expect(chat.box).toHaveValue("My notes");
  await chat.button("Remove backup.zip").click();
  model.says("Read.");
  await chat.button("Send").click();
  await expect(chat.answers).toHaveText("Read.");
  await expect(tilesIn(chat.prompts)).toHaveCount(8);
  await expect(alert).toHaveCount(0);
});
