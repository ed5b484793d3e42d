//! The agent: one turn, from its opening to its last event. It knows nothing of HTTP or of stores.
//!
//! A turn keeps no state but what its events say (see [`progress`]), so a new process can go on wherever the log
//! ends. Events that are emitted with no `await` between them are stored together or not at all.

mod closing;
mod model_call;
mod opening;
mod outbox;
mod progress;
mod reply;
mod screen;
mod state;
mod tool_calls;
mod tool_run;

use std::sync::Arc;

pub use closing::Closed;
pub use opening::{Answer, NOT_APPROVED, Opened, Opening, Screened};
pub use outbox::{Outbox, Parcel};
pub use progress::History;
use progress::Progress;
use reply::Reply;
pub use state::{Approval, State};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tool_run::Running;

use crate::{
    config::{ModelSettings, Secrets, ToolSettings},
    intervention::{Chain, ToolLimit},
    model::Model,
    protocol::{AgentEvent, Batch, Event, EventId, Intervened, Scope, StopReason, wire_name},
    telemetry::{Span, metrics::METRICS},
    tool::{CallLog, Registry},
};

/// What all turns share.
pub struct Agent {
    pub model: Box<dyn Model>,
    pub model_settings: ModelSettings,
    pub tools: Arc<Registry>,
    pub tool_settings: ToolSettings,
    pub call_log: Option<CallLog>,
    pub policies: Chain,
    pub tool_limit: ToolLimit,
    pub secrets: Arc<Secrets>,
    /// Once cancelled, calls with side effects are left to another process.
    pub handing_over: CancellationToken,
}

/// Why a turn stopped short.
#[derive(Clone, Debug)]
pub enum Halt {
    Cancelled,
    Failed {
        code: &'static str,
        message: String,
    },
    /// Another process is to go on from here.
    HandOver,
}

pub struct Turn {
    agent: Arc<Agent>,
    id: EventId,
    scope: Arc<Scope>,
    /// As stored with the session: as it was when the turn began, but for the times of tool calls.
    state: State,
    progress: Progress,
    outbox: Outbox,
    span: Span,
    /// Until the first delta.
    started: Option<Instant>,
    // These two outlive the future of `run`, so that a cancelled turn keeps what they hold.
    reply: Option<Reply>,
    running: Running,
}

impl Agent {
    /// The settings that name a tool which is not there. A misspelt approval would otherwise gate nothing, unnoticed.
    pub async fn names_without_tools(&self) -> Vec<String> {
        self.policies.idle_gates(&*self.tools.catalog().await).chain(self.tools.forms_without_target()).collect()
    }
}

impl Turn {
    pub fn new(
        agent: Arc<Agent>,
        session_id: Option<String>,
        id: EventId,
        state: State,
        history: History,
        parent: &Span,
    ) -> Self {
        let span = parent.child("invoke_agent", "rejoin");
        span.set("gen_ai.agent.name", || "rejoin");
        span.set("gen_ai.provider.name", || agent.model.identity().provider);
        if let Some(id) = &session_id {
            span.set("gen_ai.conversation.id", || id.clone());
        }
        Self {
            outbox: Outbox::after(id - 1, session_id.is_some()),
            scope: Arc::new(Scope { session_id, context: state.context.clone() }),
            progress: Progress::new(history, state.step.clone()),
            started: Some(Instant::now()),
            reply: None,
            running: Running::default(),
            agent,
            id,
            state,
            span,
        }
    }

    /// The agent loop. It starts from whatever is unfinished, and may be dropped at any `await`.
    pub async fn run(&mut self) -> Result<StopReason, Halt> {
        if let Some(step) = &self.progress.step {
            Box::pin(self.agent.tools.wait_for(&step.unfinished_tools())).await;
        }
        loop {
            if let Some(step) = &self.progress.step {
                let is_direct = step.message.is_direct_call();
                self.accepted().await;
                if Box::pin(self.run_calls()).await? {
                    return Ok(StopReason::Interrupt);
                }
                self.finish_step();
                if is_direct {
                    return Ok(StopReason::EndTurn);
                }
            }
            if self.progress.model_calls >= self.agent.model_settings.max_model_calls_per_turn {
                return Ok(StopReason::LimitTurns);
            }
            match self.call_model().await? {
                (message, StopReason::ToolUse) => self.emit(AgentEvent::BeforeTools { message }),
                (message, stop_reason) => {
                    self.add(message);
                    return Ok(stop_reason);
                }
            }
        }
    }

    /// Catches up with events that another process stored.
    pub fn replay(&mut self, batch: &Batch) {
        for (id, event) in batch.events() {
            if let Event::Agent(event) = event {
                self.progress.apply(id, &event);
            }
        }
        self.outbox = Outbox::after(batch.last, true);
        self.started = None;
    }

    pub fn outbox(&self) -> Outbox {
        self.outbox.clone()
    }

    fn emit(&mut self, event: AgentEvent) {
        let event = Event::Agent(event);
        let id = self.outbox.push(&event);
        if let Event::Agent(event) = &event {
            self.progress.apply(id, event);
        }
    }

    fn note(&mut self, notes: impl IntoIterator<Item = Intervened>) {
        for note in notes {
            let labels =
                [("name", note.name.clone()), ("stage", wire_name(note.stage)), ("action", wire_name(note.action))];
            METRICS.interventions.get_or_create(&labels).inc();
            self.emit(AgentEvent::Intervention(note));
        }
    }
}
