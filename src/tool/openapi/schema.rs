//! Makes plain JSON Schema of a document's schemas: with no references, no `allOf`, and of a bounded size.
//!
//! What cannot be said is left out, so the result may allow more than the service does, and the service then judges.

use serde_json::{Map, Value, json};

use super::document::{Document, list};
use crate::{
    model::repair,
    protocol::{as_text, clip},
};

/// For all of one tool's input.
const MAX_BYTES: usize = 64 << 10;
/// How many levels of fields and items are described: the first of these that fits.
const LEVELS: [usize; 7] = [10, 7, 5, 4, 3, 2, 1];
/// Of schemas within each other in any way.
const MAX_NESTING: usize = 48;
/// What a schema counts as before its keywords, so that empty ones cannot multiply without end.
const SCHEMA_BYTES: usize = 8;
const DESCRIPTION_MAX_BYTES: usize = 1000;
/// Keywords that hold no schema.
const COPIED: &[&str] = &[
    "type",
    "enum",
    "const",
    "default",
    "format",
    "pattern",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "uniqueItems",
    "required",
    "nullable",
    "readOnly",
    "deprecated",
];

type Keywords = Map<String, Value>;

pub enum Fault {
    TooLarge,
    Mistake(String),
}

impl Fault {
    pub fn at(self, place: &str) -> Self {
        match self {
            Self::Mistake(mistake) => Self::Mistake(format!("{place}: {mistake}")),
            Self::TooLarge => Self::TooLarge,
        }
    }
}

/// Runs `read`, and again with fewer levels for as long as the schemas that it expands are too large together.
pub fn within_bounds<'a, T>(
    document: &'a Document,
    read: impl Fn(&mut Expander<'a>) -> Result<T, Fault>,
) -> Result<T, String> {
    for levels in LEVELS {
        match read(&mut Expander { document, levels, open: Vec::new(), bytes: 0 }) {
            Ok(read) => return Ok(read),
            Err(Fault::Mistake(mistake)) => return Err(mistake),
            Err(Fault::TooLarge) => {}
        }
    }
    Err(format!("even the first level of its input takes more than {} KiB to describe", MAX_BYTES >> 10))
}

pub struct Expander<'a> {
    document: &'a Document,
    levels: usize,
    /// The schemas that are being expanded, to notice a cycle.
    open: Vec<&'a Value>,
    bytes: usize,
}

impl<'a> Expander<'a> {
    pub fn expand(&mut self, schema: &'a Value) -> Result<Value, Fault> {
        let mut expanded = self.keywords(schema, 0)?.into();
        finish(&mut expanded);
        Ok(repair(&expanded))
    }

    fn keywords(&mut self, schema: &'a Value, level: usize) -> Result<Keywords, Fault> {
        let is_cycle = self.open.iter().any(|open| std::ptr::eq(*open, schema));
        let mut keywords = self.plain_keywords(schema)?;
        // No request has such a field, so it does not matter what is in it.
        let is_unused = level > 0 && schema["readOnly"] == true;
        if is_cycle || is_unused || self.open.len() >= MAX_NESTING {
            keywords.shift_remove("required");
            return Ok(keywords);
        }
        self.open.push(schema);
        let mut merged = Keywords::new();
        let target = schema["$ref"].as_str().map(|reference| self.document.target(reference));
        for part in target.transpose().map_err(Fault::Mistake)?.into_iter().chain(list(&schema["allOf"])) {
            merge(&mut merged, self.keywords(part, level)?);
        }
        // Alternatives that were cut short may overlap, and `oneOf` would then refuse good input.
        if let Some(branches) = schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
            keywords.insert("anyOf".into(), self.each(branches, level)?);
        }
        if level < self.levels {
            self.add_contents(schema, level + 1, &mut keywords)?;
        } else {
            keywords.shift_remove("required");
        }
        self.open.pop();
        merge(&mut merged, keywords);
        Ok(merged)
    }

    fn each(&mut self, schemas: &'a [Value], level: usize) -> Result<Value, Fault> {
        schemas.iter().map(|schema| self.keywords(schema, level).map(Value::Object)).collect()
    }

    fn add_contents(&mut self, schema: &'a Value, level: usize, keywords: &mut Keywords) -> Result<(), Fault> {
        if let Some(fields) = schema["properties"].as_object() {
            let mut expanded = Keywords::new();
            for (name, field) in fields {
                self.spend(name.len())?;
                expanded.insert(name.clone(), self.keywords(field, level).map_err(|fault| fault.at(name))?.into());
            }
            keywords.insert("properties".into(), expanded.into());
        }
        // With no list of alternatives, a discriminator stands for subtypes, which have fields of their own.
        let has_subtypes = schema["discriminator"].is_object() && !keywords.contains_key("anyOf");
        let has_other_fields = has_subtypes || schema["patternProperties"].is_object();
        for name in ["items", "prefixItems", "additionalProperties"] {
            let expanded = match &schema[name] {
                _ if name == "additionalProperties" && has_other_fields => true.into(),
                Value::Null => continue,
                Value::Bool(allows) => (*allows).into(),
                Value::Array(places) => self.each(places, level)?,
                one => self.keywords(one, level)?.into(),
            };
            keywords.insert(name.into(), expanded);
        }
        Ok(())
    }

    fn plain_keywords(&mut self, schema: &Value) -> Result<Keywords, Fault> {
        let mut keywords = Keywords::new();
        for (name, value) in schema.as_object().into_iter().flatten() {
            let (name, value) = match (name.as_str(), value) {
                ("title", Value::String(_)) if schema["description"].is_string() => continue,
                (name @ ("description" | "title"), Value::String(text)) => {
                    (name, clip(text.trim(), DESCRIPTION_MAX_BYTES).into())
                }
                ("example", Value::String(text)) if text.len() <= DESCRIPTION_MAX_BYTES => ("examples", json!([text])),
                (name, value) if COPIED.contains(&name) => (name, value.clone()),
                _ => continue,
            };
            self.spend(name.len() + as_text(&value).len())?;
            keywords.insert(name.into(), value);
        }
        self.spend(SCHEMA_BYTES).map(|()| keywords)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Fault> {
        self.bytes += bytes;
        if self.bytes > MAX_BYTES { Err(Fault::TooLarge) } else { Ok(()) }
    }
}

