//! A policy in any language, behind `POLICY_WEBHOOK_URL`.

use async_trait::async_trait;
use reqwest::Url;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Decision, Intervention, ToolCall};
use crate::{
    config::PolicySettings,
    outbound,
    protocol::{Approver, Error, Scope, Stage},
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
        let decision = serde_json::from_slice(&body).map_err(|_| "its answer is not {action, reason, content}")?;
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
