//! Reads JSON bodies, within a bound on each and on all that a node holds at once.

use std::{borrow::Cow, sync::Arc, time::Duration};

use axum::{
    body::{BodyDataStream, HttpBody},
    extract::{FromRequest, Request},
    http::{HeaderMap, StatusCode, header},
};
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, value::RawValue};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::spawn_blocking,
    time::{Instant, timeout, timeout_at},
};
use validator::Validate;

use super::{
    Api,
    error::{ApiError, Result},
    extract::{header_text, idempotency_key},
};
use crate::{
    protocol::{
        as_text, clip, fingerprint, from_stored, mark_long_numbers, mend_surrogates, nesting, with_digit_strings,
    },
    session::{Caller, Refusal},
    store::Idempotency,
};

/// The most that any route takes but for files, and the whole conversations that front ends post.
pub const SMALL_BODY_MAX_BYTES: usize = 1 << 20;
const SMALL_BODIES_MAX_BYTES: usize = 256 << 20;
/// All large bodies together may take as much as this many of the largest.
const LARGEST_BODIES_AT_ONCE: usize = 4;
/// For a body to arrive, and before that for a large one to be let in.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// A large body gets a second more for each this many bytes that have come, so that a phone can send a photo.
const SLOWEST_BYTES_PER_SECOND: usize = 64 << 10;
/// Reading more than this on a serving thread would silence its streams.
const READ_IN_PLACE_MAX_BYTES: usize = 64 << 10;
/// A body that is too large is read on this far, since a client that is cut off mid-upload misses the refusal.
const DISCARD_MAX_BYTES: usize = 16 << 20;
/// The parser's own limit is one level short of this.
const MAX_NESTING: usize = 128;
/// Where a body holds tools' input and output, which stay exact values.
const EXACT_PLACES: [&str; 3] = ["/tool_call/arguments", "/params/arguments", "/responses"];
/// Where it holds what is stored as it is. Long numbers become strings there.
const STORED_PLACES: [&str; 4] = [
    "/pageContext",
    "/execution_context/attributes",
    "/executionContext/attributes",
    "/params/_meta/execution_context/attributes",
];

/// Permits are bytes. Small bodies have their own, so that large ones never hold up an ordinary message.
pub struct BodyBudget {
    small: Arc<Semaphore>,
    large: Arc<Semaphore>,
    pub large_max_bytes: usize,
}

/// A body's bytes, and its share of the budget.
pub struct Received {
    bytes: Vec<u8>,
    share: Share,
}

impl Received {
    /// Gives what `read` makes of the bytes, with the share that covers it. Half an emoji in them has become text.
    pub async fn read<T: Send + 'static>(
        self,
        read: impl FnOnce(&[u8]) -> Result<T> + Send + 'static,
    ) -> Result<(T, Share)> {
        let is_small = self.bytes.len() <= READ_IN_PLACE_MAX_BYTES;
        let read = move || Ok((read(&mend_surrogates(&self.bytes))?, self.share));
        if is_small { read() } else { spawn_blocking(read).await.map_err(|_| Refusal::Draining)? }
    }
}

#[derive(Default)]
pub struct Share {
    small: Option<OwnedSemaphorePermit>,
    large: Option<OwnedSemaphorePermit>,
}

impl BodyBudget {
    pub fn new(large_max_bytes: usize) -> Self {
        let permits = |bytes| Arc::new(Semaphore::new(bytes));
        let (small, large) = (permits(SMALL_BODIES_MAX_BYTES), permits(large_max_bytes * LARGEST_BODIES_AT_ONCE));
        Self { small, large, large_max_bytes }
    }

    pub async fn receive(&self, request: Request, max_bytes: usize) -> Result<Received> {
        check_media_type(request.headers())?;
        let announced = request.body().size_hint().exact().map(|length| length as usize);
        let mut chunks = request.into_body().into_data_stream();
        let mut body = Received { bytes: Vec::new(), share: Share::default() };
        let small_max_bytes = max_bytes.min(SMALL_BODY_MAX_BYTES);
        let mut outcome = match announced {
            Some(length) if length > small_max_bytes => Ok(false),
            _ => self.read_small(&mut chunks, &mut body, small_max_bytes).await,
        };
        if matches!(outcome, Ok(false)) && announced.unwrap_or(body.bytes.len()) <= max_bytes {
            outcome = self.read_large(&mut chunks, &mut body, announced.unwrap_or(max_bytes)).await;
        }
        if outcome? {
            return Ok(body);
        }
        drop(body);
        timeout(BODY_TIMEOUT, read_until(&mut chunks, DISCARD_MAX_BYTES, |_| Ok(()))).await.ok();
        Err(ApiError::too_large(max_bytes))
    }

    /// For a small request that is about to hold as much as a large one.
    pub async fn enlarge(&self, share: &mut Share) -> Result<()> {
        if share.large.is_none() {
            share.large = Some(self.large_share(self.large_max_bytes).await?);
        }
        Ok(())
    }

    async fn large_share(&self, bytes: usize) -> Result<OwnedSemaphorePermit> {
        let permit = timeout(BODY_TIMEOUT, self.large.clone().acquire_many_owned(bytes as u32)).await;
        permit.ok().and_then(std::result::Result::ok).ok_or_else(too_many_bodies)
    }

