//! Wires the parts together, and runs them until shutdown.

use std::{collections::BTreeSet, ffi::OsString, process::ExitCode, sync::Arc, time::Duration};

use clap::Parser;
use futures_util::future::OptionFuture;
use tokio::{
    net::{TcpListener, TcpSocket},
    runtime::{Builder, Runtime},
    signal::unix::{Signal, SignalKind, signal},
    sync::mpsc,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    agent::{Agents, Services},
    check,
    config::{self, Command, Secrets, ServerSettings, Settings, StartError},
    http::{self, Access},
    intervention::{Intervention, Policies, ToolLimit},
    outbound,
    protocol::LedgerEntry,
    session::{Sessions, keep_ledger},
    store,
    telemetry::{self, Exporter},
    tool::{CallLog, Definition, Registry, Tool},
};

/// Connections that the kernel holds until we accept them, enough for thousands that reconnect at once.
const BACKLOG: u32 = 8192;
/// Usage of summaries and trials that waits for the store.
const LEDGER_BACKLOG: usize = 4096;
const LAST_USAGE_WAIT: Duration = Duration::from_secs(1);
/// Descriptors for the database, files, MCP servers and connections that are being refused.
const SPARE_DESCRIPTORS: usize = 100;

/// The server, with any tools and policies of your own.
#[derive(Default)]
#[must_use]
pub struct Rejoin {
    tools: Vec<Definition>,
    interventions: Vec<Arc<dyn Intervention>>,
}

impl Rejoin {
    /// The server as the `rejoin` binary runs it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tool.
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.push(Definition::of(tool));
        self
    }

    /// Adds a policy. Yours run in the order added, after moderation and the remote policies and before approval.
    pub fn intervention(mut self, intervention: impl Intervention) -> Self {
        self.interventions.push(Arc::new(intervention));
        self
    }

    /// Does all that the binary does: reads `.env`, the environment and the flags, and serves until SIGTERM,
    /// SIGHUP or Ctrl-C.
    ///
    /// Call it from `main` before any thread is started, since it adds `.env` to the environment. It starts its own
    /// runtime; inside one, use [`Rejoin::serve`].
    pub fn run(self) -> ExitCode {
        // SAFETY: no other thread exists yet, as this method's documentation asks.
        let outcome = unsafe { config::load_dot_env() }.and_then(|()| {
            let settings = Settings::parse_or_exit()?;
            telemetry::start_logging(&settings.server)?;
            let runtime = runtime(settings.server.worker_threads)
                .map_err(|error| StartError(format!("the runtime cannot start: {error}")))?;
            let outcome = match settings.command {
                Some(Command::Check) => Ok(runtime.block_on(check::run(self, settings))),
                None => runtime.block_on(self.serve_on_signals(settings)).map(|()| true),
            };
            // A name lookup that hangs must not hold up the exit.
            runtime.shutdown_timeout(Duration::from_millis(200));
            outcome
        });
        let is_success = outcome.unwrap_or_else(|error| {
            eprintln!("error: {error}");
            false
        });
        if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }

    /// Serves on `listener` until `shutdown` is ready, then lets running turns end. Settings come from `flags`, such
    /// as `["--web-ui", "false"]`, and from the environment; `.env` is not read.
    ///
    /// # Errors
    ///
    /// If a setting is wrong, or the database cannot be opened.
    pub async fn serve(
        self,
        flags: impl IntoIterator<Item: Into<OsString>>,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), StartError> {
        let arguments = ["rejoin".into()].into_iter().chain(flags.into_iter().map(Into::into));
        let settings = Settings::try_parse_from(arguments).map_err(Settings::explain)?;
        telemetry::start_logging(&settings.server)?;
        let access = Access::new(&settings)?;
        self.serve_with(settings, access, listener, shutdown).await
    }

    async fn serve_on_signals(self, settings: Settings) -> Result<(), StartError> {
        let listen = |kind| signal(kind).map_err(|error| StartError(format!("signals cannot be handled: {error}")));
        let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
        let mut hang_up = (!is_ignored(libc::SIGHUP)).then(|| listen(SignalKind::hangup())).transpose()?;
        // Handled, a file size limit fails the write rather than killing the process.
        let _too_large = listen(SignalKind::from_raw(libc::SIGXFSZ))?;
        let access = Access::new(&settings)?;
        let (listener, shutdown) = (bind(&settings.server).await?, CancellationToken::new());
        let signals = async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
                Some(_) = OptionFuture::from(hang_up.as_mut().map(Signal::recv)) => {}
            }
            shutdown.cancel();
            // A second Ctrl-C does not wait.
            interrupt.recv().await;
        };
        tokio::select! {
            outcome = self.serve_with(settings, access, listener, shutdown.cancelled()) => outcome,
            () = signals => Ok(()),
        }
    }

    async fn serve_with(
        self,
        settings: Settings,
        access: Access,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), StartError> {
        let address =
            listener.local_addr().map_err(|error| StartError(format!("the listener has no address: {error}")))?;
        access.check_exposure(address.ip().is_loopback())?;
        let exporter = Exporter::start().await?;
        let (ledger, entries) = mpsc::channel(LEDGER_BACKLOG);
        let services = self.services(&settings, ledger).await?;
        let store = store::open(&settings.store, services.clock.clone()).await?;
        let (max_turns, max_connections) = share_descriptors(settings.server.max_active_turns);
        let sessions = Sessions::new(&settings, services, store.clone(), max_turns);
        let services = sessions.services.clone();
        services.tools.connect(&services.secrets);

        let url = format!("http://{address}{}", settings.server.base_path);
        tracing::info!(model = %services.agents.default_agent().models[0].identity, "Rejoin is listening on {url}");
        let _advice = AbortOnDropHandle::new(tokio::spawn(advise_and_reload(services.clone())));
        let upkeep = AbortOnDropHandle::new(tokio::spawn(sessions.clone().keep_up()));
        let stop = CancellationToken::new();
        let _stop_if_dropped = stop.clone().drop_guard();
        let ledger = AbortOnDropHandle::new(tokio::spawn(keep_ledger(store.clone(), entries, stop.clone())));
        let router = http::router(&settings, access, sessions.clone());
        let server = tokio::spawn(http::serve(listener, router, max_connections, stop.clone()));

        shutdown.await;
        tracing::info!(grace = ?settings.shutdown_grace(), "Shutting down");
        sessions.drain(settings.shutdown_grace()).await;
        stop.cancel();
        drop(upkeep);
        let (_, (), ()) = tokio::join!(server, services.tools.close(), exporter.stop());
        tokio::time::timeout(LAST_USAGE_WAIT, ledger).await.ok();
        store.close().await;
        Ok(())
    }

    pub(crate) async fn services(
        self,
        settings: &Settings,
        ledger: mpsc::Sender<LedgerEntry>,
    ) -> Result<Services, StartError> {
        if let Some(folder) = settings.server.components_dir.as_ref().filter(|folder| !folder.is_dir()) {
            return Err(StartError(format!("COMPONENTS_DIR: {} is not a folder", folder.display())));
        }
        let mut secrets = Secrets::of(settings);
        let tools = Arc::new(Registry::load(&settings.tools, self.tools, &mut secrets)?);
        let secrets = Arc::new(secrets);
        Ok(Services {
            agents: Agents::load(&settings.model)?,
            tool_settings: settings.tools.clone(),
            call_log: settings.tools.tool_call_log.as_deref().map(CallLog::open).transpose()?,
            policies: Policies::new(settings, self.interventions, secrets.clone()).await?,
            tool_limit: ToolLimit::new(&settings.policies),
            fitter: Default::default(),
            clock: Arc::default(),
            handing_over: CancellationToken::new(),
            ledger,
            tools,
            secrets,
        })
    }
}

