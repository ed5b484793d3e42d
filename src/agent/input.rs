//! What a turn can begin with.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Approval;
use crate::{
    attachment::Attachment,
    conversation::{Position, TurnKind, TurnRecord},
    protocol::{EventId, File, Message, is_blank},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Opening {
    Messages {
        prompts: Vec<Prompt>,
        place: Place,
        /// What the client's tools gave for a paused step. The messages close whatever else is open in it.
        outputs: Vec<InterruptResponse>,
    },
    /// With the tracking id of the user's message, or else the last one.
    Regenerate(Option<String>),
    Retry,
    /// One response to each open interrupt, and who gives them.
    Responses(Vec<InterruptResponse>, Approval),
    /// A tool call that the caller makes, with no model call.
    Call {
        name: String,
        input: Value,
        approval: Option<Approval>,
        /// The id of the call that drew the form, if this submits one.
        form: Option<String>,
    },
    /// Closes a paused step, and does no more.
    Dismissal,
}

/// A message from the user.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prompt {
    pub text: String,
    pub client_id: Option<String>,
    pub page_context: Option<Value>,
    /// As they came. Once the request is admitted, they become `files`.
    pub attachments: Vec<Attachment>,
    pub files: Vec<File>,
    /// In a history that the caller supplies: the replies and tools' results that followed it.
    pub answer: Vec<Message>,
}

impl Prompt {
    pub fn is_empty(&self) -> bool {
        is_blank(&self.text) && self.files.is_empty() && self.answer.is_empty()
    }

    pub fn file_ids(&self) -> impl Iterator<Item = &str> {
        self.attachments.iter().map(Attachment::id).chain(self.files.iter().map(|file| file.info.file_id.as_str()))
    }
}

/// Where new messages go.
#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    End,
    /// An edit of the user's message with this tracking id.
    InPlaceOf(String),
    At(Position),
}

#[derive(Clone, Debug, PartialEq)]
pub struct InterruptResponse {
    pub interrupt_id: String,
    pub response: Response,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Response {
    /// With the input that replaces the call's own, if any does.
    Approve(Option<Value>),
    /// With the reason, if one is given.
    Decline(Option<String>),
    /// What a client's tool gave.
    Result { value: Value, is_error: bool, client_id: Option<String> },
}

/// What the session's conversation says of a turn that is about to open.
#[derive(Default)]
pub struct Base {
    pub position: Position,
    /// The tracking ids of the messages that leave the active path.
    pub leaving: Vec<String>,
    /// The turn that a retry goes on from.
    pub retried: Option<TurnRecord>,
    /// The label that a form's submission is to be kept under.
    pub form_label: Option<String>,
}

/// A tool that the caller runs itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClientTool {
    pub name: String,
    pub description: String,
    pub input_schema: Value,
}

/// What a caller that leads the conversation itself asks of a turn, beyond what the agent says. Such a caller may supply
/// the history, and each of its requests brings its own agent, tools and schema.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Terms {
    /// The history's system messages. They and `instructions` follow the agent's prompt.
    pub system: String,
    pub instructions: String,
    /// It can only lower the agent's limit.
    pub max_output_tokens: Option<i32>,
    /// The caller has no way to give one.
    pub refuses_approvals: bool,
    /// The model is offered no tools.
    pub withholds_tools: bool,
    /// The session is in no list, and goes once its turns cannot be continued.
    pub is_transient: bool,
    /// Nobody can rejoin the turn, so it does not outlive its request.
    pub ends_with_request: bool,
    /// Of the results and approvals that the turn opened with, so that a repeat of them is known.
    pub results_digest: Option<String>,
    /// Of the history that the request supplied, so that a later change to it is known.
    pub history_digest: Option<String>,
}

impl Opening {
    pub fn kind(&self) -> TurnKind {
        match self {
            Self::Messages { .. } => TurnKind::Message,
            Self::Regenerate(_) => TurnKind::Regenerate,
            Self::Retry => TurnKind::Retry,
            Self::Responses(..) => TurnKind::Responses,
            Self::Call { .. } => TurnKind::DirectCall,
            Self::Dismissal => TurnKind::Dismissal,
        }
    }

    pub fn prompts(&self) -> &[Prompt] {
        if let Self::Messages { prompts, .. } = self { prompts } else { &[] }
    }
}

/// Models may use one call id on two branches, so the message that holds the call is part of the name.
pub fn form_label(message: EventId, tool_use_id: &str) -> String {
    format!("form:{message}:{tool_use_id}")
}
