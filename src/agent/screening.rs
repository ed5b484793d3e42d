//! Shows the input policies all that a caller can put before the model. It comes before anything is stored, so blocked
//! input leaves no trace.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{
    ClientTool, InterruptResponse, Opening, OutputSchema, Prompt, Response, Services, State, Terms,
    state::Step,
    tool_run::{Finished, withheld},
};
use crate::{
    attachment::plain_name,
    intervention::{Review, Subject, ToolCall},
    protocol::{
        Action, Block, File, FileKind, Intervened, Message, ResultPart, ResultStatus, Scope, Stage, ToolUse, as_text,
    },
};

/// A supplied history is long, and a policy may be a remote service.
const PROMPTS_AT_ONCE: usize = 8;

/// What a caller brings beside an opening. A continuation keeps what it does not bring anew.
#[derive(Clone, Default)]
pub struct Extras {
    pub client_tools: Option<Vec<ClientTool>>,
    /// It is known to compile.
    pub output_schema: Option<Value>,
    pub terms: Option<Box<Terms>>,
}

impl Extras {
    /// See [`Terms`].
    pub fn is_led_by_caller(&self) -> bool {
        self.terms.is_some()
    }

    pub fn has_terms(&self, that: impl Fn(&Terms) -> bool) -> bool {
        self.terms.as_deref().is_some_and(that)
    }
}

/// An opening as the policies left it.
#[derive(Clone, Default)]
pub struct Screened {
    /// `None` if it was blocked.
    pub opening: Option<Opening>,
    /// It was to go on with an earlier turn's answer.
    pub(super) is_continuation: bool,
    pub extras: Extras,
    /// The calls that the client has run.
    pub(super) client_results: Vec<Finished>,
    pub(super) interventions: Vec<Intervened>,
}

impl Screened {
    pub fn dismissal() -> Self {
        Self { opening: Some(Opening::Dismissal), is_continuation: true, ..Self::default() }
    }
}

struct Screening<'a> {
    services: &'a Services,
    scope: &'a Scope,
    interventions: Vec<Intervened>,
    client_results: Vec<Finished>,
}

impl Services {
    pub async fn screen(&self, mut opening: Opening, mut extras: Extras, state: &State, scope: &Scope) -> Screened {
        let mut screening = Screening::new(self, scope);
        match &mut opening {
            Opening::Messages { prompts, outputs, .. } => {
                screening.prompts(prompts).await;
                screening.responses(outputs, state.step.as_ref()).await;
            }
            Opening::Responses(responses, _) => screening.responses(responses, state.step.as_ref()).await,
            Opening::Call { input, .. } => screening.arguments(input),
            Opening::Regenerate(_) | Opening::Retry | Opening::Dismissal => {}
        }
        screening.extras(&mut extras).await;
        // A policy's change may leave no schema, and the answer must not then go unchecked.
        let is_spoilt = extras.output_schema.clone().is_some_and(|schema| OutputSchema::compile(schema).is_err());
        let is_blocked = screening.is_denied() || is_spoilt || opening.prompts().iter().any(Prompt::is_empty);
        Screened {
            is_continuation: matches!(opening, Opening::Responses(..) | Opening::Retry),
            opening: (!is_blocked).then_some(opening),
            extras,
            client_results: screening.client_results,
            interventions: screening.interventions,
        }
    }

    /// A change that leaves no JSON leaves a string.
    async fn review_json(&self, value: &mut Value, scope: &Scope) -> Review {
        // JSON's escapes would hide a term.
        if let Some(denial) = self.policies.moderate_json(Stage::Input, value) {
            return Review { interventions: vec![denial], request: None };
        }
        let mut text = as_text(value).into_owned();
        let review = self.policies.review(Subject::Input(&mut text), scope).await;
        if text != as_text(value) {
            *value = serde_json::from_str(&text).ok().filter(|_| !value.is_string()).unwrap_or(text.into());
        }
        review
    }
}

impl<'a> Screening<'a> {
    fn new(services: &'a Services, scope: &'a Scope) -> Self {
        Self { services, scope, interventions: Vec::new(), client_results: Vec::new() }
    }

    /// From then on, nothing more goes to a remote policy. The denial of a call's result withholds only that result.
    fn is_denied(&self) -> bool {
        self.interventions
            .iter()
            .any(|intervention| intervention.action == Action::Deny && intervention.tool_use_id.is_none())
    }

    async fn text(&mut self, text: &mut String) {
        if !text.is_empty() && !self.is_denied() {
            self.interventions
                .extend(self.services.policies.review(Subject::Input(text), self.scope).await.interventions);
        }
    }

    async fn json(&mut self, value: &mut Value) {
        if !self.is_denied() {
            self.interventions.extend(self.services.review_json(value, self.scope).await.interventions);
        }
    }

    /// The other policies see a call's arguments as part of the call.
    fn arguments(&mut self, input: &Value) {
        self.interventions.extend(self.services.policies.moderate_json(Stage::Input, input));
    }

