//! Deleted text leaves SQLite's files.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

async fn leaves_the_disk(app: &App, text: &str) {
    until(&format!("{text} to leave the disk"), async || !app.builder.database().contents().await.contains(text)).await;
}

/// Sessions that share pages, and go in another order than they came, make SQLite move rows from page to page.
#[tokio::test]
async fn no_copy_of_a_deleted_session_stays_in_a_page_that_others_still_use() {
    const SESSIONS: usize = 60;
    let builder = App::with(Store::Sqlite).await.kill().await;
    let mixed = format!(
        "PRAGMA secure_delete = on;
         WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {SESSIONS})
         INSERT INTO sessions (key, id, title, secret, status, created_at, updated_at, turn_id, lease_token, lease_until, state)
         SELECT n + 1, n, '', x'', 'idle', 1, 1, 1, 0, 0, '{{}}' FROM numbers;
         WITH RECURSIVE numbers (n, chance) AS (SELECT 1, 1 UNION ALL SELECT n + 1, chance * 48271 % 2147483647 FROM numbers WHERE n < 4000)
         INSERT INTO messages (session_key, event_id, search_text, message)
         SELECT chance % {SESSIONS} + 1, n, '', replace(hex(zeroblob(chance / 999 % 30 + 1)), '00', '<said in ' || (chance % {SESSIONS}) || '>')
         FROM numbers"
    );
    builder.database().execute(&mixed).await;
    let app = builder.start().await;
    let database = app.builder.database();

    for session in (0..SESSIONS - 5).map(|number| number * 37 % SESSIONS) {
        let text = format!("<said in {session}>");
        assert!(database.contents().await.contains(&text));
        app.delete(&session.to_string()).await;
        assert!(!database.contents().await.contains(&text), "{text} is still there");
    }

    let app = app.restart().await;
    assert_eq!(app.builder.database().count("pragma_integrity_check WHERE integrity_check = 'ok'").await, 1);
}

#[tokio::test]
async fn a_title_a_comment_and_a_session_that_expires_leave_the_disk_too() {
    let app = App::over(Store::Sqlite).env("SESSION_TTL_MS", 600_000).start().await;
    app.ask("s", "quokka").await;
    let rated = format!("/sessions/s/messages/{}/feedback", string(&app.message_id("s", 1).await));
    let rename = |title| app.call(Method::PATCH, "/sessions/s").json(json!({"title": title}));

    rename("numbat").await.ok();
    rename("another").await.ok();
    leaves_the_disk(&app, "numbat").await;
    app.call(Method::PUT, &rated).json(json!({"rating": "up", "comment": "bilby"})).await.ok();
    app.call(Method::DELETE, &rated).await;
    leaves_the_disk(&app, "bilby").await;
    app.builder.database().execute("PRAGMA secure_delete = on; UPDATE sessions SET updated_at = 1").await;
    leaves_the_disk(&app, "quokka").await;
}

#[tokio::test]
async fn a_reader_such_as_a_backup_only_delays_it_and_holds_up_no_turn() {
    let app = App::with(Store::Sqlite).await;
    app.ask("s", "quokka").await;
    let mut reader = <sqlx::SqliteConnection as sqlx::Connection>::connect(&app.builder.database().url).await.unwrap();
    sqlx::raw_sql("BEGIN; SELECT * FROM sessions").execute(&mut reader).await.unwrap();

    app.delete("s").await;

    app.ask("other", "hi").await;
    assert!(app.builder.database().contents().await.contains("quokka"));
    drop(reader);
    leaves_the_disk(&app, "quokka").await;
}

#[tokio::test]
async fn what_an_earlier_version_deleted_goes_at_the_upgrade() {
    let builder = App::over(Store::Sqlite).file("rejoin.db", include_bytes!("../fixtures/format-1.sqlite"));
    let deleted =
        "INSERT INTO batches VALUES (1, 1, 1, 0, CAST(replace(hex(zeroblob(99999)), '00', 'quokka') AS BLOB));
        DELETE FROM batches WHERE session_key = 1";
    builder.database().execute(deleted).await;
    assert!(builder.database().contents().await.contains("quokka"));

    leaves_the_disk(&builder.start().await, "quokka").await;
}
