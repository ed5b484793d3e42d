//! Sessions: who may start a turn and when, the tasks that run turns, and the cursors that read them.

mod admit;
mod archive;
mod attachments;
mod begin;
mod branch;
mod caller;
mod checks;
mod control;
mod cursor;
mod direct;
mod feedback;
mod history;
mod leases;
mod ledger;
mod live;
mod notes;
mod page;
mod past;
mod queue;
mod recovery;
mod refusal;
mod request;
mod runner;
mod search;
mod sent;
mod slots;
mod stored;
mod summaries;
mod switch;
mod transient;
mod tree;
mod upkeep;
mod users;

use std::{sync::Arc, time::Duration};

pub use caller::Caller;
use control::Signal;
pub use cursor::{Cursor, Ended};
pub use feedback::RatedMessage;
pub use ledger::keep_ledger;
use live::LiveSessions;
pub use notes::Note;
pub use page::{PAGE, PageSize};
use queue::Queues;
pub use refusal::Refusal;
pub use request::{IfBusy, IfInvalid, Intent, Started, Trail, TurnRequest};
pub use search::{Listing, Words};
pub use sent::Sent;
use slots::Slots;
pub use stored::{log_damage, read_stored, state_of};
use tokio::{sync::Semaphore, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
pub use transient::Attendance;
pub use tree::Tree;
pub use users::Export;

use crate::{
    agent::Services,
    config::Settings,
    intervention::TurnLimit,
    protocol::{Context, EventId, plain_text},
    store::{Store, StoreError, StoredSession},
};

/// How long a cancel waits for its turn to end, so that the caller's next request finds the session free.
const CANCEL_WAIT: Duration = Duration::from_secs(2);
/// How long a running turn, or a reader, waits for a store that is away.
const STORE_WAIT: Duration = Duration::from_secs(60);
const STORE_RETRY_PAUSE: Duration = Duration::from_millis(250);
/// Searches and exports take turns, a portion each, and leave the store's other connections to turns.
const BULK_READS_AT_ONCE: usize = 2;

pub struct Sessions {
    pub services: Arc<Services>,
    pub store: Arc<dyn Store>,
    live: Arc<LiveSessions>,
    queues: Queues,
    turn_limit: TurnLimit,
    slots: Slots,
    summaries: summaries::Summaries,
    bulk_reads: Semaphore,
    exports: users::Exports,
    runners: TaskTracker,
    draining: CancellationToken,
    default_context: Context,
    daily_token_limit: Option<usize>,
    lease: Duration,
}

impl Sessions {
    pub fn new(settings: &Settings, services: Services, store: Arc<dyn Store>, max_turns: usize) -> Arc<Self> {
        Arc::new(Self {
            services: Arc::new(services),
            store,
            live: Arc::default(),
            queues: Queues::default(),
            turn_limit: TurnLimit::new(&settings.policies),
            slots: Slots::new(max_turns, settings.server.max_active_turns_per_user),
            summaries: Default::default(),
            bulk_reads: Semaphore::new(BULK_READS_AT_ONCE),
            exports: Default::default(),
            runners: TaskTracker::new(),
            draining: CancellationToken::new(),
            default_context: settings.access.default_execution_context.clone().unwrap_or_default(),
            daily_token_limit: settings.model.user_daily_token_limit,
            lease: settings.store.lease_ms,
        })
    }

    pub fn is_draining(&self) -> bool {
        self.draining.is_cancelled()
    }

    /// `None` if there is no such session. Another user's is refused as if there were none.
    pub async fn look_up(&self, caller: &Caller, id: &str) -> Result<Option<StoredSession>, Refusal> {
        if plain_text(id).is_err() {
            return Ok(None);
        }
        let log = |error: &StoreError| _ = error.is_damage().then(|| log_damage(id, "session", &error.message));
        match self.store.find(id).await.inspect_err(log)? {
            Some(session) if !caller.may_see(&session) => Err(Refusal::NoSession),
            found => Ok(found),
        }
    }

    pub async fn find(&self, caller: &Caller, id: &str) -> Result<StoredSession, Refusal> {
        self.look_up(caller, id).await?.ok_or(Refusal::NoSession)
    }

    pub async fn delete(&self, session: &StoredSession) -> Result<(), Refusal> {
        self.store.delete(session.overview.key).await?;
        self.live.get(session.overview.key).inspect(|live| live.vanish());
        Ok(())
    }

    /// Says whether a turn was running, and with `only`, whether it was that one.
    pub async fn cancel(&self, session: &StoredSession, only: Option<EventId>) -> Result<bool, Refusal> {
        if !session.is_running() || only.is_some_and(|turn| turn != session.turn) {
            return Ok(false);
        }
        let live = self.live.attach(session.overview.key);
        let mut turn_ends = live.turn_ends();
        // Through the store, so that it holds whichever process has the turn, now or later.
        let is_cancelled = self.store.request_cancel(session.overview.key, session.turn).await?;
        if is_cancelled {
            live.signal(session.turn, Signal::Cancel);
            timeout(CANCEL_WAIT, turn_ends.next()).await.ok();
        }
        Ok(is_cancelled)
    }
}
