//! One session in memory, and what it weighs.

use std::collections::VecDeque;

use super::{feedback::Ratings, log::Log, tree::Tree};
use crate::{
    protocol::{EventId, Millis, now},
    store::{Begin, Key, Overview, Status, StoredSession, Write},
};

// What the allocator, the containers and the index take beyond the bytes of the data.
const SESSION_OVERHEAD: usize = 1500;
const TURN_OVERHEAD: usize = 400;

pub struct Session {
    pub stored: StoredSession,
    pub token: i64,
    pub is_cancelled: bool,
    pub is_transient: bool,
    /// Those whose events are kept.
    pub turns: VecDeque<KeptTurn>,
    pub log: Log,
    pub tree: Tree,
    pub ratings: Ratings,
}

pub struct KeptTurn {
    pub id: EventId,
    /// When it ended, and with which event.
    pub end: Option<(Millis, EventId)>,
    pub idempotency_key: Option<String>,
}

impl Session {
    pub fn new(key: Key, begin: &Begin) -> Self {
        let (id, at) = (begin.session_id.clone(), now());
        let overview = Overview { key, id, title: String::new(), status: Status::Idle, created_at: at, updated_at: at };
        let (owner, secret) = (begin.owner.clone(), begin.secret.clone());
        Self {
            stored: StoredSession {
                overview,
                owner,
                secret,
                turn: 0,
                last_event: 0,
                kept_after: 0,
                head: Default::default(),
                state: String::new(),
            },
            token: 0,
            is_cancelled: false,
            is_transient: begin.is_transient,
            turns: VecDeque::new(),
            log: Log::default(),
            tree: Tree::default(),
            ratings: Ratings::default(),
        }
    }

    pub fn bytes(&self) -> usize {
        let StoredSession { overview, state, .. } = &self.stored;
        let stored = 2 * overview.id.len() + overview.title.len() + state.len() + self.ratings.bytes();
        SESSION_OVERHEAD + stored + self.turns.len() * TURN_OVERHEAD + self.log.bytes() + self.tree.bytes()
    }

    pub fn write(&mut self, write: &Write) -> bool {
        let stored = &mut self.stored;
        if let Some(begin) = &write.begin {
            if stored.overview.status == Status::Running || stored.turn != begin.previous_turn.unwrap_or(0) {
                return false;
            }
            (self.token, self.is_cancelled) = (write.lease.token, false);
            (stored.turn, stored.overview.status, stored.overview.updated_at) = (write.turn, Status::Running, now());
            if stored.overview.title.is_empty() {
                stored.overview.title.clone_from(&begin.title);
            }
            self.tree.add_labels(&begin.labels);
            let idempotency_key = begin.idempotency.as_ref().map(|idempotency| idempotency.key.clone());
            self.turns.push_back(KeptTurn { id: write.turn, end: None, idempotency_key });
        }
        if self.token != write.lease.token {
            return false;
        }
        stored.last_event = write.batch.last;
        self.log.push(&write.batch);
        self.tree.add_files(write.turn, &write.files);
        if let Some(state) = &write.state {
            stored.state = state.clone();
        }
        if let Some(end) = &write.end {
            (stored.overview.status, stored.overview.updated_at) = (end.status, now());
            if let Some(turn) = self.turns.back_mut() {
                turn.end = Some((stored.overview.updated_at, write.batch.last));
            }
            stored.head = end.head;
            self.tree.add_turn(end);
        }
        true
    }

    pub fn request_cancel(&mut self, turn: EventId) -> bool {
        let is_running = self.stored.turn == turn && self.stored.overview.status == Status::Running;
        self.is_cancelled |= is_running;
        is_running
    }

    pub fn turn_end(&self, turn: EventId) -> Option<EventId> {
        Some(self.turns[self.turns.binary_search_by_key(&turn, |kept| kept.id).ok()?].end?.1)
    }

    /// Drops a turn's events. Gives its idempotency key, which goes with them.
    pub fn forget_turn(&mut self, turn: EventId) -> Option<String> {
        let turn = self.turns.remove(self.turns.iter().position(|kept| kept.id == turn)?)?;
        while turn.end.is_some_and(|(_, last)| self.stored.kept_after < last) && self.drop_oldest_block() {}
        turn.idempotency_key
    }

    /// Drops the oldest message or block, of whichever there is more. The newest of each stay.
    pub fn shrink(&mut self) -> bool {
        if self.tree.bytes() > self.log.bytes() && self.tree.drop_oldest() {
            return true;
        }
        self.log.has_older() && self.drop_oldest_block()
    }

    fn drop_oldest_block(&mut self) -> bool {
        self.log.drop_oldest().map(|last| self.stored.kept_after = last).is_some()
    }
}
