//! What JSON can say and a Rust value cannot hold: long numbers, and half an emoji.

use axum::http::Method;
use serde_json::{Value, json};

use crate::support::*;

/// The two ids are the same as floats.
const LONG: &str = r#"{"ids":[9400123456789012345678,9400123456789012345679],"rate":0.123456789012345678901,"n":1}"#;

/// `look` is a GET that is drawn, and `send` a POST.
fn with_service(answer: &'static str) -> (Builder, Api) {
    let api = Api::serving(move |_| Answer::of("application/json", answer));
    let tools = json!({
        "look": {"url": format!("{}/{{input.id}}", api.url), "component": "table"},
        "send": {"url": api.url, "method": "POST"},
    });
    (App::builder().tools(json!({"httpTools": tools})), api)
}

fn post(app: &App, path: &str, body: &str) -> Call {
    app.call(Method::POST, path).header("accept", "application/json, text/event-stream").body("application/json", body)
}

fn transforming(stage: &'static str, content: impl Fn(&Value) -> String + Send + 'static) -> Api {
    Api::serving(move |request| match request.json() {
        asked if asked["stage"] == stage => Answer::of(
            "application/json",
            format!(r#"{{"action":"transform","content":{}}}"#, content(&asked["content"])),
        ),
        _ => Answer::json(json!({"action": "proceed"})),
    })
}

#[tokio::test]
async fn an_http_tools_long_numbers_reach_the_model_the_events_and_the_history() {
    let policy = Api::answering(200, json!({"action": "proceed"}));
    let app = with_service(LONG).0.store(Store::Sqlite).env("POLICY_WEBHOOK_URL", &policy.url).start().await;
    app.model.script([Reply::calls("look", json!({"id": 1}))]);

    let events = app.turn("s", "go").await;

    assert_eq!((events.results(), app.model.last().results()), (vec![LONG.to_owned()], vec![LONG.to_owned()]));
    assert_eq!(policy.last().json()["content"]["result"]["ids"][1], "9400123456789012345679");
    let app = app.restart().await;
    assert_eq!(app.session("s").await["components"][0]["props"]["data"]["rate"], "0.123456789012345678901");
    app.ask("s", "again").await;
    assert!(app.model.last().blocks().any(|block| matches!(block, Block::Result { text, .. } if text == LONG)));
}

#[tokio::test]
async fn long_numbers_go_to_an_mcp_tool_and_come_back_on_every_transport() {
    for carrier in Carrier::ALL {
        let mcp = RawMcp::giving(&format!(r#"{{"content":[],"structuredContent":{LONG}}}"#));
        let app = mcp.mount(App::builder(), carrier).start().await;
        app.model.script([Reply::new().raw_call("a", "tool", LONG)]);

        app.ask("s", "go").await;

        assert_contains(&mcp.calls(&app.builder), LONG);
        assert_eq!(app.model.last().results(), [LONG], "{carrier:?}");
    }
}

#[tokio::test]
async fn a_models_long_numbers_reach_an_http_tool_past_an_output_policy_an_approval_and_a_restart() {
    let (builder, api) = with_service("{}");
    let app = builder
        .store(Store::Sqlite)
        .env("MODERATION_BLOCKED_TERMS", "banana")
        .env("APPROVAL_REQUIRED_TOOLS", "send")
        .start()
        .await;
    let id = r#"{"id":9400123456789012345678,"near":1.00000000000000000001}"#;
    app.model.script([Reply::new().raw_call("a", "look", id), Reply::new().raw_call("b", "send", LONG)]);
    let paused = app.ask("s", "go").await;
    assert_eq!(api.last().target, "/9400123456789012345678?near=1.00000000000000000001");
    assert_eq!(paused["interrupts"][0]["toolUse"]["longNumbers"]["ids"][1], "9400123456789012345679");

    app.restart().await.chat(answers(&paused, true)).await.ok();

    assert_eq!(api.last().body, LONG);
}

#[tokio::test]
async fn a_direct_calls_long_numbers_and_half_emoji_reach_the_tool() {
    let (builder, api) = with_service("{}");
    let app = builder.start().await;
    for (arguments, expected) in [(LONG, LONG), (r#"{"note":"Hi \ud83c"}"#, "{\"note\":\"Hi \u{fffd}\"}")] {
        let call = format!(r#"{{"name":"send","arguments":{arguments}}}"#);
        for (path, body) in [
            ("/mcp/tools/call", format!(r#"{{"tool_call":{call}}}"#)),
            ("/mcp", format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{call}}}"#)),
        ] {
            let before = api.requests().len();

            post(&app, path, &body).await.ok();

            assert_eq!(api.requests()[before].body, expected, "{path}");
        }
    }
}

#[tokio::test]
async fn a_policys_change_keeps_long_numbers_or_stops_the_call() {
    type Change = fn(&Value) -> String;
    let changes: [(Change, Option<String>); 3] = [
        (|call| call["input"].to_string().replace(r#""n":1"#, r#""n":2"#), Some(LONG.replace(r#""n":1"#, r#""n":2"#))),
        (|call| json!({"id": call["input"]["ids"][1]}).to_string(), None),
        (|_| r#"{"id":7700123456789012345678}"#.into(), None),
    ];
    for (change, expected) in changes {
        let ((builder, api), policy) = (with_service("{}"), transforming("toolCall", change));
        let app = builder.env("POLICY_WEBHOOK_URL", &policy.url).start().await;
        app.model.script([Reply::new().raw_call("a", "send", LONG)]);

        let events = app.turn("s", "go").await;

        assert_eq!(events.statuses(), [if expected.is_some() { "success" } else { "error" }]);
        assert_eq!(api.requests().pop().map(|request| request.body), expected);
    }
}

#[tokio::test]
async fn an_approvers_edit_keeps_a_long_number_that_it_rounded_and_sends_one_that_it_wrote() {
    let (builder, api) = with_service("{}");
    let app = builder.env("APPROVAL_REQUIRED_TOOLS", "send").start().await;
    let (asked, as_javascript_writes_it, other) =
        ("89441000301234567891", "89441000301234570000", "89441000301234567892");
    for (edited, sent) in [(as_javascript_writes_it, asked), (other, other)] {
        app.model.script([Reply::new().raw_call("a", "send", &format!(r#"{{"sim":{asked},"n":1}}"#))]);
        let id = &app.ask("s", "go").await["interrupts"][0]["id"];
        let response = format!(r#"{{"interruptId":{id},"approve":true,"input":{{"sim":{edited},"n":2}}}}"#);

        post(&app, "/chat", &format!(r#"{{"sessionId":"s","responses":[{response}]}}"#)).await.ok();

        assert_eq!(api.last().body, format!(r#"{{"sim":{sent},"n":2}}"#));
    }
}

#[tokio::test]
async fn a_clients_result_keeps_its_long_numbers() {
    let app = App::builder().tools(json!({"clientTools": {"read": {}}})).start().await;
    app.model.script([Reply::calls_each(&["read"])]);
    let id = &app.ask("s", "go").await["interrupts"][0]["id"];

    post(&app, "/chat", &format!(r#"{{"sessionId":"s","responses":[{{"interruptId":{id},"output":{LONG}}}]}}"#))
        .await
        .ok();

    assert_eq!(app.model.last().results(), [LONG]);
}

#[tokio::test]
async fn half_an_emoji_in_a_message_is_text_on_every_route() {
    let app = App::start().await;
    for (path, body) in [
        ("/chat", r#"{"message":"TEXT"}"#),
        ("/chat/stream", r#"{"message":"TEXT"}"#),
        ("/ai-sdk/chat", r#"{"id":"a","messages":[{"id":"m","role":"user","parts":[{"type":"text","text":"TEXT"}]}]}"#),
        ("/ag-ui", r#"{"threadId":"b","runId":"r","messages":[{"id":"m","role":"user","content":"TEXT"}]}"#),
    ] {
        let response = post(&app, path, &body.replace("TEXT", &format!(r"{path} \ud83c"))).await;

        assert_eq!((response.status, app.model.last().question()), (200, &*format!("{path} \u{fffd}")));
    }
}

#[tokio::test]
async fn half_an_emoji_from_an_http_tool_or_a_webhook_is_text() {
    let policy = transforming("input", |_| r#""Masked \udf89""#.into());
    let app = with_service(r#"{"note":"Open \ud83c"}"#).0.env("POLICY_WEBHOOK_URL", &policy.url).start().await;

    assert_eq!(app.use_tool("look", json!({"id": 1})).await.unwrap(), "{\"note\":\"Open \u{fffd}\"}");

    assert_eq!(app.model.last().question(), "Masked \u{fffd}");
}
