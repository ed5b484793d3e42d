//! The Responses API: creating, reading, rejoining, cancelling and deleting.

use axum::{
    Json,
    extract::{Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::IntoParams;

use super::{
    ids::TurnId,
    output::Output,
    request::Operation,
    start::{Description, Running},
};
use crate::{
    http::{
        Api, Shared,
        error::{ApiError, Result},
        extract::{Query, Segment, parameter},
        frontend,
    },
    protocol::{Batch, Context, clip},
    session::{Caller, Ended, Note, Refusal},
    store::StoredSession,
    telemetry::metrics::METRICS,
};

/// A response that has been looked up.
pub struct KeptResponse {
    pub id: TurnId,
    pub session: StoredSession,
    pub note: Note,
    pub description: Description,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ReadQuery {
    /// Send its events, and follow them to the end.
    #[param(value_type = Option<bool>)]
    stream: Option<String>,
    /// With `stream`: the last `sequence_number` that the client has.
    #[param(value_type = Option<i64>)]
    starting_after: Option<String>,
}

impl KeptResponse {
    /// The response before its first event.
    fn blank(&self) -> Value {
        let (Note { terms, client_tools, output_schema, .. }, Description { echo, .. }) =
            (&self.note, &self.description);
        let tools = client_tools.iter().map(|tool| {
            json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.input_schema, "strict": true})
        });
        let format = match (output_schema, &echo["text"]["format"]) {
            (None, _) => json!({"type": "text"}),
            (Some(_), format) if format["type"] == "json_object" => json!({"type": "json_object"}),
            (Some(schema), format) => {
                let name = format["name"].as_str().unwrap_or("answer");
                json!({"type": "json_schema", "name": name, "description": null, "schema": schema, "strict": true})
            }
        };
        json!({
            "id": self.id.id("resp_"), "object": "response", "model": self.description.model,
            "status": "in_progress", "created_at": self.description.created_at, "completed_at": null,
            "output": [], "usage": null, "error": null, "incomplete_details": null,
            "previous_response_id": echo["previous_response_id"], "metadata": echo["metadata"],
            "instructions": Some(&terms.instructions).filter(|text| !text.is_empty()),
            "tools": tools.collect::<Value>(), "tool_choice": echo["tool_choice"], "parallel_tool_calls": true,
            "text": {"format": format}, "max_output_tokens": terms.max_output_tokens, "max_tool_calls": null,
            "store": self.description.is_stored, "background": self.description.is_background,
            "safety_identifier": echo["safety_identifier"], "prompt_cache_key": echo["prompt_cache_key"],
            "temperature": echo["temperature"], "top_p": 1, "presence_penalty": 0, "frequency_penalty": 0,
            "top_logprobs": 0, "reasoning": null, "truncation": "auto", "service_tier": "default",
        })
    }

    /// It sends the events that follow the one with this number.
    fn output_after(&self, number: i64) -> Output {
        let client_tools = self.note.client_tools.iter().map(|tool| tool.name.clone()).collect();
        Output::new(self.id.clone(), self.blank(), &self.description, client_tools, number)
    }
}

impl Api {
    pub(super) async fn find_response(
        &self,
        caller: &Caller,
        sent: Option<&Context>,
        id: &str,
    ) -> Result<Option<KeptResponse>> {
        let Some(id) = TurnId::of_response(id) else { return Ok(None) };
        let Some(session) = self.session_of(caller, sent, &id).await? else { return Ok(None) };
        let Some(note) = self.sessions.tree(&session).note(id.turn).await? else { return Ok(None) };
        let description = Description::deserialize(&note.view).map_err(|_| Refusal::Damaged)?;
        Ok(Some(KeptResponse { id, session, note, description }))
    }

    async fn stored_response(&self, caller: &Caller, id: &str) -> Result<KeptResponse> {
        let found = self.find_response(caller, None, id).await?;
        found
            .filter(|found| found.description.is_stored || found.description.is_background)
            .ok_or_else(|| not_found(id))
    }

    /// The response as it stands now. Once its events have expired, it is drawn from the turn's record.
    async fn snapshot(&self, found: &KeptResponse) -> Result<Value> {
        let mut output = found.output_after(i64::MAX);
        match self.show_events_so_far(found, &mut output).await {
            Err(Refusal::EventsExpired) => {
                let tree = self.sessions.tree(&found.session);
                let record = tree.record(found.id.turn).await?.ok_or(Refusal::EventsExpired)?;
                output = found.output_after(i64::MAX);
                tree.replay_turn(record).await?.into_iter().for_each(|event| output.apply(event));
            }
            shown => shown?,
        }
        Ok(output.response())
    }

    async fn show_events_so_far(&self, found: &KeptResponse, output: &mut Output) -> std::result::Result<(), Refusal> {
        let cursor = self.sessions.read_turn(&found.session, None, Some(found.id.turn)).await?;
        let (mut cursor, mut position) = (cursor.ok_or(Refusal::EventsExpired)?, 0);
        while position < found.session.last_event {
            let batches = match cursor.next().await {
                Ok(batches) => batches,
                Err(Ended::TurnOver) => break,
                Err(Ended::Cut(why)) => return Err(why),
            };
            for (id, event) in batches.iter().flat_map(Batch::read) {
                position = id;
                output.apply(event.ok_or(Refusal::Damaged)?);
            }
        }
        Ok(())
    }
}

/// What the caller wrote in the request, beside its messages.
pub fn exported_request(Note { terms, view, .. }: Note) -> Value {
    json!({"instructions": terms.instructions, "system": terms.system, "metadata": view["echo"]["metadata"]})
}

fn not_found(id: &str) -> ApiError {
    ApiError::new(
        StatusCode::NOT_FOUND,
        "response_not_found",
        format!("The response {:?} was not found.", clip(id, 100)),
    )
}

/// Run a turn as OpenAI's response
#[utoipa::path(
    post, path = "/v1/responses", tag = "openai", operation_id = "create_response",
    request_body(content = Object, example = json!({"model": "default", "input": "Hello"})),
    responses((
        status = 200, description = "A response, or with `stream` its events",
        content((Object = "application/json"), (String = "text/event-stream")),
    )),
)]
pub async fn create(State(api): Shared, caller: Caller, request: Request) -> Result<Response> {
    let mut running = Box::pin(api.start_turn(Operation::Response, &caller, request)).await?;
    // Read back, so that it is the same as in every later reading. By now the turn runs, so no client may try again.
    let id = running.id.id("resp_");
    let found = api.find_response(&caller, None, &id).await.and_then(|found| found.ok_or_else(|| not_found(&id)));
    let found = found.map_err(ApiError::final_one)?;
    if running.is_streamed {
        let Running { id, cursor, attendance, .. } = running;
        let output = found.output_after(-1).attended(attendance);
        return Ok(frontend::stream(output, &api, id.session_id, Vec::new(), Some(cursor)));
    }
    if found.description.is_background {
        return Ok(Json(found.blank()).into_response());
    }
    let mut output = found.output_after(i64::MAX);
    api.read_to_end(&mut running, |event| output.apply(event)).await?;
    Ok(Json(output.response()).into_response())
}

