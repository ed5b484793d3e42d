//! Going on with a turn from its stored events, after its process died or its store failed.

use std::sync::Arc;

use tokio::time::sleep;
use tracing::Instrument;

use super::{
    STORE_RETRY_PAUSE, Sessions,
    runner::{Broken, Runner},
    slots::Slot,
    stored::{log_damage, read_stored},
};
use crate::{
    agent::{Halt, State, Turn},
    conversation::TurnKind,
    store::{Claim, Status, StoreError, StoredSession},
    telemetry::{Span, metrics::METRICS},
};

const MAX_DEATHS: i64 = 3;

struct Reloaded {
    turn: Box<Turn>,
    /// If not, nobody knows what the turn has done, so it must not go on.
    is_whole: bool,
    has_agent: bool,
    /// Its request has gone with its process, and the client may have sent it again.
    is_abandoned: bool,
}

impl Sessions {
    pub(super) fn take_over(self: &Arc<Self>, claim: Claim, slot: Slot) {
        let span = tracing::info_span!("turn", session = claim.session_id, turn = claim.turn);
        let mut runner = Runner::new(self, claim.session_id.clone(), claim.lease, claim.turn, slot);
        runner.live.enter(&runner.control);
        METRICS.recoveries.inc();
        let task = async move {
            tracing::warn!(
                session = claim.session_id,
                deaths = claim.deaths,
                "Taking over a turn that was handed over, or whose lease ran out"
            );
            let Some(Reloaded { turn, is_whole, has_agent, is_abandoned }) = runner.reload().await else { return };
            if is_abandoned {
                runner.close_when_possible(turn, Halt::Cancelled).await;
                return runner.sessions.discard_if_over(&claim.session_id, claim.turn).await;
            }
            match reason_to_stop(&claim, is_whole, has_agent) {
                Some(halt) => runner.close_when_possible(turn, halt).await,
                None => runner.run(turn).await,
            }
        };
        self.runners.spawn(task.instrument(span));
    }
}

fn reason_to_stop(claim: &Claim, is_whole: bool, has_agent: bool) -> Option<Halt> {
    if claim.is_cancelled {
        Some(Halt::Cancelled)
    } else if !is_whole {
        Some(Halt::failed("damaged_data", "The turn cannot go on, since part of what was stored of it is damaged."))
    } else if !has_agent {
        Some(Halt::failed(
            "agent_not_found",
            "The turn cannot go on, since its agent is gone or is no longer for this caller.",
        ))
    } else if claim.deaths >= MAX_DEATHS {
        let message = format!("The turn was given up, since the process running it died {} times.", claim.deaths);
        Some(Halt::failed("too_many_crashes", message))
    } else {
        None
    }
}

impl Runner {
    /// Tells this node's readers at once, and closes the turn in the log as soon as the store takes it.
    pub(super) async fn fail_when_possible(&mut self, error: StoreError) {
        tracing::error!(problem = error.message, "A turn cannot be stored");
        self.live.mark_unstorable();
        let halt =
            Halt::failed("store_failed", "The turn failed, since the database was unavailable or its disk was full.");
        if let Some(Reloaded { turn, .. }) = self.reload().await {
            self.close_when_possible(turn, halt).await;
        }
    }

    async fn close_when_possible(&mut self, turn: Box<Turn>, halt: Halt) {
        let outbox = turn.outbox_reader();
        turn.close(Err(halt));
        let Some(write) = outbox.next().await.map(|parcel| self.pack(parcel, None)) else { return };
        while self.control.may_keep_trying() {
            match self.store_patiently(&write).await {
                Ok(()) => return self.publish(&write, &outbox),
                Err(Broken::Fenced) => return,
                Err(Broken::Store(_)) => self.live.mark_unstorable(),
            }
            sleep(STORE_RETRY_PAUSE * 4).await;
        }
    }

    /// The turn as its log has it, waiting for a store that is away. `None` if it is no longer ours to run.
    async fn reload(&self) -> Option<Reloaded> {
        while self.control.may_keep_trying() {
            match self.try_reload().await {
                Ok(reloaded) => return reloaded,
                Err(error) => tracing::debug!(problem = error.message, "A turn cannot be read"),
            }
            sleep(STORE_RETRY_PAUSE).await;
        }
        None
    }

    async fn try_reload(&self) -> Result<Option<Reloaded>, StoreError> {
        let (sessions, id) = (&self.sessions, self.control.turn);
        let is_ours = |found: &StoredSession| {
            (found.overview.key, found.turn, found.overview.status) == (self.live.key, id, Status::Running)
        };
        let Some(session) = sessions.store.find(&self.session_id).await?.filter(is_ours) else { return Ok(None) };
        let state: Option<State> = read_stored(&self.session_id, "state", &session.state);
        let base = state.as_ref().and_then(|state| state.base).unwrap_or(session.head);
        // Format 1 does not say whether the turn has a question of its own.
        let kind = state.as_ref().filter(|state| state.base.is_some()).map_or(TurnKind::Retry, |state| state.kind);
        let agents = &sessions.services.agents;
        let agent = state.as_ref().and_then(|state| agents.find(state.agent.as_deref(), &state.context));
        // Without its own, the turn is only closed, which any agent can do.
        let (has_agent, agent) = (agent.is_some(), agent.unwrap_or_else(|| agents.default_agent()));
        let is_led_by_caller = state.as_ref().is_some_and(State::is_led_by_caller);
        let history = sessions.history(&agent, &session, base.message, kind, is_led_by_caller).await;
        let history = self.unless_damaged(history)?;
        let is_abandoned = state.as_ref().is_some_and(|state| state.has_terms(|terms| terms.ends_with_request));
        let has_start = state.is_some() && history.is_some();

        let (state, history) = (State { base: Some(base), ..state.unwrap_or_default() }, history.unwrap_or_default());
        let session_id = Some(self.session_id.clone());
        let mut turn = Turn::new(sessions.services.clone(), agent, session_id, id, state, history, &Span::default());
        self.unless_damaged(self.replay_events(&mut turn).await)?;
        let has_events = turn.resume_after(session.last_event.max(id));
        if !has_events {
            log_damage(&self.session_id, "events", "an event of the running turn is missing or cannot be read");
        }
        Ok(Some(Reloaded { turn, is_whole: has_start && has_events, has_agent, is_abandoned }))
    }

    async fn replay_events(&self, turn: &mut Turn) -> Result<(), StoreError> {
        let mut position = self.control.turn - 1;
        while let page = self.sessions.store.batches(self.live.key, position).await?
            && let Some(last) = page.last()
        {
            page.iter().for_each(|batch| turn.replay(batch));
            position = last.last;
        }
        Ok(())
    }

    /// Trying again does not mend damage, so it is no error here.
    fn unless_damaged<T>(&self, read: Result<T, StoreError>) -> Result<Option<T>, StoreError> {
        match read {
            Err(error) if error.is_damage() => {
                log_damage(&self.session_id, "rows", &error.message);
                Ok(None)
            }
            read => read.map(Some),
        }
    }
}
