//! The Responses API's events as chunks.

use std::borrow::Cow;

use serde::{Deserialize, de::IgnoredAny};

use super::Tokens;
use crate::{
    model::{Chunk, ModelError, error::error_text, sse},
    protocol::StopReason,
};

#[derive(Default)]
pub struct Events {
    calls: Vec<Call>,
    /// Since the last item ended. Some servers give an item only whole.
    has_text: bool,
    has_reasoning: bool,
    is_closed: bool,
}

/// Its slot is its place in the list.
struct Call {
    output_index: Option<u64>,
    item_id: Option<String>,
    call_id: String,
    has_input: bool,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", default, borrow)]
    kind: Cow<'a, str>,
    output_index: Option<u64>,
    item_id: Option<Cow<'a, str>>,
    delta: Option<serde_json::Value>,
    item: Option<Item>,
    response: Option<Response>,
    error: Option<IgnoredAny>,
}

/// The fields of every kind of item that is read.
#[derive(Deserialize)]
struct Item {
    #[serde(rename = "type", default)]
    kind: String,
    id: Option<String>,
    call_id: Option<String>,
    name: Option<String>,
    arguments: Option<serde_json::Value>,
    encrypted_content: Option<String>,
    phase: Option<String>,
    content: Option<Vec<Content>>,
    summary: Option<Vec<Content>>,
}

#[derive(Deserialize)]
struct Content {
    #[serde(alias = "refusal")]
    text: Option<String>,
}

#[derive(Deserialize)]
struct Response {
    usage: Option<Tokens>,
    incomplete_details: Option<Incomplete>,
}

#[derive(Deserialize)]
struct Incomplete {
    reason: Option<String>,
}

impl sse::Dialect for Events {
    fn read(&mut self, data: &[u8], chunks: &mut Vec<Chunk>) -> Result<(), ModelError> {
        if data == b"[DONE]" {
            return Ok(());
        }
        let event: Event = sse::parse(data)?;
        let delta = event.delta.as_ref().and_then(|delta| delta.as_str()).unwrap_or_default().to_owned();
        chunks.extend(event.response.as_ref().and_then(|response| response.usage).map(Tokens::chunk));
        match event.kind.as_ref() {
            kind if matches!(kind, "error" | "response.failed") || event.error.is_some() => {
                return Err(ModelError::in_stream(&error_text(data)));
            }
            "response.output_text.delta" | "response.refusal.delta" => {
                self.has_text = true;
                chunks.push(Chunk::Text(delta));
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                self.has_reasoning = true;
                chunks.push(Chunk::Reasoning(delta));
            }
            "response.reasoning_summary_part.added" if self.has_reasoning => {
                chunks.push(Chunk::Reasoning("\n\n".into()))
            }
            "response.function_call_arguments.delta" => self.read_input(&event, delta, chunks),
            "response.output_item.added" => {
                let call = event.item.filter(|item| item.kind == "function_call");
                call.inspect(|call| self.start_call(call, event.output_index, chunks));
            }
            "response.output_item.done" => {
                event.item.into_iter().for_each(|item| self.end_item(item, event.output_index, chunks));
            }
            "response.completed" | "response.incomplete" => {
                self.is_closed = true;
                chunks.push(Chunk::Stop(stop_reason(event)));
            }
            _ => {}
        }
        Ok(())
    }

    fn is_closed(&self) -> bool {
        self.is_closed
    }
}

impl Events {
    fn start_call(&mut self, item: &Item, output_index: Option<u64>, chunks: &mut Vec<Chunk>) {
        let (id, name) = (item.call_id.clone().unwrap_or_default(), item.name.clone().unwrap_or_default());
        chunks.push(Chunk::CallStart { slot: self.calls.len(), id: id.clone(), name });
        self.calls.push(Call { output_index, item_id: item.id.clone(), call_id: id, has_input: false });
    }

    /// Servers leave out the item's index or its id: go by whichever is there.
    fn read_input(&mut self, event: &Event, json: String, chunks: &mut Vec<Chunk>) {
        let by_index =
            self.calls.iter().rposition(|call| call.output_index.is_some() && call.output_index == event.output_index);
        let by_id = || self.calls.iter().rposition(|call| call.item_id.as_deref() == event.item_id.as_deref());
        if let Some(slot) = by_index.or_else(by_id).or(self.calls.len().checked_sub(1)) {
            self.calls[slot].has_input |= !json.is_empty();
            chunks.push(Chunk::CallInput { slot, json });
        }
    }

    fn end_item(&mut self, item: Item, output_index: Option<u64>, chunks: &mut Vec<Chunk>) {
        let texts = |parts: Option<Vec<Content>>| parts.into_iter().flatten().filter_map(|part| part.text);
        match item.kind.as_str() {
            "function_call" => self.end_call(item, output_index, chunks),
            "message" => {
                if !std::mem::take(&mut self.has_text) {
                    chunks.extend(texts(item.content).map(Chunk::Text));
                }
                chunks.extend(item.phase.map(Chunk::Phase));
            }
            "reasoning" => {
                if !std::mem::take(&mut self.has_reasoning) {
                    chunks.push(Chunk::Reasoning(
                        Vec::from_iter(texts(item.summary).chain(texts(item.content))).join("\n\n"),
                    ));
                }
                chunks.extend(item.encrypted_content.map(Chunk::Signature));
                chunks.push(Chunk::BlockEnd);
            }
            _ => {}
        }
    }

    fn end_call(&mut self, item: Item, output_index: Option<u64>, chunks: &mut Vec<Chunk>) {
        let is_it = |call: &Call| match output_index {
            Some(_) => call.output_index == output_index,
            None => item.call_id.as_ref().is_none_or(|id| *id == call.call_id),
        };
        let slot = self.calls.iter().rposition(is_it).unwrap_or_else(|| {
            self.start_call(&item, output_index, chunks);
            self.calls.len() - 1
        });
        if !self.calls[slot].has_input {
            chunks.extend(item.arguments.map(|arguments| super::call_input(slot, arguments)));
        }
    }
}

fn stop_reason(event: Event) -> StopReason {
    match event.response.and_then(|response| response.incomplete_details?.reason).as_deref() {
        Some("content_filter") => StopReason::ContentFiltered,
        None if event.kind == "response.completed" => StopReason::EndTurn,
        _ => StopReason::MaxTokens,
    }
}
