//! A session's conversation in memory.

use std::collections::{BTreeMap, HashSet, VecDeque};

use super::ITEM_OVERHEAD;
use crate::{
    conversation::Position,
    protocol::{EventId, File},
    store::{End, Label, MAX_TURN_RECORDS, PORTION_BYTES, PORTION_ROWS, Select, StoredMessage, StoredTurn},
};

/// Each list is in the order of its ids.
#[derive(Default)]
pub struct Tree {
    messages: VecDeque<StoredMessage>,
    turns: VecDeque<StoredTurn>,
    labels: VecDeque<Label>,
    /// By their last messages.
    summaries: BTreeMap<EventId, String>,
    /// By their ids, each with the last turn that named it.
    files: BTreeMap<String, (EventId, File)>,
    bytes: usize,
}

fn message_weight(message: &StoredMessage) -> usize {
    let components = message.components.as_deref().map_or(0, str::len);
    message.message.len() + message.tracking_id.len() + components + ITEM_OVERHEAD
}

fn turn_weight(turn: &StoredTurn) -> usize {
    turn.record.len() + ITEM_OVERHEAD
}

fn label_weight(label: &Label) -> usize {
    label.name.len() + label.value.len() + ITEM_OVERHEAD
}

fn portion<'a, T>(items: impl Iterator<Item = &'a T>, weight: fn(&T) -> usize) -> impl Iterator<Item = &'a T>
where
    T: 'a,
{
    let mut bytes = 0;
    items.take(PORTION_ROWS).take_while(move |item| {
        let earlier = bytes;
        bytes += weight(item);
        earlier < PORTION_BYTES
    })
}

fn file_weight(file: &File) -> usize {
    file.bytes() + file.info.name.len() + 3 * ITEM_OVERHEAD
}

impl Tree {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn remove_label(&mut self, name: &str, turn: EventId) {
        let at = self.labels.iter().position(|label| label.name == name && label.turn == turn);
        self.bytes -= at.and_then(|at| self.labels.remove(at)).map_or(0, |label| label_weight(&label));
    }

    pub fn add_labels(&mut self, labels: &[Label]) {
        self.bytes += labels.iter().map(label_weight).sum::<usize>();
        self.labels.extend(labels.iter().cloned());
    }

    pub fn add_files(&mut self, turn: EventId, files: &[File]) {
        for file in files {
            let (last_named, _) = self.files.entry(file.info.file_id.clone()).or_insert_with(|| {
                self.bytes += file_weight(file);
                (turn, file.clone())
            });
            *last_named = turn;
        }
    }

    pub fn file(&self, id: &str) -> Option<&File> {
        self.files.get(id).map(|(_, file)| file)
    }

    pub fn file_ids(&self, after: &str) -> Vec<String> {
        self.files.keys().skip_while(|id| id.as_str() <= after).take(PORTION_ROWS).cloned().collect()
    }

    pub fn add_summary(&mut self, last_message: EventId, json: &str) {
        self.summaries.entry(last_message).or_insert_with(|| {
            self.bytes += json.len() + ITEM_OVERHEAD;
            json.into()
        });
    }

    pub fn summary_up_to(&self, last: EventId) -> Option<(EventId, String)> {
        self.summaries.range(..=last).next_back().map(|(last_message, json)| (*last_message, json.clone()))
    }

    pub fn add_turn(&mut self, end: &End) {
        self.bytes += end.messages.iter().map(message_weight).chain(end.turn.iter().map(turn_weight)).sum::<usize>();
        self.messages.extend(end.messages.iter().cloned());
        self.turns.extend(end.turn.clone());
        self.add_labels(&end.labels);
    }

