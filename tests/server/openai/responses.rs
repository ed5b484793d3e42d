//! `/v1/responses`.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{openai::*, *};

fn text_of(response: &Value) -> &str {
    string(&items(&response["output"]).last().unwrap()["content"][0]["text"])
}

fn after(previous: &Value, input: Value) -> Value {
    json!({"previous_response_id": previous["id"], "input": input, "tools": look()})
}

async fn of_every_kind(app: &App) -> Vec<Value> {
    let first = Reply::new().reasoning("Hm.").text("Wait.").call("calculate", json!({"expression": "1"}));
    app.model.script([first, Reply::calls_each(&["look"])]);
    let input = json!([said("user", "one"), said("assistant", "ok"), said("user", "two")]);
    let body =
        json!({"input": input, "tools": look(), "metadata": {"a": "b"}, "instructions": "Be brief.", "stream": true});
    app.respond(body).await.chunks()
}

fn path_of(response: &Value) -> String {
    format!("/v1/responses/{}", string(&response["id"]))
}

on_every_store!(
    async fn a_response_reads_the_same_streamed_and_rejoined_at_any_number(store: Store) {
        let app = App::with(store).await;
        let events = of_every_kind(&app).await;
        let response = &events.last().unwrap()["response"];

        for (number, event) in events.iter().enumerate().step_by(5) {
            assert_eq!(event["sequence_number"], number);
            let rest = app.response(response, &format!("?stream=true&starting_after={number}")).await;
            assert_eq!(rest.chunks(), events[number + 1..]);
        }
        assert_eq!(each(&response["output"], "type"), ["reasoning", "message", "mcp_call", "function_call"]);
        assert_eq!((&response["metadata"], &response["instructions"]), (&json!({"a": "b"}), &json!("Be brief.")));
        assert_eq!(app.response(response, "").await.ok(), *response);
    }

    async fn a_response_reads_the_same_after_its_events_expire(store: Store) {
        let app = App::over(store).env("EVENT_RETENTION_MS", 2000).start().await;
        let events = of_every_kind(&app).await;
        let response = &events.last().unwrap()["response"];

        until("the expiry", async || app.response(response, "?stream=true").status().await == 410).await;
        assert_eq!(app.response(response, "").await.ok(), *response);
        app.respond(after(response, json!([output_for(response, "a cat")]))).await.ok();
        assert_eq!(app.response(response, "").await.ok(), *response);
    }

    async fn deleting_a_response_spares_the_others_and_the_last_takes_the_session(store: Store) {
        let app = App::with(store).await;
        let first = app.respond(json!({"input": "one"})).await.ok();
        let second = app.respond(after(&first, json!("two"))).await.ok();
        let delete = |response: &Value| app.call(Method::DELETE, &path_of(response));

        assert_eq!(delete(&first).await.ok()["deleted"], true);

        error_of(&delete(&first).await, 404);
        assert_eq!(error_of(&app.respond(after(&first, json!("x"))).await, 400)["code"], "previous_response_not_found");
        assert_eq!(app.response(&second, "").await.ok(), second);
        delete(&second).await.ok();
        app.has_sessions(0).await;
    }
);

#[tokio::test]
async fn calls_that_end_out_of_order_keep_their_places_after_the_events_expire() {
    let gate = Gate::default();
    let mcp = Mcp::builder(Era::Handshake).tool("slow", Outcome::After(gate.clone())).start();
    let app = App::builder().mcp(&mcp).env("EVENT_RETENTION_MS", 1000).start().await;
    app.model.script([Reply::new().call("slow", json!({})).call("calculate", json!({"expression": "1"}))]);
    let begun = app.respond(json!({"input": "go", "background": true})).await.ok();
    let read = async || app.response(&begun, "").await.ok();

    until("the second call's end", async || read().await["output"][1]["status"] == "completed").await;
    gate.open();
    until("the expiry", async || app.response(&begun, "?stream=true").status().await == 410).await;

    let output = read().await["output"].take();
    assert_eq!([&output[0]["name"], &output[1]["name"]], ["slow", "calculate"]);
}

#[tokio::test]
async fn an_abandoned_attempt_ends_empty_and_is_not_in_the_output() {
    let app = App::start().await;
    app.model.script([Reply::says("Wrong").fail(), Reply::says("Right")]);

    let events = app.respond(json!({"input": "hi", "stream": true})).await.chunks();

    let ended: Vec<_> = events.iter().filter(|event| event["type"] == "response.output_item.done").collect();
    assert_eq!((&ended[0]["item"]["status"], &ended[0]["item"]["content"]), (&json!("incomplete"), &json!([])));
    assert_eq!(events.last().unwrap()["response"]["output"], json!([ended[1]["item"]]));
}

