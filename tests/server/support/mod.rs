//! The server as a process, a client for it, and fakes of everything that it calls.

mod api;
mod app;
mod client;
mod events;
mod jwt;
mod long;
mod mcp;
mod model;
pub mod openai;
mod proxy;
mod raw_mcp;
pub mod samples;
mod store;

use std::{fmt::Debug, sync::LazyLock, time::Duration};

use axum::{Router, serve::ListenerExt};
use proptest::{
    strategy::Strategy,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::Value;
use tokio::{net::TcpListener, sync::watch};

pub(crate) use self::store::{on_databases, on_every_store, on_stores};
pub use self::{
    api::{Answer, Api},
    app::{App, Builder},
    client::{Call, Client, Response, answers},
    events::{Event, Events, Stream, parse_events},
    jwt::{BACKEND_KEY, JWT_SECRET, Signer, now, user_token},
    long::{facts, facts_in, is_summary_request},
    mcp::{Era, Mcp, Outcome},
    model::{Block, Provider, Reply, Request as ModelRequest},
    proxy::Proxy,
    raw_mcp::{Carrier, RawMcp},
    store::{Store, administer},
};

/// How long any wait may last. Generous, since only a failing test uses it up.
const PATIENCE: Duration = Duration::from_secs(30);

/// The URL of a service that is down: a port of our own, on which every connection is closed at once.
pub fn nowhere() -> &'static str {
    static URL: LazyLock<String> = LazyLock::new(|| {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || listener.incoming().for_each(drop));
        url
    });
    &URL
}

/// Turns a hang into a failure that says what never happened.
pub async fn within<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Polls for a state that nothing announces.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let mut ticks = tokio::time::interval(Duration::from_millis(20));
    within(what, async {
        while !holds().await {
            ticks.tick().await;
        }
    })
    .await;
}

/// Holds a fake back until the test lets it go on.
#[derive(Clone, Debug, Default)]
pub struct Gate(watch::Sender<bool>);

impl Gate {
    pub fn open(&self) {
        self.0.send_replace(true);
    }

    async fn opened(&self) {
        self.0.subscribe().wait_for(|open| *open).await.unwrap();
    }
}

/// Opens its gate when the request that holds it is over, however it ends.
struct OpenOnDrop(Gate);

impl Drop for OpenOnDrop {
    fn drop(&mut self) {
        self.0.open();
    }
}

/// Checks a property on the same cases in every run, and shrinks one that fails.
pub fn for_all<T: Debug>(cases: u32, inputs: impl Strategy<Value = T>, property: impl Fn(T)) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        max_shrink_iters: 40,
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&inputs, |input| {
        property(input);
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in {text:?}");
}

/// The items of a JSON array; none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text of a JSON string; empty for anything else.
pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// One field of each item of a JSON array, as text.
pub fn each<'a>(values: &'a Value, field: &str) -> Vec<&'a str> {
    items(values).iter().map(|value| string(&value[field])).collect()
}

/// Serves on a free loopback port until the test's runtime ends, and gives the base URL.
fn serve(router: Router) -> String {
    let listener = listen();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), router).into_future());
    url
}

fn listen() -> TcpListener {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    TcpListener::from_std(listener).unwrap()
}
