//! Who may do what: the loopback rule, API keys, stream tokens, CORS and ownership.

use reqwest::{Method, Url};
use serde_json::{Value, json};

use crate::support::*;

const KEY: &str = "first-key-0123456789abcdef";
const OTHER_KEY: &str = "second-key-0123456789abcdef";
const PAGE: &str = "https://app.example";

fn secured() -> Builder {
    App::builder().env("API_KEYS", format!("{KEY}, {OTHER_KEY}"))
}

/// Runs a turn in the background to its end, and gives its `streamUrl` and the token in that.
async fn stream_url(app: &App, session: &str) -> (String, String) {
    let started = app.chat(json!({"sessionId": session, "message": "hi", "background": true})).bearer(KEY).await.json();
    let url = string(&started["streamUrl"]).to_owned();
    assert_eq!(app.get(&url).events().await.text(), "echo: hi");
    let parsed = Url::parse(nowhere()).unwrap().join(&url).unwrap();
    let token = parsed.query_pairs().find(|(name, _)| name == "token").unwrap().1.into_owned();
    (url, token)
}

#[track_caller]
fn assert_shut_out(response: Response) {
    assert_eq!(response.status, 401, "{response:?}");
}

#[tokio::test]
async fn without_credentials_a_public_host_refuses_to_start() {
    let (status, output) = App::builder().env("HOST", "0.0.0.0").run().await;
    assert!(!status.success());
    assert_contains(&output, "ALLOW_ANONYMOUS");
}

#[tokio::test]
async fn without_credentials_only_a_loopback_host_header_is_served() {
    let app = App::start().await;
    for host in ["localhost", "LOCALHOST:3000", "127.0.0.1", "[::1]:3000"] {
        app.get("/sessions").header("host", host).await.ok();
    }
    for host in ["rebound.example", "localhost.example", "127.0.0.1.example:3000"] {
        app.get("/sessions").header("host", host).await.refused(403);
        app.chat(json!({"message": "hi"})).header("host", host).await.refused(403);
    }
}

#[tokio::test]
async fn a_key_or_allow_anonymous_lifts_the_host_rule() {
    let open = App::builder().env("ALLOW_ANONYMOUS", true).start().await;
    open.get("/sessions").header("host", "agent.example").await.ok();

    let locked = secured().start().await;
    locked.get("/sessions").header("host", "agent.example").bearer(KEY).await.ok();
}

#[tokio::test]
async fn every_route_but_health_needs_one_of_the_keys() {
    let app = secured().start().await;
    for key in [KEY, OTHER_KEY] {
        app.chat(json!({"sessionId": "s", "message": "hi"})).bearer(key).await.ok();
    }
    for (method, path) in [
        (Method::POST, "/chat"),
        (Method::POST, "/chat/stream"),
        (Method::GET, "/chat/stream?sessionId=s"),
        (Method::GET, "/sessions"),
        (Method::GET, "/sessions/s"),
        (Method::GET, "/sessions/unknown"),
        (Method::PATCH, "/sessions/s"),
        (Method::DELETE, "/sessions/s"),
        (Method::GET, "/sessions/s/events"),
        (Method::POST, "/sessions/s/cancel"),
    ] {
        let call = || app.call(method.clone(), path).json(json!({"message": "hi", "title": "x"}));
        call().await.refused(401);
        for wrong in ["", &KEY[..KEY.len() - 1], &format!("{KEY}0")] {
            call().bearer(wrong).await.refused(401);
        }
    }
    app.get("/health").await.ok();
    app.get("/ready").await.ok();
    assert_eq!(app.model.requests().len(), 2);
}

#[tokio::test]
async fn a_stream_token_opens_its_sessions_streams_and_nothing_else() {
    let app = secured().start().await;
    stream_url(&app, "other").await;
    let (_, token) = stream_url(&app, "s").await;

    app.get("/sessions/s/events").query("token", &token).stream().await.until_text("echo: hi").await;
    for (method, path) in [
        (Method::GET, "/chat/stream?sessionId=other"),
        (Method::GET, "/sessions/other/events"),
        (Method::GET, "/sessions/other/events?sessionId=s"),
        (Method::GET, "/sessions"),
        (Method::GET, "/sessions/s"),
        (Method::DELETE, "/sessions/s"),
        (Method::POST, "/sessions/s/cancel"),
        (Method::POST, "/chat/stream?sessionId=s"),
    ] {
        let call = || app.call(method.clone(), path).json(json!({"sessionId": "s", "message": "hi"}));
        assert_shut_out(call().query("token", &token).await);
        assert_shut_out(call().bearer(&token).await);
    }
    let log = app.into_log().await;
    assert_lacks(&log, &token);
    assert_lacks(&log, KEY);
}

