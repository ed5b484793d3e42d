//! Long numbers: those that a `Value` would round, such as a 22-digit parcel number.
//!
//! In an *exact* value each is a string that begins with a mark, and [`as_text`](super::as_text) writes it as the number
//! that it was. Exact values are never stored. `serde_json`'s `arbitrary_precision` would do this too, but it breaks floats
//! in untagged and flattened types, for `rmcp` and for every program that links this crate.

use std::{borrow::Cow, collections::HashSet, sync::LazyLock};

use serde::de::IgnoredAny;
use serde_json::{Number, Value};

use super::mend_surrogates;

/// Random, so that no text from outside has it, and of private-use characters, so that it spells no word.
static MARK: LazyLock<String> =
    LazyLock::new(|| std::iter::repeat_with(|| fastrand::char('\u{f0000}'..='\u{ffffd}')).take(4).collect());
/// A number that is written with no more characters, and no exponent, always survives.
const SAFE_LENGTH: usize = 15;

/// Reads JSON from outside as an exact value. Half an emoji is text.
pub fn parse_exact(json: &[u8]) -> serde_json::Result<Value> {
    let json = mend_surrogates(json);
    // The marks would shift an error's column.
    serde_json::from_slice(&mark_long_numbers(&json)).or_else(|_| serde_json::from_slice(&json))
}

/// Borrows if there are none.
pub fn mark_long_numbers(json: &[u8]) -> Cow<'_, [u8]> {
    let (mut marked, mut copied, mut at, mut is_in_string) = (Vec::new(), 0, 0, false);
    while let Some(byte) = json.get(at) {
        let start = at;
        at += 1;
        match (byte, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'\\', true) => at += 1,
            (b'-' | b'0'..=b'9', false) => {
                at += json[at..].iter().take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
                let (number, rest) = (&json[start..at], json[at..].trim_ascii_start());
                if str::from_utf8(number).is_ok_and(is_long) && !rest.starts_with(b":") {
                    marked.extend([&json[copied..start], b"\"", MARK.as_bytes(), number, b"\""].concat());
                    copied = at;
                }
            }
            _ => {}
        }
    }
    if copied == 0 { json.into() } else { [&marked, &json[copied..]].concat().into() }
}

fn is_number(text: &str) -> bool {
    text.starts_with(|c: char| c == '-' || c.is_ascii_digit()) && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

fn is_long(number: &str) -> bool {
    if number.len() <= SAFE_LENGTH && !number.contains(['e', 'E']) || !is_number(number) {
        return false;
    }
    let is_whole = !number.contains(['.', 'e', 'E']);
    if is_whole { number.parse::<i64>().is_err() && number.parse::<u64>().is_err() } else { !fits_float(number) }
}

/// Whether a float has all of its digits, but for zeros at either end.
fn fits_float(number: &str) -> bool {
    let significant = |number: &str| {
        let digits = number.split(['e', 'E']).next().unwrap_or_default().replace(['-', '.'], "");
        digits.trim_matches('0').to_owned()
    };
    number.parse::<Number>().is_ok_and(|read| significant(&read.to_string()) == significant(number))
}

/// Whether these [`long_numbers`] may be rounded already. JavaScript writes a float of 20 or 21 digits out with zeros.
pub fn may_be_rounded(long_numbers: &Value) -> bool {
    leaves(long_numbers).filter_map(Value::as_str).all(fits_float)
}

fn nearest(number: &str) -> Option<f64> {
    number.parse::<f64>().ok().map(|nearest| nearest.clamp(f64::MIN, f64::MAX))
}

/// Takes the marks out of an exact value's JSON, or out of one of its strings.
pub fn without_marks(text: Cow<'_, str>) -> Cow<'_, str> {
    if !text.contains(&*MARK) {
        return text;
    }
    let mut pieces = text.split(&*MARK);
    let mut plain = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.split_once('"') {
            // Redaction or a policy may have left something that is no number.
            Some((number, rest)) if is_number(number) && plain.ends_with('"') => {
                plain.pop();
                plain.extend([number, rest]);
            }
            _ => plain += piece,
        }
    }
    plain.into()
}

pub fn has_long_numbers(exact: &Value) -> bool {
    leaves(exact).any(|leaf| leaf.as_str().is_some_and(|text| text.starts_with(&*MARK)))
}

fn leaves(value: &Value) -> Box<dyn Iterator<Item = &Value> + '_> {
    match value {
        Value::Array(items) => Box::new(items.iter().flat_map(leaves)),
        Value::Object(fields) => Box::new(fields.values().flat_map(leaves)),
        leaf => Box::new(std::iter::once(leaf)),
    }
}

