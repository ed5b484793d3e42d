// Another user, whose small turns go on while something else happens to the server.
import { sleep } from "../../smoke/support/harness.mjs";
import { figure, gaps, median } from "../support/figures.mjs";
import { repeat, SHORT_TURN } from "../support/load.mjs";
import { peakMiB, residentMiB } from "../support/usage.mjs";

/**
 * Runs `work` while `load` takes one turn after another. Gives each turn's milliseconds to its first token, the
 * longest time in which no turn ended, and how far the server's memory rose.
 * @param {import("./scenario.mjs").Stage} stage
 * @param {{pid: number, load: import("../support/load.mjs").Load}} server
 * @param {() => Promise<void>} work
 */
export async function besideAnotherUser({ show }, { pid, load }, work) {
  const otherTurn = () => sleep(20).then(() => load.turn(SHORT_TURN));
  const calm = await repeat(20, 1, otherTurn);
  const before = residentMiB(pid);
  /** @type {number[]} */
  const waits = [];
  const ends = [performance.now()];
  let isOver = false;
  async function otherUser() {
    while (!isOver) {
      waits.push(await otherTurn());
      ends.push(performance.now());
    }
  }
  await Promise.all([otherUser(), work().finally(() => (isOver = true))]);
  const medians = `${figure(median(calm))} ms before and ${figure(median(waits))} ms meanwhile`;
  show(`Another user's ${figure(waits.length)} turns, all complete; median time to the first token`, medians);
  const [slowdown, longestGapMs] = [median(waits) / median(calm), Math.max(...gaps(ends))];
  return { waits, slowdown, longestGapMs, growthMiB: peakMiB(pid) - before };
}