#[tokio::test]
async fn a_changed_stream_token_opens_nothing() {
    let app = secured().start().await;
    let (_, token) = stream_url(&app, "s").await;
    let changed =
        |at: usize| format!("{}{}{}", &token[..at], if &token[at..=at] == "2" { 3 } else { 2 }, &token[at + 1..]);

    for token in [changed(0), changed(token.len() - 5), token[..token.len() - 4].into(), String::new(), KEY.into()] {
        assert_shut_out(app.get("/chat/stream?sessionId=s").query("token", &token).await);
    }
}

#[tokio::test]
async fn events_url_carries_a_token_too() {
    let app = secured().start().await;
    stream_url(&app, "s").await;
    let session = app.get("/sessions/s").bearer(KEY).await.ok();

    let mut follower = app.get(string(&session["eventsUrl"])).stream().await;
    app.chat(json!({"sessionId": "s", "message": "two"})).bearer(KEY).await.ok();

    assert_eq!(follower.until_text("echo: two").await.text(), "echo: two");
}

#[tokio::test]
async fn a_stream_token_does_not_open_a_new_session_under_a_deleted_ones_id() {
    let app = secured().start().await;
    let (old_url, _) = stream_url(&app, "s").await;
    assert_eq!(app.call(Method::DELETE, "/sessions/s").bearer(KEY).await.status, 204);

    stream_url(&app, "s").await;

    assert_shut_out(app.get(&old_url).await);
}

#[tokio::test]
async fn no_origin_is_allowed_by_default() {
    let app = App::start().await;
    assert_eq!(app.get("/sessions").header("origin", PAGE).await.header("access-control-allow-origin"), None);
}

#[tokio::test]
async fn a_listed_origin_passes_the_preflight_and_can_read_refusals() {
    let app = secured().env("CORS_ORIGINS", format!("https://other.example, {PAGE}")).start().await;
    let preflight = |origin| {
        app.call(Method::OPTIONS, "/sessions/s")
            .header("origin", origin)
            .header("access-control-request-method", "DELETE")
            .header("access-control-request-headers", "authorization,content-type,last-event-id")
    };

    let allowed = preflight(PAGE).await;
    assert_eq!((allowed.status / 100, allowed.header("access-control-allow-origin")), (2, Some(PAGE)));
    assert_contains(allowed.header("access-control-allow-methods").unwrap(), "DELETE");
    for header in ["authorization", "content-type", "last-event-id"] {
        assert_contains(&allowed.header("access-control-allow-headers").unwrap().to_lowercase(), header);
    }
    let refusal = app.get("/sessions").header("origin", PAGE).await;
    assert_eq!((refusal.status, refusal.header("access-control-allow-origin")), (401, Some(PAGE)));
    assert_eq!(preflight("https://stranger.example").await.header("access-control-allow-origin"), None);
}

fn as_user(user: &str) -> Value {
    json!({"sessionId": "s", "message": "hi", "execution_context": {"user_id": user}})
}

#[tokio::test]
async fn a_session_belongs_to_the_user_of_its_first_turn() {
    let app = App::start().await;
    app.chat(as_user("u1")).await.ok();

    app.chat(as_user("u2")).await.refused(404);
    app.chat(json!({"sessionId": "s", "message": "hi", "executionContext": {"user_id": "u2"}})).await.refused(404);
    app.chat(json!({"sessionId": "s", "message": "hi", "userId": "u2"})).await.refused(404);

    app.ask("s", "no context means the session's last").await;
    app.chat(as_user("u1")).await.ok();
    assert_eq!(app.model.requests().len(), 3);
}

#[tokio::test]
async fn another_user_can_neither_cancel_a_turn_nor_learn_that_it_runs() {
    let app = App::start().await;
    app.chat(as_user("u1")).await.ok();
    let (stream, gate) = app.hold("s").await;

    for if_busy in ["queue", "reject", "cancel"] {
        app.chat(json!({"sessionId": "s", "message": "hi", "userId": "u2", "ifBusy": if_busy})).await.refused(404);
    }

    gate.open();
    assert_eq!(stream.rest().await.done()["stopReason"], "endTurn");
}

#[tokio::test]
async fn the_default_context_names_the_user_when_the_caller_does_not() {
    let app = App::builder().env("DEFAULT_EXECUTION_CONTEXT", json!({"user_id": "u1"})).start().await;
    app.ask("s", "hi").await;

    app.chat(as_user("u2")).await.refused(404);
    app.chat(as_user("u1")).await.ok();
}

#[tokio::test]
async fn the_model_never_sees_the_context() {
    let app = App::start().await;
    let context =
        json!({"user_id": "private-id", "roles": ["private-role"], "attributes": {"tenant": "private-tenant"}});

    app.chat(json!({"message": "hi", "execution_context": context})).await.ok();

    assert_lacks(&app.model.last().body.to_string(), "private-");
}
