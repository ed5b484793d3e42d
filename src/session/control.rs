//! The means to interrupt the task that runs a turn.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{protocol::EventId, store::Lease};

pub struct Control {
    pub lease: Lease,
    pub turn: EventId,
    signal: Mutex<Option<Signal>>,
    sent: Notify,
}

/// Each outranks those above it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
pub enum Signal {
    Cancel,
    /// The grace of a shutdown is over.
    Stop,
    /// The session was deleted, or another node has the turn.
    Lost,
}

impl Control {
    pub fn new(lease: Lease, turn: EventId) -> Arc<Self> {
        Arc::new(Self { lease, turn, signal: Mutex::new(None), sent: Notify::new() })
    }

    pub fn send(&self, signal: Signal) {
        let mut strongest = self.signal.lock();
        *strongest = (*strongest).max(Some(signal));
        self.sent.notify_one();
    }

    pub async fn signalled(&self) -> Signal {
        loop {
            if let Some(signal) = *self.signal.lock() {
                return signal;
            }
            self.sent.notified().await;
        }
    }

    /// A cancelled turn still has its end to store.
    pub fn may_keep_trying(&self) -> bool {
        *self.signal.lock() <= Some(Signal::Cancel)
    }
}
