//! The Vercel AI SDK's UI messages, as a view of the conversation.

mod chunks;
mod messages;
mod request;

use std::sync::Arc;

use axum::{
    Json,
    extract::{Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
pub(super) use chunks::Chunks;
use request::AiSdkRequest;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::{
    Api, Shared,
    error::{ApiError, Result},
    extract::{Query, Segment, parameter},
    files::FileUrls,
    frontend::{self, Chat, FrontEnd, Posted, Submitted, answer_id},
};
use crate::{
    conversation::TurnKind,
    protocol::{Event, EventId},
    session::{Caller, Cursor, Refusal},
    store::{Key, StoredSession},
    telemetry::metrics::METRICS,
};

impl Chat for Chunks {
    const SESSION_FIELD: &str = "id";
    /// The id of the message that the request continues.
    type Extra = Option<String>;

    fn read(body: &[u8]) -> Result<(Posted, Self::Extra)> {
        request::read(body)
    }
}

impl FrontEnd for Chunks {
    const TRAILER: &str = frontend::DONE_FRAME;

    fn translate(&mut self, event: Event, out: &mut Vec<Value>) {
        self.push(event, out);
    }

    fn history(session: Key, events: Vec<Event>, urls: &FileUrls) -> Vec<Value> {
        messages::draw(session, events, urls)
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AiSdkHistory {
    /// `UIMessage`s, for `useChat` to start with.
    #[schema(value_type = Vec<Object>)]
    messages: Vec<Value>,
    /// As `before`, it gives older messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    older_cursor: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct HistoryQuery {
    /// An earlier answer's `olderCursor`.
    before: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ResumeQuery {
    /// Replay the latest answer even if it has ended.
    #[param(value_type = Option<bool>)]
    ended: Option<String>,
}

impl Api {
    fn stream_chunks(
        self: &Arc<Self>,
        session_id: String,
        chunks: Chunks,
        first: Vec<Event>,
        cursor: Option<Cursor>,
    ) -> Response {
        let stream = frontend::stream(chunks, self, session_id, first, cursor);
        ([("x-vercel-ai-ui-message-stream", "v1")], stream).into_response()
    }

    /// From its start, since the client empties the message first. Turns that have ended come from the conversation.
    async fn replay_latest_answer(self: &Arc<Self>, session: &StoredSession) -> Result<Option<Response>> {
        let ended = self.sessions.tree(session).latest_answer(frontend::HISTORY_PAGE).await?;
        let (cursor, last_turn) = match ended.iter().rev().find_map(Event::turn_started) {
            _ if session.is_running() => (self.sessions.read_turn(session, None, None).await?, session.turn),
            Some(last_turn) => (None, last_turn),
            None => return Ok(None),
        };
        let chunks = Chunks::new(session.overview.key, last_turn, None);
        Ok(Some(self.stream_chunks(session.overview.id.clone(), chunks, ended, cursor)))
    }

    /// A request that is posted again gets the answer that it was first given, if that is still the latest.
    async fn answer_again(self: &Arc<Self>, caller: &Caller, session_id: &str, posted: &Posted) -> Result<Response> {
        let (session, true) = (self.sessions.look_up(caller, session_id).await?, posted.ends_with_user_message())
        else {
            return Err(match posted.responses.is_empty() {
                true => {
                    ApiError::bad_request("messages must end with a user message, or with one that answers a call.")
                }
                false => Refusal::NothingToAnswer.into(),
            });
        };
        let (session, id) =
            (session.ok_or(Refusal::NoSession)?, posted.last_user_message().and_then(|last| last.id.as_deref()));
        if !self.sessions.tree(&session).was_asked_last(id.unwrap_or_default()).await? {
            return Err(Refusal::NothingNew.into());
        }
        self.replay_latest_answer(&session).await?.ok_or(Refusal::NothingNew.into())
    }
}

/// Run a turn for the Vercel AI SDK's `useChat`
#[utoipa::path(
    post, path = "/ai-sdk/chat", tag = "front ends", operation_id = "ai_sdk_chat",
    request_body = AiSdkRequest,
    responses((status = 200, description = "UI message chunks", body = Object, content_type = "text/event-stream")),
)]
pub async fn chat(State(api): Shared, caller: Caller, request: Request) -> Result<Response> {
    let Submitted { session_id, posted, extra: message_id, started } =
        Box::pin(api.submit::<Chunks>(&caller, request)).await?;
    let Some(started) = started else { return Box::pin(api.answer_again(&caller, &session_id, &posted)).await };
    if started.kind == TurnKind::Retry {
        // The client has dropped the failed answer, with the steps that had finished.
        let session = api.sessions.find(&caller, &session_id).await?;
        return Box::pin(api.replay_latest_answer(&session)).await?.ok_or(Refusal::NoSession.into());
    }
    let continued = (started.kind == TurnKind::Responses)
        .then(|| message_id.unwrap_or_else(|| answer_id(started.key, started.turn)));
    Ok(api.stream_chunks(
        session_id,
        Chunks::new(started.key, started.turn, continued),
        Vec::new(),
        Some(started.cursor),
    ))
}

/// A chat's messages, for `useChat`
///
/// An unknown id gives an empty list. A running turn's question is included, and its answer comes by resuming.
#[utoipa::path(
    get, path = "/ai-sdk/chat/{id}", tag = "front ends", operation_id = "ai_sdk_history",
    params(("id" = String, Path), HistoryQuery),
    responses((status = 200, description = "The active path", body = AiSdkHistory)),
)]
pub async fn history(
    State(api): Shared,
    caller: Caller,
    Segment(id): Segment,
    Query(query): Query<HistoryQuery>,
) -> Result<Json<AiSdkHistory>> {
    let session = api.sessions.look_up(&caller, &id).await?;
    let before = parameter("before", query.before.as_deref(), "an olderCursor", |text| text.parse::<EventId>().ok())?;
    let (messages, older) = match session {
        Some(session) => frontend::history::<Chunks>(&api, &session, before).await?,
        None => (Vec::new(), None),
    };
    Ok(Json(AiSdkHistory { messages, older_cursor: older.map(|id| id.to_string()) }))
}

/// Replay the answer that is being written, from its start
#[utoipa::path(
    get, path = "/ai-sdk/chat/{id}/stream", tag = "front ends", operation_id = "ai_sdk_resume",
    params(("id" = String, Path), ResumeQuery),
    responses(
        (status = 200, description = "UI message chunks", body = Object, content_type = "text/event-stream"),
        (status = 204, description = "There is nothing to replay"),
    ),
)]
pub async fn resume(
    State(api): Shared,
    caller: Caller,
    Segment(id): Segment,
    Query(query): Query<ResumeQuery>,
) -> Result<Response> {
    // A page asks on every load, also for a chat that has no message yet.
    let session = api.sessions.look_up(&caller, &id).await?;
    let wants_ended =
        parameter("ended", query.ended.as_deref(), "true or false", |text| text.parse().ok())? == Some(true);
    let replay = match session.filter(|session| session.is_running() || wants_ended) {
        Some(session) => api.replay_latest_answer(&session).await?,
        None => None,
    };
    METRICS.resumes.inc_by(replay.is_some().into());
    Ok(replay.unwrap_or_else(|| StatusCode::NO_CONTENT.into_response()))
}
