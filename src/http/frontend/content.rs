//! What a user's message holds: text and files, in the parts of either protocol.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Tail, parse_raw, small_value};
use crate::{
    agent::Prompt,
    attachment::{Attachment, FileError, MAX_FILES, TEXT_MAX_BYTES},
    http::{attachments, error::Result},
    protocol::is_blank,
    session::Refusal,
};

pub type Content = std::result::Result<Prompt, Unusable>;

/// Why a message cannot be sent.
#[derive(Clone)]
pub enum Unusable {
    UnknownPart,
    Blank,
    TooLong,
    File(FileError),
}

/// The fields of every kind of part.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    text: Option<Cow<'a, str>>,
    filename: Option<String>,
    #[serde(alias = "mimeType")]
    media_type: Option<String>,
    url: Option<Cow<'a, str>>,
    /// Base64 in AG-UI's `binary` part, and anything in the AI SDK's `data-` parts.
    data: Option<&'a RawValue>,
    source: Option<&'a RawValue>,
    metadata: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Source {
    r#type: String,
    value: String,
    mime_type: Option<String>,
}

impl From<Unusable> for Refusal {
    fn from(why: Unusable) -> Self {
        match why {
            // It is refused, not dropped unseen.
            Unusable::UnknownPart => {
                Self::Invalid("messages: the new user message has a part that is neither text nor a file.")
            }
            Unusable::Blank => Self::Invalid("messages must end with a user message that is not blank."),
            Unusable::TooLong => Self::MessageTooLong,
            Unusable::File(error) => error.into(),
        }
    }
}

pub fn content(text: String, attachments: Vec<Attachment>) -> Content {
    match text.len() {
        _ if is_blank(&text) && attachments.is_empty() => Err(Unusable::Blank),
        _ if is_blank(&text) => Ok(Prompt { attachments, ..Prompt::default() }),
        ..=TEXT_MAX_BYTES => Ok(Prompt { text, attachments, ..Prompt::default() }),
        _ => Err(Unusable::TooLong),
    }
}

/// `None` for an empty list.
pub fn content_of(parts: &RawValue) -> Result<Option<Content>> {
    let Tail { items: parts, is_cut }: Tail<Part> = parse_raw("messages", parts.get())?;
    let text = parts.iter().filter_map(|part| part.text.as_deref()).collect::<Vec<_>>().join("\n");
    let others = parts.iter().filter(|part| part.r#type != "text" && !part.r#type.starts_with("data-"));
    // One too many is enough for the refusal.
    let attachments = others.take(MAX_FILES + 1).map(attachment).collect::<std::result::Result<_, _>>();
    let whole =
        attachments.and_then(|attachments| if is_cut { Err(Unusable::TooLong) } else { content(text, attachments) });
    Ok((!parts.is_empty()).then_some(whole))
}

fn attachment(part: &Part) -> std::result::Result<Attachment, Unusable> {
    if !matches!(&*part.r#type, "file" | "binary" | "image" | "document" | "audio" | "video") {
        return Err(Unusable::UnknownPart);
    }
    let metadata = small_value(part.metadata);
    let name = part.filename.as_deref().or(metadata["filename"].as_str()).or(metadata["name"].as_str());
    let source = part.source.and_then(|raw| parse_raw::<Source>("", raw.get()).ok());
    let data = part.data.and_then(|raw| parse_raw::<String>("", raw.get()).ok());
    let read = match (source, data.as_deref().or(part.url.as_deref())) {
        (Some(source), _) if source.r#type != "file" => {
            attachments::from_url(name, source.mime_type.as_deref(), &source.value)
        }
        (None, Some(url)) => attachments::from_url(name, part.media_type.as_deref(), url),
        _ => Err(attachments::not_sent(name)),
    };
    read.map_err(Unusable::File)
}
