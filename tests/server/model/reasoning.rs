//! Reasoning is shown apart from the reply, and goes back only with its signature, to the model that signed it.

use serde_json::json;

use crate::support::*;

const SIGNERS: [Provider; 2] = [Provider::Bedrock, Provider::Anthropic];

fn claude(provider: Provider) -> Builder {
    App::builder().provider(provider).env("BEDROCK_MODEL_ID", "us.anthropic.claude-fake")
}

#[tokio::test]
async fn reasoning_is_streamed_and_is_no_part_of_the_reply() {
    for provider in Provider::ALL {
        let app = claude(provider).start().await;
        app.model.script([Reply::new().reasoning("Let me ").reasoning("think.").signature("sig").text("Yes.")]);

        let events = app.turn("s", "one").await;

        assert_eq!((events.reasoning(), events.text()), ("Let me think.".into(), "Yes.".into()));
        assert_eq!(events.done()["reply"], "Yes.");
    }
}

#[tokio::test]
async fn signed_reasoning_goes_back_unchanged_even_with_no_text() {
    for provider in SIGNERS {
        let app = claude(provider).start().await;
        let reply = Reply::new().reasoning("Let me ").reasoning("think. ").signature("one").signature("two");
        app.model.script([reply.call("calculate", json!({"expression": "1"}))]);

        app.ask("s", "go").await;

        assert_eq!(
            app.model.last().transcript()[1],
            "assistant: [Let me think.  signed one] [ signed two] [call calculate]"
        );
    }
}

#[tokio::test]
async fn unsigned_reasoning_is_not_sent_back() {
    for provider in Provider::ALL {
        let app = claude(provider).start().await;
        app.model.script([Reply::new().reasoning("Private.").text("Yes.")]);
        app.ask("s", "one").await;

        app.ask("s", "two").await;

        assert_eq!(app.model.last().transcript(), ["user: one", "assistant: Yes.", "user: two"]);
        assert_lacks(&app.model.last().body.to_string(), "Private.");
    }
}

#[tokio::test]
async fn a_cancel_during_reasoning_leaves_none_behind() {
    for provider in SIGNERS {
        let app = claude(provider).start().await;
        app.model.script([Reply::new().reasoning("Pri").reasoning("vate.").hang()]);
        let mut stream = app.begin("s", "one").await;
        stream.until(|seen| seen.reasoning() == "Private.").await;
        app.cancel("s").await;
        stream.rest().await.done();

        app.ask("s", "two").await;

        assert_lacks(&app.model.last().body.to_string(), "Private.");
    }
}

#[tokio::test]
async fn a_signature_outlives_a_restart_but_reaches_no_other_model() {
    for (provider, setting) in SIGNERS.into_iter().zip(["BEDROCK_MODEL_ID", "ANTHROPIC_MODEL"]) {
        let app = claude(provider).store(Store::Sqlite).start().await;
        app.model.script([Reply::new().reasoning("Hm.").signature("sig").text("Yes.")]);
        app.ask("s", "one").await;

        let app = app.kill().await.start().await;
        app.ask("s", "two").await;
        assert_eq!(app.model.last().transcript()[1], "assistant: [Hm. signed sig] Yes.");

        let app = app.kill().await.env(setting, "claude-other").start().await;
        app.ask("s", "three").await;
        assert_eq!(app.model.last().transcript()[1], "assistant: Yes.");
    }
}

const BOUND: &str =
    "messages.1.content.0: Invalid `signature` in `thinking` block: it is bound to a different conversation.";

#[tokio::test]
async fn a_refused_signature_is_left_out_of_a_second_attempt() {
    for provider in SIGNERS {
        let app = claude(provider).start().await;
        app.model.script([Reply::new().reasoning("Hm.").signature("sig").text("Yes."), Reply::refuses(400, BOUND)]);
        app.ask("s", "one").await;

        assert_eq!(app.ask("s", "two").await["reply"], "echo: two");

        let sent: Vec<_> = app.model.requests()[1..].iter().map(|request| request.transcript().remove(1)).collect();
        assert_eq!(sent, ["assistant: [Hm. signed sig] Yes.", "assistant: Yes."]);
    }
}

#[tokio::test]
async fn a_signature_refusal_that_nothing_mends_ends_the_turn() {
    let app = App::on(Provider::Anthropic).await;
    app.model.script([Reply::new().reasoning("Hm.").signature("sig").text("Yes.")]);
    app.ask("s", "one").await;
    app.model.script(vec![Reply::refuses(400, BOUND); 4]);

    let events = app.turn("s", "two").await;

    events.error();
    assert_eq!(events.failed_attempts(), [1, 2, 3], "as it was, without reasoning, and without history");
}

#[tokio::test]
async fn reasoning_between_text_and_calls_goes_back_where_it_was() {
    for provider in [Provider::Bedrock, Provider::Anthropic, Provider::Responses] {
        let app = claude(provider).start().await;
        let first =
            Reply::new().reasoning("A").signature("a").text("Look.").call("calculate", json!({"expression": "1"}));
        app.model.script([first.reasoning("B").signature("b").call("calculate", json!({"expression": "2"}))]);

        app.ask("s", "go").await;

        let sent = "assistant: [A signed a] Look. [call calculate] [B signed b] [call calculate]";
        assert_eq!(app.model.last().transcript()[1], sent);
    }
}

#[tokio::test]
async fn a_session_meets_the_refusal_of_earlier_reasoning_once_and_keeps_that_of_its_own_turn() {
    let app = claude(Provider::Anthropic).store(Store::Sqlite).start().await;
    app.model.script([Reply::new().reasoning("Hm.").signature("stale").text("Yes.")]);
    app.ask("s", "one").await;
    app.model.respond(|request| request.body.to_string().contains("stale").then(|| Reply::refuses(400, BOUND)));
    assert_eq!(app.turn("s", "two").await.failed_attempts(), [1]);

    let app = app.restart().await;
    app.model.script([Reply::new().signature("fresh").call("calculate", json!({"expression": "1"}))]);

    assert!(app.turn("s", "three").await.failed_attempts().is_empty());
    assert_eq!(app.model.last().transcript()[5], "assistant: [ signed fresh] [call calculate]");
}
