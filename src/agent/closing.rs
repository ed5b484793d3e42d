//! How a turn ends, whatever it was doing: every call gets a result, every attempt an end, and the turn its record.

use std::sync::Arc;

use serde_json::Value;

use super::{Closed, Halt, Outcome, Turn, state::Step};
use crate::{
    conversation::{Ending, Failure, TurnRecord},
    protocol::{
        Action, AgentEvent, AgentResult, Block, CallOutcome, Done, Event, Intervened, Message, Role, StopReason,
        Submission, TurnError, timestamp, wire_name,
    },
    telemetry::metrics::METRICS,
};

impl Turn {
    pub fn close(mut self, outcome: Outcome) {
        let output = outcome.as_ref().ok().and_then(|stop_reason| self.output(*stop_reason));
        let ending = match outcome {
            Ok(stop_reason) => self.end_in_done(stop_reason, output.clone()),
            Err(Halt::Cancelled | Halt::HandOver) => {
                self.keep_reply_so_far();
                self.cut_step_short("the turn was cancelled");
                self.end_in_done(StopReason::Cancelled, None)
            }
            Err(Halt::Failed { code, message }) => {
                self.abandon_attempt(&message);
                self.cut_step_short("the turn failed");
                self.end_in_error(code, message)
            }
        };
        let outcome = if let Ending::Stopped(stop_reason) = &ending { wire_name(stop_reason) } else { "error".into() };
        tracing::info!(outcome, "A turn ended");
        METRICS.turns.get_or_create(&[("outcome", outcome)]).inc();
        self.hand_in(ending, output);
    }

    /// The last reply as JSON, if the turn ends with an answer that had to fit a schema.
    fn output(&self, stop_reason: StopReason) -> Option<Value> {
        let is_answer = matches!(stop_reason, StopReason::EndTurn | StopReason::StopSequence | StopReason::MaxTokens);
        let (schema, reply) =
            self.output_schema.as_ref().zip(self.progress.last_reply.as_ref()).filter(|_| is_answer)?;
        schema.read(&reply.text()).ok()
    }

    fn end_in_done(&mut self, stop_reason: StopReason, output: Option<Value>) -> Ending {
        let last_reply = self.progress.last_reply.clone();
        let last_message = last_reply.unwrap_or_else(|| Arc::new(Message::new(Role::Assistant, Vec::new())));
        let reply = last_message.text();
        self.emit(AgentEvent::AfterInvocation);
        self.emit(AgentEvent::AgentResult { result: AgentResult::Result { stop_reason, last_message } });

        let progress = &mut self.progress;
        self.span.set_reply(&reply, stop_reason, progress.usage);
        progress.tools_used.sort();
        let paused_step = progress.step.iter().filter(|_| stop_reason == StopReason::Interrupt);
        let on_files = progress.outline.interventions().filter(|told| told.name == Intervened::FILES);
        self.outbox.push(&Event::Done(Done {
            session_id: self.scope.session_id.clone().unwrap_or_default(),
            turn_id: self.id,
            reply,
            output,
            stop_reason,
            tool_calls_used: progress.tools_used.drain(..).map(|used| used.name).collect(),
            usage: progress.usage,
            timestamp: timestamp(self.services.clock.now()),
            interrupts: paused_step.flat_map(Step::interrupts).cloned().collect(),
            components: std::mem::take(&mut progress.components),
            notices: on_files.map(|told| told.reason.clone()).collect(),
        }));
        Ending::Stopped(stop_reason)
    }

    fn end_in_error(&mut self, code: &'static str, message: String) -> Ending {
        tracing::warn!(code, problem = message, "A turn failed");
        self.span.fail(code);
        self.outbox.push(&Event::Error(TurnError { message: message.clone(), code: code.into(), turn_id: self.id }));
        Ending::Failed(Failure { code: code.into(), message })
    }

    /// Leaves in the outbox all that is to be stored with the last events.
    fn hand_in(mut self, ending: Ending, output: Option<Value>) {
        let submission = self.state.form_label.take().zip(self.submission());
        let summary_due = self.summary_due();
        let Self { mut state, progress, outbox, id, continues, .. } = self;
        let may_be_retried = !matches!(ending, Ending::Stopped(reason) if reason != StopReason::Cancelled);
        let record = TurnRecord {
            agent: state.agent.clone(),
            output,
            output_schema: state.output_schema.clone().filter(|_| may_be_retried),
            id,
            kind: state.kind,
            continues,
            base: state.base.take().unwrap_or_default(),
            last_message: progress.last_message,
            ending,
            usage: progress.usage,
            outline: progress.outline,
            unknown_calls: progress.unknown_calls.clone(),
            history_digest: state.terms.as_ref().and_then(|terms| terms.history_digest.clone()),
        };
        (state.step, state.unknown_calls) = (progress.step, progress.unknown_calls);
        outbox.save(&state);
        outbox.close(Closed {
            added: progress.added,
            record,
            submission,
            summary_due,
            is_paused: state.step.is_some(),
        });
    }

    /// The turn's direct call, if it may have taken effect. After one that was refused or failed, a form stays open.
    fn submission(&self) -> Option<Submission> {
        let [asked, results] = &self.progress.added[..] else { return None };
        let result = results.message.content.iter().find_map(Block::as_result)?.clone();
        let outcome = self.progress.outline.calls().next()?.outcome;
        let was_withheld =
            self.progress.outline.interventions().any(|intervention| intervention.action == Action::Deny);
        let has_taken_effect = outcome == CallOutcome::Ran && (!result.is_error() || was_withheld);
        let input = asked.message.calls().next()?.input.clone();
        (has_taken_effect || outcome == CallOutcome::Unknown).then_some(Submission { input, outcome, result })
    }
}
