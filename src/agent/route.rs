//! Which of an agent's models gets the next attempt at one call, and when.

use std::{sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::time::Instant;

use super::{Agent, Services};
use crate::{
    model::{Fault, Model, ModelError},
    protocol::Scope,
};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// A service that asks for a longer wait is not tried again.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(120);

/// Every model has its attempt before any has a second.
pub struct Route {
    /// The one being tried is first. One is always left.
    candidates: Vec<Candidate>,
    has_alternatives: bool,
}

struct Candidate {
    model: Arc<Model>,
    is_fallback: bool,
    pauses: ExponentialBackoff,
    /// `None` before its first attempt.
    due_at: Option<Instant>,
}

impl Route {
    /// Models that are being skipped come last: they are still better than no answer.
    pub fn of(agent: &Agent, services: &Services) -> Self {
        let pauses = ExponentialBuilder::new().with_jitter().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE);
        let pauses = pauses.with_max_times(agent.settings.model_max_attempts - 1);
        let candidate = |(at, model)| Candidate { model, is_fallback: at > 0, pauses: pauses.build(), due_at: None };
        let mut candidates: Vec<_> = agent.models.iter().cloned().enumerate().map(candidate).collect();
        let has_alternatives = candidates.len() > 1;
        candidates.sort_by_cached_key(|candidate| candidate.model.is_skipped());
        for model in agent.models.iter().filter(|model| has_alternatives && model.claim_trial()) {
            let (mut meter, model) = (services.meter(agent, model, &Scope::default()), model.clone());
            tokio::spawn(async move { model.try_again(meter.usage()).await });
        }
        Self { candidates, has_alternatives }
    }

    pub fn model(&self) -> Arc<Model> {
        self.candidates[0].model.clone()
    }

    /// Gives the pause before the next attempt, or `None` if there is to be none.
    pub fn after_failure(&mut self, error: &ModelError) -> Option<Duration> {
        let (has_others, failed) = (self.candidates.len() > 1, &mut self.candidates[0]);
        if self.has_alternatives && error.is_outage() {
            failed.model.note_outage(error);
        }
        let asked_for = error.retry_after.unwrap_or_default();
        // What a fallback refuses, the agent's own model may take.
        let is_only_this_models =
            error.is_outage() || failed.is_fallback && matches!(error.fault, Fault::Refused | Fault::Overflow);
        match failed.pauses.next().filter(|_| error.is_worth_repeating() && asked_for <= LONGEST_RETRY_AFTER) {
            Some(pause) => failed.due_at = Some(Instant::now() + pause.max(asked_for)),
            None if has_others && is_only_this_models => drop(self.candidates.remove(0)),
            None => return None,
        }
        self.candidates.sort_by_key(|candidate| candidate.due_at);
        Some(self.candidates[0].due_at.map_or(Duration::ZERO, |at| at.saturating_duration_since(Instant::now())))
    }
}
