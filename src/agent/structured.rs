//! An answer that has to be JSON of a given schema. A service may be asked to hold the model to it, but it is checked here.

use jsonschema::Validator;
use serde_json::Value;

use crate::{
    model::OutputFormat,
    protocol::{parse_exact, rounded, with_digit_strings},
    tool::{describe_mistakes, is_quick_to_check},
};

const SCHEMA_MAX_BYTES: usize = 64 << 10;

pub struct OutputSchema {
    pub schema: Value,
    validator: Validator,
    /// For a service that can enforce it.
    pub(super) format: Option<OutputFormat>,
}

/// A wrong answer, to be shown to the model once more. It does not join the conversation.
pub struct Correction {
    pub answer: String,
    pub request: String,
}

impl OutputSchema {
    pub fn compile(schema: Value) -> Result<Self, String> {
        if !schema.is_object() || schema.to_string().len() > SCHEMA_MAX_BYTES {
            return Err("expected a JSON Schema, as an object of at most 64 KiB".into());
        }
        if !is_quick_to_check(&schema, &Value::Null) {
            return Err("its references must be pointers such as #/$defs/name, and must not multiply".into());
        }
        let validator =
            jsonschema::validator_for(&schema).map_err(|error| format!("it is not a valid JSON Schema: {error}"))?;
        Ok(Self { format: OutputFormat::of(&schema), validator, schema })
    }

    /// For the end of the system prompt.
    pub(super) fn instruction(&self) -> String {
        format!("Your final answer must be JSON that fits this JSON Schema, with no other text: {}", self.schema)
    }

    /// Models that are only told to write JSON often put a fence or a sentence around it.
    pub(super) fn read(&self, answer: &str) -> Result<Value, String> {
        let fenced = answer.split("```").nth(1).map(|inside| inside.trim_start_matches(char::is_alphabetic));
        let bracketed =
            answer.find(['{', '[']).zip(answer.rfind(['}', ']'])).and_then(|(start, end)| answer.get(start..=end));
        let mut candidates = [Some(answer), fenced, bracketed].into_iter().flatten();
        let exact = candidates.find_map(|json| parse_exact(json.as_bytes()).ok()).ok_or("it is not JSON")?;
        if !is_quick_to_check(&self.schema, &exact) {
            return Err("checking it against the schema would take too long".into());
        }
        match describe_mistakes(&self.validator, &rounded(exact.clone()), "the answer") {
            Some(mistakes) => Err(mistakes),
            None => Ok(with_digit_strings(exact)),
        }
    }
}

impl Correction {
    pub fn new(answer: String, problem: &str) -> Self {
        Self {
            answer,
            request: format!("(That answer does not fit the schema: {problem}. Answer again, with only the JSON.)"),
        }
    }
}
