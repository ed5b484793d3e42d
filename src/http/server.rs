//! Accepts connections, and keeps slow or silent clients from holding them.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{Router, http::header, response::IntoResponse};
use futures_util::FutureExt;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    connection::{self, BUFFER_MAX_BYTES},
    error::ApiError,
};

/// A client that takes nothing for this long is dropped. It can resume.
const STALLED_TIMEOUT: Duration = Duration::from_secs(60);
/// A client that is slow to take its 503 must not keep the place of the next.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(2);
/// Connections that are only being told 503. Beyond them, new ones wait in the kernel.
const REFUSALS_AT_ONCE: usize = 32;
/// At shutdown, for responses to reach their clients.
const LAST_BYTES_WAIT: Duration = Duration::from_secs(3);

/// Serves until `stop` is cancelled.
pub async fn serve(listener: TcpListener, router: Router, max_connections: usize, stop: CancellationToken) {
    let (connections, refusals) =
        (Arc::new(Semaphore::new(max_connections)), Arc::new(Semaphore::new(REFUSALS_AT_ONCE)));
    let accept = async {
        while let Ok(refusal) = refusals.clone().acquire_owned().await {
            let socket = match listener.accept().await {
                Ok((socket, _)) => tune(socket),
                Err(error) => {
                    tracing::warn!("A connection cannot be accepted: {error}");
                    sleep(Duration::from_millis(50)).await;
                    continue;
                }
            };
            if let Ok(permit) = connections.clone().try_acquire_owned() {
                tokio::spawn(connection::serve(socket, router.clone(), stop.clone()).map(move |()| drop(permit)));
            } else {
                let refusing = connection::http().serve_connection(TokioIo::new(socket), service_fn(refuse));
                tokio::spawn(timeout(REFUSAL_TIMEOUT, refusing).map(move |_| drop(refusal)));
            }
        }
    };
    stop.run_until_cancelled(accept).await;
    drop(listener);
    let all_closed = connections.acquire_many(u32::try_from(max_connections).unwrap_or(u32::MAX));
    timeout(LAST_BYTES_WAIT, all_closed).await.ok();
}

fn tune(socket: TcpStream) -> TcpStream {
    socket.set_nodelay(true).ok();
    #[cfg(target_os = "linux")]
    SockRef::from(&socket).set_tcp_user_timeout(Some(STALLED_TIMEOUT)).ok();
    SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(STALLED_TIMEOUT)).ok();
    socket
}

async fn refuse(request: hyper::Request<hyper::body::Incoming>) -> Result<axum::response::Response, Infallible> {
    // Closing on a body that is unread would reset the connection before the client has the answer.
    axum::body::to_bytes(axum::body::Body::new(request.into_body()), BUFFER_MAX_BYTES).await.ok();
    Ok(([(header::CONNECTION, "close")], ApiError::out_of_connections()).into_response())
}
