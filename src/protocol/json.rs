//! Reading, writing and looking into JSON.

use std::{borrow::Cow, iter::once};

use serde::de::DeserializeOwned;
use serde_json::Value;

pub fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("our types have only string keys")
}

/// For data that holds exact values.
pub fn exact_json(value: &impl serde::Serialize) -> String {
    super::digits::without_marks(to_json(value).into()).into_owned()
}

/// Reads JSON whose depth is known to be bounded. What we store wraps outside values of the greatest allowed depth.
pub fn from_stored<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    let mut reader = serde_json::Deserializer::from_slice(json);
    reader.disable_recursion_limit();
    let value = T::deserialize(&mut reader)?;
    reader.end().map(|()| value)
}

/// Turns each escape of half a UTF-16 pair into `\ufffd`. JavaScript and Python write those when text is cut inside an
/// emoji, and no Rust string can hold one. The length stays the same.
pub fn mend_surrogates(json: &[u8]) -> Cow<'_, [u8]> {
    let unit = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut at) = (Cow::Borrowed(json), 0);
    while let Some(skipped) = json.get(at..).and_then(|rest| rest.iter().position(|byte| *byte == b'\\')) {
        at += skipped;
        at += match unit(at) {
            Some(0xD800..=0xDBFF) if matches!(unit(at + 6), Some(0xDC00..=0xDFFF)) => 12,
            Some(0xD800..=0xDFFF) => {
                mended.to_mut()[at..at + 6].copy_from_slice(b"\\ufffd");
                6
            }
            _ => 2,
        };
    }
    mended
}

/// The greatest depth of brackets.
pub fn nesting(json: &[u8]) -> usize {
    let (mut depth, mut deepest, mut is_in_string, mut bytes) = (0usize, 0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match (byte, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'\\', true) => drop(bytes.next()),
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// Every string in `value`, field names and numbers included.
pub fn texts(value: &Value) -> Vec<Cow<'_, str>> {
    match value {
        Value::String(text) => vec![text.into()],
        Value::Number(number) => vec![number.to_string().into()],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(fields) => {
            fields.iter().flat_map(|(name, field)| once(name.into()).chain(texts(field))).collect()
        }
        Value::Bool(_) | Value::Null => Vec::new(),
    }
}

/// A string as it is, and any other value as JSON. An exact value's long numbers have their digits.
pub fn as_text(value: &Value) -> Cow<'_, str> {
    super::without_marks(value.as_str().map_or_else(|| value.to_string().into(), Cow::from))
}

/// Follows a dotted path. A name that itself holds dots, as claims named by a URL do, is found too.
pub fn at_path<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    let nested = |(at, _): (usize, &str)| at_path(value.get(&path[..at])?, &path[at + 1..]);
    value.get(path).or_else(|| path.match_indices('.').find_map(nested))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_half_pairs_are_mended() {
        for (json, expected) in [
            (r#""a\ud83d""#, "a\u{fffd}"),
            (r#""\uDE00b""#, "\u{fffd}b"),
            (r#""\ud83d\ude00""#, "😀"),
            (r#""\ud83d\ud83d\ude00\ude00""#, "\u{fffd}😀\u{fffd}"),
            (r#""\ud83d\n\u00e9""#, "\u{fffd}\né"),
            (r#""\\ud83d \\\ud83d""#, "\\ud83d \\\u{fffd}"),
        ] {
            assert_eq!(serde_json::from_slice::<String>(&mend_surrogates(json.as_bytes())).unwrap(), expected);
        }
        for cut in [&b"\\"[..], b"\\u", b"\\ud8", b"\\u\xff\xff\xff\xff"] {
            assert_eq!(mend_surrogates(cut), cut);
        }
    }
}