#[tokio::test]
async fn an_approved_call_runs_once_however_often_its_approval_is_sent() {
    let bank = bank();
    let app = App::builder().mcp(&bank).env("APPROVAL_REQUIRED_TOOLS", "pay").start().await;
    app.model.script([Reply::calls_each(&["pay", "look"])]);
    let paused = app.respond(json!({"input": "hi", "tools": look()})).await.ok();
    let answer = |approve, seen| after(&paused, json!([approval_of(&paused, approve), output_for(&paused, seen)]));

    let half = error_of(&app.respond(after(&paused, json!([approval_of(&paused, true)]))).await, 400);
    assert_contains(string(&half["message"]), string(&item(&paused, "function_call")["call_id"]));
    let done = app.respond(answer(true, "a cat")).await.ok();
    assert_eq!(each(&done["output"], "type"), ["mcp_call", "message"]);
    assert_eq!(done["output"][0]["approval_request_id"], item(&paused, "mcp_approval_request")["id"]);

    app.respond(answer(true, "a dog")).await.ok();
    assert_eq!(app.model.last().results(), ["paid", "a dog"]);
    error_of(&app.respond(answer(false, "a dog")).await, 400);
    assert_eq!(bank.calls().len(), 1);
}

#[tokio::test]
async fn a_client_that_sends_every_item_back_needs_no_stored_response() {
    let bank = bank();
    let app = App::builder().mcp(&bank).env("APPROVAL_REQUIRED_TOOLS", "pay").start().await;
    app.model.script([Reply::calls_each(&["pay"])]);
    let mut input = vec![said("user", "one")];
    let respond = async |input: &mut Vec<Value>| {
        let response = app.respond(json!({"input": input, "store": false})).await.ok();
        input.extend_from_slice(items(&response["output"]));
        response
    };

    let paused = respond(&mut input).await;
    input.push(approval_of(&paused, true));
    respond(&mut input).await;
    input.push(said("user", "two"));
    let last = respond(&mut input).await;

    assert_eq!(
        (app.model.last().transcript()[1..3].join("; "), bank.calls().len()),
        ("assistant: [call pay]; user: [result]".into(), 1)
    );
    error_of(&app.response(&last, "").await, 404);
    app.has_sessions(0).await;
}

#[tokio::test]
async fn an_unstored_response_may_follow_a_stored_one_and_adds_nothing_to_it() {
    let app = App::start().await;
    let first = app.respond(json!({"input": "one"})).await.ok();

    app.respond(json!({"input": "secret", "previous_response_id": first["id"], "store": false})).await.ok();

    assert_eq!(app.model.last().transcript()[..2], ["user: one".into(), format!("assistant: {}", text_of(&first))]);
    app.has_sessions(1).await;
    assert_eq!(app.get("/sessions?q=secret").await.ok()["sessions"], json!([]));
}

#[tokio::test]
async fn system_messages_carry_over_and_instructions_and_blocked_input_do_not() {
    let app = App::builder().env("SYSTEM_PROMPT", "Rules.").env("MODERATION_BLOCKED_TERMS", "taboo").start().await;
    let first = app
        .respond(json!({"input": [said("developer", "Always."), said("user", "one")], "instructions": "Once."}))
        .await
        .ok();
    assert_eq!(app.model.last().system, "Rules.\n\nOnce.\n\nAlways.");
    app.respond(after(&first, json!("elsewhere"))).await.ok();
    let blocked =
        app.respond(json!({"input": "hi", "instructions": "taboo", "previous_response_id": first["id"]})).await.ok();
    assert_eq!(
        (&blocked["incomplete_details"]["reason"], &blocked["instructions"]),
        (&json!("content_filter"), &Value::Null)
    );

    app.respond(after(&blocked, json!("two"))).await.ok();

    let request = app.model.last();
    assert_eq!((&*request.system, request.transcript().len()), ("Rules.\n\nAlways.", 3));
}

