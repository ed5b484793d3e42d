//! Listing, reading, following, renaming, deleting and cancelling.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::Response,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use validator::Validate;

use super::{
    Shared,
    chat::CursorHeader,
    error::{ApiError, Result},
    extract::{self, Body, Query, Segment, parameter},
    sse,
};
use crate::{
    outbound::encode_component,
    protocol::{Component, Event, EventId, Interrupt, Message, Stage, is_blank, plain_text, timestamp},
    session::{Caller, read_stored, state_of},
    store::{Filter, Status, Summary},
    telemetry::metrics::METRICS,
};

const SESSIONS_PER_PAGE: usize = 50;
const MESSAGES_PER_PAGE: usize = 200;
/// A larger `limit` gets this many.
const LARGEST_PAGE: usize = 1000;
/// A page of messages ends with the one that reaches this.
const PAGE_MAX_BYTES: usize = 4 << 20;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionSummary {
    id: String,
    title: String,
    status: Status,
    created_at: String,
    updated_at: String,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionPage {
    sessions: Vec<SessionSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    #[serde(flatten)]
    summary: SessionSummary,
    /// Those of the `messageAddedEvent`s up to `lastEventId`.
    messages: Vec<Message>,
    /// As `before`, it gives the page of older messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    older_cursor: Option<String>,
    /// While a turn runs, the id just before its `session` event.
    last_event_id: EventId,
    interrupts: Vec<Interrupt>,
    /// Those of this page's calls, and of a paused step.
    components: Vec<Component>,
    /// Follows on from `lastEventId`.
    events_url: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    #[param(value_type = Option<u32>, minimum = 1)]
    limit: Option<String>,
    /// An earlier page's `nextCursor`.
    cursor: Option<String>,
    /// Only this user's sessions.
    user_id: Option<String>,
    #[param(value_type = Option<Status>, inline)]
    status: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ReadQuery {
    #[param(value_type = Option<u32>, minimum = 1)]
    limit: Option<String>,
    /// An earlier page's `olderCursor`.
    before: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct FollowQuery {
    /// The cursor, if there is no `Last-Event-ID` header.
    #[param(value_type = Option<i64>)]
    last_event_id: Option<String>,
    /// From `eventsUrl`, in position of a credential.
    token: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct CancelQuery {
    /// Only if this turn is the running one.
    #[param(value_type = Option<i64>)]
    turn_id: Option<String>,
}

#[derive(Deserialize, Validate, ToSchema)]
pub struct Renaming {
    #[validate(custom(function = plain_text))]
    #[schema(min_length = 1, max_length = 200)]
    title: String,
}

#[derive(Serialize, ToSchema)]
pub struct Cancellation {
    cancelled: bool,
}

impl From<Summary> for SessionSummary {
    fn from(Summary { id, title, status, created_at, updated_at, .. }: Summary) -> Self {
        Self { id, title, status, created_at: timestamp(created_at), updated_at: timestamp(updated_at) }
    }
}

fn limit(text: Option<&str>, default: usize) -> Result<usize> {
    let limit = parameter("limit", text, "a whole number above 0", |text| {
        text.parse::<usize>().ok().filter(|limit| *limit > 0)
    })?;
    Ok(limit.unwrap_or(default).min(LARGEST_PAGE))
}

/// List sessions, newest activity first
#[utoipa::path(
    get, path = "/sessions", tag = "sessions", operation_id = "list_sessions",
    params(ListQuery),
    responses((status = 200, description = "One page", body = SessionPage)),
)]
pub async fn list(State(api): Shared, caller: Caller, Query(query): Query<ListQuery>) -> Result<Json<SessionPage>> {
    let limit = limit(query.limit.as_deref(), SESSIONS_PER_PAGE)?;
    let position = |text: &str| text.split_once('_').and_then(|(at, key)| Some((at.parse().ok()?, key.parse().ok()?)));
    let before = parameter("cursor", query.cursor.as_deref(), "the nextCursor of an earlier page", position)?;
    let status = parameter("status", query.status.as_deref(), "idle, running or interrupted", |text| {
        serde_json::from_value(text.into()).ok()
    })?;
    let named = super::chat::checked_id("userId", query.user_id)?;
    if caller.user_id().zip(named.as_ref()).is_some_and(|(own, named)| own != named) {
        return Ok(Json(SessionPage { sessions: Vec::new(), next_cursor: None }));
    }
    let owner = caller.user_id().cloned().or(named);
    let mut found = api
        .sessions
        .store
        .list(&Filter { owner, status, before: before.unwrap_or((i64::MAX, 0)), limit: limit + 1 })
        .await?;
    let next_cursor =
        (found.len() > limit).then(|| format!("{}_{}", found[limit - 1].updated_at, found[limit - 1].key));
    found.truncate(limit);
    Ok(Json(SessionPage { sessions: found.into_iter().map(SessionSummary::from).collect(), next_cursor }))
}

/// Read a session and its latest messages
#[utoipa::path(
    get, path = "/sessions/{id}", tag = "sessions",
    params(("id" = String, Path), ReadQuery),
    responses((status = 200, description = "The session", body = Session)),
)]
pub async fn read(
    State(api): Shared,
    caller: Caller,
    Segment(id): Segment,
    Query(query): Query<ReadQuery>,
) -> Result<Json<Session>> {
    let session = api.sessions.find(&caller, &id).await?;
    let limit = limit(query.limit.as_deref(), MESSAGES_PER_PAGE)?;
    let before = parameter("before", query.before.as_deref(), "the olderCursor of an earlier page", |text| {
        text.parse::<EventId>().ok()
    })?;
    let is_running = session.is_running();
    let last_event_id = if is_running { session.turn - 1 } else { session.last_event };
    let newest = before.unwrap_or(EventId::MAX).min(last_event_id + 1);
    let page = api.sessions.store.messages(session.summary.key, newest, limit, PAGE_MAX_BYTES).await?;

    let mut components: Vec<Component> = Vec::new();
    for drawn in page.entries.iter().filter_map(|entry| entry.components.as_deref()) {
        components.append(&mut read_stored(&id, "components", drawn).unwrap_or_default());
    }
    let state = state_of(&session);
    components.extend(state.step.iter().filter(|_| before.is_none()).flat_map(|step| step.components.clone()));
    Ok(Json(Session {
        messages: page.entries.iter().filter_map(|entry| read_stored(&id, "message", &entry.message)).collect(),
        older_cursor: page.entries.first().filter(|_| page.has_older).map(|oldest| oldest.event.to_string()),
        interrupts: state.interrupts().filter(|_| !is_running).cloned().collect(),
        events_url: api.stream_url(
            &format!("/sessions/{}/events?lastEventId={last_event_id}", encode_component(&id)),
            &session.secret,
        ),
        summary: session.summary.into(),
        last_event_id,
        components,
    }))
}

