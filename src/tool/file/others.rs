//! The fields of an object that are not in a fixed shape. Whatever is never read is reported.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::syntax::{is_comment, stem};
use crate::protocol::{at_path, suggestion};

#[derive(Default, Deserialize)]
#[serde(from = "Map<String, Value>")]
pub struct Others {
    fields: Map<String, Value>,
    read: HashSet<String>,
}

impl From<Map<String, Value>> for Others {
    fn from(fields: Map<String, Value>) -> Self {
        Self { fields, read: HashSet::new() }
    }
}

impl Others {
    /// Follows a dotted path. A field's own name may hold dots too, as in VS Code's settings.
    fn find(&self, path: &str) -> Option<(&String, &Value)> {
        self.fields.iter().find_map(|(name, field)| match path.strip_prefix(name.as_str())? {
            "" => Some((name, field)),
            rest => Some((name, at_path(field, rest.strip_prefix('.')?)?)),
        })
    }

    pub fn peek(&self, path: &str) -> &Value {
        self.find(path).map_or(&Value::Null, |(_, value)| value)
    }

    pub fn read(&mut self, path: &str) -> Option<Value> {
        let (name, value) = self.find(path).map(|(name, value)| (name.clone(), value.clone()))?;
        self.read.insert(name);
        Some(value).filter(|value| !value.is_null())
    }

    /// Reads the fields that `is_wanted` picks, among those that have not been read.
    pub fn read_all(&mut self, is_wanted: impl Fn(&str, &Value) -> bool) -> Vec<(String, Value)> {
        let wanted = self.unread().filter(|(name, value)| is_wanted(name, value));
        let wanted: Vec<_> = wanted.map(|(name, value)| (name.clone(), value.clone())).collect();
        self.read.extend(wanted.iter().map(|(name, _)| name.clone()));
        wanted
    }

    pub fn unread(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.fields.iter().filter(|(name, _)| !self.read.contains(*name))
    }

    /// Other programs' fields are ignored with a warning. A slip in one of `ours` could open a tool to everyone.
    pub fn pass_over(&self, place: &str, ours: &[&str]) -> Result<(), String> {
        for (name, value) in self.unread() {
            if let Some(meant) = ours.iter().find(|ours| stem(ours) == stem(name)) {
                return Err(format!("{place}{name}: unknown field; write {meant:?}"));
            }
            if !is_comment(name, value) {
                let advice = suggestion(name, ours.iter().copied());
                tracing::warn!("The tools file's field {:?} is ignored{advice}", format!("{place}{name}"));
            }
        }
        Ok(())
    }
}
