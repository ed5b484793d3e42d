//! Waiting for a turn's end, and what both routes make of it.

use std::collections::HashMap;

use axum::http::StatusCode;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::start::Running;
use crate::{
    http::{
        Api,
        error::{ApiError, Result},
    },
    protocol::{AgentEvent, Batch, CallOutcome, Event, StopReason},
    session::{Ended, Refusal},
};

/// Why an answer is not whole, as Chat Completions and as Responses call it.
pub fn shortfall(stop_reason: StopReason) -> Option<(&'static str, &'static str)> {
    match stop_reason {
        StopReason::MaxTokens | StopReason::ModelContextWindowExceeded | StopReason::PauseTurn => {
            Some(("length", "max_output_tokens"))
        }
        StopReason::LimitTurns => Some(("length", "max_tool_calls")),
        StopReason::ContentFiltered | StopReason::Refusal | StopReason::GuardrailIntervened => {
            Some(("content_filter", "content_filter"))
        }
        _ => None,
    }
}

/// Clients parse the whole text, and a model may have put a fence around its JSON.
pub fn bare_json(reply: &str, output: &Value) -> String {
    if serde_json::from_str::<IgnoredAny>(reply).is_ok() { reply.into() } else { output.to_string() }
}

pub fn cancelled() -> ApiError {
    ApiError::new(StatusCode::CONFLICT, "cancelled", "The turn was cancelled before its answer was whole.").final_one()
}

impl Api {
    /// Shows every event of the turn to `show`, and fails if the turn does.
    pub(super) async fn read_to_end(&self, running: &mut Running, mut show: impl FnMut(Event)) -> Result<()> {
        let mut started = HashMap::new();
        let failure = 'turn: loop {
            let batches = match running.cursor.next().await {
                Ok(batches) => batches,
                Err(Ended::TurnOver) => return Ok(()),
                // The turn may go on, or may have started a call that this reader has not seen.
                Err(Ended::Cut(why)) => return Err(ApiError::from(why).final_one()),
            };
            for (_, event) in batches.iter().flat_map(Batch::read) {
                let event = event.ok_or_else(|| ApiError::from(Refusal::Damaged).final_one())?;
                match &event {
                    Event::Agent(AgentEvent::BeforeToolCall { tool_use })
                        if !running.description.was_run_by_client(tool_use) =>
                    {
                        started.insert(tool_use.tool_use_id.clone(), tool_use.name.clone());
                    }
                    Event::Agent(AgentEvent::AfterToolCall { tool_use, outcome: CallOutcome::Refused, .. }) => {
                        started.remove(&tool_use.tool_use_id);
                    }
                    Event::Error(error) => break 'turn ApiError::failed_turn(error.clone()),
                    _ => {}
                }
                show(event);
            }
        };
        let catalog = self.sessions.services.tools.catalog().await;
        let has_only_read = started.values().all(|name| catalog.only_reads(name));
        Err(if has_only_read { failure } else { failure.final_one() })
    }
}
