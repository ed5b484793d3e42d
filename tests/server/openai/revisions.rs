//! A client that changes its history while its tools run.

use serde_json::{Value, json};

use crate::support::{openai::*, samples::*, *};

async fn complete(app: &App, messages: &[Value]) -> Response {
    app.complete(json!({"messages": messages, "tools": look()})).await
}

/// Adds the next reply, and `result` for its call.
async fn go_round(app: &App, messages: &mut Vec<Value>, result: &str) {
    let asked = message_of(complete(app, messages).await.ok());
    messages.extend([asked.clone(), result_for(&asked, result)]);
}

on_every_store!(
    async fn the_model_gets_each_change_to_the_history_and_keeps_the_servers_calls(store: Store) {
        let bank = bank();
        let app = App::over(store).mcp(&bank).start().await;
        let rounds = [&["pay"][..], &["look"], &["pay", "look"], &["look"]];
        app.model.script(rounds.map(Reply::calls_each));
        let mut messages = vec![said("user", "old"), said("assistant", "Yes."), said("user", "my card is 4242")];
        go_round(&app, &mut messages, "a long page").await;

        messages[2] = said("user", "my card is hidden");
        go_round(&app, &mut messages, "a cat").await;
        assert_lacks(&app.model.last().text, "4242");
        assert_eq!(app.model.last().every_result(), ["paid", "a long page"]);

        messages[4]["content"] = "cleared".into();
        go_round(&app, &mut messages, "a dog").await;
        complete(&app, &messages[2..]).await.ok();

        let last = app.model.last();
        assert_eq!(last.transcript()[0], "user: my card is hidden");
        assert_eq!(last.every_result(), ["paid", "cleared", "paid", "a cat", "a dog"]);
        assert_eq!(bank.calls().len(), 2);
        app.has_sessions(0).await;
    }
);

#[tokio::test]
async fn a_history_that_is_only_written_differently_keeps_its_signed_reasoning() {
    let app = App::builder().provider(Provider::Anthropic).start().await;
    let image = json!({"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{}", base64(png(1)))}});
    let asking = json!({"role": "user", "content": [{"type": "text", "text": "See"}, image]});
    for text in [json!("I will look.\n"), json!("<think>Hm.</think> I will look."), Value::Null] {
        let reply = Reply::new().reasoning("Hm.").signature("s").text("I will look.");
        app.model.script([reply.call("look", json!({"a": 1, "b": 2}))]);
        let mut messages = vec![asking.clone()];
        go_round(&app, &mut messages, "a cat").await;
        messages[1]["content"] = text;
        messages[1]["tool_calls"][0]["function"]["arguments"] = r#"{ "b": 2, "a": 1.0 }"#.into();
        messages.insert(0, said("system", "It is later now."));

        complete(&app, &messages).await.ok();

        assert_eq!(app.model.last().transcript()[1], "assistant: [Hm. signed s] I will look. [call look]");
    }
}

