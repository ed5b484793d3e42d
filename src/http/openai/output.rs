//! A turn as a response's items and events. It depends only on the turn's own events, so every reading, on any node,
//! gives each event the same number.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::{
    error::stream_error,
    ids::TurnId,
    outcome::{bare_json, shortfall},
    start::Description,
};
use crate::{
    http::frontend::{DONE_FRAME, FrontEnd},
    protocol::{
        AgentEvent, Delta, Done, Event, Interrupt, ModelEvent, StopReason, ToolResult, ToolUse, TurnError, as_text,
        is_blank,
    },
    session::Attendance,
};

/// The API gives each call that a server makes the label of an MCP server.
const SERVER_LABEL: &str = "rejoin";

pub struct Output {
    id: TurnId,
    /// All but its `output`.
    response: Value,
    /// The text of a structured answer, which is held back until it has been checked.
    held: Option<String>,
    client_tools: Vec<String>,
    description: Description,
    /// By their `output_index`. Those of abandoned attempts are taken out.
    items: BTreeMap<usize, Value>,
    next_index: usize,
    /// The first index of the current attempt.
    attempt_from: usize,
    writing: Option<Writing>,
    /// The indices of the server's calls that are running.
    running: HashMap<String, usize>,
    interrupts: usize,
    next_number: i64,
    sends_after: i64,
    unsent: Vec<Value>,
    _attendance: Option<Attendance>,
}

/// The message or the reasoning that deltas go to.
struct Writing {
    kind: &'static Kind,
    text: String,
    /// Its index and id. It has none while its text is blank.
    item: Option<(usize, String)>,
}

/// The names that differ between a message and reasoning.
#[derive(PartialEq)]
struct Kind {
    id_prefix: &'static str,
    parts: &'static str,
    part_index: &'static str,
    part_event: &'static str,
    text_event: &'static str,
}

const MESSAGE: Kind = Kind {
    id_prefix: "msg_",
    parts: "content",
    part_index: "content_index",
    part_event: "content_part",
    text_event: "output_text",
};
const REASONING: Kind = Kind {
    id_prefix: "rs_",
    parts: "summary",
    part_index: "summary_index",
    part_event: "reasoning_summary_part",
    text_event: "reasoning_summary_text",
};

impl Kind {
    fn item(&self) -> Value {
        if *self == MESSAGE {
            json!({"type": "message", "role": "assistant", "content": []})
        } else {
            json!({"type": "reasoning", "summary": []})
        }
    }

    fn part(&self, text: &str) -> Value {
        if *self == MESSAGE {
            json!({"type": "output_text", "text": text, "annotations": [], "logprobs": []})
        } else {
            json!({"type": "summary_text", "text": text})
        }
    }
}

impl Output {
    pub fn new(
        id: TurnId,
        response: Value,
        description: &Description,
        client_tools: Vec<String>,
        sends_after: i64,
    ) -> Self {
        Self {
            id,
            response,
            held: description.is_structured.then(String::new),
            client_tools,
            description: description.clone(),
            items: BTreeMap::new(),
            next_index: 0,
            attempt_from: 0,
            writing: None,
            running: HashMap::new(),
            interrupts: 0,
            next_number: 0,
            sends_after,
            unsent: Vec::new(),
            _attendance: None,
        }
    }

    pub fn attended(self, attendance: Attendance) -> Self {
        Self { _attendance: Some(attendance), ..self }
    }

