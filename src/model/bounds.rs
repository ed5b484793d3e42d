//! Limits on a reply, against a model that falls silent or never stops.

use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::Instant;

use super::{Chunk, Chunks, Fault, ModelError};
use crate::{config::ModelSettings, silence::Silence};

/// Pings show that a connection lives, but only for this many idle time-outs in a row.
const IDLE_SPANS_OF_PINGS: u32 = 5;
const LONGEST_REPLY: Duration = Duration::from_secs(60 * 60);
/// The least that is allowed. A large `MAX_OUTPUT_TOKENS` raises both.
const MAX_PIECES: usize = 200_000;
const MAX_BYTES: usize = 4 << 20;
const MAX_CALLS: usize = 256;

pub struct Bounded {
    chunks: Chunks,
    silence: Silence,
    began: Instant,
    last_content: Instant,
    /// Pieces, bytes and calls.
    allowance: [usize; 3],
}

impl Bounded {
    pub fn new(chunks: Chunks, settings: &ModelSettings) -> Self {
        let (now, silence) = (Instant::now(), Silence::of(settings.model_idle_timeout_ms));
        let tokens = settings.max_output_tokens as usize;
        let allowance = [MAX_PIECES.max(tokens * 2), MAX_BYTES.max(tokens * 32), MAX_CALLS];
        Self { chunks, silence, began: now, last_content: now, allowance }
    }

    pub async fn next(&mut self) -> Result<Option<Chunk>, ModelError> {
        tokio::select! {
            biased;
            chunk = self.chunks.next() => chunk.map(|chunk| self.count(chunk?)).transpose(),
            () = self.silence.too_long() => Err(ModelError::silent()),
        }
    }

    fn count(&mut self, chunk: Chunk) -> Result<Chunk, ModelError> {
        let now = self.silence.restart();
        let bytes = match &chunk {
            Chunk::Text(text) | Chunk::Reasoning(text) | Chunk::Signature(text) | Chunk::RedactedReasoning(text) => {
                text.len()
            }
            Chunk::CallStart { id, name, .. } => 1 + id.len() + name.len(),
            Chunk::CallInput { json, .. } => json.len(),
            Chunk::CallExtra { extra, .. } => extra.to_string().len(),
            Chunk::Stop(_) | Chunk::Usage(_) | Chunk::BlockEnd | Chunk::Alive => 0,
        };
        if bytes == 0 {
            let is_stalled = now - self.last_content > self.silence.limit() * IDLE_SPANS_OF_PINGS;
            return if is_stalled { Err(ModelError::silent()) } else { Ok(chunk) };
        }
        self.last_content = now;
        let too_long =
            || ModelError::new(Fault::Endless, "The model's reply went past the limit on its length, and was stopped.");
        let costs = [1, bytes, usize::from(matches!(chunk, Chunk::CallStart { .. }))];
        for (left, cost) in self.allowance.iter_mut().zip(costs) {
            *left = left.checked_sub(cost).ok_or_else(too_long)?;
        }
        if now - self.began > LONGEST_REPLY { Err(too_long()) } else { Ok(chunk) }
    }
}
