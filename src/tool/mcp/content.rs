//! Turns an MCP result into what a model can read.

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};

use crate::{
    protocol::{as_text, is_blank, parse_exact},
    tool::{Call, Failure, ToolFile},
};

/// Takes a result as the server wrote it, and gives one with either texts and images or structured content.
pub fn simplify(result: Value) -> Value {
    let (content, structured) = (&result["content"], &result["structuredContent"]);
    let parts = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
    let described = parts.iter().map(|part| (describe(part), image(part))).filter(|(text, _)| !is_blank(text));
    let (mut texts, images): (Vec<_>, Vec<_>) = described.unzip();
    let is_error = result["isError"] == true || result["isError"] == "true";
    if texts.is_empty() && !structured.is_null() {
        return json!({"content": [], "structuredContent": structured, "isError": is_error});
    }
    if !is_repeated(structured, content, &texts) {
        texts.push(as_text(structured).into_owned());
    }
    let images = images.into_iter().chain([None]);
    let parts =
        texts.into_iter().zip(images).map(|(text, image)| image.unwrap_or(json!({"type": "text", "text": text})));
    json!({"content": Value::from_iter(parts), "isError": is_error})
}

/// An image part, or a resource that holds an image.
fn image(part: &Value) -> Option<Value> {
    let details = part.get("resource").unwrap_or(part);
    let media_type = details["mimeType"].as_str().filter(|media_type| media_type.starts_with("image/"))?;
    let data = details["data"].as_str().or(details["blob"].as_str())?;
    Some(json!({"type": "image", "mimeType": media_type, "data": data}))
}

pub fn read(result: CallToolResult, call: &Call) -> Result<Value, Failure> {
    let is_error = result.is_error == Some(true);
    let texts = result.content.into_iter().map(|part| match part {
        ContentBlock::Text(part) => part.text,
        ContentBlock::Image(image)
            if !is_error && let Some(number) = call.add_file(ToolFile::Image(image.data.clone())) =>
        {
            format!("[image {number}: {}]", image.mime_type)
        }
        ContentBlock::Image(image) => format!("[image not shown: {}]", image.mime_type),
        _ => String::new(),
    });
    let value = result.structured_content.unwrap_or_else(|| Vec::from_iter(texts).join("\n").into());
    if is_error { Err(Failure::Failed(as_text(&value).into_owned())) } else { Ok(value) }
}

/// Whether structured content adds nothing to the text. Most servers send the same in both.
fn is_repeated(structured: &Value, content: &Value, texts: &[String]) -> bool {
    let says =
        |text: &str, value: &Value| value == text || parse_exact(text.as_bytes()).is_ok_and(|read| read == *value);
    let is_said = |value: &Value| {
        // Python's SDKs send a list as one text for each item.
        let items = value.as_array().filter(|items| items.len() == texts.len());
        value == content
            || texts.iter().any(|text| says(text, value))
            || items.is_some_and(|items| texts.iter().zip(items).all(|(text, item)| says(text, item)))
    };
    let Some(fields) = structured.as_object() else { return structured.is_null() || is_said(structured) };
    // What is not an object comes wrapped, as `{"result": 17.5}`.
    let is_wrapper_of_text = fields.len() == 1 && fields.values().all(is_said);
    let json = as_text(structured);
    fields.is_empty() || is_wrapper_of_text || is_said(structured) || texts.iter().any(|text| text.contains(&*json))
}

/// Binary content is only named.
fn describe(part: &Value) -> String {
    let details = part.get("resource").unwrap_or(part);
    let text = if part.is_object() { &details["text"] } else { part };
    if !text.is_null() {
        return as_text(text).into_owned();
    }
    let facts: Vec<_> =
        ["name", "uri", "mimeType", "description"].iter().filter_map(|key| details[key].as_str()).collect();
    match part["type"].as_str() {
        _ if part.is_null() => String::new(),
        Some("text") => String::new(),
        Some("resource_link") => format!("[link: {}]", facts.join(", ")),
        Some(kind) if !facts.is_empty() || part.get("data").is_some_and(Value::is_string) => {
            format!("[{kind} not shown: {}]", facts.join(", "))
        }
        _ => as_text(part).into_owned(),
    }
}
