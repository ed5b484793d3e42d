//! The three stores, and tests that run on more than one of them.

use std::path::PathBuf;

use reqwest::Url;
use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};

use super::Proxy;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Store {
    Memory,
    Sqlite,
    Postgres,
}

/// Makes three tests of each function: `name::memory`, `name::sqlite` and `name::postgres`.
macro_rules! on_every_store {
    ($($tests:tt)*) => { on_stores!([memory sqlite postgres] $($tests)*); };
}

/// Makes two tests of each function: `name::sqlite` and `name::postgres`.
macro_rules! on_databases {
    ($($tests:tt)*) => { on_stores!([sqlite postgres] $($tests)*); };
}

macro_rules! on_stores {
    ($stores:tt $(async fn $name:ident $parameters:tt $body:block)*) => {$(
        async fn $name $parameters $body
        on_stores!(@module $name $stores);
    )*};
    (@module $name:ident [$($store:ident)*]) => {
        mod $name {
            use crate::support::{Store, on_stores};
            $(on_stores!(@$store $name);)*
        }
    };
    (@memory $name:ident) => {
        #[tokio::test]
        async fn memory() {
            super::$name(Store::Memory).await;
        }
    };
    (@sqlite $name:ident) => {
        #[tokio::test]
        async fn sqlite() {
            super::$name(Store::Sqlite).await;
        }
    };
    (@postgres $name:ident) => {
        #[tokio::test]
        #[ignore = "needs POSTGRES_URL"]
        async fn postgres() {
            super::$name(Store::Postgres).await;
        }
    };
}

pub(crate) use on_databases;
pub(crate) use on_every_store;
pub(crate) use on_stores;

/// A database that one test has to itself.
pub struct Database {
    pub url: String,
    /// `None` for SQLite, whose file goes with its folder.
    name: Option<String>,
}

impl Database {
    pub(super) fn create(store: Store, file: PathBuf) -> Option<Self> {
        match store {
            Store::Memory => None,
            Store::Sqlite => Some(Self { url: format!("sqlite://{}", file.display()), name: None }),
            Store::Postgres => {
                let (mut url, name) = (cluster(), format!("rejoin_test_{}", uuid::Uuid::new_v4().simple()));
                administer(format!("CREATE DATABASE {name}"));
                url.set_path(&name);
                Some(Self { url: url.into(), name: Some(name) })
            }
        }
    }

    /// Runs statements behind the server's back.
    pub async fn execute(&self, sql: &str) {
        let statements = sqlx::raw_sql(AssertSqlSafe(sql.to_owned()));
        if self.name.is_some() {
            statements.execute(&mut PgConnection::connect(&self.url).await.unwrap()).await.unwrap();
        } else {
            let mut connection = SqliteConnection::connect(&self.url).await.unwrap();
            statements.execute(&mut connection).await.unwrap();
            connection.close().await.unwrap();
        }
    }

    /// Makes every write of events fail while `work` runs.
    pub async fn unwritable_during<T>(&self, work: impl Future<Output = T>) -> T {
        self.execute("ALTER TABLE batches RENAME COLUMN frames TO away").await;
        let outcome = work.await;
        self.execute("ALTER TABLE batches RENAME COLUMN away TO frames").await;
        outcome
    }

    /// Holds SQLite's write lock until the connection is dropped.
    pub async fn lock(&self) -> SqliteConnection {
        let mut connection = SqliteConnection::connect(&self.url).await.unwrap();
        sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut connection).await.unwrap();
        connection
    }

    /// Holds the PostgreSQL locks that `sql` takes until the connection is dropped.
    pub async fn locking(&self, sql: &str) -> PgConnection {
        let mut connection = PgConnection::connect(&self.url).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(format!("BEGIN; {sql}"))).execute(&mut connection).await.unwrap();
        connection
    }

    pub async fn count(&self, table: &str) -> i64 {
        let sql = AssertSqlSafe(format!("SELECT count(*) FROM {table}"));
        let count = if self.name.is_some() {
            sqlx::query_scalar(sql).fetch_one(&mut PgConnection::connect(&self.url).await.unwrap()).await
        } else {
            sqlx::query_scalar(sql).fetch_one(&mut SqliteConnection::connect(&self.url).await.unwrap()).await
        };
        count.unwrap()
    }

    /// All that it holds: SQLite's files as they are on disk, or each row of each table that PostgreSQL lists.
    pub async fn contents(&self) -> String {
        if let Some(path) = self.url.strip_prefix("sqlite://") {
            let files = ["", "-wal"].map(|end| std::fs::read(format!("{path}{end}")).unwrap_or_default());
            return String::from_utf8_lossy(&files.concat()).into();
        }
        let mut connection = PgConnection::connect(&self.url).await.unwrap();
        sqlx::raw_sql("SET bytea_output = escape").execute(&mut connection).await.unwrap();
        let tables = sqlx::query_scalar("SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()");
        let (tables, mut rows): (Vec<String>, Vec<String>) =
            (tables.fetch_all(&mut connection).await.unwrap(), Vec::new());
        for table in tables {
            let sql = AssertSqlSafe(format!("SELECT '{table}' || whole::text FROM {table} AS whole"));
            rows.extend(sqlx::query_scalar::<_, String>(sql).fetch_all(&mut connection).await.unwrap());
        }
        rows.join("\n")
    }

    /// Puts a proxy before PostgreSQL, and gives it with the URL that goes through it.
    pub fn behind_proxy(&self) -> (Proxy, String) {
        let mut url = Url::parse(&self.url).unwrap();
        let proxy = Proxy::to(format!("{}:{}", url.host_str().unwrap(), url.port().unwrap_or(5432)));
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(proxy.port)).unwrap();
        (proxy, url.into())
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            administer(format!("DROP DATABASE {name} WITH (FORCE)"));
        }
    }
}

fn cluster() -> Url {
    let url = std::env::var("POSTGRES_URL").expect("POSTGRES_URL must name a server where databases may be created");
    url.parse().unwrap()
}

/// Blocks, on a runtime of its own, so that it can be used in `drop`.
pub fn administer(sql: String) {
    let work = async {
        let mut connection = PgConnection::connect(cluster().as_str()).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await.unwrap();
    };
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    std::thread::spawn(move || runtime().block_on(work)).join().unwrap();
}
