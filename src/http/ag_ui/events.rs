//! Our events as AG-UI's.
//!
//! The protocol takes nothing back but by a snapshot of all messages, so a run keeps its own copy of them. After a
//! whole path's events, that copy is the history.

use serde_json::{Value, json};

use super::RunInput;
use crate::{
    conversation::TurnKind,
    http::{files::FileUrls, frontend::answer_id},
    protocol::{
        AgentEvent, Block, Delta, Done, Event, EventId, FileKind, Interrupt, Message, ModelEvent, StopReason,
        ToolResult, ToolUse, Usage, is_blank,
    },
    store::Key,
};

#[derive(Default)]
pub struct Run {
    session: Key,
    thread_id: String,
    run_id: String,
    /// Of the id of every message that the turn makes, so that a replay makes the same ones.
    prefix: String,
    /// As the client should have them, up to the last whole reply. `None` until they are needed, if they are large.
    messages: Option<Vec<Value>>,
    /// This turn's replies and calls from before `messages` were read. The store has them only once the turn has ended.
    unkept: Vec<AgentEvent>,
    /// The client's messages are not, or may not be, those from before the turn.
    starts_with_snapshot: bool,
    /// Whole replies so far.
    step: usize,
    open: Option<Part>,
    /// White space that may turn out to be a whole block, which is not kept and so must not be drawn.
    blank_start: String,
    has_drawn: bool,
    has_reasoned: bool,
    /// The calls of this turn's last reply, as they were shown.
    calls: Vec<ToolUse>,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Text,
    Reasoning,
}

impl Run {
    pub fn new(session: Key, turn: EventId, kind: TurnKind, input: RunInput) -> Self {
        let RunInput { thread_id, run_id, mut messages, last_answer_id } = input;
        let prefix = answer_id(session, turn) + "-";
        let is_replay = last_answer_id.is_some_and(|id| id.starts_with(&prefix));
        // These take messages off the path or bring back finished steps, which the client's list does not show.
        let is_again = matches!(kind, TurnKind::Regenerate | TurnKind::Retry);
        messages.take_if(|_| is_again);
        Self { session, thread_id, run_id, messages, starts_with_snapshot: is_replay || is_again, ..Self::default() }
    }

    pub fn catching_up(session: Key, RunInput { thread_id, run_id, .. }: RunInput, messages: Vec<Value>) -> Self {
        Self { session, thread_id, run_id, messages: Some(messages), starts_with_snapshot: true, ..Self::default() }
    }

    pub fn draw(session: Key, events: Vec<Event>, urls: &FileUrls) -> Vec<Value> {
        let mut run = Self { session, messages: Some(Vec::new()), ..Self::default() };
        for event in events {
            if let Event::Agent(AgentEvent::MessageAdded { message }) = &event
                && message.is_prompt()
            {
                run.keep(
                    json!({"id": message.id_for_clients(), "role": "user", "content": user_content(message, urls)}),
                );
            }
            run.push(event, &mut Vec::new());
        }
        run.messages.unwrap_or_default()
    }

    pub fn lacks_messages_for(&mut self, event: &Event) -> Option<&mut Option<Vec<Value>>> {
        let needs_snapshot = match event {
            Event::Session(_) => self.starts_with_snapshot,
            Event::Agent(AgentEvent::AfterModelCall { error: Some(_), .. }) => self.has_drawn,
            _ => false,
        };
        Some(&mut self.messages).filter(|messages| needs_snapshot && messages.is_none())
    }

    pub fn push(&mut self, event: Event, out: &mut Vec<Value>) {
        match event {
            Event::Session(start) => {
                (self.prefix, self.step) = (answer_id(self.session, start.turn_id) + "-", 0);
                out.push(json!({"type": "RUN_STARTED", "threadId": self.thread_id, "runId": self.run_id}));
                if self.starts_with_snapshot {
                    self.forget_own_messages();
                    out.push(self.snapshot());
                }
            }
            Event::Agent(event) => self.step(event, out),
            Event::Done(done) => out.push(json!({
                "type": "RUN_FINISHED", "threadId": self.thread_id, "runId": self.run_id, "outcome": outcome(&done),
                "result": done.output, "usage": (done.usage.total_tokens > 0).then(|| [token_usage(done.usage)]),
            })),
            Event::Error(error) => out.push(json!({"type": "RUN_ERROR", "message": error.message, "code": error.code})),
        }
    }