/// Gives a schema the description of the parameter or body that it is for.
pub fn describe(schema: &mut Value, owner: &Value) {
    if let Some(description) = owner["description"].as_str().map(str::trim).filter(|text| !text.is_empty()) {
        schema["description"] = clip(description, DESCRIPTION_MAX_BYTES).into();
    }
}

/// Fields add up. Of any other keyword, the later one holds.
fn merge(known: &mut Keywords, more: Keywords) {
    for (name, value) in more {
        match (name.as_str(), known.get_mut(&name), value) {
            ("properties", Some(Value::Object(fields)), Value::Object(more)) => {
                for (name, field) in more {
                    match (fields.get_mut(&name), field) {
                        (Some(Value::Object(known)), Value::Object(field)) => merge(known, field),
                        (_, field) => drop(fields.insert(name, field)),
                    }
                }
            }
            ("required", Some(Value::Array(names)), Value::Array(more)) => names.extend(more),
            // Each set of alternatives may bring fields.
            ("anyOf", Some(Value::Array(branches)), Value::Array(more)) => branches.extend(more),
            (_, _, value) => drop(known.insert(name, value)),
        }
    }
}

/// Applies OpenAPI's own keywords. Any part of an `allOf` may have them, so this comes after all merging.
fn finish(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    if let Some(Value::Object(fields)) = keywords.get_mut("properties") {
        // `repair` then takes them out of `required`.
        fields.retain(|_, field| field["readOnly"] != true);
    }
    for (name, value) in keywords.iter_mut() {
        match (name.as_str(), value) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(finish),
            ("anyOf" | "items" | "prefixItems", Value::Array(schemas)) => schemas.iter_mut().for_each(finish),
            ("items" | "additionalProperties", schema) => finish(schema),
            _ => {}
        }
    }
    // In YAML, the quotes of `enum: ["1", "true"]` are easily forgotten, and then no input would do.
    if keywords.get("type").is_some_and(|kind| kind == "string") {
        let choices = keywords.get_mut("enum").and_then(Value::as_array_mut).into_iter().flatten();
        choices.filter(|one| one.is_number() || one.is_boolean()).for_each(|one| *one = one.to_string().into());
    }
    // One pattern in another dialect would leave all of the tool's input unchecked.
    if keywords.get("pattern").is_some_and(|pattern| jsonschema::validator_for(&json!({"pattern": pattern})).is_err()) {
        keywords.shift_remove("pattern");
    }
    if keywords.shift_remove("nullable") == Some(true.into()) {
        allow_null(keywords);
    }
}

fn allow_null(keywords: &mut Keywords) {
    for (name, value) in keywords {
        match (name.as_str(), value) {
            ("type", kind @ Value::String(_)) => *kind = json!([kind.take(), "null"]),
            ("enum", Value::Array(choices)) if !choices.contains(&Value::Null) => choices.push(Value::Null),
            ("anyOf", Value::Array(branches)) => branches.push(json!({"type": "null"})),
            _ => {}
        }
    }
}
