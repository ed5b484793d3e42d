// Scale and abuse, on loopback. Linux only. Each scenario prints its figures, and fails if a condition is not met.
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { startProcess } from "../smoke/support/harness.mjs";
import * as abuse from "./scale/abuse.mjs";
import * as agents from "./scale/agents.mjs";
import * as bodies from "./scale/bodies.mjs";
import * as crowds from "./scale/crowds.mjs";
import * as data from "./scale/data.mjs";
import * as endurance from "./scale/endurance.mjs";
import * as files from "./scale/files.mjs";
import * as growth from "./scale/growth.mjs";
import * as postgres from "./scale/postgres.mjs";
import * as removal from "./scale/removal.mjs";
import { MEMORY_CAP_MIB, play } from "./scale/scenario.mjs";
import { hardware } from "./support/figures.mjs";
import { chosen, requireServer, sizer } from "./support/options.mjs";

const BY_EXPORT = {
  ...crowds,
  ...endurance,
  ...growth,
  ...removal,
  ...abuse,
  ...bodies,
  ...files,
  ...agents,
  ...data,
  ...postgres,
};
const SCENARIOS = Object.fromEntries(
  Object.entries(BY_EXPORT).map(([name, scenario]) => [
    name.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`),
    scenario,
  ]),
);

const USAGE = [
  "Usage: SERVER=target/dist/rejoin node benches/scale.mjs [--size X] [scenario ...]",
  "--size multiplies the number of clients, turns and rows. With no scenario named, all run.",
  `A server that goes over ${MEMORY_CAP_MIB} MiB is killed. The exit status is 1 if a scenario fails.`,
  ...Object.entries(SCENARIOS).map(([name, { title }]) => `  ${name.padEnd(14)} ${title}`),
].join("\n");

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { size: { type: "string", default: "1" }, help: { type: "boolean" } },
});
if (values.help) {
  console.log(USAGE);
  process.exit();
}
const names = chosen(positionals, SCENARIOS);
const sized = sizer(values.size);
requireServer();

if (names.length === 1) {
  const scenario = SCENARIOS[names[0]];
  console.log(`### ${names[0]}: ${scenario.title}${values.size === "1" ? "" : ` (at size ${values.size})`}\n`);
  const hasPassed = await play(scenario, sized);
  console.log(`\n${hasPassed ? "Passed" : "**Failed**"} in ${Math.round(process.uptime())} s.\n`);
  process.exit(Number(!hasPassed));
}

// Each runs in a process of its own, so that what a failure leaves behind cannot disturb the next.
const failed = [];
console.log(`${hardware()}.\n`);
for (const name of names) {
  const args = [fileURLToPath(import.meta.url), "--size", values.size, name];
  const { exited } = startProcess(process.execPath, args, { stdio: "inherit", stopSignal: "SIGTERM" });
  if ((await exited) !== 0) failed.push(name);
}
console.log(failed.length ? `**Failed**: ${failed.join(", ")}.` : `All ${names.length} scenarios passed.`);
process.exitCode = Number(failed.length > 0);
