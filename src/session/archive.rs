//! A session in the store, as far as a turn reaches into it.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::time::{Instant, sleep};

use super::{Refusal, STORE_RETRY_PAUSE, STORE_WAIT, Sessions, tree::decode};
use crate::{
    agent::{Archive, Summary},
    conversation::Node,
    protocol::{Error, EventId, File, to_json},
    store::{Key, Store, StoreError},
};

struct StoredArchive {
    store: Arc<dyn Store>,
    key: Key,
    session_id: String,
}

impl Sessions {
    pub(super) fn archive(&self, key: Key, session_id: &str) -> Arc<dyn Archive> {
        Arc::new(StoredArchive { store: self.store.clone(), key, session_id: session_id.into() })
    }
}

/// The store's own words are for the log, and not for the model or the user.
fn reworded(error: StoreError) -> Error {
    Refusal::from(error).into()
}

#[async_trait]
impl Archive for StoredArchive {
    async fn read_up_to(&self, last: EventId) -> Result<Vec<Node>, Error> {
        Ok(decode(&self.session_id, self.store.path(self.key, last, 500, 1 << 20).await.map_err(reworded)?))
    }

    async fn keep_summary(&self, summary: &Summary) -> Result<bool, Error> {
        Ok(self.store.add_summary(self.key, summary.last_message, &to_json(summary)).await?)
    }

    async fn read_file(&self, id: &str) -> Result<Option<File>, Error> {
        self.store.file(self.key, id).await.map_err(reworded)
    }

    /// It waits for a store that is away, as a turn's writes do.
    async fn read_for_model(&self, id: &str) -> Result<Option<Bytes>, Error> {
        let began = Instant::now();
        loop {
            match self.store.file_for_model(self.key, id).await {
                Err(error) if error.is_away() && began.elapsed() < STORE_WAIT => sleep(STORE_RETRY_PAUSE).await,
                Err(error) if error.is_damage() => {
                    super::log_damage(&self.session_id, "file", &error.message);
                    return Ok(None);
                }
                read => return read.map_err(reworded),
            }
        }
    }
}
