//! Scripted replies, in no provider's format.

use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::{Gate, Provider, wire};

#[derive(Clone, Debug)]
pub(super) enum Step {
    Text(String),
    Reasoning(String),
    Signature(String),
    Call { id: Option<String>, name: String, input: String },
    Wait(Gate),
}

#[derive(Clone, Debug, Default)]
pub(super) enum Ending {
    #[default]
    Natural,
    Stop(&'static str),
    Error,
    Cut,
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub(super) steps: Vec<Step>,
    pub(super) ending: Ending,
    pub(super) raw: Option<Vec<Vec<u8>>>,
    pub(super) refusal: Option<(u16, String)>,
    pub(super) status: Option<u16>,
    pub(super) headers: HeaderMap,
}

impl Reply {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn says(text: &str) -> Self {
        Self::new().text(text)
    }

    pub fn calls(name: &str, input: Value) -> Self {
        Self::new().call(name, input)
    }

    /// One call, with no input, to each of these tools.
    pub fn calls_each(names: &[&str]) -> Self {
        names.iter().fold(Self::new(), |reply, name| reply.call(name, json!({})))
    }

    /// One call to `calculate` for each expression.
    pub fn calculates(expressions: &[&str]) -> Self {
        expressions
            .iter()
            .fold(Self::new(), |reply, expression| reply.call("calculate", json!({"expression": expression})))
    }

    /// An HTTP error, worded as the provider words them.
    pub fn refuses(status: u16, message: &str) -> Self {
        Self { refusal: Some((status, message.into())), ..Self::new() }
    }

    /// Exactly these bytes, each item in an HTTP chunk of its own.
    pub fn raw(chunks: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        Self { raw: Some(chunks.into_iter().map(Into::into).collect()), ..Self::new() }
    }

    /// A Bedrock stream of these events. A name that ends in `Exception` makes an exception frame.
    pub fn frames<'a>(events: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        Self::raw(events.into_iter().map(|(name, payload)| wire::frame(name, payload)))
    }

    /// One text delta.
    pub fn text(self, text: &str) -> Self {
        self.step(Step::Text(text.into()))
    }

    /// One reasoning delta.
    pub fn reasoning(self, text: &str) -> Self {
        self.step(Step::Reasoning(text.into()))
    }

    /// Signs the reasoning so far. OpenAI's format has no place for it.
    pub fn signature(self, signature: &str) -> Self {
        self.step(Step::Signature(signature.into()))
    }

    pub fn call(self, name: &str, input: Value) -> Self {
        self.step(Step::Call { id: None, name: name.into(), input: input.to_string() })
    }

    /// A call whose id and arguments are sent as given, legal or not.
    pub fn raw_call(self, id: &str, name: &str, input: &str) -> Self {
        self.step(Step::Call { id: Some(id.into()), name: name.into(), input: input.into() })
    }

    pub fn wait(self, gate: &Gate) -> Self {
        self.step(Step::Wait(gate.clone()))
    }

    /// Goes silent for good.
    pub fn hang(self) -> Self {
        self.wait(&Gate::default())
    }

    /// Ends with this stop reason, in Bedrock's and Anthropic's spelling.
    pub fn stop(self, reason: &'static str) -> Self {
        Self { ending: Ending::Stop(reason), ..self }
    }

    /// Ends with an overload error inside the stream.
    pub fn fail(self) -> Self {
        Self { ending: Ending::Error, ..self }
    }

    /// Ends with nothing to say why.
    pub fn cut(self) -> Self {
        Self { ending: Ending::Cut, ..self }
    }

    pub fn status(self, status: u16) -> Self {
        Self { status: Some(status), ..self }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(name, value.parse().unwrap());
        self
    }

    /// The whole body as this provider would send it, to be cut up or changed and given to [`Reply::raw`].
    pub fn bytes(&self, provider: Provider) -> Vec<u8> {
        let bytes = |chunk| if let wire::Chunk::Bytes(bytes) = chunk { bytes } else { Vec::new() };
        wire::encode(provider, self, 0).into_iter().flat_map(bytes).collect()
    }

    /// The reply with some of its JSON replaced, for escapes that no Rust string can produce.
    pub fn replacing(&self, provider: Provider, pairs: &[(&str, &str)]) -> Self {
        let replace = |json: &[u8]| {
            pairs.iter().fold(String::from_utf8_lossy(json).into_owned(), |json, (old, new)| json.replace(old, new))
        };
        let bytes = self.bytes(provider);
        Self::raw([if provider == Provider::Bedrock {
            wire::with_payloads(&bytes, replace)
        } else {
            replace(&bytes).into()
        }])
    }

    fn step(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }
}
