// What is shown of an answer's text is what was said.
import { setup } from "../support/harness.mjs";
import { expect, showing, test } from "./support/fixtures.js";
import { steer } from "./support/model.js";

/** Has the model say each text in turn, and gives where each is drawn. */
async function sayAll({ owner, page, chat }, texts) {
  const { server, upstream } = await setup(owner, { provider: "openai" });
  const model = steer(upstream);
  for (const text of texts) {
    model.says(text);
    await server.chat({ sessionId: "said", message: "go" });
  }
  await page.goto(`${server.url}/?session=said`);
  const drawn = chat.answers.locator(".markdown");
  await expect(drawn).toHaveCount(texts.length);
  return drawn;
}

/** Each one's text, with `<tag>` around what is in these tags, and a formula's characters between ⟦ and ⟧. */
const outlines = (drawn, tags = "strong, em, del, a, code, h2, li") =>
  drawn.evaluateAll((all, marked) => {
    function outline(node) {
      if (!(node instanceof Element)) return node.textContent.replace(/^\n$/, "");
      if (node.localName === "math") return `⟦${node.textContent.replace(/[\s\u2061-\u2064]/g, "")}⟧`;
      const inner = Array.from(node.childNodes, outline).join("");
      return node.matches(marked) ? `<${node.localName}>${inner}</${node.localName}>` : inner;
    }
    return all.map(outline);
  }, tags);

/** A case is a text that is shown as it is, or a text and its outline. */
async function expectShown(fixtures, cases) {
  const pairs = cases.map((one) => (Array.isArray(one) ? one : [one, one]));
  const drawn = await sayAll(fixtures, pairs.map(([said]) => said));
  await expect.poll(() => outlines(drawn)).toEqual(pairs.map(([, shown]) => shown));
  return drawn;
}

const { raw } = String;

test("arithmetic, ranges, paths and money keep every character", async ({ owner, page, chat }) => {
  const loaded = [];
  page.on("request", (request) => loaded.push(request.url()));
  await expectShown({ owner, page, chat }, [
    "2*3*4 = 24",
    "(1+0.045)**7 and x**2",
    "price*qty*rate, 2*(3+4)*-5 and $5*2*$3",
    "5~10 minutes or 20~30, ~5 or ~6, and 1~~2 or 3~~4",
    "长*宽*高 = 2米*3米*4米",
    "card 4111****1111 or 4222****2222",
    "COUNT(*) and SUM(*) in src/*/a/*.js or **/*.ts",
    "edit __init__.py and a.__class__",
    raw`C:\Users\_me\*.txt and \\server\share`,
    "$5 and $10, $5-$10, US$5 or 5$, and $3 (US$)",
    "from $5 to 6$, 售价$5，现价3$",
    "$HOME/$USER, $PATH:$HOME and ${a}/${b}",
    "rated $$ or $$$, and the other one $$",
    "a <b> c, List<int> and &copyx;",
    "[Note]: unused",
    "a[i](x) and [a file](/tmp/a.csv)",
    ["1+1\n=\n2\n\nTitle\n===", "1+1=2<h2>Title</h2>"],
    [raw`see \[1\] and \$5 \*not\* &amp; &#65;`, "see [1] and $5 *not* & A"],
    [
      "**2*3*4** and *x*, **x**2 is** ~~old~~",
      "<strong>2*3*4</strong> and <em>x</em>, <strong>x**2 is</strong> <del>old</del>",
    ],
    [
      "**A**pple **B**ox, **a**/**b**",
      "<strong>A</strong>pple <strong>B</strong>ox, <strong>a</strong>/<strong>b</strong>",
    ],
    [
      "***both*** _it_ __bold__ (*aside*)",
      "<em><strong>both</strong></em> <em>it</em> <strong>bold</strong> (<em>aside</em>)",
    ],
    ["`a*b*c ~ $x$ \\(` and `` ` ``", "<code>a*b*c ~ $x$ \\(</code> and <code>`</code>"],
  ]);
  await expect(chat.log.locator(".formula")).toHaveCount(0);
  expect(loaded.join()).not.toContain("temml");
});

