//! Feedback in memory.

use std::{collections::BTreeMap, ops::RangeInclusive};

use super::{ITEM_OVERHEAD, Memory};
use crate::{
    protocol::{EventId, Millis, now},
    store::{FeedbackFilter, FeedbackPlace, Key, ListedFeedback, StoredFeedback},
};

/// One session's, by message, and with when it was given.
#[derive(Default)]
pub struct Ratings {
    by_message: BTreeMap<EventId, (Millis, StoredFeedback)>,
    bytes: usize,
}

impl Ratings {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn places(&self, session: Key) -> impl Iterator<Item = FeedbackPlace> {
        self.by_message.iter().map(move |(message, (at, _))| (*at, session, *message))
    }

    pub fn on(&self, messages: RangeInclusive<EventId>) -> Vec<(EventId, String)> {
        self.by_message.range(messages).map(|(message, (_, feedback))| (*message, feedback.details.clone())).collect()
    }
}

impl Memory {
    pub(super) fn write_feedback(&self, key: Key, message: EventId, feedback: Option<StoredFeedback>) -> bool {
        let (index, at) = (&mut *self.index.lock(), now());
        let weight = |feedback: &StoredFeedback| feedback.details.len() + 2 * ITEM_OVERHEAD;
        let changed = self.change(key, |session| {
            let ratings = &mut session.ratings;
            if let Some((earlier_at, earlier)) = ratings.by_message.remove(&message) {
                index.rated.remove(&(earlier_at, key, message));
                ratings.bytes -= weight(&earlier);
            }
            if let Some(feedback) = feedback {
                index.rated.insert((at, key, message));
                ratings.bytes += weight(&feedback);
                ratings.by_message.insert(message, (at, feedback));
            }
        });
        changed.is_some()
    }

    pub(super) fn read_feedback(&self, filter: &FeedbackFilter) -> Vec<ListedFeedback> {
        let listed = |&place: &FeedbackPlace| {
            let session = self.sessions.get(&place.1)?;
            let (stored, (_, feedback)) = (&session.stored, session.ratings.by_message.get(&place.2)?);
            let is_wanted = (filter.owner.is_none() || filter.owner == stored.owner)
                && filter.rating.is_none_or(|rating| rating == feedback.rating);
            is_wanted.then(|| ListedFeedback {
                place,
                session_id: stored.overview.id.clone(),
                owner: stored.owner.clone(),
                details: feedback.details.clone(),
            })
        };
        self.index.lock().rated.range(..filter.before).rev().filter_map(listed).take(filter.limit).collect()
    }
}
