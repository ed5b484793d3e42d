//! Tools as plain JSON routes.

use axum::{Json, extract::State, http::HeaderMap};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};
use validator::Validate;

use super::{
    Shared,
    body::Body,
    chat::KeyHeader,
    error::Result,
    extract::Query,
    turn_request::{Addressing, checked_id},
};
use crate::{
    agent::Opening,
    protocol::CallOutcome,
    session::{Caller, IfBusy, state_of},
};

#[derive(Serialize, ToSchema)]
pub struct ToolList {
    tools: Vec<ListedTool>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ListedTool {
    name: String,
    description: String,
    input_schema: Value,
    /// Calling it again does no harm.
    read_only: bool,
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// For a trusted caller: the tools of this session's context, in place of the default one's.
    session_id: Option<String>,
    /// The tools of this agent, in place of the session's or the default one's.
    agent: Option<String>,
}

#[derive(Deserialize, Validate, ToSchema)]
pub struct DirectCall {
    tool_call: NamedCall,
    /// For a tool that needs approval.
    approved: Option<bool>,
    /// With `sessionId`: the `toolUseId` of the form that this submits. A form is submitted once.
    form: Option<String>,
}

#[derive(Deserialize, ToSchema)]
struct NamedCall {
    #[schema(example = "calculate")]
    name: String,
    #[schema(value_type = Option<Object>)]
    arguments: Option<Map<String, Value>>,
}

#[derive(ToSchema)]
#[schema(as = DirectCallBody)]
#[expect(dead_code)]
struct Described {
    #[serde(flatten)]
    call: DirectCall,
    #[serde(flatten)]
    addressing: Addressing,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CallResult {
    content: Vec<TextContent>,
    is_error: bool,
    /// For a form's submission.
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<CallOutcome>,
}

#[derive(Serialize, ToSchema)]
struct TextContent {
    r#type: &'static str,
    text: String,
}

/// List the tools that this caller's turns may use
#[utoipa::path(
    get, path = "/mcp/tools", tag = "tools", operation_id = "list_tools",
    params(ListQuery),
    responses((status = 200, description = "The tools", body = ToolList)),
)]
pub async fn list(State(api): Shared, caller: Caller, Query(query): Query<ListQuery>) -> Result<Json<ToolList>> {
    let session = api.sessions.look_up(&caller, query.session_id.as_deref().unwrap_or_default()).await?;
    let state = session.as_ref().map(state_of);
    let context = api.sessions.context_for(&caller, None, session.as_ref().zip(state.as_ref()))?;
    let named = checked_id("agent", query.agent)?.or(state.and_then(|state| state.agent));
    let agent = api.sessions.agent_named(named.as_deref(), &context)?;
    let catalog = agent.tools_among(api.sessions.services.tools.catalog().await);
    let tools = catalog.offered_to(&context).map(|tool| ListedTool {
        name: tool.name().into(),
        description: tool.definition.description.clone(),
        input_schema: tool.schema().clone(),
        read_only: tool.definition.is_read_only,
    });
    Ok(Json(ToolList { tools: tools.collect() }))
}

/// Call a tool, under the same policies as a model's call
///
/// With `sessionId` it is a turn with no model call, which the model sees later. Without, nothing is stored,
/// unless there is an `Idempotency-Key`: then it gets a new session.
#[utoipa::path(
    post, path = "/mcp/tools/call", tag = "tools",
    params(KeyHeader),
    request_body = Described,
    responses((status = 200, description = "The tool's result, or why it has none", body = CallResult)),
)]
pub async fn call(State(api): Shared, caller: Caller, headers: HeaderMap, body: Body) -> Result<Json<CallResult>> {
    let read = |body: &Body| {
        let DirectCall { tool_call: NamedCall { name, arguments }, approved, form } = body.parse()?;
        let approval = (approved == Some(true)).then(|| caller.approval());
        Ok((Opening::Call { name, input: arguments.unwrap_or_default().into(), approval, form }, IfBusy::Queue))
    };
    let (request, call) = api.turn_request(&caller, &headers, body, read).await?;
    let is_submission = matches!(call, Opening::Call { form: Some(_), .. });
    let (result, outcome) = api.sessions.call_tool(&caller, request, call).await?;
    Ok(Json(CallResult {
        content: vec![TextContent { r#type: "text", text: result.text() }],
        is_error: result.is_error(),
        outcome: is_submission.then_some(outcome),
    }))
}
