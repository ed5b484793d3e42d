//! The chat page, from inside the binary, and the operator's own components, from a folder.

use std::borrow::Cow;

use aws_lc_rs::digest::{SHA256, digest};
use axum::{
    Json,
    extract::{OriginalUri, State},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Redirect, Response},
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Serialize;
use tower_http::compression::{
    CompressionLayer, Predicate,
    predicate::{DefaultPredicate, NotForContentType},
};
use utoipa::ToSchema;

use super::{
    Shared,
    error::{ApiError, Result},
    extract::{Segment, header_text},
};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; \
    connect-src 'self'; font-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const TAG_BYTES: usize = 12;

#[derive(rust_embed::Embed)]
#[folder = "src/web"]
struct Files;

#[derive(Serialize, ToSchema)]
pub struct Components {
    components: Vec<String>,
}

/// For the page's routes alone: compression would hold back a stream's events.
pub fn compression() -> CompressionLayer<impl Predicate> {
    // Web fonts are compressed already, like the images that the default leaves out.
    let web_fonts = NotForContentType::const_new("font/woff");
    CompressionLayer::new().compress_when(DefaultPredicate::new().and(web_fonts))
}

/// The chat page
#[utoipa::path(
    get, path = "/", tag = "page", security(()),
    responses((status = 200, description = "The page", body = String, content_type = "text/html")),
)]
pub async fn index(OriginalUri(uri): OriginalUri, headers: HeaderMap) -> Result<Response> {
    if uri.path().ends_with('/') {
        return embedded("index.html", &headers).await;
    }
    // The page's URLs are relative, so under BASE_PATH it needs the slash.
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    Ok(Redirect::temporary(&format!("{}/{query}", uri.path())).into_response())
}

/// A file of the chat page
#[utoipa::path(
    get, path = "/assets/{*path}", tag = "page", security(()),
    params(("path" = String, Path)),
    responses((status = 200, description = "The file", body = String, content_type = "*/*")),
)]
pub async fn asset(Segment(path): Segment, headers: HeaderMap) -> Result<Response> {
    embedded(&path, &headers).await
}

/// List the modules in `COMPONENTS_DIR`
#[utoipa::path(
    get, path = "/components", tag = "page", security(()),
    responses((status = 200, description = "Their names", body = Components)),
)]
pub async fn components(State(api): Shared) -> Json<Components> {
    let mut components = Vec::new();
    if let Some(folder) = &api.components_dir
        && let Ok(mut entries) = tokio::fs::read_dir(folder).await
    {
        while let Ok(Some(entry)) = entries.next_entry().await {
            components.extend(entry.file_name().to_str().and_then(module_name).map(String::from));
        }
    }
    components.sort();
    Json(Components { components })
}

/// A module in `COMPONENTS_DIR`
#[utoipa::path(
    get, path = "/components/{file}", tag = "page", security(()),
    params(("file" = String, Path)),
    responses((status = 200, description = "The module", body = String, content_type = "text/javascript")),
)]
pub async fn component(State(api): Shared, Segment(file): Segment, headers: HeaderMap) -> Result<Response> {
    if let Some(folder) = api.components_dir.as_ref().filter(|_| module_name(&file).is_some())
        && let Ok(source) = tokio::fs::read(folder.join(file)).await
    {
        let hash = digest(&SHA256, &source);
        return Ok(file_response("text/javascript", source.into(), hash.as_ref(), &headers));
    }
    Err(ApiError::no_route().await)
}

/// Only a plain file name can be one, so no request leaves the folder.
fn module_name(file: &str) -> Option<&str> {
    let is_plain = |name: &&str| {
        !name.is_empty() && !name.starts_with('.') && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
    };
    file.strip_suffix(".js").filter(is_plain)
}

async fn embedded(path: &str, headers: &HeaderMap) -> Result<Response> {
    let Some(file) = Files::get(path) else { return Err(ApiError::no_route().await) };
    // The library knows this kind by a name that is obsolete.
    let media_type = if path.ends_with(".woff") { "font/woff" } else { file.metadata.mimetype() };
    let bytes = match str::from_utf8(&file.data) {
        Ok(source) if path.ends_with(".js") && !path.starts_with("vendor/") => {
            without_comments(source).into_bytes().into()
        }
        _ => file.data.clone(),
    };
    Ok(file_response(media_type, bytes, &file.metadata.sha256_hash(), headers))
}

/// The page has no build step, and its JSDoc is a sixth of the download. Only whole lines are blanked, so a browser's
/// line numbers hold.
fn without_comments(source: &str) -> String {
    let mut is_in_block = false;
    let lines = source.lines().map(|line| {
        let (text, was_in_block) = (line.trim(), is_in_block);
        let opens = text.starts_with("/**");
        is_in_block = (was_in_block || opens) && !text.contains("*/");
        let is_only_comment = opens && text.split_once("*/").is_none_or(|(_, code)| code.is_empty());
        match text.split_once("*/") {
            Some((_, code)) if was_in_block => code,
            _ if was_in_block || is_only_comment || text.starts_with("//") => "",
            _ => line,
        }
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// A browser keeps the file and asks whether it has changed, so it never runs modules of two versions together.
fn file_response(media_type: &str, bytes: Cow<'static, [u8]>, hash: &[u8], request: &HeaderMap) -> Response {
    let tag = format!("\"{}\"", BASE64_URL_SAFE_NO_PAD.encode(&hash[..TAG_BYTES]));
    // Weak, since it stands for the compressed bytes too.
    let caching =
        [(header::ETAG, &*format!("W/{tag}")), (header::CACHE_CONTROL, "no-cache"), (header::VARY, "accept-encoding")];
    if header_text(request, "if-none-match").is_some_and(|known| known.contains(&tag)) {
        return (StatusCode::NOT_MODIFIED, caching).into_response();
    }
    let is_text =
        media_type.starts_with("text/") || ["json", "xml", "javascript"].iter().any(|end| media_type.ends_with(end));
    let headers = [
        (header::CONTENT_TYPE, &*format!("{media_type}{}", if is_text { "; charset=utf-8" } else { "" })),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    // Scripts and styles follow the policy of the document that loads them.
    let is_document = media_type.ends_with("html") || media_type.ends_with("xml");
    let policies = [(header::CONTENT_SECURITY_POLICY, POLICY), (header::REFERRER_POLICY, "no-referrer")];
    (caching, headers, is_document.then_some(policies), bytes).into_response()
}
