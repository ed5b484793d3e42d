//! From a call's input to an operation's request.

use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexMap;
use reqwest::{Method, Url};
use serde_json::{Map, Value};

use super::{
    body::{Body, Format},
    input::{Location, Parameter},
    operations::Operation,
    style::Style,
};
use crate::{
    outbound::{self, encode_component},
    protocol::{as_text, exact_json},
    tool::{
        Call, Failure, Handler,
        http::field_identity,
        service::{Outgoing, Service},
        template::Template,
    },
};

/// Headers that choose the host, the method, the framing or the caller. No document can hand them to the model.
const RESERVED_HEADERS: &[&str] = &[
    "accept",
    "accept-encoding",
    "authorization",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "cookie",
    "expect",
    "forwarded",
    "host",
    "idempotency-key",
    "keep-alive",
    "te",
    "traceparent",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "x-original-url",
    "x-rewrite-url",
];
const RESERVED_HEADER_STARTS: &[&str] = &["proxy-", "x-forwarded-", "x-http-method", "x-method-override"];
const ACCEPT: &str = "application/json, */*;q=0.8";

pub struct Request {
    method: Method,
    base_url: Arc<Template>,
    /// With `{variables}`.
    path: String,
    /// What the document has after a `?` in the path.
    query: String,
    /// The [`field_identity`] of each query field that is not the model's to set.
    fixed_query: Vec<String>,
    service: Arc<Service>,
    /// By their names in the input.
    pub parameters: IndexMap<String, Parameter>,
    pub body: Option<Body>,
}

#[async_trait]
impl Handler for Request {
    async fn run(&self, input: Value, call: &Call) -> Result<Value, Failure> {
        let values = call.placeholder_values(input)?;
        self.service.send(self.outgoing(&values).map_err(Failure::Failed)?, values, call).await
    }

    fn needs_caller_token(&self) -> bool {
        self.service.needs_caller_token()
    }
}

impl Request {
    /// It has no parameters or body yet.
    pub fn new(operation: &Operation, base_url: Arc<Template>, service: Arc<Service>) -> Result<Self, String> {
        // Documents add a query or a fragment to give one path several operations of one method.
        let route = operation.path.split('#').next().unwrap_or_default();
        let (path, query) = route.split_once('?').unwrap_or((route, ""));
        let is_closed = |segment: &str| segment.split('{').skip(1).all(|rest| rest.contains('}'));
        if query.contains('{') || !path.split('/').all(is_closed) {
            return Err("its path has a { that does not enclose a variable within one segment".into());
        }
        if path.split(['/', '\\']).any(is_dots) {
            return Err("its path has . or .. as a segment".into());
        }
        let mut sample = base_url.sample_url("1")?;
        extend_query(&mut sample, query);
        Ok(Self {
            method: operation.method.clone(),
            path: path.strip_prefix('/').unwrap_or(path).into(),
            query: query.into(),
            fixed_query: sample.query_pairs().map(|(name, _)| field_identity(&name)).collect(),
            parameters: IndexMap::new(),
            body: None,
            base_url,
            service,
        })
    }

