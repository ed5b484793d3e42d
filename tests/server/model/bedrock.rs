//! What ConverseStream and Nova really send.

use aws_smithy_eventstream::frame::write_message_to;
use aws_smithy_types::{
    DateTime,
    event_stream::{Header, HeaderValue, Message},
};
use serde_json::{Value, json};

use crate::support::*;

fn delta(index: u32, delta: Value) -> (&'static str, Value) {
    ("contentBlockDelta", json!({"contentBlockIndex": index, "delta": delta}))
}

fn stop(index: u32) -> (&'static str, Value) {
    ("contentBlockStop", json!({"contentBlockIndex": index}))
}

fn message(blocks: impl IntoIterator<Item = (&'static str, Value)>) -> Reply {
    let usage = json!({"inputTokens": 5, "outputTokens": 2, "totalTokens": 7, "serverToolUsage": {}});
    let end = [
        ("messageStop", json!({"stopReason": "end_turn"})),
        ("metadata", json!({"usage": usage, "metrics": {"latencyMs": 1}})),
    ];
    Reply::frames([("messageStart", json!({"role": "assistant"}))].into_iter().chain(blocks).chain(end))
}

#[tokio::test]
async fn by_default_nova_pro_is_asked_with_a_signed_request() {
    let app = App::start().await;
    app.ask("s", "hi").await;

    let request = app.model.last();
    assert_eq!(request.path, "/model/us.amazon.nova-pro-v1%3A0/converse-stream");
    assert_contains(request.header("authorization").unwrap(), "/us-east-1/bedrock/aws4_request");
    assert_eq!(request.body["inferenceConfig"], json!({"maxTokens": 4096}));
    assert_ne!(request.system, "");
}

#[tokio::test]
async fn a_bearer_token_outranks_access_keys_unless_it_is_empty() {
    for (token, authorization) in [("token", "Bearer token"), ("", "AWS4-HMAC-SHA256 Credential=aws-key-id/")] {
        let app = App::builder().env("AWS_BEARER_TOKEN_BEDROCK", token).start().await;
        app.ask("s", "hi").await;
        assert_contains(app.model.last().header("authorization").unwrap(), authorization);
    }
}

#[tokio::test]
async fn thinking_tags_become_reasoning_however_they_are_split() {
    let app = App::start().await;
    let cases: [(&[&str], &str, &str); 6] = [
        (&["<thinking>Hm.</thinking>Yes."], "Hm.", "Yes."),
        (&["<thinking", "> To find", " it.</", "thinking", ">\n", "Yes."], "To find it.", "Yes."),
        (&["<", "t", "hinking>a < b<", "/thinking>", "Yes."], "a < b", "Yes."),
        (&["1 <", " 2"], "", "1 < 2"),
        (&["a <thin", "g> b"], "", "a <thing> b"),
        (&["ends in <think"], "", "ends in <think"),
    ];
    for (deltas, reasoning, text) in cases {
        app.model.script([deltas.iter().fold(Reply::new(), |reply, delta| reply.text(delta))]);
        let events = app.turn("s", "go").await;
        assert_eq!((events.reasoning().trim(), events.text().trim()), (reasoning, text), "{deltas:?}");
        assert_eq!(string(&events.done()["reply"]).trim(), text);
    }
}

#[tokio::test]
async fn the_newline_left_after_thinking_is_not_a_text_block() {
    let app = App::start().await;
    app.model
        .script([Reply::says("<thinking>Hm.</thinking").text(">\n").call("calculate", json!({"expression": "1"}))]);

    assert_eq!(app.turn("s", "go").await.blocks("text"), ["go", "ok"]);
    assert_eq!(app.model.last().transcript()[1], "assistant: [call calculate]");
}

#[tokio::test]
async fn a_call_is_assembled_from_one_delta_an_empty_one_or_none() {
    let app = App::start().await;
    let cases = [(Some(r#"{"timezone":"UTC"}"#), json!({"timezone": "UTC"})), (Some(""), json!({})), (None, json!({}))];
    for (i, (sent, input)) in cases.into_iter().enumerate() {
        let tool = json!({"toolUseId": "tooluse_1", "name": "get_current_time"});
        let start = ("contentBlockStart", json!({"contentBlockIndex": 0, "start": {"toolUse": tool}}));
        let deltas = sent.map(|sent| delta(0, json!({"toolUse": {"input": sent}})));
        app.model.script([message([start].into_iter().chain(deltas).chain([stop(0)]))]);

        let events = app.turn(&i.to_string(), "go").await;

        assert_eq!(
            events.blocks("toolUse"),
            [&json!({"name": "get_current_time", "toolUseId": "tooluse_1", "input": input})]
        );
    }
}

#[tokio::test]
async fn unknown_events_deltas_and_usage_keys_are_ignored() {
    let app = App::start().await;
    app.model.script([message([
        ("novelEvent", json!({})),
        delta(0, json!({"novel": {}})),
        delta(0, json!({"text": "Yes."})),
        stop(0),
    ])]);

    let answer = app.ask("s", "go").await;

    assert_eq!(answer["reply"], "Yes.");
    assert_eq!(answer["usage"], json!({"inputTokens": 5, "outputTokens": 2, "totalTokens": 7}));
}

#[tokio::test]
async fn redacted_reasoning_goes_back_ahead_of_the_text() {
    let app = App::builder().env("BEDROCK_MODEL_ID", "us.anthropic.claude-fake").start().await;
    let redacted = delta(0, json!({"reasoningContent": {"redactedContent": "AP8Q"}}));
    app.model.script([message([redacted, stop(0), delta(1, json!({"text": "Yes."})), stop(1)])]);
    app.ask("s", "one").await;

    app.ask("s", "two").await;

    assert_eq!(app.model.last().transcript()[1], "assistant: [redacted AP8Q] Yes.");
}

#[tokio::test]
async fn text_that_followed_a_call_goes_back_ahead_of_it() {
    let app = App::start().await;
    app.model.script([Reply::calculates(&["1"]).text("Wait.")]);
    app.ask("s", "go").await;
    assert_eq!(app.model.last().transcript()[1], "assistant: Wait. [call calculate]");
}

#[tokio::test]
async fn a_failed_tool_is_reported_to_a_model_that_knows_no_status_field() {
    let app = App::builder().env("BEDROCK_MODEL_ID", "us.writer.palmyra-x5-v1:0").start().await;
    app.model.script([Reply::calculates(&["1 +"])]);
    let events = app.turn("s", "go").await;
    assert_eq!((events.statuses(), &events.done()["reply"]), (vec!["error"], &json!("ok")));
}

#[tokio::test]
async fn the_models_stop_reason_is_passed_on() {
    let app = App::start().await;
    for (sent, reason) in [
        ("max_tokens", "maxTokens"),
        ("stop_sequence", "stopSequence"),
        ("guardrail_intervened", "guardrailIntervened"),
        ("content_filtered", "contentFiltered"),
        ("model_context_window_exceeded", "modelContextWindowExceeded"),
    ] {
        app.model.script([Reply::says("So").stop(sent)]);
        assert_eq!(app.ask(sent, "go").await["stopReason"], reason);
    }
}

#[tokio::test]
async fn an_exception_in_the_stream_is_tried_again() {
    let app = App::start().await;
    for (exception, text) in [
        ("internalServerException", "The server had an error."),
        ("modelStreamErrorException", "Model produced invalid sequence as part of ToolUse."),
        ("throttlingException", "Too many tokens, please wait before trying again."),
        ("serviceUnavailableException", "Bedrock is unable to process your request."),
    ] {
        let start = ("messageStart", json!({"role": "assistant"}));
        app.model.script([Reply::frames([
            start,
            delta(0, json!({"text": "Half"})),
            (exception, json!({"message": text})),
        ])]);

        let events = app.turn(exception, "go").await;

        assert_eq!((events.failed_attempts(), events.text()), (vec![1], "echo: go".into()), "{exception}");
    }
}

#[tokio::test]
async fn novas_overflow_arrives_inside_the_stream() {
    let app = App::start().await;
    app.ask("s", "one").await;
    let text =
        "Input Tokens Exceeded: Number of input tokens exceeds maximum length. Please update the input to try again.";
    app.model.script([Reply::frames([("validationException", json!({"message": text}))])]);

    assert_eq!(app.ask("s", "two").await["reply"], "echo: two");
    assert_eq!(app.model.last().transcript(), ["user: two"]);
}

#[tokio::test]
async fn headers_of_every_type_are_passed_over() {
    use HeaderValue::*;
    let app = App::start().await;
    let others = [Bool(true), Bool(false), Byte(7), Int16(7), Int32(7), Int64(7), Uuid(7), String("other".into())];
    let others = others.into_iter().chain([ByteArray("other".into()), Timestamp(DateTime::from_secs(7))]);
    let own = [(":message-type", "event"), (":event-type", "contentBlockDelta")];
    let headers = others.map(|value| Header::new("x", value));
    let headers = headers.chain(own.map(|(name, value)| Header::new(name, String(value.into()))));
    let mut frame = Vec::new();
    write_message_to(&Message::new_from_parts(headers.collect(), r#"{"delta":{"text":"Read"}}"#), &mut frame).unwrap();
    app.model.script([Reply::raw([frame, Reply::says(" it").bytes(Provider::Bedrock)])]);

    assert_eq!(app.ask("s", "go").await["reply"], "Read it");
}

#[tokio::test]
async fn a_damaged_or_unfinished_frame_is_a_failed_attempt() {
    let app = App::start().await;
    let whole = Reply::says("Half").bytes(Provider::Bedrock);
    let mut damaged = whole.clone();
    damaged[whole.windows(4).position(|bytes| bytes == b"Half").unwrap()] = b'C';
    for bytes in [damaged, whole[..whole.len() / 3].to_vec()] {
        app.model.script([Reply::raw([bytes])]);
        let events = app.turn("s", "go").await;
        assert_eq!((events.failed_attempts(), events.text()), (vec![1], "echo: go".into()));
    }
}

#[tokio::test]
async fn without_credentials_the_server_starts_and_says_what_to_set() {
    let app = App::builder().no_provider().start().await;
    app.logs("AWS_").await;

    let events = app.turn("s", "hi").await;

    assert_contains(string(&events.error()["message"]), "AWS_ACCESS_KEY_ID");
    assert_eq!(app.model.requests().len(), 0);
}

#[tokio::test]
async fn a_model_that_cannot_be_used_gives_an_error_that_says_what_to_set() {
    let app = App::start().await;
    for (status, text) in [
        (400, "The provided model identifier is invalid."),
        (403, "You don't have access to the model with the specified model ID."),
    ] {
        app.model.script([Reply::refuses(status, text)]);
        assert_contains(string(&app.turn("s", "hi").await.error()["message"]), "BEDROCK_MODEL_ID");
    }
}

#[tokio::test]
async fn an_event_that_never_ends_fails_the_attempt_but_a_long_reply_does_not() {
    let app = App::builder().env("MODEL_MAX_ATTEMPTS", 1).start().await;
    let padded = ("novelEvent", json!({"padding": "x".repeat(1 << 20)}));
    let long = message(vec![padded; 5].into_iter().chain([delta(0, json!({"text": "Yes."}))]));
    app.model.script([long, message([delta(0, json!({"text": "x".repeat(6 << 20)}))])]);

    assert_eq!(app.ask("s", "go").await["reply"], "Yes.");
    assert_contains(string(&app.turn("s", "go").await.error()["message"]), "longer than 4 MiB");
}
