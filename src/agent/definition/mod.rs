//! Agents: who answers a turn, with which prompt, models and tools.

mod file;
mod folder;
mod models;
mod prompt;

use std::sync::Arc;

#[cfg(any(test, fuzzing))]
pub use file::fuzz as fuzz_file;
pub use folder::Agents;
use prompt::SystemPrompt;

use super::OutputSchema;
use crate::{
    config::{ModelSettings, Secrets},
    model::Model,
    protocol::{Account, Context, LedgerEntry, Millis, Scope, Usage, suggestion},
    tool::{Catalog, Mounted, matches},
};

pub const DEFAULT_AGENT: &str = "default";

/// A turn holds on to the one that it began with, whatever happens to its file.
#[derive(Clone)]
pub struct Agent {
    pub name: String,
    pub title: Option<String>,
    pub description: Option<String>,
    pub examples: Vec<String>,
    /// To fall back along. There is at least one.
    pub models: Vec<Arc<Model>>,
    /// The server's, with the agent's own changes.
    pub settings: ModelSettings,
    pub(super) prompt: SystemPrompt,
    pub output_schema: Option<Arc<OutputSchema>>,
    /// The keys in its file.
    pub secrets: Arc<Secrets>,
    /// Patterns, with the file and line that has them. `None` allows every tool.
    tools: Option<(Vec<String>, String)>,
    roles: Option<Vec<String>>,
}

impl Agent {
    fn of_settings(name: &str, settings: ModelSettings, models: Vec<Arc<Model>>) -> Self {
        let (title, description, examples, output_schema, secrets, tools, roles) = Default::default();
        let (name, prompt) = (name.into(), SystemPrompt::literal(&settings.system_prompt));
        Self { name, title, description, examples, models, settings, prompt, output_schema, secrets, tools, roles }
    }

    /// For a call that a back end makes itself, outside any conversation.
    pub fn with_every_tool(self: Arc<Self>) -> Arc<Self> {
        if self.tools.is_none() { self } else { Arc::new(Self { tools: None, ..(*self).clone() }) }
    }

    fn is_for(&self, context: &Context) -> bool {
        self.roles.as_ref().is_none_or(|roles| roles.iter().any(|role| context.roles.contains(role)))
    }

    /// The part of the server's tools that exists for this agent.
    pub fn tools_among(&self, catalog: Arc<Catalog>) -> Arc<Catalog> {
        let Some((patterns, _)) = &self.tools else { return catalog };
        Arc::new(catalog.only(|tool| patterns.iter().any(|pattern| names(pattern, tool))))
    }

    /// A sentence for each name that matches no tool.
    pub fn idle_patterns(&self, catalog: &Catalog) -> Vec<String> {
        let Some((patterns, place)) = &self.tools else { return Vec::new() };
        let is_idle = |pattern: &&String| *pattern != "*" && !catalog.all().any(|tool| names(pattern, tool));
        let describe = |pattern: &String| {
            let advice = suggestion(pattern, catalog.all().map(|tool| tool.name()));
            format!("{place}: tools: {pattern:?} matches no tool{advice}")
        };
        patterns.iter().filter(is_idle).map(describe).collect()
    }

    /// A key may be quoted back by the service that refuses it.
    pub fn redact(&self, text: String, shared: &Secrets) -> String {
        shared.redact(self.secrets.redact(text))
    }

    pub(super) fn ledger_entry(&self, model: &Model, scope: &Scope, at: Millis, usage: Usage) -> LedgerEntry {
        let user_id = scope.context.user_id.clone().unwrap_or_default();
        let account = Account { user_id, agent: self.name.clone(), model: model.identity.to_string() };
        LedgerEntry { at, id: fastrand::i64(0..), account, usage }
    }
}

fn names(pattern: &str, tool: &Mounted) -> bool {
    matches(pattern, tool.name()) || matches(pattern, &tool.definition.name)
}
