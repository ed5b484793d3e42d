//! The HTTP client under a Streamable HTTP connection. Unlike `rmcp`'s own, it mends each message, and tells a
//! gateway's error from the server's.

use std::{io::ErrorKind, sync::Arc};

use futures_util::{StreamExt, stream::BoxStream};
use reqwest::{Method, Response, StatusCode, Url};
use rmcp::{
    model::{ClientJsonRpcMessage, JsonRpcMessage, RequestId},
    transport::streamable_http_client::{SseError, StreamableHttpClient, StreamableHttpPostResponse as Posted},
};
use serde_json::json;
use sse_stream::Sse;

use super::{
    events,
    incoming::{self, MESSAGE_MAX_BYTES},
    request::{self, Error, Fault, Headers},
};
use crate::{outbound, tool::service::is_from_gateway};

const SESSION: &str = "mcp-session-id";

type Events = BoxStream<'static, Result<Sse, SseError>>;

#[derive(Clone)]
pub struct Client(pub Url);

impl StreamableHttpClient for Client {
    type Error = Fault;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<Posted, Error> {
        let response = request::post(&self.0, with(headers, SESSION, session.as_deref())?, &message).await?;
        let (status, new_session) = (response.status(), request::header(&response, SESSION).map(String::from));
        let id = match (message, status) {
            (_, StatusCode::NOT_FOUND) if session.is_some() => return Err(Error::SessionExpired),
            (_, StatusCode::ACCEPTED | StatusCode::NO_CONTENT) => return Ok(Posted::Accepted),
            (JsonRpcMessage::Request(request), _) => request.id,
            _ if status.is_success() => return Ok(Posted::Accepted),
            _ => return Err(Fault::of(response).await.into()),
        };
        // Whatever the body of these says, it is not the tool's answer.
        if matches!(status.as_u16(), 401 | 403 | 408 | 429) || is_from_gateway(status) {
            return Err(Fault::of(response).await.into());
        }
        if status.is_success() && request::is_event_stream(&response) {
            return Ok(Posted::Sse(mended(response, Some(id)), new_session));
        }
        let body = outbound::read_up_to(response, MESSAGE_MAX_BYTES).await.map_err(Fault::from)?;
        if body.len() > MESSAGE_MAX_BYTES {
            return Err(Fault::Broken(format!("its answer is over {MESSAGE_MAX_BYTES} bytes")).into());
        }
        match incoming::parse(&body) {
            // A server that has lost our session gives no id, or makes one up, and `rmcp` would wait for ever.
            Some(JsonRpcMessage::Error(said)) => Ok(Posted::Json(JsonRpcMessage::error(said.error, Some(id)), None)),
            Some(answer) if status.is_success() => Ok(Posted::Json(answer, new_session)),
            _ => Err(Fault::refusal(status, &body[..body.len().min(request::REFUSAL_MAX_BYTES)]).into()),
        }
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        request::send(Method::DELETE, &self.0, with(headers, SESSION, Some(&session))?, None).await?;
        Ok(())
    }

    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event_id: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<Events, Error> {
        let headers = with(with(headers, SESSION, session.as_deref())?, "last-event-id", last_event_id.as_deref())?;
        let response = request::send(Method::GET, &self.0, headers, None).await?;
        match response.status() {
            StatusCode::NOT_FOUND if session.is_some() => Err(Error::SessionExpired),
            StatusCode::OK if request::is_event_stream(&response) => Ok(mended(response, None)),
            StatusCode::OK | StatusCode::METHOD_NOT_ALLOWED => Err(Error::ServerDoesNotSupportSse),
            _ => Err(Fault::of(response).await.into()),
        }
    }
}

fn with(mut headers: Headers, name: &str, value: Option<&str>) -> Result<Headers, Fault> {
    headers.extend(value.map(|value| outbound::header(name, value)).transpose().map_err(Fault::Unreached)?);
    Ok(headers)
}

/// `request` is the one that the stream answers.
fn mended(response: Response, request: Option<RequestId>) -> Events {
    let fail = move |why: &str| Sse::default().data(incoming::unreadable(&json!(request), why).to_string());
    let mend = move |event: std::io::Result<Sse>| match event {
        // Some servers of the older transport open their stream for any method.
        Ok(event) if events::is_endpoint(&event) => Ok(fail("it is a stream of the HTTP+SSE transport")),
        Ok(event) => Ok(Sse { data: events::message(&event).and_then(incoming::mend), ..event }),
        // Resuming would only bring the same event again.
        Err(error) if error.kind() == ErrorKind::FileTooLarge => Ok(fail(&error.to_string())),
        Err(error) => Err(SseError::Body(error.into())),
    };
    events::read(response).map(mend).boxed()
}
