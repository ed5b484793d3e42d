//! Moderation of what the model writes and of what tools return.

use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::json;
use tokio::runtime::Runtime;

use crate::support::*;

fn moderating(scope: &str) -> Builder {
    App::builder().env("MODERATION_BLOCKED_TERMS", "zebra,secret plan,ärger").env("MODERATION_SCOPE", scope)
}

#[tokio::test]
async fn on_a_match_the_turn_stops_with_its_earlier_steps_the_released_text_and_a_refusal() {
    let app = moderating("output").start().await;
    app.model.script([Reply::calculates(&["1"]), Reply::says("a zeal, a z").text("E").text("bra!").hang()]);

    let events = app.turn("s", "go").await;

    let (done, text) = (events.done(), events.text());
    assert_eq!((&done["stopReason"], &done["reply"]), (&json!("guardrailIntervened"), &json!(text)));
    assert_eq!(events.interventions(), ["moderation output deny"]);
    let refusal = text.strip_prefix("a zeal, a ").unwrap();
    assert!(!refusal.trim().is_empty() && !refusal.starts_with('z'), "{text}");
    app.model.last().released().await;
    app.ask("s", "next").await;
    assert_eq!(
        app.model.last().transcript(),
        ["user: go", "assistant: [call calculate]", "user: [result]", &format!("assistant: {text}"), "user: next"]
    );
}

#[tokio::test]
async fn only_a_tail_that_could_start_a_term_is_held_back() {
    let app = moderating("output").start().await;
    let gate = Gate::default();
    app.model.script([Reply::says("It ends in zeb").wait(&gate)]);
    let mut stream = app.begin("s", "a zebra, since input is not in scope").await;

    assert_eq!(stream.until_text("It ends in ").await.text(), "It ends in ");

    gate.open();
    assert_eq!(stream.rest().await.text(), "It ends in zeb");
}

#[tokio::test]
async fn a_tail_held_back_in_a_failed_attempt_goes_with_it() {
    let app = moderating("output").start().await;
    app.model.script([Reply::says("a ze").fail(), Reply::says("bra size")]);
    assert_eq!(app.turn("s", "go").await.text(), "bra size");
}

#[tokio::test]
async fn a_cancel_does_not_release_a_word_that_was_still_in_doubt() {
    let app = moderating("output").env("MODERATION_MATCH", "word").start().await;
    app.model.script([Reply::says("Here is a zebra").hang()]);
    let mut stream = app.begin("s", "go").await;
    stream.until_text("Here is a").await;

    app.cancel("s").await;

    assert_lacks(&format!("{} {}", stream.rest().await.dump(), app.session("s").await), "zebra");
}

