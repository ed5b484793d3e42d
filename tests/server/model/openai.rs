//! The ways in which servers that call themselves OpenAI-compatible differ.

use serde_json::{Value, json};

use crate::support::*;

const DONE: &str = "data: [DONE]\n\n";

fn data(chunk: Value) -> String {
    format!("data: {chunk}\n\n")
}

fn delta(delta: Value) -> String {
    data(json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]}))
}

fn text(content: &str) -> String {
    delta(json!({"content": content}))
}

fn calls(fragments: Value) -> String {
    delta(json!({"tool_calls": fragments}))
}

fn finish(reason: &str) -> String {
    data(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}))
}

fn function(expression: &str) -> Value {
    json!({"name": "calculate", "arguments": json!({"expression": expression}).to_string()})
}

#[tokio::test]
async fn the_request_has_the_key_and_the_model_and_asks_for_usage() {
    let app = App::on(Provider::OpenAi).await;
    app.ask("s", "hi").await;

    let request = app.model.last();
    assert_eq!((request.header("authorization"), request.model.as_str()), (Some("Bearer openai-secret"), "gpt-fake"));
    assert_eq!(
        (&request.body["stream_options"], request.body.get("temperature")),
        (&json!({"include_usage": true}), None)
    );
}

#[tokio::test]
async fn the_base_url_is_used_as_given() {
    for (base, path) in [("/v1beta/openai/", "/v1beta/openai/chat/completions"), ("", "/chat/completions")] {
        let builder = App::builder().provider(Provider::OpenAi);
        let url = format!("{}{base}", builder.model.url);
        let app = builder.env("OPENAI_BASE_URL", url).start().await;
        app.ask("s", "hi").await;
        assert_eq!(app.model.last().path, path);
    }
}

#[tokio::test]
async fn the_name_of_the_output_limit_is_a_setting() {
    for (setting, sent) in [("", [Some(4096), None]), ("max_completion_tokens", [None, Some(4096)])] {
        let app = App::builder().provider(Provider::OpenAi).env("OPENAI_MAX_TOKENS_FIELD", setting).start().await;
        app.ask("s", "hi").await;
        let body = app.model.last().body;
        assert_eq!([body["max_tokens"].as_u64(), body["max_completion_tokens"].as_u64()], sent);
    }
}

