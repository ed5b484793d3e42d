//! Group commit: whatever all sessions have waiting goes into one transaction, with one statement for each table.

use std::{collections::HashSet, sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until},
};

use super::{
    Database,
    connection::{Arg::*, Connection, text},
    postgres::CHANNEL,
    status_name,
};
use crate::{
    protocol::Millis,
    store::{Lease, Result, Write},
    telemetry::metrics::METRICS,
};

const MAX_GROUP: usize = 1024;
/// After a group of this size, the next commit waits until `BUSY_INTERVAL` after that one began: a commit costs far
/// more than a row. A store that is not busy commits at once.
const BUSY_GROUP: usize = 4;
const BUSY_INTERVAL: Duration = Duration::from_millis(3);

pub type Job = (Arc<Write>, oneshot::Sender<Result<bool>>);

/// The queue holds at most one job for each running turn.
pub async fn commit_jobs(database: Arc<Database>, mut queue: mpsc::UnboundedReceiver<Job>) {
    let mut jobs = Vec::new();
    while queue.recv_many(&mut jobs, MAX_GROUP).await > 0 {
        let (began, is_busy) = (Instant::now(), jobs.len() >= BUSY_GROUP);
        // Nodes take their row locks in one order.
        jobs.sort_by_key(|(write, _)| write.lease.session);
        let writes: Vec<_> = jobs.iter().map(|(write, _)| &**write).collect();
        let mut outcome = database.commit(&writes).await;
        if outcome.as_ref().is_err_and(|error| error.is_away()) && began.elapsed() < super::RETRY_WITHIN {
            outcome = database.commit(&writes).await;
        }
        METRICS.commit_time.observe(began.elapsed().as_secs_f64());
        for (write, answer) in jobs.drain(..) {
            let own = match &outcome {
                Ok(Commit::Made { refused }) => Ok(!refused.contains(&write.lease)),
                Err(error) if error.is_away() => Err(error.clone()),
                // One write must not fail the others.
                Ok(Commit::KeyTaken) | Err(_) => {
                    let alone = database.commit(&[&write]).await;
                    alone.map(|commit| matches!(commit, Commit::Made { refused } if refused.is_empty()))
                }
            };
            answer.send(own).ok();
        }
        if is_busy {
            sleep_until(began + BUSY_INTERVAL).await;
        }
    }
}

enum Commit {
    /// With the leases that did not hold.
    Made { refused: HashSet<Lease> },
    /// Nothing was stored, since another turn has the idempotency key of one of the writes.
    KeyTaken,
}

impl Database {
    async fn commit(&self, writes: &[&Write]) -> Result<Commit> {
        let connection = &mut self.committer.get().await?;
        let is_durable = writes.iter().any(|write| write.is_durable);
        if !is_durable
            && writes.len() <= super::connection::MAX_ROWS
            && writes.iter().all(|write| write.state.is_none())
        {
            // One statement needs no transaction.
            return Ok(Commit::Made { refused: append(connection, writes).await? });
        }
        connection.begin(is_durable).await?;
        self.begin_turns(connection, writes).await?;
        let refused = append(connection, writes).await?;
        let held: Vec<_> = writes.iter().copied().filter(|write| !refused.contains(&write.lease)).collect();
        if !keep_keys(connection, &held).await? {
            return Ok(Commit::KeyTaken);
        }
        keep_states(connection, &held).await?;
        end_turns(connection, &held, self.clock.now()).await?;
        connection.commit(is_durable).await?;
        Ok(Commit::Made { refused })
    }

    /// A turn that loses the race for its session does not get the lease, so `append` refuses it.
    async fn begin_turns(&self, connection: &mut Connection<'_>, writes: &[&Write]) -> Result<()> {
        let (mut new, mut known, at) = (Vec::new(), Vec::new(), Int(self.clock.now()));
        for write in writes {
            let Some(begin) = &write.begin else { continue };
            let (key, token, title, state) =
                (Int(write.lease.session), Int(write.lease.token), text(&begin.title), Text(write.state.as_deref()));
            match begin.previous_turn {
                None => new.push([
                    key,
                    token,
                    title,
                    state,
                    at,
                    text(&begin.session_id),
                    Text(begin.owner.as_deref()),
                    Blob(&begin.secret),
                ]),
                Some(previous) => known.push([key, token, title, state, at, Int(previous), Int(write.turn)]),
            }
        }
        let lease_end = &self.lease_end;
        let create = format!(
            "INSERT INTO sessions (key, lease_token, title, state, created_at, updated_at, id, owner, secret,
                 status, turn_id, lease_until)
             SELECT column1, column2, column3, column4, column5, column5, column6, column7, column8,
                 'running', 1, {lease_end}
             FROM {{rows}} WHERE true ON CONFLICT DO NOTHING"
        );
        connection.execute_rows(&create, &new).await?;
        let update = format!(
            "UPDATE sessions SET lease_token = column2, title = CASE title WHEN '' THEN column3 ELSE title END,
                 state = column4, updated_at = column5, turn_id = column7,
                 status = 'running', lease_until = {lease_end}, deaths = 0, cancel = 0
             FROM {{rows}} WHERE key = column1 AND turn_id = column6 AND status <> 'running'"
        );
        connection.execute_rows(&update, &known).await.map(drop)
    }
}

