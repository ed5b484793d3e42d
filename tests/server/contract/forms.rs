//! A submission belongs to its form, and happens once.

use serde_json::{Value, json};

use crate::support::*;

/// Gives the ids of two forms that the model has drawn.
async fn with_forms(store: Store, bank: &Api) -> (App, [Value; 2]) {
    let tools = json!({
        "httpTools": {"pay": {"description": "Pay", "method": "POST", "url": bank.url}},
        "componentTools": {"form": {"description": "A form", "component": "form", "submitTo": "pay"}},
    });
    let app = App::over(store).tools(tools).start().await;
    app.model.script([Reply::calls_each(&["form", "form"])]);
    app.ask("s", "go").await;
    let drawn = app.session("s").await["components"].take();
    (app, [0, 1].map(|index| drawn[index]["toolUseId"].clone()))
}

fn submit(app: &App, form: &Value, sum: u32) -> Call {
    app.direct("pay", json!({"sum": sum}), json!({"sessionId": "s", "form": form}))
}

on_every_store!(
    async fn of_two_submissions_at_once_one_runs_and_no_branch_forgets_it(store: Store) {
        let bank = Api::answering(200, json!({}));
        let (app, [_, form]) = with_forms(store, &bank).await;
        app.ask("s", "before").await;

        let statuses = tokio::join!(submit(&app, &form, 5).status(), submit(&app, &form, 5).status());
        app.chat(json!({"sessionId": "s", "message": "instead", "fromMessage": app.message_id("s", 4).await}))
            .await
            .ok();

        assert!(matches!(statuses, (200, 409) | (409, 200)), "{statuses:?}");
        assert_eq!(submit(&app, &form, 6).await.refused(409)["code"], "already_submitted");
        let drawn = app.session("s").await["components"].take();
        assert_eq!((drawn[0].get("submission"), &drawn[1]["submission"]["input"]), (None, &json!({"sum": 5})));
        assert_eq!(bank.requests().len(), 1);
    }

    async fn a_form_stays_open_after_a_failure_but_not_after_an_unknown_outcome(store: Store) {
        let bank = Api::answering(422, json!({}));
        let (app, [form, _]) = with_forms(store, &bank).await;
        assert_eq!(submit(&app, &json!("none"), 1).await.refused(404)["code"], "form_not_found");

        assert_eq!(submit(&app, &form, 1).await.ok()["outcome"], "ran");
        bank.answer(Answer::json(json!({})).status(504));
        assert_eq!(submit(&app, &form, 2).await.ok()["outcome"], "unknown");

        submit(&app, &form, 3).await.refused(409);
    }
);
