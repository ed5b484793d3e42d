//! The URL that a document itself gives for its operations.

use reqwest::Url;
use serde_json::Value;

use super::document::Document;
use crate::{protocol::as_text, tool::template::Template};

/// The first server of the first of `owners` that has any: an operation, its path, and the document.
pub fn base_url(document: &Document, owners: [&Value; 3]) -> Result<Template, String> {
    let server = owners.into_iter().find_map(|owner| owner["servers"].get(0)).unwrap_or(&Value::Null);
    let mut text = server["url"].as_str().unwrap_or("/").to_owned();
    for (name, variable) in server["variables"].as_object().into_iter().flatten() {
        if let Some(value) = variable.get("default").or(variable["enum"].get(0)) {
            text = text.replace(&format!("{{{name}}}"), &as_text(value));
        }
    }
    // This also keeps a document from asking for the caller's context.
    if text.contains('{') {
        return Err(format!("servers: {text:?} has a variable with no default; set baseUrl"));
    }
    let url = Url::options().base_url(document.url.as_ref()).parse(&text).map_err(|_| match server {
        Value::Null => "it names no servers; set baseUrl".into(),
        _ => format!("servers: {text:?} is not a whole URL; set baseUrl"),
    })?;
    Template::parse_url(url.as_str()).map_err(|error| format!("servers: {text:?}: {error}; set baseUrl"))
}
