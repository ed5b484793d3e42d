//! How a turn ends, whatever it was doing: every call gets a result, and every attempt an end.

use std::sync::Arc;

use super::{Closed, Halt, Outcome, Turn, state::Step};
use crate::{
    protocol::{AgentEvent, AgentResult, Done, Event, Message, Role, StopReason, TurnError, timestamp, wire_name},
    telemetry::metrics::METRICS,
};

impl Turn {
    pub fn close(mut self, outcome: Outcome) {
        let label = match outcome {
            Ok(stop_reason) => self.succeed(stop_reason),
            Err(Halt::Cancelled | Halt::HandOver) => {
                self.keep_reply_so_far();
                self.cut_step_short("the turn was cancelled");
                self.succeed(StopReason::Cancelled)
            }
            Err(Halt::Failed { code, message }) => {
                self.abandon_attempt(&message);
                self.cut_step_short("the turn failed");
                tracing::warn!(code, problem = message, "A turn failed");
                self.span.fail(code);
                self.outbox.push(&Event::Error(TurnError { message, code: code.into(), turn_id: self.id }));
                "error".into()
            }
        };
        tracing::info!(outcome = label, "A turn ended");
        METRICS.turns.get_or_create(&[("outcome", label)]).inc();

        let Self { mut state, progress, outbox, id, .. } = self;
        let (messages, ids) = (progress.history.messages, progress.history.ids);
        let earlier = ids.partition_point(|&added_by| added_by < id);
        let since_prompt =
            messages.iter().rposition(|message| message.is_prompt()).map(|prompt| messages.len() - prompt);
        state.since_prompt = match since_prompt {
            Some(count) => count,
            None if state.since_prompt == 0 => 0,
            None => state.since_prompt + messages.len() - earlier,
        };
        (state.step, state.unknown_calls) = (progress.step, progress.unknown_calls);
        outbox.save(&state);
        let drawn_by =
            |id| progress.placed_components.iter().filter(move |(at, _)| *at == id).map(|(_, drawn)| drawn.clone());
        let added =
            ids.into_iter().zip(messages).skip(earlier).map(|(id, message)| (id, message, drawn_by(id).collect()));
        outbox.close(Closed {
            added: added.collect(),
            removed_from: progress.removed_from,
            is_paused: state.step.is_some(),
        });
    }

    /// Emits the last events, and gives the outcome's name.
    fn succeed(&mut self, stop_reason: StopReason) -> String {
        let last_reply = self.progress.last_reply.clone();
        let last_message = last_reply.unwrap_or_else(|| Arc::new(Message::new(Role::Assistant, Vec::new())));
        let reply = last_message.text();
        self.emit(AgentEvent::AfterInvocation);
        self.emit(AgentEvent::AgentResult { result: AgentResult::Result { stop_reason, last_message } });

        let progress = &mut self.progress;
        self.span.set_reply(&reply, stop_reason, progress.usage);
        progress.tools_used.sort();
        let paused_step = progress.step.iter().filter(|_| stop_reason == StopReason::Interrupt);
        self.outbox.push(&Event::Done(Done {
            session_id: self.scope.session_id.clone().unwrap_or_default(),
            turn_id: self.id,
            reply,
            stop_reason,
            tool_calls_used: progress.tools_used.drain(..).map(|used| used.name).collect(),
            usage: progress.usage,
            timestamp: timestamp(self.agent.clock.now()),
            interrupts: paused_step.flat_map(Step::interrupts).cloned().collect(),
            components: std::mem::take(&mut progress.components),
        }));
        wire_name(stop_reason)
    }
}