    async fn extras(&mut self, Extras { client_tools, output_schema, terms }: &mut Extras) {
        if let Some(tools) = client_tools {
            *tools = self.client_tools(tools).await;
        }
        if let Some(schema) = output_schema {
            self.json(schema).await;
        }
        if let Some(terms) = terms {
            self.text(&mut terms.system).await;
            self.text(&mut terms.instructions).await;
        }
    }

    async fn prompts(&mut self, prompts: &mut [Prompt]) {
        for several in prompts.chunks_mut(PROMPTS_AT_ONCE) {
            if !self.is_denied() {
                let screenings = several.iter_mut().map(|prompt| Self::new(self.services, self.scope).prompt(prompt));
                let interventions = join_all(screenings.collect::<Vec<_>>()).await;
                self.interventions.extend(interventions.into_iter().flatten());
            }
        }
    }

    async fn prompt(mut self, Prompt { text, page_context, files, answer, .. }: &mut Prompt) -> Vec<Intervened> {
        self.text(text).await;
        for file in files {
            self.file(file).await;
        }
        if let Some(page_context) = page_context {
            self.json(page_context).await;
        }
        self.answer(answer).await;
        self.interventions
    }

    /// The caller may have made up any of it.
    async fn answer(&mut self, messages: &mut [Message]) {
        let mut calls = Vec::new();
        for message in messages {
            for block in &mut message.content {
                match block {
                    Block::Text(text) => self.text(text).await,
                    Block::ToolUse(call) => {
                        self.arguments(&json!([call.name, call.tool_use_id]));
                        self.json(&mut call.input).await;
                        if !call.input.is_object() {
                            call.input = json!({});
                        }
                        calls.push(call.clone());
                    }
                    Block::ToolResult(result) if !self.is_denied() => {
                        let Some(call) = calls.iter().rfind(|call| call.tool_use_id == result.tool_use_id) else {
                            continue;
                        };
                        let Finished { result: left, interventions, .. } =
                            self.client_result(call, result.text().into(), result.is_error()).await;
                        self.interventions.extend(interventions);
                        let files = result.files().cloned().map(ResultPart::File);
                        (result.content, result.status) =
                            (left.content.into_iter().chain(files).collect(), left.status);
                    }
                    _ => {}
                }
            }
        }
    }

    /// What a policy has changed is stored only as the policy left it.
    async fn file(&mut self, file: &mut File) {
        let mut name = file.info.name.clone();
        self.text(&mut name).await;
        if name != file.info.name {
            let renamed = File::new(plain_name(&name), &file.info.media_type, file.content.clone());
            *file = File { fitted: file.fitted.take(), ..renamed };
        }
        if file.info.kind() == FileKind::Text {
            let mut text = String::from_utf8_lossy(file.for_model()).into_owned();
            self.text(&mut text).await;
            if text != *file.for_model() {
                *file = File::new(file.info.name.clone(), &file.info.media_type, text.into());
            }
        }
    }

    async fn responses(&mut self, responses: &mut [InterruptResponse], step: Option<&Step>) {
        for InterruptResponse { interrupt_id, response } in responses {
            match response {
                Response::Approve(Some(input)) => self.arguments(input),
                Response::Decline(Some(reason)) => self.text(reason).await,
                Response::Result { value, is_error, client_id } => {
                    let mut open = step.into_iter().flat_map(Step::interrupts);
                    let Some(interrupt) = open.find(|open| open.id == *interrupt_id) else { continue };
                    let result = self.client_result(&interrupt.tool_use, value.take(), *is_error).await;
                    self.client_results.push(Finished { client_id: client_id.take(), ..result });
                }
                Response::Approve(None) | Response::Decline(None) => {}
            }
        }
    }

    /// A denial withholds the result and the turn goes on, as for any tool. The client has no other result to give.
    async fn client_result(&self, call: &ToolUse, value: Value, is_error: bool) -> Finished {
        let mut value = self.services.cut_result(value);
        let as_input = self.services.review_json(&mut value, self.scope).await;
        let mut finished = match as_input.denial() {
            Some(denial) => Finished::ran(call.clone(), ResultStatus::Error, withheld(denial)),
            None => {
                let status = if is_error { ResultStatus::Error } else { ResultStatus::Success };
                self.services.review_result(call.clone(), &ToolCall::of_client(call), status, value, self.scope).await
            }
        };
        let about_call = |intervention| Intervened { tool_use_id: Some(call.tool_use_id.clone()), ..intervention };
        finished.interventions.splice(..0, as_input.interventions.into_iter().map(about_call));
        finished
    }

    /// If a policy's change leaves no list of tools, there are none.
    async fn client_tools(&mut self, tools: &[ClientTool]) -> Vec<ClientTool> {
        let mut listed = json!(tools);
        if !tools.is_empty() {
            self.json(&mut listed).await;
        }
        serde_json::from_value(listed).unwrap_or_default()
    }
}
