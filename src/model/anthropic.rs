//! Anthropic's Messages API.

use std::borrow::Cow;

use async_trait::async_trait;
use reqwest::header::CONTENT_TYPE;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json, value::RawValue};

use super::{
    Api, Chunk, Chunks, Family, ModelError, Options, Request, ToolSpec,
    error::error_text,
    history::{Exchange, Part},
    http::Service,
    sse,
};
use crate::{
    config::Endpoint,
    protocol::{Reasoning, Role, Usage, exact_json},
};

pub struct Anthropic(Service);

impl Anthropic {
    pub fn new(endpoint: Endpoint) -> Self {
        let has_version = endpoint.url.path().trim_end_matches('/').ends_with("/v1");
        Self(Service::at(endpoint, if has_version { "messages" } else { "v1/messages" }))
    }
}

#[async_trait]
impl Api for Anthropic {
    async fn send(&self, request: Request<'_>, _: &Family, options: Options) -> Result<Chunks, ModelError> {
        let mut post = self.0.post()?.header("anthropic-version", "2023-06-01");
        if let Some(key) = &self.0.endpoint.key {
            post = post.header("x-api-key", key);
        }
        let (cache, messages) = (options.cache, request.messages.iter().enumerate());
        let mut more = options.reasoning;
        if let Some(format) = options.output_format {
            more.entry("output_config").or_insert(json!({}))["format"] =
                json!({"type": "json_schema", "schema": format.schema});
        }
        let mut tools: Vec<_> = request.tools.iter().map(|tool| Tool::of(tool)).collect();
        tools.last_mut().into_iter().for_each(|last| last.cache_control = cache.after_tools.then(cache_mark));
        let body = exact_json(&Body {
            model: &self.0.endpoint.model,
            stream: true,
            max_tokens: options.max_tokens,
            temperature: options.temperature,
            more,
            system: (!request.system.is_empty()).then(|| match cache.after_system {
                true => json!([{"type": "text", "text": request.system, "cache_control": cache_mark()}]),
                false => request.system.into(),
            }),
            messages: messages.map(|(at, sent)| message(sent, cache.after_messages.contains(&at))).collect(),
            tools,
        });
        self.0.stream::<Events>(post.header(CONTENT_TYPE, "application/json").body(body)).await
    }

    async fn missing_setting(&self) -> Option<String> {
        self.0.missing_key()
    }
}

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    max_tokens: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(flatten)]
    more: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<Value>,
    messages: Vec<Message>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
}

#[derive(Serialize)]
struct Message {
    role: Role,
    content: Vec<Value>,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a RawValue,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Value>,
}

impl<'a> Tool<'a> {
    fn of(tool: &'a ToolSpec) -> Self {
        Self { name: &tool.name, description: &tool.description, input_schema: &tool.schema, cache_control: None }
    }
}

fn cache_mark() -> Value {
    json!({"type": "ephemeral"})
}

