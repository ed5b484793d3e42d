// Searching among a great many sessions, and exporting and erasing a user who has a gigabyte.
import assert from "node:assert/strict";
import { open, sleep } from "../../smoke/support/harness.mjs";
import { figure, median, sum } from "../support/figures.mjs";
import { repeat, SHORT_TURN } from "../support/load.mjs";
import { besideAnotherUser } from "./bystander.mjs";
import { DATABASES } from "./databases.mjs";

/**
 * @typedef {import("./scenario.mjs").Scenario} Scenario
 * @typedef {import("./scenario.mjs").Stage} Stage
 * @typedef {import("./scenario.mjs").Server} Server
 * @typedef {import("./databases.mjs").Database} Database
 */

const TURNS = 3;
const QUESTION = "my parcel has not come, and i would like to know where it is and when to expect it. ".repeat(5);
const SEARCH_ROUNDS = 15;
/** A search stops after 2 s, at the end of the portion that it is in. */
const LONGEST_PAGE_MS = 3000;
const LONGEST_GAP_MS = 1000;
const MESSAGE_BYTES = 1_000_000;
const FILE_BYTES = 20_000_000;
const EXPORT_GROWTH_MIB = 256;
/** Long enough for a server that did not wait for its client to fill its memory. */
const CLIENT_PAUSE_MS = 5000;

/** @param {number} count */
const numbers = (count) => `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${count})`;

/**
 * Fills a database with copies of one real session, whose keys and ids are 1 to `count`. Alice owns `own` of them,
 * spread evenly from the first on, and each other user about a hundred.
 * @type {(stage: Stage, database: Database, count: number, own: number) => Promise<void>}
 */
async function storeSessions({ start }, { url, sql }, count, own) {
  const server = await start({ settings: { DATABASE_URL: url } });
  await repeat(TURNS, 1, () => server.load.turn(SHORT_TURN, { sessionId: "original", preface: QUESTION }));
  await server.stop("SIGTERM");
  const original = await sql("SELECT key FROM sessions");
  const step = Math.floor(count / own);
  const owner = `CASE WHEN (i - 1) % ${step} = 0 AND i <= ${step * own} THEN 'alice' ELSE 'user-' || (i % 997) END`;
  const ofSession = "title, secret, status, created_at, turn_id, settled_id, lease_token, lease_until, state";
  const ofMessage = "event_id, parent_id, turn_id, tracking_id, message, search_text";
  await sql(`${numbers(count)} INSERT INTO sessions (key, id, owner, updated_at, ${ofSession})
      SELECT i, CAST(i AS TEXT), ${owner}, updated_at - ${count} + i, ${ofSession}
      FROM n, sessions WHERE key = ${original};
    ${numbers(count)} INSERT INTO messages (session_key, ${ofMessage})
      SELECT i, ${ofMessage} FROM n CROSS JOIN messages WHERE session_key = ${original} ORDER BY i;
    DELETE FROM sessions WHERE key = ${original};
    INSERT INTO deleted_sessions VALUES (${original})`);
}

/** @type {(stage: Stage, database: Database) => Promise<Server>} */
async function serve({ start }, { url, sql, settle }) {
  for (const statement of settle) await sql(statement);
  return start({ settings: { DATABASE_URL: url } });
}

/**
 * Looks for a word that only the oldest session has, so that all are read. Gives each page's milliseconds.
 * @type {(server: Server, userId?: string) => Promise<number[]>}
 */
async function findOldest({ get }, userId) {
  const [times, found] = [/** @type {number[]} */ ([]), /** @type {{id: string}[]} */ ([])];
  const query = new URLSearchParams({ q: "Quokka parcel", ...(userId && { userId }) });
  for (;;) {
    const began = performance.now();
    const { status, text, body } = await get(`/sessions?${query}`);
    assert.equal(status, 200, text);
    times.push(performance.now() - began);
    found.push(...body.sessions);
    if (!body.nextCursor) break;
    query.set("cursor", body.nextCursor);
  }
  assert.equal(found.map(({ id }) => id).join(), "1");
  return times;
}

