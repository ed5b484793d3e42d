//! Each model is sent the settings in the form that it takes, and a wrong guess is put right.

use serde_json::{Value, json};

use crate::support::{
    Provider::{Anthropic, Bedrock, OpenAi, Responses},
    *,
};

fn with_model(provider: Provider, model: &str) -> Builder {
    let setting = match provider {
        Bedrock => "BEDROCK_MODEL_ID",
        Anthropic => "ANTHROPIC_MODEL",
        OpenAi | Responses => "OPENAI_MODEL",
    };
    App::builder().provider(provider).env(setting, model)
}

/// The fields of the request that are about reasoning and temperature.
async fn sent(provider: Provider, model: &str, reasoning: &str) -> Value {
    let app = with_model(provider, model).env("REASONING", reasoning).env("TEMPERATURE", 0.5).start().await;
    app.ask("s", "hi").await;
    let body = app.model.last().body;
    let places = [&body, &body["additionalModelRequestFields"], &body["inferenceConfig"]];
    let fields = places.into_iter().filter_map(Value::as_object).flatten();
    let is_wanted =
        |name: &str| ["reasoning", "thinking", "output_config", "temp"].iter().any(|start| name.starts_with(start));
    fields.filter(|(name, _)| is_wanted(name)).map(|(name, value)| (name.clone(), value.clone())).collect()
}

#[tokio::test]
async fn claude_is_asked_to_think_as_its_version_wants() {
    let budget = |tokens| json!({"thinking": {"type": "enabled", "budget_tokens": tokens}});
    let shown = json!({"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": "high"}});
    for (provider, model, reasoning, fields) in [
        (Anthropic, "claude-haiku-4-5", "low", budget(2048)),
        (Anthropic, "claude-haiku-4-5", "none", json!({"temperature": 0.5})),
        (Anthropic, "claude-sonnet-4-20250514", "medium", budget(8192)),
        (Anthropic, "claude-3-5-haiku-20241022", "high", json!({"temperature": 0.5})),
        (
            Anthropic,
            "claude-sonnet-4-6",
            "low",
            json!({"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}}),
        ),
        (Anthropic, "claude-opus-4-7", "", json!({})),
        (Anthropic, "claude-sonnet-5", "none", json!({"thinking": {"type": "disabled"}})),
        (Anthropic, "claude-fable-5-1", "none", json!({"output_config": {"effort": "low"}})),
        (Bedrock, "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "high", budget(16384)),
        (Bedrock, "global.anthropic.claude-opus-4-8-v1", "high", shown),
    ] {
        assert_eq!(sent(provider, model, reasoning).await, fields, "{model} {reasoning}");
    }
}

#[tokio::test]
async fn other_families_get_their_own_field_for_reasoning() {
    let effort = |word| json!({"reasoning_effort": word, "temperature": 0.5});
    let nova = json!({"reasoningConfig": {"type": "enabled", "maxReasoningEffort": "low"}});
    for (provider, model, reasoning, fields) in [
        (Bedrock, "us.amazon.nova-pro-v1:0", "high", json!({"temperature": 0.5})),
        (Bedrock, "us.amazon.nova-2-lite-v1:0", "low", nova),
        (Bedrock, "openai.gpt-oss-120b-1:0", "none", effort("low")),
        (Bedrock, "qwen.qwen3-32b-v1:0", "high", json!({"reasoning_config": "high", "temperature": 0.5})),
        (Responses, "gpt-6-luna", "high", json!({"reasoning": {"effort": "high", "summary": "auto"}})),
        (Responses, "gpt-6-luna", "none", json!({"reasoning": {"effort": "none"}, "temperature": 0.5})),
        (Responses, "gpt-6-astra", "none", json!({"reasoning": {"effort": "low", "summary": "auto"}})),
        (Responses, "gpt-4.1-mini", "high", json!({"temperature": 0.5})),
        (OpenAi, "gpt-5.6-terra", "", effort("none")),
        (OpenAi, "mistral-small-latest", "low", effort("high")),
        (OpenAi, "deepseek-v4-pro", "none", json!({"thinking": {"type": "disabled"}, "temperature": 0.5})),
        (OpenAi, "australia-7b", "medium", effort("medium")),
    ] {
        assert_eq!(sent(provider, model, reasoning).await, fields, "{model} {reasoning}");
    }
}

#[tokio::test]
async fn a_setting_that_the_model_does_not_take_is_reported_at_the_start() {
    let app = with_model(OpenAi, "gpt-6-luna").env("REASONING", "high").start().await;
    app.logs("OPENAI_API=responses").await;
    let app = with_model(Anthropic, "claude-sonnet-5").env("TEMPERATURE", 0).start().await;
    app.logs("TEMPERATURE is not sent").await;
}

#[tokio::test]
async fn a_budget_for_thinking_fits_any_output_limit_and_any_tool_step() {
    for limit in ["", "500", "1100", "4096"] {
        let builder = with_model(Anthropic, "claude-haiku-4-5").env("REASONING", "high");
        let app = builder.env("MAX_OUTPUT_TOKENS", limit).start().await;
        app.model.script([Reply::calculates(&["1"])]);
        app.ask("s", "go").await;
        let asks_to_think = |request: &ModelRequest| request.body.get("thinking").is_some();
        assert_eq!(app.model.requests().iter().map(asks_to_think).collect::<Vec<_>>(), [true, false], "{limit}");
    }
}

#[tokio::test]
async fn a_field_that_the_service_refuses_by_name_is_changed_once_and_for_all() {
    for (provider, field, refusal) in [
        (OpenAi, "temperature", "Unsupported value: 'temperature' does not support 0.5 with this model."),
        (OpenAi, "max_tokens", "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        (OpenAi, "stream_options", "Extra inputs are not permitted: stream_options"),
        (OpenAi, "reasoning_effort", "\"llama3\" does not support thinking"),
        (Anthropic, "budget_tokens", "\"thinking.type.enabled\" is not supported. Use \"thinking.type.adaptive\"."),
        (Responses, "summary", "Your organization must be verified to generate reasoning summaries."),
    ] {
        let app = App::builder().provider(provider).env("TEMPERATURE", 0.5).env("REASONING", "low").start().await;
        let has_field = move |request: &ModelRequest| request.body.to_string().contains(&format!("\"{field}\":"));
        app.model.respond(move |request| has_field(request).then(|| Reply::refuses(400, refusal)));

        app.ask("a", "one").await;
        app.ask("b", "two").await;

        assert_eq!(app.model.requests().iter().map(has_field).collect::<Vec<_>>(), [true, false, false], "{field}");
        app.logs("refused a field").await;
    }
}

#[tokio::test]
async fn a_value_that_is_out_of_range_is_an_error_and_is_not_dropped() {
    let app = App::builder().provider(Anthropic).env("TEMPERATURE", 1.5).start().await;
    app.model.script([Reply::refuses(400, "temperature: range: 0..1")]);
    assert_contains(string(&app.turn("s", "hi").await.error()["message"]), "range: 0..1");
}

#[tokio::test]
async fn the_room_for_reasoning_shrinks_to_what_the_model_allows() {
    let app = App::builder().provider(OpenAi).env("REASONING", "high").start().await;
    let refusal = || Reply::refuses(400, "The valid range of max_tokens is [1, 8192].");
    app.model.respond(move |request| (request.body["max_tokens"].as_u64() > Some(8192)).then(refusal));
    app.ask("s", "hi").await;
    assert_eq!(app.model.last().body["max_tokens"], 8192);
}
