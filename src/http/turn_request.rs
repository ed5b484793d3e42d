//! The body that asks for a turn, and the part of it that every way of asking shares.

use axum::http::HeaderMap;
use serde::{Deserialize, Deserializer, de::IgnoredAny};
use serde_json::{Map, Value};
use utoipa::ToSchema;
use validator::Validate;

use super::{
    Api,
    attachments::PostedAttachment,
    body::{Body, invalid_body},
    client_input::{PAGE_CONTEXT_MAX_BYTES, client_tools, is_empty},
    error::{ApiError, Result},
    extract,
};
use crate::{
    agent::{ClientTool, Extras, InterruptResponse, Opening, OutputSchema, Place, Prompt, Response},
    attachment::Attachment,
    protocol::{Context, clip, is_blank, plain_text},
    session::{Caller, IfBusy, IfInvalid, TurnRequest},
};

/// Exactly one of `message` (or `attachments`), `responses`, `regenerate` and `retry`.
#[derive(Deserialize, Validate, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChatRequest {
    /// Text. It may be blank or absent only beside `attachments`.
    message: Option<String>,
    /// Images, PDFs and text files: up to 10, of 20 MiB in all.
    #[schema(value_type = Option<Vec<PostedAttachment>>)]
    #[expect(dead_code, reason = "they are read apart from the rest")]
    attachments: Option<IgnoredAny>,
    /// A response to each open interrupt.
    responses: Option<Vec<PostedResponse>>,
    /// Answer a user's message again, on a new branch: `fromMessage`, or else the last one.
    regenerate: Option<bool>,
    /// Go on with the last turn, which failed or was cancelled, from its last finished step.
    retry: Option<bool>,
    /// The `trackingId` of a user's message. With `message`, that one is edited.
    from_message: Option<String>,
    /// With `message`: what the user is looking at, up to 32 KiB.
    page_context: Option<Value>,
    /// `[{name, description, inputSchema}]`: tools that the caller runs.
    #[schema(value_type = Option<Vec<Object>>)]
    client_tools: Option<Value>,
    pub if_busy: Option<IfBusy>,
    pub if_invalid: Option<IfInvalid>,
    /// On `/chat`: answer 202 as soon as the turn has started.
    pub background: Option<bool>,
}

/// `approve` for an approval; `output` or `error` for a client's tool.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = InterruptResponse)]
struct PostedResponse {
    interrupt_id: String,
    approve: Option<bool>,
    /// Replaces the call's arguments.
    #[schema(value_type = Option<Object>)]
    input: Option<Map<String, Value>>,
    /// For the model, if the call is refused.
    reason: Option<String>,
    #[serde(default, deserialize_with = "null_is_a_value")]
    output: Option<Value>,
    error: Option<Value>,
}

/// The fields that say for which session and user a turn is.
#[derive(Deserialize, Validate, ToSchema)]
pub struct Addressing {
    /// Absent or empty: a new session. Unknown: one is created under this id.
    #[serde(rename = "sessionId")]
    #[schema(max_length = 200)]
    session_id: Option<String>,
    /// Only a trusted caller's counts. `executionContext` is read too.
    #[serde(alias = "executionContext")]
    #[validate(nested)]
    execution_context: Option<Context>,
    /// Short for `execution_context.user_id`.
    #[serde(rename = "userId")]
    user_id: Option<String>,
    /// With `AGENTS_DIR`: one of `GET /agents`. The session keeps it until another is named.
    #[schema(value_type = Option<String>)]
    agent: Option<Value>,
    /// A JSON Schema. The answer is checked against it, and given as `output`.
    #[serde(rename = "outputSchema")]
    #[schema(value_type = Option<Object>)]
    output_schema: Option<Value>,
}

fn null_is_a_value<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<Option<Value>, D::Error> {
    Value::deserialize(from).map(Some)
}

/// Absent and empty mean the same.
pub fn checked_id(field: &str, id: Option<String>) -> Result<Option<String>> {
    let check =
        |id: String| plain_text(&id).map(|()| id).map_err(|error| ApiError::bad_request(format!("{field} {error}.")));
    id.filter(|id| !id.is_empty()).map(check).transpose()
}

impl ChatRequest {
    pub fn client_tools(&self) -> Option<Vec<ClientTool>> {
        self.client_tools.as_ref().map(|listed| client_tools(listed, "inputSchema"))
    }

