//! The lines of an export. A session may be larger than memory, so its line is written in pieces.

use std::sync::Arc;

use async_stream::try_stream;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{Stream, StreamExt, stream::BoxStream};
use serde::Serialize;
use serde_json::json;
use tokio::task::yield_now;

use super::{
    history::{PausedStep, turn_summary},
    openai,
    sessions::SessionSummary,
};
use crate::{
    conversation::Path,
    protocol::{AgentEvent, Component, Event, File, Message, to_json},
    session::{Export, state_of},
    store::{Result, StoredSession},
};

/// A multiple of three, so that the pieces' Base64 joins up.
const FILE_PIECE_BYTES: usize = 48 << 10;

type Pieces<'a> = BoxStream<'a, Result<String>>;

/// A line's fields before its lists.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Heading<'a> {
    #[serde(flatten)]
    overview: SessionSummary,
    user_id: &'a Option<String>,
    /// The end of the active path.
    #[serde(skip_serializing_if = "Option::is_none")]
    active_message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    paused_step: Option<PausedStep>,
    /// What the user said to a turn that has not ended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pending_messages: Vec<Arc<Message>>,
}

#[derive(Serialize)]
struct ExportedMessage<'a> {
    #[serde(flatten)]
    message: &'a Message,
    /// The `trackingId` of the message before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<String>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    components: &'a [Component],
}

pub fn lines(mut export: Export, first: Option<StoredSession>) -> impl Stream<Item = Result<String>> {
    try_stream! {
        let mut next = first;
        while let Some(session) = next {
            yield left_open(&heading(&export, &session).await?);
            let lists = [messages(&export, &session), turns(&export, &session), files(&export, &session)];
            for (name, items) in ["messages", "turns", "files"].into_iter().zip(lists) {
                yield format!(",\"{name}\":[");
                for await piece in items {
                    yield piece?;
                }
                yield "]".into();
            }
            yield if export.is_deleted(&session).await? { ",\"deleted\":true}\n" } else { "}\n" }.into();
            next = export.next_session().await?;
        }
    }
}

/// An object that more fields can follow.
fn left_open(object: &impl Serialize) -> String {
    let mut json = to_json(object);
    json.pop();
    json
}

async fn heading<'a>(export: &Export, session: &'a StoredSession) -> Result<Heading<'a>> {
    let opening = export.in_line(export.sessions.tree(session).opening_events()).await?;
    let prompt = |event| match event {
        Event::Agent(AgentEvent::MessageAdded { message }) if message.is_prompt() => Some(message),
        _ => None,
    };
    Ok(Heading {
        overview: session.overview.clone().into(),
        user_id: &session.owner,
        active_message: export.tracking_id(session, session.head.message).await?,
        paused_step: state_of(session)
            .open_step()
            .map(|step| PausedStep { message: step.message, results: step.results }),
        pending_messages: opening.into_iter().filter_map(prompt).collect(),
    })
}

fn messages<'a>(export: &'a Export, session: &'a StoredSession) -> Pieces<'a> {
    let pieces = try_stream! {
        let (mut last_id, mut last_tracking_id, mut separator) = (0, None, "");
        loop {
            let nodes = export.messages_after(session, last_id).await?;
            if nodes.is_empty() {
                break;
            }
            for node in nodes {
                let parent = if node.parent == last_id {
                    last_tracking_id
                } else {
                    export.tracking_id(session, node.parent).await?
                };
                let message = ExportedMessage { message: &node.message, parent, components: &node.components };
                yield format!("{separator}{}", to_json(&message));
                (last_id, last_tracking_id, separator) = (node.id, Some(node.message.tracking_id.clone()), ",");
            }
        }
    };
    pieces.boxed()
}

fn turns<'a>(export: &'a Export, session: &'a StoredSession) -> Pieces<'a> {
    let pieces = try_stream! {
        let (mut last_id, mut separator, tree) = (0, "", export.sessions.tree(session));
        let has_notes = export.in_line(tree.may_have_notes()).await?;
        loop {
            let records = export.turns_after(session, last_id).await?;
            let Some((newest, _)) = records.last() else { break };
            last_id = *newest;
            for record in records.into_iter().filter_map(|(_, record)| record) {
                let note = if has_notes { export.in_line(tree.note(record.id)).await? } else { None };
                let mut turn = json!(turn_summary(&Path { turns: vec![record], ..Path::default() }, 0));
                if let Some(note) = note {
                    turn["request"] = openai::exported_request(note);
                }
                yield format!("{separator}{turn}");
                separator = ",";
            }
        }
    };
    pieces.boxed()
}

fn files<'a>(export: &'a Export, session: &'a StoredSession) -> Pieces<'a> {
    let pieces = try_stream! {
        let (store, key) = (&export.sessions.store, session.overview.key);
        let (mut last_id, mut separator) = (String::new(), "");
        loop {
            let ids = export.in_line(store.file_ids(key, &last_id)).await?;
            let Some(last) = ids.last() else { break };
            last_id = last.clone();
            for id in ids {
                let Some(File { info, content, .. }) = export.in_line(store.file(key, &id)).await? else { continue };
                yield format!("{separator}{},\"data\":\"", left_open(&info));
                for piece in content.chunks(FILE_PIECE_BYTES) {
                    yield BASE64_STANDARD.encode(piece);
                    // A quick client never makes this task wait, and turns share its thread.
                    yield_now().await;
                }
                yield "\"}".into();
                separator = ",";
            }
        }
    };
    pieces.boxed()
}
