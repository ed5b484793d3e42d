//! Gathers tools from all their sources, and keeps the catalog current as MCP servers come and go.

use std::{path::Path, sync::Arc, time::Duration};

use futures_util::{
    FutureExt, StreamExt,
    future::{join, join_all},
    stream::FuturesUnordered,
};
use parking_lot::RwLock;
use tokio::time::{Instant, timeout_at};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    Catalog, Definition, builtin,
    file::{self, Declared},
    filter::Filter,
    mcp::{Mount, Server, Transport},
    openapi::Api,
};
use crate::{
    config::{Secrets, StartError, ToolSettings, http_url},
    protocol::suggestion,
};

const DEFAULT_MCP_SERVER: &str = "https://knowledge-mcp.global.api.aws";
const DEFAULT_FILE: &str = "tools.json";
/// Counted from the start: how long turns wait for the first attempt on each MCP server and OpenAPI document.
const FIRST_ATTEMPTS_WAIT: Duration = Duration::from_secs(3);
/// Counted from the start: how long the calls that an earlier process left wait for their tools.
const LEFT_CALLS_WAIT: Duration = Duration::from_secs(30);

pub struct Registry {
    local: Vec<Arc<Definition>>,
    apis: Vec<Arc<Api>>,
    servers: Vec<Arc<Server>>,
    catalog: RwLock<Arc<Catalog>>,
    started: Instant,
    stop: CancellationToken,
    supervisors: TaskTracker,
}

impl Registry {
    /// Adds the credentials that the tools file holds to `secrets`.
    pub fn load(settings: &ToolSettings, custom: Vec<Definition>, secrets: &mut Secrets) -> Result<Self, StartError> {
        let path = settings.tools_file.as_deref().or(Some(Path::new(DEFAULT_FILE)).filter(|path| path.exists()));
        let declared = path.map(|path| file::load(path, settings, secrets)).transpose().map_err(StartError)?;
        let own_server = own_server(settings, declared.is_some())?;
        let Declared { tools, apis, mounts } = declared.unwrap_or_default();
        let local = builtin::chosen(settings)?.into_iter().chain(custom).chain(tools).map(Arc::new).collect();
        let in_file = |error| StartError(format!("{}: {error}", path.unwrap_or(Path::new(DEFAULT_FILE)).display()));
        let registry = Self {
            local,
            apis: apis.into_iter().map(Api::new).collect::<Result<_, _>>().map_err(in_file)?,
            servers: own_server.into_iter().chain(mounts).map(Server::new).collect(),
            catalog: RwLock::default(),
            started: Instant::now(),
            stop: CancellationToken::new(),
            supervisors: TaskTracker::new(),
        };
        registry.rebuild();
        // With an MCP server or a document's URL, the target may still come.
        let is_complete = registry.servers.is_empty() && registry.apis.iter().all(|api| api.was_tried());
        match registry.forms_without_target().next().filter(|_| is_complete) {
            Some(problem) => Err(StartError(problem)),
            None => Ok(registry),
        }
    }

    /// In the background, fetches the OpenAPI documents, connects to the MCP servers and keeps them connected.
    pub fn connect(self: &Arc<Self>, secrets: &Arc<Secrets>) {
        for api in &self.apis {
            let (registry, api, secrets) = (self.clone(), api.clone(), secrets.clone());
            self.supervisors.spawn(async move {
                registry.stop.run_until_cancelled(api.fetch(&secrets, || registry.rebuild())).await
            });
        }
        for server in &self.servers {
            let (registry, server, secrets) = (self.clone(), server.clone(), secrets.clone());
            self.supervisors
                .spawn(async move { server.supervise(&secrets, &registry.stop, || registry.rebuild()).await });
        }
    }

    /// Ends MCP sessions and child processes.
    pub async fn close(&self) {
        self.stop.cancel();
        self.supervisors.close();
        self.supervisors.wait().await;
    }

