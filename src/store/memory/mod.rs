//! Sessions in this process's memory, within `MEMORY_STORE_MAX_BYTES`.

mod feedback;
mod ledger;
mod log;
mod session;
mod tree;

use std::{
    collections::{BTreeSet, HashMap},
    ops::RangeInclusive,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use dashmap::DashMap;
use parking_lot::Mutex;
use session::Session;
use tree::Tree;

use super::{
    DayUsage, Expired, FeedbackFilter, FeedbackPlace, Filter, Key, KeyedTurn, Label, Lease, ListedFeedback, OWNED_PAGE,
    Overview, Result, Select, Status, Store, StoredFeedback, StoredMessage, StoredSession, UsageFilter, Write,
};
use crate::{
    config::StoreSettings,
    conversation::Position,
    protocol::{Batch, EventId, File, LedgerEntry, Millis, now},
};

/// What a message or a block of events takes beyond its bytes.
const ITEM_OVERHEAD: usize = 128;

/// Keeps each hold of the index short.
const EXPIRED_AT_ONCE: usize = 1000;

/// The newest events may fill one part in this many of the store, so that turns can be rejoined even when it is full.
const RECENT_SHARE: usize = 8;

pub struct Memory {
    /// Boxed, since up to half of a table's places are empty.
    sessions: DashMap<Key, Box<Session>>,
    /// Locked before `sessions`, and not at all to append to a running turn.
    index: Mutex<Index>,
    ledger: Mutex<ledger::Ledger>,
    bytes: AtomicUsize,
    /// The part of them that is events.
    event_bytes: AtomicUsize,
    max_bytes: usize,
    retention: Duration,
    session_ttl: Option<Duration>,
}

#[derive(Default)]
struct Index {
    ids: HashMap<String, Key>,
    keyed: HashMap<String, KeyedTurn>,
    /// Every session under no owner, and again under its own, by time of update.
    activity: BTreeSet<(Option<String>, Millis, Key)>,
    /// The turns whose events are kept, by when they ended.
    ended: BTreeSet<(Millis, Key, EventId)>,
    rated: BTreeSet<FeedbackPlace>,
}

impl Index {
    fn listings(stored: &StoredSession) -> [(Option<String>, Millis, Key); 2] {
        [None, stored.owner.clone()].map(|owner| (owner, stored.overview.updated_at, stored.overview.key))
    }

    fn owned(&self, owner: &str) -> impl Iterator<Item = Key> {
        let owner = Some(owner.to_owned());
        self.activity
            .range((owner.clone(), Millis::MIN, Key::MIN)..=(owner, Millis::MAX, Key::MAX))
            .map(|(.., key)| *key)
    }

    fn unlist(&mut self, stored: &StoredSession) {
        for listing in Self::listings(stored) {
            self.activity.remove(&listing);
        }
    }
}

impl Memory {
    pub fn new(settings: &StoreSettings) -> Self {
        Self {
            sessions: DashMap::new(),
            index: Mutex::default(),
            ledger: Mutex::default(),
            bytes: AtomicUsize::new(0),
            event_bytes: AtomicUsize::new(0),
            max_bytes: settings.memory_store_max_bytes,
            retention: settings.event_retention_ms,
            session_ttl: settings.session_ttl_ms,
        }
    }

    fn read_tree<T: Default>(&self, key: Key, read: impl FnOnce(&Tree) -> T) -> Result<T> {
        Ok(self.sessions.get(&key).map(|session| read(&session.tree)).unwrap_or_default())
    }

    /// Changes a session, and keeps the count of bytes true.
    fn change<T>(&self, key: Key, change: impl FnOnce(&mut Session) -> T) -> Option<T> {
        let mut session = self.sessions.get_mut(&key)?;
        let before = (session.bytes(), session.log.bytes());
        let outcome = change(&mut session);
        self.bytes.fetch_add(session.bytes().wrapping_sub(before.0), Relaxed);
        self.event_bytes.fetch_add(session.log.bytes().wrapping_sub(before.1), Relaxed);
        Some(outcome)
    }

    /// A write that begins or ends a turn.
    fn write_boundary(&self, write: &Write) -> bool {
        let (index, key) = (&mut *self.index.lock(), write.lease.session);
        if let Some(begin) = &write.begin {
            if begin.idempotency.as_ref().is_some_and(|idempotency| index.keyed.contains_key(&idempotency.key)) {
                return false;
            }
            if begin.previous_turn.is_none() {
                if index.ids.contains_key(&begin.session_id) || self.sessions.contains_key(&key) {
                    return false;
                }
                let session = Session::new(key, begin);
                self.bytes.fetch_add(session.bytes(), Relaxed);
                self.sessions.insert(key, session.into());
                index.ids.insert(begin.session_id.clone(), key);
            }
        }
        let written = self.change(key, |session| {
            index.unlist(&session.stored);
            let is_stored = session.write(write);
            index.activity.extend(Index::listings(&session.stored));
            index.ended.extend((is_stored && write.end.is_some()).then_some((
                session.stored.overview.updated_at,
                key,
                write.turn,
            )));
            is_stored
        });
        if let (Some(true), Some(begin)) = (written, &write.begin) {
            index.keyed.extend(begin.idempotency.iter().map(|idempotency| {
                let turn = KeyedTurn {
                    session_id: begin.session_id.clone(),
                    turn: write.turn,
                    body: idempotency.body.clone(),
                };
                (idempotency.key.clone(), turn)
            }));
        }
        written == Some(true)
    }

    /// Old events go first, then the longest-idle sessions, then recent events, and last of all the start of the
    /// session that is being written.
    fn evict(&self, write: &Write) {
        let (index, writer) = (&mut *self.index.lock(), write.lease.session);
        while self.bytes.load(Relaxed) > self.max_bytes {
            let oldest_turn = index.ended.iter().copied().find(|&(_, key, turn)| (key, turn) != (writer, write.turn));
            let has_old_events =
                oldest_turn.is_some() && self.event_bytes.load(Relaxed) > self.max_bytes / RECENT_SHARE;
            if !has_old_events && let Some((_, key)) = self.longest_idle(index, writer) {
                self.remove(index, key);
            } else if let Some(turn) = oldest_turn {
                self.forget_turn(index, turn);
            } else if self.change(writer, Session::shrink) != Some(true) {
                return;
            }
        }
    }

    fn longest_idle(&self, index: &Index, except: Key) -> Option<(Millis, Key)> {
        let all = index.activity.iter().take_while(|(owner, ..)| owner.is_none()).map(|&(_, at, key)| (at, key));
        let is_idle =
            |key| self.sessions.get(&key).is_some_and(|session| session.stored.overview.status != Status::Running);
        all.filter(|&(_, key)| key != except).find(|&(_, key)| is_idle(key))
    }

    fn forget_turn(&self, index: &mut Index, ended: (Millis, Key, EventId)) {
        index.ended.remove(&ended);
        if let Some(Some(key)) = self.change(ended.1, |session| session.forget_turn(ended.2)) {
            index.keyed.remove(&key);
        }
        if self.sessions.get(&ended.1).is_some_and(|session| session.is_transient && session.turns.is_empty()) {
            self.remove(index, ended.1);
        }
    }

    fn remove(&self, index: &mut Index, key: Key) {
        let Some((_, session)) = self.sessions.remove(&key) else { return };
        self.bytes.fetch_sub(session.bytes(), Relaxed);
        self.event_bytes.fetch_sub(session.log.bytes(), Relaxed);
        index.ids.remove(&session.stored.overview.id);
        index.unlist(&session.stored);
        session.ratings.places(key).for_each(|place| _ = index.rated.remove(&place));
        for turn in session.turns {
            turn.end.map(|(at, _)| index.ended.remove(&(at, key, turn.id)));
            turn.idempotency_key.map(|key| index.keyed.remove(&key));
        }
    }
}

#[async_trait]
impl Store for Memory {
    async fn find(&self, id: &str) -> Result<Option<StoredSession>> {
        Ok(self.index.lock().ids.get(id).and_then(|key| Some(self.sessions.get(key)?.stored.clone())))
    }

    async fn find_keyed(&self, key: &str) -> Result<Option<KeyedTurn>> {
        Ok(self.index.lock().keyed.get(key).cloned())
    }

    async fn list(&self, Filter { owner, status, before: (at, key), limit }: &Filter) -> Result<Vec<Overview>> {
        let index = self.index.lock();
        let listings = index.activity.range((owner.clone(), Millis::MIN, Key::MIN)..(owner.clone(), *at, *key)).rev();
        let sessions = listings.filter_map(|(.., key)| self.sessions.get(key)).filter(|session| !session.is_transient);
        let wanted = sessions.filter(|session| status.is_none_or(|status| status == session.stored.overview.status));
        Ok(wanted.take(*limit).map(|session| session.stored.overview.clone()).collect())
    }

    async fn owned(&self, owner: &str, after: Key) -> Result<Vec<(Key, String)>> {
        let mut keys: Vec<_> = self.index.lock().owned(owner).filter(|key| *key > after).collect();
        keys.sort_unstable();
        let named = |key| Some((key, self.sessions.get(&key)?.stored.overview.id.clone()));
        Ok(keys.into_iter().filter_map(named).take(OWNED_PAGE).collect())
    }

    async fn count(&self) -> Result<u64> {
        Ok(self.sessions.len() as u64)
    }

    async fn path(&self, session: Key, last: EventId, limit: usize, max_bytes: usize) -> Result<Vec<StoredMessage>> {
        self.read_tree(session, |tree| tree.path(last, limit, max_bytes))
    }

    async fn messages(&self, session: Key, select: Select<'_>) -> Result<Vec<StoredMessage>> {
        self.read_tree(session, |tree| tree.select(select))
    }

    async fn children(&self, session: Key, parents: &[EventId]) -> Result<Vec<(EventId, String)>> {
        self.read_tree(session, |tree| tree.children(parents))
    }

    async fn newest_branch(&self, session: Key, through: EventId) -> Result<Position> {
        self.read_tree(session, |tree| tree.newest_branch(through))
    }

    async fn turn_records(&self, session: Key, first: EventId, last: EventId) -> Result<Vec<String>> {
        self.read_tree(session, |tree| tree.turn_records(first, last))
    }

    async fn turn_records_after(&self, session: Key, after: EventId) -> Result<Vec<(EventId, String)>> {
        self.read_tree(session, |tree| tree.turn_records_after(after))
    }

    async fn labels(&self, session: Key, names: &[String]) -> Result<Vec<Label>> {
        self.read_tree(session, |tree| tree.labels(names))
    }

    async fn remove_label(&self, session: Key, name: &str, turn: EventId) -> Result<()> {
        self.change(session, |session| session.tree.remove_label(name, turn));
        Ok(())
    }

    async fn summary_up_to(&self, session: Key, last: EventId) -> Result<Option<(EventId, String)>> {
        self.read_tree(session, |tree| tree.summary_up_to(last))
    }

    async fn add_summary(&self, session: Key, last_message: EventId, json: &str) -> Result<bool> {
        Ok(self.change(session, |session| session.tree.add_summary(last_message, json)).is_some())
    }

    async fn set_feedback(&self, session: Key, message: EventId, feedback: Option<StoredFeedback>) -> Result<bool> {
        Ok(self.write_feedback(session, message, feedback))
    }

    async fn feedback_on(&self, session: Key, messages: RangeInclusive<EventId>) -> Result<Vec<(EventId, String)>> {
        Ok(self.sessions.get(&session).map(|session| session.ratings.on(messages)).unwrap_or_default())
    }

    async fn list_feedback(&self, filter: &FeedbackFilter) -> Result<Vec<ListedFeedback>> {
        Ok(self.read_feedback(filter))
    }

    async fn file(&self, session: Key, id: &str) -> Result<Option<File>> {
        self.read_tree(session, |tree| tree.file(id).cloned())
    }

    async fn file_ids(&self, session: Key, after: &str) -> Result<Vec<String>> {
        self.read_tree(session, |tree| tree.file_ids(after))
    }

    async fn file_for_model(&self, session: Key, id: &str) -> Result<Option<Bytes>> {
        self.read_tree(session, |tree| tree.file(id).map(File::for_model).cloned())
    }

    async fn add_to_ledger(&self, entries: &[LedgerEntry]) -> Result<()> {
        self.ledger.lock().add(entries);
        Ok(())
    }

    async fn usage(&self, filter: &UsageFilter) -> Result<Vec<DayUsage>> {
        Ok(self.ledger.lock().read(filter))
    }

    async fn batches(&self, session: Key, after: EventId) -> Result<Vec<Batch>> {
        Ok(self.sessions.get(&session).map(|session| session.log.after(after)).unwrap_or_default())
    }

    async fn turn_end(&self, session: Key, turn: EventId) -> Result<Option<EventId>> {
        Ok(self.sessions.get(&session).and_then(|session| session.turn_end(turn)))
    }

    async fn positions(&self, sessions: &[Key]) -> Result<Vec<(Key, EventId)>> {
        Ok(sessions.iter().filter_map(|key| Some((*key, self.sessions.get(key)?.stored.last_event))).collect())
    }

    async fn write(&self, write: &Arc<Write>) -> Result<bool> {
        if !write.ledger.is_empty() {
            self.ledger.lock().add(&write.ledger);
        }
        let is_stored = if write.begin.is_some() || write.end.is_some() {
            self.write_boundary(write)
        } else {
            self.change(write.lease.session, |session| session.write(write)) == Some(true)
        };
        if self.bytes.load(Relaxed) > self.max_bytes {
            self.evict(write);
        }
        Ok(is_stored)
    }

    async fn rename(&self, session: Key, title: &str) -> Result<()> {
        self.change(session, |session| session.stored.overview.title = title.into());
        Ok(())
    }

    async fn delete(&self, session: Key) -> Result<()> {
        self.remove(&mut self.index.lock(), session);
        Ok(())
    }

    async fn delete_owned(&self, owner: &str) -> Result<Vec<Key>> {
        let index = &mut *self.index.lock();
        let sessions: Vec<_> = index.owned(owner).take(EXPIRED_AT_ONCE).collect();
        sessions.iter().for_each(|key| self.remove(index, *key));
        Ok(sessions)
    }

    async fn finish_erasure(&self, user_id: &str) -> Result<()> {
        self.ledger.lock().erase(user_id, now());
        Ok(())
    }

    async fn request_cancel(&self, session: Key, turn: EventId) -> Result<bool> {
        Ok(self.change(session, |session| session.request_cancel(turn)) == Some(true))
    }

    async fn renew(&self, leases: &[Lease]) -> Result<Vec<(Lease, bool)>> {
        let held = |lease: &Lease| self.sessions.get(&lease.session).filter(|session| session.token == lease.token);
        Ok(leases.iter().filter_map(|lease| Some((*lease, held(lease)?.is_cancelled))).collect())
    }

    async fn expire(&self) -> Result<Expired> {
        let has_more = self.ledger.lock().end_erasure(now());
        let (index, mut sessions) = (&mut *self.index.lock(), Vec::new());
        let older_than = |age: Duration| now() - age.as_millis() as Millis;
        let (ended_by, idle_since) = (older_than(self.retention), self.session_ttl.map(older_than));
        for _ in 0..EXPIRED_AT_ONCE {
            if let Some(&turn) = index.ended.first().filter(|(at, ..)| *at <= ended_by) {
                self.forget_turn(index, turn);
            } else if let Some(since) = idle_since
                && let Some((_, key)) = self.longest_idle(index, 0).filter(|(at, _)| *at <= since)
            {
                self.remove(index, key);
                sessions.push(key);
            } else {
                return Ok(Expired { sessions, has_more });
            }
        }
        Ok(Expired { sessions, has_more: true })
    }

    fn is_persistent(&self) -> bool {
        false
    }
}
