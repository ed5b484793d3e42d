//! End users' tokens: HS256 with a shared secret, or signed by a key in a JWKS.

use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey, Validation, dangerous::insecure_decode_claims, decode, decode_header,
    errors::ErrorKind,
};
use serde_json::Value;

use super::{
    error::{ApiError, Result},
    key_set::KeySet,
};
use crate::{
    config::{AccessSettings, Choices, List, StartError},
    protocol::{Context, at_path, plain_text},
};

const SHORTEST_SAFE_SECRET: usize = 32;
const CLOCK_LEEWAY_SECONDS: u64 = 5;
/// The claims in which providers name the client that a token was issued to.
const CLIENT_CLAIMS: &[&str] = &["client_id", "azp", "appid", "cid"];

pub struct Verifier {
    secret: Option<DecodingKey>,
    /// Each with the issuers that it signs for.
    key_sets: Vec<(KeySet, Vec<String>)>,
    rules: Validation,
    audiences: Option<Choices>,
    user_claim: String,
    roles_claims: List,
    context_claims: List,
}

fn invalid(why: &str) -> ApiError {
    ApiError::unauthorized(format!("The bearer token in Authorization is not accepted: {why}."))
}

impl Verifier {
    pub fn new(settings: &AccessSettings) -> std::result::Result<Option<Self>, StartError> {
        let key_sets = key_sets(settings)?;
        if settings.jwt_secret.as_ref().is_some_and(|secret| secret.len() < SHORTEST_SAFE_SECRET) {
            tracing::warn!("JWT_SECRET is under {SHORTEST_SAFE_SECRET} bytes, so any one token may give it away");
        }
        let secret = settings.jwt_secret.as_ref().map(|secret| DecodingKey::from_secret(secret.as_bytes())).transpose();
        let secret = secret.map_err(|error| StartError(format!("JWT_SECRET: {error}")))?;

        let mut rules = Validation::default();
        (rules.leeway, rules.validate_nbf, rules.validate_aud) = (CLOCK_LEEWAY_SECONDS, true, false);
        rules.iss = settings.jwt_issuer.as_ref().map(|issuers| issuers.accepted().cloned().collect());
        rules.required_spec_claims.extend(rules.iss.as_ref().map(|_| "iss".into()));
        Ok((secret.is_some() || !key_sets.is_empty()).then(|| Self {
            secret,
            key_sets,
            rules,
            audiences: settings.jwt_audience.clone(),
            user_claim: settings.jwt_user_claim.clone(),
            roles_claims: settings.jwt_roles_claim.clone(),
            context_claims: settings.jwt_context_claims.clone().unwrap_or_default(),
        }))
    }

    pub async fn verify(&self, token: &str) -> Result<Context> {
        let header = decode_header(token).map_err(|_| invalid("it is neither one of API_KEYS nor a signed JWT"))?;
        let (mut rules, mut user_prefix) = (self.rules.clone(), String::new());
        rules.algorithms = vec![header.alg];
        // A token chooses among the algorithms that fit a configured key, and never which kind of key is used.
        let decoded = match &self.secret {
            Some(secret) if header.alg == Algorithm::HS256 => Some(decode::<Value>(token, secret, &rules)),
            _ if !self.key_sets.is_empty() && !AlgorithmFamily::Hmac.algorithms().contains(&header.alg) => {
                let at = self.key_set_for(token)?;
                let (key_set, issuers) = &self.key_sets[at];
                if at > 0 {
                    // Two providers may give one id to two people.
                    user_prefix = format!("{}#", issuers[0]);
                }
                let keys = key_set.keys(header.kid.as_ref()).await?;
                let fitting = keys.iter().filter(|key| header.kid.is_none() || key.id == header.kid);
                fitting.map(|key| decode::<Value>(token, &key.key, &rules)).reduce(std::result::Result::or)
            }
            _ => None,
        };
        let decoded = decoded.ok_or_else(|| invalid("no configured key fits its alg and kid"))?;
        let claims = decoded.map_err(|error| explain(error.kind()))?.claims;
        self.check_audience(&claims)?;
        self.context(&claims, user_prefix)
            .ok_or_else(|| invalid(&format!("its {} must be 1 to 200 characters of text", self.user_claim)))
    }

