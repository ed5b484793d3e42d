//! A turn's first events. They are stored in one write, which also wins the session.

use std::sync::Arc;

use super::{Agent, InterruptResponse, Opening, Screened, Turn, state::Step, tool_run::Finished};
use crate::{
    protocol::{AgentEvent, Block, Event, Message, Role, Scope, StopReason, TurnStart},
    telemetry::traced_text,
};

/// A turn whose first events are in its outbox.
pub struct Opened {
    /// `None` if the turn has already ended, as one with blocked input has.
    turn: Option<Box<Turn>>,
    declined: Vec<Finished>,
    scope: Arc<Scope>,
}

impl Opened {
    /// Call it once the opening is stored. Until then the turn may lose its session, so nothing of it may be logged.
    pub fn accept(self, agent: &Agent) -> Option<Box<Turn>> {
        self.declined.iter().for_each(|call| agent.log_call(call, &self.scope, None));
        self.turn
    }
}

impl Turn {
    pub fn open(mut self: Box<Self>, Screened { opening, interventions }: Screened) -> Opened {
        let scope = self.scope.clone();
        if let Some(opening) = &opening {
            self.prepare_state(opening);
        }
        self.outbox.save(&self.state);
        let session_id = scope.session_id.clone().unwrap_or_default();
        self.outbox.push(&Event::Session(TurnStart { session_id, turn_id: self.id }));
        self.emit(AgentEvent::BeforeInvocation);
        self.emit_interventions(interventions);

        let Some(opening) = opening else {
            self.refuse();
            self.close(Ok(StopReason::GuardrailIntervened));
            return Opened { turn: None, declined: Vec::new(), scope };
        };
        if let Some(message) = self.progress.step.as_ref().map(|step| step.message.clone()) {
            self.emit(AgentEvent::BeforeTools { message });
        }
        let declined = match opening {
            Opening::Message(text) => self.open_with_message(text),
            Opening::Regenerate => self.open_with_regenerate(),
            Opening::Responses(responses, _) => self.open_with_responses(&responses),
            Opening::Call { .. } => Vec::new(),
        };
        Opened { turn: Some(self), declined, scope }
    }

    /// Puts in the state what recovery could not learn from the events.
    fn prepare_state(&mut self, opening: &Opening) {
        let state = &mut self.state;
        match opening {
            Opening::Message(_) => {}
            Opening::Regenerate => state.step = None,
            Opening::Responses(responses, approval) => {
                state.step.iter_mut().for_each(|step| step.approve(responses, approval))
            }
            Opening::Call { name, input, approval } => state.step = Some(Step::direct(name, input, approval)),
        }
        if !matches!(opening, Opening::Responses(..)) {
            state.answer_began = self.id;
            state.unknown_calls.clear();
        }
        self.progress.start_from(state);
    }

    fn open_with_message(&mut self, text: String) -> Vec<Finished> {
        self.span.set_content("gen_ai.input.messages", || traced_text("user", &text));
        let declined = self.decline_waiting(|_| Some("the user refused it by sending a new message.".into()));
        self.finish_step();
        self.add_message(Arc::new(Message::new(Role::User, vec![Block::Text(text)])));
        declined
    }

    fn open_with_regenerate(&mut self) -> Vec<Finished> {
        let taken_back = self.progress.history.messages.iter().rev().take_while(|message| !message.is_prompt());
        let mut tracking_ids: Vec<_> = taken_back.map(|message| message.tracking_id.clone()).collect();
        tracking_ids.reverse();
        self.emit(AgentEvent::MessagesRemoved { tracking_ids });
        Vec::new()
    }

    /// The approved calls are no longer waiting, so those that still are were declined.
    fn open_with_responses(&mut self, responses: &[InterruptResponse]) -> Vec<Finished> {
        self.decline_waiting(|id| responses.iter().find(|response| response.interrupt_id == id)?.reason.clone())
    }

    /// `reason` is given each interrupt's id.
    fn decline_waiting(&mut self, reason: impl Fn(&str) -> Option<String>) -> Vec<Finished> {
        let waiting = self.progress.step.iter().flat_map(Step::interrupts);
        let declined: Vec<_> =
            waiting.map(|open| Finished::declined(open.tool_use.clone(), reason(&open.id))).collect();
        declined.iter().for_each(|call| self.emit_refusal(call.clone()));
        declined
    }
}
