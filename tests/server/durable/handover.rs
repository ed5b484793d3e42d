//! SIGTERM with a database: a deploy loses no turn and leaves no call's outcome unknown.

use serde_json::json;

use crate::support::*;

/// A lease that no test outlives: a turn goes on only if it was handed over.
fn builder(store: Store) -> Builder {
    App::over(store).env("LEASE_MS", 600_000)
}

async fn successor(mut app: App) -> App {
    assert!(app.exited().await.success());
    app.another().await
}

on_databases!(
    async fn a_turn_that_ends_within_the_grace_is_finished_where_it_is(store: Store) {
        let mut app = builder(store).start().await;
        let gate = Gate::default();
        app.model.script([Reply::new().wait(&gate).call("calculate", json!({"expression": "1"}))]);
        let stream = app.begin("s", "go").await;
        let follower = app.get("/sessions/s/events").stream().await;

        app.drain().await;
        app.chat(json!({"message": "hi"})).await.refused(503);
        gate.open();

        assert_eq!(stream.rest().await.whole_turn()["toolCallsUsed"], json!(["calculate"]));
        follower.rest().await;
        assert!(app.exited().await.success());
    }

    async fn a_draining_node_hands_over_rather_than_start_a_call_with_side_effects(store: Store) {
        let mcp = Mcp::builder(Era::Handshake).tool("pay", Outcome::text("paid")).start();
        let app = builder(store).mcp(&mcp).start().await;
        let gate = Gate::default();
        app.model.script([Reply::new().wait(&gate).call("pay", json!({}))]);
        let stream = app.begin("s", "go").await;

        app.drain().await;
        gate.open();

        let head = stream.rest().await;
        assert_eq!((mcp.calls().len(), head.named("done").len() + head.named("error").len()), (0, 0));
        let app = successor(app).await;
        let events = [head.clone(), app.resume("s", head.last_id()).events().await].concat();
        assert_eq!(events.whole_turn()["toolCallsUsed"], json!(["pay"]));
        assert_eq!((events.results(), mcp.calls().len(), app.model.requests().len()), (vec!["paid".into()], 1, 2));
    }

    async fn a_call_in_flight_is_finished_before_the_handover(store: Store) {
        let gate = Gate::default();
        let mcp = Mcp::builder(Era::Handshake).tool("pay", Outcome::After(gate.clone())).start();
        let app = builder(store).mcp(&mcp).start().await;
        app.model.script([Reply::calls("pay", json!({"sum": 1})), Reply::calls("pay", json!({"sum": 2}))]);
        app.begin("s", "go").await;
        mcp.called(1).await;

        app.drain().await;
        gate.open();

        let events = successor(app).await.resume("s", 0).events().await;
        assert_eq!(events.whole_turn()["reply"], "ok");
        assert_eq!((events.results(), mcp.calls().len()), (vec!["released".into(); 2], 2));
    }

    async fn handovers_when_the_grace_runs_out_do_not_count_as_deaths(store: Store) {
        let mut app = builder(store).env("SHUTDOWN_GRACE_MS", 0).start().await;
        app.model.script(vec![Reply::says("so far").hang(); 5]);
        app.begin("s", "go").await;

        for attempt in 1..=5 {
            app.model.asked(attempt).await;
            app.signal("TERM");
            app = successor(app).await;
        }

        let events = app.resume("s", 0).events().await;
        assert_eq!((&events.whole_turn()["reply"], events.text().as_str()), (&json!("echo: go"), "echo: go"));
    }

    async fn a_direct_call_that_is_handed_over_names_its_turn_and_runs_once(store: Store) {
        let (mcp, gate) = (Mcp::builder(Era::Handshake).tool("pay", Outcome::text("paid")).start(), Gate::default());
        let policy = Api::answering(200, json!({}));
        policy.answer(Answer::json(json!({"action": "proceed"})).after(&gate));
        let app = builder(store).mcp(&mcp).env("POLICY_WEBHOOK_URL", &policy.url).start().await;

        let (answer, ()) = tokio::join!(app.direct("pay", json!({}), json!({"sessionId": "s"})).into_future(), async {
            policy.called(1).await;
            app.drain().await;
            gate.open();
        });

        let refusal = answer.refused(503);
        assert_eq!((&refusal["sessionId"], &refusal["turnId"]), (&json!("s"), &json!(1)));
        let events = successor(app).await.resume("s", 0).events().await;
        assert_eq!((events.results(), mcp.calls().len()), (vec!["paid".into()], 1));
    }

    async fn a_call_that_was_handed_over_waits_for_an_mcp_server_that_starts_later_than_the_node(store: Store) {
        let (mcp, gate) = (Mcp::builder(Era::Handshake).tool("pay", Outcome::text("paid")).start(), Gate::default());
        let app = builder(store).mcp(&mcp).start().await;
        app.model.script([Reply::new().wait(&gate).call("pay", json!({}))]);
        app.begin("s", "go").await;
        app.model.asked(1).await;
        app.drain().await;
        gate.open();
        mcp.network.cut().await;

        let app = successor(app).await;
        until("the turn to be taken up", async || app.get("/metrics").await.text.contains("recoveries_total 1")).await;
        app.ask("other", "This turn goes on without the MCP server.").await;
        mcp.network.mend();

        assert_eq!(app.resume("s", 0).events().await.results(), ["paid"]);
    }
);

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_node_that_is_already_running_takes_a_handover_at_once() {
    let mut leaving = builder(Store::Postgres).env("SHUTDOWN_GRACE_MS", 0).start().await;
    let staying = leaving.another().await;
    let _running = leaving.hold("s").await;
    let follower = staying.resume("s", 0).stream().await;

    leaving.signal("TERM");

    assert_eq!(follower.rest().await.whole_turn()["reply"], "echo: hold");
    assert!(leaving.exited().await.success());
}
