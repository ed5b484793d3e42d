//! MCP servers that are old, sloppy, or behind a proxy.

use serde_json::{Value, json};

use crate::support::*;

const SAYS_OK: &str = r#"{"content":[{"type":"text","text":"ok"}]}"#;

async fn at(url: &str) -> App {
    App::builder()
        .env("MCP_SERVER_URL", url)
        .env("MCP_API_KEY", "mcp-secret")
        .env("BUILTIN_TOOLS", "none")
        .start()
        .await
}

async fn result_of(result: &str, carrier: Carrier) -> Result<String, String> {
    RawMcp::giving(result).mount(App::builder(), carrier).start().await.use_tool("tool", json!({})).await
}

#[tokio::test]
async fn a_server_that_takes_initialize_is_sent_no_method_that_it_may_not_know() {
    for carrier in [Carrier::Json, Carrier::HttpSse] {
        let mcp = RawMcp::giving(SAYS_OK);
        let app = mcp.mount(App::builder(), carrier).start().await;

        assert_eq!(app.use_tool("tool", json!({})).await.unwrap(), "ok");

        assert_eq!(mcp.methods()[..3], ["initialize", "notifications/initialized", "tools/list"], "{carrier:?}");
    }
}

#[tokio::test]
async fn a_redirect_within_the_origin_is_followed_with_the_body_and_the_key() {
    for status in [301, 302, 307, 308] {
        let mcp = RawMcp::giving(SAYS_OK);
        let api = Api::serving(move |request| match request.path.as_str() {
            "/mcp/" => mcp.answer(request, Carrier::Json),
            _ => Answer::default().status(status).header("location", "/mcp/"),
        });

        assert_eq!(at(&format!("{}/mcp", api.url)).await.use_tool("tool", json!({})).await.unwrap(), "ok");

        assert!(api.requests().iter().all(|request| request.header("authorization") == Some("Bearer mcp-secret")));
    }
}

#[tokio::test]
async fn nothing_is_sent_to_another_origin_and_a_loop_of_redirects_ends() {
    let elsewhere = Api::answering(200, json!({}));
    let redirecting = |to: String| Api::serving(move |_| Answer::default().status(307).header("location", &to)).url;
    for (url, problem) in [
        (redirecting(elsewhere.url.clone()), "redirects to another origin"),
        (RawMcp::giving(SAYS_OK).over_http_sse(&elsewhere.url), "asks for messages at another origin"),
        (redirecting("/".into()), "redirects more than 5 times"),
    ] {
        at(&url).await.logs(problem).await;
    }
    assert_eq!(elsewhere.requests().len(), 0);
}

