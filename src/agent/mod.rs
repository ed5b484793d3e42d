//! The agent: one turn, from its opening to its last event. It knows nothing of HTTP or of stores.
//!
//! A turn keeps no state but what its events say (see [`progress`]), so a new process can go on wherever the log
//! ends. Events that are emitted with no `await` between them are stored together or not at all.

mod attempt;
mod call_plan;
mod closing;
mod context;
mod history;
mod input;
mod model_call;
mod opening;
mod outbox;
mod output;
mod progress;
mod recall;
mod reply;
mod screening;
mod state;
mod step;
mod summary;
mod tool_run;
mod turn;

use std::sync::Arc;

pub use history::{Archive, History, OLD_RESULT_MAX_BYTES, Summary, weigh};
pub use input::{Base, ClientTool, InterruptResponse, Opening, Place, Prompt, Response, form_label};
pub use opening::Opened;
pub use outbox::{Closed, OutboxReader, Parcel};
pub use screening::Screened;
pub use state::{Approval, State};
pub use summary::SummaryDue;
use tokio_util::sync::CancellationToken;
pub use turn::{BYTES_PER_TOKEN, Halt, Outcome, Turn};

use crate::{
    config::{ModelSettings, Secrets, ToolSettings},
    intervention::{Policies, ToolLimit},
    model::Model,
    protocol::{Account, Clock, LedgerEntry, Scope, Usage},
    tool::{CallLog, Registry},
};

/// What all turns share.
pub struct Agent {
    pub model: Model,
    pub model_settings: ModelSettings,
    pub tools: Arc<Registry>,
    pub tool_settings: ToolSettings,
    pub call_log: Option<CallLog>,
    pub policies: Policies,
    pub tool_limit: ToolLimit,
    pub secrets: Arc<Secrets>,
    pub clock: Arc<Clock>,
    /// Once cancelled, calls with side effects are left to another process.
    pub handing_over: CancellationToken,
}

impl Agent {
    fn ledger_entry(&self, scope: &Scope, usage: Usage) -> LedgerEntry {
        let (user_id, model) = (scope.context.user_id.clone().unwrap_or_default(), self.model.identity.to_string());
        let account = Account { user_id, agent: "default".into(), model };
        LedgerEntry { at: self.clock.now(), id: fastrand::i64(0..), account, usage }
    }

    /// The settings that name a tool which is not there. A misspelt approval would otherwise gate nothing, unnoticed.
    pub async fn names_without_tools(&self) -> Vec<String> {
        self.policies.idle_gates(&*self.tools.catalog().await).chain(self.tools.forms_without_target()).collect()
    }
}
