//! An answer that has to fit a schema.

use serde_json::{Value, json};

use crate::support::*;

fn schema() -> Value {
    json!({"type": "object", "properties": {"total": {"type": "integer", "minimum": 1}}, "required": ["total"]})
}

fn asking() -> Value {
    json!({"sessionId": "s", "message": "Sum", "outputSchema": schema()})
}

#[tokio::test]
async fn each_api_is_asked_to_enforce_it_in_a_turn_that_also_uses_tools() {
    let closed = json!({"type": "object", "properties": {"total": {"type": "integer"}}, "required": ["total"], "additionalProperties": false});
    let places = [
        "/outputConfig/textFormat/structure/jsonSchema/schema",
        "/output_config/format/schema",
        "/response_format/json_schema/schema",
        "/text/format/schema",
    ];
    for (provider, place) in Provider::ALL.into_iter().zip(places) {
        let builder = App::builder().provider(provider).env("OPENAI_MODEL", "gpt-5.4");
        let app = builder.env("BEDROCK_MODEL_ID", "us.anthropic.claude-sonnet-4-6").start().await;
        app.model.script([
            Reply::says("Let me see.").call("calculate", json!({"expression": "5"})),
            Reply::says(r#"{"total": 5}"#),
        ]);

        assert_eq!(app.chat(asking()).await.ok()["output"], json!({"total": 5}));

        let sent = app.model.last().body.pointer(place).unwrap().clone();
        assert_eq!(sent.as_str().map_or(sent.clone(), |json| serde_json::from_str(json).unwrap()), closed);
        assert_eq!(app.session("s").await["turns"][0]["output"], json!({"total": 5}));
        assert_eq!(app.ask("s", "Thanks").await.get("output"), None);
    }
}

#[tokio::test]
async fn a_model_without_the_means_is_told_and_may_fence_its_answer() {
    let app = App::builder().agent("default", format!("---\noutputSchema: {}\n---\nHelp.", schema())).start().await;
    app.model.script([Reply::says("Here:\n```json\n{\"total\": 5}\n```")]);

    assert_eq!(app.ask("s", "Sum").await["output"], json!({"total": 5}));

    assert_contains(&app.model.last().system, &schema().to_string());
    assert_eq!(app.model.last().body.get("outputConfig"), None);
}

#[tokio::test]
async fn a_service_that_refuses_the_format_is_asked_without_it() {
    let app = App::on(Provider::Responses).await;
    app.model.script([Reply::refuses(400, "'text.format' is not supported."), Reply::says(r#"{"total": 5}"#)]);
    assert_eq!(app.chat(asking()).await.ok()["output"], json!({"total": 5}));
    assert_eq!(app.model.last().body.get("text"), None);
}

#[tokio::test]
async fn a_wrong_answer_goes_back_once_and_stays_out_of_the_conversation() {
    let app = App::start().await;
    app.model.script([Reply::says(r#"{"total": 0}"#), Reply::says(r#"{"total":5}"#)]);

    let events = app.post("/chat/stream", asking()).events().await;

    assert_eq!((events.text().as_str(), &events.done()["usage"]["inputTokens"]), (r#"{"total":5}"#, &json!(22)));
    assert_contains(app.model.last().question(), "total is less than the minimum of 1");
    assert_eq!(app.history("s").await, ["user: Sum", r#"assistant: {"total":5}"#]);
}

#[tokio::test]
async fn a_second_wrong_answer_fails_the_turn_and_a_retry_keeps_the_schema() {
    let app = App::start().await;
    app.model.script([Reply::says("Five."), Reply::says(r#"{"tot"#).stop("max_tokens"), Reply::says(r#"{"total":5}"#)]);

    assert_eq!(app.chat(asking()).await.refused(502)["code"], "invalid_output");

    assert_eq!(app.chat(json!({"sessionId": "s", "retry": true})).await.ok()["output"], json!({"total": 5}));
}

#[tokio::test]
async fn the_schema_outlasts_a_pause_and_a_restart() {
    let app = App::over(Store::Sqlite).env("APPROVAL_REQUIRED_TOOLS", "calculate").start().await;
    app.model.script([Reply::calculates(&["5"]), Reply::says(r#"{"total":5}"#)]);
    let paused = app.chat(asking()).await.ok();
    let app = app.restart().await;
    assert_eq!(app.chat(answers(&paused, true)).await.ok()["output"], json!({"total": 5}));
}

#[tokio::test]
async fn a_schema_is_checked_and_screened_before_the_model_sees_it() {
    let app = App::builder().env("MODERATION_BLOCKED_TERMS", "swordfish").start().await;
    for bad in [json!("object"), json!({"type": "thing"}), json!({"$ref": format!("{}/schema", nowhere())})] {
        let refusal = app.chat(json!({"message": "Sum", "outputSchema": bad})).await.refused(400);
        assert_contains(string(&refusal["error"]), "outputSchema");
    }

    let blocked = app.chat(json!({"message": "Sum", "outputSchema": {"description": "swordfish"}})).await.ok();

    assert_eq!((&blocked["stopReason"], app.model.requests().len()), (&json!("guardrailIntervened"), 0));
}

#[tokio::test]
async fn a_schema_whose_references_multiply_is_never_checked_against() {
    let app = App::start().await;
    let twice = |to: String| json!({"anyOf": [{"$ref": to}, {"$ref": to}]});
    let mut levels: Value =
        (0..40).map(|level| (format!("d{level}"), twice(format!("#/$defs/d{}", level + 1)))).collect();
    levels["d40"] = json!({"type": "null"});
    let mut schema = json!({"$defs": levels, "$ref": "#/$defs/d0"});
    app.chat(json!({"message": "Sum", "outputSchema": schema})).await.refused(400);

    schema = json!({"$defs": schema["$defs"], "type": "object", "properties": {"a": {"$ref": "#/$defs/d0"}}});
    app.model.script([Reply::says(r#"{"a":1}"#), Reply::says(r#"{"a":1}"#), Reply::calls("ask", json!({"a": 1}))]);
    assert_eq!(
        app.chat(json!({"message": "Sum", "outputSchema": schema})).await.refused(502)["code"],
        "invalid_output"
    );
    let tools = json!([{"name": "ask", "inputSchema": schema}]);
    assert_eq!(app.chat(json!({"message": "go", "clientTools": tools})).await.ok()["stopReason"], "interrupt");
}
