//! Older turns become a summary, which loses nothing that is stored and belongs to its own path.

use serde_json::json;

use crate::support::*;

/// Enough turns to call for the first summary.
const FIRST: usize = 6;

on_every_store!(
    async fn a_long_conversation_keeps_its_facts_in_a_small_request(store: Store) {
        let app = App::over(store).small_context().start().await;

        app.talk("s", 0..30).await;

        let request = app.model.last();
        assert_eq!(facts_in(&request), facts(0..30));
        assert!(request.text.len() < 32_000 && !request.system.contains("FACT"));
        assert_eq!(app.history("s").await.len(), 60);
    }

    async fn a_summary_serves_the_branches_below_it_and_no_other(store: Store) {
        let app = App::over(store).small_context().start().await;
        app.talk("s", 0..FIRST).await;
        app.summaries("written", 1).await;
        let (early, late) = (app.message_id("s", 2).await, app.message_id("s", 2 * FIRST - 2).await);

        app.chat(json!({"sessionId": "s", "message": "Instead", "fromMessage": late})).await.ok();
        assert_eq!(facts_in(&app.model.last()), facts(0..FIRST - 1));
        assert_contains(&app.model.last().text, "Notes:");

        app.chat(json!({"sessionId": "s", "message": "Again", "fromMessage": early})).await.ok();
        app.ask("s", "And on").await;
        assert_eq!(facts_in(&app.model.last()), facts(0..1));
    }

    async fn an_answer_is_not_lost_behind_a_summary_that_ends_at_its_failed_turn(store: Store) {
        let fails = || Reply::refuses(403, "no");
        let failures = [("regenerate", vec![fails()]), ("retry", vec![Reply::calculates(&["1"]), fails()])];
        for (again, failure) in failures {
            let app = App::over(store).small_context().start().await;
            app.talk("s", 0..3).await;
            app.model.script(failure);
            let long = json!({"sessionId": "s", "message": "lorem ipsum ".repeat(600)});
            assert_eq!(app.chat(long).await.status, 502);
            app.summaries("written", 1).await;
            app.model.respond(move |request| is_summary_request(request).then(fails));
            app.model.script([Reply::says("The late answer.")]);
            app.chat(json!({"sessionId": "s", again: true})).await.ok();

            app.ask("s", "And on").await;

            let request = app.model.requests().into_iter().rfind(|request| !is_summary_request(request)).unwrap();
            assert_contains(&request.text, "The late answer.");
        }
    }
);

on_databases!(
    async fn a_kill_during_a_summary_loses_nothing(store: Store) {
        let app = App::over(store).small_context().start().await;
        app.model.respond(|request| is_summary_request(request).then(|| Reply::says("Half of the no").hang()));
        app.talk("s", 0..FIRST).await;
        until("a summary to begin", async || !app.summary_requests().is_empty()).await;

        let app = app.kill().await.small_context().start().await;
        assert_eq!(app.builder.database().count("summaries").await, 0);
        app.talk("s", FIRST..FIRST + 1).await;
        app.summaries("written", 1).await;
        app.ask("s", "What do you know?").await;

        assert_eq!(facts_in(&app.model.last()), facts(0..FIRST + 1));
    }

    async fn a_deletion_during_a_summary_leaves_nothing_behind(store: Store) {
        let (app, gate) = (App::over(store).small_context().start().await, Gate::default());
        app.talk("kept", 0..FIRST).await;
        app.summaries("written", 1).await;
        let held = Reply::new().wait(&gate).text("Notes");
        app.model.respond(move |request| is_summary_request(request).then(|| held.clone()));
        app.talk("s", 0..FIRST).await;
        until("a summary to begin", async || app.summary_requests().len() == 2).await;

        app.delete("s").await;
        gate.open();

        let database = app.builder.database();
        until("its usage", async || database.count("model_calls").await == 2 * FIRST as i64 + 2).await;
        app.delete("kept").await;
        assert_eq!(database.count("summaries").await, 0);
    }

    async fn a_damaged_summary_is_passed_over(store: Store) {
        let app = App::over(store).small_context().start().await;
        app.talk("s", 0..FIRST).await;
        app.summaries("written", 1).await;

        app.builder.database().execute("UPDATE summaries SET summary = '{'").await;

        app.ask("s", "What do you know?").await;
        assert_eq!(facts_in(&app.model.last()), facts(0..FIRST));
    }
);

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn two_nodes_may_summarise_one_session_at_once() {
    let (one, gate) = (App::over(Store::Postgres).small_context().start().await, Gate::default());
    let (two, held) = (one.another().await, Reply::new().wait(&gate));
    one.model.respond(move |request| {
        is_summary_request(request).then(|| held.clone().text(&format!("{:?}", facts_in(request))))
    });
    one.talk("s", 0..FIRST).await;
    two.chat(json!({"sessionId": "s", "regenerate": true})).await.ok();
    until("both to begin", async || one.summary_requests().len() == 2).await;

    gate.open();
    tokio::join!(one.summaries("written", 1), two.summaries("written", 1));

    two.ask("s", "What do you know?").await;
    assert_eq!((facts_in(&two.model.last()), one.builder.database().count("summaries").await), (facts(0..FIRST), 1));
}

