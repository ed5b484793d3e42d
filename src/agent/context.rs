//! What the model is sent of a conversation: a pure function of a path and of limits.

use super::{History, state::RefusedReasoning};
use crate::{
    model::history::{self, Exchange, Included, Part, Rules},
    protocol::Block,
};

/// A result is never cut shorter than this.
const SHORTEST_RESULT: usize = 500;

/// How much of the conversation is sent. A refusal lowers these for the rest of the turn.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Messages from before the current turn.
    max_earlier: usize,
    result_max_bytes: usize,
}

/// What a request held.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    /// Messages from before the current turn.
    pub earlier: usize,
    pub bytes: usize,
    longest_result: usize,
    pub has_earlier_reasoning: bool,
    pub has_reasoning: bool,
}

pub struct ContextRules<'a> {
    pub max_messages: usize,
    pub limits: Limits,
    pub refused_reasoning: Option<RefusedReasoning>,
    pub repair: Rules<'a>,
}

/// The most recent whole turns that fit. The current turn always goes.
pub fn build<'a>(history: &'a History, rules: &ContextRules) -> (Vec<Exchange<'a>>, Extent) {
    let messages = &history.messages;
    let starts_turn = |&at: &usize| messages[at].is_prompt() || messages[at].is_direct_call();
    let current = (0..messages.len()).rfind(starts_turn).unwrap_or(0);
    let include = |at: usize| Included {
        message: &messages[at],
        with_reasoning: match rules.refused_reasoning {
            None => true,
            Some(RefusedReasoning::Earlier { up_to }) => at > current && history.ids[at] > up_to,
            Some(RefusedReasoning::All) => false,
        },
        result_max_bytes: rules.limits.result_max_bytes,
    };
    let included: Vec<_> = (0..messages.len()).map(include).collect();
    let oldest =
        current.saturating_sub(rules.limits.max_earlier).max(messages.len().saturating_sub(rules.max_messages));
    // Repair may add a message, so a window that looks as if it fits is measured again.
    let mut windows =
        (oldest..current).filter(starts_turn).map(|start| (start, history::repair(&included[start..], rules.repair)));
    let (start, sent) = windows
        .find(|(_, sent)| sent.len() <= rules.max_messages)
        .unwrap_or_else(|| (current, history::repair(&included[current..], rules.repair)));
    let extent = Extent::of(&included[start..], current - start, &sent, rules.repair.model);
    (sent, extent)
}

impl Extent {
    fn of(included: &[Included], earlier: usize, sent: &[Exchange], model: &str) -> Self {
        let is_signed = |block: &Block| block.as_call().is_some_and(|call| call.extra_content.is_some());
        let has_reasoning = |Included { message, with_reasoning, .. }: &Included| {
            *with_reasoning
                && message.metadata.as_ref().is_some_and(|metadata| metadata.model.as_deref() == Some(model))
                && message.content.iter().any(|block| matches!(block, Block::Reasoning(_)) || is_signed(block))
        };
        let result_bytes = |included: &Included| {
            let results = included.message.content.iter().filter_map(Block::as_result);
            results.map(|result| result.text().len().min(included.result_max_bytes)).max()
        };
        Self {
            earlier,
            bytes: sent.iter().flat_map(|exchange| &exchange.parts).map(Part::bytes).sum(),
            longest_result: included.iter().filter_map(result_bytes).max().unwrap_or(0),
            has_earlier_reasoning: included[..earlier].iter().any(has_reasoning),
            has_reasoning: included.iter().any(has_reasoning),
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_earlier: usize::MAX, result_max_bytes: usize::MAX }
    }
}

impl Limits {
    /// Halves the longest results if one makes up half of what was sent, and otherwise the earlier history. `false` if
    /// nothing is left to take away.
    pub fn shrink(&mut self, sent: &Extent) -> bool {
        let can_cut = sent.longest_result > SHORTEST_RESULT;
        if can_cut && (sent.earlier == 0 || sent.longest_result > sent.bytes / 2) {
            self.result_max_bytes = SHORTEST_RESULT.max(sent.longest_result / 2);
        } else {
            self.max_earlier = sent.earlier / 2;
        }
        can_cut || sent.earlier > 0
    }
}
