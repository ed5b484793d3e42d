//! Attachments in a request's body.

use std::{borrow::Cow, sync::Arc};

use axum::extract::{FromRequest, Request};
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{
    Api,
    body::{Body, SMALL_BODY_MAX_BYTES, Share},
    error::{ApiError, Result},
    frontend::{Tail, parse_raw},
};
use crate::{
    attachment::{Attachment, FileError, MAX_FILES, check_message, plain_name},
    session::Refusal,
};

/// `data`, or else the `fileId` of a file that the session has.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Attachment)]
pub struct PostedAttachment<'a> {
    name: Option<String>,
    /// The content decides, so it may be wrong or absent.
    media_type: Option<String>,
    /// Base64.
    #[schema(value_type = Option<String>)]
    data: Option<Cow<'a, str>>,
    file_id: Option<String>,
}

/// A body of `/chat`. All but its attachments must be small.
pub struct ChatBody {
    /// Its `attachments` are only their ids.
    pub body: Body,
    /// A mistake in them waits for its turn among the request's other refusals.
    pub attachments: Result<Vec<Attachment>>,
    pub share: Share,
}

impl FromRequest<Arc<Api>> for ChatBody {
    type Rejection = ApiError;

    async fn from_request(request: Request, api: &Arc<Api>) -> Result<Self> {
        let received = api.bodies.receive(request, api.bodies.large_max_bytes.max(SMALL_BODY_MAX_BYTES)).await?;
        let ((body, attachments), share) = received.read(split).await?;
        Ok(Self { body, attachments, share })
    }
}

fn split(bytes: &[u8]) -> Result<(Body, Result<Vec<Attachment>>)> {
    #[derive(Deserialize)]
    struct Fields<'a> {
        #[serde(borrow)]
        attachments: Option<&'a RawValue>,
    }
    let Ok(Fields { attachments: Some(listed) }) = serde_json::from_slice(bytes) else {
        return Ok((Body::read(bytes)?, Ok(Vec::new())));
    };
    let mut body = Body::read_without(bytes, listed)?;
    let attachments = parse_raw("attachments", listed.get()).and_then(|listed: Tail<PostedAttachment>| {
        // One too many is enough for the refusal.
        let read = listed.items.into_iter().take(MAX_FILES + 1).map(|posted| match (posted.data, posted.file_id) {
            (Some(data), _) => from_url(posted.name.as_deref(), posted.media_type.as_deref(), &data),
            (None, Some(id)) => kept(&id).ok_or_else(|| FileError::unsupported(&plain_name(&id), "is not a fileId.")),
            (None, None) => Err(not_sent(posted.name.as_deref())),
        });
        Ok(read.collect::<std::result::Result<Vec<_>, _>>().map_err(Refusal::from)?)
    });
    if let Some(fields) = body.0.as_object_mut() {
        fields.insert("attachments".into(), attachments.iter().flatten().map(Attachment::id).collect());
    }
    Ok((body, attachments))
}

/// From bare Base64, a `data:` URL, or the URL that a history gave for one of the session's files. No other is fetched.
pub fn from_url(name: Option<&str>, media_type: Option<&str>, url: &str) -> std::result::Result<Attachment, FileError> {
    // Base64 has no colon, and no file that it encodes starts like one of our paths.
    let start = crate::protocol::clip(url, 4096);
    if start.starts_with("data:") || !start.contains(':') && !start.contains("/sessions/") {
        return Attachment::read(name, media_type, url);
    }
    let path = start.split(['?', '#']).next().filter(|path| path.contains("/sessions/"));
    path.and_then(|path| kept(path.rsplit_once("/files/")?.1)).ok_or_else(|| not_sent(name))
}

pub fn kept(id: &str) -> Option<Attachment> {
    (id.len() == 32 && id.chars().all(|c| c.is_ascii_hexdigit())).then(|| Attachment::Kept(id.into()))
}

pub fn not_sent(name: Option<&str>) -> FileError {
    FileError::unsupported(
        &plain_name(name.unwrap_or("(unnamed)")),
        "has no data, and no URL is fetched. Send its bytes, in Base64.",
    )
}

impl Api {
    /// All that can be told of a message's files without decoding an image or asking the store.
    pub(super) fn check_files(&self, text: &str, attachments: &[Attachment]) -> std::result::Result<(), FileError> {
        check_message(
            self.sessions.services.policies.attachments,
            text,
            attachments.iter().filter_map(Attachment::as_new),
        )
    }
}
