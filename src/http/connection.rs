//! One client's connection. hyper reads its requests and writes its answers, except for event streams.
//!
//! Those go straight to the socket, because hyper holds 16 KiB of buffers for as long as it has a connection. It
//! gets the socket back when the stream ends.

use std::{
    convert::Infallible,
    fmt::Write as _,
    future::poll_fn,
    io,
    pin::{Pin, pin},
    sync::Arc,
    task::Poll,
    time::Duration,
};

use axum::{
    Router,
    http::{HeaderValue, Method, Request, Version, header, response::Parts},
    response::Response,
};
use bytes::{Buf, BufMut, BytesMut};
use futures_util::{FutureExt, StreamExt};
use hyper::{
    body::{Body, Incoming},
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use jiff::{Timestamp, fmt::rfc2822::DateTimePrinter};
use parking_lot::Mutex;
use tokio::{io::AsyncWriteExt, net::TcpStream, time::timeout};
use tokio_util::sync::CancellationToken;

use super::sse::EventStream;

/// For a request's headers, and so also for a connection that is idle between requests.
const HEADERS_TIMEOUT: Duration = Duration::from_secs(30);
/// What a connection buffers in each direction, which is also the limit on a request's headers.
pub const BUFFER_MAX_BYTES: usize = 64 << 10;
/// How long a connection that we have finished with waits for its client to close it too.
const LINGER: Duration = Duration::from_secs(30);

/// Why hyper has let go of the socket.
enum Released {
    ForStream(Box<Stream>),
    Finished,
    Failed,
}

struct Stream {
    response: Response,
    /// The connection closes after it.
    is_last: bool,
}

pub fn http() -> http1::Builder {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADERS_TIMEOUT).max_buf_size(BUFFER_MAX_BYTES);
    http
}

/// Serves until the client leaves, or until `stop` and the end of the answer under way.
pub async fn serve(mut socket: TcpStream, router: Router, stop: CancellationToken) {
    loop {
        match Box::pin(answer_until_stream(&mut socket, &router, &stop)).await {
            Released::ForStream(stream) => {
                let is_last = stream.is_last;
                if write_stream(&mut socket, stream.response, is_last).await.is_err() {
                    return;
                }
                if is_last || stop.is_cancelled() {
                    break;
                }
            }
            Released::Finished => break,
            Released::Failed => return,
        }
    }
    Box::pin(linger(socket)).await;
}

/// Closing a socket that has unread requests resets it, and the client loses the part of its answer that is still on
/// its way. So say that nothing more is coming, and discard what the client sends until it closes too.
async fn linger(mut socket: TcpStream) {
    socket.shutdown().await.ok();
    timeout(LINGER, tokio::io::copy(&mut socket, &mut tokio::io::sink())).await.ok();
}

async fn answer_until_stream(socket: &mut TcpStream, router: &Router, stop: &CancellationToken) -> Released {
    let (router, taken) = (TowerToHyperService::new(router.clone()), Arc::new(Mutex::new(None)));
    let slot = taken.clone();
    let service = service_fn(move |request: Request<Incoming>| {
        let (can_take, is_last) = (is_plain(&request), asks_to_close(&request));
        let (answering, slot) = (router.call(request), slot.clone());
        async move {
            let response = answering.await?;
            if !can_take || response.extensions().get::<EventStream>().is_none() {
                return Ok::<_, Infallible>(response);
            }
            *slot.lock() = Some(Box::new(Stream { response, is_last }));
            std::future::pending().await
        }
    });
    let mut connection = http().serve_connection(TokioIo::new(socket), service);
    let mut stopping = pin!(stop.cancelled().fuse());
    let mut released = poll_fn(|context| {
        if stopping.poll_unpin(context).is_ready() {
            Pin::new(&mut connection).graceful_shutdown();
        }
        match connection.poll_unpin(context) {
            Poll::Ready(Ok(())) => Poll::Ready(Released::Finished),
            Poll::Ready(Err(_)) => Poll::Ready(Released::Failed),
            Poll::Pending => taken.lock().take().map(Released::ForStream).map_or(Poll::Pending, Poll::Ready),
        }
    })
    .await;
    if let Released::ForStream(stream) = &mut released {
        // A pipelined request that hyper has read goes with it. Closing tells the client to send that again.
        stream.is_last |= !connection.into_parts().read_buf.is_empty();
    }
    released
}

/// Its answer is chunked, its length is certain, and no body is left unread: each POST that streams has parsed one.
fn is_plain(request: &Request<Incoming>) -> bool {
    let is_bare_get = request.method() == Method::GET && request.body().is_end_stream();
    let is_sized_post = request.method() == Method::POST && !request.headers().contains_key(header::TRANSFER_ENCODING);
    request.version() == Version::HTTP_11 && (is_bare_get || is_sized_post)
}

fn asks_to_close(request: &Request<Incoming>) -> bool {
    let options = request.headers().get_all(header::CONNECTION).iter();
    let mut options = options.flat_map(|list| list.as_bytes().split(|byte| *byte == b','));
    options.any(|option| option.trim_ascii().eq_ignore_ascii_case(b"close"))
}

/// Sends all the frames that are ready in one write, and holds no buffer in between.
fn write_stream(socket: &mut TcpStream, response: Response, is_last: bool) -> impl Future<Output = io::Result<()>> {
    let (head, body) = response.into_parts();
    let (mut unsent, mut frames) = (head_bytes(head, is_last), body.into_data_stream());
    async move {
        let (mut reader, mut writer) = socket.split();
        let (mut next_byte, mut has_spoken) = ([0], false);
        loop {
            tokio::select! {
                biased;
                frame = frames.next(), if unsent.len() < BUFFER_MAX_BYTES => {
                    let frame = frame.transpose().map_err(io::Error::other)?;
                    push_chunk(&mut unsent, frame.as_deref().unwrap_or_default());
                    if frame.is_none() {
                        return writer.write_all(&unsent).await;
                    }
                }
                written = writer.write(&unsent), if !unsent.is_empty() => {
                    unsent.advance(written?);
                    if unsent.is_empty() {
                        unsent = BytesMut::new();
                    }
                }
                // A client that has sent its next request is found to be gone only by the next write.
                count = reader.peek(&mut next_byte), if !has_spoken => match count? {
                    0 => return Err(io::ErrorKind::ConnectionAborted.into()),
                    _ => has_spoken = true,
                },
            }
        }
    }
}

fn head_bytes(Parts { status, mut headers, .. }: Parts, is_last: bool) -> BytesMut {
    let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&Timestamp::now()).unwrap_or_default();
    headers.extend(HeaderValue::try_from(date).map(|date| (header::DATE, date)));
    headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    headers.extend(is_last.then(|| (header::CONNECTION, HeaderValue::from_static("close"))));
    let mut bytes = BytesMut::from(format!("HTTP/1.1 {status}\r\n").as_bytes());
    for (name, value) in &headers {
        [name.as_ref(), &b": "[..], value.as_bytes(), b"\r\n"].iter().for_each(|piece| bytes.put_slice(piece));
    }
    bytes.put_slice(b"\r\n");
    bytes
}

/// An empty chunk ends the body, so a stream has no empty frames.
fn push_chunk(unsent: &mut BytesMut, frame: &[u8]) {
    unsent.reserve(frame.len() + "ffffffff\r\n\r\n".len());
    write!(unsent, "{:x}\r\n", frame.len()).expect("the buffer grows");
    unsent.put_slice(frame);
    unsent.put_slice(b"\r\n");
}
