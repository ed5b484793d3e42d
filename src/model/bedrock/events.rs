//! ConverseStream's events as chunks.

use aws_sdk_bedrockruntime::{
    operation::converse_stream::ConverseStreamOutput as Response,
    types::{ContentBlockDelta, ContentBlockStart, ConverseStreamOutput, ReasoningContentBlockDelta, TokenUsage},
};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::{BufferLimit, words};
use crate::{
    model::{Chunk, Chunks, ModelError, stop_reason},
    protocol::Usage,
};

pub fn decode(mut response: Response, limit: BufferLimit) -> Chunks {
    Box::pin(async_stream::try_stream! {
        let mut has_stopped = false;
        // Usage follows the stop, so read on to the end.
        while let Some(chunk) = next_chunk(&mut response).await? {
            limit.reset();
            has_stopped |= matches!(chunk, Chunk::Stop(_));
            yield chunk;
        }
        if !has_stopped {
            Err(ModelError::ended_early())?;
        }
    })
}

async fn next_chunk(response: &mut Response) -> Result<Option<Chunk>, ModelError> {
    let event = response.stream.recv().await.map_err(|error| ModelError::in_stream(&words(&error)))?;
    event.map(chunk).transpose()
}

fn chunk(event: ConverseStreamOutput) -> Result<Chunk, ModelError> {
    Ok(match event {
        ConverseStreamOutput::ContentBlockStart(event) => match event.start {
            // A call with a type is one that the service makes itself.
            Some(ContentBlockStart::ToolUse(call)) if call.r#type.is_none() => {
                Chunk::CallStart { slot: event.content_block_index as usize, id: call.tool_use_id, name: call.name }
            }
            _ => Chunk::Alive,
        },
        ConverseStreamOutput::ContentBlockDelta(event) => {
            event.delta.map_or(Chunk::Alive, |piece| delta(event.content_block_index as usize, piece))
        }
        ConverseStreamOutput::ContentBlockStop(_) => Chunk::BlockEnd,
        ConverseStreamOutput::MessageStop(event) => Chunk::Stop(stop_reason(event.stop_reason.as_str())?),
        ConverseStreamOutput::Metadata(event) => event.usage.map(usage).map_or(Chunk::Alive, Chunk::Usage),
        _ => Chunk::Alive,
    })
}

fn delta(slot: usize, piece: ContentBlockDelta) -> Chunk {
    use ReasoningContentBlockDelta::{RedactedContent, Signature, Text};
    match piece {
        ContentBlockDelta::Text(text) => Chunk::Text(text),
        ContentBlockDelta::ToolUse(call) => Chunk::CallInput { slot, json: call.input },
        ContentBlockDelta::ReasoningContent(Text(text)) => Chunk::Reasoning(text),
        ContentBlockDelta::ReasoningContent(Signature(signature)) => Chunk::Signature(signature),
        ContentBlockDelta::ReasoningContent(RedactedContent(data)) => {
            Chunk::RedactedReasoning(BASE64_STANDARD.encode(data))
        }
        _ => Chunk::Alive,
    }
}

/// Bedrock counts cached input apart from the rest.
fn usage(tokens: TokenUsage) -> Usage {
    let count = |tokens: i32| u64::try_from(tokens).unwrap_or(0);
    let [read, written] =
        [tokens.cache_read_input_tokens, tokens.cache_write_input_tokens].map(|tokens| tokens.map_or(0, count));
    Usage::new(count(tokens.input_tokens) + read + written, count(tokens.output_tokens)).cached(read, written)
}
