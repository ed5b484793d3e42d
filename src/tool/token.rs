//! The end user's own bearer token, which tools send as `{caller.token}`.

use std::sync::Arc;

use serde_json::Value;

const REDACTED: &str = "[redacted]";
/// A shorter token could be part of an ordinary word.
const SHORTEST_WITHIN_WORD: usize = 7;
/// A shorter part of a token says little about it, and could be ordinary text.
const SHORTEST_PART: usize = 16;
/// How often a character may have been escaped anew, as in JSON within JSON.
const MAX_ESCAPINGS: usize = 8;

/// It has no `Debug`, `Display` or `Serialize`, so that it gets into no log, event or store by accident.
#[derive(Clone)]
pub struct CallerToken(Arc<str>);

impl CallerToken {
    /// `None` unless it is text that a header can hold.
    pub fn new(token: &str) -> Option<Self> {
        let is_printable = token.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ');
        (is_printable && !token.is_empty()).then(|| Self(token.into()))
    }

    pub(super) fn expose(&self) -> &str {
        &self.0
    }

    /// Takes it out of what a service has said.
    pub fn redact_json(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.redact(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.redact_json(item)).collect(),
            Value::Object(fields) => {
                fields.into_iter().map(|(name, field)| (self.redact(&name), self.redact_json(field))).collect()
            }
            other => other,
        }
    }

    pub(super) fn redact(&self, text: &str) -> String {
        let text = without(&self.0, text);
        // The rest of a JWT is no secret.
        match self.0.rsplit_once('.') {
            Some((_, signature)) if signature.len() >= SHORTEST_PART => without(signature, &text),
            _ => text,
        }
    }
}

/// `secret` is ASCII, and not empty.
fn without(secret: &str, text: &str) -> String {
    let (bytes, mut clean, mut copied, mut at) = (text.as_bytes(), String::new(), 0, 0);
    let is_in_word = |at: Option<usize>| at.and_then(|at| bytes.get(at)).is_some_and(u8::is_ascii_alphanumeric);
    while at < bytes.len() {
        let counts = |length: &usize| {
            secret.len() >= SHORTEST_WITHIN_WORD || !is_in_word(at.checked_sub(1)) && !is_in_word(Some(at + length))
        };
        match quote_length(secret.as_bytes(), &bytes[at..]).filter(counts) {
            Some(length) => {
                clean.extend([&text[copied..at], REDACTED]);
                at += length;
                copied = at;
            }
            None => at += 1,
        }
    }
    clean + &text[copied..]
}

/// The length of the quote that `text` starts with. Any character may be escaped, and the text may end before it does.
fn quote_length(secret: &[u8], text: &[u8]) -> Option<usize> {
    if text.starts_with(secret) {
        return Some(secret.len());
    }
    let mut rest = text;
    for (matched, &byte) in secret.iter().enumerate() {
        rest = match after_escape(byte, rest).or_else(|| rest.strip_prefix(&[byte])) {
            Some(rest) => rest,
            None if matched >= SHORTEST_PART && is_cut_off(rest) => return Some(text.len()),
            None => return None,
        };
    }
    Some(text.len() - rest.len())
}

/// Whether this is nothing, or only the start of an escape.
fn is_cut_off(rest: &[u8]) -> bool {
    rest.len() < r"\u0000".len() && rest.is_ascii() && rest.first().is_none_or(|first| b"\\%&".contains(first))
}

/// What follows `byte`, if `text` starts with it as JSON, a URL or HTML escapes it.
fn after_escape(byte: u8, text: &[u8]) -> Option<&[u8]> {
    let (&first, rest) = text.split_first()?;
    match first {
        b'\\' => after_repeats(rest, b"\\").find_map(|rest| match rest.strip_prefix(b"u00") {
            Some(digits) => after_hex(byte, digits),
            None => rest.strip_prefix(&[byte]).filter(|_| !byte.is_ascii_alphanumeric()),
        }),
        b'%' => after_repeats(rest, b"25").find_map(|digits| after_hex(byte, digits)),
        b'&' => match rest.strip_prefix(b"#")? {
            [b'x' | b'X', digits @ ..] => after_hex(byte, digits),
            digits => digits.strip_prefix(byte.to_string().as_bytes()),
        }?
        .strip_prefix(b";"),
        _ => None,
    }
}

/// `text`, and then what is left of it after each `prefix` that it starts with.
fn after_repeats<'a>(text: &'a [u8], prefix: &'static [u8]) -> impl Iterator<Item = &'a [u8]> {
    std::iter::successors(Some(text), move |text| text.strip_prefix(prefix)).take(MAX_ESCAPINGS)
}

fn after_hex(byte: u8, text: &[u8]) -> Option<&[u8]> {
    let (digits, rest) = text.split_at_checked(2)?;
    (u8::from_str_radix(str::from_utf8(digits).ok()?, 16) == Ok(byte)).then_some(rest)
}
