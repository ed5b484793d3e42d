//! Which of an agent's models gets the next attempt at one call, and when.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::time::Instant;

use super::Agent;
use crate::model::{Model, ModelError};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// A service that asks for a longer wait is not tried again.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(120);

/// Every model has its attempt before any has a second. The one being tried is in front.
pub struct Route {
    candidates: VecDeque<Candidate>,
    has_alternatives: bool,
}

struct Candidate {
    model: Arc<Model>,
    pauses: ExponentialBackoff,
    /// `None` before its first attempt.
    due_at: Option<Instant>,
}

impl Route {
    pub fn of(agent: &Agent) -> Self {
        let pauses = ExponentialBuilder::new().with_jitter().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE);
        let pauses = pauses.with_max_times(agent.settings.model_max_attempts - 1);
        let candidate = |model| Candidate { model, pauses: pauses.build(), due_at: None };
        Self { candidates: agent.models_in_order().map(candidate).collect(), has_alternatives: agent.models.len() > 1 }
    }

    pub fn model(&self) -> Option<Arc<Model>> {
        self.candidates.front().map(|candidate| candidate.model.clone())
    }

    /// Gives the pause before the next attempt, or `None` if there is to be none.
    pub fn after_failure(&mut self, error: &ModelError) -> Option<Duration> {
        let mut failed = self.candidates.pop_front()?;
        if !error.is_outage() && !error.is_worth_repeating() {
            return None;
        }
        if self.has_alternatives && error.is_outage() {
            failed.model.note_outage(error);
        }
        let asked_for = error.retry_after.unwrap_or_default();
        if let Some(pause) =
            failed.pauses.next().filter(|_| error.is_worth_repeating() && asked_for <= LONGEST_RETRY_AFTER)
        {
            self.candidates.push_back(Candidate { due_at: Some(Instant::now() + pause.max(asked_for)), ..failed });
        }
        self.candidates.make_contiguous().sort_by_key(|candidate| candidate.due_at);
        let next = self.candidates.front()?;
        Some(next.due_at.map_or(Duration::ZERO, |at| at.saturating_duration_since(Instant::now())))
    }
}

impl Agent {
    /// Those that are being skipped come last: they are still better than no answer.
    pub(super) fn models_in_order(&self) -> impl Iterator<Item = Arc<Model>> + use<> {
        let has_alternatives = self.models.len() > 1;
        let (skipped, others): (Vec<_>, Vec<_>) =
            self.models.iter().cloned().partition(|model| has_alternatives && model.is_skipped());
        others.into_iter().chain(skipped)
    }
}