    fn step(&mut self, event: AgentEvent, out: &mut Vec<Value>) {
        use AgentEvent::{AfterToolCall, BeforeToolCall, ModelMessage};
        if self.messages.is_none()
            && matches!(event, ModelMessage { .. } | BeforeToolCall { .. } | AfterToolCall { .. })
        {
            self.unkept.push(event.clone());
        }
        match event {
            AgentEvent::ModelStreamUpdate { event: ModelEvent::BlockDelta { delta } } => match delta {
                Delta::Text { text } => self.say(Part::Text, text, out),
                Delta::Reasoning { text } => self.say(Part::Reasoning, text, out),
                // A call is shown once it is whole.
                Delta::ToolInput { .. } | Delta::Unknown => {}
            },
            AgentEvent::ModelStreamUpdate { event: ModelEvent::BlockStop } => self.close_part(out),
            AgentEvent::AfterModelCall { error: Some(_), .. } => self.take_back_attempt(out),
            AgentEvent::ModelMessage { message, .. } => self.finish_reply(&message, out),
            AgentEvent::BeforeTools { message } if message.is_direct_call() => self.finish_reply(&message, out),
            AgentEvent::BeforeToolCall { tool_use } => self.correct_call(&tool_use, out),
            AgentEvent::Interrupt { interrupt } => self.correct_call(&interrupt.tool_use, out),
            AgentEvent::AfterToolCall { result, client_id, .. } => {
                self.show_result(&result.tool_result, client_id, out)
            }
            AgentEvent::Component(component) => {
                out.push(json!({"type": "CUSTOM", "name": "component", "value": component}))
            }
            AgentEvent::Intervention(intervention) => {
                out.push(json!({"type": "CUSTOM", "name": "intervention", "value": intervention}))
            }
            _ => {}
        }
    }

    fn id(&self, part: Part) -> String {
        format!("{}{}-{}", self.prefix, if part == Part::Reasoning { "reasoning" } else { "reply" }, self.step)
    }

    fn snapshot(&self) -> Value {
        json!({"type": "MESSAGES_SNAPSHOT", "messages": self.messages.as_deref().unwrap_or_default()})
    }

    /// A snapshot removes no reasoning unless it holds some, so this turn's is emptied rather than left out.
    fn forget_own_messages(&mut self) {
        let Self { messages: Some(messages), prefix, .. } = self else { return };
        let is_own = |message: &Value| message["id"].as_str().is_some_and(|id| id.starts_with(&**prefix));
        messages.retain(|message| message.is_object() && (!is_own(message) || message["role"] == "reasoning"));
        messages.iter_mut().filter(|message| is_own(message)).for_each(|message| message["content"] = "".into());
    }

    /// As the client does, it replaces a message of this turn or step that has the same id.
    fn keep(&mut self, message: Value) {
        let Some(messages) = &mut self.messages else { return };
        let mut since_question = messages.iter_mut().rev().take_while(|known| known["role"] != "user");
        match since_question.find(|known| known["id"] == message["id"]) {
            Some(known) => *known = message,
            None => messages.push(message),
        }
    }

    fn say(&mut self, part: Part, mut delta: String, out: &mut Vec<Value>) {
        let (kind, role) = if part == Part::Reasoning { ("REASONING", "reasoning") } else { ("TEXT", "assistant") };
        let id = self.id(part);
        if self.open.is_none() {
            self.blank_start += &delta;
            if is_blank(&delta) {
                return;
            }
            (self.open, self.has_drawn, delta) = (Some(part), true, std::mem::take(&mut self.blank_start));
            self.has_reasoned |= part == Part::Reasoning;
            out.extend((part == Part::Reasoning).then(|| json!({"type": "REASONING_START", "messageId": id})));
            out.push(json!({"type": format!("{kind}_MESSAGE_START"), "messageId": id, "role": role}));
        }
        out.push(json!({"type": format!("{kind}_MESSAGE_CONTENT"), "messageId": id, "delta": delta}));
    }