#[tokio::test]
async fn a_background_response_is_read_while_it_runs_and_can_be_cancelled_twice() {
    let app = App::start().await;
    app.model.script([Reply::says("Half").hang()]);
    let response = app.respond(json!({"input": "hi", "background": true})).await.ok();
    until("its text", async || app.response(&response, "").await.text.contains("Half")).await;
    error_of(&app.respond(after(&response, json!("next"))).await, 409);

    for _ in 0..2 {
        let cancelled = app.call(Method::POST, &(path_of(&response) + "/cancel")).await.ok();
        assert_eq!((&cancelled["status"], text_of(&cancelled)), (&json!("cancelled"), "Half"));
    }
}

#[tokio::test]
async fn a_front_end_draws_a_supplied_history() {
    let app = App::start().await;
    app.respond(json!({"input": [said("user", "one"), said("assistant", "supplied"), said("user", "two")]})).await.ok();
    let sessions = app.get("/sessions").await.ok();

    let history = app.get(&format!("/ai-sdk/chat/{}", string(&sessions["sessions"][0]["id"]))).await;

    assert_eq!(each(&history.ok()["messages"], "role"), ["user", "assistant", "user", "assistant"]);
    assert_contains(&history.text, "supplied");
}

#[tokio::test]
async fn another_user_can_do_nothing_with_a_response() {
    let app = App::builder().secured().start().await;
    let (alice, bob) = (app.user("alice"), app.user("bob"));
    let response = alice.respond(json!({"input": "hi"})).await.ok();

    for (method, rest) in
        [(Method::GET, ""), (Method::GET, "?stream=true"), (Method::POST, "/cancel"), (Method::DELETE, "")]
    {
        error_of(&bob.call(method, &(path_of(&response) + rest)).await, 404);
    }
    error_of(&bob.respond(after(&response, json!("mine"))).await, 400);
    assert_eq!(alice.response(&response, "").await.ok(), response);
}

#[tokio::test]
async fn deleting_every_response_spares_what_was_said_on_chat_and_voids_their_approvals() {
    let bank = bank();
    let app = App::builder().mcp(&bank).env("APPROVAL_REQUIRED_TOOLS", "pay").start().await;
    let first = app.respond(json!({"input": "one"})).await.ok();
    let session = string(&app.get("/sessions").await.ok()["sessions"][0]["id"]).to_owned();
    app.ask(&session, "on chat").await;
    app.model.script([Reply::calls_each(&["pay"])]);
    let paused = app.respond(after(&first, json!("two"))).await.ok();

    for response in [&first, &paused] {
        app.call(Method::DELETE, &path_of(response)).await.ok();
    }

    error_of(&app.respond(json!({"input": [approval_of(&paused, true)]})).await, 400);
    assert_eq!((each(&app.get("/sessions").await.ok()["sessions"], "id"), bank.calls().len()), (vec![&*session], 0));
}

#[tokio::test]
async fn a_tools_result_may_go_to_another_agent_and_an_approval_may_not() {
    let bank = bank();
    let builder = App::builder().mcp(&bank).env("APPROVAL_REQUIRED_TOOLS", "pay");
    let app = builder.agent("default", "Plain.").agent("helper", "Helpful.").start().await;
    let to_helper =
        |previous: &Value, item| json!({"model": "helper", "previous_response_id": previous["id"], "input": [item]});
    app.model.script([Reply::calls_each(&["look"]), Reply::calls_each(&["pay"])]);
    let looking = app.respond(json!({"input": "hi", "tools": look()})).await.ok();
    let paying = app.respond(json!({"input": "hi"})).await.ok();

    app.respond(to_helper(&looking, output_for(&looking, "a cat"))).await.ok();

    assert_eq!(app.model.last().system, "Helpful.");
    assert_eq!(error_of(&app.respond(to_helper(&paying, approval_of(&paying, true))).await, 400)["param"], "model");
}

#[tokio::test]
async fn system_messages_that_come_with_every_response_count_once_and_are_exported() {
    let app = App::builder().env("SYSTEM_PROMPT", "Rules.").start().await;
    let input = json!([said("system", "A."), said("developer", "B."), said("user", "hi")]);
    let first = app.respond(json!({"input": input, "userId": "alice", "metadata": {"a": "b"}})).await.ok();

    app.respond(after(&first, input)).await.ok();

    assert_eq!(app.model.last().system, "Rules.\n\nA.\n\nB.");
    assert_eq!(
        app.get("/users/alice/export").await.text.parse::<Value>().unwrap()["turns"][0]["request"],
        json!({"instructions": "", "system": "A.\n\nB.", "metadata": {"a": "b"}})
    );
}
