//! No fault leaves a history that the model refuses. The strict fake judges every request made here.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn the_window_holds_whole_turns_and_always_the_current_one() {
    // A finished turn is four messages, and the current one is three by its second request.
    for (window, sent) in [(1, 3), (3, 3), (6, 3), (7, 7), (10, 7), (11, 11)] {
        let app = App::builder().env("HISTORY_MAX_MESSAGES", window).start().await;
        for _ in 0..4 {
            app.model.script([Reply::calculates(&["1"])]);
            app.ask("s", "go").await;
        }
        assert_eq!(app.model.last().messages.len(), sent, "with a window of {window}");
        assert_eq!(app.history("s").await.len(), 16, "the store keeps all");
    }
}

#[tokio::test]
async fn blank_text_is_neither_stored_nor_sent() {
    for provider in Provider::ALL {
        let app = App::on(provider).await;
        for blank in ["", " \n"] {
            app.model.script([Reply::says(blank).call("calculate", json!({"expression": "1"}))]);
            assert_eq!(app.turn("s", "go").await.blocks("text"), ["go", "ok"]);
        }
    }
}

#[tokio::test]
async fn an_answer_with_no_content_ends_the_turn_and_the_session_goes_on() {
    for provider in Provider::ALL {
        let app = App::on(provider).await;
        app.model.script([Reply::calculates(&["1"]), Reply::new()]);
        assert_eq!(app.ask("s", "go").await["stopReason"], "endTurn");

        assert_eq!(app.ask("s", "next").await["reply"], "echo: next");
        let session = app.session("s").await;
        assert!(items(&session["messages"]).iter().all(|message| message["content"] != json!([])), "{session}");
    }
}

#[tokio::test]
async fn a_cancel_before_the_first_token_leaves_no_empty_message() {
    for provider in Provider::ALL {
        let app = App::on(provider).await;
        app.model.script([Reply::says("").hang()]);
        let stream = app.begin("s", "one").await;
        until("the model request", async || !app.model.requests().is_empty()).await;
        app.cancel("s").await;
        assert_eq!(stream.rest().await.done()["stopReason"], "cancelled");

        app.model.script([Reply::says("Both.")]);
        app.ask("s", "two").await;
        assert_eq!(app.history("s").await, ["user: one", "user: two", "assistant: Both."]);
    }
}

