//! Data that a released version wrote, which every later version must open and go on with.
//!
//! The fixtures are never written again. For a new format, add a pair: run these tests with `SAVE_FIXTURES` set to a
//! path without its extension, and with `pg_dump` on the `PATH`.

use serde_json::json;

use crate::support::*;

const QUESTION: &str = "আমি 🙂 \0 6*7?";

fn builder(mcp: &Mcp) -> Builder {
    let tools = json!({
        "mcpServers": {"shop": {"url": mcp.url, "forwardContext": true}},
        "componentTools": {"show": {"description": "A card", "component": "card"}},
    });
    let builder = App::builder().short_lease().provider(Provider::Anthropic).tools(tools);
    builder.env("APPROVAL_REQUIRED_TOOLS", "refund").env("EVENT_RETENTION_MS", u64::MAX)
}

fn shop(pay: Outcome) -> Mcp {
    let mcp = Mcp::builder(Era::Handshake).tool("look", Outcome::text("seen"));
    mcp.tool("refund", Outcome::text("refunded")).tool("pay", pay).start()
}

fn first_turn(app: &App) -> Call {
    let body = json!({"sessionId": "finished", "message": QUESTION, "userId": "user-1"});
    app.post("/chat/stream", body).header("idempotency-key", "key-1")
}

/// Leaves finished turns, a component, an open approval, and turns cut in a call and in an answer.
async fn write(store: Store) -> Builder {
    let mcp = shop(Outcome::Silence);
    let app = builder(&mcp).store(store).start().await;
    app.model.script([
        Reply::new().reasoning("Hm.").signature("sig").call("calculate", json!({"expression": "6*7"})),
        Reply::says("It is 42."),
        Reply::calls("show", json!({"title": "42"})),
        Reply::says("There."),
        Reply::calls_each(&["look"]).call("refund", json!({"sum": 5})),
        Reply::calls_each(&["look", "pay"]),
    ]);
    first_turn(&app).events().await;
    app.ask("finished", "show it").await;
    let context = json!({"user_id": "user-2", "roles": ["customer"], "attributes": {"tenant": "north"}});
    app.chat(json!({"sessionId": "paused", "message": "refund me", "execution_context": context})).await.ok();
    app.begin("in-call", "pay").await.until_event("afterToolCallEvent").await;
    mcp.called(3).await;
    let _running = app.hold("in-answer").await;
    app.kill().await
}

/// Opens the database that `holder` has, with a model and tools that know nothing of its past.
async fn go_on(holder: &Builder) {
    let mcp = shop(Outcome::text("paid"));
    let app = builder(&mcp).env("DATABASE_URL", &holder.database().url).start().await;

    let in_call = app.resume("in-call", 0).events().await;
    assert_eq!((&in_call.whole_turn()["reply"], in_call.results()[0].as_str()), (&json!("ok"), "seen"));
    assert_contains(&in_call.results()[1], "unknown");
    let in_answer = app.resume("in-answer", 0).events().await;
    assert_eq!((&in_answer.whole_turn()["reply"], in_answer.text().as_str()), (&json!("echo: hold"), "echo: hold"));

    let interrupts = app.session("paused").await["interrupts"].take();
    app.chat(answers(&json!({"sessionId": "paused", "interrupts": interrupts}), true)).await.ok();
    assert_eq!(app.model.last().results(), ["seen", "refunded"]);
    let calls = mcp.calls();
    assert_eq!((calls.len(), &calls[0]["arguments"]), (1, &json!({"sum": 5})));
    assert_eq!(calls[0]["_meta"]["execution_context"]["attributes"], json!({"tenant": "north"}));

    let replayed = first_turn(&app).events().await;
    assert_eq!((replayed[0].id, &replayed.whole_turn()["reply"]), (1, &json!("It is 42.")));
    let session = app.session("finished").await;
    assert_eq!(session["components"][0]["props"], json!({"title": "42"}));
    assert_eq!(each(&app.get("/sessions?userId=user-1").await.ok()["sessions"], "id"), ["finished"]);
    app.model.accept_signature("claude-fake", "sig");
    assert_eq!(app.ask("finished", "thanks").await["turnId"], session["lastEventId"].as_u64().unwrap() + 1);
    assert_eq!(
        app.model.last().transcript(),
        [
            &format!("user: {QUESTION}"),
            "assistant: [Hm. signed sig] [call calculate]",
            "user: [result]",
            "assistant: It is 42.",
            "user: show it",
            "assistant: [call show]",
            "user: [result]",
            "assistant: There.",
            "user: thanks",
        ]
    );

    let shown = app.get("/ai-sdk/chat/finished").await.ok();
    assert_eq!(each(&shown["messages"], "role"), ["user", "assistant"].repeat(3));
    assert_eq!(shown["messages"][1]["parts"][2]["output"], json!({"result": 42}));
    let show_it = &session["messages"][4]["trackingId"];
    app.chat(json!({"sessionId": "finished", "message": "hide it", "fromMessage": show_it})).await.ok();
    assert_eq!(app.model.last().transcript()[3..], ["assistant: It is 42.", "user: hide it"]);
    assert_eq!(app.session("finished").await["messages"][4]["metadata"]["versions"][0], *show_it);
}

