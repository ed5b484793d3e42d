//! Where sessions are kept. A store knows nothing of what events say: it keeps their frames, and fences writers.

mod memory;
mod sql;

use std::{ops::RangeInclusive, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    config::{StartError, StoreSettings},
    conversation::Position,
    protocol::{Account, Batch, Clock, DAY, EventId, File, LedgerEntry, Millis, Rating, Usage, now},
};

/// A read of the log ends with the batch that reaches either of these.
const PAGE_BATCHES: usize = 256;
const PAGE_BYTES: usize = 128 << 10;
/// In one read. Turns that add no message could otherwise make it any length.
const MAX_TURN_RECORDS: usize = 10_000;
/// A read of all of a session's messages or turns ends with the row that reaches either of these.
const PORTION_ROWS: usize = 256;
const PORTION_BYTES: usize = 1 << 20;
const OWNED_PAGE: usize = 1000;
pub const USAGE_PAGE: usize = 10_000;

pub type Result<T> = std::result::Result<T, StoreError>;

#[async_trait]
pub trait Store: Send + Sync {
    async fn find(&self, id: &str) -> Result<Option<StoredSession>>;

    /// The turn that an idempotency key started, while its events are kept.
    async fn find_keyed(&self, key: &str) -> Result<Option<KeyedTurn>>;

    /// Newest activity first. It leaves out transient sessions.
    async fn list(&self, filter: &Filter) -> Result<Vec<Overview>>;

