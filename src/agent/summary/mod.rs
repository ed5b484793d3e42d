//! Summaries of older turns. One is written after a turn, when the next request would come near the limit; or in a turn
//! whose request the model has refused as too long.

mod plan;
mod writer;

use std::sync::Arc;

use plan::count_to_summarise;
use writer::Writer;

use super::{Agent, History, OLD_RESULT_MAX_BYTES, Services, Turn, weigh};
use crate::{
    protocol::{Error, EventId, Scope},
    telemetry::{Span, metrics::METRICS},
};

/// After a summary has failed in a turn, the user waits for no other until this many messages have been added.
const MESSAGES_BEFORE_NEXT_TRY: usize = 16;

/// What the writer of a summary needs to know of the turn that calls for it.
#[derive(Clone)]
pub struct SummaryDue {
    pub last_message: EventId,
    agent: Arc<Agent>,
    scope: Arc<Scope>,
    refused_prompts: Vec<EventId>,
    /// `CONTEXT_MAX_TOKENS`, for text like this conversation's.
    limit_bytes: usize,
    span: Span,
}

impl Turn {
    fn summary_job(&self) -> SummaryDue {
        let limit_bytes = (self.agent.settings.context_max_tokens as f64 * self.bytes_per_token) as usize;
        SummaryDue {
            last_message: self.progress.last_message,
            agent: self.agent.clone(),
            scope: self.scope.clone(),
            refused_prompts: self.state.refused_prompts.clone(),
            limit_bytes,
            span: self.span.detached(),
        }
    }

    /// At three quarters of the limit, so that the next turn has room.
    pub(super) fn summary_due(&self) -> Option<SummaryDue> {
        let (history, job) = (&self.progress.history, self.summary_job());
        let summary_bytes = history.summary.as_ref().map_or(0, |summary| summary.text.len());
        let is_near_limit = || self.sent.fixed_bytes + summary_bytes + history.bytes() >= job.limit_bytes / 4 * 3;
        let may_summarise = self.agent.settings.history_max_messages.is_none()
            && self.progress.step.is_none()
            && !self.has_supplied_history();
        (may_summarise && (history.has_gap() || is_near_limit())).then_some(job)
    }

    /// Its caller will supply it again, in another session, so a summary would never be read.
    fn has_supplied_history(&self) -> bool {
        let starts_with_it = self.state.base.is_some_and(|base| base.message == 0);
        self.state.has_terms(|terms| terms.is_transient || starts_with_it)
    }

    /// Summarises all before the current turn, while the user waits. Says whether that was done.
    pub(super) async fn summarise_now(&mut self) -> bool {
        let (history, job) = (&self.progress.history, self.summary_job());
        let Some(archive) = history.archive.as_deref().filter(|_| !history.has_gap()) else { return false };
        let count = history.last_turn();
        let saved_bytes: usize = history.messages[..count].iter().map(|message| weigh(message, usize::MAX)).sum();
        if self.agent.settings.history_max_messages.is_some() || count == 0 || saved_bytes < job.limit_bytes / 4 {
            return false;
        }
        let added_since = |failed_after| history.ids.iter().filter(|id| **id > failed_after).count();
        if self.state.summary_failed_after.is_some_and(|after| added_since(after) < MESSAGES_BEFORE_NEXT_TRY) {
            return false;
        }
        let writer = Writer { services: &self.services, archive, job: &job };
        let written =
            writer.write(history, count).await.inspect_err(|error| self.services.log_failed_summary(&job, error));
        self.state.summary_failed_after = written.is_err().then_some(job.last_message);
        written.ok().flatten().map(|summary| self.progress.history.shorten(summary)).is_some()
    }
}

impl Services {
    /// `history` is all of the path since its last summary. Nothing is written unless it saves a quarter of the limit.
    pub async fn summarise(&self, history: &History, job: &SummaryDue) -> Result<(), Error> {
        let count = count_to_summarise(history, job.limit_bytes);
        let kept = history.messages[count..].iter().map(|message| weigh(message, OLD_RESULT_MAX_BYTES));
        let is_worth_it = count > 0 && history.bytes().saturating_sub(kept.sum()) >= job.limit_bytes / 4;
        match history.archive.as_deref().filter(|_| is_worth_it) {
            Some(archive) => Writer { services: self, archive, job }.write(history, count).await.map(drop),
            None => Ok(()),
        }
    }

    pub fn log_failed_summary(&self, job: &SummaryDue, error: &Error) {
        METRICS.summaries.get_or_create(&[("outcome", "failed")]).inc();
        tracing::warn!(problem = job.agent.redact(error.to_string(), &self.secrets), "A summary could not be written");
    }
}