async fn save(written: &Builder, store: Store, path: &str) {
    let database = written.database();
    // The leases must have run out whatever the clock of the machine that opens the data.
    database.execute("UPDATE sessions SET lease_until = 1").await;
    if store == Store::Sqlite {
        return database.execute(&format!("VACUUM INTO '{path}.sqlite'")).await;
    }
    let dump = std::process::Command::new("pg_dump").args(["--column-inserts", "-O", "-x", &database.url]).output();
    let dump = String::from_utf8(dump.unwrap().stdout).unwrap();
    let is_sql = |line: &&str| !(line.trim().is_empty() || line.starts_with("--") || line.starts_with('\\'));
    std::fs::write(format!("{path}.sql"), dump.split_inclusive('\n').filter(is_sql).collect::<String>()).unwrap();
}

on_databases!(
    async fn what_this_version_writes_goes_on(store: Store) {
        let written = write(store).await;
        if let Ok(path) = std::env::var("SAVE_FIXTURES") {
            save(&written, store, &path).await;
        }

        go_on(&written).await;
    }
);

#[tokio::test]
async fn a_sqlite_file_of_format_1_goes_on() {
    go_on(&App::builder().store(Store::Sqlite).file("rejoin.db", include_bytes!("../fixtures/format-1.sqlite"))).await;
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_postgres_dump_of_format_1_goes_on() {
    let holder = App::builder().store(Store::Postgres);
    holder.database().execute(include_str!("../fixtures/format-1.sql")).await;
    go_on(&holder).await;
}

#[tokio::test]
async fn a_sqlite_file_of_format_2_goes_on() {
    go_on(&App::builder().store(Store::Sqlite).file("rejoin.db", include_bytes!("../fixtures/format-2.sqlite"))).await;
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_postgres_dump_of_format_2_goes_on() {
    let holder = App::builder().store(Store::Postgres);
    holder.database().execute(include_str!("../fixtures/format-2.sql")).await;
    go_on(&holder).await;
}

#[tokio::test]
async fn the_migration_keeps_a_damaged_message_in_its_place_and_locks_older_nodes_out() {
    let builder = App::over(Store::Sqlite).file("rejoin.db", include_bytes!("../fixtures/format-1.sqlite"));
    builder.database().execute("UPDATE messages SET message = '{' WHERE message LIKE '%show it%'").await;

    let app = builder.start().await;

    assert_eq!(app.history("finished").await.len(), 7);
    assert_eq!(app.builder.database().count("format WHERE oldest_reader = 2").await, 1);
}