/// The fence: a batch goes in only under the session's current token. Gives the leases that did not hold.
async fn append(connection: &mut Connection<'_>, writes: &[&Write]) -> Result<HashSet<Lease>> {
    const INSERT: &str = "INSERT INTO batches (session_key, first_id, last_id, ends_turn, frames)
        SELECT column1, column3, column4, column5, column6 FROM {rows} CROSS JOIN sessions WHERE key = column1
        AND lease_token = column2";
    let rows: Vec<_> = writes
        .iter()
        .map(|Write { lease, batch, .. }| {
            [
                Int(lease.session),
                Int(lease.token),
                Int(batch.first),
                Int(batch.last),
                Int(batch.ends_turn.into()),
                Blob(&batch.frames),
            ]
        })
        .collect();
    let stored: i64 = if connection.is_postgres() {
        // The row lock makes a takeover wait for this statement, or this statement see the takeover.
        let sql = format!(
            "WITH stored AS ({INSERT} FOR SHARE OF sessions ON CONFLICT DO NOTHING
                 RETURNING concat_ws(':', ends_turn, session_key, last_id) AS notice)
             SELECT count(*), pg_notify('{CHANNEL}', string_agg(notice, ','))::text FROM stored"
        );
        connection.fetch_rows::<(i64,), _>(&sql, &rows).await?.iter().map(|(count,)| count).sum()
    } else {
        connection.execute_rows(&format!("{INSERT} ON CONFLICT DO NOTHING"), &rows).await? as i64
    };
    if stored == writes.len() as i64 {
        return Ok(HashSet::new());
    }
    // The rest were either fenced off, or stored by an earlier try whose answer was lost.
    let leases: Vec<_> = rows.iter().map(|row| [row[0], row[1]]).collect();
    let sql = "SELECT column1, column2 FROM {rows} WHERE NOT EXISTS (SELECT 1 FROM sessions WHERE key = column1
        AND lease_token = column2)";
    Ok(connection
        .fetch_rows(sql, &leases)
        .await?
        .into_iter()
        .map(|(session, token)| Lease { session, token })
        .collect())
}

/// `false` if one of them is another turn's.
async fn keep_keys(connection: &mut Connection<'_>, writes: &[&Write]) -> Result<bool> {
    let keyed = writes.iter().filter_map(|write| Some((write, write.begin.as_ref()?.idempotency.as_ref()?)));
    let rows: Vec<_> = keyed
        .map(|(write, keyed)| [text(&keyed.key), text(&keyed.body), Int(write.lease.session), Int(write.turn)])
        .collect();
    let sql = "INSERT INTO idempotency_keys (digest, body_digest, session_key, turn_id) SELECT * FROM {rows} WHERE true
        ON CONFLICT (digest) DO UPDATE SET turn_id = excluded.turn_id
        WHERE idempotency_keys.session_key = excluded.session_key AND idempotency_keys.turn_id = excluded.turn_id";
    Ok(connection.execute_rows(sql, &rows).await? == rows.len() as u64)
}

async fn keep_states(connection: &mut Connection<'_>, writes: &[&Write]) -> Result<()> {
    let midway = writes.iter().filter(|write| write.begin.is_none() && write.end.is_none());
    let rows: Vec<_> =
        midway.filter_map(|write| Some([Int(write.lease.session), text(write.state.as_ref()?)])).collect();
    connection
        .execute_rows("UPDATE sessions SET state = column2 FROM {rows} WHERE key = column1", &rows)
        .await
        .map(drop)
}

async fn end_turns(connection: &mut Connection<'_>, writes: &[&Write], at: Millis) -> Result<()> {
    let (mut sessions, mut turns, mut messages, at) = (Vec::new(), Vec::new(), Vec::new(), Int(at));
    for write in writes {
        let Some(end) = &write.end else { continue };
        let (key, turn, last) = (Int(write.lease.session), Int(write.turn), Int(write.batch.last));
        if let Some(from) = end.removed_from {
            let sql = "DELETE FROM messages WHERE session_key = $1 AND event_id >= $2 AND event_id < $3";
            connection.execute(sql, &[key, Int(from), turn]).await?;
        }
        sessions.push([key, text(status_name(end.status)), last, at, Text(write.state.as_deref())]);
        turns.push([key, turn, last, at]);
        messages.extend(
            end.added
                .iter()
                .map(|entry| [key, Int(entry.event), text(&entry.message), Text(entry.components.as_deref())]),
        );
    }
    let insert = |table| format!("INSERT INTO {table} SELECT * FROM {{rows}} WHERE true ON CONFLICT DO NOTHING");
    connection.execute_rows(&insert("messages (session_key, event_id, message, components)"), &messages).await?;
    connection.execute_rows(&insert("turns (session_key, turn_id, last_id, ended_at)"), &turns).await?;
    let sql = "UPDATE sessions SET status = column2, settled_id = column3, updated_at = column4, state = column5
        FROM {rows} WHERE key = column1";
    connection.execute_rows(sql, &sessions).await.map(drop)
}
