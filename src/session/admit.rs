//! From a request to a running turn: look at the session, check the request, and then begin or wait and look again.

use std::{sync::Arc, time::Duration};

use futures_util::future::OptionFuture;
use tokio::time::{Instant, sleep};

use super::{
    Caller, IfBusy, IfInvalid, Intent, Refusal, Sessions, Started, TurnRequest, attachments::Prepared,
    begin::Beginning, control::Signal, live::TurnEnds, queue::Ticket, state_of,
};
use crate::{
    agent::{Base, Opening, Screened, State},
    conversation::TurnKind,
    protocol::{EventId, Millis, Scope, new_uuid},
    store::{Status, StoredSession},
};

const MAX_WAITING: usize = 32;
const MAX_WAIT: Duration = Duration::from_secs(30);
/// In case the notice of a turn's end was lost.
const RUNNING_POLL: Duration = Duration::from_secs(1);
/// While the request ahead is being admitted.
const ADMITTING_POLL: Duration = Duration::from_millis(20);

/// A request on its way in, and what it carries from one look at its session to the next.
struct Admission<'a> {
    sessions: &'a Arc<Sessions>,
    caller: &'a Caller,
    request: TurnRequest,
    session_id: String,
    ticket: Ticket<'a>,
    arrived_at: Millis,
    deadline: Instant,
    /// The session's latest turn and its status, as the request first found them.
    first_seen: Option<Option<(EventId, Status)>>,
    turn_ends: Option<TurnEnds>,
    is_metered: bool,
    has_cancelled: bool,
    /// Kept, so that the policies are not asked twice about one opening.
    screened: Option<(Opening, Screened)>,
    files: Prepared,
}

/// What one look found.
struct Found {
    /// Requests for the session that came to this node earlier, and are still waiting.
    ahead: usize,
    session: Option<StoredSession>,
    /// With the context that the new turn is to have.
    state: State,
}

impl Sessions {
    /// Dropping the future withdraws a request that is still queued.
    pub async fn start(
        self: &Arc<Self>,
        caller: &Caller,
        request: TurnRequest,
        intent: &dyn Intent,
    ) -> Result<Started, Refusal> {
        let mut admission = Admission::new(self, caller, request);
        loop {
            let found = admission.look().await?;
            if let Some(started) = admission.rejoin_by_key().await? {
                return Ok(started);
            }
            let mut opening = intent.opening(self, found.session.as_ref()).await?;
            admission.check(&opening, &found).await?;
            if opening.prompts().iter().any(|prompt| !prompt.attachments.is_empty()) {
                // Decoding is costly, so it counts as a turn. It comes before a cancel, since it may be refused.
                admission.meter(&found.state)?;
                let is_supplied = admission.request.extras.is_led_by_caller();
                Box::pin(admission.files.fill(self, found.session.as_ref(), &mut opening, is_supplied)).await?;
            }
            if !found.is_free() {
                admission.meet_busy(&found).await?;
            } else if let Some(started) = Box::pin(admission.begin(opening, &found)).await? {
                return Ok(started);
            }
            admission.wait(&found).await?;
        }
    }
}

impl Found {
    fn running(&self) -> Option<&StoredSession> {
        self.session.as_ref().filter(|session| session.is_running())
    }

    fn is_free(&self) -> bool {
        self.ahead == 0 && self.running().is_none()
    }
}

impl<'a> Admission<'a> {
    fn new(sessions: &'a Arc<Sessions>, caller: &'a Caller, request: TurnRequest) -> Self {
        let session_id = request.session_id.clone().unwrap_or_else(new_uuid);
        // Repeats of a request that names no session queue under its key. No session's id has a line feed.
        let queue = match (&request.session_id, &request.idempotency) {
            (None, Some(keyed)) => format!("\n{}", keyed.key),
            _ => session_id.clone(),
        };
        Self {
            ticket: sessions.queues.join(queue),
            arrived_at: sessions.services.clock.now(),
            deadline: Instant::now() + MAX_WAIT,
            first_seen: None,
            turn_ends: None,
            is_metered: false,
            has_cancelled: false,
            screened: None,
            files: Prepared::default(),
            sessions,
            caller,
            request,
            session_id,
        }
    }

