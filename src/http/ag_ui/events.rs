//! Our events as AG-UI's.
//!
//! The protocol takes nothing back but by a snapshot of all messages, so the run keeps its own copy of them.

use serde_json::{Value, json};

use crate::{
    http::frontend::Translator,
    protocol::{AgentEvent, Block, Delta, Done, Event, Message, ModelEvent, StopReason, ToolUse},
};

pub struct Run {
    thread_id: String,
    run_id: String,
    /// Of the id of every message that this turn makes, so that a replay makes the same ones.
    prefix: String,
    /// As the client should have them, up to the last whole reply.
    messages: Vec<Value>,
    /// The client already has part of this run.
    is_replay: bool,
    has_edited_calls: bool,
    /// Whole replies so far.
    step: usize,
    /// Whether the part that is open is reasoning.
    open: Option<bool>,
    has_reasoned: bool,
}

impl Translator for Run {
    fn translate(&mut self, event: Event, out: &mut Vec<Value>) {
        match event {
            Event::Session(_) => {
                out.push(json!({"type": "RUN_STARTED", "threadId": self.thread_id, "runId": self.run_id}));
                out.extend(self.is_replay.then(|| self.snapshot()));
            }
            Event::Agent(event) => self.step(event, out),
            Event::Done(done) => {
                out.push(json!({
                    "type": "RUN_FINISHED", "threadId": self.thread_id, "runId": self.run_id, "outcome": outcome(&done),
                }));
            }
            Event::Error(error) => out.push(json!({"type": "RUN_ERROR", "message": error.message, "code": error.code})),
        }
    }
}

impl Run {
    pub fn new(
        thread_id: String,
        run_id: String,
        prefix: String,
        mut messages: Vec<Value>,
        has_edited_calls: bool,
    ) -> Self {
        let is_own = |message: &Value| message["id"].as_str().is_some_and(|id| id.starts_with(&prefix));
        let is_replay = messages.iter().any(is_own);
        // A snapshot removes no reasoning unless it holds some, so this turn's is emptied rather than left out.
        messages.retain(|message| message.is_object() && (!is_own(message) || message["role"] == "reasoning"));
        messages.iter_mut().filter(|message| is_own(message)).for_each(|message| message["content"] = "".into());
        Self {
            thread_id,
            run_id,
            prefix,
            messages,
            is_replay,
            has_edited_calls,
            step: 0,
            open: None,
            has_reasoned: false,
        }
    }

    fn step(&mut self, event: AgentEvent, out: &mut Vec<Value>) {
        match event {
            AgentEvent::ModelStreamUpdate { event: ModelEvent::BlockDelta { delta } } => match delta {
                Delta::Text { text } => self.say(false, text, out),
                Delta::Reasoning { text } => self.say(true, text, out),
                // A call is shown once it is whole.
                Delta::ToolInput { .. } | Delta::Unknown => {}
            },
            AgentEvent::ModelStreamUpdate { event: ModelEvent::BlockStop } => self.close(out),
            AgentEvent::AfterModelCall { error: Some(_), .. } => {
                self.close(out);
                self.keep_reasoning(String::new());
                out.push(self.snapshot());
            }
            AgentEvent::ModelMessage { message, .. } => self.finish_reply(&message, out),
            // Only a step that was paused comes before any reply.
            AgentEvent::BeforeTools { message } if self.step == 0 && self.has_edited_calls => {
                message.calls().for_each(|call| self.correct_call(call, out))
            }
            // A policy may have changed the input, and the user must approve what will run.
            AgentEvent::Interrupt { interrupt } => self.correct_call(&interrupt.tool_use, out),
            AgentEvent::ToolResult { result } => {
                let (call, content) = (&result.tool_result.tool_use_id, result.tool_result.text());
                let id = format!("{}result-{call}", self.prefix);
                out.push(json!({
                    "type": "TOOL_CALL_RESULT", "messageId": id, "toolCallId": call, "role": "tool", "content": content,
                }));
                self.messages.push(json!({"id": id, "role": "tool", "toolCallId": call, "content": content}));
            }
            AgentEvent::Component(component) => {
                out.push(json!({"type": "CUSTOM", "name": "component", "value": component}))
            }
            AgentEvent::Intervention(note) => {
                out.push(json!({"type": "CUSTOM", "name": "intervention", "value": note}))
            }
            _ => {}
        }
    }