/// Follow a session, turn after turn
///
/// Sends what follows the cursor, or all that is kept. The stream does not end by itself.
#[utoipa::path(
    get, path = "/sessions/{id}/events", tag = "sessions",
    params(("id" = String, Path), FollowQuery, CursorHeader),
    responses((status = 200, description = "Each event's `data`", body = Event, content_type = "text/event-stream")),
)]
pub async fn events(
    State(api): Shared,
    headers: HeaderMap,
    Segment(id): Segment,
    Query(query): Query<FollowQuery>,
) -> Result<Response> {
    let stream = async {
        let session = api.session_to_stream(&headers, Some(&id), query.token.as_deref()).await?;
        let after = extract::cursor(&headers, query.last_event_id.as_deref())?;
        let cursor = api.sessions.follow(&session, after).await?;
        METRICS.resumes.inc_by(u64::from(after.is_some()));
        Ok(sse::events(Some(cursor), None))
    };
    stream.await.or_else(|refusal| sse::keep_trying(&headers, refusal))
}

/// Rename a session
#[utoipa::path(
    patch, path = "/sessions/{id}", tag = "sessions",
    params(("id" = String, Path)),
    request_body = Renaming,
    responses((status = 200, description = "The session, renamed", body = SessionSummary)),
)]
pub async fn rename(
    State(api): Shared,
    caller: Caller,
    Segment(id): Segment,
    body: Result<Body>,
) -> Result<Json<SessionSummary>> {
    let summary = api.sessions.find(&caller, &id).await?.summary;
    let Renaming { title } = body?.parse()?;
    if is_blank(&title) || api.sessions.agent.policies.moderate(Stage::Input, &title).is_some() {
        return Err(ApiError::bad_request("title must not be blank or hold a blocked term. Choose another."));
    }
    api.sessions.store.rename(summary.key, &title).await?;
    Ok(Json(Summary { title, ..summary }.into()))
}

/// Stop a session's turn, close its streams and remove all of it
#[utoipa::path(
    delete, path = "/sessions/{id}", tag = "sessions", operation_id = "delete_session",
    params(("id" = String, Path)),
    responses((status = 204, description = "It is gone")),
)]
pub async fn delete(State(api): Shared, caller: Caller, Segment(id): Segment) -> Result<StatusCode> {
    api.sessions.delete(&api.sessions.find(&caller, &id).await?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Cancel the running turn, keeping its text so far
#[utoipa::path(
    post, path = "/sessions/{id}/cancel", tag = "sessions",
    params(("id" = String, Path), CancelQuery),
    responses((status = 200, description = "Whether a turn was cancelled", body = Cancellation)),
)]
pub async fn cancel(
    State(api): Shared,
    caller: Caller,
    Segment(id): Segment,
    Query(query): Query<CancelQuery>,
) -> Result<Json<Cancellation>> {
    let session = api.sessions.find(&caller, &id).await?;
    Ok(Json(Cancellation {
        cancelled: api.sessions.cancel(&session, extract::turn_id(query.turn_id.as_deref())?).await?,
    }))
}
