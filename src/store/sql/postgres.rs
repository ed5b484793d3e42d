//! What is particular to PostgreSQL: its session settings, and the notices that nodes send each other.

use std::{collections::HashSet, time::Duration};

use sqlx::{
    ConnectOptions, Connection, Row,
    postgres::{PgConnectOptions, PgListener, PgPoolOptions},
};
use tokio::time::{sleep, timeout};

use super::connection::{STATEMENT_CACHE, TIMEOUT, Target, bounded};
use crate::store::{Notice, Result, StoreError};

pub const NOW: &str = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint";
pub const MIGRATIONS: &[&str] = &[
    include_str!("migrations/postgres/0001_sessions.sql"),
    include_str!("migrations/postgres/0002_conversations.sql"),
    include_str!("migrations/postgres/0003_summaries_and_usage.sql"),
    include_str!("migrations/postgres/0004_files.sql"),
    include_str!("migrations/postgres/0005_search_and_feedback.sql"),
    include_str!("migrations/postgres/0006_transient_sessions.sql"),
];

/// A payload is words of `kind:session:event`, with commas between. The kinds are those of `read`.
pub const CHANNEL: &str = "rejoin";
const POOLING_CHECK_ROUNDS: usize = 4;
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);
/// After this much silence, the listener checks that its connection lives.
const QUIET_SPAN: Duration = Duration::from_secs(15);

pub fn target(url: &str, lease: Duration) -> std::result::Result<Target, String> {
    let options: PgConnectOptions =
        url.parse().map_err(|error| format!("expected postgres://USER:PASSWORD@HOST:PORT/DATABASE: {error}"))?;
    // PgBouncer refuses a client that sets extra_float_digits, and no column of ours needs it.
    let options =
        options.extra_float_digits(None).statement_cache_capacity(STATEMENT_CACHE).disable_statement_logging();
    // A node that freezes inside a transaction loses its locks before it loses its leases.
    let set_up = format!(
        "SET idle_in_transaction_session_timeout = {}; SET statement_timeout = {};
         SET default_transaction_isolation = 'read committed';
         SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
        (lease / 2).clamp(Duration::from_millis(100), TIMEOUT).as_millis(),
        TIMEOUT.as_millis(),
    );
    Ok(Target::Postgres(options, set_up))
}

/// Fails behind a pooler in transaction mode, where two connections share a server process or one changes its own.
pub async fn check_pooling(options: &PgConnectOptions) -> Result<()> {
    let mut connections = [bounded(options.connect()).await?, bounded(options.connect()).await?];
    let mut rounds = HashSet::new();
    for _ in 0..POOLING_CHECK_ROUNDS {
        let mut processes = [0; 2];
        for (connection, process) in connections.iter_mut().zip(&mut processes) {
            // Not a prepared statement, which such a pooler would break.
            let row = bounded(sqlx::raw_sql("SELECT pg_backend_pid()").fetch_one(connection)).await?;
            *process = row.try_get::<i32, _>(0)?;
        }
        rounds.insert(processes);
    }
    for connection in connections {
        bounded(connection.close()).await.ok();
    }
    if rounds.len() == 1 && rounds.iter().all(|[first, second]| first != second) {
        return Ok(());
    }
    Err(StoreError::refused(
        "it leads to a connection pooler in transaction mode, which breaks LISTEN and prepared statements; connect \
        directly, or use the pooler's session mode",
    ))
}

pub async fn listen(options: &PgConnectOptions, notice: &(dyn Fn(Notice) + Sync)) {
    loop {
        if let Err(error) = listen_once(options, notice).await {
            tracing::debug!("The listener lost the database: {error}");
        }
        sleep(RECONNECT_PAUSE).await;
    }
}

async fn listen_once(options: &PgConnectOptions, notice: &(dyn Fn(Notice) + Sync)) -> Result<()> {
    let pool =
        PgPoolOptions::new().max_connections(1).acquire_timeout(RECONNECT_PAUSE * 4).connect_lazy_with(options.clone());
    let mut listener = PgListener::connect_with(&pool).await?;
    listener.eager_reconnect(false);
    bounded(listener.listen(CHANNEL)).await?;
    notice(Notice::Gap);
    loop {
        match timeout(QUIET_SPAN, listener.try_recv()).await {
            Ok(Ok(Some(received))) => received.payload().split(',').filter_map(read).for_each(notice),
            Ok(lost) => return Ok(lost.map(drop)?),
            Err(_) => _ = bounded(sqlx::raw_sql("SELECT 1").execute(&mut listener)).await?,
        }
    }
}

fn read(word: &str) -> Option<Notice> {
    let mut parts = word.split(':');
    let (kind, session, event) = (parts.next()?, parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    Some(match kind {
        "0" | "1" => Notice::Stored { session, last: event, ends_turn: kind == "1" },
        "cancel" => Notice::Cancel { session, turn: event },
        "deleted" => Notice::Deleted(session),
        _ => return None,
    })
}
