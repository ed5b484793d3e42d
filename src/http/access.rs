//! Tells who is calling. A handler that takes a [`Caller`] is closed to everyone else.

use std::{net::IpAddr, sync::Arc};

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, request::Parts, uri::Authority},
};

use super::{
    Api,
    error::{ApiError, Result},
    extract::header_text,
    jwt::Verifier,
};
use crate::{
    config::{List, Settings, StartError},
    protocol::fingerprint,
    session::Caller,
    tool::CallerToken,
};

pub const USER_TOKEN: &str = "x-user-token";

pub struct Access {
    /// Digests, which have one length and so take one time to compare.
    api_keys: Vec<String>,
    metrics_keys: Vec<String>,
    users: Option<Verifier>,
    allows_anonymous: bool,
    origins: List,
}

fn digest(key: &str) -> String {
    fingerprint(key, 64)
}

fn is_among(digests: &[String], digest: &str) -> bool {
    digests
        .iter()
        .fold(false, |found, known| found | verify_slices_are_equal(known.as_bytes(), digest.as_bytes()).is_ok())
}

fn is_loopback(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase();
    host == "localhost"
        || host.ends_with(".localhost")
        || host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    after_bearer(header_text(headers, "authorization")?)
}

fn after_bearer(value: &str) -> Option<&str> {
    let (scheme, token) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

impl Access {
    pub fn new(Settings { access, server, .. }: &Settings) -> std::result::Result<Self, StartError> {
        let digests = |keys: &Option<List>| keys.iter().flatten().map(|key| digest(key)).collect::<Vec<_>>();
        let this = Self {
            api_keys: digests(&access.api_keys),
            metrics_keys: digests(&access.metrics_api_keys),
            users: Verifier::new(access)?,
            allows_anonymous: access.allow_anonymous,
            origins: access.cors_origins.clone().unwrap_or_default(),
        };
        if access.api_keys.is_some() && this.api_keys.is_empty() {
            return Err(StartError("API_KEYS is set but holds no key".into()));
        }
        this.check_exposure(is_loopback(&server.host))?;
        Ok(this)
    }

    pub fn check_exposure(&self, is_on_loopback: bool) -> std::result::Result<(), StartError> {
        if is_on_loopback || self.needs_credential() || self.allows_anonymous {
            return Ok(());
        }
        let ways_out =
            "set API_KEYS, JWT_SECRET or JWT_JWKS_URL, or ALLOW_ANONYMOUS=true to trust everyone who can connect";
        Err(StartError(format!("HOST is not a loopback address and no credentials are configured: {ways_out}")))
    }

    pub fn needs_credential(&self) -> bool {
        !self.api_keys.is_empty() || self.users.is_some()
    }

    pub async fn caller(&self, headers: &HeaderMap) -> Result<Caller> {
        if !self.needs_credential() {
            self.check_local(headers)?;
            return Ok(Caller::Trusted(String::new()));
        }
        let token = bearer(headers)
            .ok_or_else(|| ApiError::unauthorized("Send a credential, as Authorization: Bearer <API key or JWT>."))?;
        match (digest(token), &self.users) {
            (digest, _) if is_among(&self.api_keys, &digest) => Ok(Caller::Trusted(digest)),
            (_, Some(users)) => users.verify(token).await.map(Caller::User),
            (_, None) => Err(ApiError::unauthorized("The bearer token in Authorization is not one of API_KEYS.")),
        }
    }

    /// What tools send as `{caller.token}`: an end user's own token, or the one that a back end passes on.
    pub fn caller_token(&self, caller: &Caller, headers: &HeaderMap) -> Option<CallerToken> {
        if !caller.is_trusted() {
            return CallerToken::new(bearer(headers)?);
        }
        let passed_on = header_text(headers, USER_TOKEN)?;
        let token = after_bearer(passed_on).unwrap_or(passed_on);
        CallerToken::new(token).filter(|_| !is_among(&self.api_keys, &digest(token)))
    }

    pub fn has_metrics_key(&self, headers: &HeaderMap) -> bool {
        bearer(headers).is_some_and(|token| is_among(&self.metrics_keys, &digest(token)))
    }

    /// Keeps out web pages, which can reach loopback through DNS rebinding or a cross-site form.
    fn check_local(&self, headers: &HeaderMap) -> Result<()> {
        if self.allows_anonymous {
            return Ok(());
        }
        let is_local =
            |authority: &str| authority.parse::<Authority>().is_ok_and(|authority| is_loopback(authority.host()));
        if !header_text(headers, "host").is_none_or(is_local) {
            let error = "With no credentials configured, the Host header must be a loopback name. \
                Set API_KEYS, or ALLOW_ANONYMOUS=true.";
            return Err(ApiError::forbidden(error));
        }
        let is_listed = |origin: &str| self.origins.iter().any(|listed| listed == "*" || listed == origin);
        let is_welcome = |origin: &str| {
            is_listed(origin) || origin.split_once("://").is_some_and(|(_, authority)| is_local(authority))
        };
        if !header_text(headers, "origin").is_none_or(is_welcome) {
            return Err(ApiError::forbidden("This Origin may not call the server. Add it to CORS_ORIGINS."));
        }
        Ok(())
    }
}

impl FromRequestParts<Arc<Api>> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        api.access.caller(&parts.headers).await
    }
}

/// A caller that is a back end.
pub struct Trusted(pub Caller);

impl Trusted {
    pub fn only(caller: Caller) -> Result<Self> {
        caller
            .is_trusted()
            .then_some(Self(caller))
            .ok_or_else(|| ApiError::forbidden("This route is for back ends. Use one of API_KEYS."))
    }
}

impl FromRequestParts<Arc<Api>> for Trusted {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        Self::only(api.access.caller(&parts.headers).await?)
    }
}
