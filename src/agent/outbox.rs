//! The channel from a turn to whoever stores its events.
//!
//! The turn does not wait for each write: what it emits meanwhile goes into the next one. It waits only when the
//! outbox is full, and before a call with side effects.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Notify, task::yield_now, time::Instant};

use super::{State, SummaryDue};
use crate::{
    conversation::{Node, TurnRecord},
    protocol::{Batch, Event, EventId, File, Framer, LedgerEntry, Submission, to_json},
    telemetry::metrics::METRICS,
};

/// With this much not yet stored, the turn waits, so a slow store slows the model's stream and fills no memory.
const FULL_AT_BYTES: usize = 64 << 10;

/// The turn's end of the channel. Dropping it ends the channel.
pub struct Outbox(Arc<Shared>);

pub struct OutboxReader(Arc<Shared>);

struct Shared {
    pending: Mutex<Pending>,
    wakes_reader: Notify,
    wakes_turn: Notify,
}

struct Pending {
    framer: Framer,
    /// What the open attempt has reported so far.
    open_usage: Option<Box<LedgerEntry>>,
    ledger: Vec<LedgerEntry>,
    files: Vec<File>,
    state: Option<String>,
    closed: Option<Box<Closed>>,
    needs_disk: bool,
    stored: EventId,
    has_turn: bool,
}

/// What is to be stored in one write.
pub struct Parcel {
    pub batch: Batch,
    pub ledger: Vec<LedgerEntry>,
    pub files: Vec<File>,
    pub state: Option<String>,
    pub closed: Option<Box<Closed>>,
    /// It has to reach the disk.
    pub is_durable: bool,
}

/// What a finished turn changes in its session, besides its events and its state.
pub struct Closed {
    pub added: Vec<Node>,
    pub record: TurnRecord,
    /// With the label to keep it under.
    pub submission: Option<(String, Submission)>,
    pub summary_due: Option<SummaryDue>,
    pub is_paused: bool,
}

impl Outbox {
    pub fn after(last: EventId) -> Self {
        let framer = Framer::after(last);
        let pending = Pending {
            framer,
            open_usage: None,
            ledger: Vec::new(),
            files: Vec::new(),
            state: None,
            closed: None,
            needs_disk: false,
            stored: last,
            has_turn: true,
        };
        Self(Arc::new(Shared { pending: Mutex::new(pending), wakes_reader: Notify::new(), wakes_turn: Notify::new() }))
    }

    pub fn reader(&self) -> OutboxReader {
        OutboxReader(self.0.clone())
    }

    pub fn push(&self, event: &Event) -> EventId {
        self.0.wakes_reader.notify_one();
        self.0.pending.lock().framer.push(event)
    }

    /// It is stored with the next events.
    pub fn save(&self, state: &State) {
        self.0.pending.lock().state = Some(to_json(state));
    }

    /// They are stored with the next events, which name them. So no crash leaves one without the other.
    pub fn keep_files(&self, files: Vec<File>) {
        self.0.pending.lock().files.extend(files);
    }

    /// A later report of the same attempt replaces it.
    pub fn note_usage(&self, entry: LedgerEntry) {
        self.0.pending.lock().open_usage = Some(Box::new(entry));
    }

    /// The attempt is over. Its usage is stored with the next events.
    pub fn settle_usage(&self) {
        self.0.pending.lock().settle_usage();
    }

    pub fn close(self, closed: Closed) {
        self.0.pending.lock().closed = Some(Box::new(closed));
    }

    pub async fn wait_for_room(&self) {
        while self.0.pending.lock().framer.pending_bytes() >= FULL_AT_BYTES {
            self.0.wakes_turn.notified().await;
        }
    }

    /// Returns once the events that were just pushed are on disk.
    pub async fn wait_for_disk(&self) {
        self.0.pending.lock().needs_disk = true;
        self.wait_for_store().await;
    }

    pub async fn wait_for_store(&self) {
        let last = self.0.pending.lock().framer.last();
        while self.0.pending.lock().stored < last {
            self.0.wakes_turn.notified().await;
        }
    }
}

impl Pending {
    fn settle_usage(&mut self) {
        if let Some(entry) = self.open_usage.take() {
            METRICS.count_tokens(entry.usage);
            self.ledger.push(*entry);
        }
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.0.pending.lock().has_turn = false;
        self.0.wakes_reader.notify_one();
    }
}

impl OutboxReader {
    /// Waits for events, and gives all that there are. `None` once the turn is gone and none is left.
    pub async fn next(&self) -> Option<Parcel> {
        self.wait_for_events().await;
        self.take()
    }

    /// As [`Self::next`], but if the events come within `gap`, it first lets the rest of their burst arrive. A model's
    /// connection hands over one piece at a time, however many it has, and each would get a write of its own.
    pub async fn next_burst(&self, gap: Duration) -> Option<Parcel> {
        let (began, mut gathered) = (Instant::now(), 0);
        self.wait_for_events().await;
        let is_burst = began.elapsed() < gap;
        while is_burst && self.pending_bytes() > gathered {
            gathered = self.pending_bytes();
            yield_now().await;
        }
        self.take()
    }

    async fn wait_for_events(&self) {
        while self.pending_bytes() == 0 && self.0.pending.lock().has_turn {
            self.0.wakes_reader.notified().await;
        }
    }

    fn pending_bytes(&self) -> usize {
        self.0.pending.lock().framer.pending_bytes()
    }

    fn take(&self) -> Option<Parcel> {
        let mut pending = self.0.pending.lock();
        let batch = pending.framer.take()?;
        let is_durable = std::mem::take(&mut pending.needs_disk) || batch.ends_turn;
        Some(Parcel {
            batch,
            ledger: std::mem::take(&mut pending.ledger),
            files: std::mem::take(&mut pending.files),
            state: pending.state.take(),
            closed: pending.closed.take(),
            is_durable,
        })
    }

    /// For a turn that was dropped before its end. Its model calls are billed all the same.
    pub fn take_unstored_usage(&self) -> Vec<LedgerEntry> {
        let mut pending = self.0.pending.lock();
        pending.settle_usage();
        std::mem::take(&mut pending.ledger)
    }

    /// Tells the turn that the events up to `last` are stored.
    pub fn confirm(&self, last: EventId) {
        self.0.pending.lock().stored = last;
        self.0.wakes_turn.notify_one();
    }
}
