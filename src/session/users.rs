//! All of one user's data: reading it for an export, and erasing it.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::task::yield_now;
use tracing::Instrument;

use super::{Refusal, Sessions, log_damage, read_stored};
use crate::{
    conversation::{Node, TurnRecord},
    protocol::EventId,
    store::{Key, Result, Select, StoredSession},
};

/// Each may hold one whole file while its client reads.
const MAX_EXPORTS: usize = 16;
const MAX_EXPORTS_OF_USER: usize = 2;

/// The user of each export that this node is sending.
#[derive(Default)]
pub struct Exports(Mutex<Vec<String>>);

/// Reads a user's sessions, oldest first, and each one a portion at a time.
pub struct Export {
    pub sessions: Arc<Sessions>,
    user_id: String,
    /// Keys and ids, the next one last.
    unread: Vec<(Key, String)>,
    last_key: Key,
}

impl Sessions {
    pub fn export(self: &Arc<Self>, user_id: String) -> std::result::Result<Export, Refusal> {
        let mut users = self.exports.0.lock();
        if users.len() >= MAX_EXPORTS || users.iter().filter(|user| **user == user_id).count() >= MAX_EXPORTS_OF_USER {
            return Err(Refusal::TooManyExports);
        }
        users.push(user_id.clone());
        Ok(Export { sessions: self.clone(), user_id, unread: Vec::new(), last_key: Key::MIN })
    }

    /// Each session goes as a deleted one does, which stops its turn and refuses its queue on every node.
    pub async fn erase(self: &Arc<Self>, user_id: String) -> std::result::Result<(), Refusal> {
        let sessions = self.clone();
        let erasure = async move {
            loop {
                let deleted = sessions.store.delete_owned(&user_id).await?;
                if deleted.is_empty() {
                    return Ok(sessions.store.finish_erasure(&user_id).await?);
                }
                deleted.into_iter().filter_map(|key| sessions.live.get(key)).for_each(|live| live.vanish());
                yield_now().await;
            }
        };
        // A task of its own, so that it ends even if the caller hangs up.
        self.runners.spawn(erasure.in_current_span()).await.map_err(|_| Refusal::Draining)?
    }
}

impl Export {
    pub async fn next_session(&mut self) -> Result<Option<StoredSession>> {
        loop {
            if self.unread.is_empty() {
                self.unread = self.in_line(self.sessions.store.owned(&self.user_id, self.last_key)).await?;
                self.unread.reverse();
            }
            let Some((key, id)) = self.unread.pop() else { return Ok(None) };
            self.last_key = key;
            match self.in_line(self.sessions.store.find(&id)).await {
                Ok(Some(session)) if session.overview.key == key => return Ok(Some(session)),
                // It has been deleted since, and its id may have been taken by someone else.
                Ok(_) => {}
                Err(error) if error.is_damage() => log_damage(&id, "session", &error.message),
                Err(error) => return Err(error),
            }
        }
    }

    /// If so, what has been read of it may have gaps.
    pub async fn is_deleted(&self, session: &StoredSession) -> Result<bool> {
        Ok(self.in_line(self.sessions.store.positions(&[session.overview.key])).await?.is_empty())
    }

    /// With their feedback. None once there are no more.
    pub async fn messages_after(&self, session: &StoredSession, after: EventId) -> Result<Vec<Node>> {
        let tree = self.sessions.tree(session);
        let mut nodes = self.in_line(tree.select(Select::After(after))).await?;
        nodes.retain(|node| node.id <= last_settled(session));
        self.in_line(tree.add_feedback(&mut nodes)).await?;
        Ok(nodes)
    }

    /// Each with its id, and `None` if it is damaged.
    pub async fn turns_after(
        &self,
        session: &StoredSession,
        after: EventId,
    ) -> Result<Vec<(EventId, Option<TurnRecord>)>> {
        let records = self.in_line(self.sessions.store.turn_records_after(session.overview.key, after)).await?;
        let settled = records.into_iter().filter(|(turn, _)| *turn <= last_settled(session));
        Ok(settled.map(|(turn, json)| (turn, read_stored(&session.overview.id, "turn", &json))).collect())
    }

    pub async fn tracking_id(&self, session: &StoredSession, message: EventId) -> Result<Option<String>> {
        let found = self.in_line(self.sessions.store.path(session.overview.key, message, 1, 1)).await?.pop();
        Ok(found.map(|found| found.tracking_id))
    }

    /// Waits its place in line with searches and other exports.
    pub async fn in_line<T>(&self, read: impl Future<Output = T>) -> T {
        // The memory store never waits.
        yield_now().await;
        let _permit = self.sessions.bulk_reads.acquire().await;
        read.await
    }
}

/// A session is exported as it was when its line began.
fn last_settled(session: &StoredSession) -> EventId {
    if session.is_running() { session.turn - 1 } else { session.last_event }
}

impl Drop for Export {
    fn drop(&mut self) {
        let mut users = self.sessions.exports.0.lock();
        users.iter().position(|user| *user == self.user_id).map(|index| users.swap_remove(index));
    }
}
