//! Reads a model's server-sent events. General SSE parsers skip what the standard does not know, and some
//! model servers report failures exactly there: in an `error:` field, or as bare JSON.

use super::{Chunk, ModelError, error::error_text, halves::Halves};

pub const EVENT_MAX_BYTES: usize = 4 << 20;
/// Of lines that are not SSE, which may be an error sent with the status 200.
const STRAY_MAX_BYTES: usize = 4096;

/// Turns one API's event payloads into chunks.
pub trait Dialect: Default + Send + 'static {
    fn read(&mut self, data: &[u8], chunks: &mut Vec<Chunk>) -> Result<(), ModelError>;

    /// The API's closing marker has been read.
    fn is_closed(&self) -> bool;

    /// The reply is whole, should the bytes end here.
    fn is_whole(&self) -> bool {
        self.is_closed()
    }
}

#[derive(Default)]
pub struct Decoder<D> {
    dialect: D,
    line: Vec<u8>,
    data: Vec<u8>,
    /// Lines that are not SSE at all.
    stray: Vec<u8>,
    after_carriage_return: bool,
    halves: Halves,
}

impl<D: Dialect> Decoder<D> {
    pub fn is_closed(&self) -> bool {
        self.dialect.is_closed()
    }

    /// Takes the next bytes, which may be cut anywhere.
    pub fn feed(&mut self, bytes: &[u8], chunks: &mut Vec<Chunk>) -> Result<(), ModelError> {
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            let ends_crlf = self.after_carriage_return && piece == b"\n";
            self.after_carriage_return = piece.ends_with(b"\r");
            if ends_crlf || self.is_closed() {
                continue;
            }
            if self.data.len() + self.line.len() + piece.len() > EVENT_MAX_BYTES {
                return Err(ModelError::transient(format!("The model sent an event of over {EVENT_MAX_BYTES} bytes")));
            }
            self.line.extend_from_slice(piece);
            if self.line.pop_if(|byte| matches!(byte, b'\n' | b'\r')).is_some() {
                self.end_line(chunks)?;
            }
        }
        Ok(())
    }

    pub fn finish(&mut self, chunks: &mut Vec<Chunk>) -> Result<(), ModelError> {
        // Some servers leave out the last blank line.
        let last = self.feed(b"\n\n\n", chunks);
        if self.dialect.is_whole() {
            last
        } else if self.stray.is_empty() {
            last.and(Err(ModelError::ended_early()))
        } else {
            Err(ModelError::in_stream(&error_text(&self.stray)))
        }
    }

    fn end_line(&mut self, chunks: &mut Vec<Chunk>) -> Result<(), ModelError> {
        let line = std::mem::take(&mut self.line);
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        if line.is_empty() {
            let data = std::mem::take(&mut self.data);
            if !data.trim_ascii().is_empty() {
                self.dialect.read(&self.halves.join(data.trim_ascii()), chunks)?;
            }
        } else if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data);
            self.data.push(b'\n');
        } else if let Some(error) = line.strip_prefix(b"error:") {
            return Err(ModelError::in_stream(&error_text(error)));
        } else if ![":", "event:", "id:", "retry:"].iter().any(|field| line.starts_with(field.as_bytes())) {
            self.stray.extend(line.iter().take(STRAY_MAX_BYTES - self.stray.len()));
        }
        Ok(())
    }
}

pub fn parse<'a, T: serde::Deserialize<'a>>(data: &'a [u8]) -> Result<T, ModelError> {
    // The error's own text may quote model output, which no policy has seen.
    serde_json::from_slice(data).map_err(|error| {
        ModelError::transient(format!("The model sent an event that cannot be read (column {})", error.column()))
    })
}
