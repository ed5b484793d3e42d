// Counts what a long conversation costs at the model, and what the model still knows at its end.
// `benches/run bill` prepares and runs it.
import assert from "node:assert/strict";
import { parseArgs } from "node:util";
import { named, providerEnv, sleep, startServer } from "../smoke/support/harness.mjs";
import { startApi } from "../smoke/support/services.mjs";
import { callsIn, factsStated, question, result, SYSTEM_PROMPT, toolsFile } from "./bill/chat.mjs";
import { startModel } from "./bill/model.mjs";
import { MODELS, SUBJECTS } from "./bill/subjects.mjs";
import { figure, table } from "./support/figures.mjs";
import { chosen, positive, requireServer } from "./support/options.mjs";
import { owning } from "./support/owner.mjs";

/** @typedef {import("./bill/model.mjs").Provider} Provider */

/** The most tokens that Rejoin may pay for a turn. */
const LIMIT = 5200;
/** The user reads before asking again. That lets a summary that was started after the turn finish. */
const READING_MS = 25;

const USAGE = `Usage: [SERVER=binary] benches/run bill [options] [SETTING=value ...]
  --subjects a,b   of ${Object.keys(SUBJECTS).join(", ")} (default: all)
  --providers a,b  of ${Object.keys(MODELS).join(", ")} (default: all)
  --turns N        the length of the conversation (default: 200)
Settings go to every subject. The exit status is 1 if a turn fails, or if the subject rejoin loses a fact or pays
over ${figure(LIMIT)} tokens for a turn.`;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    subjects: { type: "string" },
    providers: { type: "string" },
    turns: { type: "string", default: "200" },
    help: { type: "boolean" },
  },
});
if (values.help || positionals.some((pair) => !pair.includes("="))) {
  console.log(USAGE);
  process.exit(values.help ? 0 : 2);
}
const subjects = chosen(values.subjects?.split(","), SUBJECTS);
const providers = /** @type {Provider[]} */ (chosen(values.providers?.split(","), MODELS));
const turns = Math.ceil(positive("--turns", values.turns));
const extraSettings = Object.fromEntries(positionals.map((pair) => pair.split(/=(.*)/, 2)));
requireServer();

/**
 * @param {import("./bill/subjects.mjs").Subject} subject
 * @param {Provider} provider
 */
const billOf = ({ title, settings, launch }, provider) =>
  owning(async (owner) => {
    const model = await startModel(owner, provider);
    const api = await startApi(owner, () => result(model.turn));
    const common = { ...providerEnv(provider, model.url), ...MODELS[provider], SYSTEM_PROMPT };
    const server = await startServer(
      { ...common, RATE_LIMIT_MAX_TOOL_CALLS: turns, ...settings, ...extraSettings },
      { ...launch, files: { "tools.json": toolsFile(api.url) } },
    );
    owner.after(() => server.stop());

    for (; model.turn < turns; model.turn++) {
      const events = await server.stream({ sessionId: "long", message: question(model.turn) });
      const place = `${title} on ${provider}, turn ${model.turn}`;
      assert.ok(named(events, "done").length, `${place}: ${JSON.stringify(events.at(-1))}`);
      assert.equal(api.requests.splice(0).length, callsIn(model.turn).length, `${place}: calls that reached the tool`);
      // The peer recovers from a refused request for a summary, and a refusal is not charged.
      if (!launch) assert.deepEqual(model.rejections, [], `${place}: requests that the real API would refuse`);
      await sleep(READING_MS);
    }
    return model.bill;
  });

const rows = [];
for (const provider of providers) {
  for (const subject of subjects) {
    const { paid, input, read, largest, summaries, facts } = await billOf(SUBJECTS[subject], provider);
    const hasMissed = subject === "rejoin" && (paid / turns > LIMIT || facts < factsStated(turns));
    if (hasMissed) process.exitCode = 1;
    const perTurn = figure(Math.round(paid / turns));
    console.error(`${subject} on ${provider}: ${perTurn} tokens paid for a turn`);
    rows.push([
      provider,
      SUBJECTS[subject].title + (hasMissed ? ": **missed**" : ""),
      perTurn,
      `${Math.round((100 * read) / input)}%`,
      figure(largest),
      figure(summaries),
      `${facts} of ${factsStated(turns)}`,
    ]);
  }
}
const header = ["API", "Server", "Tokens paid for a turn", "Cached", "Largest request", "Summaries", "Facts known"];
console.log(`${figure(turns)} turns against a simulated prompt cache.\n\n${table(header, rows)}`);
