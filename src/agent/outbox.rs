//! Where a turn leaves its events for whoever runs it.
//!
//! The runner polls the turn, and whenever that has to wait, stores what is here before polling it again. So a
//! slow store holds the turn back, and nothing piles up. Only while its opening is stored does a turn go on.

use std::{future::poll_fn, sync::Arc, task::Poll};

use parking_lot::Mutex;

use super::State;
use crate::protocol::{Batch, Event, EventId, Framer, to_json};

const FULL_AT_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Outbox(Arc<Mutex<Pending>>);

struct Pending {
    framer: Framer,
    state: Option<String>,
    stored: EventId,
    /// The turn waits for the events up to this one.
    awaited: EventId,
    is_durable: bool,
}

/// What is to be stored in one write.
pub struct Parcel {
    pub batch: Batch,
    pub state: Option<String>,
    /// It has to reach the disk.
    pub is_durable: bool,
}

impl Outbox {
    pub(super) fn after(last: EventId, has_runner: bool) -> Self {
        // A call outside any session has nobody to store its events, and never waits for that.
        let stored = if has_runner { last } else { EventId::MAX };
        let pending = Pending { framer: Framer::after(last), state: None, stored, awaited: last, is_durable: false };
        Self(Arc::new(Mutex::new(pending)))
    }

    pub(super) fn push(&self, event: &Event) -> EventId {
        self.0.lock().framer.push(event)
    }

    /// Stored with the next events.
    pub(super) fn save(&self, state: &State) {
        self.0.lock().state = Some(to_json(state));
    }

    pub(super) fn is_full(&self) -> bool {
        self.pending_bytes() >= FULL_AT_BYTES
    }

    /// Returns once all that was pushed is stored, and if `is_durable`, on disk.
    pub(super) async fn flush(&self, is_durable: bool) {
        self.0.lock().is_durable = is_durable;
        let last = self.0.lock().framer.last();
        self.flush_through(last).await;
    }

    /// Returns once the event `id` is stored.
    pub(super) async fn flush_through(&self, id: EventId) {
        self.wait_for(id, |_| false).await;
    }

    /// Returns once the event `id` is on its way to the store.
    pub(super) async fn dispatch_through(&self, id: EventId) {
        self.wait_for(id, |framer| !framer.holds(id)).await;
    }

    /// No waker is needed: the runner polls again when it has stored a parcel.
    fn wait_for(&self, id: EventId, is_enough: impl Fn(&Framer) -> bool) -> impl Future<Output = ()> {
        poll_fn(move |_| {
            let mut pending = self.0.lock();
            pending.awaited = id;
            if pending.stored >= id || is_enough(&pending.framer) { Poll::Ready(()) } else { Poll::Pending }
        })
    }

    pub fn pending_bytes(&self) -> usize {
        self.0.lock().framer.pending_bytes()
    }

    /// The turn will add nothing until this is stored.
    pub fn is_awaited(&self) -> bool {
        let pending = self.0.lock();
        pending.awaited > pending.stored
    }

    pub fn take(&self) -> Option<Parcel> {
        let mut pending = self.0.lock();
        let batch = pending.framer.take()?;
        let is_durable = std::mem::take(&mut pending.is_durable) || batch.ends_turn;
        Some(Parcel { batch, state: pending.state.take(), is_durable })
    }

    /// The events up to `last` are stored.
    pub fn confirm(&self, last: EventId) {
        self.0.lock().stored = last;
    }
}
