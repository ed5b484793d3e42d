//! A model call that failed, and what may help.

mod wording;

use std::time::Duration;

pub use wording::error_text;
use wording::*;

use crate::protocol::{FileKind, clip};

/// A service's error may quote the whole request, and its words go into events and the log.
const MESSAGE_MAX_BYTES: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct ModelError {
    pub fault: Fault,
    pub message: String,
    pub retry_after: Option<Duration>,
    /// The service's own advice, from `x-should-retry`.
    should_retry: Option<bool>,
    /// The service's own words, in lower case.
    said: String,
}

/// What may help.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Trying again.
    Transient,
    /// Trying again, later.
    Throttled,
    /// Less history.
    Overflow,
    /// Leaving earlier reasoning out.
    StaleReasoning,
    /// Choosing the tools anew, now that more is known of what the model takes.
    Tools,
    /// Another credential or model id.
    Access,
    /// Telling the model what is wrong with its answer.
    InvalidOutput,
    /// Nothing: the reply went past its limits.
    Endless,
    /// Nothing: a status such as 302 or 405 is not about what was asked.
    Misdirected,
    /// Nothing: the store did not give the files for the request.
    FilesUnread,
    /// Nobody knows.
    Refused,
}

impl ModelError {
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self { fault, message: message.into(), retry_after: None, should_retry: None, said: String::new() }
    }

    pub fn transient(message: impl Into<String>) -> Self {
        Self::new(Fault::Transient, message)
    }

    pub fn ended_early() -> Self {
        Self::transient("The model's reply ended early")
    }

    pub fn silent() -> Self {
        Self::transient("The model was silent for longer than MODEL_IDLE_TIMEOUT_MS")
    }

    /// An answer other than 200.
    pub fn from_response<'a>(status: u16, header: impl Fn(&str) -> Option<&'a str>, body: &[u8]) -> Self {
        let mut error = Self::quoting(&format!("The model's service answered {status}"), &error_text(body));
        error.fault = match status {
            _ if error.mentions(NO_MONEY) && status == 429 => Fault::Access,
            // No wait makes room for a request that is larger than a whole minute's allowance.
            429 if error.mentions(&["request too large"]) => Fault::Overflow,
            429 => Fault::Throttled,
            413 => Fault::Overflow,
            403 if error.mentions(MODERATION) => Fault::Refused,
            401..=404 => Fault::Access,
            // Gateways wrap a refusal in a status of their own.
            408 | 424 | 500.. => {
                error.known_fault().filter(|fault| *fault == Fault::Overflow).unwrap_or(Fault::Transient)
            }
            400 | 422 => error.known_fault().unwrap_or(Fault::Refused),
            _ => error.known_fault().unwrap_or(Fault::Misdirected),
        };
        error.should_retry = header("x-should-retry").and_then(|advice| advice.trim().to_lowercase().parse().ok());
        let in_json = || delay_in_json(&serde_json::from_slice(body).ok()?);
        error.retry_after = delay_in_headers(header).or_else(in_json).or(error.retry_after);
        error
    }

    /// An error that arrived inside a 200 reply. It is tried again, unless it is about the request.
    pub fn in_stream(said: &str) -> Self {
        let mut error = Self::quoting("The model's reply broke off", said);
        let otherwise = if error.mentions(INVALID_REQUEST) { Fault::Refused } else { Fault::Transient };
        error.fault = match error.known_fault() {
            Some(Fault::Throttled) => Fault::Transient,
            known => known.unwrap_or(otherwise),
        };
        error
    }

    fn quoting(start: &str, said: &str) -> Self {
        let message = format!("{start}: {}", start_of(said.trim()));
        let said = said.to_lowercase();
        Self { retry_after: delay_in_words(&said), said, ..Self::transient(message) }
    }

    fn known_fault(&self) -> Option<Fault> {
        let faults = [
            (BAD_SAMPLE, Fault::Transient),
            (THROTTLING, Fault::Throttled),
            (OVERFLOW, Fault::Overflow),
            (STALE_REASONING, Fault::StaleReasoning),
            (WRONG_MODEL_OR_KEY, Fault::Access),
        ];
        faults.into_iter().find(|(words, _)| self.mentions(words)).map(|(_, fault)| fault)
    }

    /// Whether the service said any of these, which must be in lower case.
    pub fn mentions(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.said.contains(word))
    }

    /// Some services answer an overflow with no words at all.
    pub fn may_be_about_content(&self) -> bool {
        self.said.trim().is_empty() || self.mentions(ABOUT_CONTENT) || self.mentions(MODERATION)
    }

    /// The kinds of file that the service has named. It goes by whole words, since "profile" is no file.
    pub fn file_kinds_named(&self) -> Vec<FileKind> {
        let has_any = |words: &[&str]| self.said.split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word));
        let kinds = [(FileKind::Image, ABOUT_IMAGES), (FileKind::Pdf, ABOUT_DOCUMENTS)];
        kinds.into_iter().filter(|(_, words)| has_any(words) || has_any(ABOUT_FILES)).map(|(kind, _)| kind).collect()
    }

    pub fn may_be_about_tools(&self) -> bool {
        self.mentions(ABOUT_TOOLS)
    }

    /// Whether another model may answer where this one did not.
    pub fn is_outage(&self) -> bool {
        matches!(self.fault, Fault::Transient | Fault::Throttled | Fault::Access | Fault::Misdirected)
    }

    /// Whether the same request may succeed later.
    pub fn is_worth_repeating(&self) -> bool {
        self.should_retry.unwrap_or(matches!(self.fault, Fault::Transient | Fault::Throttled))
    }

    /// Adds what to set, if settings are what is wrong.
    pub fn advising(self, advice: &str) -> Self {
        if self.fault == Fault::Access { self.adding(advice) } else { self }
    }

    pub fn adding(mut self, sentence: &str) -> Self {
        self.message = format!("{}. {sentence}", self.message.trim_end_matches('.'));
        self
    }

    /// The `code` of the turn's `error` event.
    pub fn code(&self) -> &'static str {
        match self.fault {
            Fault::Transient => "model_unavailable",
            Fault::Throttled => "model_throttled",
            Fault::Overflow => "context_overflow",
            Fault::Access => "model_access",
            Fault::InvalidOutput => "invalid_output",
            Fault::FilesUnread => "store_failed",
            Fault::Endless => "reply_too_long",
            Fault::StaleReasoning | Fault::Tools | Fault::Misdirected | Fault::Refused => "model_refused",
        }
    }
}

/// Cut between words, since a key that is cut in half would no longer be recognised and redacted.
fn start_of(said: &str) -> &str {
    let start = clip(said, MESSAGE_MAX_BYTES);
    if start.len() == said.len() { start } else { start.trim_end_matches(|c: char| c.is_ascii_graphic()) }
}