/// A server that was started with `nohup` is meant to outlive its terminal, and a handler would undo that.
fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: with no new action, `sigaction` only fills in the old one, for which all zeroes is a valid value.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Half the cores by default. A further thread is mostly woken for deltas that the first would soon have passed on.
fn runtime(threads: Option<usize>) -> std::io::Result<Runtime> {
    let half_the_cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
    match threads.unwrap_or_else(half_the_cores) {
        1 => Builder::new_current_thread().enable_all().build(),
        threads => Builder::new_multi_thread().worker_threads(threads).enable_all().build(),
    }
}

async fn bind(ServerSettings { host, port, .. }: &ServerSettings) -> Result<TcpListener, StartError> {
    let listen = async {
        let addresses = tokio::net::lookup_host((host.trim_matches(['[', ']']), *port)).await?;
        let address = addresses.min_by_key(|address| address.is_ipv6()).ok_or(std::io::ErrorKind::NotFound)?;
        let socket = if address.is_ipv6() { TcpSocket::new_v6() } else { TcpSocket::new_v4() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen.await.map_err(|error| StartError(format!("cannot listen on HOST {host} and PORT {port}: {error}")))
}

/// Raises the limit on open files, and gives how many turns and how many connections fit in it. Each takes one.
fn share_descriptors(max_turns: usize) -> (usize, usize) {
    let limit = rlimit::increase_nofile_limit(1 << 20).unwrap_or(1024).min(1 << 20) as usize;
    let usable = limit - (SPARE_DESCRIPTORS + outbound::MAX_IDLE_CONNECTIONS).min(limit / 4);
    // A little under half for turns, so that there are connections left on which to say 503 and to cancel.
    let turns = max_turns.min(usable * 48 / 100).max(1);
    if turns < max_turns {
        tracing::info!("With {limit} open files allowed (ulimit -n), {turns} turns can run at once");
    }
    (turns, usable - turns)
}

/// Says what is missing, at the start and whenever an agent has changed. The server does not wait for it.
async fn advise_and_reload(services: Arc<Services>) {
    let mut said = BTreeSet::new();
    loop {
        let mut advice = BTreeSet::new();
        let advising = async {
            advise(&services, |problem| {
                if !said.contains(&problem) && !advice.contains(&problem) {
                    tracing::warn!("{problem}");
                }
                advice.insert(problem);
            })
            .await;
            std::future::pending().await
        };
        tokio::select! {
            () = advising => {}
            () = services.agents.reload_on_change() => {}
        }
        said = advice;
    }
}

async fn advise(services: &Services, mut say: impl FnMut(String)) {
    for agent in services.agents.all() {
        for model in &agent.models {
            model
                .missing_setting()
                .await
                .into_iter()
                .chain(model.unheeded_settings(&agent.settings))
                .for_each(&mut say);
        }
    }
    services.tools.server_states().await;
    services.tools.api_states().await;
    services.names_without_tools().await.into_iter().for_each(say);
}
