//! What the server does at its bounds: memory, running turns, and the end of its life.

use serde_json::json;

use crate::support::*;

const BOUND: usize = 500_000;

async fn bounded() -> App {
    App::builder().provider(Provider::OpenAi).env("MEMORY_STORE_MAX_BYTES", BOUND).start().await
}

/// Some 50 kB of events for a message of 400 bytes.
fn chatter() -> Reply {
    (0..400).fold(Reply::new(), |reply, _| reply.text("x"))
}

#[tokio::test]
async fn past_the_memory_bound_old_events_go_and_messages_stay() {
    let app = bounded().await;
    app.ask("old", "one").await;
    for _ in 0..16 {
        app.model.script([chatter()]);
        app.ask("busy", "go").await;
    }

    until("old events to go", async || app.resume("old", 0).await.status != 200).await;

    assert_eq!(app.resume("old", 0).await.refused(410)["code"], "events_expired");
    app.get("/sessions/old/events?lastEventId=0").await.refused(410);
    assert_eq!(app.history("old").await, ["user: one", "assistant: echo: one"]);
    let session = app.session("old").await;
    let mut follower = app.get(string(&session["eventsUrl"])).stream().await;
    app.ask("old", "two").await;
    assert_eq!(follower.until_text("echo: two").await[0].id, session["lastEventId"].as_u64().unwrap() + 1);
}

#[tokio::test]
async fn when_messages_alone_pass_the_bound_the_longest_idle_sessions_go() {
    let app = bounded().await;
    let (running, gate) = app.hold("running").await;
    let message = "x".repeat(BOUND / 20);
    for session in 0..30 {
        app.model.script([Reply::says("Noted.")]);
        app.ask(&session.to_string(), &message).await;
    }

    until("the oldest session to go", async || app.get("/sessions/0").await.status == 404).await;

    assert_eq!(app.history("29").await.len(), 2);
    gate.open();
    assert_eq!(running.rest().await.done()["reply"], "so far, and on");
}

#[tokio::test]
async fn past_the_most_running_turns_a_new_one_is_503() {
    let app = App::builder().env("MAX_ACTIVE_TURNS", 2).start().await;
    let (_first, (second, gate)) = (app.hold("a").await, app.hold("b").await);
    let ask = || app.chat(json!({"sessionId": "c", "message": "hi"}));

    assert_eq!(ask().await.refused(503)["code"], "overloaded");
    app.get("/sessions/c").await.refused(404);

    gate.open();
    second.rest().await;
    until("room for a turn", async || ask().await.status == 200).await;
}

#[tokio::test]
async fn on_sigterm_new_turns_are_503_and_running_ones_finish() {
    let mut app = App::start().await;
    let (stream, gate) = app.hold("s").await;
    let follower = app.get("/sessions/s/events").stream().await;

    app.drain().await;

    app.get("/health").await.ok();
    app.chat(json!({"message": "hi"})).await.refused(503);
    gate.open();
    assert_eq!(stream.rest().await.done()["reply"], "so far, and on");
    follower.rest().await;
    assert!(app.exited().await.success());
}

#[tokio::test]
async fn a_turn_that_outlasts_the_grace_is_closed_and_does_not_hold_up_the_exit() {
    let mut app = App::builder().env("SHUTDOWN_GRACE_MS", 100).start().await;
    let (stream, _gate) = app.hold("s").await;

    app.signal("TERM");

    let closing = stream.rest().await.pop().unwrap();
    assert_eq!((&*closing.name, &closing.data["code"]), ("error", &json!("shutting_down")));
    assert!(app.exited().await.success());
}

#[tokio::test]
async fn behind_a_silent_turn_the_stream_gets_comments_and_the_queue_gives_up() {
    let app = App::start().await;
    let gate = Gate::default();
    app.model.script([Reply::new().wait(&gate).text("At last.")]);
    let stream = app.begin("s", "go").await;

    // The queue waits for 30 s, and a comment is due after 15.
    let queued = app.chat(json!({"sessionId": "s", "message": "queued"})).patiently().await;

    assert_eq!(queued.refused(409)["code"], "session_busy");
    gate.open();
    let text = stream.unparsed().await;
    let silence = &text[text.find("beforeModelCallEvent").unwrap()..text.find("At last.").unwrap()];
    assert_contains(silence, "\n\n:");
    assert_eq!(app.history("s").await, ["user: go", "assistant: At last."]);
}

#[tokio::test]
async fn a_request_that_is_queued_at_sigterm_gets_503() {
    let app = App::start().await;
    let _running = app.hold("s").await;
    let queued = app.queue("s", "queued").await;

    app.drain().await;

    queued.await.refused(503);
}

#[tokio::test]
async fn in_a_store_that_is_full_of_messages_recent_turns_can_still_be_rejoined() {
    let app = bounded().await;
    let mut sessions = 0;
    until("the oldest session to go", async || {
        sessions += 1;
        app.model.script([Reply::says("Noted.")]);
        app.ask(&sessions.to_string(), &"x".repeat(5_000)).await;
        app.get("/sessions/1").await.status == 404
    })
    .await;
    for recent in sessions - 2..=sessions {
        assert_eq!(app.resume(&recent.to_string(), 0).events().await.done()["reply"], "Noted.");
    }
}

#[tokio::test]
async fn one_user_cannot_take_all_of_a_nodes_turns() {
    let app = App::builder().secured().env("MAX_ACTIVE_TURNS", 8).start().await;
    let [greedy, other] = ["ada", "bob"].map(|user| app.caller(&user_token(json!({"sub": user}))));
    let (_first, (second, gate)) = (greedy.hold("a").await, greedy.hold("b").await);

    let refusal = greedy.chat(json!({"message": "more"})).await.refused(429);

    assert_eq!(refusal["code"], "too_many_turns");
    other.ask("c", "hi").await;
    gate.open();
    second.rest().await;
    greedy.ask("d", "more").await;
}

#[tokio::test]
async fn sighup_drains_as_sigterm_does() {
    // If the tests run under nohup, the server would inherit that. A handler is not inherited.
    let _handler = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup()).unwrap();
    let mut app = App::start().await;
    let (stream, gate) = app.hold("s").await;

    app.signal("HUP");
    until("the node to drain", async || app.get("/ready").await.status == 503).await;
    gate.open();

    assert_eq!(stream.rest().await.done()["reply"], "so far, and on");
    assert!(app.exited().await.success());
}

#[tokio::test]
async fn the_default_grace_outlasts_the_longest_tool_call() {
    for (timeout, grace) in [("", "35s"), ("90000", "95s")] {
        let app = App::builder().env("TOOL_TIMEOUT_MS", timeout).start().await;

        app.signal("TERM");

        app.logs(&format!("grace={grace}")).await;
    }
}
