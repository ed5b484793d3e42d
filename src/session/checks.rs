//! Whether an opening fits the session as it is, and whether this caller may make it.

use super::{Caller, Refusal, Sessions};
use crate::{
    agent::{Agent, Approval, InterruptResponse, Opening, Place, Response, State},
    protocol::{AgentEvent, Context, Event, Interrupt, rounded},
    store::{Status, StoredSession},
};

const BACKEND_ONLY: &str = "Only a trusted back end can approve this call. Send the approval with one of API_KEYS.";
const NEEDS_APPROVAL: &str = "This tool needs approval. Send approved: true, as a caller who may approve it.";
const FORMS_ONLY: &str = "A user may call directly only the tools that a form submits to. Ask in a message instead.";
pub const NOT_APPROVED_AS_IT_WOULD_RUN: &str = "This call needs approval, of the input that the policies leave. Send \
    that input with approved: true, as a caller who may approve it.";

impl Sessions {
    pub(super) async fn check_opening(
        &self,
        caller: &Caller,
        agent: &Agent,
        opening: &Opening,
        session: Option<&StoredSession>,
        state: &State,
    ) -> Result<(), Refusal> {
        let status = session.map(|session| session.overview.status);
        match opening {
            Opening::Messages { place: Place::InPlaceOf(named), .. } | Opening::Regenerate(Some(named)) => {
                self.check_message(session, named).await
            }
            Opening::Regenerate(None) if session.is_none() => Err(Refusal::NothingToRegenerate),
            Opening::Retry if matches!(status, None | Some(Status::Interrupted)) => Err(Refusal::NothingToRetry),
            Opening::Call { form: Some(_), .. } if session.is_none() => Err(Refusal::NoForm),
            Opening::Messages { .. } | Opening::Regenerate(None) | Opening::Retry | Opening::Dismissal => Ok(()),
            Opening::Responses(..) if status != Some(Status::Interrupted) => Err(Refusal::NothingToAnswer),
            Opening::Responses(responses, approval) => check_responses(responses, approval, state),
            Opening::Call { name, approval, .. } => {
                self.check_call(caller, agent, name, approval.as_ref(), &state.context).await?;
                if status == Some(Status::Interrupted) { Err(Refusal::ApprovalPending) } else { Ok(()) }
            }
        }
    }

    /// It comes before the wait, so that a request that names no message cancels nothing. The running turn's own
    /// question can be named too.
    async fn check_message(&self, session: Option<&StoredSession>, tracking_id: &str) -> Result<(), Refusal> {
        let tree = self.tree(session.ok_or(Refusal::NoMessage)?);
        let adds_it = |event: &Event| matches!(event, Event::Agent(AgentEvent::MessageAdded { message }) if message.tracking_id == tracking_id);
        if !tree.is_running() || tree.opening_events().await?.iter().any(adds_it) {
            return Ok(());
        }
        tree.named(tracking_id).await.map(drop)
    }

    pub(super) async fn check_edits(
        &self,
        agent: &Agent,
        responses: &[InterruptResponse],
        state: &State,
    ) -> Result<(), Refusal> {
        let catalog = agent.tools_among(self.services.tools.catalog().await);
        for InterruptResponse { interrupt_id, response } in responses {
            if let Response::Approve(Some(input)) = response
                && let Some(open) = state.interrupts().find(|open| open.id == *interrupt_id)
                && let Some(tool) = catalog.find(&open.tool_use.name, &state.context)
            {
                tool.check(&rounded(input.clone())).map_err(Refusal::InvalidInput)?;
            }
        }
        Ok(())
    }

    async fn check_call(
        &self,
        caller: &Caller,
        agent: &Agent,
        name: &str,
        approval: Option<&Approval>,
        context: &Context,
    ) -> Result<(), Refusal> {
        let catalog = agent.tools_among(self.services.tools.catalog().await);
        let tool = catalog.find(name, context).filter(|tool| !tool.definition.is_for_client());
        let tool = tool.ok_or_else(|| Refusal::NoTool(name.chars().take(100).collect()))?;
        match (self.services.policies.gate(tool), approval) {
            _ if !caller.is_trusted() && !catalog.is_form_target(name, context) => Err(Refusal::Forbidden(FORMS_ONLY)),
            (Some(needed), _) if needed > caller.approval().rank => Err(Refusal::Forbidden(BACKEND_ONLY)),
            (Some(_), None) => Err(Refusal::Forbidden(NEEDS_APPROVAL)),
            _ => Ok(()),
        }
    }
}

fn check_responses(responses: &[InterruptResponse], approval: &Approval, state: &State) -> Result<(), Refusal> {
    let open: Vec<_> = state.interrupts().collect();
    let response_to = |open: &Interrupt| Some(&responses.iter().find(|given| given.interrupt_id == open.id)?.response);
    let is_answered = |open: &&Interrupt| match response_to(open) {
        Some(Response::Approve(_)) => !open.is_for_client(),
        Some(Response::Result { .. }) => open.is_for_client(),
        Some(Response::Decline(_)) => true,
        None => false,
    };
    if open.is_empty() {
        return Err(Refusal::NothingToAnswer);
    }
    if responses.len() != open.len() || !open.iter().all(is_answered) {
        return Err(Refusal::WrongResponses(open.iter().map(|open| open.id.as_str()).collect::<Vec<_>>().join(", ")));
    }
    if open.iter().any(|open| open.approver > approval.rank && matches!(response_to(open), Some(Response::Approve(_))))
    {
        return Err(Refusal::Forbidden(BACKEND_ONLY));
    }
    Ok(())
}
