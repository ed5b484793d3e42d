//! Sends the request of an HTTP or OpenAPI tool, and makes a result of the answer.

use reqwest::{
    Method, RequestBuilder, Response, StatusCode, Url,
    header::{HeaderMap, HeaderName},
};
use serde_json::{Map, Value, json};

use super::{Call, Failure, template::Template};
use crate::{
    outbound,
    protocol::{new_uuid, parse_exact},
};

/// Read beyond the result's limit, so that a secret that straddles the cut is still seen whole.
const READ_AHEAD_BYTES: usize = 4096;
/// What a `HEAD` is asked for. Others, such as cookies, are not for the model.
const DESCRIBING_HEADERS: &[&str] = &["content-type", "content-length", "etag", "last-modified"];

/// What the tools file says of every request to a service.
pub struct Service {
    pub headers: Vec<(HeaderName, Template)>,
    pub max_bytes: usize,
}

pub struct Outgoing {
    pub method: Method,
    pub url: Url,
    /// Those of the tools file take their place.
    pub headers: Vec<(String, String)>,
    /// Its media type, and its text.
    pub body: Option<(String, String)>,
}

impl Service {
    pub fn needs_caller_token(&self) -> bool {
        self.headers.iter().any(|(_, template)| template.has_caller_token())
    }

    /// `values` fill the headers' placeholders.
    pub async fn send(&self, outgoing: Outgoing, values: Value, call: &Call) -> Result<Value, Failure> {
        let method = outgoing.method.clone();
        let response = self.request(outgoing, values, call).map_err(Failure::Failed)?.send().await.map_err(failure)?;
        let status = response.status();
        if method == Method::HEAD && status.is_success() {
            return Ok(description(&response));
        }
        let limit = self.max_bytes.saturating_add(READ_AHEAD_BYTES);
        let body = outbound::read_up_to(response, limit).await.map_err(failure)?;
        let mut text = String::from_utf8_lossy(&body);
        if let Some(token) = call.caller_token.as_ref().filter(|_| body.len() > limit) {
            // A token can be so long that without it, what was read fits the limit and would seem whole.
            text = format!("{}\n[The result was cut here.]", token.redact(&text)).into();
        }
        if !status.is_success() {
            let problem = format!("The service answered {status}: {text}");
            let may_have_run = !only_reads(&method) && is_from_gateway(status);
            return Err(if may_have_run { Failure::CutShort(problem) } else { Failure::Failed(problem) });
        }
        Ok(parse_exact(text.trim_start_matches('\u{feff}').as_bytes()).unwrap_or_else(|_| text.into()))
    }

    fn request(&self, outgoing: Outgoing, mut values: Value, call: &Call) -> Result<RequestBuilder, String> {
        let Outgoing { method, url, headers: mut defaults, body } = outgoing;
        values["caller"] = json!({"token": call.caller_token.as_ref().map(|token| token.expose())});
        let mut headers = HeaderMap::new();
        for (name, template) in &self.headers {
            let (name, mut value) = outbound::header(name.as_str(), &template.text(&values)?)?;
            value.set_sensitive(template.has_caller_token());
            headers.append(name, value);
        }
        let (media_type, body) = body.unzip();
        defaults.extend(media_type.map(|media_type| ("content-type".into(), media_type)));
        defaults.extend(call.span.traceparent().map(|traceparent| ("traceparent".into(), traceparent)));
        defaults.extend((!only_reads(&method)).then(|| ("idempotency-key".into(), new_uuid())));
        for (name, value) in defaults {
            let (name, value) = outbound::header(&name, &value)?;
            headers.entry(name).or_insert(value);
        }
        let request = outbound::client(&url)?.request(method, url).headers(headers);
        Ok(if let Some(body) = body { request.body(body) } else { request })
    }
}

pub fn only_reads(method: &Method) -> bool {
    matches!(*method, Method::GET | Method::HEAD)
}

/// A proxy says that it got no answer from the service, which may still have done the work. 520 to 530 are Cloudflare's.
pub fn is_from_gateway(status: StatusCode) -> bool {
    matches!(status.as_u16(), 502..=504 | 520..=530)
}

fn description(response: &Response) -> Value {
    let header = |&name: &&str| Some((name.into(), response.headers().get(name)?.to_str().ok()?.into()));
    let headers: Map<_, _> = DESCRIBING_HEADERS.iter().filter_map(header).collect();
    json!({"status": response.status().as_u16(), "headers": headers})
}

fn failure(error: reqwest::Error) -> Failure {
    if error.is_connect() || error.is_builder() {
        return Failure::Failed(format!("The service could not be reached: {}", outbound::describe(error)));
    }
    Failure::CutShort(format!("The service's answer was lost: {}", outbound::describe(error)))
}
