//! Servers that count in UTF-16 may end a delta in the middle of an emoji, and begin the next with its other half.

use std::borrow::Cow;

use crate::protocol::mend_surrogates;

/// The length of `\ud83d`.
const ESCAPE: usize = 6;

#[derive(Default)]
pub struct Halves {
    /// The escape that a string of an earlier event ended in.
    first: Option<Vec<u8>>,
}

impl Halves {
    /// Moves a first half to the string that has the second. Any other half becomes U+FFFD.
    pub fn join<'a>(&mut self, event: &'a [u8]) -> Cow<'a, [u8]> {
        if let Cow::Borrowed(whole) = mend_surrogates(event) {
            return whole.into();
        }
        let (waiting, mut joined) = (self.first.take(), Vec::new());
        for piece in event.split_inclusive(|byte| *byte == b'"') {
            if starts_with_escape(piece, b"cdef") {
                joined.extend(waiting.iter().flatten());
            }
            match piece.split_at(piece.len().saturating_sub(ESCAPE + 1)) {
                (start, end) if starts_with_escape(end, b"89ab") && !ends_in_escaping_backslash(start) => {
                    self.first = end.get(..ESCAPE).map(Vec::from);
                    joined.extend(start.iter().chain(b"\""));
                }
                _ => joined.extend(piece),
            }
        }
        mend_surrogates(&joined).into_owned().into()
    }
}

/// Whether it starts with `\ud` and one of these digits.
fn starts_with_escape(json: &[u8], digits: &[u8]) -> bool {
    matches!(json, [b'\\', b'u', b'd' | b'D', digit, ..] if digits.contains(&digit.to_ascii_lowercase()))
}

fn ends_in_escaping_backslash(json: &[u8]) -> bool {
    json.iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1
}
