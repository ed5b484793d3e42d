//! What goes on with nobody asking: leases, recovery, expiry, news from other nodes, and shutdown.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{
    Refusal, Sessions,
    live::{Live, Signal},
};
use crate::store::{Notice, StoreError};

const CLAIMS_AT_ONCE: usize = 500;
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
        let (renewals, renewed) = watch::channel(Ok(()));
        tokio::join!(
            self.keep_leases(renewals),
            self.recover(renewed),
            self.expire(),
            self.poll(&gap),
            self.store.listen(&hear)
        );
    }

    /// Refuses new turns, and gives running ones `grace` to end or be handed over. Then it ends every stream.
    pub async fn drain(&self, grace: Duration) {
        self.draining.cancel();
        if self.store.is_persistent() {
            self.agent.handing_over.cancel();
        }
        self.runners.close();
        if timeout(grace, self.runners.wait()).await.is_err() {
            self.lives.all().iter().filter_map(|live| live.runner()).for_each(|runner| runner.send(Signal::Stop));
            timeout(LAST_WRITES_WAIT, self.runners.wait()).await.ok();
        }
        self.lives.close();
    }

    /// For the wait before a turn starts. A drain either cuts it short, or waits for the token.
    pub(super) async fn ahead_of_drain<T>(
        &self,
        wait: impl Future<Output = T>,
    ) -> Result<(T, TaskTrackerToken), Refusal> {
        let token = self.runners.token();
        Ok((self.draining.run_until_cancelled(wait).await.ok_or(Refusal::Draining)?, token))
    }

    async fn keep_leases(&self, renewed: watch::Sender<Result<(), StoreError>>) {
        let interval = (self.lease / 5).clamp(Duration::from_millis(10), Duration::from_secs(1));
        loop {
            let began = Instant::now();
            renewed.send(self.renew().await).ok();
            sleep_until(began + interval).await;
        }
    }

    /// Claims after each renewal, so as not to take this node's own turns, but never holds the next renewal up.
    async fn recover(self: &Arc<Self>, mut renewed: watch::Receiver<Result<(), StoreError>>) {
        let (mut claims_from, mut is_away) = (Instant::now(), false);
        while renewed.changed().await.is_ok() {
            let mut outcome = renewed.borrow_and_update().clone();
            if outcome.is_ok() && !self.is_draining() {
                outcome = self.claim(!is_away && Instant::now() >= claims_from).await;
            }
            let was_away = std::mem::replace(&mut is_away, outcome.is_err());
            match (&outcome, was_away) {
                (Err(error), false) => tracing::warn!(problem = error.message, "The database is away"),
                (Ok(()), true) => tracing::info!("The database is back"),
                _ => {}
            }
            if was_away {
                // The other nodes could not renew their leases either, and are probably alive.
                claims_from = Instant::now() + self.lease;
            }
        }
    }

    async fn renew(&self) -> Result<(), StoreError> {
        let runners: Vec<_> = self.lives.all().iter().filter_map(|live| live.runner()).collect();
        if runners.is_empty() {
            return Ok(());
        }
        let mut leases: Vec<_> = runners.iter().map(|runner| runner.lease).collect();
        leases.sort_by_key(|lease| lease.session);
        let held: HashMap<_, _> = self.store.renew(&leases).await?.into_iter().collect();
        for runner in runners {
            match held.get(&runner.lease) {
                None => runner.send(Signal::Lost),
                Some(true) => runner.send(Signal::Cancel),
                Some(false) => {}
            }
        }
        Ok(())
    }

    /// Claiming none still shows whether the store is there.
    async fn claim(self: &Arc<Self>, is_allowed: bool) -> Result<(), StoreError> {
        let room = if is_allowed { self.slots.available_permits().min(CLAIMS_AT_ONCE) } else { 0 };
        for claim in self.store.claim(room).await? {
            match self.slots.clone().try_acquire_owned() {
                Ok(slot) if !self.is_draining() => self.take_up(claim, slot),
                _ => self.store.release(claim.lease).await?,
            }
        }
        Ok(())
    }

    async fn expire(&self) {
        let mut has_failed = false;
        loop {
            let outcome = self.store.expire().await;
            if let (Err(error), false) = (&outcome, std::mem::replace(&mut has_failed, outcome.is_err())) {
                tracing::warn!(problem = error.message, "Old events and sessions cannot be removed");
            }
            let expired = outcome.unwrap_or_default();
            expired.sessions.iter().filter_map(|&key| self.lives.get(key)).for_each(|live| live.vanish());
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
            let mut watched = self.lives.all();
            watched.retain(|live| live.runner().is_none() && live.has_events());
            self.catch_up(&watched).await.ok();
            self.turn_limit.forget_idle_users();
        }
    }

    /// Asks the store how far these sessions have got.
    pub(super) async fn catch_up(&self, lives: &[Arc<Live>]) -> Result<(), StoreError> {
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
        let live = |session| self.lives.get(session).into_iter();
        match notice {
            Notice::Stored { session, last, ends_turn } => live(session).for_each(|live| live.advance(last, ends_turn)),
            Notice::Cancel { session, turn } => live(session).for_each(|live| live.signal(turn, Signal::Cancel)),
            Notice::Deleted(session) => live(session).for_each(|live| live.vanish()),
            Notice::Gap => gap.notify_one(),
        }
    }
}
