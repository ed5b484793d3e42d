//! From what was asked to a running turn: in a new session with a supplied history, or after an earlier turn.

use std::{collections::HashMap, sync::Arc};

use axum::{extract::Request, http::StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tracing::Instrument;

use super::{
    error::invalid,
    history,
    ids::{TurnId, new_session_id},
    input::{Entry, first_new},
    previous::{Continuation, Previous},
    request::{Operation, Parameters},
};
use crate::{
    agent::{Opening, Place, Prompt, REFUSAL},
    attachment::TEXT_MAX_BYTES,
    http::{
        Api,
        body::{Body, Share},
        error::{ApiError, Result},
    },
    protocol::{Context, EventId, ToolUse, clip, is_blank},
    session::{Attendance, Caller, Cursor, IfBusy, Intent, Refusal, Started, TurnRequest, state_of},
};

/// What a view has to know of the request. For a response it is stored, as the view's part of the turn's note.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Description {
    pub model: String,
    /// In seconds.
    pub created_at: i64,
    pub is_structured: bool,
    pub is_stored: bool,
    pub is_background: bool,
    pub streams_usage: bool,
    /// The turn that it goes on from, or 0.
    pub before: EventId,
    /// The calls that were waiting there, each with the id that the client knows it by.
    pub waiting: HashMap<String, String>,
    /// Parameters that a response repeats.
    pub echo: Value,
}

pub struct Running {
    pub id: TurnId,
    pub cursor: Cursor,
    pub description: Description,
    pub is_streamed: bool,
    pub attendance: Attendance,
}

impl Description {
    pub fn was_run_by_client(&self, call: &ToolUse) -> bool {
        self.waiting.get(&call.tool_use_id).is_some_and(|id| id.starts_with("call_"))
    }
}

impl Api {
    pub(super) async fn start_turn(
        self: &Arc<Self>,
        operation: Operation,
        caller: &Caller,
        request: Request,
    ) -> Result<Running> {
        let headers = request.headers().clone();
        let received = self.bodies.receive(request, self.bodies.large_max_bytes).await?;
        let (mut parameters, mut share) = received.read(move |bytes| Parameters::read(operation, bytes)).await?;
        let (echo, streams_usage) =
            (echo(&parameters.body.0), parameters.body.0["stream_options"]["include_usage"] == true);
        let body = Body(parameters.body.0.take());
        let (mut request, ()) = self.turn_request(caller, &headers, body, |_| Ok(((), IfBusy::Queue))).await?;

        let (previous, earlier_system) = self.find_previous(caller, request.context.as_ref(), &parameters).await?;
        let agent =
            self.agent_as_model(&parameters.model, &self.context_after(caller, &request, previous.as_ref())?)?;
        let terms = parameters.extras.terms.get_or_insert_default();
        terms.system = system_text(operation, earlier_system, &parameters.entries)?;
        terms.ends_with_request = terms.is_transient && !parameters.is_background && request.idempotency.is_none();
        let is_transient = terms.is_transient;
        let waiting = previous.iter().flat_map(Previous::interrupts);
        let mut description = Description {
            model: agent.name.clone(),
            created_at: self.sessions.services.clock.now() / 1000,
            is_structured: parameters.extras.output_schema.is_some() || agent.output_schema.is_some(),
            is_stored: !is_transient,
            is_background: parameters.is_background,
            before: previous.as_ref().filter(|own| own.is_transient() == is_transient).map_or(0, |own| own.turn().turn),
            waiting: waiting.map(|(id, open)| (open.tool_use.tool_use_id.clone(), id)).collect(),
            streams_usage,
            echo,
        };
        description.echo["temperature"] = agent.settings.temperature.unwrap_or(1.0).into();
        request.note = (operation == Operation::Response).then(|| json!(description));

        let is_streamed = parameters.is_streamed;
        let intent = self.intent(caller, &mut request, parameters, previous, &mut share).await?;
        let (started, attendance) = self.start_attended(caller.clone(), request, intent, share).await?;
        let id = TurnId { session_id: started.session_id, turn: started.turn };
        Ok(Running { id, cursor: started.cursor, description, is_streamed, attendance })
    }

