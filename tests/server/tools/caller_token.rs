//! `{caller.token}`: tools that call as the user.

use serde_json::{Value, json};

use crate::support::*;

/// Not a JWT, and with characters that JSON, URLs and HTML may escape.
const OPAQUE: &str = "s3cr3t/Token+of=the/user==";

/// `read` and `write` call the service as the user.
fn builder(api: &Api) -> Builder {
    let headers = json!({"Authorization": "Bearer {caller.token}"});
    let tool = |method| json!({"method": method, "url": api.url, "headers": headers});
    App::builder().secured().tools(json!({"httpTools": {"read": tool("GET"), "write": tool("POST")}}))
}

fn tokens_sent(api: &Api) -> Vec<String> {
    api.requests().iter().map(|request| request.header("authorization").unwrap().replacen("Bearer ", "", 1)).collect()
}

fn alice(serial: usize) -> String {
    user_token(json!({"sub": "alice", "jti": serial.to_string()}))
}

fn outcomes(events: &[Event]) -> Vec<&str> {
    events.named("afterToolCallEvent").into_iter().map(|event| string(&event["outcome"])).collect()
}

/// The text of a back end's direct call for a user with this token.
async fn result_for(app: &App, token: &str) -> String {
    let call = app.caller(BACKEND_KEY).direct("read", json!({}), json!({})).header("x-user-token", token);
    string(&call.await.ok()["content"][0]["text"]).into()
}

#[tokio::test]
async fn every_route_sends_a_users_own_token_or_the_one_that_a_back_end_passes_on() {
    let api = Api::answering(200, json!({}));
    let app = builder(&api).start().await;
    let turns = |id: &str| {
        let parts = json!([{"type": "text", "text": "go"}]);
        let message = json!({"id": "m", "role": "user", "content": "go"});
        [
            ("/chat", json!({"message": "go"})),
            ("/chat/stream", json!({"message": "go"})),
            (
                "/ai-sdk/chat",
                json!({"id": format!("a{id}"), "messages": [{"id": "m", "role": "user", "parts": parts}]}),
            ),
            ("/ag-ui", json!({"threadId": format!("b{id}"), "runId": id, "messages": [message]})),
        ]
    };
    let token = alice(1);
    for (credential, id) in [(token.as_str(), "1"), (BACKEND_KEY, "2")] {
        for (route, body) in turns(id) {
            app.model.script([Reply::calls_each(&["write"])]);
            assert_eq!(app.caller(credential).post(route, body).header("x-user-token", OPAQUE).await.status, 200);
        }
    }
    let backend = app.caller(BACKEND_KEY);
    let rpc = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "write"}});
    for call in [
        backend.direct("write", json!({}), json!({})),
        backend.direct("write", json!({}), json!({"sessionId": "direct"})),
        backend.post("/mcp", rpc).header("accept", "application/json, text/event-stream"),
    ] {
        assert_eq!(call.header("x-user-token", format!("Bearer {OPAQUE}")).await.status, 200);
    }

    assert_eq!(tokens_sent(&api), [vec![token.as_str(); 4], vec![OPAQUE; 7]].concat());
}

#[tokio::test]
async fn without_a_token_the_call_is_refused_and_no_earlier_token_or_api_key_stands_in() {
    let api = Api::answering(200, json!({}));
    let app = builder(&api).start().await;
    let mut seen = Vec::new();
    for passed_on in [OPAQUE, "", BACKEND_KEY] {
        app.model.script([Reply::calls_each(&["write"])]);
        let turn = app.caller(BACKEND_KEY).post("/chat/stream", json!({"sessionId": "s", "message": "go"}));
        seen.extend(turn.header("x-user-token", passed_on).events().await);
    }

    assert_eq!((outcomes(&seen), tokens_sent(&api)), (vec!["ran", "refused", "refused"], vec![OPAQUE.into()]));
    assert_contains(&app.model.last().results().pop().unwrap(), "user's own token");
}

#[tokio::test]
async fn an_approved_call_runs_with_the_token_of_the_request_that_approves_it() {
    let api = Api::answering(200, json!({}));
    let app = builder(&api).env("APPROVAL_REQUIRED_TOOLS", "write").start().await;
    let fresh = alice(2);
    for approver in [fresh.as_str(), BACKEND_KEY] {
        app.model.script([Reply::calls_each(&["write"])]);
        let paused = app.caller(&alice(1)).chat(json!({"message": "go"})).await.ok();
        let events = app.caller(approver).post("/chat/stream", answers(&paused, true)).events().await;
        assert_eq!(outcomes(&events), [if approver == fresh { "ran" } else { "refused" }]);
    }
    assert_eq!(tokens_sent(&api), [fresh]);
}

