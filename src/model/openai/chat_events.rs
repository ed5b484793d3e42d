//! The events of Chat Completions as chunks.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value};

use super::Tokens;
use crate::model::{Chunk, ModelError, error::error_text, sse, stop_reason};

#[derive(Default)]
pub struct Events {
    /// The `index` and id of each call so far. A call's slot is its place here.
    calls: Vec<(Option<u64>, String)>,
    /// The type and `index` of the reasoning detail that may go on.
    detail: Option<[Option<Value>; 2]>,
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
    content: Option<Value>,
    refusal: Option<String>,
    reasoning: Option<String>,
    reasoning_content: Option<String>,
    reasoning_details: Option<Vec<Map<String, Value>>>,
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

impl sse::Dialect for Events {
    fn read(&mut self, data: &[u8], chunks: &mut Vec<Chunk>) -> Result<(), ModelError> {
        if data == b"[DONE]" {
            self.is_closed = true;
            return Ok(());
        }
        let failure = || ModelError::in_stream(&error_text(data));
        // Google wraps its errors in an array.
        let event: Event = if data.starts_with(b"[") { return Err(failure()) } else { sse::parse(data)? };
        chunks.extend(event.usage.or(event.x_groq.and_then(|extra| extra.usage)).map(Tokens::chunk));
        if event.error.is_some() {
            return Err(failure());
        }
        let Some(choice) = event.choices.into_iter().flatten().next() else { return Ok(()) };
        choice.delta.into_iter().for_each(|delta| self.read_delta(delta, chunks));
        if let Some(reason) = choice.finish_reason.filter(|reason| !reason.is_empty()) {
            self.has_finish_reason = true;
            chunks.push(Chunk::Stop(stop_reason(&reason)?));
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

/// Mistral sends a list of parts in place of text, and a list of the same kind for its thinking.
fn read_content(content: Value, to_chunk: fn(String) -> Chunk, chunks: &mut Vec<Chunk>) {
    match content {
        Value::String(text) => chunks.push(to_chunk(text)),
        Value::Array(parts) => parts.into_iter().for_each(|part| read_content(part, to_chunk, chunks)),
        Value::Object(mut part) => {
            read_content(part.remove("thinking").unwrap_or_default(), Chunk::Reasoning, chunks);
            read_content(part.remove("text").unwrap_or_default(), to_chunk, chunks);
        }
        _ => {}
    }
}

impl Events {
    fn read_delta(&mut self, delta: Delta, chunks: &mut Vec<Chunk>) {
        let before = chunks.len();
        delta.reasoning_details.into_iter().flatten().for_each(|piece| self.read_detail(piece, chunks));
        // The plain field repeats the details' text.
        if !chunks[before..].iter().any(|chunk| matches!(chunk, Chunk::Reasoning(_))) {
            let reasoning = delta.reasoning_content.filter(|text| !text.is_empty()).or(delta.reasoning);
            chunks.extend(reasoning.map(Chunk::Reasoning));
        }
        read_content(delta.content.unwrap_or_default(), Chunk::Text, chunks);
        chunks.extend(delta.refusal.map(Chunk::Text));
        delta.tool_calls.into_iter().flatten().for_each(|piece| self.read_call(piece, chunks));
        if chunks[before..].iter().any(|chunk| matches!(chunk, Chunk::Text(text) if !text.is_empty())) {
            self.detail = None;
        }
    }

    /// Each of OpenRouter's `reasoning_details` becomes a block. Its text comes in pieces, and its signature last.
    fn read_detail(&mut self, mut piece: Map<String, Value>, chunks: &mut Vec<Chunk>) {
        let mut take = |field| Some(piece.shift_remove(field)?.as_str().filter(|text| !text.is_empty())?.to_owned());
        let (text, signature) = (take("text").or(take("summary")), take("signature"));
        let (detail, is_whole) = (["type", "index"].map(|field| piece.get(field).cloned()), piece.contains_key("data"));
        if text.is_none() && signature.is_none() && !is_whole {
            return;
        }
        if self.detail.as_ref() != Some(&detail) {
            chunks.push(Chunk::ReasoningStart(Box::new(piece.into())));
        }
        self.detail = Some(detail).filter(|_| signature.is_none() && !is_whole);
        chunks.extend(text.map(Chunk::Reasoning).into_iter().chain(signature.map(Chunk::Signature)));
    }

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
        chunks.extend(arguments.map(|arguments| super::call_input(slot, arguments)));
        chunks.extend(piece.extra_content.map(|extra| Chunk::CallExtra { slot, extra }));
    }
}
