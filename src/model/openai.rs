//! OpenAI's chat completions, and the many servers that speak something like them.

use std::borrow::Cow;

use async_trait::async_trait;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

use super::{
    Chunk, Chunks, Identity, Model, ModelError, Request,
    error::error_text,
    history::{Exchange, Part},
    http::Service,
    sse,
    thinking::Tags,
};
use crate::{
    config::{Endpoint, ModelSettings},
    protocol::{Role, Usage, fingerprint},
};

pub struct OpenAi {
    service: Service,
    identity: Identity,
    quirks: Quirks,
}

/// What one vendor demands and another refuses.
struct Quirks {
    /// OpenAI's reasoning models refuse `max_tokens`; Ollama ignores the newer name.
    max_completion_tokens: bool,
    /// DeepSeek refuses a tool step without its reasoning; Groq refuses one with it.
    echoes_reasoning: bool,
    /// Gemini refuses a call without a thought signature, but takes a placeholder.
    needs_signatures: bool,
    /// Mistral takes only call ids of nine letters and digits.
    nine_character_ids: bool,
}

impl OpenAi {
    pub fn new(endpoint: Endpoint, settings: &ModelSettings) -> Self {
        let is_groq = endpoint.prefix == "GROQ";
        let host = endpoint.url.host_str().unwrap_or_default();
        let is = |vendor: &str| host.contains(vendor) || endpoint.model.to_lowercase().contains(vendor);
        let quirks = Quirks {
            max_completion_tokens: match &settings.openai_max_tokens_field {
                Some(field) => field == "max_completion_tokens",
                None => host == "api.openai.com" || host.ends_with(".openai.azure.com"),
            },
            echoes_reasoning: (is("deepseek") || is("kimi")) && !is_groq && !is("groq"),
            needs_signatures: is("gemini"),
            nine_character_ids: is("stral"),
        };
        let provider = if is_groq { "groq" } else { "openai" };
        Self {
            identity: Identity { provider, model: endpoint.model.clone(), thinking_tags: Tags::AtStart },
            quirks,
            service: Service::at(endpoint, "chat/completions"),
        }
    }

    fn add_messages(&self, exchange: &Exchange, messages: &mut Vec<Value>) {
        let (mut texts, mut calls, mut reasoning) = (Vec::new(), Vec::new(), String::new());
        for part in &exchange.parts {
            match part {
                Part::Text(text) => texts.push(text.as_ref()),
                Part::Reasoning(block) => reasoning += &block.text,
                Part::Result { id, text, .. } => {
                    messages.push(json!({"role": "tool", "tool_call_id": self.call_id(id), "content": text}));
                }
                Part::Call { id, name, input, extra } => {
                    let function = json!({"name": name, "arguments": input.to_string()});
                    let mut call = json!({"id": self.call_id(id), "type": "function", "function": function});
                    if let Some(extra) = extra {
                        call["extra_content"] = (*extra).clone();
                    } else if self.quirks.needs_signatures && calls.is_empty() {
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
            if self.quirks.echoes_reasoning {
                message["reasoning_content"] = reasoning.into();
            }
        }
        messages.push(message);
    }

    fn call_id<'a>(&self, id: &'a str) -> Cow<'a, str> {
        let fits = id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric());
        if self.quirks.nine_character_ids && !fits { fingerprint(id, 9).into() } else { id.into() }
    }
}

#[async_trait]
impl Model for OpenAi {
    async fn stream(&self, request: Request<'_>) -> Result<Chunks, ModelError> {
        let mut post = self.service.post()?;
        if let Some(key) = &self.service.endpoint.key {
            post = post.bearer_auth(key);
        }
        let mut messages = Vec::new();
        if !request.system.is_empty() {
            messages.push(json!({"role": "system", "content": request.system}));
        }
        request.messages.iter().for_each(|exchange| self.add_messages(exchange, &mut messages));
        let tools = request.tools.iter().map(|tool| Tool {
            r#type: "function",
            function: Function { name: &tool.name, description: &tool.description, parameters: &tool.schema },
        });
        let post = post.json(&Body {
            model: &self.service.endpoint.model,
            stream: true,
            stream_options: json!({"include_usage": true}),
            limit: match self.quirks.max_completion_tokens {
                true => Limit::MaxCompletionTokens(request.max_tokens),
                false => Limit::MaxTokens(request.max_tokens),
            },
            temperature: request.temperature,
            messages,
            tools: tools.collect(),
        });
        self.service.stream::<Events>(post).await
    }

