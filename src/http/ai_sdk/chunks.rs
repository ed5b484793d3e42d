//! Our events as UI message chunks.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use crate::{
    http::frontend::Translator,
    protocol::{
        Action, AgentEvent, Declined, Delta, Event, EventId, Message, ModelEvent, Stage, StopReason, ToolResult,
        ToolUse,
    },
};

/// What the client knows of the calls that the first turn takes over from a paused one.
#[derive(PartialEq)]
pub enum Inherited {
    /// They are in the message that it has.
    Known,
    /// They belong in this message, but their events have expired.
    Unseen,
    /// They belong to an earlier message.
    Foreign,
}

pub struct Chunks {
    message_id: Option<String>,
    /// Earlier turns of the same message may come first.
    last_turn: EventId,
    inherited: Inherited,
    turn: Option<EventId>,
    /// In an earlier turn whose input was blocked, which belongs to no message.
    is_muted: bool,
    is_in_step: bool,
    /// The kind of the open part. Parts are numbered.
    open: Option<&'static str>,
    parts: usize,
    calls: HashSet<String>,
    /// The approval that each call was last shown waiting for.
    approvals: HashMap<String, String>,
}

impl Translator for Chunks {
    const TRAILER: &str = "data: [DONE]\n\n";

    fn translate(&mut self, event: Event, out: &mut Vec<Value>) {
        match event {
            Event::Session(start) => {
                self.is_muted = false;
                if self.turn.replace(start.turn_id).is_none() {
                    out.push(json!({"type": "start", "messageId": self.message_id}));
                }
            }
            Event::Agent(_) if self.is_muted => {}
            Event::Agent(event) => self.step(event, out),
            Event::Done(done) => {
                self.end_step(out);
                match done.stop_reason {
                    _ if done.turn_id != self.last_turn => {}
                    StopReason::Cancelled => out.push(json!({"type": "abort"})),
                    stop_reason => out.push(json!({"type": "finish", "finishReason": finish_reason(stop_reason)})),
                }
            }
            Event::Error(error) => out.push(json!({"type": "error", "errorText": error.message})),
        }
    }
}

impl Chunks {
    pub fn new(message_id: Option<String>, last_turn: EventId, inherited: Inherited) -> Self {
        let (turn, is_muted, is_in_step, open, parts, calls, approvals) = Default::default();
        Self { message_id, last_turn, inherited, turn, is_muted, is_in_step, open, parts, calls, approvals }
    }

    fn step(&mut self, event: AgentEvent, out: &mut Vec<Value>) {
        match event {
            AgentEvent::BeforeModelCall => self.begin_step(out),
            AgentEvent::ModelStreamUpdate { event: ModelEvent::BlockDelta { delta } } => match delta {
                Delta::Text { text } => self.say("text", text, out),
                Delta::Reasoning { text } => self.say("reasoning", text, out),
                // A call is shown once it is whole: the protocol has no way to take one back.
                Delta::ToolInput { .. } | Delta::Unknown => {}
            },
            AgentEvent::ModelStreamUpdate { event: ModelEvent::BlockStop } => {
                out.extend(
                    self.open.take().map(|kind| json!({"type": format!("{kind}-end"), "id": self.parts.to_string()})),
                );
            }
            AgentEvent::AfterModelCall { error: Some(_), .. } => {
                self.open = None;
                out.push(json!({"type": "reset-step"}));
            }
            AgentEvent::BeforeTools { message } => self.show_calls(&message, out),
            AgentEvent::BeforeToolCall { tool_use } => out.extend(self.response(&tool_use.tool_use_id, true, None)),
            AgentEvent::AfterToolCall { result, declined, .. } => self.show_result(&result.tool_result, declined, out),
            AgentEvent::AfterTools { .. } => self.end_step(out),
            AgentEvent::Interrupt { interrupt } => {
                let ToolUse { name, tool_use_id: call, input, .. } = interrupt.tool_use;
                // A policy may have changed the input, and the user must approve what will run.
                out.push(json!({
                    "type": "tool-input-available", "toolCallId": call, "toolName": name, "input": input,
                    "providerExecuted": true,
                }));
                out.push(json!({"type": "tool-approval-request", "approvalId": interrupt.id, "toolCallId": call}));
                self.approvals.insert(call, interrupt.id);
            }
            AgentEvent::Component(component) => {
                out.push(json!({"type": "data-component", "id": component.tool_use_id, "data": component}))
            }
            AgentEvent::Intervention(note) => {
                self.is_muted =
                    (note.stage, note.action) == (Stage::Input, Action::Deny) && self.turn != Some(self.last_turn);
                out.extend((!self.is_muted).then(|| json!({"type": "data-intervention", "data": note})));
            }
            _ => {}
        }
    }

