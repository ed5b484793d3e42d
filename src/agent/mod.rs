//! The agent: one turn, from its opening to its last event. It knows nothing of HTTP or of stores.
//!
//! A turn keeps no state but what its events say (see [`progress`]), so a new process can go on wherever the log
//! ends. Events that are emitted with no `await` between them are stored together or not at all.

mod attempt;
mod call_plan;
mod closing;
mod context;
mod definition;
mod files;
mod history;
mod input;
mod meter;
mod model_call;
mod opening;
mod outbox;
mod output;
mod progress;
mod recall;
mod reply;
mod route;
mod screening;
mod state;
mod step;
mod structured;
mod summary;
mod tool_run;
mod turn;

use std::sync::Arc;

pub use attempt::REFUSAL;
#[cfg(any(test, fuzzing))]
pub use definition::fuzz_file;
pub use definition::{Agent, Agents, DEFAULT_AGENT};
pub use history::{Archive, History, OLD_RESULT_MAX_BYTES, Summary, weigh};
pub use input::{Base, ClientTool, InterruptResponse, Opening, Place, Prompt, Response, Terms, form_label};
pub use opening::Opened;
pub use outbox::{Closed, OutboxReader, Parcel};
pub use screening::{Extras, Screened};
pub use state::{Approval, State};
pub use structured::OutputSchema;
pub use summary::SummaryDue;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
pub use turn::{BYTES_PER_TOKEN, Halt, Outcome, Turn};

use crate::{
    attachment::Fitter,
    config::{Secrets, ToolSettings},
    intervention::{Policies, ToolLimit},
    protocol::{Clock, LedgerEntry},
    tool::{CallLog, Registry},
};

/// What all turns share.
pub struct Services {
    pub agents: Agents,
    pub tools: Arc<Registry>,
    pub tool_settings: ToolSettings,
    pub call_log: Option<CallLog>,
    pub policies: Policies,
    pub tool_limit: ToolLimit,
    pub fitter: Fitter,
    pub secrets: Arc<Secrets>,
    pub clock: Arc<Clock>,
    /// For usage that no turn stores.
    pub ledger: mpsc::Sender<LedgerEntry>,
    /// Once cancelled, calls with side effects are left to another process.
    pub handing_over: CancellationToken,
}

impl Services {
    /// The settings that name a tool which is not there. A misspelt approval would otherwise gate nothing, unnoticed.
    pub async fn names_without_tools(&self) -> Vec<String> {
        let catalog = self.tools.catalog().await;
        let of_agents = self.agents.all().into_iter().flat_map(|agent| agent.idle_patterns(&catalog));
        self.policies.idle_gates(&catalog).chain(self.tools.forms_without_target()).chain(of_agents).collect()
    }
}
