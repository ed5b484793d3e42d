//! The part of a path that a turn has at hand, and how it reaches the rest.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    conversation::Node,
    model::history::FRAMING_BYTES,
    protocol::{Block, Error, EventId, File, FileInfo, Message},
};

/// What is sent of a result once it counts as old.
pub const OLD_RESULT_MAX_BYTES: usize = 2000;

/// The end of the path that a turn is on, oldest first.
#[derive(Default)]
pub struct History {
    pub messages: Vec<Arc<Message>>,
    /// For each message, the event that added it.
    pub ids: Vec<EventId>,
    /// The message before the first of these; 0 if there is none.
    pub before: EventId,
    pub summary: Option<Summary>,
    /// Messages up to this one are old: their results and text files are cut, and their reasoning is left out.
    pub old_up_to: EventId,
    /// `None` outside any session.
    pub archive: Option<Arc<dyn Archive>>,
}

/// It stands for one path, from its start to one message, and so serves every branch below that message.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub last_message: EventId,
    /// The newest message when it was written. The request changes then anyway, so those up to here become old.
    pub written_after: EventId,
    pub text: String,
}

/// A session in the store, as far as the agent needs it.
#[async_trait]
pub trait Archive: Send + Sync {
    /// Some messages at the end of the path to `last`, oldest first.
    async fn read_up_to(&self, last: EventId) -> Result<Vec<Node>, Error>;

    /// `false` if the session is gone.
    async fn keep_summary(&self, summary: &Summary) -> Result<bool, Error>;

    async fn read_file(&self, id: &str) -> Result<Option<File>, Error>;

    /// Only what a model gets of that file.
    async fn read_for_model(&self, id: &str) -> Result<Option<Bytes>, Error>;
}

impl History {
    pub fn of(nodes: Vec<Node>) -> Self {
        let before = nodes.first().map_or(0, |oldest| oldest.parent);
        let (ids, messages) = nodes.into_iter().map(|node| (node.id, node.message)).unzip();
        Self { messages, ids, before, ..Self::default() }
    }

    /// There are older messages.
    pub fn is_partial(&self) -> bool {
        self.before != 0
    }

    /// Some messages are neither here nor in the summary.
    pub fn has_gap(&self) -> bool {
        self.before != self.summary.as_ref().map_or(0, |summary| summary.last_message)
    }

    /// The index of the message with which the last turn starts.
    pub fn last_turn(&self) -> usize {
        self.messages.iter().rposition(|message| message.starts_turn()).unwrap_or(0)
    }

    /// The questions that another follows directly, since their turns failed.
    pub fn unanswered(&self) -> impl Iterator<Item = EventId> {
        let pairs = self.messages.windows(2).zip(&self.ids);
        pairs.filter(|(pair, _)| pair[0].is_prompt() && pair[1].starts_turn()).map(|(_, id)| *id)
    }

    /// Those of `prompts` that have no answer on this path.
    pub fn still_unanswered(&self, prompts: &[EventId]) -> Vec<EventId> {
        self.unanswered().filter(|id| prompts.contains(id)).collect()
    }

    pub fn files(&self) -> impl Iterator<Item = &FileInfo> {
        self.messages.iter().flat_map(|message| message.all_files())
    }

    /// About what the messages take in a request.
    pub fn bytes(&self) -> usize {
        let max_bytes = |id: &EventId| if *id <= self.old_up_to { OLD_RESULT_MAX_BYTES } else { usize::MAX };
        self.messages.iter().zip(&self.ids).map(|(message, id)| weigh(message, max_bytes(id))).sum()
    }

    /// Puts the summary in place of the messages that it stands for.
    pub fn shorten(&mut self, summary: Summary) {
        let count = self.ids.partition_point(|id| *id <= summary.last_message);
        self.messages.drain(..count);
        self.ids.drain(..count);
        (self.before, self.old_up_to) = (summary.last_message, self.old_up_to.max(summary.written_after));
        self.summary = Some(summary);
    }
}

/// About what a message takes in a request, but for its reasoning.
pub fn weigh(message: &Message, result_max_bytes: usize) -> usize {
    let bytes = |block: &Block| match block {
        Block::Text(text) => text.len(),
        Block::ToolUse(call) => call.name.len() + call.input.to_string().len(),
        Block::ToolResult(result) => {
            result.text().len().min(result_max_bytes) + result.files().map(|file| file.weight(0)).sum::<usize>()
        }
        Block::File(file) => file.weight(result_max_bytes),
        Block::Reasoning(_) | Block::Unknown(_) => 0,
    };
    let page_context = message.metadata.as_ref().and_then(|metadata| metadata.page_context.as_ref());
    FRAMING_BYTES
        + page_context.map_or(0, |seen| seen.to_string().len())
        + message.content.iter().map(bytes).sum::<usize>()
}
