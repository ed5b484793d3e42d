//! Settings, from flags, the environment and `.env`. Nothing else in the crate reads the environment.

mod environment;
mod model;
mod secrets;
mod values;

use std::{num::NonZeroU32, path::PathBuf, time::Duration};

use clap::{
    ArgAction::Set,
    Args, Parser, Subcommand, ValueEnum,
    builder::BoolishValueParser,
    error::{ContextKind, ContextValue, ErrorKind},
};
pub use environment::{child_environment, load_dot_env, read_text, read_variables, variable};
pub use model::{Effort, Endpoint, ModelSettings, OpenAiApi, PromptCache, Provider};
use reqwest::Url;
pub use secrets::Secrets;
pub use values::{Choices, List, count, http_url, temperature, within};
use values::{base_path, context, list, millis, optional_http_url, span, trimmed};

use crate::protocol::Context;

/// Why the server could not start, as one line that names the setting at fault.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StartError(pub(crate) String);

/// An agent server whose event streams can always be rejoined.
///
/// Every flag can also be set in the environment or in a `.env` file, under the name shown with it.
#[derive(Debug, Parser)]
#[command(name = "rejoin", version, args_override_self = true)]
pub struct Settings {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten, next_help_heading = "Server")]
    pub server: ServerSettings,
    #[command(flatten, next_help_heading = "Model")]
    pub model: ModelSettings,
    #[command(flatten, next_help_heading = "Tools")]
    pub tools: ToolSettings,
    #[command(flatten, next_help_heading = "Policies")]
    pub policies: PolicySettings,
    #[command(flatten, next_help_heading = "Storage")]
    pub store: StoreSettings,
    #[command(flatten, next_help_heading = "Access")]
    pub access: AccessSettings,
}

impl Settings {
    /// Reads the process's own flags. `--help` and `--version` are answered here.
    pub fn parse_or_exit() -> Result<Self, StartError> {
        Self::try_parse().map_err(|error| if error.use_stderr() { Self::explain(error) } else { error.exit() })
    }

    /// By default, a call that began just before the signal can finish and have its result reviewed.
    pub fn shutdown_grace(&self) -> Duration {
        let longest_call = self.tools.tool_timeout_ms + self.policies.policy_timeout_ms;
        self.server.shutdown_grace_ms.unwrap_or(longest_call.max(Duration::from_secs(35)))
    }

    /// Names the setting as well as the flag, and leaves out the value, which may be a secret.
    pub fn explain(error: clap::Error) -> StartError {
        let flag = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
        let flag = flag.split(' ').next().unwrap_or_default();
        let why = match (error.kind(), std::error::Error::source(&error), error.get(ContextKind::ValidValue)) {
            (ErrorKind::ValueValidation, Some(cause), _) => cause.to_string(),
            (ErrorKind::InvalidValue, _, Some(ContextValue::Strings(valid))) if !valid.is_empty() => {
                format!("expected one of {}", valid.join(", "))
            }
            _ => return StartError(error.to_string().trim_start_matches("error: ").trim_end().into()),
        };
        StartError(format!(
            "{} ({flag}) is not valid: {why}",
            flag.trim_start_matches('-').replace('-', "_").to_uppercase()
        ))
    }
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Try the settings, the model, the database and each MCP server, and list the tools
    Check,
}

#[derive(Debug, Args)]
pub struct ServerSettings {
    /// Address to listen on; any but loopback needs credentials or ALLOW_ANONYMOUS
    #[arg(long, env, default_value = "127.0.0.1")]
    pub host: String,
    /// Port to listen on; 0 picks a free one
    #[arg(long, env, default_value = "3000", value_parser = within(0..=u16::MAX))]
    pub port: u16,
    /// Prefix of every route and returned URL, such as /agent
    #[arg(long, env, default_value = "", hide_default_value = true, value_parser = base_path)]
    pub base_path: String,
    /// Serve the chat page at /
    #[arg(
        long, env, default_value = "true", action = Set, num_args = 0..=1, default_missing_value = "true",
        value_parser = BoolishValueParser::new(),
    )]
    pub web_ui: bool,
    /// Folder of ES modules that add components to the chat page
    #[arg(long, env)]
    pub components_dir: Option<PathBuf>,
    /// Turns that may run at once on this node
    #[arg(long, env, default_value = "20000", value_parser = count)]
    pub max_active_turns: usize,
    /// Turns that one user may run at once on this node [default: a quarter of the node's]
    #[arg(long, env, value_parser = count)]
    pub max_active_turns_per_user: Option<usize>,
    /// Largest body of a request that has files or a whole conversation; a node holds four times as much at once
    #[arg(long, env, default_value = "33554432", value_parser = within(1..=1_usize << 30))]
    pub max_body_bytes: usize,
    /// Threads that serve requests and run turns [default: half the cores]
    #[arg(long, env, value_parser = within(1..=255_usize))]
    pub worker_threads: Option<usize>,
    /// Time that running turns get after SIGTERM [default: 35000, or TOOL_TIMEOUT_MS plus POLICY_TIMEOUT_MS if that
    /// is more]
    #[arg(long, env, value_parser = span)]
    shutdown_grace_ms: Option<Duration>,
    /// Format of log lines
    #[arg(long, env, default_value = "text", ignore_case = true)]
    pub log_format: LogFormat,
    /// Which log lines to write, such as "debug" or "warn,rejoin=info"
    #[arg(long, env, default_value = "warn,rejoin=info,rmcp=off")]
    pub rust_log: String,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Debug, Args)]
