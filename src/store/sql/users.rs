//! All of one user's sessions, and erasing the user.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{
    Database, Sql,
    connection::{Arg::Int, Lossy, MAX_ROWS, TIMEOUT, text},
};
use crate::{
    protocol::DAY,
    store::{Key, OWNED_PAGE, Result, days_to_erase},
};

const WIPE_RETRY_PAUSE: Duration = Duration::from_millis(250);

impl Sql {
    pub(super) async fn read_owned(&self, owner: &str, after: Key) -> Result<Vec<(Key, String)>> {
        // With a bare `key`, the database might walk through everybody's sessions in that order.
        let sql = format!(
            "SELECT key, id FROM sessions WHERE owner = $1 AND key + 0 > $2 ORDER BY key + 0 LIMIT {OWNED_PAGE}"
        );
        Ok(self.read(&sql, &[text(owner), Int(after)]).await?.into_iter().map(|(key, Lossy(id))| (key, id)).collect())
    }
}

impl Database {
    pub(super) async fn hide_owned(&self, owner: &str) -> Result<Vec<Key>> {
        let owned = "SELECT key FROM sessions WHERE owner = $1 ORDER BY updated_at";
        let hidden =
            self.hide_sessions(&format!("{owned} LIMIT {MAX_ROWS} {}", self.skip_locked()), &[text(owner)]).await?;
        if !hidden.is_empty() {
            return Ok(hidden);
        }
        // One that is being written is waited for alone, so that the wait cannot be part of a deadlock.
        let lock = if self.target.is_postgres() { "FOR UPDATE" } else { "" };
        self.hide_sessions(&format!("{owned} LIMIT 1 {lock}"), &[text(owner)]).await
    }

    pub(super) async fn finish_erasure(&self, user_id: &str) -> Result<()> {
        let now = self.clock.now();
        {
            let connection = &mut self.changer().get().await?;
            // On disk, and with it the deletions before it.
            connection.begin(true).await?;
            let rows = days_to_erase(now).map(|day| [Int(day), text(user_id)]);
            let sql = "INSERT INTO erasures (day, user_id) SELECT * FROM {rows} WHERE true ON CONFLICT DO NOTHING";
            connection.execute_rows(sql, &rows).await?;
            connection.commit(true).await?;
        }
        self.take_off_ledger(user_id, now / DAY - 1).await?;
        self.sweep_all_so_far().await?;
        let began = Instant::now();
        while !self.wipe_now().await && began.elapsed() < TIMEOUT {
            sleep(WIPE_RETRY_PAUSE).await;
        }
        Ok(())
    }

    /// Takes one erased user off a day that has ended. Says whether there was one.
    pub(super) async fn end_erasure(&self) -> Result<bool> {
        let sql = "SELECT day, user_id FROM erasures WHERE day < $1 ORDER BY day LIMIT 1";
        let due: Vec<(i64, Lossy)> = self.readers.get().await?.fetch(sql, &[Int(self.clock.now() / DAY)]).await?;
        let Some((day, Lossy(user_id))) = due.first() else { return Ok(false) };
        self.take_off_ledger(user_id, *day).await?;
        let sql = "DELETE FROM erasures WHERE day = $1 AND user_id = $2";
        let is_done = self.changer().get().await?.execute(sql, &[Int(*day), text(user_id)]).await? > 0;
        self.wipe_soon();
        Ok(is_done)
    }
}
