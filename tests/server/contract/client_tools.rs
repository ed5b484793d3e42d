//! Tools that the caller runs, and what the user is looking at.

use serde_json::{Value, json};

use crate::support::*;

fn ask_with_tools(app: &App) -> Call {
    let schema = json!({"type": "object", "properties": {"part": {"type": "string"}}, "required": ["part"]});
    let tools = json!([
        {"name": "select", "description": "The selection", "inputSchema": schema},
        {"name": "calculate", "description": "Taken"}, {"name": "not legal"}, "no tool",
    ]);
    app.chat(json!({"sessionId": "s", "message": "go", "clientTools": tools}))
}

fn selects() -> Reply {
    Reply::calls("select", json!({"part": "all"}))
}

fn respond(app: &App, paused: &Value, mut response: Value) -> Call {
    response["interruptId"] = paused["interrupts"][0]["id"].clone();
    app.chat(json!({"sessionId": "s", "responses": [response]}))
}

on_every_store!(
    async fn a_clients_tool_pauses_after_the_others_and_holds_until_the_answer_ends(store: Store) {
        let app = App::over(store).env("BUILTIN_TOOLS", "calculate").start().await;
        app.model
            .script([selects().call("select", json!({})).call("calculate", json!({"expression": "1"})), selects()]);
        let paused = ask_with_tools(&app).await.ok();
        assert_eq!(
            (each(&paused["interrupts"], "name"), &paused["toolCallsUsed"]),
            (vec!["clientTool"], &json!(["calculate"]))
        );

        respond(&app, &paused, json!({"approve": true})).await.refused(400);
        let again = respond(&app, &paused, json!({"output": {"text": "INV-7"}})).await.ok();
        let results = app.model.last().results();
        respond(&app, &again, json!({"error": "Nothing is selected."})).await.ok();

        assert_eq!([&results[0], &results[2]], [r#"{"text":"INV-7"}"#, r#"{"result":1}"#]);
        assert_contains(&results[1], "part");
        assert_eq!(app.model.last().results(), ["Nothing is selected."]);
        assert_eq!(app.model.last().tool_names(), ["calculate", "select"]);
        app.ask("s", "next").await;
        assert_eq!(app.model.last().tool_names(), ["calculate"]);
    }
);

#[tokio::test]
async fn a_clients_tool_that_needs_approval_is_approved_first() {
    let app = App::builder().env("APPROVAL_REQUIRED_TOOLS", "select").start().await;
    app.model.script([selects()]);
    let paused = ask_with_tools(&app).await.ok();

    respond(&app, &paused, json!({"output": "too soon"})).await.refused(400);
    let approved = respond(&app, &paused, json!({"approve": true})).await.ok();

    assert_eq!([&paused["interrupts"][0]["name"], &approved["interrupts"][0]["name"]], ["approval", "clientTool"]);
}

#[tokio::test]
async fn input_policies_see_page_context_and_a_clients_tools_and_outputs() {
    let app = App::builder().env("MODERATION_BLOCKED_TERMS", "project falcon").start().await;
    let term = "project\nfalcon";
    for more in [json!({"pageContext": {"a": [term]}}), json!({"clientTools": [{"name": "a", "description": term}]})] {
        let mut body = more;
        (body["sessionId"], body["message"]) = (json!("s"), json!("go"));
        assert_eq!(app.chat(body).await.ok()["stopReason"], "guardrailIntervened");
    }
    app.model.script([selects()]);
    let paused = ask_with_tools(&app).await.ok();

    respond(&app, &paused, json!({"output": {"text": term}})).await.ok();

    assert_contains(&app.model.last().results()[0], "withheld");
    let mut log = app.get("/sessions/s/events").stream().await;
    assert_lacks(&log.until(|seen| seen.named("done").len() == 4).await.dump(), "falcon");
    assert_lacks(&app.session("s").await.to_string(), "falcon");
}

#[tokio::test]
async fn the_tools_file_declares_tools_that_only_a_client_can_run() {
    let app = App::builder().tools(json!({"clientTools": {"select": {"description": "The selection"}}})).start().await;
    app.model.script([selects()]);

    assert_eq!(app.ask("s", "go").await["interrupts"][0]["name"], "clientTool");
    app.direct("select", json!({}), json!({})).await.refused(404);
}

#[tokio::test]
async fn page_context_goes_before_the_text_unless_it_is_empty_or_too_large() {
    let app = App::start().await;
    let ask = |seen| app.chat(json!({"sessionId": "s", "message": "What is this?", "pageContext": seen}));

    ask(json!({"invoice": "INV-7"})).await.ok();
    ask(json!({})).await.ok();
    ask(json!("x".repeat(33_000))).await.refused(400);

    let transcript = app.model.last().transcript();
    assert!(transcript[0].ends_with(r#"{"invoice":"INV-7"}) What is this?"#), "{transcript:?}");
    assert_eq!(transcript[2], "user: What is this?");
    assert_eq!(app.session("s").await["messages"][0]["metadata"]["pageContext"], json!({"invoice": "INV-7"}));
}

#[tokio::test]
async fn a_retry_is_not_offered_the_tools_of_another_branch() {
    let app = App::builder().env("BUILTIN_TOOLS", "calculate").start().await;
    let (stream, _gate) = app.hold("s").await;
    app.post("/sessions/s/cancel", json!({})).await.ok();
    stream.rest().await;
    let first = app.message_id("s", 0).await;
    let edit = json!({"sessionId": "s", "message": "go", "fromMessage": first, "clientTools": [{"name": "select"}]});
    app.chat(edit).await.ok();
    app.activate("s", &first).await.ok();

    app.chat(json!({"sessionId": "s", "retry": true})).await.ok();

    assert_eq!(app.model.last().tool_names(), ["calculate"]);
}