#[tokio::test]
async fn a_bad_tool_is_repaired_or_costs_only_itself() {
    let deep = format!(r#"{{"name":"deep","inputSchema":{}1{}}}"#, r#"{"not":"#.repeat(200), "}".repeat(200));
    let tools = [
        r#"{"name":"good","description":"Cut \ud83c","inputSchema":{"type":"object","maxProperties":1e999}}"#,
        r#"{"name":"null_schema","inputSchema":null}"#,
        r#"{"name":"no_schema"}"#,
        r#"{"name":"quoted","inputSchema":"{\"required\":[\"city\"]}"}"#,
        r#"{"name":"odd","description":5,"inputSchema":{},"outputSchema":[],"annotations":{"readOnlyHint":"no"},"icons":1}"#,
        r#"{"name":"hopeless","inputSchema":7}"#,
        r#"{"name":5,"inputSchema":{}}"#,
        "null",
        &deep,
    ];
    for carrier in Carrier::ALL {
        let app = RawMcp::giving(SAYS_OK).listing(&tools.join(",")).mount(App::builder(), carrier).start().await;

        assert_eq!(app.tool_names().await, ["good", "no_schema", "null_schema", "odd", "quoted"], "{carrier:?}");
        assert_eq!(app.use_tool("null_schema", json!({"a": 1})).await.unwrap(), "ok");
        assert_contains(&app.use_tool("quoted", json!({})).await.unwrap_err(), "city");
        let log = app.into_log().await;
        assert_eq!(
            (log.matches("tool is left out").count(), log.matches("tool was repaired").count()),
            (4, 3),
            "{log}"
        );
        assert_contains(&log, "hopeless");
    }
}

#[tokio::test]
async fn a_result_with_half_an_emoji_or_an_odd_part_is_read() {
    let result =
        r#"{"content":[{"type":"text","text":"Open \ud83c"},{"type":"video","uri":"a.mp4"},"bare",{"text":7},null]}"#;
    for carrier in Carrier::ALL {
        assert_eq!(result_of(result, carrier).await.unwrap(), "Open \u{fffd}\n[video not shown: a.mp4]\nbare\n7");
    }
}

#[tokio::test]
async fn an_answer_that_cannot_be_read_is_an_unknown_outcome_and_no_time_out() {
    let deep = format!(r#"{{"structuredContent":{}{}}}"#, "[".repeat(200), "]".repeat(200));
    let huge = format!(r#"{{"content":"{}"}}"#, "x".repeat(17 << 20));
    for carrier in Carrier::ALL {
        for result in [&deep, &huge] {
            let error = result_of(result, carrier).await.unwrap_err();

            assert!(error.contains("answer was lost") && error.contains("unknown"), "{carrier:?}: {error}");
        }
    }
}

#[tokio::test]
async fn structured_content_follows_the_text_unless_it_repeats_it() {
    let cases: [(&[&str], Value, &str); 6] = [
        (&["2 rows"], json!({"rows": ["tea", "rice"]}), "2 rows\n{\"rows\":[\"tea\",\"rice\"]}"),
        (&["{\"b\": 2, \"a\": 1}"], json!({"a": 1, "b": 2}), "{\"b\": 2, \"a\": 1}"),
        (&["Found {\"a\":1}"], json!({"a": 1}), "Found {\"a\":1}"),
        (&["17.5"], json!({"result": 17.5}), "17.5"),
        (&["tea", "rice"], json!({"result": ["tea", "rice"]}), "tea\nrice"),
        (&["done"], Value::Null, "done"),
    ];
    let mcp = cases.iter().enumerate().fold(Mcp::builder(Era::Handshake), |mcp, (n, (texts, structured, _))| {
        let content: Vec<_> = texts.iter().map(|text| json!({"type": "text", "text": text})).collect();
        mcp.tool(&format!("t{n}"), Outcome::Result(json!({"content": content, "structuredContent": structured})))
    });
    let mcp = mcp.start();
    let app = App::builder().mcp(&mcp).start().await;

    for (n, (.., expected)) in cases.iter().enumerate() {
        assert_eq!(app.use_tool(&format!("t{n}"), json!({})).await.unwrap(), *expected);
    }
}

#[tokio::test]
async fn a_gateways_error_leaves_a_writes_outcome_unknown_even_as_json_rpc() {
    for (status, outcome) in [(502, "unknown"), (503, "unknown"), (504, "unknown"), (500, "ran"), (429, "ran")] {
        let mcp = RawMcp::giving(SAYS_OK);
        let api = Api::serving(move |request| {
            if !request.body.contains("tools/call") {
                return mcp.answer(request, Carrier::Json);
            }
            let error = json!({"code": -32603, "message": "Upstream trouble"});
            Answer::json(json!({"jsonrpc": "2.0", "id": request.json()["id"], "error": error})).status(status)
        });
        let app = at(&api.url).await;
        app.model.script([Reply::calls_each(&["tool"])]);

        let events = app.turn("s", "go").await;

        assert_eq!(events.named("afterToolCallEvent")[0]["outcome"], outcome, "{status}");
        assert_contains(&events.results()[0], "Upstream trouble");
    }
}
