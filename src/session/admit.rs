//! From a request to a running turn: keys, checks, the queue and the limits, in that order.

use std::{sync::Arc, time::Duration};

use futures_util::future::OptionFuture;
use serde::Deserialize;
use tokio::time::{Instant, sleep};
use utoipa::ToSchema;

use super::{
    Caller, Cursor, Refusal, Sessions,
    live::{Live, Signal},
    queue::Ticket,
    runner::Launch,
    state_of,
};
use crate::{
    agent::{Answer, Approval, History, Opening, Screened, State, Turn},
    protocol::{Context, EventId, Millis, Scope, new_uuid, now},
    store::{Begin, Idempotency, Key, Record, Status, new_key},
    telemetry::Span,
};

const MAX_WAITING: usize = 32;
const MAX_WAIT: Duration = Duration::from_secs(30);
/// In case the notice of a turn's end was lost.
const RUNNING_POLL: Duration = Duration::from_secs(1);
/// While the request ahead is being admitted.
const ADMITTING_POLL: Duration = Duration::from_millis(20);
const TITLE_MAX_CHARS: usize = 80;

pub struct TurnRequest {
    pub session_id: Option<String>,
    pub opening: Opening,
    /// With `Regenerate`, the user's messages as a front end shows them. The last ones may never have arrived.
    pub shown_prompts: Vec<String>,
    pub if_busy: IfBusy,
    pub context: Option<Context>,
    pub idempotency: Option<Idempotency>,
    pub trail: Trail,
}

/// What to do when the session has a running turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum IfBusy {
    #[default]
    Queue,
    Reject,
    Cancel,
}

/// Ties a turn's logs and spans to the request that started it.
#[derive(Clone, Default)]
pub struct Trail {
    pub request_id: String,
    pub parent: Span,
}

/// A turn that has been accepted, by this request or by an earlier one with its key.
pub struct Started {
    pub key: Key,
    pub session_id: String,
    pub secret: Vec<u8>,
    pub turn: EventId,
    pub cursor: Cursor,
}

/// What a request carries from one look at its session to the next.
#[derive(Default)]
struct Attempts {
    arrived_at: Millis,
    /// The session as the request first found it.
    first_seen: Option<Option<(EventId, Status)>>,
    is_metered: bool,
    has_cancelled: bool,
    screened: Option<Screened>,
}

impl Sessions {
    /// Dropping the future withdraws a request that is still queued.
    pub async fn start(self: &Arc<Self>, caller: &Caller, mut request: TurnRequest) -> Result<Started, Refusal> {
        let id = request.session_id.clone().unwrap_or_else(new_uuid);
        let key = request
            .idempotency
            .as_ref()
            .filter(|_| request.session_id.is_none())
            .map(|keyed| format!("\n{}", keyed.key));
        let ticket = self.queues.join(key.unwrap_or_else(|| id.clone()));
        let mut attempts = Attempts { arrived_at: now(), ..Attempts::default() };
        let (mut watched, deadline) = (None::<Arc<Live>>, Instant::now() + MAX_WAIT);
        loop {
            let place = ticket.place();
            // Only the first in the queue watches the session. Whoever leaves calls the next.
            let live = watched.clone().filter(|_| place == 0);
            let turn_ended = live.as_ref().map(|live| live.turn_ended.notified());
            let record =
                if request.session_id.is_some() { self.look_up_awaited(caller, &id, &ticket).await? } else { None };
            let state = record.as_ref().map(state_of).transpose()?;
            let context = self.context_for(caller, request.context.as_ref(), record.as_ref().zip(state.as_ref()))?;
            if let Some(started) = self.rejoin(caller, &request).await? {
                return Ok(started);
            }
            let state = State { context, ..state.unwrap_or_default() };
            if let Some(prompt) = self.unsent_prompt(&request.shown_prompts, record.as_ref()).await? {
                (request.opening, request.shown_prompts) = (Opening::Message(prompt), Vec::new());
                attempts.screened = None;
            }
            attempts.check_not_paused(&request.opening, record.as_ref())?;
            self.check_opening(caller, &request.opening, record.as_ref(), &state).await?;
            if self.is_draining() {
                return Err(Refusal::Draining);
            }

            let running = record.as_ref().filter(|record| record.summary.status == Status::Running);
            if let Some(record) = running {
                self.meet_running(record, request.if_busy, place, &state.context, &mut attempts).await?;
                if watched.replace(self.lives.attach(record.summary.key)).is_none() && place == 0 {
                    continue;
                }
            } else if place > MAX_WAITING {
                return Err(Refusal::QueueFull);
            } else if place == 0
                && let Some(started) = self.begin(&id, record.as_ref(), state, &request, &mut attempts).await?
            {
                return Ok(started);
            }
            if Instant::now() >= deadline {
                return Err(Refusal::Busy);
            }
            let will_wait = running.is_some() || place > 0 && request.if_busy == IfBusy::Queue;
            let poll = if will_wait { RUNNING_POLL } else { ADMITTING_POLL };
            tokio::select! {
                () = ticket.called(), if place > 0 => {}
                Some(()) = OptionFuture::from(turn_ended) => {}
                () = self.draining.cancelled() => {}
                () = sleep(poll.min(deadline - Instant::now())) => {}
            }
        }
    }

