//! For probes, monitoring and the page's first look.

use std::time::Duration;

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};
use utoipa::ToSchema;

use super::{
    Api, Shared,
    access::Trusted,
    error::{ApiError, Result},
};
use crate::{
    config::Attachments,
    protocol::{now, timestamp},
    session::{Caller, Refusal},
    telemetry::metrics::METRICS,
};

/// Probes usually give up after a second or a few.
const DATABASE_WAIT: Duration = Duration::from_millis(900);
/// Anyone may ask for `/ready`, so one trial write answers all who ask within this time.
const TRIAL_WRITE_LIFETIME: Duration = Duration::from_millis(250);
/// The search for AWS credentials can be slow. After this, `/status` answers with no `problem`.
const CREDENTIALS_WAIT: Duration = Duration::from_secs(5);

#[derive(Serialize, ToSchema)]
pub struct Health {
    /// `ok`, but for a 503 from `/ready`.
    status: &'static str,
    sessions: u64,
    timestamp: String,
    database: Database,
    #[serde(flatten)]
    #[schema(ignore)]
    refusal: Option<ApiError>,
}

#[derive(PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
enum Database {
    Memory,
    Connected,
    Disconnected,
}

#[derive(Serialize, ToSchema)]
pub struct ServerStatus {
    model: ModelStatus,
    caller: CallerStatus,
    /// Which files a message may have: `all`, `text` or `none`.
    #[schema(value_type = String)]
    attachments: Attachments,
    version: &'static str,
}

#[derive(Serialize, ToSchema)]
struct ModelStatus {
    provider: &'static str,
    id: String,
    /// What to set, if the model is known to be unusable.
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct CallerStatus {
    trusted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    user_id: Option<String>,
}

/// When the store was last tried, and whether it took the write.
pub type LastTrialWrite = Mutex<Option<(Instant, bool)>>;

impl Api {
    async fn can_write(&self) -> bool {
        let mut last = self.last_trial_write.lock().await;
        if let Some((_, was_written)) = last.filter(|(at, _)| at.elapsed() < TRIAL_WRITE_LIFETIME) {
            return was_written;
        }
        let is_written = matches!(timeout(DATABASE_WAIT, self.sessions.store.try_write()).await, Ok(Ok(())));
        last.insert((Instant::now(), is_written)).1
    }

    async fn health(&self) -> Health {
        let store = &self.sessions.store;
        let count = timeout(DATABASE_WAIT, store.count()).await.ok().and_then(std::result::Result::ok);
        let database = match count {
            _ if !store.is_persistent() => Database::Memory,
            Some(_) => Database::Connected,
            None => Database::Disconnected,
        };
        Health { status: "ok", sessions: count.unwrap_or(0), timestamp: timestamp(now()), database, refusal: None }
    }
}

/// Liveness
#[utoipa::path(
    get, path = "/health", tag = "operations", security(()),
    responses((status = 200, description = "The process lives", body = Health)),
)]
pub async fn health(State(api): Shared) -> Json<Health> {
    Json(api.health().await)
}

/// Another name for `/health`
#[utoipa::path(
    get, path = "/api/health", tag = "operations", security(()),
    responses((status = 200, description = "The process lives", body = Health)),
)]
pub async fn api_health(api: Shared) -> Json<Health> {
    health(api).await
}

/// Readiness: 503 while the database is away or cannot be written, or the node is draining
#[utoipa::path(
    get, path = "/ready", tag = "operations", security(()),
    responses((status = 200, description = "It takes turns", body = Health)),
)]
pub async fn ready(State(api): Shared) -> Response {
    let (health, can_write) = tokio::join!(api.health(), api.can_write());
    let refusal = match health.database {
        _ if api.sessions.is_draining() => Refusal::Draining,
        Database::Memory | Database::Connected if can_write => return Json(health).into_response(),
        _ => Refusal::StoreFailed,
    };
    let health = Health { status: "unavailable", refusal: Some(refusal.into()), ..health };
    (StatusCode::SERVICE_UNAVAILABLE, [(header::RETRY_AFTER, "1")], Json(health)).into_response()
}

/// The model, and who the caller is taken to be
#[utoipa::path(
    get, path = "/status", tag = "operations",
    responses((status = 200, description = "The status", body = ServerStatus)),
)]
pub async fn status(State(api): Shared, caller: Caller) -> Json<ServerStatus> {
    let model = api.sessions.services.agents.default_agent().models[0].clone();
    let problem = timeout(CREDENTIALS_WAIT, model.missing_setting()).await.ok().flatten();
    Json(ServerStatus {
        model: ModelStatus { provider: model.identity.provider, id: model.identity.model.clone(), problem },
        caller: CallerStatus { trusted: caller.is_trusted(), user_id: caller.user_id().cloned() },
        attachments: api.sessions.services.policies.attachments,
        version: env!("CARGO_PKG_VERSION"),
    })
}

/// Prometheus metrics, for trusted callers and `METRICS_API_KEYS`
#[utoipa::path(
    get, path = "/metrics", tag = "operations",
    responses(
        (
            status = 200,
            description = "The metrics",
            content((String = "text/plain"), (String = "application/openmetrics-text")),
        ),
    ),
)]
pub async fn metrics(State(api): Shared, headers: HeaderMap) -> Result<Response> {
    if !api.access.has_metrics_key(&headers) {
        Trusted::only(api.access.caller(&headers).await?)?;
    }
    let wants_open_metrics =
        super::extract::header_text(&headers, "accept").is_some_and(|accept| accept.contains("openmetrics"));
    let (media_type, text) = if wants_open_metrics {
        ("application/openmetrics-text; version=1.0.0; charset=utf-8", METRICS.open_metrics())
    } else {
        ("text/plain; version=0.0.4; charset=utf-8", METRICS.classic_text())
    };
    Ok(([(header::CONTENT_TYPE, media_type)], text).into_response())
}
