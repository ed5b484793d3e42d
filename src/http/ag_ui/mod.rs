//! The AG-UI protocol, as a view of the log.

mod events;

use axum::{extract::State, http::HeaderMap, response::Response};
use events::Run;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use utoipa::ToSchema;
use validator::Validate;

use super::{
    Shared,
    error::{ApiError, Result},
    extract::Body,
    frontend::{PostedPart, Translated, answer_id, user_text},
    sse,
};
use crate::{
    agent::{InterruptResponse, Opening},
    protocol::{fingerprint, plain_text},
    session::{Caller, IfBusy},
    store::Idempotency,
};

/// History comes from the store: only the last user message, or `resume`, is read.
#[derive(Deserialize, Validate, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(example = json!({
    "threadId": "thread-1", "runId": "run-1", "messages": [{"id": "1", "role": "user", "content": "Hello"}],
}))]
pub struct AgUiRequest {
    /// The session.
    #[validate(custom(function = plain_text))]
    thread_id: String,
    /// Posting a run again replays it.
    #[validate(custom(function = plain_text))]
    run_id: String,
    #[serde(default)]
    #[schema(value_type = Vec<Object>)]
    messages: Vec<Value>,
    resume: Option<Vec<Resumption>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Resumption {
    interrupt_id: String,
    status: ResumeStatus,
    payload: Option<ResumePayload>,
}

#[derive(Deserialize, PartialEq, ToSchema)]
#[serde(rename_all = "camelCase")]
enum ResumeStatus {
    Resolved,
    Cancelled,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ResumePayload {
    #[serde(default)]
    approved: bool,
    #[schema(value_type = Option<Object>)]
    edited_args: Option<Map<String, Value>>,
    reason: Option<String>,
}

impl AgUiRequest {
    fn opening(&self, caller: &Caller) -> Result<Opening> {
        let answer = |Resumption { interrupt_id, status, payload }: &Resumption| InterruptResponse {
            interrupt_id: interrupt_id.clone(),
            approve: *status == ResumeStatus::Resolved && payload.as_ref().is_some_and(|payload| payload.approved),
            input: payload.as_ref().and_then(|payload| payload.edited_args.clone()).map(Value::Object),
            reason: payload.as_ref().and_then(|payload| payload.reason.clone()),
        };
        if let Some(resume) = self.resume.as_ref().filter(|resume| !resume.is_empty()) {
            return Ok(Opening::Responses(resume.iter().map(answer).collect(), caller.approval()));
        }
        let parts =
            match self.messages.iter().rfind(|message| message["role"] == "user").map(|message| &message["content"]) {
                Some(Value::String(text)) => json!([{"type": "text", "text": text}]),
                parts => parts.cloned().unwrap_or_else(|| json!([])),
            };
        let parts: Vec<PostedPart> = serde_json::from_value(parts)
            .map_err(|_| ApiError::bad_request("messages: content must be text or a list of parts."))?;
        user_text(&parts).map(Opening::Message)
    }
}

/// Run a turn for an AG-UI client
///
/// `execution_context` is read as on `/chat`, from the body or from `forwardedProps`.
#[utoipa::path(
    post, path = "/ag-ui", tag = "front ends", operation_id = "ag_ui_run",
    request_body = AgUiRequest,
    responses((status = 200, description = "AG-UI events", body = Object, content_type = "text/event-stream")),
)]
pub async fn run(State(api): Shared, caller: Caller, headers: HeaderMap, mut body: Body) -> Result<Response> {
    if let Some(context) = body.0["forwardedProps"].get("execution_context").cloned() {
        body.0["execution_context"] = context;
    }
    let mut posted = None;
    let read = |body: &Body| Ok((posted.insert(body.parse::<AgUiRequest>()?).opening(&caller)?, IfBusy::Queue));
    let (mut request, opening) = api.turn_request(&caller, &headers, body.with_session_from("threadId"), read).await?;
    let AgUiRequest { thread_id, run_id, messages, .. } = posted.expect("a request was read");
    // Not of the whole body: when a client posts a run again, its messages hold the answer so far.
    let (asked, edited) = match &opening {
        Opening::Responses(answers, _) => {
            let given =
                answers.iter().map(|answer| json!([answer.interrupt_id, answer.approve, answer.input, answer.reason]));
            (given.collect(), answers.iter().any(|answer| answer.input.is_some()))
        }
        Opening::Message(text) => (json!(text), false),
        Opening::Regenerate | Opening::Call { .. } => (Value::Null, false),
    };
    let key = caller.scoped(&format!("\nag-ui\n{thread_id}\n{run_id}"));
    request.idempotency = Some(Idempotency { key, body: fingerprint(&asked.to_string(), 32) });
    let started = api.sessions.start(&caller, request, &opening).await?;
    Ok(sse::respond(
        started.cursor,
        Translated(Run::new(thread_id, run_id, answer_id(started.key, started.turn) + "-", messages, edited)),
    ))
}
