//! Turns the settings of a request into what one family takes.

use serde_json::{Map, Value, json};

use super::{ApiKind, Control, Enforcement, Family, Temperature};
use crate::{
    config::Effort,
    model::{OutputFormat, Request, cache::CacheMarks, history::Part},
    protocol::Role,
};

/// The output limit for the answer itself, unless one is set.
const ANSWER_TOKENS: i32 = 4096;
const SMALLEST_BUDGET: i32 = 1024;

pub struct Options {
    pub max_tokens: Option<i32>,
    pub temperature: Option<f64>,
    pub reasons: bool,
    pub cache: CacheMarks,
    pub output_format: Option<OutputFormat>,
    /// Fields for the top of the body, or on Bedrock for `additionalModelRequestFields`.
    pub reasoning: Map<String, Value>,
}

impl Family {
    pub fn options(&self, api: ApiKind, request: &Request) -> Options {
        let effort = self.effort_for(request);
        let reasons =
            effort.map_or(self.reasons_unasked, |effort| effort != Effort::None || !self.can_stop_reasoning());
        // Reasoning counts as output, and must leave room for the answer.
        let room = if reasons { tokens_for(effort.unwrap_or(Effort::Medium)) } else { 0 };
        let mut max_tokens = request.max_tokens.unwrap_or(self.max_output_tokens.min(ANSWER_TOKENS + room));
        if self.reasoning == Control::Budget && reasons && max_tokens <= SMALLEST_BUDGET {
            max_tokens += SMALLEST_BUDGET;
        }
        let takes_temperature = match self.temperature {
            Temperature::Always => true,
            Temperature::UnlessReasoning => !reasons,
            Temperature::Never => false,
        };
        let is_enforced = match self.enforcement {
            Enforcement::Never => false,
            Enforcement::WithoutTools => request.tools.is_empty(),
            Enforcement::Always => true,
        };
        let reasoning = effort.map(|effort| self.reasoning_fields(api, effort, max_tokens)).unwrap_or_default();
        Options {
            // Nova refuses a limit at its highest effort.
            max_tokens: Some(max_tokens).filter(|_| (self.reasoning, effort) != (Control::Nova, Some(Effort::High))),
            temperature: request.temperature.filter(|_| takes_temperature),
            reasons,
            output_format: request.output_format.filter(|_| is_enforced).cloned(),
            cache: CacheMarks::of(request, self.cache),
            reasoning: serde_json::from_value(reasoning).unwrap_or_default(),
        }
    }

    /// `None` leaves it to the model.
    fn effort_for(&self, request: &Request) -> Option<Effort> {
        match self.reasoning {
            Control::None => None,
            _ if !self.reasons_with_tools && !request.tools.is_empty() => Some(Effort::None),
            Control::Budget if is_amid_answer_without_thinking(request) => None,
            _ => request.reasoning,
        }
    }

    fn can_stop_reasoning(&self) -> bool {
        match self.reasoning {
            Control::Effort([lowest, ..]) => lowest == "none",
            Control::Adaptive { can_be_off } => can_be_off,
            _ => true,
        }
    }

    fn reasoning_fields(&self, api: ApiKind, effort: Effort, max_tokens: i32) -> Value {
        let (is_off, word) = (effort == Effort::None, ["none", "low", "medium", "high"][effort as usize]);
        let low_or_high = if effort == Effort::Low { "low" } else { "high" };
        match self.reasoning {
            Control::Effort(words) if api == ApiKind::Responses => {
                json!({"reasoning": {"effort": words[effort as usize]}})
            }
            Control::Effort(words) => json!({"reasoning_effort": words[effort as usize]}),
            Control::OpenRouter => json!({"reasoning": {"effort": word}}),
            Control::Adaptive { can_be_off: false } if is_off => json!({"output_config": {"effort": "low"}}),
            Control::Adaptive { .. } if is_off && self.reasons_unasked => json!({"thinking": {"type": "disabled"}}),
            Control::Switch if is_off => json!({"thinking": {"type": "disabled"}}),
            Control::None => Value::Null,
            _ if is_off => Value::Null,
            Control::Switch => json!({"thinking": {"type": "enabled"}, "reasoning_effort": low_or_high}),
            Control::Budget => {
                let budget = tokens_for(effort).min(max_tokens / 5 * 4).max(SMALLEST_BUDGET);
                json!({"thinking": {"type": "enabled", "budget_tokens": budget}})
            }
            Control::Adaptive { .. } if self.summarises_reasoning => {
                json!({"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": word}})
            }
            Control::Adaptive { .. } => json!({"thinking": {"type": "adaptive"}, "output_config": {"effort": word}}),
            Control::Nova => json!({"reasoningConfig": {"type": "enabled", "maxReasoningEffort": word}}),
            Control::QwenOnBedrock => json!({"reasoning_config": low_or_high}),
        }
    }
}

fn tokens_for(effort: Effort) -> i32 {
    match effort {
        Effort::None | Effort::Low => 2048,
        Effort::Medium => 8192,
        Effort::High => 16384,
    }
}

/// With a budget, Claude refuses to go on with an answer whose first step has no thinking.
fn is_amid_answer_without_thinking(request: &Request) -> bool {
    let answer = request.messages.iter().rev().take_while(|sent| sent.role == Role::Assistant || sent.has_results());
    answer.last().is_some_and(|first| !matches!(first.parts.first(), Some(Part::Reasoning(block)) if block.is_signed()))
}
