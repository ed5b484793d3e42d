//! An identity provider's public keys (a JWKS), cached and kept current.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use axum::http::StatusCode;
use governor::{DefaultDirectRateLimiter, Quota};
use jsonwebtoken::{
    DecodingKey,
    jwk::{Jwk, PublicKeyUse},
};
use parking_lot::RwLock;
use reqwest::Url;
use serde_json::Value;
use tokio::time::Instant;

use super::error::{ApiError, Result};
use crate::{outbound, protocol::Error};

const KEYS_LIFETIME: Duration = Duration::from_secs(5 * 60);
/// Tokens with unknown key ids cause fetches, so those are limited: a few at once, then one in each span.
const FETCH_BURST: NonZeroU32 = NonZeroU32::new(3).expect("not zero");
const FETCH_SPAN: Duration = Duration::from_secs(5);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const KEY_SET_MAX_BYTES: usize = 1 << 20;

pub struct KeySet {
    pub url: Url,
    fetched: RwLock<Option<(Arc<[PublicKey]>, Instant)>>,
    fetching: tokio::sync::Mutex<DefaultDirectRateLimiter>,
}

pub struct PublicKey {
    pub id: Option<String>,
    pub key: DecodingKey,
}

impl KeySet {
    pub fn new(url: Url) -> Self {
        let quota = Quota::with_period(FETCH_SPAN).expect("not zero").allow_burst(FETCH_BURST);
        Self { url, fetched: RwLock::default(), fetching: DefaultDirectRateLimiter::direct(quota).into() }
    }

    /// Fetches the set if it is old or lacks `id`. While that fails, the keys that are known stay in use.
    pub async fn keys(&self, id: Option<&String>) -> Result<Arc<[PublicKey]>> {
        let has_id = |keys: &[PublicKey]| id.is_none() || keys.iter().any(|key| key.id.as_ref() == id);
        let known = self.fetched.read().clone().filter(|(keys, _)| has_id(keys));
        let asked_at = Instant::now();
        let fetches = match &known {
            Some((keys, at)) if at.elapsed() < KEYS_LIFETIME => return Ok(keys.clone()),
            Some(_) => self.fetching.try_lock().ok(),
            None => tokio::time::timeout(FETCH_TIMEOUT, self.fetching.lock()).await.ok(),
        };
        let was_fetched_meanwhile = self.fetched.read().as_ref().is_some_and(|(_, at)| *at > asked_at);
        if fetches.as_ref().is_some_and(|fetches| !was_fetched_meanwhile && fetches.check().is_ok()) {
            match self.fetch().await {
                Ok(keys) => *self.fetched.write() = Some((keys, Instant::now())),
                Err(error) => tracing::warn!(problem = error.to_string(), "JWT_JWKS_URL cannot be read"),
            }
        }
        let unavailable = || {
            ApiError::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "jwks_unavailable",
                "JWT_JWKS_URL cannot be read. Try again shortly.",
            )
        };
        self.fetched.read().as_ref().map(|(keys, _)| keys.clone()).ok_or_else(unavailable)
    }

    /// Keys of kinds that we do not use are passed over.
    async fn fetch(&self) -> std::result::Result<Arc<[PublicKey]>, Error> {
        let request = outbound::client(&self.url)?.get(self.url.clone()).timeout(FETCH_TIMEOUT);
        let response =
            request.send().await.and_then(reqwest::Response::error_for_status).map_err(outbound::describe)?;
        let set: Value = serde_json::from_slice(
            &outbound::read_up_to(response, KEY_SET_MAX_BYTES).await.map_err(outbound::describe)?,
        )?;
        let read = |jwk: &Value| {
            let jwk: Jwk = serde_json::from_value(jwk.clone()).ok()?;
            let key = DecodingKey::from_jwk(&jwk)
                .ok()
                .filter(|_| jwk.common.public_key_use != Some(PublicKeyUse::Encryption))?;
            Some(PublicKey { id: jwk.common.key_id, key })
        };
        Ok(set["keys"].as_array().ok_or("it has no list of keys")?.iter().filter_map(read).collect())
    }
}
