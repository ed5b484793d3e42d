//! The store on SQLite or PostgreSQL, in SQL that both understand.

mod blanking;
mod census;
mod commit;
mod connection;
mod database;
mod feedback;
mod files;
mod grants;
mod ledger;
mod migrate;
mod postgres;
mod removal;
mod search;
mod sqlite;
mod tree;
mod users;
mod wipe;

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use census::{Census, LARGE};
use connection::{
    Arg::{self, Int},
    Lossy, Row, Target, text,
};
use database::Database;
pub use database::check;
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};

use super::{
    Claim, DayUsage, Expired, FeedbackFilter, Filter, Key, KeyedTurn, Label, Lease, ListedFeedback, Match, Notice,
    Overview, PAGE_BATCHES, PAGE_BYTES, RELEASED, Result, Select, Status, Store, StoredFeedback, StoredMessage,
    StoredSession, UsageFilter, Wanted, Write,
};
use crate::{
    config::StoreSettings,
    conversation::Position,
    protocol::{Batch, Clock, EventId, File, LedgerEntry, Millis},
};

const OVERVIEW: &str = "key, id, title, status, created_at, updated_at";
const LAST_EVENT: &str =
    "coalesce((SELECT max(last_id) FROM batches WHERE session_key = key AND last_id > settled_id), settled_id)";
const KEPT_AFTER: &str =
    "coalesce((SELECT first_id - 1 FROM batches WHERE session_key = key ORDER BY last_id LIMIT 1), settled_id)";
/// Lets SQLite see that the partial index applies.
const IS_RUNNING: &str = "status <> 'idle' AND status = 'running'";

/// A statement that fails this quickly is tried once more, on a new connection.
const RETRY_WITHIN: Duration = Duration::from_secs(1);

pub struct Sql {
    database: Arc<Database>,
    jobs: mpsc::UnboundedSender<commit::Job>,
    census: Arc<Census>,
}

impl Sql {
    pub async fn open(url: &str, settings: &StoreSettings, clock: Arc<Clock>) -> std::result::Result<Self, String> {
        let database = Arc::new(Database::open(url, settings, clock).await?);
        let (jobs, queue) = mpsc::unbounded_channel();
        tokio::spawn(commit::commit_jobs(database.clone(), queue));
        Ok(Self { database, jobs, census: Arc::default() })
    }

