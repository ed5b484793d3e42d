import { expectAccessible } from "./support/axe.js";
import { choose, expect, test } from "./support/fixtures.js";
import { startShop } from "./support/shop.js";
import { playShowcase, startShowcase } from "./support/showcase.js";

const SCREENS = {
  "a light desktop": { colorScheme: "light", viewport: { width: 1280, height: 4000 } },
  "a dark phone": { colorScheme: "dark", viewport: { width: 360, height: 4000 }, isMobile: true, hasTouch: true },
};

// The screens are tall because axe cannot judge the contrast of what is scrolled out of sight.
for (const [name, screen] of Object.entries(SCREENS)) {
  test.describe(name, () => {
    test.use({ ...screen, reducedMotion: "reduce" });

    test("axe finds nothing, and nothing is wider than the screen", async ({ start, owner, page, chat }) => {
      const { model } = await startShowcase(start, owner);
      await expect(page.getByRole("button", { name: "What can you help" })).toBeVisible();
      await expectAccessible(page);

      await playShowcase(chat, model);
      await chat.answers.getByText("Reasoning").click();
      await chat.call("calculate").getByText("calculate").click();
      await chat.component("form").getByLabel("Cases").fill("0");
      await chat.button("Submit").click();
      await expectAccessible(page);
      const overflow = (element) => element.scrollWidth - element.clientWidth;
      expect(await page.getByRole("region", { name: "Chat" }).evaluate(overflow)).toBe(0);
      expect(await page.locator("html").evaluate(overflow)).toBe(0);
    });

    test("axe finds nothing in a failure, the editor or the warning", async ({ start, owner, page, chat }) => {
      const { model } = await startShop({ start, owner });
      model.calls(["order", { item: "tea" }]);
      model.refuses(400, "The model is down.");
      await chat.ask("go");
      await chat.button("Edit message").click();
      await expectAccessible(page);
      await chat.button("Save and send").click();
      await expect(page.getByRole("dialog")).toBeVisible();
      await expectAccessible(page);
    });

    test("axe finds nothing in the sign-in screen, the panels or the dialog", async ({ start, page, chat }) => {
      const key = "a-key-for-the-page-tests-0123456789";
      await start({ env: { API_KEYS: key } });
      await page.getByLabel("API key or token").fill(key);
      await expectAccessible(page);
      await chat.button("Sign in").click();
      await chat.ask("hello");
      await chat.button("Event inspector").click();
      await expectAccessible(page);
      await chat.button("Close events").click();
      if (screen.isMobile) await chat.button("Conversations").click();
      await expectAccessible(page);
      await chat.button("Delete").click();
      await expectAccessible(page);
    });
  });
}

test("the keyboard alone sends, breaks a line and approves", async ({ start, page, chat }) => {
  const { model } = await start({ env: { APPROVAL_REQUIRED_TOOLS: "calculate" } });
  model.calls(["calculate", { expression: "6*7" }]);
  await expect(chat.box).toBeFocused();
  for (const key of ["Enter", "a", "Shift+Enter", "b", "Enter"]) await page.keyboard.press(key);
  await expect(page.getByRole("status").last()).toHaveText("A tool call waits for a decision");
  expect(model.requests[0].body.messages.at(-1).content).toBe("a\nb");

  for (const key of ["Shift+Tab", "Shift+Tab", "Shift+Tab", "Enter"]) await page.keyboard.press(key);
  await expect(chat.answers).toContainText("42");
  await expect(page.getByRole("status").last()).toHaveText("Answer complete");
  await expect(chat.box).toBeFocused();
});

test("at phone width the sidebar is a drawer", async ({ start, page, chat }) => {
  await page.setViewportSize({ width: 360, height: 640 });
  await start();
  await chat.ask("first");
  await chat.button("New chat").click();
  await expect(chat.links).toHaveCount(0);
  await chat.button("Conversations").click();
  await page.keyboard.press("Escape");
  await expect(chat.button("Conversations")).toBeFocused();
  await chat.button("Conversations").click();
  await chat.links.click();
  await expect(chat.answers).toHaveText("echo: first");
  await expect(chat.links).toHaveCount(0);
});

