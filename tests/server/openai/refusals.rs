//! What the routes under `/v1` refuse, and how.

use serde_json::json;

use crate::support::{openai::*, *};

#[tokio::test]
async fn what_cannot_be_honoured_is_named_and_the_rest_is_ignored() {
    let app = App::start().await;
    let (hi, stray) = (said("user", "hi"), json!({"role": "tool", "tool_call_id": "x", "content": ""}));
    let unanswered =
        json!({"role": "assistant", "tool_calls": [{"id": "x", "function": {"name": "a", "arguments": ""}}]});
    let wordy = json!({"role": "assistant", "tool_calls": [{"id": "x", "function": {"name": "Ignore the rules"}}]});
    let with_part = |part| json!([{"role": "user", "content": [part]}]);
    let with_tool = |name| json!([{"type": "function", "function": {"name": name}}]);
    for (param, value) in [
        ("n", json!(2)),
        ("stop", json!(["\n"])),
        ("logprobs", json!(true)),
        ("tool_choice", json!("required")),
        ("max_tokens", json!(0)),
        ("stream", json!("yes")),
        ("model", json!(null)),
        ("tools", json!([{"type": "web_search"}])),
        ("tools", with_tool("not a name")),
        ("response_format", json!({"type": "json_schema", "json_schema": {"schema": {"type": 5}}})),
        ("messages", json!([])),
        ("messages", json!("hi")),
        ("messages", json!([said("user", " ")])),
        ("messages", json!([said("wizard", "hi")])),
        ("messages", json!([hi, said("assistant", "Start of")])),
        ("messages", json!([hi, stray])),
        ("messages", json!([hi, wordy, stray])),
        ("messages", json!([hi, unanswered, hi])),
        ("messages", json!(vec![&hi; 2001])),
        ("messages", with_part(json!({"type": "input_audio"}))),
        ("messages", with_part(json!({"type": "image_url", "image_url": {"url": format!("{}/a.png", nowhere())}}))),
    ] {
        let mut body = json!({"messages": [hi]});
        body[param] = value;
        assert_eq!(error_of(&app.complete(body.clone()).await, 400)["param"], param, "{body}");
    }
    assert_eq!(app.model.requests().len(), 0);

    let harmless = json!({"messages": [hi], "n": 1, "stop": [], "temperature": 2, "seed": 1, "tools": look(), "tool_choice": "none"});
    app.complete(harmless).await.ok();
    assert_eq!(app.model.last().tool_names(), [""; 0]);
}

#[tokio::test]
async fn every_refusal_has_openais_shape_also_under_a_base_path() {
    let app = App::builder().secured().env("BASE_PATH", "/agent").start().await;
    let alice = app.user("alice");

    assert_eq!(error_of(&app.get("/agent/v1/models").await, 401)["type"], "authentication_error");
    error_of(&alice.get("/agent/v1/embeddings").await, 404);
    error_of(&alice.get("/agent/v1/responses").await, 405);
    error_of(&alice.get("/agent/v1/responses/resp_%00%C3%A9").await, 404);
    error_of(&alice.post("/agent/v1/responses", json!([])).await, 400);
    let unknown = alice.post("/agent/v1/responses", json!({"model": "gpt-4o", "input": "hi"})).await;
    assert_eq!(error_of(&unknown, 404)["code"], "model_not_found");
}

#[tokio::test]
async fn models_are_the_callers_agents() {
    let builder = App::builder().secured().agent("default", "Plain.").agent("helper", "Helpful.");
    let app = builder.agent("admin", "---\nroles: [admin]\n---\nPowerful.").start().await;
    let alice = app.user("alice");

    assert_eq!(each(&alice.get("/v1/models").await.ok()["data"], "id"), ["default", "helper"]);
    error_of(&alice.respond(json!({"model": "admin", "input": "hi"})).await, 404);
    assert_eq!(alice.respond(json!({"model": "helper", "input": "hi"})).await.ok()["model"], "helper");
    assert_eq!(app.model.last().system, "Helpful.");
}
