//! What a caller asks of a session.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::{Cursor, Refusal, Sessions};
use crate::{
    agent::{Extras, Opening},
    conversation::TurnKind,
    protocol::{Context, EventId},
    store::{Idempotency, Key, StoredSession},
    telemetry::Span,
    tool::CallerToken,
};

#[derive(Default)]
pub struct TurnRequest {
    pub session_id: Option<String>,
    pub if_busy: IfBusy,
    pub if_invalid: IfInvalid,
    pub context: Option<Context>,
    pub agent: Option<String>,
    pub extras: Extras,
    /// For a view that has to describe the request whenever the turn is read.
    pub note: Option<Value>,
    pub idempotency: Option<Idempotency>,
    pub trail: Trail,
    pub caller_token: Option<CallerToken>,
}

/// Says what a turn is to open with. That may depend on the turns that run first, so it is asked at every look.
#[async_trait]
pub trait Intent: Sync {
    async fn opening(&self, sessions: &Sessions, session: Option<&StoredSession>) -> Result<Opening, Refusal>;
}

#[async_trait]
impl Intent for Opening {
    async fn opening(&self, _: &Sessions, _: Option<&StoredSession>) -> Result<Opening, Refusal> {
        Ok(self.clone())
    }
}

/// What to do when the session has a running turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum IfBusy {
    #[default]
    Queue,
    Reject,
    Cancel,
}

/// What to do when an approval brings input that does not fit the tool's schema.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum IfInvalid {
    /// Refuse the call, and tell the model.
    #[default]
    RefuseCall,
    /// Reject the request, and leave the interrupts open.
    Reject,
}

/// Ties a turn's logs and spans to the request that started it.
#[derive(Clone, Default)]
pub struct Trail {
    pub request_id: String,
    pub parent: Span,
}

/// A turn that has been accepted, by this request or by an earlier one with its key.
pub struct Started {
    pub key: Key,
    pub session_id: String,
    pub secret: Vec<u8>,
    pub turn: EventId,
    pub kind: TurnKind,
    pub cursor: Cursor,
}