    fn id(&self, is_reasoning: bool) -> String {
        format!("{}{}-{}", self.prefix, if is_reasoning { "reasoning" } else { "reply" }, self.step)
    }

    fn snapshot(&self) -> Value {
        json!({"type": "MESSAGES_SNAPSHOT", "messages": self.messages})
    }

    fn say(&mut self, is_reasoning: bool, delta: String, out: &mut Vec<Value>) {
        let (id, (kind, role)) =
            (self.id(is_reasoning), if is_reasoning { ("REASONING", "reasoning") } else { ("TEXT", "assistant") });
        if self.open.replace(is_reasoning).is_none() {
            out.extend(is_reasoning.then(|| json!({"type": "REASONING_START", "messageId": id})));
            out.push(json!({"type": format!("{kind}_MESSAGE_START"), "messageId": id, "role": role}));
        }
        self.has_reasoned |= is_reasoning;
        out.push(json!({"type": format!("{kind}_MESSAGE_CONTENT"), "messageId": id, "delta": delta}));
    }

    fn close(&mut self, out: &mut Vec<Value>) {
        let Some(is_reasoning) = self.open.take() else { return };
        let ends: &[_] = if is_reasoning { &["REASONING_MESSAGE_END", "REASONING_END"] } else { &["TEXT_MESSAGE_END"] };
        out.extend(ends.iter().map(|end| json!({"type": end, "messageId": self.id(is_reasoning)})));
    }

    fn keep_reasoning(&mut self, content: String) {
        if std::mem::take(&mut self.has_reasoned) {
            let id = self.id(true);
            self.messages.retain(|message| message["id"] != id);
            self.messages.push(json!({"id": id, "role": "reasoning", "content": content}));
        }
    }

    fn finish_reply(&mut self, message: &Message, out: &mut Vec<Value>) {
        let reasoning = message
            .content
            .iter()
            .filter_map(|block| if let Block::Reasoning(reasoning) = block { Some(&*reasoning.text) } else { None });
        self.keep_reasoning(reasoning.collect());
        let (id, text) = (self.id(false), message.text());
        let mut kept = json!({"id": id, "role": "assistant"});
        if !text.is_empty() {
            kept["content"] = text.into();
        }
        if message.calls().next().is_some() {
            message.calls().for_each(|call| show_call(call, &id, out));
            kept["toolCalls"] = message.calls().map(listed).collect();
        }
        self.messages.push(kept);
        self.step += 1;
    }

    /// Sent again under its id, a call replaces the client's copy.
    fn correct_call(&mut self, call: &ToolUse, out: &mut Vec<Value>) {
        for holder in &mut self.messages {
            let parent = holder["id"].as_str().unwrap_or_default().to_owned();
            for known in holder.get_mut("toolCalls").and_then(Value::as_array_mut).into_iter().flatten() {
                if known["id"] == call.tool_use_id && *known != listed(call) {
                    *known = listed(call);
                    show_call(call, &parent, out);
                }
            }
        }
    }
}

fn listed(call: &ToolUse) -> Value {
    json!({
        "id": call.tool_use_id, "type": "function",
        "function": {"name": call.name, "arguments": call.input.to_string()},
    })
}

fn show_call(call: &ToolUse, parent: &str, out: &mut Vec<Value>) {
    let id = &call.tool_use_id;
    out.push(
        json!({"type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": call.name, "parentMessageId": parent}),
    );
    out.push(json!({"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": call.input.to_string()}));
    out.push(json!({"type": "TOOL_CALL_END", "toolCallId": id}));
}

fn outcome(done: &Done) -> Value {
    let interrupts = done.interrupts.iter().map(|open| {
        json!({"id": open.id, "reason": "tool_call", "toolCallId": open.tool_use.tool_use_id, "message": open.reason})
    });
    match done.stop_reason {
        StopReason::Interrupt => json!({"type": "interrupt", "interrupts": interrupts.collect::<Value>()}),
        StopReason::Cancelled => json!({"type": "cancelled"}),
        _ => json!({"type": "success"}),
    }
}
