//! Assembles a model's chunks into blocks, and into the events that announce them, one block at a time.

use std::{collections::HashSet, sync::Arc};

use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::History;
use crate::{
    model::{Chunk, history::is_legal_call_id},
    protocol::{
        AgentEvent, Block, BlockStart, Delta, Latency, Message, Metadata, ModelEvent, Reasoning, Role, StopReason,
        ToolUse, Usage, clip, is_blank, read_input,
    },
};

/// A model can make up a name of any length, and it is stored and sent in several events.
const NAME_MAX_BYTES: usize = 200;
/// A shorter id may be a counter, such as `call_0`, that an older message also has.
const SHORTEST_RANDOM_ID: usize = 16;

/// All that the model said in one attempt.
pub struct Reply {
    pub message: Arc<Message>,
    pub stop_reason: StopReason,
}

#[derive(Default)]
pub struct ReplyBuilder {
    /// For the turn to emit.
    pub events: Vec<AgentEvent>,
    blocks: Vec<Block>,
    open: Option<Open>,
    /// Chunks that came in the middle of the open call's input. Some servers interleave their calls.
    held: Vec<Chunk>,
    /// The slots of closed calls, each with its index in `blocks`.
    closed: Vec<(usize, usize)>,
    has_started: bool,
    stop_reason: Option<StopReason>,
    usage: Option<Usage>,
    phase: Option<String>,
}

enum Open {
    Text(String),
    Reasoning(Reasoning),
    Call { slot: usize, call: Box<ToolUse>, json: String },
}

impl ReplyBuilder {
    pub fn push(&mut self, chunk: Chunk, history: &History) {
        match chunk {
            Chunk::Stop(stop_reason) => self.stop_reason = Some(stop_reason),
            Chunk::Usage(usage) => self.usage = Some(usage),
            Chunk::Phase(phase) => self.phase = Some(clip(&phase, NAME_MAX_BYTES).into()),
            Chunk::Held(_) => {}
            Chunk::BlockEnd => self.end_signed_reasoning(),
            chunk if chunk.content_bytes() == 0 => {}
            chunk if self.belongs_to_open_block(&chunk) => self.extend_open_block(chunk),
            chunk if self.is_amid_call() => self.held.push(chunk),
            chunk => self.start_block_with(chunk, history),
        }
    }

    /// Other blocks end when the next one starts. Two signatures would run together.
    fn end_signed_reasoning(&mut self) {
        match &self.open {
            Some(Open::Reasoning(reasoning)) if reasoning.is_signed() => self.close_block(),
            _ if !self.held.is_empty() => self.held.push(Chunk::BlockEnd),
            _ => {}
        }
    }

    fn belongs_to_open_block(&self, chunk: &Chunk) -> bool {
        match (chunk, &self.open) {
            (Chunk::Text(_), Some(Open::Text(_))) | (Chunk::Signature(_), Some(Open::Reasoning(_))) => true,
            (Chunk::Reasoning(_), Some(Open::Reasoning(reasoning))) => !reasoning.is_signed(),
            (Chunk::CallInput { slot, .. } | Chunk::CallExtra { slot, .. }, Some(Open::Call { slot: open, .. })) => {
                slot == open
            }
            _ => false,
        }
    }

    fn extend_open_block(&mut self, chunk: Chunk) {
        match (chunk, &mut self.open) {
            (Chunk::Text(text), Some(Open::Text(so_far))) => {
                so_far.push_str(&text);
                self.events.push(Delta::Text { text }.into());
            }
            (Chunk::Reasoning(text), Some(Open::Reasoning(so_far))) => {
                so_far.text.push_str(&text);
                self.events.push(Delta::Reasoning { text }.into());
            }
            (Chunk::Signature(part), Some(Open::Reasoning(so_far))) => {
                so_far.signature.get_or_insert_default().push_str(&part)
            }
            (Chunk::CallInput { json: input, .. }, Some(Open::Call { json, .. })) => {
                json.push_str(&input);
                self.events.push(Delta::ToolInput { input }.into());
            }
            (Chunk::CallExtra { extra, .. }, Some(Open::Call { call, .. })) => call.extra_content = Some(extra),
            _ => {}
        }
    }

    /// More of the open call's input may be to come. Once one chunk is held, so are all after it, to keep their order.
    fn is_amid_call(&self) -> bool {
        let Some(Open::Call { json, .. }) = &self.open else { return false };
        !self.held.is_empty() || serde_json::from_str::<IgnoredAny>(json).is_err()
    }

    fn start_block_with(&mut self, chunk: Chunk, history: &History) {
        match chunk {
            Chunk::Text(_) => {
                self.open_block(Open::Text(String::new()));
                self.extend_open_block(chunk);
            }
            Chunk::Reasoning(_) | Chunk::Signature(_) => {
                self.open_block(Open::Reasoning(Reasoning::default()));
                self.extend_open_block(chunk);
            }
            Chunk::ReasoningStart(extra) => {
                self.open_block(Open::Reasoning(Reasoning { extra_content: Some(extra), ..Reasoning::default() }));
            }
            Chunk::RedactedReasoning(data) => {
                self.open_block(Open::Reasoning(Reasoning { redacted_content: Some(data), ..Reasoning::default() }));
                self.close_block();
            }
            Chunk::CallStart { slot, id, name } => self.open_call(slot, id, &name, history),
            Chunk::CallExtra { slot, extra } => self.amend_closed_call(slot, extra),
            // Input for a call whose input was already whole.
            _ => {}
        }
    }

