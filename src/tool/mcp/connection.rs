//! One connection to an MCP server, of either protocol era.

use std::{mem::discriminant, sync::Arc, time::Duration};

use rmcp::{
    RoleClient, ServiceError,
    model::{
        CallToolRequestParams, CallToolResult, ErrorCode, NumberOrString, ProgressToken, ProtocolVersion,
        SubscriptionFilter, Tool,
    },
    service::ClientCacheConfig,
};
use tokio::time::{sleep, timeout};

use super::{
    Mount,
    child::Process,
    handshake::{self, Link, Service},
    incoming::UNREADABLE,
    request::{Error, Fault},
    tap::Signals,
};
use crate::{
    config::Secrets,
    outbound,
    protocol::{clip, new_uuid},
    tool::{Failure, ProgressSink},
};

const LIST_TIMEOUT: Duration = Duration::from_secs(30);
/// Not every server can announce a change, and none announces that it has restarted.
const LIST_EVERY: Duration = Duration::from_secs(10);
/// A server may announce changes without pause.
const SHORTEST_BETWEEN_LISTS: Duration = Duration::from_millis(100);
/// A server that does not answer must not hold up a reconnection or the exit.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
/// A faulty server's cursor may never end.
const MAX_PAGES: usize = 1000;
const PROBLEM_MAX_BYTES: usize = 2000;
/// The statuses that say that a call was not run.
const TURNED_AWAY: [u16; 7] = [400, 401, 403, 404, 405, 413, 429];
/// What `rmcp` reports, as if from the server, when the stream of an accepted call cannot be resumed.
const EXPIRED_AFTER_ACCEPTING: &str = "Session expired (HTTP 404)";

pub struct Connection {
    service: Service,
    signals: Arc<Signals>,
    process: Option<Process>,
}

pub enum CallError {
    /// The server turned the call away unread; a new session may take it.
    SessionLost,
    NotRun(String),
    Tool(Failure),
}

impl Connection {
    pub async fn open(mount: &Mount, secrets: &Arc<Secrets>) -> Result<Self, String> {
        let Link { service, signals, process } =
            handshake::connect(mount, secrets).await.map_err(|problem| without_urls(&problem))?;
        // The cache would hide a dead server behind its last list.
        service.set_response_cache_config(ClientCacheConfig::disabled()).await;
        if service.peer_info().is_some_and(|server| server.protocol_version > ProtocolVersion::LATEST_WITH_INITIALIZE) {
            tokio::spawn(subscribe(service.peer().clone()));
        }
        Ok(Self { service, signals, process })
    }

    pub fn is_usable(&self) -> bool {
        !self.signals.broken.is_cancelled()
    }

    pub async fn close(self: Arc<Self>) {
        if let Some(mut connection) = Arc::into_inner(self) {
            let closed = async {
                connection.service.close().await.ok();
                if let Some(process) = &mut connection.process {
                    process.ended().await;
                }
            };
            timeout(CLOSE_TIMEOUT, closed).await.ok();
        }
    }

    /// `None` if the server is too busy to answer, which is no reason to cut off its calls.
    pub async fn list(&self) -> Result<Option<Vec<Tool>>, String> {
        let listed = timeout(LIST_TIMEOUT, self.service.list_all_tools_with_max_pages(MAX_PAGES));
        let listed = self.signals.broken.run_until_cancelled(listed).await.ok_or("the connection was lost")?;
        Ok(listed.ok().transpose().map_err(|error| describe(&error))?.map(|list| list.items))
    }

    pub async fn list_may_have_changed(&self) -> Result<(), String> {
        let changed = async {
            sleep(SHORTEST_BETWEEN_LISTS).await;
            timeout(LIST_EVERY, self.signals.list_changed.notified()).await.ok();
        };
        self.signals.broken.run_until_cancelled(changed).await.ok_or("the connection was lost".into())
    }

    /// Dropping the future cancels the call on the server.
    pub async fn call(
        &self,
        mut params: CallToolRequestParams,
        progress: &ProgressSink,
    ) -> Result<CallToolResult, CallError> {
        let token = ProgressToken(NumberOrString::String(new_uuid().into()));
        params.meta.get_or_insert_default().set_progress_token(token.clone());
        self.signals.progress.lock().insert(token.clone(), progress.clone());
        let _listening = Listening(&self.signals, token);
        match self.service.call_tool(params).await {
            Ok(result) => Ok(result),
            Err(error) => Err(self.classify(error).await),
        }
    }

    async fn classify(&self, error: ServiceError) -> CallError {
        let problem = describe(&error);
        let (may_be_lost_session, classified) = match (&error, http_error(&error)) {
            (_, Some(Error::SessionExpired | Error::Client(Fault::Unreached(_)))) => (true, CallError::NotRun(problem)),
            (_, Some(Error::Client(Fault::Status(status, _)))) if TURNED_AWAY.contains(&status.as_u16()) => {
                (matches!(status.as_u16(), 400 | 404), CallError::NotRun(problem))
            }
            (ServiceError::McpError(said), _)
                if said.message != EXPIRED_AFTER_ACCEPTING && !said.message.starts_with(UNREADABLE) =>
            {
                let is_about_session =
                    said.code != ErrorCode::INTERNAL_ERROR && said.message.to_lowercase().contains("session");
                (is_about_session, CallError::Tool(Failure::Failed(said.message.to_string())))
            }
            _ => (false, CallError::Tool(Failure::CutShort(format!("The tool's answer was lost: {problem}")))),
        };
        // A tool's own error may speak of sessions too. Ours is lost only if a listing now fails in the same way.
        let fails_alike =
            |other: ServiceError| discriminant(&other) == discriminant(&error) && said(&other) == said(&error);
        if may_be_lost_session && self.service.list_tools(None).await.is_err_and(fails_alike) {
            self.signals.broken.cancel();
            return CallError::SessionLost;
        }
        self.signals.list_changed.notify_one();
        classified
    }
}

struct Listening<'a>(&'a Signals, ProgressToken);

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        self.0.progress.lock().remove(&self.1);
    }
}

/// In the newer era, changes are announced only to subscribers. The tap sees them pass.
async fn subscribe(peer: rmcp::Peer<RoleClient>) {
    if let Ok(mut subscription) = peer.listen(SubscriptionFilter::builder().tools_list_changed().build()).await {
        while let Ok(Some(_)) = subscription.next().await {}
    }
}

fn http_error(error: &ServiceError) -> Option<&Error> {
    match error {
        ServiceError::TransportSend(sent) => sent.error.downcast_ref(),
        _ => None,
    }
}

/// The server's own words, if it answered.
fn said(error: &ServiceError) -> Option<&str> {
    if let ServiceError::McpError(error) = error { Some(&error.message) } else { None }
}

fn describe(error: &ServiceError) -> String {
    without_urls(&match (http_error(error), error) {
        (Some(Error::Client(fault)), _) => fault.to_string(),
        (_, ServiceError::ResponseTooLarge { max_line_length }) => format!("it is over {max_line_length} bytes"),
        (_, ServiceError::TransportSend(sent)) => outbound::causes(&*sent.error),
        (_, other) => other.to_string(),
    })
}

/// Some servers have their key in their URL's path.
fn without_urls(problem: &str) -> String {
    let words = problem.split(' ').map(|word| if word.contains("://") { "(…)" } else { word });
    clip(&words.collect::<Vec<_>>().join(" "), PROBLEM_MAX_BYTES).into()
}
