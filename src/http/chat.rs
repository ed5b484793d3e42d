//! Starting turns, and reading them as JSON or as a stream.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    Api, Shared,
    attachments::ChatBody,
    body::Body,
    error::{ApiError, Result},
    extract::{self, Query},
    sse,
    turn_request::{Addressing, ChatRequest},
};
use crate::{
    agent::Prompt,
    outbound::encode_component,
    protocol::{Done, Event, EventId},
    session::{Caller, Ended, Refusal, Started, log_damage},
    telemetry::metrics::METRICS,
};

/// The whole body, for the API's description.
#[derive(ToSchema)]
#[schema(as = ChatBody)]
#[expect(dead_code)]
struct Described {
    #[serde(flatten)]
    request: ChatRequest,
    #[serde(flatten)]
    addressing: Addressing,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Accepted {
    session_id: String,
    turn_id: EventId,
    /// `new EventSource(streamUrl)` plays this one turn.
    stream_url: String,
}

#[derive(Serialize, ToSchema)]
struct Answered {
    #[serde(flatten)]
    done: Done,
    /// Equal to `reply`.
    answer: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct StreamQuery {
    #[param(required = true)]
    session_id: Option<String>,
    /// Only this turn.
    #[param(value_type = Option<i64>)]
    turn_id: Option<String>,
    /// The cursor, if there is no `Last-Event-ID` header.
    #[param(value_type = Option<i64>)]
    last_event_id: Option<String>,
    /// From `streamUrl`, in place of a credential.
    token: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code)]
pub struct KeyHeader {
    /// A repeat with the same key joins or replays the first request's turn.
    #[param(rename = "Idempotency-Key", nullable = false)]
    key: Option<String>,
    /// From a back end: the user's own token, which tools send as `{caller.token}`.
    #[param(rename = "X-User-Token", nullable = false)]
    user_token: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code)]
pub struct CursorHeader {
    /// The id of the last event that the client has.
    #[param(rename = "Last-Event-ID", nullable = false)]
    cursor: Option<i64>,
}

impl Api {
    /// Also says whether the request asks for `background`.
    async fn start(&self, caller: &Caller, headers: &HeaderMap, body: ChatBody) -> Result<(Started, bool)> {
        let ChatBody { body, attachments, share: _share } = body;
        let read = |body: &Body| {
            let asked: ChatRequest = body.parse()?;
            let (if_busy, is_background) = (asked.if_busy.unwrap_or_default(), asked.background.unwrap_or(false));
            let (client_tools, if_invalid) = (asked.client_tools(), asked.if_invalid.unwrap_or_default());
            let opening = asked.opening(caller, attachments?)?;
            for Prompt { text, attachments, .. } in opening.prompts() {
                self.check_files(text, attachments).map_err(Refusal::from)?;
            }
            Ok(((client_tools, if_invalid, is_background, opening), if_busy))
        };
        let (mut request, (client_tools, if_invalid, is_background, opening)) =
            self.turn_request(caller, headers, body, read).await?;
        (request.extras.client_tools, request.if_invalid) = (client_tools, if_invalid);
        Ok((self.sessions.start(caller, request, &opening).await?, is_background))
    }

    async fn answer<T: Serialize>(
        &self,
        caller: Caller,
        headers: HeaderMap,
        body: ChatBody,
        shape: fn(Done) -> T,
    ) -> Result<Response> {
        let (Started { session_id, secret, turn, mut cursor, .. }, is_background) =
            Box::pin(self.start(&caller, &headers, body)).await?;
        if is_background {
            let stream_url = self.stream_url(
                &format!("/chat/stream?sessionId={}&turnId={turn}", encode_component(&session_id)),
                &secret,
            );
            return Ok((StatusCode::ACCEPTED, Json(Accepted { session_id, turn_id: turn, stream_url })).into_response());
        }
        let mut last = None;
        let error = loop {
            match cursor.next().await {
                Ok(mut batches) => last = batches.pop(),
                Err(Ended::Cut(why)) => break ApiError::cut_off(why),
                Err(Ended::TurnOver) => match last.and_then(|batch| batch.last_event()) {
                    Some(Event::Done(done)) => return Ok(Json(shape(done)).into_response()),
                    Some(Event::Error(error)) => break ApiError::failed_turn(error),
                    _ => {
                        log_damage(&session_id, "events", "the last event of a turn cannot be read");
                        break Refusal::Damaged.into();
                    }
                },
            }
        };
        Err(error.in_turn(session_id, turn))
    }

