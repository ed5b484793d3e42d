//! `TOOL_CALL_LOG`.

use serde_json::{Value, json};

use crate::support::*;

const FILE: &str = "calls.jsonl";

fn builder() -> Builder {
    App::builder().env("TOOL_CALL_LOG", FILE)
}

/// Waits for this many records, and gives all that there are.
async fn records(app: &App, count: usize) -> Vec<Value> {
    let read = || std::fs::read_to_string(app.builder.path(FILE)).unwrap();
    until("the records", async || read().matches('\n').count() >= count).await;
    read().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
async fn a_call_is_added_to_what_the_file_held() {
    let app = builder().file(FILE, "{\"earlier\":true}\n").start().await;
    app.model.script([Reply::calculates(&["1 +\n1"])]);
    app.chat(json!({"sessionId": "s", "message": "go", "userId": "u1"})).await.ok();

    let records = records(&app, 2).await;

    let (timestamp, duration) = (string(&records[1]["timestamp"]), records[1]["durationMs"].as_u64().unwrap());
    timestamp.parse::<jiff::Timestamp>().unwrap();
    let expected = json!({
        "timestamp": timestamp, "sessionId": "s", "userId": "u1", "tool": "calculate",
        "input": {"expression": "1 +\n1"}, "status": "success", "durationMs": duration,
    });
    assert_eq!(records, [json!({"earlier": true}), expected]);
}

#[tokio::test]
async fn failed_refused_and_direct_calls_are_recorded_too() {
    let app = builder().env("RATE_LIMIT_MAX_TOOL_CALLS", 1).start().await;
    let steps = [Reply::calls_each(&["calculate"]), Reply::calls_each(&["nothing"]), Reply::calculates(&["1/0"])];
    app.model.script(steps.into_iter().chain([Reply::calculates(&["1"])]));
    app.ask("s", "go").await;
    app.direct("calculate", json!({"expression": "1"}), json!({})).await.ok();

    let records = json!(records(&app, 5).await);

    assert_eq!(each(&records, "tool"), ["calculate", "nothing", "calculate", "calculate", "calculate"]);
    assert_eq!(each(&records, "status"), ["refused", "refused", "error", "refused", "success"]);
    assert_lacks(&records.to_string(), ":null");
}

#[tokio::test]
async fn a_gated_call_is_recorded_once_with_who_approved_it_and_the_input_that_ran() {
    let app = builder().secured().env("APPROVAL_REQUIRED_TOOLS", "calculate").start().await;
    let (user, backend) = (app.caller(&user_token(json!({"sub": "u1"}))), app.caller(BACKEND_KEY));
    for (approver, approve) in [(&user, true), (&backend, true), (&user, false)] {
        app.model.script([Reply::calculates(&["1"])]);
        let mut body = answers(&user.ask("s", "go").await, approve);
        body["responses"][0]["input"] = json!({"expression": "2"});
        approver.chat(body).await.ok();
    }

    let records = json!(records(&app, 3).await);

    assert_eq!(each(&records, "approvedBy"), ["u1", "backend", ""]);
    assert_eq!(each(&records, "status"), ["success", "success", "refused"]);
    assert_eq!(records[0]["input"], json!({"expression": "2"}));
}

#[tokio::test]
async fn a_refusal_that_could_not_be_stored_is_not_recorded() {
    let app = builder().store(Store::Sqlite).env("APPROVAL_REQUIRED_TOOLS", "calculate").start().await;
    app.model.script([Reply::calculates(&["1"])]);
    let paused = app.ask("s", "go").await;

    let refusals = async {
        app.chat(answers(&paused, false)).await.refused(503);
        app.chat(json!({"sessionId": "s", "message": "never mind"})).await.refused(503);
    };
    app.builder.database().unwritable_during(refusals).await;
    app.ask("s", "never mind").await;

    assert_eq!(each(&json!(records(&app, 1).await), "status"), ["refused"]);
}

#[tokio::test]
async fn a_file_that_cannot_be_written_stops_the_start() {
    assert_contains(&App::builder().env("TOOL_CALL_LOG", ".").refusal().await, "TOOL_CALL_LOG");
}
