//! Deleting sessions, and the events of old turns.
//!
//! Every commit here removes only a portion, so that other sessions' writes get in between. A deleted session first
//! loses its own row, which hides it and fences off its writer. `deleted_sessions` lists it until the rest is gone.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{
    Database,
    connection::{
        Arg::{self, Int},
        Connection, MAX_ROWS,
    },
};
use crate::{
    protocol::{EventId, Millis},
    store::{Expired, Key, Result},
};

/// Each portion is a commit of its own, so that removing a large session holds up no turn.
const ROWS_IN_PORTION: i64 = 1000;
/// A long row counts once more for each of these, since SQLite overwrites all that it deletes.
const BYTES_AS_ROW: i64 = 4096;

/// A table that holds a session's contents.
struct Table {
    name: &'static str,
    /// The column that orders its rows.
    id: &'static str,
    long_columns: &'static [&'static str],
}

const BATCHES: Table = Table { name: "batches", id: "last_id", long_columns: &["frames"] };
/// Idempotency keys go first, since one cannot be used again while its row is there.
const CONTENTS: &[Table] = &[
    Table { name: "idempotency_keys", id: "turn_id", long_columns: &[] },
    Table { name: "files", id: "file_id", long_columns: &["fitted", "content"] },
    Table { name: "labels", id: "name", long_columns: &["value"] },
    Table { name: "messages", id: "event_id", long_columns: &["message", "components", "search_text"] },
    Table { name: "summaries", id: "message_id", long_columns: &["summary"] },
    Table { name: "turn_records", id: "turn_id", long_columns: &["record"] },
    Table { name: "turns", id: "turn_id", long_columns: &[] },
    BATCHES,
];

impl Table {
    /// Deletes a session's first rows, as far as the id `last` if there is one, up to the row that uses up `room`.
    /// Gives the room that is left.
    async fn delete_first(
        &self,
        connection: &mut Connection<'_>,
        session: Key,
        last: Option<EventId>,
        room: i64,
    ) -> Result<i64> {
        let Self { name, id, long_columns } = self;
        let bound = if last.is_some() { format!("AND {id} <= $3") } else { String::new() };
        let first = format!("FROM {name} WHERE session_key = $1 {bound} ORDER BY {id} LIMIT $2");
        let args = |limit| Vec::from_iter([Some(session), Some(limit), last].into_iter().flatten().map(Int));
        let lengths =
            String::from_iter(long_columns.iter().map(|long| format!(" + coalesce(octet_length({long}), 0)")));
        let sql = format!(
            "WITH candidates AS (SELECT {id} AS id, 1 + (CAST(0 AS BIGINT){lengths}) / {BYTES_AS_ROW} AS weight {first}),
                 sized AS (SELECT weight, sum(weight) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) AS total FROM candidates)
             SELECT count(*), CAST(coalesce(max(total), 0) AS BIGINT) FROM sized WHERE total - weight < $2"
        );
        let (count, used): (i64, i64) = connection.fetch(&sql, &args(room)).await?.pop().unwrap_or_default();
        if count > 0 {
            let newest = format!("SELECT max({id}) FROM (SELECT {id} {first}) AS portion");
            let sql = format!("DELETE FROM {name} WHERE session_key = $1 AND {id} <= ({newest})");
            connection.execute(&sql, &args(count)).await?;
        }
        Ok(room - used)
    }
}

impl Database {
    pub async fn delete(&self, session: Key) -> Result<()> {
        let mut connection = self.changer().get().await?;
        connection.begin(true).await?;
        connection.execute("DELETE FROM sessions WHERE key = $1", &[Int(session)]).await?;
        self.mark_deleted(&mut connection, session).await?;
        connection.commit(true).await?;
        drop(connection);
        while self.sweep_portion(&[session]).await? {}
        self.wipe_now().await;
        Ok(())
    }

    pub async fn expire(&self) -> Result<Expired> {
        let ago = |time: Duration| self.clock.now() - time.as_millis() as Millis;
        let mut sessions = self.expire_sessions("AND transient = 1", ago(self.retention)).await?;
        let has_more_events = self.expire_events(ago(self.retention)).await?;
        if let Some(ttl) = self.session_ttl {
            sessions.extend(self.expire_sessions("", ago(ttl)).await?);
        }
        let has_more = [
            has_more_events,
            self.sweep_up_to(Key::MAX).await?,
            self.add_up_calls().await?,
            self.end_erasure().await?,
            self.fold_messages().await?,
        ];
        self.wipe_if_due().await;
        Ok(Expired { has_more: has_more.contains(&true), sessions })
    }

    /// It does not wait for sessions that are made meanwhile, since completions are made and deleted all the time.
    pub(super) async fn sweep_all_so_far(&self) -> Result<()> {
        let sql = "SELECT coalesce(max(session_key), 0) FROM deleted_sessions";
        let (newest,) = self.readers.get().await?.fetch(sql, &[]).await?.pop().unwrap_or_default();
        while self.sweep_up_to(newest).await? {}
        Ok(())
    }

