//! Reads a completion's `messages` or a response's `input`. The two differ in little, so one reader takes both.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::error::{invalid, unsupported};
use crate::{
    agent::Response,
    attachment::{Attachment, TEXT_MAX_BYTES},
    http::{
        attachments,
        error::{ApiError, Result},
        frontend::{Tail, parse_raw, small_value},
    },
    protocol::{ResultStatus, ToolResult, ToolUse, clip, read_input},
    session::Refusal,
};

pub const HISTORY_TEXT_MAX_BYTES: usize = 8 << 20;
const CALL_NAME_MAX_BYTES: usize = 256;
const MAX_ENTRIES: usize = 4000;
/// Each is decoded anew in every request.
const MAX_HISTORY_FILES: usize = 100;

#[derive(Clone)]
pub enum Entry {
    System(String),
    User(String, Vec<Attachment>),
    Reply(String),
    /// With its result, if the server ran it.
    Call(ToolUse, Option<ToolResult>),
    /// With its call, if the client has sent that back.
    ApprovalRequest(Option<ToolUse>),
    /// To the call or the request for approval with that id.
    Response(String, Response),
}

/// The fields of every kind of message, item and call.
#[derive(Deserialize)]
struct Item<'a> {
    r#type: Option<String>,
    role: Option<String>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    tool_calls: Option<&'a RawValue>,
    function: Option<Function>,
    id: Option<String>,
    #[serde(alias = "tool_call_id", alias = "approval_request_id")]
    call_id: Option<String>,
    name: Option<String>,
    arguments: Option<&'a RawValue>,
    output: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
    approve: Option<bool>,
    reason: Option<String>,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    arguments: Option<String>,
}

/// The fields of every kind of part. Chat Completions nests a file's in `file`, and an image's in `image_url`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Part<'a> {
    r#type: String,
    #[serde(alias = "refusal")]
    text: Option<String>,
    #[serde(borrow, alias = "image_url")]
    file: Option<&'a RawValue>,
    filename: Option<String>,
    #[serde(alias = "url")]
    file_data: Option<String>,
}

struct Reader {
    field: &'static str,
    entries: Vec<Entry>,
    text_bytes: usize,
    files: usize,
}

impl Entry {
    pub fn is_from_model(&self) -> bool {
        matches!(self, Self::Reply(_) | Self::Call(..) | Self::ApprovalRequest(_))
    }

    pub fn as_system(&self) -> Option<&str> {
        if let Self::System(text) = self { Some(text) } else { None }
    }

    pub fn as_reply(&self) -> Option<&str> {
        if let Self::Reply(text) = self { Some(text) } else { None }
    }

    pub fn as_waiting_call(&self) -> Option<&ToolUse> {
        if let Self::Call(call, None) | Self::ApprovalRequest(Some(call)) = self { Some(call) } else { None }
    }

    pub fn as_servers_call(&self) -> Option<(&ToolUse, &ToolResult)> {
        if let Self::Call(call, Some(result)) = self { Some((call, result)) } else { None }
    }

    pub fn responds_to(&self) -> Option<&str> {
        if let Self::Response(id, _) = self { Some(id) } else { None }
    }
}

/// Where the entries start that the client has added since the model last spoke.
pub fn first_new(entries: &[Entry]) -> usize {
    entries.iter().rposition(Entry::is_from_model).map_or(0, |last| last + 1)
}

pub fn entries(field: &'static str, history: &RawValue) -> Result<Vec<Entry>> {
    let mut reader = Reader { field, entries: Vec::new(), text_bytes: 0, files: 0 };
    if field == "input" && history.get().starts_with('"') {
        return Ok(vec![Entry::User(reader.text(Some(history))?, Vec::new())]);
    }
    for item in reader.list(history)? {
        reader.item(item)?;
        if reader.entries.len() > MAX_ENTRIES {
            return Err(reader.too_many());
        }
    }
    Ok(reader.entries)
}

impl Reader {
    fn too_many(&self) -> ApiError {
        invalid(self.field, "may hold 2,000 messages, with 4,000 calls and messages and 100 files in all. Send fewer.")
    }

    fn parse<'a, T: Deserialize<'a>>(&self, raw: &'a RawValue) -> Result<T> {
        parse_raw(self.field, raw.get()).map_err(|error| error.about(self.field))
    }

    fn list<'a, T: Deserialize<'a>>(&self, raw: &'a RawValue) -> Result<Vec<T>> {
        let Tail { items, is_cut } = self.parse(raw)?;
        if is_cut { Err(self.too_many()) } else { Ok(items.into()) }
    }

    fn needed<T>(&self, name: &str, value: Option<T>) -> Result<T> {
        value.ok_or_else(|| invalid(self.field, format!("has an entry that lacks its {name}.")))
    }

