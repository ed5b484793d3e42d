//! Stretches of the active path, for those who draw it.

use std::collections::HashMap;

use super::{Tree, read_stored, state_of};
use crate::{
    agent::form_label,
    conversation::{Node, Path, Position, TurnKind},
    protocol::{AgentEvent, Batch, Event, EventId},
    store::Result,
};

/// A page ends with the message that reaches either.
#[derive(Clone, Copy)]
pub struct PageSize {
    pub messages: usize,
    pub bytes: usize,
}

pub const PAGE: PageSize = PageSize { messages: 200, bytes: 4 << 20 };

impl Tree<'_> {
    /// The latest page, or the one that leads to the message `before`. A running turn has not changed it yet.
    pub async fn page(self, before: Option<EventId>, size: PageSize) -> Result<Path> {
        match before {
            Some(before) => self.page_before(before, size).await,
            None => self.latest_page(self.head(), size).await,
        }
    }

    /// As [`Self::page`], but without what a running turn has taken off the path.
    pub async fn page_below_running_turn(self, size: PageSize) -> Result<Path> {
        let state = state_of(self.session);
        let Some(base) = state.base.filter(|_| self.is_running()) else { return self.page(None, size).await };
        let path = self.latest_page(base, size).await?;
        let is_cut = path.turns.last().is_some_and(|last| last.last_message != base.message);
        let is_last_answer_replaced = state.kind == TurnKind::Regenerate || state.kind == TurnKind::Message && is_cut;
        Ok(Path { is_last_answer_replaced, ..path })
    }

    /// The events of the latest answer's turns that have ended. A running turn's are still to be read from the log.
    pub async fn latest_answer(self, largest: PageSize) -> Result<Vec<Event>> {
        let state = state_of(self.session);
        if self.is_running() && state.answer_began == self.session.turn {
            return Ok(Vec::new());
        }
        let (mut ancestors, mut messages) = (self.ancestors(self.head().message), 1);
        while messages < largest.messages && ancestors.next().await?.is_some_and(|node| !node.message.is_prompt()) {
            messages += 1;
        }
        let events = self.page_below_running_turn(PageSize { messages, ..largest }).await?.replay();
        let answer_of = |event: &Event| {
            if let Event::Session(start) = event { start.continues.or(Some(start.turn_id)) } else { None }
        };
        let latest = if self.is_running() { Some(state.answer_began) } else { events.iter().rev().find_map(answer_of) };
        let mut current = None;
        let is_latest = |event: &Event| {
            current = answer_of(event).or(current);
            current == latest
        };
        Ok(events.into_iter().filter(is_latest).collect())
    }

    /// The user's message with this id is the last one on the active path, or was blocked after that.
    pub async fn was_asked_last(self, id: &str) -> Result<bool> {
        let newest = self.sent_under(&[id]).await?.remove(id).and_then(|mut sent| sent.pop());
        if newest.is_some_and(|sent| sent.turn == self.session.turn) {
            return Ok(true);
        }
        let is_replaced = self.is_running() && state_of(self.session).kind == TurnKind::Message;
        Ok(!is_replaced && self.last_prompt().await?.is_some_and(|last| last.message.id_for_clients() == id))
    }

    async fn latest_page(self, end: Position, size: PageSize) -> Result<Path> {
        Ok(Path { open_step: state_of(self.session).open_step(), ..self.page_up_to(end, size).await? })
    }

    async fn page_before(self, before: EventId, size: PageSize) -> Result<Path> {
        let Some(newer) = self.ancestors(before).next().await? else { return Ok(Path::default()) };
        let mut path = self.page_up_to(Position { message: newer.parent, turn: newer.turn }, size).await?;
        // The newer message's own turn belongs here only if it added some of these too.
        let last_turn = path.nodes.last().map(|last| last.turn);
        path.turns.pop_if(|turn| turn.id == newer.turn && last_turn != Some(turn.id));
        Ok(path)
    }

    async fn page_up_to(self, end: Position, size: PageSize) -> Result<Path> {
        let nodes = self.nodes_up_to(end.message, size.messages, size.bytes).await?;
        let first_turn = nodes.first().filter(|oldest| oldest.parent != 0).map_or(0, |oldest| oldest.turn);
        Ok(Path { turns: self.records(first_turn, end.turn).await?, nodes, ..Path::default() })
    }

    /// What a running turn showed before it first called the model, such as its question.
    pub async fn opening_events(self) -> Result<Vec<Event>> {
        if !self.session.is_running() {
            return Ok(Vec::new());
        }
        let turn = self.session.turn;
        let batches = self.store.batches(self.key(), turn - 1).await?;
        let events = batches.first().into_iter().flat_map(Batch::events).map(|(_, event)| event);
        Ok(events.take_while(|event| !matches!(event, Event::Agent(AgentEvent::BeforeModelCall))).collect())
    }

    /// The tracking ids of the children of these messages and of their parents, oldest first, by parent.
    pub async fn children_around(self, nodes: &[Node]) -> Result<HashMap<EventId, Vec<String>>> {
        let parents: Vec<_> = nodes.iter().map(|node| node.parent).chain(nodes.last().map(|last| last.id)).collect();
        let mut children = HashMap::<_, Vec<_>>::new();
        for (parent, tracking_id) in self.store.children(self.key(), &parents).await? {
            children.entry(parent).or_default().push(tracking_id);
        }
        Ok(children)
    }

    /// Tells each form among these messages' components whether it has been submitted, on whichever branch.
    pub async fn add_submissions(self, nodes: &mut [Node]) -> Result<()> {
        let mut forms = HashMap::new();
        for Node { id, components, .. } in nodes {
            let drawn = components.iter_mut().filter(|component| component.submit_to.is_some());
            forms.extend(drawn.map(|form| (form_label(*id, &form.tool_use_id), form)));
        }
        let names: Vec<_> = forms.keys().cloned().collect();
        for label in self.store.labels(self.key(), &names).await? {
            if let Some(form) = forms.get_mut(&label.name) {
                form.submission = read_stored(&self.session.overview.id, "submission", &label.value);
            }
        }
        Ok(())
    }
}
