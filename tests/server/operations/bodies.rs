//! Large bodies are for the front ends, within a bound on each and on all.

use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::support::*;

const MAX: usize = 2 << 20;

fn conversation(earlier_bytes: usize, text: &str) -> Value {
    let earlier = json!({"id": "a", "role": "assistant", "content": "x".repeat(earlier_bytes)});
    json!({"threadId": "s", "runId": "r", "messages": [earlier, {"id": "u", "role": "user", "content": text}]})
}

#[tokio::test]
async fn a_body_may_be_large_but_a_message_may_not() {
    let app = App::builder().env("MAX_BODY_BYTES", MAX).start().await;

    assert_contains(string(&app.post("/ag-ui", conversation(MAX, "hi")).await.refused(413)["error"]), "2 MiB");
    app.post("/ag-ui", conversation(0, &"x".repeat((1 << 20) + 1))).await.refused(413);
    app.post("/ag-ui", conversation(MAX - 1000, "hi")).await.chunks();

    assert_eq!(app.model.last().transcript(), ["user: hi"]);
}

#[tokio::test]
async fn large_bodies_wait_for_each_other_and_hold_up_no_small_one() {
    let app = App::builder().env("MAX_BODY_BYTES", MAX).start().await;
    let mut slow = Vec::new();
    for _ in 0..4 {
        let mut socket = TcpStream::connect(("127.0.0.1", app.port)).await.unwrap();
        let head = format!(
            "POST /ag-ui HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: {MAX}\r\n\
             expect: 100-continue\r\n\r\n"
        );
        socket.write_all(head.as_bytes()).await.unwrap();
        // The server asks for a body once it has let it in.
        within("100 Continue", socket.readable()).await.unwrap();
        slow.push(socket);
    }
    let fifth = tokio::spawn(app.post("/ag-ui", conversation(MAX - 1000, "large")).into_future());

    for _ in 0..10 {
        app.ask("other", "small").await;
    }
    app.get("/sessions/s").await.refused(404);

    drop(slow);
    fifth.await.unwrap().chunks();
}

#[tokio::test]
async fn a_failed_attempt_is_taken_back_with_the_stored_history_if_the_posted_one_is_large() {
    let app = App::builder().provider(Provider::OpenAi).start().await;
    app.ask("s", "one").await;
    app.model.script([Reply::says("Half").fail()]);

    let chunks = app.post("/ag-ui", conversation(MAX, "two")).await.chunks();

    let snapshot = chunks.iter().find(|chunk| chunk["type"] == "MESSAGES_SNAPSHOT").unwrap();
    assert_eq!(each(&snapshot["messages"], "content"), ["one", "echo: one", "two"]);
}

#[tokio::test]
async fn taking_an_attempt_back_with_the_stored_history_keeps_the_turns_finished_steps() {
    let app = App::builder().provider(Provider::OpenAi).start().await;
    app.ask("s", "one").await;
    let step = Reply::new().reasoning("Hm.").text("Wait.").call("calculate", json!({"expression": "1"}));
    app.model.script([step, Reply::says("Half").fail()]);

    let chunks = app.post("/ag-ui", conversation(MAX, "two")).await.chunks();

    let snapshot = chunks.iter().find(|chunk| chunk["type"] == "MESSAGES_SNAPSHOT").unwrap();
    let shown = ["one", "echo: one", "two", "Hm.", "Wait.", r#"{"result":1}"#];
    assert_eq!(each(&snapshot["messages"], "content"), shown);
}
