//! Group commit: whatever all sessions have waiting goes into one transaction, with one statement for each table.

use std::{collections::HashSet, sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until},
};

use super::{
    Database,
    connection::{
        Arg::{self, *},
        Connection, text,
    },
    postgres::CHANNEL,
    status_name,
};
use crate::{
    protocol::Millis,
    store::{Lease, Result, StoredMessage, Write},
    telemetry::metrics::METRICS,
};

/// Every write of a group waits for the whole commit, so further writes go in the next.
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
            && writes.iter().all(|write| write.state.is_none() && write.ledger.is_empty() && write.files.is_empty())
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
        keep_labels(connection, &held).await?;
        super::files::add(connection, &held).await?;
        super::ledger::add(connection, writes.iter().flat_map(|write| &write.ledger)).await?;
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
                    Int(begin.is_transient.into()),
                ]),
                Some(previous) => known.push([key, token, title, state, at, Int(previous), Int(write.turn)]),
            }
        }
        let lease_end = &self.lease_end;
        let create = format!(
            "INSERT INTO sessions (key, lease_token, title, state, created_at, updated_at, id, owner, secret,
                 transient, status, turn_id, lease_until)
             SELECT column1, column2, column3, column4, column5, column5, column6, column7, column8,
                 column9, 'running', 1, {lease_end}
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

async fn keep_labels(connection: &mut Connection<'_>, writes: &[&Write]) -> Result<()> {
    let mut rows = Vec::new();
    for Write { lease, begin, end, .. } in writes {
        let labels = begin.iter().flat_map(|begin| &begin.labels).chain(end.iter().flat_map(|end| &end.labels));
        rows.extend(labels.map(|label| [Int(lease.session), text(&label.name), Int(label.turn), text(&label.value)]));
    }
    insert(connection, "labels (session_key, name, turn_id, value)", &rows).await
}

async fn end_turns(connection: &mut Connection<'_>, writes: &[&Write], at: Millis) -> Result<()> {
    let (mut sessions, mut turns, mut records, mut messages) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for write in writes {
        let Some(end) = &write.end else { continue };
        let (key, last, status) = (Int(write.lease.session), Int(write.batch.last), text(status_name(end.status)));
        sessions.push([
            key,
            status,
            last,
            Int(at),
            Text(write.state.as_deref()),
            Int(end.head.message),
            Int(end.head.turn),
        ]);
        turns.push([key, Int(write.turn), last, Int(at)]);
        records.extend(
            end.turn
                .iter()
                .map(|turn| [key, Int(turn.id), Int(turn.previous), Int(turn.last_message), text(&turn.record)]),
        );
        messages.extend(end.messages.iter().zip(&end.search_texts).map(
            |(StoredMessage { id, parent, turn, tracking_id, message, components }, folded)| {
                let components = Text(components.as_deref());
                [key, Int(*id), Int(*parent), Int(*turn), text(tracking_id), text(message), components, text(folded)]
            },
        ));
    }
    let columns = "messages (session_key, event_id, parent_id, turn_id, tracking_id, message, components, search_text)";
    insert(connection, columns, &messages).await?;
    insert(connection, "turn_records (session_key, turn_id, previous_id, last_message_id, record)", &records).await?;
    insert(connection, "turns (session_key, turn_id, last_id, ended_at)", &turns).await?;
    let sql = "UPDATE sessions SET status = column2, settled_id = column3, updated_at = column4, state = column5,
        head_message_id = column6, head_turn_id = column7 FROM {rows} WHERE key = column1";
    connection.execute_rows(sql, &sessions).await.map(drop)
}

/// A row that an earlier try has stored stays as it is.
async fn insert<const N: usize>(connection: &mut Connection<'_>, into: &str, rows: &[[Arg<'_>; N]]) -> Result<()> {
    let sql = format!("INSERT INTO {into} SELECT * FROM {{rows}} WHERE true ON CONFLICT DO NOTHING");
    connection.execute_rows(&sql, rows).await.map(drop)
}