    pub async fn catalog(&self) -> Arc<Catalog> {
        if !self.servers.iter().all(|server| server.was_tried()) || !self.apis.iter().all(|api| api.was_tried()) {
            let tried = join(self.server_states(), self.api_states());
            Box::pin(timeout_at(self.started + FIRST_ATTEMPTS_WAIT, tried)).await.ok();
        }
        self.catalog.read().clone()
    }

    /// Waits for tools that an earlier process had, for as long as a server that is starting may still bring them.
    pub async fn wait_for(&self, names: &[&str]) {
        let servers = self.servers.iter().map(|server| server.first_up().left_future());
        let mut coming: FuturesUnordered<_> =
            servers.chain(self.apis.iter().map(|api| api.mounted().right_future())).collect();
        let all_here = async { while !names.iter().all(|name| self.has(name)) && coming.next().await.is_some() {} };
        timeout_at(self.started + LEFT_CALLS_WAIT, all_here).await.ok();
    }

    pub fn has(&self, name: &str) -> bool {
        self.catalog.read().has(name)
    }

    /// Each MCP server's name, with the number of its tools or what is wrong, once it has been tried.
    pub async fn server_states(&self) -> Vec<(&str, Result<usize, String>)> {
        let states = join_all(self.servers.iter().map(|server| server.tried())).await;
        self.servers.iter().map(|server| server.name()).zip(states).collect()
    }

    /// The same for each OpenAPI document.
    pub async fn api_states(&self) -> Vec<(&str, Result<String, String>)> {
        let states = join_all(self.apis.iter().map(|api| api.tried())).await;
        self.apis.iter().map(|api| api.name()).zip(states).collect()
    }

    pub fn forms_without_target(&self) -> impl Iterator<Item = String> + use<> {
        let catalog = self.catalog.read().clone();
        self.local.clone().into_iter().filter_map(move |form| {
            let target = form.submit_to().filter(|target| catalog.by_either_name(target).is_none())?;
            let advice = suggestion(target, catalog.all().map(|tool| tool.name()));
            Some(format!("TOOLS_FILE: componentTools.{}.submitTo: there is no tool {target:?}{advice}", form.name))
        })
    }

    fn rebuild(&self) {
        // Held throughout, so that of two rebuilds the later one wins.
        let catalog = self.catalog.upgradable_read();
        let operations = self.apis.iter().flat_map(|api| api.tools());
        let remote = operations.chain(self.servers.iter().flat_map(|server| server.tools()));
        let rebuilt = Arc::new(Catalog::new(&self.local.iter().cloned().chain(remote).collect::<Vec<_>>()));
        *parking_lot::RwLockUpgradableReadGuard::upgrade(catalog) = rebuilt;
    }
}

/// The server at `MCP_SERVER_URL`.
fn own_server(settings: &ToolSettings, has_file: bool) -> Result<Option<Mount>, StartError> {
    let url = match settings.mcp_server_url.as_deref() {
        None if settings.mcp_api_key.is_some() => {
            return Err(StartError(
                "MCP_API_KEY is set without MCP_SERVER_URL: name the server that the key is for".into(),
            ));
        }
        None if has_file => return Ok(None),
        Some("") => return Ok(None),
        url => http_url(url.unwrap_or(DEFAULT_MCP_SERVER))
            .map_err(|error| StartError(format!("MCP_SERVER_URL: {error}")))?,
    };
    let headers =
        settings.mcp_api_key.iter().map(|key| crate::outbound::header("authorization", &format!("Bearer {key}")));
    let headers = headers.collect::<Result<_, _>>().map_err(|error| StartError(format!("MCP_API_KEY: {error}")))?;
    Ok(Some(Mount {
        name: "mcp".into(),
        transport: Transport::Http { url, headers },
        forwards_context: false,
        roles: None,
        filter: Filter::default(),
    }))
}
