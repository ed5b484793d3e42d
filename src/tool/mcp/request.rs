//! One HTTP request to an MCP server, on either transport. It follows redirects, and never leaves the server's origin.

use std::collections::HashMap;

use bytes::Bytes;
use reqwest::{
    Method, Response, StatusCode, Url,
    header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION},
};
use rmcp::{model::ClientJsonRpcMessage, transport::streamable_http_client::StreamableHttpError};

use crate::{
    outbound,
    protocol::{to_json, without_marks},
};

const MAX_REDIRECTS: usize = 5;
pub const REFUSAL_MAX_BYTES: usize = 64 << 10;

pub type Headers = HashMap<HeaderName, HeaderValue>;
pub type Error = StreamableHttpError<Fault>;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// The request never got to the server.
    #[error("{0}")]
    Unreached(String),
    #[error("it answered {0}{colon}{1}", colon = if .1.is_empty() { "" } else { ": " })]
    Status(StatusCode, String),
    #[error("{0}")]
    Broken(String),
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let kind = if error.is_connect() || error.is_builder() { Self::Unreached } else { Self::Broken };
        kind(outbound::describe(error))
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Client(fault)
    }
}

impl Fault {
    pub fn refusal(status: StatusCode, body: &[u8]) -> Self {
        let said = if status == StatusCode::UNAUTHORIZED { b"check its key" } else { body.trim_ascii() };
        Self::Status(status, String::from_utf8_lossy(said).into())
    }

    pub async fn of(response: Response) -> Self {
        let status = response.status();
        Self::refusal(status, &outbound::read_up_to(response, REFUSAL_MAX_BYTES).await.unwrap_or_default())
    }
}

pub async fn post(url: &Url, headers: Headers, message: &ClientJsonRpcMessage) -> Result<Response, Fault> {
    let body = without_marks(to_json(message).into()).into_owned();
    send(Method::POST, url, headers, Some(body.into())).await
}

pub async fn send(method: Method, url: &Url, headers: Headers, body: Option<Bytes>) -> Result<Response, Fault> {
    let mut headers = HeaderMap::from_iter(headers);
    headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream, application/json"));
    if body.is_some() {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    }
    let (client, mut url) = (outbound::client(url).map_err(Fault::Unreached)?, url.clone());
    for _ in 0..=MAX_REDIRECTS {
        let mut request = client.request(method.clone(), url.clone()).headers(headers.clone());
        if let Some(body) = &body {
            request = request.body(body.clone());
        }
        let response = request.send().await?;
        // A 303 says that a POST has been carried out, so that it must not be sent again.
        let has_moved = matches!((response.status().as_u16(), &body), (301 | 302 | 307 | 308, _) | (303, None));
        let Some(location) = header(&response, LOCATION.as_str()).filter(|_| has_moved) else { return Ok(response) };
        url = within_origin(&url, location).map_err(|place| Fault::Unreached(format!("it redirects to {place}")))?;
    }
    Err(Fault::Unreached(format!("it redirects more than {MAX_REDIRECTS} times")))
}

/// `location`, if it is on the origin of `base`. Otherwise, words for where it is.
pub fn within_origin(base: &Url, location: &str) -> Result<Url, String> {
    let target = base.join(location).map_err(|_| "something that is not a URL")?;
    // Behind a proxy that ends TLS, a server writes `http` for its own address. Only its path is taken.
    let is_behind_tls = base.scheme() == "https" && (target.host(), target.port()) == (base.host(), base.port());
    if target.origin() != base.origin() && !is_behind_tls {
        let (host, port) = (target.host_str().unwrap_or_default(), target.port_or_known_default().unwrap_or_default());
        return Err(format!(
            "another origin ({host}:{port}), which is not followed; if you trust it, make that its URL"
        ));
    }
    let mut url = base.clone();
    url.set_path(target.path());
    url.set_query(target.query());
    Ok(url)
}

pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

pub fn is_event_stream(response: &Response) -> bool {
    header(response, CONTENT_TYPE.as_str()).is_some_and(|kind| kind.to_lowercase().starts_with("text/event-stream"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_never_changes_the_scheme_the_host_or_the_port() {
        let base = Url::parse("https://me:key@tools.example/mcp?a=1").unwrap();
        for location in ["/mcp/?b=2", "https://tools.example/mcp/?b=2", "http://tools.example/mcp/?b=2"] {
            assert_eq!(within_origin(&base, location).unwrap().as_str(), "https://me:key@tools.example/mcp/?b=2");
        }
        for location in ["//other.example/mcp", "https://tools.example:8443/", "https://tools.example@other.example/"] {
            assert!(within_origin(&base, location).is_err(), "{location}");
        }
    }
}
