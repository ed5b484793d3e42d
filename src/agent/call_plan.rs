//! What is to happen to each call of a step: it runs, it is refused, or it waits for approval or for the client.

use std::sync::Arc;

use super::{
    Turn,
    state::{CallStatus, StepCall},
};
use crate::{
    intervention::{ApprovalRequest, Subject, ToolCall},
    protocol::{Action, Intervened, Stage, ToolUse},
    tool::{Catalog, Mounted},
};

const UNCHECKED: &str = "The call did not run, because a check that it needs is unavailable. Try again later.";
const NO_TOKEN: &str = "The call did not run: this tool acts with the user's own token, which this turn does not have. \
    Either the request brought none, or the server has restarted since. It can run once the user asks again, signed in.";

pub struct PlannedCall {
    /// With its input as the policies left it.
    pub call: ToolUse,
    pub interventions: Vec<Intervened>,
    pub plan: CallPlan,
}

pub enum CallPlan {
    Run(Arc<Mounted>),
    /// It only reads, and an earlier process had started it.
    RunAgain(Arc<Mounted>),
    /// An earlier process had started it, and it may have taken effect.
    ReportUnknown,
    Refuse(String),
    /// As for `RunAgain`, but this process cannot run it.
    RefuseAgain(String),
    Ask(ApprovalRequest),
    LeaveToClient,
}

impl PlannedCall {
    pub fn pauses(&self) -> bool {
        matches!(self.plan, CallPlan::Ask(_) | CallPlan::LeaveToClient)
    }

    pub fn has_side_effects(&self) -> bool {
        matches!(&self.plan, CallPlan::Run(tool) if !tool.definition.is_read_only)
    }
}

impl Turn {
    /// `None` for a call that has finished or is waiting.
    pub(super) async fn plan_call(&self, own: &StepCall, catalog: &Catalog) -> Option<PlannedCall> {
        let tool = catalog.find(&own.call.name, &self.scope.context).cloned();
        let (mut call, mut interventions) = (own.call.clone(), Vec::new());
        let plan = match (&own.status, tool) {
            (CallStatus::Finished(..) | CallStatus::Waiting(_), _) => return None,
            (CallStatus::Started(started), tool) => {
                call = started.clone();
                tool.filter(|tool| tool.definition.is_read_only).map_or(CallPlan::ReportUnknown, CallPlan::RunAgain)
            }
            (CallStatus::Due, None) => {
                CallPlan::Refuse(format!("Unknown tool {:?}: it was not found among the tools on offer.", call.name))
            }
            (CallStatus::Due, Some(tool)) => match self.review_call(own, &tool, &mut call, &mut interventions).await {
                Ok(request) => match still_needed(request, own, &call) {
                    Some(request) => CallPlan::Ask(request),
                    None if tool.definition.is_for_client() => CallPlan::LeaveToClient,
                    None => CallPlan::Run(tool),
                },
                Err(why) => CallPlan::Refuse(why),
            },
        };
        // Not before an approval is asked for: the response to that brings a token of its own.
        let plan = match plan {
            CallPlan::Run(tool) if self.lacks_token_for(&tool) => CallPlan::Refuse(NO_TOKEN.into()),
            CallPlan::RunAgain(tool) if self.lacks_token_for(&tool) => CallPlan::RefuseAgain(NO_TOKEN.into()),
            plan => plan,
        };
        Some(PlannedCall { call, interventions, plan })
    }

    fn lacks_token_for(&self, tool: &Mounted) -> bool {
        self.caller_token.is_none()
            && tool.definition.handler.as_ref().is_some_and(|handler| handler.needs_caller_token())
    }

    /// Leaves in `call` the input that would run. Gives the policies' request for approval, or why the call is refused.
    async fn review_call(
        &self,
        own: &StepCall,
        tool: &Mounted,
        call: &mut ToolUse,
        interventions: &mut Vec<Intervened>,
    ) -> Result<Option<ApprovalRequest>, String> {
        if own.tool.as_ref().is_some_and(|approved| *approved != tool.definition.qualified_name()) {
            return Err(
                "The call did not run: its name now belongs to another tool than the one that was approved.".into()
            );
        }
        self.check_input(call, tool)?;
        let (policies, mut reviewed) = (&self.services.policies, ToolCall::new(call, tool));
        let mut review = policies.review(Subject::ToolCall(&mut reviewed), &self.scope).await;
        let is_changed = reviewed.input != call.input;
        if is_changed && review.denial().is_none() {
            // Moderation has seen only the input from before the change.
            let denial = policies.moderate_json(Stage::ToolCall, &reviewed.input);
            let tool_use_id = Some(call.tool_use_id.clone());
            review.interventions.extend(denial.map(|denial| Intervened { tool_use_id, ..denial }));
        }
        interventions.clone_from(&review.interventions);
        match review.denial() {
            Some(Intervened { failed: true, .. }) => return Err(UNCHECKED.into()),
            Some(Intervened { reason, .. }) => return Err(format!("A policy refused this call: {reason}")),
            None => {}
        }
        if is_changed {
            call.input =
                Some(reviewed.input).filter(|input| input.is_object()).ok_or("A policy left the input unusable.")?;
            self.check_input(call, tool)?;
        }
        Ok(review.request)
    }

    fn check_input(&self, call: &ToolUse, tool: &Mounted) -> Result<(), String> {
        call.input_error.clone().map_or_else(|| tool.check(&call.input), Err)?;
        if self.progress.repeats_unknown_call(call) {
            return Err(
                "Refused: the same call was cut short earlier in this answer, and its outcome is unknown.".into()
            );
        }
        Ok(())
    }
}

/// An approval covers only the input that its approver saw. For any other, the question is put again.
fn still_needed(request: Option<ApprovalRequest>, own: &StepCall, to_run: &ToolUse) -> Option<ApprovalRequest> {
    let Some(given) = &own.approval else { return request };
    let seen = own.approved.as_ref().map_or(&own.call, |approved| &approved.tool_use);
    if seen.input == to_run.input {
        return request.filter(|request| given.rank < request.approver);
    }
    request.or_else(|| {
        let approved = own.approved.clone()?;
        let intervention = Intervened {
            tool_use_id: Some(to_run.tool_use_id.clone()),
            ..Intervened::new(&approved.name, Stage::ToolCall, Action::Confirm, approved.reason)
        };
        Some(ApprovalRequest { intervention, approver: approved.approver })
    })
}
