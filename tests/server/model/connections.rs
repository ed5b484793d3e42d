//! The ways in which a model at an `http://` URL may frame its answers and treat its connections.

use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use crate::support::*;

const EVENTS: &str = concat!(
    r#"data: {"choices":[{"index":0,"delta":{"content":"Hello"},"finish_reason":"stop"}]}"#,
    "\n\ndata: [DONE]\n\n"
);
const HEAD: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n";

/// A server whose model is a listener that the test answers by hand. No attempt is repeated.
async fn with_bare_model() -> (App, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let builder = App::builder().provider(Provider::OpenAi).env("OPENAI_BASE_URL", url);
    (builder.env("MODEL_MAX_ATTEMPTS", 1).start().await, listener)
}

async fn accept(listener: &TcpListener) -> BufReader<TcpStream> {
    let (socket, _) = within("a connection", listener.accept()).await.unwrap();
    socket.set_nodelay(true).unwrap();
    BufReader::new(socket)
}

/// Reads a request, and sends `response`.
async fn answer(socket: &mut BufReader<TcpStream>, response: &str) {
    let (mut line, mut length) = (String::new(), 0);
    while line != "\r\n" {
        line.clear();
        assert_ne!(within("a request", socket.read_line(&mut line)).await.unwrap(), 0, "the connection was closed");
        length = line.strip_prefix("content-length:").map_or(length, |value| value.trim().parse().unwrap());
    }
    socket.read_exact(&mut vec![0; length]).await.unwrap();
    socket.write_all(response.as_bytes()).await.ok();
}

/// One turn, on a new connection that stays open.
async fn first_turn(app: &App, listener: &TcpListener, response: &str) -> BufReader<TcpStream> {
    let (events, socket) = tokio::join!(app.turn("s", "hi"), async {
        let mut socket = accept(listener).await;
        answer(&mut socket, response).await;
        socket
    });
    assert_eq!(events.done()["reply"], "Hello");
    socket
}

/// One turn, on a connection that the model then closes.
async fn turn_answered(app: &App, listener: &TcpListener, response: &str) -> Vec<Event> {
    tokio::join!(app.turn("s", "hi"), async { answer(&mut accept(listener).await, response).await }).0
}

fn sized() -> String {
    format!("{HEAD}content-length: {}\r\n\r\n{EVENTS}", EVENTS.len())
}

fn chunked() -> String {
    let (first, second) = EVENTS.split_at(26);
    let chunks = format!("1A;name=value\r\n{first}\r\n{:x}\r\n{second}\r\n0\r\ntrailer: yes\r\n\r\n", second.len());
    format!("{HEAD}transfer-encoding: chunked\r\n\r\n{chunks}")
}

#[tokio::test]
async fn a_connection_is_used_again_until_the_model_says_to_close_it() {
    let (app, listener) = with_bare_model().await;
    let closing = sized().replacen("\r\n", "\r\nconnection: close\r\n", 1);
    let mut socket = first_turn(&app, &listener, &chunked()).await;

    for response in [sized(), closing] {
        tokio::join!(app.turn("s", "hi"), answer(&mut socket, &response)).0.done();
    }

    assert_eq!(within("the connection to close", socket.read(&mut [0])).await.unwrap(), 0);
}

#[tokio::test]
async fn a_response_that_is_cut_short_or_is_no_http_fails_the_attempt_with_its_cause() {
    let (app, listener) = with_bare_model().await;
    let cases = [
        (String::new(), "connection closed"),
        (chunked()[..HEAD.len() + 50].into(), "broke off"),
        (sized()[..HEAD.len() + 50].into(), "broke off"),
        ("SSH-2.0-OpenSSH_9.2\r\n".into(), "Check OPENAI_BASE_URL"),
        (format!("{HEAD}filler: {}", "x".repeat(1 << 20)), "too large"),
        (format!("{HEAD}transfer-encoding: chunked\r\n\r\nnot a size\r\n"), "chunk"),
        ("HTTP/1.1 302 Found\r\nlocation: /elsewhere\r\ncontent-length: 0\r\n\r\n".into(), "302"),
    ];
    for (response, cause) in cases {
        assert_contains(string(&turn_answered(&app, &listener, &response).await.error()["message"]), cause);
    }
}

#[tokio::test]
async fn the_model_is_reached_through_the_proxy_that_is_set() {
    let settings = ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"];
    for ((provider, setting), path) in Provider::ALL.into_iter().zip(settings).zip(["", "", "/v1"]) {
        let builder = App::builder().provider(provider);
        let proxy = builder.model.url.clone();
        let app = builder.env(setting, format!("{}{path}", nowhere())).env("HTTP_PROXY", proxy).start().await;

        assert_eq!(app.ask("s", "hi").await["reply"], "echo: hi", "{provider:?}");
    }
}

#[tokio::test]
async fn the_fullest_log_has_no_key_of_a_model() {
    let app = App::builder().provider(Provider::OpenAi).env("RUST_LOG", "trace").start().await;

    app.chat(json!({"message": "hi"})).await.ok();

    let log = app.into_log().await;
    assert_contains(&log, "TRACE");
    assert_lacks(&log, "openai-secret");
}

#[tokio::test]
async fn half_an_emoji_is_joined_to_the_other_half_or_else_replaced() {
    for provider in Provider::ALL {
        let app = App::on(provider).await;
        let reply = Reply::says("Done <hi>").text("<lo> and <lo>, \\ud83d").text("!");
        app.model.script([reply.replacing(provider, &[("<hi>", r"\ud83c"), ("<lo>", r"\udf89")])]);
        let events = app.turn("s", "hi").await;
        assert_eq!((events.failed_attempts(), events.text()), (vec![], "Done 🎉 and \u{fffd}, \\ud83d!".into()));
    }
}
