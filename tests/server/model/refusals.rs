//! However a service words a refusal, the cause is shown and the session goes on.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

fn error_body(status: u16, body: Value) -> Reply {
    Reply::raw([body.to_string()]).status(status)
}

async fn after_two_turns() -> App {
    let app = App::on(Provider::OpenAi).await;
    app.ask("s", "one").await;
    app.ask("s", "two").await;
    app
}

#[tokio::test]
async fn a_wrong_model_or_key_is_known_by_its_words_under_any_status() {
    let app = App::on(Provider::OpenAi).await;
    for (status, body) in [
        (400, json!({"message": "Invalid model: nope", "type": "invalid_model"})),
        (400, json!({"code": "invalid-argument", "error": "Incorrect API key provided."})),
        (400, json!([{"error": {"code": 400, "message": "API key not valid."}}])),
        (400, json!({"detail": "nope is not a valid model ID"})),
        (429, json!({"error": {"message": "Check your plan.", "code": "insufficient_quota"}})),
    ] {
        app.model.script([error_body(status, body.clone())]);
        let events = app.turn("s", "hi").await;
        assert_eq!((events.failed_attempts(), &events.error()["code"]), (vec![1], &json!("model_access")), "{body}");
    }
}

#[tokio::test]
async fn a_gateways_wrapped_cause_is_shown_and_acted_on() {
    let wrapped = |raw| json!({"error": {"message": "Provider returned error", "metadata": {"raw": raw}}});
    let app = after_two_turns().await;
    app.model.script([error_body(502, wrapped("prompt is too long"))]);

    let events = app.turn("s", "three").await;

    assert_contains(string(&events.named("afterModelCallEvent")[0]["error"]["message"]), "prompt is too long");
    assert_eq!(app.model.last().transcript(), ["user: two", "assistant: echo: two", "user: three"]);
}

#[tokio::test]
async fn an_unknown_refusal_that_hints_at_the_content_gets_a_shorter_request() {
    for refusal in [Reply::refuses(400, "That is more than this deployment can fit."), Reply::raw([""]).status(400)] {
        let app = after_two_turns().await;
        app.model.respond(move |request| (request.messages.len() > 1).then(|| refusal.clone()));
        assert_eq!(app.ask("s", "three").await["reply"], "echo: three");
    }
}

#[tokio::test]
async fn a_refusal_that_says_nothing_costs_a_short_session_one_turn() {
    let app = after_two_turns().await;
    app.model.respond(|request| request.body.to_string().contains("echo: one").then(|| Reply::refuses(400, "No.")));

    assert_eq!(app.turn("s", "three").await.error()["code"], "model_refused");

    for question in ["four", "five"] {
        assert_contains(string(&app.ask("s", question).await["reply"]), question);
    }
}

#[tokio::test]
async fn a_result_that_alone_overflows_is_cut_and_the_earlier_turns_stay() {
    let mcp = Mcp::builder(Era::Handshake).tool("read", Outcome::text(&"line of text\n".repeat(5000))).start();
    for provider in Provider::ALL {
        let app = App::builder().provider(provider).mcp(&mcp).start().await;
        app.ask("s", "one").await;
        let overflow = || Reply::refuses(400, "prompt is too long");
        app.model.respond(move |request| (request.body.to_string().len() > 16_000).then(overflow));
        app.model.script([Reply::calls("read", json!({}))]);

        let events = app.turn("s", "two").await;

        assert_eq!((&events.done()["reply"], events.results()[0].len()), (&json!("ok"), 65_000));
        assert_eq!(app.model.last().transcript()[0], "user: one");
        assert_contains(&app.model.last().results()[0], "left out");
    }
}

#[tokio::test]
async fn the_services_advice_on_trying_again_is_obeyed() {
    for provider in Provider::ALL {
        let app = App::on(provider).await;
        app.model.script([Reply::refuses(500, "Broken.").header("x-should-retry", "false")]);
        assert_eq!(app.turn("a", "hi").await.error()["code"], "model_unavailable");
        app.model.script([Reply::refuses(409, "Busy.").header("x-should-retry", "true")]);
        assert_eq!(app.ask("b", "hi").await["reply"], "echo: hi");
    }
}

#[tokio::test]
async fn a_delay_that_is_given_in_the_body_is_obeyed() {
    let waits = async |body: Value| {
        let app = App::on(Provider::OpenAi).await;
        app.model.script([error_body(429, body.clone())]);
        app.ask("s", "hi").await;
        let requests = app.model.requests();
        assert!(requests[1].at - requests[0].at >= Duration::from_secs(1), "{body}");
    };
    tokio::join!(
        waits(json!({"error": {"message": "Rate limit reached. Please try again in 1.05s. Need more?"}})),
        waits(json!({"error": {"message": "Please try again in 0m1.2s"}})),
        waits(json!({"error": {"message": "Please retry after 1 seconds."}})),
        waits(json!([{"error": {"message": "Quota.", "details": [{}, {"retryDelay": "1s"}]}}])),
    );
}

#[tokio::test]
async fn a_question_that_the_service_flags_is_all_that_the_session_loses() {
    let app = App::builder().provider(Provider::Anthropic).small_context().start().await;
    app.model.script([Reply::new().reasoning("Hm.").signature("kept").text("Yes.")]);
    app.ask("s", "one").await;
    app.model.respond(|request| match request.text.contains("poison") {
        true => Some(Reply::refuses(403, "Your input was flagged.")),
        false => is_summary_request(request).then(|| Reply::says("Notes.")),
    });
    assert_eq!(app.turn("s", "poison").await.error()["code"], "model_refused");
    app.ask("s", "two").await;

    assert!(app.turn("s", "three").await.failed_attempts().is_empty());

    assert_eq!(app.model.last().transcript()[..3], ["user: one", "assistant: [Hm. signed kept] Yes.", "user: two"]);
    app.talk("s", 0..6).await;
    app.summaries("written", 1).await;
}
