//! Our events as UI message chunks.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use crate::{
    http::frontend::answer_id,
    protocol::{
        AgentEvent, CallOutcome, Declined, Delta, Done, Event, EventId, Interrupt, Message, ModelEvent, StopReason,
        ToolEvent, ToolResult, ToolUse, TurnError, TurnStart, is_blank,
    },
    store::Key,
};

#[derive(Default)]
pub struct Chunks {
    session: Key,
    /// Earlier turns of the same answer may come first.
    last_turn: EventId,
    turn: EventId,
    /// The client has the message so far, under this id.
    continued: Option<String>,
    /// The turn in which the answer that is being drawn began.
    answer: Option<EventId>,
    is_in_step: bool,
    /// The current attempt has drawn something.
    has_drawn: bool,
    /// The kind of the open part. Parts are numbered.
    open: Option<&'static str>,
    parts: usize,
    /// White space that may turn out to be a whole block, which is not kept and so must not be drawn.
    blank_start: String,
    /// The calls that the client has a part for.
    calls: HashSet<String>,
    /// The approval that each call was last shown waiting for.
    approvals: HashMap<String, String>,
}

impl Chunks {
    /// For a whole path, in which every turn may be its answer's last, `last_turn` is 0.
    pub fn new(session: Key, last_turn: EventId, continued: Option<String>) -> Self {
        Self { session, last_turn, continued, ..Self::default() }
    }

    pub fn push(&mut self, event: Event, out: &mut Vec<Value>) {
        match event {
            Event::Session(start) => self.start_turn(start, out),
            Event::Agent(event) => self.step(event, out),
            Event::Done(done) => self.finish(done, out),
            Event::Error(error) => self.fail(error, out),
        }
    }

    fn start_turn(&mut self, TurnStart { turn_id, continues, .. }: TurnStart, out: &mut Vec<Value>) {
        let answer = continues.unwrap_or(turn_id);
        self.turn = turn_id;
        if self.answer.replace(answer) != Some(answer) {
            self.is_in_step = false;
            let id = self.continued.clone().unwrap_or_else(|| answer_id(self.session, answer));
            out.push(json!({"type": "start", "messageId": id}));
        }
    }

    fn step(&mut self, event: AgentEvent, out: &mut Vec<Value>) {
        match event {
            AgentEvent::BeforeModelCall => {
                self.has_drawn = false;
                self.begin_step(out);
            }
            AgentEvent::ModelStreamUpdate { event: ModelEvent::BlockDelta { delta } } => match delta {
                Delta::Text { text } => self.say("text", text, out),
                Delta::Reasoning { text } => self.say("reasoning", text, out),
                // A call is shown once it is whole: the protocol has no way to take one back.
                Delta::ToolInput { .. } | Delta::Unknown => {}
            },
            AgentEvent::ModelStreamUpdate { event: ModelEvent::BlockStop } => {
                self.blank_start.clear();
                let id = self.parts.to_string();
                out.extend(self.open.take().map(|kind| json!({"type": format!("{kind}-end"), "id": id})));
            }
            AgentEvent::AfterModelCall { error: Some(_), .. } => {
                (self.open, self.blank_start) = Default::default();
                out.extend(std::mem::take(&mut self.has_drawn).then(|| json!({"type": "reset-step"})));
            }
            AgentEvent::BeforeTools { message } => self.show_calls(&message, out),
            AgentEvent::BeforeToolCall { tool_use } if self.calls.contains(&tool_use.tool_use_id) => {
                out.push(input_available(&tool_use, false))
            }
            AgentEvent::ToolStreamUpdate { tool_use_id, event: ToolEvent::Stream { data } } => out.push(
                json!({"type": "tool-output-available", "toolCallId": tool_use_id, "output": data, "preliminary": true}),
            ),
            AgentEvent::AfterToolCall { result, outcome, declined, .. } => {
                self.show_result(&result.tool_result, outcome, declined, out)
            }
            AgentEvent::AfterTools { .. } => self.end_step(out),
            AgentEvent::Interrupt { interrupt } => self.show_interrupt(interrupt, out),
            AgentEvent::Component(component) => {
                out.push(json!({"type": "data-component", "id": component.tool_use_id, "data": component}))
            }
            AgentEvent::Intervention(intervention) => out.push(json!({"type": "data-intervention", "data": intervention})),
            _ => {}
        }
    }

    fn finish(&mut self, Done { turn_id, stop_reason, usage, output, .. }: Done, out: &mut Vec<Value>) {
        self.end_step(out);
        let mut metadata = json!({"stopReason": stop_reason, "usage": usage});
        output.into_iter().for_each(|output| metadata["output"] = output);
        if turn_id == self.last_turn && stop_reason != StopReason::Cancelled {
            return out.push(
                json!({"type": "finish", "finishReason": finish_reason(stop_reason), "messageMetadata": metadata}),
            );
        }
        out.push(json!({"type": "message-metadata", "messageMetadata": metadata}));
        out.extend((turn_id == self.last_turn).then(|| json!({"type": "abort"})));
    }