    /// In a task of its own, so that a hang-up during the opening write leaves no turn unattended.
    async fn start_attended(
        &self,
        caller: Caller,
        request: TurnRequest,
        intent: Box<dyn Intent + Send>,
        share: Share,
    ) -> Result<(Started, Attendance)> {
        let ends_with_request = request.extras.has_terms(|terms| terms.ends_with_request);
        let is_repeat_safe = ends_with_request || request.idempotency.is_some();
        let sessions = self.sessions.clone();
        let start = async move {
            let _share = share;
            let started = sessions.start(&caller, request, &*intent).await?;
            let attendance = sessions.attend(&started, ends_with_request);
            Ok((started, attendance))
        };
        match tokio::spawn(start.in_current_span()).await.unwrap_or(Err(Refusal::Draining)) {
            // The opening may be stored all the same, and then recovery runs the turn.
            Err(Refusal::StoreFailed) if !is_repeat_safe => Err(ApiError::from(Refusal::StoreFailed).final_one()),
            outcome => Ok(outcome?),
        }
    }

    /// The turn that the request names, or else the one whose calls it answers. With the first come its system messages.
    async fn find_previous(
        &self,
        caller: &Caller,
        sent: Option<&Context>,
        parameters: &Parameters,
    ) -> Result<(Option<Previous>, String)> {
        if let Some(named) = &parameters.previous_id {
            let Some(found) = self.find_response(caller, sent, named).await? else {
                let error = format!("The previous response {:?} was not found.", clip(named, 100));
                let error = ApiError::new(StatusCode::BAD_REQUEST, "previous_response_not_found", error);
                return Err(error.about("previous_response_id"));
            };
            let previous = Previous::of(&self.sessions, found.session, found.id.turn, found.description.before).await?;
            // A blocked response has kept no text.
            let note = match previous.turn().turn {
                turn if turn == found.id.turn => Some(found.note),
                turn => self.sessions.tree(&previous.session).note(turn).await?,
            };
            return Ok((Some(previous), note.unwrap_or_default().terms.system));
        }
        let is_transient = parameters.extras.has_terms(|terms| terms.is_transient);
        let mut previous = None;
        if let Some(id) = answered_turn(&parameters.entries)
            && let Some(session) = self.session_of(caller, sent, &id).await?
            && let Some(record) = self.sessions.tree(&session).record(id.turn).await?
            // A stored response that has no note was deleted.
            && (is_transient || self.sessions.tree(&session).note(id.turn).await?.is_some())
        {
            previous = Some(Previous { session, record: Some(record) });
        }
        Ok((previous.filter(|previous| previous.is_transient() == is_transient), String::new()))
    }

    fn context_after(&self, caller: &Caller, request: &TurnRequest, previous: Option<&Previous>) -> Result<Context> {
        let state = previous.map(|previous| state_of(&previous.session));
        let session = previous.map(|previous| &previous.session).zip(state.as_ref());
        Ok(self.sessions.context_for(caller, request.context.as_ref(), session)?)
    }

