//! The usage ledger. Each model call is first a row of its own, so that a write can be repeated and nodes share no row.
//! Once nobody can be repeating it, it is added to its day's total.

use std::collections::BTreeMap;

use super::{
    Database, Sql,
    connection::{Arg::Int, Connection, Lossy, text},
};
use crate::{
    protocol::{Account, DAY, LedgerEntry, Millis, Usage},
    store::{DayUsage, Result, USAGE_PAGE, UsageFilter},
};

/// Far longer than a write is tried for.
const SETTLED_AFTER: Millis = 10 * 60 * 1000;
const CALLS_IN_PORTION: usize = 1000;
const TOKENS: &str = "input_tokens, output_tokens, cache_read_tokens, cache_write_tokens";

/// The day, the account, the number of calls, and `TOKENS`.
type Row = (i64, Lossy, Lossy, Lossy, i64, i64, i64, i64, i64);

pub async fn add(connection: &mut Connection<'_>, entries: impl Iterator<Item = &LedgerEntry>) -> Result<()> {
    // No model's count may make a sum overflow.
    let count = |tokens: u64| Int(tokens.min(u32::MAX.into()) as i64);
    let rows = entries.map(|LedgerEntry { at, id, account, usage }| {
        [
            Int(*at),
            Int(*id),
            text(&account.user_id),
            text(&account.agent),
            text(&account.model),
            count(usage.input_tokens),
            count(usage.output_tokens),
            count(usage.cache_read_input_tokens),
            count(usage.cache_write_input_tokens),
        ]
    });
    let sql = format!(
        "INSERT INTO model_calls (ended_at, id, user_id, agent, model, {TOKENS}) SELECT * FROM {{rows}} WHERE true ON CONFLICT DO NOTHING"
    );
    connection.execute_rows(&sql, &Vec::from_iter(rows)).await.map(drop)
}

impl Sql {
    pub(super) async fn read_usage(&self, UsageFilter { user_id, days, skip }: &UsageFilter) -> Result<Vec<DayUsage>> {
        // The second condition lets SQLite see that the partial indexes apply.
        let of_user = if user_id.is_some() { "AND user_id = $4 AND user_id <> ''" } else { "" };
        let sums =
            ["calls"].into_iter().chain(TOKENS.split(", ")).map(|column| format!("CAST(sum({column}) AS BIGINT)"));
        let sums = Vec::from_iter(sums).join(", ");
        let sql = format!(
            "SELECT day, user_id, agent, model, {sums} FROM (
                 SELECT day, user_id, agent, model, calls, {TOKENS} FROM daily_usage WHERE day BETWEEN $1 AND $2 {of_user}
                 UNION ALL
                 SELECT ended_at / {DAY}, user_id, agent, model, 1, {TOKENS} FROM model_calls
                 WHERE ended_at >= $1 * {DAY} AND ended_at < ($2 + 1) * {DAY} {of_user}) AS used
             GROUP BY day, user_id, agent, model ORDER BY day, user_id, agent, model LIMIT {USAGE_PAGE} OFFSET $3"
        );
        let mut args = vec![Int(*days.start()), Int(*days.end()), Int(*skip as i64)];
        args.extend(user_id.as_deref().map(text));
        let day_usage =
            |(day, Lossy(user_id), Lossy(agent), Lossy(model), calls, input, output, read, written): Row| {
                let usage = Usage::new(input as u64, output as u64).cached(read as u64, written as u64);
                DayUsage { day, account: Account { user_id, agent, model }, calls: calls as u64, usage }
            };
        Ok(self.read(&sql, &args).await?.into_iter().map(day_usage).collect())
    }
}

impl Database {
    /// Adds some settled calls to their days. Says whether more may be left.
    pub(super) async fn add_up_calls(&self) -> Result<bool> {
        let settled_by = [Int(self.clock.now() - SETTLED_AFTER)];
        let sql = "SELECT ended_at FROM model_calls WHERE ended_at <= $1 LIMIT 1";
        if self.readers.get().await?.fetch::<(i64,)>(sql, &settled_by).await?.is_empty() {
            return Ok(false);
        }
        let connection = &mut self.changer().get().await?;
        begin_on_totals(connection).await?;
        let sql = format!(
            "DELETE FROM model_calls WHERE (ended_at, id) IN (SELECT ended_at, id FROM model_calls WHERE ended_at <= $1
                 ORDER BY ended_at LIMIT {CALLS_IN_PORTION} {})
             RETURNING ended_at / {DAY}, user_id, agent, model, CAST(1 AS BIGINT), {TOKENS}",
            self.skip_locked()
        );
        let calls: Vec<Row> = connection.fetch(&sql, &settled_by).await?;
        add_to_days(connection, &calls).await?;
        connection.commit(false).await?;
        Ok(calls.len() == CALLS_IN_PORTION)
    }

    /// The user's usage up to that day becomes nobody's, so each day's total stays.
    pub(super) async fn take_off_ledger(&self, user_id: &str, last_day: i64) -> Result<()> {
        let (connection, args) = (&mut self.changer().get().await?, [text(user_id), Int(last_day)]);
        begin_on_totals(connection).await?;
        let sql = format!(
            "UPDATE model_calls SET user_id = '' WHERE user_id = $1 AND user_id <> '' AND ended_at < ($2 + 1) * {DAY}"
        );
        connection.execute(&sql, &args).await?;
        let sql = format!(
            "DELETE FROM daily_usage WHERE user_id = $1 AND user_id <> '' AND day <= $2
             RETURNING day, CAST('' AS TEXT), agent, model, calls, {TOKENS}"
        );
        let days: Vec<Row> = connection.fetch(&sql, &args).await?;
        add_to_days(connection, &days).await?;
        connection.commit(false).await?;
        self.wipe_soon();
        Ok(())
    }
}

/// Nodes change the days' totals one at a time, since they would take the rows' locks in different orders.
async fn begin_on_totals(connection: &mut Connection<'_>) -> Result<()> {
    connection.begin(false).await?;
    if connection.is_postgres() {
        connection.execute("SELECT pg_advisory_xact_lock('daily_usage'::regclass::oid::bigint)", &[]).await?;
    }
    Ok(())
}

async fn add_to_days(connection: &mut Connection<'_>, calls: &[Row]) -> Result<()> {
    let mut totals = BTreeMap::<_, [i64; 5]>::new();
    for (day, Lossy(user_id), Lossy(agent), Lossy(model), count, input, output, read, written) in calls {
        let total = totals.entry((*day, user_id, agent, model)).or_default();
        total
            .iter_mut()
            .zip([count, input, output, read, written])
            .for_each(|(sum, more)| *sum = sum.saturating_add(*more));
    }
    let rows = totals.into_iter().map(|((day, user_id, agent, model), counts)| {
        let [calls, input, output, read, written] = counts.map(Int);
        [Int(day), text(user_id), text(agent), text(model), calls, input, output, read, written]
    });
    let columns = ["calls"].into_iter().chain(TOKENS.split(", "));
    let sums = Vec::from_iter(columns.map(|column| format!("{column} = daily_usage.{column} + excluded.{column}")));
    let sql = format!(
        "INSERT INTO daily_usage (day, user_id, agent, model, calls, {TOKENS}) SELECT * FROM {{rows}} WHERE true
             ON CONFLICT (day, user_id, agent, model) DO UPDATE SET {}",
        sums.join(", ")
    );
    connection.execute_rows(&sql, &Vec::from_iter(rows)).await.map(drop)
}
