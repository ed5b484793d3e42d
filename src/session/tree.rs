//! Reads a session's conversation from the store. Each read is bounded, so a long session costs what a short one does.

use std::sync::Arc;

use super::{Refusal, Sessions, read_stored};
use crate::{
    conversation::{Node, Position, TurnRecord},
    protocol::{EventId, Message, Role, plain_text},
    store::{Key, Result, Select, Store, StoredMessage, StoredSession},
};

const FIRST_READ: usize = 8;
const LARGEST_READ: usize = 1000;
const READ_MAX_BYTES: usize = 4 << 20;

#[derive(Clone, Copy)]
pub struct Tree<'a> {
    pub(super) store: &'a dyn Store,
    pub(super) session: &'a StoredSession,
}

/// Walks from a message back to the start of the conversation, reading more at a time the further it goes.
pub struct Ancestors<'a> {
    tree: Tree<'a>,
    /// The message that comes next; 0 at the start.
    pub next_id: EventId,
    unread: Vec<Node>,
    read_size: usize,
}

impl Sessions {
    pub fn tree<'a>(&'a self, session: &'a StoredSession) -> Tree<'a> {
        Tree { store: &*self.store, session }
    }
}

impl Ancestors<'_> {
    /// For a walk that is likely to go this far.
    pub fn reading(self, read_size: usize) -> Self {
        Self { read_size, ..self }
    }

    pub async fn next(&mut self) -> Result<Option<Node>> {
        if self.unread.is_empty() {
            self.unread = self.tree.nodes_up_to(self.next_id, self.read_size, READ_MAX_BYTES).await?;
            self.read_size = (self.read_size * 4).min(LARGEST_READ);
        }
        let node = self.unread.pop();
        self.next_id = node.as_ref().map_or(0, |node| node.parent);
        Ok(node)
    }

    pub async fn find(&mut self, is_wanted: impl Fn(&Node) -> bool) -> Result<Option<Node>> {
        loop {
            match self.next().await? {
                Some(node) if !is_wanted(&node) => {}
                found => return Ok(found),
            }
        }
    }
}

impl<'a> Tree<'a> {
    pub fn key(self) -> Key {
        self.session.overview.key
    }

    pub fn is_running(self) -> bool {
        self.session.is_running()
    }

    /// The end of the active path.
    pub fn head(self) -> Position {
        self.session.head
    }

    pub fn ancestors(self, from: EventId) -> Ancestors<'a> {
        Ancestors { tree: self, next_id: from, unread: Vec::new(), read_size: FIRST_READ }
    }

    /// The end of the path to `last`, oldest first.
    pub(super) async fn nodes_up_to(self, last: EventId, limit: usize, max_bytes: usize) -> Result<Vec<Node>> {
        if last == 0 {
            return Ok(Vec::new());
        }
        Ok(decode(&self.session.overview.id, self.store.path(self.key(), last, limit, max_bytes).await?))
    }

    pub async fn select(self, select: Select<'_>) -> Result<Vec<Node>> {
        Ok(decode(&self.session.overview.id, self.store.messages(self.key(), select).await?))
    }

    pub async fn named(self, tracking_id: &str) -> std::result::Result<Node, Refusal> {
        plain_text(tracking_id).map_err(|_| Refusal::NoMessage)?;
        self.select(Select::Named(&[tracking_id])).await?.pop().ok_or(Refusal::NoMessage)
    }

    pub async fn last_prompt(self) -> Result<Option<Node>> {
        self.ancestors(self.head().message).find(|node| node.message.is_prompt()).await
    }

    /// `None` for a turn that has not ended, or that is of format 1.
    pub async fn record(self, turn: EventId) -> Result<Option<TurnRecord>> {
        Ok(self.records(turn, turn).await?.pop())
    }

    /// The turns on the path to `last`, from `first` on.
    pub(super) async fn records(self, first: EventId, last: EventId) -> Result<Vec<TurnRecord>> {
        if last == 0 {
            return Ok(Vec::new());
        }
        let records = self.store.turn_records(self.key(), first, last).await?;
        Ok(records.iter().filter_map(|json| read_stored(&self.session.overview.id, "turn", json)).collect())
    }
}

pub(super) fn decode(session_id: &str, rows: Vec<StoredMessage>) -> Vec<Node> {
    let node = |StoredMessage { id, parent, turn, tracking_id, message, components }| {
        // A damaged message keeps its place, so that the path through it holds.
        let empty = || Arc::new(Message { tracking_id, ..Message::new(Role::Assistant, Vec::new()) });
        let components = components.and_then(|json| read_stored(session_id, "components", &json));
        let message = read_stored(session_id, "message", &message).unwrap_or_else(empty);
        Node { id, parent, turn, message, components: components.unwrap_or_default() }
    };
    rows.into_iter().map(node).collect()
}
