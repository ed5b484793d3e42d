//! A turn, and its loop: run the calls that the model asked for, and ask the model again.

use std::sync::Arc;

use tokio::time::Instant;

use super::{
    Agent, ClientTool, History, OutboxReader, OutputSchema, Services, State,
    context::{Extent, Limits},
    files::{SentFiles, overfill},
    outbox::Outbox,
    progress::Progress,
    recall::{self, Recall},
    reply::{Reply, ReplyBuilder},
    step::StepEnd,
    tool_run::Running,
};
use crate::{
    model::Model,
    protocol::{AgentEvent, Batch, Event, EventId, Intervened, Message, Scope, StopReason, wire_name},
    telemetry::{Span, metrics::METRICS},
    tool::{CallerToken, Catalog, Definition},
};

pub const BYTES_PER_TOKEN: f64 = 4.0;

pub type Outcome = Result<StopReason, Halt>;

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

impl Halt {
    pub fn failed(code: &'static str, message: impl Into<String>) -> Self {
        Self::Failed { code, message: message.into() }
    }
}

pub struct Turn {
    pub(super) services: Arc<Services>,
    pub(super) agent: Arc<Agent>,
    /// That of the latest attempt.
    pub(super) model: Option<Arc<Model>>,
    pub(super) output_schema: Option<Arc<OutputSchema>>,
    /// A turn has one wrong answer put right.
    pub(super) has_corrected: bool,
    pub(super) id: EventId,
    /// The turn in which its answer began, if that was an earlier one.
    pub(super) continues: Option<EventId>,
    pub(super) scope: Arc<Scope>,
    /// From the request that began it. It is never stored, so a recovered turn has none.
    pub(super) caller_token: Option<CallerToken>,
    /// As stored with the session: as it was when the turn began, but for the times of tool calls.
    pub(super) state: State,
    pub(super) progress: Progress,
    pub(super) limits: Limits,
    /// What the latest request held.
    pub(super) sent: Extent,
    pub(super) files: SentFiles,
    /// Four, or fewer if the model counted more tokens in that request.
    pub(super) bytes_per_token: f64,
    pub(super) outbox: Outbox,
    pub(super) span: Span,
    /// When the turn began, until its first delta has been timed.
    pub(super) awaits_first_delta: Option<Instant>,
    // These two outlive the future of `run`, so that a cancelled turn keeps what they hold.
    pub(super) reply: Option<ReplyBuilder>,
    pub(super) running: Running,
}

impl Turn {
    pub fn new(
        services: Arc<Services>,
        agent: Arc<Agent>,
        session_id: Option<String>,
        id: EventId,
        state: State,
        history: History,
        parent: &Span,
    ) -> Box<Self> {
        let name = if services.agents.has_folder() { &agent.name } else { "rejoin" };
        let span = parent.child("invoke_agent", name);
        span.set("gen_ai.agent.name", || name.to_owned());
        span.set("gen_ai.provider.name", || agent.models[0].identity.provider);
        if let Some(id) = &session_id {
            span.set("gen_ai.conversation.id", || id.clone());
        }
        Box::new(Self {
            outbox: Outbox::after(id - 1),
            scope: Arc::new(Scope { session_id, context: state.context.clone() }),
            progress: Progress::new(id, history, &state),
            limits: Limits::default(),
            sent: Extent::default(),
            files: SentFiles::default(),
            bytes_per_token: BYTES_PER_TOKEN,
            continues: None,
            caller_token: None,
            awaits_first_delta: Some(Instant::now()),
            reply: None,
            running: Running::default(),
            model: None,
            output_schema: None,
            has_corrected: false,
            services,
            agent,
            id,
            state,
            span,
        })
    }

    pub fn with_caller_token(mut self: Box<Self>, token: Option<CallerToken>) -> Box<Self> {
        self.caller_token = token;
        self
    }

    /// The agent loop. It starts from whatever is unfinished, and may be dropped at any `await`.
    ///
    /// The rarer stages are boxed, so that a turn that only streams does not hold the memory for them.
    pub async fn run(&mut self) -> Outcome {
        let own_schema = self.state.output_schema.clone().and_then(|schema| OutputSchema::compile(schema).ok());
        self.output_schema = own_schema.map(Arc::new).or(self.agent.output_schema.clone());
        Box::pin(self.wait_for_tools_of_open_step()).await;
        loop {
            match Box::pin(self.run_step()).await? {
                StepEnd::Paused => return Ok(StopReason::Interrupt),
                StepEnd::DirectCallMade => return Ok(StopReason::EndTurn),
                StepEnd::ModelIsNext => {}
            }
            if self.progress.model_calls >= self.agent.settings.max_model_calls_per_turn {
                return Ok(StopReason::LimitTurns);
            }
            let Reply { message, stop_reason } = self.call_model().await?;
            if stop_reason != StopReason::ToolUse {
                self.add_message(message);
                return Ok(stop_reason);
            }
            self.emit(AgentEvent::BeforeTools { message });
        }
    }