    /// Says whether the body ended within `max_bytes`. It pays as its bytes come, so a slow sender holds little.
    async fn read_small(&self, chunks: &mut BodyDataStream, body: &mut Received, max_bytes: usize) -> Result<bool> {
        let keep = |chunk: &[u8]| {
            let more = self.small.clone().try_acquire_many_owned(chunk.len() as u32).map_err(|_| too_many_bodies())?;
            match &mut body.share.small {
                Some(permit) => permit.merge(more),
                none => *none = Some(more),
            }
            body.bytes.extend_from_slice(chunk);
            Ok(())
        };
        timeout(BODY_TIMEOUT, read_until(chunks, max_bytes, keep)).await.map_err(|_| too_slow())?
    }

    /// It waits for its whole share first: large bodies that each held a part could wait for each other for ever.
    async fn read_large(&self, chunks: &mut BodyDataStream, body: &mut Received, max_bytes: usize) -> Result<bool> {
        body.share.large = Some(self.large_share(max_bytes).await?);
        body.bytes.reserve_exact(max_bytes - body.bytes.len());
        let began = Instant::now();
        while body.bytes.len() <= max_bytes {
            let earned = Duration::from_secs((body.bytes.len() / SLOWEST_BYTES_PER_SECOND) as u64);
            let deadline = (began + earned).min(Instant::now()) + BODY_TIMEOUT;
            let Some(chunk) = timeout_at(deadline, chunks.next()).await.map_err(|_| too_slow())? else {
                return Ok(true);
            };
            body.bytes.extend_from_slice(&chunk.map_err(|_| broken_off())?);
        }
        Ok(false)
    }
}

/// Says whether the body ended within `max_bytes`.
async fn read_until(
    chunks: &mut BodyDataStream,
    max_bytes: usize,
    mut keep: impl FnMut(&[u8]) -> Result<()>,
) -> Result<bool> {
    let mut length = 0;
    while length <= max_bytes {
        let Some(chunk) = chunks.next().await else { return Ok(true) };
        let chunk = chunk.map_err(|_| broken_off())?;
        length += chunk.len();
        keep(&chunk)?;
    }
    Ok(false)
}

fn check_media_type(headers: &HeaderMap) -> Result<()> {
    let media_type = header_text(headers, header::CONTENT_TYPE.as_str()).and_then(|value| value.split(';').next());
    if media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json")) {
        return Ok(());
    }
    let error = "The body must be JSON, sent with Content-Type: application/json.";
    Err(ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type", error))
}

fn broken_off() -> ApiError {
    ApiError::bad_request("The body broke off. Send it again.")
}

fn too_slow() -> ApiError {
    let error = "The body took too long to arrive. Send it again.";
    ApiError::new(StatusCode::REQUEST_TIMEOUT, "request_timeout", error)
}

fn too_many_bodies() -> ApiError {
    let error = "The server is reading as many request bodies as it can hold. Try again shortly.";
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "overloaded", error)
}

/// A small JSON body, not yet held to any shape.
pub struct Body(pub Value);

impl FromRequest<Arc<Api>> for Body {
    type Rejection = ApiError;

    async fn from_request(request: Request, api: &Arc<Api>) -> Result<Self> {
        Ok(api.bodies.receive(request, SMALL_BODY_MAX_BYTES).await?.read(Self::read).await?.0)
    }
}

impl Body {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        if bytes.len() > SMALL_BODY_MAX_BYTES {
            return Err(ApiError::too_large(SMALL_BODY_MAX_BYTES));
        }
        let mut body: Value = parse_json(bytes)?;
        if let Cow::Owned(marked) = mark_long_numbers(bytes) {
            let mut exact: Value = parse_json(&marked)?;
            for place in EXACT_PLACES.into_iter().chain(STORED_PLACES) {
                if let Some((rounded, exact)) = body.pointer_mut(place).zip(exact.pointer_mut(place)) {
                    *rounded =
                        if STORED_PLACES.contains(&place) { with_digit_strings(exact.take()) } else { exact.take() };
                }
            }
        }
        Ok(Self(body))
    }

    /// `large` is a value within `bytes`, which may be of any size. It becomes null.
    pub fn read_without(bytes: &[u8], large: &RawValue) -> Result<Self> {
        let (before, rest) = bytes.split_at(large.get().as_ptr().addr() - bytes.as_ptr().addr());
        Self::read(&[before, b"null", &rest[large.get().len()..]].concat())
    }

    pub fn parse<T: DeserializeOwned + Validate>(&self) -> Result<T> {
        if !self.0.is_object() {
            return Err(ApiError::bad_request("The body must be a JSON object."));
        }
        let parsed: T = serde_path_to_error::deserialize(&self.0).map_err(invalid_body)?;
        parsed.validate().map_err(invalid_body)?;
        Ok(parsed)
    }

    /// For a request with an `Idempotency-Key`. The order of the body's fields does not matter.
    pub fn idempotency(mut self, caller: &Caller, headers: &HeaderMap) -> Result<Option<Idempotency>> {
        let Some(key) = idempotency_key(caller, headers)? else { return Ok(None) };
        self.0.sort_all_objects();
        Ok(Some(Idempotency { key, body: fingerprint(&*as_text(&self.0), 32) }))
    }
}

pub fn invalid_body(problem: impl ToString) -> ApiError {
    ApiError::bad_request(format!("The body is not valid: {}.", clip(&problem.to_string(), 500).replace('\n', "; ")))
}

pub fn parse_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    if nesting(bytes) > MAX_NESTING {
        return Err(ApiError::bad_request(format!(
            "The body is nested more than {MAX_NESTING} levels deep. Flatten it."
        )));
    }
    let invalid =
        |error| ApiError::new(StatusCode::BAD_REQUEST, "invalid_json", format!("The body is not valid JSON: {error}."));
    from_stored(bytes).map_err(invalid)
}
