//! The calls of one step: which may run, which are refused, and which wait for approval.

use std::sync::Arc;

use futures_util::future::join_all;

use super::{
    Halt, NOT_APPROVED, Turn,
    state::{CallStatus, Slot},
    tool_run::Finished,
};
use crate::{
    intervention::{Ruling, Subject, ToolCall},
    protocol::{
        AgentEvent, Approver, Block, Interrupt, Intervened, Message, ResultBlock, Role, ToolUse, new_uuid, now,
    },
    tool::{Catalog, Mounted},
};

/// A call that has been looked at, with its input as the policies left it.
struct Vetted {
    call: ToolUse,
    notes: Vec<Intervened>,
    fate: Fate,
}

enum Fate {
    Run(Arc<Mounted>),
    /// It only reads, and an earlier process had started it.
    RunAgain(Arc<Mounted>),
    /// An earlier process had started it, and it may have taken effect.
    Unknown,
    Refuse(String),
    Ask(Intervened, Approver),
}

impl Turn {
    /// Gives each call of the step a result, but for those that need approval. Says whether there are any.
    pub(super) async fn run_calls(&mut self) -> Result<bool, Halt> {
        let catalog = self.agent.tools.catalog().await;
        let slots = self.progress.step.iter().flat_map(|step| &step.calls);
        let vetted: Vec<_> = join_all(slots.map(|slot| self.vet(slot, &catalog))).await.into_iter().flatten().collect();
        let has_side_effects =
            vetted.iter().any(|call| matches!(&call.fate, Fate::Run(tool) if !tool.definition.is_read_only));
        if has_side_effects && self.scope.session_id.is_some() && self.agent.handing_over.is_cancelled() {
            return Err(Halt::HandOver);
        }

        let (mut starting, mut asking) = (Vec::new(), Vec::new());
        for Vetted { call, mut notes, fate } in vetted {
            if let Fate::Ask(request, approver) = fate {
                notes.push(request.clone());
                asking.push((
                    notes,
                    Interrupt { id: new_uuid(), name: request.name, reason: request.reason, tool_use: call, approver },
                ));
                continue;
            }
            self.note(notes);
            match fate {
                Fate::Run(tool) if self.admit(&call) => starting.push((call, tool)),
                Fate::RunAgain(tool) => starting.push((call, tool)),
                Fate::Unknown => {
                    self.finish_call(Finished::cut_short(call, None, "The server stopped during the call"))
                }
                Fate::Refuse(why) => self.refuse_call(call, why),
                Fate::Run(_) | Fate::Ask(..) => {}
            }
        }
        self.outbox.save(&self.state);
        if has_side_effects {
            // No crash may lose the record that these calls can have run.
            self.outbox.flush(true).await;
        }
        self.run_side_by_side(starting).await;
        for slot in self.progress.step.iter_mut().flat_map(|step| &mut step.calls).filter(|_| !asking.is_empty()) {
            slot.tool = catalog.find(&slot.call.name, &self.scope.context).map(|tool| tool.definition.qualified_name());
        }
        Ok(self.ask(asking))
    }

    async fn vet(&self, slot: &Slot, catalog: &Catalog) -> Option<Vetted> {
        let tool = catalog.find(&slot.call.name, &self.scope.context).cloned();
        let (mut call, mut notes) = (slot.call.clone(), Vec::new());
        let fate = match (&slot.status, tool) {
            (CallStatus::Finished(..) | CallStatus::Waiting(_), _) => return None,
            (CallStatus::Started(started), tool) => {
                call = started.clone();
                tool.filter(|tool| tool.definition.is_read_only).map_or(Fate::Unknown, Fate::RunAgain)
            }
            (CallStatus::Due, None) => {
                Fate::Refuse(format!("Unknown tool {:?}: it was not found among the tools on offer.", call.name))
            }
            (CallStatus::Due, Some(tool)) => {
                self.judge(slot, tool, &mut call, &mut notes).await.unwrap_or_else(Fate::Refuse)
            }
        };
        Some(Vetted { call, notes, fate })
    }