pub struct ToolSettings {
    /// Built-in tools to offer, or "none" [default: get_current_time,calculate,get_weather, and get_stock_price
    /// with a key]
    #[arg(long, env, value_parser = list)]
    pub builtin_tools: Option<List>,
    /// JSON file that declares MCP servers, and HTTP, component and client tools [default: tools.json, if it exists]
    #[arg(long, env)]
    pub tools_file: Option<PathBuf>,
    /// MCP server to mount; empty for none [default: https://knowledge-mcp.global.api.aws, unless a tools file is
    /// loaded]
    #[arg(long, env, hide_env_values = true, value_parser = optional_http_url)]
    pub mcp_server_url: Option<String>,
    /// Bearer token for MCP_SERVER_URL
    #[arg(long, env, hide_env_values = true, value_parser = trimmed)]
    pub mcp_api_key: Option<String>,
    /// Deadline of each tool call
    #[arg(long, env, default_value = "30000", value_parser = millis)]
    pub tool_timeout_ms: Duration,
    /// A longer tool result is cut
    #[arg(long, env, default_value = "100000", value_parser = count)]
    pub tool_result_max_bytes: usize,
    /// JSON Lines file that records every tool call
    #[arg(long, env)]
    pub tool_call_log: Option<PathBuf>,
    /// Service behind get_weather
    #[arg(long, env, default_value = "https://api.open-meteo.com", value_parser = http_url)]
    pub open_meteo_url: Url,
    /// Page behind web_search
    #[arg(long, env, default_value = "https://html.duckduckgo.com/html/", value_parser = http_url)]
    pub search_url: Url,
    /// Service behind get_stock_price
    #[arg(long, env, default_value = "https://www.alphavantage.co", value_parser = http_url)]
    pub alphavantage_url: Url,
    /// Key for get_stock_price
    #[arg(long, env, hide_env_values = true, value_parser = trimmed)]
    pub alphavantage_api_key: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Attachments {
    All,
    Text,
    None,
}

#[derive(Debug, Args)]
pub struct PolicySettings {
    /// Tool calls that a session may make in any span of RATE_LIMIT_WINDOW_MS
    #[arg(long, env, default_value = "10", value_parser = within(0..=u32::MAX as usize))]
    pub rate_limit_max_tool_calls: usize,
    /// Span of the tool call limit
    #[arg(long, env, default_value = "60000", value_parser = millis)]
    pub rate_limit_window_ms: Duration,
    /// Turns that a user may start in a minute, on each node
    #[arg(long, env, default_value = "120", value_parser = within(NonZeroU32::MIN..=NonZeroU32::MAX))]
    pub rate_limit_turns_per_minute: NonZeroU32,
    /// Which files users may attach [default: all, or text with a policy that reads input]
    #[arg(long, env, ignore_case = true)]
    pub attachments: Option<Attachments>,
    /// Comma-separated terms to block
    #[arg(long, env, hide_env_values = true, value_parser = list)]
    pub moderation_blocked_terms: Option<List>,
    /// Where terms are blocked: any of input, output and tools
    #[arg(long, env, default_value = "input", value_parser = values::moderation_scope)]
    pub moderation_scope: ModerationScope,
    /// Whether a term matches inside a longer word
    #[arg(long, env, default_value = "substring", ignore_case = true)]
    pub moderation_match: TermMatch,
    /// Comma-separated tools that need the user's consent; * is a wildcard
    #[arg(long, env, value_parser = list)]
    pub approval_required_tools: Option<List>,
    /// Comma-separated tools that only a trusted caller can approve
    #[arg(long, env, value_parser = list)]
    pub backend_approval_tools: Option<List>,
    /// Service that judges input, tool calls and tool results
    #[arg(long, env, hide_env_values = true, value_parser = http_url)]
    pub policy_webhook_url: Option<Url>,
    /// Bearer token for POLICY_WEBHOOK_URL
    #[arg(long, env, hide_env_values = true, value_parser = trimmed)]
    pub policy_webhook_key: Option<String>,
    /// A policy that takes longer denies
    #[arg(long, env, default_value = "5000", value_parser = millis)]
    pub policy_timeout_ms: Duration,
    /// Bedrock guardrail that judges input, tool calls and tool results
    #[arg(long, env)]
    pub bedrock_guardrail_id: Option<String>,
    /// Version of that guardrail
    #[arg(long, env, default_value = "DRAFT")]
    pub bedrock_guardrail_version: String,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ModerationScope {
    pub input: bool,
    pub output: bool,
    pub tools: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum TermMatch {
    Substring,
    Word,
}

#[derive(Debug, Args)]
pub struct StoreSettings {
    /// sqlite://PATH or postgres://...; unset keeps sessions in memory
    #[arg(long, env, hide_env_values = true, value_parser = trimmed)]
    pub database_url: Option<String>,
    /// How long after a node dies its turns are taken up
    #[arg(long, env, default_value = "5000", value_parser = millis)]
    pub lease_ms: Duration,
    /// How long a turn's events are kept after it ends; its messages stay
    #[arg(long, env, default_value = "86400000", value_parser = span)]
    pub event_retention_ms: Duration,
    /// Delete sessions that have been idle this long [default: never]
    #[arg(long, env, value_parser = millis)]
    pub session_ttl_ms: Option<Duration>,
    /// Bound of the memory store: old events go first, then the longest-idle sessions
    #[arg(long, env, default_value = "1073741824", value_parser = count)]
    pub memory_store_max_bytes: usize,
}

#[derive(Debug, Args)]
pub struct AccessSettings {
    /// Comma-separated bearer keys of trusted back ends
    #[arg(long, env, hide_env_values = true, value_parser = list)]
    pub api_keys: Option<List>,
    /// Comma-separated bearer keys that open /metrics and nothing else
    #[arg(long, env, hide_env_values = true, value_parser = list)]
    pub metrics_api_keys: Option<List>,
    /// With no credentials configured, trust callers from other machines too
    #[arg(
        long, env, default_value = "false", action = Set, num_args = 0..=1, default_missing_value = "true",
        value_parser = BoolishValueParser::new(),
    )]
    pub allow_anonymous: bool,
    /// Comma-separated origins whose pages may call this server, or *
    #[arg(long, env, value_parser = values::origins)]
    pub cors_origins: Option<List>,
    /// JSON context for a trusted caller that sends none
    #[arg(long, env, value_parser = context)]
    pub default_execution_context: Option<Context>,
    /// Secret that verifies users' HS256 tokens
    #[arg(long, env, hide_env_values = true)]
    pub jwt_secret: Option<String>,
    /// Key set that verifies users' tokens, or a comma-separated one for each issuer; needs JWT_ISSUER and JWT_AUDIENCE
    #[arg(long, env, value_parser = values::http_urls)]
    pub jwt_jwks_url: Option<Box<[Url]>>,
    /// Comma-separated issuers, of which a token's "iss" must be one
    #[arg(long, env, value_parser = values::choices)]
    pub jwt_issuer: Option<Choices>,
    /// Comma-separated audiences, of which a token's "aud", or else its client, must be one
    #[arg(long, env, value_parser = values::choices)]
    pub jwt_audience: Option<Choices>,
    /// Claim that holds the user's id; dots reach into objects
    #[arg(long, env, default_value = "sub", value_parser = trimmed)]
    pub jwt_user_claim: String,
    /// Comma-separated claims that hold the user's roles; dots reach into objects
    #[arg(long, env, default_value = "roles", value_parser = list)]
    pub jwt_roles_claim: List,
    /// Comma-separated claims to copy into the context's attributes
    #[arg(long, env, value_parser = list)]
    pub jwt_context_claims: Option<List>,
}
