// Reads afterwards all that the promises are held against.
import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { named, until } from "../support/harness.mjs";
import { base64 } from "./files.mjs";
import { Line } from "./line.mjs";
import { BLOCKED_TERM, isQuestion, marksIn } from "./model.mjs";

const READERS = 12;

async function forEach(visits, work) {
  const due = [...visits];
  async function reader() {
    for (let visit = due.shift(); visit; visit = due.shift()) await work(visit);
  }
  await Promise.all(Array.from({ length: READERS }, reader));
}

/** Completions are in no list, but their keys keep their sessions. Each has its first question as its title. */
async function completionsIn({ postgres, model }) {
  const rows = (await postgres.sql("SELECT id, title FROM sessions WHERE transient = 1")).split("\n");
  return rows.map((row) => ({ id: row.split("|")[0], visit: model.plans.get(marksIn(row)[0])?.visit }));
}

async function readLog(node, id) {
  const { lastEventId } = (await node.get(`/sessions/${id}`)).body;
  const stop = (event) => event.id >= lastEventId;
  return { lastEventId, log: lastEventId ? await node.read(`/sessions/${id}/events`, { stop }) : [] };
}

/** For each question in a log, its files as the node serves them. */
async function readFiles(line, id, log) {
  const asked = [];
  for (const { content } of named(log, "messageAddedEvent").map(({ data }) => data.message)) {
    const [question, files] = [content.flatMap(({ text = "" }) => marksIn(text)).find(isQuestion), []];
    for (const { name, mediaType, fileId } of content.flatMap(({ file }) => file ?? [])) {
      const response = await line.fetch(`${line.url}/sessions/${id}/files/${fileId}`);
      files.push({ name, mediaType, data: base64(await response.arrayBuffer()) });
    }
    if (question) asked.push({ question, files });
  }
  return asked;
}

/** Each stream's frames, without its comments and its trailer. */
async function readAgain(node, { numbered }) {
  const bodies = await Promise.all(numbered.map(({ path }) => node.get(path)));
  return bodies.map(({ text }) => [...text.matchAll(/^data: (\{.*)$/gm)].map(([, json]) => JSON.parse(json)));
}

/** The tables that hold the blocked term, as text or as bytes. */
async function tablesWithBlockedTerm({ sql }) {
  const tables = await sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'");
  const pattern = `${BLOCKED_TERM}|${Buffer.from(BLOCKED_TERM).toString("hex")}`;
  const searches = tables.split("\n").map((name) => `SELECT '${name}' FROM ${name} AS r WHERE r::text ~ '${pattern}'`);
  return (await sql(searches.join(" UNION "))).split("\n").filter(Boolean);
}

/** The API shows one path at a time, so the calls of all branches are read from the tables. */
async function storedCalls({ sql }) {
  const pairs = async (query) => (await sql(query)).split("\n").map((row) => row.split("|"));
  const blocks = "FROM messages, jsonb_array_elements(message::jsonb -> 'content') AS block";
  const uses = await pairs(`SELECT block #>> '{toolUse,input,ref}', block #>> '{toolUse,toolUseId}' ${blocks}`);
  const results = await pairs(`SELECT block #>> '{toolResult,toolUseId}', block #>> '{toolResult,status}' ${blocks}`);
  const statuses = new Map(results);
  return new Map(uses.map(([ref, id]) => [ref, statuses.get(id)]));
}

/**
 * Sends each session its last message, and reads it from `witness` and from a node of the run. Then it has the events
 * expire, and reads it again. `beforeReading` is the moment for a test to spoil the database.
 */
export async function readHistory(cluster, witness, visits, beforeReading) {
  const { postgres, model, places } = cluster;
  const line = new Line(witness.url);
  await forEach(visits, (visit) => visit.finish());
  // The turn of a completion that failed may outlive its stream.
  const running = () => postgres.sql("SELECT count(*) FROM sessions WHERE status = 'running'");
  await until(async () => (await running()) === "0", "every turn to end", 120_000);
  await beforeReading?.();

  const [sessions, completions] = [new Map(), await completionsIn(cluster)];
  await forEach(visits, async (visit) => {
    const stored = [];
    for (const { id } of visit.page.completion ? completions.filter((each) => each.visit === visit) : [visit]) {
      const [own, other] = await Promise.all([readLog(witness, id), readLog(visit.draw.oneOf(places).node, id)]);
      stored.push({ id, ...own, logOnOtherNode: other.log });
    }
    const [log, numbered] = [stored.flatMap((each) => each.log), await readAgain(witness, visit)];
    sessions.set(visit, { visit, stored, log, numbered, asked: [] });
  });
  const blockedIn = await tablesWithBlockedTerm(postgres);

  await postgres.sql("UPDATE turns SET ended_at = 0");
  await until(async () => (await postgres.sql("SELECT count(*) FROM turns")) === "0", "the events to expire", 120_000);
  await forEach(visits, async (visit) => {
    const session = sessions.get(visit);
    if (visit.page.reload) session.afterExpiry = await visit.reload(line).catch((error) => error.message);
    for (const { id, log } of session.stored) session.asked.push(...(await readFiles(line, id, log)));
  });

  for (const session of sessions.values()) session.replies = [];
  for (const reply of model.replies) sessions.get(model.plans.get(reply.question)?.visit)?.replies.push(reply);
  return { sessions: [...sessions.values()], blockedIn, storedCalls: await storedCalls(postgres), cluster };
}

/** A failure seldom comes twice, so this saves the broken sessions and the nodes' logs. Gives the folder. */
export function saveHistory({ sessions, cluster }, broken) {
  const folder = mkdtempSync(join(tmpdir(), "rejoin-chaos-"));
  for (const { visit, ...read } of sessions.filter(({ visit }) => broken.some(({ session }) => session === visit.id))) {
    const { id, actions, seen, numbered: seenNumbered, failure } = visit;
    writeFileSync(join(folder, `${id}.json`), JSON.stringify({ actions, seen, seenNumbered, failure, ...read }));
  }
  for (const { key, log } of cluster.started) writeFileSync(join(folder, `${key}.log`), log);
  return folder;
}
