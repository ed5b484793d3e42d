//! The routes. Each is registered once, together with its description in `/openapi.json`.

mod access;
mod ag_ui;
mod agents;
mod ai_sdk;
mod attachments;
mod body;
mod chat;
mod client_input;
mod connection;
mod error;
mod export;
mod extract;
mod feedback;
mod files;
mod frontend;
mod history;
mod jwt;
mod key_set;
mod mcp;
mod openai;
mod openapi;
mod operations;
mod page;
mod server;
mod sessions;
mod sse;
mod token;
mod tools;
mod turn_request;
mod usage;
mod users;

use std::{path::PathBuf, sync::Arc, time::Duration};

pub use access::Access;
use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderName, HeaderValue, header},
    middleware::{self, Next},
    response::Response,
};
use error::ApiError;
pub use server::serve;
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};
use tracing::Instrument;
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{config::Settings, protocol::new_uuid, session::Sessions};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const REQUEST_ID_MAX_BYTES: usize = 200;

/// What every handler can reach.
pub struct Api {
    sessions: Arc<Sessions>,
    access: Access,
    bodies: body::BodyBudget,
    downloads: files::DownloadBudget,
    base_path: String,
    has_page: bool,
    components_dir: Option<PathBuf>,
    last_trial_write: operations::LastTrialWrite,
}

type Shared = State<Arc<Api>>;

fn routes(has_page: bool) -> OpenApiRouter<Arc<Api>> {
    let api = OpenApiRouter::new()
        .routes(routes!(chat::chat))
        .routes(routes!(chat::stream, chat::resume))
        .routes(routes!(chat::api_chat))
        .routes(routes!(chat::ask))
        .routes(routes!(sessions::list))
        .routes(routes!(history::read, sessions::change, sessions::delete))
        .routes(routes!(sessions::events))
        .routes(routes!(sessions::cancel))
        .routes(routes!(feedback::give, feedback::withdraw))
        .routes(routes!(feedback::list))
        .routes(routes!(files::download))
        .routes(routes!(users::export))
        .routes(routes!(users::erase))
        .routes(routes!(agents::list))
        .routes(routes!(usage::list))
        .routes(routes!(tools::list))
        .routes(routes!(tools::call))
        .routes(routes!(mcp::post, mcp::get, mcp::delete))
        .routes(routes!(ai_sdk::chat))
        .routes(routes!(ai_sdk::history))
        .routes(routes!(ai_sdk::resume))
        .routes(routes!(ag_ui::run))
        .merge(openai::routes())
        .routes(routes!(operations::health))
        .routes(routes!(operations::api_health))
        .routes(routes!(operations::ready))
        .routes(routes!(operations::status))
        .routes(routes!(operations::metrics))
        .routes(routes!(openapi::spec));
    if !has_page {
        return api;
    }
    let page = OpenApiRouter::new()
        .routes(routes!(page::index))
        .routes(routes!(page::asset))
        .routes(routes!(page::components))
        .routes(routes!(page::component));
    api.merge(page.layer(page::compression()))
}

pub fn router(settings: &Settings, access: Access, sessions: Arc<Sessions>) -> Router {
    let (base_path, has_page) = (settings.server.base_path.clone(), settings.server.web_ui);
    let api = Api {
        sessions,
        access,
        bodies: body::BodyBudget::new(settings.server.max_body_bytes),
        downloads: Default::default(),
        base_path: base_path.clone(),
        has_page,
        components_dir: settings.server.components_dir.clone(),
        last_trial_write: Default::default(),
    };
    let mut router = Router::from(routes(has_page))
        .fallback(ApiError::no_route)
        .method_not_allowed_fallback(ApiError::wrong_method)
        .with_state(Arc::new(api));
    if !base_path.is_empty() {
        router = Router::new().nest_service(&base_path, router).fallback(ApiError::no_route);
    }
    if let Some(origins) = &settings.access.cors_origins {
        router = router.layer(cors(origins));
    }
    router.layer(middleware::from_fn_with_state(Arc::from(format!("{base_path}/v1/")), prepare))
}

fn cors(origins: &[String]) -> CorsLayer {
    let listed = origins.iter().filter_map(|origin| origin.parse().ok());
    CorsLayer::new()
        .allow_origin(if origins.iter().any(|origin| origin == "*") {
            AllowOrigin::any()
        } else {
            AllowOrigin::list(listed)
        })
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([
            header::RETRY_AFTER,
            REQUEST_ID,
            openai::SHOULD_RETRY,
            HeaderName::from_static("x-vercel-ai-ui-message-stream"),
        ])
        .max_age(Duration::from_secs(600))
}

/// Gives each request an id, the caller's own if it sent one, for its log lines and its response. Under
/// `openai_path`, refusals get OpenAI's shape.
async fn prepare(State(openai_path): State<Arc<str>>, mut request: Request, next: Next) -> Response {
    let is_openai = request.uri().path().starts_with(&*openai_path);
    let sent =
        request.headers().get(REQUEST_ID).and_then(|id| id.to_str().ok()).filter(|id| id.len() <= REQUEST_ID_MAX_BYTES);
    let request_id = sent.map_or_else(new_uuid, String::from);
    let header = HeaderValue::try_from(&request_id).expect("visible ASCII");
    request.headers_mut().insert(REQUEST_ID, header.clone());
    let mut response = next.run(request).instrument(tracing::info_span!("request", request_id)).await;
    response.headers_mut().insert(REQUEST_ID, header);
    if is_openai { openai::reshape_error(response) } else { response }
}

/// No body makes a protocol's reader panic.
#[cfg(any(test, fuzzing))]
pub fn fuzz(body: &[u8]) {
    let body = crate::protocol::mend_surrogates(body);
    openai::fuzz(&body);
    if frontend::Envelope::read(&body, "id").is_ok() {
        drop((<ai_sdk::Chunks as frontend::Chat>::read(&body), <ag_ui::Run as frontend::Chat>::read(&body)));
    }
}
