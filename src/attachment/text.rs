//! Text files, in whichever encoding they were saved.

use bytes::Bytes;
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;

use super::{FileError, TEXT_MAX_BYTES};
use crate::protocol::{File, is_blank};

/// The types that a text file keeps. Any other becomes plain text, so that no browser runs it.
const KEPT_TYPES: [&str; 4] = ["text/csv", "text/tab-separated-values", "text/markdown", "application/json"];

/// `None` if it is not text.
pub fn read(name: String, claimed_type: &str, content: Bytes) -> Result<Option<File>, FileError> {
    // UTF-16, which starts with its mark, has zero bytes and takes twice the room.
    if content.contains(&0) && Encoding::for_bom(&content).is_none() {
        return Ok(None);
    }
    if content.len() > 2 * TEXT_MAX_BYTES {
        return Err(FileError::TextTooLong(name));
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&content, true);
    let (text, ..) = detector.guess(None, Utf8Detection::Allow).decode(&content);
    if is_blank(&text) {
        return Err(FileError::unsupported(&name, "is empty."));
    }
    let (is_text, fitted) = (!text.contains('\0'), (text.as_bytes() != content).then(|| text.into_owned().into()));
    let media_type = KEPT_TYPES.into_iter().find(|kept| claimed_type.trim().eq_ignore_ascii_case(kept));
    Ok(is_text.then(|| File { fitted, ..File::new(name, media_type.unwrap_or("text/plain"), content) }))
}
