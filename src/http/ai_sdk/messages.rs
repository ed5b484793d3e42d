//! Chunks as `UIMessage`s, put together as the client does it. History is drawn from the same chunks as a live answer.

use serde_json::{Value, json};

use super::Chunks;
use crate::{
    http::files::FileUrls,
    protocol::{AgentEvent, Block, Event, Message},
    store::Key,
};

#[derive(Default)]
struct Messages {
    all: Vec<Value>,
    /// The index of the answer that the chunks are for.
    current: usize,
}

pub fn draw(session: Key, events: Vec<Event>, urls: &FileUrls) -> Vec<Value> {
    let (mut translator, mut messages) = (Chunks::new(session, 0, None), Messages::default());
    for event in events {
        match &event {
            Event::Agent(AgentEvent::MessageAdded { message }) if message.is_prompt() => {
                messages.add_prompt(message, urls)
            }
            Event::Session(start) if start.continues.is_some() => messages.forget_error(),
            _ => {}
        }
        let mut chunks = Vec::new();
        translator.push(event, &mut chunks);
        chunks.into_iter().for_each(|chunk| messages.apply(chunk));
    }
    // Such an answer is still to come, or is on another branch.
    messages.all.retain(|message| message["parts"] != json!([]) || message.get("metadata").is_some());
    messages.all
}

impl Messages {
    /// A turn's answer has already been started, and goes after it.
    fn add_prompt(&mut self, message: &Message, urls: &FileUrls) {
        let parts = message.content.iter().filter_map(|block| match block {
            Block::Text(text) => Some(json!({"type": "text", "text": text})),
            Block::File(file) => {
                Some(json!({"type": "file", "mediaType": file.media_type, "filename": file.name, "url": urls(file)}))
            }
            _ => None,
        });
        let parts = Value::from_iter(parts);
        self.all.insert(self.current, json!({"id": message.id_for_clients(), "role": "user", "parts": parts}));
        self.current += 1;
    }

    fn forget_error(&mut self) {
        let failed = self.all.iter_mut().rev().take_while(|message| message["role"] != "user");
        for metadata in failed.filter_map(|message| message.get_mut("metadata")?.as_object_mut()) {
            metadata.shift_remove("error");
        }
    }

    fn apply(&mut self, mut chunk: Value) {
        let kind = chunk["type"].as_str().unwrap_or_default().to_owned();
        if kind == "start" {
            return self.start(chunk["messageId"].take());
        }
        let Some(message) = self.all.get_mut(self.current) else { return };
        if let Some(metadata) = chunk.get("messageMetadata").and_then(Value::as_object) {
            metadata.iter().for_each(|(name, value)| message["metadata"][name] = value.clone());
        }
        let Some(parts) = message["parts"].as_array_mut() else { return };
        match kind.as_str() {
            "start-step" => parts.push(json!({"type": "step-start"})),
            "text-start" => parts.push(json!({"type": "text", "text": "", "state": "done"})),
            "reasoning-start" => parts.push(json!({"type": "reasoning", "text": "", "state": "done"})),
            "text-delta" | "reasoning-delta" => {
                if let Some(Value::String(text)) = parts.last_mut().map(|part| &mut part["text"]) {
                    text.push_str(chunk["delta"].as_str().unwrap_or_default());
                }
            }
            "data-component" | "data-intervention" => parts.push(chunk),
            "tool-input-start" => parts.push(json!({
                "type": format!("tool-{}", chunk["toolName"].as_str().unwrap_or_default()),
                "toolCallId": chunk["toolCallId"], "state": "input-streaming", "providerExecuted": true,
            })),
            _ if kind.starts_with("tool-") => {
                _ = self.tool_part(&chunk).map(|part| update_tool_part(part, &kind, chunk))
            }
            _ => {}
        }
    }

    fn start(&mut self, id: Value) {
        let since_question = self.all.iter().enumerate().rev().take_while(|(_, message)| message["role"] != "user");
        let earlier = since_question.filter(|(_, message)| message["id"] == id).map(|(index, _)| index).next();
        self.current = earlier.unwrap_or(self.all.len());
        if earlier.is_none() {
            self.all.push(json!({"id": id, "role": "assistant", "parts": []}));
        }
    }

    /// It is in an earlier answer if a new message closed that answer's paused step.
    fn tool_part(&mut self, chunk: &Value) -> Option<&mut Value> {
        let is_it = |part: &&mut Value| match chunk.get("toolCallId") {
            Some(call) => part["toolCallId"] == *call,
            None => part["approval"]["id"] == chunk["approvalId"],
        };
        let messages = self.all.iter_mut().rev().filter_map(|message| message["parts"].as_array_mut());
        messages.flat_map(|parts| parts.iter_mut().rev()).find(is_it)
    }
}

fn update_tool_part(part: &mut Value, kind: &str, mut chunk: Value) {
    let (state, fields): (_, &[_]) = match kind {
        "tool-input-available" => ("input-available", &["input", "providerExecuted"]),
        "tool-output-available" => ("output-available", &["output"]),
        "tool-output-error" => ("output-error", &["errorText"]),
        "tool-output-denied" => ("output-denied", &[]),
        "tool-approval-request" => {
            part["approval"] = json!({"id": chunk["approvalId"]});
            ("approval-requested", &[])
        }
        "tool-approval-response" => {
            for field in ["approved", "reason"].into_iter().filter(|field| !chunk[field].is_null()) {
                part["approval"][field] = chunk[field].clone();
            }
            ("approval-responded", &[])
        }
        _ => return,
    };
    part["state"] = state.into();
    fields.iter().for_each(|field| part[field] = chunk[field].take());
    if !chunk["providerMetadata"].is_null() {
        part["resultProviderMetadata"] = chunk["providerMetadata"].take();
    }
}
