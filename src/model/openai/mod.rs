//! OpenAI's two APIs: Responses, and Chat Completions, which many other servers speak something like.

mod chat;
pub mod chat_events;
mod responses;
pub mod responses_events;

pub use chat::Chat;
pub use responses::Responses;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::{Chunk, ToolSpec};
use crate::protocol::Usage;

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a RawValue,
}

impl<'a> Function<'a> {
    fn of(tool: &'a ToolSpec) -> Self {
        Self { name: &tool.name, description: &tool.description, parameters: &tool.schema }
    }
}

/// Usage, under either API's names.
#[derive(Clone, Copy, Deserialize)]
struct Tokens {
    prompt_tokens: Option<u64>,
    input_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    output_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<Cached>,
    input_tokens_details: Option<Cached>,
    /// DeepSeek's and Moonshot's own.
    prompt_cache_hit_tokens: Option<u64>,
    cached_tokens: Option<u64>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Cached {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

impl Tokens {
    fn chunk(self) -> Chunk {
        let input = self.prompt_tokens.or(self.input_tokens).unwrap_or(0);
        let output = self.completion_tokens.or(self.output_tokens).unwrap_or(0);
        // xAI and Gemini count reasoning only in the total, and bill it as output.
        let output = output.max(self.total_tokens.unwrap_or(0).saturating_sub(input));
        let cached = self.prompt_tokens_details.or(self.input_tokens_details).unwrap_or_default();
        let read = cached.cached_tokens.or(self.prompt_cache_hit_tokens).or(self.cached_tokens);
        Chunk::Usage(Usage::new(input, output).cached(read.unwrap_or(0), cached.cache_write_tokens.unwrap_or(0)))
    }
}

/// Some gateways send the arguments as an object, and not as text.
fn call_input(slot: usize, arguments: Value) -> Chunk {
    match arguments {
        Value::String(json) => Chunk::CallInput { slot, json },
        object => Chunk::CallInput { slot, json: object.to_string() },
    }
}
