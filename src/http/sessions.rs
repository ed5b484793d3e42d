//! Listing, following, changing, deleting and cancelling.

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
    body::Body,
    chat::CursorHeader,
    error::{ApiError, Result},
    extract::{self, Query, Segment, page_limit, parameter},
    sse,
    turn_request::checked_id,
};
use crate::{
    protocol::{Event, Stage, is_blank, plain_text, timestamp},
    session::{Caller, Listing, Words},
    store::{Filter, Overview, Status},
    telemetry::metrics::METRICS,
};

const SESSIONS_PER_PAGE: usize = 50;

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
    /// Only sessions whose title and messages hold all these words. A page may then be short and still have a `nextCursor`.
    #[param(max_length = 1000)]
    q: Option<String>,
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

/// At least one of the two.
#[derive(Deserialize, Validate, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionChange {
    #[validate(custom(function = plain_text))]
    #[schema(min_length = 1, max_length = 200)]
    title: Option<String>,
    /// A `trackingId`. The newest branch through that message becomes the active one.
    active_message: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Cancellation {
    cancelled: bool,
}

impl From<Overview> for SessionSummary {
    fn from(Overview { id, title, status, created_at, updated_at, .. }: Overview) -> Self {
        Self { id, title, status, created_at: timestamp(created_at), updated_at: timestamp(updated_at) }
    }
}

/// List or search sessions, newest activity first
#[utoipa::path(
    get, path = "/sessions", tag = "sessions", operation_id = "list_sessions",
    params(ListQuery),
    responses((status = 200, description = "One page", body = SessionPage)),
)]
pub async fn list(State(api): Shared, caller: Caller, Query(query): Query<ListQuery>) -> Result<Json<SessionPage>> {
    let limit = page_limit(query.limit.as_deref(), SESSIONS_PER_PAGE)?;
    let position = |text: &str| text.split_once('_').and_then(|(at, key)| Some((at.parse().ok()?, key.parse().ok()?)));
    let before = parameter("cursor", query.cursor.as_deref(), "the nextCursor of an earlier page", position)?;
    let status = parameter("status", query.status.as_deref(), "idle, running or interrupted", |text| {
        serde_json::from_value(text.into()).ok()
    })?;
    let words = Words::of(query.q.as_deref().unwrap_or_default())?;
    let named = checked_id("userId", query.user_id)?;
    if caller.user_id().zip(named.as_ref()).is_some_and(|(own, named)| own != named) {
        return Ok(Json(SessionPage { sessions: Vec::new(), next_cursor: None }));
    }
    let owner = caller.user_id().cloned().or(named);
    let filter = Filter { owner, status, before: before.unwrap_or((i64::MAX, 0)), limit };
    let Listing { sessions, next } = api.sessions.list(filter, &words).await?;
    let next_cursor = next.map(|(at, key)| format!("{at}_{key}"));
    Ok(Json(SessionPage { sessions: sessions.into_iter().map(SessionSummary::from).collect(), next_cursor }))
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

/// Rename a session, or make another branch the active one
#[utoipa::path(
    patch, path = "/sessions/{id}", tag = "sessions", operation_id = "rename",
    params(("id" = String, Path)),
    request_body = SessionChange,
    responses((status = 200, description = "The session, changed", body = SessionSummary)),
)]
pub async fn change(
    State(api): Shared,
    caller: Caller,
    Segment(id): Segment,
    body: Result<Body>,
) -> Result<Json<SessionSummary>> {
    let session = api.sessions.find(&caller, &id).await?;
    let SessionChange { title, active_message } = body?.parse()?;
    if title.is_none() && active_message.is_none() {
        return Err(ApiError::bad_request("The body needs title or activeMessage."));
    }
    if title
        .as_ref()
        .is_some_and(|title| is_blank(title) || api.sessions.services.policies.moderate(Stage::Input, title).is_some())
    {
        return Err(ApiError::bad_request("title must not be blank or hold a blocked term. Choose another."));
    }
    // First, since it alone may be refused.
    if let Some(tracking_id) = active_message {
        api.sessions.activate(&session, &tracking_id).await?;
    }
    if let Some(title) = title {
        api.sessions.store.rename(session.overview.key, &title).await?;
    }
    Ok(Json(api.sessions.find(&caller, &id).await?.overview.into()))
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
