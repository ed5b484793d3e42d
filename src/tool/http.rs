//! A tool that is one HTTP request.

use async_trait::async_trait;
use reqwest::Method;
use serde_json::{Map, Value};

use super::{
    Call, Failure, Handler,
    service::{Outgoing, Service},
    template::Template,
};
use crate::protocol::as_text;

pub struct HttpTool {
    pub method: Method,
    pub url: Template,
    /// Its strings are templates.
    pub body: Map<String, Value>,
    pub service: Service,
}

#[async_trait]
impl Handler for HttpTool {
    async fn run(&self, input: Value, call: &Call) -> Result<Value, Failure> {
        let values = call.placeholder_values(input)?;
        self.service.send(self.request(&values).map_err(Failure::Failed)?, values, call).await
    }

    fn needs_caller_token(&self) -> bool {
        self.service.needs_caller_token()
    }
}

impl HttpTool {
    fn request(&self, values: &Value) -> Result<Outgoing, String> {
        let mut url = self.url.url(values)?;
        let mut body = fill_fields(&self.body, values)?;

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

        let has_body = self.method != Method::GET && (self.method != Method::DELETE || !body.is_empty());
        let body = has_body.then(|| ("application/json".into(), as_text(&body.into()).into_owned()));
        Ok(Outgoing { method: self.method.clone(), url, headers: Vec::new(), body })
    }
}

/// Web frameworks take `User`, `user[]`, `user.id` and `user` for one field, and some `userId` for `user_id`.
pub fn field_identity(name: &str) -> String {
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
