//! Times, and the one clock that all nodes share.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

/// Milliseconds since the Unix epoch.
pub type Millis = i64;

pub const DAY: Millis = 24 * 60 * 60 * 1000;

/// By this machine's clock. A time that another node may compare comes from [`Clock`].
pub fn now() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}

/// `2026-01-01T10:00:00.000Z`
pub fn timestamp(at: Millis) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(at).unwrap_or_default())
}

/// The database's time. Machines' clocks differ, so every time that is stored or signed is taken from here.
#[derive(Debug, Default)]
pub struct Clock {
    ahead_by: AtomicI64,
}

impl Clock {
    pub fn now(&self) -> Millis {
        now() + self.ahead_by.load(Relaxed)
    }

    /// Takes the database's answer to a question that was sent at `asked_at`, by this clock. Any time between then and
    /// now agrees with it, so a slow answer moves nothing.
    pub fn adjust(&self, asked_at: Millis, answer: Millis) {
        self.ahead_by.fetch_add(answer - answer.min(self.now()).max(asked_at), Relaxed);
    }
}
