//! Rating messages. Feedback is kept apart from its message, so no model ever gets it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Refusal, Tree, read_stored};
use crate::{
    conversation::Node,
    protocol::{Feedback, clip, to_json},
    store::{Result, StoredFeedback},
};

const EXCERPT_MAX_BYTES: usize = 500;

/// Feedback, with enough of its message to list it without reading that.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RatedMessage {
    tracking_id: String,
    #[serde(flatten)]
    feedback: Feedback,
    /// The start of the message's text.
    excerpt: String,
}

impl Tree<'_> {
    /// `None` takes the feedback back.
    pub async fn rate(self, tracking_id: &str, feedback: Option<Feedback>) -> std::result::Result<(), Refusal> {
        let node = self.named(tracking_id).await?;
        let stored = feedback.map(|feedback| {
            let excerpt = clip(&node.message.text(), EXCERPT_MAX_BYTES).into();
            let rating = feedback.rating;
            StoredFeedback {
                rating,
                details: to_json(&RatedMessage { tracking_id: tracking_id.into(), feedback, excerpt }),
            }
        });
        if self.store.set_feedback(self.key(), node.id, stored).await? { Ok(()) } else { Err(Refusal::NoSession) }
    }

    /// Puts each message's feedback in its metadata. They are in the order of their ids.
    pub async fn add_feedback(self, nodes: &mut [Node]) -> Result<()> {
        let Some((first, last)) = nodes.first().zip(nodes.last()) else { return Ok(()) };
        for (id, details) in self.store.feedback_on(self.key(), first.id..=last.id).await? {
            if let Ok(index) = nodes.binary_search_by_key(&id, |node| node.id) {
                let metadata = Arc::make_mut(&mut nodes[index].message).metadata.get_or_insert_default();
                metadata.feedback = read_stored(&self.session.overview.id, "feedback", &details);
            }
        }
        Ok(())
    }
}
