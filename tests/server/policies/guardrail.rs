//! Bedrock Guardrails, through `ApplyGuardrail`.

use serde_json::{Value, json};

use crate::support::*;

const REFUSAL: &str = "Sorry, I cannot help with that.";
const ADDRESS: &str = "user-1@mail.example";

/// Blocks "zebra", and masks an address.
fn verdict(text: &str) -> Value {
    let action = "GUARDRAIL_INTERVENED";
    let intervened = |text: &str, found| json!({"action": action, "outputs": [{"text": text}], "assessments": [found]});
    let masked = json!({"piiEntities": [{"match": ADDRESS, "type": "EMAIL", "action": "ANONYMIZED"}], "regexes": []});
    let blocked = json!({"customWords": [{"match": "zebra", "action": "BLOCKED"}], "managedWordLists": []});
    match (text.contains("zebra"), text.contains(ADDRESS)) {
        (true, true) => intervened(REFUSAL, json!({"wordPolicy": blocked, "sensitiveInformationPolicy": masked})),
        (true, false) => intervened(REFUSAL, json!({"wordPolicy": blocked})),
        (false, true) => intervened(&text.replace(ADDRESS, "{EMAIL}"), json!({"sensitiveInformationPolicy": masked})),
        (false, false) => json!({"action": "NONE", "outputs": [], "assessments": []}),
    }
}

fn text_of(request: &Value) -> &str {
    string(&request["content"][0]["text"]["text"])
}

/// The model is another provider's, so that Bedrock's endpoint serves the guardrail alone.
fn guarded_by(guardrail: &Api) -> Builder {
    let builder = App::builder().provider(Provider::OpenAi).env("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", &guardrail.url);
    let builder = builder.env("AWS_ACCESS_KEY_ID", "aws-key-id").env("AWS_SECRET_ACCESS_KEY", "aws-secret");
    builder.env("BEDROCK_GUARDRAIL_ID", "gr1").env("BEDROCK_GUARDRAIL_VERSION", 3)
}

async fn guarded() -> (App, Api, Mcp) {
    let guardrail = Api::serving(|request| Answer::json(verdict(text_of(&request.json()))));
    let mcp = Mcp::builder(Era::Handshake).tool("animal", Outcome::text("a zebra"));
    let mcp = mcp.tool("contact", Outcome::text(&format!("Write to {ADDRESS}."))).start();
    (guarded_by(&guardrail).mcp(&mcp).start().await, guardrail, mcp)
}

#[tokio::test]
async fn only_new_input_is_judged_so_one_blocked_message_blocks_no_other() {
    let (app, guardrail, _mcp) = guarded().await;
    app.ask("s", "one").await;

    for message in ["a zebra", &format!("a zebra for {ADDRESS}")] {
        let events = app.turn("s", message).await;
        assert_eq!(events.interventions(), ["guardrail input deny"]);
        assert_lacks(&events.dump(), "zebra");
    }
    app.ask("s", "two").await;

    assert_eq!(app.model.last().transcript(), ["user: one", "assistant: echo: one", "user: two"]);
    let request = guardrail.last();
    assert_eq!(request.json(), json!({"source": "INPUT", "content": [{"text": {"text": "two"}}]}));
    assert_eq!(request.path, "/guardrail/gr1/version/3/apply");
    assert_contains(request.header("authorization").unwrap(), "Credential=aws-key-id/");
}

#[tokio::test]
async fn masked_input_and_results_go_on_in_their_masked_form() {
    let (app, _guardrail, _mcp) = guarded().await;
    app.model.script([Reply::calls_each(&["contact"])]);

    let events = app.turn("s", &format!("I am {ADDRESS}")).await;

    assert_eq!(events.interventions(), ["guardrail input transform", "guardrail toolResult transform"]);
    let request = app.model.last();
    assert_eq!([request.question(), &request.results()[0]], ["I am {EMAIL}", "Write to {EMAIL}."]);
    assert_lacks(&format!("{} {}", events.dump(), app.session("s").await), ADDRESS);
}

