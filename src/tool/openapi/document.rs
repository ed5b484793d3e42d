//! An OpenAPI document as JSON, and the references within it.

use percent_encoding::percent_decode_str;
use reqwest::Url;
use serde_json::Value;

use super::yaml;
use crate::protocol::{as_text, mend_surrogates, suggestion};

/// Of references that each lead only to the next.
const MAX_HOPS: usize = 16;

pub struct Document {
    pub root: Value,
    /// Where it came from, unless that was a file.
    pub url: Option<Url>,
}

impl Document {
    pub fn parse(text: String, url: Option<Url>) -> Result<Self, String> {
        let root = match text.trim_start().chars().next() {
            None => return Err("it is empty".into()),
            Some('<') => return Err("it is a web page or XML; name the JSON or YAML document itself".into()),
            // YAML can start like this too.
            Some('{') => serde_json::from_slice(&mend_surrogates(text.as_bytes()))
                .or_else(|error| yaml::parse(&text).map_err(|_| format!("not valid JSON: {error}")))?,
            Some(_) => yaml::parse(&text).map_err(|error| format!("not valid YAML: {error}"))?,
        };
        match root.get("openapi").map(as_text) {
            Some(version) if version.split('.').next() == Some("3") => {}
            Some(version) => return Err(format!("openapi: the version is {version}, and only OpenAPI 3 is read")),
            None if root.get("swagger").is_some() => {
                return Err("it is Swagger 2, and only OpenAPI 3 is read; convert it, as with swagger2openapi".into());
            }
            None => return Err(r#"it is not an OpenAPI document: it has no "openapi" field"#.into()),
        }
        if !root["paths"].is_object() {
            return Err("paths: expected an object with the operations of each path".into());
        }
        Ok(Self { root, url })
    }

    /// What a `$ref` names. Nothing outside the document is ever read.
    pub fn target(&self, reference: &str) -> Result<&Value, String> {
        let Some(pointer) = reference.strip_prefix('#') else {
            return Err(format!("the reference {reference:?} leaves the document; bundle it into one file"));
        };
        let decoded = percent_decode_str(pointer).decode_utf8_lossy();
        self.root.pointer(&decoded).or_else(|| self.root.pointer(pointer)).ok_or_else(|| {
            let (parent, name) = decoded.rsplit_once('/').unwrap_or_default();
            let siblings = self.root.pointer(parent).and_then(Value::as_object).into_iter().flatten();
            let advice = suggestion(name, siblings.map(|(name, _)| name.as_str()));
            format!("the reference {reference:?} leads nowhere{advice}")
        })
    }

    /// An object, or the one that it refers to.
    pub fn object<'a>(&'a self, mut value: &'a Value) -> Result<&'a Value, String> {
        for _ in 0..MAX_HOPS {
            match value["$ref"].as_str() {
                Some(reference) => value = self.target(reference)?,
                None if value.is_object() => return Ok(value),
                None => return Err("expected an object".into()),
            }
        }
        Err("its references lead in a circle".into())
    }
}

/// A warning for each field of `object` that OpenAPI does not define there. A slip could lose a parameter unseen.
pub fn unknown_fields(place: &str, object: &Value, known: &[&str]) -> Vec<String> {
    let names = object.as_object().into_iter().flatten().map(|(name, _)| name.as_str());
    let unknown = names.filter(|name| !known.contains(name) && !name.starts_with("x-"));
    let warn = |name| format!("{place}.{name}: this field is ignored{}", suggestion(name, known.iter().copied()));
    unknown.map(warn).collect()
}

/// The items of a list that may be absent.
pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
