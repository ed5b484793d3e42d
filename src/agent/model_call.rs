//! One model call: its policies, its attempts, and the reply as it streams.

use std::{sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use serde_json::json;
use tokio::{
    task::yield_now,
    time::{Instant, sleep, timeout},
};

use super::{Halt, Reply, Turn, screen::Screen};
use crate::{
    intervention::{Ruling, Subject},
    model::{
        Chunk, Fault, ModelError, Request, ToolSpec,
        bounds::Bounded,
        history::{self, Rules},
        thinking::ThinkingFilter,
    },
    protocol::{AgentEvent, AttemptError, Message, ModelEvent, StopData, StopReason, Usage, wire_name},
    telemetry::{Span, metrics::METRICS},
};

const REFUSAL: &str = "Sorry, I can't help with that.";
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// A service that asks for a longer wait fails the turn at once.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(120);

type Answer = (Arc<Message>, StopReason);
type Tools = Vec<Arc<ToolSpec>>;

/// What an attempt sends. A failure may make the next one send less.
struct Plan {
    system: String,
    /// Messages from before the current turn.
    max_earlier: usize,
    sends_reasoning: bool,
}

impl Turn {
    pub(super) async fn call_model(&mut self) -> Result<Answer, Halt> {
        self.abandon_attempt("The process that was reading this reply stopped.");
        let agent = self.agent.clone();
        let mut plan =
            Plan { system: agent.model_settings.system_prompt.clone(), max_earlier: usize::MAX, sends_reasoning: true };
        if agent.policies.sees_model_calls {
            self.accepted().await;
        }
        let verdict = agent.policies.judge(Subject::ModelCall(&mut plan.system), &self.scope).await;
        self.note(verdict.notes);
        if let Ruling::Deny(_) = verdict.ruling {
            return Ok((self.refuse(), StopReason::GuardrailIntervened));
        }
        let pauses = ExponentialBuilder::new().with_jitter().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE);
        let mut pauses = pauses.with_max_times(agent.model_settings.model_max_attempts - 1).build();
        loop {
            let tools = Box::pin(self.begin_attempt()).await;
            let mut span = Span::default();
            let error = match self.attempt(&mut plan, tools, &mut span).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            span.fail(error.code());
            drop(span);
            let (code, message) = (error.code(), agent.secrets.redact(error.message));
            self.abandon_attempt(&message);
            let asked_for = error.retry_after.unwrap_or_default();
            match error.fault {
                Fault::Overflow if plan.max_earlier > 0 => plan.max_earlier /= 2,
                Fault::StaleReasoning if plan.sends_reasoning => plan.sends_reasoning = false,
                Fault::Transient | Fault::Throttled if asked_for <= LONGEST_RETRY_AFTER => match pauses.next() {
                    Some(pause) => sleep(pause.max(asked_for)).await,
                    None => return Err(Halt::Failed { code, message }),
                },
                _ => return Err(Halt::Failed { code, message }),
            }
        }
    }

    /// Gives the tools to offer.
    async fn begin_attempt(&mut self) -> Tools {
        let catalog = self.agent.tools.catalog().await;
        self.emit(AgentEvent::BeforeModelCall);
        self.reply = Some(Reply::default());
        self.outbox.dispatch_through(self.id).await;
        catalog.offered_to(&self.scope.context).map(|tool| tool.spec.clone()).collect()
    }

    async fn attempt(&mut self, plan: &mut Plan, tools: Tools, span: &mut Span) -> Result<Answer, ModelError> {
        let (agent, scope) = (self.agent.clone(), self.scope.clone());
        let (mut chunks, began) = Box::pin(self.send(plan, tools, span)).await?;
        let mut thinking = ThinkingFilter::new(agent.model.identity().thinking_tags);
        let mut screen = Screen::new(&agent.policies, &scope);
        let is_allowed = loop {
            let chunk = chunks.next().await?;
            // New for each chunk: a buffer that is kept has left the processor's cache by the next one.
            let (is_last, mut parted, mut cleared) = (chunk.is_none(), Vec::new(), Vec::new());
            match chunk {
                Some(chunk) => thinking.push(chunk, &mut parted),
                None => thinking.finish(&mut parted),
            }
            let screened = parted.into_iter().try_for_each(|chunk| screen.push(chunk, &mut cleared));
            let screened = screened.and_then(|()| if is_last { screen.finish(&mut cleared) } else { Some(()) });
            let is_first_delta = self.hear(cleared);
            if is_last || screened.is_none() {
                break screened.is_some();
            }
            if is_first_delta || self.outbox.is_full() {
                self.outbox.flush(false).await;
                // Lets readers on this thread send it first.
                yield_now().await;
            }
        };
        self.note(screen.notes);
        if !is_allowed {
            self.say_refusal();
        }
        let (message, stop_reason) = self.end_attempt(began.elapsed());
        let usage = message.metadata.as_ref().and_then(|metadata| metadata.usage).unwrap_or_default();
        METRICS.tokens.get_or_create(&[("type", "input")]).inc_by(usage.input_tokens);
        METRICS.tokens.get_or_create(&[("type", "output")]).inc_by(usage.output_tokens);
        trace_reply(span, &message.text(), stop_reason, usage);
        Ok((message, stop_reason))
    }

    /// A turn's first request is built while its opening is being stored. `span` starts when the request leaves, and
    /// that time is also given.
    async fn send(&mut self, plan: &mut Plan, tools: Tools, span: &mut Span) -> Result<(Bounded, Instant), ModelError> {
        let agent = self.agent.clone();
        let (settings, identity) = (&agent.model_settings, agent.model.identity());
        let author = identity.to_string();
        let reasoning_of = plan.sends_reasoning.then_some(author.as_str());
        let rules = Rules { max_messages: settings.history_max_messages, reasoning_of, has_tools: !tools.is_empty() };
        let window = history::prepare(&self.progress.history.messages, plan.max_earlier, rules);
        plan.max_earlier = window.earlier;
        let (max_tokens, temperature) = (settings.max_output_tokens, settings.temperature);
        let request =
            Request { system: &plan.system, messages: &window.messages, tools: &tools, max_tokens, temperature };
        let prepared = timeout(settings.model_idle_timeout_ms, agent.model.prepare(request)).await;
        self.accepted().await;

        *span = self.span.child("chat", &identity.model);
        span.set("gen_ai.provider.name", || identity.provider);
        span.set("gen_ai.request.model", || identity.model.clone());
        span.set("gen_ai.request.max_tokens", || i64::from(settings.max_output_tokens));
        span.set_content("gen_ai.system_instructions", || {
            json!([{"type": "text", "content": plan.system}]).to_string()
        });
        span.set_content("gen_ai.input.messages", || history::traced(&window.messages).to_string());
        let (prepared, began) = (prepared.map_err(|_| ModelError::silent())??, Instant::now());
        let chunks = timeout(settings.model_idle_timeout_ms, prepared).await.map_err(|_| ModelError::silent())??;
        Ok((Bounded::new(chunks, settings), began))
    }

    /// Adds chunks to the reply and emits what follows from them. Says whether that was the turn's first delta.
    fn hear(&mut self, chunks: impl IntoIterator<Item = Chunk>) -> bool {
        let reply = self.reply.get_or_insert_default();
        chunks.into_iter().for_each(|chunk| reply.push(chunk, &self.progress.history));
        let events = std::mem::take(&mut reply.events);
        let is_delta = |event: &AgentEvent| {
            matches!(event, AgentEvent::ModelStreamUpdate { event: ModelEvent::BlockDelta { .. } })
        };
        let started = self.started.take_if(|_| events.iter().any(is_delta));
        events.into_iter().for_each(|event| self.emit(event));
        started.inspect(|started| METRICS.first_token.observe(started.elapsed().as_secs_f64())).is_some()
    }

    fn finish_reply(&mut self, model: Option<String>, latency: Duration) -> Answer {
        let mut reply = self.reply.take().unwrap_or_default();
        let answer = reply.finish(&self.progress.history, model, latency.as_millis() as u64);
        reply.events.into_iter().for_each(|event| self.emit(event));
        answer
    }

    fn end_attempt(&mut self, latency: Duration) -> Answer {
        let (message, stop_reason) = self.finish_reply(Some(self.agent.model.identity().to_string()), latency);
        let stop_data = Some(StopData { message: message.clone(), stop_reason });
        self.emit(AgentEvent::AfterModelCall { attempt_count: self.progress.attempts, stop_data, error: None });
        (message, stop_reason)
    }

    /// Tells clients to drop the deltas of the attempt that is open, if one is.
    pub(super) fn abandon_attempt(&mut self, message: &str) {
        self.reply = None;
        if self.progress.is_in_attempt {
            let error = Some(AttemptError { message: message.into() });
            self.emit(AgentEvent::AfterModelCall { attempt_count: self.progress.attempts, stop_data: None, error });
        }
    }

    pub(super) fn keep_reply_so_far(&mut self) {
        let Some(reply) = &mut self.reply else { return self.abandon_attempt("The turn was cancelled.") };
        reply.cut_short(StopReason::Cancelled);
        let has_text = reply.has_text();
        let (message, _) = self.end_attempt(Duration::ZERO);
        if has_text {
            self.add(message);
        }
    }

    /// Streams the refusal as if a model had said it.
    pub(super) fn refuse(&mut self) -> Arc<Message> {
        self.started = None;
        self.say_refusal();
        self.finish_reply(None, Duration::ZERO).0
    }

    fn say_refusal(&mut self) {
        let reply = self.reply.get_or_insert_default();
        reply.cut_short(StopReason::GuardrailIntervened);
        let gap = if reply.has_text() { "\n\n" } else { "" };
        self.hear([Chunk::Text(format!("{gap}{REFUSAL}"))]);
    }
}

pub fn trace_reply(span: &Span, text: &str, stop_reason: StopReason, usage: Usage) {
    let count = |tokens| i64::try_from(tokens).unwrap_or(i64::MAX);
    span.set("gen_ai.usage.input_tokens", || count(usage.input_tokens));
    span.set("gen_ai.usage.output_tokens", || count(usage.output_tokens));
    span.set("gen_ai.response.finish_reasons", || {
        opentelemetry::Value::Array(vec![opentelemetry::StringValue::from(wire_name(stop_reason))].into())
    });
    span.set_content("gen_ai.output.messages", || traced_text("assistant", text));
}

/// One message, in the shape of the GenAI conventions.
pub fn traced_text(role: &str, text: &str) -> String {
    json!([{"role": role, "parts": [{"type": "text", "content": text}]}]).to_string()
}
