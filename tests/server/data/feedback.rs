//! Rating messages.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

async fn path_of(client: &Client, session: &str, index: usize) -> String {
    format!("/sessions/{session}/messages/{}/feedback", string(&client.message_id(session, index).await))
}

fn put(client: &Client, path: &str, feedback: Value) -> Call {
    client.call(Method::PUT, path).json(feedback)
}

on_every_store!(
    async fn feedback_stays_with_its_message_until_it_is_replaced_or_taken_back(store: Store) {
        let app = App::over(store).secured().env("MODERATION_BLOCKED_TERMS", "zounds").start().await;
        let (alice, bob) = (app.user("alice"), app.user("bob"));
        alice.ask("s", "hi").await;
        let (path, first) = (path_of(&alice, "s", 1).await, alice.message_id("s", 1).await);
        let shown = async || alice.session("s").await["messages"][1]["metadata"]["feedback"].take();
        let feedback = json!({"rating": "down", "comment": "Too curt \0 🙂"});

        assert_eq!(put(&alice, &path, feedback.clone()).await.ok(), feedback);

        put(&bob, &path, json!({"rating": "up"})).await.refused(404);
        bob.call(Method::DELETE, &path).await.refused(404);
        for wrong in [
            json!({"rating": 5}),
            json!({"comment": "x"}),
            json!({"rating": "up", "comment": "x".repeat(4001)}),
            json!({"rating": "up", "comment": "Zounds!"}),
        ] {
            put(&alice, &path, wrong).await.refused(400);
        }
        let unknown = put(&alice, "/sessions/s/messages/none/feedback", feedback.clone()).await;
        assert_eq!(unknown.refused(404)["code"], "message_not_found");
        alice.chat(json!({"sessionId": "s", "regenerate": true})).await.ok();
        assert_eq!(shown().await, Value::Null);
        alice.activate("s", &first).await.ok();
        assert_eq!(shown().await, feedback);

        let _running = alice.hold("s").await;
        put(&alice, &path, json!({"rating": "up", "comment": " "})).await.ok();
        assert_eq!(shown().await, json!({"rating": "up"}));
        for _ in 0..2 {
            assert_eq!(alice.call(Method::DELETE, &path).await.status, 204);
        }
        assert_eq!(shown().await, Value::Null);
        assert_eq!(app.caller(BACKEND_KEY).get("/feedback").await.ok(), json!({"feedback": []}));
    }

    async fn a_back_end_lists_feedback_in_pages_for_as_long_as_its_session_exists(store: Store) {
        let app = App::over(store).secured().start().await;
        let backend = app.caller(BACKEND_KEY);
        for (session, user, rating) in [("a", "alice", "down"), ("b", "bob", "up"), ("c", "alice", "up")] {
            let user = app.user(user);
            user.ask(session, "hi").await;
            put(&user, &path_of(&user, session, 1).await, json!({"rating": rating, "comment": session})).await.ok();
        }
        let listed = async |query: &str| {
            each(&backend.get(&format!("/feedback?{query}")).await.ok()["feedback"], "comment").concat()
        };

        let first = backend.get("/feedback?limit=2").await.ok();
        let expected = json!({"sessionId": "c", "userId": "alice", "trackingId": backend.message_id("c", 1).await,
            "rating": "up", "comment": "c", "excerpt": "echo: hi", "updatedAt": string(&first["feedback"][0]["updatedAt"])});
        assert_eq!((&first["feedback"][0], items(&first["feedback"]).len()), (&expected, 2));
        assert_eq!(listed(&format!("cursor={}", string(&first["nextCursor"]))).await, "a");
        assert_eq!([listed("rating=up").await, listed("userId=alice").await], ["cb", "ca"]);
        for query in ["rating=fine", "cursor=1_2", "limit=0"] {
            backend.get(&format!("/feedback?{query}")).await.refused(400);
        }
        app.user("alice").get("/feedback").await.refused(403);
        backend.delete("b").await;
        assert_eq!(listed("").await, "ca");
    }
);
