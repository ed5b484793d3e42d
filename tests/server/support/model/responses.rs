//! OpenAI's Responses API, which is made of items where the others have messages.

use serde_json::{Value, json};

use super::{
    Block,
    reply::{Ending, Reply, Step},
    request::{Message, Parts, owned, text_of, tool},
    wire::{Chunk, INPUT_TOKENS, OUTPUT_TOKENS},
};
use crate::support::{items, string};

pub fn read(body: &Value) -> Parts {
    let mut messages = Vec::<Message>::new();
    for item in items(&body["input"]) {
        let (role, id) = (string(&item["role"]), owned(&item["call_id"]));
        let text = |part: &Value| match (role, string(&part["type"])) {
            ("user", "input_text") | ("assistant", "output_text") => Block::Text(owned(&part["text"])),
            _ => Block::other(part),
        };
        let (role, blocks) = match string(&item["type"]) {
            "message" => (role, items(&item["content"]).iter().map(text).collect()),
            "reasoning" => {
                let (text, signature) = (text_of(&item["summary"]), owned(&item["encrypted_content"]));
                ("assistant", vec![Block::Reasoning { text, signature }])
            }
            "function_call" => {
                let input = serde_json::from_str(string(&item["arguments"])).unwrap_or_default();
                ("assistant", vec![Block::Call { id, name: owned(&item["name"]), input }])
            }
            "function_call_output" => ("user", vec![Block::Result { id, text: text_of(&item["output"]) }]),
            _ => ("user", vec![Block::Unknown(item.clone())]),
        };
        match messages.last_mut() {
            Some(last) if last.role == role => last.blocks.extend(blocks),
            _ => messages.push(Message { role: role.into(), blocks }),
        }
    }
    let tools = items(&body["tools"]).iter().map(|spec| tool(spec, &spec["parameters"])).collect();
    (owned(&body["instructions"]), tools, messages)
}

pub fn encode(reply: &Reply, serial: usize) -> Vec<Chunk> {
    let mut out = Encoder::default();
    out.event("response.created", json!({"response": {"status": "in_progress", "error": null, "usage": null}}));
    for step in &reply.steps {
        match step {
            Step::Text(text) => out.delta(json!({"type": "message"}), "response.output_text.delta", text),
            Step::Reasoning(text) => {
                out.delta(json!({"type": "reasoning"}), "response.reasoning_summary_text.delta", text);
            }
            Step::Signature(signature) => {
                out.enter(json!({"type": "reasoning"}));
                out.open["encrypted_content"] = signature.as_str().into();
                out.leave();
            }
            Step::Call { id, name, input } => {
                let id = id.clone().unwrap_or_else(|| format!("call_{serial}_{}", out.index));
                let call = json!({"type": "function_call", "call_id": id, "name": name, "arguments": ""});
                out.enter(call.clone());
                for piece in input.chars().collect::<Vec<_>>().chunks(7).map(String::from_iter) {
                    out.delta(call.clone(), "response.function_call_arguments.delta", &piece);
                }
                out.open["arguments"] = input.as_str().into();
                out.leave();
            }
            Step::Wait(gate) => out.chunks.push(Chunk::Wait(gate.clone())),
        }
    }
    match reply.ending {
        Ending::Natural | Ending::Stop("end_turn" | "tool_use") => out.finish("response.completed", Value::Null),
        Ending::Stop("max_tokens") => out.finish("response.incomplete", json!({"reason": "max_output_tokens"})),
        Ending::Stop(reason) => out.finish("response.incomplete", json!({"reason": reason})),
        Ending::Error => {
            out.event(
                "response.failed",
                json!({"response": {"error": {"code": "server_error", "message": "Overloaded"}}}),
            );
        }
        Ending::Cut => {}
    }
    out.chunks
}

#[derive(Default)]
struct Encoder {
    chunks: Vec<Chunk>,
    /// The item that is open, or null.
    open: Value,
    index: usize,
}

impl Encoder {
    fn delta(&mut self, item: Value, kind: &str, delta: &str) {
        self.enter(item);
        self.event(kind, json!({"output_index": self.index, "delta": delta}));
    }

    fn enter(&mut self, item: Value) {
        if self.open["type"] != item["type"] {
            self.leave();
            self.event("response.output_item.added", json!({"output_index": self.index, "item": item}));
            self.open = item;
        }
    }

    fn leave(&mut self) {
        if let item @ Value::Object(_) = self.open.take() {
            self.event("response.output_item.done", json!({"output_index": self.index, "item": item}));
            self.index += 1;
        }
    }

    fn finish(&mut self, kind: &str, incomplete_details: Value) {
        self.leave();
        let usage = json!({"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS});
        self.event(kind, json!({"response": {"usage": usage, "incomplete_details": incomplete_details}}));
    }

    fn event(&mut self, kind: &str, mut data: Value) {
        data["type"] = kind.into();
        self.chunks.push(Chunk::Bytes(format!("event: {kind}\ndata: {data}\n\n").into()));
    }
}
