//! Listing, reading, renaming and deleting sessions.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

fn ids(page: &Value) -> Vec<&str> {
    items(&page["sessions"]).iter().map(|session| string(&session["id"])).collect()
}

/// Runs a turn and lets the server's clock move on, so that no two sessions tie for newest.
async fn touch(app: &App, session: &str) {
    let ended = app.ask(session, "hi").await["timestamp"].clone();
    until("the next millisecond", async || app.get("/health").await.ok()["timestamp"] != ended).await;
}

on_every_store!(
    async fn sessions_are_listed_by_newest_activity_in_pages(store: Store) {
        let app = App::with(store).await;
        for session in ["a", "b", "c/ü", "d", "a"] {
            touch(&app, session).await;
        }

        let first = app.get("/sessions?limit=3").await.ok();
        let second = app.get("/sessions?limit=3").query("cursor", string(&first["nextCursor"])).await.ok();

        assert_eq!((ids(&first), ids(&second), second.get("nextCursor")), (vec!["a", "d", "c/ü"], vec!["b"], None));
        let newest = &first["sessions"][0];
        let (created, updated) = (string(&newest["createdAt"]), string(&newest["updatedAt"]));
        assert_eq!(
            newest,
            &json!({"id": "a", "title": "hi", "status": "idle", "createdAt": created, "updatedAt": updated})
        );
        assert!(created < updated, "{newest}");
    }

    async fn the_list_is_filtered_by_status_and_by_user(store: Store) {
        let app = App::with(store).await;
        app.chat(json!({"sessionId": "idle", "message": "hi", "userId": "u1"})).await.ok();
        let _running = app.hold("running").await;

        for (query, expected) in [
            ("status=running", &["running"][..]),
            ("status=idle", &["idle"]),
            ("status=interrupted", &[]),
            ("userId=u1", &["idle"]),
            ("userId=u2", &[]),
        ] {
            assert_eq!(ids(&app.get(&format!("/sessions?{query}")).await.ok()), expected, "{query}");
        }
    }

    async fn a_session_holds_the_messages_that_its_events_added(store: Store) {
        let app = App::with(store).await;
        app.model.script([Reply::calculates(&["1"])]);
        let events = app.turn("s", "go").await;

        let session = app.session("s").await;

        let added: Vec<_> = events.named("messageAddedEvent").iter().map(|data| &data["message"]).collect();
        assert_eq!((&session["messages"], &session["lastEventId"]), (&json!(added), &json!(events.last_id())));
        assert_lacks(&session.to_string(), ":null");
    }

    async fn during_a_turn_a_session_stops_before_it_and_events_url_goes_on_from_there(store: Store) {
        let app = App::with(store).await;
        let first = app.turn("s", "one").await;
        let (stream, gate) = app.hold("s").await;

        let session = app.session("s").await;
        assert_eq!((&session["status"], &session["lastEventId"]), (&json!("running"), &json!(first.last_id())));
        assert_eq!(app.history("s").await, ["user: one", "assistant: echo: one"]);

        let mut follower = app.get(string(&session["eventsUrl"])).stream().await;
        gate.open();
        let second = stream.rest().await;
        assert_eq!(follower.until(|seen| seen.len() == second.len()).await, second);
    }

    async fn older_messages_are_read_page_by_page(store: Store) {
        let app = App::with(store).await;
        for message in ["one", "two", "three", "four"] {
            app.ask("s", message).await;
        }
        let all = app.session("s").await;

        let mut page = app.get("/sessions/s?limit=3").await.ok();
        let mut pages = vec![page["messages"].clone()];
        while let Some(cursor) = page.get("olderCursor") {
            page = app.get("/sessions/s?limit=3").query("before", cursor.to_string().trim_matches('"')).await.ok();
            pages.push(page["messages"].clone());
        }

        assert_eq!(pages, items(&all["messages"]).rchunks(3).map(|page| json!(page)).collect::<Vec<_>>());
    }

    async fn the_title_is_the_start_of_the_first_message_until_it_is_changed(store: Store) {
        let app = App::with(store).await;
        let long = "আমি🙂".repeat(200);
        app.ask("s", &long).await;
        app.ask("s", "two").await;
        let title = string(&app.session("s").await["title"]).trim_end_matches('…').to_owned();
        assert!(!title.is_empty() && title.len() < long.len() && long.starts_with(&title), "{title}");

        let rename = |body| app.call(Method::PATCH, "/sessions/s").json(body);
        assert_eq!(rename(json!({"title": "Mine"})).await.status, 200);
        for body in [json!({}), json!({"title": 5})] {
            assert_contains(string(&rename(body).await.refused(400)["error"]), "title");
        }
        app.ask("s", "three").await;

        assert_eq!(app.session("s").await["title"], "Mine");
    }

    async fn delete_stops_the_turn_and_closes_its_streams(store: Store) {
        let app = App::with(store).await;
        let (stream, _gate) = app.hold("s").await;
        let follower = app.get("/sessions/s/events").stream().await;

        app.delete("s").await;

        stream.rest().await;
        follower.rest().await;
        app.model.last().released().await;
        app.resume("s", 1).await.refused(404);
        assert_eq!(app.get("/sessions").await.ok(), json!({"sessions": []}));
    }

    async fn the_id_of_a_deleted_session_names_a_new_one(store: Store) {
        let app = App::with(store).await;
        let (_stream, gate) = app.hold("c/ü").await;
        app.delete("c%2F%C3%BC").await;
        gate.open();

        assert_eq!(app.ask("c/ü", "afresh").await["turnId"], 1);

        assert_eq!(app.model.last().transcript(), ["user: afresh"]);
        assert_eq!(app.history("c%2F%C3%BC").await, ["user: afresh", "assistant: echo: afresh"]);
    }
);
