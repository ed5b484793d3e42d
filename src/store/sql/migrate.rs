//! Brings a database's schema up to date. Several nodes may do so at once.
//!
//! A migration that only adds leaves `format.oldest_reader` alone, and older nodes go on running. One that they
//! could not run on raises it to its own number.

use sqlx::{
    SqlSafeStr,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
};

use super::{
    connection::{Pool, Raw, Target},
    grants, postgres, sqlite, wipe,
};
use crate::store::{Result, StoreError};

fn scripts(target: &Target) -> &'static [&'static str] {
    if target.is_postgres() { postgres::MIGRATIONS } else { sqlite::MIGRATIONS }
}

pub async fn run(target: &Target) -> Result<()> {
    check_format(target.clone()).await?;
    let mut target = target.clone();
    if let Target::Postgres(_, set_up) = &mut target {
        // Without the time-outs of ordinary work.
        *set_up = "SET client_min_messages = error".into();
    }
    let migration = |(script, version): (&&'static str, i64)| {
        Migration::new(version, format!("format {version}").into(), MigrationType::Simple, script.into_sql_str(), false)
    };
    let mut migrator = Migrator::with_migrations(scripts(&target).iter().zip(1..).map(migration).collect());
    migrator.set_ignore_missing(true);
    match target.connect().await? {
        Raw::Sqlite(mut connection) => {
            migrator.run_direct(None, &mut connection, false).await.map_err(explain)?;
            if let Err(error) = wipe::rewrite_once(&mut connection).await {
                tracing::warn!(
                    "Text that an earlier version deleted stays in the SQLite file until a later start: {error}"
                );
            }
            Ok(())
        }
        Raw::Postgres(mut connection) => {
            migrator.run_direct(None, &mut connection, false).await.map_err(explain)?;
            grants::withdraw_defaults(&mut connection).await
        }
    }
}

fn explain(error: MigrateError) -> StoreError {
    let code = match &error {
        MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => {
            error.as_database_error().and_then(|error| error.code())
        }
        _ => None,
    };
    let advice = match code.as_deref() {
        Some("42P07") => "; if that table is another program's, give Rejoin a schema of its own",
        Some("3F000") => "; create the schema that search_path names, and let this role use it",
        _ => "",
    };
    StoreError::refused(format!("the schema cannot be brought up to date: {error}{advice}"))
}

/// Fails if the database cannot be reached as we need to, cannot hold all text, or needs a newer version. One that has no schema yet
/// is fine.
pub async fn check_format(target: Target) -> Result<()> {
    if let Target::Postgres(options, _) = &target {
        postgres::check_pooling(options).await?;
    }
    let has_schema = if target.is_postgres() {
        // A table of that name further along the search path is not ours.
        "SELECT 1::bigint FROM pg_attribute WHERE attname = 'oldest_reader'
            AND attrelid = to_regclass(quote_ident(current_schema()) || '.format')"
    } else {
        "SELECT 1 FROM sqlite_schema WHERE name = 'format'"
    };
    let (ours, pool) = (scripts(&target).len() as i64, Pool::new(target, 1));
    let mut connection = pool.get().await?;
    if connection.is_postgres() {
        let sql = "SELECT name FROM current_setting('server_encoding') AS name WHERE name NOT IN ('UTF8', 'SQL_ASCII')";
        if let Some((encoding,)) = connection.fetch::<(String,)>(sql, &[]).await?.pop() {
            return Err(StoreError::refused(format!(
                "the database's encoding is {encoding}, which cannot hold all text; create it with -E UTF8 -T template0"
            )));
        }
    }
    let mut needed: Vec<(i64,)> = connection.fetch(has_schema, &[]).await?;
    if !needed.is_empty() {
        needed = connection.fetch("SELECT max(oldest_reader) FROM format", &[]).await?;
    }
    drop(connection);
    pool.close().await;
    match needed.pop() {
        Some((needed,)) if needed > ours => Err(StoreError::refused(format!(
            "the database needs a newer version of Rejoin: it has format {needed}, and this one reads up to {ours}"
        ))),
        _ => Ok(()),
    }
}
