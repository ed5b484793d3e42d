use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;
use validator::{Validate, ValidationError};

/// Who a turn is for. Tools and policies see it; the model sees only what an agent's prompt asks for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Validate, ToSchema)]
#[non_exhaustive]
pub struct Context {
    /// The end user, if there is one.
    #[serde(default, alias = "userId", skip_serializing_if = "Option::is_none")]
    #[validate(custom(function = plain_text))]
    pub user_id: Option<String>,
    /// Decide which tools exist for this caller.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    #[schema(nullable)]
    pub roles: Vec<String>,
    /// Anything else that tools need, such as a tenant.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Map::is_empty")]
    #[schema(value_type = Option<Object>)]
    pub attributes: Map<String, Value>,
}

fn null_as_empty<'de, D: serde::Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// The rule for ids and titles, which go into URLs, logs and SQL text columns.
pub fn plain_text(text: &str) -> Result<(), ValidationError> {
    if (1..=200).contains(&text.chars().count()) && !text.contains(char::is_control) {
        return Ok(());
    }
    Err(ValidationError::new("plain_text")
        .with_message("must be 1 to 200 characters, with no control characters".into()))
}

/// The session and the caller on whose behalf a tool or a policy runs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Scope {
    /// Absent for a direct tool call that is made outside any session.
    pub session_id: Option<String>,
    /// Who the turn is for.
    pub context: Context,
}
