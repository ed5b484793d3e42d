//! Two nodes on one PostgreSQL database, with no sticky routing.

use futures_util::future::join_all;
use serde_json::json;

use crate::support::*;

fn cluster() -> Builder {
    App::over(Store::Postgres)
}

async fn pair(builder: Builder) -> (App, App) {
    tokio::join!(builder.clone().start(), builder.start())
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn any_node_streams_a_turn_while_it_runs_and_opens_its_token() {
    let (one, two) = pair(cluster().secured()).await;
    let backend = one.caller(BACKEND_KEY);
    backend.ask("s", "first").await;
    let mut follower = two.get(string(&backend.session("s").await["eventsUrl"])).stream().await;

    let (stream, gate) = backend.hold("s").await;
    follower.until_text("so far").await;
    let tail = two.caller(BACKEND_KEY).resume("s", stream.seen[0].id).stream().await;
    gate.open();

    let events = stream.rest().await;
    assert_eq!(tail.rest().await, events[1..]);
    assert_eq!(follower.until_event("done").await, events);
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn turns_sent_to_both_nodes_run_one_after_another() {
    let (one, two) = pair(cluster()).await;

    let turns = join_all([&one, &two].repeat(6).into_iter().map(|node| node.turn("s", "hi"))).await;

    let mut ids: Vec<_> = turns.iter().flatten().map(|event| event.id).collect();
    ids.sort_unstable();
    assert_eq!(ids, (1..=ids.len() as u64).collect::<Vec<_>>());
    let sizes: Vec<_> = one.model.requests().iter().map(|request| request.messages.len()).collect();
    assert_eq!(sizes, (0..12).map(|earlier| 2 * earlier + 1).collect::<Vec<_>>());
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn any_node_refuses_cancels_or_replaces_a_running_turn() {
    let (one, two) = pair(cluster()).await;
    let (stream, _gate) = one.hold("s").await;
    let ask = |if_busy| two.chat(json!({"sessionId": "s", "message": "instead", "ifBusy": if_busy}));

    assert_eq!(ask("reject").await.refused(409)["code"], "session_busy");
    assert_eq!(two.post("/sessions/s/cancel?turnId=2", json!({})).await.ok(), json!({"cancelled": false}));
    assert_eq!(two.cancel("s").await, json!({"cancelled": true}));
    let events = stream.rest().await;
    assert_eq!([&events.done()["stopReason"], &events.done()["reply"]], ["cancelled", "so far"]);
    one.model.last().released().await;

    let (stream, _gate) = one.hold("s").await;
    assert_eq!(ask("cancel").await.ok()["reply"], "echo: instead");
    assert_eq!(stream.rest().await.done()["stopReason"], "cancelled");
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_delete_on_one_node_stops_the_turn_and_its_streams_on_the_other() {
    let (one, two) = pair(cluster()).await;
    let (stream, _gate) = one.hold("s").await;
    let request = one.model.last();
    let follower = one.get("/sessions/s/events").stream().await;

    two.delete("s").await;
    let afresh = two.turn("s", "afresh").await;

    for old in [stream, follower] {
        assert_lacks(&old.rest().await.dump(), "afresh");
    }
    request.released().await;
    assert_eq!(one.resume("s", 0).events().await, afresh);
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn the_tool_limit_holds_across_nodes() {
    let (one, two) = pair(cluster().env("RATE_LIMIT_MAX_TOOL_CALLS", 3)).await;
    for (node, expected) in [(&one, ["success"; 2]), (&two, ["success", "error"]), (&one, ["error"; 2])] {
        node.model.script([Reply::calculates(&["1", "2"])]);
        assert_eq!(node.turn("s", "go").await.statuses(), expected);
    }
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_key_sent_to_both_nodes_at_once_starts_one_turn() {
    let (one, two) = pair(cluster()).await;
    for key in 0..8 {
        let post = |node: &App| node.chat(json!({"message": "hi"})).header("idempotency-key", key);
        let (first, second) = tokio::join!(post(&one), post(&two));
        assert_eq!(first.ok(), second.ok());
    }
    assert_eq!((one.model.requests().len(), items(&two.get("/sessions").await.ok()["sessions"]).len()), (8, 8));
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn an_approval_is_taken_by_any_node_but_by_only_one() {
    let mcp = Mcp::builder(Era::Stateless).tool("pay", Outcome::text("paid")).start();
    let (one, two) = pair(cluster().mcp(&mcp).env("APPROVAL_REQUIRED_TOOLS", "pay")).await;
    let pause = async || {
        one.model.script([Reply::calls_each(&["pay"])]);
        answers(&one.ask("s", "go").await, true)
    };
    assert_eq!(two.chat(pause().await).await.ok()["toolCallsUsed"], json!(["pay"]));

    let approval = pause().await;
    let mut statuses = join_all([&one, &two].map(|node| node.chat(approval.clone()).status())).await;

    statuses.sort_unstable();
    assert_eq!((statuses, mcp.calls().len()), (vec![200, 409], 2));
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn one_of_the_living_nodes_takes_up_a_dead_ones_turn() {
    let (one, two) = pair(cluster().short_lease()).await;
    let dying = one.another().await;
    let _running = dying.hold("s").await;
    let (first, second) = (one.resume("s", 0).stream().await, two.resume("s", 0).stream().await);

    dying.kill().await;

    let events = first.rest().await;
    assert_eq!(events.whole_turn()["reply"], "echo: hold");
    assert_eq!((second.rest().await, one.model.requests().len()), (events, 2));
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_quiet_turn_keeps_its_lease_while_a_dead_nodes_turn_is_taken_up() {
    let (one, _two) = pair(cluster().env("LEASE_MS", 2000)).await;
    let (quiet, gate) = one.hold("quiet").await;
    let dying = one.another().await;
    let _running = dying.hold("s").await;

    // This lease began after the quiet turn's, so its end shows that the other was renewed.
    dying.kill().await;
    one.resume("s", 0).events().await.whole_turn();

    gate.open();
    let events = quiet.rest().await;
    assert_eq!((events.failed_attempts(), &events.done()["reply"]), (vec![], &json!("so far, and on")));
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_frozen_node_loses_its_turn_and_on_waking_neither_writes_nor_calls_a_tool() {
    let mcp = Mcp::builder(Era::Handshake).tool("pay", Outcome::text("paid")).start();
    let (frozen, other) = pair(cluster().short_lease().mcp(&mcp)).await;
    let (stale, fresh) = (Gate::default(), Gate::default());
    frozen.model.script([
        Reply::says("so far").wait(&stale).text("stale").call("pay", json!({})).hang(),
        Reply::says("Taken").wait(&fresh).text(" up."),
    ]);
    let mut old_stream = frozen.begin("s", "go").await;
    old_stream.until_text("so far").await;
    let stale_request = frozen.model.last();
    let mut new_stream = other.resume("s", 0).stream().await;

    frozen.signal("STOP");
    new_stream.until_text("Taken").await;
    stale.open();
    frozen.signal("CONT");
    stale_request.released().await;
    fresh.open();

    let events = new_stream.rest().await;
    assert_eq!((&events.whole_turn()["reply"], events.text().as_str()), (&json!("Taken up."), "Taken up."));
    assert_lacks(&events.dump(), "stale");
    assert_eq!(old_stream.rest().await, events, "the woken node's own client reads on from the log");
    assert_eq!((mcp.calls().len(), &frozen.ask("s", "next").await["reply"]), (0, &json!("echo: next")));
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_node_frozen_in_the_middle_of_its_writes_holds_no_lock_that_stops_the_takeover() {
    let (frozen, other) = pair(cluster().short_lease()).await;
    let sessions = ["a", "b", "c", "d"];
    frozen.model.script(vec![(0..5000).fold(Reply::new(), |reply, _| reply.text("x")).hang(); sessions.len()]);
    join_all(sessions.map(async |session| frozen.begin(session, "go").await.until_text("x").await.len())).await;

    frozen.signal("STOP");

    for session in sessions {
        assert_eq!(other.resume(session, 0).events().await.whole_turn()["reply"], "echo: go");
    }
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_frozen_nodes_lease_does_not_reach_a_new_session_under_the_same_id() {
    let (frozen, other) = pair(cluster()).await;
    let (old_stream, stale) = frozen.hold("s").await;
    frozen.signal("STOP");
    other.delete("s").await;
    // The same id, the same turn and the same number of events: only the session is another.
    let (new_stream, _gate) = other.hold("s").await;

    stale.open();
    frozen.signal("CONT");
    assert_lacks(&old_stream.rest().await.dump(), ", and on");

    other.cancel("s").await;
    assert_eq!(new_stream.rest().await.whole_turn()["reply"], "so far");
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_node_whose_reads_are_slow_keeps_its_turns() {
    let (one, _two) = pair(cluster().env("LEASE_MS", 2500)).await;
    one.ask("s", "first").await;
    let (stream, gate) = one.hold("s").await;

    let lock = one.builder.database().locking("LOCK TABLE messages").await;
    let reads = join_all((0..16).map(|_| one.get("/sessions/s").status())).await;
    drop(lock);
    gate.open();

    assert_eq!(reads, [503; 16]);
    assert_eq!(stream.rest().await.whole_turn()["reply"], "so far, and on");
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_slow_delete_of_a_running_session_holds_up_no_other_turn() {
    let app = cluster().start().await;
    let database = app.builder.database();
    app.ask("large", "first").await;
    let (_stream, gate) = app.hold("large").await;
    let lock = database.locking("SELECT FROM messages FOR UPDATE").await;

    tokio::join!(app.delete("large"), async {
        let waiting = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
        until("the delete to be under way", async || database.count(waiting).await > 0).await;
        gate.open();
        app.ask("other", "hi").await;
        drop(lock);
    });

    app.get("/sessions/large").await.refused(404);
}
