//! Removing a large session holds up no other.

use crate::support::*;

const ROWS: i64 = 100_000;

/// A session "large" whose one turn has many rows of events.
async fn with_large_session(store: Store) -> Builder {
    let app = App::with(store).await;
    app.ask("large", "hi").await;
    let builder = app.kill().await;
    let padding = format!(
        "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {ROWS})
         INSERT INTO batches (session_key, first_id, last_id, ends_turn, frames)
         SELECT key, -n, -n, 0, secret FROM numbers, sessions"
    );
    builder.database().execute(&padding).await;
    builder
}

async fn rows_left(builder: &Builder) -> i64 {
    builder.database().count("batches WHERE last_id < 0").await
}

/// One transaction for all the rows would show none gone until all are, and on SQLite let no turn end before that.
async fn assert_turn_ends_midway(app: &App) {
    until("the removal to begin", async || rows_left(&app.builder).await < ROWS).await;
    app.ask("other", "hi").await;
    assert_ne!(rows_left(&app.builder).await, 0);
}

on_databases!(
    async fn other_turns_go_on_during_a_deletion_and_a_restart_finishes_it(store: Store) {
        let app = with_large_session(store).await.start().await;
        let deletion = tokio::spawn(app.call(reqwest::Method::DELETE, "/sessions/large").into_future());

        assert_turn_ends_midway(&app).await;
        deletion.abort();
        let app = app.restart().await;

        app.get("/sessions/large").await.refused(404);
        until("the rest to go", async || app.builder.database().count("deleted_sessions").await == 0).await;
        assert_eq!(rows_left(&app.builder).await, 0);
    }

    async fn other_turns_go_on_while_events_or_sessions_expire(store: Store) {
        for setting in ["EVENT_RETENTION_MS", "SESSION_TTL_MS"] {
            let builder = with_large_session(store).await;
            builder.database().execute("UPDATE sessions SET updated_at = 1; UPDATE turns SET ended_at = 1").await;
            let app = builder.env(setting, 600_000).start().await;

            assert_turn_ends_midway(&app).await;

            until("the rest to go", async || rows_left(&app.builder).await == 0).await;
        }
    }
);
