//! A model that is down is skipped. Whether it is back is asked in the background, so that no user waits to find out.

use std::time::Duration;

use futures_util::TryStreamExt;
use tokio::time::{Instant, timeout};

use super::{Chunk, Model, ModelError};
use crate::protocol::Usage;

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

    pub fn is_skipped(&self) -> bool {
        self.health.lock().next_trial.is_some()
    }

    /// Says to one caller that it is time for [`Self::try_again`].
    pub fn claim_trial(&self) -> bool {
        let mut health = self.health.lock();
        let is_due = health.next_trial.is_some_and(|at| at <= Instant::now());
        if is_due {
            health.next_trial = Some(Instant::now() + TRIAL_WAIT);
        }
        is_due
    }

    pub async fn try_again(&self, usage: &mut Usage) {
        let answer = async {
            let mut chunks = self.send_trial(&[]).await?;
            while let Some(chunk) = chunks.try_next().await? {
                if let Chunk::Usage(reported) = chunk {
                    *usage = reported;
                }
            }
            Ok(())
        };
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