test("the theme follows the system until one is chosen", async ({ start, page, chat }) => {
  await start();
  const expectBackground = (colour) => expect(page.locator("body")).toHaveCSS("background-color", colour);
  await expectBackground("rgb(255, 255, 255)");
  await page.emulateMedia({ colorScheme: "dark" });
  await expectBackground("rgb(24, 24, 27)");
  await chat.button("Switch to light theme").click();
  await page.reload();
  await expectBackground("rgb(255, 255, 255)");
});

test("Bengali, Chinese and Arabic arrive whole, each in its own direction", async ({ start, chat }) => {
  const { model } = await start();
  const texts = ["র‍্যাব কী বলেছে?", "今天天气怎么样？", "كيف حالك اليوم؟"];
  model.says([...texts.join("\n\n")]);
  await chat.ask(texts[2]);
  const paragraphs = chat.log.getByRole("paragraph");
  await expect(paragraphs).toHaveText([texts[2], ...texts]);
  const directions = await paragraphs.evaluateAll((all) => all.map((one) => getComputedStyle(one).direction));
  expect(directions).toEqual(["rtl", "ltr", "ltr", "rtl"]);
});

test("Enter does not send in the middle of IME composition", async ({ start, page, chat, context }) => {
  await start();
  await expect(chat.box).toBeFocused();
  const browser = await context.newCDPSession(page);
  await browser.send("Input.imeSetComposition", { text: "nihao", selectionStart: 5, selectionEnd: 5 });
  await browser.send("Input.dispatchKeyEvent", { type: "rawKeyDown", key: "Enter", windowsVirtualKeyCode: 13 });
  await browser.send("Input.insertText", { text: "你好" });
  // Safari's order: the composition ends, and then comes its Enter.
  await browser.send("Input.dispatchKeyEvent", { type: "rawKeyDown", key: "Enter", windowsVirtualKeyCode: 229 });
  await expect(chat.box).toHaveValue("你好");
  await page.keyboard.press("Enter");
  await expect(chat.answers).toHaveText(["echo: 你好"]);
});

test("dictation adds to the message, in the chosen language", async ({ start, page, chat }) => {
  await page.addInitScript(() => {
    window.SpeechRecognition = class {
      start = () => (window.recognition = this);
      stop = () => this.onend();
    };
  });
  await start();
  const hear = (transcript) =>
    page.evaluate((best) => window.recognition.onresult({ results: [[best]] }), { transcript });
  await choose(page.getByLabel("Speech language"), "bn-BD");
  await page.reload();
  await chat.box.fill("Translate:");
  await chat.button("Voice input").click();
  await expect(chat.button("Voice input")).toHaveAttribute("aria-pressed", "true");
  expect(await page.evaluate(() => window.recognition.lang)).toBe("bn-BD");
  await hear("শুভ");
  await hear("শুভ সকাল");
  await expect(chat.box).toHaveValue("Translate: শুভ সকাল");

  await chat.button("Send").click();
  await expect(chat.button("Voice input")).toHaveAttribute("aria-pressed", "false");
  await hear("late words");
  await expect(chat.box).toHaveValue("");

  await chat.button("Voice input").click();
  await page.evaluate(() => window.recognition.onerror({ error: "not-allowed" }));
  await expect(page.getByRole("alert")).toContainText("microphone");
});

test("a browser with no speech recognition is offered none", async ({ start, page, chat }) => {
  await page.addInitScript(() => (window.SpeechRecognition = window.webkitSpeechRecognition = undefined));
  await start();
  await expect(chat.box).toBeVisible();
  await expect(chat.button("Voice input")).toHaveCount(0);
});
