//! Refusals in OpenAI's shape.

use axum::{
    http::{HeaderName, HeaderValue, StatusCode, header},
    response::Response,
};
use serde_json::{Value, json};

use crate::http::error::ApiError;

/// OpenAI's clients repeat a failed request unless this tells them not to.
pub const SHOULD_RETRY: HeaderName = HeaderName::from_static("x-should-retry");

pub fn invalid(param: &'static str, problem: impl std::fmt::Display) -> ApiError {
    ApiError::bad_request(format!("{param} {problem}")).about(param)
}

pub fn unsupported(param: &'static str, way_out: &str) -> ApiError {
    let error = format!("{param} is not supported with that value. {way_out}");
    ApiError::new(StatusCode::BAD_REQUEST, "unsupported_parameter", error).about(param)
}

/// For a stream that has begun.
pub fn stream_error(code: &str, message: &str) -> Value {
    json!({"message": message, "type": "server_error", "param": null, "code": code})
}

pub fn reshape_error(mut response: Response) -> Response {
    let Some(ApiError { error, code, param, is_final, .. }) = response.extensions_mut().remove() else {
        return response;
    };
    if is_final {
        response.headers_mut().insert(SHOULD_RETRY, HeaderValue::from_static("false"));
    }
    let kind = match response.status().as_u16() {
        401 => "authentication_error",
        403 => "permission_error",
        429 => "rate_limit_error",
        500.. => "server_error",
        _ => "invalid_request_error",
    };
    response.headers_mut().remove(header::CONTENT_LENGTH);
    response
        .map(|_| json!({"error": {"message": error, "type": kind, "param": param, "code": code}}).to_string().into())
}

pub fn error_schema() -> Value {
    let text = json!({"type": "string"});
    let fields = json!({"message": text, "type": text, "param": {"type": ["string", "null"]}, "code": text});
    let error = json!({"type": "object", "properties": fields, "required": ["message", "type", "param", "code"]});
    json!({"type": "object", "properties": {"error": error}, "required": ["error"]})
}
