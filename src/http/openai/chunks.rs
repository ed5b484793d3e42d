//! A turn as the chunks of a chat completion. They cannot take text back, and they leave out the server's own calls.

use serde_json::{Value, json};

use super::{
    error::stream_error,
    ids::TurnId,
    outcome::{bare_json, cancelled, shortfall},
    start::Description,
};
use crate::{
    http::frontend::{DONE_FRAME, FrontEnd},
    protocol::{AgentEvent, Delta, Done, Event, Interrupt, ModelEvent, StopReason, Usage, as_text, is_blank},
    session::Attendance,
};

pub struct Chunks {
    id: TurnId,
    envelope: Value,
    /// Its text is held back until it has been checked.
    is_structured: bool,
    with_usage: bool,
    has_text: bool,
    call: ModelCall,
    is_over: bool,
    attendance: Attendance,
}

/// What has been sent of the current model call.
#[derive(Default)]
struct ModelCall {
    has_text: bool,
    /// Blank so far, and so not sent yet.
    blank: String,
    has_reasoning: bool,
    /// An attempt that failed has sent some.
    mutes_reasoning: bool,
}

pub fn envelope(object: &str, id: &TurnId, description: &Description) -> Value {
    json!({"id": id.id("chatcmpl-"), "object": object, "created": description.created_at, "model": description.model})
}

pub fn tool_calls(id: &TurnId, done: &Done) -> Vec<Value> {
    let describe = |(at, Interrupt { tool_use, .. }): (usize, &Interrupt)| {
        let function = json!({"name": tool_use.name, "arguments": as_text(&tool_use.exact_input())});
        json!({"id": id.id_at("call_", at), "type": "function", "function": function})
    };
    done.interrupts.iter().enumerate().map(describe).collect()
}

pub fn finish_reason(done: &Done) -> &'static str {
    let when_whole = if done.interrupts.is_empty() { "stop" } else { "tool_calls" };
    shortfall(done.stop_reason).map_or(when_whole, |(reason, _)| reason)
}

/// Of a turn with a schema. What the model said beside its calls would not parse.
pub fn whole_answer(done: &Done) -> String {
    match &done.output {
        Some(output) => bare_json(&done.reply, output),
        None if done.interrupts.is_empty() => done.reply.clone(),
        None => String::new(),
    }
}

pub fn usage(usage: Usage) -> Value {
    json!({
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read_input_tokens},
    })
}

impl Chunks {
    pub fn new(id: TurnId, description: &Description, attendance: Attendance) -> Self {
        Self {
            envelope: envelope("chat.completion.chunk", &id, description),
            id,
            is_structured: description.is_structured,
            with_usage: description.streams_usage,
            has_text: false,
            call: ModelCall::default(),
            is_over: false,
            attendance,
        }
    }

    fn chunk(&self, delta: Value, finish_reason: Option<&str>) -> Value {
        let mut chunk = self.envelope.clone();
        chunk["choices"] = json!([{"index": 0, "delta": delta, "finish_reason": finish_reason}]);
        chunk
    }

    fn text(&mut self, text: &str, out: &mut Vec<Value>) {
        self.call.blank += text;
        if self.call.has_text || !is_blank(text) {
            let gap = if self.has_text && !self.call.has_text { "\n\n" } else { "" };
            let content = format!("{gap}{}", std::mem::take(&mut self.call.blank));
            (self.has_text, self.call.has_text) = (true, true);
            out.push(self.chunk(json!({"content": content}), None));
        }
    }

    fn finish(&mut self, done: &Done, out: &mut Vec<Value>) {
        if self.is_structured {
            self.text(&whole_answer(done), out);
        }
        for (index, mut call) in tool_calls(&self.id, done).into_iter().enumerate() {
            call["index"] = index.into();
            out.push(self.chunk(json!({"tool_calls": [call]}), None));
        }
        out.push(self.chunk(json!({}), Some(finish_reason(done))));
        if self.with_usage {
            let mut chunk = self.envelope.clone();
            (chunk["choices"], chunk["usage"]) = (json!([]), usage(done.usage));
            out.push(chunk);
        }
    }

    fn fail(&mut self, code: &str, message: &str, out: &mut Vec<Value>) {
        self.is_over = true;
        out.push(json!({"error": stream_error(code, message)}));
    }
}

impl FrontEnd for Chunks {
    const TRAILER: &str = DONE_FRAME;

    fn translate(&mut self, event: Event, out: &mut Vec<Value>) {
        match event {
            _ if self.is_over => {}
            Event::Session(_) => out.push(self.chunk(json!({"role": "assistant", "content": ""}), None)),
            Event::Agent(AgentEvent::ModelStreamUpdate { event: ModelEvent::BlockDelta { delta } }) => match delta {
                Delta::Text { text } if !self.is_structured => self.text(&text, out),
                Delta::Reasoning { text } if !self.call.mutes_reasoning => {
                    self.call.has_reasoning = true;
                    out.push(self.chunk(json!({"reasoning_content": text}), None));
                }
                _ => {}
            },
            Event::Agent(AgentEvent::AfterModelCall { error, .. }) => match error {
                None => self.call = ModelCall::default(),
                Some(error) if self.call.has_text => {
                    // The turn would try again, and might run tools for a client that was told it had failed.
                    self.attendance.cancel();
                    self.fail("model_failed", &error.message, out);
                }
                Some(_) => (self.call.mutes_reasoning, self.call.blank) = (self.call.has_reasoning, String::new()),
            },
            Event::Agent(_) => {}
            Event::Done(done) if done.stop_reason == StopReason::Cancelled => {
                let error = cancelled();
                self.fail(&error.code, &error.error, out);
            }
            Event::Done(done) => self.finish(&done, out),
            Event::Error(error) => self.fail(&error.code, &error.message, out),
        }
    }

    fn is_over(&self) -> bool {
        self.is_over
    }
}
