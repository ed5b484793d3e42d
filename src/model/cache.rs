//! Where a request asks the service to remember how it starts.

use super::{Request, family::Cache};
use crate::protocol::Role;

/// About 1,024 tokens. Services do not cache less.
const SHORTEST_BYTES: usize = 4096;

/// Four marks at most, which is all that Bedrock and Anthropic allow.
#[derive(Default, PartialEq)]
pub struct CacheMarks {
    /// These two serve every session.
    pub after_tools: bool,
    pub after_system: bool,
    /// The last is for the next request. The one before is where the previous request ended: a service looks back only
    /// 20 blocks from a mark, and one step can have more.
    pub after_messages: Vec<usize>,
    /// Sends a session's requests to the machine that has its cache.
    pub key: Option<String>,
    /// OpenRouter places the mark itself.
    pub on_request: bool,
}

impl CacheMarks {
    pub fn of(request: &Request, cache: Cache) -> Self {
        let Some(key) = request.cache_key.filter(|_| request.bytes() >= SHORTEST_BYTES) else { return Self::default() };
        let is_anywhere = match cache {
            Cache::None => return Self::default(),
            Cache::Key => return Self { key: Some(key.into()), ..Self::default() },
            Cache::MarkOnRequest => return Self { on_request: true, ..Self::default() },
            Cache::MarksAnywhere => true,
            Cache::MarksAfterText => false,
        };
        let messages = request.messages.iter().enumerate().rev();
        let markable = messages.filter(|(_, sent)| sent.role == Role::User && (is_anywhere || !sent.has_results()));
        Self {
            after_tools: is_anywhere && request.tool_bytes() >= SHORTEST_BYTES,
            after_system: !request.system.is_empty() && request.tool_bytes() + request.system.len() >= SHORTEST_BYTES,
            after_messages: markable.take(2).map(|(at, _)| at).collect(),
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
