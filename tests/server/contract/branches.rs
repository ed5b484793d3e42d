//! The conversation is a tree: editing, regenerating, versions and switching lose nothing.

use serde_json::{Value, json};

use crate::support::*;

fn edit(app: &App, message: &Value, text: &str) -> Call {
    app.chat(json!({"sessionId": "s", "message": text, "fromMessage": message}))
}

fn endings(session: &Value) -> Vec<&str> {
    items(&session["turns"])
        .iter()
        .map(|turn| string(turn.get("stopReason").unwrap_or(&turn["error"]["code"])))
        .collect()
}

on_every_store!(
    async fn edits_are_siblings_and_the_model_gets_only_the_edited_path(store: Store) {
        let app = App::with(store).await;
        for question in ["one", "two", "three"] {
            app.ask("s", question).await;
        }
        let mut versions = vec![app.message_id("s", 2).await];

        for text in ["deux", "zwei", "dos"] {
            edit(&app, versions.last().unwrap(), text).await.ok();
            assert_eq!(app.model.last().transcript(), ["user: one", "assistant: echo: one", &format!("user: {text}")]);
            versions.push(app.message_id("s", 2).await);
        }
        assert_eq!(app.session("s").await["messages"][2]["metadata"]["versions"], json!(versions));

        edit(&app, &app.message_id("s", 0).await, "un").await.ok();
        assert_eq!(app.model.last().transcript(), ["user: un"]);
        app.activate("s", &versions[0]).await.ok();
        let session = app.session("s").await;
        assert_eq!((items(&session["messages"]).len(), endings(&session)), (6, vec!["endTurn"; 3]));
    }

    async fn a_regenerate_that_fails_leaves_the_earlier_answer_as_a_version(store: Store) {
        let app = App::with(store).await;
        app.ask("s", "one").await;
        let answer = app.message_id("s", 1).await;
        app.model.script([Reply::refuses(403, "No.")]);

        app.chat(json!({"sessionId": "s", "regenerate": true})).await.refused(502);

        let session = app.session("s").await;
        assert_eq!(
            (&session["messages"][0]["metadata"]["next"], endings(&session)),
            (&json!([answer]), vec!["endTurn", "model_access"])
        );
        app.activate("s", &answer).await.ok();
        assert_eq!(app.history("s").await, ["user: one", "assistant: echo: one"]);
        assert_eq!(endings(&app.session("s").await), ["endTurn"]);
    }

    async fn a_follower_that_applies_each_event_has_the_active_path(store: Store) {
        let app = App::with(store).await;
        app.ask("s", "one").await;
        app.ask("s", "two").await;
        let (one, two) = (app.message_id("s", 0).await, app.message_id("s", 2).await);
        let mut follower = app.get("/sessions/s/events").stream().await;

        edit(&app, &one, "un").await.ok();
        // This message is on a branch that is not the active one.
        let last = app.chat(json!({"sessionId": "s", "regenerate": true, "fromMessage": two})).await.ok();

        let events = follower.until(|seen| seen.named("done").last() == Some(&&last)).await;
        let mut path = Vec::new();
        for Event { data, .. } in events {
            path.retain(|id| !items(&data["trackingIds"]).contains(id));
            path.extend((data["type"] == "messageAddedEvent").then(|| data["message"]["trackingId"].clone()));
        }
        assert_eq!(json!(path), json!(each(&app.session("s").await["messages"], "trackingId")));
        assert_eq!((events.named("branchSwitchedEvent").len(), app.model.last().transcript().len()), (1, 3));
    }

    async fn an_edit_closes_a_paused_step_on_its_own_branch_with_the_calls_that_ran(store: Store) {
        let app = App::over(store).env("APPROVAL_REQUIRED_TOOLS", "get_current_time").start().await;
        app.model.script([Reply::calculates(&["6 * 7"]).call("get_current_time", json!({}))]);
        app.ask("s", "one").await;
        let one = app.message_id("s", 0).await;
        assert_eq!(app.activate("s", &one).await.refused(409)["code"], "session_busy");

        edit(&app, &one, "un").await.ok();

        assert_eq!(app.model.last().transcript(), ["user: un"]);
        app.activate("s", &one).await.ok();
        let session = app.session("s").await;
        assert_eq!(session["messages"][2]["content"][0]["toolResult"]["content"], json!([{"json": {"result": 42}}]));
        let outcomes: Vec<_> =
            items(&session["turns"]).iter().flat_map(|turn| each(&turn["calls"], "outcome")).collect();
        assert_eq!((outcomes, &session["status"]), (vec!["ran", "refused"], &json!("idle")));
    }

    async fn a_blocked_edit_changes_nothing_and_is_listed_without_its_text(store: Store) {
        let app = App::over(store).env("MODERATION_BLOCKED_TERMS", "falcon").start().await;
        app.ask("s", "one").await;

        edit(&app, &app.message_id("s", 0).await, "a falcon").await.ok();

        let session = app.session("s").await;
        assert_eq!(app.history("s").await, ["user: one", "assistant: echo: one"]);
        assert_eq!(
            (endings(&session), &session["turns"][1]["blocked"]),
            (vec!["endTurn", "guardrailIntervened"], &json!(true))
        );
        assert_lacks(&session.to_string(), "falcon");
    }

    async fn a_message_that_is_unknown_or_not_the_users_is_404_and_cancels_nothing(store: Store) {
        let app = App::with(store).await;
        app.ask("s", "one").await;
        for named in [json!("none"), json!("\0"), app.message_id("s", 1).await] {
            assert_eq!(edit(&app, &named, "x").await.refused(404)["code"], "message_not_found");
        }
        let (running, _gate) = app.hold("s").await;
        let instead = |named: &serde_json::Value| {
            app.chat(json!({"sessionId": "s", "message": "x", "fromMessage": named, "ifBusy": "cancel"}))
        };

        instead(&json!("none")).await.refused(404);
        assert_eq!(app.session("s").await["status"], "running");

        instead(&running.seen.named("messageAddedEvent")[0]["message"]["trackingId"]).await.ok();
        assert_eq!(app.model.last().transcript(), ["user: one", "assistant: echo: one", "user: x"]);
    }

    async fn pages_of_a_branch_hold_its_messages_and_turns_and_no_others(store: Store) {
        let app = App::with(store).await;
        let mut turns = Vec::new();
        for question in ["one", "two", "three"] {
            app.ask("s", "draft").await;
            turns.push(edit(&app, &app.message_id("s", 2 * turns.len()).await, question).await.ok()["turnId"].take());
        }

        let (mut seen, mut before) = (Vec::new(), String::new());
        for _ in 0..3 {
            let page = app.get("/sessions/s?limit=2").query("before", &before).await.ok();
            seen.splice(..0, items(&page["turns"]).iter().map(|turn| turn["turnId"].clone()));
            assert_lacks(&page["messages"].to_string(), "draft");
            before = string(&page["olderCursor"]).into();
        }

        assert_eq!((seen, before.as_str()), (turns, ""));
    }
);

on_databases!(
    async fn an_edit_whose_process_dies_goes_on_on_its_own_branch(store: Store) {
        let app = App::over(store).short_lease().start().await;
        app.ask("s", "one").await;
        app.ask("s", "two").await;
        app.model.script([Reply::says("so far").hang()]);
        let body = json!({"sessionId": "s", "message": "deux", "fromMessage": app.message_id("s", 2).await});
        let turn = app.post("/chat/stream", body).stream().await.until_text("so far").await[0].id;

        let app = app.restart().await;
        app.resume("s", turn - 1).events().await.whole_turn();

        assert_eq!(app.model.last().transcript(), ["user: one", "assistant: echo: one", "user: deux"]);
        assert_eq!(items(&app.session("s").await["messages"][2]["metadata"]["versions"]).len(), 2);
    }
);
