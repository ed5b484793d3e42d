//! Writes a value in one of OpenAPI's styles, for a path, a query, a form or a header.

use serde_json::Value;

use super::input::Location;
use crate::{
    outbound::encode_component,
    protocol::{as_text, exact_json, suggestion},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// `a,b`
    Simple {
        explodes: bool,
    },
    /// `.a.b`
    Label {
        explodes: bool,
    },
    /// `;id=a;id=b`
    Matrix {
        explodes: bool,
    },
    /// `id=a&id=b`, or with no `explodes`, `id=a,b`
    Form {
        explodes: bool,
        separator: &'static str,
    },
    /// `id[key]=a`, and on downwards as Stripe, Rails and PHP read it.
    DeepObject,
    /// A form's field that has no style: an object is JSON, and a list is repeated.
    Repeated,
    Json,
}

impl Style {
    pub fn of(declared: &Value, location: Location) -> Result<Self, String> {
        let known: &[&str] = match location {
            Location::Path => &["simple", "label", "matrix"],
            Location::Header => &["simple"],
            _ => &["form", "spaceDelimited", "pipeDelimited", "deepObject"],
        };
        let name = declared["style"].as_str().unwrap_or(known[0]);
        let explodes = declared["explode"].as_bool().unwrap_or(name == "form");
        Ok(match name {
            _ if !known.contains(&name) => {
                let advice = suggestion(name, known.iter().copied());
                return Err(format!("style: expected {}, and not {name:?}{advice}", known.join(" or ")));
            }
            "simple" => Self::Simple { explodes },
            "label" => Self::Label { explodes },
            "matrix" => Self::Matrix { explodes },
            "form" => Self::Form { explodes, separator: "," },
            "spaceDelimited" => Self::Form { explodes, separator: "%20" },
            "pipeDelimited" => Self::Form { explodes, separator: "%7C" },
            _ => Self::DeepObject,
        })
    }

    pub fn of_form_field(encoding: &Value) -> Result<Self, String> {
        match encoding["contentType"].as_str() {
            _ if encoding.get("style").or(encoding.get("explode")).is_some() => Self::of(encoding, Location::Body),
            Some(media_type) if super::body::is_json(media_type) => Ok(Self::Json),
            _ => Ok(Self::Repeated),
        }
    }

    /// For a path or a header. `encode` is given each name and value.
    pub fn text(self, name: &str, value: &Value, encode: fn(&str) -> String) -> String {
        let joined =
            |explodes: bool, separator| parts(value, explodes, encode).join(if explodes { separator } else { "," });
        match self {
            Self::Simple { explodes } => joined(explodes, ","),
            Self::Label { explodes } => format!(".{}", joined(explodes, ".")),
            Self::Matrix { explodes } => {
                let pairs = Self::Form { explodes, separator: "," }.pairs(name, value);
                pairs.iter().flat_map(|(name, value)| [";".into(), encode(name), "=".into(), value.clone()]).collect()
            }
            _ => encode(&exact_json(value)),
        }
    }

    /// For a query or a form. The values are percent-encoded, and the names not yet.
    pub fn pairs(self, name: &str, value: &Value) -> Vec<(String, String)> {
        let pair = |name: &str, value: &Value| (name.to_owned(), encode_component(&as_text(value)));
        match (self, value) {
            (_, Value::Null) => Vec::new(),
            (Self::Json, _) => vec![(name.into(), encode_component(&exact_json(value)))],
            (Self::DeepObject, Value::Object(fields)) => {
                fields.iter().flat_map(|(key, field)| self.pairs(&format!("{name}[{key}]"), field)).collect()
            }
            (Self::DeepObject, Value::Array(items)) if items.is_empty() => vec![(name.into(), String::new())],
            (Self::DeepObject, Value::Array(items)) => {
                items.iter().enumerate().flat_map(|(at, item)| self.pairs(&format!("{name}[{at}]"), item)).collect()
            }
            (Self::Form { explodes: true, .. }, Value::Object(fields)) => {
                fields.iter().flat_map(|(key, field)| Self::Repeated.pairs(key, field)).collect()
            }
            (Self::Form { explodes: true, .. } | Self::Repeated, Value::Array(items)) => {
                items.iter().filter(|item| !item.is_null()).map(|item| pair(name, item)).collect()
            }
            (Self::Form { separator, .. }, _) => {
                vec![(name.into(), parts(value, false, encode_component).join(separator))]
            }
            _ => vec![pair(name, value)],
        }
    }
}

/// A list's items, or an object's fields as `key=value` or as `key` and `value`.
fn parts(value: &Value, explodes: bool, encode: fn(&str) -> String) -> Vec<String> {
    let text = |value: &Value| encode(&as_text(value));
    match value {
        Value::Array(items) => items.iter().filter(|item| !item.is_null()).map(text).collect(),
        Value::Object(fields) => {
            let pairs =
                fields.iter().filter(|(_, field)| !field.is_null()).map(|(key, field)| [encode(key), text(field)]);
            if explodes { pairs.map(|pair| pair.join("=")).collect() } else { pairs.flatten().collect() }
        }
        other => vec![text(other)],
    }
}
