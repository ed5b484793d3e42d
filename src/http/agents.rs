//! The agents that a caller can choose from.

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Shared, error::Result, extract::Query};
use crate::{protocol::Context, session::Caller};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// For a trusted caller: the agents of a user with these roles, with commas between them.
    roles: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct AgentList {
    agents: Vec<ListedAgent>,
}

#[derive(Serialize, ToSchema)]
struct ListedAgent {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    /// Questions to start with.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    examples: Vec<String>,
}

/// List the agents that exist for this caller
#[utoipa::path(
    get, path = "/agents", tag = "turns", operation_id = "list_agents",
    params(ListQuery),
    responses((status = 200, description = "The agents", body = AgentList)),
)]
pub async fn list(State(api): Shared, caller: Caller, Query(query): Query<ListQuery>) -> Result<Json<AgentList>> {
    let roles = query.roles.map(|roles| roles.split(',').map(|role| role.trim().into()).collect());
    let sent = roles.map(|roles| Context { roles, ..Context::default() });
    let context = api.sessions.context_for(&caller, sent.as_ref(), None)?;
    let agents = api.sessions.services.agents.offered_to(&context).into_iter().map(|agent| ListedAgent {
        name: agent.name.clone(),
        title: agent.title.clone(),
        description: agent.description.clone(),
        examples: agent.examples.clone(),
    });
    Ok(Json(AgentList { agents: agents.collect() }))
}
