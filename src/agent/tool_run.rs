//! Runs tool calls, each as its own task, within their limits.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use serde_json::Value;
use tokio::{
    sync::mpsc,
    task::{JoinSet, spawn_blocking},
    time::{Instant, timeout},
};
use tracing::Instrument;

use super::{Approval, Archive, Services, Turn};
use crate::{
    attachment::Attachment,
    config::Attachments,
    intervention::{Subject, ToolCall},
    protocol::{
        Action, AgentEvent, CallOutcome, Declined, File, FileKind, Intervened, ResultPart, ResultStatus, Scope, Stage,
        ToolEvent, ToolProgress, ToolResult, ToolUse, as_text, clip, has_long_numbers, now, timestamp,
        with_digit_strings,
    },
    telemetry::metrics::METRICS,
    tool::{Call, Failure, LoggedCall, Mounted, ToolFile},
};

/// Progress beyond these is dropped.
const PROGRESS_BACKLOG: usize = 256;
const PROGRESS_PER_STEP: usize = 10_000;
const PROGRESS_MESSAGE_MAX_BYTES: usize = 1000;

#[derive(Default)]
pub struct Running {
    tasks: Option<JoinSet<Finished>>,
    tools: Vec<Arc<Mounted>>,
}

#[derive(Clone)]
pub struct Finished {
    pub call: ToolUse,
    pub tool: Option<Arc<Mounted>>,
    pub result: ToolResult,
    pub outcome: CallOutcome,
    pub took: Duration,
    pub interventions: Vec<Intervened>,
    pub declined: Option<Declined>,
    /// A front end's own id for the result that it gave.
    pub client_id: Option<String>,
    /// Those that the result names.
    pub files: Vec<File>,
}

impl Finished {
    pub fn ran(call: ToolUse, status: ResultStatus, value: Value) -> Self {
        let result = ToolResult::new(&call.tool_use_id, status, value);
        let (tool, took, interventions, declined, client_id, files) = Default::default();
        Self { call, tool, result, outcome: CallOutcome::Ran, took, interventions, declined, client_id, files }
    }

    pub fn refused(call: ToolUse, why: String) -> Self {
        Self { outcome: CallOutcome::Refused, ..Self::ran(call, ResultStatus::Error, why.into()) }
    }

    /// It needed approval, and did not get it.
    pub fn declined(call: ToolUse, reason: Option<String>) -> Self {
        let why = match &reason {
            Some(reason) => format!("This call was not approved: {reason}"),
            None => "This call was not approved.".into(),
        };
        Self { declined: Some(Declined { reason }), ..Self::refused(call, why) }
    }

    pub fn cut_short(call: ToolUse, tool: Option<Arc<Mounted>>, cause: &str) -> Self {
        let (message, outcome) = after_cut(tool.as_deref(), cause);
        Self { tool, outcome, ..Self::refused(call, message) }
    }
}

/// Only a tool that is known to be read-only has simply failed.
fn after_cut(tool: Option<&Mounted>, cause: &str) -> (String, CallOutcome) {
    if tool.is_some_and(|tool| tool.definition.is_read_only) {
        return (format!("{cause}."), CallOutcome::Ran);
    }
    (
        format!("{cause}, so its outcome is unknown: it may or may not have taken effect. Do not repeat it."),
        CallOutcome::Unknown,
    )
}

pub fn withheld(denial: &Intervened) -> Value {
    if denial.failed {
        return "The tool was called, but its result cannot be shown, because a check that it needs is unavailable."
            .into();
    }
    format!("The tool was called, but a policy withheld its result: {}", denial.reason).into()
}

impl Services {
    /// Takes secrets out, and keeps it within `TOOL_RESULT_MAX_BYTES`.
    pub(super) fn cut_result(&self, value: Value) -> Value {
        let (value, max_bytes) = (self.secrets.redact_json(value), self.tool_settings.tool_result_max_bytes);
        let text = as_text(&value);
        if text.len() <= max_bytes {
            return value;
        }
        format!("{}\n[The result was cut here: it is truncated to {max_bytes} bytes.]", clip(&text, max_bytes)).into()
    }

