//! Every response is a cursor on a session's log. It holds a position, and nothing else.

use std::sync::Arc;

use tokio::time::{Instant, sleep};

use super::{
    Refusal, STORE_RETRY_PAUSE, STORE_WAIT, Sessions,
    live::{LiveSession, Next},
};
use crate::{
    protocol::{Batch, EventId},
    store::{Key, Store, StoredSession},
};

pub struct Cursor {
    live: Arc<LiveSession>,
    store: Arc<dyn Store>,
    position: EventId,
    /// It stops after the turn that holds this event. With `None` it follows the session for ever.
    until: Option<EventId>,
    is_finished: bool,
    /// Kept here, so that a `next` that is dropped for a keep-alive does not restart the wait.
    away_since: Option<Instant>,
}

/// Why a cursor has no more to give.
#[derive(Debug)]
pub enum Ended {
    TurnOver,
    Cut(Refusal),
}

impl Sessions {
    /// A cursor on one turn: `turn`, or the one that follows `after`, or the latest. `None` if nothing is to come.
    pub async fn read_turn(
        &self,
        session: &StoredSession,
        after: Option<EventId>,
        turn: Option<EventId>,
    ) -> Result<Option<Cursor>, Refusal> {
        check_not_ahead(session, after)?;
        let latest_end = (!session.is_running()).then_some(session.last_event);
        let (position, end) = match turn {
            None => (after.unwrap_or(session.turn - 1), latest_end),
            Some(turn) if turn < 1 => return Err(Refusal::NoTurn),
            Some(turn) => {
                let end = match turn {
                    _ if turn == session.turn => latest_end,
                    // It ended no later than this.
                    _ if turn <= session.kept_after => Some(session.kept_after),
                    _ => Some(self.store.turn_end(session.overview.key, turn).await?.ok_or(Refusal::NoTurn)?),
                };
                (after.unwrap_or(0).max(turn - 1), end)
            }
        };
        if end.is_some_and(|end| end <= position) {
            return Ok(None);
        }
        self.open(session, position, Some(position)).await.map(Some)
    }

    /// A cursor on what follows `after`, or on all that is kept, turn after turn.
    pub async fn follow(&self, session: &StoredSession, after: Option<EventId>) -> Result<Cursor, Refusal> {
        check_not_ahead(session, after)?;
        self.open(session, after.unwrap_or(session.kept_after), None).await
    }

    async fn open(
        &self,
        session: &StoredSession,
        position: EventId,
        until: Option<EventId>,
    ) -> Result<Cursor, Refusal> {
        if position < session.kept_after {
            return Err(Refusal::EventsExpired);
        }
        let live = self.live.attach(session.overview.key);
        live.advance(session.last_event, false);
        if live.runner().is_none() {
            // Events may have come between the reading of the session and now, when nobody was listening.
            self.catch_up(std::slice::from_ref(&live)).await?;
        }
        Ok(Cursor::new(live, self.store.clone(), position, until))
    }
}

fn check_not_ahead(session: &StoredSession, after: Option<EventId>) -> Result<(), Refusal> {
    if after.is_some_and(|after| after > session.last_event) {
        Err(Refusal::CursorAhead(session.last_event))
    } else {
        Ok(())
    }
}

impl Cursor {
    pub fn key(&self) -> Key {
        self.live.key
    }

    pub(super) fn new(
        live: Arc<LiveSession>,
        store: Arc<dyn Store>,
        position: EventId,
        until: Option<EventId>,
    ) -> Self {
        Self { live, store, position, until, is_finished: false, away_since: None }
    }

    /// Waits for the next events, and gives all that are ready. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Vec<Batch>, Ended> {
        if self.is_finished {
            return Err(Ended::TurnOver);
        }
        let mut batches = self.wait().await.map_err(Ended::Cut)?;
        self.away_since = None;
        if let Some(last) =
            batches.iter().position(|batch| batch.ends_turn && self.until.is_some_and(|until| batch.last >= until))
        {
            batches.truncate(last + 1);
            self.is_finished = true;
        }
        batches[0] = batches[0].clone().after(self.position);
        self.position = batches.last().map_or(self.position, |batch| batch.last);
        Ok(batches)
    }

    /// Gives at least one batch.
    async fn wait(&mut self) -> Result<Vec<Batch>, Refusal> {
        loop {
            let changed = self.live.changed.notified();
            match self.live.after(self.position) {
                Next::Ready(batches) => return Ok(batches),
                Next::Gone => return Err(Refusal::NoSession),
                Next::Closing => return Err(Refusal::Draining),
                Next::Unstorable if self.until.is_some() => return Err(Refusal::StoreFailed),
                Next::Unstorable | Next::Nothing => changed.await,
                Next::InStore => match Box::pin(self.fetch()).await {
                    Err(Refusal::StoreFailed)
                        if self.away_since.get_or_insert_with(Instant::now).elapsed() < STORE_WAIT =>
                    {
                        Box::pin(sleep(STORE_RETRY_PAUSE)).await;
                    }
                    fetched => return fetched,
                },
            }
        }
    }

    async fn fetch(&self) -> Result<Vec<Batch>, Refusal> {
        let _alone = self.live.fetching.lock().await;
        if let Next::Ready(batches) = self.live.after(self.position) {
            return Ok(batches);
        }
        let batches = self.store.batches(self.live.key, self.position).await.map_err(Refusal::from)?;
        if batches.first().is_none_or(|batch| batch.first > self.position + 1) {
            return Err(Refusal::EventsExpired);
        }
        batches.iter().for_each(|batch| self.live.publish(batch.clone()));
        Ok(batches)
    }
}