    fn close_part(&mut self, out: &mut Vec<Value>) {
        self.blank_start.clear();
        let Some(part) = self.open.take() else { return };
        let ends: &[_] =
            if part == Part::Reasoning { &["REASONING_MESSAGE_END", "REASONING_END"] } else { &["TEXT_MESSAGE_END"] };
        out.extend(ends.iter().map(|end| json!({"type": end, "messageId": self.id(part)})));
    }

    fn take_back_attempt(&mut self, out: &mut Vec<Value>) {
        self.close_part(out);
        self.keep_earlier_steps();
        self.keep_reasoning(String::new());
        self.forget_later_replies();
        out.extend(std::mem::take(&mut self.has_drawn).then(|| self.snapshot()));
    }

    /// Messages that were read from the store just now lack the steps of a turn that is still running.
    fn keep_earlier_steps(&mut self) {
        let Some(messages) = self.messages.take() else { return };
        let mut again = Self { prefix: self.prefix.clone(), ..Self::default() };
        let first_reply = again.id(Part::Text);
        let has_them = messages.iter().any(|message| message["id"] == first_reply);
        again.messages = Some(messages);
        for event in std::mem::take(&mut self.unkept).into_iter().filter(|_| !has_them) {
            again.has_reasoned =
                matches!(&event, AgentEvent::ModelMessage { message, .. } if !reasoning_of(message).is_empty());
            again.step(event, &mut Vec::new());
        }
        self.messages = again.messages;
    }

    /// Messages that were read from the store just now may be ahead of the events.
    fn forget_later_replies(&mut self) {
        let (id, Some(messages)) = (self.id(Part::Text), &mut self.messages) else { return };
        messages.truncate(messages.iter().rposition(|message| message["id"] == id).unwrap_or(messages.len()));
    }

    fn keep_reasoning(&mut self, content: String) {
        if std::mem::take(&mut self.has_reasoned) {
            self.keep(json!({"id": self.id(Part::Reasoning), "role": "reasoning", "content": content}));
        }
    }

    fn finish_reply(&mut self, message: &Message, out: &mut Vec<Value>) {
        self.keep_reasoning(reasoning_of(message));
        let (id, text) = (self.id(Part::Text), message.text());
        self.calls = message.calls().cloned().collect();
        let mut kept = json!({"id": id, "role": "assistant"});
        if !text.is_empty() {
            kept["content"] = text.into();
        }
        if !self.calls.is_empty() {
            message.calls().for_each(|call| show_call(call, Some(&id), out));
            kept["toolCalls"] = message.calls().map(listed).collect();
        }
        if kept.get("content").or(kept.get("toolCalls")).is_some() {
            self.keep(kept);
        }
        (self.step, self.has_drawn) = (self.step + 1, false);
    }

    /// The index of the message that holds a call.
    fn holder_of(&self, call: &str) -> Option<usize> {
        let holds = |message: &Value| {
            message["toolCalls"].as_array().is_some_and(|calls| calls.iter().any(|known| known["id"] == call))
        };
        self.messages.as_ref()?.iter().rposition(holds)
    }

    /// Shows the input that really runs, or that is to be approved. Sent again, a call replaces the client's copy.
    fn correct_call(&mut self, call: &ToolUse, out: &mut Vec<Value>) {
        let Some(index) = self.holder_of(&call.tool_use_id) else {
            let is_as_shown = self.calls.contains(call);
            return if self.messages.is_none() && !is_as_shown {
                show_call(call, None, out)
            };
        };
        let Some(holder) = self.messages.as_mut().map(|messages| &mut messages[index]) else { return };
        let parent = holder["id"].as_str().map(String::from);
        for known in holder["toolCalls"].as_array_mut().into_iter().flatten() {
            if known["id"] == call.tool_use_id && known["function"] != listed(call)["function"] {
                *known = listed(call);
                show_call(call, parent.as_ref(), out);
            }
        }
    }

