//! Sessions: who may start a turn and when, the tasks that run turns, and the cursors that read them.

mod admit;
mod caller;
mod cursor;
mod direct;
mod live;
mod queue;
mod refusal;
mod runner;
mod upkeep;

use std::{sync::Arc, time::Duration};

pub use admit::{IfBusy, Started, Trail, TurnRequest};
pub use caller::Caller;
pub use cursor::{Cursor, Ended};
use live::{Lives, Signal};
use queue::Queues;
pub use refusal::Refusal;
use tokio::{sync::Semaphore, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    agent::{Agent, History, State},
    config::Settings,
    intervention::TurnLimit,
    protocol::{Context, EventId, from_stored, plain_text},
    store::{Record, Status, Store, StoreError},
};

/// How long a cancel waits for its turn to end, so that the caller's next request finds the session free.
const CANCEL_WAIT: Duration = Duration::from_secs(2);
/// How long a running turn, or a reader, waits for a store that is away.
const STORE_WAIT: Duration = Duration::from_secs(60);
const STORE_RETRY_PAUSE: Duration = Duration::from_millis(250);
/// Bounds what one turn reads, however long it is since the user last spoke.
const MAX_SINCE_PROMPT: usize = 10_000;

pub struct Sessions {
    pub agent: Arc<Agent>,
    pub store: Arc<dyn Store>,
    lives: Arc<Lives>,
    queues: Queues,
    turn_limit: TurnLimit,
    /// One for each turn that may run.
    slots: Arc<Semaphore>,
    runners: TaskTracker,
    draining: CancellationToken,
    default_context: Context,
    lease: Duration,
}

impl Sessions {
    pub fn new(settings: &Settings, agent: Agent, store: Arc<dyn Store>, max_turns: usize) -> Arc<Self> {
        Arc::new(Self {
            agent: Arc::new(agent),
            store,
            lives: Arc::default(),
            queues: Queues::default(),
            turn_limit: TurnLimit::new(&settings.policies),
            slots: Arc::new(Semaphore::new(max_turns.min(Semaphore::MAX_PERMITS))),
            runners: TaskTracker::new(),
            draining: CancellationToken::new(),
            default_context: settings.access.default_execution_context.clone().unwrap_or_default(),
            lease: settings.store.lease_ms,
        })
    }

    pub fn is_draining(&self) -> bool {
        self.draining.is_cancelled()
    }

    /// `None` if there is no such session. Another user's is refused as if there were none.
    pub async fn look_up(&self, caller: &Caller, id: &str) -> Result<Option<Record>, Refusal> {
        if plain_text(id).is_err() {
            return Ok(None);
        }
        match self.store.find(id).await? {
            Some(record) if !caller.may_see(&record) => Err(Refusal::NoSession),
            found => Ok(found),
        }
    }

    pub async fn find(&self, caller: &Caller, id: &str) -> Result<Record, Refusal> {
        self.look_up(caller, id).await?.ok_or(Refusal::NoSession)
    }

    pub async fn delete(&self, record: &Record) -> Result<(), Refusal> {
        self.store.delete(record.summary.key).await?;
        self.lives.get(record.summary.key).inspect(|live| live.vanish());
        Ok(())
    }

    /// Says whether a turn was running, and with `only`, whether it was that one.
    pub async fn cancel(&self, record: &Record, only: Option<EventId>) -> Result<bool, Refusal> {
        if record.summary.status != Status::Running || only.is_some_and(|turn| turn != record.turn) {
            return Ok(false);
        }
        let live = self.lives.attach(record.summary.key);
        let ended = live.turn_ended.notified();
        // Through the store, so that it holds whichever process has the turn, now or later.
        let is_cancelled = self.store.request_cancel(record.summary.key, record.turn).await?;
        if is_cancelled {
            live.signal(record.turn, Signal::Cancel);
            timeout(CANCEL_WAIT, ended).await.ok();
        }
        Ok(is_cancelled)
    }

    /// The text of the user's last message, in a session with no running turn.
    async fn last_prompt(&self, record: &Record) -> Result<Option<String>, Refusal> {
        let history = self.history(record, EventId::MAX, state_of(record)?.since_prompt).await?;
        Ok(history.messages.iter().rfind(|message| message.is_prompt()).map(|message| message.text()))
    }

    /// The messages before the event `before` that a turn may send, and `extra` more.
    async fn history(&self, record: &Record, before: EventId, extra: usize) -> Result<History, StoreError> {
        let limit = self
            .agent
            .model_settings
            .history_max_messages
            .saturating_add(extra.min(MAX_SINCE_PROMPT))
            .min(i32::MAX as usize);
        let entries = self.store.messages(record.summary.key, before, limit).await?;
        Ok(History {
            messages: entries.iter().map(|entry| read_stored(&entry.message)).collect::<Result<_, _>>()?,
            ids: entries.iter().map(|entry| entry.event).collect(),
            is_partial: entries.len() == limit,
        })
    }
}

pub fn state_of(record: &Record) -> Result<State, StoreError> {
    read_stored(&record.state)
}

pub fn read_stored<T: serde::de::DeserializeOwned>(json: &str) -> Result<T, StoreError> {
    from_stored(json.as_bytes())
        .map_err(|error| StoreError { message: format!("stored data is damaged: {error}"), is_transient: false })
}
