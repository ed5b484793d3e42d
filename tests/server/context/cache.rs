//! Each request extends the one before, and says so in the way that its model takes.

use serde_json::{Value, json};

use crate::support::*;

fn long_prompt(provider: Provider) -> Builder {
    App::builder()
        .provider(provider)
        .env("SYSTEM_PROMPT", "Be kind. ".repeat(600))
        .env("BEDROCK_MODEL_ID", "us.anthropic.claude-sonnet-4-6")
}

fn marks(request: &ModelRequest) -> usize {
    ["cachePoint", "cache_control", "prompt_cache_key"].iter().map(|mark| request.text.matches(mark).count()).sum()
}

/// The tools and the messages as they were written, without their marks.
fn written(request: &ModelRequest) -> (String, String) {
    let body = request
        .text
        .replace(r#",{"cachePoint":{"type":"default"}}"#, "")
        .replace(r#","cache_control":{"type":"ephemeral"}"#, "");
    let body: Value = serde_json::from_str(&body).unwrap();
    let messages = body.get("messages").unwrap_or(&body["input"]).to_string();
    (format!("{}{}{}", body["tools"], body["toolConfig"], body["system"]), messages.trim_end_matches(']').into())
}

#[tokio::test]
async fn each_request_extends_the_one_before_even_on_another_process_with_tools_in_another_order() {
    let serving = |names: [&str; 2]| {
        names.iter().fold(Mcp::builder(Era::Handshake), |mcp, name| mcp.tool(name, Outcome::text("ok"))).start()
    };
    let (first, shuffled) = (serving(["a", "b"]), serving(["b", "a"]));
    let input = json!({"z": 1, "y": 2, "x": 3, "w": 4, "v": 5});
    for provider in Provider::ALL {
        let app = long_prompt(provider).store(Store::Sqlite).mcp(&first).start().await;
        app.model.script([Reply::calls("a", input.clone()), Reply::calls("b", input.clone())]);
        app.ask("s", "one").await;
        let app = app.kill().await.mcp(&shuffled).start().await;
        app.ask("s", "two").await;

        for pair in app.model.requests().windows(2) {
            let ((tools, before), (same_tools, after)) = (written(&pair[0]), written(&pair[1]));
            assert!(tools == same_tools && after.starts_with(&before), "{provider:?}\n{before}\n{after}");
            assert!(marks(&pair[1]) > 0 && pair[0].body["prompt_cache_key"] == pair[1].body["prompt_cache_key"]);
        }
    }
}

#[tokio::test]
async fn each_family_on_bedrock_gets_the_marks_that_it_takes() {
    let profile = "arn:aws:bedrock:us-east-1:1:application-inference-profile/x";
    for (model, count) in
        [("us.anthropic.claude-opus-5", 3), ("us.amazon.nova-pro-v1:0", 2), (profile, 2), ("meta.llama3", 0)]
    {
        let app = long_prompt(Provider::Bedrock).env("BEDROCK_MODEL_ID", model).start().await;
        app.model.script([Reply::calculates(&["1"])]);
        app.ask("s", "go").await;
        assert_eq!(marks(&app.model.last()), count, "{model}");
    }
}

#[tokio::test]
async fn nothing_is_marked_when_caching_is_off() {
    for provider in Provider::ALL {
        let app = long_prompt(provider).env("PROMPT_CACHE", "off").start().await;
        app.ask("s", "hi").await;
        assert_eq!(marks(&app.model.last()), 0);
    }
}

#[tokio::test]
async fn a_model_that_refuses_marks_is_asked_without_from_then_on() {
    for (provider, status, words) in [
        (Provider::Bedrock, 403, "Your request did not allow prompt caching."),
        (Provider::Bedrock, 400, "extraneous key [cachePoint] is not permitted"),
        (Provider::Anthropic, 400, "system.0.cache_control: Extra inputs are not permitted"),
        (Provider::OpenAi, 422, "No."),
    ] {
        let app = long_prompt(provider).start().await;
        app.model.respond(move |request| (marks(request) > 0).then(|| Reply::refuses(status, words)));

        app.ask("a", "one").await;
        app.ask("b", "two").await;

        assert_eq!(app.model.requests().len(), 3, "{words}");
    }
}
