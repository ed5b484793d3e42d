//! One step: the calls of an assistant message, from their plans to the message with their results.

use std::sync::Arc;

use futures_util::future::join_all;

use super::{
    Halt, Turn,
    call_plan::{CallPlan, PlannedCall},
    state::CallStatus,
    tool_run::Finished,
};
use crate::{
    intervention::ApprovalRequest,
    protocol::{AgentEvent, Approver, Block, Interrupt, Message, ResultBlock, Role, ToolUse, new_uuid},
    tool::{Catalog, Mounted},
};

const NOBODY_TO_APPROVE: &str = "The call was refused: it needs approval, and this client has no way to give one.";

pub enum StepEnd {
    ModelIsNext,
    DirectCallMade,
    Paused,
}

impl Turn {
    /// Runs the open step, if there is one. Calls that wait for someone are put to them once the others have run.
    pub(super) async fn run_step(&mut self) -> Result<StepEnd, Halt> {
        let Some(step) = &self.progress.step else { return Ok(StepEnd::ModelIsNext) };
        let (is_direct, catalog) = (step.message.is_direct_call(), self.catalog().await);
        let planned = join_all(step.calls.iter().map(|own| self.plan_call(own, &catalog))).await;
        let (to_pause, to_start): (Vec<_>, Vec<_>) =
            planned.into_iter().flatten().partition(|planned| planned.pauses());

        let has_side_effects = to_start.iter().any(PlannedCall::has_side_effects);
        let can_hand_over = self.scope.session_id.is_some() && !self.state.has_terms(|terms| terms.ends_with_request);
        if has_side_effects && can_hand_over && self.services.handing_over.is_cancelled() {
            return Err(Halt::HandOver);
        }
        let started = to_start.into_iter().filter_map(|planned| self.start_call(planned)).collect();
        self.outbox.save(&self.state);
        if has_side_effects {
            // No crash may lose the record that these calls can have run.
            self.outbox.wait_for_disk().await;
        }
        self.run_side_by_side(started).await;

        to_pause.into_iter().for_each(|planned| self.pause_call(planned, is_direct));
        if self.progress.step.iter().any(|step| step.interrupts().next().is_some()) {
            self.pin_tools(&catalog);
            return Ok(StepEnd::Paused);
        }
        self.finish_step();
        Ok(if is_direct { StepEnd::DirectCallMade } else { StepEnd::ModelIsNext })
    }

    /// Gives the call if it is to run, and otherwise gives it its result.
    fn start_call(
        &mut self,
        PlannedCall { call, interventions, plan }: PlannedCall,
    ) -> Option<(ToolUse, Arc<Mounted>)> {
        self.emit_interventions(interventions);
        match plan {
            CallPlan::Run(tool) => {
                let call = self.pass_rate_limit(call)?;
                self.emit(AgentEvent::BeforeToolCall { tool_use: call.clone() });
                return Some((call, tool));
            }
            CallPlan::RunAgain(tool) => return Some((call, tool)),
            CallPlan::ReportUnknown => {
                self.finish_call(Finished::cut_short(call, None, "The server stopped during the call"))
            }
            CallPlan::Refuse(why) => self.refuse_call(Finished::refused(call, why)),
            CallPlan::RefuseAgain(why) => self.finish_call(Finished::refused(call, why)),
            CallPlan::Ask(_) | CallPlan::LeaveToClient => {}
        }
        None
    }

    fn pass_rate_limit(&mut self, call: ToolUse) -> Option<ToolUse> {
        let now = self.services.clock.now();
        // A transient session lasts for one answer, and so would limit nothing.
        let user_id = self.scope.context.user_id.as_ref().filter(|_| self.state.has_terms(|terms| terms.is_transient));
        let admitted = match user_id {
            Some(user_id) => self.services.tool_limit.admit_for_user(user_id, now, &call.tool_use_id),
            None => self.services.tool_limit.admit(&mut self.state.tool_times, now, &call.tool_use_id),
        };
        let Err(denial) = admitted else { return Some(call) };
        let why = denial.reason.clone();
        self.emit_interventions([denial]);
        self.refuse_call(Finished::refused(call, why));
        None
    }

