//! What `useChat` posts.

use serde::Deserialize;
use serde_json::{json, value::RawValue};
use utoipa::ToSchema;

use crate::{
    agent::Response,
    http::{
        body::invalid_body,
        client_input::{client_tools, page_context},
        error::Result,
        frontend::{
            Posted, PostedMessage, PostedResponse, Tail, UserMessage, content_of, parse_raw, small_exact_value,
            small_value,
        },
    },
    protocol::fingerprint,
};

/// How far back the outputs of a paused step are looked for.
const ANSWERS_SEARCHED: usize = 8;

/// History comes from the store: `messages` says only where in it the request belongs, and what is new.
/// `execution_context`, `agent`, `outputSchema` and `ifBusy` are read as on `/chat`.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(example = json!({
    "id": "chat-1", "messages": [{"role": "user", "parts": [{"type": "text", "text": "Hello"}]}],
}))]
pub struct AiSdkRequest<'a> {
    /// The session.
    id: String,
    #[serde(borrow)]
    #[schema(value_type = Vec<Object>)]
    messages: Tail<UiMessage<'a>>,
    /// `regenerate-message` answers the last user message again.
    trigger: Option<String>,
    /// The message that is edited or regenerated, or that an approval or a tool's output continues.
    message_id: Option<String>,
    /// `[{name, description, inputSchema}]`: tools that run in the browser.
    #[schema(value_type = Option<Vec<Object>>)]
    client_tools: Option<&'a RawValue>,
    /// What the user is looking at.
    #[schema(value_type = Option<Value>)]
    page_context: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct UiMessage<'a> {
    id: Option<String>,
    role: String,
    #[serde(borrow)]
    parts: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolPart<'a> {
    tool_call_id: Option<String>,
    state: Option<String>,
    approval: Option<Approval>,
    #[serde(borrow)]
    output: Option<&'a RawValue>,
    error_text: Option<String>,
    provider_executed: Option<bool>,
}

#[derive(Deserialize)]
struct Approval {
    id: String,
    approved: Option<bool>,
    reason: Option<String>,
}

/// Also gives the id of the message that the request continues.
pub fn read(body: &[u8]) -> Result<(Posted, Option<String>)> {
    let request: AiSdkRequest = parse_raw("", str::from_utf8(body).map_err(invalid_body)?)?;
    let spoken: Vec<_> = request.messages.items.iter().filter(|message| message.role != "system").collect();
    let mut posted = Posted {
        client_tools: client_tools(&small_value(request.client_tools), "inputSchema"),
        page_context: page_context(small_value(request.page_context)),
        regenerates: request.trigger.as_deref() == Some("regenerate-message"),
        ..Posted::default()
    };
    for UiMessage { id, role, parts } in &spoken {
        posted.messages.push(match role.as_str() {
            "user" => PostedMessage::User(UserMessage::new(id.clone(), parts.map(content_of).transpose()?.flatten())),
            _ => PostedMessage::Other(id.clone()),
        });
    }
    // Refusals of blocked messages may follow the answer that is paused.
    let answers = spoken.iter().rev().filter(|message| message.role != "user" && !posted.regenerates);
    let named = answers.clone().find(|answer| answer.id.is_some() && answer.id == request.message_id);
    let considered: Vec<_> = named.map_or_else(|| answers.take(ANSWERS_SEARCHED).collect(), |named| vec![named]);
    for (age, answer) in considered.into_iter().enumerate() {
        // A new message refuses what is open, whatever was clicked before it.
        let takes_approvals = age == 0 && !posted.ends_with_user_message();
        let parts: Tail<ToolPart> = parse_raw("messages", answer.parts.map_or("[]", RawValue::get))?;
        posted.responses.extend(parts.items.into_iter().filter_map(|part| response(part, takes_approvals)));
    }
    let last = spoken.last();
    let names_last = last.is_some_and(|last| last.id.is_some() && last.id == request.message_id);
    posted.edits = names_last && posted.ends_with_user_message() && !posted.regenerates;
    posted.dropped_answer_id = request.message_id.clone().filter(|_| posted.regenerates && !names_last);
    // An edit that changes nothing has still dropped the answer, and so asks for another.
    posted.regenerates |= posted.edits;

    let asked = last.map(|last| json!([last.id, last.parts.map(|parts| fingerprint(parts.get(), 32))]));
    posted.digest = fingerprint(&json!([request.id, request.trigger, asked]).to_string(), 32);
    // `messageId` may still name an answer that the page has dropped.
    let continued = named.or(last).and_then(|message| message.id.clone());
    Ok((posted, continued.or(request.message_id)))
}

fn response(part: ToolPart, takes_approvals: bool) -> Option<PostedResponse> {
    let result = |value, is_error| Response::Result { value, is_error, client_id: None };
    match part.state?.as_str() {
        "approval-responded" if takes_approvals => {
            let Approval { id, approved, reason } = part.approval?;
            let response = if approved == Some(true) { Response::Approve(None) } else { Response::Decline(reason) };
            Some(PostedResponse::ToInterrupt(id, response))
        }
        _ if part.provider_executed == Some(true) => None,
        "output-available" => {
            Some(PostedResponse::ToCall(part.tool_call_id?, result(small_exact_value(part.output), false)))
        }
        "output-error" => {
            Some(PostedResponse::ToCall(part.tool_call_id?, result(part.error_text.unwrap_or_default().into(), true)))
        }
        _ => None,
    }
}
