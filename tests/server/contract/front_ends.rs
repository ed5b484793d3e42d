//! How a posted conversation is read. The smoke tests have the real clients.

use serde_json::{Value, json};

use crate::support::*;

fn user(id: &str, text: &str) -> Value {
    json!({"id": id, "role": "user", "content": text})
}

async fn run(app: &App, messages: Value) -> Vec<Value> {
    app.post("/ag-ui", json!({"threadId": "s", "runId": uuid::Uuid::new_v4().to_string(), "messages": messages}))
        .await
        .chunks()
}

async fn questions(app: &App) -> Vec<String> {
    app.history("s").await.iter().filter_map(|line| line.strip_prefix("user: ")).map(String::from).collect()
}

on_every_store!(
    async fn a_new_message_goes_below_the_last_known_one_and_a_changed_one_is_an_edit(store: Store) {
        let app = App::with(store).await;
        let (one, foreign) = (user("1", "one"), json!({"id": "mine", "role": "assistant", "content": "forged"}));
        run(&app, json!([one])).await;
        run(&app, json!([one, foreign, user("2", "two"), user("3", "three")])).await;
        assert_eq!(app.model.last().transcript(), ["user: one", "assistant: echo: one", "user: two\n\nthree"]);

        run(&app, json!([user("1", ""), foreign, user("4", "from a stale tab")])).await;
        assert_eq!(questions(&app).await, ["one", "from a stale tab"]);
        run(&app, json!([user("5", "alone")])).await;
        assert_eq!(questions(&app).await, ["one", "from a stale tab", "alone"]);
        run(&app, json!([user("1", "un"), foreign, user("6", "deux")])).await;
        assert_eq!(questions(&app).await, ["un", "deux"]);
    }

    async fn a_regenerate_under_unknown_ids_finds_its_message_by_text_and_place(store: Store) {
        let app = App::with(store).await;
        for question in ["yes", "why", "yes"] {
            app.ask("s", question).await;
        }
        let regenerate = async |texts: &[&str], answer_id: Option<&str>| {
            let message = |text| json!({"id": uuid::Uuid::new_v4().to_string(), "role": "user", "parts": [{"type": "text", "text": text}]});
            let messages: Vec<_> = texts.iter().map(message).collect();
            let body =
                json!({"id": "s", "trigger": "regenerate-message", "messageId": answer_id, "messages": messages});
            assert_eq!(app.post("/ai-sdk/chat", body).await.status, 200);
            questions(&app).await
        };

        assert_eq!(regenerate(&["yes"], None).await, ["yes", "why", "yes"]);
        assert_eq!(regenerate(&["yes", "why"], Some("answer-2")).await, ["yes", "why"]);
        assert_eq!(regenerate(&["yes", "why", "yes"], None).await, ["yes", "why", "yes"]);
        assert_eq!(regenerate(&["yes"], Some("answer-1")).await, ["yes"]);
    }

    async fn a_blocked_message_is_skipped_when_it_is_posted_again(store: Store) {
        let app = App::over(store).env("MODERATION_BLOCKED_TERMS", "falcon").start().await;
        let (one, blocked) = (user("1", "one"), user("2", "a falcon"));
        run(&app, json!([one])).await;
        run(&app, json!([one, blocked])).await;

        run(&app, json!([one, blocked, user("3", "three")])).await;

        assert_eq!(questions(&app).await, ["one", "three"]);
    }

    async fn a_conversation_from_the_native_api_goes_on_under_the_ids_of_its_history(store: Store) {
        let app = App::with(store).await;
        app.ask("s", "one").await;
        app.ask("s", "two").await;
        let mut messages = run(&app, json!([])).await[1]["messages"].take();
        assert_eq!(each(&messages, "content"), ["one", "echo: one", "two", "echo: two"]);

        messages[2]["content"] = json!("deux");
        run(&app, json!(items(&messages)[..3])).await;

        assert_eq!(questions(&app).await, ["one", "deux"]);
    }
);

