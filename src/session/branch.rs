//! Where in the tree a turn begins, and what that takes off the active path.

use super::{Refusal, Tree};
use crate::{
    agent::{Base, Opening, Place, form_label},
    conversation::{Node, Position, TurnKind, TurnRecord},
    protocol::{Component, EventId, Role},
    store::{Select, StoreError},
};

type Result<T> = std::result::Result<T, Refusal>;

/// How the path to another position differs from the active one.
#[derive(Default)]
pub struct Fork {
    /// The tracking ids of the messages that would leave the active path, oldest first.
    pub leaving: Vec<String>,
    /// How many would join it.
    pub joining: usize,
}

impl Tree<'_> {
    pub(super) async fn base_of(self, opening: &Opening) -> Result<Base> {
        let position = match opening {
            Opening::Messages { place: Place::InPlaceOf(tracking_id), .. } => {
                self.before(&self.prompt_named(tracking_id).await?).await?
            }
            Opening::Messages { place: Place::At(position), .. } => *position,
            Opening::Regenerate(Some(tracking_id)) => after(&self.prompt_named(tracking_id).await?),
            Opening::Regenerate(None) => after(&self.last_prompt().await?.ok_or(Refusal::NothingToRegenerate)?),
            Opening::Retry => return self.base_of_retry().await,
            Opening::Call { name, form: Some(form), .. } => return self.base_of_submission(name, form).await,
            _ => self.head(),
        };
        Ok(Base { position, ..Base::default() })
    }

    async fn prompt_named(self, tracking_id: &str) -> Result<Node> {
        Some(self.named(tracking_id).await?).filter(|node| node.message.is_prompt()).ok_or(Refusal::NoMessage)
    }

    async fn base_of_submission(self, tool: &str, form: &str) -> Result<Base> {
        let is_form = |drawn: &Component| drawn.tool_use_id == form && drawn.submit_to.as_deref() == Some(tool);
        let holder = self.ancestors(self.head().message).find(|node| node.components.iter().any(is_form)).await?;
        let label = form_label(holder.ok_or(Refusal::NoForm)?.id, form);
        if !self.store.labels(self.key(), std::slice::from_ref(&label)).await?.is_empty() {
            return Err(Refusal::AlreadySubmitted);
        }
        Ok(Base { position: self.head(), form_label: Some(label), ..Base::default() })
    }

    /// A retry goes on from the last finished step. The text that a cancel cut short stays behind, as a version.
    async fn base_of_retry(self) -> Result<Base> {
        let (retried, head) = (self.last_unblocked_turn().await?, self.head());
        let last = self.ancestors(head.message).next().await?.ok_or(Refusal::NothingToRetry)?;
        let is_answered = last.message.role == Role::Assistant;
        // Format 1 has no record of the failure, but shows it: the conversation ends without an answer.
        if !retried.as_ref().map_or(!is_answered, TurnRecord::can_be_retried) {
            return Err(Refusal::NothingToRetry);
        }
        let message = if is_answered { last.parent } else { last.id };
        Ok(Base { position: Position { message, ..head }, retried, ..Base::default() })
    }

    pub async fn last_unblocked_turn(self) -> std::result::Result<Option<TurnRecord>, StoreError> {
        let mut turn = self.head().turn;
        loop {
            match self.record(turn).await? {
                Some(record) if record.kind == TurnKind::Blocked && record.base.turn < turn => turn = record.base.turn,
                found => return Ok(found),
            }
        }
    }

    /// Where the conversation stood before this message of the user's.
    pub async fn before(self, prompt: &Node) -> Result<Position> {
        let base = self.record(prompt.turn).await?.map(|record| record.base);
        // Otherwise its turn added other messages first, and so stays on the path.
        Ok(base
            .filter(|base| base.message == prompt.parent)
            .unwrap_or(Position { message: prompt.parent, turn: prompt.turn }))
    }

    /// A message of the answer that began in this turn, or else its prompt. If the turn paused or failed before it
    /// added one, a turn that continued it may have.
    pub async fn message_of_answer(self, turn: EventId) -> Result<Option<Node>> {
        let record = self.record(turn).await?.filter(|record| record.kind != TurnKind::Blocked);
        let last = self.ancestors(record.map_or(0, |record| record.last_message)).next().await?;
        let Some(prompt) = last.as_ref().filter(|last| last.message.is_prompt()) else { return Ok(last) };
        for (_, tracking_id) in self.store.children(self.key(), &[prompt.id]).await?.iter().rev() {
            if let Some(reply) = self.select(Select::Named(&[tracking_id])).await?.pop()
                && self.record(reply.turn).await?.is_some_and(|record| record.answer() == turn)
            {
                return Ok(Some(reply));
            }
        }
        Ok(last)
    }

    /// Where the answer that this message asks for, or is part of, ends. The active path is preferred.
    pub async fn end_of_answer(self, message: &Node) -> Result<Position> {
        match self.end_of_answer_on(self.head(), message.id).await? {
            Some(end) => Ok(end),
            None => {
                let newest = self.newest_branch(message).await?;
                Ok(self.end_of_answer_on(newest, message.id).await?.unwrap_or(newest))
            }
        }
    }

    /// `None` if the message is not on the path to `leaf`.
    async fn end_of_answer_on(self, leaf: Position, message: EventId) -> Result<Option<Position>> {
        let (mut ancestors, mut next_prompt) = (self.ancestors(leaf.message), None);
        while ancestors.next_id > message {
            next_prompt = ancestors.next().await?.filter(|node| node.message.is_prompt()).or(next_prompt);
        }
        Ok(match next_prompt {
            _ if ancestors.next_id != message => None,
            Some(prompt) => Some(self.before(&prompt).await?),
            None => Some(leaf),
        })
    }

    pub(super) async fn newest_branch(self, through: &Node) -> Result<Position> {
        Ok(self.store.newest_branch(self.key(), through.id).await?)
    }

    pub(super) async fn fork_to(self, target: Position) -> Result<Fork> {
        let (mut active, mut other) = (self.ancestors(self.head().message), self.ancestors(target.message));
        let mut fork = Fork::default();
        // Ids fall towards the start, so stepping back on the side with the greater one leads to where the two meet.
        while active.next_id != other.next_id {
            if active.next_id > other.next_id {
                fork.leaving.extend(active.next().await?.map(|node| node.message.tracking_id.clone()));
            } else {
                fork.joining += usize::from(other.next().await?.is_some());
            }
        }
        fork.leaving.reverse();
        Ok(fork)
    }
}

fn after(prompt: &Node) -> Position {
    Position { message: prompt.id, turn: prompt.turn }
}