#[tokio::test]
async fn a_repeat_with_a_renewed_token_joins_the_first_turn() {
    let api = Api::answering(200, json!({}));
    let app = builder(&api).start().await;
    for token in ["first-token", "renewed-token"] {
        let call = app.caller(BACKEND_KEY).direct("write", json!({}), json!({}));
        call.header("idempotency-key", "k").header("x-user-token", token).await.ok();
    }
    assert_eq!(tokens_sent(&api), ["first-token"]);
}

#[tokio::test]
async fn after_a_crash_a_read_is_refused_and_a_write_stays_unknown() {
    let api = Api::serving(|_| Answer::never());
    let app = builder(&api).store(Store::Sqlite).short_lease().start().await;
    let token = alice(1);
    app.model.script([Reply::calls_each(&["read", "write"]), Reply::calls("write", json!({"again": true}))]);
    let _stream = app.caller(&token).begin("s", "go").await;
    api.called(2).await;

    let app = app.restart().await;
    let events = app.caller(&token).resume("s", 0).events().await;

    assert_eq!(outcomes(&events), ["refused", "unknown", "refused"]);
    assert_eq!((events.named("beforeToolCallEvent").len(), api.requests().len()), (3, 2));
}

#[tokio::test]
async fn a_token_that_is_quoted_back_reaches_no_store_event_log_or_policy() {
    let api = Api::serving(|request| {
        let quoted = request.header("authorization").unwrap();
        Answer::json(json!({quoted: [quoted]})).status(if request.method == "GET" { 200 } else { 401 })
    });
    let policy = Api::answering(200, json!({"action": "proceed"}));
    let builder = builder(&api).store(Store::Sqlite).env("POLICY_WEBHOOK_URL", &policy.url);
    let app = builder.env("TOOL_CALL_LOG", "calls.jsonl").env("RUST_LOG", "trace").start().await;
    let token = alice(1);
    app.model.script([Reply::calls_each(&["read", "write"])]);

    let events = app.caller(&token).turn("s", "go").await;

    assert_eq!(events.results().iter().filter(|result| result.contains("Bearer [redacted]")).count(), 2);
    let file = |name| String::from_utf8_lossy(&std::fs::read(app.builder.path(name)).unwrap()).into_owned();
    let mut places = Vec::from(["rejoin.db", "rejoin.db-wal", "calls.jsonl"].map(file));
    places.extend(policy.requests().into_iter().map(|request| request.body));
    places.extend([events.dump(), app.model.last().results().concat(), app.into_log().await]);
    places.iter().for_each(|place| assert_lacks(place, token.rsplit('.').next().unwrap()));
}

#[tokio::test]
async fn a_token_is_found_however_it_is_escaped_or_cut() {
    let api = Api::answering(200, json!({}));
    let app = builder(&api).env("TOOL_RESULT_MAX_BYTES", 1000).start().await;
    for quoted in [
        r"s3cr3t\/Token+of=the\/user==",
        r"s3cr3t\\\/Token\\u002Bof\u003dthe/user\u003d\u003d",
        "s3cr3t%2FToken%2Bof%3Dthe%2Fuser%3D%3D",
        "s3cr3t/Token%2bof%253dthe/user==",
        "s3cr3t&#x2F;Token&#43;of=the/user==",
    ] {
        api.answer(Answer::of("text/plain", format!("é{quoted}é")));
        assert_eq!(result_for(&app, OPAQUE).await, "é[redacted]é", "{quoted}");
    }

    api.answer(Answer::of("text/plain", "a bad token: bad, says the badger"));
    assert_eq!(result_for(&app, "bad").await, "a [redacted] token: [redacted], says the badger");

    let long = "0123456789abcdef".repeat(1000);
    api.answer(Answer::of("text/plain", format!("token {}", &long[..9000])));
    assert_eq!(result_for(&app, &long).await, "token [redacted]\n[The result was cut here.]");
}

#[tokio::test]
async fn anywhere_but_in_a_tools_header_it_stops_the_start() {
    let url = nowhere();
    let tool = |entry: Value| json!({"httpTools": {"t": entry}});
    for (tools, place) in [
        (tool(json!({"url": format!("{url}/?t={{caller.token}}")})), "httpTools.t.url"),
        (tool(json!({"url": url, "method": "POST", "body": {"t": ["{caller.token}"]}})), "httpTools.t.body"),
        (tool(json!({"url": url, "headers": {"A": "{caller.tokn}"}})), "httpTools.t.headers"),
        (tool(json!({"url": url, "headers": {"A": "${caller.token}"}})), "httpTools.t.headers.A"),
        (json!({"mcpServers": {"m": {"url": url, "headers": {"A": "{caller.token}"}}}}), "mcpServers.m.headers.A"),
    ] {
        let refusal = App::builder().tools(tools).refusal().await;
        assert_contains(&refusal, place);
        assert_contains(&refusal, "{caller.token}");
    }
}
