//! The turn that a request goes on from, and how it does so: from an open pause, or on a branch.

use async_trait::async_trait;
use axum::http::StatusCode;
use serde_json::json;

use super::{error::invalid, ids::TurnId, input::Entry, kept_reply::servers_calls};
use crate::{
    agent::{Approval, InterruptResponse, Opening, Place, Prompt, Response, State},
    conversation::{Position, TurnKind, TurnRecord},
    http::{
        Api,
        error::{ApiError, Result},
    },
    protocol::{
        Block, Context, EventId, Interrupt, Message, ResultStatus, Role, ToolResult, clip, fingerprint, new_uuid,
    },
    session::{Caller, Intent, Refusal, Sessions, Tree, state_of},
    store::StoredSession,
};

const APPROVAL_IS_OVER: &str = "An approval holds only for a call that is waiting, with the same value of store. Once it \
    has been given or refused, that cannot be changed.";

const CALLS_WOULD_BE_HIDDEN: &str = "The answer to these results failed after the agent's own tools had run. Send them \
    with the same history as before, so that it goes on from there.";

pub struct Previous {
    pub session: StoredSession,
    /// That of the turn before, if the one that was named was blocked. `None` at the start of the conversation.
    pub record: Option<TurnRecord>,
}

pub struct Continuation {
    pub previous: Previous,
    pub responses: Vec<InterruptResponse>,
    pub prompts: Vec<Prompt>,
    pub approval: Approval,
    /// The whole history, with the responses and prompts, if the client has changed it.
    pub revised: Option<Vec<Prompt>>,
    pub history_digest: Option<String>,
}

impl Api {
    /// `None` if there is no such session for this caller and user.
    pub(super) async fn session_of(
        &self,
        caller: &Caller,
        sent: Option<&Context>,
        id: &TurnId,
    ) -> Result<Option<StoredSession>> {
        let found = match self.sessions.look_up(caller, &id.session_id).await {
            Err(Refusal::NoSession) => None,
            found => found?,
        };
        Ok(found.filter(|session| self.sessions.context_for(caller, sent, Some((session, &state_of(session)))).is_ok()))
    }
}

impl Previous {
    /// `before` is the turn that this one was to follow.
    pub async fn of(sessions: &Sessions, session: StoredSession, turn: EventId, before: EventId) -> Result<Self> {
        let tree = sessions.tree(&session);
        let record = match tree.record(turn).await? {
            Some(record) if record.kind == TurnKind::Blocked => tree.record(before).await?,
            Some(record) => Some(record),
            None => {
                let error = "The previous response is still in progress. Wait for its end, or cancel it.";
                return Err(ApiError::new(StatusCode::CONFLICT, "session_busy", error));
            }
        };
        Ok(Self { session, record })
    }

    pub fn is_transient(&self) -> bool {
        state_of(&self.session).has_terms(|terms| terms.is_transient)
    }

    pub fn turn(&self) -> TurnId {
        TurnId {
            session_id: self.session.overview.id.clone(),
            turn: self.record.as_ref().map_or(0, |record| record.id),
        }
    }

    /// Each with the id that the client knows it by.
    pub fn interrupts(&self) -> impl Iterator<Item = (String, &Interrupt)> {
        let interrupts = self.record.iter().flat_map(|record| record.outline.interrupts()).enumerate();
        interrupts.map(|(at, open)| (self.turn().id_at(if open.is_for_client() { "call_" } else { "mcpr_" }, at), open))
    }

    /// Takes the responses to its interrupts out of `entries`.
    pub fn take_responses(&self, field: &'static str, entries: &mut Vec<Entry>) -> Result<Vec<InterruptResponse>> {
        let mut responses = Vec::new();
        for (id, open) in self.interrupts() {
            let Some(at) = entries.iter().position(|entry| entry.responds_to() == Some(&id)) else { continue };
            let Entry::Response(_, response) = entries.remove(at) else { continue };
            if open.is_for_client() != matches!(response, Response::Result { .. }) {
                return Err(invalid(field, format!("answers {:?} with an item of the wrong type.", clip(&id, 100))));
            }
            responses.push(InterruptResponse { interrupt_id: open.id.clone(), response });
        }
        Ok(responses)
    }
}

impl Continuation {
    /// A new message closes whatever is left open, as on `/chat`.
    pub fn check(&self, field: &'static str, agent: Option<&str>) -> Result<()> {
        let unanswered = self.previous.interrupts().find(|(_, open)| self.response_to(open).is_none());
        let approves = self.responses.iter().any(|given| matches!(given.response, Response::Approve(_)));
        let asker = self.previous.record.as_ref().and_then(|record| record.agent.as_deref());
        match (self.prompts.is_empty(), unanswered) {
            _ if approves && asker.zip(agent).is_some_and(|(asker, agent)| asker != agent) => {
                Err(invalid("model", "must be the agent that asked for the approval."))
            }
            (true, Some((id, _))) => Err(invalid(field, format!("has no answer to {id:?}, which is waiting."))),
            (true, None) if self.responses.is_empty() => Err(invalid(field, "must have a message that is not blank.")),
            (false, _) if approves => {
                Err(invalid(field, "cannot hold both an approval and a message. Send the approval first."))
            }
            _ => Ok(()),
        }
    }

