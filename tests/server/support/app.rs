//! The real binary, in a folder of its own, with no settings but the test's.

use std::{
    collections::BTreeMap,
    ops::Deref,
    path::PathBuf,
    process::{ExitStatus, Stdio},
    sync::Arc,
};

use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    sync::watch,
};

use super::{
    BACKEND_KEY, Client, JWT_SECRET, Mcp, Store,
    model::{Model, Provider},
    nowhere,
    store::Database,
    within,
};

/// What outlives a process: its settings, its folder, its database and its model. Clones share the last three.
#[derive(Clone)]
pub struct Builder {
    pub model: Model,
    folder: Arc<TempDir>,
    database: Option<Arc<Database>>,
    env: BTreeMap<String, String>,
    args: Vec<String>,
    file_size_limit: Option<u64>,
}

impl Builder {
    /// Uses this provider, in place of any chosen before.
    pub fn provider(self, provider: Provider) -> Self {
        let settings = provider.settings(&self.model.url);
        let builder = settings.into_iter().fold(self.no_provider(), |builder, (name, value)| builder.env(name, value));
        builder.env("MODEL_PROVIDER", provider.name())
    }

    /// Leaves the choice of provider, and its credentials, to the test.
    pub fn no_provider(mut self) -> Self {
        for (name, _) in Provider::ALL.iter().flat_map(|provider| provider.settings("")) {
            self.env.remove(name);
        }
        self.unset("MODEL_PROVIDER")
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.env.insert(name.into(), value.to_string());
        self
    }

    pub fn unset(mut self, name: &str) -> Self {
        self.env.remove(name);
        self
    }

    pub fn arg(mut self, arg: &str) -> Self {
        self.args.push(arg.into());
        self
    }

