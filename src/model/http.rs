//! What the APIs that speak SSE share.

use std::time::Duration;

use http_body_util::BodyExt;
use reqwest::{Body, RequestBuilder, Response, Url};

use super::{
    Chunk, Chunks, Fault, ModelError,
    sse::{Decoder, Dialect},
};
use crate::{config::Endpoint, outbound};

/// Enough to find the cause in. The rest is not read.
const ERROR_BODY_MAX_BYTES: usize = 64 << 10;
/// Reading a body to its end lets its connection be used again, but is not worth a wait.
const END_OF_BODY_WAIT: Duration = Duration::from_millis(20);

pub struct Service {
    pub endpoint: Endpoint,
    url: Url,
}

impl Service {
    pub fn at(endpoint: Endpoint, path: &str) -> Self {
        Self { url: outbound::join(&endpoint.url, path), endpoint }
    }

    pub fn missing_key(&self) -> Option<String> {
        let Endpoint { prefix, key, is_custom, .. } = &self.endpoint;
        (key.is_none() && !is_custom).then(|| format!("The model has no credentials. Set {prefix}_API_KEY."))
    }

    pub fn post(&self) -> Result<RequestBuilder, ModelError> {
        if let Some(advice) = self.missing_key() {
            return Err(ModelError::new(Fault::Access, advice));
        }
        let client = outbound::client(&self.url).map_err(|error| ModelError::new(Fault::Misdirected, error))?;
        Ok(client.post(self.url.clone()))
    }

    pub fn post_with_bearer(&self) -> Result<RequestBuilder, ModelError> {
        Ok(self.endpoint.key.iter().fold(self.post()?, RequestBuilder::bearer_auth))
    }

    pub async fn stream<D: Dialect>(&self, request: RequestBuilder) -> Result<Chunks, ModelError> {
        let prefix = self.endpoint.prefix;
        let response = request.send().await.map_err(outbound::describe).map_err(|cause| {
            ModelError::transient(format!("The model could not be reached ({cause}). Check {prefix}_BASE_URL."))
        })?;
        if !response.status().is_success() {
            let advice = format!("Check {prefix}_API_KEY, {prefix}_MODEL and {prefix}_BASE_URL.");
            return Err(refusal(response).await.advising(&advice));
        }
        Ok(decode::<D>(response.into()))
    }
}

fn decode<D: Dialect>(mut body: Body) -> Chunks {
    let mut decoder = Decoder::<D>::default();
    Box::pin(async_stream::try_stream! {
        while !decoder.is_closed() {
            let piece = body.frame().await.transpose();
            let piece = piece.map_err(|error| ModelError::in_stream(&outbound::describe(error)))?;
            let bytes = piece.map(|piece| piece.into_data().unwrap_or_default());
            let mut chunks = Vec::new();
            let outcome = match &bytes {
                Some(bytes) => decoder.feed(bytes, &mut chunks),
                None => decoder.finish(&mut chunks),
            };
            // Letting go of the bytes now lets the connection reuse its buffer.
            let has_ended = bytes.is_none();
            drop(bytes);
            if chunks.is_empty() {
                chunks.push(Chunk::Alive);
            }
            for chunk in chunks {
                yield chunk;
            }
            outcome?;
            if has_ended {
                return;
            }
        }
        tokio::time::timeout(END_OF_BODY_WAIT, body.frame()).await.ok();
    })
}

async fn refusal(response: Response) -> ModelError {
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    let body = outbound::read_up_to(response, ERROR_BODY_MAX_BYTES).await.unwrap_or_default();
    ModelError::from_response(status, |name| headers.get(name)?.to_str().ok(), &body)
}
