//! Messages, in the JSON shape of the Strands Agents TypeScript SDK.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::{
    FileInfo, Usage, as_text, has_long_numbers, long_numbers, may_be_rounded, parse_exact, restored, rounded,
    with_digit_strings,
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    User,
    Assistant,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub role: Role,
    pub content: Vec<Block>,
    pub tracking_id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Metadata>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    /// The turn that added the message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn_id: Option<super::EventId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// The provider and model that wrote the message. Signatures go back to it alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// What that model called the message's text, such as `commentary`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    /// The caller made this tool call, not the model.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub direct: bool,
    /// It came in a history that the caller supplied.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub supplied: bool,
    /// With `direct`: the id of the call that drew the form which this submits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub form: Option<String>,
    /// What the user was looking at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub page_context: Option<Value>,
    /// A front end's own id for the message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    /// In a session's messages, if it has siblings: their `trackingId`s and its own, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub versions: Vec<String>,
    /// On a session's last message, if it has children: their `trackingId`s.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<String>,
    /// In a session's messages, if it has been rated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub feedback: Option<Box<super::Feedback>>,
    /// Fields that only a later version knows.
    #[serde(flatten)]
    #[schema(ignore)]
    pub others: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Block {
    Text(String),
    Reasoning(Reasoning),
    ToolUse(ToolUse),
    ToolResult(ToolResult),
    File(FileInfo),
    /// A kind that only a later version knows. It is kept and passed on, but not sent to a model.
    #[serde(untagged)]
    #[schema(value_type = Object)]
    Unknown(Value),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reasoning {
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
    /// Reasoning that the provider encrypted, in Base64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub redacted_content: Option<String>,
    /// Opaque data that the provider wants back with the block.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra_content: Option<Box<Value>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolUse {
    pub name: String,
    pub tool_use_id: String,
    /// Always an object.
    pub input: Value,
    /// The digits of each number that `input` holds rounded, as a string in the same place. The tool gets these.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub long_numbers: Option<Box<Value>>,
    /// Why the model's arguments could not be read; `input` is then empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_error: Option<String>,
    /// Opaque data that the provider wants back with the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra_content: Option<Box<Value>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolResult {
    pub tool_use_id: String,
    pub status: ResultStatus,
    pub content: Vec<ResultPart>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum ResultStatus {
    Success,
    #[serde(other)]
    Error,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum ResultPart {
    Text(String),
    Json(Value),
    File(FileInfo),
    /// A kind that only a later version knows.
    #[serde(untagged)]
    #[schema(value_type = Object)]
    Unknown(Value),
}

impl Message {
    pub fn new(role: Role, mut content: Vec<Block>) -> Self {
        // A list grows by four blocks at first, and most messages have one.
        content.shrink_to_fit();
        Self { role, content, tracking_id: super::new_uuid(), metadata: None }
    }

    pub fn text(&self) -> String {
        self.content.iter().filter_map(Block::as_text).collect()
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolUse> {
        self.content.iter().filter_map(Block::as_call)
    }

    /// Those that the user attached.
    pub fn files(&self) -> impl Iterator<Item = &FileInfo> {
        self.content.iter().filter_map(|block| if let Block::File(file) = block { Some(file) } else { None })
    }

    /// With those in its tools' results.
    pub fn all_files(&self) -> impl Iterator<Item = &FileInfo> {
        self.files().chain(self.content.iter().filter_map(Block::as_result).flat_map(ToolResult::files))
    }

    /// Something the user said, as opposed to the tool results that share the role.
    pub fn is_prompt(&self) -> bool {
        self.role == Role::User && self.content.iter().any(|block| matches!(block, Block::Text(_) | Block::File(_)))
    }

    pub fn starts_turn(&self) -> bool {
        self.is_prompt() || self.is_direct_call()
    }

    /// The id that a front end gave it, or else its tracking id.
    pub fn id_for_clients(&self) -> &str {
        self.metadata.as_ref().and_then(|metadata| metadata.client_id.as_ref()).unwrap_or(&self.tracking_id)
    }

    pub fn is_supplied(&self) -> bool {
        self.metadata.as_ref().is_some_and(|metadata| metadata.supplied)
    }

    pub fn is_direct_call(&self) -> bool {
        self.metadata.as_ref().is_some_and(|metadata| metadata.direct)
    }
}

impl Block {
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_call(&self) -> Option<&ToolUse> {
        match self {
            Self::ToolUse(call) => Some(call),
            _ => None,
        }
    }

    pub fn as_result(&self) -> Option<&ToolResult> {
        match self {
            Self::ToolResult(result) => Some(result),
            _ => None,
        }
    }

    /// Model APIs refuse these, so they are neither kept nor sent.
    pub fn is_blank(&self) -> bool {
        match self {
            Self::Text(text) => is_blank(text),
            Self::Reasoning(reasoning) => {
                is_blank(&reasoning.text) && !reasoning.is_signed() && reasoning.extra_content.is_none()
            }
            Self::ToolUse(_) | Self::ToolResult(_) | Self::File(_) | Self::Unknown(_) => false,
        }
    }
}

/// White space by any of the model APIs' definitions.
pub fn is_blank(text: &str) -> bool {
    text.chars().all(|c| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{1c}'..='\u{1f}'))
}

impl Reasoning {
    pub fn is_signed(&self) -> bool {
        self.signature.is_some() || self.redacted_content.is_some()
    }
}

impl ToolUse {
    pub fn new(name: String, tool_use_id: String, input: Value) -> Self {
        Self { name, tool_use_id, input, long_numbers: None, input_error: None, extra_content: None }
    }

    /// The earlier long numbers stay if an editor has only given them back rounded.
    pub fn set_input(&mut self, exact: Value) {
        let written = long_numbers(&exact).filter(|written| self.long_numbers.is_none() || !may_be_rounded(written));
        self.long_numbers = written.map(Box::new).or(self.long_numbers.take());
        self.input = rounded(exact);
    }

    /// The input with its long numbers, as far as they are still in their places.
    pub fn exact_input(&self) -> Cow<'_, Value> {
        let exact = self.long_numbers.as_ref().and_then(|numbers| restored(self.input.clone(), numbers));
        exact.map_or(Cow::Borrowed(&self.input), Cow::Owned)
    }

    /// Nine letters and digits: the one form that every provider accepts.
    pub fn new_id() -> String {
        std::iter::repeat_with(fastrand::alphanumeric).take(9).collect()
    }
}

impl ToolResult {
    pub fn new(tool_use_id: &str, status: ResultStatus, value: Value) -> Self {
        let part = match value {
            // Only text can hold them, in the store and on the way to the model.
            exact if has_long_numbers(&exact) => ResultPart::Text(as_text(&exact).into_owned()),
            Value::String(text) if is_blank(&text) && status == ResultStatus::Error => {
                ResultPart::Text("The tool failed and gave no reason.".into())
            }
            Value::String(text) if is_blank(&text) => ResultPart::Text("The tool gave no output.".into()),
            Value::String(text) => ResultPart::Text(text),
            json => ResultPart::Json(json),
        };
        Self { tool_use_id: tool_use_id.into(), status, content: vec![part] }
    }

    pub fn error(tool_use_id: &str, message: impl Into<String>) -> Self {
        Self::new(tool_use_id, ResultStatus::Error, Value::String(message.into()))
    }

    pub fn is_error(&self) -> bool {
        self.status == ResultStatus::Error
    }

    pub fn text(&self) -> String {
        let parts = self.content.iter().filter_map(|part| match part {
            ResultPart::Text(text) => Some(Cow::from(text)),
            ResultPart::Json(json) | ResultPart::Unknown(json) => Some(json.to_string().into()),
            ResultPart::File(_) => None,
        });
        parts.collect::<Vec<_>>().join("\n")
    }

    pub fn files(&self) -> impl Iterator<Item = &FileInfo> {
        self.content.iter().filter_map(|part| if let ResultPart::File(file) = part { Some(file) } else { None })
    }

    /// The result as data: text that holds JSON is parsed, and its long numbers become strings.
    pub fn value(&self) -> Value {
        let text = self.text();
        parse_exact(text.as_bytes()).map_or(Value::String(text), with_digit_strings)
    }
}

/// A call's arguments as its tool will get them: an exact value.
pub fn read_input(json: &str) -> Result<Value, String> {
    match parse_exact(json.as_bytes()) {
        Ok(Value::Null) => Ok(Map::new().into()),
        Ok(object @ Value::Object(_)) => Ok(object),
        // Some servers encode the arguments twice.
        Ok(Value::String(inner)) if inner.starts_with('{') => read_input(&inner),
        Ok(_) => Err("The input must be a JSON object.".into()),
        Err(_) if is_blank(json) => Ok(Map::new().into()),
        Err(error) => Err(format!("The input is not valid JSON: {error}.")),
    }
}