    fn open_call(&mut self, slot: usize, id: String, name: &str, history: &History) {
        // Closed first, so that its id counts as taken.
        self.close_block();
        let call = ToolUse::new(clip(name, NAME_MAX_BYTES).into(), self.unique_id(id, history), Map::new().into());
        let start = BlockStart::ToolUse { name: call.name.clone(), tool_use_id: call.tool_use_id.clone() };
        self.open_block(Open::Call { slot, call: call.into(), json: String::new() });
        self.events.push(ModelEvent::BlockStart { start }.into());
    }

    fn amend_closed_call(&mut self, slot: usize, extra: Box<Value>) {
        let index = self.closed.iter().find(|(closed, _)| *closed == slot).map(|(_, index)| *index);
        if let Some(Block::ToolUse(call)) = index.and_then(|index| self.blocks.get_mut(index)) {
            call.extra_content = Some(extra);
        }
    }

    pub fn has_text(&self) -> bool {
        matches!(&self.open, Some(Open::Text(text)) if !is_blank(text))
            || self.blocks.iter().any(|block| block.as_text().is_some())
    }

    /// The text of a reply that ends its turn by the model's own choice, or at the output limit.
    pub fn final_answer(&self) -> Option<String> {
        let has_calls = !self.closed.is_empty() || matches!(self.open, Some(Open::Call { .. }));
        let is_answer = if self.is_whole() { !has_calls } else { self.stop_reason == Some(StopReason::MaxTokens) };
        let open = if let Some(Open::Text(text)) = &self.open { Some(text.as_str()) } else { None };
        is_answer.then(|| self.blocks.iter().filter_map(Block::as_text).chain(open).collect())
    }

    pub fn usage_event(&self, latency_ms: u64) -> Option<AgentEvent> {
        self.usage.map(|usage| ModelEvent::Metadata { usage, metrics: Latency { latency_ms } }.into())
    }

    /// Makes the reply end with what it has: no call, and no signature that may be partial.
    pub fn cut_short(&mut self, stop_reason: StopReason) {
        if let Some(Open::Reasoning(reasoning)) = &mut self.open {
            (reasoning.signature, reasoning.extra_content) = (None, None);
        }
        self.held.clear();
        self.stop_reason = Some(stop_reason);
    }

    pub fn finish(&mut self, history: &History, model: Option<String>, latency_ms: u64) -> Reply {
        while !self.held.is_empty() {
            self.close_block();
            std::mem::take(&mut self.held).into_iter().for_each(|chunk| self.push(chunk, history));
        }
        self.start_message();
        self.close_block();
        let is_call = |block: &Block| matches!(block, Block::ToolUse(_));
        let stop_reason = match self.stop_reason {
            // Servers differ in which of these they give, so the content decides.
            _ if self.is_whole() && self.blocks.iter().any(is_call) => StopReason::ToolUse,
            None | Some(StopReason::ToolUse) => StopReason::EndTurn,
            Some(stop_reason) => stop_reason,
        };
        self.blocks.retain(|block| stop_reason == StopReason::ToolUse || !is_call(block));
        self.events.push(ModelEvent::MessageStop { stop_reason }.into());
        self.events.extend(self.usage_event(latency_ms));

        let mut message = Message::new(Role::Assistant, std::mem::take(&mut self.blocks));
        let (usage, phase) = (self.usage, self.phase.take());
        message.metadata = model.map(|model| Metadata { usage, model: Some(model), phase, ..Metadata::default() });
        let message = Arc::new(message);
        self.events.push(AgentEvent::ModelMessage { message: message.clone(), stop_reason });
        Reply { message, stop_reason }
    }

    fn is_whole(&self) -> bool {
        matches!(self.stop_reason, None | Some(StopReason::EndTurn | StopReason::ToolUse | StopReason::StopSequence))
    }

    fn start_message(&mut self) {
        if !std::mem::replace(&mut self.has_started, true) {
            self.events.push(ModelEvent::MessageStart { role: Role::Assistant }.into());
        }
    }

    fn open_block(&mut self, block: Open) {
        self.start_message();
        self.close_block();
        self.open = Some(block);
    }

    fn close_block(&mut self) {
        let Some(open) = self.open.take() else { return };
        self.events.push(ModelEvent::BlockStop.into());
        let block = match open {
            Open::Text(text) => Block::Text(text),
            Open::Reasoning(reasoning) => Block::Reasoning(reasoning),
            Open::Call { .. } if !self.is_whole() => return,
            Open::Call { slot, mut call, json } => {
                match read_input(&json) {
                    Ok(input) => call.set_input(input),
                    Err(problem) => call.input_error = Some(problem),
                }
                self.closed.push((slot, self.blocks.len()));
                Block::ToolUse(*call)
            }
        };
        if !block.is_blank() {
            self.events.push(AgentEvent::ContentBlock { content_block: block.clone() });
            self.blocks.push(block);
        }
    }

    /// Clients match results and components to calls by id, so one that may be in use is replaced.
    fn unique_id(&self, id: String, history: &History) -> String {
        let blocks = history.messages.iter().flat_map(|message| &message.content).chain(&self.blocks);
        let taken: HashSet<_> = blocks.filter_map(Block::as_call).map(|call| &call.tool_use_id).collect();
        let may_be_taken = taken.contains(&id) || history.is_partial() && id.len() < SHORTEST_RANDOM_ID;
        if is_legal_call_id(&id) && !may_be_taken { id } else { ToolUse::new_id() }
    }
}
