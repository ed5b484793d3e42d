//! Files. A message only names one; its bytes are kept beside the session's log and messages.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub const PDF: &str = "application/pdf";
/// About 1,600 tokens, which is what services charge for an image once they have scaled it.
const IMAGE_WEIGHT: usize = 6400;
/// A PDF's size says little of its tokens. The model's own count corrects a guess that is too low.
const PDF_MAX_WEIGHT: usize = 32_000;

/// A file, as a message holds it. `GET /sessions/{id}/files/{fileId}` gives its bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct FileInfo {
    pub file_id: String,
    pub name: String,
    pub media_type: String,
    pub size: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub info: FileInfo,
    pub content: Bytes,
    /// What a model gets, if not the content itself: an image made to fit, or text as UTF-8.
    pub fitted: Option<Bytes>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileKind {
    Image,
    Pdf,
    Text,
}

impl FileInfo {
    pub fn kind(&self) -> FileKind {
        match self.media_type.as_str() {
            PDF => FileKind::Pdf,
            image if image.starts_with("image/") => FileKind::Image,
            _ => FileKind::Text,
        }
    }

    /// The bytes of text that would take as much of a model's context.
    pub fn weight(&self, text_max_bytes: usize) -> usize {
        match self.kind() {
            FileKind::Image => IMAGE_WEIGHT,
            FileKind::Pdf => (self.size / 10).clamp(IMAGE_WEIGHT, PDF_MAX_WEIGHT),
            FileKind::Text => self.size.min(text_max_bytes),
        }
    }
}

impl File {
    /// Its id is a digest, so a file that is sent again is known, and is stored once.
    pub fn new(name: String, media_type: &str, content: Bytes) -> Self {
        let file_id = super::fingerprint(&format!("{}{name}", super::fingerprint(&content, 64)), 32);
        Self {
            info: FileInfo { file_id, name, media_type: media_type.into(), size: content.len() },
            content,
            fitted: None,
        }
    }

    pub fn for_model(&self) -> &Bytes {
        self.fitted.as_ref().unwrap_or(&self.content)
    }

    pub fn bytes(&self) -> usize {
        self.content.len() + self.fitted.as_ref().map_or(0, Bytes::len)
    }
}
