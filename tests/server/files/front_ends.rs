//! Files in the front ends' own parts.

use serde_json::{Value, json};

use crate::support::{samples::*, *};

fn file_part(name: &str, bytes: &[u8]) -> Value {
    json!({"type": "file", "filename": name, "mediaType": "image/png", "url": format!("data:image/png;base64,{}", base64(bytes))})
}

fn user(id: &str, parts: Value) -> Value {
    json!({"id": id, "role": "user", "parts": parts})
}

fn said(id: &str) -> Value {
    user(id, json!([{"type": "text", "text": id}]))
}

#[tokio::test]
async fn an_ai_sdk_message_is_known_again_by_its_data_or_by_the_url_of_its_history() {
    let app = App::builder().secured().start().await;
    let alice = app.user("alice");
    let send =
        async |messages: Value| alice.post("/ai-sdk/chat", json!({"id": "s", "messages": messages})).await.chunks();
    let first = user("1", json!([file_part("a.png", &png(1))]));
    send(json!([first])).await;
    send(json!([first, said("two")])).await;

    let mut history = items(&alice.get("/ai-sdk/chat/s").await.ok()["messages"]).to_vec();
    history.push(said("three"));
    send(json!(history)).await;

    assert_eq!((app.model.last().messages.len(), app.files_sent()), (5, vec![png(1)]));
    let (part, nobody) = (&history[0]["parts"][0], app.caller("nobody"));
    assert_eq!((&part["filename"], nobody.get(string(&part["url"])).await.bytes), (&json!("a.png"), png(1)));
    let token = string(&part["url"]).split_once('?').unwrap().1;
    assert_eq!(nobody.get(&format!("/sessions/s/events?{token}")).await.status, 401);

    send(json!([user("1", json!([part, file_part("b.png", &png(2))]))])).await;
    assert_eq!((app.model.last().messages.len(), app.files_sent()), (1, vec![png(1), png(2)]));
}

#[tokio::test]
async fn an_ag_ui_message_has_its_files_and_a_refused_one_holds_up_no_later_message() {
    let app = App::start().await;
    let run = |messages: Value| {
        app.post("/ag-ui", json!({"threadId": "s", "runId": uuid::Uuid::new_v4().to_string(), "messages": messages}))
    };
    let with = |id: &str, kind: &str, bytes: &[u8]| {
        let source = json!({"type": "data", "value": base64(bytes), "mimeType": "application/pdf"});
        json!({"id": id, "role": "user", "content": [{"type": "text", "text": id}, {"type": kind, "source": source, "metadata": {"filename": id}}]})
    };
    let mut messages = vec![with("a.pdf", "document", &pdf("one"))];
    run(json!(messages)).await.chunks();
    for refused in [with("b.mp3", "audio", &[0; 9]), with("c.png", "image", &png(1)[..100])] {
        messages.push(refused.clone());
        assert_contains(string(&run(json!(messages)).await.refused(400)["error"]), string(&refused["id"]));
    }
    messages.push(with("d.png", "image", &png(1)));
    run(json!(messages)).await.chunks();

    let mut snapshot = items(&run(json!([])).await.chunks()[1]["messages"]).to_vec();
    assert_eq!(app.get(string(&snapshot[0]["content"][1]["source"]["value"])).await.bytes, pdf("one"));
    snapshot.push(json!({"id": "last", "role": "user", "content": "And?"}));
    run(json!(snapshot)).await.chunks();
    assert_eq!((app.model.last().messages.len(), app.files_sent()), (5, vec![pdf("one"), png(1)]));
}
