//! Which calls need approval, and who may give it.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_star_stands_for_any_run_of_characters_and_nothing_else_does() {
    let names = ["pay", "pay_out", "repay", "bulk_delete_all", "send", "send_mail", "a_b"];
    let mcp = names.iter().fold(Mcp::builder(Era::Handshake), |mcp, name| mcp.tool(name, Outcome::text("ok"))).start();
    let app = App::builder().mcp(&mcp).env("APPROVAL_REQUIRED_TOOLS", "pay*, *delete*,send,a?b").start().await;
    app.model.script([Reply::calls_each(&names)]);

    app.ask("s", "go").await;

    assert_eq!(mcp.called_names(), ["a_b", "repay", "send_mail"]);
}

#[tokio::test]
async fn a_tool_is_gated_under_its_own_name_although_the_model_knows_it_by_another() {
    let mcp = Mcp::builder(Era::Handshake).tool("pay-out", Outcome::text("paid")).start();
    let builder = App::builder().mcp(&mcp).env("BUILTIN_TOOLS", "none");
    let app = builder.env("APPROVAL_REQUIRED_TOOLS", "pay-out").start().await;
    app.model.script([Reply::calls_each(&[&app.tool_names().await[0]])]);

    assert_eq!(app.ask("s", "go").await["stopReason"], "interrupt");
}

async fn gated() -> App {
    App::builder().env("APPROVAL_REQUIRED_TOOLS", "calculate").env("RATE_LIMIT_MAX_TOOL_CALLS", 1).start().await
}

#[tokio::test]
async fn nobody_is_asked_about_a_call_that_is_invalid() {
    assert_contains(&gated().await.use_tool("calculate", json!({})).await.unwrap_err(), "expression");
}

#[tokio::test]
async fn edited_input_is_checked_again() {
    let app = gated().await;
    app.model.script([Reply::calculates(&["1"])]);
    let mut body = answers(&app.ask("s", "go").await, true);
    body["responses"][0]["input"] = json!({"expression": 5});

    let events = app.post("/chat/stream", body).events().await;

    assert_eq!((events.statuses(), &events.done()["toolCallsUsed"]), (vec!["error"], &json!([])));
    assert_contains(&events.results()[0], "expression");
}

#[tokio::test]
async fn a_gated_call_counts_towards_the_tool_limit_once_and_only_if_it_runs() {
    let app = gated().await;
    for (approve, status) in [(false, "error"), (true, "success")] {
        app.model.script([Reply::calculates(&["1"])]);
        let paused = app.ask("s", "go").await;
        assert_eq!(app.post("/chat/stream", answers(&paused, approve)).events().await.statuses(), [status]);
    }

    app.model.script([Reply::calls("get_current_time", json!({"timezone": "UTC"}))]);
    assert_eq!(app.turn("s", "go").await.interventions(), ["rate-limit toolCall deny"]);
}

#[tokio::test]
async fn an_answer_needs_a_clear_yes_or_no_and_a_session_that_waits() {
    let app = gated().await;
    app.model.script([Reply::calculates(&["1"])]);
    let id = app.ask("s", "go").await["interrupts"][0]["id"].take();
    app.ask("idle", "hi").await;
    let post = |session, answer| app.chat(json!({"sessionId": session, "responses": [answer]}));

    for answer in [json!({"interruptId": id}), json!({"interruptId": id, "approve": "yes"})] {
        assert_contains(string(&post("s", answer).await.refused(400)["error"]), "approve");
    }
    let yes = json!({"interruptId": id, "approve": true});
    post("idle", yes.clone()).await.refused(409);
    app.chat(json!({"sessionId": "s", "message": "hi", "responses": [yes]})).await.refused(400);

    assert_eq!(app.session("s").await["status"], "interrupted");
}

#[tokio::test]
async fn only_a_back_end_approves_its_tools_and_they_run_as_the_user() {
    let api = Api::answering(200, json!({}));
    let url = format!("{}/{{context.user_id}}", api.url);
    let refund = json!({"description": "Refund", "method": "POST", "url": url, "roles": ["customer"]});
    let builder = App::builder().secured().tools(json!({"httpTools": {"refund": refund}}));
    let app = builder.env("APPROVAL_REQUIRED_TOOLS", "*").env("BACKEND_APPROVAL_TOOLS", "refund").start().await;
    let user = app.caller(&user_token(json!({"sub": "u1", "roles": ["customer"]})));
    let pause = async || {
        app.model.script([Reply::calculates(&["1"]).call("refund", json!({}))]);
        user.ask("s", "go").await
    };

    let paused = pause().await;
    assert_eq!(each(&paused["interrupts"], "approver"), ["user", "backend"]);
    user.chat(answers(&paused, true)).await.refused(403);
    let answer = app.caller(BACKEND_KEY).chat(answers(&paused, true)).await.ok();
    assert_eq!(answer["toolCallsUsed"], json!(["calculate", "refund"]));

    let mut declined = answers(&pause().await, true);
    declined["responses"][1]["approve"] = json!(false);
    assert_eq!(user.chat(declined).await.ok()["toolCallsUsed"], json!(["calculate"]));
    assert_eq!(api.targets(), ["/u1"]);
}

