//! A session's events in memory. Deltas are joined into blocks: apart, each would take nearly twice its size.

use std::collections::VecDeque;

use super::ITEM_OVERHEAD;
use crate::{
    protocol::{Batch, EventId},
    store::{PAGE_BATCHES, PAGE_BYTES},
};

const BLOCK_BYTES: usize = 4 << 10;

#[derive(Default)]
pub struct Log {
    /// None of them spans two turns.
    blocks: VecDeque<Batch>,
    /// The frames of the events after `closed_at`, which are not in a block yet.
    open: Vec<u8>,
    closed_at: EventId,
    last: EventId,
    bytes: usize,
}

impl Log {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn push(&mut self, batch: &Batch) {
        if self.open.len() + batch.frames.len() > BLOCK_BYTES {
            self.close_block(false);
            self.open.reserve_exact(BLOCK_BYTES.max(batch.frames.len()));
        }
        self.open.extend_from_slice(&batch.frames);
        self.last = batch.last;
        self.bytes += batch.frames.len();
        if batch.ends_turn {
            self.close_block(true);
        }
    }

    /// A page of the blocks that hold events after `after`.
    pub fn after(&self, after: EventId) -> Vec<Batch> {
        let closed = self.blocks.range(self.blocks.partition_point(|block| block.last <= after)..).cloned();
        let open = (self.last > after.max(self.closed_at)).then_some(&self.open).into_iter();
        let within_page = |bytes: &mut usize, block: Batch| {
            (std::mem::replace(bytes, *bytes + block.frames.len()) < PAGE_BYTES).then_some(block)
        };
        closed.chain(open.map(|open| self.block(open.clone(), false))).take(PAGE_BATCHES).scan(0, within_page).collect()
    }

    /// Gives the last event of the block that it dropped.
    pub fn drop_oldest(&mut self) -> Option<EventId> {
        let block = self.blocks.pop_front()?;
        self.bytes -= block.frames.len() + ITEM_OVERHEAD;
        if self.blocks.capacity() > 4 * self.blocks.len() {
            self.blocks.shrink_to_fit();
        }
        Some(block.last)
    }

    /// There is a block besides the one with the newest event.
    pub fn has_older(&self) -> bool {
        self.blocks.front().is_some_and(|oldest| oldest.last < self.last)
    }

    fn close_block(&mut self, ends_turn: bool) {
        let frames = std::mem::take(&mut self.open);
        if !frames.is_empty() {
            self.blocks.push_back(self.block(frames, ends_turn));
            self.closed_at = self.last;
            self.bytes += ITEM_OVERHEAD;
        }
    }

    fn block(&self, frames: Vec<u8>, ends_turn: bool) -> Batch {
        Batch { first: self.closed_at + 1, last: self.last, ends_turn, frames: frames.into_boxed_slice().into() }
    }
}
