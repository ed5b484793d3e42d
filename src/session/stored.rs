//! Reads the JSON that the store keeps. What is damaged is logged and left out, so that it harms nothing else.

use serde::de::DeserializeOwned;

use crate::{agent::State, protocol::from_stored, store::StoredSession};

/// A session whose state is damaged loses its paused step and its last context, but not its owner or its messages.
pub fn state_of(session: &StoredSession) -> State {
    read_stored(&session.overview.id, "state", &session.state).unwrap_or_default()
}

pub fn read_stored<T: DeserializeOwned>(session_id: &str, what: &str, json: &str) -> Option<T> {
    // The parser's own message may quote what a user said.
    let log = |error: &serde_json::Error| log_damage(session_id, what, &format!("it stops at byte {}", error.column()));
    from_stored(json.as_bytes()).inspect_err(log).ok()
}

pub fn log_damage(session: &str, what: &str, problem: &str) {
    tracing::error!(session, what, problem, "Stored data is damaged");
}
