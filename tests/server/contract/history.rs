//! What a session keeps of its turns, and what it takes back.

use serde_json::json;

use crate::support::*;

on_every_store!(
    async fn ids_rise_through_the_session_and_name_its_turns(store: Store) {
        let app = App::with(store).await;
        let first = app.turn("s", "one").await;
        let second = app.turn("s", "two").await;

        let turn_id = first.last_id() + 1;
        assert_eq!(
            second[0],
            Event { id: turn_id, name: "session".into(), data: json!({"sessionId": "s", "turnId": turn_id}) }
        );
        assert_eq!(second.done()["turnId"], turn_id);
    }

    async fn a_session_remembers_itself_and_no_other(store: Store) {
        let app = App::with(store).await;
        app.ask("a", "my word is plum").await;
        app.ask("b", "hello").await;
        assert_eq!(app.model.last().transcript(), ["user: hello"]);

        app.ask("a", "again").await;
        assert_eq!(
            app.model.last().transcript(),
            ["user: my word is plum", "assistant: echo: my word is plum", "user: again"]
        );
    }

    async fn regenerate_takes_back_all_that_follows_the_last_question(store: Store) {
        let app = App::with(store).await;
        app.ask("s", "one").await;
        app.model.script([Reply::calculates(&["1"]), Reply::says("first try"), Reply::says("second try")]);
        app.ask("s", "two").await;
        let before = app.session("s").await;

        let events = app.post("/chat/stream", json!({"sessionId": "s", "regenerate": true})).events().await;

        let removed: Vec<_> = items(&before["messages"])[3..].iter().map(|message| &message["trackingId"]).collect();
        assert_eq!(
            events.named("messagesRemovedEvent"),
            [&json!({"type": "messagesRemovedEvent", "trackingIds": removed})]
        );
        assert_eq!(app.model.last().transcript(), ["user: one", "assistant: echo: one", "user: two"]);
        assert_eq!(app.history("s").await, ["user: one", "assistant: echo: one", "user: two", "assistant: second try"]);
    }

    async fn regenerate_answers_a_question_whose_turn_failed(store: Store) {
        let app = App::with(store).await;
        app.model.script([Reply::refuses(403, "No.")]);
        app.turn("s", "one").await.error();

        app.chat(json!({"sessionId": "s", "regenerate": true})).await.ok();

        assert_eq!(app.history("s").await, ["user: one", "assistant: echo: one"]);
    }

    async fn regenerate_with_nothing_to_answer_is_refused(store: Store) {
        let app = App::with(store).await;
        for body in [json!({"regenerate": true}), json!({"regenerate": true, "sessionId": "unknown"})] {
            assert_eq!(app.chat(body).await.refused(409)["code"], "nothing_to_regenerate");
        }
        assert_eq!(app.model.requests().len(), 0);
    }

    async fn any_unicode_is_kept_unchanged(store: Store) {
        let app = App::over(store).provider(Provider::Anthropic).start().await;
        let text = "\0আমি 🙂\r\n\ndata: x\u{2028}\"'\\u0000";
        app.model.script([Reply::says(text).call("calculate", json!({"expression": text}))]);
        let context = json!({"user_id": "আমি", "roles": [text], "attributes": {text: text}});
        let body = json!({"sessionId": "s", "message": text, "execution_context": context});

        let events = app.post("/chat/stream", body).events().await;

        assert_eq!(events.text(), format!("{text}ok"));
        assert_eq!(app.resume("s", 0).events().await, events);
        assert_eq!(app.history("s").await[..2], [format!("user: {text}"), format!("assistant: {text}")]);
        assert_contains(each(&app.get("/sessions").query("userId", "আমি").await.ok()["sessions"], "title")[0], "আমি");
    }

    async fn ids_that_differ_only_in_case_or_spaces_name_different_sessions(store: Store) {
        let app = App::with(store).await;
        for id in ["a", "A", "a ", "%", "_", "é", "e\u{301}", "'; --"] {
            assert_eq!(app.ask(id, "hi").await["turnId"], 1, "{id:?}");
        }
    }

    async fn the_model_gets_the_latest_whole_turns_and_the_store_keeps_all(store: Store) {
        let app = App::over(store).env("HISTORY_MAX_MESSAGES", 6).start().await;
        for question in ["one", "two", "three"] {
            app.model.script([Reply::calculates(&["1"])]);
            app.ask("s", question).await;
        }

        app.ask("s", "four").await;

        assert_eq!(
            app.model.last().transcript(),
            ["user: three", "assistant: [call calculate]", "user: [result]", "assistant: ok", "user: four"]
        );
        assert_eq!(app.history("s").await.len(), 14);
    }

    async fn regenerate_finds_a_question_from_before_the_window(store: Store) {
        let app = App::over(store).env("HISTORY_MAX_MESSAGES", 1).start().await;
        app.model.script(vec![Reply::calculates(&["1"]); 3]);
        app.ask("s", "go").await;

        app.chat(json!({"sessionId": "s", "regenerate": true})).await.ok();

        assert_eq!(app.history("s").await, ["user: go", "assistant: echo: go"]);
    }

    async fn a_session_shows_its_latest_200_messages(store: Store) {
        let builder = App::over(store).env("MAX_MODEL_CALLS_PER_TURN", 10);
        let app = builder.env("HISTORY_MAX_MESSAGES", 1).start().await;
        for _ in 0..11 {
            app.model.script(vec![Reply::calls("unknown", json!({})); 9]);
            app.ask("s", "go").await;
        }

        let latest = app.session("s").await;
        let older =
            app.get("/sessions/s").query("before", latest["olderCursor"].to_string().trim_matches('"')).await.ok();

        assert_eq!((items(&latest["messages"]).len(), items(&older["messages"]).len()), (200, 20));
        assert_eq!(older.get("olderCursor"), None);
    }

    async fn a_page_of_messages_is_bounded_in_bytes(store: Store) {
        let app = App::over(store).env("HISTORY_MAX_MESSAGES", 1).start().await;
        for _ in 0..6 {
            app.model.script([Reply::says("Noted.")]);
            app.ask("s", &"x".repeat(1_000_000)).await;
        }

        let latest = app.session("s").await;
        let older = app.get("/sessions/s").query("before", string(&latest["olderCursor"])).await.ok();

        assert_eq!((items(&latest["messages"]).len(), items(&older["messages"]).len()), (10, 2));
    }

    async fn sessions_that_write_at_once_each_get_their_own_log(store: Store) {
        let app = App::over(store).start().await;
        let converse = async |session: String| {
            let mut events = Vec::new();
            for _ in 0..3 {
                let turn = app.turn(&session, &session).await;
                assert_eq!(turn.whole_turn()["reply"], format!("echo: {session}"));
                events.extend(turn);
            }
            let mut stored = app.get(&format!("/sessions/{session}/events")).stream().await;
            assert_eq!(stored.until(|seen| seen.len() == events.len()).await, events);
        };
        futures_util::future::join_all((0..24).map(|session| converse(session.to_string()))).await;
    }
);
