//! A tool that is one HTTP request.

use async_trait::async_trait;
use reqwest::{Method, RequestBuilder, StatusCode, header::HeaderName};
use serde_json::{Map, Value, json};

use super::{Call, Failure, Handler, template::Template};
use crate::{
    outbound,
    protocol::{as_text, new_uuid, parse_exact},
};

/// Read beyond the result's limit, so that a secret that straddles the cut is still seen whole.
const READ_AHEAD_BYTES: usize = 4096;

pub struct HttpTool {
    pub method: Method,
    pub url: Template,
    pub headers: Vec<(HeaderName, Template)>,
    /// Its strings are templates.
    pub body: Map<String, Value>,
    pub max_bytes: usize,
}

#[async_trait]
impl Handler for HttpTool {
    async fn run(&self, input: Value, call: &Call) -> Result<Value, Failure> {
        let request = self.request(call.exact(input)?, call).map_err(Failure::Failed)?;
        let response = request.send().await.map_err(failure)?;
        let status = response.status();
        let body =
            outbound::read_up_to(response, self.max_bytes.saturating_add(READ_AHEAD_BYTES)).await.map_err(failure)?;
        let text = String::from_utf8_lossy(&body);
        if !status.is_success() {
            let problem = format!("The service answered {status}: {text}");
            let may_have_run = self.method != Method::GET && is_from_gateway(status);
            return Err(if may_have_run { Failure::CutShort(problem) } else { Failure::Failed(problem) });
        }
        Ok(parse_exact(text.trim_start_matches('\u{feff}').as_bytes()).unwrap_or_else(|_| text.into()))
    }
}

impl HttpTool {
    fn request(&self, input: Value, call: &Call) -> Result<RequestBuilder, String> {
        let mut context = json!(call.scope.context);
        context["roles"] = json!(call.scope.context.roles);
        let values = json!({"context": context, "input": input});
        let mut url = self.url.url(&values)?;
        let mut body = fill_fields(&self.body, &values)?;

        let query_names = url.query_pairs().map(|(name, _)| field_identity(&name));
        let fixed: Vec<_> = query_names.chain(body.keys().map(|name| field_identity(name))).collect();
        let is_free =
            |name: &str| !fixed.contains(&field_identity(name)) && !self.url.input_fields().any(|used| used == name);
        for (name, value) in values["input"].as_object().into_iter().flatten().filter(|(name, _)| is_free(name)) {
            if self.method != Method::GET {
                body.insert(name.clone(), value.clone());
                continue;
            }
            for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                if !item.is_null() {
                    url.query_pairs_mut().append_pair(name, &as_text(item));
                }
            }
        }

        let mut request = outbound::client(&url)?.request(self.method.clone(), url);
        for (name, template) in &self.headers {
            let (name, value) = outbound::header(name.as_str(), &template.text(&values)?)?;
            request = request.header(name, value);
        }
        if let Some(traceparent) = call.span.traceparent() {
            request = request.header("traceparent", traceparent);
        }
        if self.method != Method::GET && !self.headers.iter().any(|(name, _)| name == "idempotency-key") {
            request = request.header("idempotency-key", new_uuid());
        }
        let has_body = self.method != Method::GET && (self.method != Method::DELETE || !body.is_empty());
        if has_body && !self.headers.iter().any(|(name, _)| name == "content-type") {
            request = request.header("content-type", "application/json");
        }
        Ok(if has_body { request.body(as_text(&body.into()).into_owned()) } else { request })
    }
}

/// A proxy says that it got no answer from the service, which may still have done the work. 520 to 530 are Cloudflare's.
pub fn is_from_gateway(status: StatusCode) -> bool {
    matches!(status.as_u16(), 502..=504 | 520..=530)
}

fn failure(error: reqwest::Error) -> Failure {
    if error.is_connect() || error.is_builder() {
        return Failure::Failed(format!("The service could not be reached: {}", outbound::describe(error)));
    }
    Failure::CutShort(format!("The service's answer was lost: {}", outbound::describe(error)))
}

/// Web frameworks take `User`, `user[]`, `user.id` and `user` for one field, and some `userId` for `user_id`.
fn field_identity(name: &str) -> String {
    let root = name.split(['[', '.']).find(|part| !part.is_empty()).unwrap_or_default();
    root.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_uppercase).collect()
}

fn fill_fields(fields: &Map<String, Value>, values: &Value) -> Result<Map<String, Value>, String> {
    fields.iter().map(|(name, field)| Ok((name.clone(), fill(field, values)?))).collect()
}

fn fill(template: &Value, values: &Value) -> Result<Value, String> {
    match template {
        Value::String(text) => Template::parse(text)?.json(values),
        Value::Array(items) => items.iter().map(|item| fill(item, values)).collect(),
        Value::Object(fields) => fill_fields(fields, values).map(Value::Object),
        other => Ok(other.clone()),
    }
}
