//! Takes back what a PostgreSQL schema's default privileges give away. Supabase's open each new table to the web.
//!
//! It runs at every start, so it also covers tables from an earlier version, a later migration or a restored backup.

use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::{connection::bounded, postgres::MIGRATIONS};
use crate::store::Result;

/// Two nodes that change one table's grants at once would fail each other. The number spells "rejoin".
const LOCK: &str = "SELECT pg_advisory_xact_lock(x'72656a6f696e'::bigint)";

pub async fn withdraw_defaults(connection: &mut PgConnection) -> Result<()> {
    let mut transaction = bounded(connection.begin()).await?;
    bounded(sqlx::raw_sql(LOCK).execute(&mut *transaction)).await?;
    let exposed = sqlx::query_as(include_str!("grants.sql")).bind(tables());
    let exposed: Vec<(String, bool, String)> = bounded(exposed.fetch_all(&mut *transaction)).await?;
    for (role, is_owner, statements) in exposed {
        if is_owner {
            // PostgreSQL has quoted each name in them.
            bounded(sqlx::raw_sql(AssertSqlSafe(statements)).execute(&mut *transaction)).await?;
            tracing::warn!(role, "A role had default grants on Rejoin's tables, which were withdrawn");
        } else {
            tracing::warn!(
                role,
                statements,
                "A role has default grants on Rejoin's tables; have their owner run these"
            );
        }
    }
    bounded(transaction.commit()).await
}

/// By name, since the schema may hold another program's tables too.
fn tables() -> Vec<&'static str> {
    let lines = MIGRATIONS.iter().flat_map(|script| script.lines()).filter_map(|line| line.split("--").next());
    let words = lines.flat_map(|line| line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    let words: Vec<_> = words.filter(|word| !["", "IF", "NOT", "EXISTS"].contains(word)).collect();
    let named = words.windows(3).filter_map(|words| match words {
        [_, "TABLE" | "VIEW", name] | ["RENAME", "TO", name] => Some(*name),
        _ => None,
    });
    named.chain(["_sqlx_migrations"]).collect()
}
