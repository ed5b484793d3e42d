//! What a session remembers between turns, besides its messages. It is stored as JSON.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::protocol::{
    Approver, CallOutcome, Component, Context, EventId, Interrupt, Message, Millis, ToolResult, ToolUse,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// That of the latest turn.
    pub context: Context,
    /// When the tool calls that count towards the rate limit began.
    pub tool_times: Vec<Millis>,
    /// The number of messages from the user's last one on.
    pub since_prompt: usize,
    /// The latest turn that did not merely continue after an approval.
    pub answer_began: EventId,
    /// The step that waits for approval, or that the running turn began with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Step>,
}

/// An assistant message whose calls do not all have results yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub message: Arc<Message>,
    /// In call order.
    pub calls: Vec<Slot>,
    pub components: Vec<Component>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Slot {
    pub call: ToolUse,
    pub status: CallStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approval {
    /// For the call log.
    pub by: String,
    pub rank: Approver,
}

impl State {
    pub fn interrupts(&self) -> impl Iterator<Item = &Interrupt> {
        self.step.iter().flat_map(Step::interrupts)
    }
}

impl Step {
    pub fn new(message: Arc<Message>) -> Self {
        let calls = message
            .calls()
            .map(|call| Slot { call: call.clone(), status: CallStatus::Due, approval: None, tool: None })
            .collect();
        Self { message, calls, components: Vec::new() }
    }

    pub fn unfinished_tools(&self) -> Vec<&str> {
        let unfinished = self.calls.iter().filter(|slot| !matches!(slot.status, CallStatus::Finished(..)));
        unfinished.map(|slot| slot.call.name.as_str()).collect()
    }

    pub fn interrupts(&self) -> impl Iterator<Item = &Interrupt> {
        self.calls.iter().filter_map(|slot| match &slot.status {
            CallStatus::Waiting(interrupt) => Some(interrupt),
            _ => None,
        })
    }
}
