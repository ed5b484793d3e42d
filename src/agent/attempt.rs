//! One attempt at a model call: send the request, read the reply as it streams, and say how the attempt ended.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use tokio::time::{Instant, timeout};

use super::{
    BYTES_PER_TOKEN, Turn,
    context::{self, ContextRules},
    files,
    output::{Denied, OutputScreen},
    recall,
    reply::{Reply, ReplyBuilder},
    structured::Correction,
};
use crate::{
    config::PromptCache,
    model::{
        Chunk, Fault, Model, ModelError, Request,
        bounds::Bounded,
        history::{self, Exchange, Rules},
        thinking::{Tags, ThinkingFilter},
    },
    protocol::{AgentEvent, AttemptError, ModelEvent, StopData, StopReason, fingerprint},
    telemetry::{Span, metrics::METRICS},
};

pub const REFUSAL: &str = "Sorry, I can't help with that.";
/// In its place when a policy has failed, which is no fault of the user's.
const OUTAGE: &str = "Sorry, a check that I need is unavailable just now. Please try again in a moment.";

impl Turn {
    /// A wrong answer is left in `correction`, for the next attempt to show to the model.
    pub(super) async fn attempt(
        &mut self,
        model: Arc<Model>,
        system: &str,
        correction: &mut Option<Correction>,
    ) -> Result<Reply, ModelError> {
        self.outbox.wait_for_room().await;
        self.emit(AgentEvent::BeforeModelCall);
        (self.reply, self.model) = (Some(ReplyBuilder::default()), Some(model.clone()));
        let (span, began) = (self.span.child("chat", &model.identity.model), Instant::now());
        let fail = |error: &ModelError| span.fail(error.code());

        let mut chunks =
            Box::pin(self.send_request(&model, system, correction.as_ref(), &span)).await.inspect_err(fail)?;
        self.read_reply(&mut chunks, model.thinking_tags()).await.inspect_err(fail)?;
        model.note_answer();
        self.check_answer(correction, began.elapsed()).inspect_err(fail)?;
        let reply = self.end_attempt(began.elapsed());

        let usage = reply.message.metadata.as_ref().and_then(|metadata| metadata.usage).unwrap_or_default();
        let request_bytes = (self.sent.fixed_bytes + self.sent.message_bytes) as f64;
        // Fewer would be a prompt that a gateway adds, which no summary can shorten.
        self.bytes_per_token = BYTES_PER_TOKEN.min(request_bytes / usage.input_tokens as f64).max(0.5);
        span.set_reply(&reply.message.text(), reply.stop_reason, usage);
        Ok(reply)
    }

    async fn send_request(
        &mut self,
        model: &Model,
        system: &str,
        correction: Option<&Correction>,
        span: &Span,
    ) -> Result<Bounded, ModelError> {
        let (settings, identity) = (&self.agent.settings, &model.identity);
        let catalog = self.catalog().await;
        let tools = model.usable_tools(catalog.specs_for(&self.scope.context));
        let has_recall = catalog.has(recall::NAME) && !self.services.tools.has(recall::NAME);
        let recall = has_recall.then_some(recall::NAME);
        let rules = ContextRules {
            max_messages: settings.history_max_messages.unwrap_or(usize::MAX),
            limits: self.limits,
            refused_reasoning: self.state.refused_reasoning,
            refused_prompts: &self.state.refused_prompts,
            repair: Rules {
                model: &identity.to_string(),
                tools: &tools,
                recall,
                files_in_results: model.file_limits().in_results,
            },
        };
        let (mut messages, extent) = context::build(&self.progress.history, &rules);
        let files = files::fill(self, &mut messages, model, recall).await?;
        messages.extend(
            correction.iter().flat_map(|wrong| [Exchange::answering(&wrong.answer), Exchange::asking(&*wrong.request)]),
        );
        let cache_key = self.cache_key();
        let mut request = Request {
            system,
            messages: &messages,
            tools: &tools,
            max_tokens: settings.max_output_tokens,
            temperature: settings.temperature,
            reasoning: settings.reasoning,
            output_format: self.output_schema.as_ref().and_then(|schema| schema.format.as_ref()),
            cache_key: (settings.prompt_cache == PromptCache::Auto).then_some(&cache_key),
        };
        let asked_for = self.state.terms.as_ref().and_then(|terms| terms.max_output_tokens);
        request.max_tokens = asked_for.filter(|limit| *limit < model.output_limit(&request)).or(request.max_tokens);
        (self.sent, self.files) = (extent, files);
        self.sent.message_bytes = messages.iter().map(Exchange::bytes).sum();
        self.sent.fixed_bytes = Request { messages: &[], ..request }.bytes();

        span.set("gen_ai.provider.name", || identity.provider);
        span.set("gen_ai.request.model", || identity.model.clone());
        span.set("gen_ai.request.max_tokens", || i64::from(model.output_limit(&request)));
        span.set_content("gen_ai.system_instructions", || json!([{"type": "text", "content": system}]).to_string());
        span.set_content("gen_ai.input.messages", || history::traced(request.messages).to_string());

        let answer = timeout(settings.model_idle_timeout_ms, model.stream(request)).await;
        Ok(Bounded::new(answer.map_err(|_| ModelError::silent())??, settings))
    }

