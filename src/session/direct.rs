//! Tool calls that a caller makes itself. Each is a turn with no model call, in a session or outside any.

use std::sync::Arc;

use super::{Caller, Ended, Refusal, Sessions, Started, TurnRequest};
use crate::{
    agent::{Approval, History, Opening, State, Turn},
    protocol::{Action, AgentEvent, Batch, Context, Event, Scope, ToolResult},
};

pub const BACKEND_ONLY: &str = "Only a trusted back end can approve this call. Send the approval with one of API_KEYS.";
const NEEDS_APPROVAL: &str = "This tool needs approval. Send approved: true, as a caller who may approve it.";
const FORMS_ONLY: &str = "A user may call directly only the tools that a form submits to. Ask in a message instead.";

impl Sessions {
    pub async fn call_tool(self: &Arc<Self>, caller: &Caller, request: TurnRequest) -> Result<ToolResult, Refusal> {
        let mut batches = Vec::new();
        // A key is kept with its turn, so a call that has one gets a session.
        if request.session_id.is_some() || request.idempotency.is_some() {
            let Started { mut cursor, session_id, turn, .. } = self.start(caller, request).await?;
            loop {
                match cursor.next().await {
                    Ok(more) => batches.extend(more),
                    Err(Ended::TurnOver) => break,
                    Err(Ended::Cut(why)) => return Err(Refusal::CutOff { why: why.into(), session_id, turn }),
                }
            }
        } else {
            batches.extend(self.call_outside_session(caller, request).await?);
        }
        result_in(&batches)
    }

    pub(super) async fn check_call(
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

    async fn call_outside_session(&self, caller: &Caller, request: TurnRequest) -> Result<Option<Batch>, Refusal> {
        let context = self.context_for(caller, request.context.as_ref(), None)?;
        if let Opening::Call { name, approval, .. } = &request.opening {
            self.check_call(caller, name, approval.as_ref(), &context).await?;
        }
        if self.is_draining() {
            return Err(Refusal::Draining);
        }
        let slot = self.slots.clone().try_acquire_owned().map_err(|_| Refusal::Overloaded)?;
        self.turn_limit.admit(context.user_id.as_ref()).map_err(Refusal::RateLimited)?;
        let scope = Scope { session_id: None, context: context.clone() };
        let (screened, _hold) = self.ahead_of_drain(self.agent.screen(request.opening, &scope)).await?;
        let state = State { context, ..State::default() };
        let mut turn = Turn::new(self.agent.clone(), None, 1, state, History::default(), &request.trail.parent);
        // A task of its own: hanging up cancels nothing.
        let call = self.runners.spawn(async move {
            let (outbox, _slot) = (turn.outbox(), slot);
            let outcome = match turn.open(screened).verdict {
                Some(stop_reason) => Ok(stop_reason),
                None => turn.run().await,
            };
            turn.close(outcome);
            outbox.take().map(|parcel| parcel.batch)
        });
        call.await.map_err(|_| Refusal::Draining)
    }
}

fn result_in(batches: &[Batch]) -> Result<ToolResult, Refusal> {
    let mut problem = String::new();
    for (_, event) in batches.iter().flat_map(Batch::events) {
        match event {
            Event::Agent(AgentEvent::ToolResult { result }) => return Ok(result.tool_result),
            // A policy asked for an approval that the settings alone did not foretell.
            Event::Agent(AgentEvent::Intervention(note)) if note.action == Action::Confirm => {
                return Err(Refusal::Forbidden(NEEDS_APPROVAL));
            }
            Event::Agent(AgentEvent::Intervention(note)) => problem = note.reason,
            Event::Error(error) => problem = error.message,
            _ => {}
        }
    }
    Ok(ToolResult::error("", problem))
}
