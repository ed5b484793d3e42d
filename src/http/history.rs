//! Reading a session: its active path, with how each turn and call ended.

use std::{collections::HashMap, sync::Arc};

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    Shared,
    error::Result,
    extract::{Query, Segment, page_limit, parameter},
    sessions::SessionSummary,
};
use crate::{
    agent::DEFAULT_AGENT,
    conversation::{CallRecord, Ending, Failure, Node, Path, TurnKind},
    outbound::encode_component,
    protocol::{Component, EventId, Interrupt, Intervened, Message, StopReason, ToolResult, Usage},
    session::{Caller, PAGE, PageSize, state_of},
};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    #[serde(flatten)]
    overview: SessionSummary,
    /// With `AGENTS_DIR`: that of its latest turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<String>,
    /// The active path, up to `lastEventId`.
    messages: Vec<Message>,
    /// The turns of this page, in order.
    turns: Vec<TurnSummary>,
    /// As `before`, it gives the page of older messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    older_cursor: Option<String>,
    /// While a turn runs, the id just before its `session` event.
    last_event_id: EventId,
    interrupts: Vec<Interrupt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    paused_step: Option<PausedStep>,
    /// Those of this page's calls, and of a paused step.
    components: Vec<Component>,
    /// Follows on from `lastEventId`.
    events_url: String,
}

/// It joins `messages` once each of its calls has a result.
#[derive(Serialize, ToSchema)]
pub struct PausedStep {
    pub message: Arc<Message>,
    pub results: Vec<ToolResult>,
}

/// It has either `stopReason` or `error`.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TurnSummary {
    turn_id: EventId,
    #[serde(skip_serializing_if = "Option::is_none")]
    stop_reason: Option<StopReason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Failure>,
    usage: Usage,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<serde_json::Value>,
    interventions: Vec<Intervened>,
    /// Those that ended in this turn.
    calls: Vec<CallRecord>,
    /// The turn in which its answer began, if that was an earlier one.
    #[serde(skip_serializing_if = "Option::is_none")]
    continues: Option<EventId>,
    /// The `trackingId` of the message that it ended on, if that is on this page.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_message: Option<String>,
    /// A reply that did not join the conversation, such as the refusal of blocked input.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_reply: Option<Arc<Message>>,
    /// Its answer has since been replaced, retried or continued.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    superseded: bool,
    /// Its input was blocked.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    blocked: bool,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ReadQuery {
    #[param(value_type = Option<u32>, minimum = 1)]
    limit: Option<String>,
    /// An earlier page's `olderCursor`.
    before: Option<String>,
}

/// Read a session and its latest messages
#[utoipa::path(
    get, path = "/sessions/{id}", tag = "sessions",
    params(("id" = String, Path), ReadQuery),
    responses((status = 200, description = "The session", body = Session)),
)]
pub async fn read(
    State(api): Shared,
    caller: Caller,
    Segment(id): Segment,
    Query(query): Query<ReadQuery>,
) -> Result<Json<Session>> {
    let session = api.sessions.find(&caller, &id).await?;
    let size = PageSize { messages: page_limit(query.limit.as_deref(), PAGE.messages)?, ..PAGE };
    let before = parameter("before", query.before.as_deref(), "the olderCursor of an earlier page", |text| {
        text.parse::<EventId>().ok()
    })?;
    let tree = api.sessions.tree(&session);
    let mut path = tree.page(before, size).await?;
    tree.add_submissions(&mut path.nodes).await?;
    tree.add_feedback(&mut path.nodes).await?;
    let children = tree.children_around(&path.nodes).await?;

    let last_event_id = if session.is_running() { session.turn - 1 } else { session.last_event };
    let events_url = format!("/sessions/{}/events?lastEventId={last_event_id}", encode_component(&id));
    let drawn =
        path.nodes.iter().map(|node| &node.components).chain(path.open_step.iter().map(|step| &step.components));
    let state = state_of(&session);
    Ok(Json(Session {
        agent: api.sessions.services.agents.has_folder().then(|| state.agent.clone().unwrap_or(DEFAULT_AGENT.into())),
        messages: messages(&path.nodes, &children, before.is_none()),
        turns: (0..path.turns.len()).map(|index| turn_summary(&path, index)).collect(),
        older_cursor: path.older_cursor().map(|id| id.to_string()),
        interrupts: state.interrupts().filter(|_| !session.is_running()).cloned().collect(),
        components: drawn.flatten().cloned().collect(),
        paused_step: path.open_step.map(|step| PausedStep { message: step.message, results: step.results }),
        events_url: api.stream_url(&events_url, &session.secret),
        overview: session.overview.into(),
        last_event_id,
    }))
}

/// Each with its place among its siblings. One that is damaged is left out.
fn messages(nodes: &[Node], children: &HashMap<EventId, Vec<String>>, is_latest_page: bool) -> Vec<Message> {
    let last = nodes.last().filter(|_| is_latest_page).map(|last| last.id);
    let show = |node: &Node| {
        let mut message = Message::clone(&node.message);
        if let Some(versions) = children.get(&node.parent).filter(|siblings| siblings.len() > 1) {
            message.metadata.get_or_insert_default().versions = versions.clone();
        }
        if let Some(next) = children.get(&node.id).filter(|_| Some(node.id) == last) {
            message.metadata.get_or_insert_default().next = next.clone();
        }
        message
    };
    nodes.iter().filter(|node| !node.message.content.is_empty()).map(show).collect()
}

pub fn turn_summary(path: &Path, index: usize) -> TurnSummary {
    let turn = &path.turns[index];
    let (stop_reason, error) = match turn.ending.clone() {
        Ending::Stopped(stop_reason) => (Some(stop_reason), None),
        Ending::Failed(failure) => (None, Some(failure)),
    };
    let last_message = path.nodes.binary_search_by_key(&turn.last_message, |node| node.id).ok();
    TurnSummary {
        turn_id: turn.id,
        stop_reason,
        error,
        usage: turn.usage,
        agent: turn.agent.clone(),
        output: turn.output.clone(),
        interventions: turn.outline.interventions().cloned().collect(),
        calls: turn.outline.calls().cloned().collect(),
        continues: turn.continues,
        last_message: last_message.map(|index| path.nodes[index].message.tracking_id.clone()),
        last_reply: turn.outline.unkept_reply().cloned(),
        superseded: path.is_superseded(index),
        blocked: turn.kind == TurnKind::Blocked,
    }
}
