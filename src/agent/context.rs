//! What the model is sent of a conversation: a pure function of a path and of limits.
//!
//! How a message is sent does not depend on the messages after it. So between two summaries each request extends the
//! one before, and the service's prompt cache has all but the new part.

use super::{History, OLD_RESULT_MAX_BYTES, state::RefusedReasoning};
use crate::{
    model::history::{self, Exchange, Included, Rules},
    protocol::{Block, EventId, FileKind},
};

/// A result is never cut shorter than this.
const SHORTEST_RESULT: usize = 500;

/// How much of the conversation is sent. A refusal lowers these for the rest of the turn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// Messages from before the current turn.
    max_earlier: usize,
    result_max_bytes: usize,
    with_summary: bool,
}

/// What a request held.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    /// Messages from before the current turn.
    earlier: usize,
    pub message_bytes: usize,
    /// Those of the system prompt and the tools.
    pub fixed_bytes: usize,
    /// A text file counts as one.
    longest_result: usize,
    has_summary: bool,
    pub has_earlier_reasoning: bool,
    pub has_reasoning: bool,
}

pub struct ContextRules<'a> {
    pub max_messages: usize,
    pub limits: Limits,
    pub refused_reasoning: Option<RefusedReasoning>,
    pub refused_prompts: &'a [EventId],
    pub repair: Rules<'a>,
}

/// The summary, and the most recent whole turns that fit. The current turn always goes.
pub fn build<'a>(history: &'a History, rules: &ContextRules) -> (Vec<Exchange<'a>>, Extent) {
    let (messages, current, limits) = (&history.messages, history.last_turn(), rules.limits);
    let refused = history.still_unanswered(rules.refused_prompts);
    let include = |at: usize| {
        let is_old = at < current && history.ids[at] <= history.old_up_to;
        let with_reasoning = match rules.refused_reasoning {
            None => !is_old,
            Some(RefusedReasoning::Earlier { up_to }) => at > current && history.ids[at] > up_to,
            Some(RefusedReasoning::All) => false,
        };
        let result_max_bytes = limits.result_max_bytes.min(if is_old { OLD_RESULT_MAX_BYTES } else { usize::MAX });
        Included {
            message: &messages[at],
            is_left_out: refused.contains(&history.ids[at]),
            with_reasoning,
            result_max_bytes,
        }
    };
    let included: Vec<_> = (0..messages.len()).map(include).collect();
    let summary = history.summary.as_ref().filter(|_| limits.with_summary).map(|summary| summary.text.as_str());
    let from = |start: usize| (start, history::repair(summary, &included[start..], rules.repair));

    let oldest = current.saturating_sub(limits.max_earlier).max(messages.len().saturating_sub(rules.max_messages));
    // Repair may add a message, so a window that looks as if it fits is measured again.
    let mut windows = (oldest..current).filter(|at| messages[*at].starts_turn()).map(from);
    let (start, sent) = windows.find(|(_, sent)| sent.len() <= rules.max_messages).unwrap_or_else(|| from(current));
    let extent = Extent::of(&included[start..], current - start, rules.repair.model);
    (sent, Extent { has_summary: summary.is_some(), ..extent })
}

impl Extent {
    fn of(included: &[Included], earlier: usize, model: &str) -> Self {
        let is_signed = |block: &Block| block.as_call().is_some_and(|call| call.extra_content.is_some());
        let has_reasoning = |Included { message, with_reasoning, .. }: &Included| {
            *with_reasoning
                && message.metadata.as_ref().is_some_and(|metadata| metadata.model.as_deref() == Some(model))
                && message.content.iter().any(|block| matches!(block, Block::Reasoning(_)) || is_signed(block))
        };
        let result_bytes = |included: &Included| {
            let results = included.message.content.iter().filter_map(Block::as_result);
            let text_files = included.message.files().filter(|file| file.kind() == FileKind::Text);
            let lengths = results.map(|result| result.text().len()).chain(text_files.map(|file| file.size));
            lengths.map(|bytes| bytes.min(included.result_max_bytes)).max()
        };
        Self {
            earlier,
            longest_result: included.iter().filter_map(result_bytes).max().unwrap_or(0),
            has_earlier_reasoning: included[..earlier].iter().any(has_reasoning),
            has_reasoning: included.iter().any(has_reasoning),
            ..Self::default()
        }
    }

    pub fn is_mostly_one_result(&self) -> bool {
        self.longest_result > SHORTEST_RESULT.max(self.message_bytes / 2)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_earlier: usize::MAX, result_max_bytes: usize::MAX, with_summary: true }
    }
}

impl Limits {
    /// Takes away half of whatever weighs most. `false` if nothing is left to take away.
    pub fn shrink(&mut self, sent: &Extent) -> bool {
        if sent.earlier > 0 && !sent.is_mostly_one_result() {
            self.max_earlier = sent.earlier / 2;
        } else if sent.longest_result > SHORTEST_RESULT {
            self.result_max_bytes = SHORTEST_RESULT.max(sent.longest_result / 2);
        } else if sent.has_summary {
            self.with_summary = false;
        } else {
            return false;
        }
        true
    }
}
