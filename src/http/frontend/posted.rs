//! A front end's request, in no protocol's terms.
//!
//! A body may be tens of megabytes, and a `Value` of it would take many times that. So its parts stay raw until they
//! are needed, and only small ones become values.

use std::{collections::VecDeque, fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, SeqAccess, Visitor},
};
use serde_json::{Map, Value, value::RawValue};

use super::{Content, Unusable};
use crate::{
    agent::{ClientTool, Prompt, Response},
    http::{
        body::{Body, SMALL_BODY_MAX_BYTES, invalid_body, parse_json},
        error::{ApiError, Result},
    },
    protocol::{clip, fingerprint, from_stored, mark_long_numbers, plain_text, with_digit_strings},
    session::{IfBusy, Refusal},
};

/// Of a list of messages, or of a message's parts, no more than the last this many are looked at.
const TAIL_ITEMS: usize = 2000;

#[derive(Default)]
pub struct Posted {
    /// Oldest first.
    pub messages: Vec<PostedMessage>,
    /// The client asks for the last user message to be answered again.
    pub regenerates: bool,
    /// The client says that it has edited the last user message, if only to the same text.
    pub edits: bool,
    /// The id of the answer that a regenerate is to replace.
    pub dropped_answer_id: Option<String>,
    /// Each new user message is sent, and not only the last.
    pub sends_all_new: bool,
    pub responses: Vec<PostedResponse>,
    pub client_tools: Vec<ClientTool>,
    pub page_context: Option<Value>,
    /// The protocol's own idempotency key.
    pub run_key: Option<String>,
    /// Of what is asked. It is the same when a client posts again with part of the answer.
    pub digest: String,
}

pub enum PostedMessage {
    User(UserMessage),
    /// The assistant's or a tool's, with its id. What it says is never read.
    Other(Option<String>),
}

pub struct UserMessage {
    pub id: Option<String>,
    /// `None` if only the id was posted.
    pub content: Option<Content>,
}

pub enum PostedResponse {
    ToInterrupt(String, Response),
    /// With the id of the call.
    ToCall(String, Response),
}

impl UserMessage {
    /// An id that cannot be stored as it is still has to be known again.
    pub fn new(id: Option<String>, content: Option<Content>) -> Self {
        let storable = |id: String| if plain_text(&id).is_ok() { id } else { fingerprint(&id, 32) };
        Self { id: id.filter(|id| !id.is_empty()).map(storable), content }
    }

    pub fn usable(&self) -> Option<&Prompt> {
        self.content.as_ref()?.as_ref().ok()
    }

    pub fn usable_text(&self) -> Option<&String> {
        self.usable().map(|prompt| &prompt.text)
    }

    pub fn to_prompt(&self) -> std::result::Result<Prompt, Refusal> {
        Ok(Prompt { client_id: self.id.clone(), ..self.content.clone().unwrap_or(Err(Unusable::Blank))? })
    }
}

impl Posted {
    pub fn last_user_message(&self) -> Option<&UserMessage> {
        self.messages
            .iter()
            .rev()
            .find_map(|message| if let PostedMessage::User(user) = message { Some(user) } else { None })
    }

    pub fn ends_with_user_message(&self) -> bool {
        matches!(self.messages.last(), Some(PostedMessage::User(_)))
    }
}

/// `json` is the body's `field`, or with an empty name the body itself.
pub fn parse_raw<'a, T: Deserialize<'a>>(field: &str, json: &'a str) -> Result<T> {
    let parsed = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json));
    parsed
        .map_err(|error| if field.is_empty() { invalid_body(error) } else { invalid_body(format!("{field}: {error}")) })
}

/// What is too large to be a value is cut, and stays text.
pub fn small_value(raw: Option<&RawValue>) -> Value {
    match raw.map(RawValue::get) {
        Some(json) if json.len() > SMALL_BODY_MAX_BYTES => clip(json, SMALL_BODY_MAX_BYTES).into(),
        json => json.and_then(|json| from_stored(json.as_bytes()).ok()).unwrap_or_default(),
    }
}

/// As [`small_value`], but an exact value.
pub fn small_exact_value(raw: Option<&RawValue>) -> Value {
    let small = raw.map(RawValue::get).filter(|json| json.len() <= SMALL_BODY_MAX_BYTES);
    small.and_then(|json| from_stored(&mark_long_numbers(json.as_bytes())).ok()).unwrap_or_else(|| small_value(raw))
}

/// The fields that every way of starting a turn has, as a body of their own.
pub struct Envelope {
    pub body: Body,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a JSON object")]
struct EnvelopeFields<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    thread_id: Option<&'a RawValue>,
    #[serde(rename = "execution_context", alias = "executionContext")]
    execution_context: Option<&'a RawValue>,
    user_id: Option<&'a RawValue>,
    if_busy: Option<&'a RawValue>,
    agent: Option<&'a RawValue>,
    output_schema: Option<&'a RawValue>,
    forwarded_props: Option<&'a RawValue>,
}

impl Envelope {
    /// It also makes sure that the whole body is JSON.
    pub fn read(bytes: &[u8], session_field: &str) -> Result<Self> {
        parse_json::<IgnoredAny>(bytes)?;
        let own: EnvelopeFields = parse_raw("", str::from_utf8(bytes).map_err(invalid_body)?)?;
        let forwarded: EnvelopeFields =
            own.forwarded_props.and_then(|props| parse_raw("", props.get()).ok()).unwrap_or_default();
        let fields = [
            ("sessionId", if session_field == "id" { own.id } else { own.thread_id }),
            ("execution_context", forwarded.execution_context.or(own.execution_context)),
            ("userId", own.user_id),
            ("agent", forwarded.agent.or(own.agent)),
            ("outputSchema", forwarded.output_schema.or(own.output_schema)),
            ("ifBusy", forwarded.if_busy.or(own.if_busy)),
        ];
        let fields = fields.map(|(name, raw)| (name.to_owned(), with_digit_strings(small_exact_value(raw))));
        Ok(Self { body: Body(Map::from_iter(fields).into()) })
    }

    pub fn if_busy(&self) -> Result<IfBusy> {
        let named = Option::<IfBusy>::deserialize(&self.body.0["ifBusy"]);
        named
            .map(Option::unwrap_or_default)
            .map_err(|_| ApiError::bad_request("ifBusy must be queue, reject or cancel."))
    }
}

/// The end of a JSON array.
pub struct Tail<T> {
    pub items: VecDeque<T>,
    pub is_cut: bool,
}

impl<T> Default for Tail<T> {
    fn default() -> Self {
        Self { items: VecDeque::new(), is_cut: false }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Tail<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_seq(TailVisitor(PhantomData))
    }
}

struct TailVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for TailVisitor<T> {
    type Value = Tail<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> std::result::Result<Tail<T>, A::Error> {
        let mut tail = Tail::default();
        while let Some(item) = list.next_element()? {
            if tail.items.len() == TAIL_ITEMS {
                tail.is_cut = tail.items.pop_front().is_some();
            }
            tail.items.push_back(item);
        }
        Ok(tail)
    }
}
