//! Events are framed for SSE once, when they are made. Stores keep those bytes and streams copy them.

use std::io::Write;

use bytes::Bytes;

use super::{Event, EventId};

/// Consecutive events of one turn, as SSE frames. A batch is stored whole or not at all.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub first: EventId,
    pub last: EventId,
    /// The last event is `done` or `error`.
    pub ends_turn: bool,
    pub frames: Bytes,
}

/// JSON holds no raw line feed, so a frame is always `id`, `event`, `data` and a blank line.
const LINES_PER_FRAME: usize = 4;

impl Batch {
    /// The events that follow `cursor`, which must be before the last one.
    pub fn after(mut self, cursor: EventId) -> Self {
        if let Ok(skipped) = usize::try_from(cursor - self.first) {
            let lines = self.frames.split_inclusive(|&byte| byte == b'\n');
            let offset: usize = lines.take((skipped + 1).saturating_mul(LINES_PER_FRAME)).map(<[u8]>::len).sum();
            self.frames = self.frames.slice(offset..);
            self.first = cursor + 1;
        }
        self
    }

    /// `None` if it is damaged.
    pub fn last_event(self) -> Option<Event> {
        let last = self.last;
        self.after(last - 1).read().next()?.1
    }

    /// The events that can be read, for showing them.
    pub fn events(&self) -> impl Iterator<Item = (EventId, Event)> {
        self.read().filter_map(|(id, event)| Some((id, event?)))
    }

    /// Every event in order, with `None` for one that is damaged. It stops early if frames are missing.
    pub fn read(&self) -> impl Iterator<Item = (EventId, Option<Event>)> {
        let mut lines = self.frames.split(|&byte| byte == b'\n');
        (self.first..=self.last).map_while(move |id| {
            let [_, name, data, _] = [(); LINES_PER_FRAME].map(|()| lines.next());
            let (name, data) = (name?.strip_prefix(b"event: "), data?.strip_prefix(b"data: "));
            Some((id, name.zip(data).and_then(|(name, data)| Event::parse(name, data).ok())))
        })
    }
}

/// Numbers events and collects them into the next batch.
#[derive(Debug)]
pub struct Framer {
    taken: EventId,
    last: EventId,
    ends_turn: bool,
    frames: Vec<u8>,
}

impl Framer {
    pub fn after(last: EventId) -> Self {
        Self { taken: last, last, ends_turn: false, frames: Vec::new() }
    }

    pub fn push(&mut self, event: &Event) -> EventId {
        self.last += 1;
        self.ends_turn = matches!(event, Event::Done(_) | Event::Error(_));
        self.frames.reserve(256);
        write!(self.frames, "id: {}\nevent: {}\ndata: ", self.last, event.name()).expect("a Vec takes any write");
        serde_json::to_writer(&mut self.frames, event).expect("events have only string keys");
        self.frames.extend_from_slice(b"\n\n");
        self.last
    }

    pub fn last(&self) -> EventId {
        self.last
    }

    pub fn pending_bytes(&self) -> usize {
        self.frames.len()
    }

    pub fn take(&mut self) -> Option<Batch> {
        let first = std::mem::replace(&mut self.taken, self.last) + 1;
        // Without its spare room, since a session keeps its newest batches.
        let frames = std::mem::take(&mut self.frames).into_boxed_slice().into();
        (first <= self.last).then_some(Batch { first, last: self.last, ends_turn: self.ends_turn, frames })
    }
}
