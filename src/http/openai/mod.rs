//! OpenAI's API. `model` names an agent, and a completion or a response is one turn.
//!
//! Both routes read their body into a `request::Parameters`, start it with `start`, and show the turn through a view of
//! their own.

mod chunks;
mod completions;
mod error;
mod history;
mod ids;
mod input;
mod kept_reply;
mod models;
mod outcome;
mod output;
mod previous;
mod request;
mod responses;
mod revision;
mod start;

use std::sync::Arc;

pub use error::{SHOULD_RETRY, error_schema, reshape_error};
pub use responses::exported_request;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::Api;

pub fn routes() -> OpenApiRouter<Arc<Api>> {
    OpenApiRouter::new()
        .routes(routes!(models::list))
        .routes(routes!(models::read))
        .routes(routes!(completions::create))
        .routes(routes!(responses::create))
        .routes(routes!(responses::read, responses::delete))
        .routes(routes!(responses::cancel))
}

/// In a history that is taken, each step's calls are followed by their results.
#[cfg(any(test, fuzzing))]
pub fn fuzz(body: &[u8]) {
    for operation in [request::Operation::Completion, request::Operation::Response] {
        let read = request::Parameters::read(operation, body).and_then(|read| history::prompts("input", read.entries));
        for answer in read.unwrap_or_default().into_iter().map(|prompt| prompt.answer) {
            for (at, message) in answer.iter().enumerate() {
                let results = || answer[at + 1].content.iter().filter_map(crate::protocol::Block::as_result);
                assert!(message.calls().all(|call| results().any(|result| result.tool_use_id == call.tool_use_id)));
            }
        }
    }
}
