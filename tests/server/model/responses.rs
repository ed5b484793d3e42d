//! OpenAI's Responses API, beyond what the tests of every provider cover.

use serde_json::{Value, json};

use crate::support::*;

fn stream(events: impl IntoIterator<Item = Value>) -> Reply {
    Reply::raw(events.into_iter().map(|event| format!("data: {event}\n\n")))
}

fn item(item: Value) -> Value {
    json!({"type": "response.output_item.done", "item": item})
}

#[tokio::test]
async fn the_default_model_is_asked_for_a_summary_of_its_reasoning_and_has_room_for_it() {
    let app = App::builder().provider(Provider::Responses).unset("OPENAI_MODEL").start().await;
    app.ask("s", "hi").await;
    let ModelRequest { path, model, body, .. } = app.model.last();
    assert_eq!((path.as_str(), model.as_str()), ("/v1/responses", "gpt-6-luna"));
    assert_eq!((&body["reasoning"], &body["max_output_tokens"]), (&json!({"summary": "auto"}), &json!(12_288)));
}

#[tokio::test]
async fn items_that_come_only_whole_are_read_and_go_back_in_order_with_their_phase() {
    let app = App::on(Provider::Responses).await;
    app.model.accept_signature("gpt-fake", "sealed");
    let reasoning = json!({"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}], "encrypted_content": "sealed"});
    let content = json!([{"type": "output_text", "text": "Let me see."}]);
    let said = json!({"type": "message", "role": "assistant", "content": content, "phase": "commentary"});
    let call =
        json!({"type": "function_call", "call_id": "c1", "name": "calculate", "arguments": r#"{"expression":"1"}"#});
    let output = [reasoning, said, call];
    app.model.script([stream(output.clone().map(item).into_iter().chain([json!({"type": "response.completed"})]))]);

    let events = app.turn("s", "go").await;

    assert_eq!((events.reasoning(), events.text()), ("Hm.".into(), "Let me see.ok".into()));
    let body = app.model.last().body;
    assert_eq!(
        (&items(&body["input"])[1..4], &body["include"]),
        (&output[..], &json!(["reasoning.encrypted_content"]))
    );
}

#[tokio::test]
async fn an_error_event_is_read_in_each_of_its_shapes() {
    let app = App::on(Provider::Responses).await;
    let error = json!({"code": "context_length_exceeded", "message": "It is too much."});
    for (session, event) in [
        ("flat", json!({"type": "error", "code": error["code"], "message": error["message"]})),
        ("nested", json!({"type": "error", "error": error})),
        ("failed", json!({"type": "response.failed", "response": {"error": error}})),
    ] {
        app.model.script([stream([event])]);
        let events = app.turn(session, "hi").await;
        assert_eq!(events.error()["code"], "context_overflow", "{session}");
        assert_contains(string(&events.error()["message"]), "It is too much.");
    }
}
