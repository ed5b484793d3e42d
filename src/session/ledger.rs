//! The daily budget, and usage that no turn's write carries to the ledger.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{Refusal, STORE_RETRY_PAUSE, STORE_WAIT, Sessions};
use crate::{
    conversation::TurnKind,
    protocol::{DAY, LedgerEntry},
    store::{Store, UsageFilter},
};

/// A paused answer may go on this far past the limit. Without a bound, a client could keep one going all day.
const CONTINUATION_TOKENS: u64 = 500_000;

impl Sessions {
    pub(super) async fn check_budget(&self, user_id: Option<&String>, kind: TurnKind) -> Result<(), Refusal> {
        let Some((limit, user_id)) = self.daily_token_limit.zip(user_id) else {
            return Ok(());
        };
        let allowed = match kind {
            TurnKind::DirectCall => return Ok(()),
            TurnKind::Responses => CONTINUATION_TOKENS.saturating_add(limit as u64),
            _ => limit as u64,
        };
        let now = self.services.clock.now();
        let today = UsageFilter { user_id: Some(user_id.clone()), days: now / DAY..=now / DAY, skip: 0 };
        let spent =
            self.store.usage(&today).await?.iter().fold(0, |sum, row| row.usage.total_tokens.saturating_add(sum));
        if spent < allowed { Ok(()) } else { Err(Refusal::OverBudget(Duration::from_millis((DAY - now % DAY) as u64))) }
    }
}

/// Stores entries as they come. After `stop`, it stores those that are waiting and returns.
pub async fn keep_ledger(store: Arc<dyn Store>, mut entries: mpsc::Receiver<LedgerEntry>, stop: CancellationToken) {
    while let Some(entry) = stop.run_until_cancelled(entries.recv()).await.flatten().or_else(|| entries.try_recv().ok())
    {
        add(&*store, &[entry]).await;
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