    fn item(&mut self, item: Item) -> Result<()> {
        let entry = match (item.r#type.as_deref().unwrap_or("message"), item.role.as_deref()) {
            ("message", Some("system" | "developer")) => Entry::System(self.text(item.content)?),
            ("message", Some("user")) => self.content(item.content).map(|(text, files)| Entry::User(text, files))?,
            ("message", Some("assistant")) => return self.reply(&item),
            ("message", Some("tool")) | ("function_call_output", _) => {
                let value = self.text(item.content.or(item.output))?.into();
                let result = Response::Result { value, is_error: false, client_id: None };
                Entry::Response(self.needed("call id", item.call_id)?, result)
            }
            ("function_call", _) => {
                let arguments = self.text(item.arguments)?;
                Entry::Call(self.call(item.call_id, item.name, &arguments)?, None)
            }
            ("mcp_call", _) => self.server_call(item)?,
            ("mcp_approval_request", _) => {
                let arguments = self.text(item.arguments)?;
                Entry::ApprovalRequest(self.call(item.id, item.name, &arguments).ok())
            }
            ("mcp_approval_response", _) => {
                let is_approved = self.needed("approve", item.approve)?;
                let reason = item.reason.map(|reason| self.counted(reason)).transpose()?;
                let response = if is_approved { Response::Approve(None) } else { Response::Decline(reason) };
                Entry::Response(self.needed("approval_request_id", item.call_id)?, response)
            }
            // A model takes back only reasoning that it has signed.
            ("reasoning", _) => return Ok(()),
            ("message", _) => {
                return Err(invalid(
                    self.field,
                    "has a message whose role is not system, developer, user, assistant or tool.",
                ));
            }
            (kind, _) => {
                return Err(unsupported(self.field, &format!("It has an item of the type {:?}.", clip(kind, 100))));
            }
        };
        self.entries.push(entry);
        Ok(())
    }

    fn reply(&mut self, item: &Item) -> Result<()> {
        let text = self.text(item.content)?;
        self.entries.push(Entry::Reply(text));
        for posted in item.tool_calls.map(|raw| self.list::<Item>(raw)).transpose()?.unwrap_or_default() {
            let Function { name, arguments } = self.needed("function", posted.function)?;
            let arguments = self.counted(arguments.unwrap_or_default())?;
            self.entries.push(Entry::Call(self.call(posted.id, Some(name), &arguments)?, None));
        }
        Ok(())
    }

    fn call(&self, id: Option<String>, name: Option<String>, arguments: &str) -> Result<ToolUse> {
        let (name, id) = (self.needed("name", name)?, self.needed("call id", id)?);
        // Only the blocked terms are looked for in these, so they must not be able to hold a text.
        if [&name, &id].iter().any(|word| word.len() > CALL_NAME_MAX_BYTES || word.contains(char::is_whitespace)) {
            return Err(invalid(self.field, "has a call whose name or id is not one word of at most 256 bytes."));
        }
        let mut call = ToolUse::new(name, id, Value::Object(Default::default()));
        match read_input(arguments) {
            Ok(input) => call.set_input(input),
            Err(problem) => call.input_error = Some(problem),
        }
        Ok(call)
    }

    fn server_call(&mut self, item: Item) -> Result<Entry> {
        let arguments = self.text(item.arguments)?;
        let call = self.call(item.id, item.name, &arguments)?;
        let (status, value) = match small_value(item.error) {
            Value::Null => (ResultStatus::Success, self.text(item.output)?.into()),
            error => (ResultStatus::Error, error.get("content").unwrap_or(&error).clone()),
        };
        let result = ToolResult::new(&call.tool_use_id, status, value);
        Ok(Entry::Call(call, Some(result)))
    }

    fn counted(&mut self, text: String) -> Result<String> {
        self.text_bytes += text.len();
        match text.len() {
            ..=TEXT_MAX_BYTES if self.text_bytes <= HISTORY_TEXT_MAX_BYTES => Ok(text),
            ..=TEXT_MAX_BYTES => Err(ApiError::too_large(HISTORY_TEXT_MAX_BYTES).about(self.field)),
            _ => Err(ApiError::from(Refusal::MessageTooLong).about(self.field)),
        }
    }

    fn text(&mut self, content: Option<&RawValue>) -> Result<String> {
        match self.content(content)? {
            (text, files) if files.is_empty() => Ok(text),
            _ => Err(unsupported(self.field, "Only a user's message may hold images and files.")),
        }
    }

    fn content(&mut self, content: Option<&RawValue>) -> Result<(String, Vec<Attachment>)> {
        let (mut texts, mut files) = (Vec::new(), Vec::new());
        let parts = match content {
            None => Vec::new(),
            Some(raw) if raw.get().starts_with('"') => return Ok((self.counted(self.parse(raw)?)?, files)),
            Some(raw) => self.list::<Part>(raw)?,
        };
        for part in parts {
            match part.r#type.as_str() {
                "text" | "input_text" | "output_text" | "refusal" => texts.push(self.needed("text", part.text)?),
                "image_url" | "input_image" | "file" | "input_file" => files.push(self.attachment(part)?),
                kind => {
                    return Err(unsupported(self.field, &format!("It has a part of the type {:?}.", clip(kind, 100))));
                }
            }
        }
        Ok((self.counted(texts.join("\n"))?, files))
    }

    fn attachment(&mut self, part: Part) -> Result<Attachment> {
        self.files += 1;
        if self.files > MAX_HISTORY_FILES {
            return Err(self.too_many());
        }
        let Part { filename, file_data, .. } = match part.file {
            Some(url) if url.get().starts_with('"') => Part { file_data: self.parse(url)?, ..Part::default() },
            Some(nested) => self.parse(nested)?,
            None => part,
        };
        let name = filename.as_deref();
        let read =
            file_data.map_or_else(|| Err(attachments::not_sent(name)), |url| attachments::from_url(name, None, &url));
        read.map_err(|error| ApiError::from(Refusal::from(error)).about(self.field))
    }
}