    /// The issuer that a token claims picks the keys, so one provider cannot sign for another.
    fn key_set_for(&self, token: &str) -> Result<usize> {
        if self.key_sets.len() == 1 {
            return Ok(0);
        }
        let claims: Value = insecure_decode_claims(token).map_err(|error| explain(error.kind()))?;
        let at = self.key_sets.iter().position(|(_, issuers)| issuers.iter().any(|issuer| claims["iss"] == **issuer));
        at.ok_or_else(|| explain(&ErrorKind::InvalidIssuer))
    }

    /// The client stands in only for an `aud` that is absent: one that names another service is meant for that service.
    fn check_audience(&self, claims: &Value) -> Result<()> {
        let Some(audiences) = &self.audiences else { return Ok(()) };
        let is_given =
            |name: &&str| !claims[name].is_null() && claims[name].as_array().is_none_or(|all| !all.is_empty());
        let name = ["aud"].iter().chain(CLIENT_CLAIMS).copied().find(is_given);
        let name = name.ok_or_else(|| invalid("it has no aud, and no client_id or azp in its place"))?;
        let named = claims[name].as_array().map_or(std::slice::from_ref(&claims[name]), Vec::as_slice);
        if audiences.accepted().any(|audience| named.iter().any(|named| named == audience)) {
            return Ok(());
        }
        Err(invalid(&format!("its {name} is not JWT_AUDIENCE")))
    }

    fn context(&self, claims: &Value, user_prefix: String) -> Option<Context> {
        let user_id = user_prefix + at_path(claims, &self.user_claim)?.as_str().filter(|id| !id.is_empty())?;
        plain_text(&user_id).ok()?;
        let roles = self.roles_claims.iter().filter_map(|name| at_path(claims, name)).flat_map(roles);
        let attributes =
            self.context_claims.iter().filter_map(|name| Some((name.clone(), at_path(claims, name)?.clone())));
        Some(Context {
            user_id: Some(user_id),
            roles: roles.map(String::from).collect(),
            attributes: attributes.filter(|(_, value)| !value.is_null()).collect(),
        })
    }
}

fn key_sets(settings: &AccessSettings) -> std::result::Result<Vec<(KeySet, Vec<String>)>, StartError> {
    let Some(urls) = &settings.jwt_jwks_url else { return Ok(Vec::new()) };
    let (Some(issuers), Some(_)) = (&settings.jwt_issuer, &settings.jwt_audience) else {
        let why = "a key set also signs tokens that are meant for other services";
        return Err(StartError(format!("JWT_JWKS_URL needs both JWT_ISSUER and JWT_AUDIENCE: {why}")));
    };
    if urls.len() != 1 && urls.len() != issuers.items.len() {
        return Err(StartError(
            "JWT_JWKS_URL needs one URL for all of JWT_ISSUER, or one for each, in their order".into(),
        ));
    }
    let mut key_sets: Vec<(KeySet, Vec<String>)> = Vec::new();
    for (issuer, url) in issuers.items.iter().zip(urls.iter().cycle()) {
        if urls.len() > 1 && key_sets.iter().any(|(_, issuers)| issuers.contains(issuer)) {
            return Err(StartError("JWT_ISSUER names an issuer twice, and each can have only one key set".into()));
        }
        match key_sets.iter_mut().find(|(key_set, _)| key_set.url == *url) {
            Some((_, issuers)) => issuers.push(issuer.clone()),
            None => key_sets.push((KeySet::new(url.clone()), vec![issuer.clone()])),
        }
    }
    Ok(key_sets)
}

fn explain(error: &ErrorKind) -> ApiError {
    match error {
        ErrorKind::ExpiredSignature => invalid("it has expired"),
        ErrorKind::ImmatureSignature => invalid("its nbf is in the future"),
        ErrorKind::InvalidIssuer => invalid("its iss is not JWT_ISSUER"),
        ErrorKind::MissingRequiredClaim(claim) => invalid(&format!("it has no {claim}")),
        _ => invalid("its signature or form is wrong"),
    }
}

/// Zitadel's roles are the keys of an object, each with the organisations that grant it.
fn roles(claim: &Value) -> Vec<&str> {
    match claim {
        Value::String(roles) => roles.split([' ', ',']).filter(|role| !role.is_empty()).collect(),
        Value::Array(items) => {
            items.iter().flat_map(|item| item.as_str().map_or_else(|| granted(item), |role| vec![role])).collect()
        }
        other => granted(other),
    }
}

fn granted(roles: &Value) -> Vec<&str> {
    let roles = roles.as_object().into_iter().flatten();
    roles.filter(|(_, grant)| grant.is_object() || **grant == true).map(|(role, _)| role.as_str()).collect()
}
