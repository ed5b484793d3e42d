//! From what a caller attaches to a file that a model can take. It knows nothing of sessions or of HTTP.

mod image;
mod text;

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use bytes::Bytes;
pub use image::{Fitter, IMAGE_MAX_BYTES, media_type_of};

use crate::{
    config::Attachments,
    protocol::{File, FileKind, PDF, clip},
};

/// These three are for one message.
pub const MAX_FILES: usize = 10;
pub const FILES_MAX_BYTES: usize = 20 << 20;
pub const TEXT_MAX_BYTES: usize = 1 << 20;
const NAME_MAX_BYTES: usize = 255;
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

#[derive(Clone, Debug, PartialEq)]
pub enum Attachment {
    /// Its kind is known. If it is an image, it has not been fitted yet.
    New(File),
    /// The id of a file that the session has.
    Kept(String),
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum FileError {
    /// With the file's name, and the rest of a sentence.
    #[error("The file \"{0}\" {1}")]
    Unsupported(String, String),
    #[error("The message's text is larger than 1 MiB with the file \"{0}\". Send less.")]
    TextTooLong(String),
    #[error("The server is preparing as many images as it can. Try again shortly.")]
    Busy,
}

impl FileError {
    pub fn unsupported(name: &str, why: impl Into<String>) -> Self {
        Self::Unsupported(name.into(), why.into())
    }
}

impl Attachment {
    /// `data` is Base64, bare or in a `data:` URL. It takes time, so it is not for a thread that serves requests.
    pub fn read(name: Option<&str>, claimed_type: Option<&str>, data: &str) -> Result<Self, FileError> {
        let url = data.strip_prefix("data:").and_then(|url| url.split_once(','));
        let (header, data) = url.map_or((None, data), |(header, data)| (Some(header), data));
        let name = plain_name(name.unwrap_or_default());
        let content = match header {
            Some(header) if !header.ends_with(";base64") => Some(percent_encoding::percent_decode_str(data).collect()),
            // The `base64` command breaks its lines.
            _ => BASE64.decode(data).or_else(|_| BASE64.decode(data.split_whitespace().collect::<String>())).ok(),
        };
        let content = content.ok_or_else(|| FileError::unsupported(or_unnamed(&name), "is not in Base64."))?;
        let claimed_type = claimed_type.or(header).and_then(|claimed| claimed.split(';').next());
        identify(name, claimed_type.unwrap_or_default(), content.into()).map(Self::New)
    }

    pub fn id(&self) -> &str {
        match self {
            Self::New(file) => &file.info.file_id,
            Self::Kept(id) => id,
        }
    }

    pub fn as_new(&self) -> Option<&File> {
        if let Self::New(file) = self { Some(file) } else { None }
    }
}

/// The content decides what a file is, since names and media types are often wrong.
fn identify(name: String, claimed_type: &str, content: Bytes) -> Result<File, FileError> {
    let named = |extension: &str| if name.is_empty() { format!("file.{extension}") } else { name.clone() };
    if let Some(media_type) = media_type_of(&content) {
        let file = File::new(named(media_type.trim_start_matches("image/")), media_type, content);
        return image::check_size(&file).map(|()| file);
    }
    if content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&content).trim_ascii_start().starts_with(b"%PDF-") {
        return Ok(File::new(named("pdf"), PDF, content));
    }
    match text::read(named("txt"), claimed_type, content.clone())? {
        Some(file) => Ok(file),
        None => Err(FileError::unsupported(or_unnamed(&name), advice(&content))),
    }
}

/// What to send in place of a file of another kind.
fn advice(content: &[u8]) -> String {
    let Some(kind) = infer::get(content) else {
        return "is of a kind that cannot be read. Send a PNG, JPEG, GIF or WebP image, a PDF or a text file.".into();
    };
    let instead = match (kind.matcher_type(), kind.extension()) {
        (infer::MatcherType::Image, _) => "Save or export it as JPEG or PNG, or take a screenshot of it.",
        (_, "xls" | "xlsx" | "ods") => "Save it as CSV or PDF.",
        (infer::MatcherType::Doc | infer::MatcherType::Book, _) => "Save it as PDF, or paste its text.",
        (infer::MatcherType::Archive, _) => "Send what is in it: images, PDFs or text files. Save a document as PDF.",
        _ => "Send a PNG, JPEG, GIF or WebP image, a PDF or a text file.",
    };
    format!("is of a kind that cannot be read ({}). {instead}", kind.extension().replace("heif", "heic").to_uppercase())
}

fn or_unnamed(name: &str) -> &str {
    if name.is_empty() { "(unnamed)" } else { name }
}

/// Without its folder, and without characters that would break a line or reverse the text around them.
pub fn plain_name(name: &str) -> String {
    let is_plain = |c: &char| !c.is_control() && !matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let name: String = name.rsplit(['/', '\\']).next().unwrap_or_default().chars().filter(is_plain).collect();
    clip(name.trim(), NAME_MAX_BYTES).into()
}

/// Whether one message may have these files beside its text.
pub fn check_message<'a>(
    allowed: Attachments,
    text: &str,
    files: impl IntoIterator<Item = &'a File>,
) -> Result<(), FileError> {
    let (mut bytes, mut text_bytes) = (0, text.len());
    for (earlier, file) in files.into_iter().enumerate() {
        let (name, is_text) = (&file.info.name, file.info.kind() == FileKind::Text);
        bytes += file.info.size;
        text_bytes += if is_text { file.for_model().len() } else { 0 };
        let why = match allowed {
            Attachments::None => "cannot be sent, since this server takes no files (ATTACHMENTS). Paste its text.",
            Attachments::Text if !is_text => "cannot be sent, since this server takes only text files (ATTACHMENTS).",
            _ if earlier >= MAX_FILES => "is one too many. A message may have 10 files.",
            _ if bytes > FILES_MAX_BYTES => "takes the message's files past 20 MiB. Send fewer or smaller ones.",
            _ if text_bytes > TEXT_MAX_BYTES => return Err(FileError::TextTooLong(name.clone())),
            _ => continue,
        };
        return Err(FileError::unsupported(name, why));
    }
    Ok(())
}

/// Whatever is taken can be sent: an image within the services' limits, or UTF-8 text.
#[cfg(any(test, fuzzing))]
pub fn fuzz(content: &[u8]) {
    let Ok(file) = identify(String::new(), "", Bytes::copy_from_slice(content)) else { return };
    match file.info.kind() {
        FileKind::Image => image::fuzz(content),
        FileKind::Text => assert!(str::from_utf8(file.for_model()).is_ok_and(|text| !text.contains('\0'))),
        _ => assert_eq!(file.for_model(), content),
    }
}
