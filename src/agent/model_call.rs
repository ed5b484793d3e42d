//! One model call: the policies before it, and attempt after attempt until one gives a reply or none can.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::time::sleep;

use super::{Halt, Turn, reply::Reply};
use crate::{
    intervention::Subject,
    model::{Fault, ModelError},
};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// A service that asks for a longer wait fails the turn at once.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(120);

/// What the next attempt sends. A failure may make it send less.
pub struct AttemptPlan {
    pub system: String,
    /// Messages from before the current turn.
    pub max_earlier: usize,
    pub sends_reasoning: bool,
    pauses: ExponentialBackoff,
}

impl Turn {
    pub(super) async fn call_model(&mut self) -> Result<Reply, Halt> {
        // After a recovery, the dead process's attempt may still be open.
        self.abandon_attempt("The process that was reading this reply stopped.");
        let Some(system) = Box::pin(self.review_system_prompt()).await else { return Ok(self.refuse()) };
        let mut plan = AttemptPlan::new(system, self.agent.model_settings.model_max_attempts);
        loop {
            let error = match self.attempt(&mut plan).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let message = self.agent.secrets.redact(error.message.clone());
            self.abandon_attempt(&message);
            let pause = plan.adapt_to(&error).ok_or_else(|| Halt::failed(error.code(), message))?;
            sleep(pause).await;
        }
    }

    /// `None` if a policy denies the call.
    async fn review_system_prompt(&mut self) -> Option<String> {
        let mut system = self.agent.model_settings.system_prompt.clone();
        let review = self.agent.policies.review(Subject::ModelCall(&mut system), &self.scope).await;
        let is_allowed = review.denial().is_none();
        self.emit_interventions(review.interventions);
        is_allowed.then_some(system)
    }
}

impl AttemptPlan {
    fn new(system: String, max_attempts: usize) -> Self {
        let pauses = ExponentialBuilder::new().with_jitter().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE);
        let pauses = pauses.with_max_times(max_attempts - 1).build();
        Self { system, max_earlier: usize::MAX, sends_reasoning: true, pauses }
    }

    /// Gives the pause before the next attempt, or `None` if no attempt can do better.
    fn adapt_to(&mut self, error: &ModelError) -> Option<Duration> {
        let asked_for = error.retry_after.unwrap_or_default();
        match error.fault {
            Fault::Overflow if self.max_earlier > 0 => self.max_earlier /= 2,
            Fault::StaleReasoning if self.sends_reasoning => self.sends_reasoning = false,
            Fault::Transient | Fault::Throttled if asked_for <= LONGEST_RETRY_AFTER => {
                return self.pauses.next().map(|pause| pause.max(asked_for));
            }
            _ => return None,
        }
        Some(Duration::ZERO)
    }
}
