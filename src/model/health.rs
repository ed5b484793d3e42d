//! A model that is down is skipped. Whether it is back is asked in the background, so that no user waits to find out.

use std::{sync::Arc, time::Duration};

use futures_util::TryStreamExt;
use tokio::time::{Instant, timeout};

use super::{Model, ModelError};

const FIRST_REST: Duration = Duration::from_secs(2);
const LONGEST_REST: Duration = Duration::from_secs(60);
const TRIAL_WAIT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Health {
    /// While the model is skipped: when to try it.
    next_trial: Option<Instant>,
    /// It doubles with each failure, until a real call succeeds.
    rest: Duration,
}

impl Health {
    fn rest_longer(&mut self, at_least: Duration) {
        self.rest = (self.rest * 2).max(at_least).clamp(FIRST_REST, LONGEST_REST);
        self.next_trial = Some(Instant::now() + self.rest);
    }
}

impl Model {
    pub fn note_outage(&self, error: &ModelError) {
        let mut health = self.health.lock();
        if health.next_trial.is_none() {
            tracing::warn!(code = error.code(), "{} is skipped until it answers again", self.identity);
            health.rest_longer(error.retry_after.unwrap_or_default());
        }
    }

    pub fn note_answer(&self) {
        *self.health.lock() = Health::default();
    }

    /// Also starts a trial, if one is due.
    pub fn is_skipped(self: &Arc<Self>) -> bool {
        let mut health = self.health.lock();
        if health.next_trial.is_some_and(|at| at <= Instant::now()) {
            health.next_trial = Some(Instant::now() + TRIAL_WAIT);
            tokio::spawn(self.clone().try_again());
        }
        health.next_trial.is_some()
    }

    async fn try_again(self: Arc<Self>) {
        let answer = async { self.send_trial(&[]).await?.try_for_each(async |_| Ok(())).await };
        let outcome = timeout(TRIAL_WAIT, answer).await.unwrap_or_else(|_| Err(ModelError::silent()));
        let mut health = self.health.lock();
        match outcome {
            Err(error) if error.is_outage() && health.next_trial.is_some() => {
                health.rest_longer(error.retry_after.unwrap_or_default());
            }
            _ => {
                tracing::info!("{} is no longer skipped", self.identity);
                health.next_trial = None;
            }
        }
    }
}
