//! The task that runs a turn: it polls the agent, stores what that emits, and only then shows it to readers.

use std::{
    future::{pending, poll_fn},
    panic::AssertUnwindSafe,
    pin::pin,
    sync::Arc,
    task::Poll,
    time::Duration,
};

use futures_util::{FutureExt, future::maybe_done};
use tokio::{
    sync::{OwnedSemaphorePermit, oneshot},
    task::yield_now,
    time::{Instant, sleep},
};
use tracing::Instrument;

use super::{
    STORE_RETRY_PAUSE, STORE_WAIT, Sessions,
    live::{Control, Live, Signal},
    state_of,
};
use crate::{
    agent::{Closed, Halt, Opened, Outbox, Parcel, Screened, Turn},
    protocol::{EventId, StopReason, to_json},
    store::{Begin, Claim, End, Entry, Lease, Status, StoreError, Write},
    telemetry::{
        Span,
        metrics::{Counted, METRICS},
    },
};

/// Events that come this soon after a write are a burst, not a model's own pace.
const BURST_GAP: Duration = Duration::from_millis(2);
const MAX_DEATHS: i64 = 3;

pub struct Launch {
    pub turn: Turn,
    pub turn_id: EventId,
    pub screened: Screened,
    pub begin: Begin,
    pub live: Arc<Live>,
    pub slot: OwnedSemaphorePermit,
}

struct Runner {
    sessions: Arc<Sessions>,
    session_id: String,
    live: Arc<Live>,
    control: Arc<Control>,
    slot: Option<(OwnedSemaphorePermit, Counted)>,
    /// Until a new turn's first write.
    bid: Option<Box<Bid>>,
}

/// A new turn's bid for its session, and the request that waits to hear how it went.
struct Bid {
    begin: Begin,
    opened: Opened,
    answer: oneshot::Sender<Result<bool, StoreError>>,
}

/// Why a turn's events can no longer be written.
enum Broken {
    /// The turn never began, and its request has been told.
    Refused,
    Fenced,
    Store(StoreError),
}

impl Sessions {
    /// Stores the turn's opening and runs it, in a task that outlives the request. `false` if the session was taken.
    pub(super) async fn launch(self: &Arc<Self>, launch: Launch, request_id: &str) -> Result<bool, StoreError> {
        let Launch { turn, turn_id, screened, begin, live, slot } = launch;
        let mut runner = Runner::new(self, &begin.session_id, Control::new(Lease::new(live.key), turn_id), live, slot);
        let span = tracing::info_span!("turn", session = begin.session_id, turn = turn_id, request_id);
        let (mut turn, (answer, answered)) = (Box::new(turn), oneshot::channel());
        let opened = turn.open(screened);
        let verdict = opened.verdict.map(Ok);
        runner.bid = Some(Box::new(Bid { begin, opened, answer }));
        self.runners.spawn(async move { runner.run(turn, verdict).await }.instrument(span));
        answered.await.unwrap_or(Ok(false))
    }

    /// Goes on with a turn whose process died or handed it over.
    pub(super) fn take_up(self: &Arc<Self>, claim: Claim, slot: OwnedSemaphorePermit) {
        let span = tracing::info_span!("turn", session = claim.session_id, turn = claim.turn);
        let live = self.lives.attach(claim.lease.session);
        let mut runner = Runner::new(self, &claim.session_id, Control::new(claim.lease, claim.turn), live, slot);
        runner.enter();
        METRICS.recoveries.inc();
        let message = format!("The turn was given up, since the process running it died {} times.", claim.deaths);
        let verdict = match claim {
            Claim { is_cancelled: true, .. } => Some(Halt::Cancelled),
            Claim { deaths, .. } => {
                (deaths >= MAX_DEATHS).then_some(Halt::Failed { code: "too_many_crashes", message })
            }
        };
        let task = async move {
            tracing::info!("Taking up a turn from another process");
            if let Some(turn) = runner.reload().await {
                runner.run(turn, verdict.map(Err)).await;
            }
        };
        self.runners.spawn(task.instrument(span));
    }
}

impl Runner {
    fn new(
        sessions: &Arc<Sessions>,
        id: &str,
        control: Arc<Control>,
        live: Arc<Live>,
        slot: OwnedSemaphorePermit,
    ) -> Self {
        let slot = Some((slot, Counted::new(&METRICS.running_turns)));
        Self { sessions: sessions.clone(), session_id: id.into(), live, control, slot, bid: None }
    }

    fn enter(&self) {
        self.live.enter(&self.control);
    }