    pub fn opening(self, caller: &Caller, attachments: Vec<Attachment>) -> Result<Opening> {
        let (regenerates, retries) = (self.regenerate.unwrap_or(false), self.retry.unwrap_or(false));
        let message = self.message.or((!attachments.is_empty()).then(String::new));
        match (message, self.responses, regenerates, retries, self.from_message) {
            (Some(text), ..) if is_blank(&text) && attachments.is_empty() => {
                Err(invalid_body("message: must not be blank"))
            }
            (Some(text), None, false, false, edited) => Ok(Opening::Messages {
                prompts: vec![Prompt {
                    text: if is_blank(&text) { String::new() } else { text },
                    attachments,
                    page_context: checked_page_context(self.page_context)?,
                    ..Prompt::default()
                }],
                place: edited.map_or(Place::End, Place::InPlaceOf),
                outputs: Vec::new(),
            }),
            (None, None, true, false, from) => Ok(Opening::Regenerate(from)),
            (None, None, false, true, None) => Ok(Opening::Retry),
            (None, Some(responses), false, false, None) => {
                let responses = responses.into_iter().map(PostedResponse::read).collect::<Result<_>>()?;
                Ok(Opening::Responses(responses, caller.approval()))
            }
            _ => Err(ApiError::bad_request(
                "The body needs exactly one of message, responses, regenerate and retry. fromMessage goes only with \
                message or regenerate.",
            )),
        }
    }
}

fn checked_page_context(sent: Option<Value>) -> Result<Option<Value>> {
    match sent.filter(|sent| !is_empty(sent)) {
        Some(sent) if sent.to_string().len() > PAGE_CONTEXT_MAX_BYTES => {
            Err(ApiError::bad_request("pageContext is larger than 32 KiB. Send less."))
        }
        sent => Ok(sent),
    }
}

impl PostedResponse {
    fn read(self) -> Result<InterruptResponse> {
        let result = |value, is_error| Response::Result { value, is_error, client_id: None };
        let response = match (self.approve, self.output, self.error) {
            (Some(true), ..) => Response::Approve(self.input.map(Value::Object)),
            (Some(false), ..) => Response::Decline(self.reason),
            (None, None | Some(Value::Null), Some(error)) => result(error, true),
            (None, Some(output), None) => result(output, false),
            _ => return Err(ApiError::bad_request("Each of responses needs one of approve, output and error.")),
        };
        Ok(InterruptResponse { interrupt_id: self.interrupt_id, response })
    }
}

impl Addressing {
    fn context(&self) -> Result<Option<Context>> {
        let Some(user_id) = checked_id("userId", self.user_id.clone())? else {
            return Ok(self.execution_context.clone());
        };
        let mut context = self.execution_context.clone().unwrap_or_default();
        context.user_id.get_or_insert(user_id);
        Ok(Some(context))
    }
}

impl Api {
    /// Reads whom a turn is for, and gives that with what `read` takes from the rest of the body.
    pub(super) async fn turn_request<T>(
        &self,
        caller: &Caller,
        headers: &HeaderMap,
        mut body: Body,
        read: impl FnOnce(&Body) -> Result<(T, IfBusy)>,
    ) -> Result<(TurnRequest, T)> {
        if let (false, Some(fields)) = (caller.is_trusted(), body.0.as_object_mut()) {
            fields.retain(|name, _| !matches!(name.as_str(), "execution_context" | "executionContext" | "userId"));
        }
        let named = body.0["sessionId"].as_str().map(String::from);
        let request = body.parse::<Addressing>().and_then(|addressing| {
            let ((asked, if_busy), context) = (read(&body)?, addressing.context()?);
            let session_id = checked_id("sessionId", addressing.session_id)?;
            let agent = match addressing.agent.filter(|_| self.sessions.services.agents.has_folder()) {
                Some(Value::String(name)) => checked_id("agent", Some(name))?,
                Some(_) => return Err(ApiError::bad_request("agent must be the name of an agent.")),
                None => None,
            };
            let output_schema = addressing.output_schema.map(OutputSchema::compile).transpose();
            let output_schema = output_schema
                .map_err(|problem| ApiError::bad_request(format!("outputSchema: {}.", clip(&problem, 500))))?;
            let output_schema = output_schema.map(|compiled| compiled.schema);
            let (idempotency, trail) = (body.idempotency(caller, headers)?, extract::trail(headers));
            let caller_token = self.access.caller_token(caller, headers);
            Ok((
                TurnRequest {
                    session_id,
                    if_busy,
                    context,
                    agent,
                    extras: Extras { output_schema, ..Extras::default() },
                    idempotency,
                    trail,
                    caller_token,
                    ..TurnRequest::default()
                },
                asked,
            ))
        });
        if let (Err(_), Some(id)) = (&request, named) {
            // Another user's session is 404 before any other refusal.
            self.sessions.look_up(caller, &id).await?;
        }
        request
    }
}
