//! A client that keeps messages as AG-UI's `HttpAgent` does.

use serde_json::{Value, json};

use super::{Ask, Screen, cut_at_question};
use crate::support::*;

#[derive(Default)]
pub struct AgUi {
    messages: Vec<Value>,
    interrupts: Vec<Value>,
    last_run: Value,
}

impl AgUi {
    fn assistant(&mut self, id: &Value) -> &mut Value {
        if self.messages.iter().all(|message| message["id"] != *id) {
            self.messages.push(json!({"id": id, "role": "assistant"}));
        }
        self.messages.iter_mut().find(|message| message["id"] == *id).unwrap()
    }

    fn holder_of(&self, call: &Value) -> usize {
        self.messages.iter().position(|message| each(&message["toolCalls"], "id").contains(&string(call))).unwrap()
    }

    fn apply(&mut self, event: &Value) {
        match string(&event["type"]) {
            "MESSAGES_SNAPSHOT" => self.messages = items(&event["messages"]).into(),
            "TEXT_MESSAGE_CONTENT" => {
                let message = self.assistant(&event["messageId"]);
                message["content"] = json!(format!("{}{}", string(&message["content"]), string(&event["delta"])));
            }
            "TOOL_CALL_START" => {
                let call =
                    json!({"id": event["toolCallId"], "type": "function", "function": {"name": event["toolCallName"]}});
                let message = self.assistant(&event["parentMessageId"]);
                message["toolCalls"] = json!([items(&message["toolCalls"]), &[call]].concat());
            }
            "TOOL_CALL_ARGS" => {
                let holder = self.holder_of(&event["toolCallId"]);
                let call = self.messages[holder]["toolCalls"].as_array_mut().unwrap().last_mut().unwrap();
                call["function"]["arguments"] = event["delta"].clone();
            }
            "TOOL_CALL_RESULT" => {
                let first = self.holder_of(&event["toolCallId"]) + 1;
                let behind =
                    first + self.messages[first..].iter().take_while(|message| message["role"] == "tool").count();
                let result = json!({"id": event["messageId"], "role": "tool", "toolCallId": event["toolCallId"], "content": event["content"]});
                self.messages.insert(behind, result);
            }
            "RUN_FINISHED" | "RUN_ERROR" => self.interrupts = items(&event["outcome"]["interrupts"]).into(),
            _ => {}
        }
    }
}

impl Screen for AgUi {
    fn request(&mut self, app: &App, ask: Ask) -> Call {
        let mut run = json!({"threadId": "s", "runId": uuid::Uuid::new_v4().to_string()});
        let mut resume = |status, approved| {
            let entry =
                |open: &Value| json!({"interruptId": open["id"], "status": status, "payload": {"approved": approved}});
            run["resume"] = self.interrupts.iter().map(entry).collect();
        };
        // The real client responds to every open interrupt, whatever else it does.
        if let Ask::Approve(approved) = ask {
            resume("resolved", approved)
        } else {
            resume("cancelled", false)
        }
        let questions = self.messages.iter().filter(|message| message["role"] == "user").count();
        run["forwardedProps"] = json!({"regenerate": matches!(ask, Ask::Regenerate(_) | Ask::Retry)});
        let question = match ask {
            Ask::Send(text) => Some(json!({"id": text, "role": "user", "content": text})),
            Ask::Edit(index, text) => {
                Some(json!({"id": cut_at_question(&mut self.messages, index)["id"], "role": "user", "content": text}))
            }
            Ask::Regenerate(index) => Some(cut_at_question(&mut self.messages, index)),
            Ask::Retry => Some(cut_at_question(&mut self.messages, questions - 1)),
            Ask::Approve(_) => None,
        };
        self.messages.extend(question);
        run["messages"] = json!(self.messages);
        self.last_run = run;
        self.rejoin(app)
    }

    fn rejoin(&mut self, app: &App) -> Call {
        app.post("/ag-ui", self.last_run.clone())
    }

    async fn draw(&mut self, _: &App, response: Response) {
        response.chunks().iter().for_each(|event| self.apply(event));
    }

    async fn both(&mut self, app: &App) -> (Value, Value) {
        let mut reloaded = Self::default();
        reloaded
            .draw(app, app.post("/ag-ui", json!({"threadId": "s", "runId": "history", "messages": []})).await)
            .await;
        (json!([self.messages, self.interrupts]), json!([reloaded.messages, reloaded.interrupts]))
    }

    fn lines(&self) -> Vec<String> {
        let spoken = self.messages.iter().filter(|message| message["role"] != "tool");
        spoken
            .filter_map(|message| Some(format!("{}: {}", string(&message["role"]), message["content"].as_str()?)))
            .collect()
    }
}