#[tokio::test]
async fn every_api_gets_a_change_to_the_reply_itself() {
    for provider in Provider::ALL {
        let app = App::builder().provider(provider).start().await;
        for (place, changed) in [("/content", "quokka"), ("/tool_calls/0/function/arguments", r#"{"at":"quokka"}"#)] {
            app.model.script([Reply::says("I will look.").call("look", json!({"at": "cat"}))]);
            let mut messages = vec![said("user", "hi")];
            go_round(&app, &mut messages, "seen").await;
            *messages[1].pointer_mut(place).unwrap() = changed.into();

            complete(&app, &messages).await.ok();

            assert_contains(&app.model.last().text, "quokka");
        }
    }
}

#[tokio::test]
async fn a_summary_replaces_the_history_and_calls_alone_do_not() {
    let app = App::start().await;
    for (start, is_kept) in [(vec![said("system", "The user gave a card.")], false), (vec![], true)] {
        app.model.script([Reply::calls_each(&["look"])]);
        let mut messages = vec![said("user", "my card is 4242")];
        go_round(&app, &mut messages, "a cat").await;

        complete(&app, &[&start, &messages[1..]].concat()).await.ok();

        assert_eq!(app.model.last().transcript()[0] == "user: my card is 4242", is_kept);
    }
}

#[tokio::test]
async fn a_failed_request_may_change_its_history_if_no_call_ran() {
    let app = App::start().await;
    app.model.script([Reply::calls_each(&["look"]), Reply::refuses(403, "no")]);
    let mut messages = vec![said("user", "first")];
    go_round(&app, &mut messages, "a cat").await;
    assert_eq!(complete(&app, &messages).await.status, 502);
    messages[0] = said("user", "second");

    complete(&app, &messages).await.ok();

    assert_eq!(app.model.last().transcript()[0], "user: second");
}

#[tokio::test]
async fn the_calls_that_go_back_into_a_history_are_bounded() {
    let page = "word ".repeat(190_000);
    let library = Mcp::builder(Era::Handshake).read_only_tool("read", Outcome::text(&page)).start();
    let app = App::builder().mcp(&library).env("TOOL_RESULT_MAX_BYTES", 1 << 20).start().await;
    app.model.script([Reply::calls_each(&[&["read"; 9][..], &["look"]].concat())]);
    let mut messages = vec![said("user", "first")];
    go_round(&app, &mut messages, "a cat").await;
    messages[0] = said("user", "second");

    assert_contains(string(&error_of(&complete(&app, &messages).await, 400)["message"]), "8 MiB");
}

#[tokio::test]
async fn policies_see_a_changed_history_and_the_call_still_waits() {
    let app = App::builder().env("MODERATION_BLOCKED_TERMS", "taboo").start().await;
    app.model.script([Reply::calls_each(&["calculate", "look"])]);
    let mut messages = vec![said("user", "hi")];
    go_round(&app, &mut messages, "a cat").await;

    let blocked = complete(&app, &[&[said("user", "taboo")], &messages[1..]].concat()).await.ok();

    assert_eq!(blocked["choices"][0]["finish_reason"], "content_filter");
    complete(&app, &messages).await.ok();
    assert_eq!(app.model.last().transcript()[1], "assistant: [call calculate] [call look]");
}

#[tokio::test]
async fn a_changed_history_that_is_sent_again_goes_on_from_what_the_failed_completion_did() {
    let bank = bank();
    let app = App::builder().mcp(&bank).start().await;
    let (looks, pays) = (Reply::calls_each(&["look"]), Reply::calls_each(&["pay"]));
    app.model.script([looks.clone(), pays, Reply::refuses(403, "no"), looks]);
    let mut messages = vec![said("user", "first")];
    go_round(&app, &mut messages, "a cat").await;
    messages[0] = said("user", "second");
    assert_eq!(complete(&app, &messages).await.status, 502);

    let changed_again = [&[said("user", "other")], &messages[1..]].concat();
    assert_contains(string(&error_of(&complete(&app, &changed_again).await, 400)["message"]), "same history");
    go_round(&app, &mut messages, "a dog").await;
    assert_eq!(app.model.last().every_result(), ["a cat", "paid"]);

    messages[0] = said("user", "third");
    complete(&app, &messages).await.ok();
    let last = app.model.last();
    assert_eq!(last.transcript()[0], "user: third");
    assert_eq!(last.every_result(), ["a cat", "paid", "a dog"]);
    assert_eq!(bank.calls().len(), 1);
}

#[tokio::test]
async fn a_call_of_unknown_outcome_is_still_refused_after_a_change() {
    let bank = Mcp::builder(Era::Handshake).tool("pay", Outcome::Silence).start();
    let app = App::builder().mcp(&bank).env("TOOL_TIMEOUT_MS", 1000).start().await;
    app.model.script([&["pay", "look"][..], &["pay"]].map(Reply::calls_each));
    let mut messages = vec![said("user", "first")];
    go_round(&app, &mut messages, "a cat").await;
    bank.called(1).await;
    messages[0] = said("user", "second");

    complete(&app, &messages).await.ok();

    assert_contains(&app.model.last().every_result()[0], "unknown");
    assert_eq!(bank.calls().len(), 1);
}

#[tokio::test]
async fn a_response_takes_a_changed_history_with_a_result_and_refuses_one_with_an_approval() {
    let bank = bank();
    let app = App::builder().mcp(&bank).env("APPROVAL_REQUIRED_TOOLS", "pay").start().await;
    for store in [false, true] {
        let respond = |text, reply: &[Value], answer: &[Value]| {
            let input = [&[said("user", text)], reply, answer].concat();
            app.respond(json!({"input": input, "tools": look(), "store": store}))
        };
        app.model.script([Reply::calculates(&["6*7"]), Reply::calls_each(&["look"]), Reply::calls_each(&["pay"])]);
        let looking = respond("first", &[], &[]).await.ok();
        let paying = respond("first", &[], &[]).await.ok();
        let paid_before = bank.calls().len();

        respond("second", items(&looking["output"]), &[output_for(&looking, "a cat")]).await.ok();
        let last = app.model.last();
        assert_eq!((&*last.transcript()[0], last.every_result().len()), ("user: second", 2));

        let approve = |text| respond(text, items(&paying["output"]), &[approval_of(&paying, true)]);
        assert_contains(string(&error_of(&approve("second").await, 400)["message"]), "has changed");
        let mut edited = item(&paying, "mcp_approval_request").clone();
        edited["arguments"] = r#"{"amount":5}"#.into();
        error_of(&respond("first", &[edited], &[approval_of(&paying, true)]).await, 400);
        assert_eq!(bank.calls().len(), paid_before);
        approve("first").await.ok();
        assert_eq!(bank.calls().len(), paid_before + 1);
    }
}

#[tokio::test]
async fn a_response_gets_back_the_servers_calls_that_its_client_drops() {
    let bank = bank();
    let app = App::builder().mcp(&bank).env("APPROVAL_REQUIRED_TOOLS", "pay").start().await;
    app.model.script([Reply::calculates(&["6*7"]), Reply::calls_each(&["pay"]), Reply::calls_each(&["look"])]);
    let respond = async |input: &mut Vec<Value>| {
        let response = app.respond(json!({"input": input, "tools": look(), "store": false})).await.ok();
        input.extend(items(&response["output"]).iter().filter(|item| item["type"] != "mcp_call").cloned());
        response
    };
    let mut input = vec![said("user", "first")];
    let paying = respond(&mut input).await;
    input.push(approval_of(&paying, true));
    let looking = respond(&mut input).await;
    input.push(output_for(&looking, "a cat"));
    input[0] = said("user", "second");

    respond(&mut input).await;

    let last = app.model.last();
    assert_eq!(last.transcript()[0], "user: second");
    assert_contains(&last.every_result()[0], "42");
    assert_eq!(last.every_result()[1..], ["paid", "a cat"]);
}

#[tokio::test]
async fn a_response_takes_a_change_to_the_result_of_the_servers_call() {
    let bank = bank();
    let app = App::builder().mcp(&bank).start().await;
    app.model.script([Reply::calls_each(&["pay", "look"])]);
    let looking = app.respond(json!({"input": "hi", "tools": look()})).await.ok();
    let mut input = [&[said("user", "hi")], items(&looking["output"]), &[output_for(&looking, "a cat")]].concat();
    input[1]["output"] = "hidden".into();

    app.respond(json!({"input": input, "tools": look()})).await.ok();

    assert_eq!(app.model.last().every_result(), ["hidden", "a cat"]);
}

#[tokio::test]
async fn a_faithful_history_takes_an_approval_twice_and_after_a_previous_response() {
    let bank = bank();
    let app = App::builder().mcp(&bank).env("APPROVAL_REQUIRED_TOOLS", "pay").start().await;
    let first = app.respond(json!({"input": "one"})).await.ok();
    let history = [&[said("user", "one")], items(&first["output"]), &[said("user", "two")]].concat();
    let asks = [json!({"input": history}), json!({"input": "two", "previous_response_id": first["id"]})];
    for (paid_before, ask) in asks.into_iter().enumerate() {
        app.model
            .script([Reply::says("I will pay.").call("calculate", json!({"expression": "1"})).call("pay", json!({}))]);
        let paying = app.respond(ask).await.ok();
        let input = [&history, items(&paying["output"]), &[approval_of(&paying, true)]].concat();

        for _ in 0..2 {
            app.respond(json!({"input": input})).await.ok();
        }

        assert_eq!(bank.calls().len(), paid_before + 1);
    }
}
