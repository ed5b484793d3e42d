//! Downloading a session's files.

use std::sync::Arc;

use axum::{
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use utoipa::IntoParams;

use super::{
    Api, Shared,
    attachments::kept,
    error::{ApiError, Result},
    extract::{Query, Segment, header_text},
};
use crate::{
    outbound::encode_component,
    protocol::{File, FileInfo},
    store::StoredSession,
};

/// For all downloads together, since a slow client holds its file in memory.
const DOWNLOADS_MAX_BYTES: usize = 256 << 20;

pub struct DownloadBudget(Arc<Semaphore>);

impl Default for DownloadBudget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(DOWNLOADS_MAX_BYTES)))
    }
}

struct Download {
    content: Bytes,
    _share: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Download {
    fn as_ref(&self) -> &[u8] {
        &self.content
    }
}

/// Gives the URL of each file of one session.
pub type FileUrls = Box<dyn Fn(&FileInfo) -> String + Send>;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DownloadQuery {
    /// From a file's URL in a front end's history, in place of a credential.
    token: Option<String>,
}

impl Api {
    /// They carry a token, since an `<img>` sends no headers.
    pub(super) fn file_urls(self: &Arc<Self>, session: &StoredSession) -> FileUrls {
        let (api, secret) = (self.clone(), session.secret.clone());
        let files = format!("{}/sessions/{}/files", self.base_path, encode_component(&session.overview.id));
        Box::new(move |FileInfo { file_id, .. }| match api.token(&secret, file_id) {
            Some(token) => format!("{files}/{file_id}?token={token}"),
            None => format!("{files}/{file_id}"),
        })
    }
}

/// A file of a session, as it came
#[utoipa::path(
    get, path = "/sessions/{id}/files/{fileId}", tag = "sessions", operation_id = "download_file",
    params(("id" = String, Path), ("fileId" = String, Path), DownloadQuery),
    responses((status = 200, description = "Its bytes", body = String, content_type = "*/*")),
)]
pub async fn download(
    State(api): Shared,
    headers: HeaderMap,
    Segment((id, file_id)): Segment<(String, String)>,
    Query(query): Query<DownloadQuery>,
) -> Result<Response> {
    let session = api.session_opened_by(&headers, Some(&id), query.token.as_deref(), &file_id).await?;
    let missing =
        || ApiError::new(StatusCode::NOT_FOUND, "file_not_found", "The session has no file with that fileId.");
    kept(&file_id).ok_or_else(missing)?;
    // A browser may keep it, but has to ask each time whether its user may still see it.
    let caching = [(header::ETAG, format!("\"{file_id}\"")), (header::CACHE_CONTROL, "private, no-cache".into())];
    if header_text(&headers, "if-none-match").is_some_and(|known| known.contains(&file_id)) {
        return Ok((StatusCode::NOT_MODIFIED, caching).into_response());
    }
    let File { info, content, .. } =
        api.sessions.store.file(session.overview.key, &file_id).await?.ok_or_else(missing)?;
    let _share = api.downloads.0.clone().try_acquire_many_owned(content.len() as u32).map_err(|_| {
        let error = "The server is sending as many files as it can hold. Try again shortly.";
        ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "overloaded", error)
    })?;
    let name = utf8_percent_encode(&info.name, NON_ALPHANUMERIC).to_string().replace("%2E", ".");
    let inert = [
        (header::CONTENT_TYPE, info.media_type),
        (header::CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}")),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
        (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'".into()),
    ];
    Ok((caching, inert, Bytes::from_owner(Download { content, _share })).into_response())
}
