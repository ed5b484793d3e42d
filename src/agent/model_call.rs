//! One model call: the policies before it, and attempt after attempt until one gives a reply or none can.

use std::sync::Arc;

use tokio::time::sleep;

use super::{
    Halt, Turn, context::Limits, files::FileGuesses, reply::Reply, route::Route, state::RefusedReasoning,
    structured::Correction,
};
use crate::{
    intervention::Subject,
    model::{Fault, ModelError},
    protocol::EventId,
};

/// Each leaves out a tool, or makes its schema plainer.
const MAX_TOOL_CHANGES: usize = 64;
const MAX_REFUSED_PROMPTS: usize = 64;
/// From this size on, a refusal that gives no known reason may well be an overflow.
const LONG_CONVERSATION_BYTES: usize = 8 << 10;

/// How the attempts at one model call have gone.
#[derive(Default)]
struct Attempts {
    correction: Option<Correction>,
    tool_changes: usize,
    files: FileGuesses,
    limits_at_start: Limits,
    has_summarised: bool,
    /// One was refused for no known reason.
    was_refused: bool,
    /// What the session left out before that.
    before_guesses: Option<(Option<RefusedReasoning>, Vec<EventId>)>,
}

impl Turn {
    pub(super) async fn call_model(&mut self) -> Result<Reply, Halt> {
        // After a recovery, the dead process's attempt may still be open.
        self.abandon_attempt("The process that was reading this reply stopped.");
        let Some(system) = Box::pin(self.review_system_prompt()).await else { return Ok(self.refuse()) };
        let mut route = Route::of(&self.agent, &self.services);
        let mut attempts = Attempts { limits_at_start: self.limits, ..Attempts::default() };
        let outcome = loop {
            let model = route.model();
            let error = match self.attempt(model.clone(), &system, &mut attempts.correction).await {
                Ok(reply) => break Ok(reply),
                Err(error) => error,
            };
            let message = self.agent.redact(error.message.clone(), &self.services.secrets);
            self.abandon_attempt(&message);
            if Box::pin(self.summarise_after(&error, &mut attempts)).await || self.change_request(&error, &mut attempts)
            {
                continue;
            }
            self.take_back_guesses(&mut attempts);
            self.take_back_file_guess(&mut std::mem::take(&mut attempts.files));
            let Some(pause) = route.after_failure(&error) else { break Err(Halt::failed(error.code(), message)) };
            if !Arc::ptr_eq(&model, &route.model()) {
                self.limits = attempts.limits_at_start;
            }
            sleep(pause).await;
        };
        if outcome.is_ok() {
            self.keep_file_guess(&attempts.files);
            self.tell_of_missing_files();
        }
        if self.limits != attempts.limits_at_start {
            self.take_back_guesses(&mut attempts);
        }
        self.state.was_refused = attempts.was_refused || self.state.was_refused && self.progress.model_calls > 1;
        outcome
    }

    /// They are kept for the session only if they were all that it took.
    fn take_back_guesses(&mut self, attempts: &mut Attempts) {
        if let Some(before) = attempts.before_guesses.take() {
            (self.state.refused_reasoning, self.state.refused_prompts) = before;
        }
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
            _ if self.guess_refused_files(error, &mut attempts.files) => true,
            Fault::Overflow if self.limits.shrink(&sent) => true,
            // Without that file, the rest may fit whole.
            Fault::Overflow => {
                self.limits = attempts.limits_at_start;
                self.leave_out_largest_file(&mut attempts.files)
            }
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
                attempts
                    .before_guesses
                    .get_or_insert_with(|| (self.state.refused_reasoning, self.state.refused_prompts.clone()));
                may_be_history
                    && (self.leave_out_unanswered()
                        || sent.has_reasoning && self.leave_out_reasoning()
                        || self.limits.shrink(&sent))
            }
            _ => false,
        }
    }

    /// Every other earlier message has been in a request that was taken.
    fn leave_out_unanswered(&mut self) -> bool {
        let mut unanswered: Vec<_> = self.progress.history.unanswered().collect();
        unanswered.drain(..unanswered.len().saturating_sub(MAX_REFUSED_PROMPTS));
        let has_more = unanswered.iter().any(|id| !self.state.refused_prompts.contains(id));
        if has_more {
            self.state.refused_prompts = unanswered;
        }
        has_more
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
        let own = self.agent.prompt.filled(&self.scope.context, self.services.clock.now());
        let callers = self.state.terms.iter().flat_map(|terms| [terms.instructions.clone(), terms.system.clone()]);
        let parts =
            [own].into_iter().chain(callers).chain(self.output_schema.as_ref().map(|schema| schema.instruction()));
        let mut system = parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n");
        let review = self.services.policies.review(Subject::ModelCall(&mut system), &self.scope).await;
        let is_allowed = review.denial().is_none();
        self.emit_interventions(review.interventions);
        is_allowed.then_some(system)
    }
}
