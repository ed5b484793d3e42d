//! Prometheus metrics. No label holds a user, a session or anything that a model chose.

use std::sync::LazyLock;

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::{Metric, Registry},
};

use crate::protocol::Usage;

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

type Labels<const N: usize> = [(&'static str, String); N];
type FixedLabel = [(&'static str, &'static str); 1];

pub struct Metrics {
    pub turns: Family<Labels<1>, Counter>,
    pub running_turns: Gauge,
    pub open_streams: Gauge,
    pub resumes: Counter,
    pub recoveries: Counter,
    pub first_token: Histogram,
    tokens: Family<FixedLabel, Counter>,
    cached_tokens: Family<FixedLabel, Counter>,
    pub summaries: Family<FixedLabel, Counter>,
    pub tool_calls: Family<Labels<2>, Counter>,
    pub tool_time: Family<Labels<1>, Histogram, fn() -> Histogram>,
    pub interventions: Family<Labels<3>, Counter>,
    pub commit_time: Histogram,
    pub mcp_server_up: Family<Labels<1>, Gauge>,
    registry: Registry,
}

impl Metrics {
    fn new() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("rejoin");
        let to = &mut registry;
        let by_tool = Family::new_with_constructor(seconds as fn() -> Histogram);
        Self {
            turns: add(to, "turns", "Turns that ended, by stop reason or error", Family::default()),
            running_turns: add(to, "running_turns", "Turns that this node is running", Gauge::default()),
            open_streams: add(to, "open_streams", "Event streams that are open", Gauge::default()),
            resumes: add(to, "resumes", "Streams opened with a cursor", Counter::default()),
            recoveries: add(to, "recoveries", "Turns taken up from another process", Counter::default()),
            first_token: add(to, "time_to_first_token_seconds", "From a turn's start to its first delta", seconds()),
            tokens: add(to, "tokens", "Tokens that the model reported", Family::default()),
            cached_tokens: add(
                to,
                "cached_tokens",
                "Input tokens read from or written to the prompt cache",
                Family::default(),
            ),
            summaries: add(to, "summaries", "Summaries that were written or failed", Family::default()),
            tool_calls: add(to, "tool_calls", "Tool calls, by tool and status", Family::default()),
            tool_time: add(to, "tool_call_duration_seconds", "Time that tools ran", by_tool),
            interventions: add(to, "interventions", "Policy decisions other than to proceed", Family::default()),
            commit_time: add(to, "store_commit_duration_seconds", "Time of each database commit", seconds()),
            mcp_server_up: add(to, "mcp_server_up", "1 while an MCP server is connected", Family::default()),
            registry,
        }
    }

    pub fn count_tokens(&self, usage: Usage) {
        self.tokens.get_or_create(&[("type", "input")]).inc_by(usage.input_tokens);
        self.tokens.get_or_create(&[("type", "output")]).inc_by(usage.output_tokens);
        self.cached_tokens.get_or_create(&[("type", "read")]).inc_by(usage.cache_read_input_tokens);
        self.cached_tokens.get_or_create(&[("type", "write")]).inc_by(usage.cache_write_input_tokens);
    }

    pub fn open_metrics(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("a String takes any write");
        text
    }

    /// Prometheus's older text format, where a counter is declared under its sample's name.
    pub fn classic_text(&self) -> String {
        let text = self.open_metrics();
        let counters = text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter"));
        counters.fold(text.replace("# EOF\n", ""), |text, name| {
            text.replace(&format!(" {name} "), &format!(" {name}_total "))
        })
    }
}

fn seconds() -> Histogram {
    Histogram::new([0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0])
}

/// Counts in a gauge for as long as it lives.
pub struct Counted(&'static Gauge);

impl Counted {
    pub fn new(gauge: &'static Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}
