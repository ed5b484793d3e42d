//! Tools and policies written in Rust, on a server in this process.

use rejoin::{Decision, Error, Intervention, OutputFilter, Rejoin, Scope, Tool, async_trait};
use serde_json::{Value, json};

use crate::support::*;

async fn serve(rejoin: Rejoin) -> Client {
    let (model, listener) = (App::builder().model, tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    let port = listener.local_addr().unwrap().port();
    let url = format!("--openai-base-url={}/v1", model.url);
    let flags =
        ["--mcp-server-url=", "--model-provider=openai", "--openai-api-key=openai-secret", "--rust-log=off", &url];
    tokio::spawn(rejoin.serve(flags.map(String::from), listener, std::future::pending()));
    Client { model, port, credential: None }
}

struct Divide;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Divisor {
    by: u128,
}

#[async_trait]
impl Tool for Divide {
    type Input = Divisor;

    fn name(&self) -> &str {
        "divide"
    }

    fn description(&self) -> &str {
        "Divide 12."
    }

    async fn call(&self, Divisor { by }: Divisor, _: &Scope) -> Result<Value, Error> {
        Ok(if by > 12 { format!("less than one, by {by}").into() } else { json!(12 / by) })
    }
}

/// Does what the session's id says.
struct Moody;

#[async_trait]
impl Intervention for Moody {
    fn name(&self) -> &str {
        "moody"
    }

    async fn before_model_call(&self, system_prompt: &mut String, scope: &Scope) -> Result<Decision, Error> {
        match scope.session_id.as_deref() {
            Some("deny") => Ok(Decision::Deny("Closed today.".into())),
            Some("fail") => Err("out of order".into()),
            Some("panic") => panic!("a policy's own bug"),
            Some("transform") => {
                *system_prompt = "Be terse.".into();
                Ok(Decision::Transform("Another prompt.".into()))
            }
            _ => Ok(Decision::Proceed),
        }
    }

    fn output_filter(&self, scope: &Scope) -> Option<Box<dyn OutputFilter>> {
        (scope.session_id.as_deref() == Some("shout")).then(|| Box::new(Moody) as _)
    }
}

impl OutputFilter for Moody {
    fn filter(&mut self, text: &mut String, _: bool) -> Decision {
        *text = text.to_uppercase();
        Decision::Transform("Louder.".into())
    }
}

#[tokio::test]
async fn a_tool_that_panics_gives_an_error_result_and_the_turn_goes_on() {
    let app = serve(Rejoin::new().tool(Divide)).await;
    assert_contains(&app.use_tool("divide", json!({"by": 0})).await.unwrap_err(), "panicked");
    assert_contains(&app.use_tool("divide", json!({"by": "four"})).await.unwrap_err(), "by");
    assert_eq!(app.use_tool("divide", json!({"by": 4})).await.unwrap(), "3");
}

#[tokio::test]
async fn a_tool_with_a_wide_integer_gets_every_digit() {
    let app = serve(Rejoin::new().tool(Divide)).await;
    app.model.script([Reply::new().raw_call("a", "divide", r#"{"by":9400123456789012345678}"#)]);
    assert_eq!(app.turn("s", "go").await.results(), ["less than one, by 9400123456789012345678"]);
}

#[tokio::test]
async fn a_policy_that_denies_fails_or_panics_before_a_model_call_prevents_it() {
    let app = serve(Rejoin::new().intervention(Moody)).await;
    for session in ["deny", "fail", "panic"] {
        let events = app.turn(session, "hi").await;
        let note = events.named("interventionEvent")[0];
        assert_eq!([&note["name"], &note["stage"], &note["action"]], ["moody", "modelCall", "deny"]);
        assert_eq!(events.done()["stopReason"], "guardrailIntervened");
        assert_eq!(events.text().contains("unavailable"), session != "deny");
    }
    assert_eq!(app.model.requests().len(), 0);
}

#[tokio::test]
async fn a_policy_can_change_the_system_prompt_and_the_output() {
    let app = serve(Rejoin::new().intervention(Moody)).await;
    app.ask("transform", "hi").await;
    assert_eq!(app.model.last().system, "Be terse.");
    app.model.script([Reply::new().text("one ").text("two")]);
    let events = app.turn("shout", "hi").await;
    assert_eq!((events.text().as_str(), events.named("interventionEvent").len()), ("ONE TWO", 1));
}
