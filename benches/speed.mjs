// Measures what a server adds between a scripted model and its clients. Linux only. `benches/run` prepares and runs it.
import { parseArgs } from "node:util";
import { clientOf, freePort, sleep, startServer } from "../smoke/support/harness.mjs";
import { MEASURES } from "./speed/measures.mjs";
import { figuresTable, judge } from "./speed/report.mjs";
import { HEADLINE, SUBJECTS, VIEWS } from "./speed/subjects.mjs";
import { startFakes } from "./support/fakes.mjs";
import { figure, hardware } from "./support/figures.mjs";
import { loadOn } from "./support/load.mjs";
import { chosen, positive, requireServer, sizer } from "./support/options.mjs";
import { owning } from "./support/owner.mjs";

const USAGE = `Usage: [SERVER=binary] benches/run [options] [SETTING=value ...]
  --subjects a,b  of ${Object.keys(SUBJECTS).join(", ")} (default: ${HEADLINE.join()})
  --measures a,b  of ${Object.keys(MEASURES).join(", ")} (default: all)
  --runs N        how many to take the median of (default: 3)
  --size X        multiplies the number of turns and streams (default: 1)
Settings go to every subject. The exit status is 1 if a limit is missed or an answer is not whole.
"benches/run bill" counts the tokens of a long conversation instead.`;

/** No measure comes near this, unless its server hangs. */
const MEASURE_TIMEOUT_MS = 300_000;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    subjects: { type: "string", default: HEADLINE.join() },
    measures: { type: "string" },
    runs: { type: "string", default: "3" },
    size: { type: "string", default: "1" },
    help: { type: "boolean" },
  },
});
if (values.help || positionals.some((pair) => !pair.includes("="))) {
  console.log(USAGE);
  process.exit(values.help ? 0 : 2);
}
const subjects = chosen(values.subjects.split(","), SUBJECTS);
const measures = chosen(values.measures?.split(","), MEASURES);
const runs = Math.ceil(positive("--runs", values.runs));
const sized = sizer(values.size);
const extraSettings = Object.fromEntries(positionals.map((pair) => pair.split(/=(.*)/, 2)));
requireServer();

/**
 * Starts a server and times it to its first answer, more finely than `startServer` does.
 * @param {import("./speed/subjects.mjs").Plan} plan
 * @param {number} port
 */
async function startTimed({ settings, launch }, port) {
  const { get } = clientOf(`http://127.0.0.1:${port}`);
  let isStarting = true;
  async function firstAnswerAt() {
    while (isStarting && !(await get("/health").catch(() => null))) await sleep(1);
    return performance.now();
  }
  const starting = startServer({ ...settings, ...extraSettings, PORT: port }, launch);
  const answering = firstAnswerAt();
  const server = await starting.finally(() => (isStarting = false));
  const spawnedAt = performance.now() - server.startMs;
  return Object.assign(server, { startMs: Math.min(server.startMs, (await answering) - spawnedAt) });
}

/**
 * @param {import("./support/owner.mjs").Owner} benchmark
 * @param {import("./support/fakes.mjs").Fakes} fakes
 * @param {import("./speed/subjects.mjs").Subject} subject
 * @param {import("./speed/measures.mjs").Measure} measure
 */
const takeReading = (benchmark, fakes, subject, measure) =>
  owning(async (owner) => {
    const port = await freePort();
    const plan = await subject.plan({ owner: benchmark, modelUrl: fakes.modelUrl, secure: fakes.secureModel, port });
    const server = await startTimed(plan, port);
    const deadline = setTimeout(() => server.stop(), MEASURE_TIMEOUT_MS);
    owner.after(() => server.stop().then(() => clearTimeout(deadline)));
    const load = loadOn(owner, server.url, subject.protocol);
    const { pid, startMs } = server;
    return measure.take({ pid, startMs, load, fakes, sized, databasePids: plan.databasePids }).catch((cause) => {
      throw new Error(`${subject.title} failed in "${measure.title}". Its log:\n${server.log.slice(-2000)}`, { cause });
    });
  });

/** @type {import("./speed/report.mjs").Result[]} */
const results = [];
await owning(async (benchmark) => {
  const fakes = await startFakes(benchmark);
  for (let run = 1; run <= runs; run++) {
    for (const measure of measures) {
      // Subjects take turns, in alternating order, so that a change in the machine's load falls on all alike.
      for (const subject of run % 2 ? subjects : subjects.toReversed()) {
        if (MEASURES[measure].needsAgent && subject === "nginx") continue;
        if (VIEWS.includes(subject) && measure !== "delta" && !values.measures) continue;
        const reading = await takeReading(benchmark, fakes, SUBJECTS[subject], MEASURES[measure]);
        results.push({ subject, measure, ...reading });
        console.error(`run ${run}: ${measure} of ${subject}: ${figure(reading.value)} ${MEASURES[measure].unit}`);
      }
    }
  }
});

const { table, summary, hasMissed } = judge(results);
const conditions = `Medians of ${runs} runs at size ${values.size}, taken in ${Math.round(process.uptime())} s`;
const parts = [`${conditions} on ${hardware()}.`, figuresTable(results, subjects, measures), table, summary];
console.log(parts.filter(Boolean).join("\n\n"));
process.exitCode = Number(hasMissed);
