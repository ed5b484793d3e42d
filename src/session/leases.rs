//! Keeping this node's leases, and taking over the turns of nodes that have not kept theirs.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, sleep_until};

use super::{Sessions, control::Signal};
use crate::{
    protocol::Millis,
    store::{RELEASED, StoreError},
};

/// Bounds one claim after a busy node has died. The next round takes the rest.
const CLAIMS_AT_ONCE: usize = 500;

/// A lease that ran out while the database stalled says nothing about its holder. So no lease is judged until this
/// node has seen the database answer promptly for a whole lease, in which a healthy holder renews.
struct DatabaseWatch {
    prompt_since: Instant,
    last_answer: Instant,
    is_away: bool,
}

impl Sessions {
    fn renewal_interval(&self) -> Duration {
        (self.lease / 5).clamp(Duration::from_millis(10), Duration::from_secs(1))
    }

    /// Never returns.
    pub(super) async fn keep_leases(&self) {
        loop {
            let began = Instant::now();
            if let Err(error) = self.renew().await {
                tracing::debug!(problem = error.message, "Leases cannot be renewed");
            }
            sleep_until(began + self.renewal_interval()).await;
        }
    }

    async fn renew(&self) -> Result<(), StoreError> {
        let runners: Vec<_> = self.live.all().iter().filter_map(|live| live.runner()).collect();
        if runners.is_empty() {
            return Ok(());
        }
        let mut leases: Vec<_> = runners.iter().map(|runner| runner.lease).collect();
        leases.sort_by_key(|lease| lease.session);
        let is_cancelled: HashMap<_, _> = self.store.renew(&leases).await?.into_iter().collect();
        for runner in runners {
            match is_cancelled.get(&runner.lease) {
                None => runner.send(Signal::Lost),
                Some(true) => runner.send(Signal::Cancel),
                Some(false) => {}
            }
        }
        Ok(())
    }

    /// Never returns.
    pub(super) async fn watch_leases(self: &Arc<Self>) {
        let longest_gap = self.renewal_interval() + self.lease / 2;
        let mut watch = DatabaseWatch { prompt_since: Instant::now(), last_answer: Instant::now(), is_away: false };
        loop {
            let looked = self.look_for_lapsed().await;
            watch.observe(looked.as_ref().err(), longest_gap);
            if let (Ok(Some(seen_at)), false) = (looked, self.is_draining()) {
                // A fixed time, so that a claim that is itself delayed takes nothing that ran out meanwhile.
                let lapsed_by = if watch.prompt_since.elapsed() >= self.lease { seen_at } else { RELEASED };
                watch.observe(self.claim(lapsed_by).await.err().as_ref(), longest_gap);
            }
            sleep(self.renewal_interval()).await;
        }
    }

    /// The database's time, if a lease has run out by then.
    async fn look_for_lapsed(&self) -> Result<Option<Millis>, StoreError> {
        let seen_at = self.store.find_lapsed_lease().await?;
        if seen_at.is_some() {
            // A lock or a slow disk stalls renewals, and lets reads through.
            self.store.try_write().await?;
        }
        Ok(seen_at)
    }

    async fn claim(self: &Arc<Self>, lapsed_by: Millis) -> Result<(), StoreError> {
        for claim in self.store.claim(lapsed_by, self.slots.free().min(CLAIMS_AT_ONCE)).await? {
            match self.slots.take(None) {
                Ok(slot) if !self.is_draining() => self.take_over(claim, slot),
                _ => self.store.release(claim.lease).await?,
            }
        }
        Ok(())
    }
}

impl DatabaseWatch {
    fn observe(&mut self, error: Option<&StoreError>, longest_gap: Duration) {
        match (error, self.is_away) {
            (Some(error), false) => tracing::warn!(problem = error.message, "The database is away"),
            (None, true) => tracing::info!("The database is back"),
            _ => {}
        }
        if error.is_some() || self.is_away || self.last_answer.elapsed() > longest_gap {
            self.prompt_since = Instant::now();
        }
        (self.last_answer, self.is_away) = (Instant::now(), error.is_some());
    }
}