    /// It is a digest, since a session's id may say who the user is. A supplied history comes in a new session each time.
    fn cache_key(&self) -> String {
        let first_message = self.progress.history.messages.first().filter(|_| self.state.is_led_by_caller());
        let name = first_message.map(|first| format!("{:?}{}", self.scope.context.user_id, first.text()));
        fingerprint(name.as_ref().or(self.scope.session_id.as_ref()).map_or("", String::as_str), 32)
    }

    /// Each chunk is parted into text and reasoning, screened by the policies, and added to the reply.
    async fn read_reply(&mut self, chunks: &mut Bounded, tags: Tags) -> Result<(), ModelError> {
        let (services, scope) = (self.services.clone(), self.scope.clone());
        let mut thinking = ThinkingFilter::new(tags);
        let mut screen = OutputScreen::new(&services.policies, &scope);
        let screened = loop {
            self.outbox.wait_for_room().await;
            let chunk = chunks.next().await?;
            let (is_last, mut parted) = (chunk.is_none(), Vec::new());
            match chunk {
                Some(chunk) => thinking.push(chunk, &mut parted),
                None => thinking.finish(&mut parted),
            }
            let screened = screen.push(parted, is_last);
            self.add_to_reply(screen.take_released());
            if is_last || screened.is_err() {
                break screened;
            }
        };
        self.emit_interventions(screen.interventions);
        screened.unwrap_or_else(|Denied| self.end_reply_with_refusal());
        Ok(())
    }

    /// An answer that misses its schema fails its attempt, so that clients drop it. Its tokens still count.
    fn check_answer(&mut self, correction: &mut Option<Correction>, latency: Duration) -> Result<(), ModelError> {
        let Some((schema, reply)) = self.output_schema.as_ref().zip(self.reply.as_ref()) else { return Ok(()) };
        let Some(answer) = reply.final_answer() else { return Ok(()) };
        let Err(problem) = schema.read(&answer) else { return Ok(()) };
        reply.usage_event(latency.as_millis() as u64).into_iter().for_each(|event| self.emit(event));
        *correction = Some(Correction::new(answer, &problem));
        Err(ModelError::new(Fault::InvalidOutput, format!("The model's answer does not fit outputSchema: {problem}.")))
    }

    pub(super) fn model_name(&self) -> Option<String> {
        self.model.as_ref().map(|model| model.identity.to_string())
    }

    fn add_to_reply(&mut self, chunks: impl IntoIterator<Item = Chunk>) {
        let reply = self.reply.get_or_insert_default();
        for chunk in chunks {
            if let (&Chunk::Usage(usage), Some(model)) = (&chunk, &self.model) {
                self.outbox.note_usage(self.agent.ledger_entry(model, &self.scope, self.services.clock.now(), usage));
            }
            reply.push(chunk, &self.progress.history);
        }
        for event in std::mem::take(&mut reply.events) {
            if matches!(event, AgentEvent::ModelStreamUpdate { event: ModelEvent::BlockDelta { .. } })
                && let Some(began) = self.awaits_first_delta.take()
            {
                METRICS.first_token.observe(began.elapsed().as_secs_f64());
            }
            self.emit(event);
        }
    }

    /// `model` is the one that wrote it, if any did.
    fn finish_reply(&mut self, model: Option<String>, latency: Duration) -> Reply {
        let mut builder = self.reply.take().unwrap_or_default();
        let reply = builder.finish(&self.progress.history, model, latency.as_millis() as u64);
        builder.events.into_iter().for_each(|event| self.emit(event));
        reply
    }

    fn end_attempt(&mut self, latency: Duration) -> Reply {
        let reply = self.finish_reply(self.model_name(), latency);
        self.outbox.settle_usage();
        let stop_data = Some(StopData { message: reply.message.clone(), stop_reason: reply.stop_reason });
        self.emit(AgentEvent::AfterModelCall {
            attempt_count: self.progress.attempts,
            model: self.model_name(),
            stop_data,
            error: None,
        });
        reply
    }

    /// Tells clients to drop the deltas of the attempt that is open, if one is.
    pub(super) fn abandon_attempt(&mut self, message: &str) {
        self.reply = None;
        self.outbox.settle_usage();
        if self.progress.is_in_attempt {
            let error = Some(AttemptError { message: message.into() });
            self.emit(AgentEvent::AfterModelCall {
                attempt_count: self.progress.attempts,
                model: self.model_name(),
                stop_data: None,
                error,
            });
        }
    }

    /// For a cancel.
    pub(super) fn keep_reply_so_far(&mut self) {
        let Some(reply) = &mut self.reply else { return self.abandon_attempt("The turn was cancelled.") };
        reply.cut_short(StopReason::Cancelled);
        let has_text = reply.has_text();
        let Reply { message, .. } = self.end_attempt(Duration::ZERO);
        if has_text {
            self.add_message(message);
        }
    }

    /// Streams the refusal as if a model had said it.
    pub(super) fn refuse(&mut self) -> Reply {
        self.awaits_first_delta = None;
        self.end_reply_with_refusal();
        self.finish_reply(None, Duration::ZERO)
    }

    fn end_reply_with_refusal(&mut self) {
        let reply = self.reply.get_or_insert_default();
        reply.cut_short(StopReason::GuardrailIntervened);
        let gap = if reply.has_text() { "\n\n" } else { "" };
        let is_outage = self.progress.outline.interventions().last().is_some_and(|denial| denial.failed);
        self.add_to_reply([Chunk::Text(format!("{gap}{}", if is_outage { OUTAGE } else { REFUSAL }))]);
    }
}
