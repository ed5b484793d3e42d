//! The HTTP+SSE transport of 2024: one stream brings every answer, and its first event says where to post.

use std::io;

use futures_util::{StreamExt, stream::BoxStream};
use reqwest::{Method, Url};
use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};
use sse_stream::Sse;

use super::{
    events, incoming,
    request::{self, Error, Fault, Headers},
};

pub struct HttpSse {
    endpoint: Url,
    headers: Headers,
    events: BoxStream<'static, io::Result<Sse>>,
}

impl HttpSse {
    pub async fn open(url: &Url, headers: &Headers) -> Result<Self, Fault> {
        let response = request::send(Method::GET, url, headers.clone(), None).await?;
        if !response.status().is_success() || !request::is_event_stream(&response) {
            return Err(Fault::of(response).await);
        }
        let mut base = url.clone();
        base.set_path(response.url().path());
        let mut events = events::read(response);
        while let Some(Ok(event)) = events.next().await {
            if events::is_endpoint(&event) {
                let endpoint = request::within_origin(&base, event.data.unwrap_or_default().trim())
                    .map_err(|place| Fault::Unreached(format!("it asks for messages at {place}")))?;
                return Ok(Self { endpoint, headers: headers.clone(), events });
            }
        }
        Err(Fault::Broken("its stream named no endpoint".into()))
    }
}

impl Transport<RoleClient> for HttpSse {
    type Error = Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), Error>> + Send + 'static {
        let (endpoint, headers) = (self.endpoint.clone(), self.headers.clone());
        async move {
            let response = request::post(&endpoint, headers, &message).await?;
            if response.status().is_success() { Ok(()) } else { Err(Fault::of(response).await.into()) }
        }
    }

    /// The session ends with the stream.
    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let event = self.events.next().await?.ok()?;
            if let Some(message) = events::message(&event).and_then(incoming::parse) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), Error> {
        self.events = futures_util::stream::empty().boxed();
        Ok(())
    }
}
