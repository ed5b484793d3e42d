//! Usage in memory, by day and account.

use std::collections::BTreeMap;

use crate::{
    protocol::{Account, DAY, LedgerEntry, Usage},
    store::{DayUsage, USAGE_PAGE, UsageFilter},
};

/// Past this, the oldest day's rows go.
const MAX_ROWS: usize = 100_000;

/// With the number of calls.
#[derive(Default)]
pub struct Ledger(BTreeMap<(i64, Account), (u64, Usage)>);

impl Ledger {
    pub fn add(&mut self, entries: &[LedgerEntry]) {
        for entry in entries {
            let (calls, usage) = self.0.entry((entry.at / DAY, entry.account.clone())).or_default();
            (*calls, *usage) = (*calls + 1, usage.plus(entry.usage));
        }
        while self.0.len() > MAX_ROWS {
            self.0.pop_first();
        }
    }

    pub fn read(&self, UsageFilter { user_id, days, skip }: &UsageFilter) -> Vec<DayUsage> {
        let first = Account { user_id: user_id.clone().unwrap_or_default(), ..Account::default() };
        let rows = self.0.range((*days.start(), first)..);
        let rows = rows.take_while(|((day, account), _)| {
            (day, &account.user_id) <= (days.end(), user_id.as_ref().unwrap_or(&account.user_id))
        });
        let wanted = rows.filter(|((_, account), _)| user_id.as_ref().is_none_or(|wanted| *wanted == account.user_id));
        let page = wanted.skip(*skip).take(USAGE_PAGE);
        page.map(|((day, account), &(calls, usage))| DayUsage { day: *day, account: account.clone(), calls, usage })
            .collect()
    }
}