    /// With a `verdict`, the turn is only closed.
    async fn run(&mut self, mut turn: Box<Turn>, verdict: Option<Result<StopReason, Halt>>) {
        let outcome = match verdict {
            Some(outcome) => Ok(outcome),
            None => self.drive(&mut turn).await,
        };
        let broken = match outcome {
            Ok(outcome) => Box::pin(self.finish(turn, outcome)).await.err(),
            Err(broken) => Some(broken),
        };
        match broken {
            None | Some(Broken::Refused) => {}
            Some(Broken::Fenced) => {
                tracing::info!("The turn's session was deleted, or another node has taken the turn")
            }
            Some(Broken::Store(error)) => Box::pin(self.fail_when_possible(error)).await,
        }
    }

    async fn drive(&mut self, turn: &mut Turn) -> Result<Result<StopReason, Halt>, Broken> {
        let (outbox, control) = (turn.outbox(), self.control.clone());
        let mut agent = pin!(maybe_done(AssertUnwindSafe(turn.run()).catch_unwind()));
        let (mut gathered, mut stored_at) = (0, None::<Instant>);
        loop {
            let step = poll_fn(|context| {
                control.wake_on_signal(context.waker());
                match control.received() {
                    Some(signal) => Poll::Ready(Some(Err(signal))),
                    None => match agent.as_mut().poll(context) {
                        Poll::Pending if outbox.pending_bytes() > 0 => Poll::Ready(None),
                        polled => polled.map(|()| agent.as_mut().take_output().map(Ok)),
                    },
                }
            });
            match step.await {
                Some(Ok(outcome)) => {
                    let panicked = |_| {
                        Err(Halt::Failed {
                            code: "internal_error",
                            message: "The server failed during the turn.".into(),
                        })
                    };
                    return Ok(outcome.unwrap_or_else(panicked));
                }
                Some(Err(Signal::Cancel)) => return Ok(Err(Halt::Cancelled)),
                Some(Err(Signal::Stop)) => return Ok(Err(Halt::HandOver)),
                Some(Err(Signal::Lost)) => return Err(Broken::Fenced),
                // In a burst, whatever else has already arrived goes into the same write.
                None if outbox.pending_bytes() > gathered
                    && !outbox.is_awaited()
                    && stored_at.is_some_and(|at| gathered > 0 || at.elapsed() < BURST_GAP) =>
                {
                    gathered = outbox.pending_bytes();
                    yield_now().await;
                }
                None if self.bid.is_some() => {
                    Box::pin(alongside(self.store(&outbox, None), agent.as_mut())).await?;
                    stored_at = Some(Instant::now());
                }
                None => {
                    // The memory store never waits, so no wake-up that was meant for the agent can have been used up.
                    let is_asleep = gathered == 0 && !outbox.is_awaited() && !self.sessions.store.is_persistent();
                    self.store(&outbox, None).await?;
                    (gathered, stored_at) = (0, Some(Instant::now()));
                    if is_asleep {
                        futures_util::pending!();
                    }
                }
            }
        }
    }

    async fn finish(&mut self, turn: Box<Turn>, outcome: Result<StopReason, Halt>) -> Result<(), Broken> {
        let outbox = turn.outbox();
        let outcome = match outcome {
            Err(Halt::HandOver) if self.sessions.store.is_persistent() => {
                drop(turn);
                self.store(&outbox, None).await?;
                tracing::info!("Handing the turn over");
                self.sessions.store.release(self.control.lease).await.ok();
                return Ok(());
            }
            Err(Halt::HandOver) => Err(Halt::Failed {
                code: "shutting_down",
                message: "The server shut down before the turn ended.".into(),
            }),
            outcome => outcome,
        };
        self.store(&outbox, Some(turn.close(outcome))).await
    }

    /// Writes what the turn has emitted.
    async fn store(&mut self, outbox: &Outbox, closed: Option<Closed>) -> Result<(), Broken> {
        let Some(parcel) = outbox.take() else { return Ok(()) };
        let last = parcel.batch.last;
        match self.bid.take() {
            Some(bid) => Box::pin(self.begin(*bid, parcel, closed)).await?,
            None => self.append(self.to_write(parcel, None, closed)).await?,
        }
        outbox.confirm(last);
        Ok(())
    }

    /// Waits for a store that is away.
    async fn append(&mut self, write: Arc<Write>) -> Result<(), Broken> {
        let mut deadline = None;
        loop {
            match self.sessions.store.write(&write).await {
                Ok(true) => break,
                Ok(false) => return Err(Broken::Fenced),
                Err(error) => {
                    let is_late = Instant::now() > *deadline.get_or_insert_with(|| Instant::now() + STORE_WAIT);
                    if !error.is_transient || is_late || !self.pause().await {
                        return Err(Broken::Store(error));
                    }
                }
            }
        }
        self.publish(write);
        Ok(())
    }

