//! A database that goes away and comes back, and a disk that is full.

use futures_util::future::join_all;
use serde_json::json;

use crate::support::*;

async fn behind_proxy(builder: Builder) -> (App, Proxy) {
    let builder = builder.store(Store::Postgres);
    let (proxy, url) = builder.database().behind_proxy();
    (builder.env("DATABASE_URL", url).start().await, proxy)
}

async fn noticed_to_be_away(app: &App) {
    until("/ready to fail", async || app.get("/ready").await.status == 503).await;
}

/// Many requests at once, since each pooled connection that broke may still fail one.
async fn recovered(app: &App) {
    let burst = || join_all(["/ready", "/sessions"].repeat(8).into_iter().map(|path| app.get(path).status()));
    until("every request to work", async || burst().await == [200; 16]).await;
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn while_the_database_is_away_new_turns_are_503_and_running_ones_wait() {
    let (app, network) = behind_proxy(App::builder()).await;
    let (stream, gate) = app.hold("s").await;
    let mut follower = app.get("/sessions/s/events").stream().await;
    follower.until_text("so far").await;

    network.cut().await;
    gate.open();

    noticed_to_be_away(&app).await;
    assert_eq!(app.get("/health").await.ok()["database"], "disconnected");
    app.chat(json!({"sessionId": "new", "message": "hi"})).await.refused(503);
    app.get("/sessions").await.refused(503);

    network.mend();

    recovered(&app).await;
    let events = stream.rest().await;
    assert_eq!(events.whole_turn()["stopReason"], "endTurn");
    assert_eq!(follower.until_event("done").await, events);
    assert_eq!(app.resume("s", 0).events().await, events);
    assert_eq!(app.ask("new", "hi").await["turnId"], 1);
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn while_the_database_is_away_an_event_source_is_asked_to_come_back() {
    let (app, network) = behind_proxy(App::builder()).await;
    let events = app.turn("s", "hi").await;
    let as_event_source = |path| app.get(path).header("accept", "text/event-stream");

    network.cut().await;
    let while_away = async |path| {
        let (plain, source) = tokio::join!(app.get(path), as_event_source(path));
        assert_eq!(plain.refused(503)["code"], "store_failed");
        assert_eq!((source.status, source.header("content-type")), (200, Some("text/event-stream")));
        assert_eq!(source.text, "retry: 1000\n: store_failed\n\n");
    };
    tokio::join!(while_away("/chat/stream?sessionId=s"), while_away("/sessions/s/events"));
    network.mend();

    recovered(&app).await;
    assert_eq!(as_event_source("/chat/stream?sessionId=s").events().await, events);
    as_event_source("/chat/stream?sessionId=unknown").await.refused(404);
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn nothing_is_shown_and_no_side_effect_starts_before_it_is_stored() {
    let mcp = Mcp::builder(Era::Handshake).tool("pay", Outcome::text("paid")).start();
    let (app, network) = behind_proxy(App::builder().short_lease().mcp(&mcp)).await;
    let gate = Gate::default();
    app.model.script([Reply::says("so far").wait(&gate).text("unstored").call("pay", json!({}))]);
    let mut stream = app.begin("s", "go").await;
    stream.until_text("so far").await;

    network.cut().await;
    gate.open();
    noticed_to_be_away(&app).await;
    app.chat(json!({"message": "hi"})).await.refused(503);
    let builder = app.kill().await;

    assert_lacks(&stream.until_broken().await.dump(), "unstored");
    assert_eq!(mcp.calls().len(), 0);
    network.mend();
    assert_eq!(builder.start().await.resume("s", 0).events().await.whole_turn()["reply"], "echo: go");
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_commit_whose_answer_is_lost_is_stored_once() {
    let (app, network) = behind_proxy(App::builder()).await;
    let (stream, gate) = app.hold("s").await;

    network.deafen();
    gate.open();
    app.model.last().released().await;
    network.lost_a_reply().await;
    network.cut().await;
    network.mend();

    recovered(&app).await;
    let events = stream.rest().await;
    assert_eq!(events.whole_turn()["reply"], events.text());
    assert_eq!(app.resume("s", 0).events().await, events);
    assert_eq!(app.history("s").await, ["user: hold".into(), format!("assistant: {}", events.text())]);
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_turn_that_a_cut_off_node_leaves_to_another_is_not_said_to_have_failed() {
    let (app, network) = behind_proxy(App::builder().short_lease().env("SHUTDOWN_GRACE_MS", 100)).await;
    let (stream, gate) = app.hold("s").await;
    network.cut().await;
    gate.open();
    app.model.last().released().await;

    app.signal("TERM");

    assert_lacks(&stream.unparsed().await, "store_failed");
    network.mend();
    assert_eq!(app.another().await.resume("s", 0).events().await.whole_turn()["stopReason"], "endTurn");
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_node_that_was_cut_off_catches_up_with_what_another_wrote_meanwhile() {
    let (cut_off, network) = behind_proxy(App::builder().short_lease()).await;
    let other = cut_off.builder.clone().env("DATABASE_URL", &cut_off.builder.database().url).start().await;
    let (stream, _gate) = cut_off.hold("s").await;

    network.cut().await;
    let events = other.resume("s", 0).events().await;
    network.mend();

    assert_eq!(events.whole_turn()["reply"], "echo: hold");
    assert_eq!(stream.rest().await, events);
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_database_that_goes_silent_counts_as_away() {
    let (app, network) = behind_proxy(App::builder()).await;
    let (stream, gate) = app.hold("s").await;

    network.deafen();
    gate.open();
    noticed_to_be_away(&app).await;
    network.mend();

    assert_eq!(stream.rest().await.whole_turn()["stopReason"], "endTurn");
    recovered(&app).await;
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_database_that_comes_up_after_the_server_is_waited_for() {
    let builder = App::over(Store::Postgres);
    let (network, url) = builder.database().behind_proxy();
    network.deafen();

    let (app, ()) = tokio::join!(builder.env("DATABASE_URL", url).start(), async {
        network.lost_a_reply().await;
        network.cut().await;
        network.mend();
    });

    assert_eq!(app.ask("s", "hi").await["reply"], "echo: hi");
}

on_databases!(
    async fn a_turn_whose_opening_cannot_be_stored_reaches_no_model_and_no_tool(store: Store) {
        let api = Api::answering(200, json!({}));
        let tool = json!({"description": "Look.", "url": api.url, "inputSchema": {"type": "object"}});
        let app = App::over(store).tools(json!({"httpTools": {"look": tool}})).start().await;
        let try_both = async || {
            let message = app.chat(json!({"message": "hi"})).await;
            [message.status, app.direct("look", json!({}), json!({"sessionId": "s"})).await.status]
        };

        assert_eq!(app.builder.database().unwritable_during(try_both()).await, [503, 503]);
        assert_eq!(try_both().await, [200, 200]);

        assert_eq!((app.model.requests().len(), api.requests().len()), (1, 1));
    }
);

#[tokio::test]
async fn no_provider_is_asked_while_an_opening_waits_for_the_database() {
    let on = async |provider| {
        let app = App::over(Store::Sqlite).provider(provider).start().await;
        app.ask("s", "before").await;

        let lock = app.builder.database().lock().await;
        app.chat(json!({"message": "unstored"})).await.refused(503);
        drop(lock);

        assert_eq!(app.model.requests().len(), 1, "{provider:?}");
        assert_eq!(app.ask("s", "after").await["reply"], "echo: after");
    };
    join_all(Provider::ALL.map(on)).await;
}

#[tokio::test]
async fn a_failed_turn_whose_end_is_stored_late_is_counted_once() {
    let app = App::with(Store::Sqlite).await;
    let (database, (_stream, gate)) = (app.builder.database(), app.hold("s").await);

    database.execute("CREATE TRIGGER refuse BEFORE INSERT ON batches BEGIN SELECT RAISE(ABORT, 'full'); END").await;
    gate.open();
    app.logs("A turn failed").await;
    app.chat(json!({"sessionId": "s", "message": "next"})).await.refused(503);
    database.execute("DROP TRIGGER refuse").await;

    until("the turn to be closed", async || app.session("s").await["status"] == "idle").await;
    assert_eq!(app.resume("s", 0).events().await.error()["code"], "store_failed");
    assert_contains(&app.get("/metrics").await.text, "rejoin_turns_total{outcome=\"error\"} 1\n");
}

const DISK: usize = 1 << 20;

async fn on_a_small_disk() -> App {
    App::over(Store::Sqlite).file_size_limit(Some(DISK as u64)).start().await
}

#[tokio::test]
async fn a_turn_that_does_not_fit_on_the_disk_fails_clearly_and_its_session_goes_on() {
    let app = on_a_small_disk().await;
    app.model.script(vec![Reply::says(&"x".repeat(DISK)); 2]);

    let refusal = app.chat(json!({"sessionId": "s", "message": "one"})).await.refused(503);
    let streamed = app.begin("t", "two").await.unparsed().await;

    assert_eq!([&refusal["sessionId"], &refusal["code"]], ["s", "store_failed"]);
    // Readers are told at once, in a frame with no id, and the log gets its own error when there is room.
    assert_contains(streamed.rsplit_once("event: error").unwrap().1, "store_failed");
    until("the turn to be closed", async || app.session("t").await["status"] == "idle").await;
    let stored = app.resume("t", 0).events().await;
    assert_eq!(stored.error()["code"], "store_failed");
    app.model.script([Reply::says("Short.")]);
    assert_eq!(app.ask("t", "three").await["turnId"], stored.last_id() + 1);
}

#[tokio::test]
async fn a_disk_that_fills_up_refuses_turns_and_loses_none_that_was_answered() {
    let app = on_a_small_disk().await;
    let mut answered = Vec::new();
    let refusal = loop {
        let response = app.chat(json!({"sessionId": "s", "message": "x".repeat(5000)})).await;
        if response.status != 200 {
            break response.refused(503);
        }
        answered.push(response.ok());
        assert!(answered.len() < 200, "the disk never filled");
    };
    assert_eq!(refusal["code"], "store_failed");
    noticed_to_be_away(&app).await;
    app.get("/health").await.ok();

    let app = app.kill().await.file_size_limit(None).start().await;

    app.ask("s", "next").await;
    let mut log = app.get("/sessions/s/events").stream().await;
    let log = log.until(|seen| seen.last().is_some_and(|event| string(&event.data["reply"]).ends_with("next"))).await;
    assert_eq!(json!(log.named("done")[..answered.len()]), json!(answered));
    assert_eq!(log.named("session").len(), log.named("done").len() + log.named("error").len());
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_message_that_is_slow_to_find_its_session_does_not_refuse_an_approval_that_came_after_it() {
    let (app, network) = behind_proxy(App::builder().env("APPROVAL_REQUIRED_TOOLS", "calculate")).await;
    let gate = Gate::default();
    app.model.script([Reply::new().wait(&gate).call("calculate", json!({"expression": "1"}))]);
    let stream = app.begin("slow-to-find", "go").await;

    let held = network.hold("slow-to-find");
    let (late, interrupts) = tokio::join!(app.chat(json!({"sessionId": "slow-to-find", "message": "late"})), async {
        let look_up = held.await;
        gate.open();
        let interrupts = stream.rest().await.done()["interrupts"].clone();
        look_up.open();
        interrupts
    });

    assert_eq!(late.refused(409)["code"], "approval_pending");
    assert_eq!(app.session("slow-to-find").await["interrupts"], interrupts);
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_message_that_is_slow_to_find_its_session_does_not_bring_it_back_once_deleted() {
    let (app, network) = behind_proxy(App::builder()).await;
    let _running = app.hold("slow-to-find").await;
    let message = |if_busy| app.chat(json!({"sessionId": "slow-to-find", "message": "late", "ifBusy": if_busy}));

    let held = network.hold("slow-to-find");
    let (late, ()) = tokio::join!(message("queue"), async {
        let look_up = held.await;
        message("reject").await.refused(409);
        app.delete("slow-to-find").await;
        look_up.open();
    });

    late.refused(404);
    app.get("/sessions/slow-to-find").await.refused(404);
}