    /// Refuses a request whose session was deleted while it waited, which would otherwise make it anew.
    async fn look_up_awaited(&self, caller: &Caller, id: &str, ticket: &Ticket<'_>) -> Result<Option<Record>, Refusal> {
        loop {
            let was_known = ticket.session().is_some();
            let record = self.look_up(caller, id).await?;
            let found = record.as_ref().map(|record| record.summary.key).inspect(|key| ticket.found(*key));
            if found == ticket.session() {
                return Ok(record);
            }
            // Otherwise this look may have come before the session was made, and not after it was deleted.
            if was_known {
                return Err(Refusal::NoSession);
            }
        }
    }

    /// The turn that an earlier request with the same key started.
    async fn rejoin(&self, caller: &Caller, request: &TurnRequest) -> Result<Option<Started>, Refusal> {
        let Some(keyed) = &request.idempotency else { return Ok(None) };
        let Some(first) = self.store.find_keyed(&keyed.key).await? else { return Ok(None) };
        if first.body != keyed.body {
            return Err(Refusal::KeyReused);
        }
        let record = self.find(caller, &first.session_id).await?;
        let cursor = self.read_turn(&record, None, Some(first.turn)).await?.ok_or(Refusal::EventsExpired)?;
        Ok(Some(Started {
            key: record.summary.key,
            session_id: first.session_id,
            secret: record.secret,
            turn: first.turn,
            cursor,
        }))
    }

    /// A Retry button regenerates even when its question never reached us. Then it is that question that is new.
    async fn unsent_prompt(&self, shown: &[String], record: Option<&Record>) -> Result<Option<String>, Refusal> {
        let Some((last, earlier)) = shown.split_last() else { return Ok(None) };
        let stored = match record {
            // The request waits, and is asked again.
            Some(record) if record.summary.status == Status::Running => return Ok(None),
            Some(record) => self.last_prompt(record).await?,
            None => None,
        };
        Ok(stored.is_none_or(|stored| stored != *last && earlier.contains(&stored)).then(|| last.clone()))
    }

    async fn check_opening(
        &self,
        caller: &Caller,
        opening: &Opening,
        record: Option<&Record>,
        state: &State,
    ) -> Result<(), Refusal> {
        let status = record.map(|record| record.summary.status);
        match opening {
            Opening::Message(_) => Ok(()),
            Opening::Regenerate if status != Some(Status::Running) && state.since_prompt == 0 => {
                Err(Refusal::NothingToRegenerate)
            }
            Opening::Regenerate => Ok(()),
            Opening::Answers(..) if status != Some(Status::Interrupted) => Err(Refusal::NothingToAnswer),
            Opening::Answers(answers, approval) => check_answers(answers, approval, state),
            Opening::Call { name, approval, .. } => {
                self.check_call(caller, name, approval.as_ref(), &state.context).await?;
                if status == Some(Status::Interrupted) { Err(Refusal::ApprovalPending) } else { Ok(()) }
            }
        }
    }

    /// Refuses the request, or lets it wait.
    async fn meet_running(
        &self,
        record: &Record,
        if_busy: IfBusy,
        place: usize,
        context: &Context,
        attempts: &mut Attempts,
    ) -> Result<(), Refusal> {
        let live = self.lives.attach(record.summary.key);
        match if_busy {
            _ if live.is_stuck() => return Err(Refusal::StoreFailed),
            IfBusy::Reject => return Err(Refusal::Busy),
            _ if place >= MAX_WAITING => return Err(Refusal::QueueFull),
            IfBusy::Cancel if !attempts.has_cancelled => {
                // A request that is going to be refused must not cancel anything.
                self.meter(context, attempts)?;
                attempts.has_cancelled = self.store.request_cancel(record.summary.key, record.turn).await?;
                live.signal(record.turn, Signal::Cancel);
            }
            IfBusy::Cancel | IfBusy::Queue => {}
        }
        Ok(())
    }