    /// Removes some of the contents of the deleted sessions up to that key. Says whether more may be left.
    async fn sweep_up_to(&self, newest: Key) -> Result<bool> {
        let sql = format!(
            "SELECT session_key FROM deleted_sessions WHERE session_key <= $1 ORDER BY session_key LIMIT {MAX_ROWS}"
        );
        let deleted: Vec<(Key,)> = self.readers.get().await?.fetch(&sql, &[Int(newest)]).await?;
        let deleted: Vec<_> = deleted.into_iter().map(|(session,)| session).collect();
        if !deleted.is_empty() {
            self.sweep_portion(&deleted).await?;
        }
        Ok(!deleted.is_empty())
    }

    /// Hides the sessions whose keys `chosen` selects, and leaves their contents to be swept.
    pub(super) async fn hide_sessions(&self, chosen: &str, args: &[Arg<'_>]) -> Result<Vec<Key>> {
        let connection = &mut self.changer().get().await?;
        connection.begin(false).await?;
        let mut sessions = Vec::new();
        for (session,) in
            connection.fetch(&format!("DELETE FROM sessions WHERE key IN ({chosen}) RETURNING key"), args).await?
        {
            self.mark_deleted(connection, session).await?;
            sessions.push(session);
        }
        connection.commit(false).await?;
        Ok(sessions)
    }

    async fn mark_deleted(&self, connection: &mut Connection<'_>, session: Key) -> Result<()> {
        let sql = "INSERT INTO deleted_sessions (session_key) VALUES ($1) ON CONFLICT DO NOTHING";
        connection.execute(sql, &[Int(session)]).await?;
        self.notify(connection, &format!("deleted:{session}:0")).await
    }

    async fn expire_sessions(&self, condition: &str, idle_since: Millis) -> Result<Vec<Key>> {
        let idle = format!(
            "SELECT key FROM sessions WHERE updated_at <= $1 AND status <> 'running' {condition}
             ORDER BY updated_at LIMIT {MAX_ROWS} {}",
            self.skip_locked()
        );
        self.hide_sessions(&idle, &[Int(idle_since)]).await
    }

    /// Removes some of the contents of these deleted sessions. Says whether more may be left.
    async fn sweep_portion(&self, sessions: &[Key]) -> Result<bool> {
        let (began, mut rows_left) = (Instant::now(), ROWS_IN_PORTION);
        let mut connection = self.changer().get().await?;
        connection.begin(false).await?;
        // The row's lock keeps two sweeps of one session apart.
        let lock = "UPDATE deleted_sessions SET session_key = session_key WHERE session_key = $1";
        'sweep: for &session in sessions {
            connection.execute(lock, &[Int(session)]).await?;
            for table in CONTENTS {
                rows_left = table.delete_first(&mut connection, session, None, rows_left).await?;
                if rows_left <= 0 {
                    break 'sweep;
                }
            }
            connection.execute("DELETE FROM deleted_sessions WHERE session_key = $1", &[Int(session)]).await?;
        }
        connection.commit(false).await?;
        self.wipe_soon();
        drop(connection);
        // A large file cannot go in portions. Without a rest, each of a turn's commits would wait for one.
        if rows_left < -ROWS_IN_PORTION / 2 && !self.target.is_postgres() {
            sleep(began.elapsed()).await;
        }
        Ok(rows_left <= 0)
    }

    /// Removes some of the events of turns that had ended by then. Says whether more may be left.
    async fn expire_events(&self, ended_by: Millis) -> Result<bool> {
        let connection = &mut self.changer().get().await?;
        connection.begin(false).await?;
        let sql = format!(
            "SELECT session_key, turn_id, last_id FROM turns WHERE ended_at <= $1 ORDER BY ended_at LIMIT {MAX_ROWS} {}",
            self.skip_locked()
        );
        let turns: Vec<(Key, EventId, EventId)> = connection.fetch(&sql, &[Int(ended_by)]).await?;
        let mut rows_left = ROWS_IN_PORTION;
        for &(session, turn, last) in &turns {
            // From the start of the log, so that what is kept never has a gap.
            rows_left = BATCHES.delete_first(connection, session, Some(last), rows_left).await?;
            if rows_left <= 0 {
                break;
            }
            for table in ["idempotency_keys", "turns"] {
                let sql = format!("DELETE FROM {table} WHERE session_key = $1 AND turn_id = $2");
                connection.execute(&sql, &[Int(session), Int(turn)]).await?;
            }
        }
        connection.commit(false).await?;
        if !turns.is_empty() {
            self.wipe_soon();
        }
        Ok(rows_left <= 0 || turns.len() == MAX_ROWS)
    }
}
