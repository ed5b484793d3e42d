//! A note of the request that began a turn, for a view that has to describe that request whenever the turn is read.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Refusal, Sessions, Tree, read_stored};
use crate::{
    agent::{ClientTool, Screened, Terms},
    protocol::{EventId, to_json},
    store::{Label, StoreError, StoredSession},
};

/// Each turn that still needs the session has an empty label of this name.
const NEEDED: &str = "needed";

/// Of what was meant for the model, it has only what the policies let through.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Note {
    /// The view's own part.
    pub view: Value,
    pub terms: Box<Terms>,
    pub client_tools: Vec<ClientTool>,
    pub output_schema: Option<Value>,
}

fn label_name(turn: EventId) -> String {
    format!("note:{turn}")
}

pub(super) fn labels(turn: EventId, view: &Value, screened: &Screened) -> [Label; 2] {
    let extras = screened.opening.as_ref().map(|_| screened.extras.clone()).unwrap_or_default();
    let note = Note {
        view: view.clone(),
        terms: extras.terms.unwrap_or_default(),
        client_tools: extras.client_tools.unwrap_or_default(),
        output_schema: extras.output_schema,
    };
    [Label { name: label_name(turn), turn, value: to_json(&note) }, needed_by(turn)]
}

pub(super) fn needed_by(turn: EventId) -> Label {
    Label { name: NEEDED.into(), turn, value: "{}".into() }
}

impl Tree<'_> {
    pub async fn may_have_notes(self) -> Result<bool, StoreError> {
        Ok(!self.store.labels(self.key(), &[NEEDED.into()]).await?.is_empty())
    }

    pub async fn note(self, turn: EventId) -> Result<Option<Note>, StoreError> {
        let label = self.store.labels(self.key(), &[label_name(turn)]).await?.pop();
        Ok(label.and_then(|label| read_stored(&self.session.overview.id, "note", &label.value)))
    }
}

impl Sessions {
    /// Stops the turn and removes its note. Its messages go with the session, once no other turn needs that.
    pub async fn withdraw_note(&self, session: &StoredSession, turn: EventId) -> Result<(), Refusal> {
        let key = session.overview.key;
        self.cancel(session, Some(turn)).await?;
        self.store.remove_label(key, NEEDED, turn).await?;
        if !self.tree(session).may_have_notes().await? {
            return self.delete(session).await;
        }
        Ok(self.store.remove_label(key, &label_name(turn), turn).await?)
    }
}