/// Read a response, or rejoin its stream
#[utoipa::path(
    get, path = "/v1/responses/{id}", tag = "openai", operation_id = "read_response",
    params(("id" = String, Path, description = "The response's id"), ReadQuery),
    responses((
        status = 200, description = "The response, or with `stream` its events",
        content((Object = "application/json"), (String = "text/event-stream")),
    )),
)]
pub async fn read(
    State(api): Shared,
    caller: Caller,
    Segment(id): Segment,
    Query(query): Query<ReadQuery>,
) -> Result<Response> {
    let found = api.stored_response(&caller, &id).await?;
    let is_streamed =
        parameter("stream", query.stream.as_deref(), "true or false", |text| text.to_lowercase().parse().ok())?;
    let after =
        parameter("starting_after", query.starting_after.as_deref(), "a sequence_number", |text| text.parse().ok())?;
    if is_streamed != Some(true) {
        return Ok(Json(api.snapshot(&found).await?).into_response());
    }
    // Numbers are counted from the turn's first event, so that is where the reading starts.
    let cursor =
        api.sessions.read_turn(&found.session, None, Some(found.id.turn)).await?.ok_or(Refusal::EventsExpired)?;
    METRICS.resumes.inc_by(u64::from(after.is_some()));
    Ok(frontend::stream(found.output_after(after.unwrap_or(-1)), &api, found.id.session_id, Vec::new(), Some(cursor)))
}

/// Cancel a response
#[utoipa::path(
    post, path = "/v1/responses/{id}/cancel", tag = "openai", operation_id = "cancel_response",
    params(("id" = String, Path, description = "The response's id")),
    responses((status = 200, description = "The response", body = Object)),
)]
pub async fn cancel(State(api): Shared, caller: Caller, Segment(id): Segment) -> Result<Json<Value>> {
    let found = api.stored_response(&caller, &id).await?;
    api.sessions.cancel(&found.session, Some(found.id.turn)).await?;
    Ok(Json(api.snapshot(&api.stored_response(&caller, &id).await?).await?))
}

/// Delete a response
#[utoipa::path(
    delete, path = "/v1/responses/{id}", tag = "openai", operation_id = "delete_response",
    params(("id" = String, Path, description = "The response's id")),
    responses((status = 200, description = "It is deleted", body = Object)),
)]
pub async fn delete(State(api): Shared, caller: Caller, Segment(id): Segment) -> Result<Json<Value>> {
    let found = api.stored_response(&caller, &id).await?;
    api.sessions.withdraw_note(&found.session, found.id.turn).await?;
    Ok(Json(json!({"id": id, "object": "response", "deleted": true})))
}
