//! The parameters of a request, which the two routes mostly share.

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    error::{invalid, unsupported},
    input::{self, Entry},
    revision::history_digest,
};
use crate::{
    agent::{ClientTool, Extras, OutputSchema, Terms},
    http::{
        body::{Body, invalid_body, parse_json},
        client_input::{client_tools, is_empty},
        error::Result,
        frontend::parse_raw,
        turn_request::checked_id,
    },
    protocol::{clip, fingerprint},
};

const METADATA_MAX_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Completion,
    Response,
}

pub struct Parameters {
    pub operation: Operation,
    /// All but the history, with the fields that `/chat` would read.
    pub body: Body,
    pub model: String,
    pub entries: Vec<Entry>,
    pub previous_id: Option<String>,
    pub extras: Extras,
    pub is_streamed: bool,
    pub is_background: bool,
}

impl Operation {
    pub fn history_field(self) -> &'static str {
        if self == Self::Completion { "messages" } else { "input" }
    }
}

impl Parameters {
    pub fn read(operation: Operation, bytes: &[u8]) -> Result<Self> {
        let (mut body, history) = split(operation, bytes)?;
        let fields = &body.0;
        refuse_unsupported(fields)?;
        let is_response = operation == Operation::Response;
        let mut terms = Terms {
            instructions: text(fields, "instructions")?.unwrap_or_default(),
            max_output_tokens: max_output_tokens(fields)?,
            refuses_approvals: !is_response,
            withholds_tools: fields["tool_choice"] == "none",
            is_transient: !is_response || flag(fields, "store")? == Some(false),
            ..Terms::default()
        };
        let (model, is_streamed) = (text(fields, "model")?, flag(fields, "stream")? == Some(true));
        let model = model.ok_or_else(|| invalid("model", "must name an agent. /v1/models lists them."))?;
        let previous_id = text(fields, "previous_response_id")?.filter(|_| is_response);
        let is_background = is_response && flag(fields, "background")? == Some(true);
        let (client_tools, output_schema) = (Some(tools(fields)?), output_schema(operation, fields)?);
        let user_id = checked_id("user", text(fields, "user")?.or(text(fields, "safety_identifier")?))?;
        let entries =
            history.map(|raw| input::entries(operation.history_field(), raw)).transpose()?.unwrap_or_default();
        terms.history_digest = history_digest(&entries).filter(|_| previous_id.is_none());

        // In the body, the history's digest stands for it when a repeated `Idempotency-Key` is checked.
        body.0[operation.history_field()] = history.map(|raw| fingerprint(raw.get(), 32)).into();
        body.0["agent"] = json!(model);
        if let Some(user_id) = user_id {
            body.0["userId"] = user_id.into();
        }
        (body.0["sessionId"], body.0["outputSchema"]) = (Value::Null, Value::Null);
        let extras = Extras { client_tools, output_schema, terms: Some(Box::new(terms)) };
        Ok(Self { operation, body, model, entries, previous_id, extras, is_streamed, is_background })
    }
}

/// The history may be large, so it stays raw.
fn split(operation: Operation, bytes: &[u8]) -> Result<(Body, Option<&RawValue>)> {
    #[derive(Deserialize)]
    struct Histories<'a> {
        #[serde(borrow)]
        messages: Option<&'a RawValue>,
        input: Option<&'a RawValue>,
    }
    parse_json::<serde::de::IgnoredAny>(bytes)?;
    let json = str::from_utf8(bytes).map_err(invalid_body)?;
    if !json.trim_start().starts_with('{') {
        return Err(invalid_body("it must be a JSON object"));
    }
    let Histories { messages, input } = parse_raw("", json)?;
    let history = if operation == Operation::Completion { messages } else { input };
    Ok((history.map_or_else(|| Body::read(bytes), |raw| Body::read_without(bytes, raw))?, history))
}

fn text(fields: &Value, name: &'static str) -> Result<Option<String>> {
    let text = Option::<String>::deserialize(&fields[name]).map_err(|_| invalid(name, "must be a string."))?;
    Ok(text.filter(|text| !text.is_empty()))
}

fn flag(fields: &Value, name: &'static str) -> Result<Option<bool>> {
    Option::deserialize(&fields[name]).map_err(|_| invalid(name, "must be true or false."))
}

