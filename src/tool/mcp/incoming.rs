//! Mends what a server sends before `rmcp` reads it. `rmcp` takes a message whole or not at all, so one bad tool would
//! cost the list, and half an emoji would leave a call waiting for its answer.

use indexmap::IndexMap;
use rmcp::model::ServerJsonRpcMessage;
use serde_json::{Value, json, value::RawValue};

use super::{content, listing};
use crate::protocol::{mend_surrogates, parse_exact, rounded};

pub const MESSAGE_MAX_BYTES: usize = 16 << 20;
/// Begins the error that stands in for an answer. It says nothing of whether the call ran.
pub const UNREADABLE: &str = "its answer cannot be read";

/// Left raw, so that each can fail by itself.
type Fields<'a> = IndexMap<String, &'a RawValue>;

/// One message, as a line of JSON. `None` if it is not JSON-RPC.
pub fn mend(bytes: &[u8]) -> Option<String> {
    let bytes = mend_surrogates(bytes);
    let text = String::from_utf8_lossy(&bytes);
    let fields: Fields = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
    let field = |name: &str| read(fields.get(name)?).ok().filter(|value| !value.is_null());
    if fields.contains_key("method") {
        return Some(Value::from_iter(fields.keys().filter_map(|name| Some((name, field(name)?)))).to_string());
    }
    if !fields.contains_key("jsonrpc") && !fields.contains_key("id") {
        // Some other program's JSON, such as a proxy's error or a line of a log.
        return None;
    }
    let id = field("id");
    let answer = match (field("error"), fields.get("result")) {
        (Some(error), _) => {
            let code = error["code"].as_i64().and_then(|code| i32::try_from(code).ok()).unwrap_or(-32603);
            let message = error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), String::from);
            json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message, "data": error["data"]}})
        }
        (None, Some(result)) => match mend_result(result) {
            Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            Err(error) => unreadable(&json!(id), &error.to_string()),
        },
        (None, None) => return None,
    };
    Some(answer.to_string())
}

pub fn parse(bytes: &[u8]) -> Option<ServerJsonRpcMessage> {
    serde_json::from_str(&mend(bytes)?).ok()
}

pub fn unreadable(id: &Value, why: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32603, "message": format!("{UNREADABLE}: {why}")}})
}

fn read(raw: &RawValue) -> serde_json::Result<Value> {
    parse_exact(raw.get().as_bytes()).map(rounded)
}

fn mend_result(raw: &RawValue) -> serde_json::Result<Value> {
    let mut fields: Fields = serde_json::from_str::<Option<_>>(raw.get())?.unwrap_or_default();
    let is_final = fields.get("resultType").is_none_or(|kind| matches!(kind.get(), r#""complete""# | "null"));
    if is_final && ["content", "structuredContent", "isError"].iter().any(|name| fields.contains_key(*name)) {
        return parse_exact(raw.get().as_bytes()).map(content::simplify);
    }
    let Some(tools) = fields.shift_remove("tools") else {
        return read(raw).map(|result| if result.is_null() { json!({}) } else { result });
    };
    let tools: Option<Vec<&RawValue>> = serde_json::from_str(tools.get())?;
    let mut list = json!({"tools": Value::from_iter(tools.into_iter().flatten().map(listing::mend))});
    if let Some(cursor) = fields.get("nextCursor") {
        list["nextCursor"] = read(cursor)?;
    }
    Ok(list)
}
