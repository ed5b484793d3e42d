//! The task that runs a turn. The agent acts while its events are stored, and readers see only what is stored.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::try_join};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};
use tracing::Instrument;

use super::{
    STORE_RETRY_PAUSE, STORE_WAIT, Sessions,
    control::{Control, Signal},
    ledger,
    live::LiveSession,
    slots::Slot,
};
use crate::{
    agent::{Base, Closed, Halt, Opened, OutboxReader, Parcel, Screened, SummaryDue, Turn},
    conversation::{Node, Position},
    protocol::{EventId, to_json},
    store::{Begin, End, Label, Lease, Status, StoreError, StoredMessage, StoredTurn, Write},
};

/// Events that come this soon after a write are a burst, not a model's own pace.
const BURST_GAP: Duration = Duration::from_millis(2);

pub struct Runner {
    pub(super) sessions: Arc<Sessions>,
    pub(super) session_id: String,
    pub(super) live: Arc<LiveSession>,
    pub(super) control: Arc<Control>,
    slot: Option<Slot>,
    summary_due: Option<Box<SummaryDue>>,
}

/// Why a turn's events can no longer be stored.
pub enum Broken {
    /// The session was deleted, or the turn is left to another node.
    Fenced,
    Store(StoreError),
}

impl Runner {
    pub fn new(sessions: &Arc<Sessions>, session_id: String, lease: Lease, turn: EventId, slot: Slot) -> Self {
        let (live, control) = (sessions.live.attach(lease.session), Control::new(lease, turn));
        Self { sessions: sessions.clone(), session_id, live, control, slot: Some(slot), summary_due: None }
    }

    /// Opens a new turn and runs it, in a task that outlives the request. Returns once the opening is stored, or
    /// with `false` if another turn got the session first.
    pub async fn launch(
        mut self,
        turn: Box<Turn>,
        screened: Screened,
        base: Base,
        begin: Begin,
        request_id: &str,
    ) -> Result<bool, StoreError> {
        // With the request's span as its parent, it would keep that open for the whole turn.
        let span =
            tracing::info_span!(parent: None, "turn", session = self.session_id, turn = self.control.turn, request_id);
        let (runners, (tell_request, has_begun)) = (self.sessions.runners.clone(), oneshot::channel());
        let outbox = turn.outbox_reader();
        let opened = span.in_scope(|| turn.open(screened, base));
        let begin = Box::new(begin);
        let task = async move {
            if let Some(turn) = Box::pin(self.store_opening(opened, &outbox, *begin, tell_request)).await {
                self.run(turn).await;
            }
        };
        runners.spawn(task.instrument(span));
        has_begun.await.unwrap_or(Ok(false))
    }

    /// It is tried only once, since the request is waiting and can be sent again. Gives the turn if it is to go on.
    async fn store_opening(
        &mut self,
        opened: Opened,
        outbox: &OutboxReader,
        begin: Begin,
        tell_request: oneshot::Sender<Result<bool, StoreError>>,
    ) -> Option<Box<Turn>> {
        let write = self.pack(outbox.next().await?, Some(begin));
        let has_begun = self.sessions.store.write(&write).await;
        let mut turn = None;
        if matches!(has_begun, Ok(true)) {
            self.live.enter(&self.control);
            turn = opened.accept(&self.sessions.services);
            self.publish(&write, outbox);
        }
        tell_request.send(has_begun).ok();
        turn
    }

    pub(super) async fn run(&mut self, turn: Box<Turn>) {
        let (outbox, can_hand_over) = (turn.outbox_reader(), self.sessions.store.is_persistent());
        match try_join(act(turn, self.control.clone(), can_hand_over), self.store_events(&outbox)).await {
            Ok((Acted::ToTheEnd, ())) => {}
            Ok((Acted::UntilHandOver, ())) => {
                tracing::info!("Handing the turn over");
                self.sessions.store.release(self.control.lease).await.ok();
            }
            Err(Broken::Fenced) => {
                tracing::info!("The turn's session was deleted, or the turn is left to another node")
            }
            Err(Broken::Store(error)) => Box::pin(self.fail_when_possible(error)).await,
        }
        Box::pin(ledger::add(&*self.sessions.store, &outbox.take_unstored_usage())).await;
    }