fn block(part: &Part) -> Option<Value> {
    match part {
        Part::Text(text) => Some(json!({"type": "text", "text": text})),
        Part::File(file) => {
            let source = json!({"type": "base64", "media_type": file.media_type(), "data": file.base64()});
            Some(json!({"type": if file.is_image() { "image" } else { "document" }, "source": source}))
        }
        Part::Reasoning(Reasoning { redacted_content: Some(data), .. }) => {
            Some(json!({"type": "redacted_thinking", "data": data}))
        }
        Part::Reasoning(Reasoning { text, signature, .. }) => {
            signature.as_ref().map(|signature| json!({"type": "thinking", "thinking": text, "signature": signature}))
        }
        Part::Call { id, name, input, .. } => Some(json!({"type": "tool_use", "id": id, "name": name, "input": input})),
        Part::Result { id, text, is_error, more } => {
            let blocks = [json!({"type": "text", "text": text})].into_iter().chain(more.iter().filter_map(block));
            let content = if more.is_empty() { json!(text) } else { blocks.collect() };
            Some(json!({"type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error}))
        }
    }
}

fn message(exchange: &Exchange, is_marked: bool) -> Message {
    let mut content: Vec<_> = exchange.up_to_last_output().iter().filter_map(block).collect();
    if let Some(last) = content.last_mut().filter(|_| is_marked) {
        last["cache_control"] = cache_mark();
    }
    Message { role: exchange.role, content }
}

#[derive(Default)]
pub struct Events {
    tokens: Tokens,
    is_closed: bool,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", default, borrow)]
    kind: Cow<'a, str>,
    #[serde(default)]
    index: usize,
    #[serde(alias = "content_block")]
    delta: Option<Content>,
    message: Option<MessageStart>,
    usage: Option<Tokens>,
    error: Option<serde::de::IgnoredAny>,
}

/// The fields of every kind of block and delta.
#[derive(Deserialize)]
struct Content {
    #[serde(rename = "type")]
    kind: Option<String>,
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    data: Option<String>,
    id: Option<String>,
    name: Option<String>,
    input: Option<Map<String, Value>>,
    partial_json: Option<String>,
    stop_reason: Option<String>,
}

#[derive(Deserialize)]
struct MessageStart {
    usage: Option<Tokens>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Tokens {
    input_tokens: Option<u32>,
    cache_creation_input_tokens: Option<u32>,
    cache_read_input_tokens: Option<u32>,
    output_tokens: Option<u32>,
}

impl sse::Dialect for Events {
    fn read(&mut self, data: &[u8], chunks: &mut Vec<Chunk>) -> Result<(), ModelError> {
        let event: Event = sse::parse(data)?;
        if event.error.is_some() {
            return Err(ModelError::in_stream(&error_text(data)));
        }
        self.is_closed = event.kind == "message_stop";
        chunks.extend((event.kind == "content_block_stop").then_some(Chunk::BlockEnd));
        if let Some(tokens) = event.usage.or(event.message.and_then(|start| start.usage)) {
            chunks.push(Chunk::Usage(self.tokens.update(tokens)));
        }
        let (Some(content), slot) = (event.delta, event.index) else { return Ok(()) };
        match content.kind.as_deref() {
            Some("tool_use") => {
                let (id, name) = (content.id.unwrap_or_default(), content.name.unwrap_or_default());
                chunks.push(Chunk::CallStart { slot, id, name });
                // Some servers give the whole input here, with no deltas.
                let input = content.input.filter(|input| !input.is_empty());
                chunks.extend(input.map(|input| Chunk::CallInput { slot, json: Value::from(input).to_string() }));
            }
            Some("redacted_thinking") => chunks.extend(content.data.map(Chunk::RedactedReasoning)),
            _ => {}
        }
        chunks.extend(content.thinking.map(Chunk::Reasoning));
        chunks.extend(content.signature.map(Chunk::Signature));
        chunks.extend(content.text.map(Chunk::Text));
        chunks.extend(content.partial_json.map(|json| Chunk::CallInput { slot, json }));
        if let Some(reason) = content.stop_reason {
            chunks.push(Chunk::Stop(super::stop_reason(&reason)?));
        }
        Ok(())
    }

    fn is_closed(&self) -> bool {
        self.is_closed
    }
}

impl Tokens {
    /// Counts are cumulative: a later one replaces an earlier one.
    fn update(&mut self, later: Self) -> Usage {
        *self = Self {
            input_tokens: later.input_tokens.or(self.input_tokens),
            cache_creation_input_tokens: later.cache_creation_input_tokens.or(self.cache_creation_input_tokens),
            cache_read_input_tokens: later.cache_read_input_tokens.or(self.cache_read_input_tokens),
            output_tokens: later.output_tokens.or(self.output_tokens),
        };
        let count = |tokens: Option<u32>| u64::from(tokens.unwrap_or(0));
        let (read, written) = (count(self.cache_read_input_tokens), count(self.cache_creation_input_tokens));
        Usage::new(count(self.input_tokens) + read + written, count(self.output_tokens)).cached(read, written)
    }
}
