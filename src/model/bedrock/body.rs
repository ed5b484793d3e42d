//! The body of a ConverseStream request. The SDK's own types keep JSON objects in a random order, which would change
//! each call's input and each schema from one request to the next, and so defeat the prompt cache.

use serde::Serialize;
use serde_json::{Map, Value, json, value::RawValue};

use crate::{
    model::{
        Family, Options, Request,
        history::{Exchange, Part},
    },
    protocol::{Reasoning, exact_json},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Body<'a> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Value>,
    messages: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_config: Option<ToolConfig<'a>>,
    inference_config: InferenceConfig,
    #[serde(skip_serializing_if = "Map::is_empty")]
    additional_model_request_fields: Map<String, Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct InferenceConfig {
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
}

#[derive(Serialize)]
struct ToolConfig<'a> {
    tools: Vec<Tool<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Tool<'a> {
    ToolSpec { name: &'a str, description: &'a str, input_schema: Schema<'a> },
}

#[derive(Serialize)]
struct Schema<'a> {
    json: &'a RawValue,
}

pub fn write(request: Request, family: &Family, options: Options) -> String {
    let tools = request.tools.iter().map(|tool| Tool::ToolSpec {
        name: &tool.name,
        description: &tool.description,
        input_schema: Schema { json: &tool.schema },
    });
    exact_json(&Body {
        system: Vec::from_iter((!request.system.is_empty()).then(|| json!({"text": request.system}))),
        messages: request.messages.iter().map(|exchange| message(exchange, family)).collect(),
        tool_config: (!request.tools.is_empty()).then(|| ToolConfig { tools: tools.collect() }),
        inference_config: InferenceConfig { max_tokens: options.max_tokens, temperature: options.temperature },
        additional_model_request_fields: options.reasoning,
    })
}

fn message(exchange: &Exchange, family: &Family) -> Value {
    let content: Value = exchange.up_to_last_output().iter().filter_map(|part| block(part, family)).collect();
    json!({"role": exchange.role, "content": content})
}

fn block(part: &Part, family: &Family) -> Option<Value> {
    Some(match part {
        Part::Text(text) => json!({"text": text}),
        Part::Reasoning(Reasoning { redacted_content: Some(data), .. }) => {
            json!({"reasoningContent": {"redactedContent": data}})
        }
        Part::Reasoning(Reasoning { text, signature, .. }) => {
            json!({"reasoningContent": {"reasoningText": {"text": text, "signature": signature.as_ref()?}}})
        }
        Part::Call { id, name, input, .. } => json!({"toolUse": {"toolUseId": id, "name": name, "input": input}}),
        Part::Result { id, text, is_error } => {
            let mut result = json!({"toolUseId": id, "content": [{"text": text}]});
            if *is_error && family.takes_result_status {
                result["status"] = "error".into();
            }
            json!({"toolResult": result})
        }
    })
}