    pub fn path_variables(&self) -> impl Iterator<Item = &str> {
        self.path.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0))
    }

    /// Whether the tools file or Rejoin decides this value, so that the model must not.
    pub fn sets(&self, location: Location, name: &str) -> bool {
        let is_configured =
            |name: &str| self.service.headers.iter().any(|(own, _)| own.as_str().replace('_', "-") == name);
        match location {
            Location::Path => false,
            // Many frameworks read the query and the body as one.
            Location::Query | Location::Body => self.fixed_query.contains(&field_identity(name)),
            Location::Cookie => is_configured("cookie"),
            Location::Header => {
                // Some servers take `X_Tenant` for `X-Tenant`.
                let name = name.to_lowercase().replace('_', "-");
                is_configured(&name)
                    || RESERVED_HEADERS.contains(&name.as_str())
                    || RESERVED_HEADER_STARTS.iter().any(|start| name.starts_with(start))
            }
        }
    }

    fn outgoing(&self, values: &Value) -> Result<Outgoing, String> {
        let input = &values["input"];
        let mut url = outbound::join(&self.base_url.url(values)?, &self.filled_path(input)?);
        extend_query(&mut url, &self.query);
        let pairs = self.given(Location::Query, input).flat_map(|(field, value)| field.style.pairs(&field.name, value));
        extend_query(&mut url, &self.encoded(pairs)?);

        let mut headers = vec![("accept".into(), ACCEPT.into())];
        for (field, value) in self.given(Location::Header, input).filter(|(_, value)| !value.is_null()) {
            headers.push((field.name.clone(), field.style.text(&field.name, value, str::to_owned)));
        }
        let body = self.body.as_ref().map_or(Ok(None), |body| self.filled_body(body, input))?;
        if body.is_none() && matches!(self.method, Method::POST | Method::PUT | Method::PATCH) {
            // Without it, some servers answer 411.
            headers.push(("content-length".into(), "0".into()));
        }
        Ok(Outgoing { method: self.method.clone(), url, headers, body })
    }

    fn given<'a>(&'a self, location: Location, input: &'a Value) -> impl Iterator<Item = (&'a Parameter, &'a Value)> {
        let parameters = self.parameters.iter().filter(move |(_, parameter)| parameter.location == location);
        parameters.filter_map(|(name, parameter)| Some((parameter, input.get(name)?)))
    }

    fn filled_path(&self, input: &Value) -> Result<String, String> {
        let fill = |template: &str| {
            let mut pieces = template.split('{');
            let mut segment = pieces.next().unwrap_or_default().to_owned();
            for (name, literal) in pieces.filter_map(|piece| piece.split_once('}')) {
                let found =
                    self.given(Location::Path, input).find(|(field, value)| field.name == name && !value.is_null());
                let text = found.map(|(field, value)| field.style.text(name, value, encode_component));
                segment += &text.filter(|text| !text.is_empty()).ok_or_else(|| format!("{name} must not be empty."))?;
                segment += literal;
            }
            if is_dots(&segment) {
                return Err(format!("{template} cannot be {segment:?}, since it fills a segment of a URL."));
            }
            Ok(segment)
        };
        Ok(self.path.split('/').map(fill).collect::<Result<Vec<_>, String>>()?.join("/"))
    }

    fn filled_body(&self, body: &Body, input: &Value) -> Result<Option<(String, String)>, String> {
        let declared = self.given(Location::Body, input).map(|(field, value)| (&field.name, field.style, value));
        let mut fields: Vec<_> = declared.collect();
        let others = input.as_object().into_iter().flatten().filter(|(name, _)| !self.parameters.contains_key(*name));
        for (name, value) in others.filter(|_| body.takes_other_fields) {
            self.check_free(name)?;
            fields.push((name, Style::Repeated, value));
        }
        let text = match (body.format, fields.first().filter(|_| body.is_whole)) {
            _ if fields.is_empty() && !body.is_always_sent => return Ok(None),
            (Format::Json, Some((_, _, whole))) => exact_json(whole),
            (Format::Json, None) => exact_json(
                &fields.into_iter().map(|(name, _, value)| (name.clone(), value.clone())).collect::<Map<_, _>>(),
            ),
            (Format::Form, Some((name, _, whole))) => {
                self.encoded(Style::Form { explodes: true, separator: "," }.pairs(name, whole))?
            }
            (Format::Form, None) => {
                self.encoded(fields.into_iter().flat_map(|(name, style, value)| style.pairs(name, value)))?
            }
            (Format::Text, whole) => whole.map(|(_, _, text)| as_text(text).into_owned()).unwrap_or_default(),
        };
        Ok(Some((body.media_type.clone(), text)))
    }

    fn encoded(&self, pairs: impl IntoIterator<Item = (String, String)>) -> Result<String, String> {
        // The names of an object's fields are the model's own.
        let write = |(name, value): (String, String)| {
            self.check_free(&name).map(|()| format!("{}={value}", encode_component(&name)))
        };
        Ok(pairs.into_iter().map(write).collect::<Result<Vec<_>, _>>()?.join("&"))
    }

    fn check_free(&self, name: &str) -> Result<(), String> {
        if self.sets(Location::Query, name) {
            Err(format!("{name} is set by the server; leave it out."))
        } else {
            Ok(())
        }
    }
}

/// Whether a URL would take this segment for a step within the path.
fn is_dots(segment: &str) -> bool {
    matches!(segment.to_lowercase().replace("%2e", ".").as_str(), "." | "..")
}

fn extend_query(url: &mut Url, more: &str) {
    let parts: Vec<_> = [url.query().unwrap_or_default(), more].into_iter().filter(|part| !part.is_empty()).collect();
    let query = parts.join("&");
    url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
}