fn max_output_tokens(fields: &Value) -> Result<Option<i32>> {
    let names = ["max_output_tokens", "max_completion_tokens", "max_tokens"];
    let limit = |name| match fields[name].as_i64() {
        Some(limit @ 1..) => Ok(i32::try_from(limit).unwrap_or(i32::MAX)),
        _ => Err(invalid(name, "must be a whole number above 0.")),
    };
    names.into_iter().find(|name| !fields[*name].is_null()).map(limit).transpose()
}

/// Ignoring any of these would answer another question than was asked.
fn refuse_unsupported(fields: &Value) -> Result<()> {
    let is_given = |name: &str| !is_empty(&fields[name]);
    let is_other = |name: &str, honoured: &[Value]| is_given(name) && !honoured.contains(&fields[name]);
    let (use_tools, no_logprobs) =
        ("Send tools of the type function.", "Leave it out: no log probabilities are given.");
    let refusals = [
        ("n", is_other("n", &[json!(1)]), "Send a request for each answer."),
        (
            "tool_choice",
            is_other("tool_choice", &[json!("auto"), json!("none")]),
            "Send auto or none. For JSON, send a schema.",
        ),
        ("stop", is_given("stop"), "Leave it out: an answer ends where the model ends it."),
        ("logprobs", is_other("logprobs", &[json!(false)]), no_logprobs),
        ("top_logprobs", is_other("top_logprobs", &[json!(0)]), no_logprobs),
        ("modalities", is_other("modalities", &[json!(["text"])]), "Answers are text."),
        ("audio", is_given("audio"), "Answers are text."),
        ("functions", is_given("functions"), use_tools),
        ("web_search_options", !fields["web_search_options"].is_null(), use_tools),
        ("max_tool_calls", is_given("max_tool_calls"), "Leave it out: the server's own limits apply."),
        ("conversation", is_given("conversation"), "Send previous_response_id."),
        ("prompt", is_given("prompt"), "Send instructions, or put the prompt in an agent's file."),
    ];
    if let Some((name, _, way_out)) = refusals.into_iter().find(|(_, is_refused, _)| *is_refused) {
        return Err(unsupported(name, way_out));
    }
    let metadata = &fields["metadata"];
    if !metadata.is_null() && (!metadata.is_object() || metadata.to_string().len() > METADATA_MAX_BYTES) {
        return Err(invalid("metadata", "must be an object of at most 16 KiB."));
    }
    Ok(())
}

/// Chat Completions nests what Responses has side by side.
fn unnested<'a>(value: &'a Value, name: &str) -> &'a Value {
    value.get(name).unwrap_or(value)
}

fn tools(fields: &Value) -> Result<Vec<ClientTool>> {
    let listed = match &fields["tools"] {
        Value::Null => &[][..],
        listed => listed.as_array().ok_or_else(|| invalid("tools", "must be a list."))?,
    };
    if let Some(hosted) = listed.iter().find(|tool| tool["type"] != "function") {
        let kind = hosted["type"].to_string();
        return Err(unsupported("tools", &format!("Send tools of the type function, not {}.", clip(&kind, 100))));
    }
    let tools = client_tools(&listed.iter().map(|tool| unnested(tool, "function").clone()).collect(), "parameters");
    if tools.len() < listed.len() {
        let rule = "must be at most 128, of 256 KiB in all. Each needs a name of its own, of up to 64 letters, digits, \
            underscores and hyphens, and parameters that are an object.";
        return Err(invalid("tools", rule));
    }
    Ok(tools)
}

fn output_schema(operation: Operation, fields: &Value) -> Result<Option<Value>> {
    let (name, format) = match operation {
        Operation::Completion => ("response_format", &fields["response_format"]),
        Operation::Response => ("text.format", &fields["text"]["format"]),
    };
    let schema = match format["type"].as_str() {
        _ if format.is_null() => return Ok(None),
        Some("text") => return Ok(None),
        Some("json_object") => json!({"type": "object"}),
        Some("json_schema") => unnested(format, "json_schema")["schema"].clone(),
        _ => return Err(unsupported(name, "Its type must be text, json_object or json_schema.")),
    };
    let unusable =
        |problem: String| invalid(name, format!("has a schema that cannot be used: {}.", clip(&problem, 500)));
    Ok(Some(OutputSchema::compile(schema).map_err(unusable)?.schema))
}
