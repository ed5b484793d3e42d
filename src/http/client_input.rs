//! What a client brings to a turn besides its message: tools of its own, and what the user is looking at.

use serde_json::{Value, json};

use crate::{
    agent::ClientTool,
    model::legal_name,
    protocol::{as_text, clip},
};

pub const PAGE_CONTEXT_MAX_BYTES: usize = 32 << 10;
const MAX_CLIENT_TOOLS: usize = 128;
const CLIENT_TOOLS_MAX_BYTES: usize = 256 << 10;

/// The tools that can be used. Front ends send their whole list with every message, so one that cannot is left out,
/// and does not fail the request. `schema_field` is the protocol's name for a tool's schema.
pub fn client_tools(listed: &Value, schema_field: &str) -> Vec<ClientTool> {
    let (mut tools, mut bytes) = (Vec::<ClientTool>::new(), 0);
    let listed = listed.as_array().map_or(&[][..], Vec::as_slice);
    for entry in listed {
        let Some(tool) = client_tool(entry, schema_field) else { continue };
        let size = entry.to_string().len();
        let fits = tools.len() < MAX_CLIENT_TOOLS && bytes + size <= CLIENT_TOOLS_MAX_BYTES;
        if fits && tools.iter().all(|earlier| earlier.name != tool.name) {
            bytes += size;
            tools.push(tool);
        }
    }
    if tools.len() < listed.len() {
        tracing::warn!(count = listed.len() - tools.len(), "Some of a client's tools cannot be used, and are left out");
    }
    tools
}

fn client_tool(entry: &Value, schema_field: &str) -> Option<ClientTool> {
    // Under another name, the client would not know its own tool.
    let name = entry["name"].as_str().filter(|name| legal_name(name) == *name)?;
    let input_schema = match &entry[schema_field] {
        Value::Null => json!({"type": "object"}),
        schema @ Value::Object(_) => schema.clone(),
        _ => return None,
    };
    Some(ClientTool {
        name: name.into(),
        description: entry["description"].as_str().unwrap_or_default().into(),
        input_schema,
    })
}

pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// For front ends, which send it unasked: what is too long is cut, and what is empty is `None`.
pub fn page_context(value: Value) -> Option<Value> {
    let text = as_text(&value);
    if text.len() > PAGE_CONTEXT_MAX_BYTES {
        return Some(format!("{}\n[The rest was cut.]", clip(&text, PAGE_CONTEXT_MAX_BYTES - 100)).into());
    }
    Some(value).filter(|value| !is_empty(value))
}
