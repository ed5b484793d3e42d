// Plays random actions in one tab, which is never reloaded, and after each compares it with a newly loaded copy.
// PAGE_SEEDS=4,5,6 plays other games.
import { expect, test } from "./support/fixtures.js";
import { startShop } from "./support/shop.js";
import { storyOf } from "./support/story.js";

const SEEDS = (process.env.PAGE_SEEDS ?? "1,2").split(",").map(Number);
const MOVES = 25;

/** Gives a whole number below `count`, from a linear congruential generator's high bits. */
function diceOf(seed) {
  let state = Math.imul(seed, 0x9e3779b1);
  return (count) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * count);
  };
}

/** What the model does with a turn. One that returns true leaves it open, to be stopped. */
const REPLIES = {
  answers: (model, text) => void model.next().think("Hmm").say(text).end(),
  "says nothing": (model) => void model.next().end(),
  "is cut off": (model, text) => void model.next().say(text).close("max_tokens"),
  "is moderated": (model, text) => void model.says([`${text}, `, "forbidden"]),
  fails: (model, text) => void model.refuses(400, text),
  reads: (model, text) => void (model.calls(["calculate", { expression: "1" }]), model.says(text)),
  "writes and fails": (model, item) => void (model.calls(["order", { item }]), model.refuses(400, item)),
  "asks for approvals": (model, item) =>
    void model.calls(["pay", { item: `${item}a` }], ["order", { item }], ["pay", { item: `${item}b` }]),
  "shows a form": (model, item) => void (model.calls(["show_form", { item }]), model.says(item)),
  "asks the client": (model, text) => void (model.calls(["locate"]), model.says(text)),
  "is stopped": (model, text) => Boolean(model.next().say(text)),
  "is stopped at once": (model) => Boolean(model.next()),
};

/** Each move is made on one of its `controls`. `asks` says whether it leads to a model call. */
function movesOf(page, chat) {
  const enabled = (name) => page.getByRole("button", { name, disabled: false });
  const click = (control) => control.click();
  const decisions = enabled(/^(Approve|Refuse)$/);
  const isLastDecision = async () => (await decisions.count()) === 2;
  const send = async (text) => (await chat.box.fill(text), chat.button("Send").click());
  return [
    { name: "send", weight: 3, controls: chat.box, asks: () => true, make: (_, text) => send(text) },
    { name: "send blocked", weight: 1, controls: chat.box, make: () => send("forbidden") },
    { name: "edit", weight: 2, controls: chat.prompts, asks: () => true, make: chat.edit },
    { name: "regenerate", weight: 2, controls: chat.button("Regenerate"), asks: () => true, make: click },
    { name: "retry", weight: 4, controls: chat.button("Retry"), asks: () => true, make: click },
    { name: "step", weight: 4, controls: enabled(/^(Previous|Next) version$/), make: click },
    { name: "decide", weight: 8, controls: decisions, asks: isLastDecision, isLocal: true, make: click },
    { name: "submit", weight: 4, controls: enabled("Submit"), needsRest: true, make: click },
  ];
}

for (const seed of SEEDS) {
  test(`random actions draw what a reload draws (seed ${seed})`, async ({ start, owner, page, chat }) => {
    test.slow();
    const { server, model, writes } = await startShop({ start, owner }, { durable: seed % 2 === 0 });
    const roll = diceOf(seed);
    const pick = (list) => list[roll(list.length)];
    const session = async () => (await server.get(`/sessions/${chat.sessionId()}`)).body;
    await chat.ask("hello");

    async function chooseMove(isPaused) {
      const possible = [];
      for (const move of movesOf(page, chat)) {
        const count = move.needsRest && isPaused ? 0 : await move.controls.count();
        if (count) possible.push(...Array(move.weight).fill({ ...move, count }));
      }
      return pick(possible);
    }

    /** Waits for the model call, and says yes to the warning if that comes first. */
    async function untilAsked(before) {
      const anyway = page.getByRole("button", { name: "anyway" });
      await expect.poll(async () => model.requests.length > before || (await anyway.count()) > 0).toBe(true);
      if (model.requests.length === before) await anyway.click();
      await expect.poll(() => model.requests.length).toBeGreaterThan(before);
    }

    async function untilAtRest(after) {
      const isAtRest = ({ lastEventId, status, interrupts = [] }) =>
        lastEventId > after && status !== "running" && !interrupts.some(({ name }) => name === "clientTool");
      await expect.poll(async () => isAtRest(await session())).toBe(true);
    }

    /** A window that the page opens starts with its storage, as the page does after a reload. */
    async function expectSameAsCopy(played) {
      // The turn can end before the page hears that it began, and the copy would then never hear it.
      await page.evaluate(() => new Promise(requestAnimationFrame));
      await chat.idle();
      const [copy] = await Promise.all([page.waitForEvent("popup"), page.evaluate(() => void open(location.href))]);
      await expect(async () => expect(await storyOf(page), played.join("\n")).toBe(await storyOf(copy))).toPass({
        timeout: 20_000,
      });
      await copy.close();
    }

    const played = [];
    for (let n = 0; n < MOVES; n++) {
      const { lastEventId, status } = await session();
      const move = await chooseMove(status === "interrupted");
      const [at, asked] = [roll(move.count), model.requests.length];
      const reply = (await move.asks?.()) ? pick(Object.keys(REPLIES)) : undefined;
      played.push(`${move.name} ${at}${reply ? `: the model ${reply}` : ""}`);

      const isLeftOpen = reply && REPLIES[reply](model, `reply ${n}`);
      await move.make(move.controls.nth(at), `message ${n}`);
      if (reply) await untilAsked(asked);
      if (isLeftOpen) await chat.button("Stop").click();
      if (reply || !move.isLocal) await untilAtRest(lastEventId);
      await expectSameAsCopy(played);
    }
    expect(writes()).toEqual([...new Set(writes())]);
  });
}
