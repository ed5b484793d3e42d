//! The two rate limits. They count what every policy has let through, so they stand outside the list of policies.

use std::time::Duration;

use dashmap::DashMap;
use governor::{DefaultKeyedRateLimiter, Quota, clock::Clock};

use crate::{
    config::PolicySettings,
    protocol::{Action, Intervened, Millis, Stage},
};

/// An exact sliding window. A token bucket would admit nearly twice the limit in one span.
pub struct ToolLimit {
    max_calls: usize,
    window: Millis,
    /// The times of each user's calls in transient sessions, on this node.
    by_user: DashMap<String, Vec<Millis>>,
}

impl ToolLimit {
    pub fn new(settings: &PolicySettings) -> Self {
        Self {
            max_calls: settings.rate_limit_max_tool_calls,
            window: settings.rate_limit_window_ms.as_millis() as Millis,
            by_user: DashMap::new(),
        }
    }

    /// Adds `now` to the times of a session's calls, if there is room.
    pub fn admit(&self, times: &mut Vec<Millis>, now: Millis, tool_use_id: &str) -> Result<(), Intervened> {
        times.retain(|&time| now - time <= self.window);
        if times.len() < self.max_calls {
            times.push(now);
            return Ok(());
        }
        let frees_at = times.get(times.len() - self.max_calls).unwrap_or(&now) + self.window;
        let reason = format!(
            "Rate limit reached: this session may make {} tool calls in {} seconds. Try again in {} seconds.",
            self.max_calls,
            self.window as f64 / 1000.0,
            ((frees_at - now + 999) / 1000).max(1),
        );
        let tool_use_id = Some(tool_use_id.into());
        Err(Intervened { tool_use_id, ..Intervened::new("rate-limit", Stage::ToolCall, Action::Deny, reason) })
    }

    pub fn admit_for_user(&self, user_id: &str, now: Millis, tool_use_id: &str) -> Result<(), Intervened> {
        self.admit(&mut self.by_user.entry(user_id.into()).or_default(), now, tool_use_id)
    }

    pub fn forget_idle_users(&self, now: Millis) {
        self.by_user.retain(|_, times| times.last().is_some_and(|last| now - last <= self.window));
    }
}

pub struct TurnLimit(DefaultKeyedRateLimiter<String>);

impl TurnLimit {
    pub fn new(settings: &PolicySettings) -> Self {
        Self(DefaultKeyedRateLimiter::keyed(Quota::per_minute(settings.rate_limit_turns_per_minute)))
    }

    /// The error is how long to wait. Callers with no user are not metered.
    pub fn admit(&self, user_id: Option<&String>) -> Result<(), Duration> {
        let refused = user_id.and_then(|user_id| self.0.check_key(user_id).err());
        refused.map_or(Ok(()), |until| Err(until.wait_time_from(self.0.clock().now())))
    }

    pub fn forget_idle_users(&self) {
        self.0.retain_recent();
    }
}
