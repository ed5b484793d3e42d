//! A time-out that starts again with every delta, at no cost to the delta.

use std::{
    future::poll_fn,
    pin::Pin,
    task::{Poll, Waker, ready},
    time::Duration,
};

use futures_util::FutureExt;
use tokio::{
    task::unconstrained,
    time::{Instant, Sleep, sleep_until},
};

pub struct Silence {
    limit: Duration,
    since: Instant,
    /// Moved only when it fires.
    alarm: Pin<Box<Sleep>>,
    /// When the alarm is due, and whom it wakes. Until then it need not be looked at.
    armed: Option<(Instant, Waker)>,
}

impl Silence {
    pub fn of(limit: Duration) -> Self {
        let since = Instant::now();
        Self { limit, since, alarm: Box::pin(sleep_until(since + limit)), armed: None }
    }

    pub fn limit(&self) -> Duration {
        self.limit
    }

    /// Gives the time now.
    pub fn restart(&mut self) -> Instant {
        self.since = Instant::now();
        self.since
    }

    pub fn too_long(&mut self) -> impl Future<Output = ()> {
        poll_fn(|context| {
            let now = Instant::now();
            if self.armed.as_ref().is_some_and(|(due, waker)| now < *due && waker.will_wake(context.waker())) {
                return Poll::Pending;
            }
            loop {
                self.armed = Some((self.alarm.deadline(), context.waker().clone()));
                // A task that had used up its turn would be told to wait, with the alarm left unset.
                ready!(unconstrained(self.alarm.as_mut()).poll_unpin(context));
                if self.since.elapsed() >= self.limit {
                    return Poll::Ready(());
                }
                self.alarm.as_mut().reset(self.since + self.limit);
            }
        })
    }
}
