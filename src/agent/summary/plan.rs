//! Which turns a summary is to stand for, and the text that it is written from.

use std::fmt::Write;

use crate::{
    agent::{History, OLD_RESULT_MAX_BYTES, weigh},
    protocol::{Block, EventId, Message, Role, as_text, clip},
};

/// Of a call's input or result. `recall` has the rest.
const START_BYTES: usize = 1000;
const END_BYTES: usize = 400;

/// Messages as plain text. Tool blocks would need the tools, and would invite calls.
pub struct Transcript {
    pub text: String,
    /// Where each turn ends, with its last message.
    turn_ends: Vec<(usize, EventId)>,
}

/// How many messages to summarise after a turn. The newest turns stay word for word: the last if it takes no more than
/// a quarter of the limit, and others within an eighth. The last also stays if it has files, since the user will ask more
/// about them, and a summary cannot stand for one.
pub fn count_to_summarise(history: &History, limit_bytes: usize) -> usize {
    let (mut count, mut kept_bytes) = (history.messages.len(), 0);
    for (at, message) in history.messages.iter().enumerate().rev() {
        kept_bytes += weigh(message, OLD_RESULT_MAX_BYTES);
        let keeps_files =
            count == history.messages.len() && history.messages[history.last_turn()].files().next().is_some();
        if !keeps_files && kept_bytes > limit_bytes / if count == history.messages.len() { 4 } else { 8 } {
            break;
        }
        if message.starts_turn() {
            count = at;
        }
    }
    // Long results are cut only with a summary, so there has to be one even if all would fit once they are.
    let second_turn = history.messages.iter().skip(1).position(|message| message.starts_turn());
    count.max(second_turn.map_or(0, |after_first| after_first + 1))
}

impl Transcript {
    pub fn of(history: &History, count: usize, refused_prompts: &[EventId]) -> Self {
        let refused = history.still_unanswered(refused_prompts);
        let (mut text, mut turn_ends) = (String::new(), Vec::new());
        for (at, message) in history.messages[..count].iter().enumerate() {
            if !refused.contains(&history.ids[at]) {
                write_message(message, &mut text);
            }
            if at + 1 == count || history.messages[at + 1].starts_turn() {
                turn_ends.push((text.len(), history.ids[at]));
            }
        }
        Self { text, turn_ends }
    }

    /// As many whole turns from `start` on as fit, with their last message; or else part of one.
    pub fn piece(&self, start: usize, max_bytes: usize) -> (&str, Option<EventId>) {
        match self.turn_ends.iter().rfind(|(end, _)| (start + 1..=start + max_bytes).contains(end)) {
            Some(&(end, last_message)) => (&self.text[start..end], Some(last_message)),
            None => (clip(&self.text[start..], max_bytes), None),
        }
    }
}

fn write_message(message: &Message, out: &mut String) {
    let speaker = if message.role == Role::User || message.is_direct_call() { "User" } else { "Assistant" };
    if let Some(seen) = message.metadata.as_ref().and_then(|metadata| metadata.page_context.as_ref()) {
        _ = writeln!(out, "User was looking at: {}", abridged(&seen.to_string()));
    }
    for block in &message.content {
        _ = match block {
            Block::Text(text) => writeln!(out, "{speaker}: {text}"),
            Block::ToolUse(call) => {
                writeln!(out, "{speaker} called {} with {}", call.name, abridged(&as_text(&call.exact_input())))
            }
            Block::ToolResult(result) if result.is_error() => writeln!(out, "Error: {}", abridged(&result.text())),
            Block::ToolResult(result) => writeln!(out, "Result: {}", abridged(&result.text())),
            Block::File(file) => writeln!(out, "{speaker} attached the file {} (id {})", file.name, file.file_id),
            Block::Reasoning(_) | Block::Unknown(_) => Ok(()),
        };
    }
    out.push('\n');
}

fn abridged(text: &str) -> String {
    if text.len() <= START_BYTES + END_BYTES {
        return text.into();
    }
    format!("{} […] {}", clip(text, START_BYTES), &text[text.ceil_char_boundary(text.len() - END_BYTES)..])
}