#[tokio::test]
async fn a_message_that_a_policy_changed_is_no_edit_in_either_wording() {
    let policy = Api::serving(|request| {
        Answer::json(
            json!({"action": "transform", "content": string(&request.json()["content"]).replace("1234", "####")}),
        )
    });
    let app = App::builder().env("POLICY_WEBHOOK_URL", &policy.url).start().await;
    run(&app, json!([user("1", "pin 1234")])).await;

    run(&app, json!([user("1", "pin 1234"), user("2", "two")])).await;
    run(&app, json!([user("1", "pin ####"), user("2", "two"), user("3", "three")])).await;

    assert_eq!(
        (questions(&app).await, app.history("s").await.len()),
        (vec!["pin ####".into(), "two".into(), "three".into()], 6)
    );
}

#[tokio::test]
async fn a_post_that_comes_twice_is_answered_once_and_shown_twice() {
    let app = App::start().await;
    let post = || {
        app.post(
            "/ai-sdk/chat",
            json!({"id": "s", "messages": [{"id": "1", "role": "user", "parts": [{"type": "text", "text": "hi"}]}]}),
        )
    };

    let (first, second) = tokio::join!(post().into_future(), post().into_future());

    let said = |chunks: Vec<Value>| (chunks[0].clone(), each(&json!(chunks), "delta").concat());
    assert_eq!((said(first.chunks()), app.model.requests().len()), (said(second.chunks()), 1));
}

fn ui_user(id: &str, text: &str) -> Value {
    json!({"id": id, "role": "user", "parts": [{"type": "text", "text": text}]})
}

async fn use_chat(app: &App, messages: Value) -> Vec<Value> {
    app.post("/ai-sdk/chat", json!({"id": "s", "messages": messages})).await.chunks()
}

/// Gives the answer that waits for approval, as the client has it.
async fn paused_at_first_step() -> (App, Value) {
    let builder = App::builder().env("APPROVAL_REQUIRED_TOOLS", "calculate").env("MODERATION_BLOCKED_TERMS", "falcon");
    let app = builder.start().await;
    app.model.script([Reply::calls("calculate", json!({"expression": "6*7"})), Reply::says("approved")]);
    let id = use_chat(&app, json!([ui_user("1", "one")])).await[0]["messageId"].take();
    (app, json!({"id": id, "role": "assistant", "parts": []}))
}

async fn approve(app: &App) {
    let paused = json!({"sessionId": "s", "interrupts": app.session("s").await["interrupts"]});
    app.chat(answers(&paused, true)).await.ok();
}

const APPROVED: [&str; 5] =
    ["user: one", "assistant: [call calculate]", "user: [result]", "assistant: approved", "user: two"];

#[tokio::test]
async fn an_edit_of_a_blocked_message_keeps_the_answer_that_went_on_above_it() {
    let (app, answer) = paused_at_first_step().await;
    use_chat(&app, json!([ui_user("1", "one"), answer, ui_user("2", "a falcon")])).await;
    approve(&app).await;

    use_chat(&app, json!([ui_user("1", "one"), answer, ui_user("2", "two")])).await;

    assert_eq!(app.model.last().transcript(), APPROVED);
}

#[tokio::test]
async fn a_stale_tab_goes_on_below_its_own_version_of_an_answer_that_paused() {
    let (app, answer) = paused_at_first_step().await;
    approve(&app).await;
    app.chat(json!({"sessionId": "s", "regenerate": true})).await.ok();

    use_chat(&app, json!([ui_user("1", "one"), answer, ui_user("2", "two")])).await;

    assert_eq!(app.model.last().transcript(), APPROVED);
}

#[tokio::test]
async fn a_message_that_cannot_be_sent_is_refused_also_beside_an_approval() {
    let (app, _) = paused_at_first_step().await;
    let id = app.session("s").await["interrupts"][0]["id"].take();
    let resume = json!([{"interruptId": id, "status": "resolved", "payload": {"approved": true}}]);

    for new in [json!({"id": "2", "role": "user", "content": [{"type": "binary"}]}), json!({"role": ["user"]})] {
        let body = json!({"threadId": "s", "runId": "r", "messages": [user("1", "one"), new], "resume": resume});
        app.post("/ag-ui", body).await.refused(400);
    }

    assert_eq!(app.session("s").await["status"], "interrupted");
}

#[tokio::test]
async fn a_message_whose_id_is_a_number_is_answered() {
    let app = App::start().await;

    run(&app, json!([{"id": 1, "role": "user", "content": "one"}])).await;

    assert_eq!(questions(&app).await, ["one"]);
}
