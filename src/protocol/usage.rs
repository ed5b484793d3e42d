//! Tokens, as models report them and as the ledger keeps them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Millis;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// Those read from the prompt cache, or written to it, included.
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub total_tokens: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cache_read_input_tokens: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cache_write_input_tokens: u64,
}

/// One model call, and whose it was.
#[derive(Clone, Debug)]
pub struct LedgerEntry {
    pub at: Millis,
    /// Random. With `at`, it keeps an entry that is stored twice from counting twice.
    pub id: i64,
    pub account: Account,
    pub usage: Usage,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Account {
    /// Empty for a turn with no user.
    pub user_id: String,
    pub agent: String,
    pub model: String,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Usage {
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self {
            input_tokens,
            output_tokens,
            total_tokens: input_tokens.saturating_add(output_tokens),
            ..Self::default()
        }
    }

    /// Says how many of the input tokens were cached.
    pub fn cached(self, read: u64, written: u64) -> Self {
        Self { cache_read_input_tokens: read, cache_write_input_tokens: written, ..self }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            total_tokens: self.total_tokens.saturating_add(other.total_tokens),
            cache_read_input_tokens: self.cache_read_input_tokens.saturating_add(other.cache_read_input_tokens),
            cache_write_input_tokens: self.cache_write_input_tokens.saturating_add(other.cache_write_input_tokens),
        }
    }
}
