//! The Vercel AI SDK's UI message stream, as a view of the log.

mod chunks;

use axum::{
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use chunks::{Chunks, Inherited};
use serde::Deserialize;
use utoipa::ToSchema;
use validator::Validate;

use super::{
    Api, Shared,
    error::{ApiError, Result},
    extract::{Body, Segment},
    frontend::{ANSWER_PREFIX, PostedPart, Translated, answer_id, user_text},
    sse,
};
use crate::{
    agent::{InterruptResponse, Opening},
    protocol::plain_text,
    session::{Caller, Cursor, IfBusy, Intent, Refusal, Sessions, state_of},
    store::{Status, StoredSession},
    telemetry::metrics::METRICS,
};

/// History comes from the store: only the last message is read. `execution_context` is read as on `/chat`.
#[derive(Deserialize, Validate, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(example = json!({
    "id": "chat-1", "messages": [{"role": "user", "parts": [{"type": "text", "text": "Hello"}]}],
}))]
pub struct AiSdkRequest {
    /// The session.
    #[validate(custom(function = plain_text))]
    id: String,
    messages: Vec<UiMessage>,
    /// `regenerate-message` answers the last user message again.
    trigger: Option<String>,
    /// The message that an approval continues.
    message_id: Option<String>,
}

#[derive(Deserialize, ToSchema)]
struct UiMessage {
    role: String,
    parts: Vec<PostedPart>,
}

impl AiSdkRequest {
    fn opening(&self, caller: &Caller) -> Result<Opening> {
        let last = self.messages.last();
        if self.trigger.as_deref() == Some("regenerate-message") {
            return Ok(Opening::Regenerate);
        }
        if let Some(last) = last.filter(|last| last.role == "user") {
            return user_text(&last.parts).map(Opening::Message);
        }
        let responded =
            last.iter().flat_map(|last| &last.parts).filter(|part| part.state.as_deref() == Some("approval-responded"));
        let answers: Vec<_> = responded
            .filter_map(|part| part.approval.as_ref())
            .map(|given| InterruptResponse {
                interrupt_id: given.id.clone(),
                approve: given.approved == Some(true),
                input: None,
                reason: given.reason.clone(),
            })
            .collect();
        if answers.is_empty() {
            return Err(ApiError::bad_request(
                "messages must end with a user message, or with one that answers an approval.",
            ));
        }
        Ok(Opening::Responses(answers, caller.approval()))
    }

    /// Empty if the last of them has no usable text.
    fn prompts(&self) -> Vec<String> {
        let asked = self.messages.iter().filter(|message| message.role == "user");
        let texts: Vec<_> = asked.map(|message| user_text(&message.parts).ok()).collect();
        match texts.last() {
            Some(Some(_)) => texts.into_iter().flatten().collect(),
            _ => Vec::new(),
        }
    }
}

/// It regenerates even when its question never reached us. It has the user's messages as the front end shows them.
struct RetryButton(Vec<String>);

#[async_trait::async_trait]
impl Intent for RetryButton {
    async fn opening(
        &self,
        sessions: &Sessions,
        session: Option<&StoredSession>,
    ) -> std::result::Result<Opening, Refusal> {
        let Some((last, earlier)) = self.0.split_last() else { return Ok(Opening::Regenerate) };
        let stored = match session {
            Some(session) if session.is_running() => return Ok(Opening::Regenerate),
            Some(session) => sessions.last_prompt(session).await?,
            None => None,
        };
        let never_arrived = stored.is_none_or(|stored| stored != *last && earlier.contains(&stored));
        Ok(if never_arrived { Opening::Message(last.clone()) } else { Opening::Regenerate })
    }
}

impl Api {
    async fn check_is_latest_answer(&self, caller: &Caller, request: &AiSdkRequest) -> Result<()> {
        if let Some(asked_for) = request.message_id.as_ref().filter(|id| id.starts_with(ANSWER_PREFIX))
            && let Some(session) = self.sessions.look_up(caller, &request.id).await?
            && ![state_of(&session).answer_began, session.turn]
                .iter()
                .any(|&turn| *asked_for == answer_id(session.summary.key, turn))
        {
            let error = "messageId names an earlier answer. Only the latest can be regenerated.";
            return Err(ApiError::new(StatusCode::CONFLICT, "not_the_latest_answer", error));
        }
        Ok(())
    }
}

fn respond(cursor: Cursor, chunks: Chunks) -> Response {
    ([("x-vercel-ai-ui-message-stream", "v1")], sse::respond(cursor, Translated(chunks))).into_response()
}

/// Run a turn for the Vercel AI SDK's `useChat`
#[utoipa::path(
    post, path = "/ai-sdk/chat", tag = "front ends", operation_id = "ai_sdk_chat",
    request_body = AiSdkRequest,
    responses((status = 200, description = "UI message chunks", body = Object, content_type = "text/event-stream")),
)]
pub async fn chat(State(api): Shared, caller: Caller, headers: HeaderMap, body: Body) -> Result<Response> {
    let mut posted = None;
    let read = |body: &Body| Ok((posted.insert(body.parse::<AiSdkRequest>()?).opening(&caller)?, IfBusy::Queue));
    let (request, opening) = api.turn_request(&caller, &headers, body.with_session_from("id"), read).await?;
    let is_answer = matches!(opening, Opening::Responses(..));
    let started = if let (Opening::Regenerate, Some(posted)) = (&opening, &posted) {
        api.check_is_latest_answer(&caller, posted).await?;
        api.sessions.start(&caller, request, &RetryButton(posted.prompts())).await?
    } else {
        api.sessions.start(&caller, request, &opening).await?
    };
    let chunks = match posted.and_then(|posted| posted.message_id) {
        message_id if is_answer => Chunks::new(message_id, started.turn, Inherited::Known),
        _ => Chunks::new(Some(answer_id(started.key, started.turn)), started.turn, Inherited::Foreign),
    };
    Ok(respond(started.cursor, chunks))
}

/// Replay the message that is being written, from its start
#[utoipa::path(
    get, path = "/ai-sdk/chat/{id}/stream", tag = "front ends", operation_id = "ai_sdk_resume",
    params(("id" = String, Path)),
    responses(
        (status = 200, description = "UI message chunks", body = Object, content_type = "text/event-stream"),
        (status = 204, description = "No turn is running"),
    ),
)]
pub async fn resume(State(api): Shared, caller: Caller, Segment(id): Segment) -> Result<Response> {
    // A page asks on every load, also for a chat that has no message yet.
    let Some(session) =
        api.sessions.look_up(&caller, &id).await?.filter(|session| session.summary.status == Status::Running)
    else {
        return Ok(StatusCode::NO_CONTENT.into_response());
    };
    // The client empties the message first, so the turns before an approval are replayed too.
    let first = state_of(&session).answer_began.clamp(1, session.turn);
    let (from, inherited) =
        if first > session.kept_after { (first, Inherited::Foreign) } else { (session.turn, Inherited::Unseen) };
    let cursor = api.sessions.read_turns(&session, from, session.turn).await?;
    METRICS.resumes.inc();
    Ok(respond(cursor, Chunks::new(Some(answer_id(session.summary.key, first)), session.turn, inherited)))
}
