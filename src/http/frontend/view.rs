//! A front end's stream, and its history.

use std::sync::Arc;

use axum::response::Response;
use bytes::Bytes;
use serde_json::Value;
use tokio::task::spawn_blocking;

use super::{FrontEnd, HISTORY_PAGE};
use crate::{
    http::{
        Api,
        error::ApiError,
        sse::{self, View},
    },
    protocol::{Batch, Event, EventId, TurnError},
    session::{Cursor, Refusal, log_damage},
    store::{Key, StoredSession},
};

/// The active path in the protocol's terms, with a running turn's question, and the cursor to what is older.
pub async fn history<F: FrontEnd>(
    api: &Arc<Api>,
    session: &StoredSession,
    before: Option<EventId>,
) -> Result<(Vec<Value>, Option<EventId>), Refusal> {
    let (tree, key) = (api.sessions.tree(session), session.overview.key);
    let urls = api.file_urls(session);
    let (mut path, opening) = match before {
        Some(_) => (tree.page(before, HISTORY_PAGE).await?, Vec::new()),
        None => (tree.page_below_running_turn(HISTORY_PAGE).await?, tree.opening_events().await?),
    };
    path.start_at_question();
    let draw = move || (F::history(key, [path.replay(), opening].concat(), &urls), path.older_cursor());
    spawn_blocking(draw).await.map_err(|_| Refusal::Draining)
}

/// Streams `first`, and then the cursor's events, in the protocol's terms.
pub fn stream<F: FrontEnd>(
    front_end: F,
    api: &Arc<Api>,
    session_id: String,
    first: Vec<Event>,
    cursor: Option<Cursor>,
) -> Response {
    let key = cursor.as_ref().map(Cursor::key);
    sse::respond(cursor, Translated { front_end, api: api.clone(), session_id, key, first })
}

struct Translated<F> {
    front_end: F,
    api: Arc<Api>,
    session_id: String,
    key: Option<Key>,
    first: Vec<Event>,
}

impl<F: FrontEnd> Translated<F> {
    fn frames(&mut self, events: impl IntoIterator<Item = Event>) -> String {
        let mut chunks = Vec::new();
        events.into_iter().for_each(|event| self.front_end.translate(event, &mut chunks));
        chunks.into_iter().map(F::frame).collect()
    }

    async fn supply_history(&mut self, event: &Event) -> Result<(), Refusal> {
        let Some(place) = self.front_end.needs_history(event) else { return Ok(()) };
        // After a deletion, the id may name another user's session.
        let found = self.api.sessions.store.find(&self.session_id).await?;
        let session = found.filter(|found| Some(found.overview.key) == self.key).ok_or(Refusal::NoSession)?;
        *place = Some(Box::pin(history::<F>(&self.api, &session, None)).await?.0);
        Ok(())
    }
}

impl<F: FrontEnd> View for Translated<F> {
    fn opening(&mut self) -> Bytes {
        let first = std::mem::take(&mut self.first);
        format!(": open\n\n{}", self.frames(first)).into()
    }

    async fn show(&mut self, batches: Vec<Batch>) -> Result<Bytes, Refusal> {
        let mut frames = String::new();
        for (_, event) in batches.iter().flat_map(Batch::read) {
            let Some(event) = event else {
                log_damage(&self.session_id, "events", "an event cannot be read");
                return Err(Refusal::Damaged);
            };
            self.supply_history(&event).await?;
            frames += &self.frames([event]);
        }
        Ok(frames.into())
    }

    fn is_over(&self) -> bool {
        self.front_end.is_over()
    }

    /// These clients take a stream that merely ends for a success.
    fn end(&mut self, cut: Option<Refusal>) -> Bytes {
        let error = cut
            .map(ApiError::cut_off)
            .map(|ApiError { error: message, code, .. }| Event::Error(TurnError { message, code, turn_id: 0 }));
        (self.frames(error) + F::TRAILER).into()
    }
}
