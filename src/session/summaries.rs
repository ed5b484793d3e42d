//! Writes summaries in the background. None needs a lease: whoever writes one, it is true of its path.

use std::sync::Arc;

use dashmap::DashMap;
use tokio::sync::Semaphore;
use tracing::Instrument;

use super::{Sessions, history::Enough};
use crate::{agent::SummaryDue, protocol::Error, store::Key};

/// On one node. A session that finds no room has its summary after a later turn.
const MAX_AT_ONCE: usize = 64;
/// Of a longer backlog, the oldest part is left to `recall`.
const BACKLOG_MAX_BYTES: usize = 4 << 20;
const MAX_REMEMBERED_FAILURES: usize = 10_000;

pub struct Summaries {
    /// The sessions whose summary is being written, or has failed.
    attempts: DashMap<Key, Attempt>,
    room: Arc<Semaphore>,
}

#[derive(Default)]
struct Attempt {
    is_running: bool,
    failures: u32,
    turns_to_skip: u32,
}

impl Default for Summaries {
    fn default() -> Self {
        Self { attempts: DashMap::new(), room: Arc::new(Semaphore::new(MAX_AT_ONCE)) }
    }
}

impl Summaries {
    fn begin(&self, session: Key) -> bool {
        let mut attempt = self.attempts.entry(session).or_default();
        if attempt.turns_to_skip > 0 {
            attempt.turns_to_skip -= 1;
            return false;
        }
        !std::mem::replace(&mut attempt.is_running, true)
    }

    /// A summary that keeps failing may cost tokens each time, so it is tried after 1, 1, 2, 4 and up to 32 turns.
    fn end(&self, session: Key, has_failed: bool) {
        let Some((_, Attempt { failures, .. })) = self.attempts.remove(&session) else { return };
        if self.attempts.len() >= MAX_REMEMBERED_FAILURES {
            self.attempts.retain(|_, attempt| attempt.is_running);
        }
        if has_failed {
            let turns_to_skip = (1 << failures.saturating_sub(1).min(5)) - 1;
            self.attempts.insert(session, Attempt { is_running: false, failures: failures + 1, turns_to_skip });
        }
    }
}

impl Sessions {
    pub(super) fn summarise_later(self: &Arc<Self>, session_id: String, key: Key, due: SummaryDue) {
        let Ok(room) = self.summaries.room.clone().try_acquire_owned() else { return };
        if !self.summaries.begin(key) {
            return;
        }
        let sessions = self.clone();
        let task = async move {
            let outcome = sessions.draining.run_until_cancelled(sessions.summarise(&session_id, key, &due)).await;
            let failure =
                outcome.and_then(Result::err).inspect(|error| sessions.services.log_failed_summary(&due, error));
            sessions.summaries.end(key, failure.is_some());
            drop(room);
        };
        tokio::spawn(task.in_current_span());
    }

    /// It reads the path anew, since another turn or node may have summarised it meanwhile.
    async fn summarise(&self, session_id: &str, key: Key, due: &SummaryDue) -> Result<(), Error> {
        let Some(session) = self.store.find(session_id).await?.filter(|found| found.overview.key == key) else {
            return Ok(());
        };
        let history =
            self.read_history(&session, due.last_message, Enough::SummaryOr(BACKLOG_MAX_BYTES), false).await?;
        self.services.summarise(&history, due).await
    }
}