    /// Which of these sessions hold all their words, in the text of any messages. It may answer for only the first few.
    async fn search(&self, wanted: &[Wanted<'_>]) -> Result<Vec<Match>> {
        Ok(vec![Match::Unknown; wanted.len()])
    }

    /// A page of the keys and ids of all of a user's sessions, in the order of keys, which no activity changes.
    async fn owned(&self, owner: &str, after: Key) -> Result<Vec<(Key, String)>>;

    /// Fails while the store is away.
    async fn count(&self) -> Result<u64>;

    /// The end of the path to the message `last`, oldest first: at most `limit` messages, and none before the one that
    /// reaches `max_bytes`.
    async fn path(&self, session: Key, last: EventId, limit: usize, max_bytes: usize) -> Result<Vec<StoredMessage>>;

    /// Oldest first, on any branch.
    async fn messages(&self, session: Key, select: Select<'_>) -> Result<Vec<StoredMessage>>;

    /// Each child's parent and tracking id. Those of one parent are oldest first.
    async fn children(&self, session: Key, parents: &[EventId]) -> Result<Vec<(EventId, String)>>;

    /// The end of the newest path that goes through that message.
    async fn newest_branch(&self, session: Key, through: EventId) -> Result<Position>;

    /// The records of the turns on the path to the turn `last`, from the turn `first` on, oldest first.
    async fn turn_records(&self, session: Key, first: EventId, last: EventId) -> Result<Vec<String>>;

    /// A portion of the records of the turns that follow that one, on any branch, each with its id.
    async fn turn_records_after(&self, session: Key, after: EventId) -> Result<Vec<(EventId, String)>>;

    async fn labels(&self, session: Key, names: &[String]) -> Result<Vec<Label>>;

    async fn remove_label(&self, session: Key, name: &str, turn: EventId) -> Result<()>;

    /// The summary whose last message is the newest up to `last`, on any branch, with that message.
    async fn summary_up_to(&self, session: Key, last: EventId) -> Result<Option<(EventId, String)>>;

    /// `false` if the session is gone. An earlier summary up to the same message stays.
    async fn add_summary(&self, session: Key, last_message: EventId, json: &str) -> Result<bool>;

    /// Replaces a message's feedback, or removes it. `false` if the session is gone.
    async fn set_feedback(&self, session: Key, message: EventId, feedback: Option<StoredFeedback>) -> Result<bool>;

    /// The `details` of those that have feedback, among the messages with these ids.
    async fn feedback_on(&self, session: Key, messages: RangeInclusive<EventId>) -> Result<Vec<(EventId, String)>>;

    /// Newest first.
    async fn list_feedback(&self, filter: &FeedbackFilter) -> Result<Vec<ListedFeedback>>;

    async fn file(&self, session: Key, id: &str) -> Result<Option<File>>;

    /// A portion of the ids of a session's files, in order, from the one that follows `after`.
    async fn file_ids(&self, session: Key, after: &str) -> Result<Vec<String>>;

    /// Only what a model gets of that file, which is often far less.
    async fn file_for_model(&self, session: Key, id: &str) -> Result<Option<Bytes>>;

    /// Safe to repeat.
    async fn add_to_ledger(&self, entries: &[LedgerEntry]) -> Result<()>;

    /// In the order of days and accounts, and at most [`USAGE_PAGE`].
    async fn usage(&self, filter: &UsageFilter) -> Result<Vec<DayUsage>>;

    /// A page of the batches that end after `after`.
    async fn batches(&self, session: Key, after: EventId) -> Result<Vec<Batch>>;

    /// The last event of a turn that has ended, while its events are kept.
    async fn turn_end(&self, session: Key, turn: EventId) -> Result<Option<EventId>>;

    /// The newest event of each of these sessions that exists.
    async fn positions(&self, sessions: &[Key]) -> Result<Vec<(Key, EventId)>>;

    /// All or nothing, and safe to repeat. `false` if the lease is not, or did not become, the session's.
    async fn write(&self, write: &Arc<Write>) -> Result<bool>;

    async fn rename(&self, session: Key, title: &str) -> Result<()>;

    async fn delete(&self, session: Key) -> Result<()>;

    /// Deletes a transient session, which need not reach the disk at once: it would expire anyway.
    async fn discard(&self, session: Key) -> Result<()> {
        self.delete(session).await
    }

    /// Deletes some of a user's sessions, and gives their keys: none once there are no more.
    async fn delete_owned(&self, owner: &str) -> Result<Vec<Key>>;

    /// Removes what those sessions have left, and takes the user's id off the usage of past days. It stays on today's
    /// until the day ends, so that the budget holds.
    async fn finish_erasure(&self, user_id: &str) -> Result<()>;

    /// Marks the turn for whoever runs it. `false` if it is not running.
    async fn request_cancel(&self, session: Key, turn: EventId) -> Result<bool>;

    /// Extends the leases that still hold. Gives those, each with whether its turn is to be cancelled.
    async fn renew(&self, leases: &[Lease]) -> Result<Vec<(Lease, bool)>>;

    /// Removes a portion of what has expired.
    async fn expire(&self) -> Result<Expired>;

    /// Whether turns outlive this process. If not, the methods below have nothing to do.
    fn is_persistent(&self) -> bool;

    /// Makes a write such as a turn makes, and leaves nothing of it.
    async fn try_write(&self) -> Result<()> {
        Ok(())
    }

    /// Gives the database's time if a lease has run out by then. It also keeps the shared clock right.
    async fn find_lapsed_lease(&self) -> Result<Option<Millis>> {
        Ok(None)
    }

    /// Takes up to `limit` turns whose leases had run out by that time.
    async fn claim(&self, _lapsed_by: Millis, _limit: usize) -> Result<Vec<Claim>> {
        Ok(Vec::new())
    }

    /// Lets another process take the turn at once, without counting a death.
    async fn release(&self, _lease: Lease) -> Result<()> {
        Ok(())
    }

    /// Passes on what other nodes do, for as long as it is polled. A notice is a hint, and may be lost.
    async fn listen(&self, _notice: &(dyn Fn(Notice) + Sync)) {}

    async fn close(&self) {}
}

pub async fn open(settings: &StoreSettings, clock: Arc<Clock>) -> std::result::Result<Arc<dyn Store>, StartError> {
    Ok(match &settings.database_url {
        None => Arc::new(memory::Memory::new(settings)),
        Some(url) => Arc::new(
            sql::Sql::open(url, settings, clock).await.map_err(|error| StartError(format!("DATABASE_URL: {error}")))?,
        ),
    })
}

/// Tries the database without taking it from a server that is running. Says what it is.
pub async fn check(settings: &StoreSettings) -> std::result::Result<&'static str, String> {
    match &settings.database_url {
        None => Ok("memory; set DATABASE_URL to keep sessions across restarts"),
        Some(url) => sql::check(url, settings).await,
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct StoreError {
    pub message: String,
    kind: ErrorKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum ErrorKind {
    /// Waiting may help.
    Away,
    /// The database said no, as it does when its disk is full.
    Refused,
    /// A row cannot be read.
    Damaged,
}

impl StoreError {
    fn refused(message: impl Into<String>) -> Self {
        Self { message: message.into(), kind: ErrorKind::Refused }
    }

    pub fn is_away(&self) -> bool {
        self.kind == ErrorKind::Away
    }

    pub fn is_damage(&self) -> bool {
        self.kind == ErrorKind::Damaged
    }
}

/// Names one life of a session: an id that is used again after a deletion gets a new key.
pub type Key = i64;

/// Ordered by time, so that new rows go to the end of each index.
pub fn new_key() -> Key {
    now() << 20 | fastrand::i64(0..1 << 20)
}

/// The days at whose end an erased user comes off the ledger. Just before midnight they differ, since a model call that
/// the erasure cuts short may count for tomorrow.
fn days_to_erase(now: Millis) -> [i64; 2] {
    const LATEST_USAGE: Millis = 10 * 60 * 1000;
    [now / DAY, (now + LATEST_USAGE) / DAY]
}

/// The right to write a turn. Its token fences off earlier holders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lease {
    pub session: Key,
    pub token: i64,
}

/// When the lease of a turn that was handed over ran out.
pub const RELEASED: Millis = 0;

impl Lease {
    pub fn new(session: Key) -> Self {
        Self { session, token: fastrand::i64(1..) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Status {
    Idle,
    Running,
    Interrupted,
}

#[derive(Clone, Debug)]
pub struct Overview {
    pub key: Key,
    pub id: String,
    pub title: String,
    pub status: Status,
    pub created_at: Millis,
    pub updated_at: Millis,
}

#[derive(Clone, Debug)]
pub struct StoredSession {
    pub overview: Overview,
    pub owner: Option<String>,
    /// Signs stream tokens.
    pub secret: Vec<u8>,
    /// The latest turn.
    pub turn: EventId,
    pub last_event: EventId,
    /// Events up to this one have expired.
    pub kept_after: EventId,
    /// The end of the active path. A running turn moves it when it ends.
    pub head: Position,
    /// The agent's, as JSON.
    pub state: String,
}

impl StoredSession {
    pub fn is_running(&self) -> bool {
        self.overview.status == Status::Running
    }
}

pub struct Filter {
    pub owner: Option<String>,
    pub status: Option<Status>,
    /// Only sessions whose time of update and key come before these.
    pub before: (Millis, Key),
    pub limit: usize,
}

pub struct Wanted<'a> {
    pub session: Key,
    /// Folded.
    pub words: Vec<&'a str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Match {
    Yes,
    No,
    /// The store does not have the folded text of all its messages, so they have to be read.
    Unknown,
}

#[derive(Clone)]
pub struct StoredFeedback {
    pub rating: Rating,
    /// JSON.
    pub details: String,
}

/// When it was given, and on which session's message.
pub type FeedbackPlace = (Millis, Key, EventId);

pub struct FeedbackFilter {
    pub owner: Option<String>,
    pub rating: Option<Rating>,
    pub before: FeedbackPlace,
    pub limit: usize,
}

pub struct ListedFeedback {
    pub place: FeedbackPlace,
    pub session_id: String,
    pub owner: Option<String>,
    pub details: String,
}

pub struct UsageFilter {
    pub user_id: Option<String>,
    /// Since the Unix epoch.
    pub days: RangeInclusive<i64>,
    pub skip: usize,
}

pub struct DayUsage {
    pub day: i64,
    pub account: Account,
    pub calls: u64,
    pub usage: Usage,
}

/// A message in the tree. It and the components that its calls drew are JSON.
#[derive(Clone, Debug)]
pub struct StoredMessage {
    pub id: EventId,
    pub parent: EventId,
    pub turn: EventId,
    pub tracking_id: String,
    pub message: Arc<str>,
    pub components: Option<Arc<str>>,
}

pub enum Select<'a> {
    /// By their tracking ids.
    Named(&'a [&'a str]),
    /// By a turn that has ended.
    AddedBy(EventId),
    /// A portion of those that follow this one.
    After(EventId),
}

/// How a turn ended, kept for as long as its session.
#[derive(Clone, Debug)]
pub struct StoredTurn {
    pub id: EventId,
    /// The turn before it on its path.
    pub previous: EventId,
    pub last_message: EventId,
    /// JSON.
    pub record: String,
}

/// A fact that a turn left in its session, to be found by name from any branch. Several turns may use one name.
#[derive(Clone, Debug)]
pub struct Label {
    pub name: String,
    pub turn: EventId,
    /// JSON.
    pub value: String,
}

#[derive(Clone, Debug)]
pub struct KeyedTurn {
    pub session_id: String,
    pub turn: EventId,
    pub body: String,
}

/// Digests of an `Idempotency-Key` with its caller, and of the request's body.
#[derive(Clone, Debug)]
pub struct Idempotency {
    pub key: String,
    pub body: String,
}

pub struct Write {
    pub lease: Lease,
    pub turn: EventId,
    pub begin: Option<Begin>,
    pub batch: Batch,
    /// Stored even if the lease no longer holds, since those model calls were made.
    pub ledger: Vec<LedgerEntry>,
    /// Those that the batch names. One that the session has already stays as it is.
    pub files: Vec<File>,
    /// Always there when a turn begins or ends.
    pub state: Option<String>,
    pub end: Option<End>,
    /// It has to reach the disk before the answer.
    pub is_durable: bool,
}

/// Takes the lease, if the session is still as it was read.
#[derive(Default)]
pub struct Begin {
    pub session_id: String,
    /// `None` creates the session, with `is_transient`, `owner` and `secret`.
    pub previous_turn: Option<EventId>,
    /// It is in no list, and expires with the events of its last turn.
    pub is_transient: bool,
    pub owner: Option<String>,
    pub secret: Vec<u8>,
    /// Used if the session has none yet.
    pub title: String,
    pub idempotency: Option<Idempotency>,
    pub labels: Vec<Label>,
}

pub struct End {
    pub status: Status,
    /// The end of the active path from now on.
    pub head: Position,
    pub messages: Vec<StoredMessage>,
    /// For each of them.
    pub search_texts: Vec<String>,
    pub turn: Option<StoredTurn>,
    pub labels: Vec<Label>,
}

impl End {
    /// It only moves the head.
    pub fn at(head: Position) -> Self {
        Self {
            status: Status::Idle,
            head,
            messages: Vec::new(),
            search_texts: Vec::new(),
            turn: None,
            labels: Vec::new(),
        }
    }
}

pub struct Claim {
    pub session_id: String,
    pub lease: Lease,
    pub turn: EventId,
    /// How many processes have died with this turn.
    pub deaths: i64,
    pub is_cancelled: bool,
}

#[derive(Default)]
pub struct Expired {
    pub sessions: Vec<Key>,
    pub has_more: bool,
}

pub enum Notice {
    Stored {
        session: Key,
        last: EventId,
        ends_turn: bool,
    },
    Cancel {
        session: Key,
        turn: EventId,
    },
    Deleted(Key),
    /// Notices may have been missed.
    Gap,
}