    /// The result of a front end's own tool replaces the message that brought it, with what the model was told.
    fn show_result(&mut self, result: &ToolResult, client_id: Option<String>, out: &mut Vec<Value>) {
        let (call, content) = (&result.tool_use_id, result.text());
        let id = client_id.unwrap_or_else(|| format!("{}result-{call}", self.prefix));
        out.push(json!({"type": "TOOL_CALL_RESULT", "messageId": id, "toolCallId": call, "role": "tool", "content": content}));
        let (holder, Some(messages)) = (self.holder_of(call), &mut self.messages) else { return };
        // The client puts it behind its call's other results.
        let first = holder.map_or(messages.len(), |holder| holder + 1);
        let results = messages[first..].iter().take_while(|message| message["role"] == "tool").count();
        let kept = json!({"id": id, "role": "tool", "toolCallId": call, "content": content});
        match messages[first..first + results].iter_mut().find(|known| known["id"] == id) {
            Some(known) => *known = kept,
            None => messages.insert(first + results, kept),
        }
    }
}

fn reasoning_of(message: &Message) -> String {
    let parts = message.content.iter().filter_map(|block| match block {
        Block::Reasoning(reasoning) if !is_blank(&reasoning.text) => Some(reasoning.text.as_str()),
        _ => None,
    });
    parts.collect()
}

fn user_content(message: &Message, urls: &FileUrls) -> Value {
    let text = message.text();
    if message.files().next().is_none() {
        return text.into();
    }
    let files = message.files().map(|file| {
        let kind = if file.kind() == FileKind::Image { "image" } else { "document" };
        let source = json!({"type": "url", "value": urls(file), "mimeType": file.media_type});
        json!({"type": kind, "source": source, "metadata": {"filename": file.name}})
    });
    (!text.is_empty()).then(|| json!({"type": "text", "text": text})).into_iter().chain(files).collect()
}

fn listed(call: &ToolUse) -> Value {
    json!({
        "id": call.tool_use_id, "type": "function",
        "function": {"name": call.name, "arguments": call.input.to_string()},
    })
}

fn show_call(call: &ToolUse, parent: Option<&String>, out: &mut Vec<Value>) {
    let id = &call.tool_use_id;
    out.push(
        json!({"type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": call.name, "parentMessageId": parent}),
    );
    out.push(json!({"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": call.input.to_string()}));
    out.push(json!({"type": "TOOL_CALL_END", "toolCallId": id}));
}

fn token_usage(usage: Usage) -> Value {
    let mut counts = json!(usage.cached(0, 0));
    let cached = [
        ("cachedInputTokens", usage.cache_read_input_tokens),
        ("cacheWriteInputTokens", usage.cache_write_input_tokens),
    ];
    cached.into_iter().filter(|(_, tokens)| *tokens > 0).for_each(|(name, tokens)| counts[name] = tokens.into());
    counts
}

/// A front end answers its own tools with `tool` messages, so only approvals are interrupts here.
fn outcome(done: &Done) -> Value {
    let (for_client, approvals): (Vec<_>, Vec<_>) = done.interrupts.iter().partition(|open| open.is_for_client());
    let describe = |open: &Interrupt| json!({"id": open.id, "reason": "tool_call", "toolCallId": open.tool_use.tool_use_id, "message": open.reason});
    let pending: Vec<_> = for_client.iter().map(|open| &open.tool_use.tool_use_id).collect();
    match done.stop_reason {
        StopReason::Cancelled => json!({"type": "cancelled"}),
        _ if !approvals.is_empty() => {
            json!({"type": "interrupt", "interrupts": approvals.into_iter().map(describe).collect::<Value>()})
        }
        _ if !pending.is_empty() => json!({"type": "success", "pendingToolCallIds": pending}),
        _ => json!({"type": "success"}),
    }
}
