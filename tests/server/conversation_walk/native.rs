//! A client that follows the session's own events.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{Ask, Screen};
use crate::support::*;

#[derive(Default)]
pub struct Native {
    messages: Vec<Value>,
    /// By turn: its stop reason or error code, and the outcomes of its calls.
    endings: HashMap<u64, Value>,
    last_done: Value,
    last_id: u64,
}

fn is_question(message: &&Value) -> bool {
    message["role"] == "user" && message["content"][0]["text"].is_string()
}

impl Screen for Native {
    fn request(&mut self, app: &App, ask: Ask) -> Call {
        let question = |index| &self.messages.iter().filter(is_question).nth(index).unwrap()["trackingId"];
        let mut body = match ask {
            Ask::Send(text) => json!({"message": text}),
            Ask::Edit(index, text) => json!({"message": text, "fromMessage": question(index)}),
            Ask::Regenerate(index) => json!({"regenerate": true, "fromMessage": question(index)}),
            Ask::Retry => json!({"retry": true}),
            Ask::Approve(approve) => answers(&self.last_done, approve),
        };
        body["sessionId"] = json!("s");
        app.post("/chat/stream", body)
    }

    fn rejoin(&mut self, app: &App) -> Call {
        app.get("/chat/stream?sessionId=s")
    }

    async fn draw(&mut self, app: &App, response: Response) {
        let newest = parse_events(&response.text).last_id();
        while self.last_id < newest {
            let events = app.resume("s", self.last_id).events().await;
            for Event { data, .. } in &events {
                self.messages.retain(|message| !items(&data["trackingIds"]).contains(&message["trackingId"]));
                self.messages.extend((data["type"] == "messageAddedEvent").then(|| data["message"].clone()));
            }
            (self.last_id, self.last_done) = (events.last_id(), events.last().unwrap().data.clone());
            let ending = self.last_done.get("stopReason").unwrap_or(&self.last_done["code"]);
            self.endings
                .insert(events[0].id, json!([ending, each(&json!(events.named("afterToolCallEvent")), "outcome")]));
        }
    }

    async fn both(&mut self, app: &App) -> (Value, Value) {
        let mut session = app.session("s").await;
        for message in session["messages"].as_array_mut().unwrap() {
            message["metadata"].as_object_mut().unwrap().retain(|name, _| name != "versions" && name != "next");
        }
        let turns = items(&session["turns"]);
        assert_eq!(turns.last().unwrap()["turnId"], self.last_done["turnId"]);
        let live: Vec<_> = turns.iter().map(|turn| &self.endings[&turn["turnId"].as_u64().unwrap()]).collect();
        let ending = |turn: &Value| {
            json!([turn.get("stopReason").unwrap_or(&turn["error"]["code"]), each(&turn["calls"], "outcome")])
        };
        let open = json!(items(&self.last_done["interrupts"]));
        (
            json!([self.messages, live, open]),
            json!([session["messages"], turns.iter().map(ending).collect::<Value>(), session["interrupts"]]),
        )
    }

    fn lines(&self) -> Vec<String> {
        let line = |message: &Value| {
            Some(format!("{}: {}", string(&message["role"]), message["content"][0]["text"].as_str()?))
        };
        // A paused step's text is not among the messages yet.
        let paused = (self.last_done["stopReason"] == "interrupt")
            .then(|| format!("assistant: {}", string(&self.last_done["reply"])));
        self.messages.iter().filter_map(line).chain(paused).collect()
    }
}
