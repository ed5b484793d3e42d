//! A request to the Responses API. Nothing is stored there: reasoning comes back encrypted, and is sent again.

use async_trait::async_trait;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{Function, responses_events::Events};
use crate::{
    config::Endpoint,
    model::{
        Api, Chunks, ModelError, Request,
        family::{Control, Family, Options},
        history::{Exchange, Part},
        http::Service,
    },
    protocol::{Reasoning, Role, as_text},
};

/// The API refuses a lower limit.
const MIN_OUTPUT_TOKENS: i32 = 16;

pub struct Responses(Service);

impl Responses {
    pub fn new(endpoint: Endpoint) -> Self {
        Self(Service::at(endpoint, "responses"))
    }
}

#[async_trait]
impl Api for Responses {
    async fn send(&self, request: Request<'_>, family: &Family, options: Options) -> Result<Chunks, ModelError> {
        let mut more = options.reasoning;
        if family.summarises_reasoning && options.reasons {
            more.entry("reasoning").or_insert(json!({}))["summary"] = "auto".into();
        }
        if family.reasoning != Control::None {
            more.insert("include".into(), json!(["reasoning.encrypted_content"]));
        }
        more.extend(options.cache.key.map(|key| ("prompt_cache_key".into(), key.into())));
        if let Some(format) = options.output_format {
            let format =
                json!({"type": "json_schema", "name": "answer", "schema": format.schema, "strict": format.is_strict});
            more.insert("text".into(), json!({"format": format}));
        }
        let tools = request.tools.iter();
        let post = self.0.post_with_bearer()?.json(&Body {
            model: &self.0.endpoint.model,
            stream: true,
            store: false,
            max_output_tokens: options.max_tokens.map(|tokens| tokens.max(MIN_OUTPUT_TOKENS)),
            temperature: options.temperature,
            more,
            instructions: request.system,
            input: request.messages.iter().flat_map(items).collect(),
            tools: tools.map(|tool| Tool { r#type: "function", function: Function::of(tool), strict: false }).collect(),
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
    store: bool,
    max_output_tokens: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(flatten)]
    more: Map<String, Value>,
    #[serde(skip_serializing_if = "str::is_empty")]
    instructions: &'a str,
    input: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
}

#[derive(Serialize)]
struct Tool<'a> {
    r#type: &'static str,
    #[serde(flatten)]
    function: Function<'a>,
    /// Left out, it may mean strict, which most schemas are not.
    strict: bool,
}

fn items(exchange: &Exchange) -> Vec<Value> {
    let mut items: Vec<Value> = Vec::new();
    for part in exchange.up_to_last_output() {
        match part {
            Part::Text(_) | Part::File(_) => {
                let content = content(part, exchange.role);
                match items.last_mut().and_then(|last| last.get_mut("content")?.as_array_mut()) {
                    Some(earlier) => earlier.push(content),
                    None => items.push(message(exchange, content)),
                }
            }
            Part::Reasoning(Reasoning { text, signature: Some(encrypted), .. }) => {
                let summary = Vec::from_iter((!text.is_empty()).then(|| json!({"type": "summary_text", "text": text})));
                items.push(json!({"type": "reasoning", "summary": summary, "encrypted_content": encrypted}));
            }
            Part::Reasoning(_) => {}
            Part::Call { id, name, input, .. } => {
                items.push(json!({"type": "function_call", "call_id": id, "name": name, "arguments": as_text(input)}));
            }
            Part::Result { id, text, more, .. } => {
                let more = more.iter().map(|part| content(part, Role::User));
                let output = match more.len() {
                    0 => json!(text),
                    _ => [json!({"type": "input_text", "text": text})].into_iter().chain(more).collect(),
                };
                items.push(json!({"type": "function_call_output", "call_id": id, "output": output}));
            }
        }
    }
    items
}

fn content(part: &Part, role: Role) -> Value {
    match part {
        Part::Text(text) => {
            json!({"type": if role == Role::User { "input_text" } else { "output_text" }, "text": text})
        }
        Part::File(file) if file.is_image() => {
            json!({"type": "input_image", "image_url": file.data_url(), "detail": "auto"})
        }
        Part::File(file) => {
            json!({"type": "input_file", "filename": file.neutral_name() + ".pdf", "file_data": file.data_url()})
        }
        _ => Value::Null,
    }
}

fn message(exchange: &Exchange, content: Value) -> Value {
    let mut message = json!({"type": "message", "role": exchange.role, "content": [content]});
    if let Some(phase) = exchange.phase {
        message["phase"] = phase.into();
    }
    message
}
