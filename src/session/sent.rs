//! What callers have sent under message ids of their own. Those who post a whole conversation each time are told
//! apart by this: what is new, what was edited, and what has only come again.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Tree, read_stored};
use crate::{
    agent::{Opening, Prompt, Screened},
    conversation::Node,
    protocol::{EventId, fingerprint, to_json},
    store::{Label, Result, Select},
};

/// One message that was sent under an id. An edit sends another under the same.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sent {
    #[serde(skip)]
    pub turn: EventId,
    /// Of the text and files as it came, and as the policies left it: a client that has reloaded sends the second.
    digests: Vec<String>,
    #[serde(default, rename = "blocked", skip_serializing_if = "std::ops::Not::not")]
    pub was_blocked: bool,
}

fn label_name(client_id: &str) -> String {
    format!("message:{client_id}")
}

/// Keyed with the session's secret, so that no table of digests can be made beforehand.
fn digest<'a>(secret: &[u8], text: &str, file_ids: impl Iterator<Item = &'a str>) -> String {
    fingerprint(&file_ids.fold(format!("{secret:x?}{text}"), |said, id| format!("{said}\0{id}")), 16)
}

/// The labels that remember an opening's ids.
pub(super) fn labels(secret: &[u8], turn: EventId, opening: &Opening, screened: &Screened) -> Vec<Label> {
    let kept = screened.opening.as_ref().map_or(&[][..], Opening::prompts);
    let labels = opening.prompts().iter().enumerate().filter_map(|(index, prompt)| {
        let mut digests: Vec<_> = [prompt]
            .into_iter()
            .chain(kept.get(index))
            .map(|form| digest(secret, &form.text, form.file_ids()))
            .collect();
        digests.dedup();
        let value = to_json(&Sent { turn, digests, was_blocked: screened.opening.is_none() });
        Some(Label { name: label_name(prompt.client_id.as_ref()?), turn, value })
    });
    labels.collect()
}

impl Tree<'_> {
    /// For each of these ids that is known, oldest first. A message's tracking id is known too.
    pub async fn sent_under(self, ids: &[&str]) -> Result<HashMap<String, Vec<Sent>>> {
        let mut known = HashMap::<_, Vec<_>>::new();
        for node in self.select(Select::Named(ids)).await?.into_iter().filter(|node| node.message.is_prompt()) {
            let file_ids = node.message.files().map(|file| file.file_id.as_str());
            let digests = vec![digest(&self.session.secret, &node.message.text(), file_ids)];
            known.insert(node.message.tracking_id.clone(), vec![Sent { turn: node.turn, digests, was_blocked: false }]);
        }
        let ids_by_name: HashMap<_, _> = ids.iter().map(|id| (label_name(id), *id)).collect();
        let mut labels = self.store.labels(self.key(), &ids_by_name.keys().cloned().collect::<Vec<_>>()).await?;
        labels.sort_by_key(|label| label.turn);
        for Label { name, turn, value } in labels {
            let sent = read_stored::<Sent>(&self.session.overview.id, "message id", &value);
            if let Some((id, sent)) = ids_by_name.get(&name).zip(sent) {
                known.entry(id.to_string()).or_default().push(Sent { turn, ..sent });
            }
        }
        Ok(known)
    }

    pub fn had_content(self, sent: &Sent, posted: &Prompt) -> bool {
        sent.digests.contains(&digest(&self.session.secret, &posted.text, posted.file_ids()))
    }

    /// The message that it became. `None` if it was blocked, or if its turn is still running.
    pub async fn message_sent(self, id: &str, sent: &Sent) -> Result<Option<Node>> {
        let has_id = |node: &Node| node.message.is_prompt() && node.message.id_for_clients() == id;
        if sent.turn != 0
            && let Some(node) = self.select(Select::AddedBy(sent.turn)).await?.into_iter().find(has_id)
        {
            return Ok(Some(node));
        }
        Ok(self.select(Select::Named(&[id])).await?.pop().filter(|node| node.turn == sent.turn))
    }
}