test("formulas are drawn, and one that cannot be is shown as written", async ({ owner, page, chat }) => {
  const drawn = await expectShown({ owner, page, chat }, [
    [raw`\[ \frac{1}{2} \]`, "⟦12⟧"],
    [raw`so \(a\,b\) and $\hat{x}_{i} + y_{j}$`, "so ⟦ab⟧ and ⟦xˆi+yj⟧"],
    ["Then\n$$\na\n=\n- b\n\n+ c\n$$\nholds", "Then⟦a=−b+c⟧holds"],
    ["1. Solve\n   \\[\n   x^2\n   \\]\n2. **$n$th**", "<li>Solve⟦x2⟧</li><li><strong>⟦n⟧th</strong></li>"],
    ["> $$\n> a\n> $$", "⟦a⟧"],
    [raw`It costs $5, so $2x$ is $ y^2 $，即$z$`, "It costs $5, so ⟦2x⟧ is ⟦y2⟧，即⟦z⟧"],
    ["\\begin{aligned}\na &= 1 \\\\\nb &= 2\n\\end{aligned}", "⟦a=1b=2⟧"],
    ["```math\n\\pmb{a}\n```", "⟦a⟧"],
    [raw`$\sqrt{2}$`, "⟦2⟧"],
    raw`\(\nosuch{a_1}{b_2}\)`,
    raw`\(\href{https://example.com}{a}\) \(\def\a{\a\a}\a\)`,
    raw`cut short at \(a_1 \, b_2 *`,
  ]);
  const [above, below] = await drawn.first().locator("mn").evaluateAll((all) =>
    all.map((digit) => digit.getBoundingClientRect().toJSON()));
  expect(above.bottom).toBeLessThanOrEqual(below.top);
  // A font that is not made for mathematics leaves out a root's sign, and the room for it.
  const [root, under] = [await drawn.locator("msqrt").boundingBox(), await drawn.locator("msqrt mn").boundingBox()];
  expect(under.x - root.x).toBeGreaterThan(under.width);
});

test("a formula that arrives in pieces is drawn as it would be whole", async ({ start, page, chat }) => {
  const { model } = await start();
  const answer = model.next();
  await chat.send("go");
  for (const piece of ["$$\none", "\n\n- two", "\n\n- three\n\nfour\n\nfive", "\n$$\n\nend"]) {
    answer.say(piece);
    await expect(chat.answers).toContainText(piece.match(/\w+/g).at(-1));
  }
  const whole = ["⟦one−two−threefourfive⟧end"];
  await expect.poll(() => outlines(chat.answers.locator(".markdown"))).toEqual(whole);
  answer.end();
  await chat.idle();
  await page.reload();
  await expect.poll(() => outlines(chat.answers.locator(".markdown"))).toEqual(whole);
});

test("Chinese has its emphasis, and a link ends where its address does", async ({ owner, page, chat }) => {
  const drawn = await expectShown({ owner, page, chat }, [
    ["见https://example.com/docs，然后…", "见<a>https://example.com/docs</a>，然后…"],
    ["打开https://example.com/a然后（www.example.com）。", "打开<a>https://example.com/a</a>然后（<a>www.example.com</a>）。"],
    [
      "https://example.com/wiki/C语言。**https://example.com**，好",
      "<a>https://example.com/wiki/C语言</a>。<strong><a>https://example.com</a></strong>，好",
    ],
    ["[文档](https://example.com/a，b)。", "<a>文档</a>。"],
    ["**安装：**先下载", "<strong>安装：</strong>先下载"],
    ["这是**“重点”**内容，*（注）*和~~旧的。~~新的", "这是<strong>“重点”</strong>内容，<em>（注）</em>和<del>旧的。</del>新的"],
    ["**甲**、**乙**和*丙*", "<strong>甲</strong>、<strong>乙</strong>和<em>丙</em>"],
    ["これは**「例」**です。**예(例)**는", "これは<strong>「例」</strong>です。<strong>예(例)</strong>는"],
  ]);
  await expect(drawn.first().getByRole("link")).toHaveAttribute("href", "https://example.com/docs");
});

