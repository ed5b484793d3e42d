// Where one PostgreSQL becomes the limit: what a turn writes, and what several nodes get through it.
import { sleep } from "../../smoke/support/harness.mjs";
import { startPostgres } from "../../smoke/support/postgres.mjs";
import { figure, quantile, sum, table } from "../support/figures.mjs";
import { allReleased, repeat, SHORT_TURN, TOOL_TURN } from "../support/load.mjs";
import { owning } from "../support/owner.mjs";
import { cpuMeter, unlessGone } from "../support/usage.mjs";

/**
 * @typedef {import("./scenario.mjs").Stage} Stage
 * @typedef {import("./scenario.mjs").Server} Server
 * @typedef {(text: string) => Promise<string>} Sql
 */

/** A hosted model's pace, of 50 deltas a second. */
const GAP_MS = 20;
const ANSWER_DELTAS = 200;
const NODE_COUNTS = [1, 2, 4];
const STREAM_COUNTS = [100, 600];
const WINDOW_MS = 5000;
const PROBE_PAUSE_MS = 50;
/** The tables whose rows go when a turn's events expire, or soon after. */
const PASSING = ["batches", "turns", "idempotency_keys", "model_calls"];

/** @type {(stage: Stage, count: number, work: (nodes: Server[], sql: Sql) => Promise<unknown>) => Promise<unknown>} */
const onNodes = ({ start }, count, work) =>
  owning(async (owner) => {
    const { url, sql } = await startPostgres(owner);
    const nodes = await repeat(count, count, () => start({ settings: { DATABASE_URL: url } }));
    owner.after(() => Promise.all(nodes.map((node) => node.stop())));
    await Promise.all(nodes.map((node) => node.load.turn(SHORT_TURN)));
    return work(nodes, sql);
  });

/** @type {(sql: Sql) => Promise<number>} */
const walBytes = async (sql) => Number(await sql("SELECT pg_current_wal_insert_lsn() - '0/0'"));

/**
 * The rows of each table, and its bytes on disk with its indexes.
 * @param {Sql} sql
 */
async function tableSizes(sql) {
  const names = (await sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1")).split("\n");
  const queries = names.map((name) => `SELECT count(*), pg_total_relation_size('${name}') FROM ${name};`);
  const lines = (await sql(queries.join(""))).split("\n").map((line) => line.split("|").map(Number));
  return names.map((name, i) => ({ name, rows: lines[i][0], bytes: lines[i][1] }));
}

/** @type {(stage: Stage, node: Server, sql: Sql) => Promise<void>} */
async function showWrites({ sized, show }, node, sql) {
  const [count, steps] = [sized(200), [TOOL_TURN[0], { tokens: ANSWER_DELTAS, gapMs: GAP_MS }]];
  const [before, walBefore] = [await tableSizes(sql), await walBytes(sql)];
  await repeat(count, sized(50), () => node.load.turn(steps));
  const wal = (await walBytes(sql)) - walBefore;
  const grown = (await tableSizes(sql))
    .map(({ name, rows, bytes }, i) => ({ name, rows: rows - before[i].rows, bytes: bytes - before[i].bytes }))
    .filter(({ rows }) => rows);

  show(`**A first turn** with one tool call and ${ANSWER_DELTAS} deltas, as the mean of`, count);
  for (const [what, passes] of Object.entries({ "Until its events expire": true, "For good": false })) {
    const tables = grown.filter(({ name }) => PASSING.includes(name) === passes);
    const rows = tables.map(({ name, rows }) => `${figure(rows / count)} in ${name}`).join(", ");
    show(what, sum(tables.map(({ bytes }) => bytes)) / count / 1024, `KiB on disk, and as rows ${rows}`);
  }
  show("Write-ahead log", wal / count / 1024, "KiB");
}

/**
 * Gives a function that tells the microseconds of CPU that these processes have used since now.
 * @param {number[]} pids
 */
function cpuOfAll(pids) {
  const meters = pids.map((pid) => unlessGone(() => cpuMeter(pid), undefined));
  return () => sum(meters.map((meter) => (meter ? unlessGone(meter, 0) : 0)));
}

/**
 * Keeps `count` answers streaming, spread over the nodes, while one more client starts turn after turn.
 * @type {(stage: Stage, nodes: Server[], sql: Sql, count: number) => Promise<string[]>}
 */
async function measureStreams({ fakes }, nodes, sql, count) {
  let deltas = 0;
  await fakes.pause();
  const answers = await repeat(count, 25, async (i) => {
    const { load } = nodes[i % nodes.length];
    const response = await load.ask(`hold ${GAP_MS}`);
    const answer = await load.follow(response);
    response.on("data", (/** @type {string} */ text) => (deltas += text.split('"textDelta"').length - 1));
    return answer;
  });
  const backends = (await sql("SELECT pid FROM pg_stat_activity")).split("\n").map(Number);
  const rowCount = async () => Number(await sql("SELECT count(*) FROM batches"));
  const [rowsBefore, walBefore, deltasBefore] = [await rowCount(), await walBytes(sql), deltas];
  const meters = [cpuOfAll(backends), cpuOfAll(nodes.map(({ pid }) => pid))];

  await fakes.resume();
  const [began, firstTokens] = [performance.now(), /** @type {number[]} */ ([])];
  while (performance.now() - began < WINDOW_MS) {
    firstTokens.push(await nodes[firstTokens.length % nodes.length].load.turn(SHORT_TURN));
    await sleep(PROBE_PAUSE_MS);
  }
  await fakes.pause();
  const [seconds, received] = [(performance.now() - began) / 1000, deltas - deltasBefore];
  const cpuShares = meters.map((meter) => meter() / 1e4 / seconds);
  const [rows, wal] = [(await rowCount()) - rowsBefore, (await walBytes(sql)) - walBefore];
  await fakes.release();
  await fakes.resume();
  await allReleased(answers);

  const rates = [(count * 1000) / GAP_MS, received / seconds, rows / seconds].map(Math.round);
  const waits = [0.5, 1].map((share) => quantile(firstTokens, share));
  return [nodes.length, count, ...rates, wal / 2 ** 20 / seconds, ...cpuShares, ...waits].map(figure);
}

/** @type {import("./scenario.mjs").Scenario} */
export const postgres = {
  title: "What a turn writes to PostgreSQL, and the deltas that 1, 2 and 4 nodes get through one",
  seconds: 240,
  async run(stage) {
    await onNodes(stage, 1, ([node], sql) => showWrites(stage, node, sql));
    /** @type {string[][]} */
    const rows = [];
    for (const nodeCount of NODE_COUNTS) {
      await onNodes(stage, nodeCount, async (nodes, sql) => {
        for (const count of STREAM_COUNTS) rows.push(await measureStreams(stage, nodes, sql, stage.sized(count)));
      });
    }
    const rates = ["Deltas/s asked for", "Deltas/s received", "Rows/s", "Log, MiB/s"];
    const costs = ["PostgreSQL, % of a core", "Nodes, % of a core", "First token, median ms", "Longest ms"];
    console.log(`\n${table(["Nodes", "Streams", ...rates, ...costs], rows)}`);
  },
};
