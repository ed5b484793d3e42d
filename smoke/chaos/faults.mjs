// What is done to the cluster while its clients work.
import assert from "node:assert/strict";
import { sleep, until } from "../support/harness.mjs";
import { drawing } from "./draw.mjs";

/** How long a node waits for a statement or a connection before it counts the database as away. */
const DATABASE_TIMEOUT_MS = 5000;
const FAULTS_AT_ONCE = 2;

/** Notes for the ledger's check that these nodes could store nothing during `work`, and until they had noticed. */
async function duringOutage(places, work, noticeMs = 0) {
  const from = Date.now();
  await work();
  for (const { node } of places) node.outages.push({ from, to: Date.now() + noticeMs });
}

const onWires = (act, noticeMs) => (_cluster, places, _draw, ms) =>
  duringOutage(
    places,
    async () => {
      places.forEach(({ wire }) => wire[act]());
      await sleep(ms);
      places.forEach(({ wire }) => wire.mend());
    },
    noticeMs,
  );

/** Each is given the cluster, the places that it has to itself, a `draw`, and how long to last. */
const FAULTS = {
  kill: (cluster, [place], draw) => cluster.replaceNode(place, "SIGKILL", draw(0, 500)),

  deploy: async (cluster, [place]) => assert.equal(await cluster.replaceNode(place, "SIGTERM"), 0),

  freeze: (_cluster, [place], _draw, ms) =>
    duringOutage([place], async () => {
      place.node.signal("SIGSTOP");
      await sleep(ms);
      place.node.signal("SIGCONT");
    }),

  delay: onWires("hold"),

  // A node finds its dead connections out one time-out after another.
  blackHole: onWires("swallow", 2 * DATABASE_TIMEOUT_MS),
  blackHoleForAll: onWires("swallow", 2 * DATABASE_TIMEOUT_MS),

  /** The next write that any node commits. Most of them are deltas, so it often waits for a whole transaction. */
  async lostAnswer({ places }, _, draw) {
    const [wantsTransaction, fate] = [!draw.oneIn(3), draw.oneIn(10) ? "silence" : "reset"];
    let victim;
    const lose = (place) => (commit) => {
      if (victim || (wantsTransaction && !commit.endsTransaction)) return undefined;
      victim = place;
      return fate;
    };
    for (const place of places) place.wire.onCommit = lose(place);
    await until(() => victim, "a commit", 120_000);
    await duringOutage([victim], () => {}, fate === "silence" ? DATABASE_TIMEOUT_MS : 0);
  },

  /** Reads pass, and every write waits. */
  stall: ({ postgres }, places, _draw, ms) =>
    duringOutage(places, () => postgres.sql(`LOCK sessions IN EXCLUSIVE MODE; SELECT pg_sleep(${ms / 1000})`)),

  /** A crash, or an orderly stop. */
  restart: ({ postgres }, places, draw, ms) =>
    duringOutage(places, async () => {
      await postgres.stop(draw.oneOf(["SIGQUIT", "SIGINT"]));
      await sleep(ms / 2);
      await postgres.start();
    }),
};
const ON_ALL_NODES = ["blackHoleForAll", "stall", "restart"];

/** `counts` says how many of each kind. They come in the seed's order, two at once if they hit different nodes. */
export async function injectFaults(cluster, { seed, counts, pauseMs }) {
  const order = drawing(`${seed} faults`);
  const due = Object.entries(counts)
    .flatMap(([kind, count]) => Array.from({ length: count }, () => ({ kind, rank: order(0, 1e9) })))
    .sort((a, b) => a.rank - b.rank);
  // A lost answer takes no node for itself, but only one can be waited for.
  const commits = {};
  /** For each place, the end of the last fault that is to hit it. */
  const freed = new Map();

  async function inject({ kind, rank }) {
    const draw = drawing(rank);
    const places = ON_ALL_NODES.includes(kind) ? cluster.places : [draw.oneOf(cluster.places)];
    const taken = kind === "lostAnswer" ? [commits] : places;
    // Some end before a lease does, and a few outlast the wait for a statement.
    const ms = draw.oneIn(25) ? DATABASE_TIMEOUT_MS + 500 : draw(100, 2 * cluster.leaseMs);
    const earlier = Promise.all(taken.map((place) => freed.get(place)));
    const fault = earlier.then(() => FAULTS[kind](cluster, places, draw, ms));
    for (const place of taken) freed.set(place, fault);
    await fault;
  }

  async function lane() {
    for (let next = due.shift(); next; next = due.shift()) {
      await sleep(order(0, 2 * pauseMs));
      await inject(next);
    }
  }
  await Promise.all(Array.from({ length: FAULTS_AT_ONCE }, lane));
}
