//! Starting turns, and reading them as JSON or as a stream.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};
use validator::{Validate, ValidationError};

use super::{
    Api, Shared,
    error::{ApiError, Result},
    extract::{self, Body, Query},
    sse,
};
use crate::{
    agent::{InterruptResponse, Opening},
    outbound::encode_component,
    protocol::{Context, Done, Event, EventId, is_blank, plain_text},
    session::{Caller, Ended, IfBusy, Refusal, Started, TurnRequest, log_damage},
    telemetry::metrics::METRICS,
};

/// Exactly one of `message`, `responses` and `regenerate`.
#[derive(Deserialize, Validate, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChatRequest {
    /// Text, not blank.
    #[validate(custom(function = not_blank))]
    message: Option<String>,
    /// An answer to each open interrupt.
    responses: Option<Vec<PostedResponse>>,
    /// Take back all that follows the last user message, and answer it again.
    regenerate: Option<bool>,
    if_busy: Option<IfBusy>,
    /// On `/chat`: answer 202 as soon as the turn has started.
    background: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = InterruptResponse)]
struct PostedResponse {
    interrupt_id: String,
    approve: bool,
    /// Replaces the call's arguments.
    #[schema(value_type = Option<Object>)]
    input: Option<Map<String, Value>>,
    /// For the model, if the call is refused.
    reason: Option<String>,
}

/// The fields that say for which session and user a turn is.
#[derive(Deserialize, Validate, ToSchema)]
pub struct Addressing {
    /// Absent or empty: a new session. Unknown: one is created under this id.
    #[serde(rename = "sessionId")]
    #[schema(max_length = 200)]
    session_id: Option<String>,
    /// Only a trusted caller's counts. `executionContext` is read too.
    #[serde(alias = "executionContext")]
    #[validate(nested)]
    execution_context: Option<Context>,
    /// Short for `execution_context.user_id`.
    #[serde(rename = "userId")]
    user_id: Option<String>,
}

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
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code)]
pub struct CursorHeader {
    /// The id of the last event that the client has.
    #[param(rename = "Last-Event-ID", nullable = false)]
    cursor: Option<i64>,
}

fn not_blank(text: &str) -> std::result::Result<(), ValidationError> {
    if is_blank(text) { Err(ValidationError::new("blank").with_message("must not be blank".into())) } else { Ok(()) }
}

/// Absent and empty mean the same.
pub fn checked_id(field: &str, id: Option<String>) -> Result<Option<String>> {
    let check =
        |id: String| plain_text(&id).map(|()| id).map_err(|error| ApiError::bad_request(format!("{field} {error}.")));
    id.filter(|id| !id.is_empty()).map(check).transpose()
}

impl Addressing {
    pub fn context(&self) -> Result<Option<Context>> {
        let Some(user_id) = checked_id("userId", self.user_id.clone())? else {
            return Ok(self.execution_context.clone());
        };
        let mut context = self.execution_context.clone().unwrap_or_default();
        context.user_id.get_or_insert(user_id);
        Ok(Some(context))
    }
}

impl ChatRequest {
    fn opening(self, caller: &Caller) -> Result<Opening> {
        let answer = |PostedResponse { interrupt_id, approve, input, reason }| InterruptResponse {
            interrupt_id,
            approve,
            input: input.map(Value::Object),
            reason,
        };
        match (self.message, self.responses, self.regenerate.unwrap_or(false)) {
            (Some(message), None, false) => Ok(Opening::Message(message)),
            (None, Some(responses), false) => {
                Ok(Opening::Responses(responses.into_iter().map(answer).collect(), caller.approval()))
            }
            (None, None, true) => Ok(Opening::Regenerate),
            _ => Err(ApiError::bad_request("The body needs exactly one of message, responses and regenerate.")),
        }
    }
}

impl Api {
    /// Reads the rest of a turn's request around what `read` takes from the body.
    pub(super) async fn turn_request(
        &self,
        caller: &Caller,
        headers: &HeaderMap,
        mut body: Body,
        read: impl FnOnce(&Body) -> Result<(Opening, IfBusy)>,
    ) -> Result<(TurnRequest, Opening)> {
        if let (false, Some(fields)) = (caller.is_trusted(), body.0.as_object_mut()) {
            fields.retain(|name, _| !matches!(name.as_str(), "execution_context" | "executionContext" | "userId"));
        }
        let named = body.0["sessionId"].as_str().map(String::from);
        let request = body.parse::<Addressing>().and_then(|addressing| {
            let ((opening, if_busy), context) = (read(&body)?, addressing.context()?);
            let (session_id, idempotency) =
                (checked_id("sessionId", addressing.session_id)?, body.idempotency(caller, headers)?);
            Ok((TurnRequest { session_id, if_busy, context, idempotency, trail: extract::trail(headers) }, opening))
        });
        if let (Err(_), Some(id)) = (&request, named) {
            // Another user's session is 404 before any other refusal.
            self.sessions.look_up(caller, &id).await?;
        }
        request
    }

    /// Also says whether the request asks for `background`.
    async fn start(&self, caller: &Caller, headers: &HeaderMap, body: Body) -> Result<(Started, bool)> {
        let mut is_background = false;
        let read = |body: &Body| {
            let request: ChatRequest = body.parse()?;
            let if_busy = request.if_busy.unwrap_or_default();
            is_background = request.background.unwrap_or(false);
            Ok((request.opening(caller)?, if_busy))
        };
        let (request, opening) = self.turn_request(caller, headers, body, read).await?;
        Ok((self.sessions.start(caller, request, &opening).await?, is_background))
    }

    async fn answer<T: Serialize>(
        &self,
        caller: Caller,
        headers: HeaderMap,
        body: Body,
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
        body: Body,
        query: StreamQuery,
    ) -> Result<Response> {
        let key = extract::idempotency_key(caller, headers)?;
        let named = body.0["sessionId"].as_str().map(String::from).or(query.session_id).filter(|id| !id.is_empty());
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
pub async fn chat(State(api): Shared, caller: Caller, headers: HeaderMap, body: Body) -> Result<Response> {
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
pub async fn api_chat(api: Shared, caller: Caller, headers: HeaderMap, body: Body) -> Result<Response> {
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
pub async fn ask(State(api): Shared, caller: Caller, headers: HeaderMap, body: Body) -> Result<Response> {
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
    body: Body,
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
