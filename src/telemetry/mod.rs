//! Logs, metrics and traces.

pub mod metrics;
mod trace;

use std::io::IsTerminal;

pub use trace::{Exporter, Span, traced_text};
use tracing_subscriber::EnvFilter;

use crate::config::{LogFormat, ServerSettings, StartError};

/// Logs to standard error, unless the program that embeds us has a subscriber of its own.
pub fn start_logging(settings: &ServerSettings) -> Result<(), StartError> {
    let filter = EnvFilter::try_new(&settings.rust_log).map_err(|error| StartError(format!("RUST_LOG: {error}")))?;
    // A log on a full disk or a closed pipe must not take the server with it.
    let logs =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).log_internal_errors(false);
    match settings.log_format {
        LogFormat::Text => logs.with_target(false).with_ansi(std::io::stderr().is_terminal()).try_init().ok(),
        LogFormat::Json => logs.json().flatten_event(true).with_span_list(false).try_init().ok(),
    };
    Ok(())
}
