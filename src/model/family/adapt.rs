//! No table knows every model. When a service refuses a field by name, its family is corrected.

use super::{ApiKind, Cache, Control, Echo, Family, Temperature};
use crate::{
    config::Effort,
    model::{Fault, ModelError, Request, history::Exchange},
};

/// The field itself is refused, and not just its value.
const UNSUPPORTED: &[&str] = &[
    "unsupported",
    "not support",
    "n't support",
    "not permitted",
    "not allowed",
    "not enabled",
    "unrecognized",
    "unknown",
    "unexpected",
    "extra_forbidden",
    "deprecated",
    "may only be",
    "is allowed for this model",
];

impl Family {
    /// The family that may not meet this refusal, and what is different about it.
    pub fn adapted_to(&self, refusal: &ModelError, api: ApiKind, request: &Request) -> Option<(Self, &'static str)> {
        let (mut next, sent) = (*self, self.options(api, request));
        let uncached = (Self { cache: Cache::None, ..*self }, "it is not asked to cache");
        // Bedrock says this with 403, though access is not what is lacking.
        if !sent.cache.is_empty()
            && !refusal.is_worth_repeating()
            && refusal.mentions(&["cachepoint", "cache_", "caching"])
        {
            return Some(uncached);
        }
        if !matches!(refusal.fault, Fault::Refused | Fault::StaleReasoning) {
            return None;
        }
        let refuses = |field: &str| refusal.mentions(&[field]) && refusal.mentions(UNSUPPORTED);
        let is_about_history =
            refusal.fault == Fault::StaleReasoning && request.messages.iter().any(Exchange::has_reasoning);
        let change = if sent.temperature.is_some() && refuses("temperature") {
            next.temperature = Temperature::Never;
            "TEMPERATURE is not sent"
        } else if api == ApiKind::Chat && refuses("max_completion_tokens") {
            next.limit_field = if self.limit_field == "max_tokens" { "max_completion_tokens" } else { "max_tokens" };
            "the output limit is sent under its other name"
        } else if let Some(tokens) = sent.max_tokens.filter(|tokens| request.max_tokens.is_none() && *tokens > 2048)
            && refusal.mentions(&[
                "max_tokens",
                "max_completion_tokens",
                "max_output_tokens",
                "maxtokens",
                "model limit",
            ])
        {
            next.max_output_tokens = 1 << (tokens - 1).ilog2();
            "its output limit is lower, unless MAX_OUTPUT_TOKENS is set"
        } else if refusal.mentions(&["stream_options"]) {
            next.takes_stream_options = false;
            "usage is not asked for"
        } else if refusal.mentions(&["reasoning_content"]) {
            next.echo = if refusal.mentions(UNSUPPORTED) { Echo::None } else { Echo::ReasoningContent };
            "reasoning_content goes back as it asks"
        } else if refusal.mentions(&["reasoning.summary", "reasoning summaries", "thinking.display"]) {
            next.summarises_reasoning = false;
            "no summary of its reasoning is asked for"
        } else if refusal.mentions(&["function tools"]) && refusal.mentions(&["reasoning"]) {
            next.reasons_with_tools = false;
            "reasoning is turned off in requests with tools; OPENAI_API=responses allows both"
        } else if refuses("encrypted content") {
            next.reasoning = Control::None;
            "reasoning is not asked for"
        } else if !sent.reasoning.is_empty() && !is_about_history && refusal.mentions(&["reasoning", "think", "effort"])
        {
            next.reasoning = self.next_control(refusal, request.reasoning);
            if next.reasoning == Control::None { "REASONING is not sent" } else { "REASONING is sent in another form" }
        } else {
            // A server that is only like OpenAI's may refuse a field that it does not know, and not say which.
            return Some(uncached).filter(|_| sent.cache.key.is_some() && !self.has_taken_cache_key);
        };
        (next != *self).then_some((next, change))
    }

    fn next_control(&self, refusal: &ModelError, asked: Option<Effort>) -> Control {
        let is_off = asked == Some(Effort::None);
        match self.reasoning {
            Control::Budget if refusal.mentions(&["adaptive"]) => Control::Adaptive { can_be_off: true },
            Control::Adaptive { can_be_off: true } if is_off => Control::Adaptive { can_be_off: false },
            Control::Effort([lowest, low, medium, high]) if is_off && lowest != low => {
                Control::Effort([low, low, medium, high])
            }
            Control::Switch => Control::Effort(["none", "low", "medium", "high"]),
            _ => Control::None,
        }
    }
}