    pub(super) async fn review_result(
        &self,
        call: ToolUse,
        seen_as: &ToolCall,
        status: ResultStatus,
        mut value: Value,
        scope: &Scope,
    ) -> Finished {
        let exact = has_long_numbers(&value).then(|| value.clone());
        value = with_digit_strings(value);
        let review = self.policies.review(Subject::ToolResult(seen_as, &mut value), scope).await;
        let value = exact.filter(|exact| with_digit_strings(exact.clone()) == value).unwrap_or(value);
        let finished = match review.denial() {
            Some(denial) => Finished::ran(call, ResultStatus::Error, withheld(denial)),
            None if review.interventions.is_empty() => Finished::ran(call, status, value),
            None => Finished::ran(call, status, self.cut_result(value)),
        };
        Finished { interventions: review.interventions, ..finished }
    }

    /// A file that cannot be used costs only itself.
    async fn add_files(&self, finished: &mut Finished, given: Vec<ToolFile>, archive: Option<&dyn Archive>) {
        for (number, file) in (1..).zip(given) {
            let read = move || match file {
                ToolFile::Image(data) => Attachment::read(None, None, &data),
                ToolFile::Kept(id) => Ok(Attachment::Kept(id)),
            };
            let prepared = match spawn_blocking(read).await {
                Ok(Ok(attachment)) => self.prepare(attachment, archive).await.ok().and_then(Result::ok),
                _ => None,
            };
            // Text that comes this way has passed no policy.
            finished.result.content.push(match prepared.filter(|file| file.info.kind() != FileKind::Text) {
                Some(file) => ResultPart::File(finished.files.push_mut(file).info.clone()),
                None => ResultPart::Text(format!("[image {number} not shown: it cannot be read]")),
            });
        }
    }

    /// For the metrics and the call log.
    pub(super) fn log_call(&self, finished: &Finished, scope: &Scope, approval: Option<&Approval>) {
        let Finished { call, result, outcome, took, .. } = finished;
        let status = match outcome {
            CallOutcome::Ran if result.is_error() => "error",
            CallOutcome::Ran => "success",
            CallOutcome::Refused => "refused",
            CallOutcome::Unknown => "unknown",
        };
        let name =
            if self.tools.has(&call.name) || call.name == super::recall::NAME { &call.name } else { "(unknown)" };
        METRICS.tool_calls.get_or_create(&[("tool", name.into()), ("status", status.into())]).inc();
        if *outcome != CallOutcome::Refused {
            METRICS.tool_time.get_or_create(&[("tool", name.into())]).observe(took.as_secs_f64());
        }
        let Some(log) = &self.call_log else { return };
        log.record(&LoggedCall {
            timestamp: timestamp(now()),
            session_id: scope.session_id.as_deref(),
            user_id: scope.context.user_id.as_deref(),
            tool: &call.name,
            input: &self.secrets.redact_json(call.input.clone()),
            status,
            duration_ms: took.as_millis() as u64,
            approved_by: approval.map(|approval| approval.by.as_str()),
        });
    }
}

