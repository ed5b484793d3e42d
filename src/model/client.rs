//! One model at one service, and what this process has learnt of it.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{
    Api, Chunks, Fault, FileLimits, Identity, ModelError, Request, ToolSpec,
    anthropic::Anthropic,
    bedrock::Bedrock,
    family::{ApiKind, Control, Family},
    health::Health,
    history::Exchange,
    openai::{Chat, Responses},
    thinking::Tags,
    tool_spec::restore_names,
    vetting::Verdicts,
};
use crate::config::{Effort, ModelSettings, OpenAiApi, Provider, StartError};

/// In one call. Each changes one thing, and a service may refuse several.
const MAX_ADAPTATIONS: usize = 6;
/// Enough for an answer, and costs next to nothing.
const TRIAL_TOKENS: i32 = 16;

pub struct Model {
    pub identity: Identity,
    api: Box<dyn Api>,
    kind: ApiKind,
    pub(super) family: Mutex<Family>,
    pub(super) verdicts: Mutex<Verdicts>,
    pub(super) health: Mutex<Health>,
}

impl Model {
    pub fn connect(settings: &ModelSettings) -> Result<Self, StartError> {
        let provider = settings.provider()?;
        let Some(endpoint) = settings.endpoint(provider) else {
            let model = settings.bedrock_model_id.clone().unwrap_or_else(|| "us.amazon.nova-pro-v1:0".into());
            let api = Box::new(Bedrock::new(settings.aws_region.clone(), model.clone()));
            return Ok(Self::new(Identity { provider: "aws.bedrock", model }, api, ApiKind::Bedrock, ""));
        };
        let model = endpoint.model.clone();
        // Groq's ways hold behind a proxy too.
        let host = if provider == Provider::Groq { "groq.com" } else { endpoint.url.host_str().unwrap_or_default() };
        let (host, kind) = (host.to_owned(), api_kind(provider, host, settings.openai_api));
        let (provider, api): (_, Box<dyn Api>) = match kind {
            ApiKind::Anthropic => ("anthropic", Box::new(Anthropic::new(endpoint))),
            ApiKind::Responses => ("openai", Box::new(Responses::new(endpoint))),
            _ => (if provider == Provider::Groq { "groq" } else { "openai" }, Box::new(Chat::new(endpoint))),
        };
        let mut connected = Self::new(Identity { provider, model }, api, kind, &host);
        if let Some(field) = &settings.openai_max_tokens_field {
            let field = if field == "max_tokens" { "max_tokens" } else { "max_completion_tokens" };
            connected.family.get_mut().limit_field = field;
        }
        Ok(connected)
    }

    fn new(identity: Identity, api: Box<dyn Api>, kind: ApiKind, host: &str) -> Self {
        let family = Mutex::new(Family::of(kind, host, &identity.model));
        Self { identity, api, kind, family, verdicts: Mutex::default(), health: Mutex::default() }
    }

    pub fn thinking_tags(&self) -> Tags {
        self.family.lock().thinking_tags
    }

    pub fn file_limits(&self) -> FileLimits {
        self.family.lock().files
    }

    pub fn output_limit(&self, request: &Request) -> i32 {
        self.family.lock().options(self.kind, request).max_tokens.unwrap_or(i32::MAX)
    }

    pub fn usable_tools(&self, offered: Vec<Arc<ToolSpec>>) -> Vec<Arc<ToolSpec>> {
        let family = *self.family.lock();
        self.verdicts.lock().usable(offered, &family)
    }

    pub async fn stream(&self, request: Request<'_>) -> Result<Chunks, ModelError> {
        let mut refusal = match self.send_adapting(request).await {
            Ok(chunks) => {
                self.verdicts.lock().note_taken(request.tools);
                return Ok(restore_names(chunks, request.tools));
            }
            Err(refusal) => refusal,
        };
        // A tool or a field may be named after anything, a signature too.
        let is_unexplained = matches!(refusal.fault, Fault::Refused | Fault::StaleReasoning);
        if is_unexplained && Box::pin(self.blame_tools(&refusal, request.tools)).await? {
            refusal.fault = Fault::Tools;
        } else if self.kind == ApiKind::Chat && refusal.mentions(&["v1/responses"]) {
            refusal = refusal.adding("Set OPENAI_API=responses.");
        }
        Err(refusal)
    }