    /// A recovered or approved call may be for an MCP server that this process is still connecting to.
    async fn wait_for_tools_of_open_step(&self) {
        if let Some(step) = &self.progress.step {
            let mut names = step.unfinished_tools();
            names.retain(|name| *name != recall::NAME && self.state.client_tools.iter().all(|tool| tool.name != *name));
            self.services.tools.wait_for(&names).await;
        }
    }

    /// Catches up with the next batch that another process stored.
    pub fn replay(&mut self, batch: &Batch) {
        batch.read().for_each(|(id, event)| self.progress.replay(id, event));
    }

    /// Goes on after the event `last`. Says whether every event up to it was replayed.
    pub fn resume_after(&mut self, last: EventId) -> bool {
        self.outbox = Outbox::after(last);
        self.awaits_first_delta = None;
        self.continues = Some(self.state.answer_began).filter(|began| (1..self.id).contains(began));
        self.progress.has_replayed(self.id..=last)
    }

    /// The server's tools, those that the caller has brought, and `recall` if it is of use.
    pub(super) async fn catalog(&self) -> Arc<Catalog> {
        if self.state.has_terms(|terms| terms.withholds_tools) && !self.has_approved_calls() {
            return Arc::default();
        }
        let mut catalog = self.agent.tools_among(self.services.tools.catalog().await);
        if !self.state.client_tools.is_empty() {
            // A caller that leads waits for the calls of its tools, whatever it has named them.
            if self.state.is_led_by_caller() {
                let is_replaced = |name: &str| self.state.client_tools.iter().any(|own| own.name == name);
                catalog = Arc::new(catalog.only(|tool| !is_replaced(&tool.spec.name)));
            }
            let define =
                |tool: ClientTool| Arc::new(Definition::of_client(tool.name, tool.description, tool.input_schema));
            catalog = Arc::new(catalog.extended_by(self.state.client_tools.iter().cloned().map(define)));
        }
        if self.offers_recall(&catalog) {
            let recall = Recall::definition(&self.progress.history, self.agent.settings.context_max_tokens);
            catalog = Arc::new(catalog.extended_by([Arc::new(recall)]));
        }
        catalog
    }

    fn has_approved_calls(&self) -> bool {
        self.progress.step.iter().flat_map(|step| &step.calls).any(|call| call.approved.is_some())
    }

    /// Not as the only tool, since a model that is given none may take none.
    fn offers_recall(&self, catalog: &Catalog) -> bool {
        let history = &self.progress.history;
        // After a crash or a pause, the limits that led to a call are gone.
        let is_called = || self.progress.step.iter().any(|step| step.unfinished_tools().contains(&recall::NAME));
        self.agent.settings.history_max_messages.is_none()
            && (history.is_partial()
                || self.has_too_many_files()
                || history.old_up_to != 0
                || self.limits != Limits::default()
                || is_called())
            && catalog.offered_to(&self.scope.context).next().is_some()
    }

    fn has_too_many_files(&self) -> bool {
        self.agent.models.iter().any(|model| overfill(self.progress.history.files(), model.file_limits()))
    }

    pub fn outbox_reader(&self) -> OutboxReader {
        self.outbox.reader()
    }

    pub(super) fn emit(&mut self, event: AgentEvent) {
        let event = Event::Agent(event);
        let id = self.outbox.push(&event);
        if let Event::Agent(event) = &event {
            self.progress.apply(id, event);
        }
    }

    pub(super) fn emit_interventions(&mut self, interventions: impl IntoIterator<Item = Intervened>) {
        for intervention in interventions {
            let Intervened { name, stage, action, .. } = &intervention;
            let labels = [("name", name.clone()), ("stage", wire_name(stage)), ("action", wire_name(action))];
            METRICS.interventions.get_or_create(&labels).inc();
            self.emit(AgentEvent::Intervention(intervention));
        }
    }

    /// Adds a message to the session, unless it is empty.
    pub(super) fn add_message(&mut self, mut message: Arc<Message>) {
        if !message.content.is_empty() {
            Arc::make_mut(&mut message).metadata.get_or_insert_default().turn_id = Some(self.id);
            self.emit(AgentEvent::MessageAdded { message });
        }
    }
}