    async fn missing_setting(&self) -> Option<String> {
        self.service.missing_key()
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }
}

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    stream_options: Value,
    #[serde(flatten)]
    limit: Limit,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    messages: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Limit {
    MaxTokens(i32),
    MaxCompletionTokens(i32),
}

#[derive(Serialize)]
struct Tool<'a> {
    r#type: &'static str,
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a RawValue,
}

#[derive(Default)]
pub struct Events {
    /// The `index` and id of each call so far. A call's slot is its place here.
    calls: Vec<(Option<u64>, String)>,
    has_finish_reason: bool,
    is_closed: bool,
}

/// Servers put `null` in nearly every place.
#[derive(Deserialize)]
struct Event {
    choices: Option<Vec<Choice>>,
    usage: Option<Tokens>,
    x_groq: Option<GroqExtra>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Delta {
    content: Option<String>,
    refusal: Option<String>,
    reasoning: Option<String>,
    reasoning_content: Option<String>,
    tool_calls: Option<Vec<CallPiece>>,
}

#[derive(Deserialize)]
struct CallPiece {
    index: Option<u64>,
    id: Option<String>,
    function: Option<FunctionPiece>,
    extra_content: Option<Box<Value>>,
}

#[derive(Default, Deserialize)]
struct FunctionPiece {
    name: Option<String>,
    arguments: Option<Value>,
}

#[derive(Deserialize)]
struct GroqExtra {
    usage: Option<Tokens>,
}

#[derive(Deserialize)]
struct Tokens {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
}

impl sse::Dialect for Events {
    fn read(&mut self, data: &[u8], chunks: &mut Vec<Chunk>) -> Result<(), ModelError> {
        if data == b"[DONE]" {
            self.is_closed = true;
            return Ok(());
        }
        let failure = || ModelError::in_stream(&error_text(data));
        // Google wraps its errors in an array.
        let event: Event = if data.starts_with(b"[") { return Err(failure()) } else { sse::parse(data)? };
        if event.error.is_some() {
            return Err(failure());
        }
        if let Some(choice) = event.choices.into_iter().flatten().next() {
            if let Some(delta) = choice.delta {
                let reasoning = delta.reasoning_content.filter(|text| !text.is_empty()).or(delta.reasoning);
                chunks.extend(reasoning.map(Chunk::Reasoning));
                chunks.extend(delta.content.into_iter().chain(delta.refusal).map(Chunk::Text));
                delta.tool_calls.into_iter().flatten().for_each(|piece| self.read_call(piece, chunks));
            }
            if let Some(reason) = choice.finish_reason.filter(|reason| !reason.is_empty()) {
                self.has_finish_reason = true;
                chunks.push(Chunk::Stop(super::stop_reason(&reason)?));
            }
        }
        if let Some(tokens) = event.usage.or(event.x_groq.and_then(|extra| extra.usage)) {
            chunks.push(Chunk::Usage(Usage::new(
                tokens.prompt_tokens.unwrap_or(0),
                tokens.completion_tokens.unwrap_or(0),
            )));
        }
        Ok(())
    }

    fn is_closed(&self) -> bool {
        self.is_closed
    }

    fn is_whole(&self) -> bool {
        self.is_closed || self.has_finish_reason
    }
}

impl Events {
    fn read_call(&mut self, piece: CallPiece, chunks: &mut Vec<Chunk>) {
        let FunctionPiece { name, arguments } = piece.function.unwrap_or_default();
        let (id, name) = (piece.id.unwrap_or_default(), name.unwrap_or_default());
        // Servers leave out indexes, give every call index 0, or leave out ids: go by whatever is there.
        let known = self.calls.iter().rposition(|(known_index, known_id)| match piece.index {
            Some(_) => *known_index == piece.index && (id.is_empty() || name.is_empty() || *known_id == id),
            None if id.is_empty() => name.is_empty(),
            None => *known_id == id,
        });
        let slot = known.unwrap_or_else(|| {
            let slot = self.calls.len();
            self.calls.push((piece.index, id.clone()));
            chunks.push(Chunk::CallStart { slot, id, name });
            slot
        });
        chunks.extend(arguments.map(|arguments| match arguments {
            Value::String(json) => Chunk::CallInput { slot, json },
            object => Chunk::CallInput { slot, json: object.to_string() },
        }));
        chunks.extend(piece.extra_content.map(|extra| Chunk::CallExtra { slot, extra }));
    }
}