    async fn look(&self) -> Result<Found, Refusal> {
        // Counted first: a request ahead that leaves during the read may have started a turn that the read missed.
        let ahead = self.ticket.ahead();
        let session = if self.request.session_id.is_some() { self.read_session().await? } else { None };
        let state = session.as_ref().map(state_of);
        let sent = self.request.context.as_ref();
        let context = self.sessions.context_for(self.caller, sent, session.as_ref().zip(state.as_ref()))?;
        Ok(Found { ahead, session, state: State { context, ..state.unwrap_or_default() } })
    }

    /// Refuses a request whose session was deleted while it waited, which would otherwise make it anew.
    async fn read_session(&self) -> Result<Option<StoredSession>, Refusal> {
        loop {
            let was_known = self.ticket.session().is_some();
            let session = self.sessions.look_up(self.caller, &self.session_id).await?;
            let key = session.as_ref().map(|session| session.overview.key).inspect(|key| self.ticket.found(*key));
            if key == self.ticket.session() {
                return Ok(session);
            }
            // Otherwise this look may have come before the session was made, and not after it was deleted.
            if was_known {
                return Err(Refusal::NoSession);
            }
        }
    }

    /// The turn that an earlier request with the same key started.
    async fn rejoin_by_key(&self) -> Result<Option<Started>, Refusal> {
        let (sessions, Some(keyed)) = (self.sessions, &self.request.idempotency) else { return Ok(None) };
        let Some(first) = sessions.store.find_keyed(&keyed.key).await? else { return Ok(None) };
        if first.body != keyed.body {
            return Err(Refusal::KeyReused);
        }
        let session = sessions.find(self.caller, &first.session_id).await?;
        let cursor = sessions.read_turn(&session, None, Some(first.turn)).await?.ok_or(Refusal::EventsExpired)?;
        let kind = match sessions.tree(&session).record(first.turn).await? {
            Some(record) => record.kind,
            None if first.turn == session.turn => state_of(&session).kind,
            None => TurnKind::default(),
        };
        let (key, secret) = (session.overview.key, session.secret);
        Ok(Some(Started { key, session_id: first.session_id, secret, turn: first.turn, kind, cursor }))
    }

    async fn check(&mut self, opening: &Opening, found: &Found) -> Result<(), Refusal> {
        if self.has_paused_since_arrival(opening, found.session.as_ref()) {
            return Err(Refusal::ApprovalPending);
        }
        let agent = self.sessions.agent_for(self.caller, &self.request, opening, &found.state)?;
        self.sessions.check_opening(self.caller, &agent, opening, found.session.as_ref(), &found.state).await?;
        if let (Opening::Responses(responses, _), IfInvalid::Reject) = (opening, self.request.if_invalid) {
            self.sessions.check_edits(&agent, responses, &found.state).await?;
        }
        self.sessions.check_budget(found.state.context.user_id.as_ref(), opening.kind()).await?;
        if self.sessions.is_draining() { Err(Refusal::Draining) } else { Ok(()) }
    }

    /// Nobody has seen such a pause yet, so the request cannot have been meant to refuse it.
    fn has_paused_since_arrival(&mut self, opening: &Opening, session: Option<&StoredSession>) -> bool {
        let seen = session.map(|session| (session.turn, session.overview.status));
        let has_changed = *self.first_seen.get_or_insert(seen) != seen;
        let Some(paused) = session.filter(|session| session.overview.status == Status::Interrupted) else {
            return false;
        };
        // A slow store can put even the first look after such a pause. All three times are the database's.
        let since_arrival = self.arrived_at + 1..=self.sessions.services.clock.now();
        has_changed
            || matches!(opening, Opening::Messages { .. }) && since_arrival.contains(&paused.overview.updated_at)
    }