#[tokio::test]
async fn two_calls_are_assembled_from_every_vendors_fragments() {
    let (one, two) = (function("1"), function("2"));
    let (head, tail) = (
        json!({"name": "calculate", "arguments": r#"{"expression":"#}),
        |n| json!({"arguments": format!("\"{n}\"}}")}),
    );
    let both = json!([{"index": 0, "id": "a", "function": one}, {"index": 1, "id": "b", "function": two}]);
    let apart =
        |fragments: Value| items(&fragments).iter().map(|fragment| calls(json!([fragment]))).collect::<String>();
    let object = |n| json!({"name": "calculate", "arguments": {"expression": n}});
    let modes = [
        ("whole calls in one chunk", calls(both.clone())),
        ("no index", apart(json!([{"id": "a", "function": one}, {"id": "b", "function": two}]))),
        (
            "always index 0",
            apart(json!([{"index": 0, "id": "a", "function": one}, {"index": 0, "id": "b", "function": two}])),
        ),
        ("empty ids", apart(json!([{"index": 0, "id": "", "function": one}, {"index": 1, "id": "", "function": two}]))),
        (
            "neither id nor index",
            apart(json!([{"function": head}, {"function": tail(1)}, {"function": head}, {"function": tail(2)}])),
        ),
        (
            "the id on every fragment",
            apart(json!([
                {"index": 0, "id": "a", "function": head}, {"index": 0, "id": "a", "function": tail(1)},
                {"index": 1, "id": "b", "function": head}, {"index": 1, "id": "b", "function": tail(2)},
            ])),
        ),
        (
            "interleaved fragments",
            apart(json!([
                {"index": 0, "id": "a", "function": head}, {"index": 1, "id": "b", "function": head},
                {"index": 0, "function": tail(1)}, {"index": 1, "function": tail(2)},
            ])),
        ),
        (
            "arguments as an object",
            apart(json!([{"id": "a", "function": object("1")}, {"id": "b", "function": object("2")}])),
        ),
    ];
    let endings = [("finish_reason stop", finish("stop") + DONE), ("no finish_reason", DONE.into())];
    let modes = (modes.map(|(mode, body)| (mode, body + &finish("tool_calls") + DONE)).into_iter())
        .chain(endings.map(|(mode, ending)| (mode, calls(both.clone()) + &ending)));

    let app = App::on(Provider::OpenAi).await;
    for (mode, body) in modes {
        app.model.script([Reply::raw([body])]);
        let events = app.turn(mode, "go").await;
        let inputs: Vec<_> = events.blocks("toolUse").iter().map(|call| &call["input"]).collect();
        assert_eq!(inputs, [&json!({"expression": "1"}), &json!({"expression": "2"})], "{mode}");
        assert_eq!(events.statuses(), ["success", "success"], "{mode}");
    }
}

#[tokio::test]
async fn text_is_read_through_every_vendors_noise() {
    let around = |noise: String| [text("Ye"), noise, text("s."), finish("stop"), DONE.into()].concat();
    let modes = [
        ("content null", around(delta(json!({"content": null, "tool_calls": null})))),
        ("delta null", around(delta(Value::Null))),
        ("choices null", around(data(json!({"choices": null, "usage": null, "error": null})))),
        ("tool_calls empty", around(calls(json!([])))),
        ("comments", around(": OPENROUTER PROCESSING\n\n: ping\n".into())),
        ("empty data", around("data:\n\ndata: \n\n".into())),
        ("CRLF", around(String::new()).replace('\n', "\r\n")),
        ("no space after the colon", around(String::new()).replace("data: ", "data:")),
        ("[DONE] without its blank line", text("Yes.") + &finish("stop") + "data: [DONE]"),
        ("only an unfinished [DONE]", text("Yes.") + "data: [DONE]\n"),
        ("no [DONE] after a finish_reason", text("Yes.") + &finish("stop")),
        ("no finish_reason", text("Yes.") + DONE),
        ("a finish_reason of its own", text("Yes.") + &finish("eos") + DONE),
        (
            "text on the finish chunk",
            data(json!({"choices": [{"delta": {"content": "Yes."}, "finish_reason": "stop"}]})) + DONE,
        ),
    ];
    let app = App::on(Provider::OpenAi).await;
    for (mode, body) in modes {
        app.model.script([Reply::raw([body])]);
        let events = app.turn(mode, "go").await;
        assert_eq!(
            (events.failed_attempts(), events.blocks("text")),
            (vec![], vec![&json!("go"), &json!("Yes.")]),
            "{mode}"
        );
    }
}

#[tokio::test]
async fn usage_is_counted_once_wherever_it_comes() {
    let usage = json!({"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 7});
    let choices = json!([{"index": 0, "delta": {}, "finish_reason": "stop"}]);
    let app = App::on(Provider::OpenAi).await;
    for (mode, ending) in [
        ("after the finish chunk", finish("stop") + &data(json!({"choices": [], "usage": usage}))),
        ("twice on the finish chunk", data(json!({"choices": choices, "usage": usage, "x_groq": {"usage": usage}}))),
        ("only in x_groq", data(json!({"choices": choices, "x_groq": {"usage": usage}}))),
    ] {
        app.model.script([Reply::raw([text("Yes."), ending, DONE.into()])]);
        assert_eq!(
            app.ask(mode, "go").await["usage"],
            json!({"inputTokens": 5, "outputTokens": 2, "totalTokens": 7}),
            "{mode}"
        );
    }
}

#[tokio::test]
async fn reasoning_is_read_from_either_field_or_from_tags() {
    let app = App::on(Provider::OpenAi).await;
    for (mode, reasoning) in [
        ("reasoning", delta(json!({"reasoning": "Hm."}))),
        ("reasoning_content", delta(json!({"reasoning_content": "Hm.", "content": null}))),
        ("both at once", delta(json!({"reasoning": "Hm.", "reasoning_content": "Hm."}))),
        ("think tags", text("<thi") + &text("nk>Hm.</th") + &text("ink>")),
    ] {
        app.model.script([Reply::raw([reasoning, text("Yes."), finish("stop"), DONE.into()])]);
        let events = app.turn(mode, "go").await;
        assert_eq!((events.reasoning(), &events.done()["reply"]), ("Hm.".into(), &json!("Yes.")), "{mode}");
    }
}

#[tokio::test]
async fn an_error_inside_a_200_is_never_a_success() {
    let error = json!({"message": "It broke.", "code": 500});
    let failed_call = json!({"error": {"message": "It broke.", "code": "tool_use_failed", "status_code": 400}});
    let half = |rest: String| Reply::raw([text("Half"), rest]);
    let beside = json!({"error": error, "choices": [{"index": 0, "delta": {"content": ""}, "finish_reason": "stop"}]});
    let modes = [
        ("a numeric code", half(data(json!({"error": error})) + DONE)),
        ("a string code", half(data(json!({"error": {"message": "It broke.", "code": "server_error"}})))),
        ("an error field", half(format!("error: {error}\n\n{DONE}"))),
        ("beside choices", half(data(beside) + DONE)),
        ("an error event", half(format!("event: error\n{}", data(failed_call)))),
        ("bare JSON", Reply::raw([json!({"error": error}).to_string()])),
        (
            "bare JSON, so labelled",
            Reply::raw([json!({"error": error}).to_string()]).header("content-type", "application/json"),
        ),
        ("wrapped in an array", Reply::raw([json!([{"error": error}]).to_string()]).status(500)),
    ];
    let app = App::builder().provider(Provider::OpenAi).env("MODEL_MAX_ATTEMPTS", 1).start().await;
    for (mode, reply) in modes {
        app.model.script([reply]);
        let closing = app.turn(mode, "go").await.pop().unwrap();
        assert!(
            closing.name == "error" && string(&closing.data["message"]).contains("It broke."),
            "{mode}: {closing:?}"
        );
    }
}

#[tokio::test]
async fn a_stream_that_goes_wrong_is_tried_again() {
    let failed_call =
        json!({"error": {"message": "Failed to call a function.", "code": "tool_use_failed", "status_code": 400}});
    let app = App::on(Provider::OpenAi).await;
    for (mode, ending) in [
        ("an empty delta, then the end", text("")),
        ("error_finish", finish("error_finish") + DONE),
        ("tool_use_failed", format!("event: error\n{}", data(failed_call))),
        ("a whole call, then the end", calls(json!([{"index": 0, "id": "a", "function": function("1")}]))),
    ] {
        app.model.script([Reply::raw([text("Half"), ending])]);
        let events = app.turn(mode, "go").await;
        assert_eq!((events.failed_attempts(), events.text()), (vec![1], "echo: go".into()), "{mode}");
    }
}

/// The assistant message that was sent back after this reply's call had run.
async fn echoed(app: &App, session: &str, chunks: String) -> Value {
    app.model.script([Reply::raw([chunks, finish("tool_calls"), DONE.into()])]);
    app.ask(session, "go").await;
    items(&app.model.last().body["messages"]).iter().find(|message| message["role"] == "assistant").unwrap().clone()
}

#[tokio::test]
async fn a_thought_signature_goes_back_where_it_came() {
    let app = App::on(Provider::OpenAi).await;
    let (google, vertex) =
        (json!({"google": {"thought_signature": "g"}}), json!({"vertex": {"thought_signature": "v"}}));
    let with_the_call = calls(json!([{"id": "a", "function": function("1"), "extra_content": google}]));
    let after_it = calls(json!([{"id": "a", "function": function("1")}])) + &calls(json!([{"extra_content": vertex}]));

    assert_eq!(echoed(&app, "a", with_the_call).await["tool_calls"][0]["extra_content"], google);
    assert_eq!(echoed(&app, "b", after_it).await["tool_calls"][0]["extra_content"], vertex);
}

#[tokio::test]
async fn gemini_gets_a_placeholder_for_another_models_signature() {
    let app = App::builder()
        .provider(Provider::OpenAi)
        .env("OPENAI_MODEL", "gemini-3-flash")
        .store(Store::Sqlite)
        .start()
        .await;
    let signed =
        json!({"id": "a", "function": function("1"), "extra_content": {"google": {"thought_signature": "private"}}});
    echoed(&app, "s", calls(json!([signed]))).await;

    let app = app.kill().await.env("OPENAI_MODEL", "gemini-3-pro").start().await;
    app.ask("s", "next").await;

    let body = app.model.last().body.to_string();
    assert_lacks(&body, "private");
    assert_contains(&body, r#""extra_content":{"google":{"thought_signature":"skip_thought_signature_validator"}}"#);
}

#[tokio::test]
async fn reasoning_content_goes_back_with_a_call_as_deepseek_demands() {
    let app = App::builder().provider(Provider::OpenAi).env("OPENAI_MODEL", "deepseek-reasoner").start().await;
    let chunks = delta(json!({"reasoning_content": "Hm."})) + &calls(json!([{"id": "a", "function": function("1")}]));
    assert_eq!(echoed(&app, "s", chunks).await["reasoning_content"], "Hm.");
}

#[tokio::test]
async fn groq_has_settings_of_its_own_and_gets_no_reasoning_back() {
    let builder = App::builder().no_provider().env("GROQ_API_KEY", "groq-secret").env("GROQ_MODEL", "qwen-fake");
    let url = format!("{}/openai/v1", builder.model.url);
    let app = builder.env("GROQ_BASE_URL", url).start().await;

    let chunks = delta(json!({"reasoning": "Private."})) + &calls(json!([{"id": "a", "function": function("1")}]));
    assert_lacks(&echoed(&app, "s", chunks).await.to_string(), "Private.");

    let request = app.model.last();
    assert_eq!((request.header("authorization"), request.model.as_str()), (Some("Bearer groq-secret"), "qwen-fake"));
}

#[tokio::test]
async fn mistral_gets_call_ids_of_nine_letters_or_digits() {
    let app = App::builder().provider(Provider::OpenAi).env("OPENAI_MODEL", "mistral-large-latest").start().await;
    let message = echoed(&app, "s", calls(json!([{"index": 0, "id": "call_0", "function": function("1")}]))).await;
    let id = string(&message["tool_calls"][0]["id"]);
    assert!(id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric()), "{id}");
}

#[tokio::test]
async fn mistrals_list_of_parts_is_read_and_goes_back() {
    let app = App::builder().provider(Provider::OpenAi).env("OPENAI_MODEL", "magistral-small").start().await;
    let thinking = |text| json!({"type": "thinking", "thinking": [{"type": "text", "text": text}]});
    let said = json!({"type": "text", "text": "Look."});
    let chunks = delta(json!({"content": [thinking("H")]})) + &delta(json!({"content": [thinking("m."), said]}));

    let message = echoed(&app, "s", chunks + &calls(json!([{"id": "a", "function": function("1")}]))).await;

    assert_eq!(message["content"], json!([thinking("Hm."), said]));
}

#[tokio::test]
async fn openrouters_reasoning_details_are_joined_and_go_back_in_order() {
    let app = App::on(Provider::OpenAi).await;
    let piece = |text| {
        delta(json!({"reasoning": text, "reasoning_details": [{"type": "reasoning.text", "text": text, "index": 0}]}))
    };
    let sealed = json!({"type": "reasoning.encrypted", "data": "c2ln", "id": "a", "index": 1});
    let rest =
        delta(json!({"reasoning_details": [{"type": "reasoning.text", "signature": "sig", "index": 0}, sealed]}));

    let message =
        echoed(&app, "s", piece("H") + &piece("m.") + &rest + &calls(json!([{"id": "a", "function": function("1")}])))
            .await;

    let whole = json!({"type": "reasoning.text", "text": "Hm.", "signature": "sig", "index": 0});
    assert_eq!(message["reasoning_details"], json!([whole, sealed]));
}

#[tokio::test]
async fn reasoning_that_only_the_total_counts_is_output() {
    let app = App::on(Provider::OpenAi).await;
    let usage = data(json!({"usage": {"prompt_tokens": 12, "completion_tokens": 1, "total_tokens": 40}}));
    app.model.script([Reply::raw([text("Yes."), finish("stop"), usage, DONE.into()])]);
    assert_eq!(app.ask("s", "go").await["usage"]["outputTokens"], 28);
}
