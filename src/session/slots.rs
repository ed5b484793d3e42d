//! How many turns may run at once on this node, in all and for one user.

use std::sync::Arc;

use dashmap::DashMap;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Refusal;
use crate::telemetry::metrics::{Counted, METRICS};

/// Unless it is set, one user may have one in this many of the node's slots.
const USERS_TO_FILL: usize = 4;

pub struct Slots {
    free: Arc<Semaphore>,
    taken_by_user: Arc<DashMap<String, usize>>,
    max_per_user: usize,
}

/// The right to run one turn, given back when it is dropped.
pub struct Slot {
    _user: Option<UserSlot>,
    _node: OwnedSemaphorePermit,
    _metric: Counted,
}

struct UserSlot {
    user_id: String,
    taken_by_user: Arc<DashMap<String, usize>>,
}

impl Slots {
    pub fn new(max: usize, max_per_user: Option<usize>) -> Self {
        Self {
            free: Arc::new(Semaphore::new(max.min(Semaphore::MAX_PERMITS))),
            taken_by_user: Arc::default(),
            max_per_user: max_per_user.unwrap_or(max.div_ceil(USERS_TO_FILL)),
        }
    }

    pub fn free(&self) -> usize {
        self.free.available_permits()
    }

    pub fn take(&self, user_id: Option<&String>) -> Result<Slot, Refusal> {
        let _user = user_id.map(|user_id| self.take_for(user_id)).transpose()?;
        let _node = self.free.clone().try_acquire_owned().map_err(|_| Refusal::Overloaded)?;
        Ok(Slot { _user, _node, _metric: Counted::new(&METRICS.running_turns) })
    }

    fn take_for(&self, user_id: &str) -> Result<UserSlot, Refusal> {
        let mut taken = self.taken_by_user.entry(user_id.into()).or_default();
        if *taken >= self.max_per_user {
            return Err(Refusal::TooManyTurns(self.max_per_user));
        }
        *taken += 1;
        Ok(UserSlot { user_id: user_id.into(), taken_by_user: self.taken_by_user.clone() })
    }
}

impl Drop for UserSlot {
    fn drop(&mut self) {
        self.taken_by_user.remove_if_mut(&self.user_id, |_, taken| {
            *taken -= 1;
            *taken == 0
        });
    }
}
