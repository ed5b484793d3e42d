use std::{path::PathBuf, time::Duration};

use clap::{Args, ValueEnum};
use reqwest::Url;

use super::{
    StartError,
    values::{count, http_url, millis, temperature, trimmed, within},
};

const SYSTEM_PROMPT: &str = "You are a helpful assistant. Use the tools when they help, and answer briefly.";

#[derive(Clone, Debug, Args)]
pub struct ModelSettings {
    /// [default: the provider whose key or URL is set, else bedrock]
    #[arg(long, env, ignore_case = true)]
    pub model_provider: Option<Provider>,
    /// Region of Bedrock [default: the AWS profile's, else us-east-1]
    #[arg(long, env)]
    pub aws_region: Option<String>,
    /// Model or inference profile on Bedrock [default: us.amazon.nova-pro-v1:0]
    #[arg(long, env, value_parser = trimmed)]
    pub bedrock_model_id: Option<String>,
    /// Key for Anthropic
    #[arg(long, env, hide_env_values = true, value_parser = trimmed)]
    pub anthropic_api_key: Option<String>,
    /// Model on Anthropic
    #[arg(long, env, default_value = "claude-sonnet-4-6", value_parser = trimmed)]
    pub anthropic_model: String,
    /// [default: https://api.anthropic.com]
    #[arg(long, env, hide_env_values = true, value_parser = http_url)]
    pub anthropic_base_url: Option<Url>,
    /// Key for OpenAI, or for the server at OPENAI_BASE_URL
    #[arg(long, env, hide_env_values = true, value_parser = trimmed)]
    pub openai_api_key: Option<String>,
    /// Model on OpenAI, or on the server at OPENAI_BASE_URL
    #[arg(long, env, default_value = "gpt-6-luna", value_parser = trimmed)]
    pub openai_model: String,
    /// Any OpenAI-compatible server, up to but without /responses or /chat/completions [default: https://api.openai.com/v1]
    #[arg(long, env, hide_env_values = true, value_parser = http_url)]
    pub openai_base_url: Option<Url>,
    /// [default: responses for OpenAI itself, else chat]
    #[arg(long, env, ignore_case = true)]
    pub openai_api: Option<OpenAiApi>,
    /// Field that carries MAX_OUTPUT_TOKENS on Chat Completions [default: the one that the model takes]
    #[arg(long, env, value_parser = ["max_tokens", "max_completion_tokens"])]
    pub openai_max_tokens_field: Option<String>,
    /// Key for Groq
    #[arg(long, env, hide_env_values = true, value_parser = trimmed)]
    pub groq_api_key: Option<String>,
    /// Model on Groq
    #[arg(long, env, default_value = "openai/gpt-oss-120b", value_parser = trimmed)]
    pub groq_model: String,
    /// [default: https://api.groq.com/openai/v1]
    #[arg(long, env, hide_env_values = true, value_parser = http_url)]
    pub groq_base_url: Option<Url>,
    /// Folder of agents, one Markdown file each [default: one agent, made of these settings]
    #[arg(long, env)]
    pub agents_dir: Option<PathBuf>,
    /// Instructions for the model
    #[arg(long, env, default_value = SYSTEM_PROMPT)]
    pub system_prompt: String,
    /// Output limit of each model call, reasoning included [default: 4096, and more for a model that reasons]
    #[arg(long, env, value_parser = within(1..=i32::MAX))]
    pub max_output_tokens: Option<i32>,
    /// How much the model reasons before it answers [default: as the model does unasked]
    #[arg(long, env, ignore_case = true)]
    pub reasoning: Option<Effort>,
    /// [default: not sent]
    #[arg(long, env, value_parser = temperature)]
    pub temperature: Option<f64>,
    /// Attempts at each model call, the first included
    #[arg(long, env, default_value = "4", value_parser = count)]
    pub model_max_attempts: usize,
    /// An attempt fails after this much silence
    #[arg(long, env, default_value = "120000", value_parser = millis)]
    pub model_idle_timeout_ms: Duration,
    /// A turn stops after this many model calls
    #[arg(long, env, default_value = "20", value_parser = count)]
    pub max_model_calls_per_turn: usize,
    /// Older turns are summarised to keep a request below this many tokens
    #[arg(long, env, default_value = "32000", value_parser = within(1..=100_000_000usize))]
    pub context_max_tokens: usize,
    /// In place of summaries: messages sent to the model, in whole turns; the current turn always goes
    #[arg(long, env, value_parser = count)]
    pub history_max_messages: Option<usize>,
    /// Whether the model's service is asked to cache the start of each request
    #[arg(long, env, default_value = "auto", ignore_case = true)]
    pub prompt_cache: PromptCache,
    /// Input and output tokens that a user may spend in a UTC day [default: no limit]
    #[arg(long, env, value_parser = count)]
    pub user_daily_token_limit: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Provider {
    Bedrock,
    Anthropic,
    Openai,
    Groq,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum OpenAiApi {
    Responses,
    #[value(aliases = ["chat-completions", "chat_completions", "completions"])]
    Chat,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum PromptCache {
    Auto,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Effort {
    None,
    Low,
    Medium,
    High,
}

/// Where a provider that is reached by plain HTTP lives.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// How its settings start: `OPENAI`.
    pub prefix: &'static str,
    pub url: Url,
    pub key: Option<String>,
    pub model: String,
    /// The URL is the user's own, where a key may not be needed.
    pub is_custom: bool,
}

impl ModelSettings {
    pub fn provider(&self) -> Result<Provider, StartError> {
        if let Some(provider) = self.model_provider {
            return Ok(provider);
        }
        let configured: Vec<_> = [Provider::Anthropic, Provider::Openai, Provider::Groq]
            .into_iter()
            .filter_map(|provider| Some((provider, self.endpoint(provider)?)))
            .filter(|(_, endpoint)| endpoint.key.is_some() || endpoint.is_custom)
            .collect();
        match configured.as_slice() {
            _ if self.bedrock_model_id.is_some() => Ok(Provider::Bedrock),
            [] => Ok(Provider::Bedrock),
            [(only, _)] => Ok(*only),
            several => {
                let names: Vec<_> = several.iter().map(|(_, endpoint)| format!("{}_*", endpoint.prefix)).collect();
                Err(StartError(format!("{} are set: choose one with MODEL_PROVIDER", names.join(" and "))))
            }
        }
    }

    /// `None` for Bedrock, which the AWS SDK finds.
    pub fn endpoint(&self, provider: Provider) -> Option<Endpoint> {
        let (prefix, key, model, url, vendor) = match provider {
            Provider::Bedrock => return None,
            Provider::Anthropic => (
                "ANTHROPIC",
                &self.anthropic_api_key,
                &self.anthropic_model,
                &self.anthropic_base_url,
                "https://api.anthropic.com",
            ),
            Provider::Openai => {
                ("OPENAI", &self.openai_api_key, &self.openai_model, &self.openai_base_url, "https://api.openai.com/v1")
            }
            Provider::Groq => {
                ("GROQ", &self.groq_api_key, &self.groq_model, &self.groq_base_url, "https://api.groq.com/openai/v1")
            }
        };
        Some(Endpoint {
            prefix,
            url: url.clone().or_else(|| Url::parse(vendor).ok())?,
            key: key.clone(),
            model: model.clone(),
            is_custom: url.is_some(),
        })
    }
}
