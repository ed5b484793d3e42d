//! Turns that nobody can rejoin, and their sessions, which go as soon as they cannot be continued.

use std::sync::Arc;

use super::{Refusal, Sessions, Started};
use crate::{
    conversation::{TurnKind, TurnRecord},
    protocol::EventId,
};

/// Held by the request that reads a turn. If nobody can rejoin the turn, dropping this ends it.
pub struct Attendance {
    sessions: Arc<Sessions>,
    session_id: String,
    turn: EventId,
    ends_turn: bool,
}

impl Attendance {
    /// Stops the turn even if it could be rejoined.
    pub fn cancel(&self) {
        let (sessions, session_id, turn) = (self.sessions.clone(), self.session_id.clone(), self.turn);
        self.sessions.runners.spawn(async move {
            if let Ok(Some(session)) = sessions.store.find(&session_id).await {
                sessions.cancel(&session, Some(turn)).await.ok();
            }
        });
    }
}

impl Drop for Attendance {
    fn drop(&mut self) {
        if self.ends_turn {
            let (sessions, session_id, turn) = (self.sessions.clone(), std::mem::take(&mut self.session_id), self.turn);
            self.sessions.runners.spawn(async move { sessions.discard_if_over(&session_id, turn).await });
        }
    }
}

impl Sessions {
    pub fn attend(self: &Arc<Self>, started: &Started, ends_turn: bool) -> Attendance {
        Attendance { sessions: self.clone(), session_id: started.session_id.clone(), turn: started.turn, ends_turn }
    }

    /// What this cannot remove now expires with its events.
    pub(super) async fn discard_if_over(&self, session_id: &str, turn: EventId) {
        if let Err(refusal) = self.try_discard(session_id, turn).await {
            tracing::debug!(problem = refusal.to_string(), "A transient session is left to expire");
        }
    }

    async fn try_discard(&self, session_id: &str, turn: EventId) -> Result<(), Refusal> {
        let Some(session) = self.store.find(session_id).await?.filter(|found| found.turn == turn) else {
            return Ok(());
        };
        self.cancel(&session, Some(turn)).await?;
        let tree = self.tree(&session);
        let latest = match tree.record(turn).await? {
            None => return Ok(()),
            Some(record) if record.kind == TurnKind::Blocked => tree.last_unblocked_turn().await?,
            record => record,
        };
        if !latest.as_ref().is_some_and(may_be_continued) {
            self.store.discard(session.overview.key).await?;
        }
        Ok(())
    }
}

/// A client that sends its tools' results, or sends them again, must find the calls that the server has made.
fn may_be_continued(record: &TurnRecord) -> bool {
    record.has_paused() || record.id > 1 && record.can_be_retried()
}
