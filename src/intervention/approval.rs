//! Asks a person, or the back end, before the tools that the settings name.

use async_trait::async_trait;

use super::{Decision, Intervention, ToolCall};
use crate::{
    config::PolicySettings,
    protocol::{Approver, Error, Scope, suggestion},
    tool::{Catalog, filter::matches},
};

/// Name patterns, the stricter approver's first.
pub struct ApprovalPolicy(Vec<(String, Approver)>);

impl ApprovalPolicy {
    pub fn new(settings: &PolicySettings) -> Option<Self> {
        let lists = [
            (&settings.backend_approval_tools, Approver::Backend),
            (&settings.approval_required_tools, Approver::User),
        ];
        let gates =
            lists.into_iter().flat_map(|(list, by)| list.iter().flatten().map(move |pattern| (pattern.clone(), by)));
        Some(Self(gates.collect())).filter(|approval| !approval.0.is_empty())
    }

    pub fn idle_patterns(&self, catalog: &Catalog) -> Vec<String> {
        let names = || catalog.all().flat_map(|tool| [tool.name(), &tool.definition.name]);
        let idle = self.0.iter().filter(|(pattern, _)| !names().any(|name| matches(pattern, name)));
        let setting = |by| if by == Approver::User { "APPROVAL_REQUIRED_TOOLS" } else { "BACKEND_APPROVAL_TOOLS" };
        idle.map(|(pattern, by)| {
            format!("{}: {pattern:?} matches no tool{}", setting(*by), suggestion(pattern, names()))
        })
        .collect()
    }

    /// A tool that had to be renamed is gated under either name.
    pub fn gate(&self, names: [&str; 2]) -> Option<Approver> {
        self.0
            .iter()
            .find(|(pattern, _)| names.iter().any(|name| matches(pattern, name)))
            .map(|&(_, approver)| approver)
    }
}

#[async_trait]
impl Intervention for ApprovalPolicy {
    fn name(&self) -> &str {
        "approval"
    }

    async fn before_tool_call(&self, call: &mut ToolCall, _: &Scope) -> Result<Decision, Error> {
        Ok(match self.gate([&call.name, &call.original_name]) {
            Some(Approver::User) => Decision::Confirm(format!("{} needs your approval.", call.name), Approver::User),
            Some(approver) => Decision::Confirm(format!("{} needs the approval of the back end.", call.name), approver),
            None => Decision::Proceed,
        })
    }
}