    /// A turn's first write is tried only once: its request gets the store's error.
    async fn begin(&mut self, bid: Bid, parcel: Parcel, closed: Option<Closed>) -> Result<(), Broken> {
        let write = self.to_write(parcel, Some(bid.begin), closed);
        let begun = self.sessions.store.write(&write).await;
        let has_begun = matches!(begun, Ok(true));
        if has_begun {
            self.enter();
            bid.opened.record(&self.sessions.agent);
            self.publish(write);
        }
        bid.answer.send(begun).ok();
        has_begun.then_some(()).ok_or(Broken::Refused)
    }

    fn publish(&mut self, write: Arc<Write>) {
        if write.batch.ends_turn {
            // Before anyone can see the end, and ask for the slot again.
            self.slot = None;
        }
        self.live.publish(write.batch.clone());
    }

    fn to_write(
        &self,
        Parcel { batch, state, is_durable }: Parcel,
        begin: Option<Begin>,
        closed: Option<Closed>,
    ) -> Arc<Write> {
        let end = closed.map(|Closed { added, removed_from, is_paused }| {
            let added = added.into_iter().map(|(event, message, components)| Entry {
                event,
                message: to_json(&message).into(),
                components: (!components.is_empty()).then(|| to_json(&components).into()),
            });
            End {
                status: if is_paused { Status::Interrupted } else { Status::Idle },
                removed_from,
                added: added.collect(),
            }
        });
        Arc::new(Write { lease: self.control.lease, turn: self.control.turn, begin, batch, state, end, is_durable })
    }

    /// Tells this node's readers at once, and closes the turn in the log as soon as the store takes it.
    async fn fail_when_possible(&mut self, error: StoreError) {
        tracing::error!(problem = error.message, "A turn cannot be stored");
        self.live.get_stuck();
        let message = "The turn failed, since the database was unavailable or its disk was full.";
        let Some(turn) = self.reload().await else { return };
        let outbox = turn.outbox();
        // Only once, since closing also counts the turn and logs its calls.
        let closed = turn.close(Err(Halt::Failed { code: "store_failed", message: message.into() }));
        let Some(write) = outbox.take().map(|parcel| self.to_write(parcel, None, Some(closed))) else { return };
        while self.may_go_on() && matches!(self.append(write.clone()).await, Err(Broken::Store(_))) {
            sleep(STORE_RETRY_PAUSE * 4).await;
        }
    }

    /// The turn as its log has it. `None` if it is no longer ours to run.
    async fn reload(&self) -> Option<Box<Turn>> {
        while self.may_go_on() {
            match self.replay().await {
                Ok(turn) => return turn,
                Err(error) => tracing::debug!(problem = error.message, "A turn cannot be read"),
            }
            self.pause().await;
        }
        None
    }

    async fn replay(&self) -> Result<Option<Box<Turn>>, StoreError> {
        let (sessions, key, id) = (&self.sessions, self.live.key, self.control.turn);
        let is_ours = |record: &crate::store::Record| {
            (record.summary.key, record.turn, record.summary.status) == (key, id, Status::Running)
        };
        let Some(record) = sessions.store.find(&self.session_id).await?.filter(is_ours) else { return Ok(None) };
        let state = state_of(&record)?;
        let history = sessions.history(&record, id, state.since_prompt).await?;
        let mut turn =
            Turn::new(sessions.agent.clone(), Some(self.session_id.clone()), id, state, history, &Span::default());
        let mut position = id - 1;
        while let page = sessions.store.batches(key, position).await?
            && let Some(last) = page.last()
        {
            page.iter().for_each(|batch| turn.replay(batch));
            position = last.last;
        }
        Ok(Some(Box::new(turn)))
    }

    /// Waits before another try. `false` if there is to be none.
    async fn pause(&self) -> bool {
        Box::pin(sleep(STORE_RETRY_PAUSE)).await;
        self.may_go_on()
    }

    /// A cancelled turn still has its end to store.
    fn may_go_on(&self) -> bool {
        self.control.received() <= Some(Signal::Cancel)
    }
}

/// Lets `other` go on for as long as `write` takes.
async fn alongside<T>(write: impl Future<Output = T>, other: impl Future<Output = ()>) -> T {
    // On one thread, the store's own task has to pass the write on before `other` takes the processor.
    let other = yield_now().then(|()| other).then(|()| pending());
    tokio::select! {
        biased;
        written = write => written,
        never = other => never,
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.live.leave(&self.control);
    }
}
