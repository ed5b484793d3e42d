//! Files in a request, and how many a service takes.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;

use crate::{
    attachment::{FILES_MAX_BYTES, media_type_of},
    protocol::{FileInfo, FileKind, PDF},
};

/// For one request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FileLimits {
    pub max_images: usize,
    pub max_documents: usize,
    pub document_max_bytes: usize,
    pub max_bytes: usize,
    /// The kinds that a tool's result may hold. Others follow it, in a message of their own.
    pub in_results: &'static [FileKind],
}

impl Default for FileLimits {
    fn default() -> Self {
        Self {
            // With more, Anthropic lowers the size that each may have.
            max_images: 20,
            max_documents: 20,
            document_max_bytes: FILES_MAX_BYTES,
            max_bytes: FILES_MAX_BYTES,
            in_results: &[],
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct FilePart<'a> {
    pub info: &'a FileInfo,
    /// Where a text file is cut.
    pub text_max_bytes: usize,
    /// Empty until the file has been read from the store.
    pub content: Bytes,
    /// Its place among the request's files.
    pub number: usize,
}

impl FilePart<'_> {
    pub fn is_image(&self) -> bool {
        self.info.kind() == FileKind::Image
    }

    /// Fitting may have changed it.
    pub fn media_type(&self) -> &'static str {
        media_type_of(&self.content).unwrap_or(PDF)
    }

    /// Services take few characters in a name, and no name twice. A note beside the file has its own.
    pub fn neutral_name(&self) -> String {
        format!("document-{}", self.number)
    }

    pub fn base64(&self) -> String {
        BASE64_STANDARD.encode(&self.content)
    }

    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type(), self.base64())
    }
}
