//! A policy in any language, behind `POLICY_WEBHOOK_URL`.

use std::collections::HashSet;

use async_trait::async_trait;
use reqwest::Url;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Decision, Intervention, ToolCall};
use crate::{
    config::PolicySettings,
    outbound,
    protocol::{Approver, Error, Scope, Stage, long_numbers, parse_exact, rounded, texts, with_digit_strings},
};

const ANSWER_MAX_BYTES: usize = 4 << 20;

pub struct Webhook {
    url: Url,
    key: Option<String>,
}

/// A [`Decision`], as the webhook writes it.
#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "camelCase")]
enum WireDecision<T> {
    Proceed {},
    Deny { reason: Option<String> },
    Transform { reason: Option<String>, content: Option<T> },
    Confirm { reason: Option<String>, approver: Option<Approver> },
}

impl Webhook {
    pub fn new(settings: &PolicySettings) -> Option<Self> {
        Some(Self { url: settings.policy_webhook_url.clone()?, key: settings.policy_webhook_key.clone() })
    }

    /// A transform replaces `subject`.
    async fn ask<T: DeserializeOwned>(
        &self,
        stage: Stage,
        content: Value,
        subject: &mut T,
        scope: &Scope,
    ) -> Result<Decision, Error> {
        let mut question = json!({"stage": stage, "context": scope.context, "content": content});
        if let Some(id) = &scope.session_id {
            question["sessionId"] = id.as_str().into();
        }
        let mut request = outbound::client(&self.url)?.post(self.url.clone()).json(&question);
        if let Some(key) = &self.key {
            request = request.bearer_auth(key);
        }
        let response = request.send().await.map_err(outbound::describe)?;
        if !response.status().is_success() {
            return Err(format!("it answered {}", response.status()).into());
        }
        let body = outbound::read_up_to(response, ANSWER_MAX_BYTES).await.map_err(outbound::describe)?;
        // The parser's own message may quote the content.
        const MALFORMED: &str = "its answer is not {action, reason, content}";
        let answer = parse_exact(String::from_utf8_lossy(&body).as_bytes()).map_err(|_| MALFORMED)?;
        let answer = match stage {
            Stage::ToolCall if invents_long_number(&answer["content"], &question["content"]) => {
                return Err("its content has a whole number beyond 64 bits; write it as a string".into());
            }
            Stage::ToolResult => with_digit_strings(answer),
            _ => rounded(answer),
        };
        let decision = serde_json::from_value(answer).map_err(|_| MALFORMED)?;
        let or = |reason: Option<String>, default: &str| reason.unwrap_or_else(|| default.into());
        Ok(match decision {
            WireDecision::Proceed {} => Decision::Proceed,
            WireDecision::Deny { reason } => Decision::Deny(or(reason, "A policy refused this.")),
            WireDecision::Confirm { reason, approver } => {
                Decision::Confirm(or(reason, "A policy asks for approval."), approver.unwrap_or(Approver::User))
            }
            WireDecision::Transform { reason, content } => {
                *subject = content.ok_or("its transform has no content")?;
                Decision::Transform(or(reason, "A policy changed this."))
            }
        })
    }
}

/// A call's input would hold it rounded. One that the policy only gives back gets its digits again when the call runs.
fn invents_long_number(answered: &Value, asked: &Value) -> bool {
    let Some(numbers) = long_numbers(answered) else { return false };
    let bits = |text: &str| text.parse().ok().map(f64::to_bits);
    let known: HashSet<_> = texts(asked).iter().filter_map(|text| bits(text)).collect();
    texts(&numbers)
        .iter()
        .filter(|text| !text.contains('.'))
        .filter_map(|text| bits(text))
        .any(|number| !known.contains(&number))
}

fn describe(call: &ToolCall) -> Value {
    json!({"name": call.name, "toolUseId": call.tool_use_id, "input": call.input})
}

#[async_trait]
impl Intervention for Webhook {
    fn name(&self) -> &str {
        "webhook"
    }

    async fn on_input(&self, text: &mut String, scope: &Scope) -> Result<Decision, Error> {
        self.ask(Stage::Input, text.as_str().into(), text, scope).await
    }

    async fn before_tool_call(&self, call: &mut ToolCall, scope: &Scope) -> Result<Decision, Error> {
        self.ask(Stage::ToolCall, describe(call), &mut call.input, scope).await
    }

    async fn after_tool_call(&self, call: &ToolCall, result: &mut Value, scope: &Scope) -> Result<Decision, Error> {
        let mut content = describe(call);
        content["result"] = result.clone();
        self.ask(Stage::ToolResult, content, result, scope).await
    }
}
