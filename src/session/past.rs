//! What can be had of one turn that has ended, on any branch, without its events.

use super::{Refusal, Tree, state_of};
use crate::{
    agent::Prompt,
    conversation::{Beat, OpenStep, Path, TurnRecord},
    protocol::{Block, Event, Message, new_uuid},
    store::Select,
};

type Result<T> = std::result::Result<T, Refusal>;

const COPY_MAX_MESSAGES: usize = 2000;
const COPY_MAX_BYTES: usize = 32 << 20;
const TOO_LONG_TO_COPY: &str =
    "The conversation is too long to go on under another value of store. Keep the one it has.";

impl Tree<'_> {
    /// The step that the turn paused in, with the results that it has by now, and the record of the turn that closed it.
    pub async fn paused_step(self, record: &TurnRecord) -> Result<Option<(OpenStep, Option<TurnRecord>)>> {
        let last_step = record.outline.0.iter().rfind(|beat| matches!(beat, Beat::StepStart { .. }));
        let (true, Some(Beat::StepStart { message: tracking_id })) = (record.has_paused(), last_step) else {
            return Ok(None);
        };
        if let Some(open) = state_of(self.session).open_step().filter(|open| open.message.tracking_id == *tracking_id) {
            return Ok(Some((open, None)));
        }
        let calls = self.named(tracking_id).await?;
        let added = self.select(Select::AddedBy(calls.turn)).await?;
        let following = added.iter().filter(|node| node.parent == calls.id).flat_map(|node| &node.message.content);
        let step = OpenStep {
            answer: record.answer(),
            results: following.filter_map(Block::as_result).cloned().collect(),
            message: calls.message,
            components: calls.components,
            interrupts: Vec::new(),
        };
        Ok(Some((step, self.record(calls.turn).await?)))
    }

    /// What the turn itself said and did, as events.
    pub async fn replay_turn(self, mut record: TurnRecord) -> Result<Vec<Event>> {
        let nodes = self.select(Select::AddedBy(record.id)).await?;
        let open_step = self.paused_step(&record).await?.map(|(step, _)| step);
        record.outline.0.retain(|beat| !matches!(beat, Beat::Supplied { .. }));
        let mut events = Path { nodes, turns: vec![record], open_step, ..Path::default() }.replay();
        Ok(events.split_off(events.iter().rposition(|event| event.turn_started().is_some()).unwrap_or(0)))
    }

    /// The path to the turn's end, as a history to supply to another session.
    pub async fn copy_up_to(self, record: &TurnRecord) -> Result<Vec<Prompt>> {
        let (mut ancestors, mut prompts, mut answer) = (self.ancestors(record.last_message), Vec::new(), Vec::new());
        let mut bytes = 0;
        for _ in 0..COPY_MAX_MESSAGES {
            let Some(node) = ancestors.next().await? else {
                prompts.reverse();
                return Ok(prompts);
            };
            bytes += crate::agent::weigh(&node.message, usize::MAX);
            bytes += node.message.files().map(|file| file.size).sum::<usize>();
            if bytes > COPY_MAX_BYTES {
                break;
            }
            if !node.message.is_prompt() {
                answer.insert(0, Message { tracking_id: new_uuid(), ..Message::clone(&node.message) });
                continue;
            }
            let page_context = node.message.metadata.as_ref().and_then(|metadata| metadata.page_context.clone());
            let mut prompt = Prompt {
                text: node.message.text(),
                page_context,
                answer: std::mem::take(&mut answer),
                ..Prompt::default()
            };
            for file in node.message.files() {
                prompt.files.extend(self.store.file(self.key(), &file.file_id).await?);
            }
            prompts.push(prompt);
        }
        Err(Refusal::Invalid(TOO_LONG_TO_COPY))
    }
}
