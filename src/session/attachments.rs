//! Makes files of the attachments of a request that is being admitted.

use std::collections::HashMap;

use super::{Refusal, Sessions};
use crate::{
    agent::{Opening, Prompt},
    attachment::{FileError, check_message},
    protocol::File,
    store::StoredSession,
};

/// By their ids. A request may look at its session several times, and each image is decoded only once.
#[derive(Default)]
pub struct Prepared(HashMap<String, File>);

impl Prepared {
    pub async fn fill(
        &mut self,
        sessions: &Sessions,
        session: Option<&StoredSession>,
        opening: &mut Opening,
        is_supplied: bool,
    ) -> Result<(), Refusal> {
        let Opening::Messages { prompts, .. } = opening else { return Ok(()) };
        let count = prompts.len();
        for (index, mut prompt) in std::mem::take(prompts).into_iter().enumerate() {
            match self.fill_one(sessions, session, &mut prompt).await {
                Ok(()) => prompts.push(prompt),
                // A front end posts a refused message again with each later one.
                Err(Refusal::File(FileError::Unsupported(..))) if index + 1 < count && !is_supplied => {}
                Err(refusal) => return Err(refusal),
            }
        }
        Ok(())
    }

    async fn fill_one(
        &mut self,
        sessions: &Sessions,
        session: Option<&StoredSession>,
        prompt: &mut Prompt,
    ) -> Result<(), Refusal> {
        let archive = session.map(|session| sessions.archive(session.overview.key, &session.overview.id));
        for attachment in std::mem::take(&mut prompt.attachments) {
            let id = attachment.id().to_owned();
            if !self.0.contains_key(&id) {
                let file = sessions.services.prepare(attachment, archive.as_deref()).await;
                self.0.insert(id.clone(), file.map_err(|_| Refusal::StoreFailed)??);
            }
            prompt.files.push(self.0[&id].clone());
            check_message(sessions.services.policies.attachments, &prompt.text, &prompt.files)?;
        }
        Ok(())
    }
}