    fn response_to(&self, open: &Interrupt) -> Option<&Response> {
        self.responses.iter().find(|given| given.interrupt_id == open.id).map(|given| &given.response)
    }

    /// The whole conversation, for a new session.
    pub async fn copy(&self, sessions: &Sessions) -> std::result::Result<Opening, Refusal> {
        let tree = sessions.tree(&self.previous.session);
        let mut prompts = Vec::new();
        if let Some(record) = &self.previous.record {
            prompts = tree.copy_up_to(record).await?;
        }
        prompts.extend(self.after_pause(tree).await?);
        Ok(Opening::Messages { prompts, place: Place::End, outputs: Vec::new() })
    }

    /// `None` if the request has a new message. The session's secret keeps the results from being guessed.
    pub fn results_digest(&self) -> Option<String> {
        let digested = (&self.previous.session.secret, &self.responses);
        self.prompts.is_empty().then(|| fingerprint(&format!("{digested:?}"), 32))
    }

    /// Clients send their results again, unasked, when the answer to them fails or is cut off. A new branch would hide
    /// from the model what that answer's calls have done.
    async fn repeats_failed_turn(&self, tree: Tree<'_>, state: &State) -> std::result::Result<bool, Refusal> {
        let is_repeat =
            state.has_terms(|terms| terms.results_digest.is_some() && terms.results_digest == self.results_digest());
        let latest = if is_repeat { tree.last_unblocked_turn().await? } else { None };
        let Some(failed) = latest.filter(|turn| turn.can_be_retried() && turn.answer() == state.answer_began) else {
            return Ok(false);
        };
        let has_same_history = self.history_digest.is_none() || self.history_digest == failed.history_digest;
        if !has_same_history && !servers_calls(tree, failed).await?.is_empty() {
            return Err(Refusal::Invalid(CALLS_WOULD_BE_HIDDEN));
        }
        Ok(has_same_history)
    }

    /// The paused step as supplied history, with this request's results, and then the new messages. Nothing runs again.
    async fn after_pause(&self, tree: Tree<'_>) -> std::result::Result<Vec<Prompt>, Refusal> {
        let Some(record) = &self.previous.record else { return Ok(self.prompts.clone()) };
        let Some((step, closed_by)) = tree.paused_step(record).await? else { return Ok(self.prompts.clone()) };
        let mut results = step.results;
        for (_, open) in self.previous.interrupts() {
            let id = &open.tool_use.tool_use_id;
            let ended = closed_by.iter().flat_map(|closer| closer.outline.calls()).find(|call| call.tool_use_id == *id);
            let was_approved = ended.map(|call| call.declined.is_none());
            let (status, value) = match (self.response_to(open), was_approved) {
                (Some(Response::Result { value, .. }), _) => (ResultStatus::Success, value.clone()),
                (Some(Response::Approve(_)), Some(true)) | (Some(Response::Decline(_)), Some(false)) => continue,
                (Some(_), _) => return Err(Refusal::Invalid(APPROVAL_IS_OVER)),
                (None, Some(_)) if !open.is_for_client() => continue,
                (None, _) => (ResultStatus::Error, json!("The call got no answer, and the user went on.")),
            };
            results.retain(|result| result.tool_use_id != *id);
            results.push(ToolResult::new(id, status, value));
        }
        let calls = Message { tracking_id: new_uuid(), ..Message::clone(&step.message) };
        let answer = vec![calls, Message::new(Role::User, results.into_iter().map(Block::ToolResult).collect())];
        Ok([Prompt { answer, ..Prompt::default() }].into_iter().chain(self.prompts.clone()).collect())
    }
}

#[async_trait]
impl Intent for Continuation {
    async fn opening(
        &self,
        sessions: &Sessions,
        session: Option<&StoredSession>,
    ) -> std::result::Result<Opening, Refusal> {
        let session = session.filter(|found| found.overview.key == self.previous.session.overview.key);
        let session = session.ok_or(Refusal::NoSession)?;
        if session.is_running() {
            // Any opening will do for the wait, after which this is asked again.
            return Ok(Opening::Dismissal);
        }
        let state = state_of(session);
        let is_waiting = self.previous.interrupts().any(|(_, own)| state.interrupts().any(|open| open.id == own.id));
        let goes_on = is_waiting && self.revised.is_none();
        let (responses, prompts) = (self.responses.clone(), self.prompts.clone());
        Ok(match (&self.revised, &self.previous.record) {
            _ if goes_on && prompts.is_empty() => Opening::Responses(responses, self.approval.clone()),
            _ if goes_on => Opening::Messages { prompts, place: Place::End, outputs: responses },
            _ if self.repeats_failed_turn(sessions.tree(session), &state).await? => Opening::Retry,
            (Some(history), _) => Opening::Messages {
                prompts: history.clone(),
                place: Place::At(Position::default()),
                outputs: Vec::new(),
            },
            (None, record) => {
                let end = record.as_ref().map(|record| Position { message: record.last_message, turn: record.id });
                let prompts = self.after_pause(sessions.tree(session)).await?;
                Opening::Messages { prompts, place: Place::At(end.unwrap_or_default()), outputs: Vec::new() }
            }
        })
    }
}
