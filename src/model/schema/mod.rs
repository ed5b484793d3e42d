//! Makes tool names and schemas legal for every model. Input is still checked against the original schema.

mod format;
mod rename;
mod repair;

use std::borrow::Cow;

pub use format::OutputFormat;
pub use rename::Renames;
pub use repair::{plain, repair};
use serde_json::{Map, Value, json};

use crate::protocol::fingerprint;

const NAME_MAX_LENGTH: usize = 64;
const MAX_DEPTH: usize = 24;
/// References can multiply: this bounds the work for one schema.
const MAX_REFERENCES: usize = 500;

/// `name` if it matches `^[a-zA-Z]\w{0,63}$`, else one that does and is always the same for it.
/// A hyphen passes Bedrock's validation but breaks Nova's calls.
pub fn legal_name(name: &str) -> Cow<'_, str> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic());
    if starts_well && name.len() <= NAME_MAX_LENGTH && name.chars().all(is_word) {
        return name.into();
    }
    let mut legal = String::from(if starts_well { "" } else { "tool_" });
    legal.extend(name.chars().map(|c| if is_word(c) { c } else { '_' }));
    if legal.len() > NAME_MAX_LENGTH || !name.is_ascii() {
        legal.truncate(NAME_MAX_LENGTH - 9);
        legal = format!("{legal}_{}", fingerprint(name, 8));
    }
    legal.into()
}

/// An object schema with references inlined, and only `type`, `properties` and `required` at its root:
/// Nova ignores a tool that has more there, and Anthropic refuses a combinator.
pub fn simplify(schema: &Value) -> Value {
    let inlined = Inliner { root: schema, open: Vec::new(), references: 0 }.inline(schema, 0);
    let (mut properties, mut required) = (Map::new(), Vec::new());
    gather(&inlined, true, &mut properties, &mut required);
    required.retain(|name| properties.contains_key(name));
    let mut simple = json!({"type": "object", "properties": properties});
    if !required.is_empty() {
        simple["required"] = required.into();
    }
    simple
}

/// Collects the fields of a schema and of its branches. Only those of `allOf` stay required.
fn gather(schema: &Value, always: bool, properties: &mut Map<String, Value>, required: &mut Vec<String>) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let field = if field.is_object() { field.clone() } else { json!({}) };
        match properties.get_mut(name) {
            Some(known) if *known != field && !always => *known = json!({"anyOf": [known.take(), field]}),
            Some(_) => {}
            None => drop(properties.insert(name.clone(), field)),
        }
    }
    for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        if always && !required.iter().any(|known| known == name) {
            required.push(name.into());
        }
    }
    for combinator in ["allOf", "anyOf", "oneOf"] {
        let branches = schema[combinator].as_array().map_or(&[][..], Vec::as_slice);
        let always = always && (combinator == "allOf" || branches.len() == 1);
        branches.iter().for_each(|branch| gather(branch, always, properties, required));
    }
}

struct Inliner<'a> {
    root: &'a Value,
    /// The references being inlined, to notice a cycle.
    open: Vec<&'a str>,
    references: usize,
}

impl<'a> Inliner<'a> {
    fn inline(&mut self, schema: &'a Value, depth: usize) -> Value {
        let keywords = match schema {
            Value::Object(_) if depth > MAX_DEPTH => return json!({}),
            Value::Object(keywords) => keywords,
            Value::Array(branches) => return branches.iter().map(|branch| self.inline(branch, depth + 1)).collect(),
            other => return other.clone(),
        };
        let mut result = schema["$ref"].as_str().and_then(|target| self.follow(target, depth)).unwrap_or_default();
        for (keyword, value) in keywords {
            let value = match (keyword.as_str(), value) {
                ("$ref" | "$defs" | "definitions" | "$schema" | "$id", _) => continue,
                // Data, which may look like a schema.
                ("const" | "default" | "enum" | "examples", _) => value.clone(),
                ("properties" | "patternProperties", Value::Object(fields)) => {
                    fields.iter().map(|(name, field)| (name.clone(), self.inline(field, depth + 1))).collect()
                }
                _ => self.inline(value, depth + 1),
            };
            result.insert(keyword.clone(), value);
        }
        result.into()
    }

    /// A reference that leaves the schema or leads back into itself becomes "anything".
    fn follow(&mut self, reference: &'a str, depth: usize) -> Option<Map<String, Value>> {
        let target = self.root.pointer(reference.strip_prefix('#')?)?;
        self.references += 1;
        if self.open.contains(&reference) || self.references > MAX_REFERENCES {
            return None;
        }
        self.open.push(reference);
        let inlined = self.inline(target, depth + 1);
        self.open.pop();
        match inlined {
            Value::Object(keywords) => Some(keywords),
            _ => None,
        }
    }
}
