//! Exporting a user's sessions.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{samples::*, *};

async fn exported(client: &Client, user: &str) -> Vec<Value> {
    let response = client.get(&format!("/users/{user}/export")).await;
    assert_eq!((response.status, response.header("content-type")), (200, Some("application/x-ndjson")));
    response.text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn text(message: &Value) -> &str {
    string(&message["content"][0]["text"])
}

on_every_store!(
    async fn an_export_has_a_line_for_each_session_with_every_branch_and_what_is_under_way(store: Store) {
        let app = App::over(store).secured().env("APPROVAL_REQUIRED_TOOLS", "calculate").start().await;
        let (alice, backend) = (app.user("auth0|alice/1"), app.caller(BACKEND_KEY));
        alice.ask("tree", "one\nline").await;
        alice.ask("tree", "quokka").await;
        let rated = format!("/sessions/tree/messages/{}/feedback", string(&alice.message_id("tree", 3).await));
        alice.call(Method::PUT, &rated).json(json!({"rating": "down"})).await.ok();
        alice
            .chat(json!({"sessionId": "tree", "message": "numbat", "fromMessage": alice.message_id("tree", 2).await}))
            .await
            .ok();
        app.model.script([Reply::calculates(&["6*7"])]);
        alice.ask("paused", "work it out").await;
        let _running = alice.hold("running").await;
        app.user("bob").ask("other", "wombat").await;

        let lines = exported(&alice, "auth0%7Calice%2F1").await;

        assert_eq!(each(&json!(lines), "id"), ["tree", "paused", "running"]);
        let messages = items(&lines[0]["messages"]);
        let texts = ["one\nline", "echo: one\nline", "quokka", "echo: quokka", "numbat", "echo: numbat"];
        assert_eq!(Vec::from_iter(messages.iter().map(text)), texts);
        let place = |id: &Value| messages.iter().position(|message| message["trackingId"] == *id);
        let parents: Vec<_> = messages.iter().map(|message| place(&message["parent"])).collect();
        assert_eq!(parents, [None, Some(0), Some(1), Some(2), Some(1), Some(4)]);
        assert_eq!((place(&lines[0]["activeMessage"]), &lines[0]["userId"]), (Some(5), &json!("auth0|alice/1")));
        assert_eq!(messages[3]["metadata"]["feedback"], json!({"rating": "down"}));
        assert_eq!(each(&lines[0]["turns"], "stopReason"), ["endTurn"; 3]);
        assert_contains(&lines[1]["pausedStep"].to_string(), "6*7");
        assert_eq!(text(&lines[2]["pendingMessages"][0]), "hold");
        assert_eq!(exported(&backend, "auth0%7Calice%2F1").await, lines);
        assert!(exported(&backend, "nobody").await.is_empty());
        alice.get("/users/bob/export").await.refused(403);
        backend.get("/users/a%00/export").await.refused(400);
    }

    async fn an_export_has_each_file_as_it_came(store: Store) {
        let app = App::over(store).secured().start().await;
        let alice = app.user("alice");
        let sent = [("a \"long\".txt", "ü\n".repeat(50_000).into_bytes()), ("photo.png", png(1))];
        alice.attach("s", sent.iter().map(|(name, bytes)| attachment(name, bytes))).await.ok();

        let line = exported(&alice, "alice").await.remove(0);

        assert_eq!(items(&line["files"]).len(), sent.len());
        for (block, (_, bytes)) in items(&line["messages"][0]["content"]).iter().zip(sent) {
            let mut expected = block["file"].clone();
            expected["data"] = base64(bytes).into();
            assert!(items(&line["files"]).contains(&expected), "{block} is missing");
        }
    }

    async fn a_long_export_is_whole_or_says_that_it_is_not_and_unread_ones_are_limited(store: Store) {
        let app = App::over(store).env("HISTORY_MAX_MESSAGES", 1).start().await;
        app.model.respond(|_| Some(Reply::says("ok")));
        let said = |number: usize| number.to_string().repeat(400_000);
        for number in 0..4 {
            app.chat(json!({"sessionId": "s", "message": said(number), "userId": "alice"})).await.ok();
        }

        let line = exported(&app, "alice").await.remove(0);

        let prompts = items(&line["messages"]).iter().step_by(2).map(text);
        assert!(prompts.eq((0..4).map(said)) && items(&line["turns"]).len() == 4);
        // More than a connection's buffers take.
        let scan = attachment("scan.pdf", pdf(&"x".repeat(7_000_000)));
        app.chat(json!({"sessionId": "s", "attachments": [scan]})).patiently().await.ok();
        let unread = [app.get("/users/alice/export").stream().await, app.get("/users/alice/export").stream().await];
        assert_eq!(app.get("/users/alice/export").await.refused(429)["code"], "too_many_exports");
        let [dropped, overtaken] = unread;
        drop(dropped);
        until("room for another", async || app.get("/users/alice/export").status().await == 200).await;
        assert_eq!(app.call(Method::DELETE, "/users/alice").await.status, 204);
        let cut: Value = serde_json::from_str(&overtaken.whole_body().await.unwrap()).unwrap();
        assert_eq!((&line["deleted"], &cut["deleted"]), (&Value::Null, &json!(true)));
    }
);
