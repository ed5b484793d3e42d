//! Reads queries and headers, with refusals that name the field.

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, StatusCode, request::Parts},
};
use serde::de::DeserializeOwned;

use super::{
    REQUEST_ID,
    error::{ApiError, Result},
};
use crate::{
    protocol::EventId,
    session::{Caller, Trail},
    telemetry::Span,
};

const KEY_MAX_BYTES: usize = 255;
/// A larger `limit` gets this many.
const LARGEST_PAGE: usize = 1000;

pub fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers
        .get(name)
        .map(|value| str::from_utf8(value.as_bytes()).unwrap_or("\u{fffd}"))
        .filter(|value| !value.is_empty())
}

/// As it is stored.
pub fn idempotency_key(caller: &Caller, headers: &HeaderMap) -> Result<Option<String>> {
    match header_text(headers, "idempotency-key") {
        Some(key) if key.len() > KEY_MAX_BYTES || key == "\u{fffd}" => {
            Err(ApiError::bad_request(format!("Idempotency-Key must be text of at most {KEY_MAX_BYTES} bytes.")))
        }
        key => Ok(key.map(|key| caller.scoped(key))),
    }
}

/// The header wins: an `EventSource` keeps its first URL, and sends the newer id there.
pub fn cursor(headers: &HeaderMap, in_query: Option<&str>) -> Result<Option<EventId>> {
    let error = || {
        ApiError::new(
            StatusCode::BAD_REQUEST,
            "invalid_cursor",
            "The cursor (Last-Event-ID or lastEventId) must be an event's id, or 0.",
        )
    };
    let text = header_text(headers, "last-event-id").or(in_query.filter(|text| !text.is_empty()));
    text.map(|text| text.parse().ok().filter(|id| *id >= 0).ok_or_else(error)).transpose()
}

pub fn trail(headers: &HeaderMap) -> Trail {
    Trail {
        request_id: header_text(headers, REQUEST_ID.as_str()).unwrap_or_default().into(),
        parent: header_text(headers, "traceparent").map(Span::remote).unwrap_or_default(),
    }
}

/// A query's fields are all read as text, so that a bad one can be refused after the session has been looked up.
pub struct Query<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        axum::extract::Query::try_from_uri(&parts.uri)
            .map(|query| Self(query.0))
            .map_err(|error| ApiError::bad_request(error.body_text()))
    }
}

/// An empty parameter counts as absent.
pub fn parameter<T>(
    name: &str,
    text: Option<&str>,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>> {
    let read = |text| parse(text).ok_or_else(|| ApiError::bad_request(format!("{name} must be {expected}.")));
    text.filter(|text| !text.is_empty()).map(read).transpose()
}

pub fn page_limit(text: Option<&str>, default: usize) -> Result<usize> {
    let above_zero = |text: &str| text.parse::<usize>().ok().filter(|limit| *limit > 0);
    Ok(parameter("limit", text, "a whole number above 0", above_zero)?.unwrap_or(default).min(LARGEST_PAGE))
}

pub fn turn_id(text: Option<&str>) -> Result<Option<EventId>> {
    parameter("turnId", text, "the id of a session event", |text| text.parse().ok())
}

/// The variable segment of a route, or a tuple of several.
pub struct Segment<T = String>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Segment<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0))
            .map_err(|_| ApiError::bad_request("The id in the path must be percent-encoded UTF-8."))
    }
}
