//! The usage ledger.

use axum::{Json, extract::State};
use jiff::{Timestamp, civil::Date, tz::TimeZone};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    Shared,
    error::Result,
    extract::{Query, parameter},
    turn_request::checked_id,
};
use crate::{
    protocol::{DAY, Usage},
    session::Caller,
    store::{DayUsage, USAGE_PAGE, UsageFilter},
};

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct UsageQuery {
    /// Only this user's.
    user_id: Option<String>,
    /// The first UTC day.
    #[param(format = Date)]
    from: Option<String>,
    /// The last UTC day.
    #[param(format = Date)]
    to: Option<String>,
    /// An earlier page's `nextCursor`.
    cursor: Option<String>,
}

#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct UsagePage {
    usage: Vec<UsageRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct UsageRow {
    #[schema(format = Date)]
    day: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    user_id: Option<String>,
    agent: String,
    model: String,
    /// Model calls.
    calls: u64,
    #[serde(flatten)]
    usage: Usage,
}

impl From<DayUsage> for UsageRow {
    fn from(DayUsage { day, account, calls, usage }: DayUsage) -> Self {
        let day = Timestamp::from_millisecond(day.saturating_mul(DAY)).unwrap_or_default().strftime("%F").to_string();
        let user_id = Some(account.user_id).filter(|id| !id.is_empty());
        Self { day, user_id, agent: account.agent, model: account.model, calls, usage }
    }
}

/// Tokens spent, by day, user, agent and model
#[utoipa::path(
    get, path = "/usage", tag = "operations", operation_id = "list_usage",
    params(UsageQuery),
    responses((status = 200, description = "One page, oldest day first", body = UsagePage)),
)]
pub async fn list(State(api): Shared, caller: Caller, Query(query): Query<UsageQuery>) -> Result<Json<UsagePage>> {
    let day = |name, text: &Option<String>| parameter(name, text.as_deref(), "a day such as 2026-12-31", read_day);
    let days = day("from", &query.from)?.unwrap_or(0)..=day("to", &query.to)?.unwrap_or(i32::MAX.into());
    let skip = parameter("cursor", query.cursor.as_deref(), "the nextCursor of an earlier page", |text| {
        text.parse::<u32>().ok()
    })?;
    let (named, skip) = (checked_id("userId", query.user_id)?, skip.unwrap_or(0) as usize);
    if caller.user_id().zip(named.as_ref()).is_some_and(|(own, named)| own != named) {
        return Ok(Json(UsagePage::default()));
    }
    let user_id = caller.user_id().cloned().or(named);
    let rows = api.sessions.store.usage(&UsageFilter { user_id, days, skip }).await?;
    let next_cursor = (rows.len() == USAGE_PAGE).then(|| (skip + USAGE_PAGE).to_string());
    Ok(Json(UsagePage { usage: rows.into_iter().map(UsageRow::from).collect(), next_cursor }))
}

/// Days since the Unix epoch. A moment stands for its UTC day.
fn read_day(text: &str) -> Option<i64> {
    let moment = text.parse::<Timestamp>().or_else(|_| TimeZone::UTC.to_timestamp(text.parse::<Date>()?.into()));
    Some(moment.ok()?.as_millisecond().div_euclid(DAY))
}
