//! The daily budget, and usage that no turn's write carries to the ledger.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Refusal, STORE_RETRY_PAUSE, STORE_WAIT, Sessions};
use crate::{
    protocol::{DAY, LedgerEntry},
    store::{Store, UsageFilter},
};

impl Sessions {
    pub(super) async fn check_budget(&self, user_id: Option<&String>) -> Result<(), Refusal> {
        let Some((limit, user_id)) = self.daily_token_limit.zip(user_id) else {
            return Ok(());
        };
        let now = self.services.clock.now();
        let today = UsageFilter { user_id: Some(user_id.clone()), days: now / DAY..=now / DAY, skip: 0 };
        let spent =
            self.store.usage(&today).await?.iter().fold(0, |sum, row| row.usage.total_tokens.saturating_add(sum));
        if spent < limit as u64 {
            Ok(())
        } else {
            Err(Refusal::OverBudget(Duration::from_millis((DAY - now % DAY) as u64)))
        }
    }
}

/// Waits for a store that is away.
pub async fn add(store: &dyn Store, entries: &[LedgerEntry]) {
    let began = Instant::now();
    while !entries.is_empty()
        && let Err(error) = store.add_to_ledger(entries).await
    {
        if !error.is_away() || began.elapsed() > STORE_WAIT {
            return tracing::warn!(problem = error.message, "A model call's usage cannot be stored");
        }
        sleep(STORE_RETRY_PAUSE).await;
    }
}
