//! Messages, events and their framing: plain data, with no I/O.

mod batch;
mod context;
mod digits;
mod event;
mod feedback;
mod file;
mod json;
mod message;
mod search;
mod text;
mod time;
mod usage;

pub use batch::{Batch, Framer};
pub use context::{Context, Scope, plain_text};
pub use digits::{
    has_long_numbers, long_numbers, mark_long_numbers, may_be_rounded, parse_exact, restored, rounded,
    with_digit_strings, without_marks,
};
pub use event::*;
pub use feedback::{Feedback, Rating};
pub use file::{File, FileInfo, FileKind, PDF};
pub use json::{as_text, at_path, exact_json, from_stored, mend_surrogates, nesting, texts, to_json};
pub use message::*;
pub use search::{fold, search_text};
pub use text::{clip, fingerprint, new_uuid, suggestion};
pub use time::{Clock, DAY, Millis, now, timestamp};
pub use usage::{Account, LedgerEntry, Usage};

/// Rises by one through a whole session, from 1. A turn's id is that of its `session` event.
pub type EventId = i64;

/// Why a tool or a policy failed. Any error, and any string, converts into it.
pub type Error = Box<dyn std::error::Error + Send + Sync>;
