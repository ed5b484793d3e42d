//! What real deployments have: clocks that differ, connection poolers, and a database that cannot be written.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use reqwest::Url;
use serde_json::json;
use tokio::process::{Child, Command};

use crate::support::*;

/// Puts PgBouncer before the database. It refuses to run as root.
fn behind_pooler(settings: &str) -> (Builder, Child) {
    let builder = App::over(Store::Postgres);
    let mut url = Url::parse(&builder.database().url).unwrap();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let ini = format!(
        "[databases]\n* = host={} port={}\n[pgbouncer]\nlisten_addr=127.0.0.1\nlisten_port={port}\nunix_socket_dir=\n\
         auth_type=trust\nauth_file={}\n{settings}\n",
        url.host_str().unwrap(),
        url.port().unwrap_or(5432),
        builder.path("users").display(),
    );
    let users = format!("\"{}\" \"{}\"\n", url.username(), url.password().unwrap_or_default());
    let builder = builder.file("users", users).file("pooler.ini", ini);
    std::fs::set_permissions(builder.path(""), std::fs::Permissions::from_mode(0o755)).unwrap();
    let is_root = std::fs::metadata(builder.path("")).unwrap().uid() == 0;
    let mut pooler = Command::new("pgbouncer");
    pooler.arg("-q").args(if is_root { &["-u", "nobody"][..] } else { &[] }).arg(builder.path("pooler.ini"));
    url.set_host(Some("127.0.0.1")).unwrap();
    url.set_port(Some(port)).unwrap();
    (builder.env("DATABASE_URL", url), pooler.kill_on_drop(true).spawn().expect("pgbouncer must be on PATH"))
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn pgbouncer_in_session_mode_works_as_it_comes() {
    let (builder, _pooler) = behind_pooler("pool_mode=session");

    assert_eq!(builder.start().await.ask("s", "hi").await["reply"], "echo: hi");
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_pooler_in_transaction_mode_is_refused_by_the_start_and_by_check() {
    let (builder, _pooler) = behind_pooler("pool_mode=transaction");

    for builder in [builder.clone(), builder.arg("check")] {
        assert_contains(&builder.refusal().await, "pooler in transaction mode");
    }
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn stored_times_are_the_databases_whatever_the_nodes_clock_says() {
    const HOUR: u64 = 3_600_000;
    let builder = App::over(Store::Postgres);
    // The server's statements find this clock before PostgreSQL's own.
    let ahead = "CREATE FUNCTION public.clock_timestamp() RETURNS timestamptz LANGUAGE sql
            AS $$ SELECT pg_catalog.clock_timestamp() + interval '1 hour' $$;
        DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET search_path = public, pg_catalog', current_database()); END $$";
    builder.database().execute(ahead).await;
    let app = builder.start().await;
    let before = now() * 1000 + HOUR - 1000;
    app.model.script([Reply::calculates(&["1"])]);

    app.ask("s", "go").await;

    let on_its_clock = format!(
        "sessions JOIN turns ON key = session_key
         WHERE least(created_at, updated_at, ended_at, (state::json -> 'toolTimes' ->> 0)::bigint) >= {before}"
    );
    assert_eq!(app.builder.database().count(&on_its_clock).await, 1);
}

on_databases!(
    async fn a_message_refuses_an_approval_whose_time_is_in_the_future(store: Store) {
        let app = App::over(store).env("APPROVAL_REQUIRED_TOOLS", "calculate").start().await;
        app.model.script([Reply::calculates(&["1"])]);
        app.ask("s", "go").await;
        app.builder.database().execute("UPDATE sessions SET updated_at = updated_at + 600000").await;

        assert_eq!(app.chat(json!({"sessionId": "s", "message": "no"})).await.ok()["stopReason"], "endTurn");
    }

    async fn ready_fails_for_as_long_as_the_store_cannot_be_written(store: Store) {
        let app = App::with(store).await;
        let ready_gives = async |status| until("/ready", async || app.get("/ready").await.status == status).await;
        ready_gives(200).await;

        app.builder.database().unwritable_during(ready_gives(503)).await;

        ready_gives(200).await;
        assert_eq!(app.builder.database().count("batches").await, 0);
    }
);