#[tokio::test]
async fn a_cancel_in_the_middle_of_a_call_drops_the_call() {
    let app = App::start().await;
    app.model.script([Reply::says("Let me see.").raw_call("a", "calculate", r#"{"expr"#).hang()]);
    let mut stream = app.begin("s", "one").await;
    stream.until(|seen| seen.dump().contains("toolUseInputDelta")).await;
    app.cancel("s").await;
    assert_eq!(stream.rest().await.done()["toolCallsUsed"], json!([]));

    app.ask("s", "two").await;
    assert_eq!(app.model.last().transcript(), ["user: one", "assistant: Let me see.", "user: two"]);
}

#[tokio::test]
async fn calls_cut_off_by_the_output_limit_do_not_run() {
    for provider in Provider::ALL {
        let app = App::on(provider).await;
        let reply = Reply::says("Let me see.").call("calculate", json!({"expression": "1"}));
        app.model.script([reply.raw_call("cut", "get_current_time", r#"{"timezone":"Eur"#).stop("max_tokens")]);

        let events = app.turn("s", "one").await;
        assert_eq!(events.done()["stopReason"], "maxTokens");
        assert_eq!(events.named("beforeToolCallEvent").len(), 0);

        app.ask("s", "two").await;
        assert_eq!(app.model.last().transcript(), ["user: one", "assistant: Let me see.", "user: two"]);
    }
}

#[tokio::test]
async fn the_question_of_a_failed_turn_is_joined_to_the_next() {
    for provider in Provider::ALL {
        let app = App::on(provider).await;
        app.model.script([Reply::refuses(403, "No.")]);
        app.turn("s", "one").await.error();

        app.ask("s", "two").await;

        let sent = app.model.last().transcript();
        assert_eq!(sent.join(" ").split_whitespace().collect::<Vec<_>>(), ["user:", "one", "two"]);
    }
}

#[tokio::test]
async fn results_of_a_failed_turn_are_kept_apart_from_the_next_question() {
    for provider in Provider::ALL {
        let app = App::on(provider).await;
        app.model.script([Reply::calculates(&["1"]), Reply::refuses(403, "No.")]);
        app.turn("s", "one").await.error();

        app.ask("s", "two").await;

        let mut sent = app.model.last().transcript();
        assert!(sent.remove(3).starts_with("assistant: "));
        assert_eq!(sent, ["user: one", "assistant: [call calculate]", "user: [result]", "user: two"]);
    }
}

#[tokio::test]
async fn missing_repeated_and_illegal_call_ids_are_replaced() {
    let long = "x".repeat(41);
    for provider in Provider::ALL {
        let app = App::builder().provider(provider).env("RATE_LIMIT_MAX_TOOL_CALLS", 20).start().await;
        let mut ids = std::collections::HashSet::new();
        for _ in 0..2 {
            let calls = ["call_0", "", "functions.calculate:0", &long];
            let reply =
                calls.iter().fold(Reply::new(), |reply, id| reply.raw_call(id, "calculate", r#"{"expression":"1"}"#));
            app.model.script([reply]);
            let events = app.turn("s", "go").await;
            assert_eq!(events.statuses(), ["success"; 4]);
            ids.extend(events.blocks("toolUse").iter().map(|call| string(&call["toolUseId"]).to_owned()));
        }
        assert!(ids.len() == 8 && ids.iter().all(|id| (1..=40).contains(&id.len())), "{ids:?}");
    }
}

#[tokio::test]
async fn a_call_id_from_outside_the_window_is_not_used_again() {
    let app = App::builder().provider(Provider::OpenAi).env("HISTORY_MAX_MESSAGES", 1).start().await;
    let mut ids = std::collections::HashSet::new();
    for _ in 0..3 {
        app.model.script([Reply::new().raw_call("call_0", "calculate", r#"{"expression":"1"}"#)]);
        ids.insert(app.turn("s", "go").await.blocks("toolUse")[0]["toolUseId"].to_string());
    }
    assert_eq!(ids.len(), 3, "{ids:?}");
}

#[tokio::test]
async fn with_no_tools_on_offer_tool_blocks_are_sent_as_text() {
    for provider in Provider::ALL {
        let app = App::builder().provider(provider).env("BUILTIN_TOOLS", "none").start().await;
        app.model.script([Reply::calculates(&["6*7"]), Reply::says("Sorry.")]);

        assert_eq!(app.turn("s", "go").await.statuses(), ["error"]);

        let request = app.model.last();
        assert!(
            request.tools.is_empty() && request.blocks().all(|block| matches!(block, Block::Text(_))),
            "{request:?}"
        );
        assert_contains(&request.transcript()[1], "6*7");
    }
}

#[tokio::test]
async fn a_session_goes_on_with_another_provider() {
    let mut builder = App::builder().store(Store::Sqlite);
    let mut expected = Vec::new();
    for provider in [Provider::OpenAi, Provider::Anthropic, Provider::Bedrock, Provider::OpenAi] {
        let app = builder.provider(provider).start().await;
        let call = Reply::new().reasoning("Hm.").signature("sig").raw_call(
            "functions.x:0",
            "calculate",
            r#"{"expression":"1"}"#,
        );
        app.model.script([call]);
        let earlier = app.model.requests().len();

        assert_eq!(app.ask("s", "go").await["toolCallsUsed"], json!(["calculate"]));

        let request = &app.model.requests()[earlier];
        expected.push("user: go");
        assert_eq!(request.provider, provider);
        assert_eq!(request.transcript(), expected);
        expected.extend(["assistant: [call calculate]", "user: [result]", "assistant: ok"]);
        builder = app.kill().await;
    }
}

#[tokio::test]
async fn stored_results_that_are_missing_or_stray_are_matched_by_id() {
    let app = App::with(Store::Sqlite).await;
    let input = r#"{"expression":"6*7"}"#;
    app.model.script([Reply::new().raw_call("kept", "calculate", input).raw_call("lost", "calculate", input)]);
    app.ask("s", "go").await;
    let mut builder = app.kill().await;
    let damage = "UPDATE messages SET message = replace(message, 'lost', 'stray') WHERE message LIKE '%toolResult%'";
    builder.database().execute(damage).await;

    for provider in Provider::ALL {
        let app = builder.provider(provider).start().await;
        app.ask("s", "again").await;

        let results = app.model.last().messages.remove(2).blocks;
        let [Block::Result { id: first, text: kept }, Block::Result { id: second, text: added }] = &results[..] else {
            panic!("{results:?}")
        };
        assert_eq!([first, second], ["kept", "lost"]);
        assert!(kept.contains("42") && added.contains("unknown"), "{results:?}");
        builder = app.kill().await;
    }
}

#[tokio::test]
async fn the_model_reads_its_own_earlier_call_with_every_digit() {
    for provider in Provider::ALL {
        let app = App::on(provider).await;
        app.model.script([Reply::new().raw_call("c1", "track", r#"{"parcel":9400123456789012345678}"#)]);
        app.ask("s", "go").await;
        assert_contains(&app.model.last().text, "9400123456789012345678}");
    }
}
