//! Gets a document's text, from a file or a URL.

use std::{
    fmt,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use reqwest::{Response, Url};
use tokio::time::timeout;

use super::Mount;
use crate::outbound;

const MAX_BYTES: usize = 32 << 20;
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 5;

pub enum Source {
    File(PathBuf),
    Url(Url),
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(out),
            // The rest of a URL may hold a key.
            Self::Url(url) => write!(out, "{}{}", url.origin().ascii_serialization(), url.path()),
        }
    }
}

pub fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| format!("it cannot be read: {error}"))?;
    decode(&bytes)
}

/// Also gives the URL that answered, at which the document's relative URLs start.
pub async fn download(url: &Url, mount: &Mount) -> Result<(String, Url), String> {
    let download = async {
        let response = follow_redirects(url.clone(), mount).await?;
        let url = response.url().clone();
        Ok((decode(&outbound::read_up_to(response, MAX_BYTES).await.map_err(outbound::describe)?)?, url))
    };
    timeout(DOWNLOAD_TIMEOUT, download).await.unwrap_or_else(|_| Err("it did not come in time".into()))
}

async fn follow_redirects(mut url: Url, mount: &Mount) -> Result<Response, String> {
    let service = mount.base_url.as_ref().and_then(|base| base.sample_url("1").ok()).map(|base| base.origin());
    for _ in 0..=MAX_REDIRECTS {
        let mut request = outbound::client(&url)?.get(url.clone());
        // A document may need the service's key too, but no other host is to see that.
        for (name, template) in mount.service.headers.iter().filter(|_| service == Some(url.origin())) {
            if let Some(value) = template.literal() {
                request = request.header(name, value);
            }
        }
        let response = request.send().await.map_err(outbound::describe)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let location = response.headers().get("location").filter(|_| status.is_redirection());
        let next = location.and_then(|location| url.join(location.to_str().ok()?).ok());
        let is_as_secure = |next: &Url| next.scheme() == "https" || next.scheme() == url.scheme();
        url = next.filter(is_as_secure).ok_or_else(|| format!("it answered {status}"))?;
    }
    Err("it redirects too often".into())
}

fn decode(bytes: &[u8]) -> Result<String, String> {
    if bytes.len() > MAX_BYTES {
        return Err(format!("it is larger than {} MiB", MAX_BYTES >> 20));
    }
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err("it is not UTF-8; save it as UTF-8".into()),
    }
}
