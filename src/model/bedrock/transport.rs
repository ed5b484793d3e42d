//! The SDK's HTTP client: bounds on its connections and on what it buffers, and changes to the bytes that pass.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use aws_sdk_bedrockruntime::{
    config::{
        ConfigBag, Intercept, RuntimeComponents,
        interceptors::{BeforeDeserializationInterceptorContextMut, BeforeTransmitInterceptorContextMut},
    },
    error::BoxError,
};
use aws_smithy_eventstream::frame::{read_message_from, write_message_to};
use aws_smithy_http_client::{Connector, proxy::ProxyConfig, tls};
use aws_smithy_runtime_api::client::http::{
    HttpConnectorSettings, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_types::{body::SdkBody, event_stream::Message};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyDataStream, BodyStream, StreamBody};
use hyper::body::Frame;

use crate::{
    model::{halves::Halves, sse::EVENT_MAX_BYTES},
    outbound,
};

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

/// Takes the place of the body that the SDK wrote, before the request is signed.
#[derive(Debug)]
pub struct OwnBody(pub Bytes);

impl Intercept for OwnBody {
    fn name(&self) -> &'static str {
        "OwnBody"
    }

    fn modify_before_retry_loop(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let request = context.request_mut();
        request.headers_mut().insert("content-length", self.0.len().to_string());
        *request.body_mut() = self.0.clone().into();
        Ok(())
    }
}

/// The SDK fails on an event that has half an emoji, so such an event is mended before the SDK reads it.
#[derive(Debug)]
pub struct JoinHalves;

impl Intercept for JoinHalves {
    fn name(&self) -> &'static str {
        "JoinHalves"
    }

    fn modify_before_deserialization(
        &self,
        context: &mut BeforeDeserializationInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if !context.response().status().is_success() {
            return Ok(());
        }
        let (mut unread, mut halves) = (Vec::new(), Halves::default());
        let pieces = BodyDataStream::new(context.response_mut().take_body()).map(Some).chain(stream::iter([None]));
        let frames = pieces.map(move |piece| {
            let Some(piece) = piece else { return Ok(Frame::data(Bytes::from(std::mem::take(&mut unread)))) };
            unread.extend_from_slice(&piece?);
            Ok::<_, BoxError>(Frame::data(take_whole_events(&mut unread, &mut halves)?.into()))
        });
        *context.response_mut().body_mut() = SdkBody::from_body_1_x(StreamBody::new(frames));
        Ok(())
    }
}

/// An event starts with its own length.
fn take_whole_events(unread: &mut Vec<u8>, halves: &mut Halves) -> Result<Vec<u8>, BoxError> {
    let (mut events, mut taken) = (Vec::new(), 0);
    while let Some(length) = unread[taken..].first_chunk().map(|length| u32::from_be_bytes(*length).max(1) as usize)
        && let Some(event) = unread[taken..].get(..length)
    {
        taken += length;
        if event.windows(3).any(|bytes| bytes.eq_ignore_ascii_case(br"\ud")) {
            let message = read_message_from(event)?;
            let payload = halves.join(message.payload()).into_owned();
            write_message_to(&Message::new_from_parts(message.headers().into(), payload), &mut events)?;
        } else {
            events.extend_from_slice(event);
        }
    }
    if taken > 0 {
        *unread = unread.split_off(taken);
    }
    Ok(events)
}
