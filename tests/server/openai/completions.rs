//! `/v1/chat/completions`.

use serde_json::{Value, json};

use crate::support::{openai::*, samples::*, *};

fn streamed(chunks: &[Value], field: &str) -> String {
    chunks.iter().filter_map(|chunk| chunk["choices"][0]["delta"][field].as_str()).collect()
}

on_every_store!(
    async fn a_completion_that_waits_keeps_the_servers_calls_for_its_own_user_and_then_leaves_nothing(store: Store) {
        let bank = bank();
        let app = App::over(store).secured().mcp(&bank).start().await;
        let (alice, bob) = (app.user("alice"), app.user("bob"));
        app.model.script([Reply::calls_each(&["pay", "look"])]);
        let asked =
            message_of(alice.complete(json!({"messages": [said("user", "secret")], "tools": look()})).await.ok());
        let again = json!({"messages": [said("user", "secret"), asked, result_for(&asked, "a cat")], "tools": look()});

        assert_eq!(
            (items(&asked["tool_calls"]).len(), &asked["tool_calls"][0]["function"]["name"]),
            (1, &json!("look"))
        );
        assert_eq!(alice.get("/sessions?q=secret").await.ok()["sessions"], json!([]));
        bob.complete(again.clone()).await.ok();
        assert_eq!(app.model.last().results(), ["a cat"]);

        app.model.script([Reply::refuses(403, "no")]);
        assert_eq!(alice.complete(again.clone()).await.status, 502);
        alice.complete(again).await.ok();
        assert_eq!((app.model.last().results(), bank.calls().len()), (vec!["paid".into(), "a cat".into()], 1));

        app.has_sessions(0).await;
        assert_eq!(alice.get("/usage").await.text.matches("alice").count(), 1);
    }

    async fn a_completion_that_nobody_continues_goes_with_its_events(store: Store) {
        let app = App::over(store).env("EVENT_RETENTION_MS", 1000).start().await;
        app.ask("s", "kept").await;
        app.model.script([Reply::calls_each(&["look"])]);
        app.complete(json!({"messages": [said("user", "secret")], "tools": look()})).await.ok();

        app.has_sessions(1).await;

        assert_eq!(each(&app.get("/sessions").await.ok()["sessions"], "id"), ["s"]);
    }
);

on_databases!(
    async fn a_completion_whose_process_died_is_not_run_for_nobody(store: Store) {
        let app = App::over(store).short_lease().start().await;
        app.model.script([Reply::says("Half").hang()]);
        let _stream = app.complete(json!({"messages": [said("user", "quokka")], "stream": true})).stream().await;
        app.model.asked(1).await;

        let app = app.restart().await;

        until("the removal", async || !app.builder.database().contents().await.contains("quokka")).await;
        assert_eq!(app.model.requests().len(), 1);
    }
);

#[tokio::test]
async fn hanging_up_stops_the_model() {
    let app = App::start().await;
    app.model.script([Reply::says("Half").hang()]);
    let stream = app.complete(json!({"messages": [said("user", "hi")], "stream": true})).stream().await;
    app.model.asked(1).await;

    drop(stream);

    app.model.last().released().await;
    app.has_sessions(0).await;
}

#[tokio::test]
async fn every_api_takes_a_history_with_a_greeting_calls_and_files() {
    let call =
        json!({"id": "functions.old:0", "type": "function", "function": {"name": "old", "arguments": "{\"a\":1}"}});
    let asked = json!({"role": "assistant", "content": null, "tool_calls": [call]});
    let image = json!({"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{}", base64(png(1)))}});
    let file = json!({"type": "file", "file": {"filename": "a.pdf", "file_data": base64(pdf("a"))}});
    let with_files = json!({"role": "user", "content": [{"type": "text", "text": "See"}, image, file]});
    let messages = [
        said("assistant", "Welcome"),
        with_files,
        asked.clone(),
        result_for(&asked, "done"),
        said("developer", "{user.id}"),
    ];
    for provider in Provider::ALL {
        let app = App::builder().provider(provider).env("SYSTEM_PROMPT", "Rules.").start().await;

        app.complete(json!({"messages": messages, "max_tokens": 77})).await.ok();

        let request = app.model.last();
        assert_eq!((&*request.system, &*request.transcript()[1]), ("Rules.\n\n{user.id}", "assistant: Welcome"));
        assert_eq!((request.results(), app.files_sent()), (vec!["done".into()], vec![png(1), pdf("a")]));
        assert!(request.text.contains("okens\":77"), "{}", request.text);
    }
}

