//! Blocks the terms that the settings list. No reason ever quotes one.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use super::{
    Decision, Intervention, OutputFilter, ToolCall,
    terms::{Scanner, Terms},
};
use crate::{
    config::{ModerationScope, PolicySettings, StartError, TermMatch},
    protocol::{Error, Scope, Stage, texts},
};

pub struct Moderation {
    terms: Arc<Terms>,
    scope: ModerationScope,
}

impl Moderation {
    pub fn new(settings: &PolicySettings) -> Result<Option<Self>, StartError> {
        let Some(terms) = settings.moderation_blocked_terms.as_ref().filter(|terms| !terms.is_empty()) else {
            return Ok(None);
        };
        let terms = Terms::new(terms, settings.moderation_match == TermMatch::Word);
        let terms = terms.map_err(|error| StartError(format!("MODERATION_BLOCKED_TERMS: {error}")))?;
        Ok(Some(Self { terms: Arc::new(terms), scope: settings.moderation_scope }))
    }

    pub fn judge(&self, stage: Stage, text: &str) -> Decision {
        let is_in_scope = match stage {
            Stage::Input => self.scope.input,
            Stage::ToolResult => self.scope.tools,
            Stage::ModelCall | Stage::ToolCall | Stage::Output => self.scope.output,
        };
        if is_in_scope && self.terms.occur_in(text) { denial("The input") } else { Decision::Proceed }
    }
}

fn denial(subject: &str) -> Decision {
    Decision::Deny(format!("{subject} contains a blocked term."))
}

#[async_trait]
impl Intervention for Moderation {
    fn name(&self) -> &str {
        "moderation"
    }

    async fn on_input(&self, text: &mut String, _: &Scope) -> Result<Decision, Error> {
        Ok(self.judge(Stage::Input, text))
    }

    async fn after_tool_call(&self, _: &ToolCall, result: &mut Value, _: &Scope) -> Result<Decision, Error> {
        let has_term = |value: &Value| texts(value).iter().any(|text| self.terms.occur_in(text));
        // Text that holds JSON can spell a term with escapes.
        let as_json = || crate::protocol::parse_exact(result.as_str()?.as_bytes()).ok();
        let is_blocked = self.scope.tools && (has_term(result) || as_json().is_some_and(|json| has_term(&json)));
        Ok(if is_blocked { denial("The tool's result") } else { Decision::Proceed })
    }

    fn output_filter(&self, _: &Scope) -> Option<Box<dyn OutputFilter>> {
        self.scope.output.then(|| Box::new(Scanner::new(self.terms.clone())) as _)
    }
}

impl OutputFilter for Scanner {
    fn filter(&mut self, text: &mut String, is_last: bool) -> Decision {
        let Ok(released) = self.scan(text, is_last) else { return denial("The answer") };
        *text = released;
        Decision::Proceed
    }
}