    async fn read<T: Row>(&self, sql: &str, args: &[Arg<'_>]) -> Result<Vec<T>> {
        let (readers, began) = (&self.database.readers, Instant::now());
        let first_try = readers.get().await?.fetch(sql, args).await;
        match first_try {
            // The connection may have been one that an outage had already broken.
            Err(error) if error.is_away() && began.elapsed() < RETRY_WITHIN => {
                readers.get().await?.fetch(sql, args).await
            }
            answered => answered,
        }
    }

    async fn read_rows<T: Row, const N: usize>(&self, sql: &str, rows: &[[Arg<'_>; N]]) -> Result<Vec<T>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        self.database.readers.get().await?.fetch_rows(sql, rows).await
    }
}

fn status_name(status: Status) -> &'static str {
    match status {
        Status::Idle => "idle",
        Status::Running => "running",
        Status::Interrupted => "interrupted",
    }
}

fn overview(
    (key, Lossy(id), Lossy(title), Lossy(status), created_at, updated_at): (Key, Lossy, Lossy, Lossy, i64, i64),
) -> Overview {
    let status = [Status::Running, Status::Interrupted].into_iter().find(|known| status_name(*known) == status);
    Overview { key, id, title, status: status.unwrap_or(Status::Idle), created_at, updated_at }
}

type SessionRow = (Key, Lossy, Lossy, Lossy, i64, i64, Option<Lossy>, Vec<u8>, i64, i64, i64, i64, i64, Lossy);

fn stored_session(row: SessionRow) -> StoredSession {
    let (
        key,
        id,
        title,
        status,
        created_at,
        updated_at,
        owner,
        secret,
        turn,
        last_event,
        kept_after,
        message,
        head_turn,
        state,
    ) = row;
    StoredSession {
        overview: overview((key, id, title, status, created_at, updated_at)),
        owner: owner.map(|Lossy(owner)| owner),
        secret,
        turn,
        last_event,
        kept_after,
        head: Position { message, turn: head_turn },
        state: state.0,
    }
}

#[async_trait]
impl Store for Sql {
    async fn find(&self, id: &str) -> Result<Option<StoredSession>> {
        let sql = format!(
            "SELECT {OVERVIEW}, owner, secret, turn_id, {LAST_EVENT}, {KEPT_AFTER}, head_message_id, head_turn_id, state
             FROM sessions WHERE id = $1"
        );
        Ok(self.read(&sql, &[text(id)]).await?.pop().map(stored_session))
    }

    async fn find_keyed(&self, key: &str) -> Result<Option<KeyedTurn>> {
        let sql = "SELECT id, keyed.turn_id, body_digest
            FROM idempotency_keys AS keyed JOIN sessions ON key = session_key WHERE digest = $1";
        Ok(self.read(sql, &[text(key)]).await?.pop().map(|(session_id, turn, body)| KeyedTurn {
            session_id,
            turn,
            body,
        }))
    }

    async fn list(&self, Filter { owner, status, before: (at, key), limit }: &Filter) -> Result<Vec<Overview>> {
        let mut args = vec![Int(*at), Int(*key), Int(*limit as i64)];
        args.extend(owner.as_deref().map(text));
        let by_owner = if owner.is_some() { "AND owner = $4" } else { "" };
        let by_status = match status {
            None => String::new(),
            Some(Status::Idle) => "AND status = 'idle'".into(),
            Some(status) => format!("AND status <> 'idle' AND status = '{}'", status_name(*status)),
        };
        let sql = format!(
            "SELECT {OVERVIEW} FROM sessions WHERE (updated_at, key) < ($1, $2) AND transient = 0 {by_owner} {by_status}
             ORDER BY updated_at DESC, key DESC LIMIT $3"
        );
        Ok(self.read(&sql, &args).await?.into_iter().map(overview).collect())
    }

    async fn search(&self, wanted: &[Wanted<'_>]) -> Result<Vec<Match>> {
        self.find_words(wanted).await
    }

    async fn owned(&self, owner: &str, after: Key) -> Result<Vec<(Key, String)>> {
        self.read_owned(owner, after).await
    }

    async fn count(&self) -> Result<u64> {
        let sql = format!("SELECT count(*) FROM (SELECT 1 FROM sessions LIMIT {LARGE}) AS some_sessions");
        let count = self.read(&sql, &[]).await?.pop().map_or(0, |(count,): (i64,)| count as u64);
        Ok(if count < LARGE { count } else { self.census.estimate(&self.database).await })
    }

    async fn path(&self, session: Key, last: EventId, limit: usize, max_bytes: usize) -> Result<Vec<StoredMessage>> {
        self.read_path(session, last, limit, max_bytes).await
    }

    async fn messages(&self, session: Key, select: Select<'_>) -> Result<Vec<StoredMessage>> {
        self.read_messages(session, select).await
    }

    async fn children(&self, session: Key, parents: &[EventId]) -> Result<Vec<(EventId, String)>> {
        self.read_children(session, parents).await
    }

    async fn newest_branch(&self, session: Key, through: EventId) -> Result<Position> {
        self.read_newest_branch(session, through).await
    }

    async fn turn_records(&self, session: Key, first: EventId, last: EventId) -> Result<Vec<String>> {
        self.read_turn_records(session, first, last).await
    }

    async fn turn_records_after(&self, session: Key, after: EventId) -> Result<Vec<(EventId, String)>> {
        self.read_turn_records_after(session, after).await
    }

    async fn labels(&self, session: Key, names: &[String]) -> Result<Vec<Label>> {
        self.read_labels(session, names).await
    }

    async fn remove_label(&self, session: Key, name: &str, turn: EventId) -> Result<()> {
        let sql = "DELETE FROM labels WHERE session_key = $1 AND name = $2 AND turn_id = $3";
        self.database.changer().get().await?.execute(sql, &[Int(session), text(name), Int(turn)]).await?;
        self.database.wipe_soon();
        Ok(())
    }

    async fn summary_up_to(&self, session: Key, last: EventId) -> Result<Option<(EventId, String)>> {
        let sql = "SELECT message_id, summary FROM summaries WHERE session_key = $1 AND message_id <= $2
            ORDER BY message_id DESC LIMIT 1";
        Ok(self
            .read(sql, &[Int(session), Int(last)])
            .await?
            .pop()
            .map(|(last_message, Lossy(json))| (last_message, json)))
    }

    async fn add_summary(&self, session: Key, last_message: EventId, json: &str) -> Result<bool> {
        let connection = &mut self.database.changer().get().await?;
        // The lock makes a deletion wait, so that its sweep finds this row.
        let lock = if connection.is_postgres() { "FOR KEY SHARE" } else { "" };
        let sql = format!(
            "INSERT INTO summaries (session_key, message_id, summary) SELECT key, $2, $3 FROM sessions WHERE key = $1 {lock}
             ON CONFLICT (session_key, message_id) DO UPDATE SET summary = summaries.summary"
        );
        Ok(connection.execute(&sql, &[Int(session), Int(last_message), text(json)]).await? > 0)
    }

    async fn set_feedback(&self, session: Key, message: EventId, feedback: Option<StoredFeedback>) -> Result<bool> {
        self.write_feedback(session, message, feedback).await.inspect(|_| self.database.wipe_soon())
    }

    async fn feedback_on(&self, session: Key, messages: RangeInclusive<EventId>) -> Result<Vec<(EventId, String)>> {
        self.read_feedback_on(session, messages).await
    }

    async fn list_feedback(&self, filter: &FeedbackFilter) -> Result<Vec<ListedFeedback>> {
        self.read_feedback(filter).await
    }

    async fn file(&self, session: Key, id: &str) -> Result<Option<File>> {
        self.read_file(session, id).await
    }

    async fn file_ids(&self, session: Key, after: &str) -> Result<Vec<String>> {
        self.read_file_ids(session, after).await
    }

    async fn file_for_model(&self, session: Key, id: &str) -> Result<Option<Bytes>> {
        self.read_file_for_model(session, id).await
    }

    async fn add_to_ledger(&self, entries: &[LedgerEntry]) -> Result<()> {
        ledger::add(&mut self.database.changer().get().await?, entries.iter()).await
    }

    async fn usage(&self, filter: &UsageFilter) -> Result<Vec<DayUsage>> {
        self.read_usage(filter).await
    }

    async fn batches(&self, session: Key, after: EventId) -> Result<Vec<Batch>> {
        let sql = format!(
            "WITH candidates AS (SELECT last_id, length(frames) AS bytes FROM batches
                     WHERE session_key = $1 AND last_id > $2 ORDER BY last_id LIMIT {PAGE_BATCHES}),
                 sized AS (SELECT last_id, sum(bytes) OVER (ORDER BY last_id) - bytes AS earlier FROM candidates)
             SELECT first_id, last_id, ends_turn, frames FROM batches WHERE session_key = $1 AND last_id > $2
                 AND last_id <= (SELECT max(last_id) FROM sized WHERE earlier < {PAGE_BYTES}) ORDER BY last_id"
        );
        let rows: Vec<(i64, i64, i64, Vec<u8>)> = self.read(&sql, &[Int(session), Int(after)]).await?;
        Ok(rows
            .into_iter()
            .map(|(first, last, ends, frames)| Batch { first, last, ends_turn: ends != 0, frames: frames.into() })
            .collect())
    }

    async fn turn_end(&self, session: Key, turn: EventId) -> Result<Option<EventId>> {
        let sql = "SELECT last_id FROM turns WHERE session_key = $1 AND turn_id = $2";
        Ok(self.read(sql, &[Int(session), Int(turn)]).await?.pop().map(|(last,)| last))
    }

    async fn positions(&self, sessions: &[Key]) -> Result<Vec<(Key, EventId)>> {
        let rows: Vec<_> = sessions.iter().map(|&session| [Int(session)]).collect();
        let sql = format!("SELECT key, {LAST_EVENT} FROM {{rows}} CROSS JOIN sessions WHERE key = column1");
        self.read_rows(&sql, &rows).await
    }

    async fn write(&self, write: &Arc<Write>) -> Result<bool> {
        let (answer, answered) = oneshot::channel();
        self.jobs.send((write.clone(), answer)).ok();
        answered.await.map_err(|_| sqlx::Error::PoolClosed)?
    }

    async fn rename(&self, session: Key, title: &str) -> Result<()> {
        let sql = "UPDATE sessions SET title = $1 WHERE key = $2";
        self.database.changer().get().await?.execute(sql, &[text(title), Int(session)]).await?;
        self.database.wipe_soon();
        Ok(())
    }

    async fn delete(&self, session: Key) -> Result<()> {
        // A task of its own, so that a caller who hangs up does not break off a statement.
        let database = self.database.clone();
        tokio::spawn(async move { database.delete(session).await }).await.map_err(|_| sqlx::Error::PoolClosed)?
    }

    async fn discard(&self, session: Key) -> Result<()> {
        self.database.hide_sessions("$1", &[Int(session)]).await.map(drop)
    }

    async fn delete_owned(&self, owner: &str) -> Result<Vec<Key>> {
        self.database.hide_owned(owner).await
    }

    async fn finish_erasure(&self, user_id: &str) -> Result<()> {
        self.database.finish_erasure(user_id).await
    }

    async fn request_cancel(&self, session: Key, turn: EventId) -> Result<bool> {
        let connection = &mut self.database.changer().get().await?;
        let sql = "UPDATE sessions SET cancel = 1 WHERE key = $1 AND turn_id = $2 AND status = 'running'";
        let is_running = connection.execute(sql, &[Int(session), Int(turn)]).await? > 0;
        self.database.notify(connection, &format!("cancel:{session}:{turn}")).await?;
        Ok(is_running)
    }

    async fn renew(&self, leases: &[Lease]) -> Result<Vec<(Lease, bool)>> {
        let rows: Vec<_> = leases.iter().map(|lease| [Int(lease.session), Int(lease.token)]).collect();
        let sql = format!(
            "UPDATE sessions SET lease_until = {} FROM {{rows}} WHERE key = column1 AND lease_token = column2
                RETURNING key, lease_token, cancel",
            self.database.lease_end
        );
        let connection = &mut self.database.committer.get().await?;
        connection.begin(false).await?;
        let held: Vec<(i64, i64, i64)> = connection.fetch_rows(&sql, &rows).await?;
        connection.commit(false).await?;
        Ok(held.into_iter().map(|(session, token, cancel)| (Lease { session, token }, cancel != 0)).collect())
    }

    async fn expire(&self) -> Result<Expired> {
        self.database.expire().await
    }

    fn is_persistent(&self) -> bool {
        true
    }

    async fn try_write(&self) -> Result<()> {
        self.database.try_write().await
    }

    async fn find_lapsed_lease(&self) -> Result<Option<Millis>> {
        self.database.find_lapsed_lease().await
    }

    async fn claim(&self, lapsed_by: Millis, limit: usize) -> Result<Vec<Claim>> {
        let (lease_end, token) = (&self.database.lease_end, Lease::new(0).token);
        let sql = format!(
            "UPDATE sessions SET lease_token = $1, lease_until = {lease_end},
                deaths = deaths + CASE lease_token WHEN 0 THEN 0 ELSE 1 END
             WHERE key IN (SELECT key FROM sessions WHERE {IS_RUNNING} AND lease_until <= $3 LIMIT $2 {})
             RETURNING id, key, turn_id, deaths, cancel",
            self.database.skip_locked()
        );
        let rows: Vec<(Lossy, i64, i64, i64, i64)> =
            self.database.changer().get().await?.fetch(&sql, &[Int(token), Int(limit as i64), Int(lapsed_by)]).await?;
        let claim = |(Lossy(session_id), session, turn, deaths, cancel): (_, _, _, _, i64)| Claim {
            session_id,
            lease: Lease { session, token },
            turn,
            deaths,
            is_cancelled: cancel != 0,
        };
        Ok(rows.into_iter().map(claim).collect())
    }

    async fn release(&self, lease: Lease) -> Result<()> {
        let sql = "UPDATE sessions SET lease_token = 0, lease_until = $3 WHERE key = $1 AND lease_token = $2";
        self.database
            .changer()
            .get()
            .await?
            .execute(sql, &[Int(lease.session), Int(lease.token), Int(RELEASED)])
            .await
            .map(drop)
    }

    async fn listen(&self, notice: &(dyn Fn(Notice) + Sync)) {
        if let Target::Postgres(options, _) = &self.database.target {
            postgres::listen(options, notice).await;
        }
    }

    async fn close(&self) {
        self.database.readers.close().await;
        self.database.committer.close().await;
    }
}
