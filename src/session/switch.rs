//! Making another branch the active one. It is a turn of one write, so it is fenced and announced as any turn is.

use std::sync::Arc;

use super::{Refusal, Sessions, branch::Fork, page::PAGE};
use crate::{
    conversation::{Node, Position},
    protocol::{AgentEvent, Batch, Done, Event, Framer, TurnStart, timestamp},
    store::{Begin, End, Lease, Status, StoredSession, Write},
};

impl Sessions {
    /// Makes the newest branch through that message active.
    pub async fn activate(&self, session: &StoredSession, tracking_id: &str) -> Result<(), Refusal> {
        if session.overview.status != Status::Idle {
            return Err(Refusal::CannotSwitch);
        }
        let tree = self.tree(session);
        let target = tree.newest_branch(&tree.named(tracking_id).await?).await?;
        let is_active = target.message == session.head.message;
        if is_active || self.switch(session, target, tree.fork_to(target).await?).await? {
            return Ok(());
        }
        Err(Refusal::CannotSwitch)
    }

    /// `false` if a turn got the session first.
    pub(super) async fn switch(&self, session: &StoredSession, target: Position, fork: Fork) -> Result<bool, Refusal> {
        let joining = match fork.joining.min(PAGE.messages) {
            0 => Vec::new(),
            count => self.tree(session).nodes_up_to(target.message, count, PAGE.bytes).await?,
        };
        let write = Arc::new(Write {
            lease: Lease::new(session.overview.key),
            turn: session.last_event + 1,
            begin: Some(Begin { previous_turn: Some(session.turn), ..Begin::default() }),
            batch: self.announce_switch(session, fork.leaving, joining),
            state: Some(session.state.clone()),
            end: Some(End::at(target)),
            ledger: Vec::new(),
            files: Vec::new(),
            is_durable: true,
        });
        let is_stored = self.store.write(&write).await?;
        if is_stored {
            self.live.attach(session.overview.key).publish(write.batch.clone());
        }
        Ok(is_stored)
    }

    /// A client that only follows the messages that are added and removed stays right.
    fn announce_switch(&self, session: &StoredSession, leaving: Vec<String>, joining: Vec<Node>) -> Batch {
        let (session_id, turn_id) = (session.overview.id.clone(), session.last_event + 1);
        let mut framer = Framer::after(session.last_event);
        framer.push(&Event::Session(TurnStart {
            session_id: session_id.clone(),
            turn_id,
            continues: None,
            agent: super::state_of(session).agent,
        }));
        let added = joining.into_iter().map(|node| AgentEvent::MessageAdded { message: node.message });
        for event in
            [AgentEvent::BranchSwitched, AgentEvent::MessagesRemoved { tracking_ids: leaving }].into_iter().chain(added)
        {
            framer.push(&Event::Agent(event));
        }
        let timestamp = timestamp(self.services.clock.now());
        framer.push(&Event::Done(Done { session_id, turn_id, timestamp, ..Done::default() }));
        framer.take().expect("events were pushed")
    }
}
