//! Events. Names, order and shapes follow the Strands Agents TypeScript SDK, so that its clients work unchanged.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{Block, EventId, Message, Role, ToolResult, ToolUse, Usage};

/// The `data` of one server-sent event.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[serde(untagged)]
pub enum Event {
    Agent(AgentEvent),
    Done(Done),
    Error(TurnError),
    Session(TurnStart),
}

/// The `session` event, which opens a turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TurnStart {
    pub session_id: String,
    pub turn_id: EventId,
    /// The turn in which its answer began, if that was an earlier one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continues: Option<EventId>,
    /// With `AGENTS_DIR`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
}

/// The `done` event, which closes a turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Done {
    pub session_id: String,
    pub turn_id: EventId,
    /// The text of the turn's last assistant message.
    pub reply: String,
    /// With an `outputSchema`: the reply as JSON that fits it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    pub stop_reason: StopReason,
    /// The tools that ran, in call order.
    pub tool_calls_used: Vec<String>,
    pub usage: Usage,
    pub timestamp: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub interrupts: Vec<Interrupt>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<Component>,
    /// For the user: which files the model did not get, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

/// The `error` event, which closes a turn that failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TurnError {
    pub message: String,
    pub code: String,
    pub turn_id: EventId,
}

/// Every event between `session` and the turn's end. `type` is also the event's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type")]
pub enum AgentEvent {
    #[serde(rename = "beforeInvocationEvent")]
    BeforeInvocation,
    #[serde(rename = "messageAddedEvent")]
    MessageAdded { message: Arc<Message> },
    #[serde(rename = "messagesRemovedEvent", rename_all = "camelCase")]
    MessagesRemoved { tracking_ids: Vec<String> },
    /// Another branch has become the active one. The events that follow say which messages leave and join.
    #[serde(rename = "branchSwitchedEvent")]
    BranchSwitched,
    #[serde(rename = "beforeModelCallEvent")]
    BeforeModelCall,
    #[serde(rename = "modelStreamUpdateEvent")]
    ModelStreamUpdate { event: ModelEvent },
    #[serde(rename = "contentBlockEvent", rename_all = "camelCase")]
    ContentBlock { content_block: Block },
    #[serde(rename = "modelMessageEvent", rename_all = "camelCase")]
    ModelMessage { message: Arc<Message>, stop_reason: StopReason },
    /// With `error`, clients drop the deltas since `beforeModelCallEvent`.
    #[serde(rename = "afterModelCallEvent", rename_all = "camelCase")]
    AfterModelCall {
        attempt_count: u32,
        /// The provider and the model that was asked.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        model: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        stop_data: Option<StopData>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<AttemptError>,
    },
    #[serde(rename = "beforeToolsEvent")]
    BeforeTools { message: Arc<Message> },
    #[serde(rename = "beforeToolCallEvent", rename_all = "camelCase")]
    BeforeToolCall { tool_use: ToolUse },
    #[serde(rename = "toolStreamUpdateEvent", rename_all = "camelCase")]
    ToolStreamUpdate { tool_use_id: String, event: ToolEvent },
    #[serde(rename = "afterToolCallEvent", rename_all = "camelCase")]
    AfterToolCall {
        tool_use: ToolUse,
        result: ResultBlock,
        outcome: CallOutcome,
        duration_ms: u64,
        /// If the call needed approval and did not get it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        declined: Option<Declined>,
        /// A front end's own id for the result that it gave.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        client_id: Option<String>,
    },
    #[serde(rename = "toolResultEvent")]
    ToolResult { result: ResultBlock },
    #[serde(rename = "afterToolsEvent")]
    AfterTools { message: Arc<Message> },
    #[serde(rename = "interventionEvent")]
    Intervention(Intervened),
    #[serde(rename = "interruptEvent")]
    Interrupt { interrupt: Interrupt },
    #[serde(rename = "componentEvent")]
    Component(Component),
    #[serde(rename = "afterInvocationEvent")]
    AfterInvocation,
    #[serde(rename = "agentResultEvent")]
    AgentResult { result: AgentResult },
    /// A kind that only a later version knows.
    #[serde(other, skip_serializing)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type")]
pub enum ModelEvent {
    #[serde(rename = "modelMessageStartEvent")]
    MessageStart { role: Role },
    #[serde(rename = "modelContentBlockStartEvent")]
    BlockStart { start: BlockStart },
    #[serde(rename = "modelContentBlockDeltaEvent")]
    BlockDelta { delta: Delta },
    #[serde(rename = "modelContentBlockStopEvent")]
    BlockStop,
    #[serde(rename = "modelMessageStopEvent", rename_all = "camelCase")]
    MessageStop { stop_reason: StopReason },
    #[serde(rename = "modelMetadataEvent")]
    Metadata { usage: Usage, metrics: Latency },
    #[serde(other, skip_serializing)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type")]
pub enum BlockStart {
    #[serde(rename = "toolUseStart", rename_all = "camelCase")]
    ToolUse { name: String, tool_use_id: String },
    #[serde(other, skip_serializing)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type")]
pub enum Delta {
    #[serde(rename = "textDelta")]
    Text { text: String },
    #[serde(rename = "reasoningContentDelta")]
    Reasoning { text: String },
    #[serde(rename = "toolUseInputDelta")]
    ToolInput { input: String },
    #[serde(other, skip_serializing)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Latency {
    pub latency_ms: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum StopReason {
    ToolUse,
    MaxTokens,
    StopSequence,
    ContentFiltered,
    Refusal,
    PauseTurn,
    ModelContextWindowExceeded,
    GuardrailIntervened,
    Cancelled,
    Interrupt,
    LimitTurns,
    // Also any reason that only a later version knows.
    #[default]
    #[serde(other)]
    EndTurn,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct StopData {
    pub message: Arc<Message>,
    pub stop_reason: StopReason,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AttemptError {
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResultBlock {
    pub tool_result: ToolResult,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum CallOutcome {
    /// The tool ran, to success or failure.
    Ran,
    /// The call was invalid, or a policy or a person refused it.
    Refused,
    /// A call with side effects was cut short, and may or may not have taken effect.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Declined {
    /// As the person gave it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type")]
pub enum ToolEvent {
    #[serde(rename = "toolStreamEvent")]
    Stream { data: ToolProgress },
    #[serde(other, skip_serializing)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ToolProgress {
    pub progress: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// A policy did something other than proceed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Intervened {
    pub name: String,
    pub stage: Stage,
    pub action: Action,
    pub reason: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_use_id: Option<String>,
    /// The policy gave no answer, and denies for that reason alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
}

impl Intervened {
    /// The name under which the user is told of a file that the model did not get.
    pub const FILES: &str = "attachments";

    pub fn new(name: &str, stage: Stage, action: Action, reason: String) -> Self {
        Self { name: name.into(), stage, action, reason, tool_use_id: None, failed: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    Input,
    ModelCall,
    ToolCall,
    ToolResult,
    #[serde(other)]
    Output,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Deny,
    Confirm,
    #[serde(other)]
    Transform,
}

/// A tool call that waits for an answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Interrupt {
    pub id: String,
    /// The policy that asks for approval, or `clientTool` for a call that the caller is to run.
    pub name: String,
    pub reason: String,
    pub tool_use: ToolUse,
    #[serde(deserialize_with = "strictest_if_unknown")]
    pub approver: Approver,
}

impl Interrupt {
    pub const CLIENT_TOOL: &str = "clientTool";

    pub fn is_for_client(&self) -> bool {
        self.name == Self::CLIENT_TOOL
    }
}

fn strictest_if_unknown<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Approver, D::Error> {
    Ok(Approver::deserialize(Value::deserialize(from)?).unwrap_or(Approver::Backend))
}

/// Who may approve a call. A back end may approve whatever a user may.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Approver {
    /// The session's own user.
    User,
    /// Only a trusted caller.
    Backend,
}

/// Something for the page to draw.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Component {
    pub tool_use_id: String,
    pub component: String,
    pub props: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub submit_to: Option<String>,
    /// In a session's components: what this form has sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub submission: Option<Submission>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Submission {
    pub input: Value,
    pub outcome: CallOutcome,
    pub result: ToolResult,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type")]
pub enum AgentResult {
    #[serde(rename = "agentResult", rename_all = "camelCase")]
    Result { stop_reason: StopReason, last_message: Arc<Message> },
}

impl Event {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Session(_) => "session",
            Self::Done(_) => "done",
            Self::Error(_) => "error",
            Self::Agent(event) => event.name(),
        }
    }

    /// The turn's id, if this is a `session` event.
    pub fn turn_started(&self) -> Option<EventId> {
        if let Self::Session(start) = self { Some(start.turn_id) } else { None }
    }

    pub fn parse(name: &[u8], data: &[u8]) -> serde_json::Result<Self> {
        match name {
            b"session" => super::from_stored(data).map(Self::Session),
            b"done" => super::from_stored(data).map(Self::Done),
            b"error" => super::from_stored(data).map(Self::Error),
            _ => super::from_stored(data).map(Self::Agent),
        }
    }
}

impl AgentEvent {
    fn name(&self) -> &'static str {
        match self {
            Self::BeforeInvocation => "beforeInvocationEvent",
            Self::MessageAdded { .. } => "messageAddedEvent",
            Self::MessagesRemoved { .. } => "messagesRemovedEvent",
            Self::BranchSwitched => "branchSwitchedEvent",
            Self::BeforeModelCall => "beforeModelCallEvent",
            Self::ModelStreamUpdate { .. } => "modelStreamUpdateEvent",
            Self::ContentBlock { .. } => "contentBlockEvent",
            Self::ModelMessage { .. } => "modelMessageEvent",
            Self::AfterModelCall { .. } => "afterModelCallEvent",
            Self::BeforeTools { .. } => "beforeToolsEvent",
            Self::BeforeToolCall { .. } => "beforeToolCallEvent",
            Self::ToolStreamUpdate { .. } => "toolStreamUpdateEvent",
            Self::AfterToolCall { .. } => "afterToolCallEvent",
            Self::ToolResult { .. } => "toolResultEvent",
            Self::AfterTools { .. } => "afterToolsEvent",
            Self::Intervention(_) => "interventionEvent",
            Self::Interrupt { .. } => "interruptEvent",
            Self::Component(_) => "componentEvent",
            Self::AfterInvocation => "afterInvocationEvent",
            Self::AgentResult { .. } => "agentResultEvent",
            Self::Unknown => "unknownEvent",
        }
    }
}

impl From<ModelEvent> for AgentEvent {
    fn from(event: ModelEvent) -> Self {
        Self::ModelStreamUpdate { event }
    }
}

impl From<Delta> for AgentEvent {
    fn from(delta: Delta) -> Self {
        ModelEvent::BlockDelta { delta }.into()
    }
}

/// The name that a unit variant has in JSON, for labels and logs.
pub fn wire_name(variant: impl Serialize) -> String {
    super::to_json(&variant).replace('"', "")
}
