//! A model request, read into one shape whatever the provider.

use std::time::Instant;

use axum::http::HeaderMap;
use serde_json::Value;

use super::{Gate, Provider, SentFile};
use crate::support::{items, string, within};

#[derive(Clone, Debug, PartialEq)]
pub enum Block {
    Text(String),
    Reasoning {
        text: String,
        signature: String,
    },
    Redacted(String),
    Call {
        id: String,
        name: String,
        input: Value,
    },
    Result {
        id: String,
        text: String,
    },
    /// With its media type.
    File(String),
    Unknown(Value),
}

impl Block {
    pub(super) fn other(part: &Value) -> Self {
        SentFile::read(part).map_or_else(|| Self::Unknown(part.clone()), |file| Self::File(file.media_type))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub role: String,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug)]
pub struct Tool {
    pub name: String,
    pub description: Option<String>,
    pub schema: Value,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub provider: Provider,
    pub path: String,
    pub model: String,
    pub system: String,
    pub tools: Vec<Tool>,
    pub messages: Vec<Message>,
    pub body: Value,
    /// The body as it was sent.
    pub text: String,
    pub at: Instant,
    headers: HeaderMap,
    pub(super) closed: Gate,
}

impl Request {
    pub(super) fn read(path: &str, headers: HeaderMap, text: String) -> Self {
        assert_eq!(headers["content-type"], "application/json");
        let body: Value = serde_json::from_str(&text).unwrap();
        let bedrock_model = path.strip_prefix("/model/").and_then(|rest| rest.strip_suffix("/converse-stream"));
        let provider = match bedrock_model {
            Some(_) => Provider::Bedrock,
            None if path.ends_with("/chat/completions") => Provider::OpenAi,
            None if path.ends_with("/responses") => Provider::Responses,
            None => Provider::Anthropic,
        };
        let (system, tools, messages) = match provider {
            Provider::Bedrock => bedrock(&body),
            Provider::Anthropic => anthropic(&body),
            Provider::OpenAi => openai(&body),
            Provider::Responses => super::responses::read(&body),
        };
        let model = bedrock_model.map_or_else(|| owned(&body["model"]), |id| id.replace("%3A", ":"));
        let (at, closed) = (Instant::now(), Gate::default());
        Self { provider, path: path.into(), model, system, tools, messages, body, text, at, headers, closed }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// Waits until the reply has been sent in full or the server has hung up on it.
    pub async fn released(&self) {
        within("the model request to close", self.closed.opened()).await;
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.messages.iter().flat_map(|message| &message.blocks)
    }

    /// The last thing that the user said.
    pub fn question(&self) -> &str {
        let said = self.messages.iter().filter(|message| message.role == "user").flat_map(|message| &message.blocks);
        said.rev()
            .find_map(|block| if let Block::Text(text) = block { Some(text.as_str()) } else { None })
            .unwrap_or("")
    }

    /// The names of the tools on offer, sorted.
    pub fn tool_names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.tools.iter().map(|tool| tool.name.as_str()).collect();
        names.sort_unstable();
        names
    }

    /// The text of each tool result in the last message.
    pub fn results(&self) -> Vec<String> {
        results_in(&self.messages[self.messages.len() - 1..])
    }

    pub fn every_result(&self) -> Vec<String> {
        results_in(&self.messages)
    }

    /// A line for each message, such as `assistant: Let me see. [call calculate]`.
    pub fn transcript(&self) -> Vec<String> {
        let brief = |block: &Block| match block {
            Block::Text(text) => text.clone(),
            Block::Reasoning { text, signature } => format!("[{text} signed {signature}]"),
            Block::Redacted(data) => format!("[redacted {data}]"),
            Block::Call { name, .. } => format!("[call {name}]"),
            Block::Result { .. } => "[result]".into(),
            Block::File(media_type) => format!("[{media_type}]"),
            Block::Unknown(value) => value.to_string(),
        };
        let line = |Message { role, blocks }: &Message| {
            format!("{role}: {}", blocks.iter().map(brief).collect::<Vec<_>>().join(" "))
        };
        self.messages.iter().map(line).collect()
    }
}

fn results_in(messages: &[Message]) -> Vec<String> {
    let text = |block: &Block| if let Block::Result { text, .. } = block { Some(text.clone()) } else { None };
    messages.iter().flat_map(|message| &message.blocks).filter_map(text).collect()
}

pub(super) type Parts = (String, Vec<Tool>, Vec<Message>);

pub(super) fn owned(value: &Value) -> String {
    string(value).into()
}

