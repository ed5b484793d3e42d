//! Which agent answers a turn, and what exists for it.

use serde_json::{Value, json};

use crate::support::*;

const BILLING: &str = "---
title: Billing
description: Invoices
examples: [What do I owe?]
tools: [calc*]
roles: customer, staff
temperature: 0.25
---
Help {context.attributes.name}{context.attributes.none} on {today}. Say {\"ok\": {true}}.
";

fn as_customer(name: &str, mut body: Value) -> Value {
    (body["sessionId"], body["execution_context"]) =
        (json!("s"), json!({"roles": ["customer"], "attributes": {"name": name}}));
    body
}

on_every_store!(
    async fn a_session_keeps_its_agent_until_another_is_named(store: Store) {
        let app = App::over(store).agent("billing", BILLING).start().await;
        let first = as_customer("{today}", json!({"agent": "billing", "message": "hi"}));
        assert_eq!(app.post("/chat/stream", first).events().await[0].data["agent"], "billing");
        app.model.script([Reply::calls("get_current_time", json!({}))]);

        assert_eq!(app.ask("s", "What time is it?").await["toolCallsUsed"], json!([]));

        let request = app.model.last();
        assert!(
            request.system.starts_with("Help {today} on 2") && request.system.ends_with(r#". Say {"ok": {true}}."#)
        );
        assert_eq!((request.tool_names(), &request.body["temperature"]), (vec!["calculate"], &json!(0.25)));
        assert_eq!(app.session("s").await["agent"], "billing");
        app.direct("get_current_time", json!({}), json!({"sessionId": "s"})).await.refused(404);

        app.chat(json!({"sessionId": "s", "agent": "default", "message": "hi"})).await.ok();
        assert!(app.model.last().tools.len() > 1);
        assert_eq!(each(&app.get("/usage").await.ok()["usage"], "agent"), ["billing", "default"]);
    }
);

#[tokio::test]
async fn an_agent_does_not_exist_for_a_caller_without_its_role() {
    let app = App::builder().secured().agent("billing", BILLING).start().await;
    let user = |roles: &[&str]| app.caller(&user_token(json!({"sub": "alice", "roles": roles})));
    let billing =
        json!({"name": "billing", "title": "Billing", "description": "Invoices", "examples": ["What do I owe?"]});
    assert_eq!(user(&["staff"]).get("/agents").await.ok()["agents"], json!([{"name": "default"}, billing]));
    assert_eq!(each(&user(&[]).get("/agents?roles=staff").await.ok()["agents"], "name"), ["default"]);
    user(&["staff"]).chat(json!({"sessionId": "s", "agent": "billing", "message": "hi"})).await.ok();

    for body in [json!({"sessionId": "s", "message": "hi"}), json!({"agent": "nobody", "message": "hi"})] {
        assert_eq!(user(&[]).chat(body).await.refused(404)["code"], "agent_not_found");
    }
    assert_eq!(app.model.requests().len(), 1);
}

#[tokio::test]
async fn without_a_folder_the_field_is_ignored_and_the_prompt_is_literal() {
    let app = App::builder().env("SYSTEM_PROMPT", "It is {today}.").start().await;
    let events = app.post("/chat/stream", json!({"agent": {"id": 7}, "message": "hi"})).events().await;
    assert_eq!((events[0].data.get("agent"), app.model.last().system.as_str()), (None, "It is {today}."));
}

#[tokio::test]
async fn an_answer_that_goes_on_keeps_its_agent_whatever_the_request_names() {
    let builder =
        App::builder().agent("a", "First.").agent("b", "Second.").env("MODERATION_BLOCKED_TERMS", "swordfish");
    let app = builder.env("APPROVAL_REQUIRED_TOOLS", "calculate").start().await;
    app.model.script([Reply::calculates(&["1"]), Reply::refuses(403, "No.")]);
    let paused = app.chat(json!({"sessionId": "s", "agent": "a", "message": "go"})).await.ok();
    app.chat(json!({"sessionId": "s", "agent": "b", "message": "swordfish"})).await.ok();
    let mut approval = answers(&paused, true);
    approval["agent"] = "b".into();

    app.chat(approval).await.refused(502);
    app.chat(json!({"sessionId": "s", "agent": "b", "retry": true})).await.ok();

    assert_eq!(app.model.requests().iter().map(|request| &*request.system).collect::<Vec<_>>(), ["First."; 3]);
}

#[tokio::test]
async fn front_ends_choose_an_agent_too() {
    let app = App::builder().agent("a", "First.").agent("b", "Second.").start().await;
    let asked = json!([{"id": "u", "role": "user", "content": "hi", "parts": [{"type": "text", "text": "hi"}]}]);
    app.post("/ai-sdk/chat", json!({"id": "one", "agent": "a", "messages": asked})).await.chunks();
    assert_eq!(app.model.last().system, "First.");
    app.post("/ag-ui", json!({"threadId": "two", "runId": "r", "messages": asked, "forwardedProps": {"agent": "b"}}))
        .await
        .chunks();
    assert_eq!(app.model.last().system, "Second.");
}

#[tokio::test]
async fn a_recovered_turn_has_its_agents_current_definition_or_fails_if_that_is_gone() {
    let app = App::over(Store::Sqlite).agent("a", "First.").agent("b", "Second.").start().await;
    for name in ["a", "b"] {
        app.chat(json!({"sessionId": name, "agent": name, "message": "hi"})).await.ok();
        app.hold(name).await;
    }
    let builder = app.kill().await.agent("a", "Changed.");
    std::fs::remove_file(builder.path("agents/b.md")).unwrap();

    let app = builder.start().await;

    until("both to end", async || each(&app.get("/sessions").await.ok()["sessions"], "status") == ["idle"; 2]).await;
    assert_eq!((app.model.requests().len(), app.model.last().system.as_str()), (5, "Changed."));
    assert_eq!(app.session("b").await["turns"][1]["error"]["code"], "agent_not_found");
}
