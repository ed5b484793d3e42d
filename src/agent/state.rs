//! What a session remembers between turns, besides its messages. It is stored as JSON.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{ClientTool, InterruptResponse, Response, Terms, files::RefusedFile};
use crate::conversation::{OpenStep, Position, TurnKind};
use crate::protocol::{
    Approver, Block, CallOutcome, Component, Context, EventId, Interrupt, Message, Metadata, Millis, Role, ToolResult,
    ToolUse,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// That of the latest turn.
    pub context: Context,
    /// When the tool calls that count towards the rate limit began.
    pub tool_times: Vec<Millis>,
    /// That of the latest turn, with `AGENTS_DIR`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The request's own, which holds until its answer ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// What the latest turn opened with.
    pub kind: TurnKind,
    /// Where the running turn began. Format 1 has none, and its turns began at the head.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<Position>,
    /// The label of the form that the running turn submits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub form_label: Option<String>,
    /// The turn in which the latest answer began. An answer that pauses takes several turns.
    pub answer_began: EventId,
    /// The calls of that answer whose outcome is unknown. The model may not repeat them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unknown_calls: Vec<ToolUse>,
    /// The caller's own tools, which hold until that answer ends.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub client_tools: Vec<ClientTool>,
    /// They hold until that answer ends, too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terms: Option<Box<Terms>>,
    /// The step that is paused, or that the running turn began with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Step>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused_reasoning: Option<RefusedReasoning>,
    /// Questions that were never answered, and without which the model took a request that it had refused.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused_prompts: Vec<EventId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused_files: Vec<RefusedFile>,
    /// The newest message when a summary last failed while the user waited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary_failed_after: Option<EventId>,
    /// The latest model call met a refusal that gave no known reason.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_refused: bool,
    /// Fields that only a later version knows.
    #[serde(flatten)]
    pub others: Map<String, Value>,
}

/// The reasoning that is no longer sent, since a model has refused it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum RefusedReasoning {
    /// That of any turn but the running one, and of the messages up to this one.
    Earlier {
        up_to: EventId,
    },
    All,
}

/// An assistant message whose calls do not all have results yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub message: Arc<Message>,
    /// In call order.
    pub calls: Vec<StepCall>,
    pub components: Vec<Component>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepCall {
    /// As it was asked for, before any policy changed it.
    pub call: ToolUse,
    pub status: CallStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
    /// The interrupt that was approved, with the input that the approver saw or typed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved: Option<Interrupt>,
    /// The qualified name of the tool that approval was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CallStatus {
    Due,
    Waiting(Interrupt),
    /// With the input that the policies left.
    Started(ToolUse),
    Finished(ToolResult, CallOutcome),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    /// For the call log.
    pub by: String,
    pub rank: Approver,
}

impl State {
    /// See [`Terms`].
    pub fn is_led_by_caller(&self) -> bool {
        self.terms.is_some()
    }

    pub fn has_terms(&self, that: impl Fn(&Terms) -> bool) -> bool {
        self.terms.as_deref().is_some_and(that)
    }

    pub fn interrupts(&self) -> impl Iterator<Item = &Interrupt> {
        self.step.iter().flat_map(Step::interrupts)
    }

    /// The step that an earlier turn paused in.
    pub fn open_step(&self) -> Option<OpenStep> {
        let step = self.step.as_ref().filter(|step| !step.message.is_direct_call())?;
        Some(OpenStep {
            answer: self.answer_began,
            message: step.message.clone(),
            results: step.results().map(|(_, result, _)| result.clone()).collect(),
            components: step.components.clone(),
            interrupts: step.interrupts().cloned().collect(),
        })
    }
}

impl Step {
    pub fn new(message: Arc<Message>) -> Self {
        let due = |call: &ToolUse| StepCall {
            call: call.clone(),
            status: CallStatus::Due,
            approval: None,
            approved: None,
            tool: None,
        };
        Self { calls: message.calls().map(due).collect(), message, components: Vec::new() }
    }

    /// The step of a call that the caller makes itself.
    pub fn direct(name: &str, input: &Value, approval: &Option<Approval>, form: &Option<String>) -> Self {
        let mut call = ToolUse::new(name.into(), ToolUse::new_id(), Value::Null);
        call.set_input(input.clone());
        let mut message = Message::new(Role::Assistant, vec![Block::ToolUse(call)]);
        message.metadata = Some(Metadata { direct: true, form: form.clone(), ..Metadata::default() });
        let mut step = Self::new(Arc::new(message));
        step.calls[0].approval = approval.clone();
        step
    }

    /// An edited input also replaces the model's own, so that the model later sees what really ran.
    pub fn approve(&mut self, responses: &[InterruptResponse], approval: &Approval) {
        let blocks = Arc::make_mut(&mut self.message).content.iter_mut().filter(|block| block.as_call().is_some());
        for (own, block) in self.calls.iter_mut().zip(blocks) {
            let CallStatus::Waiting(interrupt) = &own.status else { continue };
            let given = responses.iter().find(|given| given.interrupt_id == interrupt.id);
            let Some(Response::Approve(input)) = given.map(|given| &given.response) else { continue };
            let mut approved = interrupt.clone();
            if let Some(edited) = input.as_ref().filter(|input| **input != approved.tool_use.input) {
                own.call.set_input(edited.clone());
                approved.tool_use.set_input(edited.clone());
                *block = Block::ToolUse(own.call.clone());
            }
            (own.status, own.approval, own.approved) = (CallStatus::Due, Some(approval.clone()), Some(approved));
        }
    }

    pub fn find(&self, tool_use_id: &str) -> Option<&StepCall> {
        self.calls.iter().find(|own| own.call.tool_use_id == tool_use_id)
    }

    pub fn unfinished_tools(&self) -> Vec<&str> {
        let unfinished = self.calls.iter().filter(|own| !matches!(own.status, CallStatus::Finished(..)));
        unfinished.map(|own| own.call.name.as_str()).collect()
    }

    pub fn interrupts(&self) -> impl Iterator<Item = &Interrupt> {
        self.calls.iter().filter_map(|own| match &own.status {
            CallStatus::Waiting(interrupt) => Some(interrupt),
            _ => None,
        })
    }

    /// In call order.
    pub fn results(&self) -> impl Iterator<Item = (&ToolUse, &ToolResult, CallOutcome)> {
        self.calls.iter().filter_map(|own| match &own.status {
            CallStatus::Finished(result, outcome) => Some((&own.call, result, *outcome)),
            _ => None,
        })
    }
}
