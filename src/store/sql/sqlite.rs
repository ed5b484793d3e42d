//! What is particular to SQLite: one file, in WAL mode, for one process.

use std::{
    fs::{self, File, TryLockError},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};

use super::{
    blanking,
    connection::{STATEMENT_CACHE, Target},
};

pub const NOW: &str = "CAST(unixepoch('subsec') * 1000 AS INTEGER)";
pub const MIGRATIONS: &[&str] = &[
    include_str!("migrations/sqlite/0001_sessions.sql"),
    include_str!("migrations/sqlite/0002_conversations.sql"),
    include_str!("migrations/sqlite/0003_summaries_and_usage.sql"),
    include_str!("migrations/sqlite/0004_files.sql"),
    include_str!("migrations/sqlite/0005_search_and_feedback.sql"),
    include_str!("migrations/sqlite/0006_transient_sessions.sql"),
];

/// Creates the file if need be. The lock is `None` if another process has it.
pub fn open(url: &str) -> Result<(Target, Option<File>), String> {
    if url.contains(":memory:") || url.contains("mode=memory") {
        return Err("an in-memory SQLite database keeps nothing; leave the setting out for the memory store".into());
    }
    let mut options: SqliteConnectOptions = url.parse().map_err(|error| format!("expected sqlite://PATH: {error}"))?;
    if let Ok(below_home) = options.get_filename().strip_prefix("~") {
        let path = std::env::home_dir().ok_or("~ stands for nothing, since HOME is not set")?.join(below_home);
        options = options.filename(path);
    }
    let path = options.get_filename();
    let lock = lock(path).map_err(|error| format!("{} cannot be opened: {error}", path.display()))?;
    // A file system that the URL names stays.
    if let Some(name) = blanking::file_system().filter(|_| !url.contains("vfs=")) {
        options = options.vfs(name);
    }
    let options = options
        .pragma("secure_delete", "on")
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Normal)
        .pragma("journal_size_limit", (64 << 20).to_string())
        .statement_cache_capacity(STATEMENT_CACHE);
    Ok((Target::Sqlite(sqlx::ConnectOptions::disable_statement_logging(options)), lock))
}

/// The lock is on a file of its own, apart from SQLite's locks, and dies with the process.
fn lock(database: &Path) -> std::io::Result<Option<File>> {
    let create = |path: &Path| File::options().create(true).append(true).mode(0o600).open(path);
    database.parent().map_or(Ok(()), fs::create_dir_all)?;
    if !database.is_file() {
        create(database)?;
    }
    let mut beside = database.canonicalize()?.into_os_string();
    beside.push("-lock");
    let file = create(Path::new(&beside))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
