//! Beginning a turn on a session that is free. If it branches, a turn that closes a paused step or switches to its
//! branch may have to go first.

use std::sync::Arc;

use unicode_segmentation::UnicodeSegmentation;

use super::{Cursor, Refusal, Sessions, Started, TurnRequest, branch::Fork, notes, runner::Runner, sent, slots::Slot};
use crate::{
    agent::{Agent, Base, History, Opening, Screened, State, Turn},
    conversation::TurnKind,
    protocol::is_blank,
    store::{Begin, Lease, Status, StoredSession, new_key},
};

const TITLE_MAX_CHARS: usize = 80;

/// An admitted request.
pub struct Beginning<'a> {
    pub sessions: &'a Arc<Sessions>,
    pub agent: &'a Arc<Agent>,
    pub request: &'a TurnRequest,
    pub session_id: &'a str,
    pub session: Option<&'a StoredSession>,
    pub state: &'a State,
    /// As it was sent, before it was screened.
    pub opening: &'a Opening,
}

impl Beginning<'_> {
    /// `None` if the request has to look at its session again: another node got it first, or a turn had to go before.
    pub async fn begin(&self, screened: Screened, base: Base, slot: Slot) -> Result<Option<Started>, Refusal> {
        let Some(session) = self.session else { return self.launch(screened, base, slot).await };
        let at_head = Base { position: session.head, ..Base::default() };
        if screened.opening.is_none() {
            // Blocked input changes nothing, wherever it was meant to go.
            return self.launch(screened, at_head, slot).await;
        }
        let is_branch = base.position.message != session.head.message || self.opening.kind() == TurnKind::Regenerate;
        if is_branch && session.overview.status == Status::Interrupted {
            // The paused step is closed on its own branch, which keeps the record of its calls that ran.
            self.launch(Screened::dismissal(), at_head, slot).await?;
            return Ok(None);
        }
        match self.sessions.tree(session).fork_to(base.position).await? {
            Fork { leaving, joining: 0 } => self.launch(screened, Base { leaving, ..base }, slot).await,
            fork => self.sessions.switch(session, base.position, fork).await.map(|_| None),
        }
    }

    /// `None` if another node got the session first.
    async fn launch(&self, screened: Screened, base: Base, slot: Slot) -> Result<Option<Started>, Refusal> {
        let Self { sessions, session, request, .. } = *self;
        let (session_id, turn_id) = (self.session_id.to_owned(), session.map_or(0, |session| session.last_event) + 1);
        let key = session.map_or_else(new_key, |session| session.overview.key);
        let secret = session.map_or_else(new_secret, |session| session.secret.clone());
        let is_requested = screened.opening != Some(Opening::Dismissal);
        let mut labels = Vec::new();
        if is_requested {
            labels = sent::labels(&secret, turn_id, self.opening, &screened);
            match &request.note {
                Some(note) => labels.extend(notes::labels(turn_id, note, &screened)),
                // The conversation goes on through another route, so withdrawing its notes must now spare it.
                None if self.state.is_led_by_caller() && !request.extras.is_led_by_caller() => {
                    labels.push(notes::needed_by(turn_id))
                }
                None => {}
            }
        }
        let begin = Begin {
            is_transient: request.extras.has_terms(|terms| terms.is_transient),
            session_id: session_id.clone(),
            previous_turn: session.map(|session| session.turn),
            owner: self.state.context.user_id.clone(),
            secret: secret.clone(),
            title: title(&screened),
            idempotency: request.idempotency.clone().filter(|_| is_requested),
            labels,
        };
        let (last, kind) = (base.position.message, self.opening.kind());
        let history = match session {
            Some(session) => {
                sessions.history(self.agent, session, last, kind, request.extras.is_led_by_caller()).await?
            }
            None => History { archive: Some(sessions.archive(key, &session_id)), ..History::default() },
        };
        let state = State { base: Some(base.position), ..self.state.clone() };
        let turn = Turn::new(
            sessions.services.clone(),
            self.agent.clone(),
            Some(session_id.clone()),
            turn_id,
            state,
            history,
            &request.trail.parent,
        );
        let turn = turn.with_caller_token(request.caller_token.clone());
        let cursor = Cursor::new(sessions.live.attach(key), sessions.store.clone(), turn_id - 1, Some(turn_id));
        let runner = Runner::new(sessions, session_id.clone(), Lease::new(key), turn_id, slot);
        let has_begun = runner.launch(turn, screened, base, begin, &request.trail.request_id).await?;
        Ok(has_begun.then_some(Started { key, session_id, secret, turn: turn_id, kind, cursor }))
    }
}

fn new_secret() -> Vec<u8> {
    // From a generator that is fit for secrets, and that needs no system call.
    [uuid::Uuid::new_v4(), uuid::Uuid::new_v4()].iter().flat_map(|random| random.into_bytes()).collect()
}

/// The start of the first message, on one line, or else the name of its file.
fn title<'a>(screened: &'a Screened) -> String {
    let Some(prompt) = screened.opening.as_ref().and_then(|opening| opening.prompts().first()) else {
        return String::new();
    };
    let text = prompt.files.first().filter(|_| is_blank(&prompt.text)).map_or(&prompt.text, |file| &file.info.name);
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    // In many scripts a letter is several characters.
    let letters = words.flat_map(|word| word.graphemes(true).chain([" "]));
    let within = |count: &mut usize, letter: &'a str| {
        *count += letter.chars().count();
        (*count <= TITLE_MAX_CHARS).then_some(letter)
    };
    letters.scan(0, within).collect::<String>().trim_end().into()
}
