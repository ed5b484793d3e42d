//! Whether an opening fits the session as it is, and whether this caller may make it.

use super::{Caller, Refusal, Sessions};
use crate::{
    agent::{Approval, InterruptResponse, Opening, State},
    protocol::Context,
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
        opening: &Opening,
        session: Option<&StoredSession>,
        state: &State,
    ) -> Result<(), Refusal> {
        let status = session.map(|session| session.summary.status);
        match opening {
            Opening::Message(_) => Ok(()),
            Opening::Regenerate if status != Some(Status::Running) && state.since_prompt == 0 => {
                Err(Refusal::NothingToRegenerate)
            }
            Opening::Regenerate => Ok(()),
            Opening::Responses(..) if status != Some(Status::Interrupted) => Err(Refusal::NothingToAnswer),
            Opening::Responses(responses, approval) => check_responses(responses, approval, state),
            Opening::Call { name, approval, .. } => {
                self.check_call(caller, name, approval.as_ref(), &state.context).await?;
                if status == Some(Status::Interrupted) { Err(Refusal::ApprovalPending) } else { Ok(()) }
            }
        }
    }

    async fn check_call(
        &self,
        caller: &Caller,
        name: &str,
        approval: Option<&Approval>,
        context: &Context,
    ) -> Result<(), Refusal> {
        let catalog = self.agent.tools.catalog().await;
        let tool = catalog.find(name, context).ok_or_else(|| Refusal::NoTool(name.chars().take(100).collect()))?;
        match (self.agent.policies.gate(tool), approval) {
            _ if !caller.is_trusted() && !catalog.is_form_target(name, context) => Err(Refusal::Forbidden(FORMS_ONLY)),
            (Some(needed), _) if needed > caller.approval().rank => Err(Refusal::Forbidden(BACKEND_ONLY)),
            (Some(_), None) => Err(Refusal::Forbidden(NEEDS_APPROVAL)),
            _ => Ok(()),
        }
    }
}

fn check_responses(responses: &[InterruptResponse], approval: &Approval, state: &State) -> Result<(), Refusal> {
    let open: Vec<_> = state.interrupts().collect();
    let response_to = |id: &String| responses.iter().find(|response| response.interrupt_id == *id);
    if open.is_empty() {
        return Err(Refusal::NothingToAnswer);
    }
    if responses.len() != open.len() || open.iter().any(|open| response_to(&open.id).is_none()) {
        return Err(Refusal::WrongResponses(open.iter().map(|open| open.id.as_str()).collect::<Vec<_>>().join(", ")));
    }
    let is_approved = |id| response_to(id).is_some_and(|response| response.approve);
    if open.iter().any(|open| open.approver > approval.rank && is_approved(&open.id)) {
        return Err(Refusal::Forbidden(BACKEND_ONLY));
    }
    Ok(())
}
