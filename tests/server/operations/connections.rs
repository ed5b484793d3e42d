//! Event streams as HTTP/1.x sees them, on bare sockets.

use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::*;

const LAST_CHUNK: &str = "\r\n0\r\n\r\n";
const HEALTH_AND_CLOSE: &str = "GET /health HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n";

struct Socket(TcpStream);

impl Socket {
    async fn sending(app: &App, request: &str) -> Self {
        let mut socket = Self(TcpStream::connect(("127.0.0.1", app.port)).await.unwrap());
        socket.send(request).await;
        socket
    }

    async fn send(&mut self, request: &str) {
        self.0.write_all(request.as_bytes()).await.unwrap();
    }

    async fn until(&mut self, end: &str) -> String {
        let mut seen = Vec::new();
        while !seen.ends_with(end.as_bytes()) {
            seen.push(within(end, self.0.read_u8()).await.unwrap());
        }
        String::from_utf8(seen).unwrap()
    }

    async fn until_closed(mut self) -> String {
        let mut seen = String::new();
        within("the server to close", self.0.read_to_string(&mut seen)).await.unwrap();
        seen
    }
}

fn rejoin(method: &str, version: &str, headers: &str) -> String {
    format!("{method} /chat/stream?sessionId=s HTTP/{version}\r\nhost: localhost\r\n{headers}\r\n")
}

async fn with_a_turn() -> App {
    let app = App::start().await;
    app.ask("s", "hi").await;
    app
}

/// A socket that has read half of an answer. The gate holds back the rest.
async fn in_mid_answer(app: &App, headers: &str) -> (Socket, Gate) {
    let (_, gate) = app.hold("s").await;
    let mut socket = Socket::sending(app, &rejoin("GET", "1.1", headers)).await;
    socket.until("so far").await;
    (socket, gate)
}

#[tokio::test]
async fn a_connection_serves_further_requests_after_a_stream() {
    let app = App::start().await;
    let body = json!({"sessionId": "s", "message": "hi"}).to_string();
    let headers = format!("content-type: application/json\r\ncontent-length: {}\r\n", body.len());

    let mut socket = Socket::sending(&app, &(rejoin("POST", "1.1", &headers) + &body)).await;
    let first = socket.until(LAST_CHUNK).await;
    socket.send(&rejoin("GET", "1.1", "")).await;
    let second = socket.until(LAST_CHUNK).await;
    socket.send(HEALTH_AND_CLOSE).await;

    for answer in [first, second] {
        assert!(answer.starts_with("HTTP/1.1 200 OK\r\n"), "{answer}");
        for part in ["content-type: text/event-stream\r\n", "x-request-id: ", " GMT\r\n", "event: done\n"] {
            assert_contains(&answer, part);
        }
    }
    assert_contains(&socket.until_closed().await, r#""status":"ok""#);
}

#[tokio::test]
async fn a_client_that_asks_to_close_gets_the_whole_stream_first() {
    let app = with_a_turn().await;

    let answer = Socket::sending(&app, &rejoin("GET", "1.1", "connection: TE, Close\r\n")).await.until_closed().await;

    assert_contains(&answer, "connection: close\r\n");
    assert_contains(&answer, "event: done\n");
    assert!(answer.ends_with(LAST_CHUNK), "{answer}");
}

#[tokio::test]
async fn an_http_1_0_client_gets_a_stream_without_chunks() {
    let app = with_a_turn().await;

    let answer = Socket::sending(&app, &rejoin("GET", "1.0", "")).await.until_closed().await;

    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    assert_lacks(head, "chunked");
    assert_eq!(parse_events(body).done()["reply"], "echo: hi");
}

#[tokio::test]
async fn a_head_request_gets_no_events() {
    let app = with_a_turn().await;

    let answers = Socket::sending(&app, &(rejoin("HEAD", "1.1", "") + HEALTH_AND_CLOSE)).await.until_closed().await;

    assert_eq!(answers.matches("HTTP/1.1 200 OK").count(), 2, "{answers}");
    assert_lacks(&answers, "event: ");
}

#[tokio::test]
async fn a_request_sent_during_a_stream_is_answered_after_it() {
    let app = App::start().await;
    let (mut socket, gate) = in_mid_answer(&app, "").await;

    socket.send(HEALTH_AND_CLOSE).await;
    gate.open();

    assert_contains(&socket.until(LAST_CHUNK).await, "event: done\n");
    assert_contains(&socket.until_closed().await, r#""status":"ok""#);
}

#[tokio::test]
async fn a_request_pipelined_behind_a_stream_is_not_left_waiting() {
    let app = with_a_turn().await;

    let answer = Socket::sending(&app, &(rejoin("GET", "1.1", "") + HEALTH_AND_CLOSE)).await.until_closed().await;

    assert_contains(&answer, "connection: close\r\n");
    assert_contains(&answer, "event: done\n");
}

#[tokio::test]
async fn the_late_body_of_a_get_is_not_taken_for_a_request() {
    let app = App::start().await;
    let (mut socket, gate) = in_mid_answer(&app, &format!("content-length: {}\r\n", HEALTH_AND_CLOSE.len())).await;

    socket.send(HEALTH_AND_CLOSE).await;
    gate.open();

    socket.until(LAST_CHUNK).await;
    socket.0.shutdown().await.ok();
    let mut rest = Vec::new();
    // A server that closes on a body it has not read may reset the connection.
    within("the server to close", socket.0.read_to_end(&mut rest)).await.ok();
    assert_eq!(String::from_utf8(rest).unwrap(), "");
}

#[tokio::test]
async fn a_request_with_two_lengths_is_the_last_on_its_connection() {
    let app = App::start().await;
    let body = json!({"sessionId": "s", "message": "hi"}).to_string();
    let head =
        rejoin("POST", "1.1", "content-type: application/json\r\ncontent-length: 4\r\ntransfer-encoding: chunked\r\n");

    let socket = Socket::sending(&app, &format!("{head}{:x}\r\n{body}{LAST_CHUNK}", body.len())).await;

    let answer = socket.until_closed().await;
    assert_contains(&answer, "connection: close\r\n");
    assert_contains(&answer, "event: done\n");
}

#[tokio::test]
async fn a_reader_that_hangs_up_on_a_silent_stream_is_let_go_and_the_turn_goes_on() {
    let app = App::start().await;
    let (stream, gate) = app.hold("s").await;
    let mut socket = Socket::sending(&app, &rejoin("GET", "1.1", "")).await;
    socket.until("so far").await;

    socket.0.shutdown().await.unwrap();

    assert_lacks(&socket.until_closed().await, "keep-alive");
    gate.open();
    assert_eq!(stream.rest().await.done()["reply"], "so far, and on");
}

#[tokio::test]
async fn a_slow_reader_gets_the_whole_stream_though_it_pipelined_requests_behind_it() {
    let app = App::start().await;
    app.model.script([Reply::says(&"x".repeat(100_000))]);
    app.ask("s", "hi").await;
    let mut socket = Socket::sending(&app, &(rejoin("GET", "1.1", "") + HEALTH_AND_CLOSE)).await;
    socket.until("\r\n\r\n").await;

    socket.send(HEALTH_AND_CLOSE).await;
    until("the stream to be written", async || app.get("/metrics").await.text.contains("open_streams 0")).await;

    assert_contains(&socket.until_closed().await, "event: done\n");
}
