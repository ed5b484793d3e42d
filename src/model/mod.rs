//! The model providers, behind one trait that streams [`Chunk`]s.

pub mod anthropic;
pub mod bedrock;
pub mod bounds;
mod error;
pub mod history;
mod http;
pub mod openai;
mod schema;
pub mod sse;
pub mod thinking;

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
pub use error::{Fault, ModelError};
use futures_util::stream::BoxStream;
pub use schema::{legal_name, simplify};
use serde_json::{Value, value::RawValue};

use crate::{
    config::{ModelSettings, Provider, StartError},
    protocol::{StopReason, Usage},
};

#[async_trait]
pub trait Model: Send + Sync {
    async fn stream(&self, request: Request<'_>) -> Result<Chunks, ModelError>;

    /// What to set, if the model is known to be unusable without calling it.
    async fn missing_setting(&self) -> Option<String>;

    fn identity(&self) -> &Identity;
}

/// It ends only after a whole reply: anything less ends in an error.
pub type Chunks = BoxStream<'static, Result<Chunk, ModelError>>;

pub struct Identity {
    /// As OpenTelemetry's GenAI conventions name it.
    pub provider: &'static str,
    pub model: String,
    pub thinking_tags: thinking::Tags,
}

impl std::fmt::Display for Identity {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.provider, self.model)
    }
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub system: &'a str,
    pub messages: &'a [history::Exchange<'a>],
    pub tools: &'a [Arc<ToolSpec>],
    pub max_tokens: i32,
    pub temperature: Option<f64>,
}

/// A piece of a reply. Calls are told apart by `slot`, since their pieces may be interleaved.
#[derive(Clone, Debug, PartialEq)]
pub enum Chunk {
    Text(String),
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
            Self::CallExtra { extra, .. } => extra.to_string().len(),
            Self::Stop(_) | Self::Usage(_) | Self::BlockEnd | Self::Alive => 0,
        }
    }
}

/// A tool as models see it. Its wire forms are built once.
pub struct ToolSpec {
    pub name: String,
    description: String,
    schema: Box<RawValue>,
    for_bedrock: OnceLock<aws_sdk_bedrockruntime::types::Tool>,
}

impl ToolSpec {
    pub fn new(name: String, description: &str, schema: &Value) -> Self {
        let description = if description.trim().is_empty() { format!("The {name} tool.") } else { description.into() };
        let schema = serde_json::value::to_raw_value(&schema::simplify(schema)).expect("a Value is JSON");
        Self { name, description, schema, for_bedrock: OnceLock::new() }
    }
}

pub fn connect(settings: &ModelSettings) -> Result<Box<dyn Model>, StartError> {
    let provider = settings.provider()?;
    Ok(match settings.endpoint(provider) {
        None => Box::new(bedrock::Bedrock::new(settings)),
        Some(endpoint) if provider == Provider::Anthropic => Box::new(anthropic::Anthropic::new(endpoint)),
        Some(endpoint) => Box::new(openai::OpenAi::new(endpoint, settings)),
    })
}

/// Reads the stop reasons of all three APIs. One that nobody documents is taken for an ordinary end.
fn stop_reason(wire: &str) -> Result<StopReason, ModelError> {
    Ok(match wire {
        "tool_use" | "tool_calls" | "function_call" => StopReason::ToolUse,
        "max_tokens" | "length" => StopReason::MaxTokens,
        "model_context_window_exceeded" | "model_length" => StopReason::ModelContextWindowExceeded,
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
