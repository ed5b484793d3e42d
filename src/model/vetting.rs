//! One tool that a service refuses would fail every turn. This finds out which it is, and offers it no more.

use std::{collections::HashSet, sync::Arc};

use serde_json::Value;

use super::{Fault, Model, ModelError, ToolSpec, family::Family};

/// Callers can bring any number of tools over time. Past this many, what is known of them is learnt anew.
const MAX_KNOWN: usize = 10_000;

/// By the tools' digests.
#[derive(Default)]
pub struct Verdicts {
    taken: HashSet<u64>,
    refused: HashSet<u64>,
    warned_of: HashSet<u64>,
}

impl Verdicts {
    /// Each tool in the best form that has not been refused, up to the most that the model takes.
    pub fn usable(&mut self, offered: Vec<Arc<ToolSpec>>, family: &Family) -> Vec<Arc<ToolSpec>> {
        let mut usable = Vec::new();
        for tool in offered {
            let is_plain = family.needs_plain_schemas || self.refused.contains(&tool.digest);
            let tool = if is_plain { tool.plain().clone() } else { tool };
            if self.refused.contains(&tool.digest) {
                self.warn_once(&tool, "the model's service refuses its schema");
            } else if usable.len() >= family.max_tools {
                self.warn_once(&tool, &format!("the model takes at most {} tools", family.max_tools));
            } else {
                usable.push(tool);
            }
        }
        usable
    }

    pub fn note_taken(&mut self, tools: &[Arc<ToolSpec>]) {
        tools.iter().for_each(|tool| _ = remember(&mut self.taken, tool));
    }

    fn warn_once(&mut self, tool: &ToolSpec, why: &str) {
        if remember(&mut self.warned_of, tool) {
            tracing::warn!("The tool {} is left out, since {why}", tool.name);
        }
    }
}

fn remember(known: &mut HashSet<u64>, tool: &ToolSpec) -> bool {
    if known.len() >= MAX_KNOWN {
        known.clear();
    }
    known.insert(tool.digest)
}

impl Model {
    /// Says whether the tools were the cause, in which case they are chosen differently from now on.
    pub(super) async fn blame_tools(&self, refusal: &ModelError, tools: &[Arc<ToolSpec>]) -> Result<bool, ModelError> {
        let is_named = |tool: &&Arc<ToolSpec>| refusal.mentions(&[&format!("'{}'", tool.name.to_lowercase())]);
        let has_suspect = {
            let verdicts = self.verdicts.lock();
            let mut untried = tools.iter().filter(|tool| !verdicts.taken.contains(&tool.digest));
            untried.any(|tool| tool.is_foreign || refusal.may_be_about_tools())
        };
        // Tools that were each taken can still be too many together.
        let may_be_too_many =
            refusal.may_be_about_tools() && refusal.mentions(&["too ", "maximum", "limit", "at most"]);
        if !(has_suspect || may_be_too_many) || self.takes(tools).await? || !self.takes(&[]).await? {
            return Ok(false);
        }
        let mut indexed = tools.iter().enumerate();
        let by_index = indexed.find(|(at, _)| refusal.mentions(&[&format!("tools[{at}]"), &format!("tools.{at}.")]));
        if let Some(suspect) = by_index.map(|(_, tool)| tool).or(tools.iter().find(is_named))
            && self.refuses_alone(suspect).await?
        {
            return Ok(true);
        }
        let count = self.longest_start_taken(tools).await?;
        if self.refuses_alone(&tools[count]).await? {
            return Ok(true);
        }
        // One caller's long tools must not lower the count for all.
        let tiny = |number| Arc::new(ToolSpec::new(format!("tool_{number}"), "", &Value::Null, false));
        if count > 0 && !self.takes(&Vec::from_iter((0..=count).map(tiny))).await? {
            self.family.lock().max_tools = count;
            return Ok(true);
        }
        // Then they are too long together, and the first that is new makes room.
        let mut verdicts = self.verdicts.lock();
        let newcomer = tools[count..].iter().find(|tool| !verdicts.taken.contains(&tool.digest));
        Ok(newcomer.is_some_and(|tool| remember(&mut verdicts.refused, tool)))
    }

    /// For tools that are refused together.
    async fn longest_start_taken(&self, tools: &[Arc<ToolSpec>]) -> Result<usize, ModelError> {
        let (mut taken, mut refused) = (0, tools.len());
        while refused - taken > 1 {
            let middle = taken.midpoint(refused);
            if self.takes(&tools[..middle]).await? { taken = middle } else { refused = middle }
        }
        Ok(taken)
    }

    async fn refuses_alone(&self, tool: &Arc<ToolSpec>) -> Result<bool, ModelError> {
        let is_refused = !self.takes(std::slice::from_ref(tool)).await?;
        if is_refused {
            tracing::warn!("The model's service refuses the tool {} in the form that was sent", tool.name);
            remember(&mut self.verdicts.lock().refused, tool);
        }
        Ok(is_refused)
    }

    /// Sends a trial request with these tools, and hangs up once it is accepted.
    async fn takes(&self, tools: &[Arc<ToolSpec>]) -> Result<bool, ModelError> {
        match self.send_trial(tools).await {
            Ok(_) => Ok(true),
            Err(error) if matches!(error.fault, Fault::Refused | Fault::StaleReasoning) => Ok(false),
            Err(error) => Err(error),
        }
    }
}
