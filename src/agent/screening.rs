//! Shows the input policies all that a caller can put before the model. It comes before anything is stored, so blocked
//! input leaves no trace.

use serde_json::{Value, json};

use super::{
    ClientTool, InterruptResponse, Opening, OutputSchema, Prompt, Response, Services, State,
    state::Step,
    tool_run::{Finished, withheld},
};
use crate::{
    attachment::plain_name,
    intervention::{Review, Subject, ToolCall},
    protocol::{Action, File, FileKind, Intervened, ResultStatus, Scope, Stage, ToolUse, as_text, is_blank},
};

/// An opening as the policies left it.
#[derive(Clone, Default)]
pub struct Screened {
    /// `None` if it was blocked.
    pub opening: Option<Opening>,
    /// It was to go on with an earlier turn's answer.
    pub(super) is_continuation: bool,
    pub(super) client_tools: Option<Vec<ClientTool>>,
    pub(super) output_schema: Option<Value>,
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
    pub async fn screen(
        &self,
        mut opening: Opening,
        client_tools: Option<&[ClientTool]>,
        mut output_schema: Option<Value>,
        state: &State,
        scope: &Scope,
    ) -> Screened {
        let mut screening = Screening { services: self, scope, interventions: Vec::new(), client_results: Vec::new() };
        match &mut opening {
            Opening::Messages { prompts, outputs, .. } => {
                screening.prompts(prompts).await;
                screening.responses(outputs, state.step.as_ref()).await;
            }
            Opening::Responses(responses, _) => screening.responses(responses, state.step.as_ref()).await,
            Opening::Call { input, .. } => screening.arguments(input),
            Opening::Regenerate(_) | Opening::Retry | Opening::Dismissal => {}
        }
        let client_tools = match client_tools {
            Some(tools) => Some(screening.client_tools(tools).await),
            None => None,
        };
        if let Some(schema) = &mut output_schema {
            screening.json(schema).await;
        }
        // A policy's change may leave no schema, and the answer must not then go unchecked.
        let is_spoilt = output_schema.clone().is_some_and(|schema| OutputSchema::compile(schema).is_err());
        let is_blocked = screening.is_denied()
            || is_spoilt
            || opening.prompts().iter().any(|prompt| is_blank(&prompt.text) && prompt.files.is_empty());
        Screened {
            is_continuation: matches!(opening, Opening::Responses(..) | Opening::Retry),
            opening: (!is_blocked).then_some(opening),
            client_tools,
            output_schema,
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

impl Screening<'_> {
    /// From then on, nothing more goes to a remote policy.
    fn is_denied(&self) -> bool {
        self.interventions.iter().any(|intervention| intervention.action == Action::Deny)
    }

    async fn text(&mut self, text: &mut String) {
        if !self.is_denied() {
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

    async fn prompts(&mut self, prompts: &mut [Prompt]) {
        for Prompt { text, page_context, files, .. } in prompts {
            if !text.is_empty() {
                self.text(text).await;
            }
            for file in files {
                self.file(file).await;
            }
            if let Some(page_context) = page_context {
                self.json(page_context).await;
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