#[tokio::test]
async fn reasoning_and_the_arguments_of_calls_are_output_too() {
    let app = moderating("output").provider(Provider::Anthropic).start().await;
    for (session, reply) in [
        ("reasoning", Reply::new().reasoning("a ze").reasoning("bra").signature("sig").text("Fine.")),
        ("arguments", Reply::calculates(&["a zebra"])),
        ("escaped", Reply::new().raw_call("a", "calculate", r#"{"expression": "a \u007aebra"}"#)),
        ("blocks", Reply::says("a ze").reasoning("Hm.").signature("sig").text("bra")),
    ] {
        app.model.script([reply]);

        let events = app.turn(session, "go").await;

        assert_eq!(events.done()["stopReason"], "guardrailIntervened", "{session}");
        let shown =
            format!("{} {} {} {}", events.text(), events.reasoning(), events.dump(), app.session(session).await);
        assert_lacks(&shown, "zebra");
        assert_eq!(app.ask(session, "next").await["reply"], "echo: next");
    }
}

#[tokio::test]
async fn a_tool_result_that_matches_is_replaced_by_an_error_and_the_turn_goes_on() {
    let api = Api::serving(|request| match request.path.as_str() {
        "/escaped" => Answer::of("application/json", r#"[{"a": "\u005aebra"}]"#),
        "/lines" => Answer::json(json!({"a": "secret\nplan"})),
        "/failing" => Answer::of("text/plain", "No zebra here.").status(500),
        _ => Answer::json(json!({"a": "horse"})),
    });
    let tool = json!({"description": "Get", "url": format!("{}/{{input.path}}", api.url), "component": "table"});
    let app = moderating("tools").tools(json!({"httpTools": {"get": tool}})).start().await;
    let paths = ["escaped", "lines", "failing", "clean"];
    app.model.script([paths.iter().fold(Reply::new(), |reply, path| reply.call("get", json!({"path": path})))]);

    let events = app.turn("s", "go").await;

    assert_eq!(
        (events.statuses(), &events.done()["reply"]),
        (vec!["error", "error", "error", "success"], &json!("ok"))
    );
    assert_eq!(events.interventions(), ["moderation toolResult deny"; 3]);
    assert_eq!(events.named("componentEvent").len(), 1);
    let direct = app.direct("get", json!({"path": "escaped"}), json!({})).await.ok();
    assert_eq!(direct["isError"], true);
    assert_lacks(&format!("{} {} {direct}", events.dump(), app.model.last().body), "ebra");
}

#[tokio::test]
async fn a_tools_progress_is_moderated_like_its_result() {
    let gate = Gate::default();
    let mcp = Mcp::builder(Era::Handshake).tool("slow", Outcome::Progress(gate.clone())).start();
    let app = moderating("tools").env("MODERATION_BLOCKED_TERMS", "half way").mcp(&mcp).start().await;
    app.model.script([Reply::calls_each(&["slow"])]);

    let mut stream = app.begin("s", "go").await;
    stream.until_event("toolStreamUpdateEvent").await;
    gate.open();

    let events = stream.rest().await;
    assert_eq!(events.results(), ["released"]);
    assert_lacks(&events.dump(), "Half way");
}

/// Words that come close to a term, each ended so that no two of them make one.
const CLEAN: &[&str] =
    &["ze ", "ZEBR.", "zeb ra,", "secret. ", "secret  pla ", "a\u{308}rge ", "ｚｅ!", "আমি\u{200d} ", "🙂", "\n"];
const TERMS: &[&str] =
    &["zebra", "ZeBrA", "ｚｅｂｒａ", "ze\u{200b}b\u{ad}ra", "secret \n\u{a0}plan", "A\u{308}rger", "Ärger"];

fn words(pool: Vec<&'static str>) -> impl Strategy<Value = String> {
    vec(select(pool), 0..4).prop_map(|words| words.concat())
}

/// The text in deltas whose lengths, in characters, go round these sizes.
fn split(text: &str, sizes: &[usize]) -> Reply {
    let mut characters = text.chars();
    let deltas = sizes.iter().cycle().map(|&size| characters.by_ref().take(size).collect::<String>());
    deltas.take_while(|delta| !delta.is_empty()).fold(Reply::new(), |reply, delta| reply.text(&delta))
}

#[test]
fn no_split_of_the_output_lets_a_term_through_or_changes_clean_text() {
    let runtime = Runtime::new().unwrap();
    for (matching, also_clean) in [("substring", &[][..]), ("word", &["zebras ", "azebra ", "zebra\u{200b}s "])] {
        let builder = runtime.block_on(async { moderating("output").provider(Provider::OpenAi) });
        let app = runtime.block_on(builder.env("MODERATION_MATCH", matching).start());
        let turn = |reply| {
            app.model.script([reply]);
            runtime.block_on(app.post("/chat/stream", json!({"message": "go"})).events())
        };
        let refusal = turn(Reply::says("zebra")).text();
        let clean = || words([CLEAN, also_clean].concat());
        let sizes = vec(prop_oneof![3 => 1..3usize, 1 => 3..40usize], 1..6);

        for_all(60, (clean(), select(TERMS), clean(), sizes), |(before, term, after, sizes)| {
            let (before, after) = (format!("So: {before}"), if after.is_empty() { after } else { format!(" {after}") });
            let harmless = format!("{before}{after}zeb");
            let events = turn(split(&harmless, &sizes));
            assert_eq!((events.text(), &events.done()["reply"]), (harmless.clone(), &json!(harmless)));

            let events = turn(split(&format!("{before}{term}{after}"), &sizes));
            let (done, text) = (events.done(), events.text());
            assert_eq!((&done["stopReason"], &done["reply"]), (&json!("guardrailIntervened"), &json!(text)));
            let released = text.strip_suffix(&refusal).unwrap().trim_end();
            assert!(before.starts_with(released), "{released:?} goes past {before:?}");
        });
    }
}
