//! One path through the tree.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{TurnKind, TurnRecord};
use crate::protocol::{Component, EventId, Interrupt, Message, ToolResult};

/// The end of a path. Both ids are 0 at the start of a conversation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub message: EventId,
    /// A turn may add no message, as one that fails does, so the message alone does not say which turn was last.
    pub turn: EventId,
}

/// A message in the tree.
#[derive(Clone, Debug)]
pub struct Node {
    /// The event that added it, so a child's id is greater than its parent's.
    pub id: EventId,
    pub parent: EventId,
    /// 0 for a message of format 1, which kept no record of turns.
    pub turn: EventId,
    /// It has no content if its row is damaged.
    pub message: Arc<Message>,
    /// What its calls drew.
    pub components: Vec<Component>,
}

/// A step that has paused. It joins the tree once each of its calls has a result.
pub struct OpenStep {
    /// The turn in which its answer began.
    pub answer: EventId,
    pub message: Arc<Message>,
    pub results: Vec<ToolResult>,
    pub components: Vec<Component>,
    pub interrupts: Vec<Interrupt>,
}

/// A stretch of one path, oldest first.
#[derive(Default)]
pub struct Path {
    pub nodes: Vec<Node>,
    pub turns: Vec<TurnRecord>,
    pub open_step: Option<OpenStep>,
    /// A turn that is running has replaced the answer of the last of `turns`.
    pub is_last_answer_replaced: bool,
}

impl Path {
    /// As `before`, it gives the stretch that leads to this one.
    pub fn older_cursor(&self) -> Option<EventId> {
        self.nodes.first().filter(|oldest| oldest.parent != 0).map(|oldest| oldest.id)
    }

    /// Leaves out the end of an answer whose question is on an older stretch, unless that is all there is.
    pub fn start_at_question(&mut self) {
        let first = self.nodes.iter().position(|node| node.message.is_prompt());
        if let (Some(first), Some(_)) = (first, self.older_cursor()) {
            let turn = self.nodes[first].turn;
            self.nodes.drain(..first);
            self.turns.retain(|record| record.id >= turn);
        }
    }

    /// The turn's answer is on another branch, so at most its question is on this path.
    pub fn is_answered_elsewhere(&self, index: usize) -> bool {
        let turn = &self.turns[index];
        match self.turns.get(index + 1) {
            Some(next) if next.continues.is_some() => false,
            Some(next) => next.kind == TurnKind::Regenerate || next.base.message != turn.last_message,
            None => self.is_last_answer_replaced,
        }
    }

    /// How the turn ended no longer describes this path: its answer was replaced, or has gone on since.
    pub fn is_superseded(&self, index: usize) -> bool {
        let mut later = self.turns[index + 1..].iter().filter(|turn| turn.kind != TurnKind::Blocked);
        let has_gone_on = later.next().is_some_and(|next| next.continues.is_some());
        self.is_answered_elsewhere(index) || has_gone_on && self.turns[index].kind != TurnKind::Blocked
    }
}
