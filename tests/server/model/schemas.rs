//! No one tool fails every turn: its schema is repaired, or it is left out.

use serde_json::{Value, json};

use crate::support::*;

fn listing(name: &str, properties: Value) -> Value {
    json!({"name": name, "inputSchema": {"type": "object", "properties": properties}})
}

async fn mounting(provider: Provider, listings: impl IntoIterator<Item = Value>) -> (App, Mcp) {
    let (empty, found) = (Mcp::builder(Era::Handshake), Outcome::text("found"));
    let mcp = listings.into_iter().fold(empty, |server, listing| server.listed(listing, found.clone())).start();
    (App::builder().provider(provider).mcp(&mcp).env("BUILTIN_TOOLS", "none").start().await, mcp)
}

#[tokio::test]
async fn schemas_of_older_drafts_and_with_mistakes_are_repaired() {
    let (number, text) = (json!({"type": "number"}), json!({"type": "string"}));
    let cases = [
        (json!({"type": "array"}), json!({"type": "array", "items": {}})),
        (json!({"type": "array", "items": [number, number]}), json!({"type": "array", "items": number})),
        (
            json!({"type": "array", "items": [number, text], "additionalItems": false}),
            json!({"type": "array", "items": {}, "prefixItems": [number, text]}),
        ),
        (
            json!({"type": "int", "minimum": 0, "exclusiveMinimum": true}),
            json!({"type": "integer", "exclusiveMinimum": 0}),
        ),
        (json!({"type": "any", "description": null, "enum": []}), json!({})),
        (json!({"type": "object", "properties": [], "required": "a"}), json!({"type": "object"})),
        (
            json!({"properties": {"a": {"required": true}, "b": true}, "required": ["c"]}),
            json!({"properties": {"a": {}, "b": {}}, "required": ["a"]}),
        ),
    ];
    let tools = cases.iter().enumerate().map(|(i, (given, _))| listing(&format!("t{i}"), json!({"field": given})));
    let (app, _mcp) = mounting(Provider::Anthropic, tools).await;

    app.ask("s", "hi").await;

    let offered: Vec<_> =
        app.model.last().tools.iter().map(|tool| tool.schema["properties"]["field"].clone()).collect();
    assert_eq!(offered, cases.map(|(_, repaired)| repaired));
}

#[tokio::test]
async fn a_renamed_field_has_its_own_name_for_everyone_but_the_model() {
    let rows = json!({"type": "array", "items": {"type": "object", "properties": {"ids[]": {}}}});
    let (own, legal) = (
        json!({"$top": 5, "rows": [{"ids[]": 1}], "free": {"top": 2}}),
        json!({"top": 5, "rows": [{"ids": 1}], "free": {"top": 2}}),
    );
    for provider in Provider::ALL {
        let (app, mcp) = mounting(provider, [listing("find", json!({"$top": {}, "rows": rows, "free": {}}))]).await;
        app.model.script([Reply::calls("find", legal.clone()).call("find", json!({"top": 1}))]);

        let events = app.turn("s", "go").await;

        assert!(mcp.calls().iter().any(|call| call["arguments"] == own), "{:?}", mcp.calls());
        let deltas =
            events.named("modelStreamUpdateEvent").into_iter().map(|data| string(&data["event"]["delta"]["input"]));
        assert_eq!(deltas.collect::<String>(), format!(r#"{own}{{"$top":1}}"#));
        assert!(app.model.last().blocks().any(|block| matches!(block, Block::Call { input, .. } if *input == legal)));
    }
}

#[tokio::test]
async fn a_schema_that_the_service_refuses_is_made_plain() {
    let odd =
        json!({"when": {"anyOf": [{"type": "string", "format": "odd"}, {"type": "null"}], "description": "A day"}});
    let (app, _mcp) = mounting(Provider::OpenAi, [listing("a", json!({"n": {"minimum": 1}})), listing("b", odd)]).await;
    let refusal = || Reply::refuses(400, "Request contains an invalid argument.");
    app.model.respond(move |request| request.body.to_string().contains("odd").then(refusal));

    app.ask("s", "hi").await;

    let fields: Vec<_> = app.model.last().tools.iter().map(|tool| tool.schema["properties"].clone()).collect();
    assert_eq!(fields, [json!({"n": {"minimum": 1}}), json!({"when": {"type": "string", "description": "A day"}})]);
}

#[tokio::test]
async fn a_tool_that_is_refused_in_any_form_is_left_out_with_a_warning() {
    for refusal in ["Invalid schema for function 'cursed'.", "No."] {
        let tools = ["a", "b", "cursed", "d"].map(|name| listing(name, json!({"n": {"minimum": 1}})));
        let (app, _mcp) = mounting(Provider::Bedrock, tools).await;
        app.model
            .respond(move |request| request.tool_names().contains(&"cursed").then(|| Reply::refuses(400, refusal)));

        assert_eq!(app.ask("s", "hi").await["reply"], "echo: hi");

        assert_eq!(app.model.last().tool_names(), ["a", "b", "d"]);
        app.logs("The tool cursed is left out").await;
        assert!(app.turn("other", "hi").await.failed_attempts().is_empty());
    }
}

#[tokio::test]
async fn tools_past_the_services_count_are_left_out_with_a_warning() {
    let (app, _mcp) = mounting(Provider::OpenAi, (0..9).map(|i| listing(&format!("t{i}"), json!({})))).await;
    app.model.respond(|request| (request.tools.len() > 6).then(|| Reply::refuses(400, "'tools': array too long.")));

    assert_eq!(app.ask("s", "hi").await["reply"], "echo: hi");

    assert_eq!(app.model.last().tools.len(), 6);
    app.logs("The tool t8 is left out, since the model takes at most 6 tools").await;
}

#[tokio::test]
async fn one_callers_long_tools_cost_no_other_caller_a_tool() {
    let app = App::on(Provider::OpenAi).await;
    app.model.respond(|request| (request.text.len() > 9000).then(|| Reply::refuses(400, "The tools are too heavy.")));
    let tools = |length| ["a", "b"].map(|name| json!({"name": name, "description": "x".repeat(length)}));

    app.chat(json!({"message": "hi", "clientTools": tools(5000)})).await.ok();
    app.chat(json!({"message": "hi", "clientTools": tools(5)})).await.ok();

    assert_eq!(app.model.last().tool_names()[..2], ["a", "b"]);
}
