//! The usage of a model call that is no attempt of a turn, and so has no write to go with.

use tokio::sync::mpsc;

use super::{Agent, Services};
use crate::{
    model::Model,
    protocol::{LedgerEntry, Scope, Usage},
    telemetry::metrics::METRICS,
};

/// It sends what was reported when it is dropped, so a call that is cancelled counts too.
pub struct Meter {
    entry: LedgerEntry,
    ledger: mpsc::Sender<LedgerEntry>,
}

impl Services {
    pub(super) fn meter(&self, agent: &Agent, model: &Model, scope: &Scope) -> Meter {
        Meter {
            entry: agent.ledger_entry(model, scope, self.clock.now(), Usage::default()),
            ledger: self.ledger.clone(),
        }
    }
}

impl Meter {
    pub fn usage(&mut self) -> &mut Usage {
        &mut self.entry.usage
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if self.entry.usage != Usage::default() {
            METRICS.count_tokens(self.entry.usage);
            if self.ledger.try_send(self.entry.clone()).is_err() {
                tracing::warn!("A model call's usage cannot be stored, since too many are waiting");
            }
        }
    }
}
