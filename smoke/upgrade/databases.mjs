// A new database of each kind, with the backup and the restore that docs/storage.md gives.
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { program, startPostgres } from "../support/postgres.mjs";

const run = promisify(execFile);

function newFolder(t) {
  const folder = mkdtempSync(join(tmpdir(), "rejoin-upgrade-"));
  t.after(() => t.after(() => rmSync(folder, { recursive: true, force: true })));
  return folder;
}

/** `backUp()` gives the URL of a copy. */
export const DATABASES = {
  async SQLite(t) {
    const cwd = newFolder(t);
    async function backUp() {
      await run("sqlite3", ["chat.db", ".backup backup.db"], { cwd });
      return `sqlite://${cwd}/backup.db`;
    }
    return { url: `sqlite://${cwd}/chat.db`, nodeCount: 1, backUp };
  },

  async PostgreSQL(t) {
    const [cwd, { url, sql }] = [newFolder(t), await startPostgres(t)];
    async function backUp() {
      const copy = new URL("/copy", url).href;
      await run(program("pg_dump"), ["--format=custom", "--file=backup.dump", url], { cwd });
      await sql("CREATE DATABASE copy");
      await run(program("pg_restore"), ["--clean", "--if-exists", `--dbname=${copy}`, "backup.dump"], { cwd });
      return copy;
    }
    return { url, nodeCount: 2, backUp };
  },
};
