//! Replies in each provider's own bytes.

use aws_smithy_eventstream::frame::{read_message_from, write_message_to};
use aws_smithy_types::event_stream::{Header, HeaderValue, Message};
use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{
    Gate,
    Provider::{self, Anthropic, Bedrock, OpenAi, Responses},
    reply::{Ending, Reply, Step},
};
use crate::support::string;

pub const INPUT_TOKENS: u32 = 11;
pub const OUTPUT_TOKENS: u32 = 3;

pub enum Chunk {
    Bytes(Vec<u8>),
    Wait(Gate),
}

pub fn content_type(provider: Provider) -> &'static str {
    if provider == Bedrock { "application/vnd.amazon.eventstream" } else { "text/event-stream" }
}

pub fn refusal(provider: Provider, status: u16, message: &str) -> Response {
    let (aws, kind) = match status {
        400 => ("ValidationException", "invalid_request_error"),
        401 => ("UnrecognizedClientException", "authentication_error"),
        403 => ("AccessDeniedException", "permission_error"),
        404 => ("ResourceNotFoundException", "not_found_error"),
        429 => ("ThrottlingException", "rate_limit_error"),
        503 | 529 => ("ServiceUnavailableException", "overloaded_error"),
        _ => ("InternalServerException", "api_error"),
    };
    let status = StatusCode::from_u16(status).unwrap();
    let error = json!({"type": kind, "message": message});
    match provider {
        Bedrock => (status, [("x-amzn-errortype", aws)], Json(json!({"message": message}))).into_response(),
        Anthropic => (status, Json(json!({"type": "error", "error": error}))).into_response(),
        OpenAi | Responses => (status, Json(json!({"error": error}))).into_response(),
    }
}

/// One message of Bedrock's binary event stream.
pub fn frame(name: &str, mut payload: Value) -> Vec<u8> {
    let kind = if name.ends_with("Exception") { "exception" } else { "event" };
    let header = |name: &str, value: &str| Header::new(name.to_owned(), HeaderValue::String(value.to_owned().into()));
    // Bedrock pads every payload.
    payload["p"] = json!("abcdefgh");
    let message = Message::new(payload.to_string())
        .add_header(header(":message-type", kind))
        .add_header(header(&format!(":{kind}-type"), name))
        .add_header(header(":content-type", "application/json"));
    let mut bytes = Vec::new();
    write_message_to(&message, &mut bytes).unwrap();
    bytes
}

pub fn with_payloads(mut frames: &[u8], change: impl Fn(&[u8]) -> String) -> Vec<u8> {
    let mut changed = Vec::new();
    while !frames.is_empty() {
        let message = read_message_from(&mut frames).unwrap();
        write_message_to(&Message::new_from_parts(message.headers().into(), change(message.payload())), &mut changed)
            .unwrap();
    }
    changed
}

/// `serial` keeps the ids of one reply's calls apart from another's.
pub fn encode(provider: Provider, reply: &Reply, serial: usize) -> Vec<Chunk> {
    if let Some(raw) = &reply.raw {
        return raw.iter().cloned().map(Chunk::Bytes).collect();
    }
    if provider == Responses {
        return super::responses::encode(reply, serial);
    }
    let mut out = Encoder { provider, chunks: Vec::new(), open: None, index: 0, calls: 0 };
    out.start();
    for step in &reply.steps {
        match step {
            Step::Text(text) => out.text(text),
            Step::Reasoning(text) => out.reasoning(text),
            Step::Signature(signature) => out.signature(signature),
            Step::Call { id, name, input } => {
                out.call(&id.clone().unwrap_or_else(|| format!("call_{serial}_{}", out.calls)), name, input);
            }
            Step::Wait(gate) => out.chunks.push(Chunk::Wait(gate.clone())),
        }
    }
    match reply.ending {
        Ending::Natural => out.finish(if out.calls > 0 { "tool_use" } else { "end_turn" }),
        Ending::Stop(reason) => out.finish(reason),
        Ending::Error => out.fail(),
        Ending::Cut => {}
    }
    out.chunks
}

struct Encoder {
    provider: Provider,
    chunks: Vec<Chunk>,
    /// The type of the block that is open, as Anthropic names it.
    open: Option<String>,
    index: usize,
    calls: usize,
}

impl Encoder {
    fn start(&mut self) {
        match self.provider {
            Bedrock => self.frame("messageStart", json!({"role": "assistant"})),
            Anthropic => self.typed(json!({"type": "message_start", "message": {
                "id": "msg_1", "type": "message", "role": "assistant", "model": "fake", "content": [],
                "stop_reason": null, "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 1},
            }})),
            OpenAi | Responses => self.delta(json!({"role": "assistant", "content": ""})),
        }
    }

    fn text(&mut self, text: &str) {
        self.enter(json!({"type": "text", "text": ""}));
        self.delta(match self.provider {
            Bedrock => json!({"text": text}),
            Anthropic => json!({"type": "text_delta", "text": text}),
            OpenAi | Responses => json!({"content": text}),
        });
    }

