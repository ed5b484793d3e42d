//! Policies around a turn: one trait, and the policies that come with the server.

mod approval;
mod guardrail;
mod moderation;
mod pieces;
mod policies;
mod rate_limit;
pub mod terms;
mod webhook;

use async_trait::async_trait;
pub use policies::{ApprovalRequest, Filters, Policies, Review, Subject};
pub use rate_limit::{ToolLimit, TurnLimit};
use serde_json::Value;

use crate::{
    protocol::{Approver, Error, Scope, ToolUse},
    tool::Mounted,
};

/// A policy. Each hook may change what it is given, and then answers [`Decision::Transform`].
///
/// A hook that fails, panics or takes longer than `POLICY_TIMEOUT_MS` denies.
#[async_trait]
#[allow(unused_variables)]
pub trait Intervention: Send + Sync + 'static {
    /// The `name` of its `interventionEvent`s.
    fn name(&self) -> &str;

    /// Sees new input before it is stored. Denied input leaves no trace.
    async fn on_input(&self, text: &mut String, scope: &Scope) -> Result<Decision, Error> {
        Ok(Decision::Proceed)
    }

    /// Runs before each model call. A denial ends the turn.
    async fn before_model_call(&self, system_prompt: &mut String, scope: &Scope) -> Result<Decision, Error> {
        Ok(Decision::Proceed)
    }

    /// Sees each valid call, and sees it again once it is approved. A denial becomes the call's error result.
    async fn before_tool_call(&self, call: &mut ToolCall, scope: &Scope) -> Result<Decision, Error> {
        Ok(Decision::Proceed)
    }

    /// Sees each result before anyone else does. A denial replaces it with an error result.
    async fn after_tool_call(&self, call: &ToolCall, result: &mut Value, scope: &Scope) -> Result<Decision, Error> {
        Ok(Decision::Proceed)
    }

    /// A filter for one stretch of the model's output: its text, its reasoning, or one string of a tool's input.
    fn output_filter(&self, scope: &Scope) -> Option<Box<dyn OutputFilter>> {
        None
    }
}

/// Sees the model's output piece by piece, before it is stored.
pub trait OutputFilter: Send + Sync {
    /// Leaves in `text` what may be released now. It may hold some back and release it later, at the latest
    /// when `is_last`. A denial releases nothing more and ends the turn.
    fn filter(&mut self, text: &mut String, is_last: bool) -> Decision;
}

/// A policy's answer. The session's user sees each reason.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Decision {
    /// Go on.
    Proceed,
    /// Stop, for this reason.
    Deny(String),
    /// Go on with what the hook changed, for this reason.
    Transform(String),
    /// Pause a tool call until it is approved, for this reason. At any other stage it denies.
    Confirm(String, Approver),
}

/// A tool call, as policies see it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolCall {
    /// The name that the model uses.
    pub name: String,
    /// The call's id in events.
    pub tool_use_id: String,
    /// The arguments: the one field that a policy may change.
    pub input: Value,
    /// The name that the tool's author gave it, which may have been illegal or taken.
    pub(crate) original_name: String,
}

impl ToolCall {
    pub(crate) fn new(call: &ToolUse, tool: &Mounted) -> Self {
        let ToolUse { name, tool_use_id, input, .. } = call.clone();
        Self { name, tool_use_id, input, original_name: tool.definition.name.clone() }
    }

    pub(crate) fn of_client(call: &ToolUse) -> Self {
        let ToolUse { name, tool_use_id, input, .. } = call.clone();
        Self { original_name: name.clone(), name, tool_use_id, input }
    }
}
