//! Bounds on the SDK's HTTP client: on its connections, and on what it buffers.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use aws_sdk_bedrockruntime::{
    config::{ConfigBag, Intercept, RuntimeComponents, interceptors::BeforeDeserializationInterceptorContextMut},
    error::BoxError,
};
use aws_smithy_http_client::{Connector, proxy::ProxyConfig, tls};
use aws_smithy_runtime_api::client::http::{
    HttpConnectorSettings, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_types::body::SdkBody;
use futures_util::StreamExt;
use http_body_util::{BodyStream, StreamBody};

use crate::{model::sse::EVENT_MAX_BYTES, outbound};

/// The SDK's own client, with the limits of our other outgoing connections.
pub fn client() -> SharedHttpClient {
    let connector = Connector::builder()
        .connector_settings(HttpConnectorSettings::builder().connect_timeout(outbound::CONNECT_TIMEOUT).build())
        .pool_max_idle_per_host(outbound::MAX_IDLE_CONNECTIONS)
        .proxy_config(ProxyConfig::from_env())
        .tls_provider(tls::Provider::Rustls(tls::rustls_provider::CryptoMode::AwsLc));
    let connector = SharedHttpConnector::new(connector.build());
    http_client_fn(move |_, _| connector.clone())
}

/// Fails a response once too much of it has arrived unread. The SDK would buffer a body or an event of any length.
#[derive(Clone, Debug, Default)]
pub struct BufferLimit(Arc<AtomicUsize>);

impl BufferLimit {
    /// Call it whenever the SDK has handed over an event.
    pub fn reset(&self) {
        self.0.store(0, Relaxed);
    }
}

impl Intercept for BufferLimit {
    fn name(&self) -> &'static str {
        "BufferLimit"
    }

    fn modify_before_deserialization(
        &self,
        context: &mut BeforeDeserializationInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let buffered = self.0.clone();
        let frames = BodyStream::new(context.response_mut().take_body()).map(move |frame| {
            let frame = frame?;
            let length = frame.data_ref().map_or(0, |data| data.len());
            if buffered.fetch_add(length, Relaxed) + length > EVENT_MAX_BYTES {
                return Err(BoxError::from("it sent an event or a body that is longer than 4 MiB"));
            }
            Ok(frame)
        });
        *context.response_mut().body_mut() = SdkBody::from_body_1_x(StreamBody::new(frames));
        Ok(())
    }
}
