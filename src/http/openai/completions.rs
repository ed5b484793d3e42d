//! Chat Completions.

use axum::{
    Json,
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{
    chunks::{Chunks, envelope, finish_reason, tool_calls, usage, whole_answer},
    outcome::cancelled,
    request::Operation,
    start::Running,
};
use crate::{
    http::{Api, Shared, error::Result, frontend},
    protocol::{AgentEvent, Block, Done, Event, StopReason},
    session::Caller,
};

/// Run a turn as OpenAI's chat completion
#[utoipa::path(
    post, path = "/v1/chat/completions", tag = "openai", operation_id = "create_completion",
    request_body(content = Object, example = json!({"model": "default", "messages": [{"role": "user", "content": "Hello"}]})),
    responses((
        status = 200, description = "A completion, or with `stream` its chunks",
        content((Object = "application/json"), (String = "text/event-stream")),
    )),
)]
pub async fn create(State(api): Shared, caller: Caller, request: Request) -> Result<Response> {
    let running = Box::pin(api.start_turn(Operation::Completion, &caller, request)).await?;
    if !running.is_streamed {
        return complete(&api, running).await;
    }
    let Running { id, cursor, description, attendance, .. } = running;
    let session_id = id.session_id.clone();
    Ok(frontend::stream(Chunks::new(id, &description, attendance), &api, session_id, Vec::new(), Some(cursor)))
}

async fn complete(api: &Api, mut running: Running) -> Result<Response> {
    let (mut texts, mut reasoning, mut done) = (Vec::new(), String::new(), Done::default());
    let collect = |event| match event {
        Event::Agent(AgentEvent::ModelMessage { message, .. }) => {
            texts.extend(Some(message.text()).filter(|text| !text.is_empty()));
            for block in &message.content {
                if let Block::Reasoning(thought) = block {
                    reasoning += &thought.text;
                }
            }
        }
        Event::Done(ended) => done = ended,
        _ => {}
    };
    api.read_to_end(&mut running, collect).await?;
    if done.stop_reason == StopReason::Cancelled {
        return Err(cancelled());
    }
    let (calls, is_structured) = (tool_calls(&running.id, &done), running.description.is_structured);
    let text = if is_structured { whole_answer(&done) } else { texts.join("\n\n") };
    let content = Some(text).filter(|text| !text.is_empty() || calls.is_empty());
    let mut message = json!({"role": "assistant", "content": content, "refusal": null});
    if !reasoning.is_empty() {
        message["reasoning_content"] = reasoning.into();
    }
    if !calls.is_empty() {
        message["tool_calls"] = Value::Array(calls);
    }
    let mut completion = envelope("chat.completion", &running.id, &running.description);
    completion["choices"] =
        json!([{"index": 0, "message": message, "logprobs": null, "finish_reason": finish_reason(&done)}]);
    completion["usage"] = usage(done.usage);
    Ok(Json(completion).into_response())
}
