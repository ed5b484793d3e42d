//! How a turn begins. Input is screened before anything is stored, so blocked input leaves no trace.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Agent, Turn,
    state::{Approval, CallStatus, Step},
    tool_run::Finished,
};
use crate::{
    intervention::{Ruling, Subject, Verdict},
    protocol::{
        AgentEvent, Block, Event, Intervened, Message, Metadata, Role, Scope, Stage, StopReason, ToolUse, TurnStart,
        is_blank, texts,
    },
};

/// How the result of a call that a person refused begins.
pub const NOT_APPROVED: &str = "This call was not approved";

#[derive(Clone, Debug)]
pub enum Opening {
    Message(String),
    Regenerate,
    /// One answer for each open interrupt.
    Answers(Vec<Answer>, Approval),
    /// A tool call that the caller makes, with no model call.
    Call {
        name: String,
        input: Value,
        approval: Option<Approval>,
    },
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub interrupt_id: String,
    pub approve: bool,
    pub input: Option<Value>,
    pub reason: Option<String>,
}

#[derive(Clone)]
pub struct Screened {
    /// `None` if it was blocked.
    pub opening: Option<Opening>,
    notes: Vec<Intervened>,
}

/// A turn whose first events are in its outbox.
pub struct Opened {
    /// If its input was blocked, the reason to close with at once.
    pub verdict: Option<StopReason>,
    refused: Vec<Finished>,
    scope: Arc<Scope>,
}

impl Opened {
    /// Records the calls that the opening refused. Only for an opening that was stored.
    pub fn record(self, agent: &Agent) {
        self.refused.iter().for_each(|refused| agent.record(refused, &self.scope, None));
    }
}

impl Agent {
    pub async fn screen(&self, mut opening: Opening, scope: &Scope) -> Screened {
        let mut notes = Vec::new();
        let mut is_allowed = true;
        let mut record = |Verdict { notes: more, ruling }| {
            notes.extend(more);
            is_allowed &= matches!(ruling, Ruling::Proceed);
        };
        match &mut opening {
            Opening::Regenerate => {}
            Opening::Message(text) => record(self.policies.judge(Subject::Input(text), scope).await),
            Opening::Call { input, .. } => record(self.screen_arguments(input)),
            Opening::Answers(answers, _) => {
                for Answer { input, reason, .. } in answers {
                    input.iter().for_each(|input| record(self.screen_arguments(input)));
                    if let Some(reason) = reason {
                        record(self.policies.judge(Subject::Input(reason), scope).await);
                    }
                }
            }
        }
        let was_emptied = matches!(&opening, Opening::Message(text) if is_blank(text));
        Screened { opening: (is_allowed && !was_emptied).then_some(opening), notes }
    }

    /// Arguments that a person typed are input too. The other policies see them as part of the call.
    fn screen_arguments(&self, input: &Value) -> Verdict {
        texts(input)
            .iter()
            .find_map(|text| self.policies.moderate(Stage::Input, text))
            .map(Verdict::denial)
            .unwrap_or_default()
    }
}

impl Turn {
    pub fn open(&mut self, Screened { opening, notes }: Screened) -> Opened {
        match &opening {
            Some(Opening::Regenerate) => self.state.step = None,
            Some(Opening::Answers(answers, approval)) => {
                self.state.step.iter_mut().for_each(|step| step.approve(answers, approval))
            }
            Some(Opening::Call { name, input, approval }) => {
                self.state.step = Some(Step::direct(name, input, approval))
            }
            Some(Opening::Message(_)) | None => {}
        }
        if !matches!(opening, None | Some(Opening::Answers(..))) {
            self.state.answer_began = self.id;
        }
        self.progress.step = self.state.step.clone();
        self.outbox.save(&self.state);
        let session_id = self.scope.session_id.clone().unwrap_or_default();
        self.outbox.push(&Event::Session(TurnStart { session_id, turn_id: self.id }));
        self.emit(AgentEvent::BeforeInvocation);
        self.note(notes);

        let mut opened = Opened { verdict: None, refused: Vec::new(), scope: self.scope.clone() };
        let Some(opening) = opening else {
            self.refuse();
            return Opened { verdict: Some(StopReason::GuardrailIntervened), ..opened };
        };
        if let Some(message) = self.progress.step.as_ref().map(|step| step.message.clone()) {
            self.emit(AgentEvent::BeforeTools { message });
        }
        match opening {
            Opening::Message(text) => {
                self.span.set_content("gen_ai.input.messages", || super::model_call::traced_text("user", &text));
                opened.refused =
                    self.refuse_waiting(|_| format!("{NOT_APPROVED}: the user refused it by sending a new message."));
                self.finish_step();
                self.add(Arc::new(Message::new(Role::User, vec![Block::Text(text)])));
            }
            Opening::Regenerate => {
                let taken_back = self.progress.history.messages.iter().rev().take_while(|message| !message.is_prompt());
                let mut tracking_ids: Vec<_> = taken_back.map(|message| message.tracking_id.clone()).collect();
                tracking_ids.reverse();
                self.emit(AgentEvent::MessagesRemoved { tracking_ids });
            }
            Opening::Answers(answers, _) => {
                opened.refused = self.refuse_waiting(|id| {
                    let reason = answers
                        .iter()
                        .find(|answer| answer.interrupt_id == id)
                        .and_then(|answer| answer.reason.as_ref());
                    reason.map_or(format!("{NOT_APPROVED}."), |reason| format!("{NOT_APPROVED}: {reason}"))
                })
            }
            Opening::Call { .. } => {}
        }
        opened
    }

    /// `why` is given the interrupt's id.
    fn refuse_waiting(&mut self, why: impl Fn(&str) -> String) -> Vec<Finished> {
        let waiting = self.progress.step.iter().flat_map(Step::interrupts);
        let refused: Vec<_> = waiting.map(|open| Finished::refused(open.tool_use.clone(), why(&open.id))).collect();
        refused.iter().for_each(|refused| self.announce_refusal(refused.clone()));
        refused
    }

    /// Waits until the opening is stored. Until then the turn may lose its session, so nothing may leave it. Waiting
    /// as late as possible puts `beforeModelCallEvent` in the same write, which spares the first token a commit.
    pub(super) async fn accepted(&self) {
        self.outbox.flush_through(self.id).await;
    }
}

impl Step {
    fn direct(name: &str, input: &Value, approval: &Option<Approval>) -> Self {
        let mut message = Message::new(
            Role::Assistant,
            vec![Block::ToolUse(ToolUse::new(name.into(), ToolUse::new_id(), input.clone()))],
        );
        message.metadata = Some(Metadata { direct: true, ..Metadata::default() });
        let mut step = Self::new(Arc::new(message));
        step.calls[0].approval = approval.clone();
        step
    }

    /// An edited input also replaces the model's own, so that the model later sees what really ran.
    fn approve(&mut self, answers: &[Answer], approval: &Approval) {
        let blocks = Arc::make_mut(&mut self.message).content.iter_mut();
        for (slot, block) in self.calls.iter_mut().zip(blocks.filter(|block| matches!(block, Block::ToolUse(_)))) {
            let CallStatus::Waiting(interrupt) = &slot.status else { continue };
            let Some(answer) = answers.iter().find(|answer| answer.interrupt_id == interrupt.id && answer.approve)
            else {
                continue;
            };
            if let Some(input) = &answer.input {
                slot.call.input = input.clone();
                *block = Block::ToolUse(slot.call.clone());
            }
            (slot.status, slot.approval) = (CallStatus::Due, Some(approval.clone()));
        }
    }
}
