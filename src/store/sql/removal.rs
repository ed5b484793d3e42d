//! Deleting sessions, and the events of old turns.

use std::collections::BTreeMap;

use super::{
    Database,
    connection::{Arg::Int, Connection, MAX_ROWS},
};
use crate::store::{Expired, Key, Lease, Result, older_than};

/// The rows of a long session are deleted in portions, so that no statement runs into the time-out.
const ROWS_AT_ONCE: u64 = 20_000;

impl Database {
    pub async fn delete(&self, session: Key) -> Result<()> {
        let connection = &mut self.changer().get().await?;
        if connection.is_postgres() {
            // Otherwise its writer would wait for the row until all is deleted, and that node's other turns with it.
            let sql = format!("UPDATE sessions SET lease_token = $2, lease_until = {} WHERE key = $1", self.lease_end);
            connection.execute(&sql, &[Int(session), Int(Lease::new(session).token)]).await?;
        }
        connection.begin(true).await?;
        connection.execute("DELETE FROM sessions WHERE key = $1", &[Int(session)]).await?;
        self.delete_contents(connection, session).await?;
        connection.commit(true).await
    }

    /// The session's own row goes first, since that fences off its writer.
    async fn delete_contents(&self, connection: &mut Connection<'_>, session: Key) -> Result<()> {
        for (table, id) in
            [("batches", "last_id"), ("messages", "event_id"), ("turns", "turn_id"), ("idempotency_keys", "turn_id")]
        {
            let sql = format!(
                "DELETE FROM {table} WHERE session_key = $1 AND {id} IN (SELECT {id} FROM {table}
                    WHERE session_key = $1 LIMIT {ROWS_AT_ONCE})"
            );
            while connection.execute(&sql, &[Int(session)]).await? == ROWS_AT_ONCE {}
        }
        self.notify(connection, &format!("deleted:{session}:0")).await
    }

    pub async fn expire(&self) -> Result<Expired> {
        let (connection, skip_locked) = (&mut self.changer().get().await?, self.skip_locked());
        connection.begin(false).await?;
        let sql = format!(
            "DELETE FROM turns WHERE (session_key, turn_id) IN
             (SELECT session_key, turn_id FROM turns WHERE ended_at <= $1 ORDER BY ended_at
             LIMIT {MAX_ROWS} {skip_locked})
             RETURNING session_key, last_id"
        );
        let mut turns: Vec<(i64, i64)> = connection.fetch(&sql, &[Int(older_than(self.retention))]).await?;
        // Sorted, so that the map keeps the latest turn of each session.
        turns.sort();
        let latest: BTreeMap<_, _> = turns.iter().copied().collect();
        let rows: Vec<_> = latest.into_iter().map(|(session, last)| [Int(session), Int(last)]).collect();
        // Earlier turns go too, so that no clock that runs behind can leave a gap in a log.
        for (table, id) in [("batches", "last_id"), ("idempotency_keys", "turn_id")] {
            let sql = format!(
                "DELETE FROM {table} WHERE (session_key, {id}) IN
                 (SELECT session_key, {id} FROM {{rows}} CROSS JOIN {table} WHERE session_key = column1
                 AND {id} <= column2 LIMIT {ROWS_AT_ONCE})"
            );
            while connection.execute_rows(&sql, &rows).await? == ROWS_AT_ONCE {}
        }

        let mut sessions = Vec::new();
        if let Some(ttl) = self.session_ttl {
            let sql = format!(
                "DELETE FROM sessions WHERE key IN
                 (SELECT key FROM sessions WHERE updated_at <= $1 AND status <> 'running' ORDER BY updated_at
                 LIMIT {MAX_ROWS} {skip_locked})
                 RETURNING key"
            );
            for (session,) in connection.fetch(&sql, &[Int(older_than(ttl))]).await? {
                self.delete_contents(connection, session).await?;
                sessions.push(session);
            }
        }
        connection.commit(false).await?;
        Ok(Expired { has_more: turns.len().max(sessions.len()) == MAX_ROWS, sessions })
    }
}
