//! MCP servers that start late, restart, change their tools or take their time.

use serde_json::json;

use crate::support::*;

fn mounting(mcp: &Mcp) -> Builder {
    App::builder().mcp(mcp).env("BUILTIN_TOOLS", "none")
}

async fn works_again(app: &App, tool: &str) {
    until("the tool to work", async || app.use_tool(tool, json!({})).await.is_ok()).await;
}

#[tokio::test]
async fn a_server_that_starts_late_or_goes_away_is_used_once_it_is_there() {
    let on = async |era| {
        let mcp = Mcp::builder(era).tool("late", Outcome::text("here")).start();
        mcp.network.cut().await;
        let app = mounting(&mcp).start().await;
        assert_eq!(app.tool_names().await, [""; 0]);

        mcp.network.mend();
        works_again(&app, "late").await;
        mcp.network.cut().await;
        app.use_tool("late", json!({})).await.unwrap_err();
        mcp.forget_sessions(404);
        mcp.network.mend();

        works_again(&app, "late").await;
        assert_eq!(mcp.calls().len(), 2, "{era:?}");
    };
    tokio::join!(on(Era::Handshake), on(Era::Stateless));
}

#[tokio::test]
async fn a_server_that_has_lost_our_session_is_greeted_again() {
    for status in [404, 400] {
        let mcp = Mcp::builder(Era::Handshake).tool("pay", Outcome::text("paid")).start();
        let app = mounting(&mcp).start().await;
        app.use_tool("pay", json!({})).await.unwrap();

        mcp.forget_sessions(status);

        works_again(&app, "pay").await;
        assert_eq!(mcp.calls().len(), 2, "{status}");
    }
}

#[tokio::test]
async fn a_call_whose_connection_breaks_has_an_unknown_outcome_and_is_not_sent_again() {
    for era in Era::ALL {
        let mcp = Mcp::builder(era).tool("pay", Outcome::Silence).tool("look", Outcome::text("seen")).start();
        let app = mounting(&mcp).start().await;
        app.model.script([Reply::calls_each(&["pay"])]);
        let stream = app.begin("s", "go").await;
        mcp.called(1).await;

        mcp.network.cut().await;
        mcp.network.mend();

        assert_contains(&stream.rest().await.results()[0], "unknown");
        works_again(&app, "look").await;
        assert_eq!(mcp.called_names(), ["look", "pay"], "{era:?}");
    }
}

#[tokio::test]
async fn a_change_to_the_list_is_picked_up() {
    for era in Era::ALL {
        let mcp = Mcp::builder(era).tool("old", Outcome::text("old")).start();
        let app = mounting(&mcp).start().await;
        app.model.script([Reply::calls_each(&["old"])]);
        app.ask("s", "go").await;
        mcp.listened_to().await;

        mcp.replace_tools("new", Outcome::text("new"));

        until("the new list", async || app.tool_names().await == ["new"]).await;
        app.model.script([Reply::calls_each(&["old", "new"])]);
        assert_eq!(app.turn("s", "again").await.statuses(), ["error", "success"], "{era:?}");
    }
}

#[tokio::test]
async fn the_list_is_read_again_after_a_restart() {
    let mcp = Mcp::builder(Era::Handshake).tool("old", Outcome::text("old")).start();
    let app = mounting(&mcp).start().await;
    assert_eq!(app.tool_names().await, ["old"]);

    mcp.network.cut().await;
    mcp.forget_sessions(404);
    mcp.replace_tools("new", Outcome::text("new"));
    mcp.network.mend();

    app.use_tool("old", json!({})).await.unwrap_err();
    works_again(&app, "new").await;
}

#[tokio::test]
async fn progress_is_streamed_while_the_call_runs() {
    for era in Era::ALL {
        let gate = Gate::default();
        let mcp = Mcp::builder(era).tool("slow", Outcome::Progress(gate.clone())).start();
        let app = mounting(&mcp).start().await;
        app.model.script([Reply::new().raw_call("a", "slow", "{}")]);
        let mut stream = app.begin("s", "go").await;

        stream.until_event("toolStreamUpdateEvent").await;
        gate.open();

        let events = stream.rest().await;
        let event = json!({"type": "toolStreamEvent", "data": {"progress": 1.0, "total": 2.0, "message": "Half way"}});
        let expected = json!({"type": "toolStreamUpdateEvent", "toolUseId": "a", "event": event});
        assert_eq!(
            (events.named("toolStreamUpdateEvent"), events.results()),
            (vec![&expected], vec!["released".into()])
        );
    }
}

#[tokio::test]
async fn a_cancel_and_a_time_out_are_passed_on_to_the_server() {
    for era in Era::ALL {
        for (cancel, deadline) in [(true, 60_000), (false, 600)] {
            let mcp = Mcp::builder(era).tool("slow", Outcome::Silence).start();
            let app = mounting(&mcp).env("TOOL_TIMEOUT_MS", deadline).start().await;
            app.model.script([Reply::calls_each(&["slow"])]);
            let stream = app.begin("s", "go").await;
            mcp.called(1).await;

            if cancel {
                app.cancel("s").await;
            }

            mcp.cancelled().await;
            assert_eq!(stream.rest().await.statuses(), ["error"]);
        }
    }
}

#[tokio::test]
async fn every_kind_of_content_becomes_text_and_binary_data_is_only_named() {
    let data = "QklOQVJZ";
    let content = json!([
        {"type": "text", "text": "Some text."},
        {"type": "image", "data": data, "mimeType": "image/png"},
        {"type": "audio", "data": data, "mimeType": "audio/wav"},
        {"type": "resource", "resource": {"uri": "notes://1", "text": "A note."}},
        {"type": "resource", "resource": {"uri": "files://report.pdf", "blob": data}},
        {"type": "resource_link", "uri": "notes://2", "name": "Second"},
    ]);
    let result = json!({"content": content, "_meta": {"a": "for clients"}});
    let mcp = Mcp::builder(Era::Handshake).tool("all", Outcome::Result(result)).start();

    let text = mounting(&mcp).start().await.use_tool("all", json!({})).await.unwrap();

    for part in ["Some text.", "image/png", "audio/wav", "A note.", "report.pdf", "notes://2"] {
        assert_contains(&text, part);
    }
    for part in [data, "for clients"] {
        assert_lacks(&text, part);
    }
}

#[tokio::test]
async fn schemas_that_loop_point_elsewhere_or_make_no_sense_spoil_no_request() {
    let elsewhere = Api::answering(200, json!({"type": "string"}));
    let with = |field| json!({"type": "object", "properties": {"a": field}});
    let schemas = [
        ("loops", with(json!({"$ref": "#"}))),
        ("remote", with(json!({"$ref": elsewhere.url}))),
        ("nonsense", with(json!({"type": "string", "pattern": "(("}))),
        ("untyped", json!({})),
    ];
    let listed = |(name, schema)| (json!({"name": name, "inputSchema": schema}), Outcome::text("ran"));
    let tools = schemas.map(listed).into_iter();
    let mcp = tools.fold(Mcp::builder(Era::Handshake), |mcp, (listing, outcome)| mcp.listed(listing, outcome)).start();
    let app = mounting(&mcp).start().await;

    for name in ["loops", "untyped"] {
        assert_eq!(app.use_tool(name, json!({"a": {"a": {}}})).await.unwrap(), "ran");
    }

    assert_eq!(elsewhere.requests().len(), 0);
}
