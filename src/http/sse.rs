//! Sends a cursor as server-sent events.

use std::{convert::Infallible, time::Duration};

use axum::{
    Extension,
    body::Body,
    http::{HeaderMap, HeaderName, StatusCode, header},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use tokio::time::{Instant, timeout_at};
use tokio_stream::StreamExt;

use super::{error::ApiError, extract::header_text};
use crate::{
    protocol::{Batch, EventId, TurnError, to_json},
    session::{Cursor, Ended, Refusal},
    telemetry::metrics::{Counted, METRICS},
};

/// Proxies cut a stream that is silent for 30 to 60 seconds.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const MEDIA_TYPE: &str = "text/event-stream";

/// Marks a response that its connection writes by itself. A POST's body must have been read to its end by then.
#[derive(Clone)]
pub struct EventStream;

/// How a log looks on the wire.
pub trait View: Send + 'static {
    /// Sent at once, so that the client and its proxies see the stream open.
    fn opening(&mut self) -> Bytes {
        Bytes::from_static(b": open\n\n")
    }

    fn show(&mut self, batches: Vec<Batch>) -> impl Future<Output = Result<Bytes, Refusal>> + Send;

    /// The stream is to end, though its turn has not.
    fn is_over(&self) -> bool {
        false
    }

    /// The stream's last words. With `cut`, it ends before its turn does.
    fn end(&mut self, cut: Option<Refusal>) -> Bytes;
}

fn stream_headers() -> [(HeaderName, &'static str); 3] {
    [
        (header::CONTENT_TYPE, MEDIA_TYPE),
        (header::CACHE_CONTROL, "no-cache"),
        (HeaderName::from_static("x-accel-buffering"), "no"),
    ]
}

/// With no cursor, the view's opening is all that it has to show.
pub fn respond(mut cursor: Option<Cursor>, mut view: impl View) -> Response {
    let frames = async_stream::stream! {
        let _open = Counted::new(&METRICS.open_streams);
        yield view.opening();
        let mut last_sent = Instant::now();
        let cut = loop {
            let (Some(cursor), false) = (&mut cursor, view.is_over()) else { break None };
            let shown = match timeout_at(last_sent + KEEP_ALIVE, cursor.next()).await {
                Ok(Ok(batches)) => view.show(batches).await,
                Ok(Err(Ended::Cut(why))) => Err(why),
                Ok(Err(Ended::TurnOver)) => break None,
                Err(_) => Ok(Bytes::from_static(b": keep-alive\n\n")),
            };
            let bytes = match shown {
                Ok(bytes) => bytes,
                Err(why) => break Some(why),
            };
            // Events that a view leaves out do not break the silence.
            if !bytes.is_empty() {
                last_sent = Instant::now();
                yield bytes;
            }
        };
        yield view.end(cut);
    };
    let body = Body::from_stream(frames.filter(|bytes| !bytes.is_empty()).map(Ok::<_, Infallible>));
    (stream_headers(), Extension(EventStream), body).into_response()
}

/// `turn` is the one being read, unless the cursor follows them all. With nothing to come the answer is 204, which
/// is what stops an `EventSource`.
pub fn events(cursor: Option<Cursor>, turn: Option<EventId>) -> Response {
    cursor.map_or_else(|| StatusCode::NO_CONTENT.into_response(), |cursor| respond(Some(cursor), Stored { turn }))
}

/// An `EventSource` stops for good at a 503, but comes back to a stream that ends early. So that is what it gets.
pub fn keep_trying(headers: &HeaderMap, refusal: ApiError) -> Result<Response, ApiError> {
    if !refusal.is_unavailable() || header_text(headers, "accept") != Some(MEDIA_TYPE) {
        return Err(refusal);
    }
    Ok((stream_headers(), format!("retry: 1000\n: {}\n\n", refusal.code)).into_response())
}

/// The frames as they are stored.
struct Stored {
    turn: Option<EventId>,
}

impl View for Stored {
    fn opening(&mut self) -> Bytes {
        Bytes::from_static(b"retry: 500\n\n")
    }

    async fn show(&mut self, batches: Vec<Batch>) -> Result<Bytes, Refusal> {
        Ok(match batches.as_slice() {
            [only] => only.frames.clone(),
            several => several.iter().map(|batch| &batch.frames[..]).collect::<Vec<_>>().concat().into(),
        })
    }

    /// A client that reconnects learns why. Only a failure that cannot be stored has to be told here, with no id.
    fn end(&mut self, cut: Option<Refusal>) -> Bytes {
        let (Some(why @ Refusal::StoreFailed), Some(turn_id)) = (cut, self.turn) else { return Bytes::new() };
        let ApiError { error: message, code, .. } = why.into();
        format!("event: error\ndata: {}\n\n", to_json(&TurnError { message, code, turn_id })).into()
    }
}