/** @type {Scenario} */
export const search = {
  title: "Searching one user's 1,000 conversations among 100,000, and then everybody's",
  seconds: 1200,
  async run(stage) {
    const [own, counts] = [stage.sized(1000), [stage.sized(2000), stage.sized(100_000)]];
    for (const [name, create] of Object.entries(DATABASES)) {
      const servers = await repeat(counts.length, 1, async (side) => {
        const database = await create(stage.owner);
        await storeSessions(stage, database, counts[side], own);
        await database.sql("UPDATE messages SET search_text = search_text || ' quokka' WHERE session_key = 1");
        return serve(stage, database);
      });
      // The two take turns, and the first round only warms up.
      const searchAlice = async (/** @type {number} */ side) => sum(await findOldest(servers[side], "alice"));
      const [, ...rounds] = await repeat(1 + SEARCH_ROUNDS, 1, () => repeat(servers.length, 1, searchAlice));
      const times = counts.map((_, side) => median(rounds.map((round) => round[side])));
      const each = counts.map((count, side) => `${figure(times[side])} ms among ${figure(count)}`);
      stage.atMost(`**${name}**: one user's search, ${each.join(" and ")}`, times[1] / times[0], 2, "×");

      const { longestGapMs } = await besideAnotherUser(stage, servers[1], async () => {
        const searches = await repeat(4, 4, () => findOldest(servers[1]));
        stage.show("Four searches of everybody's at once; pages in the first", searches[0].length);
        stage.atMost("Their slowest page", Math.max(...searches.flat()), LONGEST_PAGE_MS, "ms");
      });
      stage.atMost("The longest time between that user's turns", longestGapMs, LONGEST_GAP_MS, "ms");
      await Promise.all(servers.map((server) => server.stop()));
    }
  },
};

/**
 * Gives Alice's first session `total` more bytes: half in messages, and half in files.
 * @type {(database: Database, total: number) => Promise<void>}
 */
async function enlarge({ sql, bytes }, total) {
  const [messages, files] = [MESSAGE_BYTES, FILE_BYTES].map((each) => Math.ceil(total / 2 / each));
  const text = `replace(replace(replace('${"a".repeat(100)}', 'a', '${"b".repeat(100)}'), 'b', '${"c".repeat(10)}'),
    'c', 'some words')`;
  const message = `'{"role":"user","trackingId":"' || i || '","content":[{"text":"' || long || '"}]}'`;
  await sql(`${numbers(messages)}, said(long) AS (SELECT ${text})
      INSERT INTO messages (session_key, event_id, parent_id, tracking_id, message, search_text)
      SELECT 1, 1000 + i, 0, CAST(i AS TEXT), ${message}, long FROM n, said;
    UPDATE sessions SET settled_id = 1000 + ${messages} WHERE key = 1;
    ${numbers(files)} INSERT INTO files (session_key, file_id, name, media_type, fitted, content)
      SELECT 1, CAST(i AS TEXT), 'scan.pdf', 'application/pdf', ${bytes(0)}, ${bytes(FILE_BYTES)} FROM n`);
}

/**
 * Counts the bytes and lines of Alice's export, with a pause after the first bytes.
 * @param {Server} server
 */
async function readExport({ url }) {
  const response = await open(`${url}/users/alice/export`);
  assert.equal(response.statusCode, 200);
  let [bytes, lines] = [0, 0];
  for await (const chunk of response) {
    if (bytes === 0) await sleep(CLIENT_PAUSE_MS);
    bytes += chunk.length;
    for (let at = chunk.indexOf("\n"); at >= 0; at = chunk.indexOf("\n", at + 1)) lines++;
  }
  return { bytes, lines };
}

/** @type {Scenario} */
export const userData = {
  title: "Exporting a user who has 1 GB, and erasing them",
  seconds: 1200,
  async run(stage) {
    const [own, stored] = [stage.sized(1000), stage.sized(1e9)];
    for (const [name, create] of Object.entries(DATABASES)) {
      const database = await create(stage.owner);
      await storeSessions(stage, database, 2 * own, own);
      await enlarge(database, stored);
      const server = await serve(stage, database);

      const exported = await besideAnotherUser(stage, server, async () => {
        const began = performance.now();
        const { bytes, lines } = await readExport(server);
        assert.ok(bytes > stored && lines === own, `the export has ${bytes} bytes in ${lines} lines`);
        const seconds = (performance.now() - began - CLIENT_PAUSE_MS) / 1000;
        stage.show(`**${name}**: ${figure(Math.round(bytes / 1e6))} MB were exported in`, seconds, "s");
      });
      stage.atMost("Memory grew by", exported.growthMiB, EXPORT_GROWTH_MIB, "MiB");
      stage.atMost("The longest time between that user's turns", exported.longestGapMs, LONGEST_GAP_MS, "ms");

      const erased = await besideAnotherUser(stage, server, async () => {
        const began = performance.now();
        assert.equal((await server.call("DELETE", "/users/alice")).status, 204);
        stage.show("They were erased in", (performance.now() - began) / 1000, "s");
      });
      stage.atMost("The longest time between that user's turns", erased.longestGapMs, LONGEST_GAP_MS, "ms");
      const left = "SELECT (SELECT count(*) FROM files) + (SELECT count(*) FROM messages WHERE session_key = 1)";
      assert.equal(await database.sql(left), "0");
      await server.stop();
    }
  },
};
