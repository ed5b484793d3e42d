//! What a model takes and wants back. Whatever differs between models that share an API is decided here.

mod adapt;
mod options;
mod table;

pub use options::Options;

use super::{FileLimits, thinking::Tags};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ApiKind {
    Bedrock,
    Anthropic,
    Chat,
    Responses,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Family {
    /// The name of the output limit on Chat Completions.
    pub limit_field: &'static str,
    /// The most to ask for when `MAX_OUTPUT_TOKENS` is not set.
    pub max_output_tokens: i32,
    pub temperature: Temperature,
    pub reasoning: Control,
    pub reasons_unasked: bool,
    /// If not, a request with tools has to turn reasoning off.
    pub reasons_with_tools: bool,
    /// It shows its reasoning only if it is asked for a summary.
    pub summarises_reasoning: bool,
    pub echo: Echo,
    pub thinking_tags: Tags,
    /// On Chat Completions, usage has to be asked for.
    pub takes_stream_options: bool,
    /// On Bedrock, a result may say that it is an error.
    pub takes_result_status: bool,
    /// A call needs a thought signature, or else a placeholder.
    pub needs_signatures: bool,
    pub needs_nine_character_ids: bool,
    pub needs_plain_schemas: bool,
    pub max_tools: usize,
    pub files: FileLimits,
    pub enforcement: Enforcement,
    pub cache: Cache,
    pub has_taken_cache_key: bool,
}

/// When the service can hold a model to an answer's schema.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Enforcement {
    Never,
    /// Many servers' grammars leave no room for a tool call.
    WithoutTools,
    Always,
}

/// How a model is asked to cache.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cache {
    None,
    MarksAnywhere,
    /// In the system prompt and after a user's text, but not among tools or beside their results.
    MarksAfterText,
    MarkOnRequest,
    Key,
}

/// When a model takes a temperature.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Temperature {
    Always,
    UnlessReasoning,
    Never,
}

/// How a model is told how much to reason.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Control {
    None,
    /// OpenAI's field, with this model's words for `none`, `low`, `medium` and `high`.
    Effort([&'static str; 4]),
    /// `thinking`, with a number of tokens.
    Budget,
    /// `thinking`, with an effort.
    Adaptive {
        can_be_off: bool,
    },
    /// `thinking`, on or off.
    Switch,
    OpenRouter,
    Nova,
    QwenOnBedrock,
}

/// How unsigned reasoning goes back on Chat Completions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Echo {
    None,
    ReasoningContent,
    /// As a part in the list that `content` then is.
    ThinkingPart,
}