impl Turn {
    /// Emits each call's progress as it comes, and its result as it finishes.
    pub(super) async fn run_side_by_side(&mut self, calls: Vec<(ToolUse, Arc<Mounted>)>) {
        let (reports, mut progress) = mpsc::channel(PROGRESS_BACKLOG);
        let takes_images = self.services.policies.attachments == Attachments::All && self.scope.session_id.is_some();
        for (call, tool) in calls {
            let (reports, id) = (reports.clone(), call.tool_use_id.clone());
            let progress = Arc::new(move |update| drop(reports.try_send((id.clone(), update))));
            let (span, long_numbers) = (self.span.child("execute_tool", &call.name), call.long_numbers.clone());
            let context = Call {
                scope: self.scope.clone(),
                caller_token: self.caller_token.clone(),
                span,
                progress,
                long_numbers,
                files: takes_images.then(Default::default),
            };
            let archive = self.progress.history.archive.clone();
            self.running.tools.push(tool.clone());
            self.running
                .tasks
                .get_or_insert_default()
                .spawn(run(self.services.clone(), tool, call, context, archive).in_current_span());
        }
        let mut reported = 0;
        while let Some(tasks) = &mut self.running.tasks {
            tokio::select! {
                biased;
                Some((id, update)) = progress.recv(), if reported < PROGRESS_PER_STEP => {
                    reported += 1;
                    self.emit_progress(id, update);
                    self.outbox.wait_for_room().await;
                }
                joined = tasks.join_next() => match joined {
                    Some(Ok(finished)) => {
                        // Progress that raced with the result still comes before it.
                        while reported < PROGRESS_PER_STEP && let Ok((id, update)) = progress.try_recv() {
                            reported += 1;
                            self.emit_progress(id, update);
                        }
                        self.finish_call(finished);
                    }
                    Some(Err(_)) => {}
                    None => self.running = Running::default(),
                },
            }
        }
    }

    fn emit_progress(&mut self, tool_use_id: String, mut data: ToolProgress) {
        let message =
            data.message.take().filter(|message| self.services.policies.moderate(Stage::ToolResult, message).is_none());
        data.message =
            message.map(|message| clip(&self.services.secrets.redact(message), PROGRESS_MESSAGE_MAX_BYTES).into());
        self.emit(AgentEvent::ToolStreamUpdate { tool_use_id, event: ToolEvent::Stream { data } });
    }

    /// Keeps the results that are ready and aborts the rest. Gives the tools that had been started.
    pub(super) fn stop_running(&mut self) -> Vec<Arc<Mounted>> {
        let Running { mut tasks, tools } = std::mem::take(&mut self.running);
        while let Some(Ok(finished)) = tasks.as_mut().and_then(JoinSet::try_join_next) {
            self.finish_call(finished);
        }
        tools
    }
}

async fn run(
    services: Arc<Services>,
    tool: Arc<Mounted>,
    call: ToolUse,
    context: Call,
    archive: Option<Arc<dyn Archive>>,
) -> Finished {
    let (settings, span, began) = (&services.tool_settings, &context.span, Instant::now());
    span.set("gen_ai.tool.name", || call.name.clone());
    span.set("gen_ai.tool.call.id", || call.tool_use_id.clone());
    span.set_content("gen_ai.tool.call.arguments", || call.input.to_string());

    let handler = tool.definition.handler.as_ref().expect("a client's tool is not planned to run here");
    let running = AssertUnwindSafe(handler.run(call.input.clone(), &context)).catch_unwind();
    let returned = match timeout(settings.tool_timeout_ms, running).await {
        Ok(Ok(returned)) => returned,
        Ok(Err(_)) => Err(Failure::CutShort("The tool panicked".into())),
        Err(_) => {
            Err(Failure::CutShort(format!("The call timed out after {} ms", settings.tool_timeout_ms.as_millis())))
        }
    };
    let took = began.elapsed();
    let (value, status, outcome) = match returned {
        Ok(value) => (value, ResultStatus::Success, CallOutcome::Ran),
        Err(Failure::Failed(message)) => (message.into(), ResultStatus::Error, CallOutcome::Ran),
        Err(Failure::CutShort(cause)) => {
            let (message, outcome) = after_cut(Some(&tool), &cause);
            (message.into(), ResultStatus::Error, outcome)
        }
    };

    let value = if let Some(token) = &context.caller_token { token.redact_json(value) } else { value };
    let seen_as = ToolCall::new(&call, &tool);
    let mut finished = services.review_result(call, &seen_as, status, services.cut_result(value), &context.scope).await;
    if status == ResultStatus::Success && finished.interventions.iter().all(|told| told.action != Action::Deny) {
        services.add_files(&mut finished, context.take_files(), archive.as_deref()).await;
    }
    span.set_content("gen_ai.tool.call.result", || finished.result.text());
    if finished.result.is_error() {
        span.fail("tool_error");
    }
    Finished { tool: Some(tool), outcome, took, ..finished }
}
