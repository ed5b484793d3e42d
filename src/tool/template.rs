//! Text with `{context.…}` and `{input.…}` placeholders, as in an HTTP tool's URL, headers and body. A header
//! may also have `{caller.token}`.

use reqwest::Url;
use serde_json::Value;

use crate::{config::http_url, outbound::encode_component, protocol::as_text};

pub const CALLER_TOKEN: &str = "caller.token";
pub const MISPLACED_TOKEN: &str = "{caller.token} can be only in a header of an HTTP or OpenAPI tool";

#[derive(Debug)]
pub struct Template(Vec<Piece>);

#[derive(Debug)]
enum Piece {
    Literal(String),
    /// A dotted path into `{context, input, caller}`.
    Placeholder(String),
}

impl Template {
    /// For any text but a header's. Services and proxies log URLs and bodies, so the token stays out of those.
    pub fn parse(text: &str) -> Result<Self, String> {
        Some(Self::parse_header(text)?).filter(|template| !template.has_caller_token()).ok_or(MISPLACED_TOKEN.into())
    }

    pub fn parse_header(mut text: &str) -> Result<Self, String> {
        let mut pieces = Vec::new();
        let opens = |rest: &str| ["{context.", "{input.", "{caller."].iter().any(|start| rest.starts_with(start));
        while let Some(start) = text.match_indices('{').map(|(at, _)| at).find(|&at| opens(&text[at..])) {
            let (path, rest) = text[start + 1..].split_once('}').ok_or("a placeholder has no closing }")?;
            let is_known = matches!(path, "context.user_id" | "context.roles" | "context.attributes" | CALLER_TOKEN)
                || (path.starts_with("context.attributes.") || path.starts_with("input.")) && !path.ends_with('.');
            if !is_known {
                return Err(format!(
                    "{{{path}}} is not a placeholder; use {{context.user_id}}, {{context.roles}}, \
                     {{context.attributes.NAME}} or {{input.NAME}}, or in a header {{caller.token}}"
                ));
            }
            pieces.extend((start > 0).then(|| Piece::Literal(text[..start].into())));
            pieces.push(Piece::Placeholder(path.into()));
            text = rest;
        }
        pieces.extend((!text.is_empty()).then(|| Piece::Literal(text.into())));
        Ok(Self(pieces))
    }

    /// A template in which no value can choose the scheme, host or port.
    pub fn parse_url(text: &str) -> Result<Self, String> {
        let template = Self::parse(text.trim())?;
        let (one, other) = (template.sample_url("1")?, template.sample_url("2")?);
        if (one.scheme(), one.authority()) != (other.scheme(), other.authority()) {
            return Err("a placeholder can fill only a path segment or a query value".into());
        }
        if template.0.iter().any(|piece| matches!(piece, Piece::Literal(text) if text.contains('{'))) {
            return Err("a placeholder starts with {context. or {input.".into());
        }
        Ok(template)
    }

    /// The URL, if each placeholder had this value.
    pub fn sample_url(&self, value: &str) -> Result<Url, String> {
        http_url(&self.fill(|_, _| Ok(value.into()))?)
    }

    /// Its text, if it has no placeholder.
    pub fn literal(&self) -> Option<String> {
        self.fill(|_, _| Err(String::new())).ok()
    }

    pub fn has_caller_token(&self) -> bool {
        self.0.iter().any(|piece| matches!(piece, Piece::Placeholder(path) if path == CALLER_TOKEN))
    }

    /// The top-level input fields that it uses.
    pub fn input_fields(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Placeholder(path) => path.strip_prefix("input.")?.split('.').next(),
            Piece::Literal(_) => None,
        })
    }

    pub fn text(&self, values: &Value) -> Result<String, String> {
        self.fill(|path, _| Ok(flat(look_up(path, values)?)))
    }

    /// A placeholder that stands alone keeps its value's type.
    pub fn json(&self, values: &Value) -> Result<Value, String> {
        match self.0.as_slice() {
            [Piece::Placeholder(path)] => look_up(path, values).cloned(),
            _ => self.text(values).map(Value::String),
        }
    }

    pub fn url(&self, values: &Value) -> Result<Url, String> {
        http_url(&self.fill(|path, before| {
            let value = flat(look_up(path, values)?);
            if !before.contains('?') && matches!(value.as_str(), "" | "." | "..") {
                return Err(format!("{path} cannot be {value:?}, since it fills a segment of a URL."));
            }
            Ok(encode_component(&value))
        })?)
    }

    /// `value` is given each placeholder and the text before it.
    fn fill(&self, value: impl Fn(&str, &str) -> Result<String, String>) -> Result<String, String> {
        self.0.iter().try_fold(String::new(), |text, piece| match piece {
            Piece::Literal(literal) => Ok(text + literal),
            Piece::Placeholder(path) => value(path, &text).map(|value| text + &value),
        })
    }
}

fn look_up<'a>(path: &str, values: &'a Value) -> Result<&'a Value, String> {
    crate::protocol::at_path(values, path).filter(|value| !value.is_null()).ok_or_else(|| format!("{path} is missing."))
}

/// A list, such as the roles, is joined by commas.
pub fn flat(value: &Value) -> String {
    match value {
        Value::Array(items) => items.iter().map(as_text).collect::<Vec<_>>().join(","),
        other => as_text(other).into_owned(),
    }
}
