//! How far a turn has got, as a fold over its events. The running turn and recovery use the same one.

use std::{ops::RangeInclusive, sync::Arc};

use super::{
    History,
    state::{CallStatus, State, Step},
};
use crate::conversation::{Node, Outline};
use crate::protocol::{AgentEvent, CallOutcome, Component, Event, EventId, Message, ModelEvent, ToolUse, Usage};

#[derive(Default)]
pub struct Progress {
    turn: EventId,
    pub history: History,
    /// The end of the path: the parent of the next message.
    pub last_message: EventId,
    pub added: Vec<Node>,
    pub outline: Outline,
    pub step: Option<Step>,
    /// Those that gave a reply.
    pub model_calls: usize,
    /// At the current model call.
    pub attempts: u32,
    pub is_in_attempt: bool,
    pub last_reply: Option<Arc<Message>>,
    pub usage: Usage,
    /// The tools that ran. Sorted, they are in call order.
    pub tools_used: Vec<ToolUsed>,
    pub unknown_calls: Vec<ToolUse>,
    pub components: Vec<Component>,
    /// How many stored events were read and understood.
    replayed: usize,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ToolUsed {
    step: usize,
    position_in_step: usize,
    pub name: String,
}

impl Progress {
    pub fn new(turn: EventId, history: History, state: &State) -> Self {
        let last_message = state.base.unwrap_or_default().message;
        let mut progress = Self { turn, history, last_message, ..Self::default() };
        progress.start_from(state);
        progress
    }

    pub fn start_from(&mut self, state: &State) {
        self.step = state.step.clone();
        self.unknown_calls = state.unknown_calls.clone();
        // Format 1 has them only in the paused step.
        let results = state.step.iter().flat_map(Step::results);
        for (call, ..) in results.filter(|(.., outcome)| *outcome == CallOutcome::Unknown) {
            self.remember_unknown(call.clone());
        }
    }

    pub fn apply(&mut self, id: EventId, event: &AgentEvent) {
        self.outline.note(event, self.step.as_ref().map(|step| &*step.message));
        match event {
            AgentEvent::MessageAdded { message } => self.add_message(id, message),
            AgentEvent::MessagesRemoved { tracking_ids } => self.remove_messages(tracking_ids),
            AgentEvent::BeforeModelCall => (self.attempts, self.is_in_attempt) = (self.attempts + 1, true),
            AgentEvent::ModelStreamUpdate { event: ModelEvent::Metadata { usage, .. } } => {
                self.usage = self.usage.plus(*usage)
            }
            AgentEvent::ModelMessage { message, .. } => self.last_reply = Some(message.clone()),
            AgentEvent::AfterModelCall { error, .. } => {
                self.is_in_attempt = false;
                if error.is_none() {
                    (self.attempts, self.model_calls) = (0, self.model_calls + 1);
                }
            }
            AgentEvent::BeforeTools { message } if self.step.is_none() => self.step = Some(Step::new(message.clone())),
            AgentEvent::BeforeToolCall { tool_use } => self.set_status(tool_use, CallStatus::Started(tool_use.clone())),
            AgentEvent::Interrupt { interrupt } => {
                self.set_status(&interrupt.tool_use, CallStatus::Waiting(interrupt.clone()))
            }
            AgentEvent::AfterToolCall { tool_use, result, outcome, .. } => {
                self.set_status(tool_use, CallStatus::Finished(result.tool_result.clone(), *outcome));
                self.count_call(tool_use, *outcome);
            }
            AgentEvent::Component(component) => {
                self.components.push(component.clone());
                self.step.iter_mut().for_each(|step| step.components.push(component.clone()));
            }
            _ => {}
        }
    }

    /// Applies a stored event, or `None` for one that is damaged.
    pub fn replay(&mut self, id: EventId, event: Option<Event>) {
        match event {
            None => return,
            // A later version's event may say that a call has started.
            Some(Event::Agent(AgentEvent::Unknown)) => self.assume_calls_started(),
            // Then the event that named this call is damaged, though it could be parsed.
            Some(Event::Agent(AgentEvent::BeforeToolCall { tool_use })) if self.position_of(&tool_use).is_none() => {
                return;
            }
            Some(Event::Agent(event)) => self.apply(id, &event),
            Some(_) => {}
        }
        self.replayed += 1;
    }

    /// If not, any of the missing events may have started a call.
    pub fn has_replayed(&mut self, events: RangeInclusive<EventId>) -> bool {
        let is_whole = self.replayed == events.count();
        if !is_whole {
            self.assume_calls_started();
        }
        is_whole
    }

    fn assume_calls_started(&mut self) {
        for own in self.step.iter_mut().flat_map(|step| &mut step.calls) {
            if matches!(own.status, CallStatus::Due) {
                own.status = CallStatus::Started(own.call.clone());
            }
        }
    }

    fn add_message(&mut self, id: EventId, message: &Arc<Message>) {
        self.history.messages.push(message.clone());
        self.history.ids.push(id);
        let step = self.step.take_if(|step| step.message.tracking_id == message.tracking_id);
        let components = step.map(|step| step.components).unwrap_or_default();
        let parent = std::mem::replace(&mut self.last_message, id);
        self.added.push(Node { id, parent, turn: self.turn, message: message.clone(), components });
    }

    /// A turn's history is read from where its branch begins, and so lacks these. A turn of format 1 has them still.
    fn remove_messages(&mut self, tracking_ids: &[String]) {
        let History { messages, ids, .. } = &mut self.history;
        if let Some(kept) = messages.iter().position(|message| Some(&message.tracking_id) == tracking_ids.first()) {
            messages.truncate(kept);
            ids.truncate(kept);
            self.last_message = ids.last().copied().unwrap_or_default();
        }
    }

    fn position_of(&self, call: &ToolUse) -> Option<usize> {
        self.step.as_ref()?.calls.iter().position(|own| own.call.tool_use_id == call.tool_use_id)
    }

    fn set_status(&mut self, call: &ToolUse, status: CallStatus) {
        if let Some((position, step)) = self.position_of(call).zip(self.step.as_mut()) {
            step.calls[position].status = status;
        }
    }

    /// `ran` has the input that the policies left.
    fn count_call(&mut self, ran: &ToolUse, outcome: CallOutcome) {
        let Some((position_in_step, step)) = self.position_of(ran).zip(self.step.as_ref()) else { return };
        if outcome == CallOutcome::Unknown {
            self.remember_unknown(step.calls[position_in_step].call.clone());
            self.remember_unknown(ran.clone());
        }
        if outcome != CallOutcome::Refused {
            self.tools_used.push(ToolUsed { step: self.model_calls, position_in_step, name: ran.name.clone() });
        }
    }

    fn remember_unknown(&mut self, call: ToolUse) {
        if !self.repeats_unknown_call(&call) {
            self.unknown_calls.push(call);
        }
    }

    pub fn repeats_unknown_call(&self, call: &ToolUse) -> bool {
        self.unknown_calls.iter().any(|earlier| earlier.name == call.name && earlier.input == call.input)
    }
}
