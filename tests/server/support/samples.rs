//! Files to attach.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{DynamicImage, ImageFormat, RgbImage};
use serde_json::{Value, json};

use super::{Call, Client};

pub fn encoded(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

/// Noise, which does not compress, and differs with each seed.
pub fn noise(width: u32, height: u32, seed: u64) -> RgbImage {
    let mut samples = vec![0; (width * height * 3) as usize];
    fastrand::Rng::with_seed(seed).fill(&mut samples);
    RgbImage::from_raw(width, height, samples).unwrap()
}

pub fn png(seed: u64) -> Vec<u8> {
    encoded(noise(8, 8, seed), ImageFormat::Png)
}

/// The server does not look inside one.
pub fn pdf(words: &str) -> Vec<u8> {
    format!("%PDF-1.4\n% {words}\n%%EOF\n").into()
}

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

pub fn attachment(name: &str, bytes: impl AsRef<[u8]>) -> Value {
    json!({"name": name, "mediaType": "application/octet-stream", "data": base64(bytes)})
}

impl Client {
    pub fn attach(&self, session: &str, attachments: impl IntoIterator<Item = Value>) -> Call {
        self.chat(json!({"sessionId": session, "message": "Look", "attachments": Value::from_iter(attachments)}))
    }

    /// The first file of the message at that index, and its URL.
    pub async fn file_of(&self, session: &str, index: usize) -> (Value, String) {
        let file = self.session(session).await["messages"][index]["content"][0]["file"].take();
        let url = format!("/sessions/{session}/files/{}", file["fileId"].as_str().unwrap());
        (file, url)
    }

    /// The bytes of each image and PDF in the last request.
    pub fn files_sent(&self) -> Vec<Vec<u8>> {
        self.model.last().files().into_iter().map(|file| file.bytes).collect()
    }
}
