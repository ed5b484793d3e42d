//! An outage moves a call to the agent's next model.

use serde_json::json;

use crate::support::*;

/// `first` on Anthropic's API, and `second` on OpenAI's.
fn two_models() -> Builder {
    let builder = App::builder().provider(Provider::Anthropic).env("OPENAI_API_KEY", "key-for-openai-itself");
    let second = format!("{{provider: openai, model: second, baseUrl: '{}/v1'}}", builder.model.url);
    builder.unset("MODEL_PROVIDER").agent("default", format!("---\nmodel: [anthropic/first, {second}]\n---\nHelp."))
}

fn models_asked(events: &[Event]) -> Vec<&str> {
    events.named("afterModelCallEvent").into_iter().map(|data| string(&data["model"])).collect()
}

#[tokio::test]
async fn each_kind_of_outage_moves_the_call_on_and_no_tool_runs_again() {
    for outage in [
        Reply::refuses(529, "Overloaded."),
        Reply::refuses(429, "Wait."),
        Reply::refuses(401, "No."),
        Reply::says("Ha").fail(),
    ] {
        let mcp = Mcp::builder(Era::Handshake).tool("pay", Outcome::text("paid")).start();
        let app = two_models().mcp(&mcp).start().await;
        app.model.script([Reply::new().reasoning("Hm.").signature("of-first").call("pay", json!({})), outage]);

        let events = app.turn("s", "go").await;

        assert_eq!(models_asked(&events), ["anthropic/first", "anthropic/first", "openai/second"]);
        assert_eq!((events.text(), mcp.calls().len()), ("ok".into(), 1));
        assert_lacks(&app.model.last().text, "of-first");
        assert_eq!(app.model.last().header("authorization"), None, "another server gets no key that is not its own");
    }
}

#[tokio::test]
async fn a_refusal_of_the_request_itself_is_no_outage() {
    let app = two_models().start().await;
    app.model.script([Reply::refuses(400, "No.")]);
    assert_eq!(models_asked(&app.turn("s", "hi").await), ["anthropic/first"]);
}

#[tokio::test]
async fn a_model_that_is_down_is_skipped_until_it_answers_again() {
    let app = two_models().start().await;
    app.model.respond(|request| (request.model == "first").then(|| Reply::refuses(503, "Down.")));
    app.ask("s", "one").await;

    assert_eq!(models_asked(&app.turn("s", "two").await), ["openai/second"]);

    app.model.respond(|_| None);
    until("it to be used again", async || {
        models_asked(&app.post("/chat/stream", json!({"message": "hi"})).events().await) == ["anthropic/first"]
    })
    .await;
}

#[tokio::test]
async fn when_all_are_down_each_has_its_attempts_and_the_next_turn_still_tries() {
    let app = two_models().env("MODEL_MAX_ATTEMPTS", 2).start().await;
    app.model.script(vec![Reply::refuses(503, "Down."); 4]);

    let events = app.turn("s", "one").await;

    assert_eq!((events.failed_attempts().len(), &events.error()["code"]), (4, &json!("model_unavailable")));
    app.ask("s", "two").await;
}

#[tokio::test]
async fn an_agents_own_key_is_sent_and_never_shown() {
    let builder = App::builder().env("OWN", "the-agents-own-key");
    let model = format!("{{provider: openai, model: m, baseUrl: '{}', apiKey: '${{OWN}}'}}", builder.model.url);
    let app = builder.agent("default", format!("---\nmodel: {model}\n---\nHelp.")).start().await;
    app.model.script([Reply::refuses(401, "Incorrect API key: the-agents-own-key")]);

    let events = app.turn("s", "hi").await;

    assert_eq!(app.model.last().header("authorization"), Some("Bearer the-agents-own-key"));
    assert_lacks(&(events.dump() + &app.into_log().await), "the-agents-own-key");
}

#[tokio::test]
async fn what_a_fallback_refuses_the_first_model_is_asked_again() {
    let app = two_models().start().await;
    app.model.script([Reply::refuses(503, "Down."), Reply::refuses(400, "Not in your region.")]);
    assert_eq!(models_asked(&app.turn("s", "hi").await), ["anthropic/first", "openai/second", "anthropic/first"]);
}

#[tokio::test]
async fn a_summary_falls_back_too() {
    let app = two_models().small_context().start().await;
    app.model.respond(|request| match request.model.as_str() {
        "first" => is_summary_request(request).then(|| Reply::refuses(429, "Wait.")),
        _ => Some(Reply::says("Notes.")),
    });
    app.talk("s", 0..6).await;
    app.summaries("written", 1).await;
}
