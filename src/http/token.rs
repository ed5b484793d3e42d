//! Tokens in URLs, for `EventSource` and `<img>`, which send no headers. One opens a single session's streams, or a
//! single file, and nothing else.

use aws_lc_rs::hmac::{self, HMAC_SHA256, Key};
use axum::http::HeaderMap;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::{
    Api,
    error::{ApiError, Result},
};
use crate::{
    protocol::{Millis, plain_text},
    store::StoredSession,
};

const LIFETIME: Millis = 60 * 60 * 1000;
/// What a token opens is signed with it. For a file, that is its id.
const STREAMS: &str = "";

impl Api {
    /// `route` under `BASE_PATH`, with a token if streams need one. `route` already has a query.
    pub(super) fn stream_url(&self, route: &str, secret: &[u8]) -> String {
        let token = self.token(secret, STREAMS).map(|token| format!("&token={token}"));
        format!("{}{route}{}", self.base_path, token.unwrap_or_default())
    }

    /// `None` if none is needed.
    pub(super) fn token(&self, secret: &[u8], opens: &str) -> Option<String> {
        let expiry = self.sessions.services.clock.now() + LIFETIME;
        self.access.needs_credential().then(|| {
            let signature = hmac::sign(&Key::new(HMAC_SHA256, secret), signed(&expiry.to_string(), opens).as_bytes());
            format!("{expiry}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
        })
    }

    pub(super) async fn session_to_stream(
        &self,
        headers: &HeaderMap,
        id: Option<&str>,
        token: Option<&str>,
    ) -> Result<StoredSession> {
        self.session_opened_by(headers, id, token, STREAMS).await
    }

    /// The session, for a caller who may see it or a token that opens what is `wanted` of it.
    pub(super) async fn session_opened_by(
        &self,
        headers: &HeaderMap,
        id: Option<&str>,
        token: Option<&str>,
        wanted: &str,
    ) -> Result<StoredSession> {
        let (Some(id), Some(token), true) = (id, token, self.access.needs_credential()) else {
            return self.session_of_caller(headers, id).await;
        };
        let session = if plain_text(id).is_ok() { self.sessions.store.find(id).await? } else { None };
        match session
            .filter(|session| opens(token, wanted, &session.secret, self.sessions.services.clock.now()).is_some())
        {
            Some(session) => Ok(session),
            None if headers.contains_key("authorization") => self.session_of_caller(headers, Some(id)).await,
            None => Err(ApiError::unauthorized(
                "The token has expired or is not this session's. GET /sessions/{id} gives a new URL.",
            )),
        }
    }

    async fn session_of_caller(&self, headers: &HeaderMap, id: Option<&str>) -> Result<StoredSession> {
        let caller = self.access.caller(headers).await?;
        let id =
            id.ok_or_else(|| ApiError::bad_request("sessionId is missing. Name the session whose events to read."))?;
        Ok(self.sessions.find(&caller, id).await?)
    }
}

fn signed(expiry: &str, opens: &str) -> String {
    if opens == STREAMS { expiry.into() } else { format!("{expiry}/{opens}") }
}

fn opens(token: &str, wanted: &str, secret: &[u8], now: Millis) -> Option<()> {
    let (expiry, signature) = token.split_once('.')?;
    hmac::verify(
        &Key::new(HMAC_SHA256, secret),
        signed(expiry, wanted).as_bytes(),
        &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?,
    )
    .ok()?;
    (expiry.parse::<Millis>().ok()? > now).then_some(())
}
