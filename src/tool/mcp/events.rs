//! Reads an MCP server's event stream, within a bound on each event. A line that it does not know is passed over.

use std::{io, mem::take};

use futures_util::{StreamExt, stream::BoxStream};
use reqwest::Response;
use sse_stream::Sse;

use super::incoming::MESSAGE_MAX_BYTES;
use crate::outbound;

/// It ends with its first error. That of an event over the bound is `FileTooLarge`.
pub fn read(mut response: Response) -> BoxStream<'static, io::Result<Sse>> {
    let events = async_stream::try_stream! {
        let mut reader = Reader::default();
        while let Some(bytes) = response.chunk().await.map_err(|error| io::Error::other(outbound::describe(error)))? {
            for piece in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
                if let Some(event) = reader.feed(piece)? {
                    yield event;
                }
            }
        }
    };
    events.boxed()
}

#[derive(Default)]
struct Reader {
    line: Vec<u8>,
    event: Sse,
    after_carriage_return: bool,
}

impl Reader {
    /// `piece` is a line, or a part of one.
    fn feed(&mut self, piece: &[u8]) -> io::Result<Option<Sse>> {
        let ends_crlf = self.after_carriage_return && piece == b"\n";
        self.after_carriage_return = piece.ends_with(b"\r");
        if self.event.data.as_ref().map_or(0, String::len) + self.line.len() + piece.len() > MESSAGE_MAX_BYTES {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is over {MESSAGE_MAX_BYTES} bytes")));
        }
        self.line.extend_from_slice(piece);
        if self.line.pop_if(|byte| matches!(byte, b'\n' | b'\r')).is_none() || ends_crlf {
            return Ok(None);
        }
        if self.line.is_empty() {
            return Ok(Some(take(&mut self.event)));
        }
        let line = take(&mut self.line);
        let line = String::from_utf8_lossy(&line);
        let (field, value) = line.trim_start_matches('\u{feff}').split_once(':').unwrap_or((&line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match (field, &mut self.event.data) {
            ("data", Some(data)) => data.extend(["\n", value]),
            ("data", none) => *none = Some(value.into()),
            ("event", _) => self.event.event = Some(value.into()),
            ("id", _) => self.event.id = Some(value.into()),
            ("retry", _) => self.event.retry = value.parse().ok(),
            _ => {}
        }
        Ok(None)
    }
}

pub fn is_endpoint(event: &Sse) -> bool {
    event.event.as_deref() == Some("endpoint")
}

/// The data of an event that carries a message.
pub fn message(event: &Sse) -> Option<&[u8]> {
    event.data.as_deref().filter(|_| matches!(event.event.as_deref(), None | Some("" | "message"))).map(str::as_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_with_any_line_ends_and_wherever_the_bytes_are_cut() {
        for end in ["\n", "\r\n", "\r"] {
            let bytes = "\u{feff}id: 7\n: hello\nodd: line\ndata: é\ndata:b\n\n".replace('\n', end).into_bytes();
            let mut reader = Reader::default();

            let events: Vec<_> = bytes.chunks(1).filter_map(|byte| reader.feed(byte).unwrap()).collect();

            assert_eq!(events, [Sse::default().id("7").data("é\nb")], "{end:?}");
        }
    }
}
