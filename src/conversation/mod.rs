//! The conversation: a tree of messages that only grows, and a record of how each turn ended. It has no I/O.
//!
//! Each message names its parent, and each turn the turn before it, so a [`Position`] is the end of exactly one
//! [`Path`]. All that is shown, and all that a model is sent, is a function of one path.

mod path;
mod record;
mod replay;

pub use path::{Node, OpenStep, Path, Position};
pub use record::{Beat, CallRecord, Ending, Failure, Outline, TurnKind, TurnRecord};
