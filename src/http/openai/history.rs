//! From a request's entries to the history that a turn opens with.

use std::collections::HashSet;

use super::{error::invalid, input::Entry};
use crate::{
    agent::{Prompt, Response},
    http::error::Result,
    protocol::{Block, Message, ResultStatus, Role, ToolResult, clip, is_blank},
};

/// Models want the user to speak first, and many chats open with a greeting.
const BEGINNING: &str = "(The conversation begins.)";

struct Builder {
    field: &'static str,
    prompts: Vec<Prompt>,
    /// The step that is being read: what the assistant said, the results so far, and the calls that lack one.
    said: Vec<Block>,
    results: Vec<Block>,
    unanswered: HashSet<String>,
}

pub fn beginning() -> Prompt {
    Prompt { text: BEGINNING.into(), ..Prompt::default() }
}

/// System messages are passed over.
pub fn prompts(field: &'static str, entries: Vec<Entry>) -> Result<Vec<Prompt>> {
    let (prompts, said, results, unanswered) = Default::default();
    let mut builder = Builder { field, prompts, said, results, unanswered };
    let last_from_model = entries.iter().rposition(Entry::is_from_model);
    for (at, entry) in entries.into_iter().enumerate() {
        builder.add(entry, Some(at) > last_from_model)?;
    }
    builder.end_step()?;
    let prompts = builder.prompts;
    if prompts.last().and_then(|last| last.answer.last()).is_some_and(|last| last.role == Role::Assistant) {
        return Err(invalid(field, "must end with a user's message that is not blank, or with a tool's result."));
    }
    Ok(prompts)
}

impl Builder {
    fn add(&mut self, entry: Entry, is_new: bool) -> Result<()> {
        if entry.is_from_model() && !self.results.is_empty() && self.unanswered.is_empty() {
            self.end_step()?;
        }
        match entry {
            Entry::User(text, attachments) if !is_blank(&text) || !attachments.is_empty() => {
                self.end_step()?;
                self.prompts.push(Prompt { text, attachments, ..Prompt::default() });
            }
            Entry::Reply(text) if !is_blank(&text) => {
                let gap = if matches!(self.said.last(), Some(Block::Text(_))) { "\n\n" } else { "" };
                self.said.push(Block::Text(format!("{gap}{text}")));
            }
            Entry::Call(call, result) => {
                self.unanswered.extend(result.is_none().then(|| call.tool_use_id.clone()));
                self.results.extend(result.map(Block::ToolResult));
                self.said.push(Block::ToolUse(call));
            }
            Entry::Response(id, Response::Result { value, .. }) if self.unanswered.remove(&id) => {
                self.results.push(Block::ToolResult(ToolResult::new(&id, ResultStatus::Success, value)));
            }
            // The call that followed says how an earlier approval went.
            Entry::Response(_, Response::Approve(_) | Response::Decline(_)) if !is_new => {}
            Entry::Response(id, _) => {
                return Err(invalid(
                    self.field,
                    format!("answers {:?}, but no call with that id is waiting.", clip(&id, 100)),
                ));
            }
            Entry::User(..) | Entry::Reply(_) | Entry::System(_) | Entry::ApprovalRequest(_) => {}
        }
        Ok(())
    }

    fn end_step(&mut self) -> Result<()> {
        if let Some(id) = self.unanswered.iter().min() {
            return Err(invalid(self.field, format!("has no result for the call {:?}.", clip(id, 100))));
        }
        for (role, blocks) in [(Role::Assistant, &mut self.said), (Role::User, &mut self.results)] {
            if !blocks.is_empty() {
                let mut prompt = self.prompts.pop().unwrap_or_else(beginning);
                prompt.answer.push(Message::new(role, std::mem::take(blocks)));
                self.prompts.push(prompt);
            }
        }
        Ok(())
    }
}
