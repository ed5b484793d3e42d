//! A retry goes on from the last finished step.

use serde_json::json;

use crate::support::*;

fn retry(app: &App) -> Call {
    app.chat(json!({"sessionId": "s", "retry": true}))
}

on_every_store!(
    async fn finished_calls_keep_their_results_and_unknown_ones_stay_refused(store: Store) {
        let bank =
            Api::serving(|request| Answer::json(json!("paid")).status(if request.path == "/pay" { 200 } else { 504 }));
        let tool = |name| json!({"description": "A write", "method": "POST", "url": format!("{}/{name}", bank.url)});
        let app =
            App::over(store).tools(json!({"httpTools": {"pay": tool("pay"), "wire": tool("wire")}})).start().await;
        app.model.script([
            Reply::calls_each(&["pay", "wire"]),
            Reply::refuses(403, "No."),
            Reply::calls_each(&["wire"]),
        ]);
        let failed = app.chat(json!({"sessionId": "s", "message": "go"})).await.refused(502);
        // A visit to another branch makes the session forget nothing about this one.
        let question = app.message_id("s", 0).await;
        app.model.script_for("other", [Reply::says("Hello.")]);
        app.chat(json!({"sessionId": "s", "message": "other", "fromMessage": question})).await.ok();
        app.activate("s", &question).await.ok();

        assert_eq!(retry(&app).await.ok()["reply"], "ok");

        let turns = app.session("s").await["turns"].take();
        assert_eq!((bank.requests().len(), each(&turns[1]["calls"], "outcome")), (2, vec!["refused"]));
        assert_eq!((&turns[0]["superseded"], &turns[1]["continues"]), (&json!(true), &failed["turnId"]));
        assert_eq!(retry(&app).await.refused(409)["code"], "nothing_to_retry");
    }

    async fn the_text_that_a_cancel_cut_short_stays_as_a_version(store: Store) {
        let app = App::with(store).await;
        let _running = app.hold("s").await;
        app.cancel("s").await;
        let cut = app.message_id("s", 1).await;

        retry(&app).await.ok();

        assert_eq!(app.history("s").await, ["user: hold", "assistant: echo: hold"]);
        app.activate("s", &cut).await.ok();
        assert_eq!(app.session("s").await["turns"][0]["stopReason"], "cancelled");
    }

    async fn there_is_nothing_to_retry_in_a_new_or_paused_session(store: Store) {
        let app = App::over(store).env("APPROVAL_REQUIRED_TOOLS", "calculate").start().await;
        assert_eq!(retry(&app).await.refused(409)["code"], "nothing_to_retry");

        app.model.script([Reply::calculates(&["1"])]);
        app.ask("s", "go").await;

        assert_eq!(retry(&app).await.refused(409)["code"], "nothing_to_retry");
    }
);