    async fn judge(
        &self,
        slot: &Slot,
        tool: Arc<Mounted>,
        call: &mut ToolUse,
        notes: &mut Vec<Intervened>,
    ) -> Result<Fate, String> {
        if slot.tool.as_ref().is_some_and(|approved| *approved != tool.definition.qualified_name()) {
            return Err(
                "The call did not run: its name now belongs to another tool than the one that was approved.".into()
            );
        }
        self.check(call, &tool)?;
        let mut judged = ToolCall::new(call, &tool);
        let verdict = self.agent.policies.judge(Subject::ToolCall(&mut judged), &self.scope).await;
        *notes = verdict.notes;
        if let Ruling::Deny(reason) = verdict.ruling {
            return Err(format!("A policy refused this call: {reason}"));
        }
        if judged.input != call.input {
            call.input =
                Some(judged.input).filter(|input| input.is_object()).ok_or("A policy left the input unusable.")?;
            self.check(call, &tool)?;
        }
        Ok(match verdict.ruling {
            Ruling::Confirm(request, needed) if slot.approval.as_ref().is_none_or(|given| given.rank < needed) => {
                Fate::Ask(request, needed)
            }
            _ => Fate::Run(tool),
        })
    }

    fn check(&self, call: &ToolUse, tool: &Mounted) -> Result<(), String> {
        call.input_error.clone().map_or_else(|| tool.check(&call.input), Err)?;
        if self.progress.unknown_outcomes.iter().any(|earlier| earlier.name == call.name && earlier.input == call.input)
        {
            return Err("Refused: the same call was cut short earlier in this turn, and its outcome is unknown.".into());
        }
        Ok(())
    }

    /// Records the call as started, or refuses it for the rate limit.
    fn admit(&mut self, call: &ToolUse) -> bool {
        let Err(note) = self.agent.tool_limit.admit(&mut self.state.tool_times, now(), &call.tool_use_id) else {
            self.emit(AgentEvent::BeforeToolCall { tool_use: call.clone() });
            return true;
        };
        let why = note.reason.clone();
        self.note([note]);
        self.refuse_call(call.clone(), why);
        false
    }

    /// Says whether the turn pauses. A direct call does not: its caller approves it beforehand or not at all.
    fn ask(&mut self, asking: Vec<(Vec<Intervened>, Interrupt)>) -> bool {
        let can_pause = self.progress.step.as_ref().is_some_and(|step| !step.message.is_direct_call());
        let pauses = can_pause && !asking.is_empty();
        for (notes, interrupt) in asking {
            self.note(notes);
            if can_pause {
                self.emit(AgentEvent::Interrupt { interrupt });
            } else {
                self.refuse_call(interrupt.tool_use, format!("{NOT_APPROVED}: {}", interrupt.reason));
            }
        }
        pauses
    }

    fn refuse_call(&mut self, call: ToolUse, why: String) {
        let refused = Finished::refused(call, why);
        self.record(&refused);
        self.announce_refusal(refused);
    }

    pub(super) fn announce_refusal(&mut self, refused: Finished) {
        self.emit(AgentEvent::BeforeToolCall { tool_use: refused.call.clone() });
        self.announce(refused);
    }

    pub(super) fn finish_call(&mut self, finished: Finished) {
        self.record(&finished);
        self.announce(finished);
    }

    fn announce(&mut self, finished: Finished) {
        let Finished { call, tool, result, outcome, took, notes } = finished;
        let component = tool.and_then(|tool| tool.component(&call, &result));
        let result = ResultBlock { tool_result: result };
        self.note(notes);
        self.emit(AgentEvent::AfterToolCall {
            tool_use: call,
            result: result.clone(),
            outcome,
            duration_ms: took.as_millis() as u64,
        });
        self.emit(AgentEvent::ToolResult { result });
        component.into_iter().for_each(|component| self.emit(AgentEvent::Component(component)));
    }

    fn record(&self, finished: &Finished) {
        let mut slots = self.progress.step.iter().flat_map(|step| &step.calls);
        let slot = slots.find(|slot| slot.call.tool_use_id == finished.call.tool_use_id);
        self.agent.record(finished, &self.scope, slot.and_then(|slot| slot.approval.as_ref()));
    }

    /// Gives a result to every call that lacks one, and finishes the step.
    pub(super) fn cut_calls_short(&mut self, why: &str) {
        let tools = self.stop_running();
        for slot in self.progress.step.clone().into_iter().flat_map(|step| step.calls) {
            match slot.status {
                CallStatus::Due | CallStatus::Waiting(_) => {
                    self.refuse_call(slot.call, format!("The call did not run: {why}."))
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
        let results = step.calls.iter().filter_map(|slot| match &slot.status {
            CallStatus::Finished(result, _) => Some(Block::ToolResult(result.clone())),
            _ => None,
        });
        let (calls, results) = (step.message.clone(), Arc::new(Message::new(Role::User, results.collect())));
        self.emit(AgentEvent::AfterTools { message: results.clone() });
        self.add(calls);
        self.add(results);
    }
}
