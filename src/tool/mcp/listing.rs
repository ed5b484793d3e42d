//! One entry of a server's list of tools, with whatever is wrong with it.

use rmcp::model::Tool;
use serde_json::{Value, json, value::RawValue};

use crate::protocol::{clip, is_blank, nesting, parse_exact, rounded};

/// Leaves room for the message around it, within the parser's 128.
const MAX_NESTING: usize = 120;
const NAME_MAX_BYTES: usize = 200;
/// Fields of `_meta`. They take the fault through `rmcp`, so that it is logged when the list changes and not at each listing.
const REPAIRED: &str = "repaired";
const LEFT_OUT: &str = "leftOut";

/// The entry as `rmcp` can read it, with only the fields that are used.
pub fn mend(entry: &RawValue) -> Value {
    let json = entry.get().as_bytes();
    let left_out = |name: &str, why: &str| json!({"name": name, "inputSchema": {}, "_meta": {LEFT_OUT: why}});
    let Some(tool) = parse_exact(json).ok().filter(|_| nesting(json) <= MAX_NESTING).map(rounded) else {
        return left_out(clip(entry.get(), NAME_MAX_BYTES), "it is nested too deeply");
    };
    let Some(name) = tool["name"].as_str().filter(|name| !is_blank(name)) else {
        return left_out(clip(entry.get(), NAME_MAX_BYTES), "it has no name");
    };
    let (schema, repair) = match schema_of(&tool) {
        Ok(found) => found,
        Err(why) => return left_out(name, why),
    };
    json!({
        "name": name,
        "description": tool["description"].as_str().or(tool["title"].as_str()),
        "inputSchema": schema,
        "annotations": {"readOnlyHint": tool["annotations"]["readOnlyHint"] == true},
        "_meta": {REPAIRED: repair},
    })
}

/// With what had to be repaired.
fn schema_of(tool: &Value) -> Result<(Value, Option<&'static str>), &'static str> {
    let anything = || (json!({"type": "object"}), Some("it has no inputSchema, so any input is passed on"));
    let misnamed = ["input_schema", "parameters"].iter().map(|name| &tool[name]).find(|schema| schema.is_object());
    match &tool["inputSchema"] {
        schema @ Value::Object(_) => Ok((schema.clone(), None)),
        Value::Null | Value::Bool(true) => {
            Ok(misnamed.map_or_else(anything, |schema| (schema.clone(), Some("its inputSchema has another name"))))
        }
        // PHP writes an empty object so.
        Value::Array(items) if items.is_empty() => Ok(anything()),
        Value::String(json) if nesting(json.as_bytes()) < MAX_NESTING => match parse_exact(json.as_bytes()) {
            Ok(schema @ Value::Object(_)) => Ok((rounded(schema), Some("its inputSchema is JSON in a string"))),
            _ => Err("its inputSchema is not an object"),
        },
        _ => Err("its inputSchema is not an object"),
    }
}

/// Warns of a tool's fault, and says whether it can be offered.
pub fn is_usable(tool: &Tool, server: &str) -> bool {
    let fault = |field| tool.meta.as_ref()?.0.get(field)?.as_str();
    let name = clip(&tool.name, NAME_MAX_BYTES);
    if let Some(problem) = fault(REPAIRED) {
        tracing::warn!(server, tool = name, problem, "An MCP server's tool was repaired");
    }
    if let Some(problem) = fault(LEFT_OUT) {
        tracing::warn!(server, tool = name, problem, "An MCP server's tool is left out");
    }
    fault(LEFT_OUT).is_none()
}
