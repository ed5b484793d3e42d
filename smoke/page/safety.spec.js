import { startApi } from "../support/services.mjs";
import { expect, showing, test } from "./support/fixtures.js";

const hostile = (url) =>
  [
    "<script>window.ran = true</script>",
    `<img src="${url}/tag.png" onerror="window.ran = true">`,
    `![picture](${url}/markdown.png)`,
    "[link](javascript:window.ran=true) [mixed](JaVaScRiPt&#58;window.ran=true) <javascript:window.ran=true>",
    '[data](data:text/html,x) [local](/sessions) [quote](<https://example.com/" onclick="window.ran=true>)',
    `<a href="javascript:window.ran=true">tag</a> <iframe src="${url}"></iframe> <svg onload="window.ran=true"></svg>`,
    `text <code> <img/src="${url}/raw.png"/onerror="window.ran=true"// <b style="background:url(${url})">`,
    `<style>@import "${url}/style.css";</style><form action="${url}"><input name="password"></form>`,
    `<br onload="window.ran=true"> &lt;img src=x onerror="window.ran=true"&gt; [tab](java&#9;script:window.ran=true)`,
    "[used] ![linked](javascript:window.ran=true) [relative](//example.com)\n\n[used]: javascript:window.ran=true",
    `| <img src="${url}/head.png"> |\n|-|\n| [cell](javascript:window.ran=true) | <img src="${url}/extra.png"> |`,
    '```"><script>window.ran=true</script>\n</code><script>window.ran=true</script>\n```',
    String.raw`\(\href{javascript:window.ran=true}{a}\) \(\includegraphics{${url}/tex.png}\) \(\id{message}{a}\)`,
    String.raw`\(\style{background:url(${url})}{a}\) \(\colorbox{url(${url})}{a}\) \(\class{notice}{a}\)`,
    String.raw`\[\text{<img src=x onerror="window.ran=true">} \ref{message} \label{message} \tag{1}\]`,
  ].join("\n\n");

// With the policy off, the page's own sanitising has to hold alone.
for (const bypassCSP of [false, true]) {
  test.describe(bypassCSP ? "without the Content-Security-Policy" : "with the Content-Security-Policy", () => {
    test.use({ bypassCSP });

    test("markup in a reply, a title, a tool result and props stays inert", async ({ start, owner, page, chat }) => {
      const elsewhere = await startApi(owner);
      const text = hostile(elsewhere.url);
      const api = await startApi(owner, () => ({ text }));
      const tools = showing("table", "card", "chart", "unknown");
      const inputSchema = { type: "object", properties: { note: { type: "string", description: text } } };
      tools.httpTools = { read: { description: text, url: api.url, inputSchema, component: "card" } };
      tools.componentTools.show_form = { description: "Show a form.", component: "form", submitTo: "read" };
      const { model } = await start({ tools });

      const row = { [text]: text, link: "javascript:window.ran=true", image: `${elsewhere.url}/cell.png` };
      model
        .next()
        .think(text)
        .say(text)
        .end(
          ["read"],
          ["show_table", { title: text, rows: [row] }],
          ["show_card", { title: text, description: text, ...row }],
          ["show_chart", { title: text, labels: [text], series: [{ name: text, values: [1] }] }],
          ["show_form", { note: text }],
          ["show_unknown", row],
        );
      model.says("Finished.");
      await chat.ask(text);
      await expect(chat.log.locator("[data-component]")).toHaveCount(5);
      for (const fold of await chat.log.locator("summary").all()) await fold.click();

      await expect(chat.answers.locator("math").first()).toContainText("onerror");
      await expect(chat.log.locator(".markdown").locator("[id], [src], [href]:not(a), .notice")).toHaveCount(0);
      await expect(chat.links).toContainText("<script>");
      await expect(chat.answers.getByRole("paragraph").first()).toHaveText("<script>window.ran = true</script>");
      await expect(page.locator("#root").locator("script, style, iframe, [onerror], [onload], [onclick]")).toHaveCount(
        0,
      );
      await expect(page.locator("img:not([src='assets/icon.svg']), input[name=password]")).toHaveCount(0);
      const links = await chat.log.locator("a").evaluateAll((all) => all.map((a) => `${a.protocol} ${a.rel}`));
      expect(new Set(links)).toEqual(new Set(["http: noopener noreferrer", "https: noopener noreferrer"]));
      expect(await page.evaluate(() => window.ran)).toBeUndefined();
      expect(elsewhere.requests).toEqual([]);
    });
  });
}

test("the page is served under a policy that allows only its own files", async ({ start }) => {
  const { server } = await start();
  const policy = (await server.get("/")).headers["content-security-policy"].split(/;\s*/);
  expect(policy).toEqual(expect.arrayContaining(["default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"]));
  expect(policy.join()).not.toMatch(/unsafe|\*|https?:/);
});

test("Markdown that is nested beyond reason is shown all the same", async ({ start, chat }) => {
  const { model } = await start();
  model.says(`${">".repeat(20_000)} the bottom`);
  await chat.ask("go");
  await expect(chat.answers).toContainText("the bottom");
});
