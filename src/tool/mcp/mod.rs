//! A mounted MCP server: kept connected, its tools kept current.

mod child;
mod client;
mod connection;
mod content;
mod events;
mod handshake;
mod http_sse;
mod incoming;
mod listing;
mod request;
mod tap;

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use async_trait::async_trait;
use backon::{BackoffBuilder, ExponentialBuilder};
pub use child::Program;
use connection::{CallError, Connection};
use parking_lot::Mutex;
use reqwest::{
    Url,
    header::{HeaderName, HeaderValue},
};
use rmcp::model::{CallToolRequestParams, MetaObject, RequestMetaObject};
use serde_json::{Map, Value, json};
use tokio::{
    sync::{Notify, SetOnce, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{Call, Definition, Failure, Handler, filter::Filter};
use crate::{config::Secrets, telemetry::metrics::METRICS};

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// How long a call waits for a server that is being reconnected.
const RECONNECT_WAIT: Duration = Duration::from_secs(5);

pub struct Mount {
    pub name: String,
    pub transport: Transport,
    pub forwards_context: bool,
    pub roles: Option<Vec<String>>,
    pub filter: Filter,
}

pub enum Transport {
    Http { url: Url, headers: HashMap<HeaderName, HeaderValue> },
    Stdio(Program),
}

enum State {
    Untried,
    Up(Arc<Connection>),
    Down(String),
}

pub struct Server {
    mount: Mount,
    state: watch::Sender<State>,
    /// Kept while the server is down, so that a short outage does not change what the model is offered.
    listed: Mutex<(Vec<rmcp::model::Tool>, Vec<Arc<Definition>>)>,
    /// A call is waiting: try now.
    wanted: Notify,
    has_been_up: SetOnce<()>,
}

impl Server {
    pub fn new(mount: Mount) -> Arc<Self> {
        Arc::new(Self {
            mount,
            state: watch::Sender::new(State::Untried),
            listed: Mutex::default(),
            wanted: Notify::new(),
            has_been_up: SetOnce::new(),
        })
    }

    pub fn name(&self) -> &str {
        &self.mount.name
    }

    pub fn tools(&self) -> Vec<Arc<Definition>> {
        self.listed.lock().1.clone()
    }

    pub fn was_tried(&self) -> bool {
        !matches!(*self.state.borrow(), State::Untried)
    }

    /// After the first attempt: the number of tools, or what is wrong.
    pub async fn tried(&self) -> Result<usize, String> {
        match self.state.subscribe().wait_for(|state| !matches!(state, State::Untried)).await.as_deref() {
            Ok(State::Down(problem)) => Err(problem.clone()),
            _ => Ok(self.listed.lock().1.len()),
        }
    }

    /// Returns once its tools have been in the catalog.
    pub async fn first_up(&self) {
        self.has_been_up.wait().await;
    }

    pub async fn supervise(self: &Arc<Self>, secrets: &Arc<Secrets>, stop: &CancellationToken, on_change: impl Fn()) {
        let is_up = METRICS.mcp_server_up.get_or_create(&[("server", self.name().into())]).clone();
        let pauses =
            ExponentialBuilder::new().with_min_delay(SHORTEST_PAUSE).with_max_delay(LONGEST_PAUSE).without_max_times();
        let stay_connected = async {
            let mut pause = pauses.build();
            loop {
                let began = Instant::now();
                let Err(problem) = self.serve(secrets, &on_change, || _ = is_up.set(1)).await;
                is_up.set(0);
                let problem = secrets.redact(problem);
                if !matches!(self.state.send_replace(State::Down(problem.clone())), State::Down(_)) {
                    tracing::warn!(server = self.name(), problem, "An MCP server is unavailable; trying again");
                }
                if began.elapsed() > LONGEST_PAUSE {
                    pause = pauses.build();
                }
                sleep(SHORTEST_PAUSE).await;
                timeout(pause.next().unwrap_or(LONGEST_PAUSE) - SHORTEST_PAUSE, self.wanted.notified()).await.ok();
            }
        };
        stop.run_until_cancelled(stay_connected).await;
        if let State::Up(connection) = self.state.send_replace(State::Down("the server is shutting down".into())) {
            connection.close().await;
        }
    }

    /// Connects, and follows the list of tools until the connection fails.
    async fn serve(
        self: &Arc<Self>,
        secrets: &Arc<Secrets>,
        on_change: &impl Fn(),
        on_up: impl Fn(),
    ) -> Result<std::convert::Infallible, String> {
        let connection = Arc::new(Connection::open(&self.mount, secrets).await?);
        self.adopt(connection.list().await?.ok_or("it did not list its tools in time")?, on_change);
        self.state.send_replace(State::Up(connection.clone()));
        self.has_been_up.set(()).ok();
        on_up();
        tracing::info!(server = self.name(), tools = self.listed.lock().1.len(), "An MCP server is connected");
        loop {
            connection.list_may_have_changed().await?;
            if let Some(tools) = connection.list().await? {
                self.adopt(tools, on_change);
            }
        }
    }

    fn adopt(self: &Arc<Self>, tools: Vec<rmcp::model::Tool>, on_change: &impl Fn()) {
        if self.listed.lock().0 == tools {
            return;
        }
        let define = |tool: &rmcp::model::Tool| Definition {
            name: tool.name.to_string(),
            server: Some(self.name().into()),
            description: tool.description.as_deref().unwrap_or_default().into(),
            schema: Value::Object((*tool.input_schema).clone()),
            is_read_only: tool.annotations.as_ref().and_then(|hints| hints.read_only_hint) == Some(true),
            roles: self.mount.roles.clone(),
            drawing: None,
            handler: Some(Arc::new(RemoteTool { server: Arc::downgrade(self), name: tool.name.to_string() })),
        };
        let allowed = tools.iter().filter(|tool| self.mount.filter.allows(&tool.name));
        let definitions =
            allowed.filter(|tool| listing::is_usable(tool, self.name())).map(define).map(Arc::new).collect();
        self.mount.filter.warn_of_slips(self.name(), &tools.iter().map(|tool| &*tool.name).collect::<Vec<_>>());
        *self.listed.lock() = (tools, definitions);
        on_change();
    }

    /// The working connection, or else the outcome of the next attempt at one.
    async fn connection(&self) -> Result<Arc<Connection>, String> {
        let mut states = self.state.subscribe();
        let mut has_asked = false;
        let next = async {
            loop {
                match &*states.borrow_and_update() {
                    State::Up(connection) if connection.is_usable() => return Ok(connection.clone()),
                    State::Down(problem) if has_asked => return Err(problem.clone()),
                    State::Down(_) => {
                        has_asked = true;
                        self.wanted.notify_one();
                    }
                    State::Up(_) | State::Untried => {}
                }
                states.changed().await.ok();
            }
        };
        timeout(RECONNECT_WAIT, next).await.unwrap_or_else(|_| Err("it is not answering".into()))
    }
}

struct RemoteTool {
    server: Weak<Server>,
    name: String,
}

#[async_trait]
impl Handler for RemoteTool {
    async fn run(&self, input: Value, call: &Call) -> Result<Value, Failure> {
        let unavailable =
            |problem| Failure::Failed(format!("The tool's server is unavailable, so it did not run: {problem}"));
        let server = self.server.upgrade().ok_or_else(|| unavailable("it has been closed".into()))?;
        let mut meta = Map::new();
        meta.extend(server.mount.forwards_context.then(|| ("execution_context".into(), json!(call.scope.context))));
        meta.extend(call.span.traceparent().map(|traceparent| ("traceparent".into(), traceparent.into())));
        let mut params = CallToolRequestParams::new(self.name.clone());
        params.arguments = serde_json::from_value(call.exact(input)?).ok();
        params.meta = Some(RequestMetaObject(MetaObject(meta)));

        let attempt =
            async || server.connection().await.map_err(CallError::NotRun)?.call(params.clone(), &call.progress).await;
        let mut outcome = attempt().await;
        if matches!(outcome, Err(CallError::SessionLost)) {
            outcome = attempt().await;
        }
        match outcome {
            Ok(result) => content::read(result, call),
            Err(CallError::SessionLost) => Err(unavailable("it keeps losing its session".into())),
            Err(CallError::NotRun(problem)) => Err(unavailable(problem)),
            Err(CallError::Tool(failure)) => Err(failure),
        }
    }
}
