//! A database that is slow is not taken for a dead node, a policy's denial or a silent model.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

const LEASE: Duration = Duration::from_secs(2);

/// Two nodes, each behind its own network. The first is in a call with side effects, which ends when the gate opens.
async fn in_a_call() -> ([(App, Proxy); 2], Stream, Gate, Mcp) {
    let gate = Gate::default();
    let mcp = Mcp::builder(Era::Handshake).tool("charge", Outcome::After(gate.clone())).start();
    let builder = App::over(Store::Postgres).env("LEASE_MS", LEASE.as_millis()).mcp(&mcp);
    let node = async || {
        let (network, url) = builder.database().behind_proxy();
        (builder.clone().env("DATABASE_URL", url).start().await, network)
    };
    let nodes = [node().await, node().await];
    nodes[0].0.model.script([Reply::calls_each(&["charge"])]);
    let stream = nodes[0].0.begin("s", "go").await;
    mcp.called(1).await;
    (nodes, stream, gate, mcp)
}

async fn assert_kept(nodes: [(App, Proxy); 2], stream: Stream, gate: Gate) {
    // The other node would have taken the turn by the time that it has taken a dead node's.
    let dying = nodes[1].0.another().await;
    let _running = dying.hold("other").await;
    dying.kill().await;
    nodes[1].0.resume("other", 0).events().await.whole_turn();

    gate.open();
    assert_eq!(stream.rest().await.results(), ["released"]);
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_stall_that_outlasts_the_lease_costs_no_node_its_turn() {
    let (nodes, stream, gate, _mcp) = in_a_call().await;

    // The node without the turn gets through first.
    tokio::join!(nodes[0].1.stall(LEASE * 2), nodes[1].1.stall(LEASE * 7 / 4));

    assert_kept(nodes, stream, gate).await;
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_lock_that_stalls_only_writes_costs_no_node_its_turn() {
    let (nodes, stream, gate, _mcp) = in_a_call().await;
    let database = nodes[0].0.builder.database();

    let lock = database.locking("LOCK TABLE sessions IN EXCLUSIVE MODE").await;
    let lapsed = "sessions WHERE lease_until + 1500 < extract(epoch FROM clock_timestamp()) * 1000";
    until("the lease to run out", async || database.count(lapsed).await == 1).await;
    drop(lock);

    assert_kept(nodes, stream, gate).await;
}

#[tokio::test]
async fn a_stall_that_outlasts_their_time_outs_fails_neither_a_policy_nor_the_model() {
    const TIMEOUT: Duration = Duration::from_secs(2);
    let (policy, gate) = (Api::answering(200, json!({"action": "proceed"})), Gate::default());
    let builder = App::over(Store::Sqlite).env("POLICY_WEBHOOK_URL", &policy.url);
    let builder = builder.env("POLICY_TIMEOUT_MS", TIMEOUT.as_millis());
    let app = builder.env("MODEL_IDLE_TIMEOUT_MS", TIMEOUT.as_millis()).start().await;
    app.model.script([Reply::says("So").wait(&gate).call("calculate", json!({"expression": "1 + 1"}))]);
    let mut stream = app.begin("s", "go").await;
    stream.until_text("So").await;

    let lock = app.builder.database().lock().await;
    gate.open();
    // The length of the stall is the fault itself.
    sleep(TIMEOUT * 3 / 2).await;
    drop(lock);

    let events = stream.rest().await;
    assert_eq!((events.results(), events.failed_attempts()), (vec![r#"{"result":2}"#.into()], vec![]));
}

#[tokio::test]
async fn a_takeover_is_logged_with_its_session() {
    let app = App::with(Store::Sqlite).await;
    let _running = app.hold("orphan").await;

    let app = app.restart().await;

    app.logs("Taking over a turn").await;
    app.logs("session=\"orphan\" deaths=1").await;
}
