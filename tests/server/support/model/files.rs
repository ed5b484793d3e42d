//! The images and PDFs in a request, and each service's limits on them.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{Provider, Request, rules::require};
use crate::support::{items, string};

#[derive(Clone, Debug, PartialEq)]
pub struct SentFile {
    pub media_type: String,
    pub bytes: Vec<u8>,
}

impl SentFile {
    /// In the shape of any of the four APIs.
    pub(super) fn read(part: &Value) -> Option<Self> {
        let of_bedrock = |kind: &str, prefix: &str| {
            Some((format!("{prefix}/{}", part.get(kind)?["format"].as_str()?), part[kind]["source"]["bytes"].as_str()?))
        };
        let of_anthropic = || Some((part["source"]["media_type"].as_str()?.into(), part["source"]["data"].as_str()?));
        let of_openai = || {
            let places = ["/image_url/url", "/file/file_data", "/image_url", "/file_data"];
            let url = places.iter().find_map(|place| part.pointer(place)?.as_str())?;
            url.strip_prefix("data:")?.split_once(";base64,").map(|(media_type, data)| (media_type.into(), data))
        };
        let found = of_bedrock("image", "image").or_else(|| of_bedrock("document", "application"));
        let (media_type, data) = found.or_else(of_anthropic).or_else(of_openai)?;
        Some(Self { media_type, bytes: BASE64_STANDARD.decode(data).unwrap() })
    }

    pub fn is_image(&self) -> bool {
        self.media_type.starts_with("image/")
    }
}

fn files_in(value: &Value) -> Vec<SentFile> {
    let inner = items(value).iter().chain(value.as_object().into_iter().flat_map(|fields| fields.values()));
    SentFile::read(value).map_or_else(|| inner.flat_map(files_in).collect(), |file| vec![file])
}

impl Request {
    /// Those in tools' results too.
    pub fn files(&self) -> Vec<SentFile> {
        files_in(self.body.get("messages").unwrap_or(&self.body["input"]))
    }
}

pub fn check(request: &Request) -> Result<(), String> {
    let (images, documents): (Vec<_>, Vec<_>) = request.files().into_iter().partition(SentFile::is_image);
    let (max_images, image_max_bytes, max_documents, document_max_bytes, max_bytes) = match request.provider {
        Provider::Bedrock => (20, 3_750_000, 5, 4_500_000, 25_000_000),
        Provider::Anthropic => (100, 3_932_160, 100, 32_000_000, 32_000_000),
        Provider::OpenAi | Provider::Responses => (1500, 20_000_000, 500, 50_000_000, 512_000_000),
    };
    require!(request.text.len() <= max_bytes, "the request is too large");
    require!(images.len() <= max_images && documents.len() <= max_documents, "too many images or documents");
    let max_side = if request.provider == Provider::Anthropic && images.len() > 20 { 2000 } else { 8000 };
    for SentFile { media_type, bytes } in &images {
        let reader = image::ImageReader::new(Cursor::new(bytes)).with_guessed_format().unwrap();
        require!(
            reader.format().is_some_and(|format| format.to_mime_type() == media_type),
            "an image is not {media_type}"
        );
        let (width, height) = reader.into_dimensions().map_err(|error| error.to_string())?;
        require!(bytes.len() <= image_max_bytes && width.max(height) <= max_side, "an image is too large");
    }
    for SentFile { media_type, bytes } in &documents {
        require!(
            media_type == "application/pdf" && bytes.len() <= document_max_bytes,
            "a document is not a PDF, or too large"
        );
    }
    let messages = items(&request.body["messages"]);
    let mut of_tools = messages.iter().filter(|message| message["role"] == "tool");
    require!(of_tools.all(|message| message["content"].is_string()), "a tool's message holds only text");
    if request.provider == Provider::Bedrock { bedrock(request, messages) } else { Ok(()) }
}

fn bedrock(request: &Request, messages: &[Value]) -> Result<(), String> {
    let mut names = Vec::new();
    for blocks in messages.iter().map(|message| items(&message["content"])) {
        for (at, block) in blocks.iter().enumerate() {
            let takes_images = request.model.contains("nova") || request.model.contains("claude");
            let in_result = files_in(&block["toolResult"]);
            require!(in_result.iter().all(|file| takes_images && file.is_image()), "this model takes no such result");
            let Some(name) = block.get("document").map(|document| string(&document["name"])) else { continue };
            let is_legal = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || " -()[]".contains(c));
            require!(is_legal && !names.contains(&name), "the document name {name:?} is illegal or repeated");
            require!(blocks.iter().any(|block| block.get("text").is_some()), "a document needs text beside it");
            require!(
                blocks.get(at + 1).is_none_or(|next| next.get("cachePoint").is_none()),
                "no mark may follow a document"
            );
            names.push(name);
        }
    }
    Ok(())
}
