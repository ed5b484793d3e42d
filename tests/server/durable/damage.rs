//! A row that is damaged harms only itself, and one that a later version wrote harms nothing.

use serde_json::json;

use crate::support::*;

const CUT_FIRST_MESSAGE: &str =
    "UPDATE messages SET message = substr(message, 1, 20) WHERE event_id = (SELECT min(event_id) FROM messages)";

fn replace_in_events(store: Store, old: &str, new: &str) -> String {
    let frames = match store {
        Store::Postgres => format!("convert_to(replace(convert_from(frames, 'UTF8'), '{old}', '{new}'), 'UTF8')"),
        _ => format!("CAST(replace(CAST(frames AS TEXT), '{old}', '{new}') AS BLOB)"),
    };
    format!("UPDATE batches SET frames = {frames}")
}

/// Kills a server in a call with side effects, runs `sql`, and gives the next server's end of that turn.
async fn recovered_after(store: Store, sql: &str) -> (App, serde_json::Value, Mcp) {
    let mcp = Mcp::builder(Era::Handshake).tool("charge", Outcome::Silence).start();
    let app = App::over(store).short_lease().mcp(&mcp).start().await;
    app.model.script(vec![Reply::calls_each(&["charge"]); 2]);
    app.begin("s", "go").await;
    mcp.called(1).await;
    let builder = app.kill().await;
    builder.database().execute(sql).await;

    let app = builder.start().await;
    until("the turn to end", async || app.session("s").await["status"] == "idle").await;
    let last = app.session("s").await["lastEventId"].as_u64().unwrap();
    let end = app.resume("s", last - 1).events().await.remove(0).data;
    (app, end, mcp)
}

on_databases!(
    async fn a_damaged_message_is_left_out_and_logged(store: Store) {
        let app = App::with(store).await;
        app.ask("hurt", "one").await;
        app.builder.database().execute(CUT_FIRST_MESSAGE).await;

        assert_eq!(app.ask("hurt", "two").await["reply"], "echo: two");

        assert_eq!(app.history("hurt").await, ["assistant: echo: one", "user: two", "assistant: echo: two"]);
        app.logs("Stored data is damaged session=\"hurt\"").await;
    }

    async fn a_recovered_turn_goes_on_past_a_damaged_older_message(store: Store) {
        let app = App::over(store).short_lease().start().await;
        app.ask("s", "one").await;
        let turn = app.hold("s").await.0.seen[0].id;
        let builder = app.kill().await;
        builder.database().execute(CUT_FIRST_MESSAGE).await;

        let events = builder.start().await.resume("s", turn - 1).events().await;

        assert_eq!(events.whole_turn()["reply"], "echo: hold");
    }

    async fn a_session_whose_state_is_damaged_goes_on_and_stays_its_owners(store: Store) {
        let app = App::over(store).secured().start().await;
        let [owner, other] = ["ada", "bob"].map(|user| app.caller(&user_token(json!({"sub": user}))));
        owner.ask("s", "one").await;
        app.builder.database().execute("UPDATE sessions SET state = '{'").await;

        other.get("/sessions/s").await.refused(404);
        owner.ask("s", "two").await;

        assert_eq!(owner.history("s").await.len(), 4);
    }

    async fn damage_to_a_running_turn_ends_it_and_repeats_no_call(store: Store) {
        for sql in [
            replace_in_events(store, r#"beforeToolCallEvent","toolUse""#, r#"beforeToolCallEvent","toolUsf""#),
            replace_in_events(store, r#""content":[{"toolUse""#, r#""content":[{"toolUsf""#),
            "DELETE FROM batches WHERE first_id = 1".into(),
            "UPDATE sessions SET state = '{'".into(),
        ] {
            let (app, end, mcp) = recovered_after(store, &sql).await;

            assert_eq!((&end["code"], mcp.calls().len()), (&json!("damaged_data"), 1), "{sql}");
            assert_lacks(&app.session("s").await.to_string(), "did not run");
            app.logs("Stored data is damaged session=\"s\"").await;
        }
    }

    async fn an_event_of_an_unknown_kind_stops_no_turn_and_repeats_no_call(store: Store) {
        let (_app, end, mcp) = recovered_after(store, &replace_in_events(store, "beforeToolCall", "later")).await;

        assert_eq!((&end["reply"], mcp.calls().len()), (&json!("ok"), 1));
    }

    async fn fields_and_blocks_of_a_later_version_are_kept_and_passed_on(store: Store) {
        let app = App::with(store).await;
        app.ask("s", "one").await;
        let later = r#"UPDATE messages SET message = replace(replace(message, '"content":[', '"content":[{"later":1},'),
                '"model":', '"mood":"calm","model":');
            UPDATE sessions SET state = replace(state, '"toolTimes"', '"later":2,"toolTimes"')"#;
        app.builder.database().execute(later).await;

        app.ask("s", "two").await;

        assert_eq!(app.model.last().transcript(), ["user: one", "assistant: echo: one", "user: two"]);
        let answer = &app.session("s").await["messages"][1];
        assert_eq!((&answer["content"][0], &answer["metadata"]["mood"]), (&json!({"later": 1}), &json!("calm")));
        assert_eq!(app.builder.database().count(r#"sessions WHERE state LIKE '%"later":2%'"#).await, 1);
    }
);

#[tokio::test]
async fn bytes_that_are_no_text_hide_no_session() {
    let app = App::with(Store::Sqlite).await;
    app.ask("s", "one").await;
    let damage = "UPDATE sessions SET title = CAST(x'ff' AS TEXT);
        UPDATE messages SET message = CAST(x'ff' AS TEXT) WHERE message LIKE '%echo%'";
    app.builder.database().execute(damage).await;

    assert_eq!(each(&app.get("/sessions").await.ok()["sessions"], "id"), ["s"]);
    assert_eq!(app.history("s").await, ["user: one"]);
}
