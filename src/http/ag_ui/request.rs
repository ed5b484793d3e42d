//! What an AG-UI client posts.

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json, value::RawValue};
use utoipa::ToSchema;

use crate::{
    agent::Response,
    http::{
        body::{SMALL_BODY_MAX_BYTES, invalid_body},
        client_input::{client_tools, is_empty, page_context},
        error::Result,
        frontend::{
            Content, Posted, PostedMessage, PostedResponse, Tail, UserMessage, content, content_of, parse_raw,
            small_value,
        },
    },
    protocol::{as_text, fingerprint, plain_text},
};

/// History comes from the store: `messages` says only where in it the request belongs, and what is new.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(example = json!({
    "threadId": "thread-1", "runId": "run-1", "messages": [{"id": "1", "role": "user", "content": "Hello"}],
}))]
pub struct AgUiRequest<'a> {
    /// The session.
    thread_id: String,
    /// Posting a run again replays it.
    run_id: String,
    #[serde(default, borrow)]
    #[schema(value_type = Vec<Object>)]
    messages: Tail<&'a RawValue>,
    #[schema(value_type = Option<Vec<Resumption>>)]
    resume: Option<&'a RawValue>,
    /// `[{name, description, parameters}]`: tools that the front end runs.
    #[schema(value_type = Option<Vec<Object>>)]
    tools: Option<&'a RawValue>,
    /// With `state`, what the user is looking at.
    #[schema(value_type = Option<Vec<Object>>)]
    context: Option<&'a RawValue>,
    #[schema(value_type = Option<Value>)]
    state: Option<&'a RawValue>,
    /// `execution_context`, `agent`, `outputSchema`, `ifBusy` and `regenerate` are read from it.
    #[schema(value_type = Option<Value>)]
    forwarded_props: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AgUiMessage<'a> {
    #[serde(deserialize_with = "any_as_text")]
    id: Option<String>,
    role: String,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    tool_call_id: Option<String>,
    #[serde(deserialize_with = "any_as_text")]
    error: Option<String>,
}