fn replace_long_numbers(exact: &mut Value, with: fn(&str) -> Value) {
    match exact {
        Value::Array(items) => items.iter_mut().for_each(|item| replace_long_numbers(item, with)),
        Value::Object(fields) => fields.values_mut().for_each(|field| replace_long_numbers(field, with)),
        Value::String(text) if text.starts_with(&*MARK) => *exact = with(&text[MARK.len()..]),
        _ => {}
    }
}

/// With each long number as the nearest float.
pub fn rounded(mut exact: Value) -> Value {
    replace_long_numbers(&mut exact, |number| nearest(number).into());
    exact
}

/// With each long number as a string of its digits, which is the one way to get it through JavaScript.
pub fn with_digit_strings(mut exact: Value) -> Value {
    replace_long_numbers(&mut exact, |number| number.into());
    exact
}

/// The long numbers alone, as strings, each in its place. Other fields are left out, and other items are null.
pub fn long_numbers(exact: &Value) -> Option<Value> {
    let found: Value = match exact {
        Value::Array(items) => items.iter().map(long_numbers).collect(),
        Value::Object(fields) => fields.iter().filter_map(|(name, field)| Some((name, long_numbers(field)?))).collect(),
        leaf => return leaf.as_str()?.strip_prefix(&*MARK).map(Value::from),
    };
    let has_any = leaves(&found).any(Value::is_string);
    has_any.then_some(found)
}

/// Undoes [`rounded`], where `value` still has the rounded number. `None` if one of them has moved.
pub fn restored(mut value: Value, long_numbers: &Value) -> Option<Value> {
    let mut unplaced = HashSet::new();
    restore(&mut value, long_numbers, &mut unplaced);
    let has_moved = leaves(&value).filter_map(Value::as_f64).any(|number| unplaced.contains(&number.to_bits()));
    (!has_moved).then_some(value)
}

fn restore(value: &mut Value, long_numbers: &Value, unplaced: &mut HashSet<u64>) {
    match (value, long_numbers) {
        (Value::Array(items), Value::Array(numbers)) if items.len() == numbers.len() => {
            items.iter_mut().zip(numbers).for_each(|(item, numbers)| restore(item, numbers, unplaced));
        }
        (Value::Object(fields), Value::Object(numbers)) => {
            for (name, numbers) in numbers {
                restore(fields.get_mut(name).unwrap_or(&mut Value::Null), numbers, unplaced);
            }
        }
        (value @ Value::Number(_), Value::String(number)) if value.as_f64() == nearest(number) => {
            *value = format!("{}{number}", *MARK).into();
        }
        _ => unplaced.extend(leaves(long_numbers).filter_map(|number| nearest(number.as_str()?)).map(f64::to_bits)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::protocol::as_text;

    #[test]
    fn only_a_number_that_would_change_is_long() {
        for number in ["18446744073709551616", "-9223372036854775809", "0.10000000000000001", "1e999", "1e-999"] {
            assert!(is_long(number), "{number}");
        }
        for number in ["18446744073709551615", "0.30000000000000004", "19.900000000000000000", "1E+21", "-", "1.2.3e"] {
            assert!(!is_long(number), "{number}");
        }
    }

    #[test]
    fn an_exact_value_is_written_as_it_was_read() {
        let json = r#"{"a\"":[1,9400123456789012345678,"9400123456789012345678\\"],"b":-0.12345678901234567890e-5}"#;
        assert_eq!(as_text(&parse_exact(json.as_bytes()).unwrap()), json);
        assert!(parse_exact(b"{9400123456789012345678:1}").is_err());
    }

    #[test]
    fn digits_go_back_only_to_their_own_place() {
        let json = r#"{"ids":[9400123456789012345678,9400123456789012345679],"n":1}"#;
        let exact = parse_exact(json.as_bytes()).unwrap();
        let (numbers, value) = (long_numbers(&exact).unwrap(), rounded(exact));

        assert_eq!(as_text(&restored(value.clone(), &numbers).unwrap()), json);
        assert_eq!(restored(json!({"ids": [1, 2]}), &numbers), Some(json!({"ids": [1, 2]})));
        assert_eq!(restored(json!({"ids": [value["ids"][1]]}), &numbers), None);
        assert_eq!(restored(json!({"others": value["ids"]}), &numbers), None);
    }
}
