//! A client that keeps `UIMessage`s as `useChat` does.

use serde_json::{Value, json};

use super::{Ask, Screen, cut_at_question};
use crate::support::*;

#[derive(Default)]
pub struct AiSdk {
    messages: Vec<Value>,
    is_replay: bool,
}

impl AiSdk {
    fn waiting(&mut self) -> impl Iterator<Item = &mut Value> {
        let parts = self.messages.last_mut().into_iter().flat_map(|last| last["parts"].as_array_mut().unwrap());
        parts.filter(|part| part["state"] == "approval-requested")
    }

    fn apply(&mut self, chunk: &Value) {
        if chunk["type"] == "start" {
            let is_replay = std::mem::take(&mut self.is_replay);
            self.messages.pop_if(|last| is_replay && last["id"] == chunk["messageId"]);
            if self.messages.last().unwrap()["id"] != chunk["messageId"] {
                self.messages.push(json!({"id": chunk["messageId"], "role": "assistant", "parts": []}));
            }
        }
        let message = self.messages.last_mut().unwrap();
        if let Some(stop_reason) = chunk["messageMetadata"].get("stopReason") {
            message["metadata"] = json!({"stopReason": stop_reason});
        }
        let parts = message["parts"].as_array_mut().unwrap();
        let own = parts.iter().position(|part| part.get("toolCallId").is_some_and(|id| *id == chunk["toolCallId"]));
        match (string(&chunk["type"]), own) {
            ("start-step", _) => parts.push(json!({"type": "step-start"})),
            ("reset-step", _) => while parts.pop_if(|part| part["type"] != "step-start").is_some() {},
            ("text-start", _) => parts.push(json!({"type": "text", "text": ""})),
            ("text-delta", _) => {
                let part = parts.last_mut().unwrap();
                part["text"] = json!(format!("{}{}", string(&part["text"]), string(&chunk["delta"])));
            }
            ("tool-input-start", _) => parts.push(
                json!({"type": format!("tool-{}", string(&chunk["toolName"])), "toolCallId": chunk["toolCallId"]}),
            ),
            ("tool-input-available", Some(own)) => parts[own]["input"] = chunk["input"].clone(),
            ("tool-approval-request", Some(own)) => {
                (parts[own]["state"], parts[own]["approval"]) =
                    (json!("approval-requested"), json!({"id": chunk["approvalId"]}))
            }
            (kind @ ("tool-output-available" | "tool-output-error" | "tool-output-denied"), Some(own)) => {
                (parts[own]["state"], parts[own]["output"]) = (json!(kind["tool-".len()..]), chunk["output"].clone())
            }
            ("data-intervention", _) => parts.push(chunk.clone()),
            (kind, None) => assert!(chunk.get("toolCallId").is_none(), "{kind} for a call that the client lacks"),
            _ => {}
        }
    }
}

/// What a page draws of them.
fn drawn(messages: &[Value]) -> Value {
    let part = |part: &Value| {
        let state = if part["type"] == "text" { &Value::Null } else { &part["state"] };
        json!([part["type"], part["text"], state, part["input"], part["output"], part["data"]])
    };
    let parts = |message: &Value| items(&message["parts"]).iter().map(part).collect::<Value>();
    messages.iter().map(|message| json!([message["id"], message["metadata"]["stopReason"], parts(message)])).collect()
}

impl Screen for AiSdk {
    fn request(&mut self, app: &App, ask: Ask) -> Call {
        let question = |id: &Value, text| json!({"id": id, "role": "user", "parts": [{"type": "text", "text": text}]});
        let (mut trigger, mut message_id) = ("submit-message", Value::Null);
        match ask {
            Ask::Send(text) => {
                // As the manual's recipe does: no chunk can reach a message other than the one being written.
                self.waiting().for_each(|part| part["state"] = json!("output-denied"));
                self.messages.push(question(&json!(text), &text));
            }
            Ask::Edit(index, text) => {
                message_id = cut_at_question(&mut self.messages, index)["id"].take();
                self.messages.push(question(&message_id, &text));
            }
            Ask::Regenerate(index) => {
                let again = cut_at_question(&mut self.messages, index);
                self.messages.push(again);
                trigger = "regenerate-message";
            }
            Ask::Retry => (_, trigger) = (self.messages.pop(), "regenerate-message"),
            Ask::Approve(approved) => {
                self.waiting().for_each(|part| {
                    (part["state"], part["approval"]["approved"]) = (json!("approval-responded"), json!(approved))
                });
                message_id = self.messages.last().unwrap()["id"].clone();
            }
        }
        app.post(
            "/ai-sdk/chat",
            json!({"id": "s", "messages": self.messages, "trigger": trigger, "messageId": message_id}),
        )
    }

    fn rejoin(&mut self, app: &App) -> Call {
        self.is_replay = true;
        app.get("/ai-sdk/chat/s/stream?ended=true")
    }

    async fn draw(&mut self, _: &App, response: Response) {
        response.chunks().iter().for_each(|chunk| self.apply(chunk));
    }

    async fn both(&mut self, app: &App) -> (Value, Value) {
        (drawn(&self.messages), drawn(items(&app.get("/ai-sdk/chat/s").await.ok()["messages"])))
    }

    fn lines(&self) -> Vec<String> {
        let parts =
            self.messages.iter().flat_map(|message| items(&message["parts"]).iter().map(move |part| (message, part)));
        parts
            .filter_map(|(message, part)| Some(format!("{}: {}", string(&message["role"]), part["text"].as_str()?)))
            .collect()
    }
}