    /// A fetch-based client repeats its POST to reconnect.
    async fn resume_post(
        &self,
        caller: &Caller,
        headers: &HeaderMap,
        body: ChatBody,
        query: StreamQuery,
    ) -> Result<Response> {
        let key = extract::idempotency_key(caller, headers)?;
        let named =
            body.body.0["sessionId"].as_str().map(String::from).or(query.session_id).filter(|id| !id.is_empty());
        let keyed = match &key {
            Some(key) => self.sessions.store.find_keyed(key).await?,
            None => None,
        };
        let keyed = keyed.filter(|keyed| named.as_ref().is_none_or(|id| *id == keyed.session_id));
        let session = match named.as_ref().or(keyed.as_ref().map(|keyed| &keyed.session_id)) {
            Some(id) => self.sessions.find(caller, id).await?,
            None if key.is_some() => return Err(Refusal::NoSession.into()),
            None => {
                return Err(ApiError::bad_request(
                    "To resume with Last-Event-ID, send the sessionId or the first request's Idempotency-Key.",
                ));
            }
        };
        let turn = keyed.map(|keyed| keyed.turn).or(extract::turn_id(query.turn_id.as_deref())?);
        self.read_turn(&session, extract::cursor(headers, None)?, turn).await
    }

    async fn read_turn(
        &self,
        session: &crate::store::StoredSession,
        after: Option<EventId>,
        turn: Option<EventId>,
    ) -> Result<Response> {
        let cursor = self.sessions.read_turn(session, after, turn).await?;
        METRICS.resumes.inc_by(u64::from(cursor.is_some() && after.is_some()));
        Ok(sse::events(cursor, turn.or(Some(session.turn))))
    }
}

/// Run a turn and answer with its outcome
#[utoipa::path(
    post, path = "/chat", tag = "turns",
    params(KeyHeader),
    request_body(content = Described, example = json!({"message": "Calculate 128 divided by 4."})),
    responses(
        (status = 200, description = "The turn has ended", body = Done),
        (status = 202, description = "With `background`: the turn has started", body = Accepted),
    ),
)]
pub async fn chat(State(api): Shared, caller: Caller, headers: HeaderMap, body: ChatBody) -> Result<Response> {
    api.answer(caller, headers, body, |done| done).await
}

/// Another name for `/chat`
#[utoipa::path(
    post, path = "/api/chat", tag = "turns",
    params(KeyHeader),
    request_body(content = Described, example = json!({"message": "Calculate 128 divided by 4."})),
    responses(
        (status = 200, description = "The turn has ended", body = Done),
        (status = 202, description = "With `background`: the turn has started", body = Accepted),
    ),
)]
pub async fn api_chat(api: Shared, caller: Caller, headers: HeaderMap, body: ChatBody) -> Result<Response> {
    chat(api, caller, headers, body).await
}

/// Another name for `/chat`, whose reply also has `answer`
#[utoipa::path(
    post, path = "/ai/ask", tag = "turns",
    params(KeyHeader),
    request_body(content = Described, example = json!({"message": "Calculate 128 divided by 4."})),
    responses(
        (status = 200, description = "The turn has ended", body = Answered),
        (status = 202, description = "With `background`: the turn has started", body = Accepted),
    ),
)]
pub async fn ask(State(api): Shared, caller: Caller, headers: HeaderMap, body: ChatBody) -> Result<Response> {
    api.answer(caller, headers, body, |done| Answered { answer: done.reply.clone(), done }).await
}

/// Run a turn and stream its events
///
/// With `Last-Event-ID` it starts no turn, and resumes as the GET does.
#[utoipa::path(
    post, path = "/chat/stream", tag = "turns",
    params(KeyHeader, CursorHeader),
    request_body(content = Described, example = json!({"message": "Calculate 128 divided by 4."})),
    responses(
        (status = 200, description = "Each event's `data`", body = Event, content_type = "text/event-stream"),
        (status = 204, description = "Nothing follows the cursor"),
    ),
)]
pub async fn stream(
    State(api): Shared,
    caller: Caller,
    headers: HeaderMap,
    Query(query): Query<StreamQuery>,
    body: ChatBody,
) -> Result<Response> {
    if extract::header_text(&headers, "last-event-id").is_some() {
        return Box::pin(api.resume_post(&caller, &headers, body, query)).await;
    }
    let (started, _) = api.start(&caller, &headers, body).await?;
    Ok(sse::events(Some(started.cursor), Some(started.turn)))
}

/// Rejoin a turn's stream
///
/// Sends what follows the cursor, or the latest turn from its start, up to the first `done` or `error`.
#[utoipa::path(
    get, path = "/chat/stream", tag = "turns",
    params(StreamQuery, CursorHeader),
    responses(
        (status = 200, description = "Each event's `data`", body = Event, content_type = "text/event-stream"),
        (status = 204, description = "Nothing follows the cursor"),
    ),
)]
pub async fn resume(State(api): Shared, headers: HeaderMap, Query(query): Query<StreamQuery>) -> Result<Response> {
    let id = query.session_id.as_deref().filter(|id| !id.is_empty());
    let stream = async {
        let session = api.session_to_stream(&headers, id, query.token.as_deref()).await?;
        let after = extract::cursor(&headers, query.last_event_id.as_deref())?;
        api.read_turn(&session, after, extract::turn_id(query.turn_id.as_deref())?).await
    };
    stream.await.or_else(|refusal| sse::keep_trying(&headers, refusal))
}