#[tokio::test]
async fn policies_see_the_whole_history_and_a_blocked_message_does_not_block_the_chat() {
    let app = App::builder().env("MODERATION_BLOCKED_TERMS", "taboo").start().await;
    let calling = |arguments| json!({"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "look", "arguments": arguments}}]});
    let (hi, result) = (said("user", "hi"), |text| result_for(&calling("{}"), text));
    let mut refusal = Value::Null;
    for earlier in [
        vec![said("system", "taboo")],
        vec![said("user", "taboo"), said("assistant", "ok")],
        vec![hi.clone(), said("assistant", "taboo")],
        vec![hi.clone(), calling(r#"{"a":"t\u0061boo"}"#), result("ok")],
    ] {
        let messages = [earlier, vec![hi.clone()]].concat();
        let completion = app.complete(json!({"messages": messages})).await.ok();
        assert_eq!(completion["choices"][0]["finish_reason"], "content_filter");
        refusal = message_of(completion);
    }
    assert_eq!(app.model.requests().len(), 0);

    app.complete(json!({"messages": [said("user", "taboo"), refusal, hi, calling("{}"), result("taboo")]})).await.ok();

    assert_lacks(&app.model.last().text, "taboo");
}

#[tokio::test]
async fn a_stream_goes_on_after_a_failed_attempt_only_if_it_has_sent_none_of_its_text() {
    let app = App::start().await;
    let body = json!({"messages": [said("user", "hi")], "stream": true, "stream_options": {"include_usage": true}});
    let thinks = || Reply::new().reasoning("Hm.");
    app.model.script([
        thinks().fail(),
        thinks().text("First.").call("calculate", json!({"expression": "1"})),
        Reply::says("Last."),
    ]);

    let chunks = app.complete(body.clone()).await.chunks();

    assert_eq!((&*streamed(&chunks, "reasoning_content"), &*streamed(&chunks, "content")), ("Hm.", "First.\n\nLast."));
    assert!(chunks.last().unwrap()["usage"]["total_tokens"].as_u64() > Some(0));

    app.model.script([Reply::says("Half").fail(), Reply::says("Half again").hang()]);
    let chunks = app.complete(body).await.chunks();
    assert_eq!(
        (&*streamed(&chunks, "content"), &chunks.last().unwrap()["error"]["code"]),
        ("Half", &json!("model_failed"))
    );
    app.has_sessions(0).await;
}

#[tokio::test]
async fn a_structured_answer_is_bare_json_even_after_a_wrong_one() {
    let app = App::start().await;
    let format =
        json!({"type": "json_schema", "json_schema": {"name": "n", "schema": {"type": "object", "required": ["n"]}}});
    app.model.script([Reply::says("{}"), Reply::says("```json\n{\"n\": 1}\n```")]);

    let body = json!({"messages": [said("user", "hi")], "stream": true, "response_format": format});

    assert_eq!(streamed(&app.complete(body).await.chunks(), "content"), r#"{"n":1}"#);
}

#[tokio::test]
async fn a_call_that_needs_approval_is_refused() {
    let bank = bank();
    let app = App::builder().mcp(&bank).env("APPROVAL_REQUIRED_TOOLS", "pay").start().await;
    app.model.script([Reply::calls_each(&["pay"])]);

    let completion = app.complete(json!({"messages": [said("user", "hi")]})).await.ok();

    assert_eq!((&completion["choices"][0]["finish_reason"], bank.calls().len()), (&json!("stop"), 0));
    assert_contains(&app.model.last().results()[0], "needs approval");
}

#[tokio::test]
async fn the_tool_limit_counts_for_each_user_across_completions() {
    let app = App::builder().env("RATE_LIMIT_MAX_TOOL_CALLS", 1).start().await;
    for (user, is_limited) in [("alice", false), ("alice", true), ("bob", false)] {
        app.model.script([Reply::calculates(&["1"])]);

        app.complete(json!({"messages": [said("user", "hi")], "user": user})).await.ok();

        assert_eq!(app.model.last().results()[0].contains("Rate limit"), is_limited, "{user}");
    }
}

#[tokio::test]
async fn a_failure_forbids_a_retry_once_a_call_with_side_effects_has_started() {
    let bank = bank();
    let app = App::builder().mcp(&bank).start().await;
    for (first, retry) in [(Reply::calculates(&["1"]), None), (Reply::calls_each(&["pay"]), Some("false"))] {
        for path in ["/v1/chat/completions", "/v1/responses"] {
            app.model.script([first.clone(), Reply::refuses(403, "no")]);

            let response =
                app.post(path, json!({"model": "default", "messages": [said("user", "hi")], "input": "hi"})).await;

            assert_eq!(
                (&error_of(&response, 502)["code"], response.header("x-should-retry")),
                (&json!("model_access"), retry)
            );
        }
    }
}

#[tokio::test]
async fn a_repeat_with_an_idempotency_key_gives_the_same_completion() {
    let app = App::start().await;
    let send = |text| app.complete(json!({"messages": [said("user", text)]})).header("idempotency-key", "k");

    let (first, second) = (send("hi").await.ok(), send("hi").await.ok());

    assert_eq!((&first["id"], &first["choices"], app.model.requests().len()), (&second["id"], &second["choices"], 1));
    error_of(&send("other").await, 422);
}

#[tokio::test]
async fn a_history_far_past_the_context_limit_is_still_whole_after_a_clients_tool() {
    let app = App::builder().env("CONTEXT_MAX_TOKENS", 1500).start().await;
    let exchange = |number| [said("user", &format!("{number} {}", "word ".repeat(200))), said("assistant", "Yes.")];
    let mut messages = Vec::from_iter((0..20).flat_map(exchange).chain([said("user", "look")]));
    app.model.script([Reply::calls_each(&["look"])]);
    let asked = message_of(app.complete(json!({"messages": messages, "tools": look()})).await.ok());
    let before = app.model.last().transcript();
    messages.extend([asked.clone(), result_for(&asked, "a cat")]);

    app.complete(json!({"messages": messages, "tools": look()})).await.ok();

    let after = app.model.last().transcript();
    assert_eq!((before.len(), after.len()), (41, 43));
    assert_eq!(after[..41], before);
}

#[tokio::test]
async fn results_that_are_sent_again_go_on_from_what_the_failed_completion_did() {
    let bank = bank();
    let app = App::builder().mcp(&bank).env("MODERATION_BLOCKED_TERMS", "taboo").start().await;
    app.model.script([Reply::calls_each(&["look"])]);
    let asked = message_of(app.complete(json!({"messages": [said("user", "hi")], "tools": look()})).await.ok());
    let messages = [said("user", "hi"), asked.clone(), result_for(&asked, "a cat")];
    for calls in [vec![Reply::calls_each(&["pay"])], vec![]] {
        app.model.script(calls.into_iter().chain([Reply::refuses(403, "no")]));
        assert_eq!(app.complete(json!({"messages": messages, "tools": look()})).await.status, 502);
        let blocked = [&messages[..], &[said("system", "taboo")]].concat();
        assert_eq!(
            app.complete(json!({"messages": blocked})).await.ok()["choices"][0]["finish_reason"],
            "content_filter"
        );
    }

    app.complete(json!({"messages": messages, "tools": look()})).await.ok();

    assert_eq!(app.model.last().transcript().join("; ").matches("[call pay]").count(), 1);
    app.has_sessions(0).await;
}

#[tokio::test]
async fn a_keyed_stream_that_ends_in_an_error_stops_its_turn() {
    let app = App::start().await;
    app.model.script([Reply::says("Half").fail(), Reply::says("Half again").hang()]);
    let body = json!({"messages": [said("user", "hi")], "stream": true});

    let chunks = app.complete(body).header("idempotency-key", "k").await.chunks();

    let session = &string(&chunks[0]["id"])["chatcmpl-".len()..][..20];
    until("the cancel", async || app.session(session).await["turns"][0]["stopReason"] == "cancelled").await;
}

#[tokio::test]
async fn without_a_policy_an_exchange_that_the_model_itself_refused_stays() {
    let app = App::start().await;
    let messages = [said("user", "one"), said("assistant", "Sorry, I can't help with that."), said("user", "Why?")];

    app.complete(json!({"messages": messages})).await.ok();

    assert_eq!(app.model.last().transcript().len(), 3);
}

#[tokio::test]
async fn a_clients_tool_takes_the_place_of_the_agents_of_that_name() {
    let app = App::start().await;
    app.model.script([Reply::calculates(&["1"])]);
    let tools = json!([{"type": "function", "function": {"name": "calculate"}}]);

    let asked = message_of(app.complete(json!({"messages": [said("user", "hi")], "tools": tools})).await.ok());

    assert_eq!((&asked["tool_calls"][0]["function"]["name"], app.model.requests().len()), (&json!("calculate"), 1));
}
