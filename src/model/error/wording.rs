//! What services' errors say, and where in a body they say it. The lists are in lower case.

use std::time::Duration;

use serde_json::Value;

use crate::protocol::{as_text, mend_surrogates};

pub const OVERFLOW: &[&str] = &[
    "context length",
    "context_length",
    "context window",
    "context_window",
    "context size",
    "context_size",
    "context limit",
    "context overflow",
    "input is too long",
    "input too long",
    "input length",
    "input token count",
    "input tokens exceed",
    "prompt is too long",
    "prompt too long",
    "prompt length",
    "prompt token count",
    "prompt exceeds",
    "too_many_prompt_tokens",
    "too many total text bytes",
    "too many input tokens",
    "too many tokens",
    "model token limit",
    "maximum model length",
    "max_model_len",
    "max_seq_len",
    "`inputs` tokens",
    "too large for model",
    "reduce the length of the messages",
    "request too large",
    "request_too_large",
    "string_above_max_length",
];
/// These also speak of tokens, and so are looked for first.
pub const THROTTLING: &[&str] = &["throttl", "rate limit", "rate_limit", "please wait", "per day", "per minute"];
pub const MODERATION: &[&str] = &["flagged", "moderation", "content policy", "content_policy", "content filter"];
pub const NO_MONEY: &[&str] = &["insufficient_quota", "credit balance", "insufficient balance"];
pub const STALE_REASONING: &[&str] = &[
    "signature",
    "bound to a different conversation",
    "reasoning content",
    "reasoning_content",
    "reasoning_details",
    "`thinking`",
    "thinking block",
    "redacted_thinking",
    "encrypted content",
    "encrypted_content",
    "of type 'reasoning'",
    "required 'reasoning' item",
];
pub const WRONG_MODEL_OR_KEY: &[&str] = &[
    "model identifier is invalid",
    "on-demand throughput",
    "invalid model",
    "invalid_model",
    "unknown model",
    "unknown_model",
    "no such model",
    "model not found",
    "model_not_found",
    "model not exist",
    "model does not exist",
    "model_not_supported",
    "not a valid model",
    "supported api model names",
    "decommissioned",
    "incorrect api key",
    "invalid api key",
    "invalid_api_key",
    "api key not valid",
    "api key is invalid",
    "api_key_invalid",
    "valid api key",
    "api key expired",
];
/// Groq's word for a malformed call. It is the model's fault, and another sample may be fine.
pub const BAD_SAMPLE: &[&str] = &["tool_use_failed", "output_parse_failed"];
/// How an error inside a stream says what a 400 would.
pub const INVALID_REQUEST: &[&str] = &["invalid_request", "validationexception", "badrequest", "(400"];
/// A refusal that says one of these may be about what the conversation holds.
pub const ABOUT_CONTENT: &[&str] = &[
    "token",
    "long",
    "large",
    "big",
    "length",
    "size",
    "limit",
    "exceed",
    "maximum",
    "overflow",
    "fit",
    "capacity",
    "context",
    "window",
    "prompt",
    "input",
    "message",
    "content",
    "conversation",
    "history",
    "payload",
    "too m",
];
pub const ABOUT_TOOLS: &[&str] = &["tool", "function", "schema"];
pub const ABOUT_IMAGES: &[&str] = &["image", "images", "vision", "mmproj"];
pub const ABOUT_DOCUMENTS: &[&str] = &["pdf", "pdfs", "document", "documents"];
pub const ABOUT_FILES: &[&str] = &["file", "multimodal", "modality", "modalities", "attachment"];
const BEFORE_DELAY: &[&str] = &["try again in ", "try again after ", "retry in ", "retry after "];

/// The words of an error body, in any of the shapes that vendors use, with the cause that a gateway has wrapped.
pub fn error_text(body: &[u8]) -> String {
    let Ok(json) = serde_json::from_slice::<Value>(&mend_surrogates(body)) else {
        return String::from_utf8_lossy(body).into_owned();
    };
    let outer = json.get(0).unwrap_or(&json);
    let error = first_of(outer, &["/error", "/response/error", "/detail"]).unwrap_or(outer);
    let mut text = as_text(first_of(error, &["/message"]).unwrap_or(error)).into_owned();
    if let Some(cause) = first_of(error, &["/metadata/raw", "/innererror/message", "/inner_error/message", "/cause"]) {
        text = format!("{text}: {}", as_text(cause));
    }
    let labels = [first_of(error, &["/code", "/type"]), first_of(error, &["/param"])];
    let labels: Vec<_> = labels.into_iter().flatten().map(as_text).collect();
    if labels.is_empty() { text } else { format!("{text} ({})", labels.join(", ")) }
}

fn first_of<'a>(json: &'a Value, pointers: &[&str]) -> Option<&'a Value> {
    pointers.iter().find_map(|pointer| json.pointer(pointer).filter(|found| !found.is_null()))
}

/// Reads `retry-after-ms`, or `retry-after` as seconds or a date.
pub fn delay_in_headers<'a>(header: impl Fn(&str) -> Option<&'a str>) -> Option<Duration> {
    if let Some(millis) = header("retry-after-ms").and_then(|text| text.parse::<f64>().ok()) {
        return Duration::try_from_secs_f64(millis / 1000.0).ok();
    }
    let text = header("retry-after")?;
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => {
            jiff::fmt::rfc2822::parse(text).ok()?.timestamp().duration_since(jiff::Timestamp::now()).try_into().ok()
        }
    }
}

/// Reads a field for it at any depth, such as Google's `retryDelay`.
pub fn delay_in_json(json: &Value) -> Option<Duration> {
    let own = first_of(json, &["/retryDelay", "/retry_after", "/retry_after_seconds", "/retryAfter"]);
    let inner = json.as_array().into_iter().flatten().chain(json.as_object().into_iter().flat_map(|all| all.values()));
    let seconds = own.and_then(|delay| as_text(delay).trim_end_matches('s').parse().ok());
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .or_else(|| inner.clone().find_map(delay_in_json))
}

/// Reads "try again in 1m2.5s" and "retry after 6 seconds".
pub fn delay_in_words(said: &str) -> Option<Duration> {
    let (_, rest) = BEFORE_DELAY.iter().find_map(|words| said.split_once(words))?;
    let words: Vec<_> =
        rest.split_whitespace().take(2).map(|word| word.trim_end_matches(['.', ',', ')', '"'])).collect();
    let delay: jiff::SignedDuration = words.first()?.parse().or_else(|_| words.join(" ").parse()).ok()?;
    delay.try_into().ok()
}
