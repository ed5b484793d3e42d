//! Usage in memory, by day and account.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    protocol::{Account, DAY, LedgerEntry, Millis, Usage},
    store::{DayUsage, USAGE_PAGE, UsageFilter, days_to_erase},
};

/// Past this, the oldest day's rows go.
const MAX_ROWS: usize = 100_000;

#[derive(Default)]
pub struct Ledger {
    /// With the number of calls.
    days: BTreeMap<(i64, Account), (u64, Usage)>,
    /// The users who come off the ledger at the end of a day.
    erasures: BTreeSet<(i64, String)>,
}

impl Ledger {
    pub fn add(&mut self, entries: &[LedgerEntry]) {
        for entry in entries {
            let (calls, usage) = self.days.entry((entry.at / DAY, entry.account.clone())).or_default();
            (*calls, *usage) = (*calls + 1, usage.plus(entry.usage));
        }
        while self.days.len() > MAX_ROWS {
            self.days.pop_first();
        }
    }

    pub fn erase(&mut self, user_id: &str, now: Millis) {
        self.take_off(user_id, now / DAY - 1);
        self.erasures.extend(days_to_erase(now).map(|day| (day, user_id.to_owned())));
    }

    /// Takes one erased user off a day that has ended. Says whether there was one.
    pub fn end_erasure(&mut self, now: Millis) -> bool {
        let due = self.erasures.extract_if(..(now / DAY, String::new()), |_| true).next();
        due.inspect(|(day, user_id)| self.take_off(user_id, *day)).is_some()
    }

    /// The user's usage up to that day becomes nobody's, so each day's total stays.
    fn take_off(&mut self, user_id: &str, last_day: i64) {
        let own =
            self.days.extract_if(..(last_day + 1, Account::default()), |(_, account), _| account.user_id == user_id);
        for ((day, account), (more_calls, more)) in Vec::from_iter(own) {
            let (calls, usage) = self.days.entry((day, Account { user_id: String::new(), ..account })).or_default();
            (*calls, *usage) = (*calls + more_calls, usage.plus(more));
        }
    }

    pub fn read(&self, UsageFilter { user_id, days, skip }: &UsageFilter) -> Vec<DayUsage> {
        let first = Account { user_id: user_id.clone().unwrap_or_default(), ..Account::default() };
        let rows = self.days.range((*days.start(), first)..);
        let rows = rows.take_while(|((day, account), _)| {
            (day, &account.user_id) <= (days.end(), user_id.as_ref().unwrap_or(&account.user_id))
        });
        let wanted = rows.filter(|((_, account), _)| user_id.as_ref().is_none_or(|wanted| *wanted == account.user_id));
        let page = wanted.skip(*skip).take(USAGE_PAGE);
        page.map(|((day, account), &(calls, usage))| DayUsage { day: *day, account: account.clone(), calls, usage })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_erased_user_comes_off_past_days_at_once_and_off_today_at_its_end() {
        let mut ledger = Ledger::default();
        for (day, user_id) in [(1, ""), (1, "alice"), (1, "bob"), (2, "alice"), (3, "alice")] {
            let account = Account { user_id: user_id.into(), ..Account::default() };
            ledger.add(&[LedgerEntry { at: day * DAY, id: 0, account, usage: Usage::new(1, 1) }]);
        }
        let rows = |ledger: &Ledger| {
            let rows = ledger.read(&UsageFilter { user_id: None, days: 0..=9, skip: 0 });
            Vec::from_iter(rows.iter().map(|row| format!("{}:{}:{}", row.day, row.account.user_id, row.calls)))
        };

        ledger.erase("alice", 2 * DAY);

        assert!(!ledger.end_erasure(3 * DAY - 1));
        assert_eq!(rows(&ledger), ["1::2", "1:bob:1", "2:alice:1", "3:alice:1"]);
        assert!(ledger.end_erasure(3 * DAY) && ledger.erasures.is_empty());
        assert_eq!(rows(&ledger), ["1::2", "1:bob:1", "2::1", "3:alice:1"]);
    }
}
