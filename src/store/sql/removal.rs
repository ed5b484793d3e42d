//! Deleting sessions, and the events of old turns.
//!
//! Every commit here removes only a portion, so that other sessions' writes get in between. A deleted session first
//! loses its own row, which hides it and fences off its writer. `deleted_sessions` lists it until the rest is gone.

use super::{
    Database,
    connection::{Arg::Int, Connection, MAX_ROWS},
};
use crate::{
    protocol::{EventId, Millis},
    store::{Expired, Key, Result},
};

const ROWS_IN_PORTION: i64 = 1000;
/// The tables that hold a session's contents, each with the column that orders its rows and what a row counts as.
/// Idempotency keys go first, since one cannot be used again while its row is there.
const CONTENTS: &[(&str, &str, i64)] = &[
    ("idempotency_keys", "turn_id", 1),
    ("files", "file_id", ROWS_IN_PORTION / 2),
    ("labels", "name", 1),
    ("messages", "event_id", 1),
    ("summaries", "message_id", 1),
    ("turn_records", "turn_id", 1),
    ("turns", "turn_id", 1),
    ("batches", "last_id", 1),
];

impl Database {
    pub async fn delete(&self, session: Key) -> Result<()> {
        let mut connection = self.changer().get().await?;
        connection.begin(true).await?;
        connection.execute("DELETE FROM sessions WHERE key = $1", &[Int(session)]).await?;
        self.mark_deleted(&mut connection, session).await?;
        connection.commit(true).await?;
        drop(connection);
        while self.sweep_portion(&[session]).await? {}
        Ok(())
    }

    pub async fn expire(&self) -> Result<Expired> {
        let has_more_events = self.expire_events(self.clock.now() - self.retention.as_millis() as Millis).await?;
        let sessions = match self.session_ttl {
            Some(ttl) => self.expire_sessions(self.clock.now() - ttl.as_millis() as Millis).await?,
            None => Vec::new(),
        };
        let sql = format!("SELECT session_key FROM deleted_sessions ORDER BY session_key LIMIT {MAX_ROWS}");
        let deleted: Vec<(Key,)> = self.readers.get().await?.fetch(&sql, &[]).await?;
        let deleted: Vec<_> = deleted.into_iter().map(|(session,)| session).collect();
        if !deleted.is_empty() {
            self.sweep_portion(&deleted).await?;
        }
        let has_more_calls = self.add_up_calls().await?;
        let has_more_to_fold = self.fold_messages().await?;
        Ok(Expired { has_more: has_more_events || has_more_calls || has_more_to_fold || !deleted.is_empty(), sessions })
    }

    async fn mark_deleted(&self, connection: &mut Connection<'_>, session: Key) -> Result<()> {
        let sql = "INSERT INTO deleted_sessions (session_key) VALUES ($1) ON CONFLICT DO NOTHING";
        connection.execute(sql, &[Int(session)]).await?;
        self.notify(connection, &format!("deleted:{session}:0")).await
    }

    async fn expire_sessions(&self, idle_since: Millis) -> Result<Vec<Key>> {
        let connection = &mut self.changer().get().await?;
        connection.begin(false).await?;
        let sql = format!(
            "DELETE FROM sessions WHERE key IN (SELECT key FROM sessions WHERE updated_at <= $1 AND status <> 'running'
                 ORDER BY updated_at LIMIT {MAX_ROWS} {}) RETURNING key",
            self.skip_locked()
        );
        let mut sessions = Vec::new();
        for (session,) in connection.fetch(&sql, &[Int(idle_since)]).await? {
            self.mark_deleted(connection, session).await?;
            sessions.push(session);
        }
        connection.commit(false).await?;
        Ok(sessions)
    }

    /// Removes some of the contents of these deleted sessions. Says whether more may be left.
    async fn sweep_portion(&self, sessions: &[Key]) -> Result<bool> {
        let (connection, mut rows_left) = (&mut self.changer().get().await?, ROWS_IN_PORTION);
        connection.begin(false).await?;
        // The row's lock keeps two sweeps of one session apart.
        let lock = "UPDATE deleted_sessions SET session_key = session_key WHERE session_key = $1";
        'sweep: for &session in sessions {
            connection.execute(lock, &[Int(session)]).await?;
            for (table, id, weight) in CONTENTS {
                let sql = format!(
                    "DELETE FROM {table} WHERE session_key = $1 AND {id} <= (SELECT max({id}) FROM
                         (SELECT {id} FROM {table} WHERE session_key = $1 ORDER BY {id} LIMIT $2) AS portion)"
                );
                let limit = Int((rows_left + weight - 1) / weight);
                rows_left -= connection.execute(&sql, &[Int(session), limit]).await? as i64 * weight;
                if rows_left <= 0 {
                    break 'sweep;
                }
            }
            connection.execute("DELETE FROM deleted_sessions WHERE session_key = $1", &[Int(session)]).await?;
        }
        connection.commit(false).await?;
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
            let sql = "DELETE FROM batches WHERE session_key = $1 AND last_id <= (SELECT max(last_id) FROM
                (SELECT last_id FROM batches WHERE session_key = $1 AND last_id <= $2 ORDER BY last_id LIMIT $3) AS portion)";
            rows_left -= connection.execute(sql, &[Int(session), Int(last), Int(rows_left)]).await? as i64;
            if rows_left <= 0 {
                break;
            }
            for table in ["idempotency_keys", "turns"] {
                let sql = format!("DELETE FROM {table} WHERE session_key = $1 AND turn_id = $2");
                connection.execute(&sql, &[Int(session), Int(turn)]).await?;
            }
        }
        connection.commit(false).await?;
        Ok(rows_left <= 0 || turns.len() == MAX_ROWS)
    }
}
