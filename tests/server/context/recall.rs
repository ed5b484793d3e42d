//! What the request leaves out is within the model's reach, and nothing else is.

use serde_json::{Value, json};

use crate::support::*;

async fn recall(app: &App, input: Value) -> Value {
    app.model.script_for("Look it up", [Reply::calls("recall", input)]);
    serde_json::from_str(&app.turn("s", "Look it up").await.results()[0]).unwrap()
}

on_every_store!(
    async fn recall_finds_what_a_poor_summary_lost_on_this_path_alone(store: Store) {
        let app = App::over(store).small_context().start().await;
        app.model.respond(|request| is_summary_request(request).then(|| Reply::says("They talked.")));
        app.ask("other", "My locker code is 9999").await;
        app.ask("s", "My locker code is 1111").await;
        assert_eq!(app.model.last().tool_names(), ["calculate"]);
        let first = app.message_id("s", 0).await;
        app.chat(json!({"sessionId": "s", "message": "Мой LOCKER code is 4711", "fromMessage": first})).await.ok();
        app.talk("s", 0..6).await;
        app.summaries("written", 1).await;

        let found = recall(&app, json!({"query": "мой locker code?"})).await;

        assert_eq!(each(&found["passages"], "text"), ["echo: Мой LOCKER code is 4711", "Мой LOCKER code is 4711"]);
    }
);

#[tokio::test]
async fn a_result_that_was_cut_can_be_searched_and_read_in_parts() {
    let rows: String = (0..1500).map(|row| format!("row {row} é\n")).collect();
    let mcp = Mcp::builder(Era::Handshake).tool("read", Outcome::text(&rows)).start();
    let app = App::builder().small_context().env("RATE_LIMIT_MAX_TOOL_CALLS", 100).mcp(&mcp).start().await;
    app.ask("s", "hi").await;
    app.model.script([Reply::new().raw_call("call_of_the_long_read", "read", "{}")]);
    app.ask("s", "Read it").await;
    app.summaries("written", 1).await;

    let found = recall(&app, json!({"query": "row 1234"})).await;
    assert_contains(string(&found["passages"][0]["text"]), "row 1234 é");
    assert_contains(&app.model.last().transcript().concat(), "[call read]");
    assert_contains(&app.model.last().text, r#"call recall with {\"id\": \"call_of_the_long_read\""#);

    let (mut read, mut offset) = (String::new(), json!(0));
    while offset.is_number() {
        let mut part = recall(&app, json!({"id": "call_of_the_long_read", "offset": offset})).await;
        read += string(&part["text"]);
        offset = part["nextOffset"].take();
    }
    assert_eq!(read, rows);
}

#[tokio::test]
async fn recall_yields_its_name_and_is_never_the_only_tool() {
    let mcp = Mcp::builder(Era::Handshake).tool("recall", Outcome::text(r#""theirs""#)).start();
    for (url, tools) in [(mcp.url.as_str(), &["recall"][..]), ("", &[])] {
        let app = App::builder().small_context().env("BUILTIN_TOOLS", "none").env("MCP_SERVER_URL", url).start().await;
        app.talk("s", 0..6).await;
        app.summaries("written", 1).await;
        app.ask("s", "hi").await;
        assert_eq!(app.model.last().tool_names(), tools);
        if !tools.is_empty() {
            assert_eq!(recall(&app, json!({})).await, "theirs");
        }
    }
}