    fn pause_call(&mut self, PlannedCall { call, interventions, plan }: PlannedCall, is_direct: bool) {
        self.emit_interventions(interventions);
        match plan {
            CallPlan::Ask(ApprovalRequest { intervention, approver }) => {
                let (name, reason) = (intervention.name.clone(), intervention.reason.clone());
                self.emit_interventions([intervention]);
                // A direct call cannot pause: its caller approves it beforehand or not at all.
                if is_direct {
                    return self.refuse_call(Finished::declined(call, Some(reason)));
                }
                if self.state.has_terms(|terms| terms.refuses_approvals) {
                    return self.refuse_call(Finished::refused(call, NOBODY_TO_APPROVE.into()));
                }
                self.interrupt(call, name, reason, approver);
            }
            _ => {
                let Some(call) = self.pass_rate_limit(call) else { return };
                let reason = format!("{} runs in the client.", call.name);
                self.interrupt(call, Interrupt::CLIENT_TOOL.into(), reason, Approver::User);
            }
        }
    }

    fn interrupt(&mut self, tool_use: ToolUse, name: String, reason: String, approver: Approver) {
        self.emit(AgentEvent::Interrupt { interrupt: Interrupt { id: new_uuid(), name, reason, tool_use, approver } });
    }

    /// While the step is paused, a name may pass to another MCP server's tool. An approval must not pass with it.
    fn pin_tools(&mut self, catalog: &Catalog) {
        for own in self.progress.step.iter_mut().flat_map(|step| &mut step.calls) {
            own.tool = catalog.find(&own.call.name, &self.scope.context).map(|tool| tool.definition.qualified_name());
        }
    }

    fn refuse_call(&mut self, refused: Finished) {
        self.log_call(&refused);
        self.emit_whole_call(refused);
    }

    pub(super) fn finish_call(&mut self, finished: Finished) {
        self.log_call(&finished);
        self.emit_result(finished);
    }

    fn log_call(&self, finished: &Finished) {
        let own = self.progress.step.as_ref().and_then(|step| step.find(&finished.call.tool_use_id));
        self.services.log_call(finished, &self.scope, own.and_then(|own| own.approval.as_ref()));
    }

    /// For a call that this turn did not run.
    pub(super) fn emit_whole_call(&mut self, finished: Finished) {
        self.emit(AgentEvent::BeforeToolCall { tool_use: finished.call.clone() });
        self.emit_result(finished);
    }

    fn emit_result(
        &mut self,
        Finished { call, tool, result, outcome, took, interventions, declined, client_id, files }: Finished,
    ) {
        let component = tool.and_then(|tool| tool.component(&call, &result));
        self.outbox.keep_files(files);
        let (result, duration_ms) = (ResultBlock { tool_result: result }, took.as_millis() as u64);
        self.emit_interventions(interventions);
        self.emit(AgentEvent::AfterToolCall {
            tool_use: call,
            result: result.clone(),
            outcome,
            duration_ms,
            declined,
            client_id,
        });
        self.emit(AgentEvent::ToolResult { result });
        component.into_iter().for_each(|component| self.emit(AgentEvent::Component(component)));
    }

    /// Gives a result to every call that lacks one, and finishes the step.
    pub(super) fn cut_step_short(&mut self, why: &str) {
        let tools = self.stop_running();
        for own in self.progress.step.clone().into_iter().flat_map(|step| step.calls) {
            match own.status {
                CallStatus::Due | CallStatus::Waiting(_) => {
                    self.refuse_call(Finished::refused(own.call, format!("The call did not run: {why}.")))
                }
                CallStatus::Started(call) => {
                    let tool = tools.iter().find(|tool| tool.name() == call.name).cloned();
                    self.finish_call(Finished::cut_short(call, tool, &format!("The call was stopped because {why}")));
                }
                CallStatus::Finished(..) => {}
            }
        }
        self.finish_step();
    }

    /// Adds the step's two messages, if there is a step: the calls, and their results in call order.
    pub(super) fn finish_step(&mut self) {
        let Some(step) = &self.progress.step else { return };
        let results = step.results().map(|(_, result, _)| Block::ToolResult(result.clone()));
        let (calls, results) = (step.message.clone(), Arc::new(Message::new(Role::User, results.collect())));
        self.emit(AgentEvent::AfterTools { message: results.clone() });
        self.add_message(calls);
        self.add_message(results);
    }
}
