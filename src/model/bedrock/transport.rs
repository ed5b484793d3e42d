//! How the SDK's requests reach Bedrock: through `PlainClient` where that applies, and else through its own client.

use std::sync::{Arc, LazyLock};

use aws_sdk_bedrockruntime::{
    config::{ConfigBag, Intercept, RuntimeComponents, interceptors::BeforeTransmitInterceptorContextMut},
    error::BoxError,
};
use aws_smithy_http_client::{Connector, proxy::ProxyConfig, tls};
use aws_smithy_runtime_api::client::{
    http::{
        HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpClient, SharedHttpConnector,
        http_client_fn,
    },
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
};
use aws_smithy_types::body::SdkBody;
use bytes::Bytes;
use http_body_util::{BodyExt, Limited, combinators::BoxBody};
use hyper::{Response, body::Body};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    model::{plain::PlainClient, sse::EVENT_MAX_BYTES},
    outbound,
};

#[derive(Debug)]
struct Transport {
    plain: Option<PlainClient>,
    /// It reads the system's root certificates.
    usual: Arc<LazyLock<Connector>>,
}

pub fn client() -> SharedHttpClient {
    let transport = Transport { plain: PlainClient::unless_proxied(), usual: Arc::new(LazyLock::new(usual)) };
    let transport = SharedHttpConnector::new(transport);
    http_client_fn(move |_, _| transport.clone())
}

fn usual() -> Connector {
    Connector::builder()
        .connector_settings(HttpConnectorSettings::builder().connect_timeout(outbound::CONNECT_TIMEOUT).build())
        .pool_max_idle_per_host(outbound::MAX_IDLE_CONNECTIONS)
        .proxy_config(ProxyConfig::from_env())
        .tls_provider(tls::Provider::Rustls(tls::rustls_provider::CryptoMode::AwsLc))
        .build()
}

impl HttpConnector for Transport {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let (tap, usual) = (request.extension::<Tap>().cloned(), self.usual.clone());
        let plain = self.plain.clone().filter(|_| request.uri().starts_with("http://"));
        HttpConnectorFuture::new(async move {
            if let Some(Tap(shared)) = &tap {
                shared.held.notify_one();
                shared.released.notified().await;
            }
            let Some(plain) = plain else {
                return deliver(usual.call(request).await?.try_into_http1x().map_err(other)?, tap);
            };
            let (head, body) = request.try_into_http1x().map_err(other)?.into_parts();
            // The SDK takes a body that is never polled for an upload that has stalled.
            let body = body.collect().await.map_err(other)?.to_bytes();
            deliver(plain.post(head, &body).await.map_err(|error| ConnectorError::io(error.into()))?, tap)
        })
    }
}

/// The SDK would buffer a body of any length.
fn deliver<B>(response: Response<B>, tap: Option<Tap>) -> Result<HttpResponse, ConnectorError>
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Send + Sync + 'static,
{
    let tap = tap.filter(|_| response.status().is_success());
    let response = response.map(|body| match tap {
        Some(Tap(shared)) => {
            *shared.reply.lock() = body.map_err(Into::into).boxed();
            SdkBody::empty()
        }
        None => SdkBody::from_body_1_x(Limited::new(body, EVENT_MAX_BYTES)),
    });
    HttpResponse::try_from(response).map_err(other)
}

fn other(error: impl Into<BoxError>) -> ConnectorError {
    ConnectorError::other(error.into(), None)
}

pub type ReplyBody = BoxBody<Bytes, BoxError>;

/// Holds a signed request back until it is released, and receives the body of a success in the SDK's place.
#[derive(Clone, Debug, Default)]
pub struct Tap(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    held: Notify,
    released: Notify,
    reply: Mutex<ReplyBody>,
}

impl Tap {
    pub async fn holds_request(&self) {
        self.0.held.notified().await;
    }

    pub fn release_request(&self) {
        self.0.released.notify_one();
    }

    pub fn take_reply(self) -> ReplyBody {
        std::mem::take(&mut *self.0.reply.lock())
    }
}

impl Intercept for Tap {
    fn name(&self) -> &'static str {
        "Tap"
    }

    fn modify_before_transmit(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        context.request_mut().add_extension(self.clone());
        Ok(())
    }
}