fn any_as_text<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<Option<String>, D::Error> {
    Ok(Option::<&RawValue>::deserialize(from)?.map(|raw| as_text(&small_value(Some(raw))).into_owned()))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Resumption {
    interrupt_id: String,
    status: ResumeStatus,
    payload: Option<ResumePayload>,
}

#[derive(Deserialize, PartialEq, ToSchema)]
#[serde(rename_all = "camelCase")]
enum ResumeStatus {
    Resolved,
    Cancelled,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ResumePayload {
    #[serde(default)]
    approved: bool,
    #[schema(value_type = Option<Object>)]
    edited_args: Option<Map<String, Value>>,
    reason: Option<String>,
}

pub struct RunInput {
    pub thread_id: String,
    pub run_id: String,
    /// The client's messages, unless they are only ids, or too large to hold for as long as the stream lasts.
    pub messages: Option<Vec<Value>>,
    /// The id of its last message that is not the user's.
    pub last_answer_id: Option<String>,
}

/// A client's tools give no more results than this in one step.
const MAX_RESULTS: usize = 256;

pub fn read(body: &[u8]) -> Result<(Posted, RunInput)> {
    let request: AgUiRequest = parse_raw("", str::from_utf8(body).map_err(invalid_body)?)?;
    plain_text(&request.run_id).map_err(|error| invalid_body(format!("runId {error}")))?;
    let seen =
        [("context", request.context), ("state", request.state)].map(|(name, raw)| (name.into(), small_value(raw)));
    let mut posted = Posted {
        client_tools: client_tools(&small_value(request.tools), "parameters"),
        page_context: page_context(Map::from_iter(seen.into_iter().filter(|(_, value)| !is_empty(value))).into()),
        regenerates: small_value(request.forwarded_props)["regenerate"] == true,
        sends_all_new: true,
        ..Posted::default()
    };
    let messages: Vec<AgUiMessage> =
        request.messages.items.iter().map(|raw| parse_raw("messages", raw.get())).collect::<Result<_>>()?;
    for AgUiMessage { id, role, content, .. } in &messages {
        match role.as_str() {
            "user" => posted.messages.push(PostedMessage::User(UserMessage::new(id.clone(), user_content(*content)?))),
            "assistant" | "tool" | "reasoning" => posted.messages.push(PostedMessage::Other(id.clone())),
            _ => {}
        }
    }
    // Only the results that follow the last reply can be for an open call.
    let after_reply = messages.iter().rev().take_while(|message| message.role != "assistant");
    posted.responses.extend(after_reply.filter_map(tool_result).take(MAX_RESULTS));

    let resume: Option<Vec<Resumption>> = serde_path_to_error::deserialize(small_value(request.resume))
        .map_err(|error| invalid_body(format!("resume: {error}")))?;
    let asked = match resume.filter(|resume| !resume.is_empty()) {
        Some(resume) => Some(resume.into_iter().map(|entry| add_resumption(entry, &mut posted)).collect()),
        None => posted.last_user_message().map(|last| match last.usable() {
            Some(said) if !said.attachments.is_empty() => json!([said.text, Vec::from_iter(said.file_ids())]),
            _ => json!(last.usable_text()),
        }),
    };
    if let Some(asked) = asked {
        posted.run_key = Some(format!("ag-ui\n{}\n{}", request.thread_id, request.run_id));
        posted.digest = fingerprint(&asked.to_string(), 32);
    }

    let is_bare_id =
        |message: &PostedMessage| matches!(message, PostedMessage::User(UserMessage { content: None, .. }));
    let is_whole = !request.messages.is_cut && !posted.messages.iter().any(is_bare_id);
    let is_kept = is_whole && body.len() <= SMALL_BODY_MAX_BYTES;
    let input = RunInput {
        last_answer_id: messages.iter().rfind(|message| message.role != "user").and_then(|last| last.id.clone()),
        messages: is_kept.then(|| request.messages.items.iter().map(|raw| small_value(Some(raw))).collect()),
        thread_id: request.thread_id,
        run_id: request.run_id,
    };
    Ok((posted, input))
}

/// Empty content stands for a message of which only the id is posted.
fn user_content(posted: Option<&RawValue>) -> Result<Option<Content>> {
    match posted {
        Some(text) if text.get().starts_with('"') => Ok(Some(parse_raw::<String>("messages", text.get())?)
            .filter(|text| !text.is_empty())
            .map(|text| content(text, Vec::new()))),
        Some(parts) => content_of(parts),
        None => Ok(None),
    }
}

fn tool_result(message: &AgUiMessage) -> Option<PostedResponse> {
    let call = message.tool_call_id.clone().filter(|_| message.role == "tool")?;
    let value = match (&message.error, user_content(message.content)) {
        (Some(error), _) => error.as_str().into(),
        (None, Ok(Some(Ok(said)))) if said.attachments.is_empty() => said.text.into(),
        (None, _) => small_value(message.content),
    };
    let client_id = message.id.clone().filter(|id| plain_text(id).is_ok());
    Some(PostedResponse::ToCall(call, Response::Result { value, is_error: message.error.is_some(), client_id }))
}

/// Gives the entry as it goes into the request's digest.
fn add_resumption(Resumption { interrupt_id, status, payload }: Resumption, posted: &mut Posted) -> Value {
    let ResumePayload { approved, edited_args, reason } = payload.unwrap_or_default();
    let approved = approved && status == ResumeStatus::Resolved;
    let digested = json!([interrupt_id, approved, edited_args, reason]);
    let response = if approved { Response::Approve(edited_args.map(Value::Object)) } else { Response::Decline(reason) };
    posted.responses.push(PostedResponse::ToInterrupt(interrupt_id, response));
    digested
}
