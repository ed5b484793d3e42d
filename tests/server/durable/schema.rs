//! Opening a database: making it, sharing it, and meeting one that a later version has changed.

use futures_util::future::join_all;

use crate::support::*;

/// What a later version's migration leaves, when it only adds.
const LATER_MIGRATION: &str = "
    ALTER TABLE sessions ADD COLUMN pinned INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE batches ADD COLUMN note TEXT;
    ALTER TABLE messages ADD COLUMN note TEXT;
    CREATE TABLE pins (name TEXT);
    INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
        SELECT 999, 'later', success, checksum, 0 FROM _sqlx_migrations WHERE version = 1";

on_databases!(
    async fn a_database_that_a_later_version_has_only_added_to_still_serves(store: Store) {
        let app = App::with(store).await;
        app.ask("s", "one").await;
        let (stream, gate) = app.hold("s").await;

        app.builder.database().execute(LATER_MIGRATION).await;

        gate.open();
        stream.rest().await.whole_turn();
        let app = app.restart().await;
        app.ask("s", "three").await;
        assert_eq!(app.history("s").await.len(), 6);
    }

    async fn a_database_that_needs_a_newer_version_is_refused(store: Store) {
        let builder = App::with(store).await.kill().await;
        builder.database().execute(&format!("{LATER_MIGRATION}; UPDATE format SET oldest_reader = 999")).await;

        for builder in [builder.clone(), builder.arg("check")] {
            let output = builder.refusal().await;
            assert_contains(&output, "DATABASE_URL");
            assert_contains(&output, "newer version");
        }
    }

    async fn health_counts_many_sessions_and_follows_their_number(store: Store) {
        let app = App::with(store).await;
        let database = app.builder.database();
        app.ask("s", "hi").await;
        let copies = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 1500)
            INSERT INTO sessions (key, id, title, secret, status, created_at, updated_at, turn_id, lease_token,
                lease_until, state)
            SELECT n, CAST(n AS TEXT), title, secret, status, created_at, updated_at, 1, 0, 0, state
            FROM numbers, sessions";
        let counted = async || app.get("/health").await.ok()["sessions"].clone();

        database.execute(copies).await;
        until("all to be counted", async || counted().await == 1501).await;
        app.delete("s").await;
        until("the count to follow", async || counted().await == 1500).await;
        database.execute("DELETE FROM sessions WHERE key > 7").await;
        assert_eq!(counted().await, 7);
    }

    async fn a_deleted_session_leaves_no_row_behind(store: Store) {
        let app = App::with(store).await;
        app.chat(serde_json::json!({"sessionId": "s", "message": "hi"})).header("idempotency-key", "key-1").await.ok();
        let asked = serde_json::json!({"threadId": "s", "runId": "r", "messages": [{"id": "u", "role": "user", "content": "hi"}]});
        assert_eq!(app.post("/ag-ui", asked).await.status, 200);
        let _running = app.hold("s").await;
        let tables = ["sessions", "batches", "messages", "turns", "idempotency_keys", "turn_records", "labels"];
        let rows = async || join_all(tables.map(|table| app.builder.database().count(table))).await;
        assert!(!rows().await.contains(&0));

        app.delete("s").await;

        app.model.last().released().await;
        assert_eq!(rows().await, [0; 7]);
    }

    async fn a_backlog_of_long_turns_expires_whole(store: Store) {
        let app = App::with(store).await;
        for message in ["one", "two", "three"] {
            app.ask("s", message).await;
        }
        let builder = app.kill().await;
        let padding = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 45000)
            INSERT INTO batches (session_key, first_id, last_id, ends_turn, frames)
            SELECT key, -n, -n, 0, secret FROM numbers, sessions";
        builder.database().execute(padding).await;

        let app = builder.env("EVENT_RETENTION_MS", 1).start().await;

        until("the turns to expire", async || app.builder.database().count("turns").await == 0).await;
        assert_eq!((app.builder.database().count("batches").await, app.history("s").await.len()), (0, 6));
    }
);

#[tokio::test]
async fn a_sqlite_file_is_made_on_first_use_wherever_its_path_says() {
    for path in ["chat.db", "./chat.db", "new folder (2)/données.db"] {
        let app = App::builder().env("DATABASE_URL", format!("sqlite://{path}")).start().await;
        app.ask("s", "hi").await;
        assert!(app.builder.path(path).is_file(), "{path}");
    }
}

#[tokio::test]
async fn a_tilde_in_a_sqlite_path_is_the_home_folder() {
    let builder = App::builder().env("DATABASE_URL", "sqlite://~/chat.db");
    let home = builder.path("me");

    let _app = builder.env("HOME", home.display()).start().await;

    assert!(home.join("chat.db").is_file());
}

#[tokio::test]
async fn a_postgres_url_that_cannot_be_read_is_refused_with_the_cause_and_without_the_password() {
    for (rest, cause) in
        [("@/chat", "empty host"), ("@127.0.0.1/chat?sslmode=no-verify", "no-verify"), ("/x@y", "port")]
    {
        let output = App::builder().env("DATABASE_URL", format!("postgres://me:hunter2{rest}")).refusal().await;
        assert_contains(&output, cause);
        assert!(!output.contains("hunter2"), "{output}");
    }
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_postgres_database_that_cannot_hold_all_text_is_refused() {
    let builder = App::over(Store::Postgres);
    let recode = "UPDATE pg_database SET encoding = pg_char_to_encoding('LATIN1') WHERE datname = current_database()";
    builder.database().execute(recode).await;

    for builder in [builder.clone(), builder.arg("check")] {
        assert_contains(&builder.refusal().await, "encoding is LATIN1");
    }
}

#[tokio::test]
async fn a_second_process_on_one_sqlite_file_is_refused_and_disturbs_nothing() {
    let app = App::with(Store::Sqlite).await;
    let (stream, gate) = app.hold("s").await;

    for spelling in [&app.builder.database().url, "sqlite://./rejoin.db"] {
        let output = app.builder.clone().env("DATABASE_URL", spelling).refusal().await;
        assert_contains(&output, "DATABASE_URL");
        assert_contains(&output, "process");
    }

    gate.open();
    assert_eq!(stream.rest().await.whole_turn()["reply"], "so far, and on");
}

#[tokio::test]
async fn a_start_waits_for_a_dying_process_to_let_go_of_the_sqlite_file() {
    let builder = App::over(Store::Sqlite);
    let (database, lock) = (builder.path("rejoin.db"), std::fs::File::create(builder.path("rejoin.db-lock")).unwrap());
    lock.lock().unwrap();
    // The server makes the file just before it asks for the lock.
    let let_go = async {
        until("the server's first try", async || database.exists()).await;
        lock.unlock().unwrap();
    };

    let (app, ()) = tokio::join!(builder.start(), let_go);

    app.get("/ready").await.ok();
}

#[tokio::test]
async fn a_file_that_is_no_database_is_refused_and_left_as_it_is() {
    let notes = "Some notes that were never a database.\n".repeat(100);
    let builder = App::over(Store::Sqlite).file("rejoin.db", &notes);

    assert_contains(&builder.clone().refusal().await, "DATABASE_URL");

    assert_eq!(std::fs::read_to_string(builder.path("rejoin.db")).unwrap(), notes);
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn nodes_that_start_at_once_on_an_empty_database_all_serve() {
    let builder = App::over(Store::Postgres);

    let nodes = join_all((0..4).map(|_| builder.clone().start())).await;

    for node in &nodes {
        node.ask("s", "hi").await;
    }
    assert_eq!(nodes[0].history("s").await.len(), 8);
}
