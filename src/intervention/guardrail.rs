//! Amazon Bedrock Guardrails through `ApplyGuardrail`, which works with any model provider.

use std::{ops::Range, time::Duration};

use async_trait::async_trait;
use aws_sdk_bedrockruntime::{
    Client,
    config::http::HttpResponse,
    error::SdkError,
    operation::apply_guardrail::{ApplyGuardrailError, ApplyGuardrailOutput},
    types::{GuardrailAction, GuardrailAssessment, GuardrailContentBlock, GuardrailContentSource, GuardrailTextBlock},
};
use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{Decision, Intervention, ToolCall, pieces};
use crate::{
    config::Settings,
    model::bedrock,
    protocol::{Error, Scope, as_text, is_blank, parse_exact, with_digit_strings},
};

/// For the pieces of one text, which share one time-out and the account's quota.
const CALLS_AT_ONCE: usize = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);
/// After a fault of the service or the network. A throttled call is tried for as long as there is time.
const RETRIES: usize = 2;

pub struct Guardrail {
    client: Client,
    id: String,
    version: String,
    timeout: Duration,
}

/// What the calls about one text share.
struct Check<'a> {
    guardrail: &'a Guardrail,
    source: GuardrailContentSource,
    deadline: Instant,
}

impl Guardrail {
    pub async fn new(settings: &Settings) -> Option<Self> {
        let (id, version) =
            (settings.policies.bedrock_guardrail_id.clone()?, settings.policies.bedrock_guardrail_version.clone());
        let (client, _) = bedrock::connect(settings.model.aws_region.clone()).await;
        Some(Self { client, id, version, timeout: settings.policies.policy_timeout_ms })
    }

    /// Masks `text` if masking is all that the guardrail asks for.
    async fn apply(&self, source: GuardrailContentSource, text: &mut String) -> Result<Decision, Error> {
        let check = Check { guardrail: self, source, deadline: Instant::now() + self.timeout };
        let blocked = || Ok(Decision::Deny("The guardrail blocked this.".into()));
        let Some(passed) = check.pass_all(text, pieces::cut(text)).await? else { return blocked() };
        let (mut masked, seams) = pieces::join(&passed);
        let Some(passed) = check.pass_all(&masked, seams.clone()).await? else { return blocked() };
        seams.into_iter().zip(passed).rev().for_each(|(seam, passed)| masked.replace_range(seam, &passed));
        if masked == *text {
            return Ok(Decision::Proceed);
        }
        *text = masked;
        Ok(Decision::Transform("The guardrail masked sensitive information.".into()))
    }

    async fn apply_to_json(&self, source: GuardrailContentSource, value: &mut Value) -> Result<Decision, Error> {
        let mut text = as_text(value).into_owned();
        let decision = self.apply(source, &mut text).await?;
        if matches!(decision, Decision::Transform(_)) {
            *value = parse_exact(text.as_bytes()).map_or(Value::String(text), with_digit_strings);
        }
        Ok(decision)
    }
}

impl Check<'_> {
    /// Each part as it may go on, or `None` if any is blocked.
    async fn pass_all(&self, text: &str, parts: Vec<Range<usize>>) -> Result<Option<Vec<String>>, Error> {
        let mut answers = stream::iter(parts).map(|part| self.pass(&text[part])).buffered(CALLS_AT_ONCE);
        let mut passed = Vec::new();
        while let Some(answer) = answers.next().await {
            let Some(part) = answer? else { return Ok(None) };
            passed.push(part);
        }
        Ok(Some(passed))
    }

    async fn pass(&self, text: &str) -> Result<Option<String>, Error> {
        if is_blank(text) {
            return Ok(Some(text.into()));
        }
        let answer = self.ask(text).await?;
        if answer.action == GuardrailAction::None {
            return Ok(Some(text.into()));
        }
        if answer.action != GuardrailAction::GuardrailIntervened {
            return Err("its answer has no known action".into());
        }
        let actions: Vec<_> = answer.assessments.iter().flat_map(actions).collect();
        let masked: String = answer.outputs.iter().filter_map(|output| output.text()).collect();
        Ok((actions.contains(&"ANONYMIZED") && !actions.contains(&"BLOCKED") && !masked.is_empty()).then_some(masked))
    }

    async fn ask(&self, text: &str) -> Result<ApplyGuardrailOutput, Error> {
        let Guardrail { client, id, version, .. } = self.guardrail;
        let content = GuardrailContentBlock::Text(GuardrailTextBlock::builder().text(text).build()?);
        let request = client.apply_guardrail().guardrail_identifier(id).guardrail_version(version);
        let request = request.source(self.source.clone()).content(content);
        let pauses = ExponentialBuilder::new().with_jitter().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE);
        let (mut pauses, mut faults) = (pauses.without_max_times().build(), 0);
        loop {
            let error = match request.clone().customize().interceptor(bedrock::BufferLimit::default()).send().await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            faults += usize::from(!is_throttled(&error));
            let may_pass = is_throttled(&error) || (is_transient(&error) && faults <= RETRIES);
            // Giving up before the time-out lets the log name the cause.
            match pauses.next().filter(|&pause| may_pass && Instant::now() + pause < self.deadline) {
                Some(pause) => sleep(pause).await,
                None => return Err(bedrock::words(&error).into()),
            }
        }
    }
}

fn is_throttled(error: &SdkError<ApplyGuardrailError, HttpResponse>) -> bool {
    error.raw_response().is_some_and(|response| response.status().as_u16() == 429)
        || error
            .as_service_error()
            .is_some_and(|said| said.is_throttling_exception() || said.is_service_quota_exceeded_exception())
}

fn is_transient(error: &SdkError<ApplyGuardrailError, HttpResponse>) -> bool {
    match error {
        SdkError::DispatchFailure(failure) => failure.is_io() || failure.is_timeout(),
        other => other.raw_response().is_some_and(|response| response.status().is_server_error()),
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
