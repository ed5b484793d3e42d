//! Amazon Bedrock Guardrails through `ApplyGuardrail`, which works with any model provider.

use async_trait::async_trait;
use aws_sdk_bedrockruntime::{
    Client,
    types::{GuardrailAction, GuardrailAssessment, GuardrailContentBlock, GuardrailContentSource, GuardrailTextBlock},
};
use serde_json::Value;

use super::{Decision, Intervention, ToolCall};
use crate::{
    config::Settings,
    model::bedrock,
    protocol::{Error, Scope, as_text, is_blank},
};

pub struct Guardrail {
    client: Client,
    id: String,
    version: String,
}

impl Guardrail {
    pub async fn new(settings: &Settings) -> Option<Self> {
        let (id, version) =
            (settings.policies.bedrock_guardrail_id.clone()?, settings.policies.bedrock_guardrail_version.clone());
        let (client, _) = bedrock::connect(settings.model.aws_region.clone()).await;
        Some(Self { client, id, version })
    }

    /// Masks `text` if masking is all that the guardrail asks for.
    async fn apply(&self, source: GuardrailContentSource, text: &mut String) -> Result<Decision, Error> {
        if is_blank(text) {
            return Ok(Decision::Proceed);
        }
        let content = GuardrailContentBlock::Text(GuardrailTextBlock::builder().text(text.as_str()).build()?);
        let request = self.client.apply_guardrail().guardrail_identifier(&self.id).guardrail_version(&self.version);
        let request = request.source(source).content(content).customize().interceptor(bedrock::BufferLimit::default());
        let answer = request.send().await.map_err(|error| bedrock::words(&error))?;
        if answer.action == GuardrailAction::None {
            return Ok(Decision::Proceed);
        }
        let actions: Vec<_> = answer.assessments.iter().flat_map(actions).collect();
        let masked: String = answer.outputs.iter().filter_map(|output| output.text()).collect();
        if actions.contains(&"BLOCKED") || !actions.contains(&"ANONYMIZED") || masked.is_empty() {
            return Ok(Decision::Deny("The guardrail blocked this.".into()));
        }
        *text = masked;
        Ok(Decision::Transform("The guardrail masked sensitive information.".into()))
    }

    async fn apply_to_json(&self, source: GuardrailContentSource, value: &mut Value) -> Result<Decision, Error> {
        let mut text = as_text(value).into_owned();
        let decision = self.apply(source, &mut text).await?;
        if matches!(decision, Decision::Transform(_)) {
            *value = serde_json::from_str(&text).unwrap_or(Value::String(text));
        }
        Ok(decision)
    }
}

/// What each of the guardrail's policies did.
fn actions(found: &GuardrailAssessment) -> Vec<&str> {
    let mut actions = Vec::new();
    actions.extend(found.topic_policy.iter().flat_map(|policy| policy.topics()).map(|topic| topic.action.as_str()));
    actions
        .extend(found.content_policy.iter().flat_map(|policy| policy.filters()).map(|filter| filter.action.as_str()));
    actions.extend(
        found
            .contextual_grounding_policy
            .iter()
            .flat_map(|policy| policy.filters())
            .map(|filter| filter.action.as_str()),
    );
    if let Some(policy) = &found.word_policy {
        actions.extend(policy.custom_words().iter().map(|word| word.action.as_str()));
        actions.extend(policy.managed_word_lists().iter().map(|word| word.action.as_str()));
    }
    if let Some(policy) = &found.sensitive_information_policy {
        actions.extend(policy.pii_entities().iter().map(|entity| entity.action.as_str()));
        actions.extend(policy.regexes().iter().map(|regex| regex.action.as_str()));
    }
    actions
}

/// What goes to the model is the guardrail's input, and what comes from it is its output.
#[async_trait]
impl Intervention for Guardrail {
    fn name(&self) -> &str {
        "guardrail"
    }

    async fn on_input(&self, text: &mut String, _: &Scope) -> Result<Decision, Error> {
        self.apply(GuardrailContentSource::Input, text).await
    }

    async fn before_tool_call(&self, call: &mut ToolCall, _: &Scope) -> Result<Decision, Error> {
        self.apply_to_json(GuardrailContentSource::Output, &mut call.input).await
    }

    async fn after_tool_call(&self, _: &ToolCall, result: &mut Value, _: &Scope) -> Result<Decision, Error> {
        self.apply_to_json(GuardrailContentSource::Input, result).await
    }
}
