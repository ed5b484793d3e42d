//! What is kept of a turn for good, besides its messages. Its events expire; this does not.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::Position;
use crate::protocol::{
    AgentEvent, CallOutcome, Declined, EventId, Interrupt, Intervened, Message, StopReason, ToolUse, Usage,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnRecord {
    pub id: EventId,
    pub kind: TurnKind,
    /// The turn in which its answer began, if that was an earlier one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continues: Option<EventId>,
    /// Where the conversation stood when it began.
    pub base: Position,
    /// The end of the path when it ended.
    pub last_message: EventId,
    pub ending: Ending,
    pub usage: Usage,
    pub outline: Outline,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    /// The request's own, for a retry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// The calls of its answer whose outcome is unknown, for a retry.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_calls: Vec<ToolUse>,
    /// Of the history that its caller supplied, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history_digest: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TurnKind {
    Regenerate,
    Retry,
    Responses,
    DirectCall,
    /// It closed a paused step, so that another branch could start.
    Dismissal,
    /// Its input was blocked, so it changed nothing.
    Blocked,
    #[default]
    #[serde(other)]
    Message,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending {
    Stopped(StopReason),
    Failed(Failure),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Failure {
    pub code: String,
    pub message: String,
}

/// What a turn showed, in order. With the messages that it names, it is enough to show the turn again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outline(pub Vec<Beat>);

/// A message is named by its tracking id. The large kinds are boxed, since most beats are small ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Beat {
    Prompt {
        message: String,
    },
    /// A reply or results that came in the caller's history.
    Supplied {
        message: String,
    },
    ModelCall,
    Reply {
        message: String,
    },
    /// A reply that did not join the conversation, such as the refusal of blocked input.
    UnkeptReply {
        message: Arc<Message>,
    },
    StepStart {
        message: String,
    },
    /// A call began, and something else happened before it ended.
    CallStart {
        call: String,
        /// As in its `CallRecord`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        input: Option<Box<Value>>,
    },
    Call(Box<CallRecord>),
    Component {
        call: String,
    },
    Interrupt(Box<Interrupt>),
    Intervention(Box<Intervened>),
    StepEnd,
    /// A kind that only a later version knows.
    #[serde(other)]
    Unknown,
}

/// How a tool call ended.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CallRecord {
    pub tool_use_id: String,
    pub outcome: CallOutcome,
    pub duration_ms: u64,
    /// If a policy changed it from what the message has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<Value>,
    /// If the call needed approval and did not get it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declined: Option<Declined>,
    /// A front end's own id for the result that it gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
}

impl TurnRecord {
    /// The turn in which its answer began.
    pub fn answer(&self) -> EventId {
        self.continues.unwrap_or(self.id)
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.ending, Ending::Failed(_))
    }

    pub fn has_paused(&self) -> bool {
        self.ending == Ending::Stopped(StopReason::Interrupt)
    }

    pub fn can_be_retried(&self) -> bool {
        self.kind != TurnKind::DirectCall
            && (self.has_failed() || self.ending == Ending::Stopped(StopReason::Cancelled))
    }
}

impl Outline {
    /// `step` is the message of the step that is open, if one is.
    pub fn note(&mut self, event: &AgentEvent, step: Option<&Message>) {
        let changed_input = |call: &ToolUse| {
            let is_as_asked = step.is_some_and(|step| step.calls().any(|asked| asked == call));
            (!is_as_asked).then(|| call.input.clone())
        };
        let beat = match event {
            AgentEvent::MessageAdded { message } if message.is_prompt() => {
                Beat::Prompt { message: message.tracking_id.clone() }
            }
            AgentEvent::MessageAdded { message } if message.is_supplied() => {
                Beat::Supplied { message: message.tracking_id.clone() }
            }
            AgentEvent::MessageAdded { message } => return self.mark_kept(message),
            AgentEvent::BeforeModelCall if matches!(self.0.last(), Some(Beat::ModelCall)) => return,
            AgentEvent::BeforeModelCall => Beat::ModelCall,
            AgentEvent::ModelMessage { message, .. } => Beat::UnkeptReply { message: message.clone() },
            AgentEvent::BeforeTools { message } => {
                self.mark_kept(message);
                Beat::StepStart { message: message.tracking_id.clone() }
            }
            AgentEvent::BeforeToolCall { tool_use } => {
                Beat::CallStart { call: tool_use.tool_use_id.clone(), input: changed_input(tool_use).map(Box::new) }
            }
            AgentEvent::AfterToolCall { tool_use, outcome, duration_ms, declined, client_id, .. } => {
                self.0.pop_if(|last| matches!(last, Beat::CallStart { call, .. } if *call == tool_use.tool_use_id));
                Beat::Call(Box::new(CallRecord {
                    tool_use_id: tool_use.tool_use_id.clone(),
                    outcome: *outcome,
                    duration_ms: *duration_ms,
                    input: changed_input(tool_use),
                    declined: declined.clone(),
                    client_id: client_id.clone(),
                }))
            }
            AgentEvent::Component(component) => Beat::Component { call: component.tool_use_id.clone() },
            AgentEvent::Interrupt { interrupt } => Beat::Interrupt(interrupt.clone().into()),
            AgentEvent::Intervention(intervention) => Beat::Intervention(intervention.clone().into()),
            AgentEvent::AfterTools { .. } => Beat::StepEnd,
            _ => return,
        };
        self.0.push(beat);
    }

    /// The reply is stored as a message, so its name is enough.
    fn mark_kept(&mut self, kept: &Message) {
        let is_it =
            |beat: &&mut Beat| matches!(beat, Beat::UnkeptReply { message } if message.tracking_id == kept.tracking_id);
        if let Some(beat) = self.0.iter_mut().rfind(is_it) {
            *beat = Beat::Reply { message: kept.tracking_id.clone() };
        }
    }

    pub fn calls(&self) -> impl Iterator<Item = &CallRecord> {
        self.0.iter().filter_map(|beat| if let Beat::Call(call) = beat { Some(&**call) } else { None })
    }

    pub fn interventions(&self) -> impl Iterator<Item = &Intervened> {
        self.0
            .iter()
            .filter_map(|beat| if let Beat::Intervention(intervention) = beat { Some(&**intervention) } else { None })
    }

    pub fn interrupts(&self) -> impl Iterator<Item = &Interrupt> {
        self.0.iter().filter_map(|beat| if let Beat::Interrupt(interrupt) = beat { Some(&**interrupt) } else { None })
    }

    pub fn unkept_reply(&self) -> Option<&Arc<Message>> {
        self.0.iter().find_map(|beat| if let Beat::UnkeptReply { message } = beat { Some(message) } else { None })
    }
}
