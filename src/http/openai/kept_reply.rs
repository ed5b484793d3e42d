//! What an earlier turn said, and the calls that the server ran in it.

use std::collections::HashSet;

use super::input::Entry;
use crate::{
    conversation::TurnRecord,
    protocol::{AgentEvent, CallOutcome, Event, ToolResult, ToolUse},
    session::{Refusal, Tree},
};

#[derive(Default)]
pub struct KeptReply {
    pub text: String,
    pub calls: Vec<(ToolUse, ToolResult, CallOutcome)>,
    /// The turn that it went on from, unless the client ran a tool in between.
    follows: Option<TurnRecord>,
}

impl KeptReply {
    pub async fn of(tree: Tree<'_>, record: TurnRecord) -> Result<Self, Refusal> {
        let before = tree.record(record.base.turn).await?;
        let waited = before.iter().flat_map(|before| before.outline.interrupts()).filter(|open| open.is_for_client());
        let mut clients = HashSet::<String>::from_iter(waited.map(|open| open.tool_use.tool_use_id.clone()));
        let follows = before.filter(|_| record.continues.is_some() && clients.is_empty());
        let mut reply = Self { follows, ..Self::default() };
        for event in tree.replay_turn(record).await? {
            match event {
                // A model may use a call's id again.
                Event::Agent(AgentEvent::BeforeModelCall) => clients.clear(),
                Event::Agent(AgentEvent::ModelMessage { message, .. }) => reply.text += &message.text(),
                Event::Agent(AgentEvent::AfterToolCall { tool_use, result, outcome, .. })
                    if !clients.contains(&tool_use.tool_use_id) =>
                {
                    reply.calls.push((tool_use, result.tool_result, outcome))
                }
                _ => {}
            }
        }
        Ok(reply)
    }
}

/// Those that may have run in the turn, and in the turns before it since the client last ran a tool.
pub async fn servers_calls(tree: Tree<'_>, record: TurnRecord) -> Result<Vec<Entry>, Refusal> {
    let (mut calls, mut next) = (Vec::new(), Some(record));
    // Reading a turn reads its whole supplied history, so one with nothing to give is passed over.
    while let Some(record) = next.filter(|turn| turn.continues.is_some() || turn.outline.calls().next().is_some()) {
        let reply = KeptReply::of(tree, record).await?;
        let ran = reply.calls.into_iter().filter(|(.., outcome)| *outcome != CallOutcome::Refused);
        calls.splice(..0, ran.map(|(call, result, _)| Entry::Call(call, Some(result))));
        next = reply.follows;
    }
    Ok(calls)
}
