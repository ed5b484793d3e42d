//! The caller's agents, as models.

use std::sync::Arc;

use axum::{Json, extract::State, http::StatusCode};
use serde_json::{Value, json};

use crate::{
    agent::Agent,
    http::{
        Api, Shared,
        error::{ApiError, Result},
        extract::Segment,
    },
    protocol::{Context, clip},
    session::Caller,
};

impl Api {
    pub(super) fn agent_as_model(&self, model: &str, context: &Context) -> Result<Arc<Agent>> {
        // Without a folder of agents, `find` gives the default for any name.
        let agent = self.sessions.services.agents.find(Some(model), context).filter(|agent| agent.name == model);
        agent.ok_or_else(|| {
            let error = format!(
                "There is no model {:?}. A model is an agent here, and /v1/models lists them.",
                clip(model, 100)
            );
            ApiError::new(StatusCode::NOT_FOUND, "model_not_found", error).about("model")
        })
    }
}

fn describe(agent: &Agent) -> Value {
    let name = agent.title.as_ref().unwrap_or(&agent.name);
    json!({"id": agent.name, "object": "model", "created": 0, "owned_by": "rejoin", "name": name, "description": agent.description})
}

/// List the caller's agents, as OpenAI's models
#[utoipa::path(
    get, path = "/v1/models", tag = "openai", operation_id = "list_models",
    responses((status = 200, description = "A list of models", body = Object)),
)]
pub async fn list(State(api): Shared, caller: Caller) -> Result<Json<Value>> {
    let agents = api.sessions.services.agents.offered_to(&api.sessions.context_for(&caller, None, None)?);
    Ok(Json(json!({"object": "list", "data": agents.iter().map(|agent| describe(agent)).collect::<Value>()})))
}

/// Read one agent, as OpenAI's model
#[utoipa::path(
    get, path = "/v1/models/{model}", tag = "openai", operation_id = "read_model",
    params(("model" = String, Path, description = "The agent's name", example = "default")),
    responses((status = 200, description = "A model", body = Object)),
)]
pub async fn read(State(api): Shared, caller: Caller, Segment(model): Segment) -> Result<Json<Value>> {
    Ok(Json(describe(&*api.agent_as_model(&model, &api.sessions.context_for(&caller, None, None)?)?)))
}