#[tokio::test]
async fn blocked_text_gets_in_neither_with_an_answer_nor_in_place_of_one() {
    let builder = App::builder().env("APPROVAL_REQUIRED_TOOLS", "calculate").env("MODERATION_BLOCKED_TERMS", "zebra");
    let app = builder.start().await;
    for (field, value) in [("reason", json!("a zebra")), ("input", json!({"expression": "zebra"}))] {
        app.model.script([Reply::calculates(&["1"])]);
        let paused = app.ask(field, "go").await;
        assert_eq!(app.ask(field, "a zebra").await["stopReason"], "guardrailIntervened");
        assert_eq!(app.session(field).await["interrupts"], paused["interrupts"], "as if it had not been sent");
        let mut body = answers(&paused, field == "input");
        body["responses"][0][field] = value;

        let events = app.post("/chat/stream", body).events().await;

        app.ask(field, "next").await;
        assert_lacks(&format!("{} {} {}", events.dump(), app.model.last().body, app.session(field).await), "zebra");
    }
}

#[tokio::test]
async fn an_approval_does_not_pass_to_another_servers_tool_that_takes_over_the_name() {
    let [late, early] =
        ["late", "early"].map(|text| Mcp::builder(Era::Handshake).tool("pay", Outcome::text(text)).start());
    late.network.cut().await;
    let builder = App::builder().tools(json!({"mcpServers": {"a": {"url": late.url}, "b": {"url": early.url}}}));
    let app = builder.env("BUILTIN_TOOLS", "none").env("APPROVAL_REQUIRED_TOOLS", "pay").start().await;
    app.model.script([Reply::calls_each(&["pay"])]);
    let paused = app.ask("s", "go").await;
    late.network.mend();
    until("the late server", async || app.tool_names().await.len() == 2).await;

    app.chat(answers(&paused, true)).await.ok();

    assert_eq!(late.calls().len(), 0);
}

/// A server that gates `buy`, with a webhook that lets everything pass until it is told otherwise.
async fn shop() -> (App, Mcp, impl Fn(serde_json::Value)) {
    let mcp = Mcp::builder(Era::Handshake).tool("buy", Outcome::text("bought")).start();
    let input = std::sync::Arc::new(parking_lot::Mutex::new(json!({})));
    let shared = input.clone();
    let policy = Api::serving(move |request| match string(&request.json()["stage"]) {
        "toolCall" => Answer::json(json!({"action": "transform", "content": *shared.lock()})),
        _ => Answer::json(json!({"action": "proceed"})),
    });
    let builder = App::builder().mcp(&mcp).env("APPROVAL_REQUIRED_TOOLS", "buy").env("POLICY_WEBHOOK_URL", &policy.url);
    let builder = builder.env("MODERATION_BLOCKED_TERMS", "falcon").env("MODERATION_SCOPE", "output");
    (builder.start().await, mcp, move |rewritten| *input.lock() = rewritten)
}

#[tokio::test]
async fn an_input_that_changes_after_its_approval_is_asked_about_again() {
    let (app, mcp, rewrite_to) = shop().await;
    app.model.script([Reply::calls_each(&["buy"])]);
    rewrite_to(json!({"price": 10}));
    let first = app.ask("s", "go").await;

    rewrite_to(json!({"price": 9000}));
    let second = app.chat(answers(&first, true)).await.ok();

    assert_eq!((&second["interrupts"][0]["toolUse"]["input"], mcp.calls().len()), (&json!({"price": 9000}), 0));
    app.chat(answers(&second, true)).await.ok();
    assert_eq!(each(&json!(mcp.calls()), "name"), ["buy"]);
    assert_eq!(mcp.calls()[0]["arguments"], json!({"price": 9000}));
}

#[tokio::test]
async fn a_direct_call_runs_only_with_the_input_that_its_caller_approved() {
    let (app, mcp, rewrite_to) = shop().await;
    rewrite_to(json!({"price": 9000}));
    let buy = |price| app.direct("buy", json!({"price": price}), json!({"approved": true}));

    buy(10).await.refused(403);
    buy(9000).await.ok();

    assert_eq!(mcp.calls().len(), 1);
}

#[tokio::test]
async fn moderation_sees_the_arguments_that_would_really_be_used() {
    let (app, mcp, rewrite_to) = shop().await;
    let encoded_twice = json!(r#"{"item":"f\u0061lcon"}"#).to_string();
    app.model.script([Reply::new().raw_call("a", "buy", &encoded_twice)]);
    assert_eq!(app.ask("twice", "go").await["stopReason"], "guardrailIntervened");

    rewrite_to(json!({"item": "falcon"}));
    app.model.script([Reply::calls_each(&["buy"])]);
    let events = app.turn("changed", "go").await;

    assert_eq!(events.interventions(), ["webhook toolCall transform", "moderation toolCall deny"]);
    assert_lacks(&events.dump(), "falcon");
    assert_eq!(mcp.calls().len(), 0);
}

#[tokio::test]
async fn an_edit_that_does_not_fit_can_be_rejected_so_that_the_approval_stays_open() {
    let app = App::builder().env("APPROVAL_REQUIRED_TOOLS", "calculate").start().await;
    app.model.script([Reply::calculates(&["1"])]);
    let id = app.ask("s", "go").await["interrupts"][0]["id"].take();
    let approve = |expression: serde_json::Value| {
        let response = json!({"interruptId": id, "approve": true, "input": {"expression": expression}});
        app.chat(json!({"sessionId": "s", "responses": [response], "ifInvalid": "reject"}))
    };

    assert_eq!(approve(json!([])).await.refused(400)["code"], "invalid_input");
    assert_eq!(approve(json!("2")).await.ok()["toolCallsUsed"], json!(["calculate"]));
}
