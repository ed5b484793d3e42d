//! Finding sessions by their words.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

/// The ids on all pages.
async fn found(client: &Client, path: &str, words: &str) -> Vec<String> {
    let (mut ids, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = client.get(path).query("q", words).query("cursor", &cursor).await.ok();
        ids.extend(each(&page["sessions"], "id").into_iter().map(String::from));
        cursor = string(&page["nextCursor"]).into();
        if cursor.is_empty() {
            return ids;
        }
    }
}

on_every_store!(
    async fn a_search_finds_the_callers_own_words_in_any_script_and_takes_them_as_text(store: Store) {
        let app = App::over(store).secured().start().await;
        let (alice, backend) = (app.user("alice"), app.caller(BACKEND_KEY));
        for (session, message) in
            [("de", "Die RÜCKGABE, Straße 5"), ("zh", "我想申请退款手续"), ("odd", "100% \"a_b\"\0\\ end")]
        {
            alice.ask(session, "Hello").await;
            alice.ask(session, message).await;
        }
        app.user("bob").ask("bob", "rückgabe").await;
        app.model.script([
            Reply::new().reasoning("pondering").call("calculate", json!({"expression": "6*7"})),
            Reply::says("ΟΔΟΣ"),
        ]);
        alice.ask("edited", "quokka").await;
        let first = alice.message_id("edited", 0).await;
        alice.chat(json!({"sessionId": "edited", "message": "numbat", "fromMessage": first})).await.ok();
        alice.call(Method::PATCH, "/sessions/edited").json(json!({"title": "Живность"})).await.ok();

        for (words, expected) in [
            ("strasse  ru\u{308}ckgabe hello", &["de"][..]),
            ("退款", &["zh"]),
            ("hello", &["odd", "zh", "de"]),
            ("%", &["odd"]),
            ("\"a_b\"\0\\", &["odd"]),
            ("ЖИВНОСТЬ οδος quokka numbat", &["edited"]),
            (" ", &["edited", "odd", "zh", "de"]),
        ] {
            assert_eq!(found(&alice, "/sessions", words).await, expected, "{words}");
            assert_eq!(found(&alice, "/sessions?limit=1", words).await, expected, "{words}, in pages");
        }
        for words in
            ["rückgabe 退款", "h_llo", "hello OR zebra", "hel*", "'; --", "trackingId", "pondering", "expression"]
        {
            assert_eq!(found(&alice, "/sessions", words).await, [""; 0], "{words}");
        }
        assert_eq!(found(&backend, "/sessions", "rückgabe").await, ["bob", "de"]);
        assert_eq!(found(&backend, "/sessions?userId=bob", "rückgabe").await, ["bob"]);
        assert_eq!(found(&alice, "/sessions?userId=bob", "rückgabe").await, [""; 0]);
        assert_eq!(found(&alice, "/sessions?status=running", "hello").await, [""; 0]);
        for too_much in ["x".repeat(1001), (0..33).map(|number| format!("{number} ")).collect()] {
            assert_contains(
                string(&alice.get("/sessions").query("q", &too_much).await.refused(400)["error"]),
                "q must",
            );
        }
    }

    async fn a_search_goes_on_past_many_sessions_and_long_messages_that_lack_its_words(store: Store) {
        let app = App::over(store).env("HISTORY_MAX_MESSAGES", 2).start().await;
        app.model.respond(|_| Some(Reply::says("ok")));
        for message in ["a ".repeat(300_000), "b ".repeat(300_000), "needle".into()] {
            app.ask("oldest", &message).await;
        }
        futures_util::future::join_all((0..70).map(async |number| app.ask(&format!("s{number}"), "hay").await)).await;

        assert_eq!(found(&app, "/sessions", "needle").await, ["oldest"]);
        assert_eq!(found(&app, "/sessions?limit=64", "hay").await.len(), 70);
    }
);

on_databases!(
    async fn sessions_of_format_1_are_found_before_and_after_their_text_is_folded(store: Store) {
        let mut builder = App::over(store);
        if store == Store::Sqlite {
            builder = builder.file("rejoin.db", include_bytes!("../fixtures/format-1.sqlite"));
        } else {
            builder.database().execute(include_str!("../fixtures/format-1.sql")).await;
        }
        let app = builder.start().await;
        let database = app.builder.database();
        let are_all_folded = async || database.count("messages WHERE search_text IS NULL").await == 0;
        until("the text to be folded", are_all_folded).await;
        assert_eq!(found(&app, "/sessions", "SHOW আমি there").await, ["finished"]);

        // As an older node would write them, and more than are folded at once.
        let copies = "UPDATE messages SET search_text = NULL;
            WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 600)
            INSERT INTO messages (session_key, event_id, message) SELECT key, 1000 + n, '{damaged' FROM numbers, sessions";
        database.execute(copies).await;
        assert_eq!(found(&app, "/sessions", "SHOW আমি there").await, ["finished"]);
        until("the text to be folded again", are_all_folded).await;
    }
);
