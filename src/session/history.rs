//! Reads the part of a path that a turn sends: its newest summary, and the messages after that.

use super::{Sessions, Tree, read_stored};
use crate::{
    agent::{Agent, BYTES_PER_TOKEN, History, OLD_RESULT_MAX_BYTES, Summary, weigh},
    conversation::{Node, TurnKind},
    protocol::EventId,
    store::{Result, StoredSession},
};

/// Bound one reading, however long it is since the last summary or since the user last spoke.
const MAX_MESSAGES: usize = 20_000;
const MAX_BYTES: usize = 64 << 20;
/// Enough for most sessions in one read.
const FIRST_READ: usize = 64;

/// When a reading has enough. It always goes on to the user's last message, if the turn brings none.
#[derive(Clone, Copy)]
pub enum Enough {
    Messages(usize),
    /// At a summary, or else at the turn that passes this many bytes.
    SummaryOr(usize),
}

impl Sessions {
    /// For a turn of that kind that begins after the message `last`.
    pub(super) async fn history(
        &self,
        agent: &Agent,
        session: &StoredSession,
        last: EventId,
        kind: TurnKind,
        is_led_by_caller: bool,
    ) -> Result<History> {
        let settings = &agent.settings;
        // While a summary is late or failing, a request may grow to twice the limit. A history that a caller has
        // supplied has no summary, and must not lose its start after the first turn.
        let twice_the_limit = settings.context_max_tokens.saturating_mul(BYTES_PER_TOKEN as usize * 2);
        let max_bytes = if is_led_by_caller { MAX_BYTES } else { twice_the_limit };
        let enough = settings.history_max_messages.map_or(Enough::SummaryOr(max_bytes), Enough::Messages);
        let needs_prompt = !matches!(kind, TurnKind::Message | TurnKind::DirectCall);
        let mut history = self.read_history(session, last, enough, needs_prompt).await?;
        if settings.history_max_messages.is_none() && history.bytes() > max_bytes {
            history.old_up_to = last;
        }
        Ok(history)
    }

    pub(super) async fn read_history(
        &self,
        session: &StoredSession,
        last: EventId,
        enough: Enough,
        needs_prompt: bool,
    ) -> Result<History> {
        let (nodes, summary) = self.tree(session).walk_back(last, enough, needs_prompt).await?;
        let mut history = History::of(nodes);
        if history.messages.is_empty() {
            history.before = last;
        }
        history.old_up_to = summary.as_ref().map_or(0, |summary| summary.written_after.min(last));
        history.summary = summary;
        history.archive = Some(self.archive(session.overview.key, &session.overview.id));
        Ok(history)
    }
}

impl Tree<'_> {
    /// Gives the messages oldest first, and the summary of those before them or of some of those.
    async fn walk_back(
        self,
        last: EventId,
        enough: Enough,
        mut needs_prompt: bool,
    ) -> Result<(Vec<Node>, Option<Summary>)> {
        let (mut candidate, first_read) = match enough {
            Enough::Messages(count) => (None, count.min(MAX_MESSAGES)),
            Enough::SummaryOr(_) => (self.summary_up_to(last).await?, FIRST_READ),
        };
        let (mut ancestors, mut nodes) = (self.ancestors(last).reading(first_read), Vec::new());
        let (mut has_enough, mut sent_bytes, mut read_bytes) = (false, 0, 0);
        let mut is_inside_turn = false;
        for _ in 0..MAX_MESSAGES {
            // One that the walk has passed is of another branch. One that has the turn's own question is of no use,
            // and neither is one that ends at a failed turn which has gone on since.
            let newest_usable = ancestors.next_id - EventId::from(needs_prompt || is_inside_turn);
            if candidate.as_ref().is_some_and(|summary| summary.last_message > newest_usable) {
                candidate = self.summary_up_to(newest_usable).await?;
            }
            if candidate.as_ref().is_some_and(|summary| summary.last_message == ancestors.next_id) {
                nodes.reverse();
                return Ok((nodes, candidate));
            }
            if has_enough && candidate.is_none() || read_bytes > MAX_BYTES {
                break;
            }
            let Some(node) = ancestors.next().await? else { break };
            read_bytes += weigh(&node.message, usize::MAX);
            is_inside_turn = !node.message.starts_turn();
            if !has_enough {
                needs_prompt &= !node.message.is_prompt();
                sent_bytes += weigh(&node.message, OLD_RESULT_MAX_BYTES);
                has_enough = !needs_prompt
                    && match enough {
                        Enough::Messages(count) => nodes.len() + 1 >= count,
                        Enough::SummaryOr(max_bytes) => sent_bytes > max_bytes && node.message.starts_turn(),
                    };
                nodes.push(node);
            }
        }
        nodes.reverse();
        Ok((nodes, None))
    }

    /// The one that reaches furthest without passing `last`, on any branch. A damaged one is passed over.
    async fn summary_up_to(self, mut last: EventId) -> Result<Option<Summary>> {
        while last > 0
            && let Some((last_message, json)) = self.store.summary_up_to(self.key(), last).await?
        {
            match read_stored(&self.session.overview.id, "summary", &json) {
                Some(summary) => return Ok(Some(Summary { last_message, ..summary })),
                None => last = last_message - 1,
            }
        }
        Ok(None)
    }
}
