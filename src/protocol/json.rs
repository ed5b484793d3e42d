//! Reading, writing and looking into JSON.

use std::{borrow::Cow, iter::once};

use serde::de::DeserializeOwned;
use serde_json::Value;

pub fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("our types have only string keys")
}

/// Reads JSON whose depth is known to be bounded. What we store wraps outside values of the greatest allowed depth.
pub fn from_stored<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    let mut reader = serde_json::Deserializer::from_slice(json);
    reader.disable_recursion_limit();
    let value = T::deserialize(&mut reader)?;
    reader.end().map(|()| value)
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

/// A string as it is, and any other value as JSON.
pub fn as_text(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::from)
}

/// Follows a dotted path. A name that itself holds dots, as claims named by a URL do, is found too.
pub fn at_path<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    let nested = |(at, _): (usize, &str)| at_path(value.get(&path[..at])?, &path[at + 1..]);
    value.get(path).or_else(|| path.match_indices('.').find_map(nested))
}
