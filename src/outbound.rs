//! The HTTP client that models, tools and policies share.

use std::{error::Error, sync::LazyLock, time::Duration};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{
    Client, Response, Url,
    header::{HeaderName, HeaderValue},
    redirect::Policy,
};

/// Idle connections hold descriptors that open streams need.
pub const MAX_IDLE_CONNECTIONS: usize = 256;
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const USER_AGENT: &str = concat!("rejoin/", env!("CARGO_PKG_VERSION"));

/// The client for `url`. Reading the system's root certificates takes time and memory, and fails where
/// there are none, so it waits for the first HTTPS request.
pub fn client(url: &Url) -> Result<&'static Client, String> {
    static SECURE: LazyLock<reqwest::Result<Client>> = LazyLock::new(|| builder().build());
    static PLAIN: LazyLock<reqwest::Result<Client>> = LazyLock::new(|| builder().tls_certs_only([]).build());
    let client = if url.scheme() == "https" { &SECURE } else { &PLAIN };
    client.as_ref().map_err(|error| causes(error))
}

fn builder() -> reqwest::ClientBuilder {
    Client::builder()
        .user_agent(USER_AGENT)
        // A redirect would carry credentials and the caller's context to a place that nobody configured.
        .redirect(Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS)
}

/// `base` with `path` added to its own path. Its query stays.
pub fn join(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    url
}

/// Makes any text one path segment or query value: only what RFC 3986 calls unreserved stays as it is.
pub fn encode_component(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    let name = HeaderName::try_from(name).map_err(|_| format!("{name:?} cannot be the name of a header"))?;
    let value =
        HeaderValue::try_from(value).map_err(|_| format!("the header {name} cannot hold control characters"))?;
    Ok((name, value))
}

/// Reads a body until it ends or has more than `limit` bytes.
pub async fn read_up_to(mut response: Response, limit: usize) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() <= limit
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// What went wrong, without the URL, which may hold a key or a user's id.
pub fn describe(error: reqwest::Error) -> String {
    causes(&error.without_url())
}

/// An error's message with those of its sources.
pub fn causes(error: &(dyn Error + 'static)) -> String {
    let mut text = String::new();
    for cause in std::iter::successors(Some(error), |&error| error.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text += if text.is_empty() { "" } else { ": " };
            text += &cause;
        }
    }
    text
}
