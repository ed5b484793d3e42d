//! Listing sessions. A search walks the same list, a portion at a time, and keeps those that hold its words.

use std::{cmp::Reverse, time::Duration};

use tokio::{
    task::{spawn_blocking, yield_now},
    time::Instant,
};

use super::{Refusal, Sessions};
use crate::{
    protocol::{Millis, fold, search_text},
    store::{Filter, Key, Match, Overview, Result, Select, StoredMessage, Wanted},
};

const QUERY_MAX_CHARS: usize = 1000;
const MAX_WORDS: usize = 32;
/// The time is checked between portions, so a small one keeps a search close to `SEARCH_TIME`.
const SESSIONS_IN_PORTION: usize = 64;
/// After this, a search answers with what it has found, and a cursor for the rest.
const SEARCH_TIME: Duration = Duration::from_secs(2);
/// More than this is folded off the threads that serve.
const QUICK_BYTES: usize = 16 << 10;

/// Folded, and the longest first, since those rule out most.
pub struct Words(Vec<String>);

#[derive(Default)]
pub struct Listing {
    pub sessions: Vec<Overview>,
    /// As the filter's `before`, it gives the next page.
    pub next: Option<(Millis, Key)>,
}

impl Words {
    pub fn of(query: &str) -> std::result::Result<Self, Refusal> {
        if query.chars().count() > QUERY_MAX_CHARS {
            return Err(Refusal::Invalid("q must be at most 1,000 characters."));
        }
        let mut words: Vec<_> = fold(query).split_whitespace().map(String::from).collect();
        words.sort_by(|a, b| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
        words.dedup();
        if words.len() > MAX_WORDS {
            return Err(Refusal::Invalid("q must have at most 32 different words."));
        }
        Ok(Self(words))
    }

    /// Those that its title lacks.
    fn wanted_in(&self, session: &Overview) -> Wanted<'_> {
        let title = fold(&session.title);
        Wanted {
            session: session.key,
            words: self.0.iter().map(String::as_str).filter(|word| !title.contains(word)).collect(),
        }
    }
}

fn place(session: &Overview) -> (Millis, Key) {
    (session.updated_at, session.key)
}

impl Sessions {
    pub async fn list(&self, filter: Filter, words: &Words) -> Result<Listing> {
        let limit = filter.limit;
        // One more shows whether there is another page.
        let filter = Filter { limit: limit + 1, ..filter };
        let mut listing = if words.0.is_empty() {
            Listing { sessions: self.store.list(&filter).await?, next: None }
        } else {
            self.search(filter, words).await?
        };
        if listing.sessions.len() > limit {
            listing.sessions.truncate(limit);
            listing.next = listing.sessions.last().map(place);
        }
        Ok(listing)
    }

    async fn search(&self, filter: Filter, words: &Words) -> Result<Listing> {
        let (limit, deadline, mut found) = (filter.limit, Instant::now() + SEARCH_TIME, Vec::new());
        let mut filter = Filter { limit: SESSIONS_IN_PORTION, ..filter };
        loop {
            let _permit = self.bulk_reads.acquire().await;
            let portion = self.store.list(&filter).await?;
            if portion.is_empty() {
                return Ok(Listing { sessions: found, next: None });
            }
            let wanted: Vec<_> = portion.iter().map(|session| words.wanted_in(session)).collect();
            let matches = self.store.search(&wanted).await?;
            for ((session, wanted), matched) in portion.into_iter().zip(&wanted).zip(matches) {
                filter.before = place(&session);
                if matched == Match::Yes || matched == Match::Unknown && self.read_for(wanted).await? {
                    found.push(session);
                }
                // What the store has already answered is not thrown away.
                if found.len() == limit || matched == Match::Unknown && Instant::now() > deadline {
                    break;
                }
            }
            if found.len() == limit || Instant::now() > deadline {
                return Ok(Listing { sessions: found, next: Some(filter.before) });
            }
            // The memory store never waits.
            yield_now().await;
        }
    }

    /// Whether the session's messages hold all the words.
    async fn read_for(&self, wanted: &Wanted<'_>) -> Result<bool> {
        let (mut missing, mut last) = (Vec::from_iter(wanted.words.iter().map(|word| word.to_string())), 0);
        while !missing.is_empty() {
            let messages = self.store.messages(wanted.session, Select::After(last)).await?;
            let Some(newest) = messages.last() else { return Ok(false) };
            last = newest.id;
            missing = if messages.iter().map(|stored| stored.message.len()).sum::<usize>() <= QUICK_BYTES {
                not_in(&messages, missing)
            } else {
                spawn_blocking(move || not_in(&messages, missing)).await.expect("folding does not panic")
            };
        }
        Ok(true)
    }
}

fn not_in(messages: &[StoredMessage], mut words: Vec<String>) -> Vec<String> {
    for text in messages.iter().map(|stored| search_text(&stored.message)) {
        words.retain(|word| !text.contains(word));
    }
    words
}
