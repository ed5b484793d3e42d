//! One model call: the policies before it, and attempt after attempt until one gives a reply or none can.

use tokio::time::sleep;

use super::{Halt, Turn, reply::Reply, route::Route, state::RefusedReasoning, structured::Correction};
use crate::{
    intervention::Subject,
    model::{Fault, ModelError},
};

/// Each leaves out a tool, or makes its schema plainer.
const MAX_TOOL_CHANGES: usize = 64;
/// From this size on, a refusal that gives no known reason may well be an overflow.
const LONG_CONVERSATION_BYTES: usize = 8 << 10;

/// How the attempts at one model call have gone.
#[derive(Default)]
struct Attempts {
    correction: Option<Correction>,
    tool_changes: usize,
    has_summarised: bool,
    /// One was refused for no known reason.
    was_refused: bool,
}

impl Turn {
    pub(super) async fn call_model(&mut self) -> Result<Reply, Halt> {
        // After a recovery, the dead process's attempt may still be open.
        self.abandon_attempt("The process that was reading this reply stopped.");
        let Some(system) = Box::pin(self.review_system_prompt()).await else { return Ok(self.refuse()) };
        let (mut route, mut attempts) = (Route::of(&self.agent), Attempts::default());
        let outcome = loop {
            let model = route.model().expect("a route goes on only while it has a model");
            let error = match self.attempt(model, &system, &mut attempts.correction).await {
                Ok(reply) => break Ok(reply),
                Err(error) => error,
            };
            let message = self.agent.redact(error.message.clone(), &self.services.secrets);
            self.abandon_attempt(&message);
            if Box::pin(self.summarise_after(&error, &mut attempts)).await || self.change_request(&error, &mut attempts)
            {
                continue;
            }
            let Some(pause) = route.after_failure(&error) else { break Err(Halt::failed(error.code(), message)) };
            sleep(pause).await;
        };
        self.state.was_refused = attempts.was_refused || self.state.was_refused && self.progress.model_calls > 1;
        outcome
    }

    /// A summary loses less than halving does, so it is tried first, once.
    async fn summarise_after(&mut self, error: &ModelError, attempts: &mut Attempts) -> bool {
        let may_help = error.fault == Fault::Overflow && !self.sent.is_mostly_one_result();
        may_help && !std::mem::replace(&mut attempts.has_summarised, true) && self.summarise_now().await
    }

    /// Says whether the next attempt will send something that the model is more likely to take.
    fn change_request(&mut self, error: &ModelError, attempts: &mut Attempts) -> bool {
        let sent = self.sent;
        match error.fault {
            Fault::Overflow => self.limits.shrink(&sent),
            Fault::StaleReasoning if sent.has_reasoning => self.leave_out_reasoning(),
            Fault::InvalidOutput => !std::mem::replace(&mut self.has_corrected, true),
            Fault::Tools => {
                attempts.tool_changes += 1;
                attempts.tool_changes <= MAX_TOOL_CHANGES
            }
            Fault::Refused | Fault::StaleReasoning if !error.is_worth_repeating() => {
                attempts.was_refused = true;
                // Answering without the history is a loss too, so something has to point to it.
                let may_be_history = error.may_be_about_content()
                    || sent.message_bytes >= LONG_CONVERSATION_BYTES
                    || self.state.was_refused;
                may_be_history && (sent.has_reasoning && self.leave_out_reasoning() || self.limits.shrink(&sent))
            }
            _ => false,
        }
    }

    /// For the rest of the session, so that it does not meet the same refusal in every turn.
    fn leave_out_reasoning(&mut self) -> bool {
        let earlier = RefusedReasoning::Earlier { up_to: self.progress.last_message };
        self.state.refused_reasoning =
            Some(if self.sent.has_earlier_reasoning { earlier } else { RefusedReasoning::All });
        true
    }

    /// `None` if a policy denies the call.
    async fn review_system_prompt(&mut self) -> Option<String> {
        let mut system = self.agent.prompt.filled(&self.scope.context, self.services.clock.now());
        if let Some(schema) = &self.output_schema {
            system = format!("{system}\n\n{}", schema.instruction()).trim_start().into();
        }
        let review = self.services.policies.review(Subject::ModelCall(&mut system), &self.scope).await;
        let is_allowed = review.denial().is_none();
        self.emit_interventions(review.interventions);
        is_allowed.then_some(system)
    }
}
