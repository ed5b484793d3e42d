//! The ids that clients get. Each names a session and a turn, so any node can go on from it.

use crate::protocol::EventId;

/// With a turn and a position after it, a call's id stays within the 40 characters that OpenAI's own service takes.
const SESSION_ID_CHARS: usize = 20;

#[derive(Clone, PartialEq)]
pub struct TurnId {
    pub session_id: String,
    pub turn: EventId,
}

pub fn new_session_id() -> String {
    // The first 12 and the last 8 digits of such a UUID are random.
    let digits = uuid::Uuid::new_v4().simple().to_string();
    format!("{}{}", &digits[..12], &digits[24..])
}

impl TurnId {
    pub fn id(&self, prefix: &str) -> String {
        format!("{prefix}{}{:x}", self.session_id, self.turn)
    }

    /// Of one of the turn's items, or of its interrupts.
    pub fn id_at(&self, prefix: &str, position: usize) -> String {
        format!("{}_{position}", self.id(prefix))
    }

    pub fn of_response(id: &str) -> Option<Self> {
        Self::parse(id.strip_prefix("resp_")?)
    }

    /// From the id of a function call or of a request for approval.
    pub fn of_interrupt(id: &str) -> Option<Self> {
        Self::parse(id.strip_prefix("call_").or(id.strip_prefix("mcpr_"))?.split_once('_')?.0)
    }

    fn parse(text: &str) -> Option<Self> {
        let (session_id, turn) = text.split_at_checked(SESSION_ID_CHARS)?;
        let turn = EventId::from_str_radix(turn, 16).ok().filter(|turn| *turn > 0)?;
        Some(Self { session_id: session_id.into(), turn })
    }
}