    /// An earlier turn's failure has been retried since. A stream that is cut off has no turn's id.
    fn fail(&mut self, TurnError { message, code, turn_id }: TurnError, out: &mut Vec<Value>) {
        if turn_id > 0 && turn_id >= self.last_turn {
            let metadata = json!({"stopReason": "error", "error": {"code": code, "message": message}});
            out.push(json!({"type": "message-metadata", "messageMetadata": metadata}));
        }
        out.extend((turn_id >= self.last_turn || turn_id == 0).then(|| json!({"type": "error", "errorText": message})));
    }

    fn begin_step(&mut self, out: &mut Vec<Value>) {
        out.extend((!std::mem::replace(&mut self.is_in_step, true)).then(|| json!({"type": "start-step"})));
    }

    fn end_step(&mut self, out: &mut Vec<Value>) {
        out.extend(std::mem::take(&mut self.is_in_step).then(|| json!({"type": "finish-step"})));
    }

    fn say(&mut self, kind: &'static str, mut delta: String, out: &mut Vec<Value>) {
        if self.open.is_none() {
            self.blank_start += &delta;
            if is_blank(&delta) {
                return;
            }
            self.begin_step(out);
            (self.open, self.parts, self.has_drawn) = (Some(kind), self.parts + 1, true);
            delta = std::mem::take(&mut self.blank_start);
            out.push(json!({"type": format!("{kind}-start"), "id": self.parts.to_string()}));
        }
        out.push(json!({"type": format!("{kind}-delta"), "id": self.parts.to_string(), "delta": delta}));
    }

    /// Their input becomes available later, once it is known what the policies leave and who is to run them.
    fn show_calls(&mut self, message: &Message, out: &mut Vec<Value>) {
        let ids = message.calls().map(|call| call.tool_use_id.clone());
        if !self.is_in_step && !message.is_direct_call() {
            // An earlier turn paused in this step. Its parts are in the client's message, or in an earlier one.
            return self.calls.extend(ids.filter(|_| self.continued.is_some()));
        }
        self.calls.extend(ids);
        self.begin_step(out);
        for ToolUse { tool_use_id: id, name, input, .. } in message.calls() {
            out.push(json!({"type": "tool-input-start", "toolCallId": id, "toolName": name, "providerExecuted": true}));
            out.push(json!({"type": "tool-input-delta", "toolCallId": id, "inputTextDelta": input.to_string()}));
        }
    }

    fn show_interrupt(&mut self, interrupt: Interrupt, out: &mut Vec<Value>) {
        // The browser must not run a tool again that it ran for an earlier turn.
        let is_open = self.turn >= self.last_turn;
        out.push(input_available(&interrupt.tool_use, interrupt.is_for_client() && is_open));
        if !interrupt.is_for_client() {
            let call = interrupt.tool_use.tool_use_id;
            out.push(json!({"type": "tool-approval-request", "approvalId": interrupt.id, "toolCallId": call}));
            self.approvals.insert(call, interrupt.id);
        }
    }

    fn show_result(
        &mut self,
        result: &ToolResult,
        outcome: CallOutcome,
        declined: Option<Declined>,
        out: &mut Vec<Value>,
    ) {
        let id = &result.tool_use_id;
        if !self.calls.contains(id) {
            return;
        }
        // In a replay, the answer that the client once gave.
        if let Some(approval) = self.approvals.remove(id) {
            let reason = declined.as_ref().and_then(|declined| declined.reason.as_ref());
            let approved = declined.is_none();
            out.push(json!({"type": "tool-approval-response", "approvalId": approval, "approved": approved, "reason": reason}));
        }
        out.push(match declined {
            Some(_) => json!({"type": "tool-output-denied", "toolCallId": id}),
            None if result.is_error() => {
                let metadata = (outcome != CallOutcome::Ran).then(|| json!({"rejoin": {"outcome": outcome}}));
                json!({"type": "tool-output-error", "toolCallId": id, "errorText": result.text(), "providerMetadata": metadata})
            }
            None => json!({"type": "tool-output-available", "toolCallId": id, "output": result.value()}),
        });
    }
}

/// Without `providerExecuted`, the browser is asked to run the tool.
fn input_available(ToolUse { name, tool_use_id, input, .. }: &ToolUse, is_for_client: bool) -> Value {
    json!({
        "type": "tool-input-available", "toolCallId": tool_use_id, "toolName": name, "input": input,
        "providerExecuted": !is_for_client,
    })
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
