//! Tool calls that a caller makes itself. Each is a turn with no model call, in a session or outside any.

use std::sync::Arc;

use super::{Caller, Ended, Refusal, Sessions, Started, TurnRequest, checks::NOT_APPROVED_AS_IT_WOULD_RUN};
use crate::{
    agent::{Base, History, Opening, Screened, Services, State, Turn},
    protocol::{AgentEvent, Batch, CallOutcome, Event, Scope, ToolResult},
};

impl Sessions {
    pub async fn call_tool(
        self: &Arc<Self>,
        caller: &Caller,
        request: TurnRequest,
        call: Opening,
    ) -> Result<(ToolResult, CallOutcome), Refusal> {
        // A key is kept with its turn, so a call that has one gets a session.
        let batches = if request.session_id.is_some() || request.idempotency.is_some() {
            read_to_end(self.start(caller, request, &call).await?).await?
        } else {
            self.call_outside_session(caller, request, call).await?
        };
        result_in(&batches)
    }

    async fn call_outside_session(
        &self,
        caller: &Caller,
        request: TurnRequest,
        call: Opening,
    ) -> Result<Vec<Batch>, Refusal> {
        let state = State { context: self.context_for(caller, request.context.as_ref(), None)?, ..State::default() };
        let agent = self.agent_for(caller, &request, &call, &state)?;
        self.check_opening(caller, &agent, &call, None, &state).await?;
        if self.is_draining() {
            return Err(Refusal::Draining);
        }
        let slot = self.slots.take(state.context.user_id.as_ref())?;
        self.turn_limit.admit(state.context.user_id.as_ref()).map_err(Refusal::RateLimited)?;
        let scope = Scope { session_id: None, context: state.context.clone() };
        let (screened, _holds_up_drain) =
            self.ahead_of_drain(self.services.screen(call, Default::default(), &state, &scope)).await?;
        let services = self.services.clone();
        let turn = Turn::new(services.clone(), agent, None, 1, state, History::default(), &request.trail.parent);
        let turn = turn.with_caller_token(request.caller_token);
        // A task of its own: hanging up cancels nothing.
        let call = self.runners.spawn(async move {
            let _slot = slot;
            run_unstored(&services, turn, screened).await
        });
        call.await.map_err(|_| Refusal::Draining)
    }
}

async fn read_to_end(Started { mut cursor, session_id, turn, .. }: Started) -> Result<Vec<Batch>, Refusal> {
    let mut batches = Vec::new();
    loop {
        match cursor.next().await {
            Ok(more) => batches.extend(more),
            Err(Ended::TurnOver) => return Ok(batches),
            Err(Ended::Cut(why)) => return Err(Refusal::CutOff { why: why.into(), session_id, turn }),
        }
    }
}

/// Runs a turn that no store keeps, and gives its events.
async fn run_unstored(services: &Services, turn: Box<Turn>, screened: Screened) -> Vec<Batch> {
    let (outbox, mut batches) = (turn.outbox_reader(), Vec::new());
    let act = async {
        if let Some(mut turn) = turn.open(screened, Base::default()).accept(services) {
            let outcome = turn.run().await;
            turn.close(outcome);
        }
    };
    let collect = async {
        while let Some(parcel) = outbox.next().await {
            outbox.confirm(parcel.batch.last);
            batches.push(parcel.batch);
        }
    };
    tokio::join!(act, collect);
    batches
}

fn result_in(batches: &[Batch]) -> Result<(ToolResult, CallOutcome), Refusal> {
    let mut problem = String::new();
    for (_, event) in batches.iter().flat_map(Batch::events) {
        match event {
            // A policy asked for an approval that the settings alone did not foretell.
            Event::Agent(AgentEvent::AfterToolCall { declined: Some(_), .. }) => {
                return Err(Refusal::Forbidden(NOT_APPROVED_AS_IT_WOULD_RUN));
            }
            Event::Agent(AgentEvent::AfterToolCall { result, outcome, .. }) => {
                return Ok((result.tool_result, outcome));
            }
            Event::Agent(AgentEvent::Intervention(intervention)) => problem = intervention.reason,
            Event::Error(error) => problem = error.message,
            _ => {}
        }
    }
    Ok((ToolResult::error("", problem), CallOutcome::Refused))
}
