//! A service with an OpenAPI document, each of whose operations is a tool.

mod body;
mod document;
mod input;
mod operations;
mod request;
mod schema;
mod servers;
mod source;
mod style;
mod yaml;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use document::Document;
use reqwest::Url;
pub use source::Source;
use tokio::{
    sync::{SetOnce, watch},
    task::spawn_blocking,
    time::sleep,
};

use super::{Definition, filter::Filter, service::Service, template::Template};
use crate::{config::Secrets, protocol::clip};

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// A document that came but is of no use is unlikely to be mended soon, and may be large.
const PAUSE_AFTER_MISTAKE: Duration = Duration::from_secs(30);
/// A large document could flood the log, so further warnings are only counted.
const MAX_WARNINGS: usize = 100;
const WARNING_MAX_BYTES: usize = 1000;

pub struct Mount {
    pub name: String,
    pub source: Source,
    /// Without it, the document's `servers` are used.
    pub base_url: Option<Arc<Template>>,
    pub service: Arc<Service>,
    pub roles: Option<Vec<String>>,
    pub filter: Filter,
}

pub struct Api {
    mount: Mount,
    tools: OnceLock<Vec<Arc<Definition>>>,
    /// After the first attempt: how many tools it gave, in words, or what is wrong.
    state: watch::Sender<Option<Result<String, String>>>,
    is_mounted: SetOnce<()>,
}

impl Api {
    /// Reads a file now, so that a mistake in it stops the start. A URL is left to [`Self::fetch`].
    pub fn new(mount: Mount) -> Result<Arc<Self>, String> {
        let api = Self { mount, tools: OnceLock::new(), state: watch::Sender::new(None), is_mounted: SetOnce::new() };
        if let Source::File(path) = &api.mount.source {
            let summary = source::read(path).and_then(|text| api.adopt(text, None));
            api.announce(summary.map_err(|error| format!("openApis.{}.spec: {}", api.name(), api.placed(&error)))?);
        }
        Ok(Arc::new(api))
    }

    pub fn name(&self) -> &str {
        &self.mount.name
    }

    pub fn tools(&self) -> Vec<Arc<Definition>> {
        self.tools.get().cloned().unwrap_or_default()
    }

    pub fn was_tried(&self) -> bool {
        self.state.borrow().is_some()
    }

    pub async fn tried(&self) -> Result<String, String> {
        let mut states = self.state.subscribe();
        let state = states.wait_for(Option::is_some).await.ok().and_then(|state| state.clone());
        state.expect("`self` holds the sender")
    }

    /// Returns once its tools are in the catalog.
    pub async fn mounted(&self) {
        self.is_mounted.wait().await;
    }

    /// Asks for the document until there is one that can be used: its service may start later than this server.
    pub async fn fetch(self: &Arc<Self>, secrets: &Secrets, on_change: impl Fn()) {
        let Source::Url(url) = &self.mount.source else { return };
        let pauses = ExponentialBuilder::new().with_min_delay(SHORTEST_PAUSE).with_max_delay(LONGEST_PAUSE);
        for pause in pauses.without_max_times().build() {
            let (problem, pause) = match source::download(url, &self.mount).await {
                Err(problem) => (problem, pause),
                Ok((text, url)) => {
                    let api = self.clone();
                    let adopted = spawn_blocking(move || api.adopt(text, Some(url))).await;
                    match adopted.unwrap_or_else(|error| Err(error.to_string())) {
                        Ok(summary) => {
                            on_change();
                            return self.announce(summary);
                        }
                        Err(problem) => (problem, PAUSE_AFTER_MISTAKE),
                    }
                }
            };
            let problem = secrets.redact(self.placed(&problem));
            if self.state.send_replace(Some(Err(problem.clone()))) != Some(Err(problem.clone())) {
                tracing::warn!(api = self.name(), "An OpenAPI document is unavailable; trying again. {problem}");
            }
            sleep(pause).await;
        }
    }

    /// Makes the tools, and keeps nothing else of the document.
    fn adopt(&self, text: String, url: Option<Url>) -> Result<String, String> {
        let made = Document::parse(text, url).and_then(|document| operations::make_tools(&document, &self.mount));
        release_memory();
        let operations::Made { tools, left_out, warnings } = made?;
        for warning in warnings.iter().take(MAX_WARNINGS) {
            tracing::warn!(api = self.name(), "{}", self.placed(warning));
        }
        if warnings.len() > MAX_WARNINGS {
            tracing::warn!(api = self.name(), "{} more warnings are not shown", warnings.len() - MAX_WARNINGS);
        }
        let summary = format!("{} tools, {left_out} operations left out", tools.len());
        self.tools.get_or_init(|| tools.into_iter().map(Arc::new).collect());
        Ok(summary)
    }

    fn announce(&self, summary: String) {
        tracing::info!(api = self.name(), "An OpenAPI document is mounted: {summary}");
        self.state.send_replace(Some(Ok(summary)));
        self.is_mounted.set(()).ok();
    }

    /// Names the document, and keeps its text to one short line.
    fn placed(&self, problem: &str) -> String {
        format!("{}: {}", self.mount.source, clip(problem, WARNING_MAX_BYTES)).replace(char::is_control, " ")
    }
}

/// A parsed document takes many times its size, and glibc would keep all that for the life of the process.
fn release_memory() {
    // SAFETY: it takes no pointer, and may be called at any time from any thread.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Each tool of a document has a name of its own, and a schema that describes an object.
#[cfg(any(test, fuzzing))]
pub fn fuzz(text: &str) {
    let service = Arc::new(Service { headers: Vec::new(), max_bytes: 1 });
    let (source, filter) = (Source::File("api.yaml".into()), Filter::default());
    let mount = Mount { name: "api".into(), source, base_url: None, service, roles: None, filter };
    let made = Document::parse(text.into(), None).and_then(|document| operations::make_tools(&document, &mount));
    let mut names = std::collections::HashSet::new();
    for tool in made.unwrap_or_default().tools {
        assert!(names.insert(tool.name) && tool.schema["type"] == "object");
    }
}
