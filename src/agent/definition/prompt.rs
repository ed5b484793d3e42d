//! A system prompt, with `{today}` and `{context.…}` filled in for each model call.

use serde_json::json;

use crate::{
    protocol::{Context, Millis, at_path, timestamp},
    tool::template::flat,
};

#[derive(Clone)]
pub struct SystemPrompt {
    text: String,
    has_placeholders: bool,
}

impl SystemPrompt {
    pub fn literal(text: &str) -> Self {
        Self { text: text.into(), has_placeholders: false }
    }

    pub fn with_placeholders(text: &str) -> Self {
        Self { text: text.into(), has_placeholders: true }
    }

    /// A missing value is empty. A value is never searched for placeholders itself.
    pub fn filled(&self, context: &Context, now: Millis) -> String {
        if !self.has_placeholders {
            return self.text.clone();
        }
        let values = json!({"context": context, "today": timestamp(now).split('T').next()});
        let mut pieces = self.text.split('{');
        let start = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(start, |text, piece| match piece.split_once('}').filter(|(path, _)| is_placeholder(path)) {
            Some((path, rest)) => {
                text + &at_path(&values, path).filter(|value| !value.is_null()).map(flat).unwrap_or_default() + rest
            }
            None => text + "{" + piece,
        })
    }
}

fn is_placeholder(path: &str) -> bool {
    let attribute = path.strip_prefix("context.attributes.");
    matches!(path, "today" | "context.user_id" | "context.roles" | "context.attributes")
        || attribute.is_some_and(|name| !name.is_empty() && !name.contains(char::is_whitespace))
}

/// What looks meant as a placeholder, and is not one.
pub fn slips(text: &str) -> impl Iterator<Item = &str> {
    let braced = text.split('{').skip(1).filter_map(|piece| Some(piece.split_once('}')?.0));
    braced.filter(|path| path.trim_start().starts_with("context.") && !is_placeholder(path))
}