    /// As it stands, with the text that is being written.
    pub fn response(&self) -> Value {
        let (mut response, mut items) = (self.response.clone(), self.items.clone());
        if let Some(Writing { kind, text, item: Some((index, _)) }) = &self.writing {
            items.entry(*index).and_modify(|item| item[kind.parts] = json!([kind.part(text)]));
        }
        response["output"] = items.into_values().collect();
        response
    }

    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Session(_) => ["created", "in_progress"].into_iter().for_each(|state| self.send_response(state)),
            Event::Agent(event) => self.apply_agent_event(event),
            Event::Done(done) => self.finish(&done),
            Event::Error(error) => self.fail(&error),
        }
    }

    fn apply_agent_event(&mut self, event: AgentEvent) {
        match event {
            AgentEvent::BeforeModelCall => {
                (self.attempt_from, self.held) = (self.next_index, self.held.take().map(|_| String::new()))
            }
            AgentEvent::ModelStreamUpdate { event: ModelEvent::BlockDelta { delta } } => {
                match (delta, &mut self.held) {
                    (Delta::Text { text }, Some(held)) => *held += &text,
                    (Delta::Text { text }, None) => self.write(&MESSAGE, &text),
                    (Delta::Reasoning { text }, _) => self.write(&REASONING, &text),
                    _ => {}
                }
            }
            AgentEvent::AfterModelCall { error: Some(_), .. } => self.abandon_attempt(),
            AgentEvent::BeforeTools { .. } => self.end_writing("completed"),
            AgentEvent::BeforeToolCall { tool_use } => self.start_call(&tool_use),
            AgentEvent::AfterToolCall { result, .. } => self.end_call(&result.tool_result),
            AgentEvent::Interrupt { interrupt } => self.ask(&interrupt),
            _ => {}
        }
    }

    /// An event that the client already has is only counted.
    fn send(&mut self, name: std::fmt::Arguments, fields: impl FnOnce(&Self) -> Value) {
        if self.next_number > self.sends_after {
            let mut event = fields(self);
            (event["type"], event["sequence_number"]) = (format!("response.{name}").into(), self.next_number.into());
            self.unsent.push(event);
        }
        self.next_number += 1;
    }

    fn send_response(&mut self, state: &str) {
        self.send(format_args!("{state}"), |own| json!({"response": own.response()}));
    }

    fn send_about(&mut self, index: usize, name: &str, mut fields: Value) {
        self.send(format_args!("{name}"), |own| {
            (fields["item_id"], fields["output_index"]) = (own.items[&index]["id"].clone(), index.into());
            fields
        });
    }

    fn add_item(&mut self, id: String, mut item: Value) -> usize {
        let index = self.next_index;
        (self.next_index, item["id"], item["status"]) = (index + 1, id.into(), "in_progress".into());
        self.send(format_args!("output_item.added"), |_| json!({"output_index": index, "item": item}));
        self.items.insert(index, item);
        index
    }

    fn end_item(&mut self, index: usize, status: &str, change: impl FnOnce(&mut Value)) {
        let item = self.items.entry(index).or_default();
        change(item);
        item["status"] = status.into();
        self.send(format_args!("output_item.done"), |own| json!({"output_index": index, "item": own.items[&index]}));
    }

    fn send_about_part(&mut self, writing: &Writing, name: std::fmt::Arguments, fields: impl FnOnce() -> Value) {
        let Writing { kind, item: Some((index, id)), .. } = writing else { return };
        self.send(name, |_| {
            let mut event = fields();
            (event["item_id"], event["output_index"], event[kind.part_index]) = (json!(id), json!(index), json!(0));
            event
        });
    }

    fn write(&mut self, kind: &'static Kind, delta: &str) {
        if self.writing.as_ref().is_some_and(|writing| writing.kind != kind) {
            self.end_writing("completed");
        }
        let mut writing = self.writing.take().unwrap_or(Writing { kind, text: String::new(), item: None });
        let sent_bytes = if writing.item.is_some() { writing.text.len() } else { 0 };
        writing.text += delta;
        if writing.item.is_none() && !is_blank(delta) {
            let id = self.id.id_at(kind.id_prefix, self.next_index);
            writing.item = Some((self.add_item(id.clone(), kind.item()), id));
            self.send_about_part(
                &writing,
                format_args!("{}.added", kind.part_event),
                || json!({"part": kind.part("")}),
            );
        }
        let fields = || json!({"delta": writing.text[sent_bytes..], "logprobs": []});
        self.send_about_part(&writing, format_args!("{}.delta", kind.text_event), fields);
        self.writing = Some(writing);
    }

    fn end_writing(&mut self, status: &str) {
        let Some(writing) = self.writing.take() else { return };
        let Writing { kind, text, item: Some((index, _)) } = &writing else { return };
        self.send_about_part(
            &writing,
            format_args!("{}.done", kind.text_event),
            || json!({"text": text, "logprobs": []}),
        );
        self.send_about_part(&writing, format_args!("{}.done", kind.part_event), || json!({"part": kind.part(text)}));
        self.end_item(*index, status, |item| item[kind.parts] = json!([kind.part(text)]));
    }

    /// Its open item ends empty, so a client that keeps each item as it ends drops the text.
    fn abandon_attempt(&mut self) {
        if let Some(Writing { item: Some((index, _)), .. }) = self.writing.take() {
            self.end_item(index, "incomplete", |_| {});
        }
        self.items.split_off(&self.attempt_from);
    }

    fn start_call(&mut self, call: &ToolUse) {
        if self.client_tools.contains(&call.name) || self.description.was_run_by_client(call) {
            return;
        }
        let arguments = as_text(&call.exact_input()).into_owned();
        let item = json!({
            "type": "mcp_call", "server_label": SERVER_LABEL, "name": call.name, "arguments": arguments,
            "approval_request_id": self.description.waiting.get(&call.tool_use_id), "output": null, "error": null,
        });
        let index = self.add_item(self.id.id_at("mcp_", self.next_index), item);
        self.send_about(index, "mcp_call.in_progress", json!({}));
        self.running.insert(call.tool_use_id.clone(), index);
    }

    fn end_call(&mut self, result: &ToolResult) {
        let Some(index) = self.running.remove(&result.tool_use_id) else { return };
        let (status, field, value) = if result.is_error() {
            ("failed", "error", json!({"type": "mcp_tool_execution_error", "content": result.text()}))
        } else {
            ("completed", "output", result.text().into())
        };
        self.send_about(index, &format!("mcp_call.{status}"), json!({}));
        self.end_item(index, status, |item| item[field] = value);
    }

    fn ask(&mut self, interrupt: &Interrupt) {
        let (position, call) = (self.interrupts, &interrupt.tool_use);
        let arguments = as_text(&call.exact_input()).into_owned();
        self.interrupts += 1;
        if !interrupt.is_for_client() {
            let item = json!({"type": "mcp_approval_request", "server_label": SERVER_LABEL, "name": call.name, "arguments": arguments});
            let index = self.add_item(self.id.id_at("mcpr_", position), item);
            return self.end_item(index, "completed", |_| {});
        }
        let item = json!({"type": "function_call", "call_id": self.id.id_at("call_", position), "name": call.name, "arguments": ""});
        let index = self.add_item(self.id.id_at("fc_", position), item);
        self.send_about(index, "function_call_arguments.delta", json!({"delta": arguments}));
        self.send_about(index, "function_call_arguments.done", json!({"name": call.name, "arguments": arguments}));
        self.end_item(index, "completed", |item| item["arguments"] = arguments.into());
    }

    /// Clients parse any `output_text` of a structured response, so what is not its answer comes as a refusal.
    fn release_held(&mut self, done: &Done) {
        let Some(text) = self.held.take() else { return };
        if let Some(output) = &done.output {
            self.write(&MESSAGE, &bare_json(&text, output));
        } else if shortfall(done.stop_reason).is_some_and(|(_, reason)| reason == "content_filter") {
            self.end_writing("completed");
            let index = self.add_item(self.id.id_at(MESSAGE.id_prefix, self.next_index), MESSAGE.item());
            self.end_item(index, "completed", |item| item["content"] = json!([{"type": "refusal", "refusal": text}]));
        }
    }

    fn finish(&mut self, done: &Done) {
        self.release_held(done);
        let reason = shortfall(done.stop_reason).map(|(_, reason)| reason);
        let is_cancelled = done.stop_reason == StopReason::Cancelled;
        // The API has no event for a cancel.
        let state = if reason.is_some() || is_cancelled { "incomplete" } else { "completed" };
        self.end_writing(state);
        self.response["status"] = if is_cancelled { "cancelled" } else { state }.into();
        self.response["incomplete_details"] = reason.map(|reason| json!({"reason": reason})).into();
        self.response["usage"] = json!({
            "input_tokens": done.usage.input_tokens,
            "input_tokens_details": {"cached_tokens": done.usage.cache_read_input_tokens, "cache_write_tokens": done.usage.cache_write_input_tokens},
            "output_tokens": done.usage.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": done.usage.total_tokens,
        });
        self.send_response(state);
    }

    fn fail(&mut self, TurnError { message, code, turn_id }: &TurnError) {
        if *turn_id == 0 {
            // Only this stream has ended. The event takes no number of its own, so the client can rejoin after it.
            let number = self.sends_after.max(self.next_number - 1);
            let error = stream_error(code, message);
            let event = json!({"type": "error", "sequence_number": number, "code": code, "message": message, "param": null, "error": error});
            return self.unsent.push(event);
        }
        self.end_writing("incomplete");
        (self.response["status"], self.response["error"]) =
            ("failed".into(), json!({"code": code, "message": message}));
        self.send_response("failed");
    }
}

impl FrontEnd for Output {
    const TRAILER: &str = DONE_FRAME;

    fn translate(&mut self, event: Event, out: &mut Vec<Value>) {
        self.apply(event);
        out.append(&mut self.unsent);
    }

    fn frame(event: Value) -> String {
        format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default())
    }
}
