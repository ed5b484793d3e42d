//! Getting deleted text out of SQLite's files. A deletion overwrites it, but old pages stay in the `-wal` file, and in
//! the database file, until a checkpoint that empties the one into the other.

use std::{
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::Duration,
};

use parking_lot::Mutex;
use sqlx::SqliteConnection;
use tokio::time::Instant;

use super::{Database, connection::TIMEOUT};
use crate::store::Result;

/// A checkpoint waits for readers, and turns wait for the checkpoint.
const READERS_WAIT: Duration = Duration::from_millis(100);
const INTERVAL: Duration = Duration::from_secs(1);
/// While another program keeps reading, as a backup does.
const LONGEST_INTERVAL: Duration = Duration::from_secs(30);

pub struct Wipe {
    is_due: AtomicBool,
    /// The last try in the background, and the pause after it.
    last_try: Mutex<(Instant, Duration)>,
}

impl Default for Wipe {
    /// The last process may have died between a deletion and its checkpoint.
    fn default() -> Self {
        Self { is_due: AtomicBool::new(true), last_try: Mutex::new((Instant::now(), Duration::ZERO)) }
    }
}

impl Database {
    /// Call it after a commit that removed or replaced text.
    pub(super) fn wipe_soon(&self) {
        self.wipe.is_due.store(true, SeqCst);
    }

    /// Says whether the files are clean. If not, [`Self::wipe_if_due`] goes on trying.
    pub(super) async fn wipe_now(&self) -> bool {
        let is_clean = || self.target.is_postgres() || !self.wipe.is_due.load(SeqCst);
        is_clean() || self.checkpoint().await.is_ok() && is_clean()
    }

    pub(super) async fn wipe_if_due(&self) {
        let (tried_at, pause) = *self.wipe.last_try.lock();
        if tried_at.elapsed() < pause {
            return;
        }
        let next_pause = if self.wipe_now().await { INTERVAL } else { (pause * 2).clamp(INTERVAL, LONGEST_INTERVAL) };
        if next_pause == LONGEST_INTERVAL && pause < next_pause {
            tracing::warn!(
                "Deleted text stays in the SQLite files while another program reads them or the disk is full"
            );
        }
        *self.wipe.last_try.lock() = (Instant::now(), next_pause);
    }

    async fn checkpoint(&self) -> Result<()> {
        let connection = &mut self.committer.get().await?;
        // Deletions that were waiting together share one.
        if !self.wipe.is_due.load(SeqCst) {
            return Ok(());
        }
        let wait_for = |wait: Duration| format!("PRAGMA busy_timeout = {}", wait.as_millis());
        connection.execute(&wait_for(READERS_WAIT), &[]).await?;
        let was_busy: Vec<(i64,)> = connection.fetch("PRAGMA wal_checkpoint(TRUNCATE)", &[]).await?;
        // The pages in memory have not been blanked, and a later write would take them back to the `-wal`.
        connection.execute(&format!("{}; PRAGMA shrink_memory", wait_for(TIMEOUT)), &[]).await?;
        self.wipe.is_due.store(was_busy != [(0,)], SeqCst);
        Ok(())
    }
}

/// Earlier versions left what they deleted in the file's free space, so such a file is rewritten once.
pub async fn rewrite_once(connection: &mut SqliteConnection) -> sqlx::Result<()> {
    if sqlx::query_scalar::<_, i64>("PRAGMA user_version").fetch_one(&mut *connection).await? == 0 {
        sqlx::raw_sql("VACUUM; PRAGMA user_version = 1").execute(connection).await?;
    }
    Ok(())
}
