//! Every refusal is JSON `{error, code}`. This is the one place where reasons get their statuses.

use axum::{
    Extension, Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    attachment::FileError,
    protocol::{EventId, TurnError},
    session::Refusal,
    store::StoreError,
};

pub type Result<T> = std::result::Result<T, ApiError>;

#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Refusal)]
pub struct ApiError {
    /// A sentence that names the cause and the way out.
    pub error: String,
    pub code: String,
    /// Of the turn that failed, if one had begun.
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    turn_id: Option<EventId>,
    /// The field at fault, for a protocol that names it apart.
    #[serde(skip)]
    pub param: Option<&'static str>,
    #[serde(skip)]
    status: StatusCode,
    #[serde(skip)]
    retry_after_seconds: u32,
    #[serde(skip)]
    pub is_final: bool,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &str, error: impl Into<String>) -> Self {
        Self {
            error: error.into(),
            code: code.into(),
            session_id: None,
            turn_id: None,
            param: None,
            status,
            retry_after_seconds: 1,
            is_final: false,
        }
    }

    pub fn bad_request(error: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", error)
    }

    pub fn too_large(max_bytes: usize) -> Self {
        let size = if max_bytes.is_multiple_of(1 << 20) {
            format!("{} MiB", max_bytes >> 20)
        } else {
            format!("{max_bytes} bytes")
        };
        Self::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "body_too_large",
            format!("The body is larger than {size}. Send less."),
        )
    }

    pub fn unauthorized(error: impl Into<String>) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "unauthorized", error)
    }

    pub fn forbidden(error: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", error)
    }

    pub async fn no_route() -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            "not_found",
            "There is no such route. /openapi.json, under BASE_PATH if that is set, lists them.",
        )
    }

    pub async fn wrong_method() -> Self {
        Self::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "method_not_allowed",
            "This route does not take that method. See its Allow header.",
        )
    }

    pub fn out_of_connections() -> Self {
        let error =
            "The server has as many connections as its limit on open files (ulimit -n) allows. Try again shortly.";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "overloaded", error)
    }

    /// For a reader that cannot stay to the end of its turn.
    pub fn cut_off(why: Refusal) -> Self {
        let Refusal::Draining = why else { return why.into() };
        let error = "This node is shutting down, and the turn goes on elsewhere. Rejoin its stream.";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "shutting_down", error)
    }

    pub fn failed_turn(TurnError { message, code, .. }: TurnError) -> Self {
        let status = match code.as_str() {
            "store_failed" | "shutting_down" => StatusCode::SERVICE_UNAVAILABLE,
            "damaged_data" => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_GATEWAY,
        };
        Self::new(status, &code, message)
    }

    pub fn is_unavailable(&self) -> bool {
        self.status == StatusCode::SERVICE_UNAVAILABLE
    }

    pub fn about(self, param: &'static str) -> Self {
        Self { param: Some(param), ..self }
    }

    /// Sending the request again could repeat a side effect.
    pub fn final_one(self) -> Self {
        Self { is_final: true, ..self }
    }

    pub fn in_turn(self, session_id: String, turn_id: EventId) -> Self {
        Self { session_id: Some(session_id), turn_id: Some(turn_id), ..self }
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        let (status, code) = match refusal {
            Refusal::CutOff { why, session_id, turn } => return Self::cut_off(*why).in_turn(session_id, turn),
            Refusal::NoSession => (StatusCode::NOT_FOUND, "session_not_found"),
            Refusal::NoTurn => (StatusCode::NOT_FOUND, "turn_not_found"),
            Refusal::NoAgent(_) => (StatusCode::NOT_FOUND, "agent_not_found"),
            Refusal::NoTool(_) => (StatusCode::NOT_FOUND, "tool_not_found"),
            Refusal::CursorAhead(_) => (StatusCode::BAD_REQUEST, "invalid_cursor"),
            Refusal::WrongResponses(_) => (StatusCode::BAD_REQUEST, "invalid_responses"),
            Refusal::Forbidden(_) => (StatusCode::FORBIDDEN, "forbidden"),
            Refusal::NoMessage => (StatusCode::NOT_FOUND, "message_not_found"),
            Refusal::NoForm => (StatusCode::NOT_FOUND, "form_not_found"),
            Refusal::InvalidInput(_) => (StatusCode::BAD_REQUEST, "invalid_input"),
            Refusal::Invalid(_) => (StatusCode::BAD_REQUEST, "invalid_request"),
            Refusal::File(FileError::Unsupported(..)) => (StatusCode::BAD_REQUEST, "unsupported_attachment"),
            Refusal::MessageTooLong | Refusal::File(FileError::TextTooLong(_)) => {
                (StatusCode::PAYLOAD_TOO_LARGE, "body_too_large")
            }
            Refusal::NothingToRetry => (StatusCode::CONFLICT, "nothing_to_retry"),
            Refusal::NothingNew => (StatusCode::CONFLICT, "nothing_new"),
            Refusal::AlreadySubmitted => (StatusCode::CONFLICT, "already_submitted"),
            Refusal::Busy | Refusal::CannotSwitch => (StatusCode::CONFLICT, "session_busy"),
            Refusal::ApprovalPending => (StatusCode::CONFLICT, "approval_pending"),
            Refusal::NothingToAnswer => (StatusCode::CONFLICT, "no_open_interrupt"),
            Refusal::NothingToRegenerate => (StatusCode::CONFLICT, "nothing_to_regenerate"),
            Refusal::EventsExpired => (StatusCode::GONE, "events_expired"),
            Refusal::KeyReused => (StatusCode::UNPROCESSABLE_ENTITY, "idempotency_key_reused"),
            Refusal::QueueFull => (StatusCode::TOO_MANY_REQUESTS, "queue_full"),
            Refusal::RateLimited(_) => (StatusCode::TOO_MANY_REQUESTS, "rate_limited"),
            Refusal::OverBudget(_) => (StatusCode::TOO_MANY_REQUESTS, "budget_exceeded"),
            Refusal::TooManyTurns(_) => (StatusCode::TOO_MANY_REQUESTS, "too_many_turns"),
            Refusal::TooManyExports => (StatusCode::TOO_MANY_REQUESTS, "too_many_exports"),
            Refusal::Damaged => (StatusCode::INTERNAL_SERVER_ERROR, "damaged_data"),
            Refusal::Overloaded | Refusal::File(FileError::Busy) => (StatusCode::SERVICE_UNAVAILABLE, "overloaded"),
            Refusal::Draining => (StatusCode::SERVICE_UNAVAILABLE, "shutting_down"),
            Refusal::StoreFailed => (StatusCode::SERVICE_UNAVAILABLE, "store_failed"),
        };
        let mut error = Self::new(status, code, refusal.to_string());
        if let Refusal::RateLimited(wait) | Refusal::OverBudget(wait) = refusal {
            error.retry_after_seconds = wait.as_secs_f32().ceil().max(1.0) as u32;
        }
        error
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        Refusal::from(error).into()
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let header = match self.status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some([(header::RETRY_AFTER, self.retry_after_seconds.into())])
            }
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))]),
            _ => None,
        };
        (self.status, header, Extension(self.clone()), Json(self)).into_response()
    }
}
