//! One connection to either database, so that the store's SQL is written once.
//!
//! The pool is our own because `sqlx`'s pings a connection each time it is returned, which would double the round
//! trips of a commit.

use std::time::Duration;

use parking_lot::Mutex;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection as _, Decode, FromRow, PgConnection, SqliteConnection, Type,
    error::BoxDynError,
    postgres::{PgConnectOptions, PgRow},
    sqlite::{SqliteConnectOptions, SqliteRow},
};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout},
};

use crate::store::{ErrorKind, Result, StoreError};

/// The longest wait for a connection, and for a statement.
pub const TIMEOUT: Duration = Duration::from_secs(5);
/// The server may have restarted under a connection that has been idle for this long.
const TRUSTED_IDLE: Duration = Duration::from_millis(200);
/// Rows in one statement. Each number of rows is a prepared statement of its own.
pub const MAX_ROWS: usize = 64;
/// Room for the statements that differ only in their number of rows.
pub const STATEMENT_CACHE: usize = 400;

#[derive(Clone)]
pub enum Target {
    Sqlite(SqliteConnectOptions),
    /// With the statements that set a session up.
    Postgres(PgConnectOptions, String),
}

pub enum Raw {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

#[derive(Clone, Copy)]
pub enum Arg<'a> {
    Int(i64),
    Text(Option<&'a str>),
    Blob(&'a [u8]),
}

pub fn text(text: &str) -> Arg<'_> {
    Arg::Text(Some(text))
}

/// A text column. SQLite lets a damaged one hold any bytes, which must not fail the whole read.
pub struct Lossy(pub String);

impl<D: sqlx::Database> Type<D> for Lossy
where
    String: Type<D>,
{
    fn type_info() -> D::TypeInfo {
        String::type_info()
    }
}

impl<'r, D: sqlx::Database> Decode<'r, D> for Lossy
where
    &'r [u8]: Decode<'r, D>,
{
    fn decode(value: D::ValueRef<'r>) -> std::result::Result<Self, BoxDynError> {
        Ok(Self(String::from_utf8_lossy(<&[u8]>::decode(value)?).into_owned()))
    }
}

pub trait Row: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin {}
impl<T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin> Row for T {}

/// Runs the same code on whichever connection it is.
macro_rules! either {
    ($raw:expr, $connection:ident => $work:expr) => {
        match $raw {
            Raw::Sqlite($connection) => $work,
            Raw::Postgres($connection) => $work,
        }
    };
}

macro_rules! bound {
    ($query:expr, $args:expr) => {
        $args.iter().fold($query, |query, arg| match *arg {
            Arg::Int(int) => query.bind(int),
            Arg::Text(text) => query.bind(text),
            Arg::Blob(blob) => query.bind(blob),
        })
    };
}

impl Target {
    pub fn is_postgres(&self) -> bool {
        matches!(self, Self::Postgres(..))
    }

    pub async fn connect(&self) -> Result<Raw> {
        bounded(async {
            Ok(match self {
                Self::Sqlite(options) => Raw::Sqlite(options.connect().await?),
                Self::Postgres(options, set_up) => {
                    let mut connection = options.connect().await?;
                    sqlx::raw_sql(AssertSqlSafe(set_up.clone())).execute(&mut connection).await?;
                    Raw::Postgres(connection)
                }
            })
        })
        .await
    }
}

pub struct Pool {
    target: Target,
    permits: Semaphore,
    /// Each with when it was last known to work.
    idle: Mutex<Vec<(Raw, Option<Instant>)>>,
}

impl Pool {
    pub fn new(target: Target, size: usize) -> Self {
        Self { target, permits: Semaphore::new(size), idle: Mutex::default() }
    }

    pub async fn get(&self) -> Result<Connection<'_>> {
        let permit = bounded(async { self.permits.acquire().await.map_err(|_| sqlx::Error::PoolClosed) }).await?;
        let mut idle = self.idle.lock().pop();
        if let Some((Raw::Postgres(connection), since)) = &mut idle
            && since.is_none_or(|since| since.elapsed() > TRUSTED_IDLE)
            && bounded(connection.ping()).await.is_err()
        {
            self.idle.lock().clear();
            idle = None;
        }
        let raw = match idle {
            Some((raw, _)) => raw,
            None => Box::pin(self.target.connect()).await?,
        };
        Ok(Connection { pool: self, raw: Some(raw), is_in_transaction: false, _permit: permit })
    }

    pub async fn close(&self) {
        self.permits.close();
        let idle = std::mem::take(&mut *self.idle.lock());
        for (raw, _) in idle {
            bounded(async { either!(raw, connection => connection.close().await) }).await.ok();
        }
    }
}

/// It goes back to the pool only if its last statement succeeded and no transaction is open. Otherwise it is
/// closed, which rolls back.
pub struct Connection<'a> {
    pool: &'a Pool,
    raw: Option<Raw>,
    is_in_transaction: bool,
    _permit: SemaphorePermit<'a>,
}