    /// A correction of the family is kept only once the service has taken the request.
    async fn send_adapting(&self, mut request: Request<'_>) -> Result<Chunks, ModelError> {
        let (mut family, mut changes) = (*self.family.lock(), Vec::new());
        let (chunks, has_cache_key) = loop {
            let options = family.options(self.kind, &request);
            let has_cache_key = options.cache.key.is_some();
            let refusal = match self.api.send(request, &family, options).await {
                Ok(chunks) => break (chunks, has_cache_key),
                Err(refusal) => refusal,
            };
            // This is not remembered, since it may be one schema that is refused. The prompt asks for the format too.
            if !refusal.is_outage()
                && refusal.mentions(&["format", "schema", "grammar", "outputconfig", "structured"])
                && request.output_format.take().is_some()
            {
                continue;
            }
            let adapted = family.adapted_to(&refusal, self.kind, &request).filter(|_| changes.len() < MAX_ADAPTATIONS);
            let (next, change) = adapted.ok_or(refusal)?;
            family = next;
            changes.push(change);
        };
        if !changes.is_empty() {
            tracing::warn!("{} refused a field of the request. From now on {}", self.identity, changes.join(", and "));
            *self.family.lock() = family;
        }
        self.family.lock().has_taken_cache_key |= has_cache_key;
        Ok(chunks)
    }

    /// The smallest request that has these tools.
    pub(super) async fn send_trial(&self, tools: &[Arc<ToolSpec>]) -> Result<Chunks, ModelError> {
        self.send_adapting(Request { tools, ..Self::trial(&[Exchange::asking("Say OK.")]) }).await
    }

    pub fn trial<'a>(messages: &'a [Exchange<'a>]) -> Request<'a> {
        Request { messages, max_tokens: Some(TRIAL_TOKENS), ..Request::default() }
    }

    /// What to set, if the model is known to be unusable without calling it.
    pub async fn missing_setting(&self) -> Option<String> {
        self.api.missing_setting().await
    }

    /// A sentence for each setting that this model is known not to take.
    pub fn unheeded_settings(&self, settings: &ModelSettings) -> Vec<String> {
        let (family, model) = (*self.family.lock(), &self.identity.model);
        let request =
            Request { temperature: settings.temperature, reasoning: settings.reasoning, ..Request::default() };
        let wants_reasoning = settings.reasoning.is_some_and(|effort| effort != Effort::None);
        let problems = [
            (family.options(self.kind, &request).temperature != settings.temperature, "TEMPERATURE is not sent"),
            (wants_reasoning && family.reasoning == Control::None, "REASONING is not sent"),
            (
                wants_reasoning && !family.reasons_with_tools,
                "REASONING is off beside tools, unless OPENAI_API=responses",
            ),
        ];
        let found = problems.into_iter().filter(|(holds, _)| *holds);
        found.map(|(_, problem)| format!("{problem}: {model} does not take it")).collect()
    }
}

fn api_kind(provider: Provider, host: &str, chosen: Option<OpenAiApi>) -> ApiKind {
    match (provider, chosen) {
        (Provider::Anthropic, _) => ApiKind::Anthropic,
        (Provider::Openai, Some(OpenAiApi::Responses)) => ApiKind::Responses,
        (Provider::Openai, None) if format!(".{host}").ends_with(".api.openai.com") => ApiKind::Responses,
        _ => ApiKind::Chat,
    }
}

/// What depends on a public host cannot be tried against a fake on loopback.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_openais_own_hosts_get_responses_unasked() {
        let kind = |host| api_kind(Provider::Openai, host, None);
        assert_eq!(["api.openai.com", "eu.api.openai.com"].map(kind), [ApiKind::Responses; 2]);
        assert_eq!(["notapi.openai.com", "api.x.ai"].map(kind), [ApiKind::Chat; 2]);
        assert_eq!(api_kind(Provider::Openai, "api.openai.com", Some(OpenAiApi::Chat)), ApiKind::Chat);
    }

    #[test]
    fn a_service_overrides_the_models_own_ways() {
        let family = |host| Family::of(ApiKind::Chat, host, "openai/gpt-6-luna");
        assert_eq!(
            (family("openrouter.ai").reasoning, family("openrouter.ai").reasons_with_tools),
            (Control::OpenRouter, true)
        );
        assert!(!family("notopenrouter.ai").reasons_with_tools);
    }
}
