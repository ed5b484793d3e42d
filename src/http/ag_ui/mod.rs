//! The AG-UI protocol, as a view of the conversation.

mod events;
mod request;

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    response::Response,
};
pub(super) use events::Run;
use request::{AgUiRequest, RunInput};
use serde_json::Value;

use super::{
    Api, Shared,
    error::Result,
    files::FileUrls,
    frontend::{self, Chat, FrontEnd, Posted, Submitted},
};
use crate::{
    protocol::{Done, Event, StopReason, TurnStart},
    session::{Caller, state_of},
    store::Key,
};

impl Chat for Run {
    const SESSION_FIELD: &str = "threadId";
    type Extra = RunInput;

    fn read(body: &[u8]) -> Result<(Posted, RunInput)> {
        request::read(body)
    }
}

impl FrontEnd for Run {
    fn translate(&mut self, event: Event, out: &mut Vec<Value>) {
        self.push(event, out);
    }

    fn history(session: Key, events: Vec<Event>, urls: &FileUrls) -> Vec<Value> {
        Self::draw(session, events, urls)
    }

    fn needs_history(&mut self, event: &Event) -> Option<&mut Option<Vec<Value>>> {
        self.lacks_messages_for(event)
    }
}

impl Api {
    /// A run with nothing new gives the conversation, and then follows a running turn or reports an open interrupt.
    async fn catch_up(self: &Arc<Self>, caller: &Caller, input: RunInput) -> Result<Response> {
        let (session_id, session) = (input.thread_id.clone(), self.sessions.look_up(caller, &input.thread_id).await?);
        let (mut messages, mut cursor, mut done) = (Vec::new(), None, Done::default());
        if let Some(session) = &session {
            messages = frontend::history::<Run>(self, session, None).await?.0;
            if session.is_running() {
                cursor = self.sessions.read_turn(session, None, None).await?;
            } else {
                done.interrupts = state_of(session).interrupts().cloned().collect();
            }
        }
        if !done.interrupts.is_empty() {
            done.stop_reason = StopReason::Interrupt;
        }
        let run = Run::catching_up(session.map_or(0, |session| session.overview.key), input, messages);
        let empty_turn = [Event::Session(TurnStart::default()), Event::Done(done)];
        let first = if cursor.is_some() { Vec::new() } else { empty_turn.into() };
        Ok(frontend::stream(run, self, session_id, first, cursor))
    }
}

/// Run a turn for an AG-UI client
///
/// A run with no new message starts no turn, and gives the conversation.
#[utoipa::path(
    post, path = "/ag-ui", tag = "front ends", operation_id = "ag_ui_run",
    request_body = AgUiRequest,
    responses((status = 200, description = "AG-UI events", body = Object, content_type = "text/event-stream")),
)]
pub async fn run(State(api): Shared, caller: Caller, request: Request) -> Result<Response> {
    let Submitted { session_id, extra: input, started, .. } = Box::pin(api.submit::<Run>(&caller, request)).await?;
    let Some(started) = started else { return Box::pin(api.catch_up(&caller, input)).await };
    let run = Run::new(started.key, started.turn, started.kind, input);
    Ok(frontend::stream(run, &api, session_id, Vec::new(), Some(started.cursor)))
}
