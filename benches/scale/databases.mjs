// Databases that a scenario can fill with SQL.
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { startPostgres } from "../../smoke/support/postgres.mjs";

/**
 * @typedef {object} Database
 * @property {string} url
 * @property {(text: string) => Promise<string>} sql
 * @property {(count: number) => string} bytes an expression for that many bytes
 * @property {string[]} settle statements that finish the upkeep which a large insert leaves behind
 */

/** @type {Record<string, (owner: import("../support/owner.mjs").Owner) => Promise<Database>>} */
export const DATABASES = {
  async SQLite(owner) {
    const folder = mkdtempSync(join(tmpdir(), "rejoin-sqlite-"));
    owner.after(() => rmSync(folder, { recursive: true, force: true }));
    const file = join(folder, "sessions.db");
    /** @param {string} text */
    const sql = async (text) =>
      (await promisify(execFile)("sqlite3", ["-cmd", ".timeout 5000", file, text])).stdout.trim();
    const settle = ["PRAGMA wal_checkpoint(TRUNCATE)"];
    return { url: `sqlite://${file}`, sql, bytes: (count) => `zeroblob(${count})`, settle };
  },
  async PostgreSQL(owner) {
    const { url, sql } = await startPostgres(owner);
    return { url, sql, bytes: (count) => `repeat('x', ${count})::bytea`, settle: ["VACUUM ANALYZE", "CHECKPOINT"] };
  },
};
