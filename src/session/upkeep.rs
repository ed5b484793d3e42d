//! What goes on with nobody asking: leases, expiry, news from other nodes, and shutdown.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{Refusal, Sessions, control::Signal, live::LiveSession};
use crate::store::{Notice, StoreError};

const EXPIRY_INTERVAL: Duration = Duration::from_secs(1);
/// Notices can be lost, so readers' sessions are also looked up this often.
const POLL_INTERVAL: Duration = Duration::from_secs(3);
/// After the grace, for turns to store that they stop.
const LAST_WRITES_WAIT: Duration = Duration::from_secs(3);

impl Sessions {
    /// Never returns.
    pub async fn keep_up(self: Arc<Self>) {
        let gap = Notify::new();
        let hear = |notice| self.hear(notice, &gap);
        tokio::join!(self.keep_leases(), self.watch_leases(), self.expire(), self.poll(&gap), self.store.listen(&hear));
    }

    /// Refuses new turns, and gives running ones `grace` to end or be handed over. Then it ends every stream.
    pub async fn drain(&self, grace: Duration) {
        self.draining.cancel();
        if self.store.is_persistent() {
            self.services.handing_over.cancel();
        }
        self.runners.close();
        if timeout(grace, self.runners.wait()).await.is_err() {
            self.live.all().iter().filter_map(|live| live.runner()).for_each(|runner| runner.send(Signal::Stop));
            timeout(LAST_WRITES_WAIT, self.runners.wait()).await.ok();
        }
        self.live.close();
    }

    /// For the wait before a turn starts. A drain either cuts it short, or waits for the token.
    pub(super) async fn ahead_of_drain<T>(
        &self,
        wait: impl Future<Output = T>,
    ) -> Result<(T, TaskTrackerToken), Refusal> {
        let token = self.runners.token();
        Ok((self.draining.run_until_cancelled(wait).await.ok_or(Refusal::Draining)?, token))
    }

    async fn expire(&self) {
        let mut has_failed = false;
        loop {
            let outcome = self.store.expire().await;
            if let (Err(error), false) = (&outcome, std::mem::replace(&mut has_failed, outcome.is_err())) {
                tracing::warn!(problem = error.message, "Old events and sessions cannot be removed");
            }
            let expired = outcome.unwrap_or_default();
            expired.sessions.iter().filter_map(|&key| self.live.get(key)).for_each(|live| live.vanish());
            if expired.has_more {
                tokio::task::yield_now().await;
            } else {
                sleep(EXPIRY_INTERVAL).await;
            }
        }
    }

    async fn poll(&self, gap: &Notify) {
        loop {
            timeout(POLL_INTERVAL, gap.notified()).await.ok();
            let mut watched = self.live.all();
            watched.retain(|live| live.runner().is_none() && live.has_events());
            self.catch_up(&watched).await.ok();
            self.turn_limit.forget_idle_users();
            self.services.tool_limit.forget_idle_users(self.services.clock.now());
        }
    }

    /// Asks the store how far these sessions have got.
    pub(super) async fn catch_up(&self, lives: &[Arc<LiveSession>]) -> Result<(), StoreError> {
        if lives.is_empty() {
            return Ok(());
        }
        let keys: Vec<_> = lives.iter().map(|live| live.key).collect();
        let positions: HashMap<_, _> = self.store.positions(&keys).await?.into_iter().collect();
        for live in lives {
            match positions.get(&live.key) {
                Some(&last) => live.advance(last, false),
                None => live.vanish(),
            }
        }
        Ok(())
    }

    fn hear(&self, notice: Notice, gap: &Notify) {
        let live = |session| self.live.get(session).into_iter();
        match notice {
            Notice::Stored { session, last, ends_turn } => live(session).for_each(|live| live.advance(last, ends_turn)),
            Notice::Cancel { session, turn } => live(session).for_each(|live| live.signal(turn, Signal::Cancel)),
            Notice::Deleted(session) => live(session).for_each(|live| live.vanish()),
            Notice::Gap => gap.notify_one(),
        }
    }
}
