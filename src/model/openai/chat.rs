//! A request to Chat Completions.

use std::borrow::Cow;

use async_trait::async_trait;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{Function, chat_events::Events};
use crate::{
    config::Endpoint,
    model::{
        Api, Chunks, ModelError, Request,
        family::{Echo, Family, Options},
        history::{Exchange, Part},
        http::Service,
    },
    protocol::{Reasoning, Role, as_text, fingerprint},
};

pub struct Chat(Service);

impl Chat {
    pub fn new(endpoint: Endpoint) -> Self {
        Self(Service::at(endpoint, "chat/completions"))
    }
}

#[async_trait]
impl Api for Chat {
    async fn send(&self, request: Request<'_>, family: &Family, options: Options) -> Result<Chunks, ModelError> {
        let mut messages = Vec::new();
        if !request.system.is_empty() {
            messages.push(json!({"role": "system", "content": request.system}));
        }
        request.messages.iter().for_each(|exchange| add_messages(exchange, family, &mut messages));
        let mut more = options.reasoning;
        more.insert(family.limit_field.into(), options.max_tokens.into());
        more.extend(options.cache.key.map(|key| ("prompt_cache_key".into(), key.into())));
        more.extend(options.cache.on_request.then(|| ("cache_control".into(), json!({"type": "ephemeral"}))));
        if let Some(format) = options.output_format {
            let schema = json!({"name": "answer", "schema": format.schema, "strict": format.is_strict});
            more.insert("response_format".into(), json!({"type": "json_schema", "json_schema": schema}));
        }
        let post = self.0.post_with_bearer()?.json(&Body {
            model: &self.0.endpoint.model,
            stream: true,
            stream_options: family.takes_stream_options.then(|| json!({"include_usage": true})),
            temperature: options.temperature,
            more,
            messages,
            tools: request.tools.iter().map(|tool| Tool { r#type: "function", function: Function::of(tool) }).collect(),
        });
        self.0.stream::<Events>(post).await
    }

    async fn missing_setting(&self) -> Option<String> {
        self.0.missing_key()
    }
}

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(flatten)]
    more: Map<String, Value>,
    messages: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
}

#[derive(Serialize)]
struct Tool<'a> {
    r#type: &'static str,
    function: Function<'a>,
}

fn add_messages(exchange: &Exchange, family: &Family, messages: &mut Vec<Value>) {
    let (mut texts, mut calls, mut reasoning) = (Vec::new(), Vec::new(), Vec::new());
    for part in &exchange.parts {
        match part {
            Part::Text(text) => texts.push(text.as_ref()),
            Part::File(_) => return messages.push(message_with_files(exchange)),
            Part::Reasoning(block) => reasoning.push(*block),
            Part::Result { id, text, .. } => {
                messages.push(json!({"role": "tool", "tool_call_id": call_id(id, family), "content": text}));
            }
            Part::Call { id, name, input, extra } => {
                let function = json!({"name": name, "arguments": as_text(input)});
                let mut call = json!({"id": call_id(id, family), "type": "function", "function": function});
                if let Some(extra) = extra {
                    call["extra_content"] = (*extra).clone();
                } else if family.needs_signatures && calls.is_empty() {
                    call["extra_content"] =
                        json!({"google": {"thought_signature": "skip_thought_signature_validator"}});
                }
                calls.push(call);
            }
        }
    }
    if texts.is_empty() && exchange.role == Role::User {
        return;
    }
    let mut message = json!({"role": exchange.role, "content": (!texts.is_empty()).then(|| texts.join("\n\n"))});
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    if exchange.role == Role::Assistant {
        add_reasoning(&reasoning, family.echo, &mut message);
    }
    messages.push(message);
}

/// Only this one has a list as its content, which servers without vision may not take.
fn message_with_files(exchange: &Exchange) -> Value {
    let content = exchange.parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(json!({"type": "text", "text": text})),
        Part::File(file) if file.is_image() => {
            Some(json!({"type": "image_url", "image_url": {"url": file.data_url()}}))
        }
        Part::File(file) => Some(
            json!({"type": "file", "file": {"filename": file.neutral_name() + ".pdf", "file_data": file.data_url()}}),
        ),
        _ => None,
    });
    json!({"role": exchange.role, "content": Value::from_iter(content)})
}

fn add_reasoning(blocks: &[&Reasoning], echo: Echo, message: &mut Value) {
    let details: Vec<_> = blocks.iter().filter_map(|block| detail(block)).collect();
    let text: String = blocks.iter().map(|block| block.text.as_str()).collect();
    match echo {
        _ if !details.is_empty() => message["reasoning_details"] = details.into(),
        Echo::ReasoningContent => message["reasoning_content"] = text.into(),
        Echo::ThinkingPart if !text.is_empty() => {
            let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": text}]});
            let said = message["content"].as_str().map(|text| json!({"type": "text", "text": text}));
            message["content"] = [thinking].into_iter().chain(said).collect();
        }
        Echo::ThinkingPart | Echo::None => {}
    }
}

/// One of OpenRouter's `reasoning_details`, put together again.
fn detail(block: &Reasoning) -> Option<Value> {
    let mut detail = block.extra_content.as_deref()?.as_object()?.clone();
    match detail.get("type")?.as_str()? {
        "reasoning.text" => detail.insert("text".into(), block.text.as_str().into()),
        "reasoning.summary" => detail.insert("summary".into(), block.text.as_str().into()),
        _ => None,
    };
    detail.extend(block.signature.as_deref().map(|signature| ("signature".into(), signature.into())));
    Some(detail.into())
}

fn call_id<'a>(id: &'a str, family: &Family) -> Cow<'a, str> {
    let fits = id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric());
    if family.needs_nine_character_ids && !fits { fingerprint(id, 9).into() } else { id.into() }
}