    /// Refuses the request, cancels the running turn, or does nothing so that the request waits.
    async fn meet_busy(&mut self, found: &Found) -> Result<(), Refusal> {
        let Some(running) = found.running() else {
            // The first of those ahead is about to run, and so does not count as waiting.
            return if found.ahead > MAX_WAITING { Err(Refusal::QueueFull) } else { Ok(()) };
        };
        let live = self.sessions.live.attach(running.overview.key);
        match self.request.if_busy {
            _ if live.is_unstorable() => return Err(Refusal::StoreFailed),
            IfBusy::Reject => return Err(Refusal::Busy),
            _ if found.ahead >= MAX_WAITING => return Err(Refusal::QueueFull),
            IfBusy::Cancel if !self.has_cancelled => {
                // A request that is going to be refused must not cancel anything.
                self.meter(&found.state)?;
                self.has_cancelled = self.sessions.store.request_cancel(running.overview.key, running.turn).await?;
                live.signal(running.turn, Signal::Cancel);
            }
            IfBusy::Cancel | IfBusy::Queue => {}
        }
        Ok(())
    }

    /// Returns when another look may find the session free.
    async fn wait(&mut self, found: &Found) -> Result<(), Refusal> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Err(Refusal::Busy);
        }
        // Only the first in the queue watches the session. Whoever leaves the queue calls the next.
        if let (Some(running), 0, None) = (found.running(), found.ahead, &self.turn_ends) {
            self.turn_ends = Some(self.sessions.live.attach(running.overview.key).turn_ends());
            // The turn may have ended before anybody watched.
            return Ok(());
        }
        let will_be_woken = found.running().is_some() || found.ahead > 0 && self.request.if_busy == IfBusy::Queue;
        tokio::select! {
            () = self.ticket.called(), if found.ahead > 0 => {}
            Some(()) = OptionFuture::from(self.turn_ends.as_mut().map(TurnEnds::next)) => {}
            () = self.sessions.draining.cancelled() => {}
            () = sleep(left.min(if will_be_woken { RUNNING_POLL } else { ADMITTING_POLL })) => {}
        }
        Ok(())
    }

    /// `None` if the request has to look again.
    async fn begin(
        &mut self,
        opening: Opening,
        Found { session, state, .. }: &Found,
    ) -> Result<Option<Started>, Refusal> {
        let (sessions, session) = (self.sessions, session.as_ref());
        let base = match session {
            Some(session) => sessions.tree(session).base_of(&opening).await?,
            None => Base::default(),
        };
        let agent = match &base.retried {
            // After a switch, the session's latest turn is another branch's.
            Some(retried) => sessions.agent_named(retried.agent.as_deref(), &state.context)?,
            None => sessions.agent_for(self.caller, &self.request, &opening, state)?,
        };
        let slot = sessions.slots.take(state.context.user_id.as_ref())?;
        self.meter(state)?;
        let (screened, _holds_up_drain) = sessions.ahead_of_drain(self.screen(&opening, state)).await?;
        let (request, session_id) = (&self.request, &self.session_id);
        Beginning { sessions, agent: &agent, request, session_id, session, state, opening: &opening }
            .begin(screened, base, slot)
            .await
    }

    fn meter(&mut self, state: &State) -> Result<(), Refusal> {
        if std::mem::replace(&mut self.is_metered, true) {
            return Ok(());
        }
        self.sessions.turn_limit.admit(state.context.user_id.as_ref()).map_err(Refusal::RateLimited)
    }

    async fn screen(&mut self, opening: &Opening, state: &State) -> Screened {
        if let Some((_, screened)) = self.screened.as_ref().filter(|(earlier, _)| earlier == opening) {
            return screened.clone();
        }
        let scope = Scope { session_id: Some(self.session_id.clone()), context: state.context.clone() };
        let screened = self.sessions.services.screen(opening.clone(), self.request.extras.clone(), state, &scope).await;
        self.screened.insert((opening.clone(), screened)).1.clone()
    }
}
