//! Tells a model where its JSON misses a schema.

use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use crate::protocol::clip;

/// The model pays to read each mistake, and a few are enough to mend its input.
const MAX_REPORTED: usize = 5;
const MISTAKE_MAX_BYTES: usize = 300;

/// Names each field at fault, and quotes no value. `whole` is what to call the value itself.
pub fn describe_mistakes(validator: &Validator, value: &Value, whole: &str) -> Option<String> {
    let describe = |error: ValidationError| {
        let place = error.instance_path().to_string();
        let field = place.strip_prefix('/').unwrap_or(whole);
        let message = error.masked_with(field).to_string();
        // Some messages, such as that for a missing property, do not say where they apply.
        let at = if place.is_empty() || message.contains(field) { String::new() } else { format!(" (in {field})") };
        format!("{}{at}", clip(&message, MISTAKE_MAX_BYTES))
    };
    let mistakes = || validator.iter_errors(value).take(MAX_REPORTED).map(describe).collect::<Vec<_>>().join("; ");
    (!validator.is_valid(value)).then(mistakes)
}
