//! An open database, and the few places where the two kinds differ.

use std::{fs::File, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    IS_RUNNING,
    connection::{
        Arg::{Blob, Int},
        Connection, Pool, Target, text,
    },
    migrate, postgres, sqlite,
    wipe::Wipe,
};
use crate::{
    config::StoreSettings,
    protocol::{Clock, Millis},
    store::{RELEASED, Result},
};

const TRIAL_WRITE_BYTES: usize = 32 << 10;
/// One more than searches and exports can take.
const SQLITE_READERS: usize = 3;
const POSTGRES_CONNECTIONS: usize = 8;
/// A database that starts together with the server gets this long.
const START_WAIT: Duration = Duration::from_secs(10);
/// `kill -9` returns before the process is gone, and so before it has let go of its SQLite file.
const LOCK_WAIT: Duration = Duration::from_secs(2);
const IN_USE: &str = "the SQLite file is in use by another process; stop that one, or use PostgreSQL for several nodes";

pub struct Database {
    pub target: Target,
    /// One connection, so that a node's commits and renewals never wait on each other's locks.
    pub committer: Pool,
    pub readers: Pool,
    /// SQL for the time, on the database's clock.
    pub now: &'static str,
    /// SQL for the end of a lease that starts now.
    pub lease_end: String,
    pub clock: Arc<Clock>,
    pub retention: Duration,
    pub session_ttl: Option<Duration>,
    pub wipe: Wipe,
    _lock: Option<File>,
}

impl Database {
    pub async fn open(url: &str, settings: &StoreSettings, clock: Arc<Clock>) -> std::result::Result<Self, String> {
        let (target, lock) = locate_for_serving(url, settings).await?;
        let (now, readers) = match target {
            Target::Postgres(..) => (postgres::NOW, POSTGRES_CONNECTIONS),
            Target::Sqlite(_) => (sqlite::NOW, SQLITE_READERS),
        };
        let deadline = Instant::now() + START_WAIT;
        while let Err(error) = migrate::run(&target).await {
            if !error.is_away() || Instant::now() > deadline {
                return Err(error.message);
            }
            sleep(Duration::from_millis(250)).await;
        }
        let database = Self {
            committer: Pool::new(target.clone(), 1),
            readers: Pool::new(target.clone(), readers),
            lease_end: format!("{now} + {}", settings.lease_ms.as_millis()),
            retention: settings.event_retention_ms,
            session_ttl: settings.session_ttl_ms,
            wipe: Wipe::default(),
            _lock: lock,
            clock,
            target,
            now,
        };
        database.end_earlier_leases().await.map_err(|error| error.message)?;
        database.find_lapsed_lease().await.map_err(|error| error.message)?;
        Ok(database)
    }

    /// We hold the SQLite file alone, so whoever held these is dead.
    async fn end_earlier_leases(&self) -> Result<()> {
        if !self.target.is_postgres() {
            let sql = format!("UPDATE sessions SET lease_until = {RELEASED} WHERE {IS_RUNNING}");
            self.committer.get().await?.execute(&sql, &[]).await?;
        }
        Ok(())
    }

    pub async fn find_lapsed_lease(&self) -> Result<Option<Millis>> {
        let sql = format!("SELECT {}, min(lease_until) FROM sessions WHERE {IS_RUNNING}", self.now);
        let (mut connection, asked_at) = (self.readers.get().await?, self.clock.now());
        let Some((now, first_end)) = connection.fetch::<(Millis, Option<Millis>)>(&sql, &[]).await?.pop() else {
            return Ok(None);
        };
        self.clock.adjust(asked_at, now);
        Ok(first_end.is_some_and(|end| end <= now).then_some(now))
    }

    /// No session has the key 0.
    pub async fn try_write(&self) -> Result<()> {
        // Random, so that it is not compressed, and long enough to need a new page on a disk that may have none.
        let frames: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..)).take(TRIAL_WRITE_BYTES).collect();
        let (connection, id) = (&mut self.changer().get().await?, Int(fastrand::i64(1..)));
        connection.begin(false).await?;
        connection.execute("UPDATE sessions SET cancel = 0 WHERE key = 0", &[]).await?;
        let sql = "INSERT INTO batches (session_key, first_id, last_id, ends_turn, frames) VALUES (0, $1, $1, 0, $2)";
        connection.execute(sql, &[id, Blob(&frames)]).await?;
        connection.execute("DELETE FROM batches WHERE session_key = 0 AND last_id = $1", &[id]).await?;
        connection.commit(false).await
    }

    /// For changes outside turns. SQLite takes one writer at a time.
    pub fn changer(&self) -> &Pool {
        if self.target.is_postgres() { &self.readers } else { &self.committer }
    }

    pub fn skip_locked(&self) -> &'static str {
        if self.target.is_postgres() { "FOR UPDATE SKIP LOCKED" } else { "" }
    }

    /// Tells the other nodes, if there can be any.
    pub async fn notify(&self, connection: &mut Connection<'_>, payload: &str) -> Result<()> {
        if self.target.is_postgres() {
            connection.execute("SELECT pg_notify($1, $2)", &[text(postgres::CHANNEL), text(payload)]).await?;
        }
        Ok(())
    }
}

/// Changes nothing that a running server could notice. Says what it found.
pub async fn check(url: &str, settings: &StoreSettings) -> std::result::Result<&'static str, String> {
    let (target, lock) = locate(url, settings)?;
    let found = match (&target, lock) {
        (Target::Sqlite(_), None) => "SQLite, in use by a running server",
        (Target::Sqlite(_), Some(_)) => "SQLite",
        (Target::Postgres(..), _) => "PostgreSQL",
    };
    migrate::check_format(target).await.map(|()| found).map_err(|error| error.message)
}

/// As [`locate`], but a SQLite file comes with its lock or not at all.
async fn locate_for_serving(
    url: &str,
    settings: &StoreSettings,
) -> std::result::Result<(Target, Option<File>), String> {
    let deadline = Instant::now() + LOCK_WAIT;
    loop {
        match locate(url, settings)? {
            (Target::Sqlite(_), None) if Instant::now() > deadline => return Err(IN_USE.into()),
            (Target::Sqlite(_), None) => sleep(Duration::from_millis(50)).await,
            located => return Ok(located),
        }
    }
}

fn locate(url: &str, settings: &StoreSettings) -> std::result::Result<(Target, Option<File>), String> {
    match url.split_once(':') {
        Some(("sqlite", _)) => sqlite::open(url),
        Some(("postgres" | "postgresql", _)) => Ok((postgres::target(url, settings.lease_ms)?, None)),
        _ => Err("expected sqlite://PATH or postgres://USER:PASSWORD@HOST:PORT/DATABASE".into()),
    }
}
