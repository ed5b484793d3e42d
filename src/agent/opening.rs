//! A turn's first events. They are stored in one write, which also wins the session.

use std::sync::Arc;

use super::{
    Base, Extras, Halt, InterruptResponse, Opening, Prompt, Response, Screened, Services, Terms, Turn, state::Step,
    tool_run::Finished,
};
use crate::{
    conversation::TurnKind,
    protocol::{AgentEvent, Block, Event, Interrupt, Message, Metadata, Role, Scope, StopReason, TurnStart},
    telemetry::traced_text,
};

/// A turn whose first events are in its outbox.
pub struct Opened {
    /// `None` if the turn has already ended, as one with blocked input has.
    turn: Option<Box<Turn>>,
    /// The calls of a paused step that the opening gave a result.
    settled: Vec<Finished>,
    scope: Arc<Scope>,
}

impl Opened {
    /// Call it once the opening is stored. Until then the turn may lose its session, so nothing of it may be logged.
    pub fn accept(self, services: &Services) -> Option<Box<Turn>> {
        self.settled.iter().for_each(|call| services.log_call(call, &self.scope, None));
        self.turn
    }
}

impl Turn {
    pub fn open(mut self: Box<Self>, screened: Screened, mut base: Base) -> Opened {
        let Screened { opening, is_continuation, extras, client_results, interventions } = screened;
        let (scope, leaving) = (self.scope.clone(), std::mem::take(&mut base.leaving));
        self.state.kind = opening.as_ref().map_or(TurnKind::Blocked, Opening::kind);
        if let Some(opening) = &opening {
            self.prepare_state(opening, is_continuation, extras, base);
        } else if self.id == 1 {
            // Blocked input leaves no text, but it does decide what kind of session this is.
            let is_transient = extras.terms.map(|terms| terms.is_transient);
            self.state.terms = is_transient.map(|is_transient| Box::new(Terms { is_transient, ..Terms::default() }));
        }
        // A paused step stays with its own agent, unless this turn goes on from it.
        if self.state.step.is_none() || opening.as_ref().is_some_and(|opening| *opening != Opening::Dismissal) {
            self.state.agent = self.services.agents.has_folder().then(|| self.agent.name.clone());
        }
        self.continues = is_continuation.then_some(self.state.answer_began);
        self.outbox.save(&self.state);
        let session_id = scope.session_id.clone().unwrap_or_default();
        self.outbox.push(&Event::Session(TurnStart {
            session_id,
            turn_id: self.id,
            continues: self.continues,
            agent: self.state.agent.clone(),
        }));
        self.emit(AgentEvent::BeforeInvocation);
        self.emit_interventions(interventions);

        let Some(opening) = opening else {
            self.refuse();
            self.close(Ok(StopReason::GuardrailIntervened));
            return Opened { turn: None, settled: Vec::new(), scope };
        };
        if !leaving.is_empty() || opening.kind() == TurnKind::Regenerate {
            self.emit(AgentEvent::MessagesRemoved { tracking_ids: leaving });
        }
        let settled = self.reopen_step(&opening, client_results);
        match opening {
            Opening::Messages { prompts, .. } => {
                self.finish_step();
                prompts.into_iter().for_each(|prompt| self.add_prompt(prompt));
            }
            Opening::Dismissal => {
                self.close(Err(Halt::Cancelled));
                return Opened { turn: None, settled, scope };
            }
            _ => {}
        }
        Opened { turn: Some(self), settled, scope }
    }

    /// Puts in the state what recovery could not learn from the events.
    fn prepare_state(&mut self, opening: &Opening, is_continuation: bool, extras: Extras, base: Base) {
        let state = &mut self.state;
        if !is_continuation {
            state.answer_began = self.id;
            // A supplied history that ends with results has no new question, so these calls stay refused.
            if opening.prompts().last().is_none_or(|last| last.answer.is_empty()) {
                state.unknown_calls.clear();
            }
        }
        if !is_continuation || extras.is_led_by_caller() {
            (state.client_tools, state.output_schema, state.terms) = (Vec::new(), None, extras.terms);
        }
        if let Some(retried) = base.retried {
            // After a switch, the tools in the state are another branch's.
            if state.answer_began != retried.answer() {
                (state.client_tools, state.terms) = (Vec::new(), None);
            }
            state.output_schema = retried.output_schema.clone();
            (state.answer_began, state.unknown_calls) = (retried.answer(), retried.unknown_calls);
        }
        state.output_schema = extras.output_schema.or(state.output_schema.take());
        if let Some(tools) = extras.client_tools.filter(|tools| !tools.is_empty()) {
            state.client_tools = tools;
        }
        state.form_label = base.form_label;
        match opening {
            Opening::Responses(responses, approval) => {
                state.step.iter_mut().for_each(|step| step.approve(responses, approval))
            }
            Opening::Call { name, input, approval, form } => {
                state.step = Some(Step::direct(name, input, approval, form))
            }
            _ => {}
        }
        self.progress.start_from(state);
    }

    /// Shows the open step again, if there is one, and gives a result to each of its calls that is still waiting.
    fn reopen_step(&mut self, opening: &Opening, client_results: Vec<Finished>) -> Vec<Finished> {
        let Some(step) = self.progress.step.clone() else { return Vec::new() };
        self.emit(AgentEvent::BeforeTools { message: step.message.clone() });
        let settle = |open: &Interrupt| {
            let given = client_results.iter().find(|result| result.call.tool_use_id == open.tool_use.tool_use_id);
            given.cloned().unwrap_or_else(|| unanswered(open, opening))
        };
        let settled: Vec<_> = step.interrupts().map(settle).collect();
        settled.iter().for_each(|call| self.emit_whole_call(call.clone()));
        settled
    }

    fn add_prompt(&mut self, Prompt { text, client_id, page_context, files, answer, .. }: Prompt) {
        self.span.set_content("gen_ai.input.messages", || traced_text("user", &text));
        let metadata = Some(Metadata { client_id, page_context, ..Metadata::default() });
        let blocks = files.iter().map(|file| Block::File(file.info.clone()));
        let content = blocks.chain([Block::Text(text)]).filter(|block| !block.is_blank()).collect();
        // Whoever sends a file again wants it tried again.
        self.state.refused_files.retain(|refused| files.iter().all(|file| file.info.file_id != refused.file_id));
        self.outbox.keep_files(files);
        self.add_message(Arc::new(Message { metadata, ..Message::new(Role::User, content) }));
        for mut message in answer {
            message.metadata.get_or_insert_default().supplied = true;
            self.add_message(Arc::new(message));
        }
    }
}

/// The result of a waiting call that the opening neither approves nor brings a result for.
fn unanswered(open: &Interrupt, opening: &Opening) -> Finished {
    let call = open.tool_use.clone();
    match opening {
        Opening::Responses(responses, _) => {
            let own = responses.iter().find(|given| given.interrupt_id == open.id);
            let reason = match own {
                Some(InterruptResponse { response: Response::Decline(reason), .. }) => reason.clone(),
                _ => None,
            };
            Finished::declined(call, reason)
        }
        _ if open.is_for_client() => Finished::refused(call, "The client gave no result, and the user went on.".into()),
        Opening::Messages { .. } => {
            Finished::declined(call, Some("the user refused it by sending a new message.".into()))
        }
        _ => Finished::declined(call, Some("the user went back to an earlier message.".into())),
    }
}