    /// It also gives the request its session.
    async fn intent(
        &self,
        caller: &Caller,
        request: &mut TurnRequest,
        parameters: Parameters,
        previous: Option<Previous>,
        share: &mut Share,
    ) -> Result<Box<dyn Intent + Send>> {
        let (field, mut entries) = (parameters.operation.history_field(), parameters.entries);
        (request.extras, request.session_id) = (parameters.extras, Some(new_session_id()));
        let Some(previous) = previous else {
            let has_only_instructions = entries.iter().all(|entry| entry.as_system().is_some());
            let mut prompts = self.prompts(field, entries)?;
            if prompts.is_empty() {
                let is_instructed =
                    request.extras.has_terms(|terms| !is_blank(&terms.system) || !is_blank(&terms.instructions));
                if !has_only_instructions || !is_instructed {
                    return Err(invalid(field, "must have a message that is not blank."));
                }
                prompts.push(history::beginning());
            }
            return Ok(Box::new(Opening::Messages { prompts, place: Place::End, outputs: Vec::new() }));
        };
        let history_digest = request.extras.terms.as_ref().and_then(|terms| terms.history_digest.clone());
        let mut revised = None;
        if answered_turn(&entries) == Some(previous.turn()) {
            // The kept history is the better one while it is the same, since it has the model's signed reasoning.
            let tree = self.sessions.tree(&previous.session);
            if history_digest.is_some() && previous.is_revised(tree, field, &entries).await? {
                self.bodies.enlarge(share).await?;
                revised = Some(self.prompts(field, previous.with_servers_calls(tree, field, &entries).await?)?);
            }
            entries.drain(..first_new(&entries));
        }
        let responses = previous.take_responses(field, &mut entries)?;
        let (prompts, approval) = (self.prompts(field, entries)?, caller.approval());
        let continuation = Continuation { previous, responses, prompts, approval, revised, history_digest };
        continuation.check(field, request.agent.as_deref())?;
        if continuation.previous.is_transient() != request.extras.has_terms(|terms| terms.is_transient) {
            request.context = Some(self.context_after(caller, request, Some(&continuation.previous))?);
            self.bodies.enlarge(share).await?;
            return Ok(Box::new(continuation.copy(&self.sessions).await?));
        }
        request.session_id = Some(continuation.previous.session.overview.id.clone());
        request.extras.terms.get_or_insert_default().results_digest = continuation.results_digest();
        Ok(Box::new(continuation))
    }

    fn prompts(&self, field: &'static str, entries: Vec<Entry>) -> Result<Vec<Prompt>> {
        let mut prompts = history::prompts(field, entries)?;
        if self.sessions.services.policies.reads_input {
            // Blocked input leaves no trace. The client still has it, and it would block the rest of the chat.
            prompts.retain(|prompt| !matches!(&prompt.answer[..], [only] if only.text() == REFUSAL));
        }
        for Prompt { text, attachments, .. } in &prompts {
            self.check_files(text, attachments).map_err(|error| ApiError::from(Refusal::from(error)).about(field))?;
        }
        Ok(prompts)
    }
}

fn answered_turn(entries: &[Entry]) -> Option<TurnId> {
    let id = entries[first_new(entries)..].iter().find_map(Entry::responds_to)?;
    TurnId::of_interrupt(id)
}

fn system_text(operation: Operation, earlier: String, entries: &[Entry]) -> Result<String> {
    let sent = Vec::from_iter(entries.iter().filter_map(Entry::as_system)).join("\n\n");
    // Some clients send the same messages with every response of a conversation.
    let is_repeated = earlier == sent || earlier.ends_with(&format!("\n\n{sent}"));
    let text =
        if is_repeated || sent.is_empty() { earlier } else { format!("{earlier}\n\n{sent}").trim_start().into() };
    if text.len() > TEXT_MAX_BYTES {
        return Err(invalid(operation.history_field(), "has more than 1 MiB of system and developer messages."));
    }
    Ok(text)
}

fn echo(fields: &Value) -> Value {
    let short = |value: &Value| value.as_str().map(|text| clip(text, 200).to_owned());
    let format = &fields["text"]["format"];
    json!({
        "previous_response_id": short(&fields["previous_response_id"]),
        "metadata": fields["metadata"].as_object().cloned().unwrap_or_default(),
        "tool_choice": fields["tool_choice"].as_str().filter(|choice| !choice.is_empty()).unwrap_or("auto"),
        "safety_identifier": short(&fields["safety_identifier"]),
        "prompt_cache_key": short(&fields["prompt_cache_key"]),
        "text": {"format": {"type": short(&format["type"]), "name": short(&format["name"])}},
    })
}
