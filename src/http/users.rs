//! Exporting and erasing a user.

use axum::{
    body::Body,
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use futures_util::TryStreamExt;

use super::{
    Shared,
    access::Trusted,
    error::{ApiError, Result},
    export,
    extract::Segment,
    turn_request::checked_id,
};
use crate::session::Caller;

/// Export all of a user's sessions
///
/// JSON Lines: a line for each session, oldest first, with every branch, its feedback and its files. If the store fails
/// midway, the response breaks off.
#[utoipa::path(
    get, path = "/users/{id}/export", tag = "data", operation_id = "export_user",
    params(("id" = String, Path)),
    responses((status = 200, description = "The sessions", body = String, content_type = "application/x-ndjson")),
)]
pub async fn export(State(api): Shared, caller: Caller, Segment(id): Segment) -> Result<Response> {
    if !caller.is_trusted() && caller.user_id() != Some(&id) {
        return Err(ApiError::forbidden("A user may export only their own data. Use one of API_KEYS for another's."));
    }
    let mut export = api.sessions.export(user_id(id)?)?;
    // Read first, so that a store that is away gets its status.
    let first = export.next_session().await?;
    let lines = export::lines(export, first)
        .inspect_err(|error| tracing::warn!(problem = error.message, "An export broke off"));
    let headers = [
        (header::CONTENT_TYPE, "application/x-ndjson"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"conversations.jsonl\""),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((headers, Body::from_stream(lines)).into_response())
}

/// Erase a user: their sessions, files and feedback, and their id in the usage ledger
#[utoipa::path(
    delete, path = "/users/{id}", tag = "data", operation_id = "erase_user",
    params(("id" = String, Path)),
    responses((status = 204, description = "It is all gone. Today's usage keeps the id until the UTC day ends")),
)]
pub async fn erase(State(api): Shared, _: Trusted, Segment(id): Segment) -> Result<StatusCode> {
    api.sessions.erase(user_id(id)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn user_id(id: String) -> Result<String> {
    checked_id("The user's id", Some(id))?.ok_or_else(|| ApiError::bad_request("The path needs a user's id."))
}