    /// A path in the server's working folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn tools(self, tools: Value) -> Self {
        self.file("tools.json", format!("{tools:#}"))
    }

    pub fn agent(self, name: &str, text: impl AsRef<[u8]>) -> Self {
        self.env("AGENTS_DIR", "agents").file(&format!("agents/{name}.md"), text)
    }

    pub fn mcp(self, mcp: &Mcp) -> Self {
        self.env("MCP_SERVER_URL", &mcp.url)
    }

    /// Admits a back end with [`BACKEND_KEY`], and users with a [`super::user_token`].
    pub fn secured(self) -> Self {
        self.env("API_KEYS", BACKEND_KEY).env("JWT_SECRET", JWT_SECRET)
    }

    /// Keeps sessions in a new, empty store of this kind.
    pub fn store(mut self, store: Store) -> Self {
        self.database = Database::create(store, self.path("rejoin.db")).map(Arc::new);
        let url = self.database.as_ref().map(|database| database.url.clone());
        self.env("DATABASE_URL", url.unwrap_or_default())
    }

    /// For tests that wait for a turn to be taken up.
    pub fn short_lease(self) -> Self {
        self.env("LEASE_MS", 1000)
    }

    pub fn database(&self) -> &Database {
        self.database.as_ref().expect("the memory store has no database")
    }

    /// Makes writes fail past this size in any file, as they do on a full disk.
    pub fn file_size_limit(self, bytes: Option<u64>) -> Self {
        Self { file_size_limit: bytes, ..self }
    }

    pub async fn start(self) -> App {
        let mut child = self.command().spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let (writer, mut log) = watch::channel(String::new());
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                writer.send_modify(|log| log.extend([&line, "\n"]));
            }
        });
        let listening = within("the start", log.wait_for(|log| port_in(log).is_some())).await.map(|log| port_in(&log));
        let Ok(Some(port)) = listening else { panic!("the server did not start:\n{}", *log.borrow()) };
        let client = Client { model: self.model.clone(), port, credential: None };
        App { client, process: Process { child, log }, builder: self }
    }

    /// Gives all that a server printed when it refused to start.
    pub async fn refusal(self) -> String {
        let (status, output) = self.run().await;
        assert!(status.code().is_some_and(|code| code != 0) && !output.contains("panicked"), "{status}: {output}");
        output
    }

    /// Runs a server that is expected to exit by itself, and gives its status and all that it printed.
    pub async fn run(self) -> (ExitStatus, String) {
        let output = within("the exit", self.command().stdout(Stdio::piped()).output()).await.unwrap();
        (output.status, String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    fn command(&self) -> Command {
        let binary = env!("CARGO_BIN_EXE_rejoin");
        let mut command = Command::new(if self.file_size_limit.is_some() { "sh" } else { binary });
        if let Some(bytes) = self.file_size_limit {
            command.args(["-c", &format!(r#"trap "" XFSZ; ulimit -f {}; exec "$0" "$@""#, bytes / 512), binary]);
        }
        command.args(&self.args).env_clear().envs(&self.env).current_dir(self.folder.path());
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true);
        command
    }
}

fn port_in(log: &str) -> Option<u16> {
    let (_, rest) = log.split_once("listening on http://127.0.0.1:")?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

struct Process {
    child: Child,
    log: watch::Receiver<String>,
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the server's log:\n{}", *self.log.borrow());
        }
    }
}

/// A running server, killed on drop.
pub struct App {
    client: Client,
    process: Process,
    pub builder: Builder,
}

impl Deref for App {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl App {
    /// Bedrock and the memory store, with every outside service moved to loopback.
    pub fn builder() -> Builder {
        let (model, folder) = (Model::start(), Arc::new(TempDir::new().unwrap()));
        let (model_url, home) = (model.url.clone(), folder.path().display().to_string());
        Builder { model, folder, database: None, env: BTreeMap::new(), args: Vec::new(), file_size_limit: None }
            .env("PORT", 0)
            .env("HOME", home)
            .env("PATH", std::env::var("PATH").unwrap())
            .env("AWS_EC2_METADATA_DISABLED", true)
            .env("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", model_url)
            .env("MCP_SERVER_URL", "")
            .env("OPEN_METEO_URL", nowhere())
            .env("SEARCH_URL", nowhere())
            .env("ALPHAVANTAGE_URL", nowhere())
            .provider(Provider::Bedrock)
    }

    pub async fn start() -> Self {
        Self::builder().start().await
    }

    /// For tests that run once a store, so with the provider that costs least in a debug build.
    pub fn over(store: Store) -> Builder {
        Self::builder().store(store).provider(Provider::OpenAi)
    }

    pub async fn with(store: Store) -> Self {
        Self::over(store).start().await
    }

    pub async fn on(provider: Provider) -> Self {
        // Shown with a failure, which would otherwise not say which round of a loop it came from.
        eprintln!("on {provider:?}");
        Self::builder().provider(provider).start().await
    }

    /// A caller with this user's token, for a server that is [`Builder::secured`].
    pub fn user(&self, name: &str) -> Client {
        self.caller(&super::user_token(serde_json::json!({"sub": name})))
    }

    /// Starts one more node with the same settings, database and model.
    pub async fn another(&self) -> Self {
        self.builder.clone().start().await
    }

    /// `kill -9`, and a new process in its place.
    pub async fn restart(self) -> Self {
        self.kill().await.start().await
    }

    /// Sends SIGTERM and waits until it has been noticed.
    pub async fn drain(&self) {
        self.signal("TERM");
        super::until("the node to drain", async || self.get("/ready").await.status == 503).await;
    }

    /// Sends a signal, named as for `kill`: `TERM`, `STOP`, …
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.process.child.id().unwrap());
        assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub async fn exited(&mut self) -> ExitStatus {
        within("the exit", self.process.child.wait()).await.unwrap()
    }

    /// `kill -9`. Start the builder to get a new process on the same folder and model.
    pub async fn kill(mut self) -> Builder {
        self.process.child.kill().await.unwrap();
        self.builder
    }

    /// Waits until the log holds this text.
    pub async fn logs(&self, text: &str) {
        let mut log = self.process.log.clone();
        within(&format!("{text:?} in the log"), log.wait_for(|log| log.contains(text))).await.unwrap();
    }

    /// Kills the server and gives its whole log, for checks that something is not in it.
    pub async fn into_log(mut self) -> String {
        self.process.child.kill().await.unwrap();
        within("the end of the log", self.process.log.wait_for(|_| false)).await.unwrap_err();
        self.process.log.borrow().clone()
    }
}
