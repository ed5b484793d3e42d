//! What the real APIs refuse. Where models behind one API differ, the strictest of them counts.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{
    Provider,
    request::{Block, Message, Request},
};
use crate::support::items;

type Verdict = Result<(), String>;

macro_rules! require {
    ($holds:expr, $($rule:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($rule)+));
        }
    };
}
pub(super) use require;

pub fn check(request: &Request, signatures: &HashSet<(String, String)>) -> Verdict {
    require!(!request.model.is_empty(), "a model is required");
    let marks = request.text.matches(r#""cachePoint":"#).chain(request.text.matches(r#""cache_control":"#));
    require!(marks.count() <= 4, "a request may have four cache marks");
    conversation(&request.messages)?;
    tools(request)?;
    calls(request)?;
    super::files::check(request)?;
    for block in request.blocks() {
        if let Block::Reasoning { signature, .. } = block {
            require!(
                signatures.contains(&(request.model.clone(), signature.clone())),
                "invalid signature {signature:?}"
            );
        }
    }
    match request.provider {
        Provider::Bedrock => bedrock(request),
        Provider::Anthropic => anthropic(request),
        Provider::OpenAi => openai(request),
        Provider::Responses => responses(request),
    }
}

fn legal(name: &str, longest: usize) -> bool {
    (1..=longest).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

fn conversation(messages: &[Message]) -> Verdict {
    require!(messages.len() % 2 == 1, "a conversation starts and ends with a user message");
    for (i, Message { role, blocks }) in messages.iter().enumerate() {
        require!(role == ["user", "assistant"][i % 2], "message {i}: roles must alternate");
        require!(!blocks.is_empty(), "message {i} is empty");
        for block in blocks {
            let fits = match block {
                Block::Text(text) => !text.trim().is_empty(),
                Block::Result { text, .. } => role == "user" && !text.trim().is_empty(),
                Block::Call { .. } | Block::Reasoning { .. } | Block::Redacted(_) => role == "assistant",
                Block::File(_) => role == "user",
                Block::Unknown(_) => false,
            };
            require!(fits, "message {i} has a blank, misplaced or unknown block: {block:?}");
        }
    }
    Ok(())
}

fn tools(request: &Request) -> Verdict {
    let mut names = HashSet::new();
    for tool in &request.tools {
        require!(legal(&tool.name, 64) && names.insert(&tool.name), "tool name {:?} is illegal or repeated", tool.name);
        require!(tool.schema["type"] == "object", "the schema of {} must have type object", tool.name);
        let combined = ["oneOf", "allOf", "anyOf"].iter().any(|key| tool.schema.get(key).is_some());
        require!(!combined, "the schema of {} has oneOf, allOf or anyOf at the top level", tool.name);
        require!(
            jsonschema::draft202012::meta::is_valid(&tool.schema),
            "the schema of {} is not of draft 2020-12",
            tool.name
        );
        fields(&tool.schema)?;
    }
    Ok(())
}

fn fields(schema: &Value) -> Verdict {
    require!(schema["type"] != "array" || schema["items"].is_object(), "array schema missing items: {schema}");
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        require!(legal(&name.replace('.', "_"), 64), "property key {name:?} is illegal");
        fields(field)?;
    }
    schema.get("items").into_iter().chain(items(&schema["anyOf"])).try_for_each(fields)
}

fn calls(request: &Request) -> Verdict {
    let longest_id = if request.provider == Provider::OpenAi { 40 } else { 64 };
    let (mut ids, mut open) = (HashSet::new(), HashSet::new());
    for (i, message) in request.messages.iter().enumerate() {
        for block in &message.blocks {
            match block {
                Block::Call { id, name, input } => {
                    require!(legal(id, longest_id) && ids.insert(id), "call id {id:?} is illegal or repeated");
                    require!(legal(name, 64), "call name {name:?} is illegal");
                    require!(input.is_object(), "the input of {id} must be an object");
                    open.insert(id);
                }
                Block::Result { id, .. } => {
                    require!(open.remove(id), "message {i}: result {id:?} answers no call of the message before");
                }
                _ => {}
            }
        }
        require!(message.role == "assistant" || open.is_empty(), "message {i}: {open:?} have no result");
    }
    Ok(())
}

/// Where a block belongs within its message.
fn rank(block: &Block) -> u8 {
    match block {
        Block::Result { .. } => 0,
        Block::Reasoning { .. } | Block::Redacted(_) => 1,
        Block::Text(_) | Block::File(_) => 2,
        _ => 3,
    }
}

fn bedrock(request: &Request) -> Verdict {
    let Request { body, model, .. } = request;
    require!(request.header("authorization").is_some(), "the request is not signed");
    require!(items(&body["system"]).iter().all(|block| block["text"] != ""), "system text must not be empty");
    let has_calls = request.blocks().any(|block| matches!(block, Block::Call { .. }));
    require!(!request.tools.is_empty() || !has_calls, "toolConfig must be defined when using tool blocks");
    require!(!request.tools.is_empty() || body.get("toolConfig").is_none(), "toolConfig.tools must not be empty");
    require!(request.tools.iter().all(|tool| tool.description.as_deref() != Some("")), "a description is empty");
    for (i, Message { blocks, .. }) in request.messages.iter().enumerate() {
        let has_thinking = blocks.iter().any(|block| rank(block) == 1);
        require!(has_thinking || blocks.is_sorted_by_key(rank), "message {i}: text must come before calls");
        let results = blocks.iter().filter(|block| matches!(block, Block::Result { .. })).count();
        require!(results == 0 || results == blocks.len(), "message {i}: tool results cannot share a turn");
    }
    let blocks = items(&body["messages"]).iter().flat_map(|message| items(&message["content"]));
    for result in blocks.filter_map(|block| block.get("toolResult")) {
        let mut values = items(&result["content"]).iter().filter_map(|part| part.get("json"));
        require!(values.all(|value| value.is_object()), "a json result must be an object");
        let knows_status = model.contains("nova") || model.contains("claude");
        require!(knows_status || result.get("status").is_none(), "{model} doesn't support the status field");
    }
    thinking(request, &body["additionalModelRequestFields"]["thinking"], &body["inferenceConfig"]["maxTokens"])?;
    if model.contains("nova") { nova(request) } else { Ok(()) }
}

/// Nova takes a hyphen or an extra schema key without complaint, and then fails to use the tool.
fn nova(request: &Request) -> Verdict {
    let max_tokens = request.body["inferenceConfig"]["maxTokens"].as_u64();
    require!(max_tokens <= Some(10_000), "maxTokens exceeds the model limit of 10000");
    let with_tools =
        items(&request.body["messages"]).iter().map(Value::to_string).filter(|json| json.contains(r#""toolUseId":"#));
    let mut places = with_tools.chain([request.body["toolConfig"].to_string()]);
    require!(!places.any(|json| json.contains(r#""cachePoint":"#)), "extraneous key [cachePoint] is not permitted");
    for tool in &request.tools {
        require!(!tool.name.contains('-'), "the hyphen in {} breaks Nova", tool.name);
        let mut keys = tool.schema.as_object().unwrap().keys();
        let plain = keys.all(|key| ["type", "properties", "required"].contains(&key.as_str()));
        require!(plain && !tool.schema.to_string().contains("\"$ref\""), "Nova ignores {}: {}", tool.name, tool.schema);
    }
    Ok(())
}

fn anthropic(request: &Request) -> Verdict {
    require!(request.path == "/v1/messages", "no such path: {}", request.path);
    require!(request.header("anthropic-version") == Some("2023-06-01"), "anthropic-version is required");
    require!(request.body["max_tokens"].is_u64(), "max_tokens is required");
    require!(request.body["stream"] == true, "only streams are served");
    for (i, Message { role, blocks }) in request.messages.iter().enumerate() {
        require!(role == "assistant" || blocks.is_sorted_by_key(rank), "message {i}: tool results must come first");
    }
    thinking(request, &request.body["thinking"], &request.body["max_tokens"])
}

/// Claude's rules, on either API.
fn thinking(request: &Request, thinking: &Value, max_tokens: &Value) -> Verdict {
    let ends_in_thinking = |message: &Message| message.blocks.last().is_some_and(|block| rank(block) == 1);
    require!(!request.messages.iter().any(ends_in_thinking), "the final block of a message cannot be thinking");
    if thinking["type"] == "enabled" {
        let budget = thinking["budget_tokens"].as_u64();
        require!(budget >= Some(1024) && budget < max_tokens.as_u64(), "budget_tokens is out of range");
        require!(!request.body.to_string().contains("\"temperature\":"), "temperature may only be 1 with thinking");
        let answer =
            request.messages.iter().rev().take_while(|sent| sent.role == "assistant" || rank(&sent.blocks[0]) == 0);
        require!(
            answer.last().is_none_or(|first| rank(&first.blocks[0]) == 1),
            "expected thinking, but found tool_use"
        );
    }
    Ok(())
}

fn responses(request: &Request) -> Verdict {
    let body = &request.body;
    require!(body["stream"] == true && body["store"] == false, "only streams that are not stored are served");
    require!(body["max_output_tokens"].as_u64() >= Some(16), "max_output_tokens is below 16");
    require!(items(&body["tools"]).iter().all(|tool| tool["strict"] == false), "a strict schema must be closed");
    require!(items(&body["input"]).iter().all(|item| item.get("id").is_none()), "no item was stored under an id");
    thinking(request, &Value::Null, &Value::Null)
}

fn openai(request: &Request) -> Verdict {
    let body = &request.body;
    require!(body["stream"] == true, "only streams are served");
    require!(body["tools"] != json!([]), "tools must not be empty");
    for message in items(&body["messages"]) {
        require!(message["tool_calls"] != json!([]), "tool_calls must not be empty");
        let echoes_reasoning = message.get("reasoning_content").is_some();
        require!(!(echoes_reasoning && request.path.starts_with("/openai/")), "Groq: reasoning_content is unsupported");
    }
    Ok(())
}