    /// Drops the oldest turn or message. Says whether there was one besides the newest.
    pub fn drop_oldest(&mut self) -> bool {
        let oldest_kept = self.messages.front().map_or(EventId::MAX, |oldest| oldest.turn);
        let has_turns_to_spare = self.turns.len() > 1;
        if let Some(turn) =
            self.turns.pop_front_if(|turn| has_turns_to_spare && (turn.id < oldest_kept || self.messages.len() <= 2))
        {
            self.bytes -= turn_weight(&turn);
            while let Some(label) = self.labels.pop_front_if(|label| label.turn <= turn.id) {
                self.bytes -= label_weight(&label);
            }
            let unnamed = self.files.extract_if(.., |_, (last_named, _)| *last_named <= turn.id);
            self.bytes -= unnamed.map(|(_, (_, file))| file_weight(&file)).sum::<usize>();
            return true;
        }
        // No path reaches a summary that ends before the oldest message's parent.
        let oldest_reached = self.messages.front().map_or(0, |oldest| oldest.parent);
        if let Some(summary) = self.summaries.first_entry().filter(|summary| *summary.key() < oldest_reached) {
            self.bytes -= summary.remove().len() + ITEM_OVERHEAD;
            return true;
        }
        let message = if self.messages.len() > 2 { self.messages.pop_front() } else { None };
        message.inspect(|message| self.bytes -= message_weight(message)).is_some()
    }

    fn message(&self, id: EventId) -> Option<&StoredMessage> {
        self.messages.get(self.messages.binary_search_by_key(&id, |message| message.id).ok()?)
    }

    fn turn(&self, id: EventId) -> Option<&StoredTurn> {
        self.turns.get(self.turns.binary_search_by_key(&id, |turn| turn.id).ok()?)
    }

    fn messages_after(&self, id: EventId) -> impl Iterator<Item = &StoredMessage> {
        self.messages.range(self.messages.partition_point(|message| message.id <= id)..)
    }

    pub fn path(&self, last: EventId, limit: usize, max_bytes: usize) -> Vec<StoredMessage> {
        let (mut path, mut bytes) = (Vec::new(), 0);
        for message in std::iter::successors(self.message(last), |message| self.message(message.parent)).take(limit) {
            path.push(message.clone());
            bytes += message_weight(message);
            if bytes >= max_bytes {
                break;
            }
        }
        path.reverse();
        path
    }

    pub fn select(&self, select: Select) -> Vec<StoredMessage> {
        match select {
            Select::Named(tracking_ids) => {
                let wanted: HashSet<_> = tracking_ids.iter().copied().collect();
                self.messages.iter().filter(|message| wanted.contains(&*message.tracking_id)).cloned().collect()
            }
            Select::AddedBy(turn) => {
                self.messages_after(turn).take_while(|message| message.turn == turn).cloned().collect()
            }
            Select::After(last) => portion(self.messages_after(last), message_weight).cloned().collect(),
        }
    }

    pub fn children(&self, parents: &[EventId]) -> Vec<(EventId, String)> {
        let (oldest, parents) =
            (parents.iter().copied().min().unwrap_or(EventId::MAX), HashSet::<_>::from_iter(parents));
        let children = self.messages_after(oldest).filter(|message| parents.contains(&message.parent));
        children.map(|child| (child.parent, child.tracking_id.clone())).collect()
    }

    pub fn newest_branch(&self, through: EventId) -> Position {
        let (mut below, mut newest) = (HashSet::from([through]), self.message(through));
        for message in self.messages_after(through) {
            if below.contains(&message.parent) {
                below.insert(message.id);
                newest = Some(message);
            }
        }
        let Some(newest) = newest else { return Position::default() };
        let last_turn = self.turns.iter().rfind(|turn| turn.last_message == newest.id);
        Position { message: newest.id, turn: last_turn.map_or(newest.turn, |turn| turn.id) }
    }

    pub fn turn_records(&self, first: EventId, last: EventId) -> Vec<String> {
        let path = std::iter::successors(self.turn(last), |turn| self.turn(turn.previous));
        let mut records: Vec<_> =
            path.take_while(|turn| turn.id >= first).take(MAX_TURN_RECORDS).map(|turn| turn.record.clone()).collect();
        records.reverse();
        records
    }

    pub fn turn_records_after(&self, after: EventId) -> Vec<(EventId, String)> {
        let following = self.turns.range(self.turns.partition_point(|turn| turn.id <= after)..);
        portion(following, turn_weight).map(|turn| (turn.id, turn.record.clone())).collect()
    }

    pub fn labels(&self, names: &[String]) -> Vec<Label> {
        let wanted: HashSet<_> = names.iter().collect();
        self.labels.iter().filter(|label| wanted.contains(&label.name)).cloned().collect()
    }
}
