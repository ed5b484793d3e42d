//! What this node knows of a session while someone runs, reads or waits for it. An idle session has none of this.

use std::{
    collections::VecDeque,
    pin::Pin,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, futures::OwnedNotified};

use super::control::{Control, Signal};
use crate::{
    protocol::{Batch, EventId},
    store::Key,
};

/// The newest batches stay at hand, so that readers who keep up never go to the store.
const TAIL_BATCHES: usize = 8;
const TAIL_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct LiveSessions {
    by_key: DashMap<Key, Weak<LiveSession>>,
    is_closing: AtomicBool,
}

pub struct LiveSession {
    pub key: Key,
    all: Arc<LiveSessions>,
    known: Mutex<Known>,
    /// Wakes cursors.
    pub changed: Notify,
    turn_ended: Arc<Notify>,
    /// Held by the one cursor that reads the store for all.
    pub fetching: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Known {
    /// Consecutive.
    tail: VecDeque<Batch>,
    tail_bytes: usize,
    /// The newest event that is known to be stored.
    newest: EventId,
    runner: Option<Arc<Control>>,
    /// The running turn cannot be stored.
    is_unstorable: bool,
    is_gone: bool,
}

/// What follows a cursor's position.
pub enum Next {
    Ready(Vec<Batch>),
    InStore,
    Nothing,
    Unstorable,
    Gone,
    Closing,
}

/// Tells of each turn of one session that ends.
pub struct TurnEnds {
    next_end: Pin<Box<OwnedNotified>>,
    live: Arc<LiveSession>,
}

impl TurnEnds {
    /// Returns at once if one has ended since the last time.
    pub async fn next(&mut self) {
        self.next_end.as_mut().await;
        *self = self.live.turn_ends();
    }
}

impl LiveSessions {
    pub fn attach(self: &Arc<Self>, key: Key) -> Arc<LiveSession> {
        let mut entry = self.by_key.entry(key).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let (known, changed, turn_ended, fetching) = Default::default();
            let live = Arc::new(LiveSession { key, all: self.clone(), known, changed, turn_ended, fetching });
            *entry = Arc::downgrade(&live);
            live
        })
    }

    pub fn get(&self, key: Key) -> Option<Arc<LiveSession>> {
        self.by_key.get(&key)?.upgrade()
    }

    pub fn all(&self) -> Vec<Arc<LiveSession>> {
        self.by_key.iter().filter_map(|live| live.upgrade()).collect()
    }

    /// Ends every cursor, once it has read what is stored.
    pub fn close(&self) {
        self.is_closing.store(true, SeqCst);
        self.all().iter().for_each(|live| live.changed.notify_waiters());
    }
}

impl LiveSession {
    pub fn after(&self, position: EventId) -> Next {
        let known = self.known.lock();
        let unread = known.tail.partition_point(|batch| batch.last <= position);
        match known.tail.get(unread) {
            _ if known.is_gone => Next::Gone,
            Some(batch) if batch.first <= position + 1 => Next::Ready(known.tail.range(unread..).cloned().collect()),
            _ if position < known.newest => Next::InStore,
            _ if known.is_unstorable => Next::Unstorable,
            _ if self.all.is_closing.load(SeqCst) => Next::Closing,
            _ => Next::Nothing,
        }
    }

    /// Shares a batch that is stored.
    pub fn publish(&self, batch: Batch) {
        let ends_turn = batch.ends_turn;
        let known = &mut *self.known.lock();
        let cached = known.tail.back().map_or(0, |newest| newest.last);
        if batch.last <= cached {
            return;
        }
        if batch.first != cached + 1 {
            (known.tail, known.tail_bytes) = Default::default();
        }
        while known.tail.len() >= TAIL_BATCHES || known.tail_bytes > TAIL_BYTES {
            known.tail_bytes -= known.tail.pop_front().map_or(0, |oldest| oldest.frames.len());
        }
        known.newest = known.newest.max(batch.last);
        known.tail_bytes += batch.frames.len();
        known.tail.push_back(batch);
        self.wake(ends_turn);
    }

    /// Takes note that events up to `last` are stored. A runner on this node will publish its own.
    pub fn advance(&self, last: EventId, ends_turn: bool) {
        let mut known = self.known.lock();
        let is_news = last > known.newest;
        known.newest = known.newest.max(last);
        if known.runner.is_none() && (is_news || ends_turn) {
            self.wake(ends_turn);
        }
    }

    /// The session has been deleted.
    pub fn vanish(&self) {
        let mut known = self.known.lock();
        known.is_gone = true;
        known.runner.as_ref().inspect(|runner| runner.send(Signal::Lost));
        self.wake(true);
    }

    pub fn turn_ends(self: &Arc<Self>) -> TurnEnds {
        TurnEnds { next_end: Box::pin(self.turn_ended.clone().notified_owned()), live: self.clone() }
    }

    /// A session that is being created is not in the store yet.
    pub fn has_events(&self) -> bool {
        self.known.lock().newest > 0
    }

    pub fn runner(&self) -> Option<Arc<Control>> {
        self.known.lock().runner.clone()
    }

    pub fn signal(&self, turn: EventId, signal: Signal) {
        self.runner().filter(|runner| runner.turn == turn).inspect(|runner| runner.send(signal));
    }

    /// Makes this the session's runner, in place of any other.
    pub fn enter(&self, runner: &Arc<Control>) {
        let mut known = self.known.lock();
        known.is_unstorable = false;
        known.runner.replace(runner.clone()).inspect(|earlier| earlier.send(Signal::Lost));
    }

    pub fn leave(&self, runner: &Arc<Control>) {
        let mut known = self.known.lock();
        if known.runner.take_if(|current| Arc::ptr_eq(current, runner)).is_some() {
            known.is_unstorable = false;
            self.wake(true);
        }
    }

    pub fn is_unstorable(&self) -> bool {
        self.known.lock().is_unstorable
    }

    pub fn mark_unstorable(&self) {
        self.known.lock().is_unstorable = true;
        self.wake(true);
    }

    fn wake(&self, has_turn_ended: bool) {
        self.changed.notify_waiters();
        if has_turn_ended {
            self.turn_ended.notify_waiters();
        }
    }
}

impl Drop for LiveSession {
    fn drop(&mut self) {
        self.all.by_key.remove_if(&self.key, |_, live| live.strong_count() == 0);
    }
}