#[tokio::test]
async fn tool_calls_and_results_are_judged_too() {
    let (app, _guardrail, mcp) = guarded().await;
    app.model.script([Reply::calls_each(&["animal"]), Reply::calls("contact", json!({"about": "a zebra"}))]);

    let events = app.turn("s", "go").await;

    assert_eq!(events.interventions(), ["guardrail toolResult deny", "guardrail toolCall deny"]);
    assert_eq!((events.statuses(), mcp.called_names()), (vec!["error"; 2], vec!["animal".into()]));
    assert_lacks(&events.results().concat(), "zebra");
}

#[tokio::test]
async fn a_guardrail_that_fails_or_gives_no_clear_answer_denies() {
    let (app, guardrail, _mcp) = guarded().await;
    for answer in [
        Answer::json(json!({"message": "No."})).status(403).header("x-amzn-errortype", "AccessDeniedException"),
        Answer::json(json!({})),
        Answer::json(json!({"action": "GUARDRAIL_INTERVENED", "outputs": [{"text": REFUSAL}], "assessments": []})),
    ] {
        guardrail.answer(answer);
        assert_eq!(app.turn("s", "hi").await.interventions(), ["guardrail input deny"]);
    }
}

#[tokio::test]
async fn a_throttled_call_or_a_passing_fault_is_tried_again() {
    let failure =
        |status, kind| Answer::json(json!({"message": "Later."})).status(status).header("x-amzn-errortype", kind);
    let mut failures = vec![failure(429, "ThrottlingException"); 3];
    failures.extend([failure(400, "ServiceQuotaExceededException"), failure(503, "ServiceUnavailableException")]);
    let failures = parking_lot::Mutex::new(failures);
    let guardrail = Api::serving(move |_| failures.lock().pop().unwrap_or(Answer::json(verdict("hi"))));
    let app = guarded_by(&guardrail).env("POLICY_TIMEOUT_MS", 30_000).start().await;

    assert_eq!((app.ask("s", "hi").await["reply"].take(), guardrail.requests().len()), (json!("echo: hi"), 6));

    guardrail.answer(failure(403, "AccessDeniedException"));
    assert_eq!((app.turn("s", "hi").await.interventions().len(), guardrail.requests().len()), (1, 7));
}

#[tokio::test]
async fn long_text_goes_in_pieces_and_nothing_hides_at_a_cut() {
    let (app, guardrail, _mcp) = guarded().await;
    // With no space near, the first cut falls inside whatever follows this.
    let start = "é".repeat(9999);
    let long = |middle: &str| format!("{start}{middle}{} {middle}", "many words ".repeat(3000));

    assert_eq!(app.turn("s", &format!("{start}zebra{start}")).await.interventions(), ["guardrail input deny"]);
    assert_eq!(app.turn("s", &format!("{} zebra", long(""))).await.interventions(), ["guardrail input deny"]);
    assert!(app.turn("s", &long("")).await.interventions().is_empty());
    assert_eq!(app.turn("other", &long(ADDRESS)).await.interventions(), ["guardrail input transform"]);

    assert!(app.model.last().question() == long("{EMAIL}"));
    assert!(guardrail.requests().iter().all(|request| text_of(&request.json()).len() <= 25_000));
}

#[tokio::test]
async fn a_profile_from_aws_login_signs_the_calls() {
    let guardrail = Api::answering(200, verdict("hi"));
    let session = "arn:aws:iam::111122223333:user/test";
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, session.as_bytes());
    let name: String = digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    let cached = json!({
        "accessToken": {
            "accessKeyId": "login-key-id", "secretAccessKey": "secret", "sessionToken": "token",
            "accountId": "111122223333", "expiresAt": "2999-01-01T00:00:00Z",
        },
        "tokenType": "aws_sigv4", "refreshToken": "refresh", "idToken": "id", "clientId": "client", "dpopKey": "key",
        "signInRegion": "eu-west-1",
    });
    let builder = guarded_by(&guardrail).unset("AWS_ACCESS_KEY_ID").unset("AWS_SECRET_ACCESS_KEY");
    let builder = builder.file(".aws/config", format!("[profile me]\nlogin_session = {session}\nregion = eu-west-1\n"));
    let builder = builder.file(&format!(".aws/login/cache/{name}.json"), cached.to_string());
    let app = builder.env("AWS_PROFILE", "me").env("AWS_ENDPOINT_URL", nowhere()).start().await;

    assert_eq!(app.ask("s", "hi").await["reply"], "echo: hi");

    assert_contains(guardrail.last().header("authorization").unwrap(), "Credential=login-key-id/");
}
