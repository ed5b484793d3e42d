//! Who is asking, and what follows from that.

use std::sync::Arc;

use super::{Refusal, Sessions, TurnRequest};
use crate::{
    agent::{Agent, Approval, DEFAULT_AGENT, Opening, State},
    protocol::{Approver, Context, fingerprint},
    store::StoredSession,
};

#[derive(Clone, Debug)]
pub enum Caller {
    /// A back end, with a digest of its key if there are keys.
    Trusted(String),
    /// An end user. The context is from their token, and always has a user id.
    User(Context),
}

impl Caller {
    pub fn user_id(&self) -> Option<&String> {
        match self {
            Self::Trusted(_) => None,
            Self::User(context) => context.user_id.as_ref(),
        }
    }

    pub fn is_trusted(&self) -> bool {
        matches!(self, Self::Trusted(_))
    }

    pub fn may_see(&self, session: &StoredSession) -> bool {
        self.is_trusted() || session.owner.is_some() && session.owner.as_ref() == self.user_id()
    }

    pub fn approval(&self) -> Approval {
        match self.user_id() {
            Some(user_id) => Approval { by: user_id.clone(), rank: Approver::User },
            None => Approval { by: "backend".into(), rank: Approver::Backend },
        }
    }

    /// What an `Idempotency-Key` is stored as. No other caller's key gives the same.
    pub fn scoped(&self, key: &str) -> String {
        let scope = match self {
            Self::Trusted(digest) => format!("backend\n{digest}"),
            Self::User(context) => format!("user\n{}", context.user_id.as_deref().unwrap_or_default()),
        };
        fingerprint(&format!("{scope}\n{key}"), 40)
    }
}

impl Sessions {
    pub fn agent_named(&self, name: Option<&str>, context: &Context) -> Result<Arc<Agent>, Refusal> {
        self.services.agents.find(name, context).ok_or_else(|| Refusal::NoAgent(name.unwrap_or(DEFAULT_AGENT).into()))
    }

    /// The one that the request names, or else the session's. An answer that goes on keeps its own, unless its caller
    /// leads it: agent frameworks hand a conversation to another model through a tool call.
    pub(super) fn agent_for(
        &self,
        caller: &Caller,
        request: &TurnRequest,
        opening: &Opening,
        state: &State,
    ) -> Result<Arc<Agent>, Refusal> {
        let goes_on = matches!(opening, Opening::Responses(..) | Opening::Retry) && !request.extras.is_led_by_caller();
        let named = request.agent.as_ref().filter(|_| !goes_on);
        if matches!(opening, Opening::Call { .. })
            && caller.is_trusted()
            && named.or(request.session_id.as_ref()).is_none()
        {
            return Ok(self.services.agents.default_agent().with_every_tool());
        }
        self.agent_named(named.or(state.agent.as_ref()).map(String::as_str), &state.context)
    }

    /// The context that a turn runs with. `sent` is the request's own, which only a trusted caller may choose.
    pub fn context_for(
        &self,
        caller: &Caller,
        sent: Option<&Context>,
        session: Option<(&StoredSession, &State)>,
    ) -> Result<Context, Refusal> {
        let mut context = match (caller, sent, session) {
            (Caller::User(context), ..) | (_, Some(context), _) => context,
            (_, None, Some((_, state))) => &state.context,
            (_, None, None) => &self.default_context,
        }
        .clone();
        if let Some((session, state)) = session {
            let user = session.owner.as_ref().or(state.context.user_id.as_ref());
            if user.zip(context.user_id.as_ref()).is_some_and(|(known, named)| known != named) {
                return Err(Refusal::NoSession);
            }
            context.user_id = context.user_id.or(user.cloned());
        }
        Ok(context)
    }
}
