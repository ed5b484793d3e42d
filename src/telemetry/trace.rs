//! OpenTelemetry spans, exported over OTLP/HTTP by a thread of their own, so that a dead collector slows nothing.

use std::{collections::HashMap, sync::OnceLock, time::Duration};

use opentelemetry::{
    Context, KeyValue, StringValue, Value,
    propagation::TextMapPropagator,
    trace::{SpanKind, Status, TraceContextExt, Tracer, TracerProvider},
};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::{
    Resource,
    propagation::TraceContextPropagator,
    trace::{SdkTracer, SdkTracerProvider},
};
use tokio::{task::spawn_blocking, time::timeout};

use crate::{
    config::{StartError, variable},
    protocol::{StopReason, Usage, wire_name},
};

/// A collector that is down must not hold up the exit.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

static TRACING: OnceLock<Tracing> = OnceLock::new();

struct Tracing {
    tracer: SdkTracer,
    captures_content: bool,
}

pub struct Exporter(Option<SdkTracerProvider>);

impl Exporter {
    /// Starts exporting, if an endpoint is set.
    pub async fn start() -> Result<Self, StartError> {
        let is = |name, value: &str| variable(name).is_some_and(|set| set.eq_ignore_ascii_case(value));
        let otlp = |name| {
            variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or(variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        if otlp("ENDPOINT").is_none() || is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none") {
            return Ok(Self(None));
        }
        let protocol = match otlp("PROTOCOL").as_deref() {
            None | Some("http/protobuf") => Protocol::HttpBinary,
            Some("http/json") => Protocol::HttpJson,
            Some(_) => return Err(StartError("OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or http/json".into())),
        };
        let build = move || {
            SpanExporter::builder().with_http().with_protocol(protocol).build().map_err(|error| error.to_string())
        };
        let exporter = spawn_blocking(build).await.unwrap_or_else(|error| Err(error.to_string()));
        let exporter = exporter.map_err(|error| StartError(format!("OTEL_EXPORTER_OTLP_ENDPOINT: {error}")))?;
        let mut resource = Resource::builder();
        let names_service = variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|set| set.contains("service.name="));
        if variable("OTEL_SERVICE_NAME").is_none() && !names_service {
            resource = resource.with_service_name("rejoin");
        }
        let provider =
            SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource.build()).build();
        let captures_content = is("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true");
        TRACING.get_or_init(|| Tracing { tracer: provider.tracer("rejoin"), captures_content });
        Ok(Self(Some(provider)))
    }

    /// Sends what is waiting, if that can be done quickly.
    pub async fn stop(self) {
        if let Some(provider) = self.0 {
            timeout(FLUSH_TIMEOUT, spawn_blocking(move || provider.shutdown_with_timeout(FLUSH_TIMEOUT))).await.ok();
        }
    }
}

/// Ends when its last clone is dropped. With no exporter it only carries the caller's `traceparent`.
#[derive(Clone, Debug, Default)]
pub struct Span(Context);

impl Span {
    pub fn remote(traceparent: &str) -> Self {
        let headers = HashMap::from([("traceparent".to_owned(), traceparent.to_owned())]);
        Self(TraceContextPropagator::new().extract_with_context(&Context::new(), &headers))
    }

    /// A span named as the GenAI conventions ask: the operation, then what it acts on.
    pub fn child(&self, operation: &'static str, subject: &str) -> Self {
        let Some(Tracing { tracer, .. }) = TRACING.get() else { return self.clone() };
        let kind = if operation == "chat" { SpanKind::Client } else { SpanKind::Internal };
        let span = tracer.span_builder(format!("{operation} {subject}")).with_kind(kind);
        let span = span.with_attributes([KeyValue::new("gen_ai.operation.name", operation)]);
        Self(self.0.with_span(span.start_with_context(tracer, &self.0)))
    }

    /// A parent for spans that start after this one has ended. It does not keep this one open.
    pub fn detached(&self) -> Self {
        Self(Context::new().with_remote_span_context(self.0.span().span_context().clone()))
    }

    pub fn set<V: Into<Value>>(&self, key: &'static str, value: impl FnOnce() -> V) {
        if self.0.span().is_recording() {
            self.0.span().set_attribute(KeyValue::new(key, value()));
        }
    }

    /// Sets an attribute that holds what users, models or tools said, if the operator asked for those.
    pub fn set_content(&self, key: &'static str, value: impl FnOnce() -> String) {
        if TRACING.get().is_some_and(|tracing| tracing.captures_content) {
            self.set(key, value);
        }
    }

    pub fn set_reply(&self, text: &str, stop_reason: StopReason, usage: Usage) {
        let count = |tokens| i64::try_from(tokens).unwrap_or(i64::MAX);
        self.set("gen_ai.usage.input_tokens", || count(usage.input_tokens));
        self.set("gen_ai.usage.output_tokens", || count(usage.output_tokens));
        for (key, tokens) in [
            ("gen_ai.usage.cache_read.input_tokens", usage.cache_read_input_tokens),
            ("gen_ai.usage.cache_creation.input_tokens", usage.cache_write_input_tokens),
        ] {
            if tokens > 0 {
                self.set(key, || count(tokens));
            }
        }
        self.set("gen_ai.response.finish_reasons", || {
            Value::Array(vec![StringValue::from(wire_name(stop_reason))].into())
        });
        self.set_content("gen_ai.output.messages", || traced_text("assistant", text));
    }

    pub fn fail(&self, code: &'static str) {
        self.set("error.type", || code);
        self.0.span().set_status(Status::error(code));
    }

    pub fn traceparent(&self) -> Option<String> {
        let mut headers = HashMap::new();
        TraceContextPropagator::new().inject_context(&self.0, &mut headers);
        headers.remove("traceparent")
    }
}

/// One message, in the shape of the GenAI conventions.
pub fn traced_text(role: &str, text: &str) -> String {
    serde_json::json!([{"role": role, "parts": [{"type": "text", "content": text}]}]).to_string()
}
