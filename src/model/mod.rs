//! Calling a model: four APIs behind one trait that streams [`Chunk`]s.

pub mod anthropic;
pub mod bedrock;
pub mod bounds;
mod cache;
mod client;
mod error;
mod family;
mod files;
mod halves;
mod health;
pub mod history;
mod http;
pub mod openai;
mod schema;
pub mod sse;
pub mod thinking;
mod tool_spec;
mod vetting;

use std::sync::Arc;

use async_trait::async_trait;
pub use client::Model;
pub use error::{Fault, ModelError};
use family::{Family, Options};
pub use files::{FileLimits, FilePart};
use futures_util::stream::BoxStream;
pub use schema::{OutputFormat, legal_name, repair, simplify};
use serde_json::Value;
pub use tool_spec::ToolSpec;

use crate::{
    config::Effort,
    protocol::{StopReason, Usage},
};

#[async_trait]
trait Api: Send + Sync {
    async fn send(&self, request: Request<'_>, family: &Family, options: Options) -> Result<Chunks, ModelError>;

    /// What to set, if the model is known to be unusable without calling it.
    async fn missing_setting(&self) -> Option<String>;
}

/// It ends only after a whole reply: anything less ends in an error.
pub type Chunks = BoxStream<'static, Result<Chunk, ModelError>>;

pub struct Identity {
    /// As OpenTelemetry's GenAI conventions name it.
    pub provider: &'static str,
    pub model: String,
}

impl std::fmt::Display for Identity {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.provider, self.model)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    pub system: &'a str,
    pub messages: &'a [history::Exchange<'a>],
    pub tools: &'a [Arc<ToolSpec>],
    /// Unset, it depends on how much the model will reason.
    pub max_tokens: Option<i32>,
    pub temperature: Option<f64>,
    pub reasoning: Option<Effort>,
    pub output_format: Option<&'a OutputFormat>,
    /// The same for requests that start alike. Without it, nothing is cached.
    pub cache_key: Option<&'a str>,
}

impl Request<'_> {
    pub fn bytes(&self) -> usize {
        self.tool_bytes() + self.system.len() + self.messages.iter().map(history::Exchange::bytes).sum::<usize>()
    }

    fn tool_bytes(&self) -> usize {
        self.tools.iter().map(|tool| tool.name.len() + tool.description.len() + tool.schema.get().len()).sum()
    }
}

/// A piece of a reply. Calls are told apart by `slot`, since their pieces may be interleaved.
#[derive(Clone, Debug, PartialEq)]
pub enum Chunk {
    Text(String),
    /// Opens a reasoning block, with data that the provider wants back beside its text.
    ReasoningStart(Box<Value>),
    Reasoning(String),
    /// Part of the signature that closes a reasoning block.
    Signature(String),
    RedactedReasoning(String),
    /// Parts two signatures that would otherwise run together.
    BlockEnd,
    CallStart {
        slot: usize,
        id: String,
        name: String,
    },
    CallInput {
        slot: usize,
        json: String,
    },
    CallExtra {
        slot: usize,
        extra: Box<Value>,
    },
    /// What OpenAI's models call the reply's text, and want to hear again.
    Phase(String),
    /// This many bytes of a call's input arrived, and will be passed on later.
    Held(usize),
    Stop(StopReason),
    Usage(Usage),
    /// Bytes arrived that say nothing, such as a ping.
    Alive,
}

impl Chunk {
    /// How much it adds to the reply.
    pub fn content_bytes(&self) -> usize {
        match self {
            Self::Text(text) | Self::Reasoning(text) | Self::Signature(text) | Self::RedactedReasoning(text) => {
                text.len()
            }
            Self::CallStart { id, name, .. } => 1 + id.len() + name.len(),
            Self::CallInput { json, .. } => json.len(),
            Self::CallExtra { extra, .. } | Self::ReasoningStart(extra) => extra.to_string().len(),
            Self::Held(bytes) => *bytes,
            Self::Phase(_) | Self::Stop(_) | Self::Usage(_) | Self::BlockEnd | Self::Alive => 0,
        }
    }
}

/// Reads the stop reasons of Bedrock, Anthropic and Chat Completions. One that nobody documents is taken for an ordinary end.
fn stop_reason(wire: &str) -> Result<StopReason, ModelError> {
    Ok(match wire {
        "tool_use" | "tool_calls" | "function_call" => StopReason::ToolUse,
        "max_tokens" | "length" => StopReason::MaxTokens,
        "model_context_window_exceeded" | "model_length" => StopReason::ModelContextWindowExceeded,
        "schema_enforcement_failed" => {
            return Err(ModelError::transient("The service could not hold the model to the schema"));
        }
        "stop_sequence" => StopReason::StopSequence,
        "guardrail_intervened" => StopReason::GuardrailIntervened,
        "content_filtered" | "content_filter" => StopReason::ContentFiltered,
        "refusal" => StopReason::Refusal,
        "pause_turn" => StopReason::PauseTurn,
        _ if ["error", "malformed", "insufficient", "abort"].iter().any(|word| wire.to_lowercase().contains(word)) => {
            return Err(ModelError::transient(format!("The model stopped with {wire:?}")));
        }
        _ => StopReason::EndTurn,
    })
}