/// Content that is either a string or a list of parts.
pub(super) fn text_of(content: &Value) -> String {
    let part = |part: &Value| part.get("json").map_or_else(|| owned(&part["text"]), Value::to_string);
    let parts = items(content).iter().filter(|part| part.get("cachePoint").is_none());
    content.as_str().map_or_else(|| parts.map(part).collect::<Vec<_>>().join("\n"), Into::into)
}

pub(super) fn tool(spec: &Value, schema: &Value) -> Tool {
    Tool { name: owned(&spec["name"]), description: spec.get("description").map(owned), schema: schema.clone() }
}

fn messages(body: &Value, block: impl Fn(&Value) -> Block) -> Vec<Message> {
    let message = |message: &Value| Message {
        role: owned(&message["role"]),
        blocks: match &message["content"] {
            Value::String(text) => vec![Block::Text(text.clone())],
            content => items(content).iter().filter(|part| part.get("cachePoint").is_none()).map(&block).collect(),
        },
    };
    items(&body["messages"]).iter().map(message).collect()
}

fn bedrock(body: &Value) -> Parts {
    let block = |block: &Value| {
        if let Some(text) = block.get("text") {
            Block::Text(owned(text))
        } else if let Some(call) = block.get("toolUse") {
            Block::Call { id: owned(&call["toolUseId"]), name: owned(&call["name"]), input: call["input"].clone() }
        } else if let Some(result) = block.get("toolResult") {
            Block::Result { id: owned(&result["toolUseId"]), text: text_of(&result["content"]) }
        } else if let Some(reasoning) = block.pointer("/reasoningContent/reasoningText") {
            Block::Reasoning { text: owned(&reasoning["text"]), signature: owned(&reasoning["signature"]) }
        } else if let Some(data) = block.pointer("/reasoningContent/redactedContent") {
            Block::Redacted(owned(data))
        } else {
            Block::other(block)
        }
    };
    let specs = items(&body["toolConfig"]["tools"]).iter().filter_map(|entry| entry.get("toolSpec"));
    (
        text_of(&body["system"]),
        specs.map(|spec| tool(spec, &spec["inputSchema"]["json"])).collect(),
        messages(body, block),
    )
}

fn anthropic(body: &Value) -> Parts {
    let block = |block: &Value| match string(&block["type"]) {
        "text" => Block::Text(owned(&block["text"])),
        "thinking" => Block::Reasoning { text: owned(&block["thinking"]), signature: owned(&block["signature"]) },
        "redacted_thinking" => Block::Redacted(owned(&block["data"])),
        "tool_use" => {
            Block::Call { id: owned(&block["id"]), name: owned(&block["name"]), input: block["input"].clone() }
        }
        "tool_result" => Block::Result { id: owned(&block["tool_use_id"]), text: text_of(&block["content"]) },
        _ => Block::other(block),
    };
    let tools = items(&body["tools"]).iter().map(|spec| tool(spec, &spec["input_schema"])).collect();
    (text_of(&body["system"]), tools, messages(body, block))
}

fn openai(body: &Value) -> Parts {
    let call = |call: &Value| Block::Call {
        id: owned(&call["id"]),
        name: owned(&call["function"]["name"]),
        input: serde_json::from_str(string(&call["function"]["arguments"])).unwrap_or_default(),
    };
    let (mut system, mut messages) = (String::new(), Vec::<Message>::new());
    for message in items(&body["messages"]) {
        let text = text_of(&message["content"]);
        match string(&message["role"]) {
            "system" | "developer" => system += &text,
            // A run of tool messages is what the others send as one user message.
            "tool" => {
                if !matches!(messages.last().and_then(|last| last.blocks.last()), Some(Block::Result { .. })) {
                    messages.push(Message { role: "user".into(), blocks: Vec::new() });
                }
                messages.last_mut().unwrap().blocks.push(Block::Result { id: owned(&message["tool_call_id"]), text });
            }
            "user" if message["content"].is_array() => {
                let block =
                    |part: &Value| part.get("text").map_or_else(|| Block::other(part), |text| Block::Text(owned(text)));
                messages.push(Message {
                    role: "user".into(),
                    blocks: items(&message["content"]).iter().map(block).collect(),
                });
            }
            role => {
                let text = (!text.is_empty()).then_some(Block::Text(text));
                let blocks = text.into_iter().chain(items(&message["tool_calls"]).iter().map(call)).collect();
                messages.push(Message { role: role.into(), blocks });
            }
        }
    }
    let tools = items(&body["tools"]).iter().map(|spec| tool(&spec["function"], &spec["function"]["parameters"]));
    (system, tools.collect(), messages)
}