    fn meter(&self, context: &Context, attempts: &mut Attempts) -> Result<(), Refusal> {
        if std::mem::replace(&mut attempts.is_metered, true) {
            return Ok(());
        }
        self.turn_limit.admit(context.user_id.as_ref()).map_err(Refusal::RateLimited)
    }

    /// `None` if another request got the session first.
    async fn begin(
        self: &Arc<Self>,
        id: &str,
        record: Option<&Record>,
        state: State,
        request: &TurnRequest,
        attempts: &mut Attempts,
    ) -> Result<Option<Started>, Refusal> {
        let slot = self.slots.clone().try_acquire_owned().map_err(|_| Refusal::Overloaded)?;
        self.meter(&state.context, attempts)?;
        let scope = Scope { session_id: Some(id.into()), context: state.context.clone() };
        let screening = async {
            match attempts.screened.take() {
                Some(screened) => screened,
                None => self.agent.screen(request.opening.clone(), &scope).await,
            }
        };
        let (screened, _hold) = self.ahead_of_drain(screening).await?;
        attempts.screened = Some(screened.clone());
        let turn = record.map_or(0, |record| record.last_event) + 1;
        let history = match (record, &request.opening) {
            (None, _) => History::default(),
            (Some(record), Opening::Regenerate | Opening::Answers(..)) => {
                self.history(record, turn, state.since_prompt).await?
            }
            (Some(record), _) => self.history(record, turn, 0).await?,
        };
        let secret = record.map_or_else(new_secret, |record| record.secret.clone());
        let begin = Begin {
            session_id: id.into(),
            previous_turn: record.map(|record| record.turn),
            owner: scope.context.user_id,
            secret: secret.clone(),
            title: title(&screened),
            idempotency: request.idempotency.clone(),
        };
        let key = record.map_or_else(new_key, |record| record.summary.key);
        let live = self.lives.attach(key);
        let cursor = Cursor::new(live.clone(), self.store.clone(), turn - 1, Some(turn));
        let agent_turn = Turn::new(self.agent.clone(), scope.session_id, turn, state, history, &request.trail.parent);
        let launch = Launch { turn: agent_turn, turn_id: turn, screened, begin, live, slot };
        let has_begun = self.launch(launch, &request.trail.request_id).await?;
        Ok(has_begun.then(|| Started { key, session_id: id.into(), secret, turn, cursor }))
    }
}

impl Attempts {
    /// Refuses a request whose session paused while it waited: nobody has seen that approval yet.
    fn check_not_paused(&mut self, opening: &Opening, record: Option<&Record>) -> Result<(), Refusal> {
        let now = record.map(|record| (record.turn, record.summary.status));
        let has_changed = *self.first_seen.get_or_insert(now) != now;
        // A slow store can put even a message's first look after a pause that came later than the message.
        let came_before = matches!(opening, Opening::Message(_))
            && record.is_some_and(|record| self.arrived_at < record.summary.updated_at);
        match now {
            Some((_, Status::Interrupted)) if has_changed || came_before => Err(Refusal::ApprovalPending),
            _ => Ok(()),
        }
    }
}

fn check_answers(answers: &[Answer], approval: &Approval, state: &State) -> Result<(), Refusal> {
    let answer_to = |id: &String| answers.iter().find(|answer| answer.interrupt_id == *id);
    if answers.len() != state.interrupts().count() || state.interrupts().any(|open| answer_to(&open.id).is_none()) {
        return Err(Refusal::WrongAnswers(
            state.interrupts().map(|open| open.id.as_str()).collect::<Vec<_>>().join(", "),
        ));
    }
    if state
        .interrupts()
        .any(|open| open.approver > approval.rank && answer_to(&open.id).is_some_and(|answer| answer.approve))
    {
        return Err(Refusal::Forbidden(super::direct::BACKEND_ONLY));
    }
    Ok(())
}

fn new_secret() -> Vec<u8> {
    // From a generator that is fit for secrets, and that needs no system call.
    [uuid::Uuid::new_v4(), uuid::Uuid::new_v4()].iter().flat_map(|random| random.into_bytes()).collect()
}

/// The start of a message, on one line.
fn title(screened: &Screened) -> String {
    let Some(Opening::Message(text)) = &screened.opening else { return String::new() };
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.flat_map(|word| word.chars().chain([' '])).take(TITLE_MAX_CHARS).collect::<String>().trim_end().into()
}
