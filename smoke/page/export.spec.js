import { marked } from "marked";
import { downloadOf, expect, test } from "./support/fixtures.js";

test("the download has the whole conversation, and Markdown reads it as it was said", async ({ start, page, chat }) => {
  const { server, model } = await start();
  const say = (message) => server.chat({ sessionId: "long", message });
  model.calls(["calculate", { expression: "6*7" }]);
  model.next().say("It is **42**.\n\n```js\nlet cut").close("max_tokens");
  await say("# 2*3*4 <b>a_b</b>\n1. [x](y)");
  for (let n = 0; n < 100; n++) await say(`Question ${n}`);
  await server.call("PATCH", "/sessions/long", { title: "Q3/Q4: 退款?" });
  await page.goto(`${server.url}/?session=long`);

  const { name, bytes } = await downloadOf(page, page.getByLabel("Download as Markdown"));
  expect(name).toBe("Q3 Q4 退款.md");
  const read = marked.parse(bytes.toString());
  expect(read).toContain("<h1>Q3/Q4: 退款?</h1>\n<h2>You</h2>\n<p># 2*3*4 &lt;b&gt;a_b&lt;/b&gt;<br>1. [x](y)</p>");
  expect(read).toMatch(/Tool call: calculate<\/strong> \(done\).*6\*7.*<strong>42<.*let cut\n<\/code>.*length limit/s);
  expect(read.match(/<h2>You/g)).toHaveLength(101);
  await expect(chat.log).not.toContainText("2*3*4");
});