impl Connection<'_> {
    pub fn is_postgres(&self) -> bool {
        self.pool.target.is_postgres()
    }

    /// Gives the number of rows that it changed. `sql` is ours: values from outside are only ever in `args`.
    pub async fn execute(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<u64> {
        let (mut raw, sql) = (self.take_raw()?, AssertSqlSafe(sql));
        let changed = either!(&mut raw, connection => {
            bounded(bound!(sqlx::query(sql), args).execute(connection)).await?.rows_affected()
        });
        self.raw = Some(raw);
        Ok(changed)
    }

    pub async fn fetch<T: Row>(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<Vec<T>> {
        let (mut raw, sql) = (self.take_raw()?, AssertSqlSafe(sql));
        let rows =
            either!(&mut raw, connection => bounded(bound!(sqlx::query_as(sql), args).fetch_all(connection)).await?);
        self.raw = Some(raw);
        Ok(rows)
    }

    /// Runs `sql` over `rows`, which it names `{rows}`, with the columns `column1`, `column2` and so on.
    pub async fn execute_rows<const N: usize>(&mut self, sql: &str, rows: &[[Arg<'_>; N]]) -> Result<u64> {
        let mut changed = 0;
        for rows in rows.chunks(MAX_ROWS) {
            changed += self.execute(&self.with_rows(sql, rows.len(), N), rows.as_flattened()).await?;
        }
        Ok(changed)
    }

    pub async fn fetch_rows<T: Row, const N: usize>(&mut self, sql: &str, rows: &[[Arg<'_>; N]]) -> Result<Vec<T>> {
        let mut fetched = Vec::new();
        for rows in rows.chunks(MAX_ROWS) {
            fetched.append(&mut self.fetch(&self.with_rows(sql, rows.len(), N), rows.as_flattened()).await?);
        }
        Ok(fetched)
    }

    /// PostgreSQL commits every transaction to disk. SQLite does so only if asked.
    pub async fn begin(&mut self, is_durable: bool) -> Result<()> {
        self.is_in_transaction = true;
        let sql = match (self.is_postgres(), is_durable) {
            (true, _) => "BEGIN",
            (false, true) => "PRAGMA synchronous = FULL; BEGIN IMMEDIATE",
            (false, false) => "BEGIN IMMEDIATE",
        };
        self.execute(sql, &[]).await.map(drop)
    }

    pub async fn commit(&mut self, is_durable: bool) -> Result<()> {
        let sql = if is_durable && !self.is_postgres() { "COMMIT; PRAGMA synchronous = NORMAL" } else { "COMMIT" };
        self.execute(sql, &[]).await?;
        self.is_in_transaction = false;
        Ok(())
    }

    /// It is put back only after a statement has succeeded.
    fn take_raw(&mut self) -> Result<Raw> {
        Ok(self.raw.take().ok_or(sqlx::Error::PoolClosed)?)
    }

    fn with_rows(&self, sql: &str, rows: usize, columns: usize) -> String {
        let mut values = String::from("(VALUES (");
        for at in 0..rows * columns {
            values += if at == 0 {
                ""
            } else if at % columns == 0 {
                "), ("
            } else {
                ", "
            };
            // SQLite finds a numbered parameter by a linear search.
            if self.is_postgres() { values += &format!("${}", at + 1) } else { values.push('?') }
        }
        sql.replace("{rows}", &(values + ")) AS given"))
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        let mut idle = self.pool.idle.lock();
        match self.raw.take().filter(|_| !self.is_in_transaction) {
            Some(raw) => idle.push((raw, Some(Instant::now()))),
            // Whatever broke this one may have broken them all.
            None => idle.iter_mut().for_each(|(_, used_at)| *used_at = None),
        }
    }
}

pub async fn bounded<T>(work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    let late = |_| StoreError { message: "the database did not answer in time".into(), kind: ErrorKind::Away };
    Ok(timeout(TIMEOUT, work).await.map_err(late)??)
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        let Some(said) = error.as_database_error() else {
            let is_damage = matches!(error, sqlx::Error::ColumnDecode { .. });
            return Self {
                message: error.to_string(),
                kind: if is_damage { ErrorKind::Damaged } else { ErrorKind::Away },
            };
        };
        let code = said.code().unwrap_or_default();
        let is_sqlite = said.try_downcast_ref::<sqlx::sqlite::SqliteError>().is_some();
        Self { message: said.message().into(), kind: if is_sqlite { sqlite_kind(&code) } else { postgres_kind(&code) } }
    }
}

fn sqlite_kind(code: &str) -> ErrorKind {
    const BUSY: u32 = 5;
    const LOCKED: u32 = 6;
    const CORRUPT: u32 = 11;
    match code.parse::<u32>().map(|extended| extended & 0xff) {
        Ok(BUSY | LOCKED) => ErrorKind::Away,
        Ok(CORRUPT) => ErrorKind::Damaged,
        _ => ErrorKind::Refused,
    }
}

fn postgres_kind(code: &str) -> ErrorKind {
    // Connection, transaction state, rollback, too many connections, a lock, and shutdown or time-out.
    if ["08", "25", "40", "53300", "55", "57"].iter().any(|class| code.starts_with(class)) {
        return ErrorKind::Away;
    }
    // Corrupt data, and a corrupt index.
    if matches!(code, "XX001" | "XX002") { ErrorKind::Damaged } else { ErrorKind::Refused }
}