    fn begin_step(&mut self, out: &mut Vec<Value>) {
        out.extend((!std::mem::replace(&mut self.is_in_step, true)).then(|| json!({"type": "start-step"})));
    }

    fn end_step(&mut self, out: &mut Vec<Value>) {
        out.extend(std::mem::take(&mut self.is_in_step).then(|| json!({"type": "finish-step"})));
    }

    fn say(&mut self, kind: &'static str, delta: String, out: &mut Vec<Value>) {
        self.begin_step(out);
        if self.open.replace(kind).is_none() {
            self.parts += 1;
            out.push(json!({"type": format!("{kind}-start"), "id": self.parts.to_string()}));
        }
        out.push(json!({"type": format!("{kind}-delta"), "id": self.parts.to_string(), "delta": delta}));
    }

    fn show_calls(&mut self, message: &Message, out: &mut Vec<Value>) {
        let is_inherited = !self.is_in_step && !message.is_direct_call();
        if is_inherited && self.inherited != Inherited::Unseen {
            return self.calls.extend(
                message.calls().filter(|_| self.inherited == Inherited::Known).map(|call| call.tool_use_id.clone()),
            );
        }
        self.begin_step(out);
        for call in message.calls() {
            // Without `providerExecuted`, the page would be asked to run the tool.
            let (id, name) = (&call.tool_use_id, &call.name);
            out.push(json!({"type": "tool-input-start", "toolCallId": id, "toolName": name, "providerExecuted": true}));
            out.push(json!({"type": "tool-input-delta", "toolCallId": id, "inputTextDelta": call.input.to_string()}));
            out.push(json!({
                "type": "tool-input-available", "toolCallId": id, "toolName": name, "input": call.input,
                "providerExecuted": true,
            }));
            self.calls.insert(id.clone());
        }
    }

    fn show_result(&mut self, result: &ToolResult, declined: Option<Declined>, out: &mut Vec<Value>) {
        let (id, text) = (&result.tool_use_id, result.text());
        match declined {
            _ if !self.calls.contains(id) => {}
            Some(Declined { reason }) => {
                out.extend(self.response(id, false, reason.as_deref()));
                out.push(json!({"type": "tool-output-denied", "toolCallId": id}));
            }
            None if result.is_error() => {
                out.push(json!({"type": "tool-output-error", "toolCallId": id, "errorText": text}))
            }
            None => out.push(json!({"type": "tool-output-available", "toolCallId": id, "output": result.value()})),
        }
    }

    /// In a replay, the answer that the client once gave.
    fn response(&self, call: &str, approved: bool, reason: Option<&str>) -> Option<Value> {
        Some(json!({
            "type": "tool-approval-response", "approvalId": self.approvals.get(call)?, "approved": approved,
            "reason": reason,
        }))
    }
}

fn finish_reason(stop_reason: StopReason) -> &'static str {
    match stop_reason {
        StopReason::EndTurn | StopReason::StopSequence => "stop",
        StopReason::MaxTokens | StopReason::ModelContextWindowExceeded => "length",
        StopReason::ContentFiltered | StopReason::GuardrailIntervened | StopReason::Refusal => "content-filter",
        StopReason::Interrupt | StopReason::ToolUse => "tool-calls",
        StopReason::Cancelled | StopReason::LimitTurns | StopReason::PauseTurn => "other",
    }
}
