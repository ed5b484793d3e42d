//! Stream tokens, for `EventSource`, which sends no headers. One opens a single session's streams and nothing else.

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

impl Api {
    /// `route` under `BASE_PATH`, with a token if streams need one. `route` already has a query.
    pub(super) fn stream_url(&self, route: &str, secret: &[u8]) -> String {
        let mut url = format!("{}{route}", self.base_path);
        if self.access.needs_credential() {
            let expiry = (self.sessions.services.clock.now() + LIFETIME).to_string();
            let signature =
                BASE64_URL_SAFE_NO_PAD.encode(hmac::sign(&Key::new(HMAC_SHA256, secret), expiry.as_bytes()));
            url += &format!("&token={expiry}.{signature}");
        }
        url
    }

    /// The session, for a caller who may see it or a token that opens it.
    pub(super) async fn session_to_stream(
        &self,
        headers: &HeaderMap,
        id: Option<&str>,
        token: Option<&str>,
    ) -> Result<StoredSession> {
        let (Some(id), Some(token), true) = (id, token, self.access.needs_credential()) else {
            return self.session_of_caller(headers, id).await;
        };
        let session = if plain_text(id).is_ok() { self.sessions.store.find(id).await? } else { None };
        match session.filter(|session| opens(token, &session.secret, self.sessions.services.clock.now()).is_some()) {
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

fn opens(token: &str, secret: &[u8], now: Millis) -> Option<()> {
    let (expiry, signature) = token.split_once('.')?;
    hmac::verify(&Key::new(HMAC_SHA256, secret), expiry.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?)
        .ok()?;
    (expiry.parse::<Millis>().ok()? > now).then_some(())
}
