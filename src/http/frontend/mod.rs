//! What the views for other protocols share. See [`FrontEnd`] and [`Chat`].

mod content;
mod intent;
mod posted;
mod view;

use std::sync::Arc;

use axum::extract::Request;
pub use content::{Content, Unusable, content, content_of};
pub use posted::{
    Envelope, Posted, PostedMessage, PostedResponse, Tail, UserMessage, parse_raw, small_exact_value, small_value,
};
use serde_json::Value;
pub use view::{history, stream};

use super::{
    Api,
    error::{ApiError, Result},
    files::FileUrls,
};
use crate::{
    protocol::{Event, EventId},
    session::{Caller, PageSize, Refusal, Started},
    store::{Idempotency, Key},
};

/// These clients draw a whole conversation, and post it back.
pub const HISTORY_PAGE: PageSize = PageSize { messages: 10_000, bytes: 16 << 20 };
/// The trailer of the AI SDK's streams and of OpenAI's.
pub const DONE_FRAME: &str = "data: [DONE]\n\n";
const ANSWER_PREFIX: &str = "turn-";

/// A protocol's view of the log.
pub trait FrontEnd: Send + 'static {
    /// Follows a stream's last chunk.
    const TRAILER: &str = "";

    /// From an event to the protocol's chunks. A stream that is cut short ends with an error of the turn 0.
    fn translate(&mut self, event: Event, out: &mut Vec<Value>);

    /// From a chunk to its frame. The AI SDK and AG-UI reject null where a field may be absent.
    fn frame(mut chunk: Value) -> String {
        if let Some(fields) = chunk.as_object_mut() {
            fields.retain(|name, value| name == "output" || !value.is_null());
        }
        format!("data: {chunk}\n\n")
    }

    /// It can show no more, though the turn may go on.
    fn is_over(&self) -> bool {
        false
    }

    /// From the events of a path to the protocol's messages: what a client has after the chunks of those events.
    fn history(_session: Key, _events: Vec<Event>, _urls: &FileUrls) -> Vec<Value> {
        Vec::new()
    }

    /// If translating this event needs the conversation so far, and the view lacks it: where to put it.
    fn needs_history(&mut self, _: &Event) -> Option<&mut Option<Vec<Value>>> {
        None
    }
}

/// A front end whose requests name a session, and post the conversation as the client has it.
pub trait Chat: FrontEnd {
    /// The body's field that names the session.
    const SESSION_FIELD: &str;
    /// What the protocol needs of a request to draw its answer.
    type Extra: Send + 'static;

    /// From a request to what it asks for.
    fn read(body: &[u8]) -> Result<(Posted, Self::Extra)>;
}

/// Names the answer that began in a turn. The key sets it apart from those of an earlier session with the same id.
pub fn answer_id(session: Key, turn: EventId) -> String {
    format!("{ANSWER_PREFIX}{turn}-{session:x}")
}

/// The turn that an id names, if it starts with an [`answer_id`] of this session.
fn turn_named_by(session: Key, id: &str) -> Option<EventId> {
    let turn = id.strip_prefix(ANSWER_PREFIX)?.split('-').next()?.parse().ok().filter(|turn| *turn > 0)?;
    id.starts_with(&answer_id(session, turn)).then_some(turn)
}

pub struct Submitted<F: Chat> {
    pub session_id: String,
    pub posted: Posted,
    pub extra: F::Extra,
    /// `None` if the request brought nothing new.
    pub started: Option<Started>,
}

impl Api {
    /// Reads a front end's request, and starts the turn that it asks for.
    pub(super) async fn submit<F: Chat>(self: &Arc<Self>, caller: &Caller, request: Request) -> Result<Submitted<F>> {
        let headers = request.headers().clone();
        let received = self.bodies.receive(request, self.bodies.large_max_bytes).await?;
        let read = |bytes: &[u8]| Ok((Envelope::read(bytes, F::SESSION_FIELD)?, F::read(bytes)));
        let ((envelope, posted), _share) = received.read(read).await?;

        let if_busy = envelope.if_busy();
        let read = |_: &_| posted.and_then(|posted| Ok((posted, if_busy?)));
        let (mut request, (mut posted, extra)) = self.turn_request(caller, &headers, envelope.body, read).await?;
        let Some(session_id) = request.session_id.clone() else {
            return Err(ApiError::bad_request(format!(
                "The body is not valid: {} must name the session.",
                F::SESSION_FIELD
            )));
        };
        for message in &mut posted.messages {
            if let PostedMessage::User(UserMessage { content: Some(content), .. }) = message
                && let Ok(Err(error)) =
                    content.as_ref().map(|prompt| self.check_files(&prompt.text, &prompt.attachments))
            {
                *content = Err(Unusable::File(error));
            }
        }
        request.extras.client_tools = Some(posted.client_tools.clone());
        let key = match &posted.run_key {
            Some(run) => Some(caller.scoped(&format!("\n{run}"))),
            None => request.idempotency.map(|keyed| keyed.key),
        };
        request.idempotency = key.map(|key| Idempotency { key, body: posted.digest.clone() });

        let started = match self.sessions.start(caller, request, &intent::Asked { posted: &posted, caller }).await {
            Err(Refusal::NothingNew) => None,
            started => Some(started?),
        };
        Ok(Submitted { session_id, posted, extra, started })
    }
}