#[tokio::test]
async fn a_long_backlog_is_summarised_in_pieces_that_the_model_takes() {
    let app = App::over(Store::Sqlite).small_context().env("HISTORY_MAX_MESSAGES", 2).start().await;
    app.talk("s", 0..30).await;
    assert!(app.summary_requests().is_empty() && app.model.last().tool_names() == ["calculate"]);
    let app = app.kill().await.unset("HISTORY_MAX_MESSAGES").start().await;
    app.model.respond(|request| match request.text.len() {
        _ if !is_summary_request(request) => None,
        8000.. => Some(Reply::refuses(400, "prompt is too long")),
        _ => Some(Reply::says(&format!("{:?}", facts_in(request)))),
    });

    until("every fact to be known", async || {
        app.ask("s", "Well?").await;
        facts_in(&app.model.last()) == facts(0..30) && app.model.last().text.len() < 20_000
    })
    .await;
}

#[tokio::test]
async fn a_summary_that_is_cut_short_is_not_used_and_is_tried_less_and_less_often() {
    let app = App::builder().small_context().start().await;
    app.model.respond(|request| is_summary_request(request).then(|| Reply::says("Half").stop("max_tokens")));

    app.talk("s", 0..FIRST + 16).await;

    app.summaries("failed", 1).await;
    assert!(app.summary_requests().len() <= 6);
    assert_lacks(&app.model.last().text, "Half");
    assert!(app.model.last().text.len() < 40_000 && app.model.last().tool_names().contains(&"recall"));
}

#[tokio::test]
async fn no_summary_is_paid_for_when_the_prompt_alone_is_over_the_limit() {
    let app = App::builder().small_context().env("SYSTEM_PROMPT", "Be kind. ".repeat(3000)).start().await;
    for _ in 0..5 {
        app.ask("s", "hi").await;
    }
    assert_eq!((app.model.requests().len(), app.model.last().messages.len()), (5, 9));
}

#[tokio::test]
async fn an_overflow_is_met_with_a_summary_that_leaves_the_running_turn_whole() {
    let app = App::builder().small_context().start().await;
    app.talk("s", 0..3).await;
    app.model.script([Reply::calculates(&["6 * 7"]), Reply::refuses(400, "prompt is too long")]);

    app.ask("s", "Sum it").await;

    let request = app.model.last();
    assert_eq!((facts_in(&request), request.question(), request.messages.len()), (facts(0..3), "Sum it", 3));
}

#[tokio::test]
async fn a_model_that_takes_nothing_ends_the_turn_and_no_other() {
    let app = App::builder().small_context().start().await;
    app.talk("s", 0..3).await;
    app.model.respond(|_| Some(Reply::refuses(400, "prompt is too long")));

    assert_eq!(app.turn("s", "More").await.error()["code"], "context_overflow");

    assert!(app.model.requests().len() < 16);
    app.model.respond(|_| None);
    app.ask("s", "Short").await;
}

#[tokio::test]
async fn the_models_own_count_brings_a_summary_sooner() {
    let app = App::builder().provider(Provider::OpenAi).small_context().start().await;
    app.talk("s", 0..2).await;
    let usage =
        json!({"choices": [{"delta": {"content": "Yes."}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 3900}});
    app.model.script([Reply::raw([format!("data: {usage}\n\n")])]);

    app.ask("s", "Dense text").await;

    app.summaries("written", 1).await;
}

#[tokio::test]
async fn long_results_of_a_short_conversation_are_cut_after_the_next_turn() {
    let mcp = Mcp::builder(Era::Handshake).tool("read", Outcome::text(&"row ".repeat(5000))).start();
    let app = App::builder().small_context().env("CONTEXT_MAX_TOKENS", 6000).mcp(&mcp).start().await;
    app.model.script([Reply::calls_each(&["read"])]);
    app.ask("s", "Read it").await;

    until("a small request", async || {
        app.ask("s", "hi").await;
        app.model.last().text.len() < 10_000
    })
    .await;

    assert!(app.model.requests().len() < 12);
}

#[tokio::test]
async fn a_user_does_not_wait_in_every_turn_for_a_summary_that_fails() {
    let app = App::builder().small_context().start().await;
    app.talk("s", 0..3).await;
    app.model.respond(|request| match is_summary_request(request) {
        true => Some(Reply::says("Half").stop("max_tokens")),
        false => (request.messages.len() > 3).then(|| Reply::refuses(400, "prompt is too long")),
    });

    for question in ["one", "two", "three"] {
        app.ask("s", question).await;
    }

    assert_eq!(app.summary_requests().len(), 1);
}
