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
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<Value>,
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
    CachePoint(Value),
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
    let (cache, mark) = (options.cache, || json!({"type": "default"}));
    let mark_block = |is_marked: bool| is_marked.then(|| json!({"cachePoint": mark()}));
    let message = |(at, sent): (usize, &Exchange)| {
        let blocks = sent.up_to_last_output().iter().filter_map(|part| block(part, family));
        json!({"role": sent.role, "content": Value::from_iter(blocks.chain(mark_block(cache.after_messages.contains(&at))))})
    };
    let system = (!request.system.is_empty()).then(|| json!({"text": request.system}));
    let tools = tools.chain(cache.after_tools.then(|| Tool::CachePoint(mark()))).collect();
    exact_json(&Body {
        system: system.into_iter().chain(mark_block(cache.after_system)).collect(),
        messages: request.messages.iter().enumerate().map(message).collect(),
        tool_config: (!request.tools.is_empty()).then_some(ToolConfig { tools }),
        inference_config: InferenceConfig { max_tokens: options.max_tokens, temperature: options.temperature },
        additional_model_request_fields: options.reasoning,
        output_config: options.output_format.map(|format| {
            let schema = json!({"name": "answer", "schema": format.schema.to_string()});
            json!({"textFormat": {"type": "json_schema", "structure": {"jsonSchema": schema}}})
        }),
    })
}

fn block(part: &Part, family: &Family) -> Option<Value> {
    Some(match part {
        Part::Text(text) => json!({"text": text}),
        Part::File(file) => match file.media_type().strip_prefix("image/") {
            Some(format) => json!({"image": {"format": format, "source": {"bytes": file.base64()}}}),
            None => {
                json!({"document": {"format": "pdf", "name": file.neutral_name(), "source": {"bytes": file.base64()}}})
            }
        },
        Part::Reasoning(Reasoning { redacted_content: Some(data), .. }) => {
            json!({"reasoningContent": {"redactedContent": data}})
        }
        Part::Reasoning(Reasoning { text, signature, .. }) => {
            json!({"reasoningContent": {"reasoningText": {"text": text, "signature": signature.as_ref()?}}})
        }
        Part::Call { id, name, input, .. } => json!({"toolUse": {"toolUseId": id, "name": name, "input": input}}),
        Part::Result { id, text, is_error, more } => {
            let content = [json!({"text": text})].into_iter().chain(more.iter().filter_map(|part| block(part, family)));
            let mut result = json!({"toolUseId": id, "content": Value::from_iter(content)});
            if *is_error && family.takes_result_status {
                result["status"] = "error".into();
            }
            json!({"toolResult": result})
        }
    })
}
