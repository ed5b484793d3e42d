//! What a turn can begin with. It is screened before anything is stored, so blocked input leaves no trace.

use serde_json::Value;

use super::{Agent, Approval};
use crate::{
    intervention::Subject,
    protocol::{Action, Intervened, Scope, Stage, is_blank},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Opening {
    Message(String),
    Regenerate,
    /// One response to each open interrupt, and who gives them.
    Responses(Vec<InterruptResponse>, Approval),
    /// A tool call that the caller makes, with no model call.
    Call {
        name: String,
        input: Value,
        approval: Option<Approval>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct InterruptResponse {
    pub interrupt_id: String,
    pub approve: bool,
    pub input: Option<Value>,
    pub reason: Option<String>,
}

/// An opening as the input policies left it.
#[derive(Clone)]
pub struct Screened {
    /// `None` if it was blocked.
    pub opening: Option<Opening>,
    pub(super) interventions: Vec<Intervened>,
}

impl Agent {
    pub async fn screen(&self, mut opening: Opening, scope: &Scope) -> Screened {
        let mut interventions = Vec::new();
        let review = async |text: &mut String| self.policies.review(Subject::Input(text), scope).await.interventions;
        // Arguments that a person typed are input too. The other policies see them as part of the call.
        let moderate = |arguments: &Value| self.policies.moderate_json(Stage::Input, arguments);
        match &mut opening {
            Opening::Regenerate => {}
            Opening::Message(text) => interventions.extend(review(text).await),
            Opening::Call { input, .. } => interventions.extend(moderate(input)),
            Opening::Responses(responses, _) => {
                for InterruptResponse { input, reason, .. } in responses {
                    interventions.extend(input.as_ref().and_then(moderate));
                    if let Some(reason) = reason {
                        interventions.extend(review(reason).await);
                    }
                }
            }
        }
        let is_denied = interventions.iter().any(|intervention| intervention.action == Action::Deny);
        let was_emptied = matches!(&opening, Opening::Message(text) if is_blank(text));
        Screened { opening: (!is_denied && !was_emptied).then_some(opening), interventions }
    }
}
