//! A strict fake of the four model APIs. It refuses what the real ones refuse, and then fails the test.

mod files;
mod reply;
mod request;
mod responses;
mod rules;
mod wire;

use std::{
    collections::{HashMap, HashSet, VecDeque},
    convert::Infallible,
    sync::Arc,
};

use axum::{
    Router,
    body::Body,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, Uri},
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;

pub use self::{
    files::SentFile,
    reply::Reply,
    request::{Block, Request},
};
use self::{reply::Step, wire::Chunk};
use super::{Gate, OpenOnDrop, is_summary_request, until};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Provider {
    Bedrock,
    Anthropic,
    OpenAi,
    Responses,
}

impl Provider {
    pub const ALL: [Self; 4] = [Self::Bedrock, Self::Anthropic, Self::OpenAi, Self::Responses];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Bedrock => "bedrock",
            Self::Anthropic => "anthropic",
            Self::OpenAi | Self::Responses => "openai",
        }
    }

    pub(super) fn settings(self, url: &str) -> Vec<(&'static str, String)> {
        match self {
            Self::Bedrock => {
                vec![("AWS_ACCESS_KEY_ID", "aws-key-id".into()), ("AWS_SECRET_ACCESS_KEY", "aws-secret".into())]
            }
            Self::Anthropic => vec![
                ("ANTHROPIC_BASE_URL", url.into()),
                ("ANTHROPIC_API_KEY", "anthropic-secret".into()),
                ("ANTHROPIC_MODEL", "claude-fake".into()),
            ],
            Self::OpenAi => vec![
                ("OPENAI_BASE_URL", format!("{url}/v1")),
                ("OPENAI_API_KEY", "openai-secret".into()),
                ("OPENAI_MODEL", "gpt-fake".into()),
            ],
            Self::Responses => [Self::OpenAi.settings(url), vec![("OPENAI_API", "responses".into())]].concat(),
        }
    }
}

type Responder = Box<dyn Fn(&Request) -> Option<Reply> + Send>;

#[derive(Default)]
struct Ledger {
    responder: Option<Responder>,
    script: VecDeque<Reply>,
    scripts_by_question: HashMap<String, VecDeque<Reply>>,
    requests: Vec<Request>,
    broken_rules: Vec<String>,
    /// Each signature given out, after the model that gave it.
    signatures: HashSet<(String, String)>,
}

#[derive(Clone)]
pub struct Model {
    pub url: String,
    ledger: Arc<Mutex<Ledger>>,
}

impl Model {
    pub(super) fn start() -> Self {
        let ledger = Arc::<Mutex<Ledger>>::default();
        let router = Router::new().fallback(handle).layer(DefaultBodyLimit::disable()).with_state(ledger.clone());
        Self { url: super::serve(router), ledger }
    }

    /// Sets the answers to the next requests. After them, the model says "echo: " and the last text or "ok" to results.
    pub fn script(&self, replies: impl IntoIterator<Item = Reply>) {
        self.ledger.lock().script = replies.into_iter().collect();
    }

    /// Sets the answers within the turns that ask this question, for turns that run side by side.
    pub fn script_for(&self, question: &str, replies: impl IntoIterator<Item = Reply>) {
        self.ledger.lock().scripts_by_question.insert(question.into(), replies.into_iter().collect());
    }

    /// Has this answer each request first. Where it gives `None`, the script goes on.
    pub fn respond(&self, responder: impl Fn(&Request) -> Option<Reply> + Send + 'static) {
        self.ledger.lock().responder = Some(Box::new(responder));
    }

    /// Takes a signature as one that this model gave out before the test began.
    pub fn accept_signature(&self, model: &str, signature: &str) {
        self.ledger.lock().signatures.insert((model.into(), signature.into()));
    }

    /// Waits until this many requests have arrived.
    pub async fn asked(&self, count: usize) {
        until("a model request", async || self.ledger.lock().requests.len() >= count).await;
    }

    pub fn requests(&self) -> Vec<Request> {
        self.ledger.lock().requests.clone()
    }

    /// The last request of a turn. One for a summary may come at any time.
    #[track_caller]
    pub fn last(&self) -> Request {
        self.ledger
            .lock()
            .requests
            .iter()
            .rfind(|request| !is_summary_request(request))
            .expect("the model was never asked")
            .clone()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        let broken = std::mem::take(&mut self.ledger.lock().broken_rules);
        if std::thread::panicking() {
            broken.iter().for_each(|rule| eprintln!("the model refused a request: {rule}"));
        } else {
            assert!(broken.is_empty(), "the real API would have refused: {broken:#?}");
        }
    }
}

async fn handle(State(ledger): State<Arc<Mutex<Ledger>>>, uri: Uri, headers: HeaderMap, text: String) -> Response {
    let request = Request::read(uri.path(), headers, text);
    let (provider, closed) = (request.provider, OpenOnDrop(request.closed.clone()));
    let mut ledger = ledger.lock();
    ledger.requests.push(request.clone());
    if let Err(rule) = rules::check(&request, &ledger.signatures) {
        ledger.broken_rules.push(format!("{provider:?}: {rule}, in {:.4000}", request.text));
        return wire::refusal(provider, 400, &rule);
    }

    let given = ledger.responder.as_ref().and_then(|responder| responder(&request));
    let given = given.or_else(|| is_summary_request(&request).then(|| Reply::says("Notes.")));
    let scripted = given.or_else(|| ledger.scripts_by_question.get_mut(request.question())?.pop_front());
    let reply = scripted.or_else(|| ledger.script.pop_front()).unwrap_or_else(|| match request.blocks().last() {
        Some(Block::Text(text)) => Reply::says(&format!("echo: {text}")),
        _ => Reply::says("ok"),
    });
    for step in &reply.steps {
        if let Step::Signature(signature) = step {
            ledger.signatures.insert((request.model.clone(), signature.clone()));
        }
    }
    let mut response = if let Some((status, message)) = &reply.refusal {
        wire::refusal(provider, *status, message)
    } else {
        let chunks = wire::encode(provider, &reply, ledger.requests.len());
        let body = async_stream::stream! {
            let _closed = closed;
            for chunk in chunks {
                match chunk {
                    Chunk::Bytes(bytes) => yield Ok::<_, Infallible>(bytes),
                    Chunk::Wait(gate) => gate.opened().await,
                }
            }
        };
        ([("content-type", wire::content_type(provider))], Body::from_stream(body)).into_response()
    };
    *response.status_mut() = reply.status.map_or(response.status(), |status| status.try_into().unwrap());
    response.headers_mut().extend(reply.headers);
    response
}
