//! Rating a message, and listing the ratings.

use axum::{Json, extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    Shared,
    access::Trusted,
    body::Body,
    error::{ApiError, Result},
    extract::{Query, Segment, page_limit, parameter},
    turn_request::checked_id,
};
use crate::{
    protocol::{Feedback, Rating, Stage, is_blank, timestamp},
    session::{Caller, RatedMessage, read_stored},
    store::{FeedbackFilter, FeedbackPlace, ListedFeedback},
};

const FEEDBACK_PER_PAGE: usize = 50;

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct FeedbackQuery {
    #[param(value_type = Option<u32>, minimum = 1)]
    limit: Option<String>,
    /// An earlier page's `nextCursor`.
    cursor: Option<String>,
    /// Only in this user's sessions.
    user_id: Option<String>,
    #[param(value_type = Option<Rating>, inline)]
    rating: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct FeedbackPage {
    feedback: Vec<FeedbackRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct FeedbackRow {
    session_id: String,
    /// The session's owner.
    #[serde(skip_serializing_if = "Option::is_none")]
    user_id: Option<String>,
    #[serde(flatten)]
    message: RatedMessage,
    updated_at: String,
}

/// Rate a message, in place of any earlier feedback on it
#[utoipa::path(
    put, path = "/sessions/{id}/messages/{trackingId}/feedback", tag = "data", operation_id = "give_feedback",
    params(("id" = String, Path), ("trackingId" = String, Path)),
    request_body = Feedback,
    responses((status = 200, description = "The feedback, as it is kept", body = Feedback)),
)]
pub async fn give(
    State(api): Shared,
    caller: Caller,
    Segment((id, tracking_id)): Segment<(String, String)>,
    body: Result<Body>,
) -> Result<Json<Feedback>> {
    let session = api.sessions.find(&caller, &id).await?;
    let mut feedback: Feedback = body?.parse()?;
    feedback.comment.take_if(|comment| is_blank(comment));
    let policies = &api.sessions.services.policies;
    if feedback.comment.as_ref().is_some_and(|comment| policies.moderate(Stage::Input, comment).is_some()) {
        return Err(ApiError::bad_request("comment must not hold a blocked term. Say it in other words."));
    }
    api.sessions.tree(&session).rate(&tracking_id, Some(feedback.clone())).await?;
    Ok(Json(feedback))
}

/// Take a message's feedback back
#[utoipa::path(
    delete, path = "/sessions/{id}/messages/{trackingId}/feedback", tag = "data", operation_id = "withdraw_feedback",
    params(("id" = String, Path), ("trackingId" = String, Path)),
    responses((status = 204, description = "The message has none")),
)]
pub async fn withdraw(
    State(api): Shared,
    caller: Caller,
    Segment((id, tracking_id)): Segment<(String, String)>,
) -> Result<StatusCode> {
    api.sessions.tree(&api.sessions.find(&caller, &id).await?).rate(&tracking_id, None).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List feedback, newest first
#[utoipa::path(
    get, path = "/feedback", tag = "data", operation_id = "list_feedback",
    params(FeedbackQuery),
    responses((status = 200, description = "One page", body = FeedbackPage)),
)]
pub async fn list(State(api): Shared, _: Trusted, Query(query): Query<FeedbackQuery>) -> Result<Json<FeedbackPage>> {
    let limit = page_limit(query.limit.as_deref(), FEEDBACK_PER_PAGE)?;
    let before = parameter("cursor", query.cursor.as_deref(), "the nextCursor of an earlier page", read_cursor)?;
    let rating =
        parameter("rating", query.rating.as_deref(), "up or down", |text| serde_json::from_value(text.into()).ok())?;
    let (owner, before) = (checked_id("userId", query.user_id)?, before.unwrap_or((i64::MAX, 0, 0)));
    let found = api.sessions.store.list_feedback(&FeedbackFilter { owner, rating, before, limit: limit + 1 }).await?;
    let last = (found.len() > limit).then(|| found[limit - 1].place);
    let row = |ListedFeedback { place: (at, ..), session_id, owner, details }| {
        let message = read_stored(&session_id, "feedback", &details)?;
        Some(FeedbackRow { session_id, user_id: owner, message, updated_at: timestamp(at) })
    };
    Ok(Json(FeedbackPage {
        feedback: found.into_iter().take(limit).filter_map(row).collect(),
        next_cursor: last.map(|(at, session, message)| format!("{at}_{session}_{message}")),
    }))
}

fn read_cursor(text: &str) -> Option<FeedbackPlace> {
    let numbers: Option<Vec<i64>> = text.split('_').map(|number| number.parse().ok()).collect();
    <[i64; 3]>::try_from(numbers?).ok().map(FeedbackPlace::from)
}
