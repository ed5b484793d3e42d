//! A policy in any language, behind `POLICY_WEBHOOK_URL`.

use serde_json::{Value, json};

use crate::support::*;

/// A policy that gives this answer at one stage, and proceeds at the others.
fn answering(stage: &'static str, answer: Answer) -> Api {
    let proceed = Answer::json(json!({"action": "proceed"}));
    Api::serving(move |request| if request.json()["stage"] == stage { answer.clone() } else { proceed.clone() })
}

fn judged_by(policy: &Api) -> Builder {
    App::builder().env("POLICY_WEBHOOK_URL", format!("{}/judge", policy.url))
}

/// Runs a turn in which the model calculates 6*7.
async fn turn(builder: Builder) -> (App, Vec<Event>) {
    let app = builder.start().await;
    app.model.script([Reply::new().raw_call("a", "calculate", r#"{"expression":"6*7"}"#)]);
    let body = json!({"sessionId": "s", "message": "private question", "userId": "u1"});
    let events = app.post("/chat/stream", body).events().await;
    (app, events)
}

async fn turn_with(stage: &'static str, verdict: Value) -> (App, Vec<Event>) {
    turn(judged_by(&answering(stage, Answer::json(verdict)))).await
}

#[tokio::test]
async fn the_policy_gets_the_stage_the_context_and_the_content() {
    let policy = Api::answering(200, json!({"action": "proceed"}));

    let (_app, events) = turn(judged_by(&policy).env("POLICY_WEBHOOK_KEY", "policy-key")).await;

    assert_eq!((events.interventions().len(), &events.done()["reply"]), (0, &json!("ok")));
    let call = json!({"name": "calculate", "toolUseId": "a", "input": {"expression": "6*7"}});
    let mut result = call.clone();
    result["result"] = json!({"result": 42});
    let expected = [("input", json!("private question")), ("toolCall", call), ("toolResult", result)].map(
        |(stage, content)| json!({"stage": stage, "sessionId": "s", "context": {"user_id": "u1"}, "content": content}),
    );
    assert_eq!(policy.requests().iter().map(|request| request.json()).collect::<Vec<_>>(), expected);
    assert_eq!(
        (policy.last().target.as_str(), policy.last().header("authorization")),
        ("/judge", Some("Bearer policy-key"))
    );
}

#[tokio::test]
async fn denied_input_is_kept_nowhere() {
    let (app, events) = turn_with("input", json!({"action": "deny", "reason": "Off topic."})).await;

    assert_eq!(events.interventions(), ["webhook input deny"]);
    assert_eq!(events.named("interventionEvent")[0]["reason"], "Off topic.");
    assert_eq!((&events.done()["stopReason"], app.model.requests().len()), (&json!("guardrailIntervened"), 0));
    assert_lacks(&format!("{} {}", events.dump(), app.session("s").await), "private");
}

#[tokio::test]
async fn transformed_input_stands_in_for_the_original_everywhere() {
    let (app, events) = turn_with("input", json!({"action": "transform", "content": "masked"})).await;

    assert_eq!(
        (events.interventions(), app.model.last().question()),
        (vec!["webhook input transform".into()], "masked")
    );
    assert_lacks(&format!("{} {}", events.dump(), app.session("s").await), "private");
}

#[tokio::test]
async fn a_denied_call_or_result_becomes_an_error_result_with_the_reason() {
    for (stage, used) in [("toolCall", json!([])), ("toolResult", json!(["calculate"]))] {
        let (app, events) = turn_with(stage, json!({"action": "deny", "reason": "Not today."})).await;

        assert_eq!(events.interventions(), [format!("webhook {stage} deny")]);
        assert_eq!((events.statuses(), &events.done()["toolCallsUsed"]), (vec!["error"], &used));
        assert_contains(&app.model.last().results()[0], "Not today.");
        assert_lacks(&events.dump(), r#""result":42"#);
    }
}

#[tokio::test]
async fn a_call_and_a_result_can_be_transformed_and_new_input_is_checked() {
    for (stage, content, status, result) in [
        ("toolCall", json!({"expression": "2+3"}), "success", "5"),
        ("toolCall", json!({"expression": 5}), "error", "expression"),
        ("toolResult", json!({"result": "masked"}), "success", "masked"),
    ] {
        let (app, events) = turn_with(stage, json!({"action": "transform", "content": content})).await;

        assert_eq!(
            (events.interventions(), events.statuses()),
            (vec![format!("webhook {stage} transform")], vec![status])
        );
        assert_contains(&app.model.last().results()[0], result);
        assert_lacks(&events.dump(), r#""result":42"#);
    }
}

#[tokio::test]
async fn confirm_pauses_the_turn_and_an_approval_settles_it() {
    let (app, events) =
        turn_with("toolCall", json!({"action": "confirm", "reason": "Are you sure?", "approver": "backend"})).await;

    let interrupt = &events.done()["interrupts"][0];
    assert_eq!(
        [&interrupt["name"], &interrupt["reason"], &interrupt["approver"]],
        ["webhook", "Are you sure?", "backend"]
    );
    assert_eq!(app.chat(answers(events.done(), true)).await.ok()["toolCallsUsed"], json!(["calculate"]));
}

#[tokio::test]
async fn an_approval_does_not_outrank_a_denial_of_the_edited_call() {
    let policy = Api::serving(|request| {
        Answer::json(json!({"action": if request.body.contains("999") { "deny" } else { "proceed" }}))
    });
    let (app, events) = turn(judged_by(&policy).env("APPROVAL_REQUIRED_TOOLS", "calculate")).await;
    let mut body = answers(events.done(), true);
    body["responses"][0]["input"] = json!({"expression": "999"});

    assert_eq!(app.chat(body).await.ok()["toolCallsUsed"], json!([]));
}

#[tokio::test]
async fn a_policy_that_fails_is_slow_or_makes_no_sense_denies() {
    let policy = Api::serving(|_| Answer::never());
    let app = judged_by(&policy).env("POLICY_TIMEOUT_MS", 300).start().await;
    for answer in [
        Answer::never(),
        Answer::json(json!({"action": "proceed"})).status(500),
        Answer::of("text/html", "<p>proceed</p>"),
        Answer::json(json!({})),
        Answer::json(json!({"action": "allow"})),
        Answer::json(json!({"action": "transform"})),
        Answer::json(json!({"action": "confirm"})),
    ] {
        policy.answer(answer);
        assert_eq!(app.turn("s", "hi").await.interventions(), ["webhook input deny"]);
    }
    policy.answer(Answer::json(json!({"action": "transform", "content": " "})));
    assert_eq!(app.ask("s", "hi").await["stopReason"], "guardrailIntervened");
    assert_eq!(app.model.requests().len(), 0);

    for stage in ["toolCall", "toolResult"] {
        let (_app, events) = turn(judged_by(&answering(stage, Answer::default().status(503)))).await;
        assert_eq!((events.interventions(), events.statuses()), (vec![format!("webhook {stage} deny")], vec!["error"]));
    }
}

#[tokio::test]
async fn direct_calls_are_judged_like_the_models() {
    for (action, status) in [("deny", 200), ("confirm", 403)] {
        let policy = answering("toolCall", Answer::json(json!({"action": action})));
        let app = judged_by(&policy).start().await;

        let response = app.direct("calculate", json!({"expression": "6*7"}), json!({})).await;

        assert_eq!(response.status, status, "{response:?}");
        assert_lacks(&response.text, "42");
    }
}

#[tokio::test]
async fn a_message_that_is_still_being_judged_at_shutdown_gets_503_and_starts_no_turn() {
    let policy = answering("input", Answer::never());
    let mut app = judged_by(&policy).env("POLICY_TIMEOUT_MS", 60_000).start().await;

    let (answer, ()) = tokio::join!(app.chat(json!({"message": "hi"})).into_future(), async {
        policy.called(1).await;
        app.signal("TERM");
    });

    answer.refused(503);
    assert!(app.exited().await.success());
    assert_eq!(app.model.requests().len(), 0);
}

#[tokio::test]
async fn an_outage_is_told_as_one_and_never_as_a_refusal() {
    for stage in ["input", "toolCall", "toolResult"] {
        for (answer, is_outage) in
            [(Answer::default().status(503), true), (Answer::json(json!({"action": "deny"})), false)]
        {
            let (_app, events) = turn(judged_by(&answering(stage, answer))).await;

            let said = if stage == "input" { events.text() } else { events.results().concat() };
            let blames = ["can't help", "refused", "withheld"].iter().any(|word| said.contains(word));
            assert_eq!((said.contains("unavailable"), blames), (is_outage, !is_outage), "{said}");
            assert_eq!(events.named("interventionEvent")[0].get("failed"), is_outage.then_some(&json!(true)));
        }
    }
}
