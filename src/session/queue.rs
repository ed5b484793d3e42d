//! The order in which requests for one session arrived at this node. The store decides between nodes.

use std::{
    collections::VecDeque,
    sync::{Arc, OnceLock},
};

use dashmap::DashMap;
use tokio::sync::Notify;

use crate::store::Key;

#[derive(Default)]
pub struct Queues(DashMap<String, VecDeque<Arc<Waiter>>>);

#[derive(Default)]
struct Waiter {
    called: Notify,
    session: OnceLock<Key>,
}

/// A position in a queue, given up when it is dropped.
pub struct Ticket<'a> {
    queues: &'a Queues,
    name: String,
    own: Arc<Waiter>,
}

impl Queues {
    pub fn join(&self, name: String) -> Ticket<'_> {
        let own = Arc::<Waiter>::default();
        self.0.entry(name.clone()).or_default().push_back(own.clone());
        Ticket { queues: self, name, own }
    }
}

impl Ticket<'_> {
    pub fn ahead(&self) -> usize {
        let queue = self.queues.0.get(&self.name);
        queue.and_then(|queue| queue.iter().position(|waiter| Arc::ptr_eq(waiter, &self.own))).unwrap_or(0)
    }

    /// Returns on coming first.
    pub async fn called(&self) {
        self.own.called.notified().await;
    }

    /// The session that it waits for: the first that was found under its name since it arrived.
    pub fn session(&self) -> Option<Key> {
        self.own.session.get().copied()
    }

    /// Also tells those ahead, whose own look at a slow store may come too late to find it.
    pub fn found(&self, session: Key) {
        let Some(queue) = self.queues.0.get(&self.name) else { return };
        let ahead = queue.iter().take_while(|waiter| !Arc::ptr_eq(waiter, &self.own));
        ahead.chain([&self.own]).for_each(|waiter| _ = waiter.session.set(session));
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.queues.0.remove_if_mut(&self.name, |_, queue| {
            queue.retain(|waiter| !Arc::ptr_eq(waiter, &self.own));
            queue.front().inspect(|first| first.called.notify_one()).is_none()
        });
    }
}
