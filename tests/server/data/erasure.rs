//! Erasing a user.

use reqwest::Method;
use serde_json::json;

use crate::support::{samples::*, *};

async fn erase(app: &App, user: &str) {
    assert_eq!(app.caller(BACKEND_KEY).call(Method::DELETE, &format!("/users/{user}")).await.status, 204);
}

/// Leaves "quokka" wherever a user's words can be kept.
async fn fill(app: &App, alice: &Client) {
    let asked = json!({"sessionId": "quokka-1", "message": "Quokka", "pageContext": {"on": "quokka"}});
    alice.chat(asked).header("idempotency-key", "key-1").await.ok();
    let rated = format!("/sessions/quokka-1/messages/{}/feedback", string(&alice.message_id("quokka-1", 1).await));
    alice.call(Method::PUT, &rated).json(json!({"rating": "up", "comment": "quokka"})).await.ok();
    alice.chat(json!({"sessionId": "quokka-1", "regenerate": true})).await.ok();
    alice.attach("quokka-1", [attachment("quokka.txt", "quokka"), attachment("scan.pdf", pdf("quokka"))]).await.ok();
    let posted = json!({"threadId": "labelled", "runId": "r", "messages": [{"id": "quokka", "role": "user", "content": "quokka"}]});
    assert_eq!(alice.post("/ag-ui", posted).await.status, 200);
    let direct =
        app.caller(BACKEND_KEY).direct("get_current_time", json!({"timezone": "quokka"}), json!({"userId": "alice"}));
    direct.header("idempotency-key", "key-2").await;
    app.model.script([Reply::calculates(&["quokka"])]);
    assert_eq!(alice.ask("paused", "quokka").await["stopReason"], "interrupt");
}

on_every_store!(
    async fn an_erasure_stops_all_of_a_users_turns_on_any_node_and_leaves_nothing_of_theirs(store: Store) {
        let app = App::over(store).secured().env("APPROVAL_REQUIRED_TOOLS", "calculate").start().await;
        let other_node = if store == Store::Postgres { Some(app.another().await) } else { None };
        let (alice, bob, backend) = (app.user("alice"), app.user("bob"), app.caller(BACKEND_KEY));
        bob.ask("kept", "wombat").await;
        fill(&app, &alice).await;
        let (running, _gate) = alice.hold("running").await;
        let queued = alice.queue("running", "quokka").await;
        assert_eq!(items(&backend.get("/sessions?userId=alice").await.ok()["sessions"]).len(), 5);
        alice.call(Method::DELETE, "/users/alice").await.refused(403);

        erase(other_node.as_ref().unwrap_or(&app), "alice").await;

        assert_eq!(queued.await.refused(404)["code"], "session_not_found");
        running.rest().await;
        app.model.last().released().await;
        assert_eq!(each(&backend.get("/sessions").await.ok()["sessions"], "id"), ["kept"]);
        assert_eq!(backend.get("/feedback").await.ok(), json!({"feedback": []}));
        if store != Store::Memory {
            let database = app.builder.database();
            let contents = database.contents().await.to_lowercase();
            assert!(contents.contains("wombat") && !contents.contains("quokka") && !contents.contains("so far"));
            assert_eq!(database.count("idempotency_keys").await + database.count("labels").await, 0);
        }
        erase(&app, "alice").await;
        alice.chat(json!({"message": "anew"})).header("idempotency-key", "key-1").await.ok();
    }

    async fn an_erasure_does_not_reset_the_budget(store: Store) {
        let app = App::over(store).secured().env("USER_DAILY_TOKEN_LIMIT", 1).start().await;
        app.user("alice").ask("s", "one").await;

        erase(&app, "alice").await;

        assert_eq!(app.user("alice").chat(json!({"message": "two"})).await.refused(429)["code"], "budget_exceeded");
    }
);

on_databases!(
    async fn an_erased_id_leaves_past_usage_at_once_and_todays_when_the_day_ends(store: Store) {
        let app = App::over(store).secured().start().await;
        let (alice, backend, database) = (app.user("alice"), app.caller(BACKEND_KEY), app.builder.database());
        let usage = async || {
            let rows = backend.get("/usage").await.ok()["usage"].take();
            Vec::from_iter(items(&rows).iter().map(|row| format!("{}:{}", string(&row["userId"]), row["calls"])))
        };
        for client in [&alice, &backend, &app.user("bob")] {
            client.chat(json!({"message": "hi"})).await.ok();
        }
        database.execute("UPDATE model_calls SET ended_at = 1000").await;
        until("them to be added up", async || database.count("model_calls").await == 0).await;
        alice.ask("s", "hi").await;

        erase(&app, "alice").await;

        assert_eq!(usage().await, [":2", "bob:1", "alice:1"]);
        let days_pass = "UPDATE model_calls SET ended_at = ended_at - 172800000; UPDATE erasures SET day = day - 2";
        database.execute(days_pass).await;
        until("the day's end to be noticed", async || database.count("erasures").await == 0).await;
        assert_eq!(usage().await, [":2", "bob:1", ":1"]);
        until("the id to be gone", async || !database.contents().await.contains("alice")).await;
    }

    async fn a_summary_that_ends_after_an_erasure_is_not_kept(store: Store) {
        let app = App::over(store).small_context().secured().start().await;
        let (gate, alice) = (Gate::default(), app.user("alice"));
        let held = gate.clone();
        app.model.respond(move |request| is_summary_request(request).then(|| Reply::new().wait(&held).text("quokka")));
        let mut turns = 0;
        until("a summary to begin", async || {
            alice.talk("s", turns..turns + 1).await;
            turns += 1;
            !app.summary_requests().is_empty()
        })
        .await;

        erase(&app, "alice").await;
        gate.open();

        let database = app.builder.database();
        until("it to be counted", async || database.count("model_calls").await as usize > turns).await;
        app.user("bob").ask("b", "hi").await;
        assert!(!database.contents().await.contains("quokka"));
    }
);
