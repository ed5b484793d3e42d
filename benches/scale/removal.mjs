// A great many rows leave a database, while another session streams.
import assert from "node:assert/strict";
import { sleep } from "../../smoke/support/harness.mjs";
import { figure, gaps } from "../support/figures.mjs";
import { assertReleased, SHORT_TURN } from "../support/load.mjs";
import { DATABASES } from "./databases.mjs";

/**
 * @typedef {import("./scenario.mjs").Scenario} Scenario
 * @typedef {import("./scenario.mjs").Stage} Stage
 * @typedef {import("./scenario.mjs").Server} Server
 * @typedef {import("./databases.mjs").Database} Database
 *
 * @typedef {object} Removal
 * @property {(ageMs: number) => Record<string, number>} [settings] given the rows' age at the moment when they must go
 * @property {(server: Server) => Promise<void>} [begin] what is done at that moment
 */

/** The part of the removal's duration by which the stream's longest silence may grow. */
const SMALL_PART = 0.1;
/** From the server's start to the removal. */
const CALM_MS = 5000;
/** A database goes on writing for a while after the last row is gone. */
const AFTERMATH_MS = 1000;
const POLL_MS = 200;
const DELTA_BYTES = 170;

/**
 * Stores the session "large", whose one turn has `rows` more batches. Gives its key, and when that turn ended.
 * @type {(stage: Stage, database: Database, rows: number) => Promise<{key: string, endedAt: number}>}
 */
async function storeLarge({ start }, { url, sql, bytes, settle }, rows) {
  const server = await start({ settings: { DATABASE_URL: url } });
  await server.load.turn(SHORT_TURN, { sessionId: "large" });
  await server.stop("SIGTERM");
  await sql(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${rows})
    INSERT INTO batches (session_key, first_id, last_id, ends_turn, frames)
    SELECT key, settled_id + i, settled_id + i, 0, ${bytes(DELTA_BYTES)} FROM n, sessions;
    UPDATE sessions SET settled_id = settled_id + ${rows};
    UPDATE turns SET last_id = last_id + ${rows}`);
  for (const statement of settle) await sql(statement);
  const [key, endedAt] = (await sql("SELECT session_key, ended_at FROM turns")).split("|");
  return { key, endedAt: Number(endedAt) };
}

/** @type {(stage: Stage, name: string, database: Database, removal: Removal) => Promise<void>} */
async function removeBesideStream(stage, name, database, { settings, begin }) {
  const rows = stage.sized(1_000_000);
  const { key, endedAt } = await storeLarge(stage, database, rows);
  // Not a count, which would be a load of its own.
  const lastRow = `SELECT max(last_id) FROM batches WHERE session_key = ${key}`;
  const hasRows = async () => (await database.sql(lastRow)) !== "";

  const due = Date.now() + CALM_MS;
  const server = await stage.start({ settings: { DATABASE_URL: database.url, ...settings?.(due - endedAt) } });
  const response = await server.load.ask("hold 10");
  const { text } = await server.load.follow(response);
  const arrivals = [performance.now()];
  response.on("data", () => arrivals.push(performance.now()));
  assert.ok(await hasRows(), "the rows went before their time");
  assert.ok(due - Date.now() > CALM_MS / 2, "the stream began too late to be timed in the calm");
  await sleep(due - Date.now());

  const [began, calmGaps] = [performance.now(), gaps(arrivals)];
  await begin?.(server);
  while (await hasRows()) await sleep(POLL_MS);
  const took = performance.now() - began;
  await sleep(AFTERMATH_MS);
  const calm = Math.max(...calmGaps);
  const silence = Math.max(...gaps([...arrivals, performance.now()]).slice(calmGaps.length));

  stage.show(`**${name}**: ${figure(rows)} rows were gone after`, took, "ms");
  stage.show("The stream's longest silence before", calm, "ms");
  stage.atMost("Its longest silence meanwhile", silence, calm + SMALL_PART * took, "ms");
  await stage.fakes.release();
  assertReleased(await text);
  await server.stop();
}

/** @type {(title: string, removal: Removal) => Scenario} */
const onEachDatabase = (title, removal) => ({
  title,
  seconds: 600,
  async run(stage) {
    for (const [name, create] of Object.entries(DATABASES)) {
      await removeBesideStream(stage, name, await create(stage.owner), removal);
    }
  },
});

export const deletion = onEachDatabase("Deleting a session of a million rows, beside a stream", {
  begin: async ({ call }) => assert.equal((await call("DELETE", "/sessions/large")).status, 204),
});

export const expiry = onEachDatabase("A million rows expire, beside a stream", {
  settings: (ageMs) => ({ EVENT_RETENTION_MS: ageMs }),
});
