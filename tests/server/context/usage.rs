//! The ledger counts every model call once, and a budget holds each user to a day's tokens.

use serde_json::{Value, json};

use crate::support::*;

async fn calls(client: &Client, path: &str) -> u64 {
    items(&client.get(path).await.ok()["usage"]).iter().map(|row| row["calls"].as_u64().unwrap()).sum()
}

fn as_user(app: &App, name: &str) -> Client {
    app.caller(&user_token(json!({"sub": name})))
}

on_every_store!(
    async fn failed_attempts_abandoned_branches_and_deleted_sessions_all_count(store: Store) {
        let app = App::builder().store(store).provider(Provider::Anthropic).secured().start().await;
        let (alice, backend) = (as_user(&app, "alice"), app.caller(BACKEND_KEY));
        app.model.script([Reply::says("Half").fail()]);
        alice.ask("s", "hi").await;
        alice.chat(json!({"sessionId": "s", "regenerate": true})).await.ok();
        let _running = alice.hold("s").await;
        alice.delete("s").await;
        backend.ask("nobody", "hi").await;

        until("the call that the deletion cut", async || calls(&alice, "/usage").await == 4).await;

        let mut row = alice.get("/usage").await.ok()["usage"][0].take();
        let day = row["day"].take();
        let expected = json!({"day": null, "userId": "alice", "agent": "default", "model": "anthropic/claude-fake", "calls": 4,
            "inputTokens": 44, "outputTokens": 8, "totalTokens": 52});
        assert_eq!(row, expected);
        assert_eq!(calls(&backend, &format!("/usage?from={0}&to={0}", string(&day))).await, 5);
        assert_eq!(calls(&backend, "/usage?userId=alice").await, 4);
        assert_eq!(calls(&backend, "/usage?to=2001-01-01").await + calls(&backend, "/usage?from=3001-01-01").await, 0);
        assert_eq!(calls(&as_user(&app, "bob"), "/usage?userId=alice").await, 0);
        assert_contains(string(&backend.get("/usage?from=today").await.refused(400)["error"]), "from");
    }

    async fn a_user_who_is_past_the_budget_is_refused_and_no_other(store: Store) {
        let app = App::over(store).secured().env("USER_DAILY_TOKEN_LIMIT", 20).start().await;
        let alice = as_user(&app, "alice");
        alice.ask("s", "one").await;
        alice.ask("s", "two").await;

        assert_eq!(alice.chat(json!({"message": "three"})).await.refused(429)["code"], "budget_exceeded");

        as_user(&app, "bob").ask("b", "hi").await;
        assert_eq!(app.model.requests().len(), 3);
    }
);

on_databases!(
    async fn old_calls_are_added_to_their_day_and_the_totals_stay(store: Store) {
        let app = App::with(store).await;
        let database = app.builder.database();
        for round in 1..=2 {
            app.ask("s", "one").await;
            app.ask("s", "two").await;
            database.execute("UPDATE model_calls SET ended_at = 1000").await;
            until("them to be added up", async || database.count("model_calls").await == 0).await;
            let usage = app.get("/usage").await.ok()["usage"].take();
            assert_eq!((each(&usage, "day"), &usage[0]["inputTokens"]), (vec!["1970-01-01"], &json!(22 * round)));
        }
    }
);

#[tokio::test]
async fn a_summary_counts_too() {
    let app = App::builder().small_context().start().await;
    app.talk("s", 0..6).await;
    app.summaries("written", 1).await;
    until("it to be counted", async || calls(&app, "/usage").await == 7).await;
}

#[tokio::test]
async fn an_answer_that_paused_past_the_budget_can_still_be_approved() {
    let builder = App::builder().secured().env("USER_DAILY_TOKEN_LIMIT", 1).env("APPROVAL_REQUIRED_TOOLS", "calculate");
    let app = builder.start().await;
    app.model.script([Reply::calculates(&["1"])]);
    let paused = as_user(&app, "alice").ask("s", "go").await;
    assert_eq!(as_user(&app, "alice").chat(answers(&paused, true)).await.ok()["reply"], "ok");
}

#[tokio::test]
async fn cached_tokens_are_part_of_the_input_on_every_api() {
    let sse = |events: &[Value]| Reply::raw(events.iter().map(|event| format!("data: {event}\n\n")));
    let cached = json!({"cached_tokens": 70, "cache_write_tokens": 20});
    let bedrock =
        json!({"inputTokens": 10, "outputTokens": 1, "cacheReadInputTokens": 70, "cacheWriteInputTokens": 20});
    let anthropic = json!({"input_tokens": 10, "output_tokens": 1, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 20});
    let chat = json!({"prompt_tokens": 100, "completion_tokens": 1, "prompt_tokens_details": cached});
    let responses = json!({"input_tokens": 100, "output_tokens": 1, "input_tokens_details": cached});
    let replies = [
        Reply::frames([("messageStop", json!({"stopReason": "end_turn"})), ("metadata", json!({"usage": bedrock}))]),
        sse(&[json!({"type": "message_delta", "usage": anthropic}), json!({"type": "message_stop"})]),
        sse(&[json!({"choices": [{"finish_reason": "stop"}], "usage": chat})]),
        sse(&[json!({"type": "response.completed", "response": {"usage": responses}})]),
    ];
    for (provider, reply) in Provider::ALL.into_iter().zip(replies) {
        let app = App::on(provider).await;
        app.model.script([reply]);
        let usage = json!({"inputTokens": 100, "outputTokens": 1, "totalTokens": 101, "cacheReadInputTokens": 70, "cacheWriteInputTokens": 20});
        assert_eq!(app.ask("s", "hi").await["usage"], usage);
        assert_contains(&app.get("/metrics").await.text, r#"rejoin_cached_tokens_total{type="read"} 70"#);
    }
}
