//! Limits on a reply, against a model that falls silent or never stops.

use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::{Instant, timeout};

use super::{Chunk, Chunks, Fault, ModelError};
use crate::config::ModelSettings;

/// Pings show that a connection lives, but only for this many idle time-outs in a row.
const IDLE_SPANS_OF_PINGS: u32 = 5;
const LONGEST_REPLY: Duration = Duration::from_secs(60 * 60);
/// The least that is allowed. A large `MAX_OUTPUT_TOKENS` raises both.
const MAX_PIECES: usize = 200_000;
const MAX_BYTES: usize = 4 << 20;
const MAX_CALLS: usize = 256;

pub struct Bounded {
    chunks: Chunks,
    idle_timeout: Duration,
    began: Instant,
    /// How long we have waited since the last chunk that had content.
    waited: Duration,
    pieces_left: usize,
    bytes_left: usize,
    calls_left: usize,
}

impl Bounded {
    pub fn new(chunks: Chunks, settings: &ModelSettings) -> Self {
        let tokens = settings.max_output_tokens.unwrap_or(0) as usize;
        Self {
            chunks,
            idle_timeout: settings.model_idle_timeout_ms,
            began: Instant::now(),
            waited: Duration::ZERO,
            pieces_left: MAX_PIECES.max(tokens * 2),
            bytes_left: MAX_BYTES.max(tokens * 32),
            calls_left: MAX_CALLS,
        }
    }

    /// Only the time spent in here counts as the model's silence, so a slow store is never taken for it.
    pub async fn next(&mut self) -> Result<Option<Chunk>, ModelError> {
        let asked_at = Instant::now();
        let next = timeout(self.idle_timeout, self.chunks.next()).await.map_err(|_| ModelError::silent())?;
        let Some(chunk) = next.transpose()? else { return Ok(None) };
        if chunk.content_bytes() > 0 {
            self.waited = Duration::ZERO;
            self.count(&chunk).ok_or_else(|| {
                ModelError::new(Fault::Endless, "The model's reply went past the limit on its length, and was stopped.")
            })?;
        } else {
            self.waited += asked_at.elapsed();
        }
        if self.waited > self.idle_timeout * IDLE_SPANS_OF_PINGS { Err(ModelError::silent()) } else { Ok(Some(chunk)) }
    }

    /// `None` once the reply is too long.
    fn count(&mut self, chunk: &Chunk) -> Option<()> {
        self.pieces_left = self.pieces_left.checked_sub(1)?;
        self.bytes_left = self.bytes_left.checked_sub(chunk.content_bytes())?;
        self.calls_left = self.calls_left.checked_sub(matches!(chunk, Chunk::CallStart { .. }).into())?;
        (self.began.elapsed() <= LONGEST_REPLY).then_some(())
    }
}