    fn reasoning(&mut self, text: &str) {
        self.enter(json!({"type": "thinking", "thinking": "", "signature": ""}));
        self.delta(match self.provider {
            Bedrock => json!({"reasoningContent": {"text": text}}),
            Anthropic => json!({"type": "thinking_delta", "thinking": text}),
            OpenAi | Responses => json!({"reasoning": text}),
        });
    }

    fn signature(&mut self, signature: &str) {
        self.enter(json!({"type": "thinking", "thinking": "", "signature": ""}));
        match self.provider {
            Bedrock => self.delta(json!({"reasoningContent": {"signature": signature}})),
            Anthropic => self.delta(json!({"type": "signature_delta", "signature": signature})),
            OpenAi | Responses => {}
        }
        self.leave();
    }

    fn call(&mut self, id: &str, name: &str, input: &str) {
        let (index, chars) = (self.calls, input.chars().collect::<Vec<_>>());
        self.enter(json!({"type": "tool_use", "id": id, "name": name, "input": {}}));
        match self.provider {
            Bedrock => self.frame(
                "contentBlockStart",
                json!({"contentBlockIndex": self.index, "start": {"toolUse": {"toolUseId": id, "name": name}}}),
            ),
            Anthropic => self.delta(json!({"type": "input_json_delta", "partial_json": ""})),
            OpenAi | Responses => self.delta(json!({"tool_calls": [
                {"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": ""}},
            ]})),
        }
        // Seven characters a delta, as in the recorded turn.
        for piece in chars.chunks(7).map(String::from_iter) {
            self.delta(match self.provider {
                Bedrock => json!({"toolUse": {"input": piece}}),
                Anthropic => json!({"type": "input_json_delta", "partial_json": piece}),
                OpenAi | Responses => json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}),
            });
        }
        self.leave();
        self.calls += 1;
    }

    fn finish(&mut self, reason: &str) {
        self.leave();
        let total = INPUT_TOKENS + OUTPUT_TOKENS;
        match self.provider {
            Bedrock => {
                self.frame("messageStop", json!({"stopReason": reason}));
                let usage = json!({"inputTokens": INPUT_TOKENS, "outputTokens": OUTPUT_TOKENS, "totalTokens": total});
                self.frame("metadata", json!({"usage": usage, "metrics": {"latencyMs": 1}}));
            }
            Anthropic => {
                let usage = json!({"output_tokens": OUTPUT_TOKENS});
                self.typed(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}));
                self.typed(json!({"type": "message_stop"}));
            }
            OpenAi | Responses => {
                let reason = match reason {
                    "end_turn" => "stop",
                    "tool_use" => "tool_calls",
                    "max_tokens" => "length",
                    other => other,
                };
                self.data(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}));
                let usage =
                    json!({"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": total});
                self.data(json!({"choices": [], "usage": usage}));
                self.data("[DONE]");
            }
        }
    }

    fn fail(&mut self) {
        match self.provider {
            Bedrock => self.frame("serviceUnavailableException", json!({"message": "Overloaded"})),
            Anthropic => {
                self.typed(json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}))
            }
            OpenAi | Responses => self.data(json!({"error": {"type": "server_error", "message": "Overloaded"}})),
        }
    }

    /// Opens this block, unless one of its type is open.
    fn enter(&mut self, block: Value) {
        if self.open.as_deref() != Some(string(&block["type"])) {
            self.leave();
            self.open = Some(string(&block["type"]).into());
            if self.provider == Anthropic {
                self.typed(json!({"type": "content_block_start", "index": self.index, "content_block": block}));
                self.typed(json!({"type": "ping"}));
            }
        }
    }

    fn leave(&mut self) {
        if self.open.take().is_some() {
            match self.provider {
                Bedrock => self.frame("contentBlockStop", json!({"contentBlockIndex": self.index})),
                Anthropic => self.typed(json!({"type": "content_block_stop", "index": self.index})),
                OpenAi | Responses => {}
            }
            self.index += 1;
        }
    }

    fn delta(&mut self, delta: Value) {
        match self.provider {
            Bedrock => self.frame("contentBlockDelta", json!({"contentBlockIndex": self.index, "delta": delta})),
            Anthropic => self.typed(json!({"type": "content_block_delta", "index": self.index, "delta": delta})),
            OpenAi | Responses => self.data(json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]})),
        }
    }

    fn frame(&mut self, name: &str, payload: Value) {
        self.chunks.push(Chunk::Bytes(frame(name, payload)));
    }

    fn typed(&mut self, data: Value) {
        self.chunks.push(Chunk::Bytes(format!("event: {}\ndata: {data}   \n\n", string(&data["type"])).into()));
    }

    fn data(&mut self, data: impl std::fmt::Display) {
        self.chunks.push(Chunk::Bytes(format!("data: {data}\n\n").into()));
    }
}
