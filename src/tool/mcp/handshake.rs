//! Finds the transport and the protocol era that a server speaks.
//!
//! `initialize` comes first. Servers that know only `server/discover` refuse it and live on, whereas some older ones
//! exit, or stop serving all their clients, at a method that they do not know.

use std::{sync::Arc, time::Duration};

use reqwest::Url;
use rmcp::{
    RoleClient,
    model::{ClientConfig, ErrorCode, Implementation, ProtocolVersion},
    service::{ClientInitializeError, ClientLifecycleMode, RunningService, serve_client_with_lifecycle},
    transport::{
        StreamableHttpClientTransport, common::client_side_sse::FixedInterval,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::time::timeout;

use super::{
    Mount, Program, Transport,
    child::Process,
    client::Client,
    http_sse::HttpSse,
    incoming::UNREADABLE,
    request::{Error, Fault, Headers},
    tap::{Signals, Tap},
};
use crate::{config::Secrets, outbound};

/// A launcher such as `npx` may first have to fetch the server.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(60);
/// For an HTTP+SSE stream to name its endpoint. A stream of another kind never does.
const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(10);
/// Tries, a second apart, to resume a broken stream. Without a limit, a call to a server that restarted would hang.
const MAX_RESUMPTIONS: usize = 3;
/// All of a node's turns share one client for each server. Further requests wait.
const MAX_CONCURRENT_REQUESTS: usize = 1024;

pub type Service = RunningService<RoleClient, ClientConfig>;

pub struct Link {
    pub service: Service,
    pub signals: Arc<Signals>,
    pub process: Option<Process>,
}

#[derive(Clone, Copy)]
enum Greeting {
    Initialize,
    Discover,
}

struct Failed {
    how: How,
    problem: String,
}

#[derive(PartialEq)]
enum How {
    Unreached,
    /// The server does not know this greeting, or this transport.
    NotUnderstood,
    /// It turned the greeting down, or hung up.
    Refused,
    Otherwise,
}

pub async fn connect(mount: &Mount, secrets: &Arc<Secrets>) -> Result<Link, String> {
    let greet = async |greeting| match &mount.transport {
        Transport::Http { url, headers } => over_streamable_http(url, headers, greeting).await,
        Transport::Stdio(program) => over_stdio(program, &mount.name, secrets, greeting).await,
    };
    let mut failed = match greet(Greeting::Initialize).await {
        Ok(link) => return Ok(link),
        Err(failed) => failed,
    };
    // Each greeting gets a new child, so there it can do no harm.
    let is_child = matches!(mount.transport, Transport::Stdio(_));
    if matches!(failed.how, How::NotUnderstood | How::Refused) || is_child && failed.how != How::Unreached {
        match greet(Greeting::Discover).await {
            Ok(link) => return Ok(link),
            Err(next) => failed = failed.or(next),
        }
    }
    match &mount.transport {
        Transport::Http { url, headers } if failed.how != How::Unreached => {
            over_http_sse(url, headers).await.map_err(|next| failed.or(next).problem)
        }
        _ => Err(failed.problem),
    }
}

async fn over_streamable_http(url: &Url, headers: &Headers, greeting: Greeting) -> Result<Link, Failed> {
    let mut resumption = FixedInterval::default();
    resumption.max_times = Some(MAX_RESUMPTIONS);
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .custom_headers(headers.clone())
        .max_concurrent_requests(MAX_CONCURRENT_REQUESTS)
        .reinit_on_expired_session(false);
    config.retry_config = Arc::new(resumption);
    shake_hands(StreamableHttpClientTransport::with_client(Client(url.clone()), config), greeting).await
}

async fn over_http_sse(url: &Url, headers: &Headers) -> Result<Link, Failed> {
    let silent = |_| Failed { how: How::NotUnderstood, problem: "its stream named no endpoint".into() };
    let transport = timeout(ENDPOINT_TIMEOUT, HttpSse::open(url, headers)).await.map_err(silent)?;
    shake_hands(transport.map_err(|fault| Failed::from(&fault))?, Greeting::Initialize).await
}

async fn over_stdio(program: &Program, name: &str, secrets: &Arc<Secrets>, greeting: Greeting) -> Result<Link, Failed> {
    let (transport, process) =
        program.start(name, secrets).map_err(|problem| Failed { how: How::Unreached, problem })?;
    Ok(Link { process: Some(process), ..shake_hands(transport, greeting).await? })
}

async fn shake_hands(
    transport: impl rmcp::transport::Transport<RoleClient> + 'static,
    greeting: Greeting,
) -> Result<Link, Failed> {
    let (mut client, signals) = (ClientConfig::default(), Arc::new(Signals::default()));
    client.client_info = Implementation::new("rejoin", env!("CARGO_PKG_VERSION"));
    let lifecycle = match greeting {
        Greeting::Initialize => {
            client.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
            ClientLifecycleMode::Initialize
        }
        Greeting::Discover => ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] },
    };
    let shaking = Box::pin(serve_client_with_lifecycle(client, Tap(transport, signals.clone()), lifecycle));
    let silent = |_| Failed { how: How::Otherwise, problem: "it did not answer the handshake".into() };
    let service = timeout(HANDSHAKE_TIMEOUT, shaking).await.map_err(silent)??;
    Ok(Link { service, signals, process: None })
}

impl Failed {
    /// The one that tells an operator more.
    fn or(self, next: Self) -> Self {
        if self.how == How::NotUnderstood && next.how != How::NotUnderstood { next } else { self }
    }
}

impl From<&Fault> for Failed {
    fn from(fault: &Fault) -> Self {
        let how = match fault {
            Fault::Unreached(_) => How::Unreached,
            Fault::Status(status, _) if matches!(status.as_u16(), 404 | 405) => How::NotUnderstood,
            Fault::Status(status, _) if matches!(status.as_u16(), 400 | 422) => How::Refused,
            Fault::Status(..) | Fault::Broken(_) => How::Otherwise,
        };
        Self { how, problem: fault.to_string() }
    }
}

impl From<ClientInitializeError> for Failed {
    fn from(error: ClientInitializeError) -> Self {
        let not_understood = [ErrorCode::METHOD_NOT_FOUND, ErrorCode::UNSUPPORTED_PROTOCOL_VERSION];
        let how = match &error {
            ClientInitializeError::TransportError { error, .. } => {
                return match error.error.downcast_ref::<Error>() {
                    Some(Error::Client(fault)) => fault.into(),
                    Some(other) => Self { how: How::Otherwise, problem: outbound::causes(other) },
                    None => Self { how: How::Refused, problem: outbound::causes(&*error.error) },
                };
            }
            ClientInitializeError::JsonRpcError(said)
                if not_understood.contains(&said.code) || said.message.starts_with(UNREADABLE) =>
            {
                How::NotUnderstood
            }
            _ => How::Refused,
        };
        Self { how, problem: error.to_string() }
    }
}