test("a table keeps every cell, and a list its numbers", async ({ owner, page, chat }) => {
  const table = [
    "| `a|b` | Then |",
    "|---|---|",
    "| `x || y` | one |",
    raw`| $|x|$ and \(P(a|b)\) | two |`,
    "| `p \\| q` | three |",
    "| $5 | $10 |",
    "| more | than | fits |",
  ];
  const drawn = await sayAll({ owner, page, chat }, [table.join("\n"), "1. a\n5. b\n9. c", "1. a\n1. b"]);
  const cellsOf = (row) => row.split(/<.*?>/).filter(Boolean);
  await expect.poll(async () => (await outlines(drawn.locator("tr"), "td, th")).map(cellsOf))
    .toEqual([
      ["a|b", "Then"],
      ["x || y", "one"],
      ["⟦|x|⟧ and ⟦P(a|b)⟧", "two"],
      ["p | q", "three"],
      ["$5", "$10"],
      ["more", "than", "fits"],
    ]);
  expect(await drawn.locator("li").evaluateAll((all) => all.map((item) => item.getAttribute("value"))))
    .toEqual(["1", "5", "9", null, null]);
});

test("copied code is exact, wherever its fence is", async ({ owner, page, chat, context }) => {
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  const code = "all:\n\techo $$a $$b\t# 2*3*4 &amp;  \n\n  \t~x\\(";
  const fenced = (margin) => `\`\`\`make\n${code}\n\`\`\``.replace(/^/gm, margin);
  const texts = [
    fenced(""),
    `1. Write\n${fenced("   ")}\n2. Run`,
    `- a\n  - b\n\n${fenced("    ")}`,
    `1. Write\n${fenced("\t")}`,
    `1. ${fenced("   ").trimStart()}`,
    `1. Write\n   \`\`\`\n${code}\n   \`\`\``,
    fenced("> "),
    `<details>\n${fenced("")}\n</details>`,
    `Write\n${fenced("    ")}`,
  ];
  const drawn = await sayAll({ owner, page, chat }, texts);
  for (const [at, text] of texts.entries()) {
    await page.evaluate(() => navigator.clipboard.writeText(""));
    await chat.button("Copy code", drawn.nth(at)).click();
    await expect.poll(() => page.evaluate(() => navigator.clipboard.readText()), text).toBe(code);
  }
});

test("Arabic runs from the right though it starts with a Latin word", async ({ start, page, chat }) => {
  const { model } = await start({ tools: showing("card") });
  const [arabic, english] = ["React هي مكتبة لبناء الواجهات", "The word مرحبا is how one says hello"];
  const items = ["`npm install react` يثبّت المكتبة", "Docker", "and this one is in English"];
  model.next().say([arabic, english, `## ${arabic}`, items.map((item) => `- ${item}`).join("\n")].join("\n\n"))
    .end(["show_card", { title: arabic, note: arabic, sum: "5~10 or 20~30", description: "5~10 or 20~30" }]);
  model.says("تم");
  await chat.ask(arabic);
  const directions = (locator) => () => locator.evaluateAll((all) => all.map((one) => getComputedStyle(one).direction));
  await expect.poll(directions(chat.answers.locator(".markdown").first().locator("p, h2, li")))
    .toEqual(["rtl", "ltr", "rtl", "rtl", "rtl", "ltr"]);
  await expect.poll(directions(chat.component("card").locator("h2, bdi"))).toEqual(["rtl", "rtl", "ltr"]);
  const elsewhere = page.locator(".prompt, nav, header").getByText(arabic);
  await expect.poll(directions(elsewhere)).toEqual(["rtl", "rtl", "rtl"]);
  await expect(chat.component("card").getByText("5~10 or 20~30")).toHaveCount(2);
});
