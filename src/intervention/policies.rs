//! Runs the policies in order: moderation first, so that blocked text goes to no remote one, and approval last.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use serde_json::Value;

use super::{
    Decision, Intervention, OutputFilter, ToolCall, approval::ApprovalPolicy, guardrail::Guardrail,
    moderation::Moderation, webhook::Webhook,
};
use crate::{
    config::{Attachments, Secrets, Settings, StartError},
    outbound,
    protocol::{Action, Approver, Intervened, Scope, Stage, clip, texts},
    tool::{Catalog, Mounted},
};

const REASON_MAX_BYTES: usize = 1000;
const FAILED: &str = "The policy could not be applied.";

pub struct Policies {
    pub attachments: Attachments,
    pub reads_input: bool,
    policies: Vec<Arc<dyn Intervention>>,
    moderation: Option<Arc<Moderation>>,
    approval: Option<Arc<ApprovalPolicy>>,
    timeout: Duration,
    secrets: Arc<Secrets>,
}

pub enum Subject<'a> {
    Input(&'a mut String),
    ModelCall(&'a mut String),
    ToolCall(&'a mut ToolCall),
    ToolResult(&'a ToolCall, &'a mut Value),
}

/// What all the policies decided about one subject.
#[derive(Default)]
pub struct Review {
    /// One for each change, and then one for the denial if there is one.
    pub interventions: Vec<Intervened>,
    /// The strictest request for approval.
    pub request: Option<ApprovalRequest>,
}

#[derive(Clone)]
pub struct ApprovalRequest {
    pub intervention: Intervened,
    pub approver: Approver,
}

impl Review {
    pub fn denial(&self) -> Option<&Intervened> {
        self.interventions.last().filter(|last| last.action == Action::Deny)
    }
}

impl Policies {
    pub async fn new(
        settings: &Settings,
        custom: Vec<Arc<dyn Intervention>>,
        secrets: Arc<Secrets>,
    ) -> Result<Self, StartError> {
        let moderation = Moderation::new(&settings.policies)?.map(Arc::new);
        let approval = ApprovalPolicy::new(&settings.policies).map(Arc::new);
        let mut policies: Vec<Arc<dyn Intervention>> = Vec::new();
        policies.extend(moderation.clone().map(|policy| policy as _));
        policies.extend(Guardrail::new(settings).await.map(|policy| Arc::new(policy) as _));
        policies.extend(Webhook::new(&settings.policies).map(|policy| Arc::new(policy) as _));
        policies.extend(custom);
        let reads_input =
            policies.len() > usize::from(moderation.is_some() && !settings.policies.moderation_scope.input);
        // No policy can read an image or a PDF, which would otherwise be a way around them.
        let attachments = if reads_input { Attachments::Text } else { Attachments::All };
        let attachments = settings.policies.attachments.unwrap_or(attachments);
        policies.extend(approval.clone().map(|policy| policy as _));
        let timeout = settings.policies.policy_timeout_ms;
        Ok(Self { attachments, reads_input, policies, moderation, approval, timeout, secrets })
    }

    pub async fn review(&self, mut subject: Subject<'_>, scope: &Scope) -> Review {
        let (stage, tool_use_id) = match &subject {
            Subject::Input(_) => (Stage::Input, None),
            Subject::ModelCall(_) => (Stage::ModelCall, None),
            Subject::ToolCall(call) => (Stage::ToolCall, Some(call.tool_use_id.clone())),
            Subject::ToolResult(call, _) => (Stage::ToolResult, Some(call.tool_use_id.clone())),
        };
        let mut review = Review::default();
        for policy in &self.policies {
            let intervention = |action, reason| {
                let reason = clip(&self.secrets.redact(reason), REASON_MAX_BYTES).into();
                Intervened { tool_use_id: tool_use_id.clone(), ..Intervened::new(policy.name(), stage, action, reason) }
            };
            let Some(decision) = self.ask(&**policy, &mut subject, scope).await else {
                review.interventions.push(Intervened { tool_use_id, ..failure(&**policy, stage) });
                break;
            };
            match decision {
                Decision::Proceed => {}
                Decision::Transform(reason) => review.interventions.push(intervention(Action::Transform, reason)),
                Decision::Confirm(reason, approver) if stage == Stage::ToolCall => {
                    if review.request.as_ref().is_none_or(|earlier| earlier.approver < approver) {
                        let intervention = intervention(Action::Confirm, reason);
                        review.request = Some(ApprovalRequest { intervention, approver });
                    }
                }
                Decision::Deny(reason) | Decision::Confirm(reason, _) => {
                    review.interventions.push(intervention(Action::Deny, reason));
                    break;
                }
            }
        }
        review
    }

    /// `None` if the policy failed.
    async fn ask(&self, policy: &dyn Intervention, subject: &mut Subject<'_>, scope: &Scope) -> Option<Decision> {
        let hook = match subject {
            Subject::Input(text) => policy.on_input(text, scope),
            Subject::ModelCall(prompt) => policy.before_model_call(prompt, scope),
            Subject::ToolCall(call) => policy.before_tool_call(call, scope),
            Subject::ToolResult(call, result) => policy.after_tool_call(call, result, scope),
        };
        let problem = match tokio::time::timeout(self.timeout, AssertUnwindSafe(hook).catch_unwind()).await {
            Ok(Ok(Ok(decision))) => return Some(decision),
            Ok(Ok(Err(error))) => self.secrets.redact(outbound::causes(&*error)),
            Ok(Err(_)) => "it panicked".into(),
            Err(_) => "it took longer than POLICY_TIMEOUT_MS".into(),
        };
        tracing::warn!(policy = policy.name(), problem, "A policy failed, and so denies");
        None
    }

    /// Fresh filters for one stretch of output.
    pub fn output_filters(&self, scope: &Scope) -> Filters {
        Filters(
            self.policies.iter().filter_map(|policy| Some((policy.clone(), policy.output_filter(scope)?))).collect(),
        )
    }

    /// Whose approval the settings ask for, whatever the input.
    pub fn gate(&self, tool: &Mounted) -> Option<Approver> {
        self.approval.as_ref()?.gate([tool.name(), &tool.definition.name])
    }

    pub fn idle_gates(&self, catalog: &Catalog) -> impl Iterator<Item = String> {
        self.approval.iter().flat_map(|approval| approval.idle_patterns(catalog))
    }

    /// For text that no hook sees: a title, a form's field, a progress message. Gives the denial, if there is one.
    pub fn moderate(&self, stage: Stage, text: &str) -> Option<Intervened> {
        let moderation = self.moderation.as_ref()?;
        let Decision::Deny(reason) = moderation.judge(stage, text) else { return None };
        Some(Intervened::new(moderation.name(), stage, Action::Deny, reason))
    }

    /// As [`Self::moderate`], for every string in `value`.
    pub fn moderate_json(&self, stage: Stage, value: &Value) -> Option<Intervened> {
        texts(value).iter().find_map(|text| self.moderate(stage, text))
    }
}

fn failure(policy: &dyn Intervention, stage: Stage) -> Intervened {
    Intervened { failed: true, ..Intervened::new(policy.name(), stage, Action::Deny, FAILED.into()) }
}

pub struct Filters(Vec<(Arc<dyn Intervention>, Box<dyn OutputFilter>)>);

impl Filters {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Leaves in `text` what may be released, and gives `None` on a denial. Each distinct intervention is added once.
    pub fn apply(&mut self, text: &mut String, is_last: bool, interventions: &mut Vec<Intervened>) -> Option<()> {
        for (policy, filter) in &mut self.0 {
            let Ok(decision) = std::panic::catch_unwind(AssertUnwindSafe(|| filter.filter(text, is_last))) else {
                interventions.push(failure(&**policy, Stage::Output));
                return None;
            };
            let (action, reason) = match decision {
                Decision::Proceed => continue,
                Decision::Transform(reason) => (Action::Transform, reason),
                Decision::Deny(reason) | Decision::Confirm(reason, _) => (Action::Deny, reason),
            };
            let intervention = Intervened::new(policy.name(), Stage::Output, action, reason);
            if !interventions.contains(&intervention) {
                interventions.push(intervention);
            }
            if action == Action::Deny {
                return None;
            }
        }
        Some(())
    }
}