    /// Stores what the turn emits, until the turn is gone.
    async fn store_events(&mut self, outbox: &OutboxReader) -> Result<(), Broken> {
        while let Some(parcel) = outbox.next_burst(BURST_GAP).await {
            let write = self.pack(parcel, None);
            self.store_patiently(&write).await?;
            self.publish(&write, outbox);
        }
        Ok(())
    }

    /// Waits for a store that is away.
    pub(super) async fn store_patiently(&self, write: &Arc<Write>) -> Result<(), Broken> {
        let began = Instant::now();
        loop {
            match self.sessions.store.write(write).await {
                Ok(true) => return Ok(()),
                Ok(false) => return Err(Broken::Fenced),
                // The turn has not failed: it has ended, or goes on elsewhere.
                Err(error) if error.is_away() && !self.control.may_keep_trying() => return Err(Broken::Fenced),
                Err(error) if error.is_away() && began.elapsed() < STORE_WAIT => {
                    Box::pin(sleep(STORE_RETRY_PAUSE)).await;
                }
                Err(error) => return Err(Broken::Store(error)),
            }
        }
    }

    pub(super) fn publish(&mut self, write: &Write, outbox: &OutboxReader) {
        if write.batch.ends_turn {
            // Before anyone can see the end, and ask for the slot again.
            self.slot = None;
            if let Some(due) = self.summary_due.take() {
                self.sessions.summarise_later(self.session_id.clone(), self.live.key, *due);
            }
        }
        self.live.publish(write.batch.clone());
        outbox.confirm(write.batch.last);
    }

    pub(super) fn pack(
        &mut self,
        Parcel { batch, ledger, files, state, closed, is_durable }: Parcel,
        begin: Option<Begin>,
    ) -> Arc<Write> {
        self.summary_due = closed.as_ref().and_then(|closed| closed.summary_due.clone()).map(Box::new);
        let (lease, turn, end) = (self.control.lease, self.control.turn, closed.map(|closed| to_end(*closed)));
        Arc::new(Write { lease, turn, begin, batch, ledger, files, state, end, is_durable })
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.live.leave(&self.control);
    }
}

enum Acted {
    ToTheEnd,
    UntilHandOver,
}

/// Runs the agent until it is done or a signal stops it, and closes the turn.
async fn act(mut turn: Box<Turn>, control: Arc<Control>, can_hand_over: bool) -> Result<Acted, Broken> {
    let outcome = tokio::select! {
        biased;
        signal = control.signalled() => match signal {
            Signal::Cancel => Err(Halt::Cancelled),
            Signal::Stop => Err(Halt::HandOver),
            Signal::Lost => return Err(Broken::Fenced),
        },
        outcome = AssertUnwindSafe(turn.run()).catch_unwind() => {
            outcome.unwrap_or_else(|_| Err(Halt::failed("internal_error", "The server failed during the turn.")))
        }
    };
    turn.close(match outcome {
        Err(Halt::HandOver) if can_hand_over => return Ok(Acted::UntilHandOver),
        Err(Halt::HandOver) => Err(Halt::failed("shutting_down", "The server shut down before the turn ended.")),
        outcome => outcome,
    });
    Ok(Acted::ToTheEnd)
}

fn to_end(Closed { added, record, submission, is_paused, .. }: Closed) -> End {
    let to_row = |Node { id, parent, turn, message, components }| StoredMessage {
        id,
        parent,
        turn,
        tracking_id: message.tracking_id.clone(),
        message: to_json(&message).into(),
        components: (!components.is_empty()).then(|| to_json(&components).into()),
    };
    let (id, last_message) = (record.id, record.last_message);
    End {
        status: if is_paused { Status::Interrupted } else { Status::Idle },
        head: Position { message: last_message, turn: id },
        search_texts: added.iter().map(|node| node.message.search_text()).collect(),
        messages: added.into_iter().map(to_row).collect(),
        turn: Some(StoredTurn { id, previous: record.base.turn, last_message, record: to_json(&record) }),
        labels: submission.into_iter().map(|(name, sent)| Label { name, turn: id, value: to_json(&sent) }).collect(),
    }
}
